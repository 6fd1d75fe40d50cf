"""Tables with a column for each node and a row for each sample."""

from functools import partial
from itertools import takewhile

import numpy as np

from sparseggm import memory
from sparseggm.io.names import plain_integers, unescaped
from sparseggm.io.source import Source, quote
from sparseggm.io.tables.cells import Cells, Row, split_cells, uncomment_header
from sparseggm.io.tables.numbers import MISSING, has_number, is_number, read_numbers
from sparseggm.labels import Labels, as_labels
from sparseggm.linalg.arrays import Values

FEW_ROWS = 3  # so few may count or add up by chance


@memory.collection_paused()
def read_columns(source: Source, decimal: str | None = None) -> tuple[Labels, Values]:
    """Return the headings, or 0..n-1 if there are none, and the numbers."""
    table = split_cells(source, uncomment_header(source.text(), lambda row: not has_number(row)))
    if len(table) < 2:
        raise source.error("expected a column for each node and a row for each sample.")
    table = table.take(slice(_titles(table), None))
    line, headings = table.row(0)
    if _has_header(table):
        table = table.take(slice(1, None)).without_row_names(headings)
    else:
        headings = tuple(map(str, range(len(headings))))
    if wide := table.first_wider(len(headings)):
        message = f"found {len(wide.cells)} cells, but line {line} has {len(headings)}."
        raise source.error(f"{message} Give each column one heading.", wide.line)
    # pandas and R leave the rows' names without a heading, as a spreadsheet does a spacer.
    names = {k: unescaped(name) for k, name in enumerate(headings) if name}
    for k in range(1, len(headings)):
        if k not in names and any(table.column(k)):
            raise source.error(f"column {k + 1} has no heading.", line)
    integers = plain_integers(list(names.values()))
    with source.blamed(line=line):
        nodes = as_labels(list(names.values()) if integers is None else integers)
    if text := [quote(name) for k, name in names.items() if not has_number(table.array(k))]:
        raise source.error(
            f"there are no numbers under {', '.join(text[:10])}{', ...' * (len(text) > 10)}. "
            "Recode such columns as plain numbers, or remove them. If the first one names the "
            "samples, leave its heading empty.",
            line,
        )
    values = np.array(
        [read_numbers(table, k, decimal, partial(_refusal, names[k])) for k in names]
    ).T
    if len(values) > FEW_ROWS:
        _refuse_margins(table, values, nodes)
    return nodes, values


def _refuse_margins(table: Cells, values: Values, nodes: Labels) -> None:
    """Refuse the row numbers and totals that would pass for data."""
    if values[0, 0] in (0, 1) and (np.diff(values[:, 0]) == 1).all():
        raise table.source.error(
            f"column {nodes[0]!r} counts the rows. Remove it, or leave its heading empty. If it is "
            "a variable, move it from the first place."
        )
    if values[-1].all() and np.allclose(values[-1], values[:-1].sum(axis=0), rtol=1e-3, atol=0):
        raise table.source.error("this row holds the columns' totals. Remove it.", table.lines[-1])


def _titles(table: Cells) -> int:
    """Count the rows above the header, which is the first row of text as wide as the data."""
    width = np.bincount(table.widths[-len(table) // 2 :]).argmax()
    above = list(takewhile(lambda row: not _is_sample(row), table.top()[:-1]))
    # R leaves the rows' names out of the header.
    for cells in width, width - 1:
        for k, row in enumerate(above):
            if len(row.cells) == cells and _is_text(row):
                return k
    return 0


def _is_text(row: Row) -> bool:
    """Say whether most cells are no numbers, unlike those of a sample with its name."""
    return 2 * sum(map(is_number, row.cells)) < len(row.cells)


def _is_sample(row: Row) -> bool:
    return all(is_number(cell) or cell in MISSING for cell in row.cells)


def _has_header(table: Cells) -> bool:
    line, first = row = table.row(0)
    if not _is_sample(row):
        return True
    ids = plain_integers(list(first[not first[0] :]))
    if ids is None or len(set(ids)) < len(ids):
        return False
    if (ids != np.arange(len(ids))).any() and plain_integers(list(table.row(1).cells)) is not None:
        message = "these whole numbers may be headings or a sample. Head the columns with names."
        raise table.source.error(message, line)
    return True


def _refusal(name: str, cell: str) -> str:
    fault = "no value" if cell in MISSING else f"{quote(cell)}, which is no number"
    return f"column {quote(name)} has {fault}. Fill in a plain number, or drop the sample."
