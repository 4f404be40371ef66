"""The saved state of an OOM. Every key is part of the file format (docs/saving.md)."""

from collections import Counter
from math import prod
from typing import Any

import numpy as np

from specfast._core.oom import FINGERPRINT_SLOTS, JACKKNIFE_BLOCK_COUNT
from specfast.io.schema import Schema
from specfast.oom.features.maps import CallableFeatureMap, CompiledFeatureMap, FeatureMap
from specfast.oom.features.user_functions import as_feature_functions
from specfast.oom.model import Model
from specfast.oom.parameters import OOMParameters
from specfast.oom.statistics.continuous import ContinuousStatistics, get_value_layout
from specfast.oom.statistics.count_tables import CountTable, ListedCounts
from specfast.oom.statistics.discrete import DiscreteStatistics, WordCounts
from specfast.oom.streaming.summary import DataSummary, Fingerprint
from specfast.oom.streaming.trajectory_lengths import TrajectoryLengths

type State = dict[str, Any]


def encode_fit(model: Model[Any], schema: Schema, summary: DataSummary) -> State:
    fingerprint = summary.fingerprint
    parameters, statistics = model.parameters, model.statistics
    is_discrete = isinstance(statistics, DiscreteStatistics)
    return {
        "settings": {
            "lag": parameters.lag,
            "order": parameters.order,
            "rank": parameters.rank,
            "equilibrium": parameters.equilibrium,
            "whiten": parameters.whiten,
        },
        "lengths": np.array(sorted(model.trajectory_lengths.lengths.items()), np.int64),
        "sums": _encode_discrete(statistics) if is_discrete else _encode_continuous(statistics),
        "schema": schema.encode(),
        "fingerprint": fingerprint and [fingerprint.frame_count, fingerprint.sums],
    }


def decode_parameters(state: State) -> OOMParameters:
    saved = state["settings"]
    lag, rank = ("auto" if saved[name] is None else saved[name] for name in ("lag", "rank"))
    return OOMParameters.from_values(
        lag, saved["order"], rank, saved["equilibrium"], saved["whiten"]
    )


def decode_summary(state: State) -> DataSummary:
    lengths = TrajectoryLengths(Counter(dict(state["lengths"].tolist())))
    if state.get("fingerprint") is None:
        return DataSummary(lengths, None)
    frame_count, sums = state["fingerprint"]
    if sums.dtype != float or sums.ndim != 2 or len(sums) != FINGERPRINT_SLOTS + 1:
        raise ValueError(f"invalid saved fingerprint: its sums have the shape {sums.shape}")
    return DataSummary(lengths, Fingerprint(int(frame_count), sums))


def _encode_discrete(statistics: DiscreteStatistics) -> State:
    return {
        "states": statistics.states,
        "counts": {
            lag: [[table.rows, table.counts] for table in (counts.words, *counts.pairs)]
            for lag, counts in statistics.counts.items()
        },
    }


def decode_discrete(state: State, parameters: OOMParameters, n_threads: int) -> DiscreteStatistics:
    states = state["sums"]["states"]
    if states.dtype != np.int64 or states[0] < 0 or not (np.diff(states) > 0).all():
        raise ValueError("invalid saved states: expected increasing, non-negative int64 labels")
    counts = {}
    for lag, saved in state["sums"]["counts"].items():
        words, *pairs = tables = [CountTable(*table) for table in saved]
        # The tables of pairs have the jackknife block in their first column.
        for first_state, table in zip((0, 1, 1), tables, strict=True):
            is_valid = (
                lag in parameters.lags
                and (table.rows.dtype, table.counts.dtype) == (np.uint16, float)
                and table.rows.shape == (len(table.counts), 2 * parameters.order + 1)
                and table.rows[:, first_state:].max() < len(states)
                and table.rows[:, :first_state].max(initial=0) < JACKKNIFE_BLOCK_COUNT
                and 1 <= table.counts.min() <= table.counts.sum() == words.counts.sum() <= 2**53
            )
            if not is_valid:
                raise ValueError(
                    f"invalid saved counts at lag={lag}: they are inconsistent with "
                    f"state_count={len(states)} and order={parameters.order}"
                )
        part = ListedCounts(states, words, tuple(pairs))
        counts[lag] = WordCounts(lag, parameters.order, states, (part,), n_threads)
    return DiscreteStatistics(states, counts)


def _encode_continuous(statistics: ContinuousStatistics) -> State:
    return {
        "map": _encode_map(statistics.map),
        "arrays": statistics.arrays,
        "shapes": statistics.shapes,
    }


def decode_continuous(
    state: State, parameters: OOMParameters, features: Any
) -> ContinuousStatistics:
    arrays, shapes = state["sums"]["arrays"], state["sums"]["shapes"]
    feature_map, n = _decode_map(state["sums"]["map"], features)
    expected: dict[str, tuple[int, ...]] = {
        "past_present": (JACKKNIFE_BLOCK_COUNT, n, n),
        "past_future": (JACKKNIFE_BLOCK_COUNT, n, n),
        "past_past": (JACKKNIFE_BLOCK_COUNT, n, n),
        "present_present": (n, n),
    }
    optional = {}
    if shapes:
        name, sizes = get_value_layout(parameters, n)
        expected[name] = JACKKNIFE_BLOCK_COUNT, sum(map(prod, shapes.values())), *sizes
        # Since version 3.
        optional = {"value_increment": expected[name], "value_powers": (3, expected[name][1])}
    for lag, moments in arrays.items():
        actual = {name: array.shape for name, array in moments.items() if array.dtype == float}
        if (
            actual not in (expected, expected | optional)
            or lag not in parameters.lags
            or feature_map.order != parameters.order
        ):
            raise ValueError(
                f"invalid saved moments at lag={lag}: they are inconsistent with "
                f"feature_count={n - 1} and order={parameters.order}"
            )
    return ContinuousStatistics(feature_map, arrays, shapes)


def _encode_map(feature_map: FeatureMap) -> State:
    if isinstance(feature_map, CallableFeatureMap):
        return {
            "order": feature_map.order,
            "periods": feature_map.periods,
            "sizes": feature_map.sizes,
            "is_positive": feature_map.is_positive,
        }
    return {
        "kind": feature_map.kind,
        "columns": feature_map.columns,
        "order": feature_map.order,
        "centres": feature_map.centers,
        "is_default": feature_map.is_default,
        "reach": feature_map.coverage_radius,
        "warps": feature_map.warps,
        "projection": feature_map.projection,
        "cell_means": feature_map.cell_means,
    }


def _decode_map(saved: State, features: Any) -> tuple[FeatureMap, int]:
    """The map, and the length of its feature vectors with their leading 1."""
    if "kind" not in saved:
        functions = as_feature_functions(features)
        return CallableFeatureMap(
            functions, saved["order"], saved["periods"], saved["sizes"], saved["is_positive"]
        ), 1 + sum(saved["sizes"])
    feature_map = CompiledFeatureMap(
        saved["kind"],
        saved["columns"],
        saved["order"],
        saved["centres"],
        saved["is_default"],
        saved["reach"],
        # Version 1 has none of these.
        saved.get("warps"),
        saved.get("projection"),
        saved.get("cell_means"),
    )
    feature_count = feature_map.build_native(False).n_features
    if feature_map.projection is not None:
        expected = feature_count, feature_map.order * len(feature_map.projection)
        if np.shape(saved.get("cell_means", ())) != expected:
            raise ValueError(f"invalid saved features: cell_means must have the shape {expected}")
    return feature_map, 1 + feature_count
