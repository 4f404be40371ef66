"""Reads molecular trajectories as unwrapped positions or as internal coordinates."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NoReturn

import numpy as np

from specfast._errors import ParameterHint, add_hint
from specfast._runtime.threads import get_thread_count
from specfast.io.chunks import CHUNK_BYTES, FrameChunk
from specfast.io.molecular import blocks
from specfast.io.molecular.connectivity import Connectivity
from specfast.io.molecular.contacts import Sampler, draw_sample_indices
from specfast.io.molecular.feature_selection import define_features
from specfast.io.molecular.formats import open_trajectory
from specfast.io.molecular.formats.base import Frames, TrajectoryFile
from specfast.io.molecular.internal_coordinates import InternalCoordinates
from specfast.io.molecular.topology import System, load_system, select_atoms
from specfast.io.molecular.universe import get_group_atoms, list_groups, open_universe
from specfast.io.molecular.unwrapping import REFERENCE_FRAMES, Assembly, Unwrapper
from specfast.io.options import ReadOptions
from specfast.io.schema import Schema

type Runs = Sequence[np.ndarray]
type RunBoxes = Sequence[np.ndarray | None]


class Positions(np.ndarray):
    """Coordinates (frames, atoms, 3), marked so that they are not taken for many short runs."""

    def pieces(self, labels: bool = False) -> NoReturn:
        raise ValueError(
            "these are atomic positions, which change as the molecule translates and rotates; give "
            "the estimator specfast.Files(paths, top=...), which computes internal coordinates"
        )

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        # A result computed from positions is a plain array.
        return array[()] if return_scalar else array.view(np.ndarray)


class MoleculeReader:
    """Reads files of one system. The contacts of `expected` are reused, if it defines any."""

    def __init__(self, options: ReadOptions, expected: Schema | None = None) -> None:
        self._options = options
        self._expected = expected
        # By feature definition.
        self._features: dict[str | None, tuple[InternalCoordinates, Schema]] = {}

    @cached_property
    def topology(self) -> Any:
        """The `mdtraj.Topology` of the selected atoms."""
        return self._connectivity.system.topology.subset(self._selected)

    def read_files(self, paths: list[str]) -> Generator[tuple[str, FrameChunk]]:
        """Yield positions with their boxes if `options.in_memory`, and otherwise features."""
        self._load_molecules(paths)
        if self._options.in_memory:
            schema = Schema()
            results = self._read_positions(paths, self._selected, Assembly.CHAINS_AND_LIGANDS)
        else:
            features, schema = self._get_features(
                partial(self._sample_files, paths), self._expected
            )
            results = self._read_features(paths, features)
        with closing(results):
            for block, (values, boxes) in results:
                time_unit = block.file.time_unit if block.time_step else None
                if (block.time_step, time_unit) != (schema.time_step, schema.time_unit):
                    schema = replace(schema, time_step=block.time_step, time_unit=time_unit)
                starts, start_time = block.starts_trajectory, block.start_time
                yield block.file.path, FrameChunk(values, starts, schema, None, start_time, boxes)

    def count_frames(self, paths: list[str]) -> np.ndarray:
        """The length of each trajectory in `paths`, from the frame headers."""
        self._load_molecules(paths)
        return blocks.count_frames(self._plan_blocks(paths, self._options, 1 << 30))

    def read_frames(self, paths: list[str], indices: np.ndarray) -> np.ndarray:
        """The positions at the ascending `indices`, which count through all trajectories."""
        self._load_molecules(paths)
        return self._gather_frames(paths, self._selected, Assembly.CHAINS_AND_LIGANDS, indices).xyz

    def mark_positions(self, run: np.ndarray) -> np.ndarray:
        return run.view(Positions)

    def get_feature_schema(self, runs: Runs, boxes: RunBoxes, expected: Schema | None) -> Schema:
        """The schema of the features of `runs`, which are positions that this reader read."""
        if self._get_definition(expected) is None:
            # The contacts depend on the runs, and slices of one list share this reader.
            self._features.pop(None, None)
        return self._get_features(partial(self._sample_runs, runs, boxes), expected)[1]

    def compute_features(
        self, run: np.ndarray, boxes: np.ndarray | None, schema: Schema
    ) -> Iterator[np.ndarray]:
        """The features of one run in chunks, for a result of `get_feature_schema`."""
        sampler = partial(self._sample_runs, [run], [boxes])
        features = self._get_features(sampler, schema)[0].reindex_atoms(self._selected)
        length = max(1, CHUNK_BYTES // (4 * max(len(features.names), 3 * len(self._selected))))
        for first in range(0, len(run), length):
            frames = self._take_frames(run, boxes, slice(first, first + length))
            yield features.compute_columns(frames, get_thread_count(self._options.n_jobs))

    def _load_molecules(self, paths: list[str]) -> None:
        """Load the molecules, once for all passes of a `Files` object."""
        cache = self._options.cache
        if "molecules" not in cache:
            cache["molecules"] = self._infer_molecules(paths)
        self._connectivity, self._selected = cache["molecules"]
        self._system = self._connectivity.system

    def _infer_molecules(self, paths: list[str]) -> tuple[Connectivity, np.ndarray]:
        """The connectivity in the first frames of `paths`, and the selected atoms."""
        if self._options.columns is not None:
            error = ValueError(f"{paths[0]}: a molecular trajectory has no columns")
            raise add_hint(error, ParameterHint("select", ..., "to choose atoms"))
        with blocks.add_path_to_errors(paths[0]):
            system, selected = self._load_selection(paths[0])
        self._system = system
        options = replace(self._options, time=False, stride=1, n_jobs=1)
        atoms = np.arange(system.atom_count, dtype=np.int32)
        with closing(self._plan_blocks(paths, options, REFERENCE_FRAMES)) as planned:
            for _, frames in blocks.map_blocks(lambda frames, _: frames, planned, atoms, 1, 1):
                return Connectivity(system, frames), selected
        raise ValueError(f"{paths[0]}: the file has no complete frame")

    def _load_selection(self, path: str) -> tuple[System, np.ndarray]:
        options = self._options
        groups = list_groups(options.universe)
        system = load_system(groups[0] if groups and options.top is None else options.top, path)
        selected = select_atoms(system.topology, options.select)
        if groups:
            selected = np.intersect1d(selected, get_group_atoms(groups))
            if not len(selected):
                raise ValueError("the selection matches no atom of the group")
        return system, selected

    def _open_files(self, paths: list[str]) -> Iterator[TrajectoryFile]:
        groups, allow_truncated = list_groups(self._options.universe), self._options.allow_truncated
        system = self._system
        for group in groups:
            yield from open_universe(group, paths[0], system.atom_count, allow_truncated)
        for path in [] if groups else paths:
            with blocks.add_path_to_errors(path):
                file = open_trajectory(path, system.atom_count, allow_truncated, system.box_angle)
            yield file

    def _plan_blocks(
        self, paths: list[str], options: ReadOptions, length: int
    ) -> Generator[blocks.Block]:
        return blocks.plan_blocks(self._open_files(paths), options, length)

    def _map_frames[Result](
        self,
        paths: list[str],
        required: np.ndarray,
        assembly: Assembly,
        build_process: Callable[[np.ndarray], Callable[[Frames], Result]],
        column_count: int = 0,
        indices: np.ndarray | None = None,
    ) -> Generator[tuple[blocks.Block, Result]]:
        """Apply `build_process(decoded atoms)` to the unwrapped blocks of all or some frames."""
        options = self._options
        unwrapper = options.whole and Unwrapper(
            self._connectivity, self._selected, required, assembly
        )
        atoms = unwrapper.atoms if unwrapper else required.astype(np.int32)
        process = build_process(atoms)

        def unwrap_and_process(frames: Frames, frame_indices: np.ndarray) -> Result:
            if unwrapper:
                unwrapper.unwrap_frames(frames, frame_indices)
            else:
                frames.boxes[:] = 0
            return process(frames)

        length = blocks.compute_block_length(
            12 * len(atoms) + 4 * column_count, self._system.atom_count
        )
        with closing(self._plan_blocks(paths, options, length)) as planned:
            chosen = planned if indices is None else blocks.select_frames(planned, indices)
            thread_count = get_thread_count(options.n_jobs)
            yield from blocks.map_blocks(unwrap_and_process, chosen, atoms, length, thread_count)

    def _read_features(
        self, paths: list[str], features: InternalCoordinates
    ) -> Generator[tuple[blocks.Block, Any]]:
        def build_process(atoms: np.ndarray) -> Callable[[Frames], tuple[np.ndarray, None]]:
            reindexed = features.reindex_atoms(atoms)
            return lambda frames: (reindexed.compute_columns(frames), None)

        assembly = features.get_assembly(self._connectivity)
        return self._map_frames(paths, features.atoms, assembly, build_process, len(features.names))

    def _read_positions(
        self,
        paths: list[str],
        required: np.ndarray,
        assembly: Assembly,
        indices: np.ndarray | None = None,
    ) -> Generator[tuple[blocks.Block, Frames]]:
        def build_process(atoms: np.ndarray) -> Callable[[Frames], Frames]:
            return partial(_take_atoms, atoms.searchsorted(required))

        return self._map_frames(paths, required, assembly, build_process, indices=indices)

    def _gather_frames(
        self, paths: list[str], atoms: np.ndarray, assembly: Assembly, indices: np.ndarray
    ) -> Frames:
        parts = (frames for _, frames in self._read_positions(paths, atoms, assembly, indices))
        return _concatenate_frames(parts, len(indices), len(atoms))

    def _sample_files(self, paths: list[str], atoms: np.ndarray, size: int) -> Frames:
        indices = draw_sample_indices(self.count_frames(paths).sum(), size)
        return self._gather_frames(paths, atoms, Assembly.CHAINS, indices)

    def _sample_runs(self, runs: Runs, boxes: RunBoxes, atoms: np.ndarray, size: int) -> Frames:
        starts = np.cumsum([0, *map(len, runs)])
        indices = draw_sample_indices(starts[-1], size)
        columns = self._selected.searchsorted(atoms)
        rows_by_run = np.split(indices, indices.searchsorted(starts[1:-1]))
        parts = (
            _take_atoms(columns, self._take_frames(run, run_boxes, rows - start))
            for run, run_boxes, rows, start in zip(runs, boxes, rows_by_run, starts, strict=False)
        )
        return _concatenate_frames(parts, len(indices), len(atoms))

    def _take_frames(self, run: np.ndarray, boxes: np.ndarray | None, rows: Any) -> Frames:
        if run.shape[1:] != (len(self._selected), 3):
            raise ValueError(
                f"positions must have shape (frames, {len(self._selected)}, 3), not {run.shape}"
            )
        xyz = np.require(run[rows], np.float32, ["C", "A", "E"])
        if boxes is None or len(boxes) != len(run):
            return Frames(xyz, np.zeros((len(xyz), 9), np.float32))
        return Frames(xyz, np.ascontiguousarray(boxes[rows]))

    @staticmethod
    def _get_definition(schema: Schema | None) -> str | None:
        return schema.feature_definition if schema else None

    def _get_features(
        self, sampler: Sampler, expected: Schema | None
    ) -> tuple[InternalCoordinates, Schema]:
        key = self._get_definition(expected)
        if key not in self._features:
            features, definition = define_features(
                self._connectivity, self._selected, self._options, sampler, key
            )
            schema = Schema(features.names, periods=features.periods, feature_definition=definition)
            self._features[key] = self._features[definition] = features, schema
        return self._features[key]


def _take_atoms(columns: np.ndarray, frames: Frames) -> Frames:
    if len(columns) == frames.xyz.shape[1]:
        return frames
    return Frames(frames.xyz.take(columns, axis=1), frames.boxes)


def _concatenate_frames(parts: Iterable[Frames], frame_count: int, atom_count: int) -> Frames:
    frames, end = Frames.allocate(frame_count, atom_count), 0
    for part in parts:
        first, end = end, end + len(part.xyz)
        frames.xyz[first:end], frames.boxes[first:end] = part
    if end != frame_count:
        raise ValueError("the files became shorter while they were read")
    return frames
