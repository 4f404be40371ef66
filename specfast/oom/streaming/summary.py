"""What a pass records about the data, so that a later pass can verify that it reads the same."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from specfast._core.oom import FINGERPRINT_SLOTS, Batch, add_fingerprint
from specfast.oom.streaming.trajectory_lengths import TrajectoryLengths

# The sums of an independent data set differ by about the root of the sum of squared deviations.
# This fraction of it admits the same data after rounding, as in a text file.
_DEVIATION_TOLERANCE = 0.02
# Relative to the root of the sum of squares: a last-digit change in a nearly constant column.
_ROUNDING_TOLERANCE = 1e-6


@dataclass
class Fingerprint:
    """Sums over `frame_count` sampled frames; see csrc/oom/stream/fingerprint.hpp.

    Unlike a hash, it tolerates rounding, and does not depend on the order of the trajectories.
    """

    frame_count: int = 0
    sums: np.ndarray = field(default_factory=lambda: np.zeros((FINGERPRINT_SLOTS + 1, 1)))

    def add_batch(self, batch: Batch) -> None:
        if batch.rows:
            sums = np.zeros((FINGERPRINT_SLOTS + 1, batch.width))
            self.frame_count += add_fingerprint(batch, sums)
            self.sums = _add_sums(self.sums, sums)

    def __add__(self, other: Fingerprint) -> Fingerprint:
        return Fingerprint(self.frame_count + other.frame_count, _add_sums(self.sums, other.sums))

    @np.errstate(invalid="ignore")
    def is_close(self, other: Fingerprint) -> bool:
        slots, squares = self.sums[:-1], self.sums[-1]
        deviations = np.maximum(squares - slots.sum(axis=0) ** 2 / max(self.frame_count, 1), 0)
        tolerance = _DEVIATION_TOLERANCE * deviations**0.5 + _ROUNDING_TOLERANCE * squares**0.5
        return not (np.abs(slots - other.sums[:-1]) > tolerance).any()


@dataclass
class DataSummary:
    """`fingerprint` is None for a model saved in format version 1 or 2."""

    trajectory_lengths: TrajectoryLengths = field(default_factory=TrajectoryLengths)
    fingerprint: Fingerprint | None = field(default_factory=Fingerprint)

    def record_batches(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        assert self.fingerprint is not None
        for batch in self.trajectory_lengths.record_batches(batches):
            yield batch
            # By now the consumer's threads have brought the frames into the cache.
            self.fingerprint.add_batch(batch)

    def __add__(self, other: DataSummary) -> DataSummary:
        return DataSummary(
            self.trajectory_lengths + other.trajectory_lengths,
            self.fingerprint and other.fingerprint and self.fingerprint + other.fingerprint,
        )

    def describe_difference(self, actual: DataSummary) -> str | None:
        expected_lengths, lengths = self.trajectory_lengths, actual.trajectory_lengths
        if lengths.end != expected_lengths.end:
            return (
                f"there are {lengths.n_frames:,} frames in {lengths.n_trajectories:,} "
                f"trajectories, not {expected_lengths.n_frames:,} in "
                f"{expected_lengths.n_trajectories:,}"
            )
        if lengths != expected_lengths:
            return "the trajectories have other lengths"
        if self.fingerprint and not self.fingerprint.is_close(
            actual.fingerprint or self.fingerprint
        ):
            return "the lengths are the same but the values are not"
        return None


@np.errstate(invalid="ignore")
def _add_sums(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Values beyond the range of float32 give infinite sums, which then match any other."""
    return first + second
