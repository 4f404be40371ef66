"""The entries of summary.json for `specfast kinetics`, with times in the files' unit."""

from argparse import Namespace
from collections.abc import Generator
from contextlib import contextmanager
from itertools import permutations
from typing import Any

import numpy as np

from specfast.cli.dataset import get_time_scale
from specfast.cli.equilibrium import add_populations, estimate_typed_populations, summarize_model
from specfast.cli.errors import format_error
from specfast.cli.kinetics.study import Study, locate_states
from specfast.cli.state_expressions import Indicator

_DISTINGUISHING_FEATURE_COUNT = 3


def summarize_study(
    study: Study, indicators: dict[str, Indicator], options: Namespace
) -> dict[str, Any]:
    summary = {
        "command": "kinetics",
        "equilibrium": study.weights is not None,
        "refusal": study.failure and format_error(study.failure, options),
        **study.dataset.summarize_input(),
        "coordinates": study.landscape.names,
        "states": [],
        "transitions": [],
        "pathways": None,
        "typed_states": [],
        "typed_transitions": [],
        **summarize_model(study.oom, study.dataset.time_step),
    }
    time_step, _ = get_time_scale(summary)
    summary["disconnected_sets"] = [
        {
            "set": index,
            "fraction": unresolved.share,
            "description": str(unresolved),
            "labels": unresolved.states,
            "location": unresolved.location,
        }
        for index, unresolved in enumerate(study.oom.diagnostics_.unresolved)
    ]
    summary["restart_frames"] = [
        {
            "file": study.dataset.run_paths[trajectory],
            "trajectory": trajectory,
            "frame": frame,
            "elapsed_time": frame * time_step,
        }
        for trajectory, frame in study.restart_frames.tolist()
    ]
    if study.states is not None:
        summary["states"] = _summarize_states(study)
        summary["transitions"] = _summarize_transitions(study.states, time_step)
        with record_failure(summary, options):
            summary["pathways"] = _summarize_pathways(study.states, options.pathway, time_step)
    if indicators and study.weights is not None:
        with record_failure(summary, options):
            summary["typed_states"] = estimate_typed_populations(
                study.oom, study.dataset, indicators
            )
            summary["typed_transitions"] = _estimate_typed_transitions(study, indicators, time_step)
    return summary


@contextmanager
def record_failure(summary: dict[str, Any], options: Namespace) -> Generator[None]:
    """An optional result that fails makes the study incomplete, but does not discard the rest."""
    try:
        yield
    except (ValueError, OSError) as error:
        summary["refusal"] = summary["refusal"] or format_error(error, options)


def _summarize_states(study: Study) -> list[dict[str, Any]]:
    states, rows = study.states, []
    for state, center in enumerate(locate_states(study)):
        row = {"state": state, "center": center}
        if states.label_sets_ is not None:
            row["labels"] = states.label_sets_[state]
        else:
            row["features"] = [
                {
                    "name": study.dataset.columns.names[contrast.column],
                    "mean": contrast.mean,
                    "other_mean": contrast.other_mean,
                    "effect_size": contrast.effect_size,
                }
                for contrast in states.find_distinguishing_features(
                    state, _DISTINGUISHING_FEATURE_COUNT
                )
            ]
        rows.append(row)
    assignments = np.concatenate(states.labels_)
    counts = np.bincount(assignments[assignments >= 0], minlength=states.n_states_)
    return add_populations(
        rows, counts / counts.sum(), states.populations_, states.populations_std_
    )


def _build_transition(
    pair: tuple[Any, Any], passage_time: Any, rate: Any, time_step: float
) -> dict[str, Any]:
    """`passage_time` and `rate` are each a value and its standard error, in frames."""
    return {
        "source": pair[0],
        "target": pair[1],
        "passage_time": passage_time[0] * time_step,
        "passage_time_std": passage_time[1] * time_step,
        "rate": rate[0] / time_step,
        "rate_std": rate[1] / time_step,
    }


def _summarize_transitions(states: Any, time_step: float) -> list[dict[str, Any]]:
    times = np.dstack([states.passage_times_, states.passage_times_std_])
    rates = np.dstack([states.rates_, states.rates_std_])
    pairs: Any = permutations(range(states.n_states_), 2)
    return [_build_transition(pair, times[pair], rates[pair], time_step) for pair in pairs]


def _estimate_typed_transitions(
    study: Study, indicators: dict[str, Indicator], time_step: float
) -> list[dict[str, Any]]:
    rows = []
    for source, target in permutations(indicators, 2):
        arguments = indicators[source], indicators[target], study.dataset.trajs
        try:
            time = study.oom.compute_passage_time(*arguments, return_std=True)
            rate = study.oom.compute_rate(*arguments, return_std=True)
        except ValueError as error:
            raise ValueError(f"from --state {source!r} to {target!r}: {error}") from error
        rows.append(_build_transition((source, target), time, rate, time_step))
    return rows


def _summarize_pathways(
    states: Any, pair: list[int] | None, time_step: float
) -> dict[str, Any] | None:
    """By default, from the most populated state to the one that takes longest to reach.

    States that were entered too seldom to determine that time are considered last.
    """
    times, stds = states.passage_times_[0], states.passage_times_std_[0]
    candidates = np.flatnonzero(np.isfinite(times) & (times > 0)).tolist()
    if pair is None and not candidates:
        return None
    source, target = pair or (0, max(candidates, key=lambda i: (times[i] > 2 * stds[i], times[i])))
    if max(source, target) >= states.n_states_:
        raise ValueError(
            f"--pathway {source} {target} is out of range for {states.n_states_} states"
        )
    pathways = states.compute_pathways(source, target)
    paths = zip(pathways.paths, pathways.fractions, pathways.fractions_std, strict=True)
    return {
        "source": source,
        "target": target,
        "rate": pathways.rate / time_step,
        "rate_std": pathways.rate_std / time_step,
        "committor": pathways.committor,
        "net_flux": pathways.net_flux / time_step,
        "paths": [{"path": path, "fraction": value, "std": std} for path, value, std in paths],
    }
