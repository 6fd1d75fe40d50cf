"""Columns of numbers as spreadsheets write them, with either decimal mark."""

import re
from collections.abc import Callable, Iterable
from itertools import compress

import numpy as np

from sparseggm.io.source import quote
from sparseggm.io.tables.cells import Cells

Refusal = Callable[[str], str]  # from a cell to an error's message

MISSING = frozenset(
    ["", "NA", "N/A", "#N/A", "n/a", "na", "NaN", "nan", "NAN", "NULL", "null", "None", "<NA>"]
)
SPACES = "' ’\u00a0\u202f"  # these group thousands in any locale


def _number(point: str, group: str) -> str:
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{group}{SPACES}][0-9]{{3}})+(?:[{point}][0-9]*)?"
    plain = rf"(?:[0-9]++(?:[{point}][0-9]*+)?|[{point}][0-9]+)(?:[eEdD][+-]?[0-9]+)?"
    return rf"[+\-−]?(?:{plain}|{grouped})"


NUMBER = re.compile(f"{_number('.', ',')}|{_number(',', '.')}")
# By decimal mark: a run of numbers, each ended by a NUL, which no cell holds.
NUMBERS = {mark: re.compile(f"(?:{_number(mark, other)}\0)*+") for mark, other in (".,", ",.")}


def is_number(cell: str) -> bool:
    """Tell whether a cell is a number under either decimal mark."""
    return NUMBER.fullmatch(cell) is not None


def has_number(cells: Iterable[str]) -> bool:
    """Tell whether any of the cells is a number."""
    return any(map(NUMBER.fullmatch, cells))


def read_numbers(
    table: Cells, column: int, decimal: str | None = None, refusal: Refusal | None = None
) -> np.ndarray:
    """Return a column as floats, with NaN for the cells that are empty or say NA.

    Given a `refusal`, those are errors, and it words the error for any cell that is no number.
    """
    cells, filled = table.column(column), np.ones(len(table), bool)
    if refusal is None:
        filled = ~np.fromiter(map(MISSING.__contains__, cells), bool, len(cells))
        cells = list(compress(cells, filled.tolist()))
    text = "\0".join([*cells, ""])
    mark = _decimal_mark(table.take(filled), cells, text, decimal, refusal or _not_a_number)
    plain = str.maketrans(f"{mark}−dD\0", ".-ee ", SPACES + ",.".replace(mark, ""))
    values = np.full(len(table), np.nan)
    values[filled] = np.fromstring(text.translate(plain), sep=" ")
    for line, row in map(table.row, np.flatnonzero(np.isinf(values))):
        raise table.source.error(f"the value {quote(row[column])} is not a finite number.", line)
    return values


def _not_a_number(cell: str) -> str:
    advice = "Write a plain number, or nothing if it is missing."
    return f"the value {quote(cell)} is not a finite number. {advice}"


def _decimal_mark(
    rows: Cells, cells: list[str], text: str, decimal: str | None, refusal: Refusal
) -> str:
    """Return the one mark under which every cell is a number. `text` is the cells, joined."""
    read = {mark: next(NUMBERS[mark].finditer(text))[0].count("\0") for mark in decimal or ".,"}
    if (k := max(read.values())) < len(cells):
        mixed = (
            f"the value {quote(cells[k])} has another decimal mark than the rest of its column. "
            "Use one mark throughout."
        )
        raise rows.source.error(mixed if is_number(cells[k]) else refusal(cells[k]), rows.lines[k])
    if len(fitting := [mark for mark in read if read[mark] == len(cells)]) == 1:
        return fitting[0]
    # Semicolons go with decimal commas. A lone 1.234 among them may be thousands.
    usual, other = ",." if rows.delimiter == ";" else ".,"
    if other in text:
        k = text.count("\0", 0, text.index(other))
        raise rows.source.error(
            f"the {other!r} in {quote(cells[k])} may be a decimal mark or group thousands. "
            "Write the number another way or, for --observe, --potential and learn, pass "
            "--decimal.",
            rows.lines[k],
        )
    return usual
