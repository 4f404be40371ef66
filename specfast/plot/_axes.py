"""Colors, axes and text that all figures share. matplotlib is imported only when one is drawn."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

RAW_COLOR, ESTIMATE_COLOR, GUIDE_COLOR = "0.55", "C0", "0.2"
BAND_STYLE: dict[str, Any] = {"alpha": 0.18, "linewidth": 0}
# Text properties under which users' names are never parsed as formulas.
LITERAL_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
# No font has these characters, and an SVG file that contains one is invalid.
_CONTROL_CHARACTERS = {code: " " for code in range(32) if chr(code) != "\n"}
# Distances from a marked point at which its label may be placed, as fractions of the axes.
_LABEL_DISTANCES = (0.09, 0.14, 0.2)
_LABEL_DIRECTION_COUNT = 16
_MAX_PANELS_PER_ROW = 4


def create_figure(**options: Any) -> Any:
    from matplotlib import pyplot

    return pyplot.figure(layout="constrained", **options)


def create_panels(figure: Any, count: int) -> np.ndarray:
    """Resize `figure`, and fill it with a grid of at least `count` axes that share their y axis."""
    row_count = -(-count // _MAX_PANELS_PER_ROW)
    column_count = -(-count // row_count)
    figure.set_size_inches(0.5 + 2.6 * column_count, 2.7 * row_count)
    return figure.subplots(row_count, column_count, sharey=True, squeeze=False).ravel()


def resolve_axes(ax: Any) -> Any:
    return create_figure(figsize=(5.5, 4)).subplots() if ax is None else ax


def sanitize_text(text: object) -> str:
    return str(text).translate(_CONTROL_CHARACTERS)


def resolve_names(names: str | Sequence[str] | None, count: int, noun: str) -> list[str]:
    """`count` names. The default numbers them after `noun`, from 0."""
    if names is None:
        return [f"{noun} {index}" for index in range(count)]
    names = [names] if isinstance(names, str) else list(names)
    if len(names) != count:
        raise ValueError(f"there are {count} {noun}s and {len(names)} labels")
    return list(map(sanitize_text, names))


def label_axes(
    ax: Any, x_label: str, y_label: str, has_legend: bool = True, **legend_options: Any
) -> Any:
    """Set both axis labels, add a legend if any artist has a label, and return `ax`."""
    ax.set_xlabel(sanitize_text(x_label), **LITERAL_TEXT)
    ax.set_ylabel(sanitize_text(y_label), **LITERAL_TEXT)
    if has_legend and ax.get_legend_handles_labels()[0]:
        for text in ax.legend(edgecolor="none", fontsize="small", **legend_options).get_texts():
            text.set(**LITERAL_TEXT)
    return ax


def annotate_points(
    ax: Any, points: Mapping[str, Any], edges: list[np.ndarray], density: np.ndarray
) -> None:
    """Mark named points on a map, with each label clear of all points and of the other labels.

    Among the clear positions, the label takes the one with the lowest `density`, on `edges`.
    """
    origin, size = np.array([(axis[0], axis[-1] - axis[0]) for axis in edges]).T
    anchors = (np.reshape(list(points.values()), (-1, 2)) - origin) / size
    angles = np.linspace(0, 2 * np.pi, _LABEL_DIRECTION_COUNT, endpoint=False)
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    offsets = np.concatenate([distance * directions for distance in _LABEL_DISTANCES])
    visibility = np.sqrt(density / density.max())
    obstacles = anchors
    for (name, point), anchor in zip(points.items(), anchors, strict=True):
        candidates = (anchor + offsets).clip(0.05, 0.95)
        clearance = np.linalg.norm(candidates[:, None] - obstacles, axis=2).min(axis=1)
        hidden = visibility[*(candidates * density.shape).astype(int).T]
        overlap = np.maximum(1 - clearance / _LABEL_DISTANCES[0], 0)
        position = candidates[np.argmin(10 * overlap + hidden + np.linalg.norm(offsets, axis=1))]
        obstacles = np.vstack([obstacles, position, (position + anchor) / 2])
        ax.plot(*point, "o", color="white", markeredgecolor="black", markersize=3.5)
        ax.annotate(
            sanitize_text(name),
            point,
            origin + size * position,
            ha="center",
            va="center",
            bbox={"boxstyle": "round,pad=0.25", "facecolor": "white", "linewidth": 0.6},
            arrowprops={"arrowstyle": "-", "linewidth": 0.8, "shrinkA": 0, "shrinkB": 2},
            **LITERAL_TEXT,
        )
