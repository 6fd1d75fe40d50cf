"""Columns of numbers as spreadsheets write them, with either decimal mark."""

import re
from contextlib import suppress
from itertools import compress

import numpy as np

from sparseggm.io.cells import Cells
from sparseggm.io.source import quote

MISSING = frozenset(
    ["", "NA", "N/A", "#N/A", "n/a", "na", "NaN", "nan", "NAN", "NULL", "null", "None", "<NA>"]
)
SPACES = "' ’\u00a0\u202f"  # these group thousands in any locale


def _number_pattern(point: str, group: str) -> re.Pattern[str]:
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{group}{SPACES}][0-9]{{3}})+(?:[{point}][0-9]*)?"
    plain = rf"(?:[0-9]+(?:[{point}][0-9]*)?|[{point}][0-9]+)(?:[eEdD][+-]?[0-9]+)?"
    return re.compile(rf"[+\-−]?(?:{plain}|{grouped})")


NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
PLAIN = re.compile(r"[0-9.eE+\-]*")  # in these characters, Python's float reads what we read


def is_number(cell: str) -> bool:
    """Tell whether a cell is a number under either decimal mark."""
    return any(pattern.fullmatch(cell) for pattern in NUMBER.values())


def read_numbers(table: Cells, column: int, decimal: str | None = None) -> np.ndarray:
    """Return a column as floats, with NaN for the cells that are empty or say NA."""
    cells, filled = _filled(table, column)
    numbers = None
    if table.delimiter != ";" and decimal != "," and PLAIN.fullmatch("".join(cells)):
        with suppress(ValueError):
            numbers = np.array(cells, float)
    if numbers is None:
        mark = decimal_mark(table, column, decimal)
        plain = str.maketrans(f"{mark}−dD", ".-ee", SPACES + ",.".replace(mark, ""))
        numbers = np.array("\n".join(cells).translate(plain).split(), float)
    source, lines = table.source, table.lines[filled]
    for k in np.flatnonzero(np.isinf(numbers))[:1]:
        raise source.error(f"the value {quote(cells[k])} is not a finite number.", lines[k])
    values = np.full(len(table), np.nan)
    values[filled] = numbers
    return values


def _filled(table: Cells, column: int) -> tuple[list[str], np.ndarray]:
    """Return the cells of a column that are not missing, and a mask of their rows."""
    cells = table.column(column)
    filled = ~np.fromiter(map(MISSING.__contains__, cells), bool, len(cells))
    return list(compress(cells, filled.tolist())), filled


def decimal_mark(table: Cells, column: int, decimal: str | None = None) -> str:
    """Return the one mark under which every cell of a column is a number."""
    cells, filled = _filled(table, column)
    source, lines = table.source, table.lines[filled]
    misfits = {
        mark: next((k for k, cell in enumerate(cells) if not NUMBER[mark].fullmatch(cell)), None)
        for mark in decimal or ".,"
    }
    fitting = [mark for mark, misfit in misfits.items() if misfit is None]
    if not fitting:
        k = max(misfit or 0 for misfit in misfits.values())
        fault = (
            "has another decimal mark than the rest of its column. Use one mark throughout"
            if is_number(cells[k])
            else "is not a finite number. Write a plain number, or nothing if it is missing"
        )
        raise source.error(f"the value {quote(cells[k])} {fault}.", lines[k])
    if len(fitting) == 1:
        return fitting[0]
    # Semicolons go with decimal commas. A lone 1.234 among them may be thousands.
    usual, other = ",." if table.delimiter == ";" else ".,"
    for k in (k for k, cell in enumerate(cells) if other in cell):
        raise source.error(
            f"the {other!r} in {quote(cells[k])} may be a decimal mark or group thousands. "
            "Write the number another way, or name the decimal mark with --decimal.",
            lines[k],
        )
    return usual
