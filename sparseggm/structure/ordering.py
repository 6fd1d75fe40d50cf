"""Choose the order of elimination."""

import numpy as np

from sparseggm.structure.metis import metis_order
from sparseggm.structure.pattern import Pattern
from sparseggm.structure.tree import EliminationTree, elimination_tree

ORDERINGS = ("auto", "dissection", "minimum_degree", "metis", "natural")


def choose(pattern: Pattern, method: str = "auto") -> EliminationTree:
    """Order a graph by one of `ORDERINGS`, and return its elimination tree."""
    order = np.arange(pattern.n) if method == "natural" else metis_order(pattern)
    return elimination_tree(pattern, order)
