"""The number of trajectories of each length that a pass has read."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from specfast._core.oom import Batch
from specfast._errors import InsufficientData
from specfast.oom.parameters import OOMParameters
from specfast.oom.streaming.source import StreamPosition


@dataclass
class TrajectoryLengths:
    lengths: Counter[int] = field(default_factory=Counter)

    @classmethod
    def from_batches(cls, batches: Iterable[Batch]) -> TrajectoryLengths:
        result = cls()
        for _ in result.record_batches(batches):
            pass
        return result

    def record_batches(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Yield `batches`, counting their trajectories."""
        for batch in batches:
            lengths = batch.get_lengths()
            if length_so_far := batch.first_frame + batch.overlap:
                self.lengths.subtract([length_so_far])
                lengths[0] += batch.first_frame
            if (lengths == lengths[0]).all():
                self.lengths[int(lengths[0])] += len(lengths)
            else:
                values, counts = np.unique(lengths, return_counts=True)
                self.lengths.update(dict(zip(values.tolist(), counts.tolist(), strict=True)))
            yield batch
        self.lengths = +self.lengths

    def __add__(self, other: TrajectoryLengths) -> TrajectoryLengths:
        return TrajectoryLengths(self.lengths + other.lengths)

    @property
    def n_trajectories(self) -> int:
        return self.lengths.total()

    @property
    def n_frames(self) -> int:
        return self.count_windows(0)

    @property
    def end(self) -> StreamPosition:
        """Where later data start in the stream."""
        return StreamPosition(self.n_trajectories, self.n_frames)

    @property
    def typical_length(self) -> int:
        """The median length, with each trajectory weighted by its frames."""
        lengths, counts = np.array(sorted(self.lengths.items())).T
        frames = np.cumsum(lengths * counts)
        return int(lengths[np.searchsorted(frames, frames[-1] / 2)])

    def count_windows(self, span: int) -> int:
        return sum(max(length - span, 0) * count for length, count in self.lengths.items())

    def count_too_short(self, span: int) -> int:
        return sum(count for length, count in self.lengths.items() if length <= span)


def check_long_enough(parameters: OOMParameters, trajectory_lengths: TrajectoryLengths) -> None:
    if trajectory_lengths.n_trajectories == 0:
        raise ValueError("there are no trajectories; a generator can be read only once")
    if trajectory_lengths.count_windows(parameters.min_span) == 0:
        raise InsufficientData(
            f"no trajectory is long enough: {parameters.describe_window()}, and the longest "
            f"trajectory has {max(trajectory_lengths.lengths)}; use a shorter lag or a lower order"
        )
