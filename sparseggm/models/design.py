"""The design matrices that observe sums over the blocks of a joined model."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import scipy.sparse as sp

from sparseggm.errors import UnknownNodeError
from sparseggm.labels import JoinedLabels, Labels, Node, is_one
from sparseggm.labels.arrays import MatrixLike, as_rows, row_labels
from sparseggm.labels.composite import Name
from sparseggm.labels.forms import collect, listed_rows, plain
from sparseggm.labels.matching import match_rows, moves, refuse_unlabelled
from sparseggm.labels.values import Axis, axes_of, remember_rows
from sparseggm.linalg.equations.rows import Rows, sparse, stacked, unit_rows

Term: TypeAlias = MatrixLike | Iterable[Node]  # coefficients, or a label for each row


def design(nodes: Labels, terms: Mapping[Name, Term]) -> sp.csr_array:
    """Return the H of `InformationModel.design`."""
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
    remember_rows(H, index)
    return H


def _match_terms(
    blocks: dict[Name, Rows], terms: Mapping[Name, Any], nodes: JoinedLabels
) -> Axis | None:
    """Put the rows of each block in the order of the first labelled term, and return its labels."""
    axes = {name: _rows(term, nodes.blocks[name], _title(name)) for name, term in terms.items()}
    labelled = {name: axis for name, axis in axes.items() if axis is not None}
    if not labelled:
        return None
    first = min(labelled, key=lambda name: _doubts(labelled[name]))
    orders = {
        name: match_rows(axis, axes[first], _title(name), _title(first))
        for name, axis in labelled.items()
    }
    plain_terms = [name for name in terms if orders.get(name) is None or labelled[name].is_default]
    for name, order in orders.items():
        if order is None or len(order) != len(labelled[name]) or not moves(order):
            continue  # the caller refuses terms of unequal length
        for other in plain_terms:
            refuse_unlabelled(_title(other), _title(name), order)
        blocks[name] = blocks[name][order]
    return axes[first]


def _rows(term: Any, labels: Labels, title: str) -> Axis | None:
    """Return the labels of a term's rows. A pandas Index may be its table's own."""
    if hasattr(type(term), "get_indexer"):
        return Axis(term, tentative=True)
    return (row_labels(term, labels, title) or listed_rows(term)) if axes_of(term) else None


def _doubts(rows: Axis) -> tuple[bool, ...]:
    """Rank labels as the rows of H: `table.index` comes before `table.index.month`."""
    return rows.is_default, rows.tentative, rows.tentative and not rows.is_unique


def _title(name: Node) -> str:
    """Name a term in a way that can begin a sentence or continue one."""
    return f"terms[{name!r}]"


def _term(name: Node, term: Any, labels: Labels) -> Rows:
    title = _title(name)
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
