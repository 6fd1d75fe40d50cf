"""Inverses of partitioned matrices M = [[E, F], [G, H]], which need not be symmetric."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeAlias

import numpy as np
from numpy.linalg import LinAlgError
from numpy.typing import ArrayLike
from scipy import sparse

from sparseggm import memory, threads
from sparseggm.linalg.arrays import Indices, Sparse, Values, real_array, real_rows
from sparseggm.linalg.equations.rows import Rows, dense
from sparseggm.linalg.fill import require_product
from sparseggm.tolerances import SINGULAR_BLOCK

BlockLike: TypeAlias = ArrayLike | Sparse
Product: TypeAlias = Callable[[Values], Values]

# Block formulas do not pivot between blocks, so a poor block spoils them even where the whole is
# well conditioned. A result that misses a test vector by more than this is found again directly.
ACCURATE = 1e-11
# Up to this size LAPACK inverts a matrix. Larger ones go faster by halves, in matrix products.
LEAF = 64
BATCH_ENTRIES = 2**24  # of dense right-hand sides at a time


def block_inverse(E: BlockLike, F: BlockLike, G: BlockLike, H: BlockLike) -> Values:
    """Return the dense inverse of [[E, F], [G, H]], by eliminating H, which must be invertible.

    With the Schur complement S = E − F H⁻¹ G, the inverse is::

        [[S⁻¹,         −S⁻¹ F H⁻¹            ],
         [−H⁻¹ G S⁻¹,  H⁻¹ + H⁻¹ G S⁻¹ F H⁻¹]]

    Parameters
    ----------
    E, F, G, H : array_like or sparse matrix
        Of shapes (n, n), (n, k), (k, n) and (k, k). They need no symmetry.

    Returns
    -------
    numpy.ndarray
        Of shape (n + k, n + k).

    Raises
    ------
    numpy.linalg.LinAlgError
        If H or the whole matrix is singular.

    Examples
    --------
    >>> import sparseggm as sg
    >>> sg.linalg.block_inverse([[1]], [[2]], [[1]], [[4]])
    array([[ 2. , -1. ],
           [-0.5,  0.5]])
    """
    E, F, G, H = _checked(E, F, G, H)
    n, k = F.shape
    memory.require(32 * (n + k) ** 2, f"The dense inverse of a {n + k:,} × {n + k:,} matrix")

    def product(x: Values) -> Values:
        return np.concatenate([E @ x[:n] + F @ x[n:], G @ x[:n] + H @ x[n:]])

    with suppress(LinAlgError), np.errstate(all="ignore"):
        if _undoes(X := _by_blocks(E, F, G, H), product):
            return X
    _inverse(H, "H")
    whole = np.block([[dense(E), dense(F)], [dense(G), dense(H)]])
    return dense(_inverse(whole, "[[E, F], [G, H]], like its Schur complement E − F H⁻¹ G,"))


def inversion_lemma(E: BlockLike, F: BlockLike, G: BlockLike, H: BlockLike) -> Values:
    """Return the dense (E − F H⁻¹ G)⁻¹, as E⁻¹ + E⁻¹ F (H − G E⁻¹ F)⁻¹ G E⁻¹.

    This is the Woodbury identity. It pays when E is diagonal or sparse and H is small.

    Parameters
    ----------
    E, F, G, H : array_like or sparse matrix
        Of shapes (n, n), (n, k), (k, n) and (k, k). They need no symmetry.

    Returns
    -------
    numpy.ndarray
        Of shape (n, n).

    Raises
    ------
    numpy.linalg.LinAlgError
        If E, H or E − F H⁻¹ G is singular.

    References
    ----------
    .. [1] W. W. Hager, "Updating the inverse of a matrix", SIAM Review 31, 1989.

    Examples
    --------
    >>> import sparseggm as sg
    >>> sg.linalg.inversion_lemma([[1, 0], [0, 1]], [[1], [1]], [[1, 1]], [[4]])
    array([[1.5, 0.5],
           [0.5, 1.5]])
    """
    E, F, G, H = _checked(E, F, G, H)
    n, k = F.shape
    memory.require(32 * (n * n + k * k), f"The dense inverse of a {n:,} × {n:,} matrix")
    H_inverse = _inverse(H, "H")

    def terms(x: Values) -> Values:
        return abs(E) @ x + abs(F) @ (abs(H_inverse) @ (abs(G) @ x))

    with suppress(LinAlgError), np.errstate(all="ignore"):
        E_inverse = _unchecked_inverse(E)
        left, right = dense(E_inverse @ F), dense(G @ E_inverse)
        X = left @ (_unchecked_inverse(H - G @ left) @ right)
        _add(X, E_inverse)
        if _undoes(X, lambda x: E @ x - F @ (H_inverse @ (G @ x))):
            return X
    _inverse(E, "E")
    return dense(_inverse(dense(E) - dense(F @ (H_inverse @ G)), "E − F H⁻¹ G", terms))


def _by_blocks(E: Rows, F: Rows, G: Rows, H: Rows) -> Values:
    """Apply the formula of `block_inverse`, with no pivoting and no checks."""
    n, k = F.shape
    H_inverse = _unchecked_inverse(H)
    left, right = dense(H_inverse @ G), dense(F @ H_inverse)
    X = np.empty((n + k, n + k))
    X[:n, :n] = dense(_unchecked_inverse(E - F @ left))
    np.matmul(X[:n, :n], -right, out=X[:n, n:])
    np.matmul(-left, X[:n], out=X[n:])
    _add(X[n:, n:], H_inverse)
    return X


def _unchecked_inverse(A: Rows) -> Rows:
    if A.shape[0] <= LEAF:
        return np.linalg.inv(dense(A))
    if sparse.issparse(A) or _is_diagonal(A):
        return _inverse(A, "A block")
    half = len(A) // 2
    return _by_blocks(A[:half, :half], A[:half, half:], A[half:, :half], A[half:, half:])


def through(F: Rows, H: Rows, G: Rows) -> Rows:
    """Return F H⁻¹ G for the block H that is eliminated. All are sparse, or all are dense."""
    name = "The block to eliminate"
    if isinstance(H, np.ndarray):
        return F @ (_inverse(H, name) @ G)
    return _through_sparse(F, H, G, name)


def _through_sparse(
    F: sparse.csr_array, H: sparse.csr_array, G: sparse.csr_array, name: str
) -> sparse.csr_array:
    from scipy.sparse.csgraph import connected_components

    solve = _sparse_solver(H, name)
    used = np.unique(G.indices)
    count, piece = connected_components(H, directed=False)
    sizes = np.bincount(piece).astype(np.int32)
    # The pieces of H share their solves, which may be far fewer than one for each column of G.
    if count > 1 and sizes.max() < len(used) and memory.fits(64.0 * len(piece) * sizes.max()):
        return _product(F, _product(_inverse_by_pieces(solve, piece, sizes), G))
    G = G.tocsc()
    batches = np.array_split(used, 1 + len(used) * H.shape[0] // BATCH_ENTRIES)
    reached = int(np.count_nonzero(np.diff(F.indptr)))
    memory.require(24 * len(used) * reached, "The Schur complement")
    pieces = [F @ sparse.csr_array(solve(G[:, batch].toarray())) for batch in batches]
    return sparse.hstack(pieces, "csr") @ sparse.eye_array(G.shape[1], format="csr")[used]


def _inverse_by_pieces(solve: Product, piece: Indices, sizes: Indices) -> Rows:
    """Return a block-diagonal inverse. Solve k gives the k-th column of every block."""
    order, starts = np.argsort(piece, kind="stable"), sizes.cumsum() - sizes
    turn = np.argsort(order) - starts[piece]
    X = solve(1.0 * (turn[:, None] == np.arange(sizes.max())))
    rows, k = X.nonzero()
    return sparse.csr_array((X[rows, k], (rows, order[starts[piece[rows]] + k])), (len(X),) * 2)


def _product(A: Rows, B: Rows) -> Rows:
    require_product(A, B, 24, "The Schur complement")
    return A @ B


def _checked(*given: BlockLike) -> list[Rows]:
    blocks = [as_block(block, name) for block, name in zip(given, "EFGH", strict=True)]
    n, k = blocks[0].shape[0], blocks[3].shape[0]
    for block, name, shape in zip(blocks, "EFGH", [(n, n), (n, k), (k, n), (k, k)], strict=True):
        if block.shape != shape:
            raise ValueError(
                f"{name} has shape {block.shape}, but must have shape {shape}: the blocks "
                "must fit together as [[E, F], [G, H]], with E and H square."
            )
    return blocks


def as_block(given: BlockLike, name: str) -> Rows:
    """Check a user's matrix, and return it as a 2-D array or a copy in compressed rows."""
    if sparse.issparse(given):
        block = real_rows(given, name)
        values = block.data
    else:
        values = block = real_array(given, name)
        block = block.reshape(1, 1) if block.ndim == 0 else block
    if block.ndim != 2:
        raise ValueError(f"{name} must be a matrix, but has shape {block.shape}.")
    if not np.isfinite(values).all():
        raise ValueError(f"{name} must be finite, but holds NaN or infinity.")
    return block


def _inverse(A: Rows, name: str, terms: Product | None = None) -> Rows:
    """Return A⁻¹, sparse if A is large and diagonal. `terms` stands in for |A| if A is a sum."""
    with suppress(LinAlgError):
        if A.shape[0] > LEAF and _is_diagonal(A):
            X = sparse.diags_array(1 / A.diagonal(), format="csr")
        elif A.shape[0] > LEAF and sparse.issparse(A):
            X = _sparse_solver(A, name)(np.eye(A.shape[0]))
        else:  # not SciPy's LAPACK, whose idle threads would spin against NumPy's products
            with threads.safe_blas(A.shape[0]):
                X = np.linalg.inv(dense(A))
        if _sensitivity(X, terms or abs(A).__matmul__) * SINGULAR_BLOCK < 1:
            return X
    raise LinAlgError(f"{name} is singular, or too close to singular to invert.")


def _is_diagonal(A: Rows) -> bool:
    """Say whether A has its whole diagonal and nothing else."""
    if not isinstance(A, np.ndarray):
        return A.nnz == A.shape[0] and bool(A.diagonal().all())
    return not A[0, 1:].any() and bool(A.diagonal().all() and np.count_nonzero(A) == len(A))


def _sparse_solver(A: sparse.csr_array, name: str) -> Product:
    from scipy.sparse.linalg import splu

    with suppress(RuntimeError), np.errstate(all="ignore"):  # raised if a pivot is exactly zero
        solve = splu(A.tocsc()).solve
        x, growth = np.random.default_rng(0).uniform(-1, 1, A.shape[0]), 1.0
        for _ in range(3):  # as in `_sensitivity`, with A⁻¹ for |A⁻¹|
            x = solve(abs(A) @ abs(x / growth) * np.sign(x))
            growth = abs(x).max(initial=0)
        if growth * SINGULAR_BLOCK < 1:
            return solve
    raise LinAlgError(f"{name} is singular, or too close to singular to invert.")


def _sensitivity(X: Rows, terms: Product) -> float:
    """Estimate the spectral radius of |A⁻¹||A|: the condition number under the best scaling."""
    size, x, growth = abs(X), np.ones(X.shape[0]), 1.0
    with np.errstate(all="ignore"):
        for _ in range(3):  # the first steps absorb the scaling
            x = size @ terms(x / growth)
            growth = x.max(initial=0)
    return float(growth)


def _undoes(X: Values, product: Product) -> bool:
    x = np.sin(np.arange(1.0, len(X) + 1) ** 2)  # as good as random, and quicker to set up
    return bool((np.abs(X @ product(x) - x) <= ACCURATE).all())


def _add(X: Values, inverse: Rows) -> None:
    if sparse.issparse(inverse):
        X[np.diag_indices_from(X)] += inverse.diagonal()
    else:
        X += inverse
