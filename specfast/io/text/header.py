"""Parses the lines above a table: the names, units and periods of its columns, and any bias."""

import math
import re
from enum import Enum, auto
from typing import NamedTuple

from specfast.io.columns import Role, get_angle_period, get_named_role
from specfast.io.schema import split_unit
from specfast.io.text.angle_literals import parse_angle_literal
from specfast.io.text.dialect import LINE_PREFIX_CHARACTERS, Dialect, is_number
from specfast.io.text.grace import GraceLabels
from specfast.io.text.lammps import BOOKKEEPING_FIELDS

_MAX_HEADER_CANDIDATES = 50
_NAME_WITH_UNIT = re.compile(r'"[^"]*"|\S+(?: [(\[][^()\[\]]*[)\]])?')
_UNITS_OR_RULE = re.compile(r"(?:[-#=_,;|\s]|\([^()]*\)|\[[^\[\]]*\])*+")
_CELL_OR_VECTOR = re.compile(r"\([^()]*\)|\S+")
# Components of PLUMED's bias actions, and the columns of HILLS and KERNELS files.
_PLUMED_BIAS = re.compile(
    r"\.(?:rct|zed|neff|nker|nlker|work|acc|transbias|force2|kappa|x0|biasDer)$"
    r"|\..*_(?:cntr|work|kappa|min|fict|vfict|coupling|springforce|fbar)$|^(?:biasf|logweight)$"
)
# Colvars' applied force, bias energy, restraint center and work, and ALB coupling constant.
_COLVARS_BIAS_PREFIXES = ("fa_", "E_", "x0_", "W_", "ForceConst_")
# Followed by a variable's name: the reference value of ABMD, and the extended coordinate of eABF.
_COLVARS_DERIVED_PREFIXES = ("ref_", "r_")
_GROMACS_BIAS = re.compile(
    r"^Pull (?:Average )?(?:force|COM)|\bAWH\b|COM.Pull.En|^(?:Position|Dis\.|Dih\.|Angle).Rest\."
    r"|^Flat-bottom|^Rotation angles|^Density fitting"
)


class Format(Enum):
    GENERIC = auto()
    PLUMED = auto()
    LAMMPS = auto()
    COLVARS = auto()
    OPENMM = auto()
    XVG = auto()
    # An xvg or agr file whose consecutive sets may be different variables.
    GRACE_SETS = auto()
    RAMACHANDRAN = auto()


class Header(NamedTuple):
    """The fields are those of `ColumnTable`."""

    format: Format = Format.GENERIC
    names: tuple[str, ...] | None = None
    units: tuple[str | None, ...] | None = None
    periods: tuple[float | None, ...] | None = None
    roles: tuple[tuple[int, Role], ...] = ()
    bias_evidence: str | None = None


def parse_header(lines: list[str], row: str, width: int, dialect: Dialect, suffix: str) -> Header:
    """Parse the nonblank `lines` above a table of `width` columns, of which `row` is typical."""
    lines = [line.lstrip("\ufeff").strip(" ") for line in lines]
    if any(line.startswith("#!") and "FIELDS" in line.upper() for line in lines):
        return _parse_fields_header(lines, dialect)
    if any(line.startswith("@") for line in lines):
        return _parse_grace_header(lines, width)

    candidates = [
        _parse_names(line, row, width, dialect)
        for line in lines[-_MAX_HEADER_CANDIDATES:]
        if not _UNITS_OR_RULE.fullmatch(line)
    ]
    # A line that names a time column takes precedence over a later line of units.
    timed = [c for c in candidates if c and any(get_named_role(n, 1) is not None for n in c[:3])]
    names = timed[-1] if timed else candidates[-1] if candidates else None
    if names is None:
        return _parse_grace_header([], width) if suffix == ".xvg" else Header()
    if names[0].lower() == "step" and (suffix == ".traj" or re.match(r"# +step", lines[-1])):
        return Header(Format.COLVARS, names, bias_evidence=_find_colvars_bias(names))
    return Header(Format.OPENMM if lines[-1].startswith('#"') else Format.GENERIC, names)


def _parse_names(line: str, row: str, width: int, dialect: Dialect) -> tuple[str, ...] | None:
    """The names in `line`, if it has one for each column."""
    is_commented = line.lstrip(LINE_PREFIX_CHARACTERS).startswith("#")
    line = re.sub(r'^("?)[#%]+ *', r"\1", line)
    splittings = [dialect.split_cells(line)] if dialect.separator else []
    if is_commented or not dialect.separator:
        splittings += [Dialect(mark).split_cells(line) for mark in ("\t", ",") if mark in line]
        splittings += [_NAME_WITH_UNIT.findall(line), re.split(r"\s{2,}", line.strip())]
    for cells in splittings:
        names = [name.lstrip('"#').rstrip('"') for name in cells]
        while len(names) > width and not names[-1]:
            names.pop()
        if dialect.has_vectors:
            names = _expand_vector_names(names, row)
        elif len(names) < width:
            if not any(dialect.split_cells(row)[len(names) :]):
                names += [""] * (width - len(names))
            elif len(names) == width - 1 and row.startswith('"') and not is_commented:
                # R writes quoted row names without a column name.
                names.insert(0, "")
        if len(names) == width and not (is_commented and any(map(is_number, names))):
            return tuple(names)
    return None


def _expand_vector_names(names: list[str], row: str) -> list[str]:
    sizes = [cell.count(",") + 1 for cell in _CELL_OR_VECTOR.findall(row)]
    if len(sizes) != len(names):
        return names
    return [
        name if size == 1 else f"{name}.{'xyz'[i] if size == 3 else i}"
        for name, size in zip(names, sizes, strict=True)
        for i in range(size)
    ]


def _find_colvars_bias(names: tuple[str, ...]) -> str | None:
    derived = {prefix + name for prefix in _COLVARS_DERIVED_PREFIXES for name in names}
    biases = (name for name in names if name in derived or name.startswith(_COLVARS_BIAS_PREFIXES))
    return next((f"the column {name!r}" for name in biases), None)


def _parse_fields_header(lines: list[str], dialect: Dialect) -> Header:
    """Parse the header of a PLUMED file, or the one that `lammps` writes for a thermo table."""
    names: list[str] = []
    settings = {}
    for line in lines:
        match line.replace(dialect.separator or " ", " ").split():
            case ["#!", keyword, *fields] if keyword.upper() == "FIELDS":
                names = fields
            case ["#!", keyword, name, value] if keyword.upper() == "SET":
                settings[name] = value
    if "#LAMMPS" in names:
        names, fixes = names[: names.index("#LAMMPS")], names[names.index("#LAMMPS") + 1 :]
        roles = tuple((i, Role.BOOKKEEPING) for i, n in enumerate(names) if n in BOOKKEEPING_FIELDS)
        evidence = f"the command 'fix {fixes[0]}'" if fixes else None
        return Header(Format.LAMMPS, tuple(names), roles=roles, bias_evidence=evidence)
    biases = list(filter(_PLUMED_BIAS.search, names))
    if "height" in names and any(name.startswith("sigma_") for name in names):
        biases.append("height")
    return Header(
        Format.PLUMED,
        tuple(names) or None,
        # PLUMED's labels are arbitrary, and never state a unit.
        units=(None,) * len(names),
        periods=tuple(_get_plumed_period(name, settings) for name in names),
        bias_evidence=f"the column {biases[0]!r}" if biases else None,
    )


def _get_plumed_period(name: str, settings: dict[str, str]) -> float | None:
    # The elements t.1 and t.1.2 of a vector or matrix share the bounds of t.
    for label in (name, re.sub(r"(?:\.\d+){1,2}$", "", name), re.sub(r"\.\d+$", "", name)):
        if f"min_{label}" in settings and f"max_{label}" in settings:
            try:
                low, high = (parse_angle_literal(settings[f"{e}_{label}"]) for e in ("min", "max"))
            except ValueError as error:
                raise ValueError(f"invalid bound of {label!r} in the header: {error}") from None
            return high - low if 0 < high - low < math.inf else None
    return None


def _parse_grace_header(lines: list[str], width: int) -> Header:
    labels = GraceLabels()
    labels.read_directives(lines)
    legends = list(labels.legends.values())
    if (labels.x_label.lower(), labels.y_label.lower()) == ("phi", "psi") and width in (2, 3):
        names = (labels.x_label, labels.y_label, "residue")[:width]
        file_format = Format.RAMACHANDRAN if width == 3 else Format.XVG
        return Header(file_format, names, periods=(360.0,) * width)
    has_sets = width == 2 and (labels.has_graphs or len(legends) > 1)
    if len(legends) != width - 1:
        legends = [labels.y_label] if width == 2 else [""] * (width - 1)
    header = build_grace_header(labels, legends)
    return header._replace(format=Format.GRACE_SETS) if has_sets else header


def build_grace_header(labels: GraceLabels, legends: list[str]) -> Header:
    """The header of a table with the x axis and one column per legend, or the y axis alone."""
    names = (labels.x_label, *legends) if legends else (labels.y_label,)
    # `gmx energy` lists the units of all its columns in one label.
    y_unit = None if "," in labels.y_label else split_unit(labels.y_label)[1]
    units = [split_unit(name)[1] for name in names]
    first_y = 1 if legends else 0
    units[first_y:] = [y_unit or unit for unit in units[first_y:]]
    roles = [(0, Role.TIME)] if legends and not labels.x_label else []
    # The error bars of a set of type xydy are not variables.
    roles += [(i, Role.BOOKKEEPING) for i in range(2, len(names)) if labels.has_error_bars]
    bias = next(filter(_GROMACS_BIAS.search, [labels.title, *names]), None)
    return Header(
        Format.XVG,
        names,
        tuple(units),
        tuple(
            get_angle_period(unit) or get_angle_period(split_unit(name)[1])
            for name, unit in zip(names, units, strict=True)
        ),
        tuple(roles),
        bias and f"the label {bias!r}",
    )
