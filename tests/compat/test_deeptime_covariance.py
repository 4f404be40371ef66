import pickle

import numpy as np
import pytest
from deeptime import covariance, decomposition
from deeptime.util.data import TrajectoriesDataset, timeshifted_split
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from specfast.compat import deeptime as adapters
from specfast.compat.deeptime import _covariance, _pairs

OPTIONS = [
    {},
    {"compute_c0t": True},
    {"compute_c0t": True, "reversible": True},
    {"compute_c0t": True, "compute_ctt": True},
    {"compute_c0t": True, "compute_c00": False},
    {"compute_ctt": True, "bessels_correction": False},
    {"compute_c0t": True, "diag_only": True},
]


@pytest.fixture(autouse=True, params=[0, 2000], ids=["engine", "small-inputs-in-deeptime"])
def min_values(request, monkeypatch):
    monkeypatch.setattr(_covariance, "_MIN_LAGGED_VALUES", request.param)
    monkeypatch.setattr(_covariance, "_MIN_UNLAGGED_VALUES", request.param)


@pytest.fixture
def runs():
    rng = np.random.default_rng(0)
    decays = np.linspace(0.3, 0.95, 5)
    columns = [lfilter([1], [1, -decay], rng.standard_normal((4, 300))) for decay in decays]
    stack = np.stack(columns, axis=-1) @ rng.standard_normal((5, 5)) + 3
    return [run[:length] for run, length in zip(stack, [300, 5, 77, 200], strict=True)]


def assert_models_close(actual, expected):
    assert type(actual) is type(expected)
    for name, value in vars(expected).items():
        if isinstance(value, np.ndarray):
            assert_allclose(getattr(actual, name), value, rtol=1e-9, atol=1e-11, err_msg=name)
        else:
            assert getattr(actual, name) == value


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("remove_data_mean", [False, True])
@pytest.mark.parametrize("max_engine_columns", [4, 5])
def test_covariance_matches_deeptime(
    runs, options, remove_data_mean, max_engine_columns, monkeypatch
):
    monkeypatch.setattr(_pairs, "_MAX_ENGINE_COLUMNS", max_engine_columns)
    assert_models_close(
        *(
            module.Covariance(3, remove_data_mean=remove_data_mean, **options).fit_fetch(runs)
            for module in (adapters, covariance)
        )
    )


@pytest.mark.parametrize("options", OPTIONS[1:4], ids=str)
@pytest.mark.parametrize("shuffle", [False, True])
def test_partial_fit_mixes_weighted_and_unweighted_chunks(runs, options, shuffle):
    estimators = [
        cls(3, **options).fit(runs[0]) for cls in (adapters.Covariance, covariance.Covariance)
    ]
    for index, pair in enumerate(timeshifted_split(runs, 3, chunksize=50, shuffle=shuffle)):
        weights = np.linspace(1, 2, len(pair[0])) if index % 3 == 0 else None
        estimators = [pickle.loads(pickle.dumps(e.partial_fit(pair, weights))) for e in estimators]
        if index % 5 == 4:
            assert_models_close(*(estimator.fetch_model() for estimator in estimators))


@pytest.mark.parametrize("name", ["TICA", "VAMP"])
@pytest.mark.parametrize("options", [{}, {"dim": 2}, {"observable_transform": np.tanh}], ids=str)
@pytest.mark.parametrize(
    "convert",
    [
        list,
        lambda runs: runs[0].astype(np.float32),
        lambda runs: np.stack([runs[0][:200], runs[3]]),
        lambda runs: (runs[0][:200], runs[3]),
        lambda runs: TrajectoriesDataset.from_numpy(4, runs),
    ],
)
def test_decomposition_matches_deeptime(runs, name, options, convert):
    actual, expected = (
        getattr(module, name)(4, **options).fit(convert(runs)).fetch_model()
        for module in (adapters, decomposition)
    )
    assert type(actual) is type(expected)
    assert_models_close(actual.cov, expected.cov)
    assert_allclose(actual.singular_values, expected.singular_values, atol=1e-10)
    assert_allclose(actual.transform(runs[2]), expected.transform(runs[2]), atol=1e-7)


def test_tica_is_invariant_to_offset(runs):
    models = [adapters.TICA(2).fit_fetch([run + offset for run in runs]) for offset in (0, 1e7)]
    assert_allclose(*(model.singular_values for model in models), atol=1e-7)


def test_tica_skips_short_runs_with_a_warning(runs):
    with pytest.warns(UserWarning, match="Skipping trajectory 0"):
        actual = adapters.TICA(2).fit_fetch([runs[0][:0], *runs])
    assert_models_close(actual.cov, adapters.TICA(2).fit_fetch(runs).cov)


def test_covariance_rejects_non_finite_frames_and_retains_model(runs):
    estimator = adapters.Covariance(2, compute_c0t=True).fit(runs)
    invalid = np.full((9, 5), np.nan)
    with pytest.raises(ValueError, match="NaN"):
        estimator.fit(invalid)
    with pytest.raises(ValueError, match="NaN"):
        estimator.partial_fit((invalid, invalid))
    expected = covariance.Covariance(2, compute_c0t=True).fit_fetch(runs)
    assert_models_close(estimator.fetch_model(), expected)
