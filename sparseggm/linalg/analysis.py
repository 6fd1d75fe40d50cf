"""Everything about a factorisation that the pattern alone decides. Many factors share one."""

from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from sparseggm import memory, threads
from sparseggm.lazy import Lazy, once
from sparseggm.linalg.arrays import Indices
from sparseggm.linalg.recent import recall
from sparseggm.structure.bands import BandShape, natural_band, renumbered_band
from sparseggm.structure.ordering import ORDERINGS, choose
from sparseggm.structure.pattern import Pattern
from sparseggm.structure.tree import EliminationTree, Fill, elimination_tree, list_fill

if TYPE_CHECKING:
    from sparseggm.linalg.engine.cluster import DaskBackend
    from sparseggm.structure.fronts import Plan

Ordering = str | Indices
Backend: TypeAlias = "str | DaskBackend"

NARROW = 16  # up to this bandwidth, fronts cost more to find than they save
TINY = 1_500_000  # a band with this n·width² is factorised before an ordering could be found
# Up to so many flops per column, and as many more as fronts cost to set up, columns are quicker.
COLUMN_FLOPS, SET_UP_FLOPS = 70, 300_000

BYTES_PER_ENTRY = 22  # what an analysis holds for each entry of J, beyond the pattern


class Analysis(Lazy):
    """An ordering of a pattern, with its costs. Each step is taken once, when first needed."""

    def __init__(self, pattern: Pattern, ordering: Ordering) -> None:
        self.pattern, self.request = pattern, ordering
        self.ordering = ordering if isinstance(ordering, str) else "given"

    @once
    def band(self) -> BandShape | None:
        """The band to factorise column by column, or None if J needs fronts."""
        if self.ordering not in ("auto", "natural"):
            return None
        widest = max(NARROW, int((TINY / max(self.pattern.n, 1)) ** 0.5))
        band = natural_band(self.pattern, widest)
        return band or (renumbered_band(self.pattern, widest) if self.ordering == "auto" else None)

    @once
    def tree(self) -> EliminationTree:
        order = self._fixed_order()
        if order is None:
            return choose(self.pattern, self.ordering)
        return elimination_tree(self.pattern, order)

    @once
    def is_simplicial(self) -> bool:
        """Whether L is so sparse that it is best taken a column at a time, with no fronts."""
        return bool(self.band) or self.flops <= COLUMN_FLOPS * self.pattern.n + SET_UP_FLOPS

    @once
    def fill(self) -> Fill:
        return list_fill(self.pattern, self.tree)

    def plan(self, workers: int) -> "Plan":
        """Return the fronts, cut into parts for this many threads or processes."""
        from sparseggm.structure.fronts import Plan

        if workers not in self._plans:
            self._plans[workers] = Plan(self.pattern, self.tree, workers)
        return self._plans[workers]

    @property
    def order(self) -> Indices:
        order = self._fixed_order()
        return self.tree.order if order is None else order

    @property
    def method(self) -> str:
        """How the order was found."""
        if self._fixed_order() is None:
            return self.tree.method
        if self.band:
            return "natural" if self.band.order is None else "reverse Cuthill-McKee"
        return self.ordering

    @property
    def nnz(self) -> int:
        return self.tree.nnz

    @property
    def flops(self) -> int:
        return self.tree.flops

    @property
    def width(self) -> int:
        return self.tree.width

    @property
    def bytes(self) -> int:
        """The memory that the factor and the variances need, beyond J itself."""
        if self.band:
            return 16 * self.pattern.n * (self.band.width + 1)
        if self.is_simplicial:
            return 20 * self.nnz + 16 * self.pattern.n
        plan = self.plan(threads.count())
        return plan.bytes + plan.workspace_bytes

    def describes(self, pattern: Pattern) -> bool:
        return self.pattern.equals(pattern)

    @once
    def _plans(self) -> dict[int, "Plan"]:
        return {}

    def _fixed_order(self) -> Indices | None:
        """Return the user's order or a long band's. Others have to be chosen."""
        if not isinstance(self.request, str):
            return self.request
        band = self.band if self.pattern.n * NARROW**2 > TINY else None
        if band and band.order is not None:
            return band.order
        is_natural = band or self.ordering == "natural"
        return np.arange(self.pattern.n, dtype=np.int32) if is_natural else None


def analyse(pattern: Pattern, ordering: Ordering = "auto") -> Analysis:
    """Return the analysis of a pattern, reusing a recent one. A given order is a permutation."""
    analysis = Analysis(pattern, ordering)
    if not isinstance(ordering, str) or analysis.band:
        return analysis
    memory.require(120 * pattern.n + 12 * len(pattern.indices), "Ordering this model")
    size = BYTES_PER_ENTRY * len(pattern.indices)
    return recall(("analysis", pattern, ordering), lambda: analysis, size)


def check_options(ordering: object, backend: object) -> None:
    """Refuse an ordering's or a backend's name that does not exist."""
    if isinstance(ordering, str) and ordering not in ORDERINGS:
        names = ", ".join(map(repr, ORDERINGS))
        raise ValueError(f"ordering must be {names} or a sequence of nodes, not {ordering!r}.")
    if backend not in ("native", "cholmod", "iterative") and not hasattr(backend, "sweep"):
        raise ValueError(
            f"backend must be 'native', 'cholmod', 'iterative' or a DaskBackend, not {backend!r}."
        )
