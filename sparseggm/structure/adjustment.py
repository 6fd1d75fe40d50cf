"""The nodes to adjust for, so that a regression gives a causal effect."""

import numpy as np

from sparseggm.kernels.support.arrays import Indices
from sparseggm.structure.d_separation import DirectedSearch
from sparseggm.structure.separation import Group, among, joined, without


def adjustment_set(
    dag: DirectedSearch, cause: Group, effect: Group, excluded: Group
) -> Indices | None:
    """Return a smallest valid set that holds no excluded node, or None.

    A set is valid if it d-separates the two once each causal path has lost its first arc, and holds
    no descendant of the later nodes of those paths. Van der Zander, Liśkiewicz and Textor (2019),
    "Separators and adjustment sets in causal graphs".
    """
    tails, heads = dag.arcs()
    proper = ~among(heads, cause)  # a causal path meets the causes only at its start
    causal = DirectedSearch.from_arcs(tails[proper], heads[proper], dag.size)
    on_paths = without(np.intersect1d(causal.descendants(cause), causal.ancestors(effect)), cause)
    forbidden = dag.descendants(on_paths)
    kept = ~(among(tails, cause) & among(heads, on_paths))
    back_doors = DirectedSearch.from_arcs(tails[kept], heads[kept], dag.size)
    return back_doors.separator_avoiding(cause, effect, joined(excluded, forbidden))
