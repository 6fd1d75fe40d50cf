"""Delimited text as spreadsheets save it and people type it."""

from __future__ import annotations

import csv
import re
from array import array
from collections.abc import Callable
from dataclasses import dataclass, replace
from io import StringIO
from itertools import islice
from typing import NamedTuple

import numpy as np

from sparseggm.io.source import Source
from sparseggm.linalg.scalars import Whole

# A file that uses an earlier one may hold the later ones inside its cells.
DELIMITERS = "\t;|, "
LONGEST_PREAMBLE = 50  # rows of titles and headings
SAMPLED_LINES = 4 * LONGEST_PREAMBLE  # so that the data outvote any titles

SEPARATORS = re.compile("[ ,;\t]+")
QUOTED = re.compile(r'"[^"]*"')
UNCOMMENTED_LINE = re.compile(r"^(?![#%]).*\S.*", re.MULTILINE)
CELL_ERROR = re.compile("#(?:N/A|[A-Z/0]+[!?])")  # a spreadsheet's #REF! starts no comment
COMMENTED_HEADER = re.compile(r"(?:[#%].*\n|\n)*?([#%]+)(.*)\n++([^#%].*)")
LEADING_TUPLE = re.compile(r'^ *(\([^"\n]*?\))(?=[\t;|, ])(?![^(\n]*\))', re.MULTILINE)


class Row(NamedTuple):
    """A line's cells, up to the last that is filled."""

    line: int
    cells: tuple[str, ...]


@dataclass(frozen=True)
class Cells:
    """The rows of a table that are not empty, held flat so that a column takes no Python loop.

    Row k is `texts[starts[k]:][:widths[k]]`, and begins on line `lines[k]`.
    """

    source: Source
    delimiter: str
    text: str
    texts: np.ndarray
    starts: np.ndarray
    widths: np.ndarray
    lines: np.ndarray

    def __len__(self) -> int:
        return len(self.starts)

    def take(self, rows: slice | np.ndarray) -> Cells:
        starts, widths, lines = self.starts[rows], self.widths[rows], self.lines[rows]
        return replace(self, starts=starts, widths=widths, lines=lines)

    def row(self, k: Whole) -> Row:
        return Row(int(self.lines[k]), tuple(self.texts[self.starts[k] :][: self.widths[k]]))

    def top(self) -> list[Row]:
        """Return the rows among which the data starts."""
        return list(map(self.row, range(min(len(self), LONGEST_PREAMBLE))))

    def column(self, k: int) -> list[str]:
        """Return each row's k-th cell, which is empty in a short row."""
        return self.array(k).tolist()

    def array(self, k: int) -> np.ndarray:
        """Return a `column` as an array of objects."""
        return self.texts[np.where(k < self.widths, self.starts + k, -1)]

    def without_row_names(self, header: tuple[str, ...]) -> Cells:
        """Drop the names that R's write.table puts before the rows, and leaves out of the header.

        They are quoted or count the rows. Between commas, a count may be a node whose value has a
        decimal comma.
        """
        if not (header and len(self) and (self.widths == len(header) + 1).all()):
            return self
        names = self.column(0)
        quoted = f'"{header[-1]}"\n"{names[0]}"' in self.text and len(set(names)) == len(names)
        if quoted or (self.delimiter != "," and names == list(map(str, range(1, len(self) + 1)))):
            return replace(self, starts=self.starts + 1, widths=self.widths - 1)
        return self

    def first_wider(self, width: int) -> Row | None:
        return next(map(self.row, np.flatnonzero(self.widths > width)), None)


def split_cells(source: Source, text: str, delimiter: str | None = None) -> Cells:
    """Split text into stripped cells. The delimiter is found if it is not given."""
    if "\0" in text:
        line = 1 + text.count("\n", 0, text.index("\0"))
        raise source.error("this is not plain text. Save the table as CSV in UTF-8.", line)
    if text.startswith("(") or "\n(" in text:
        text = LEADING_TUPLE.sub(r'"\1"', text)  # nobody types the quotes round (2, 3)
    delimiter = delimiter or _delimiter(text)
    texts, ends, lines = _rows(
        source, text.replace("\t", " ") if delimiter == " " else text, delimiter
    )
    starts = ends - np.diff(ends, prepend=0)
    # Trim the empty cells that end each row, the empty rows, and the empty columns on the left.
    filled = np.append(-1, np.flatnonzero(texts.astype(bool)))
    widths = filled[filled.searchsorted(ends) - 1] + 1 - starts
    starts, widths, lines = starts[widths > 0], widths[widths > 0], lines[widths > 0]
    indents = filled[filled.searchsorted(starts)] - starts
    margin = indents.min() if len(indents) else 0
    return Cells(source, delimiter, text, texts, starts + margin, widths - margin, lines)


def uncomment_header(text: str, is_header: Callable[[list[str]], bool]) -> str:
    """Take the # off a header that np.savetxt has written as the last comment above the data."""
    if match := COMMENTED_HEADER.match(text):
        headings, cells = (SEPARATORS.split(line.strip()) for line in match.group(2, 3))
        if len(headings) == len(cells) and is_header(headings):
            delimiter = _delimiter(match[3])
            return text[: match.start(1)] + delimiter.join(headings) + text[match.end(2) :]
    return text


def _rows(source: Source, text: str, delimiter: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return all cells and then an empty one, where each row ends, and the line that it begins."""
    reader = csv.reader(StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    cells: list[str] = []
    ends, lines = array("q"), array("q", [0])
    try:
        for row in reader:
            cells += row
            ends.append(len(cells))
            lines.append(reader.line_num)
    except csv.Error as error:
        message = f"a quoted cell does not end properly ({error})."
        raise source.error(message, lines[-1] + 1) from None
    cells.append("")
    texts = np.fromiter(map(str.strip, cells), object, len(cells))
    return texts, np.asarray(ends), np.asarray(lines)[:-1] + 1


def _delimiter(text: str) -> str:
    """Return the first of DELIMITERS that is in over half as many lines as the commonest."""
    lines = islice(UNCOMMENTED_LINE.finditer(text), SAMPLED_LINES)
    sample = [QUOTED.sub("x", line[0]).strip(" ") for line in lines]
    votes = {mark: sum(mark in line for line in sample) for mark in DELIMITERS}
    winner = next((mark for mark in DELIMITERS if 2 * votes[mark] > max(votes.values())), ",")
    even_by_tabs = len({line.count("\t") for line in sample}) == 1
    even_by_blanks = len({len(line.split()) for line in sample}) == 1
    return " " if winner == "\t" and even_by_blanks and not even_by_tabs else winner
