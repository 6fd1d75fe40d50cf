"""The quadratic part of an information form, and all that is computed from it alone."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from sparseggm.errors import NotPositiveDefiniteError
from sparseggm.lazy import Lazy, once
from sparseggm.linalg.analysis import Analysis, analyse
from sparseggm.linalg.arrays import Values
from sparseggm.linalg.equations.basis import Basis
from sparseggm.linalg.equations.rows import Rows, held, rows_of, scaled, stacked, unit_rows
from sparseggm.linalg.equations.volume import log_volume
from sparseggm.linalg.factor import Factor
from sparseggm.linalg.matrix import Label, Symmetric
from sparseggm.linalg.updates import plus_diagonal, plus_gram
from sparseggm.models.labels import Labels

if TYPE_CHECKING:
    from sparseggm.linalg.definiteness import Probe
    from sparseggm.linalg.factor import Factor


class Options(NamedTuple):
    """How to factorise: an ordering's name or an int32 order, and a backend."""

    ordering: Any = "auto"
    backend: Any = "native"

    def for_new_pattern(self) -> Options:
        """Drop an explicit order, which can be ruinous on any other pattern."""
        return self if isinstance(self.ordering, str) else Options("auto", self.backend)


class Determinant(NamedTuple):
    """A log determinant as a constant plus multiples of those of simpler matrices.

    Powers and Kronecker products multiply condition numbers, so their own factors lose its digits.
    """

    constant: float
    terms: Sequence[tuple[int, Precision]] = ()


class Precision(Lazy):
    """The matrix J + GᵀG, on the surface that `constraints` leave.

    J is sparse, and `flat` spans its declared null space. G holds the few observed rows that
    would ruin J's sparsity or its conditioning. The constraints are independent rows, as the user
    wrote them. Each of those three is None if it has no rows. Models that differ only in their
    means share one Precision, and so one factor.
    """

    def __init__(
        self,
        J: Symmetric,
        nodes: Labels,
        options: Options,
        flat: Basis | None = None,
        G: sp.csr_array | None = None,
        constraints: Rows | None = None,
        determinant: Determinant | None = None,
    ) -> None:
        self.J, self.nodes, self.options, self.determinant = J, nodes, options, determinant
        self.flat, self.G, self.constraints = flat, G, constraints
        self.is_plain = G is None and constraints is None

    def with_matrix(self, J: Symmetric, flat: Basis | None) -> Precision:
        """Return a plain precision on the same nodes, which shares the analysis if it can."""
        new = Precision(J, self.nodes, self.options, flat)
        if self.analysis.describes(J.pattern):
            vars(Precision)["analysis"].preset(new, self.analysis)
        return new

    @property
    def dimension(self) -> int:
        return self.J.n - (0 if self.constraints is None else self.constraints.shape[0])

    @property
    def rank(self) -> int:
        return self.dimension - (0 if self.improper is None else len(self.improper.pivots))

    @once
    def null_space(self) -> Basis | None:
        """The flat directions of J + GᵀG."""
        return self.flat if self.flat is None or self.G is None else self.flat.orthogonal_to(self.G)

    @once
    def improper(self) -> Basis | None:
        """The flat directions that the constraints leave too."""
        if self.null_space is None or self.constraints is None:
            return self.null_space
        return self.null_space.orthogonal_to(self.constraints)

    @once
    def matrix(self) -> Symmetric:
        """J + GᵀG, which no query needs unless it is about the matrix itself."""
        return self.J if self.G is None else plus_gram(self.J, self.G)

    @once
    def rows(self) -> Rows:
        """J alone, for products."""
        return rows_of(self.J)

    @once
    def log_volume(self) -> float:
        """log det(AAᵀ) for the constraints A."""
        return log_volume(self.constraints)

    @once
    def analysis(self) -> Analysis:
        return analyse(self.J.pattern, self.options.ordering)

    @once
    def factor(self) -> Any:
        """The factor, with a node pinned in each improper direction: a generalised inverse."""
        J, flat = self.J, self.flat
        if self.improper is not None and flat is not None:
            J = plus_diagonal(J, self.improper.pivots, self._pin_weights)
            flat = flat.take(~np.isin(flat.pivots, self.improper.pivots))
        if self.is_plain:
            return self._factorise(J, self.nodes.label)
        from sparseggm.linalg.corrections.choice import System, factorise_system

        system = System(J, flat, self.constraints, self.G, self._factorise, self.nodes.label)
        return factorise_system(system)

    def proper_factor(self) -> Any:
        """Return the factor, or raise if the model has no moments."""
        if self.improper is not None:
            node, count = self.nodes[self.improper.pivots[0]], len(self.improper.pivots)
            raise NotPositiveDefiniteError(
                f"The model is improper: nothing fixes the level of node {node!r} and the nodes "
                f"that move with it ({count:,} flat direction{'s' * (count > 1)} in all). "
                "Observe, condition or constrain that part of the model.",
                node,
            )
        return self.factor

    @once
    def logdet(self) -> float:
        """The log of the product of the nonzero eigenvalues, on the surface."""
        if self.determinant is not None:
            constant, terms = self.determinant
            with suppress(NotPositiveDefiniteError):  # our own factor names the node in our labels
                return float(constant + sum(count * part.logdet for count, part in terms))
        logdet = self.factor.logdet() - self.log_volume
        if self.improper is not None:
            # With N the identity at the pins, pdet J = det(J + pins) · det NNᵀ / Π weights.
            logdet += self.improper.log_volume() - np.log(self._pin_weights).sum()
        return float(logdet)

    @once
    def variance(self) -> Values:
        return self.proper_factor().inverse_diagonal()

    def constrained(self, A: Rows | None) -> Precision:
        """Return the same matrix under these independent constraints, which imply its own."""
        # Constraints along flat directions remove only eigenvalues that are zero.
        flat = self.determinant and self.null_space
        kept = self.determinant if flat and A is not None and flat.spans(A) else None
        return Precision(self.J, self.nodes, self.options, self.flat, self.G, A, kept)

    def mode(self, h: Values, y: Values, b: Values) -> Values:
        """Return the mode for these terms of a `Potential`, or one for each of their columns."""
        if self.is_plain:
            return self.factor.solve(h)
        targets = np.concatenate([b, y])
        if h.ndim == 1:
            return self.factor.mode(h[:, None], targets[:, None])[:, 0]
        return self.factor.mode(h, targets)

    def rough(self, X: Values) -> Values:
        """Return X less its offsets along J's flat directions, which add only round-off to JX."""
        return X if self.flat is None else self.flat.remainder(X)

    def energy(self, D: Values) -> Values:
        """Return dᵀ(J + GᵀG)d for each column d."""
        rough = self.rough(D)
        energy = np.einsum("ij,ij->j", rough, self.rows @ rough)
        return energy if self.G is None else energy + np.square(self.G @ D).sum(axis=0)

    def squares(self) -> tuple[Rows, Values]:
        """Return A and w such that J + GᵀG = Aᵀ diag(w) A, with a short row per edge and node."""
        J, rows, scale = self.J, self.J.entry_rows(), unit_scale(self.J)
        upper = np.flatnonzero(rows < J.indices)
        first, second = rows[upper], J.indices[upper]
        edges = J.data[upper] / scale[first] / scale[second]
        shared = np.bincount(first, edges, J.n) + np.bincount(second, edges, J.n)
        own = np.sign(J.diagonal()) - shared  # what the edges' squares leave of the diagonal
        pairs = held(pair_sums(first, second, scale))
        parts = [pairs, scaled(unit_rows(np.arange(J.n), J.n, like=pairs), scale)]
        A = stacked(parts if self.G is None else [*parts, self.G])
        return A, np.concatenate([edges, own, np.ones(A.shape[0] - len(edges) - J.n)])

    @once
    def _pin_weights(self) -> Values:
        assert self.improper is not None
        return unit_scale(self.J)[self.improper.pivots] ** 2

    def _factorise(self, K: Symmetric, label: Label, probe: Probe | None = None) -> Factor:
        if K.indices is self.J.indices:
            analysis = self.analysis
        else:
            options = self.options if K.n == self.J.n else self.options.for_new_pattern()
            analysis = analyse(K.pattern, options.ordering)
        return Factor(K, analysis, self.options.backend, label, probe)


def unit_scale(J: Symmetric) -> Values:
    """Return √|Jᵢᵢ|, or 1 where that is zero."""
    scale = np.sqrt(np.abs(J.diagonal()))
    scale[scale == 0] = 1
    return scale


def pair_sums(first: Any, second: Any, scale: Values) -> sp.csr_array:
    """Return a row sᵢeᵢ + sⱼeⱼ for each pair of nodes i < j."""
    indices = np.column_stack([first, second]).ravel()
    indptr = np.arange(0, len(indices) + 1, 2, dtype=indices.dtype)
    return sp.csr_array((scale[indices], indices, indptr), shape=(len(first), len(scale)))
