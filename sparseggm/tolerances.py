"""The tolerances that decide an answer: a rank, an edge, a refusal or a warning.

They are relative, to the terms of a sum or to a matrix at unit diagonal, so units do not matter.
Constants that only choose between two routes stay beside their code, unless subjects share them.
"""

EPS, SINGLE_EPS = 2.0**-52, 2.0**-23

# ---- Users' matrices

# A correlation this small, or a difference of two, is round-off in any type.
ZERO_CORRELATION = 1e-10
# Its triangles may also differ by this many epsilons of the type that it came in.
ASYMMETRY = 1000
# A sum this small beside its terms is zero. Any more could be all that J says of a vague level.
EXACTLY_CANCELLED = 64 * EPS
# A file may give one entry twice, if the two agree to this share.
SAME_NUMBER = 1e-10
# Two priors differ only in scale if their entries are proportional to within this.
PROPORTIONAL = 16 * EPS
# Beside 1 and y, smaller noise variances overflow when inverted and summed.
LEAST_NOISE = 1e-290
# Index coordinates are usually computed, so a point on a grid's boundary may miss it by this share.
ON_BOUNDARY = 1e-12

# ---- Meshes and coordinates

# A length this small beside the coordinates of its ends is their round-off.
COORDINATE_ERROR = 8 * EPS
# A point of a curved surface may miss the flat cell beneath it by this share of its longest edge.
OFF_SURFACE = 1 / 3
# A labelled array's coordinate, which may be single precision, names a cell to this share of it.
SAME_CELL = 0.1

# ---- Cancellation

# A difference that is this share of its terms has eleven digits. Any less is found another way.
LEAST_SHARE = 1e-5

# ---- Definiteness

# J's least eigenvalue, over the round-off that its eigenvector meets, is under 1 for singular
# matrices, and over 800 with four good digits.
SINGULAR = 30.0
# The relative error beyond which answers come with a warning.
INACCURATE = 1e-6
# A general matrix is singular if changing each entry by about this fraction can make it so.
SINGULAR_BLOCK = 16 * EPS
# An eigenvalue this close to the unit circle may be on it, as may a partial autocorrelation to ±1.
UNIT_ROOT, AR_UNIT_ROOT = 1e-13, 1e-14

# ---- The iterative backend

# A solve ends when b − Jx is this share of b.
RESIDUAL = 1e-10

# ---- Linear equations and null vectors

# An entry of a row below this fraction of the terms that made it is round-off...
ROW_ROUND_OFF = 1e-14
# ...and a row depends on the others if it cancels to this fraction.
DEPENDENT = 1e-10
# A computed constraint, such as an eigenvector, has up to this share of noise where it should be 0.
CONSTRAINT_NOISE = 1e-13
# Jv may be this share of a null vector's largest entry when that came from an eigensolver...
NULL_RESIDUAL = 1e-11
# ...which also leaves noise, up to this share of that entry, where v is zero.
NULL_NOISE = 1e-14

# ---- Points on a surface

# A point meets a constraint, and h is orthogonal to a null vector, to this share of the terms.
FEASIBLE = 1e-8
# The same for a node of a DAG, or a sensor, that has no noise.
CONSISTENT = 1e-9
# A point may miss a singular Gaussian by the spread that its rank neglects, in standard deviations.
MISS_IN_DEVIATIONS = 1e-6
# Where the terms are mostly a level, such as a northing, only this share of that level counts.
LEVEL_ROUND_OFF = 1e-12

# ---- Dense covariances, on the correlation scale

# A matrix whose least eigenvalue is above this many epsilons has full rank. In any other, a
# conditional variance below this many, times √n, is round-off.
FULL_RANK, NEGLIGIBLE = 4, 8
# What a factor leaves unexplained shows a negative eigenvalue if it exceeds this, and this many
# negligible variances.
INDEFINITE, INDEFINITE_MARGIN = 1e-9, 16
# A row of a factor F is round-off if it is this fraction of the terms that made it.
RESOLUTION = 1e-12
# A computed covariance may be off by this many units in its last place.
ULPS = 16
# Pruning may always distort a variance by the first. It may reach the second if round-off does.
INVISIBLE, MOST_DISTORTION = 1e-7, 1e-3

# ---- Fitting

# A column is a function of others if they leave less than this share of its variance.
COLLINEAR = 1e-12
# Covariance selection stops at this relative error of J, or warns if it stalls below the second.
CONVERGED, ACCEPTABLE = 1e-10, 1e-5
# J has run away once a node's neighbours leave less than the inverse of this of its variance.
LARGEST_PRECISION = 1e12
# The lasso stops within this duality gap. On n columns it also tries to bring ‖JW − I‖ under n²
# times the second, which gives a small table more digits at little cost.
DUALITY_GAP, LASSO_RESIDUAL = 1e-6, 1e-9
# A pair of nodes becomes an edge only if their |S − W| would pass the penalty by this.
LASSO_SLACK = 1e-13

# ---- State-space models

# A sum this small beside its terms is zero. Only diffuse and noiseless directions are judged so.
CANCELLED = 1e-11
# The round-off that collapsing leaves in a row, beside the largest entry in natural units.
ROW_ERROR = 1e-14
# Another path to a sensor counts only if it is this much stronger, so that A's cycles do not.
STRONGER_PATH = 100.0
# The relative round-off in a covariance that the user computed, with some margin, and in float32.
COVARIANCE_ERROR, SINGLE_COVARIANCE_ERROR = 1e-14, ULPS * SINGLE_EPS
# Data that the user computed may be off by this many epsilons of their terms.
DATA_ULPS = 4
# A variance this far below zero, as a share of the largest, is round-off in place of a zero.
ZERO_VARIANCE = 1e-15
# An entry with less than this share of its variance left is a function of the earlier ones.
DETERMINED = 1e-13
# A factor shows the share of a deviation that is left down to this, with room for its round-off.
FACTOR_RESOLVED = 1e-9
# An innovation's deviation must be this large beside its terms, for four digits. A spare sensor's
# needs more: it may be all that pins down a much earlier state, or be round-off that has grown.
INNOVATION_RESOLVED, SPARE_RESOLVED = 1e-12, 1e-9
# A prediction may miss by this many deviations of one step's noise. Its round-off is 0.2% of one.
MOST_OVERSHOOT = 1e13

# ---- Noiseless sensors, regularised by a trace of added noise

# The added noise is this many times the data's round-off, which is at least the second.
ADDED_NOISE, LEAST_ROUND_OFF = 3000, 1e-16
# The added noise may hide this share of a shock's variance. Round-off then moves answers by 1e-6.
MOST_HIDDEN = 1e-4
# An entry with this share of added noise in its variance says nothing about the likelihood.
ALL_ADDED = 1 - 1e-6
# An entry is fixed, for all the data can show, if its added noise is this small beside their range.
FIXED_ENTRY = 1e-6
# What is not added noise in an entry's innovation may come to this many of its deviations.
PLAUSIBLE = 10
