"""Independent models side by side, and the design matrices that observe their sums."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import accumulate
from typing import Any

import numpy as np
import scipy.sparse as sp

from sparseggm.errors import UnknownNodeError
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.equations.basis import Basis
from sparseggm.linalg.equations.rows import Rows, sparse, stacked, unit_rows
from sparseggm.linalg.matrix import Symmetric, check_size
from sparseggm.models.arrays import as_rows, row_labels
from sparseggm.models.distribution import Distribution
from sparseggm.models.information.form import as_model, potential_of
from sparseggm.models.information.potential import Potential
from sparseggm.models.information.precision import Determinant, Options, Precision
from sparseggm.models.labels import JoinedLabels, Labels, Node, is_one
from sparseggm.models.labels.forms import collect, listed_rows, plain
from sparseggm.models.labels.matching import match_rows, moves, unlabelled_beside
from sparseggm.models.values import ROW_LABELS, Axis, axes_of


def join(models: Mapping[Node, Distribution]) -> Any:
    """Return the joint law of independent models. Its nodes are the pairs (name, label).

    Flat directions and constraints carry over. The result is a GraphicalModel, or a constrained
    model if any block is one.

    >>> from sparseggm import GraphicalModel
    >>> slope = GraphicalModel([[1]], nodes=["slope"])
    >>> joined = join({"beta": slope, "u": GraphicalModel(np.eye(2), nodes=["x", "y"])})
    >>> joined.nodes
    [('beta', 'slope'), ('u', 'x'), ('u', 'y')]
    >>> joined.design({"beta": [[0.5], [2.0]], "u": ["y", "x"]}).toarray()
    array([[0.5, 0. , 1. ],
           [2. , 1. , 0. ]])
    """
    if not isinstance(models, Mapping):
        raise TypeError('join takes a mapping from names to models, as in {"beta": b, "u": u}.')
    if not models:
        raise ValueError("join needs at least one model.")
    potentials = [potential_of(model, f"Block {name!r}") for name, model in models.items()]
    parts = [potential.precision for potential in potentials]
    nodes = JoinedLabels(zip(models, (part.nodes for part in parts), strict=True))
    backends = [part.options.backend for part in parts if part.options.backend != "native"]
    known = any(part.determinant for part in parts)
    precision = Precision(
        Symmetric(*_block_diagonal([part.J for part in parts], nodes)),
        nodes,
        Options("auto", *backends[:1]),
        _stacked_bases([part.flat for part in parts], nodes),
        _stacked([part.G for part in parts], nodes),
        _stacked([part.constraints for part in parts], nodes),
        Determinant(0.0, [(1, part) for part in parts]) if known else None,
    )
    h = None
    if any(potential.h is not None for potential in potentials):
        h = np.concatenate([potential.sparse_h for potential in potentials])
    y = np.concatenate([potential.y for potential in potentials])
    b = np.concatenate([potential.b for potential in potentials])
    return as_model(Potential(precision, h, y, b))


def design(nodes: Labels, terms: Mapping[Node, Any]) -> sp.csr_array:
    """Return the H of `InformationForm.design`."""
    if not isinstance(nodes, JoinedLabels):
        raise ValueError("design needs a model that sg.join made, with all of its nodes.")
    if not isinstance(terms, Mapping) or not terms:
        raise ValueError("design takes a mapping from the names of blocks to their terms.")
    for name in terms:
        if name not in nodes.names:
            raise UnknownNodeError(f"No block is named {name!r}. They are {nodes.names!r}.", name)
    blocks = {name: _term(name, term, nodes.blocks[name]) for name, term in terms.items()}
    index = _match_terms(blocks, terms, nodes)
    counts = {name: block.shape[0] for name, block in blocks.items()}
    if len(set(counts.values())) > 1:
        raise ValueError(f"The terms must have the same number of rows, but have {counts}.")
    rows = max(counts.values())
    columns = [
        blocks[name] if name in blocks else sp.csr_array((rows, len(labels)))
        for name, labels in nodes.blocks.items()
    ]
    H = sparse(stacked(columns, axis=1))
    if index is not None:
        setattr(H, ROW_LABELS, index)
    return H


def _match_terms(
    blocks: dict[Node, Rows], terms: Mapping[Node, Any], nodes: JoinedLabels
) -> Axis | None:
    """Put the rows of each block in the order of the first labelled term, and return its labels."""
    if not any(map(axes_of, terms.values())):
        return None
    titles = {name: f"The term for {name!r}" for name in terms}
    axes = {
        name: row_labels(term, nodes.blocks[name], titles[name]) or listed_rows(term)
        for name, term in terms.items()
    }
    labelled = {name: axis for name, axis in axes.items() if axis is not None}
    if not labelled:
        return None
    first = min(labelled, key=lambda name: labelled[name].is_default)
    for name, axis in labelled.items():
        order = match_rows(axis, axes[first], titles[name], f"the term for {first!r}")
        if order is None or len(axis) != len(order) or not moves(order):
            continue  # the caller refuses terms of unequal length
        for other in terms:
            if other not in labelled or labelled[other].is_default:
                raise unlabelled_beside(titles[other], f"the term for {name!r}")
        blocks[name] = blocks[name][order]
    return axes[first]


def _term(name: Node, term: Any, labels: Labels) -> Rows:
    title = f"The term for {name!r}"
    if is_one(term):
        raise ValueError(f"{title} must have a row per observation, but is {term!r}.")
    if hasattr(term, "shape"):
        coefficients = len(term.shape) != 1
    else:  # a tuple within a list is a label, not a row
        term = list(term)
        coefficients = len(term) > 0 and not is_one(term[0])
    if coefficients:
        return as_rows(term, labels, title)[0]
    wanted = collect(term)
    indices = labels.find_all(wanted)
    if indices.min(initial=0) < 0:
        label = plain(wanted[indices.argmin()])
        raise UnknownNodeError(
            f"{title} has {label!r} in row {indices.argmin()}, which is not one of that block's "
            f"nodes {labels!r}. A 1-D term lists labels; pass coefficients as a 2-D array.",
            label,
        )
    return unit_rows(indices, len(labels))


def _block_diagonal(blocks: list[Any], nodes: JoinedLabels) -> tuple[Indices, Indices, Values]:
    """Return the compressed rows of each block over its own nodes. A block may be None."""
    present = [(B, start) for B, start in zip(blocks, nodes.starts, strict=False) if B is not None]
    ends = list(accumulate((len(B.data) for B, _ in present), initial=0))
    check_size(len(nodes), ends[-1])
    indptr = [B.indptr[:-1] + end for (B, _), end in zip(present, ends, strict=False)]
    return (
        np.concatenate([*indptr, ends[-1:]], dtype=np.int32),
        np.concatenate([B.indices + int(start) for B, start in present], dtype=np.int32),
        np.concatenate([B.data for B, _ in present]),
    )


def _stacked(blocks: list[Rows | None], nodes: JoinedLabels) -> sp.csr_array | None:
    """The same as a matrix, or None if all blocks are None."""
    if all(B is None for B in blocks):
        return None
    indptr, indices, data = _block_diagonal(
        [None if B is None else sparse(B) for B in blocks], nodes
    )
    return sp.csr_array((data, indices, indptr), shape=(len(indptr) - 1, len(nodes)))


def _stacked_bases(bases: list[Basis | None], nodes: JoinedLabels) -> Basis | None:
    pivots = [
        basis.pivots + start for basis, start in zip(bases, nodes.starts, strict=False) if basis
    ]
    if not pivots:
        return None
    return Basis(_stacked([basis and basis.rows for basis in bases], nodes), np.concatenate(pivots))
