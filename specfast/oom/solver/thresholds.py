"""The tuning constants of the default solve and of the lag selection.

docs/methods-equilibrium.md lists the problem that needs each one.
"""

# Significance

# A drift, an oscillation or a prediction error counts beyond this many standard errors. Jackknife
# errors have 19 degrees of freedom, and several quantities are tested in each fit.
SIGNIFICANT_ERRORS = 4.0

# The basis

# The ridge of the canonical correlation analysis, in independent windows. It suppresses features
# that only a few windows visit, whose correlations are near 1 by chance.
CCA_RIDGE_WINDOWS = 5
# For uncorrelated data, the largest singular value of the whitened C12 is about (√d₁ + √d₂) / √n.
# At a factor of 1.0, spurious modes are retained and mix with true modes.
NOISE_FLOOR_FACTOR = 1.5
# Stationarity is imposed on this many functions even if fewer are significant. The ridge removes
# those that are noise, and a faint slow mode is not lost.
MIN_BASIS_SIZE = 3
# The Markov model accounts for faster modes, and the cost grows with the square of this number.
MAX_BASIS_SIZE = 24
# The same limit for the operator model, which only correlations and word probabilities need.
MAX_AUTOMATIC_RANK = 128
# Markov eigenfunctions that join the canonical functions. With noisy features, more add noise.
MAX_EIGENFUNCTION_COUNT = 10

# The weights

# The prior variance of the relative correction to the base weights, along one normalized function.
PRIOR_VARIANCE = 1.0

# The modes

# With fewer round trips between its two sides, a mode does not determine their weights.
MIN_ROUND_TRIPS = 1.5
# A mode with a smaller eigenvalue separates no metastable sets, however few transitions it has.
MIN_METASTABLE_EIGENVALUE = 0.9
# The slowest timescale is at least this fraction of the Markov model's. The margin is for noise.
MIN_MARKOV_TIMESCALE_RATIO = 0.8
# An eigenvalue with a larger standard error is noise, even if it is the largest.
MAX_EIGENVALUE_ERROR = 0.25
# A mode is rare if its smaller side has less than this fraction of the frames.
RARE_FRACTION = 0.08
# A rare set that is still filling, and has fewer round trips than this,
MAX_ABSORBING_ROUND_TRIPS = 4
# may have this multiple of its fraction of the frames as its equilibrium odds.
ABSORBING_WEIGHT_FACTOR = 200.0

# The checks

# The equilibrium is undetermined if unresolved sets hold more than this fraction of the frames.
MAX_UNRESOLVED_FRACTION = 0.2
# The same if the standard error of a population exceeds this.
MAX_POPULATION_ERROR = 0.6
# The same if the occupancy of a feature grows by more than this fraction in each frame,
MAX_GROWTH_RATE = 0.35
# unless less than this fraction of the ensemble enters it in each frame.
MIN_EXPANSION_FLUX = 1e-4
# Despite unresolved sets, an observable is estimated if its error is below this many of its
# standard deviations.
MAX_OBSERVABLE_ERROR = 0.25
# The weights are invalid if the weighted features drift by more than this many standard deviations
# in one lag,
MAX_RESIDUAL_DRIFT = 0.3
# or if the model mispredicts where this fraction of the mass is after a longer time.
MAX_RELAXATION_ERROR = 0.05
# Above this noise floor, the absence of a significant mode says nothing about the timescales.
MAX_NOISE_FLOOR = 0.2

# The lag selection

# A candidate lag keeps at least this fraction of the windows of lag 1. Each window of a long lag
# spans many frames, so the variance grows much more slowly than the windows are lost.
MIN_WINDOW_FRACTION = 0.1
# A rate is not used beyond this fraction of its timescale: noise alone gives such eigenvalues.
MAX_LAG_OVER_TIMESCALE = 0.5
# Where no mode is significant but the runs drift, the error is this multiple of the drift seen.
FAINT_MODE_FACTOR = 5.0
# A squared difference counts as bias beyond this many times its variance.
BIAS_NOISE_VARIANCES = 6.0
# Doubling the lag multiplies the bias by at least this, as for a bias proportional to 1 / lag.
BIAS_DECAY = 0.5
# The equilibrium is estimated if the lags that pass the checks have this fraction of the weight.
MIN_VALID_WEIGHT = 0.05
# Log odds have an error of this multiple of the relative change of the rate from halving the lags.
RATE_TREND_FACTOR = 2.0
# A fit has not converged if that relative change exceeds this.
MAX_RATE_TREND = 0.1
