"""The choice between substituting constraints and imposing them by the inversion lemma."""

from typing import Any

import numpy as np

from sparseggm.linalg.corrections.lemma import correct
from sparseggm.linalg.corrections.pooling import find_groups
from sparseggm.linalg.corrections.substituted import SubstitutedFactor
from sparseggm.linalg.corrections.system import System
from sparseggm.linalg.equations.rows import lengths

# Substituting a row of r entries fills in about r², and imposing it takes dense columns of length
# n. Substitution is worth its fill once more than this many rows could not share their solves.
MOST_SOLVES = 64


def factorise_system(system: System) -> Any:
    """Return a factor for the system.

    Its `logdet` is that of J + GᵀG on the surface, plus log det(AAᵀ). Unless the system is just J,
    it has a `mode` too.
    """
    J, _, A, G, factorise, label = system
    if A is None and G is None:
        return factorise(J, label)
    length = np.empty(0) if A is None else lengths(A).astype(float)
    single = length == 1  # these cost no fill
    short = single | (4 * length**2 <= J.n)
    if len(length) and single.all():
        return SubstitutedFactor(system, single, factorise_system)
    groups = find_groups(J, system.rows())
    if short.sum() > MOST_SOLVES and (groups is None or groups.solves > MOST_SOLVES):
        return SubstitutedFactor(system, short, factorise_system)
    if single.any():
        return SubstitutedFactor(system, single, factorise_system)
    return correct(system, groups)
