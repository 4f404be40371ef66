"""Validation of an OOM: implied timescales, singular values and the Chapman-Kolmogorov test."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from specfast.plot._axes import (
    BAND_STYLE,
    ESTIMATE_COLOR,
    GUIDE_COLOR,
    LITERAL_TEXT,
    RAW_COLOR,
    create_figure,
    create_panels,
    label_axes,
    resolve_axes,
    resolve_names,
)


def timescales(
    oom: Any, n_modes: int = 4, *, time_step: float = 1, time_unit: str = "frames", ax: Any = None
) -> Any:
    """The implied timescales at each lag that the model compared, with 95% intervals.

    `time_step` is the time between frames, in `time_unit`. An interval without an upper limit ends
    at the top of the axes. Timescales in the gray area are shorter than the lag.
    """
    scan = oom.lag_scan()
    lags = time_step * np.asarray(scan.lags, float)
    times, lower, upper = (
        time_step * values[:, :n_modes]
        for values in (scan.timescales, scan.timescales_lower, scan.timescales_upper)
    )
    times = np.where(np.isfinite(times) & (times > 0), times, np.nan)
    plotted = times if np.isfinite(times).any() else lags
    bottom, top = np.nanmin(plotted) / 10, np.nanmax(plotted) * 4
    ax = resolve_axes(ax)
    for mode, time in enumerate(times.T):
        color = f"C{mode}"
        interval = np.where(np.isnan(time), np.nan, [lower[:, mode], upper[:, mode]])
        ax.fill_between(lags, *interval.clip(bottom, top), color=color, **BAND_STYLE)
        # A band does not show a point whose neighbors are missing.
        ax.vlines(lags, *interval.clip(bottom, top), color=color, linewidth=0.8, alpha=0.5)
        ax.plot(lags, time, "o-", markersize=4, color=color, label=f"mode {mode + 1}")
    span = np.array([lags[0] / 1.5, lags[-1] * 1.5])
    ax.fill_between(span, np.minimum(span, bottom), span, color="0.9", zorder=0)
    ax.axvline(time_step * oom.lag_, color=GUIDE_COLOR, linestyle=":", label="lag used")
    ax.set(xscale="log", yscale="log", xlim=span, ylim=(bottom, top))
    ticks = lags[:: len(lags) // 7 + 1]
    ax.set_xticks(ticks, [f"{lag:g}" for lag in ticks])
    ax.set_xticks([], minor=True)
    ax.yaxis.set_major_formatter("{x:g}")
    x_label, y_label = f"lag ({time_unit})", f"implied timescale ({time_unit})"
    return label_axes(ax, x_label, y_label, loc="lower right", ncols=2)


def singular_values(oom: Any, n_values: int | None = None, *, ax: Any = None) -> Any:
    """The singular values that the rank was chosen from, and the noise level.

    By default the figure shows the retained values and the next 20.
    """
    values = np.asarray(oom.singular_values_)[: oom.rank_ + 20 if n_values is None else n_values]
    # Values at the level of rounding error would extend the axis by many decades.
    values = np.where(values > 1e-12 * values.max(), values, np.nan)
    numbers, rank = np.arange(1, len(values) + 1), oom.rank_
    ax = resolve_axes(ax)
    ax.plot(numbers[:rank], values[:rank], "o", color=ESTIMATE_COLOR, label=f"kept ({rank})")
    if np.isfinite(values[rank:]).any():
        style = {"color": RAW_COLOR, "fillstyle": "none"}
        ax.plot(numbers[rank:], values[rank:], "o", label="dropped", **style)
    if (noise_level := oom.diagnostics_.rank_cut) and noise_level > 0:
        ax.axhline(noise_level, color="C3", linestyle="--", label="noise level")
    ax.set_yscale("log")
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    return label_axes(ax, "number", "singular value")


def ck_test(
    test: Any,
    *,
    labels: Sequence[str] | None = None,
    time_step: float = 1,
    time_unit: str = "frames",
    ax: Any = None,
) -> Any:
    """A Chapman-Kolmogorov test: the probability of being in each set, a time after being in it.

    Each set has a panel. The line is the model's prediction, and the points are the observations,
    with a band of two standard errors.

    Parameters
    ----------
    test : CKTest
        The result of an estimator's `ck_test`.
    labels : list of str, optional
        The sets' names.
    time_step, time_unit
        The time between frames, and its unit.
    ax : array of Axes, optional
        At least one for each set. Any others are hidden.
    """
    names = resolve_names(labels, test.predicted.shape[1], "set")
    if ax is None:
        ax = create_panels(create_figure(), len(names))
    panels = np.ravel(ax)
    if len(panels) < len(names):
        raise ValueError(f"ax must have an Axes for each of {len(names)} sets, not {len(panels)}")
    times = time_step * np.r_[0, test.lags]
    for index, (panel, name) in enumerate(zip(panels, names, strict=False)):
        color, margins = f"C{index}", np.r_[0, 2 * test.observed_std[:, index]]
        observed, predicted = np.r_[1, test.observed[:, index]], np.r_[1, test.predicted[:, index]]
        band = np.clip([observed - margins, observed + margins], 0, 1)
        panel.fill_between(times, *band, color=color, **BAND_STYLE)
        panel.plot(times, observed, "o", color=color, markersize=4, label="observed")
        panel.plot(times, predicted, color=GUIDE_COLOR, label="predicted")
        panel.set(xlim=(0, None), ylim=(0, 1.03))
        panel.set_title(name, fontsize="medium", **LITERAL_TEXT)
        is_left = not panel.get_subplotspec() or panel.get_subplotspec().is_first_col()
        y_label = "probability of the same set" if is_left else ""
        label_axes(panel, f"time ({time_unit})", y_label, has_legend=index == 0)
    for panel in panels[len(names) :]:
        panel.set_visible(False)
    return ax
