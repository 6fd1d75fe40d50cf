"""Long, regular tables, which a kernel reads without making an object for each number.

The first lines show how a table is laid out. The kernel then takes every row or none, so all that
is irregular, and every error message, is left to the readers of `Cells`.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from sparseggm import threads
from sparseggm.io.source import FileError
from sparseggm.io.tables.cells import Cells

T = TypeVar("T")

ID, NUMBER, WORD = "#", "%", "$"
LONG = 2**17  # characters; a shorter table is read before a kernel could be loaded
FIRST_LINES = re.compile(r"(?:.*\n){,200}")
# Bytes that one task scans: enough to hide the cost of a task, few enough to share the work evenly.
CHUNK = 2**19


def try_scanning(scan: Callable[[str], T | None], text: str) -> T | None:
    """Return what `scan` makes of a long text's first lines, or None if it finds a fault."""
    if len(text) > LONG:
        with suppress(FileError):  # the first lines may mislead, so only the whole draws errors
            return scan(next(FIRST_LINES.finditer(text))[0])
    return None


def scan_rows(text: str, top: Cells, cells: list[str], decimal: str) -> list[Any] | None:
    """Return a column for each of `cells`, or None unless every row is like those.

    `top` holds the first rows. A cell is a NUMBER, which is NaN if it is left out or says NA; a
    WORD, which is text with no quotes; an ID, which is digits with no leading zero; or a tuple of
    IDs, which gives a 2-D array.
    """
    if decimal == top.delimiter:
        return None
    widths = [cell.count(ID) + cell.count(NUMBER) for cell in cells]
    layout = top.delimiter.join(cells) + "\n"
    if not (scanned := _scan(text, top.lines[0], layout, decimal, sum(widths))):
        return None
    bits, words = scanned
    columns: list[Any] = []
    for k, cell in enumerate(cells):
        own = bits[sum(widths[:k]) :][: widths[k]]
        if cell == WORD:
            columns.append(words[cells[:k].count(WORD) :: cells.count(WORD)])
        elif cell == NUMBER:
            columns.append(own[0].view(np.float64))
        else:
            columns.append(own[0] if cell == ID else own.T)
    return columns if all(words) else None


def _scan(
    text: str, line: int, layout: str, decimal: str, width: int
) -> tuple[np.ndarray, list[str]] | None:
    """Return the `width` numbers of each row from `line` on, and all their words in turn."""
    from sparseggm.kernels.text.scanning import ODD, scan_fields

    if text.endswith("\n\n") or not text.endswith("\n"):
        text = text.rstrip("\n") + "\n"
    data, start = text.encode(), 0
    for _ in range(line - 1):
        start = data.index(b"\n", start) + 1
    characters, pattern = np.frombuffer(data, np.uint8), np.frombuffer(layout.encode(), np.uint8)

    def chunk(start: int, stop: int) -> tuple[np.ndarray, bytes, bool]:
        rows = np.count_nonzero(characters[start:stop] == ord("\n"))
        numbers, words = np.empty((width, rows), np.int64), np.empty(stop - start, np.uint8)
        length = scan_fields(characters, start, pattern, ord(decimal), numbers, words)
        return numbers, words[: max(length, 0)].tobytes(), length != ODD

    numbers, words, regular = zip(*in_chunks(chunk, data, start), strict=True)
    if not all(regular):
        return None
    lines = b"".join(words).decode().split("\n")[:-1]
    return np.concatenate(numbers, axis=1), list(map(str.strip, lines))


def in_chunks(scan: Callable[[int, int], T], data: bytes, start: int) -> list[T]:
    """Share out `scan(start, stop)` over runs of whole lines. `data` ends with a line break."""
    cuts = [data.index(b"\n", at) + 1 for at in range(start + CHUNK, len(data), CHUNK)]
    if not cuts:
        return [scan(start, len(data))]
    return threads.each(scan, *zip(*pairwise(sorted({start, *cuts, len(data)})), strict=True))
