"""Composing the solver for a proper system."""

import numpy as np

from sparseggm import memory
from sparseggm.linalg.analysis import Analysis
from sparseggm.linalg.arrays import Indices, Mask
from sparseggm.linalg.equations.rows import lengths
from sparseggm.linalg.solvers.protocol import Solver
from sparseggm.linalg.solvers.sparse import sparse_solver
from sparseggm.linalg.solvers.system import System
from sparseggm.linalg.updates import BORDER_BYTES

# Substituting a row of r entries fills in about r², and kriging takes dense columns of length n.
# Substitution is worth its fill once more than this many rows could not share their solves.
MOST_SOLVES = 64


def solver_for(system: System) -> Solver:
    """Substitute the constraints that suit that, and put the other rows in a border."""
    if system.structure.is_plain:
        return sparse_solver(system)
    # Imported here, because a plain model never needs them.
    from sparseggm.linalg.solvers.corrections import bordered_solver
    from sparseggm.linalg.solvers.substitution import Substituted, substitute

    if not (chosen := _to_substitute(system)).any():
        return bordered_solver(system)
    substitution, reduced = substitute(system, chosen)
    return Substituted(system, substitution, reduced.structure, solver_for(reduced))


def elimination(system: System) -> tuple[Indices, Analysis]:
    """Return the order of the nodes, and the analysis of the matrix that would be factorised.

    The nodes that constraints are solved for come first, and are not in that matrix.
    """
    from sparseggm.linalg.solvers.substitution import substitute

    if not (chosen := _to_substitute(system)).any():
        return system.structure.analysis.order, system.structure.analysis
    substitution, reduced = substitute(system, chosen)
    order, analysis = elimination(reduced)
    return np.append(substitution.echelon.pivots, substitution.free[order]), analysis


def _to_substitute(system: System) -> Mask:
    """Return a mask of the constraints for the null-space method."""
    from sparseggm.linalg.solvers.colouring import find_groups

    length = lengths(system.structure.A).astype(float)
    single = length == 1  # these cost no fill
    short = single | (4 * length**2 <= system.J.n)
    if not (solves := short.sum()) > single.sum():
        return single
    if solves > MOST_SOLVES and (groups := find_groups(system.J.pattern, system.rows())):
        solves = groups.solves
    kriging_suits = solves <= MOST_SOLVES and memory.fits(BORDER_BYTES * system.J.n * int(solves))
    return single if kriging_suits else short
