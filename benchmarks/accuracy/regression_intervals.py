"""Coverage of the regressors' 95% intervals on the built-in dependent systems.

Run `python -m benchmarks.accuracy.regression_intervals`.
"""

import numpy as np

import specfast as sf

COEFFICIENTS = np.array([1.0, -2.0, 0.5, 0.0])
NORMAL_QUANTILE = 1.96


def measure_prediction_coverage(model, X, y, training_count):
    model.fit(X[:training_count], y[:training_count])
    predictions, stds = model.predict(X[training_count:], return_std=True)
    return np.mean(np.abs(predictions - y[training_count:]) < NORMAL_QUANTILE * stds)


def measure_linear_coverage(system, seed):
    """Four predictors and the noise are independent series with the system's autocorrelation."""
    series = np.hstack([system.simulate(4000, random_state=5 * seed + i)[0] for i in range(5)])
    X, model = series[:, :4], sf.PLS()
    y = X @ COEFFICIENTS + series[:, 4]
    prediction_coverage = measure_prediction_coverage(model, X, y, 2000)
    residual_variance = np.var(y[:2000] - model.predict(X[:2000]))
    naive_stds = np.sqrt(np.linalg.inv(np.cov(X[:2000].T)).diagonal() * residual_variance / 2000)
    errors = np.abs(model.coef_ - COEFFICIENTS) / NORMAL_QUANTILE
    return np.mean(errors < model.coef_std_), np.mean(errors < naive_stds), prediction_coverage


def measure_kernel_coverage(system, seed):
    X, y = system.simulate(2000, random_state=seed)
    return measure_prediction_coverage(sf.KernelPLS(), X, y, 400)


def print_coverage_table():
    print("| Dependence | coef_std_ | Independent-rows formula | PLS | KernelPLS |")
    print("|---|---|---|---|---|")
    for dependence in ("independent", "autoregressive", "long_range"):
        system = sf.datasets.BumpRegression(dependence)
        linear = np.mean([measure_linear_coverage(system, seed) for seed in range(100)], axis=0)
        kernel = np.mean([measure_kernel_coverage(system, seed) for seed in range(30)])
        print(f"| {dependence} |", *(f"{value:.0%} |" for value in (*linear, kernel)), flush=True)


if __name__ == "__main__":
    print_coverage_table()
