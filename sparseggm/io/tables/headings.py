"""Where a table's data start, and which columns hold the nodes and the values.

A table is titles, perhaps a header, then rows of a node and its value, or of a value alone.
"""

from collections.abc import Sequence

import numpy as np

from sparseggm.io.names import Names
from sparseggm.io.source import Source, quote
from sparseggm.io.tables.cells import CELL_ERROR, SEPARATORS, Row, split_cells, uncomment_header
from sparseggm.io.tables.numbers import MISSING, has_number, is_number

NODE_HEADINGS = ("node", "id", "label", "name")


class Headings:
    """Tells titles and a header from the data, by the nodes that the data name.

    The data are `body`, under the rows `above`. `header` is one of those, or None.
    """

    def __init__(
        self, source: Source, names: Names, node_column: str | None, value_column: str | None
    ) -> None:
        self.source, self.names = source, names
        self.node_column, self.value_column = node_column, value_column
        self.node_headings = [node_column] if node_column else NODE_HEADINGS
        self.value_headings = [value_column or "value"]
        table = split_cells(source, uncomment_header(source.text(), self._are_headings))
        self.delimiter = table.delimiter
        if "#" in table.text:
            table = table.take(~np.array(list(map(self._is_comment, table.column(0))), bool))
        top = table.top()
        self.above = top[: self._start(top)]
        if not (body := table.take(slice(len(self.above), None))):
            raise self.source.error("the table holds no values.")
        self.header = header = next((row for row in self.above[::-1] if len(row.cells) > 1), None)
        self.body = body.without_row_names(header.cells if header else ())
        if header and self.body is body and self.delimiter == " " and not self._is_header(header):
            self.header = None  # a title, split into words

    def is_one_column(self) -> bool:
        """Say whether the rows hold values alone."""
        alone = self.body.widths.max() == 1 and self._has_value(self.body.row(0))
        if not alone or (self.header and self._is_header(self.header)):
            return False
        heading = self.above[-1] if self.above else Row(int(self.body.lines[0]), ())
        if self.node_column or _position(heading, NODE_HEADINGS) is not None:
            raise self.source.error("the table needs columns of nodes and of values.", heading.line)
        if self.value_column and _position(heading, self.value_headings) is None:
            raise self.source.error(
                f"no header names a column {self.value_column!r}.", heading.line
            )
        return True

    def columns(self) -> tuple[int, int]:
        """Return the columns of the nodes and of the values."""
        header = self.header
        width = len(header.cells) if header else 2
        if row := self.body.first_wider(width):
            advice = "Remove the others, or name each column in a header."
            if self.delimiter == ",":
                advice += " Numbers with decimal commas need quotes, or semicolons between cells."
            message = f"expected {width} cells, but found {len(row.cells)}. {advice}"
            raise self.source.error(message, row.line)
        if header is None:
            if wanted := self.node_column or self.value_column:
                raise self.source.error(f"no header names a column {wanted!r}.", self.body.lines[0])
            return 0, 1
        node = self._column(header, self.node_column, NODE_HEADINGS)
        value = self._column(header, self.value_column, ["value"])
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

    def has_r_row_names(self, column: int) -> bool:
        """Say whether a column is the first, with no heading, and quoted as the header is."""
        quoted = self.above and f'"\n"{self.body.row(0).cells[0]}"' in self.body.text
        return bool(quoted) and column == 0 and not (self.header and self.header.cells[0])

    def _column(self, header: Row, wanted: str | None, usual: Sequence[str]) -> int | None:
        position = _position(header, [wanted] if wanted else usual)
        if wanted and position is None:
            names = ", ".join(map(quote, header.cells))
            raise self.source.error(f"no column is named {wanted!r} among {names}.", header.line)
        return position

    def _start(self, top: list[Row]) -> int:
        """Return the position of the first row of data."""
        known = next((k for k, row in enumerate(top) if self._names_a_node(row)), len(top))
        for k, row in enumerate(top[: known + 1]):
            if self._are_headings(row.cells) and self._heads_nodes(row):
                return k + 1
        # The surer signs come first, since a gap in the data can pass for the last.
        for heads in (self._heads_nodes, self._heads_values, _heads_row_names):
            if headers := [k for k, row in enumerate(top[:known]) if heads(row)]:
                return headers[-1] + 1
        return next((k for k, row in enumerate(top[:known]) if self._has_value(row)), known)

    def _is_comment(self, cell: str) -> bool:
        return cell.startswith("#") and not CELL_ERROR.match(cell) and cell not in self.names.nodes

    def _is_header(self, row: Row) -> bool:
        return self._heads_nodes(row) or self._heads_values(row) or _heads_row_names(row)

    def _are_headings(self, cells: Sequence[str]) -> bool:
        """Say whether the cells name both columns."""
        row = Row(0, tuple(cells))
        return None not in (_position(row, self.node_headings), _position(row, self.value_headings))

    def _heads_values(self, row: Row) -> bool:
        named = _position(row, self.value_headings) is not None
        return named and len(row.cells) == 2 and not has_number(row.cells)

    def _heads_nodes(self, row: Row) -> bool:
        column = _position(row, self.node_headings)
        return (
            column is not None and len(row.cells) > 1 and row.cells[column] not in self.names.nodes
        )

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
        return has_number(row.cells) or row.cells in [(cell,) for cell in MISSING]


def _heads_row_names(row: Row) -> bool:
    """Say whether this is the header that pandas and R put above a single named column."""
    corner, *names = row.cells
    return not corner and len(names) == 1 and (names == ["0"] or not has_number(names))


def _position(row: Row, headings: Sequence[str]) -> int | None:
    """Return the column under the first of `headings` that the row holds once."""
    cells = [cell.casefold() for cell in row.cells]
    return next((cells.index(h) for h in map(str.casefold, headings) if cells.count(h) == 1), None)
