"""What stays fixed while a model's parameters move: its pattern, its rows and its null space."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce

import numpy as np
import scipy.sparse as sp

from sparseggm.lazy import Lazy, once
from sparseggm.linalg.analysis import Analysis, Ordering, analyse
from sparseggm.linalg.arrays import Indices
from sparseggm.linalg.equations.basis import Basis
from sparseggm.linalg.equations.gram_determinant import log_gram_determinant
from sparseggm.linalg.equations.rows import Rows, lengths, no_rows, stacked
from sparseggm.linalg.recent import recall
from sparseggm.structure.pattern import Pattern

# Beyond this many flat nodes, observed rows can tie them together like the rows of a sparse matrix
# that is being factorised, and row reduction fills in.
MANY_FLAT_NODES = 64
# So many calls' rows may wait for one factorisation to tell what they leave flat.
MOST_WAITING = 16


@dataclass(eq=False)
class Structure(Lazy):
    """The structure of J + GᵀR⁻¹G on the surface Ax = b, with J sparse and R diagonal.

    What is computed from it goes through the cache of recent results, so models that are built one
    after another with the same structure compute it once.
    """

    pattern: Pattern
    """J's nonzeros."""
    ordering: Ordering
    declared: Basis
    """J's declared null space before the `observed` rows were added to it."""
    A: Rows
    """Independent constraints, as the user wrote them."""
    G: Rows
    """The few observed rows that would ruin J's sparsity or its conditioning."""
    observed: tuple[Rows, ...] = ()
    zeros: sp.csr_array | None = None
    """Positive wherever the user stored a zero in J."""

    @classmethod
    def of(
        cls,
        pattern: Pattern,
        null_space: Basis | None = None,
        ordering: Ordering = "auto",
        zeros: sp.csr_array | None = None,
    ) -> Structure:
        """Return the structure of a sparse J alone."""
        empty = Basis.empty(pattern.n)
        return cls(pattern, ordering, null_space or empty, empty.rows, empty.rows, (), zeros)

    @once
    def analysis(self) -> Analysis:
        return analyse(self.pattern, self.ordering)

    @once
    def sparse_null_space(self) -> Basis:
        """The null space of J alone."""
        if self.awaits_factor:
            from sparseggm.linalg.unobserved import unobserved

            key = "unobserved", self.declared, self.observed
            return recall(key, lambda: unobserved(self.declared, stacked(self.observed)))
        return reduce(Basis.unseen_by, self.observed, self.declared)

    @once
    def null_space(self) -> Basis:
        """The null space of J + GᵀR⁻¹G."""
        return self.sparse_null_space.unseen_by(self.G)

    @once
    def improper(self) -> Basis:
        """The null vectors that the constraints leave too."""
        return self.null_space.unseen_by(self.A)

    @once
    def log_gram_determinant(self) -> float:
        """log det AAᵀ."""
        if not self.A.shape[0]:
            return 0.0
        return recall(("Gram determinant", self.A), lambda: log_gram_determinant(self.A))

    @property
    def is_plain(self) -> bool:
        """Whether there is only J."""
        return not (self.A.shape[0] or self.G.shape[0])

    @property
    def is_improper(self) -> bool:
        return bool(self.declared and self.improper)

    @property
    def awaits_factor(self) -> bool:
        """Whether it takes a factorisation to find what the observed rows leave flat."""
        return (
            bool(self.observed)
            and len(self.declared.pivots) > MANY_FLAT_NODES
            and "sparse_null_space" not in vars(self)
            and int(np.count_nonzero(lengths(self.declared.rows) == 1)) > MANY_FLAT_NODES
        )

    @property
    def dimension(self) -> int:
        return self.pattern.n - self.A.shape[0]

    @property
    def rank(self) -> int:
        return self.dimension - (len(self.improper.pivots) if self.is_improper else 0)

    def stored(self) -> sp.csr_array:
        """Return a matrix that is positive at J's entries and at the zeros that the user stored."""
        indptr, indices = self.pattern
        ones = sp.csr_array((np.ones(len(indices)), indices, indptr), (self.pattern.n,) * 2)
        return ones if self.zeros is None else ones + self.zeros

    @property
    def null_bound(self) -> Basis:
        """J's null space or, if that awaits a factor, the larger one that was declared."""
        return self._inherited()[0]

    def with_nodes(self, pattern: Pattern, nodes: Indices) -> Structure:
        """Return the structure once these nodes are observed, which adds to J's diagonal."""
        declared, observed = self._inherited()
        declared = declared.vanishing_at(nodes)
        return Structure(pattern, self.ordering, declared, self.A, self.G, observed, self.zeros)

    def with_rows(self, pattern: Pattern, H: Rows, G: Rows) -> Structure:
        """Return the structure once the rows H have joined J, with G as its dense rows."""
        declared, observed = self._inherited()
        observed += (H,) if declared and H.shape[0] else ()
        same = len(pattern.indices) == len(self.pattern.indices)
        ordering = self.ordering if same else self.ordering_method
        return Structure(pattern, ordering, declared, self.A, G, observed, self.zeros)

    def with_constraints(self, A: Rows) -> Structure:
        declared, observed = self._inherited()
        return Structure(self.pattern, self.ordering, declared, A, self.G, observed, self.zeros)

    def given(self, pattern: Pattern, known: Indices, free: Indices, A: Rows) -> Structure:
        """Return the structure of the free nodes, which keep the constraints A."""
        declared, observed = self._inherited()
        return Structure(
            pattern,
            self.ordering_method,
            declared.vanishing_at(known).within(free),
            A,
            self.G[:, free] if len(free) and self.G.shape[0] else no_rows(len(free)),
            tuple([H[:, free] for H in observed]),
            None if self.zeros is None else self.zeros[free][:, free],
        )

    def _inherited(self) -> tuple[Basis, tuple[Rows, ...]]:
        """Return `declared` and `observed` for a derived structure, with few rows."""
        if len(self.observed) >= (MOST_WAITING if self.awaits_factor else 1):
            return self.sparse_null_space, ()
        return self.declared, self.observed

    @property
    def ordering_method(self) -> str:
        """The ordering, unless it is an explicit order, which can be ruinous on another pattern."""
        return self.ordering if isinstance(self.ordering, str) else "auto"
