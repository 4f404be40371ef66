"""asv's view of the memory that a streaming fit adds."""

from benchmarks.resources.streaming import SOURCES, measure


class Streaming:
    params = [SOURCES, [10**6, 10**9]]
    param_names = ["source", "frames"]
    timeout = 1200

    def track_added_memory(self, source, n_frames):
        return measure(source, n_frames)[0]

    track_added_memory.unit = "MB"
