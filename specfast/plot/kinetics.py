"""Metastable states, and the network of rates between them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from specfast._parameter_validation import validate_count, validate_positive
from specfast.plot._axes import (
    GUIDE_COLOR,
    LITERAL_TEXT,
    label_axes,
    resolve_axes,
    resolve_names,
    sanitize_text,
)

# Frames drawn for each state, so that a rare state is as visible as a common one.
_MAX_POINTS_PER_STATE = 3000
# The radii of a state without population and of one with all of it. States lie on a unit circle.
_NODE_RADII = (0.07, 0.24)
# The sideways bend of an arrow over its length, which separates the two directions.
_ARROW_CURVATURE = 0.16
# Two arrow labels overlap if their centers are closer than this.
_LABEL_SPACING = 0.22


def state_map(
    states: Any,
    coordinates: Sequence[np.ndarray],
    *,
    labels: str | Sequence[str] | None = None,
    ax: Any = None,
) -> Any:
    """The frames along two coordinates, or their histogram along one, colored by metastable state.

    Parameters
    ----------
    states : MetastableStates
        The result of an estimator's `find_metastable_states`.
    coordinates : list of arrays (frames, 1 or 2)
        One for each trajectory, such as the result of the estimator's `project`.
    labels : str or list of str, optional
        The coordinates' names.
    """
    from matplotlib.patches import Patch

    assignments, points = np.concatenate(states.labels_), np.concatenate(coordinates)
    points = points.reshape(len(points), -1)
    if len(points) != len(assignments) or points.shape[1] > 2:
        raise ValueError(
            f"coordinates must have one or two columns for each of the {len(assignments):,} "
            f"frames, not the shape {points.shape}"
        )
    names = resolve_names(labels, points.shape[1], "coordinate")
    ax = resolve_axes(ax)
    for state in range(states.n_states_):
        members = points[assignments == state]
        style = {"color": f"C{state}", "label": f"state {state}"}
        if len(names) == 1:
            limits = points.min(), points.max()
            ax.stairs(*np.histogram(members, 80, limits), fill=True, alpha=0.6, **style)
        else:
            sample = members[:: len(members) // _MAX_POINTS_PER_STATE + 1]
            # Frames coincide if they are labels; the marker then grows with their number.
            distinct, counts = np.unique(sample, axis=0, return_counts=True)
            sizes = 3 * np.sqrt(counts) if counts.max(initial=1) > 1 else 2
            ax.scatter(*distinct.T, sizes, alpha=0.6, linewidths=0, rasterized=True, **style)
    handles = [
        Patch(color=f"C{state}", label=f"state {state}") for state in range(states.n_states_)
    ]
    legend: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "handles": handles}
    return label_axes(ax, names[0], names[1] if len(names) == 2 else "frames", **legend)


def state_network(
    states: Any,
    *,
    labels: Sequence[str] | None = None,
    time_step: float = 1,
    time_unit: str = "frames",
    max_edges: int = 8,
    ax: Any = None,
) -> Any:
    """Metastable states as discs that grow with their population, joined by their rates.

    Parameters
    ----------
    states : MetastableStates
        The result of an estimator's `find_metastable_states`.
    labels : list of str, optional
        The states' names. The default is their indices.
    time_step, time_unit
        The time between frames, and its unit.
    max_edges : int
        The number of pairs of states to join: those with the largest flux, after those that are
        needed to keep the network connected.
    """
    from matplotlib.patches import Circle

    validate_positive("time_step", time_step)
    validate_count("max_edges", max_edges)
    populations, count = states.populations_, states.n_states_
    names = resolve_names([*map(str, range(count))] if labels is None else labels, count, "state")
    rates = np.where(states.rates_ > 0, states.rates_ / time_step, 0)
    flux = populations[:, None] * rates
    is_drawn, order = _select_edges(flux + flux.T, max_edges)
    positions = np.empty((count, 2))
    angles = np.pi - 2 * np.pi * np.arange(count) / count
    positions[order] = np.column_stack([np.cos(angles), np.sin(angles)])
    radii = np.interp(np.sqrt(populations.clip(0)), [0, 1], _NODE_RADII)

    ax = resolve_axes(ax)
    nodes = [
        ax.add_patch(Circle(position, radius, facecolor=f"C{state}", edgecolor=GUIDE_COLOR))
        for state, (position, radius) in enumerate(zip(positions, radii, strict=True))
    ]
    for name, population, position, radius in zip(
        names, populations, positions, radii, strict=True
    ):
        outside = position * (1.2 + radius)
        text = f"{name}\n{100 * population:.{1 if population > 0.001 else 3}f}%"
        ax.text(*outside, text, ha="center", va="center", fontweight="bold", **LITERAL_TEXT)
    rates = rates * is_drawn
    exponent = int(np.floor(np.log10(np.median(rates[rates > 0])))) if rates.any() else 0
    _draw_arrows(ax, rates / 10.0**exponent, positions, nodes)
    height = np.abs(positions[:, 1]).max() + 0.5
    ax.set(xlim=(-1.6, 1.6), ylim=(-height, height), aspect="equal")
    ax.set_axis_off()
    power = str(exponent).translate(str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"))
    unit = {"frames": "frame", "time units": "time unit"}.get(time_unit, sanitize_text(time_unit))
    title = f"rates in 10{power} per {unit}" if exponent else f"rates per {unit}"
    ax.set_title(title, fontsize="medium", **LITERAL_TEXT)
    return ax


def _select_edges(flux: np.ndarray, max_edges: int) -> tuple[np.ndarray, np.ndarray]:
    """A mask of the pairs to join, and an order of the states that keeps joined ones adjacent."""
    from scipy.sparse.csgraph import depth_first_order, minimum_spanning_tree

    tree = minimum_spanning_tree(-flux).toarray() != 0
    priority = np.triu(np.where(tree | tree.T, np.inf, flux))
    is_drawn = np.zeros(flux.shape, bool)
    is_drawn.flat[np.argsort(-priority, axis=None)[: max(max_edges, tree.sum())]] = True
    is_drawn &= priority > 0
    connected = depth_first_order(tree, 0, directed=False, return_predecessors=False)
    return is_drawn | is_drawn.T, np.r_[connected, np.setdiff1d(range(len(flux)), connected)]


def _draw_arrows(ax: Any, rates: np.ndarray, positions: np.ndarray, nodes: list[Any]) -> None:
    from matplotlib.patches import FancyArrowPatch

    occupied = positions
    # Parameters along an arrow at which its label may be placed, in order of preference.
    parameters = np.array([0.5, 0.42, 0.58, 0.34, 0.66, 0.26, 0.74])[:, None]
    for source, target in np.argwhere(rates):
        rate, start, end = rates[source, target], positions[source], positions[target]
        arrow = FancyArrowPatch(
            start,
            end,
            patchA=nodes[source],
            patchB=nodes[target],
            connectionstyle=f"arc3,rad={_ARROW_CURVATURE}",
            arrowstyle="-|>",
            mutation_scale=13,
            linewidth=max(3 + np.log10(rate / rates.max()), 0.6),
            color=f"C{source}",
        )
        ax.add_patch(arrow)
        bend = 2 * _ARROW_CURVATURE * parameters * (1 - parameters)
        candidates = start + parameters * (end - start) + bend * (end - start)[::-1] * [1, -1]
        clearance = np.linalg.norm(candidates[:, None] - occupied, axis=2).min(axis=1)
        position = candidates[np.minimum(clearance, _LABEL_SPACING).argmax()]
        occupied = np.vstack([occupied, position])
        box = {"boxstyle": "round,pad=0.12", "facecolor": "white", "edgecolor": f"C{source}"}
        text = np.format_float_positional(rate, 2, fractional=False, trim="-")
        ax.text(*position, text, ha="center", va="center", bbox=box)
