"""Files that give values to nodes: observations and potentials."""

import sys
from io import BytesIO
from typing import NamedTuple

import numpy as np

from sparseggm import memory
from sparseggm.io import matrix_market
from sparseggm.io.names import Names, plain_integers
from sparseggm.io.source import DAMAGE, ZIP_MAGIC, PathLike, Source, quote
from sparseggm.io.tables.headings import Headings
from sparseggm.io.tables.numbers import is_number, read_numbers
from sparseggm.labels import Labels

NPY_MAGIC, XLS_MAGIC = b"\x93NUMPY", b"\xd0\xcf\x11\xe0"


class Layout(NamedTuple):
    """What the user says about a table. None leaves it to the file."""

    node_column: str | None = None
    value_column: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"


class Entries(NamedTuple):
    """A file's nodes, its values (NaN if missing), and their lines (0 if it has none)."""

    indices: np.ndarray
    values: np.ndarray
    lines: np.ndarray


def read_observations(path: PathLike, nodes: Labels, layout: Layout) -> tuple[Labels, np.ndarray]:
    """Return the observed nodes, which may repeat, and their values."""
    source = open_table(path, layout.encoding)
    indices, values, _ = _read(source, nodes, layout)
    seen = ~np.isnan(values)
    if not seen.any():
        raise source.error("the table holds no values.")
    return nodes.take(indices[seen]), values[seen]


def read_potential(path: PathLike, nodes: Labels, layout: Layout) -> np.ndarray:
    """Return one value for each node."""
    source = open_table(path, layout.encoding)
    indices, values, lines = _read(source, nodes, layout)
    counts = np.bincount(indices, minlength=len(nodes))
    for node in np.flatnonzero(counts > 1)[:1]:
        first, second = lines[indices == node][:2]
        raise source.error(f"node {nodes[node]!r} has a potential on line {first} too.", second)
    h = np.full(len(nodes), np.nan)
    h[indices] = values
    for node in np.flatnonzero(np.isnan(h))[:1]:
        raise source.error(
            f"the potential of node {nodes[node]!r} is missing. Every node needs one, even if 0.",
            lines[indices == node].max(initial=0),
        )
    return h


def open_table(path: PathLike, encoding: str) -> Source:
    """Read a file, or standard input if the name is "-"."""
    if path == "-":
        source = Source("standard input", encoding, sys.stdin.buffer.read())
    else:
        source = Source(path, encoding)
    if source.data.startswith((ZIP_MAGIC, XLS_MAGIC)):
        raise source.error("this is a workbook or an archive. Save the sheet as CSV in UTF-8.")
    return source


@memory.collection_paused()
def _read(source: Source, nodes: Labels, layout: Layout) -> Entries:
    if source.data.startswith(NPY_MAGIC):
        with source.blamed(*DAMAGE, TypeError):
            array = np.load(BytesIO(source.data), allow_pickle=False)
    elif matrix_market.is_matrix_market(source):
        header = matrix_market.read_header(source)
        if sorted(header.shape) != sorted([1, len(nodes)]):
            raise source.error(
                f"expected a vector of {len(nodes)} values, but the shape is {header.shape}.",
                header.line,
            )
        array = matrix_market.read_matrix(source, header).toarray().ravel()
    else:
        table = Headings(source, Names(nodes), layout.node_column, layout.value_column)
        return (_by_position if table.is_one_column() else _by_name)(table, layout.decimal)
    with source.blamed():
        values = nodes.align(array, "The array", missing=True)
    return Entries(np.arange(len(nodes)), values, np.zeros(len(nodes), int))


def _by_position(table: Headings, decimal: str | None) -> Entries:
    body, n = table.body, len(table.names.nodes)
    values, (first, *cells) = read_numbers(body, 0, decimal), body.column(0)
    # A program that writes 10.0 would write this value as 0.0.
    if first == "0" and (len(cells) == n or any(cell.endswith(".0") for cell in cells)):
        raise body.source.error(
            "this 0 may be a value, or pandas' name for an unnamed column. Put the header 'value' "
            "in its place, or above it.",
            body.lines[0],
        )
    if len(body) != n:
        raise body.source.error(
            f"a single column needs a value for each of the {n} nodes, but this has {len(body)}. "
            "Write NA where one is missing, or add a column of nodes.",
            body.lines[-1],
        )
    return Entries(np.arange(n), values, body.lines)


def _by_name(table: Headings, decimal: str | None) -> Entries:
    body, (node, value) = table.body, table.columns()
    indices = table.names.find_plain(texts := body.column(node))
    n = len(table.names.nodes)
    # With a row for each node, "2,5" is either node 2's value or two and a half.
    if not table.header and body.delimiter == "," and len(body) == n:
        doubtful = table.above or indices.min() < 0 or np.bincount(indices).max() > 1
        if doubtful and all(map(is_number, top := [",".join(row.cells) for row in body.top()])):
            raise body.source.error(
                f"{quote(top[0])} may be a node and its value, or one number with a decimal "
                "comma. Add the header 'node,value', or use decimal points.",
                body.lines[0],
            )
    values = read_numbers(body, value, decimal)
    # R names rows by their numbers, from 1, unless they have names of their own.
    rows = plain_integers(texts) if table.has_r_row_names(node) else None
    if rows is not None and 1 <= rows.min() <= rows.max() <= n and (indices != rows - 1).any():
        if indices.min() >= 0 or not np.array_equal(rows, 1 + np.arange(n)):
            raise body.source.error(
                f"{quote(texts[0])} may be a node or R's number for a row. Head this column "
                f"'node', or write a value for each of the {n} nodes with row.names=FALSE.",
                body.lines[0],
            )
        indices = rows - 1
    for k in np.flatnonzero(indices < 0).tolist():
        try:
            indices[k] = table.names.index(texts[k])
        except (KeyError, ValueError) as error:
            raise body.source.error(str(error), body.lines[k]) from None
    return Entries(indices, values, body.lines)
