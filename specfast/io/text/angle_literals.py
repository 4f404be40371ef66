"""Angle literals, as in PLUMED headers and on the command line."""

import math


def parse_angle_literal(text: str) -> float:
    """Parse a number, or a multiple of pi such as -pi, 2pi, 0.5*pi or pi/2."""
    factor, pi, rest = text.lower().partition("pi")
    try:
        if not pi:
            return float(text)
        factor = factor.rstrip("* ")
        multiple = float(factor + "1" if factor in ("", "+", "-") else factor)
        return math.pi * multiple / (float(rest.strip().partition("/")[2]) if rest else 1)
    except ValueError, ZeroDivisionError:
        raise ValueError(f"{text!r} is not a number") from None
