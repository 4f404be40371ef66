"""The linear regressors beside ikpls and scikit-learn."""

import warnings
from contextlib import redirect_stdout
from functools import partial
from importlib import import_module
from io import StringIO

import numpy as np

import specfast as sf
from benchmarks.timing.cases import BenchmarkPair, register_case

COMPONENT_COUNT = 20
FOLD_COUNT = 10
RESPONSE_COUNT = 8
# Predictions are compared on this many of the training rows.
COMPARED_ROW_COUNT = 100


def make_data(n_rows, n_features, dtype=np.float64, layout="C"):
    """Columns of decreasing variance, like a molecule's modes; y is not linear in them."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_features * (2 if layout == "strided" else 1)), dtype=dtype)
    X = X[:, ::2] if layout == "strided" else np.asarray(X, order=layout)
    X *= (np.arange(1, n_features + 1) ** -0.5).astype(dtype)
    y = np.sin(2 * X[:, 0]) + X.sum(axis=1) + 0.1 * rng.standard_normal(n_rows)
    return X, y.astype(float), 0.5 / float(np.square(X[:1000]).sum(axis=1).mean())


def relative_difference(ours, theirs):
    return float(np.abs(np.ravel(ours) - np.ravel(theirs)).max() / np.abs(theirs).max())


def create_ikpls(X, algorithm, cross_validated=False):
    cls = import_module(
        "ikpls.fast_cross_validation.numpy" if cross_validated else "ikpls.numpy"
    ).PLS
    return cls(algorithm=algorithm, scale_X=False, scale_Y=False, dtype=X.dtype.type)


def make_weights(row_count, is_weighted):
    return np.random.default_rng(1).exponential(size=row_count) if is_weighted else None


def prepare_pls(algorithm, *shape, is_weighted=False, **options):
    X, y, _ = make_data(*shape, **options)
    weights = make_weights(len(X), is_weighted)
    model, peer = sf.PLS(COMPONENT_COUNT), create_ikpls(X, algorithm)

    def compare_predictions(ours, _):
        rows = X[:COMPARED_ROW_COUNT]
        return relative_difference(ours.predict(rows), peer.predict(rows, COMPONENT_COUNT))

    return BenchmarkPair(
        lambda: model.fit(X, y, sample_weight=weights),
        lambda: peer.fit(X, y, COMPONENT_COUNT, weights),
        compare_predictions,
    )


def prepare_cross_validation(algorithm, *shape, is_weighted=False):
    X, y, _ = make_data(*shape)
    weights = make_weights(len(X), is_weighted)
    folds = np.arange(len(X)) * FOLD_COUNT // len(X)
    model = sf.PLS(max_components=COMPONENT_COUNT, gap=0)
    peer = create_ikpls(X, algorithm, cross_validated=True)

    def sum_squared_errors(true, predicted, fold_weights=1.0):
        return (np.square(predicted - true)[..., 0] * np.ravel(fold_weights)).sum(axis=1)

    def run_ours():
        with warnings.catch_warnings(action="ignore"):
            groups = folds if is_weighted else None
            return model.fit(X, y, groups, sample_weight=weights).cv_rmse_[1:]

    def run_baseline():
        # Its processes help only with many rows; otherwise BLAS uses the cores better.
        options = {"n_jobs": -1 if len(X) >= 100_000 else 1, "verbose": 0}
        with redirect_stdout(StringIO()):
            errors = peer.cross_validate(
                X, y, COMPONENT_COUNT, folds, sum_squared_errors, weights, **options
            )
        return np.sqrt(sum(errors.values()) / (weights.sum() if is_weighted else len(X)))

    return BenchmarkPair(run_ours, run_baseline, relative_difference)


def prepare_cg(algorithm, *shape):
    """No package has CG regression, so the baseline is PLS, which computes the same products."""
    X, y, _ = make_data(*shape)
    model, peer = sf.CG(COMPONENT_COUNT), create_ikpls(X, algorithm)
    return BenchmarkPair(lambda: model.fit(X, y), lambda: peer.fit(X, y, COMPONENT_COUNT))


def prepare_several_responses(algorithm, *shape):
    """ikpls fits the responses jointly, with an eighth as many components in total."""
    X, y, _ = make_data(*shape)
    Y = y[:, None] + np.cos(X[:, :RESPONSE_COUNT])
    model, peer = sf.PLS(COMPONENT_COUNT), create_ikpls(X, algorithm)
    return BenchmarkPair(lambda: model.fit(X, Y), lambda: peer.fit(X, Y, COMPONENT_COUNT))


def prepare_many_responses(row_count, feature_count, response_count=2000, batch_size=50):
    """The baseline fits the responses in batches; a quadratic cost would give a ratio near 0.03."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((row_count, feature_count))
    Y = X @ rng.standard_normal((feature_count, response_count))
    Y += rng.standard_normal(Y.shape)
    batches = np.split(Y, response_count // batch_size, axis=1)
    return BenchmarkPair(
        lambda: sf.PLS(gap=0).fit(X, Y).coef_,
        lambda: np.vstack([sf.PLS(gap=0).fit(X, batch).coef_ for batch in batches]),
        relative_difference,
    )


def prepare_corrected_pls(algorithm, *shape):
    """The baseline is given the filter."""
    X, y, _ = make_data(*shape)
    X, y = X.cumsum(axis=0), y.cumsum()
    model, peer = sf.CorrectedPLS(COMPONENT_COUNT, order=1), create_ikpls(X, algorithm)
    (ar_coefficient,) = model.fit(X, y).ar_coef_

    def run_baseline():
        filtered = X[:-1] * -ar_coefficient
        filtered += X[1:]
        peer.fit(filtered, y[1:] - ar_coefficient * y[:-1], COMPONENT_COUNT)
        return peer.B[-1]

    return BenchmarkPair(lambda: model.fit(X, y).coef_, run_baseline, relative_difference)


def prepare_query(method, *shape):
    """A call on a fitted model."""
    X, y, _ = make_data(*shape)
    model, peer = sf.PLS(COMPONENT_COUNT).fit(X, y), create_ikpls(X, 1)
    peer.fit(X, y, COMPONENT_COUNT)
    score_variances = peer.T.var(axis=0)

    def compute_outlier_scores():
        scores = peer.transform(X)
        residuals = X - peer.inverse_transform(scores)
        return np.square(scores) @ (1 / score_variances), np.vecdot(residuals, residuals)

    baselines = {
        "predict": lambda: peer.predict(X, COMPONENT_COUNT),
        "predict_path": lambda: peer.predict(X),
        "transform": lambda: peer.transform(X),
        "compute_outlier_scores": compute_outlier_scores,
    }
    # The scores of the two packages differ in scale.
    difference = None if method == "transform" else relative_difference
    return BenchmarkPair(partial(getattr(model, method), X), baselines[method], difference)


def prepare_pcr(svd_solver, *shape):
    from sklearn.decomposition import PCA

    X, y, _ = make_data(*shape)
    model = sf.PCR(COMPONENT_COUNT)
    peer = PCA(COMPONENT_COUNT, svd_solver=svd_solver, random_state=0)

    def run_baseline():
        axes = peer.fit(X).components_
        return (axes @ ((y - y.mean()) @ X) / peer.singular_values_**2) @ axes

    return BenchmarkPair(lambda: model.fit(X, y).coef_, run_baseline, relative_difference)


def prepare_drop_in(*shape):
    from sklearn.cross_decomposition import PLSRegression

    X, y, _ = make_data(*shape)
    model, peer = sf.compat.sklearn.PLSRegression(COMPONENT_COUNT), PLSRegression(COMPONENT_COUNT)
    return BenchmarkPair(
        lambda: model.fit(X, y).coef_, lambda: peer.fit(X, y).coef_, relative_difference
    )


def _register_cases():
    def define_ikpls_job(name, label, prepare):
        """The job against each of ikpls's algorithms; a case uses the faster for its shape."""
        return {
            algorithm: (name, label, f"ikpls, algorithm {algorithm}", partial(prepare, algorithm))
            for algorithm in (1, 2)
        }

    pls = define_ikpls_job("pls-fit", "PLS", prepare_pls)
    folds = define_ikpls_job("pls-10-folds", "PLS, 10 folds", prepare_cross_validation)
    cg = define_ikpls_job("cg-fit", "CG", prepare_cg)
    corrected = define_ikpls_job("corrected-pls-fit", "CorrectedPLS", prepare_corrected_pls)
    responses = define_ikpls_job("pls-8-responses", "PLS, 8 responses", prepare_several_responses)
    scaling = ("pls-2000-responses", "PLS, 2,000 responses", "40 calls", prepare_many_responses)
    drop_in = ("sklearn-pls-fit", "PLSRegression drop-in", "scikit-learn", prepare_drop_in)
    pcr = {
        solver: ("pcr-fit", "PCR", f"PCA ({solver})", partial(prepare_pcr, solver))
        for solver in ("arpack", "covariance_eigh")
    }
    variants = {
        "float32": {"dtype": np.float32},
        "column-major": {"layout": "F"},
        "strided": {"layout": "strided"},
        "weighted": {"is_weighted": True},
    }
    wide, long = (20_000, 2_349), (1_000_000, 50)
    cases = [
        (pls[1], wide, None, 2),
        (pls[2], long, None, 4),
        *((pls[1], wide, variant, 2) for variant in ("float32", "column-major", "weighted")),
        *((pls[2], long, variant, 2) for variant in ("float32", "column-major", "weighted")),
        (pls[2], (100_000, 200), "strided", 2),
        *((pls[1], shape, None, 2) for shape in ((300, 100_000), (1_000, 1_000), (500, 3_000))),
        (pls[2], (20_000, 900), None, 2),
        (pls[1], (3_000, 600), "column-major", 2),
        (pls[2], (1_000, 50), "weighted", 2),
        (folds[2], wide, None, 4),
        (folds[2], long, None, 8),
        *((folds[2], (3_000, 600), variant, 2) for variant in (None, "weighted")),
        (drop_in, wide, None, 8),
        (drop_in, long, None, 8),
        (cg[1], (7_000, 1_700), None, 2),
        (pcr["covariance_eigh"], (200_000, 120), None, 2),
        (pcr["covariance_eigh"], (5_000, 500), None, 2),
        (pcr["arpack"], (2_000, 5_000), None, 2),
        (corrected[2], (300_000, 70), None, 2),
        (corrected[1], (7_000, 1_700), None, 2),
        (responses[2], (30_000, 300), None, 2),
        (scaling, (2_000, 50), None, 0.8),
    ]
    for job in (pls[2], folds[2], drop_in):
        cases += [(job, (row_count, 50), None, 2) for row_count in (200, 1000)]
    for method in ("predict", "predict_path", "transform", "compute_outlier_scores"):
        name = "pls-" + method.removeprefix("compute_").replace("_", "-")
        job = (name, f"PLS.{method}", "ikpls", partial(prepare_query, method))
        cases += [(job, shape, None, 2) for shape in ((300_000, 70), (7_000, 1_700))]
    for (name, label, baseline, prepare), (row_count, width), variant, target in cases:
        register_case(
            "-".join(filter(None, [name, f"{row_count}x{width}", variant])),
            ", ".join(filter(None, [label, f"{row_count:,} x {width:,}", variant])),
            baseline=baseline,
            target=target,
        )(partial(prepare, row_count, width, **variants.get(variant, {})))


_register_cases()
