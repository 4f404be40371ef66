"""Divides trajectory files into blocks of frames, and processes the blocks on threads."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np

from specfast._runtime.parallel import map_in_threads
from specfast._runtime.threads import get_thread_count
from specfast.io.chunks import Strider, prefix_errors
from specfast.io.molecular.formats.base import Frames, TrajectoryFile
from specfast.io.molecular.formats.gromacs import scan_ahead
from specfast.io.options import ReadOptions
from specfast.io.time_axis import Segment, TimeAxis, TimeAxisError

# The coordinates and features of one block: about 2 ms of work.
BLOCK_BYTES = 1 << 21
# Of all atoms, decoded or not, which bounds the time until Ctrl-C is handled.
_MAX_SPANNED_BYTES = 1 << 27
# The feature kernels process this many frames at once.
_VECTOR_FRAMES = 16


class Block(NamedTuple):
    """Consecutive frames of one trajectory."""

    file: TrajectoryFile
    locations: np.ndarray
    starts_trajectory: bool
    start_time: float | None
    time_step: float | None


def compute_block_length(frame_bytes: int, atom_count: int) -> int:
    """Frames per block, for `frame_bytes` of working memory per frame and files of `atom_count`."""
    limit = max(1, _MAX_SPANNED_BYTES // (12 * atom_count))
    return min(limit, max(1, BLOCK_BYTES // frame_bytes // _VECTOR_FRAMES) * _VECTOR_FRAMES)


def plan_blocks(
    files: Iterable[TrajectoryFile], options: ReadOptions, block_length: int
) -> Generator[Block]:
    """The frames that remain after splitting on time and striding. Nothing is decoded."""
    thread_count = get_thread_count(options.n_jobs)
    for file in scan_ahead(files, thread_count) if thread_count > 1 else files:
        with closing(file):
            yield from prefix_errors(file.path, _plan_file(file, options, block_length))


def _plan_file(file: TrajectoryFile, options: ReadOptions, block_length: int) -> Iterator[Block]:
    has_steps = file.time_unit == "steps"
    axis = TimeAxis(is_exact=has_steps, allow_repeats=has_steps, allow_constant=True)
    strider = Strider(options.stride)
    for locations, starts, start_time in _split_trajectories(file, options, axis):
        locations = locations[strider.select_frames(len(locations), starts)]
        time_step = axis.time_step or file.time_step
        if options.time is False or file.time_unit is None:
            start_time = time_step = None
        for first in range(0, len(locations), block_length):
            rows = locations[first : first + block_length]
            yield Block(file, rows, starts and first == 0, start_time, time_step)


def _split_trajectories(
    file: TrajectoryFile, options: ReadOptions, axis: TimeAxis
) -> Iterator[Segment]:
    is_empty = True
    try:
        for locations, times in file.scan_frames():
            if times is None or options.time is False:
                yield Segment(locations, is_empty, None)
            else:
                yield from axis.push_frames(times, locations)
            is_empty = False
        yield from axis.flush_frames()
    except TimeAxisError as error:
        raise ValueError(f"frame {error.row}: {error}") from error
    # A job that has just started has not written a frame yet.
    if is_empty and not options.allow_truncated:
        raise ValueError("the file has no frames")


def count_frames(blocks: Iterable[Block]) -> np.ndarray:
    """The length of each trajectory."""
    lengths: list[int] = []
    for block in blocks:
        if block.starts_trajectory:
            lengths.append(0)
        lengths[-1] += len(block.locations)
    return np.array(lengths, int)


def select_frames(blocks: Iterable[Block], indices: np.ndarray) -> Iterator[Block]:
    """The frames at the ascending `indices`, which count through all blocks."""
    start = 0
    for block in blocks:
        first, end = indices.searchsorted([start, start + len(block.locations)])
        if first < end:
            yield block._replace(locations=block.locations[indices[first:end] - start])
        if end == len(indices):
            return
        start += len(block.locations)


def map_blocks[Result](
    process: Callable[[Frames, np.ndarray], Result],
    blocks: Iterable[Block],
    atoms: np.ndarray,
    block_length: int,
    thread_count: int,
) -> Generator[tuple[Block, Result]]:
    """Decode `atoms` of each block and yield `process(frames, frame indices)`, in order."""

    def process_block(block: Block) -> tuple[Block, Result]:
        file, locations = block[:2]
        with add_path_to_errors(file.path):
            return block, process(file.decode_frames(locations, atoms), locations[:, 0])

    # A caller that needs only the schema stops after the first block, before any read-ahead.
    blocks = iter(blocks)
    yield from map(process_block, islice(blocks, 1))
    for is_thread_safe, group in groupby(blocks, lambda block: block.file.is_thread_safe):
        yield from map_in_threads(
            process_block,
            group,
            lambda block: len(block.locations) / block_length,
            thread_count if is_thread_safe else 1,
        )


@contextmanager
def add_path_to_errors(path: str) -> Iterator[None]:
    """`prefix_errors` for the body of a `with` statement."""
    yield from prefix_errors(path, (None for _ in range(1)))
