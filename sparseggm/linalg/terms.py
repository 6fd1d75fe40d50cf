"""A log density as the sum of squares that it was made from.

Adding the terms up into J and h rounds away whatever is small beside the rest: a vague prior beside
much data, or the curvature of a smooth series beside its level. The terms keep those digits. They
give xᵀJx with no cancellation, and the true residual of a solve.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, ParamSpec, TypeVar

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from sparseggm import threads
from sparseggm.lazy import Lazy, once
from sparseggm.linalg.arrays import Mask, Values, for_kernels
from sparseggm.linalg.equations.rows import Rows, is_dense, lengths, product, sparse
from sparseggm.linalg.matrix import Symmetric
from sparseggm.tolerances import EPS

# Observed rows stay apart up to this many calls and entries, which bounds the cost of a stream.
MOST_CALLS, MOST_ENTRIES = 250, 20_000_000

P = ParamSpec("P")
S = TypeVar("S", bound=np.generic)


class Factors(NamedTuple):
    """DᵀWD. D is None for the identity. W is one weight, a weight per row, or a matrix."""

    D: Rows | None
    W: float | Values | Rows

    def weigh(self, R: Values) -> Values:
        """Return WR."""
        return self.W @ R if np.ndim(self.W) == 2 else np.reshape(self.W, (-1, 1)) * R

    def sizes(self) -> Values:
        """Return a column s such that the terms of rᵀWr add up to about Σ sᵢrᵢ² in size."""
        W: Rows = self.W
        return np.abs(lengths(W) * W.diagonal() if np.ndim(W) == 2 else W).reshape(-1, 1)


class Gram(Lazy):
    """A matrix DᵀWD, whose factors are built when first needed. Most queries never need them."""

    entries = 0
    """How many it holds, if it is made of data."""

    def __init__(self, build: Callable[P, Factors], *args: P.args, **options: P.kwargs) -> None:
        self._build, self._args, self._options = build, args, options

    @once
    def factors(self) -> Factors:
        return self._build(*self._args, **self._options)

    @staticmethod
    def of_data(D: Rows | None, W: Values | Rows) -> Gram:
        gram = Gram(Factors, D, W)
        gram.entries = W.size if D is None else D.size
        return gram


class Term(NamedTuple):
    """rᵀWr, with the residual r = D(z − origin) − y. None stands for zero.

    z holds the model's `nodes` in D's `columns`. In the others, which have been conditioned on, it
    is zero.
    """

    gram: Gram
    nodes: slice
    columns: Mask | None = None  # None is all
    origin: Values | None = None
    y: Values | None = None

    def residuals(self, X: Values, affine: bool = False) -> Values:
        """Return Dz for each column of X, or r if `affine`."""
        Z, D = self._spread(X), self.gram.factors.D
        if affine and self.origin is not None:
            Z = Z - self.origin[:, None]
        R = Z if D is None else _differences(D, Z)
        return R - self.y[:, None] if affine and self.y is not None else R

    def add_product(self, X: Values, affine: bool, out: Values) -> None:
        """Add DᵀWr to `out`, at the model's nodes."""
        self.add_transposed(self.gram.factors.weigh(self.residuals(X, affine)), out)

    def add_transposed(self, pull: Values, out: Values) -> None:
        """Add Dᵀ·pull to `out`, at the model's nodes."""
        pull = pull if (D := self.gram.factors.D) is None else D.T @ pull
        out[self.nodes] += pull if self.columns is None else pull[self.columns]

    def moved(self, start: int) -> Term:
        return self._replace(nodes=slice(start, start + self.nodes.stop - self.nodes.start))

    def centred(self, mean: Values | None) -> Term:
        origin = None if mean is None else self._spread(mean)
        return Term(self.gram, self.nodes, self.columns, origin)

    def given(self, is_free: Mask, x: Values | None) -> Term:
        """Return the term on the free nodes. x holds the others' values, and is zero elsewhere."""
        start, stop = (
            int(np.count_nonzero(is_free[:end])) for end in (self.nodes.start, self.nodes.stop)
        )
        if stop - start == self.nodes.stop - self.nodes.start:
            return self.moved(start)
        origin = self.origin
        if x is not None:
            origin = -self._spread(x) if origin is None else origin - self._spread(x)
        return Term(self.gram, slice(start, stop), self._spread(is_free), origin, self.y)

    def _spread(self, X: NDArray[S]) -> NDArray[S]:
        if self.columns is None:
            return X[self.nodes]
        Z = np.zeros((len(self.columns), *X.shape[1:]), X.dtype)
        Z[self.columns] = X[self.nodes]
        return Z


class Terms(NamedTuple):
    """hᵀx − xᵀ diag(diagonal) x / 2 − Σ parts / 2. None stands for zero.

    Terms are `assembled` if they are one matrix that the user added up, and so know no more than J.
    """

    parts: tuple[Term, ...] = ()
    diagonal: Values | None = None
    h: Values | None = None
    assembled: bool = False

    @classmethod
    def of(cls, n: int, *grams: Gram, diagonal: Values | None = None) -> Terms:
        """Return terms that are each on all n nodes, and centred on zero."""
        return cls(tuple([Term(gram, slice(0, n)) for gram in grams]), diagonal)

    @classmethod
    def side_by_side(cls, blocks: Sequence[Terms], sizes: Sequence[int]) -> Terms:
        """Return the terms of independent blocks of these sizes."""
        starts = np.cumsum([0, *sizes]).tolist()
        parts = [
            part.moved(start + part.nodes.start)
            for block, start in zip(blocks, starts, strict=False)
            for part in block.parts
        ]
        diagonal = concatenate([block.diagonal for block in blocks], sizes)
        h = concatenate([block.h for block in blocks], sizes)
        return cls(tuple(parts), diagonal, h)

    def times(self, X: Values) -> Values:
        """Return JX."""
        return self._product(X, affine=False)

    def gradient(self, X: Values) -> Values:
        """Return h − Jx for each column x, where that h is the whole of the linear term."""
        pull = self._product(X, affine=True)
        return -pull if self.h is None else self.h[:, None] - pull

    def slopes(self, x: Values, Y: Values) -> Values:
        """Return Yᵀ·gradient(x) for one column x, with nothing left along a term's null vectors."""
        slopes = np.zeros(Y.shape[1]) if self.h is None else product(Y.T, self.h)[0]
        if self.diagonal is not None:
            slopes -= Y.T @ (self.diagonal * x[:, 0])
        for part in self.parts:
            pull = part.gram.factors.weigh(part.residuals(x, affine=True))
            slopes -= part.residuals(Y).T @ pull[:, 0]
        return slopes

    def quadratic_forms(self, X: Values) -> Values:
        """Return xᵀJx for each column x."""
        forms = np.zeros(X.shape[1])
        for factors, R in self._squares(X):
            forms += np.einsum("ij,ij->j", R, factors.weigh(R))
        return forms

    def congruence(self, X: Values) -> Values:
        """Return XᵀJX."""
        blocks = [R.T @ factors.weigh(R) for factors, R in self._squares(X)]
        return sum(blocks, np.zeros((X.shape[1],) * 2))

    def round_off(self, X: Values) -> Values:
        """Return the error of `quadratic_forms`. It is large only where a W cancels."""
        error = np.zeros(X.shape[1])
        for factors, R in self._squares(X):
            error += EPS * (factors.sizes() * np.square(R)).sum(axis=0)
        return error

    def plus_rows(self, H: Rows, weights: Values, y: Values) -> Terms:
        """Add observed rows. Earlier ones that have piled up are added into one matrix."""
        n, parts, h = H.shape[1], self.parts, self.h
        data = tuple([part for part in parts if part.gram.entries])
        entries = sum([part.gram.entries for part in data if part.gram.factors.D is not None])
        if len(data) >= MOST_CALLS or entries > MOST_ENTRIES:
            D, W, targets = Terms(data).stacked(n)
            total = Term(Gram.of_data(None, sparse(D.T @ (W @ D))), slice(0, n))
            parts = (*[part for part in parts if not part.gram.entries], total)
            h = add(h, D.T @ (W @ targets))
        return Terms((*parts, Term(Gram.of_data(H, weights), slice(0, n), y=y)), self.diagonal, h)

    def plus_diagonal(self, diagonal: Values, h: Values | None = None) -> Terms:
        return Terms(self.parts, add(self.diagonal, diagonal), add(self.h, h))

    def with_linear_term(self, h: Values | None = None, mean: Values | None = None) -> Terms:
        """Return the same J with this h, or centred on this mean."""
        if mean is not None and self.diagonal is not None:
            h = self.diagonal * mean
        parts = tuple([part.centred(mean) for part in self.parts])
        return Terms(parts, self.diagonal, h, self.assembled and mean is None)

    def given(self, is_free: Mask, x: Values | None = None) -> Terms:
        """Return the terms on the free nodes. x holds the others' values, and is zero elsewhere."""
        parts = tuple(
            [part.given(is_free, x) for part in self.parts if np.count_nonzero(is_free[part.nodes])]
        )
        diagonal, h = (None if v is None else v[is_free] for v in (self.diagonal, self.h))
        return Terms(parts, diagonal, h, self.assembled)

    def substituted(self, Z: Rows) -> Terms:
        """Return the terms of ZᵀJZ."""
        n, count = Z.shape

        def factors(part: Term) -> Factors:
            D = Terms((part,)).stacked(n)[0]
            return Factors(D @ sparse(Z), part.gram.factors.W)

        return Terms.of(count, *[Gram(factors, part) for part in self.all_parts(n)])

    def all_parts(self, n: int) -> tuple[Term, ...]:
        """Return the parts, and the diagonal as one more."""
        if self.diagonal is None:
            return self.parts
        return (*self.parts, Term(Gram(Factors, None, self.diagonal), slice(0, n)))

    def stacked(self, n: int) -> tuple[sp.csr_array, sp.csr_array, Values]:
        """Return one D, W and y for all the parts, over the model's n nodes."""
        rows, weights, targets = [sp.csr_array((0, n))], [sp.csr_array((0, 0))], [np.empty(0)]
        for part in self.parts:
            y, (D, W) = -part.residuals(np.zeros((n, 1)), affine=True)[:, 0], part.gram.factors
            D = sparse(sp.eye_array(len(y)) if D is None else D)
            D = D if part.columns is None else D[:, part.columns]
            rows.append(sp.csr_array((D.data, D.indices + part.nodes.start, D.indptr), (len(y), n)))
            weights.append(sparse(W if np.ndim(W) == 2 else sp.diags_array(np.full(len(y), W))))
            targets.append(y)
        return sp.vstack(rows, "csr"), sp.block_diag(weights, "csr"), np.concatenate(targets)

    def _product(self, X: Values, affine: bool) -> Values:
        out = np.zeros(X.shape) if self.diagonal is None else self.diagonal[:, None] * X
        for part in self.parts:
            part.add_product(X, affine, out)
        return out

    def _squares(self, X: Values) -> Iterator[tuple[Factors, Values]]:
        if self.diagonal is not None:
            yield Factors(None, self.diagonal), X
        for part in self.parts:
            yield part.gram.factors, part.residuals(X)


def edge_differences(J: Symmetric) -> Factors:
    """Return Σ |Jᵢⱼ|·(xᵢ ± xⱼ)² over the edges, which is xᵀJx but for some of J's diagonal."""
    from sparseggm.kernels.matrices.assembly import edge_rows

    most = len(J.data) // 2
    indices, data, weights = np.empty(2 * most, np.int32), np.empty(2 * most), np.empty(most)
    count = edge_rows(*J, indices, data, weights)
    indptr = np.arange(0, 2 * count + 1, 2, dtype=np.int32)
    D = sp.csr_array((data[: 2 * count], indices[: 2 * count], indptr), (count, J.n))
    return Factors(D, weights[:count])


def _differences(D: Rows, Z: Values) -> Values:
    """Return DZ. Sparse rows are mostly differences, so their sums are compensated."""
    if is_dense(D):
        return D @ Z
    from sparseggm.kernels.compensated.product import multiply_rows

    rows = (for_kernels(D.indptr, np.int32), for_kernels(D.indices, np.int32), for_kernels(D.data))
    width, out = Z.shape[1], np.empty((D.shape[0], Z.shape[1]))
    args = *rows, for_kernels(Z).ravel(), width, out.ravel()
    threads.over_ranges(multiply_rows, len(out), *args, work=D.nnz * width)
    return out


def add(first: Values | None, second: Values | None) -> Values | None:
    """Add vectors, where None stands for zero."""
    return second if first is None else first if second is None else first + second


def concatenate(vectors: Sequence[Values | None], sizes: Sequence[int]) -> Values | None:
    """Concatenate vectors of these sizes, where None stands for zero."""
    if all(vector is None for vector in vectors):
        return None
    pairs = zip(vectors, sizes, strict=True)
    return np.concatenate([np.zeros(size) if vector is None else vector for vector, size in pairs])
