"""The tolerances that decide an answer: a rank, an edge, a refusal or a warning.

Each is relative, to the terms of a sum or to a matrix at unit diagonal, so none depends on units.
Constants that only choose between two routes to the same answer stay beside their code.
"""

EPS = 2.0**-52

# Definiteness. These concern the least eigenvalue of J at unit diagonal.

# Over the round-off that its eigenvector meets, it is under 1 for singular matrices, and over 800
# with four good digits.
SINGULAR = 30.0
# The relative error beyond which answers come with a warning.
INACCURATE = 1e-6

# Linear equations.

# A row depends on the others if it cancels to this fraction of the terms that made it.
DEPENDENT = 1e-10
# A computed constraint, such as an eigenvector, has up to this share of noise where it should be 0.
CONSTRAINT_NOISE = 1e-13
# A point meets a constraint, and h is orthogonal to a null vector, to this share of the terms.
FEASIBLE = 1e-8
# Where the terms are mostly a level, only this share of that level counts.
LEVEL_ROUND_OFF = 1e-12

# Null vectors, at unit diagonal.

# Jv may be this share of v's largest entry when v came from an eigensolver...
NULL_RESIDUAL = 1e-11
# ...which also leaves noise, up to this share of that entry, where v is zero.
NULL_NOISE = 1e-14
# A vector that the user did not declare is null only if Jv cancels to rounding error.
NULL_EXACT = 64 * EPS

# Two priors differ only in scale if their entries are proportional to within this.
PROPORTIONAL = 16 * EPS
