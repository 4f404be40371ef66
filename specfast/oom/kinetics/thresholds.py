"""The constants of the kinetics estimators, each with its reason."""

# The linear systems are dense, so more labels or n-grams than this are clustered into cells.
MAX_CELL_COUNT = 1024
# Slow coordinates that such a clustering uses.
CLUSTERED_MODE_COUNT = 8
# Features that are not localized define no cells of their own. Their slowest coordinates, which
# have unit variance, are cut at these edges instead.
GRID_EDGES = (
    (-3, -2, -1.5, -1.1, -0.8, -0.5, -0.25, 0, 0.25, 0.5, 0.8, 1.1, 1.5, 2, 3),
    (-2, -0.7, 0, 0.7, 2),
    (-1.5, 0, 1.5),
)

# A window spans two lags, so this fraction leaves half of a trajectory's frames as starts.
MAX_LAG_FRACTION_OF_LENGTH = 1 / 4
# Beyond this fraction of the slowest timescale, a longer lag only adds variance.
MAX_LAG_FRACTION_OF_TIMESCALE = 1 / 2
# Memory that the model overlooked shows only at longer lags, and this one costs little variance.
MIN_LAG = 16
# Windows closer together than half a lag are nearly redundant ...
MIN_WINDOWS_PER_LAG = 2
# ... but below this many windows, counting costs nothing and a rare set needs every frame.
MIN_WINDOW_COUNT = 1 << 16

# Equilibrium weights have mean 1 and may be negative; a conditional distribution may not.
MIN_WEIGHT = 1e-6
# The functions in which the Markov solution is corrected: the constant, that solution, and its
# inverse iterates, which span the slowest modes of the stopped process.
CORRECTION_BASIS_SIZE = 3
# The prior variance of each coefficient of the correction, relative to the solution's size.
PRIOR_VARIANCE = 1.0
# Cells may connect sets between which no transition occurred. The Markov solution then violates
# its equation by more than the first number of standard errors, and the slope that would correct it
# is below the second.
VIOLATION_SIGNIFICANCE, SLOPE_SIGNIFICANCE = 3, 1.5
# Cells from which no path leads to the target are the ends of a few trajectories, unless they
# hold more than this fraction of the weight.
MAX_TRAPPED_FRACTION = 0.05
# Fine labels leave more such ends (8% for 1,000 labels of SETD8). That none of them is a trap which
# matters is then what the model's equilibrium check has established.
MAX_TRAPPED_FRACTION_AT_EQUILIBRIUM = 0.25

# An autocorrelation below this is too close to the sampling noise to give a timescale.
MIN_CORRELATION = 0.1
# A mode with fewer transitions than this would make a state of one or two visits.
MIN_TRANSITION_COUNT = 3
# The largest number of metastable states that n_states="auto" considers.
MAX_AUTO_STATE_COUNT = 10
# A gap with this fraction of the largest log ratio is as clear within noise, and has fewer states.
CLEAR_GAP_FRACTION = 0.75
# A state's core is where its membership, whose mean in the state is 1, exceeds this.
CORE_MEMBERSHIP = 0.9
# Memberships are averaged over consecutive frames, so that noise is not taken for a transition.
# That delays each arrival, so the width lies between these fractions of the fastest timescale ...
CORE_AVERAGING_FRACTIONS = 1 / 32, 1 / 4
# ... and suffices for uncorrelated noise to fake only this many transitions per slowest timescale.
FALSE_TRANSITION_FRACTION = 0.05
# Pathways are listed until they carry this fraction of the flux.
LISTED_FLUX_FRACTION = 0.99

# Slow modes whose populations the restart frames should determine.
RESTART_MODE_COUNT = 5
# Prior transitions, in total, from any cell to any other. They connect disconnected sets, whose
# relative population then has the largest variance.
PRIOR_JUMP_COUNT = 1.0
# No variance accounts for states that are still unseen, so one restart in this many goes to the
# least sampled cell. At 8, errors on Trp-cage through 30 labels exceed those of least counts.
EXPLORATION_PERIOD = 2
