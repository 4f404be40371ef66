"""Free energies, before and after reweighting."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from specfast._errors import InsufficientData, ParameterHint, add_hint
from specfast._parameter_validation import validate_positive
from specfast.oom.analysis.histograms import compute_free_energy
from specfast.plot._axes import (
    BAND_STYLE,
    ESTIMATE_COLOR,
    LITERAL_TEXT,
    RAW_COLOR,
    annotate_points,
    create_figure,
    label_axes,
    resolve_axes,
    resolve_names,
    sanitize_text,
)

# In kT. Higher bins contain a few frames each, and would take up the color scale.
_MAX_CONTOUR_ENERGY = 10
# With more states than this, individual error bars overlap.
_MAX_LISTED_STATES = 50


def free_energy(
    oom: Any,
    trajs: Any,
    bins: Any = 50,
    range: Any = None,
    *,
    coordinates: Any = None,
    kT: float = 1,
    labels: str | Sequence[str] | None = None,
    unit: str | None = None,
    minima: Mapping[str, ArrayLike] | None = None,
    smoothing: float = 0.8,
    ax: Any = None,
) -> Any:
    """The free energy along one or two coordinates: as sampled, and at equilibrium.

    A profile has a band of two standard errors. Two coordinates give two contour maps.

    Parameters
    ----------
    oom : BinlessOOM
    trajs, bins, range, coordinates, kT
        As for `BinlessOOM.free_energy`.
    labels : str or list of str, optional
        The coordinates' names. The default is those that the files give.
    unit : str, optional
        The unit of `kT`, such as "kJ/mol".
    minima : dict, optional
        Points to mark, by name. The names are placed clear of the points.
    smoothing : float
        The standard deviation, in bins, of the Gaussian that smooths a map's density; 0 for none.
    ax : Axes, or a pair of them for two coordinates, optional
    """
    from specfast.io.files import Files
    from specfast.io.paths import is_paths
    from specfast.oom.discrete import DiscreteOOM

    if isinstance(oom, DiscreteOOM):
        raise ValueError("a DiscreteOOM has no coordinates; draw it with state_free_energies")
    trajs = Files(trajs) if is_paths(trajs) else trajs
    if isinstance(trajs, Iterator):
        raise ValueError("trajs is read several times, so it cannot be a generator")
    corrected, edges = oom.histogram(trajs, bins, range, coordinates=coordinates)
    raw, _ = oom.histogram(trajs, edges, coordinates=coordinates, reweight=False)
    std = estimate_bin_errors(oom, trajs, edges[0], coordinates) if len(edges) == 1 else None
    names = getattr(trajs, "names", None)
    if labels is None and names and not callable(coordinates):
        labels = names if coordinates is None else [names[i] for i in np.atleast_1d(coordinates)]
    style: dict[str, Any] = {"kT": kT, "labels": labels, "unit": unit, "smoothing": smoothing}
    return histograms(raw, corrected, edges, std=std, minima=minima, ax=ax, **style)


def estimate_bin_errors(
    oom: Any, trajs: Any, edges: np.ndarray, coordinates: Any
) -> np.ndarray | None:
    """Standard errors of a one-dimensional `oom.histogram`; None if the model provides none."""
    column = None if callable(coordinates) else np.ravel(coordinates or 0)[0]
    period = None if column is None else oom.period_[column]

    def encode_bins(frames: np.ndarray) -> np.ndarray:
        values = np.reshape(coordinates(frames) if column is None else frames[:, column], (-1, 1))
        if period and np.isfinite(edges[0]):
            values = edges[0] + (values - edges[0]) % period
        return (edges[:-1] <= values) & (
            values < np.r_[edges[1:-1], np.nextafter(edges[-1], np.inf)]
        )

    try:
        probabilities, stds = oom.expectation(encode_bins, trajs, return_std=True)
    except InsufficientData:
        return None
    return stds / probabilities.clip(0).sum()


def histograms(
    raw: ArrayLike,
    corrected: ArrayLike | None,
    edges: Sequence[ArrayLike],
    *,
    std: ArrayLike | None = None,
    kT: float = 1,
    labels: str | Sequence[str] | None = None,
    unit: str | None = None,
    minima: Mapping[str, ArrayLike] | None = None,
    smoothing: float = 0.8,
    ax: Any = None,
) -> Any:
    """The figure of `free_energy`, from two results of `BinlessOOM.histogram` on the same bins.

    `std` is the standard error of each bin of a one-dimensional `corrected`. If `corrected` is
    None, only `raw` is drawn, on a single axes.
    """
    validate_positive("kT", kT)
    validate_positive("smoothing", smoothing, allow_zero=True)
    bin_edges = [np.asarray(axis, float) for axis in edges]
    if len(bin_edges) > 2:
        error = ValueError(f"a figure has one or two coordinates, and there are {len(bin_edges)}")
        raise add_hint(error, ParameterHint("coordinates", purpose="to choose them"))
    names = resolve_names(labels, len(bin_edges), "coordinate")
    by_title = {"raw": raw, "corrected": corrected}
    probabilities = {key: np.asarray(p, float) for key, p in by_title.items() if p is not None}
    energy_label = ("raw " if corrected is None else "") + _format_energy_label(kT, unit)
    if len(bin_edges) == 1:
        ax = resolve_axes(ax)
        _draw_profiles(ax, probabilities, std, bin_edges, kT, minima or {})
        return label_axes(ax, names[0], energy_label)

    if ax is None:
        figure = create_figure(figsize=(1 + 4 * len(probabilities), 4))
        ax = figure.subplots(1, len(probabilities), sharex=True, sharey=True)
    if np.size(ax) != len(probabilities):
        raise ValueError("two coordinates need a pair of axes: one raw, one corrected")
    panels = list(np.ravel(ax))
    color_bar = _draw_maps(panels, probabilities, bin_edges, kT, smoothing)
    color_bar.set_label(sanitize_text(energy_label), **LITERAL_TEXT)
    for panel in panels:
        label_axes(panel, names[0], names[1] if panel is panels[0] else "")
    if minima:
        annotate_points(panels[-1], minima, bin_edges, [*probabilities.values()][-1])
    return ax


def state_free_energies(oom: Any, *, kT: float = 1, unit: str | None = None, ax: Any = None) -> Any:
    """The free energy of each state of a `DiscreteOOM`: as sampled, and at equilibrium.

    The intervals span one standard error of the population. More than 50 states are sorted by
    their equilibrium free energy, and a band shows the running median of their intervals.
    """
    from matplotlib.ticker import FuncFormatter, MaxNLocator
    from scipy.ndimage import median_filter

    validate_positive("kT", kT)
    populations, stds = oom.stationary_distribution(return_std=True)
    positions, unit_edges = np.arange(len(populations)), [np.arange(len(populations) + 1.0)]
    raw, energies = (_compute_energies(p, unit_edges, kT) for p in (oom.counts_, populations))
    top = np.nanmax([raw, energies]) + kT
    lower, upper = _compute_energy_interval(energies, populations, stds, kT, top)
    ax = resolve_axes(ax)
    ax.set_xlim(-0.5, len(positions) - 0.5)
    if len(positions) > _MAX_LISTED_STATES:
        order = np.argsort(-populations, kind="stable")
        ax.plot(positions, raw[order], ".", color=RAW_COLOR, markersize=2.5, label="raw")
        # Individual intervals would be a row of spikes, so the band shows their running median.
        window = len(positions) // 20 | 1
        margins = np.nan_to_num([lower - energies, upper - energies])[:, order]
        band = energies[order] + median_filter(margins, (1, window), mode="nearest")
        ax.fill_between(positions, *band, label="typical standard error", **BAND_STYLE)
        ax.plot(positions, energies[order], color=ESTIMATE_COLOR, label="corrected")
        x_label = "rank of the state, by equilibrium population"
    else:
        ax.plot(positions, raw, "o", color=RAW_COLOR, fillstyle="none", label="raw")
        bars = energies - lower, upper - energies
        ax.errorbar(positions, energies, bars, fmt="o", color=ESTIMATE_COLOR, label="corrected")
        names = dict(enumerate(oom.states_.tolist()))
        ax.xaxis.set_major_locator(MaxNLocator(12, integer=True))
        ax.xaxis.set_major_formatter(FuncFormatter(lambda index, _: str(names.get(index, ""))))
        x_label = "state"
    return label_axes(ax, x_label, _format_energy_label(kT, unit))


def _compute_energies(probabilities: np.ndarray, edges: list[np.ndarray], kT: float) -> np.ndarray:
    """Free energies from a minimum of 0, with NaN in empty bins."""
    energies = kT * compute_free_energy(probabilities.clip(0), edges)
    return np.where(np.isfinite(energies), energies, np.nan)


def _compute_energy_interval(
    energies: np.ndarray, probabilities: np.ndarray, margins: np.ndarray, kT: float, top: float
) -> tuple[np.ndarray, np.ndarray]:
    """The free energies of `probabilities ± margins`, limited to `top` where that includes 0."""
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = margins / probabilities
        upper = energies - kT * np.log(np.maximum(1 - ratios, 0))
        return energies - kT * np.log1p(ratios), np.minimum(upper, top)


def _format_energy_label(kT: float, unit: str | None) -> str:
    unit = unit or ("kT" if kT == 1 else None)
    return f"free energy ({unit})" if unit else "free energy"


def _draw_profiles(
    ax: Any,
    probabilities: dict[str, np.ndarray],
    std: ArrayLike | None,
    edges: list[np.ndarray],
    kT: float,
    minima: Mapping[str, ArrayLike],
) -> None:
    centers = (edges[0][1:] + edges[0][:-1]) / 2
    styles = {"raw": (".--", RAW_COLOR), "corrected": (".-", ESTIMATE_COLOR)}
    top = kT
    for title, values in probabilities.items():
        energies = _compute_energies(values, edges, kT)
        top = max(top, 1.05 * np.nanmax(energies))
        line_style, color = styles[title]
        ax.plot(centers, energies, line_style, color=color, markersize=3, label=title)
    # `values` and `energies` are now those of the last curve.
    lower = energies
    if std is not None:
        lower, upper = _compute_energy_interval(energies, values, 2 * np.asarray(std), kT, top)
        ax.fill_between(centers, lower, upper, color=color, label="95% interval", **BAND_STYLE)
    for name, point in minima.items():
        index = np.abs(centers - np.ravel(point)[0]).argmin()
        below = {"xytext": (0, -5), "textcoords": "offset points", "ha": "center", "va": "top"}
        ax.annotate(sanitize_text(name), (centers[index], lower[index]), **below, **LITERAL_TEXT)
    ax.set_ylim(np.nanmin(lower) - top * (0.1 if minima else 0.03), top)


def _draw_maps(
    panels: list[Any],
    probabilities: dict[str, np.ndarray],
    edges: list[np.ndarray],
    kT: float,
    smoothing: float,
) -> Any:
    """Draw one contour map on each panel, on common levels, and return the color bar."""
    from matplotlib.ticker import MaxNLocator
    from scipy.ndimage import gaussian_filter

    areas = np.outer(*map(np.diff, edges))
    smoothed = [gaussian_filter(p / areas, smoothing) * areas for p in probabilities.values()]
    # Smoothing spreads density into empty bins, so bins with under half a frame are left blank.
    frame_counts = smoothed[0] / probabilities["raw"][probabilities["raw"] > 0].min()
    blank_level = min(0.5, frame_counts.max() / 100)
    surfaces = [_compute_energies(values, edges, kT) for values in smoothed]
    highest = np.nanmax([kT, *np.ravel([s[frame_counts > blank_level] for s in surfaces])])
    locator = MaxNLocator(12, steps=[1, 2, 5, 10])
    levels = locator.tick_values(0, min(highest, _MAX_CONTOUR_ENERGY * kT))
    extend = "max" if highest > levels[-1] else "neither"
    # Repeating the outermost bins extends the contours from the bins' centers to the edges.
    grid = [np.r_[axis[0], (axis[1:] + axis[:-1]) / 2, axis[-1]] for axis in edges]
    for panel, surface, title in zip(panels, surfaces, probabilities, strict=True):
        heights, counts = (np.pad(a, 1, mode="edge").T for a in (surface, frame_counts))
        filled = panel.contourf(*grid, heights, levels, cmap="viridis", extend=extend)
        panel.contour(*grid, heights, levels[1:], colors="black", linewidths=0.3, alpha=0.5)
        panel.contourf(*grid, counts, [-1, blank_level], colors=[panel.get_facecolor()], zorder=2)
        panel.set_title(title)
    return panels[-1].figure.colorbar(filled, ax=panels)
