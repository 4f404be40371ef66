"""asv's view of the speed cases: our time and peak memory, and the ratio to the baseline."""

from benchmarks.timing.cases import get_all_cases
from benchmarks.timing.compare import measure_best_time


class Speed:
    params = [list(get_all_cases())]
    param_names = ["case"]
    timeout = 600

    def setup(self, name):
        self.pair = get_all_cases()[name].prepare()

    def time_specfast(self, name):
        self.pair.ours()

    def peakmem_specfast(self, name):
        self.pair.ours()

    def track_times_faster_than_baseline(self, name):
        return measure_best_time(self.pair.baseline, 1)[0] / measure_best_time(self.pair.ours, 1)[0]

    track_times_faster_than_baseline.unit = "ratio"
