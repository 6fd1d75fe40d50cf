"""Long tables of numbers, which a kernel reads without making an object for each cell.

The first lines show how a table is laid out. The kernel then takes every row or none, so all that
is irregular, and every error message, is left to the readers of `Cells`.
"""

import re
from collections.abc import Callable
from itertools import pairwise
from typing import TypeVar

import numpy as np

from sparseggm import threads
from sparseggm.io.cells import Cells

T = TypeVar("T")

ID, NUMBER = "#", "%"
LONG = 2**17  # characters; a shorter table is read before a kernel could be loaded
FIRST_LINES = re.compile(r"(?:.*\n){,200}")
# Bytes that one task scans: enough to hide the cost of a task, few enough to share the work evenly.
CHUNK = 2**19


def is_long(text: str) -> bool:
    return len(text) > LONG


def first_lines(text: str) -> str:
    """Return enough lines of a table to show its layout."""
    return next(FIRST_LINES.finditer(text))[0]


def scan_rows(text: str, top: Cells, cells: list[str], decimal: str) -> list[np.ndarray] | None:
    """Return a column for each of `cells`, or None unless every row is like those.

    `top` holds the first rows. A cell is a NUMBER, which is NaN if it is left out or says NA; an
    ID, which is digits with no leading zero; or text round several IDs, which gives a 2-D column.
    """
    if decimal == top.delimiter:
        return None
    from sparseggm.kernels.text.scanning import scan_fields

    if text.endswith("\n\n") or not text.endswith("\n"):
        text = text.rstrip("\n") + "\n"
    data, start = text.encode(), 0
    for _ in range(top.lines[0] - 1):
        start = data.index(b"\n", start) + 1
    characters = np.frombuffer(data, np.uint8)
    layout = top.delimiter.join(cells) + "\n"
    pattern = np.frombuffer(layout.encode(), np.uint8)
    ends = np.cumsum([max(cell.count(ID), 1) for cell in cells])

    def scan(start: int, stop: int) -> np.ndarray | None:
        rows = np.count_nonzero(characters[start:stop] == ord("\n"))
        fields = np.empty((ends[-1], rows), np.int64)
        return fields if scan_fields(characters, pattern, ord(decimal), fields, start) else None

    chunks = in_chunks(scan, data, start)
    if any(chunk is None for chunk in chunks):
        return None
    columns = np.split(np.concatenate(chunks, axis=1), ends[:-1])
    return [
        bits[0].view(np.float64) if cell == NUMBER else bits[0] if cell == ID else bits.T
        for cell, bits in zip(cells, columns, strict=True)
    ]


def in_chunks(scan: Callable[[int, int], T], data: bytes, start: int) -> list[T]:
    """Share out `scan(start, stop)` over runs of whole lines. `data` ends with a line break."""
    cuts = [data.index(b"\n", at) + 1 for at in range(start + CHUNK, len(data), CHUNK)]
    if not cuts:
        return [scan(start, len(data))]
    return threads.each(scan, *zip(*pairwise(sorted({start, *cuts, len(data)})), strict=True))
