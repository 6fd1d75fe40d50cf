"""The design matrices that observe sums over the blocks of a joined model."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import NamedTuple, TypeAlias, cast

import numpy as np
import scipy.sparse as sp

from sparseggm.errors import UnknownNodeError
from sparseggm.labels import JoinedLabels, Labels, Node, ProductLabels, is_one
from sparseggm.labels.arrays import MatrixLike, as_rows, per_row, row_labels
from sparseggm.labels.composite import Name
from sparseggm.labels.forms import collect, plain
from sparseggm.labels.matching import match_rows, moves, refuse_unlabelled
from sparseggm.labels.values import (
    Axis,
    Container,
    Data,
    first_axis,
    remember_rows,
    shape_of,
)
from sparseggm.linalg.arrays import Integers, Values
from sparseggm.linalg.equations.rows import Rows, dense, sparse, stacked, unit_rows

# A number, coefficients, a label for each row, or labels and their coefficients.
Term: TypeAlias = MatrixLike | Iterable[Node] | tuple[Iterable[Node], Data]
_Entries: TypeAlias = "np.ndarray | sp.csr_array"


class _Table(NamedTuple):
    """Part of a term: for each row, a node's index or some coefficients."""

    title: str
    values: _Entries
    rows: Axis | None


def design(nodes: Labels, terms: Mapping[Name, Term]) -> sp.csr_array:
    """Return the H of `InformationModel.design`."""
    if not isinstance(nodes, JoinedLabels):
        raise ValueError("design needs a model that sg.join made, with all of its nodes.")
    if not isinstance(terms, Mapping) or not terms:
        raise ValueError("design takes a mapping from the names of blocks to their terms.")
    parts: dict[Node, list[_Table]] = {
        name: _read(term, nodes.block(name), f"terms[{name!r}]") for name, term in terms.items()
    }
    if not (tables := [table for part in parts.values() for table in part]):
        raise ValueError(
            "Every term is a number, so none says how many rows there are. Pass one as a column, "
            "such as np.ones((rows, 1))."
        )
    matched, index = _in_one_order(tables)
    counts = {title: values.shape[0] for title, values in matched.items()}
    if len(set(counts.values())) > 1:
        listed = ", ".join(f"{title} has {count}" for title, count in counts.items())
        raise ValueError(f"The terms must have the same number of rows, but {listed}.")
    count = max(counts.values())
    blocks: dict[Node, Rows] = {}
    for name, term in terms.items():
        match [matched[table.title] for table in parts[name]]:
            case []:
                blocks[name] = per_row(cast(float, term), count, f"terms[{name!r}]")[:, None]
            case [ids] if ids.ndim == 1:
                blocks[name] = unit_rows(ids, len(nodes.blocks[name]))
            case [X]:
                blocks[name] = X
            case [ids, X]:
                blocks[name] = _at_labels(ids, dense(X), len(nodes.blocks[name]))
    columns = [
        blocks[name] if name in blocks else sp.csr_array((count, len(labels)))
        for name, labels in nodes.blocks.items()
    ]
    H = sparse(stacked(columns, axis=1))
    remember_rows(H, index)
    return H


def _read(term: Container, labels: Labels, title: str) -> list[_Table]:
    """Return a term's tables. A number has none."""
    if isinstance(term, tuple) and len(term) == 2 and not any(map(_is_single, term)):
        return _labels_and_coefficients(*term, labels, title)
    if isinstance(term, Real) or getattr(term, "shape", None) == ():
        if len(labels) != 1:
            raise ValueError(
                f"{title} is a number, which is the coefficient of a block with one node, but this "
                f"block has {len(labels):,}. Pass a label or a row of coefficients per observation."
            )
        return []
    if is_one(term):
        raise ValueError(f"{title} must have a row per observation, but is {term!r}.")
    if hasattr(term, "shape"):
        coefficients = len(term.shape) != 1
    else:  # a tuple within a list is a label, not a row
        term = list(term)
        coefficients = len(term) > 0 and not is_one(term[0])
    if coefficients:
        return [_coefficients(term, labels, title)]
    return [_ids(term, labels, title, "A 1-D term lists labels; pass coefficients as a 2-D array.")]


def _is_single(part: object) -> bool:
    return is_one(part) and not isinstance(part, tuple)


def _labels_and_coefficients(ids: Container, X: Data, labels: Labels, title: str) -> list[_Table]:
    """Read (ids, X). An id names a vector, with a column of X for each entry, or else one node."""
    first, second, shape = f"{title}[0]", f"{title}[1]", shape_of(X)
    remedy = "In (ids, X), a 1-D X weighs single nodes, and a 2-D X the vectors of iid or kron."
    if isinstance(labels, ProductLabels) and (len(shape) == 2 or len(labels.second) == 1):
        if len(shape) == 2:
            return [_ids(ids, labels.first, first, remedy), _coefficients(X, labels.second, second)]
        labels = labels.first
    if len(shape) == 0 or shape[1:] not in ((), (1,)):
        raise ValueError(f"{second} has shape {shape}, but needs one value per row. {remedy}")
    rows, column = first_axis(X), np.asanyarray(X).reshape(-1)
    column = per_row(column, len(column), second, rows)[:, None]
    return [_ids(ids, labels, first, remedy), _Table(second, column, rows)]


def _coefficients(term: MatrixLike, labels: Labels, title: str) -> _Table:
    return _Table(title, as_rows(term, labels, title)[0], row_labels(term, labels, title))


def _ids(term: Container, labels: Labels, title: str, remedy: str) -> _Table:
    """Find a label for each row. A pandas Index of them may be its table's own."""
    # With pandas' help, each distinct label is looked up once. A MultiIndex is quicker as it is.
    if hasattr(type(term), "factorize") and not hasattr(type(term), "levels"):
        codes, distinct = term.factorize(use_na_sentinel=False)
    else:
        codes, distinct = slice(None), term
    found = labels.find_all(listed := collect(distinct))
    if (indices := found[codes]).min(initial=0) < 0:
        label = plain(listed[found.argmin()])  # the distinct labels are in order of appearance
        raise UnknownNodeError(
            f"{title} has {label!r} in row {indices.argmin()}, which is not one of that block's "
            f"nodes {labels!r}. {remedy}",
            label,
        )
    is_index = hasattr(type(term), "get_indexer")
    return _Table(title, indices, Axis(term, tentative=True) if is_index else first_axis(term))


def _at_labels(ids: Integers, X: Values, n: int) -> sp.csr_array:
    """Return each row of X in the columns of its id's vector."""
    width = X.shape[1]
    indices = ids.astype(np.int32)[:, None] * width + np.arange(width, dtype=np.int32)
    indptr = np.arange(len(X) + 1, dtype=np.int32 if X.size < 2**31 else np.int64) * width
    rows = sp.csr_array((X.ravel(), indices.ravel(), indptr), (len(X), n))
    rows.eliminate_zeros()
    return rows


def _in_one_order(tables: list[_Table]) -> tuple[dict[str, _Entries], Axis | None]:
    """Put each table's rows in the order of the first that is labelled, and return its labels."""
    matched = {table.title: table.values for table in tables}
    labelled = {table.title: table.rows for table in tables if table.rows is not None}
    if not labelled:
        return matched, None
    first = min(labelled, key=lambda title: _doubts(labelled[title]))
    orders = {
        title: match_rows(axis, labelled[first], title, first) for title, axis in labelled.items()
    }
    plain_terms = [
        each for each in matched if orders.get(each) is None or labelled[each].is_default
    ]
    for title, order in orders.items():
        if order is None or len(order) != len(labelled[title]) or not moves(order):
            continue  # the caller refuses terms of unequal length
        for other in plain_terms:
            refuse_unlabelled(other, title, order)
        matched[title] = matched[title][order]
    return matched, labelled[first]


def _doubts(rows: Axis) -> tuple[bool, ...]:
    """Rank labels as the rows of H: `table.index` comes before `table.index.month`."""
    return rows.is_default, rows.tentative, rows.tentative and not rows.is_unique
