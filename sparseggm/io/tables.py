"""Files that give values to nodes: observations and potentials."""

import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from io import BytesIO
from typing import NamedTuple

import numpy as np

from sparseggm.io import matrix_market
from sparseggm.io.cells import SEPARATORS, Cells, Row, split_cells
from sparseggm.io.long_tables import ID, NUMBER, WORD, first_lines, is_long, scan_rows
from sparseggm.io.names import Names
from sparseggm.io.numbers import MISSING, decimal_mark, is_number, read_numbers
from sparseggm.io.source import DAMAGE, ZIP_MAGIC, FileError, PathLike, Source, quote
from sparseggm.models.labels import Labels

NODE_HEADINGS = ("node", "id", "label", "name")
NUMERIC_NAME = re.compile(rf"{ID}|\({ID}(?:, ?{ID})+\)")
NPY_MAGIC, XLS_MAGIC = b"\x93NUMPY", b"\xd0\xcf\x11\xe0"


class Layout(NamedTuple):
    """What the user says about a table. None leaves it to the file."""

    node_column: str | None = None
    value_column: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"


def read_observations(path: PathLike, nodes: Labels, layout: Layout) -> tuple[Labels, np.ndarray]:
    """Return the observed nodes, which may repeat, and their values."""
    source = _source(path, layout.encoding)
    indices, values, _ = _read(source, nodes, layout)
    seen = ~np.isnan(values)
    if not seen.any():
        raise source.error("the table holds no values.")
    return nodes.take(indices[seen]), values[seen]


def read_potential(path: PathLike, nodes: Labels, layout: Layout) -> np.ndarray:
    """Return one value for each node."""
    source = _source(path, layout.encoding)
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


def _source(path: PathLike, encoding: str) -> Source:
    if path == "-":
        return Source("standard input", encoding, sys.stdin.buffer.read())
    return Source(path, encoding)


def _read(source: Source, nodes: Labels, layout: Layout) -> tuple[np.ndarray, ...]:
    """Return node indices, values (NaN if missing) and line numbers (0 if there are none)."""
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
    elif source.data.startswith((ZIP_MAGIC, XLS_MAGIC)):
        raise source.error("this is a workbook or an archive. Save the sheet as CSV in UTF-8.")
    else:
        text = source.text()
        with suppress(FileError):  # the first lines may mislead, so only the whole draws errors
            if is_long(text) and (
                rows := _Table(source, first_lines(text), nodes, layout).scan(text)
            ):
                return rows
        return _Table(source, text, nodes, layout).read()
    with source.blamed():
        values = nodes.align(array, "The array", missing=True)
    return np.arange(len(nodes)), values, np.zeros(len(nodes), int)


class _Table:
    """Titles, perhaps a header, then rows of a node and its value, or of a value alone."""

    def __init__(self, source: Source, text: str, nodes: Labels, layout: Layout) -> None:
        self.source, self.nodes, self.names, self.layout = source, nodes, Names(nodes), layout
        self.cells = split_cells(source, text)
        if "#" in text:
            comments = np.array(list(map(self._is_comment, self.cells.column(0))), bool)
            self.cells = self.cells.take(~comments)
        self.delimiter = self.cells.delimiter
        self.node_headings = [layout.node_column] if layout.node_column else NODE_HEADINGS
        self.value_headings = [layout.value_column or "value"]

    def read(self) -> tuple[np.ndarray, ...]:
        above, header, body = self._split()
        if self._is_one_column(header, body):
            return self._by_position(body)
        if not header and all(is_number(",".join(row.cells)) for row in body.top()):
            self._refuse_split_numbers(above, body)
        node, value = self._columns(header, body)
        values = read_numbers(body, value, self.layout.decimal)
        return self._indices(body, node), values, body.lines

    def scan(self, text: str) -> tuple[np.ndarray, ...] | None:
        """Read the long text that begins with this table, if it is regular and has no fault."""
        above, header, top = self._split()
        n = len(self.nodes)
        if self._is_one_column(header, top):
            columns = scan_rows(text, top, [NUMBER], decimal_mark(top, 0, self.layout.decimal))
            if not columns or len(columns[0]) != n:
                return None
            return np.arange(n), columns[0], top.lines[0] + np.arange(n)
        node, value = self._columns(header, top)
        name = re.sub("[0-9]+", ID, top.column(node)[0])
        if not NUMERIC_NAME.fullmatch(name) or top.column(node)[0] in self.nodes:
            name = WORD
        cells = [NUMBER] * max(top.widths.max(), node + 1, value + 1)
        cells[node] = f'"{name}"' if self.delimiter in name else name
        columns = scan_rows(text, top, cells, decimal_mark(top, value, self.layout.decimal))
        if not columns:
            return None
        indices = (self.names.find_plain if name == WORD else self.nodes.find_all)(columns[node])
        if indices.min() < 0 or self._may_be_split_numbers(above, header, indices):
            return None
        return indices, columns[value], top.lines[0] + np.arange(len(indices))

    def _split(self) -> tuple[list[Row], Row | None, Cells]:
        """Return the rows above the data, the header among them, and the data."""
        top = self.cells.top()
        above = top[: self._start(top)]
        body = self.cells.take(slice(len(above), None))
        if not body:
            raise self.source.error("the table holds no values.")
        header = next((row for row in reversed(above) if len(row.cells) > 1), None)
        if header and (unnamed := body.without_row_names(header.cells)) is not body:
            return above, header, unnamed
        if header and self.delimiter == " " and not self._is_header(header):
            header = None  # a title, split into words
        return above, header, body

    def _is_one_column(self, header: Row | None, body: Cells) -> bool:
        alone = body.widths.max() == 1 and self._has_value(body.row(0))
        return alone and not (header and self._is_header(header))

    def _is_comment(self, cell: str) -> bool:
        return cell.startswith("#") and cell not in MISSING and cell not in self.nodes

    def _is_header(self, row: Row) -> bool:
        """Tell whether a row heads its columns with the names that we know."""
        if len(row.cells) == 2 and row.cells[0] == "":  # as pandas and R head their row names
            return row.cells[1] == "0" or not is_number(row.cells[1])
        heading = _position(row, self.node_headings)
        return heading is not None and len(row.cells) > 1 and row.cells[heading] not in self.nodes

    def _start(self, top: list[Row]) -> int:
        """Return the position of the first row of data."""
        known = next((k for k, row in enumerate(top) if self._names_a_node(row)), len(top))
        headers = [k for k, row in enumerate(top[:known]) if self._is_header(row)]
        if headers:
            return headers[-1] + 1
        return next((k for k, row in enumerate(top[:known]) if self._has_value(row)), known)

    def _names_a_node(self, row: Row) -> bool:
        if _position(row, self.node_headings) == 0 and not self._has_value(row):
            return False
        # A row typed with another delimiter must draw an error, not pass for a title.
        first, *rest = SEPARATORS.split(row.cells[0])
        name = first if len(rest) == 1 and is_number(rest[0]) else row.cells[0]
        with self.source.blamed(line=row.line):
            known = max(self.names.find(name), self.names.find(row.cells[0])) >= 0
        return known and (self.delimiter != " " or len(row.cells) <= 2 or self._has_value(row))

    def _has_value(self, row: Row) -> bool:
        if self.delimiter == " " and len(row.cells) > 2:  # a title may end in a year
            return sum(map(is_number, row.cells)) > 1
        return any(map(is_number, row.cells)) or row.cells in [(cell,) for cell in MISSING]

    def _columns(self, header: Row | None, body: Cells) -> tuple[int, int]:
        width = len(header.cells) if header else 2
        if row := body.first_wider(width):
            advice = "Remove the others, or name each column in a header."
            if self.delimiter == ",":
                advice += " Numbers with decimal commas need quotes, or semicolons between cells."
            message = f"expected {width} cells, but found {len(row.cells)}. {advice}"
            raise self.source.error(message, row.line)
        if header is None:
            if wanted := self.layout.node_column or self.layout.value_column:
                raise self.source.error(f"no header names a column {wanted!r}.", body.lines[0])
            return 0, 1
        node = self._column(header, self.node_headings, self.layout.node_column)
        value = self._column(header, self.value_headings, self.layout.value_column)
        others = [k for k in range(width) if k not in (node, value) and (header.cells[k] or k == 0)]
        if len(others) > (node is None) + (value is None) and not header.cells[0]:
            others = [k for k in others if k > 0]  # row numbers
        if node is None and len(others) == 1 + (value is None):
            node = others.pop(0)
        if value is None and len(others) == 1:
            value = others.pop()
        if node is None or value is None:
            raise self.source.error(
                f"which columns hold the nodes and the values? Choose among "
                f"{', '.join(map(quote, header.cells))} with --node-column and --value-column.",
                header.line,
            )
        return node, value

    def _column(self, header: Row, headings: Sequence[str], wanted: str | None) -> int | None:
        position = _position(header, headings)
        if wanted and position is None:
            names = ", ".join(map(quote, header.cells))
            raise self.source.error(f"no column is named {wanted!r} among {names}.", header.line)
        return position

    def _indices(self, body: Cells, column: int) -> np.ndarray:
        texts = body.column(column)
        indices = self.names.find_plain(texts)
        for k in np.flatnonzero(indices < 0).tolist():
            try:
                indices[k] = self.names.index(texts[k])
            except (KeyError, ValueError) as error:
                raise self.source.error(str(error), body.lines[k]) from None
        return indices

    def _by_position(self, body: Cells) -> tuple[np.ndarray, ...]:
        values = read_numbers(body, 0, self.layout.decimal)
        if len(body) != len(self.nodes):
            raise self.source.error(
                f"a single column needs a value for each of the {len(self.nodes)} nodes, but "
                f"this has {len(body)}. Write NA where one is missing, or add a column of nodes.",
                body.lines[-1],
            )
        return np.arange(len(body)), values, body.lines

    def _may_be_split_numbers(
        self, above: list[Row], header: Row | None, indices: np.ndarray
    ) -> bool:
        """With a row for each node, "2,5" is either node 2's value or two and a half."""
        if header or self.delimiter != "," or len(indices) != len(self.nodes):
            return False
        return bool(above) or indices.min() < 0 or np.bincount(indices).max() > 1

    def _refuse_split_numbers(self, above: list[Row], body: Cells) -> None:
        if self._may_be_split_numbers(above, None, self.names.find_plain(body.column(0))):
            raise self.source.error(
                f"{quote(','.join(body.row(0).cells))} may be a node and its value, or one number "
                "with a decimal comma. Add the header 'node,value', or use decimal points.",
                body.lines[0],
            )


def _position(row: Row, headings: Sequence[str]) -> int | None:
    """Return the column under the first of `headings` that the row holds once."""
    cells = [cell.casefold() for cell in row.cells]
    return next((cells.index(h) for h in map(str.casefold, headings) if cells.count(h) == 1), None)
