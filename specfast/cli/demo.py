"""`specfast demo`: both engines on simulated data, beside the exact answers."""

import time
from argparse import Namespace
from collections.abc import Callable
from typing import Any

import numpy as np

import specfast as sf
from specfast.cli.formatting import format_estimate, format_table

_RUN_COUNT, _RUN_LENGTH = 20_000, 50
# The passage times are between the regions beyond the two minima.
_LEFT_MINIMUM, _RIGHT_MINIMUM = 0.5, 1.5
_ROW_COUNT = 200_000
_TEST_POINTS = (-3.0, -1.0, 0.5, 2.5)


def run_command(options: Namespace) -> dict[str, Any]:
    return {"command": "demo", **_run_double_well(), "regression": _run_regression()}


def _run_double_well() -> dict[str, Any]:
    system = sf.datasets.DoubleWell()
    runs = system.simulate(_RUN_COUNT, _RUN_LENGTH)
    oom = sf.BinlessOOM(observables={"left": lambda frames: frames[:, 0] < 1})
    seconds = _measure_seconds(oom.fit, runs)
    times, time_stds = oom.timescales(return_std=True)
    states = oom.find_metastable_states(runs)

    def is_left(frames: np.ndarray) -> np.ndarray:
        return frames[:, 0] < _LEFT_MINIMUM

    def is_right(frames: np.ndarray) -> np.ndarray:
        return frames[:, 0] > _RIGHT_MINIMUM

    population = _build_comparison(
        oom.expectation("left", return_std=True), system.population(high=1)
    )
    return {
        "equilibrium": {
            "runs": _RUN_COUNT,
            "frames_per_run": _RUN_LENGTH,
            "lag": oom.lag_,
            "rank": oom.rank_,
            "fit_seconds": seconds,
            "population": {"raw": np.mean(runs < 1), **population},
            "timescale": _build_comparison((times[0], time_stds[0]), system.timescales()[0]),
        },
        "kinetics": {
            "state_centers": np.ravel(states.feature_means_),
            "passage_time_to_deep_well": _build_comparison(
                oom.compute_passage_time(is_left, is_right, runs, return_std=True),
                _integrate_passage_time(system, system.box[0], _LEFT_MINIMUM, _RIGHT_MINIMUM),
            ),
            "passage_time_to_shallow_well": _build_comparison(
                oom.compute_passage_time(is_right, is_left, runs, return_std=True),
                _integrate_passage_time(system, system.box[1], _RIGHT_MINIMUM, _LEFT_MINIMUM),
            ),
        },
    }


def _build_comparison(estimate: tuple[float, float], exact: float) -> dict[str, float]:
    return {"estimate": estimate[0], "std": estimate[1], "truth": exact}


def _integrate_passage_time(system: Any, wall: float, source: float, target: float) -> float:
    """The exact mean first-passage time to `target`, from equilibrium between `wall` and `source`.

    From x it is the integral of P(y) / (D p(y)) up to `target`, for the density p and its integral
    P from the wall.
    """
    diffusion = system.time_step / system.beta
    # Observing only once per frame moves an absorbing boundary by ζ(1/2) / √(2π) standard steps.
    target += np.sign(target - wall) * 0.5826 * np.sqrt(2 * diffusion)
    x, step = np.linspace(wall, target, 20_000, retstep=True)
    density = system.density(x)
    times = np.cumsum((np.cumsum(density) / density)[::-1])[::-1] * step**2 / diffusion
    return np.average(times, weights=density * (abs(x - wall) < abs(source - wall)))


def _run_regression() -> dict[str, Any]:
    system = sf.datasets.BumpRegression("autoregressive")
    X, y = system.simulate(_ROW_COUNT)
    model = sf.KernelPLS(gamma=system.gamma)
    seconds = _measure_seconds(model.fit, X, y)
    points = np.array(_TEST_POINTS)[:, None]
    return {
        "rows": _ROW_COUNT,
        "noise": system.noise,
        "components": model.n_components_,
        "fit_seconds": seconds,
        "x": _TEST_POINTS,
        "estimate": model.predict(points),
        "truth": system.function(points),
        "rms_error": np.sqrt(system.squared_error(model.predict)),
    }


def _measure_seconds(fit: Callable[..., Any], *data: np.ndarray) -> float:
    start = time.perf_counter()
    fit(*data)
    return time.perf_counter() - start


def format_summary(summary: dict[str, Any]) -> str:
    oom, kinetics, pls = summary["equilibrium"], summary["kinetics"], summary["regression"]
    comparisons = {
        "population of the shallow well": oom["population"],
        "slowest timescale (frames)": oom["timescale"],
        "passage time to the deep well (frames)": kinetics["passage_time_to_deep_well"],
        "passage time to the shallow well (frames)": kinetics["passage_time_to_shallow_well"],
    }
    oom_rows = [["", "plain average", "specfast", "exact"]]
    for name, row in comparisons.items():
        raw = f"{row['raw']:.3f}" if "raw" in row else ""
        oom_rows.append(
            [name, raw, format_estimate(row["estimate"], row["std"]), f"{row['truth']:.4g}"]
        )
    pls_rows = [["", "specfast", "exact"]] + [
        [f"f({x:g})", f"{estimate: .3f}", f"{exact: .3f}"]
        for x, estimate, exact in zip(pls["x"], pls["estimate"], pls["truth"], strict=True)
    ]
    centers = " and ".join(f"{center:.2f}" for center in kinetics["state_centers"])
    return f"""\
Equilibrium and kinetics from short runs
  {oom["runs"]:,} runs of {oom["frames_per_run"]} frames in a double well, all started in the \
shallow well.
  BinlessOOM chose lag {oom["lag"]} in {oom["fit_seconds"]:.2f} s, and found metastable states \
around x = {centers}.

{format_table(oom_rows)}

Kernel regression on a time series
  {pls["rows"]:,} correlated values of x, with y = f(x) + noise of size {pls["noise"]}.
  KernelPLS chose {pls["components"]} components by cross-validation in {pls["fit_seconds"]:.2f} s.

{format_table(pls_rows)}

  Over all x, its root-mean-square error is {pls["rms_error"]:.4f}.

For your own files: specfast kinetics 'runs/*.xtc' --top protein.pdb
See also specfast kinetics --help, specfast reweight --help and specfast fma --help."""
