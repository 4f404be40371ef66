import pytest

from specfast.regression.solvers import cost_model


@pytest.fixture(params=["rows", "covariance", "gram"])
def linear_solver(request, monkeypatch):
    """Overrides the cost model, so that a test runs on each linear solver."""
    monkeypatch.setattr(cost_model, "select_linear_solver", lambda *args, **kwargs: request.param)
    return request.param
