"""asv's view of the accuracy suite."""

from benchmarks.accuracy import measure
from benchmarks.accuracy.baselines import BASELINES
from benchmarks.accuracy.problems import PROBLEMS

REPEATS = 20


class _OnProblems:
    timeout = 600

    def setup(self, name, *_):
        self.problem = PROBLEMS[name]
        if not self.problem.is_available:
            raise NotImplementedError("SPECFAST_DATA is not set")  # asv's way to skip


class Accuracy(_OnProblems):
    params = [list(PROBLEMS)]
    param_names = ["problem"]

    def track_error(self, name):
        return measure.compute_rms(measure.measure_errors(self.problem, REPEATS, self.problem.lag))

    def track_error_at_automatic_lag(self, name):
        return measure.compute_rms(measure.measure_errors(self.problem, REPEATS, "auto"))

    def track_coverage(self, name):
        return measure.compute_coverage(*measure.measure_defaults(self.problem, REPEATS)[1])[0]

    track_error.unit = track_error_at_automatic_lag.unit = "population"
    track_coverage.unit = "fraction"


class Baselines(_OnProblems):
    params = [list(PROBLEMS), list(BASELINES)]
    param_names = ["problem", "baseline"]

    def track_error(self, name, baseline):
        return measure.compute_rms(
            measure.measure_baseline_errors(self.problem, REPEATS, [baseline])[baseline]
        )

    track_error.unit = "population"
