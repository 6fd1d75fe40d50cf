"""Draws b ~ N(0, J) from J's terms, so that J⁻¹b is an exact sample of N(0, J⁻¹).

Papandreou and Yuille, "Gaussian sampling by local perturbations" (2010).
"""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from sparseggm.errors import ConvergenceError, NotPositiveDefiniteError
from sparseggm.linalg.arrays import Values
from sparseggm.linalg.definiteness import entry_round_off
from sparseggm.linalg.equations.rows import lengths, rows_of, sparse
from sparseggm.linalg.iterative.operator import Operator
from sparseggm.linalg.iterative.refinement import Refinement
from sparseggm.linalg.matrix import Label, Symmetric
from sparseggm.linalg.solvers.cholesky import checked_cholesky, fill_normal
from sparseggm.linalg.terms import Gram, Term, Terms, edge_differences

Noise = Callable[[np.random.Generator], Values]  # draws a column

UNKNOWN = (
    "Sampling needs a square root of J. This J, or a term of it, is neither a known sum of squares "
    "nor diagonally dominant in any units, and its factor does not fit. If you know a D with "
    "J = DᵀD, build the model by observing D's rows on iid(n, precision=0)."
)


def perturbation(J: Symmetric, terms: Terms | None, label: Label) -> Noise:
    """Return what draws from N(0, J): term by term, unless one of them is indefinite."""
    if terms is not None:
        with suppress(NotPositiveDefiniteError):
            return _of_terms(terms, J.n)
    return _of_matrix(J, label)


def _of_terms(terms: Terms, n: int) -> Noise:
    parts = [(part, _of_part(part)) for part in terms.all_parts(n)]

    def draw(rng: np.random.Generator) -> Values:
        b = np.zeros((n, 1))
        for part, noise in parts:
            part.add_transposed(noise(rng), b)
        return b

    return draw


def _of_part(part: Term) -> Noise:
    """Return what draws from N(0, W), on the rows that D uses. A projector leaves some empty."""
    D, W = part.gram.factors
    count = len(part.residuals(np.zeros((part.nodes.stop, 0))))
    if np.ndim(W) < 2:
        return _of_weights(np.broadcast_to(W, count))
    used = np.flatnonzero(np.ones(count) if D is None else lengths(D)).astype(np.int32)
    matrix = Symmetric.trusted(sparse(W).copy())
    noise = _of_matrix(matrix if len(used) == count else matrix.submatrix(used), int)

    def draw(rng: np.random.Generator) -> Values:
        pull = np.zeros((count, 1))
        pull[used] = noise(rng)
        return pull

    return draw


def _of_matrix(W: Symmetric, label: Label) -> Noise:
    """A W that some units make diagonally dominant is a square for each edge and node.

    Any other needs its factor.
    """
    if noise := _of_edges(W):
        return noise
    with suppress(NotPositiveDefiniteError, ConvergenceError):
        v = _dominant_units(W)
        scaled = W._replace(data=W.data * (v[W.entry_rows()] * v[W.indices]))
        if v.all() and (rescaled := _of_edges(scaled)):
            return lambda rng: rescaled(rng) / v[:, None]
    try:
        cholesky = checked_cholesky(W, label)
    except MemoryError:
        raise MemoryError(UNKNOWN) from None
    return lambda rng: rows_of(W) @ cholesky.sample(1, rng).T


def _of_edges(W: Symmetric) -> Noise | None:
    slack = 2 * W.diagonal() - abs(rows_of(W)).sum(axis=1)
    if not (slack >= -entry_round_off(W)).all():
        return None
    return _of_terms(Terms.of(W.n, Gram(edge_differences, W), diagonal=slack.clip(0)), W.n)


def _dominant_units(W: Symmetric) -> Values:
    """Solve Mv = √diag(W), where the comparison matrix M has −|Wᵢⱼ| off the diagonal.

    If M is positive definite, W is walk-summable, and diag(v) W diag(v) is diagonally dominant.
    """
    M = W._replace(data=np.where(W.entry_rows() == W.indices, W.data, -np.abs(W.data)))
    Refinement(Operator(M, int)).solve(v := W.unit_scale(), lambda _: None)
    return v


def _of_weights(weights: Values) -> Noise:
    if (weights < 0).any():
        raise NotPositiveDefiniteError("A term has a negative weight.")
    std = np.sqrt(weights)

    def draw(rng: np.random.Generator) -> Values:
        fill_normal(z := np.empty(len(std)), rng)
        z *= std
        return z[:, None]

    return draw
