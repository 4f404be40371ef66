"""Sections that the regressors' docstrings share."""

import inspect

_SECTIONS = {
    "selection": """
    max_components : "auto" or int
        The largest count that cross-validation or a stopping rule considers. "auto" is 40, which
        a linear fit extends up to 640 while its held-out error is still falling. A fit that is
        still improving at the limit gives a `ConvergenceWarning`.
    cv : int, splitter, or list of (train, test)
        A number gives that many contiguous folds, or folds of whole `groups`; the default shrinks
        to fit few rows or groups. Any scikit-learn splitter also works.
    gap : "auto" or int
        Rows left out on each side of a contiguous fold. "auto" is y's autocorrelation time.""",
    "kernel": """
    kernel : {"rbf", "laplacian", "poly", "linear", "precomputed"}
        `exp(-gamma |x - z|²)`, `exp(-gamma |x - z|₁)`, `(gamma x·z + coef0)^degree`, `x·z`, or X
        itself: the symmetric matrix in `fit`, and new rows against training rows afterwards.
    gamma : float, optional
        The default is 1 over the median of `|x - z|²` or of `|x - z|₁`, and for "poly" 1 over the
        mean of `|x|²`. For "rbf", cross-validation also tries 4 and 16 times that.
    degree : int
    coef0 : float
        Of the polynomial kernel.
    solver : {"auto", "dense", "low_rank", "matrix_free", "nystrom"}
        How K is stored. "auto" chooses among the next three, which agree to rounding; "nystrom"
        approximates it from `rank` random rows.
    rank : int, optional
    random_state : int, numpy.random.Generator or None
        The number of rows for "nystrom", and the seed that samples them.""",
    "stopping": """
    stopping_params : dict, optional
        For "discrepancy": `C`, the residual to stop at, relative to the first and to the rate;
        `q`, if X's autocorrelation falls like `h^-q`; and `r` and `zeta`, the exponents of
        the source condition and of the effective dimension.""",
    "common": """
    fit_intercept : bool
        Whether to center the data. Nothing is scaled.
    response_period : float, or a list with a float or None for each response, optional
        The period of a response that is an angle, such as 360. The default is the period that
        y's file states.
    jackknife : "auto" or bool
        Whether to store the folds' models, from which standard errors follow. "auto" stores them
        after cross-validation if they take under 256 MB. True also fits the folds when
        `n_components` is not "cv".
    memory_limit : float, optional
        Bytes that the fit may add. The default is 70% of what the machine and its container have
        free. Less memory makes the fit slower, and changes it only by rounding.
    n_jobs : int, optional
        Threads. The default is every usable CPU; the result does not depend on it.""",
    "attributes": """
    n_components_ : int, or ndarray (responses,)
        The number in use. It is less than requested if the rank of the data is.
    cv_rmse_ : ndarray (components + 1,) or (components + 1, responses)
        After cross-validation: the held-out root-mean-square error. Entry s has s components.
    solver_ : str
        The solver that computed the fit.""",
    "residuals": """
    residual_norms_ : ndarray (components + 1,) or (components + 1, responses)
        After a stopping rule: `sqrt(rᵀKr) / n` for the residual r of 0, 1, ... components.""",
    "coefficients": """
    coef_ : ndarray (features,) or (responses, features)
    intercept_ : float, or ndarray (responses,)
        `predict(X)` is `X @ coef_.T + intercept_`.
    coef_std_ : ndarray, shaped like `coef_`
        Standard errors, by the jackknife over the folds.
    x_weights_, x_rotations_, x_loadings_ : ndarray (features, components)
        W, R and P in the scaling of NIPALS: W is orthonormal, the scores of the centered X are
        `T = X R`, and `X ≈ T Pᵀ`. Several responses add a leading axis.
    vip_ : ndarray, shaped like `coef_`
        Variable importance in projection. Its mean square over the features is 1.""",
    "kernel_attributes": """
    gamma_ : float
        The kernel's gamma, if it has one.
    rank_ : int
        The number of centers, after the "low_rank" or "nystrom" solver.""",
}


def fill_shared_sections[Class: type](cls: Class) -> Class:
    """Fill in the `{name}` fields of a class's docstring."""
    sections = {name: inspect.cleandoc(text) for name, text in _SECTIONS.items()}
    cls.__doc__ = cls.__doc__ and cls.__doc__.format(**sections)
    return cls
