"""Independent information forms side by side."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import scipy.sparse as sp

from sparseggm.labels import JoinedLabels
from sparseggm.laws.information.canonical import CanonicalForm
from sparseggm.linalg.analysis import Backend
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.equations.basis import Basis
from sparseggm.linalg.equations.rows import Rows, no_rows, sparse
from sparseggm.linalg.matrix import Symmetric, check_size
from sparseggm.linalg.precision import Determinant, Precision
from sparseggm.linalg.structure import Structure
from sparseggm.linalg.terms import Terms, concatenate


def side_by_side(forms: Sequence[CanonicalForm], nodes: JoinedLabels) -> CanonicalForm:
    """Return the form with a diagonal block for each of these."""
    parts, sizes = [form.precision for form in forms], [len(form.nodes) for form in forms]
    structures = [part.structure for part in parts]
    starts = list(accumulate(sizes, initial=0))
    J = Symmetric(*_block_diagonal([(p.J, start) for p, start in zip(parts, starts, strict=False)]))
    bases = [structure.sparse_null_space for structure in structures]
    pivots = [basis.pivots + start for basis, start in zip(bases, starts, strict=False)]
    has_zeros = any(each.zeros is not None for each in structures)
    structure = Structure(
        J.pattern,
        "auto",
        Basis(_stacked([basis.rows for basis in bases], starts), np.concatenate(pivots)),
        _stacked([structure.A for structure in structures], starts),
        _stacked([structure.G for structure in structures], starts),
        zeros=sp.block_diag([each.stored() for each in structures], "csr") if has_zeros else None,
    )
    terms = Terms.side_by_side([form.terms for form in forms], sizes)
    known = any(part.determinant for part in parts)
    precision = Precision(
        J,
        structure,
        terms,
        nodes.label,
        shared_backend(parts),
        np.concatenate([part.noise for part in parts]),
        Determinant(0.0, [(1, part) for part in parts]) if known else None,
    )
    h = concatenate([form.h for form in forms], sizes)
    y, b = np.concatenate([form.y for form in forms]), np.concatenate([form.b for form in forms])
    solved = all(form.centre is not None or form.is_centred for form in forms)
    centre = concatenate([form.centre for form in forms], sizes) if solved else None
    return CanonicalForm(precision, nodes, terms, h, y, b, centre)


def shared_backend(parts: Sequence[Precision]) -> Backend:
    """Return the first backend that a part has asked for."""
    return next((part.backend for part in parts if part.backend != "native"), "native")


def _block_diagonal(
    blocks: list[tuple[Symmetric | sp.csr_array, int]],
) -> tuple[Indices, Indices, Values]:
    """Return the compressed rows of each block, with its columns from its own start."""
    ends = list(accumulate((len(B.data) for B, _ in blocks), initial=0))
    check_size(sum(len(B.indptr) - 1 for B, _ in blocks), ends[-1])
    indptr = [B.indptr[:-1] + end for (B, _), end in zip(blocks, ends, strict=False)]
    return (
        np.concatenate([*indptr, ends[-1:]], dtype=np.int32),
        np.concatenate([B.indices + start for B, start in blocks], dtype=np.int32),
        np.concatenate([B.data for B, _ in blocks]),
    )


def _stacked(blocks: list[Rows], starts: list[int]) -> Rows:
    """The same as a matrix. The last of `starts` is its width."""
    present = [(sparse(B), at) for B, at in zip(blocks, starts, strict=False) if B.shape[0]]
    if not present:
        return no_rows(starts[-1])
    indptr, indices, data = _block_diagonal(present)
    return sp.csr_array((data, indices, indptr), shape=(len(indptr) - 1, starts[-1]))
