"""Delimited text as spreadsheets save it and people type it: rows of cells, columns of numbers."""

import csv
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sparseggm.io.source import Source, quote

# A file that uses an earlier one may hold the later ones inside its cells.
DELIMITERS = "\t;|, "
SAMPLED_LINES = 200
MISSING = frozenset(["", *"NA N/A #N/A n/a na NaN nan NAN NULL null None <NA>".split()])  # noqa: SIM905

QUOTED = re.compile(r'"[^"]*"')
LEADING_TUPLE = re.compile(r'^ *(\([^"\n]*?\))(?=[\t;|, ])(?![^(\n]*\))', re.MULTILINE)
SPACES = "' ’\u00a0\u202f"  # these group thousands in any locale


def _number_pattern(point: str, group: str) -> re.Pattern[str]:
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{group}{SPACES}][0-9]{{3}})+(?:[{point}][0-9]*)?"
    plain = rf"(?:[0-9]+(?:[{point}][0-9]*)?|[{point}][0-9]+)(?:[eEdD][+-]?[0-9]+)?"
    return re.compile(rf"[+\-−]?(?:{plain}|{grouped})")


NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


class Row(NamedTuple):
    """A line's cells, stripped, up to the last that is filled."""

    line: int
    cells: tuple[str, ...]


def is_number(cell: str) -> bool:
    """Tell whether a cell is a number under either decimal mark."""
    return any(pattern.fullmatch(cell) for pattern in NUMBER.values())


def split_rows(source: Source, text: str) -> tuple[list[Row], str]:
    """Return the rows that are not empty, and the delimiter."""
    if "\0" in text:
        line = 1 + text.count("\n", 0, text.index("\0"))
        raise source.error("this is not plain text. Save the table as CSV in UTF-8.", line)
    if "(" in text:
        text = LEADING_TUPLE.sub(r'"\1"', text)  # nobody types the quotes round (2, 3)
    lines = text.removesuffix("\n").split("\n")
    if hint := re.fullmatch(r'"?sep=([\t;|,])"?.*', lines[0]):  # Excel's own convention
        delimiter, lines[0] = hint[1], ""
    else:
        delimiter = _delimiter(lines)
    if delimiter == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    whole = (f"{line}\n" for line in lines)  # a quoted cell keeps its line breaks
    reader = csv.reader(whole, delimiter=delimiter, skipinitialspace=True, strict=True)
    rows, start = [], 1
    try:
        for cells in reader:
            while cells and not cells[-1].strip():
                cells.pop()
            if cells:
                rows.append(Row(start, tuple(map(str.strip, cells))))
            start = reader.line_num + 1
    except csv.Error as error:
        raise source.error(f"a quoted cell does not end properly ({error}).", start) from None
    margin = 0  # empty columns on the left
    while rows and not any(row.cells[margin] for row in rows):
        margin += 1
    return [Row(line, cells[margin:]) for line, cells in rows] if margin else rows, delimiter


def _delimiter(lines: list[str]) -> str:
    sample = [
        QUOTED.sub("x", line).strip(" ")
        for line in lines[:: len(lines) // SAMPLED_LINES + 1]
        if line.strip() and not line.startswith(("#", "%"))
    ]
    votes = {mark: sum(mark in line for line in sample) for mark in DELIMITERS}
    winner = next((mark for mark in DELIMITERS if 2 * votes[mark] > max(votes.values())), ",")
    even_by_tabs = len({line.count("\t") for line in sample}) == 1
    even_by_blanks = len({len(line.split()) for line in sample}) == 1
    return " " if winner == "\t" and even_by_blanks and not even_by_tabs else winner


def read_numbers(
    source: Source, rows: Sequence[Row], column: int, delimiter: str, decimal: str | None = None
) -> np.ndarray:
    """Return a column as floats, with NaN for the cells that are empty or say NA."""
    cells = [row.cells[column] if column < len(row.cells) else "" for row in rows]
    filled = [k for k, cell in enumerate(cells) if cell not in MISSING]
    cells, lines = [cells[k] for k in filled], [rows[k].line for k in filled]
    mark = _decimal_mark(source, cells, lines, delimiter, decimal)
    plain = str.maketrans(f"{mark}−dD", ".-ee", SPACES + ",.".replace(mark, ""))
    values = np.full(len(rows), np.nan)
    values[filled] = list(map(float, "\n".join(cells).translate(plain).split()))
    for k in np.flatnonzero(np.isinf(values[filled]))[:1]:
        raise source.error(f"the value {quote(cells[k])} is not a finite number.", lines[k])
    return values


def _decimal_mark(
    source: Source, cells: list[str], lines: list[int], delimiter: str, decimal: str | None
) -> str:
    """Return the one mark under which every cell is a number."""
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
    usual, other = ",." if delimiter == ";" else ".,"
    for k in (k for k, cell in enumerate(cells) if other in cell):
        raise source.error(
            f"the {other!r} in {quote(cells[k])} may be a decimal mark or group thousands. "
            "Write the number another way, or name the decimal mark with --decimal.",
            lines[k],
        )
    return usual
