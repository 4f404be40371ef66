"""The kernel regressors beside scikit-learn's kernels with SciPy's GMRES."""

import warnings
from functools import partial

import numpy as np
from sklearn.exceptions import ConvergenceWarning

import specfast as sf
from benchmarks.timing.cases import BenchmarkPair, register_case
from benchmarks.timing.cases.regression import make_data, relative_difference

COMPONENT_COUNT = 20
FOLD_COUNT = 10
GMRES_BASELINE = "rbf_kernel + gmres"
# Predictions are compared on this many of the training rows.
PROBE_ROW_COUNT = 100


def generate_data(row_count, column_count, **options):
    """X, y and a gamma of about 1 over the mean squared distance."""
    X, y = make_data(row_count, column_count, **options)[:2]
    return X, y, 0.5 / float(np.square(X[:1000]).sum(axis=1).mean())


def compare_predictions(X, model, expected):
    return relative_difference(model.predict(X[:PROBE_ROW_COUNT]), expected)


def solve_by_gmres(K, y):
    from scipy.sparse.linalg import gmres

    return gmres(K, y.astype(K.dtype), rtol=0, restart=COMPONENT_COUNT, maxiter=1)[0]


def fit_by_gmres(X, y, gamma):
    from sklearn.metrics.pairwise import rbf_kernel

    K = rbf_kernel(X, gamma=gamma)
    return K[:PROBE_ROW_COUNT] @ solve_by_gmres(K, y)


def prepare_pls(*shape, **options):
    X, y, gamma = generate_data(*shape, **options)
    model = sf.KernelPLS(COMPONENT_COUNT, gamma=gamma, fit_intercept=False)
    return BenchmarkPair(
        partial(model.fit, X, y),
        partial(fit_by_gmres, X, y, gamma),
        partial(compare_predictions, X),
    )


def prepare_pls_beside_syrk(*shape, **options):
    X, y, gamma = generate_data(*shape, **options)
    model = sf.KernelPLS(COMPONENT_COUNT, gamma=gamma, fit_intercept=False)
    return BenchmarkPair(partial(model.fit, X, y), lambda: X @ X.T)


def prepare_cg(*shape):
    """No package has kernel CG, so the baseline is that of PLS, which needs one product fewer."""
    X, y, gamma = generate_data(*shape)
    model = sf.KernelCG(COMPONENT_COUNT, gamma=gamma)
    return BenchmarkPair(partial(model.fit, X, y), partial(fit_by_gmres, X, y, gamma))


def prepare_cross_validation(*shape):
    from scipy.sparse.linalg import LinearOperator
    from sklearn.metrics.pairwise import rbf_kernel

    X, y, gamma = generate_data(*shape)
    model = sf.KernelPLS(max_components=COMPONENT_COUNT, gap=0, gamma=gamma, fit_intercept=False)

    def run_baseline():
        """Only the last component count, and no final fit. A mask avoids copies of K."""
        K, squared_error = rbf_kernel(X, gamma=gamma), 0.0
        for test in np.array_split(np.arange(len(X)), FOLD_COUNT):
            mask = np.ones(len(X))
            mask[test] = 0
            operator = LinearOperator(K.shape, lambda v, mask=mask: mask * (K @ v), dtype=K.dtype)
            alpha = solve_by_gmres(operator, mask * y)
            squared_error += np.sum((K[test[0] : test[-1] + 1] @ alpha - y[test]) ** 2)
        return np.sqrt(squared_error / len(X))

    # The baseline fixes the path's length, so its last component may well be the best.
    def run_ours():
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return model.fit(X, y).cv_rmse_[-1]

    return BenchmarkPair(run_ours, run_baseline, relative_difference)


def prepare_low_rank(*shape):
    X, y, gamma = generate_data(*shape)
    model = sf.KernelPLS(COMPONENT_COUNT, gamma=4 * gamma)
    return BenchmarkPair(
        partial(model.fit, X, y), partial(fit_by_gmres, *generate_data(10_000, 10))
    )


def prepare_default_low_rank(*shape):
    X = np.random.default_rng(0).uniform(size=shape)
    y = np.sin(4 * X[:, 0]) * X[:, -1] + 0.1 * np.random.default_rng(1).standard_normal(len(X))
    baseline = partial(fit_by_gmres, *generate_data(10_000, 10))
    return BenchmarkPair(partial(sf.KernelPLS().fit, X, y), baseline)


def prepare_pcr(*shape):
    from sklearn.decomposition import KernelPCA

    X, y, gamma = generate_data(*shape)
    model = sf.KernelPCR(COMPONENT_COUNT, gamma=gamma)
    peer = KernelPCA(
        COMPONENT_COUNT, kernel="rbf", gamma=gamma, eigen_solver="arpack", random_state=0
    )

    def run_baseline():
        scores = peer.fit_transform(X)
        return scores[:PROBE_ROW_COUNT] @ np.linalg.lstsq(scores, y - y.mean())[0] + y.mean()

    return BenchmarkPair(partial(model.fit, X, y), run_baseline, partial(compare_predictions, X))


def prepare_predict(*shape, is_beside_gemm=False):
    from sklearn.metrics.pairwise import rbf_kernel

    X, y, gamma = generate_data(*shape)
    model = sf.KernelPLS(5, gamma=gamma, solver="dense").fit(X, y)
    X_new = X[::-1] + 0.01
    if is_beside_gemm:
        return BenchmarkPair(partial(model.predict, X_new), lambda: X_new @ X.T)
    return BenchmarkPair(
        partial(model.predict, X_new), lambda: rbf_kernel(X_new, X, gamma=gamma) @ y
    )


def register_kernel_cases():
    fit = ("KernelPLS", GMRES_BASELINE, prepare_pls)
    float32 = ("KernelPLS, float32", GMRES_BASELINE, partial(prepare_pls, dtype=np.float32))
    strided = ("KernelPLS, strided", GMRES_BASELINE, partial(prepare_pls, layout="strided"))
    syrk = ("KernelPLS", "one syrk", prepare_pls_beside_syrk)
    ssyrk = ("KernelPLS, float32", "one syrk", partial(prepare_pls_beside_syrk, dtype=np.float32))
    cv = ("KernelPLS, 10 folds", "K once, gmres per fold", prepare_cross_validation)
    pcr = ("KernelPCR", "KernelPCA (ARPACK) + lstsq", prepare_pcr)
    predict = ("KernelPLS.predict", "rbf_kernel and a product", prepare_predict)
    gemm = ("KernelPLS.predict", "one gemm", partial(prepare_predict, is_beside_gemm=True))
    few_rows = f"{GMRES_BASELINE}, 10,000 rows"
    cases = [
        ("pls-narrow", fit, (10_000, 10), 2.5),
        ("pls-narrow-float32", float32, (8_000, 30), 2),
        ("pls-strided", strided, (6_000, 100), 2),
        ("pls-500-columns", fit, (5_000, 500), 2),
        ("pls-1000-columns", fit, (4_000, 1_000), 2),
        ("pls-wide", fit, (8_300, 2_007), 1.5),
        ("pls-wide-syrk", syrk, (8_300, 2_007), 0.8),
        ("pls-wide-float32", float32, (8_300, 2_007), 2.5),
        ("pls-wide-float32-syrk", ssyrk, (8_300, 2_007), 0.8),
        ("pls-cv", cv, (10_000, 10), 8),
        ("pls-million-rows", ("KernelPLS, exact", few_rows, prepare_low_rank), (10**6, 1), 1),
        ("pls-default-3d", ("KernelPLS()", few_rows, prepare_default_low_rank), (10**6, 3), 0.1),
        ("cg", ("KernelCG", GMRES_BASELINE, prepare_cg), (5_000, 40), 2),
        ("pcr", pcr, (10_000, 10), 2),
        ("predict-narrow", predict, (10_000, 10), 4),
        ("predict-wide", predict, (4_000, 2_349), 1.5),
        ("predict-wide-gemm", gemm, (4_000, 2_349), 1),
    ]
    for name, job in {"pls": fit, "pls-cv": cv, "pcr": pcr, "predict": predict}.items():
        cases += [(f"{name}-{count}-rows", job, (count, 10), 2) for count in (200, 1000)]
    for name, (label, baseline, prepare), shape, target in cases:
        description = f"{label}, {shape[0]:,} x {shape[1]:,}"
        register = register_case(f"kernel-{name}", description, baseline=baseline, target=target)
        register(partial(prepare, *shape))


register_kernel_cases()
