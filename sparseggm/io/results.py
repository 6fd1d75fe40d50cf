"""Rows of numbers as text, at full precision."""

import operator
from collections.abc import Callable, Hashable, Iterable
from typing import BinaryIO

import numpy as np

from sparseggm import threads
from sparseggm.io.names import as_cell, as_cells
from sparseggm.kernels.text.printing import WIDEST, print_rows
from sparseggm.models.labels import GridLabels, Labels
from sparseggm.models.labels.base import Subset
from sparseggm.models.labels.simple import RangeLabels

# Numbers that one task prints. Only a few tasks' text is held at a time.
BLOCK = 2**17


def write_header(stream: BinaryIO, headings: Iterable[Hashable]) -> None:
    """Write a line of labels."""
    stream.write((",".join(as_cells(headings)) + "\n").encode())


def write_rows(stream: BinaryIO, values: np.ndarray, nodes: Labels | None = None) -> None:
    """Write the rows of a 2-D array, each after its node if `nodes` is given."""
    if not np.isfinite(values).all():
        raise ValueError("A result is too large for a 64-bit float. Rescale the model.")
    layout = ",".join("0" * values.shape[1]) + "\n"

    def lines(rows: slice) -> bytes:
        if nodes is None:
            return printed(values[rows], layout)
        return _labelled(values[rows], layout, nodes[rows])

    write_blocks(stream, lines, *values.shape)


def write_blocks(stream: BinaryIO, lines: Callable[[slice], bytes], rows: int, width: int) -> None:
    """Write the `lines` of one slice of the rows after another, printing several at a time."""
    step = BLOCK // max(width, 1) + 1
    blocks, batch = [slice(k, k + step) for k in range(0, rows, step)], 2 * threads.count()
    for first in range(0, len(blocks), batch):
        stream.writelines(threads.each(lines, blocks[first : first + batch]))


def _labelled(values: np.ndarray, layout: str, nodes: Subset) -> bytes:
    if isinstance(whole := nodes.parent, RangeLabels | GridLabels):  # these labels are numbers too
        parts = np.unravel_index(nodes.indices, getattr(whole, "shape", len(whole)))
        return printed(np.column_stack([*parts, values]), f"{as_cell(whole[0])},{layout}")
    numbers = printed(values, "," + layout).decode().splitlines(keepends=True)
    return "".join(map(operator.add, as_cells(nodes), numbers)).encode()


def printed(values: np.ndarray, layout: str) -> bytes:
    """Print each row like `layout`, which is a row of zeros."""
    numbers, pieces = np.array(values, np.float64, order="C"), layout.split("0")
    glue = np.frombuffer("".join(pieces).encode(), np.uint8)
    cuts = np.cumsum([0, *map(len, pieces)])
    text = np.empty(WIDEST * numbers.size + len(glue) * len(numbers), np.uint8)
    return text[: print_rows(numbers.view(np.int64), glue, cuts, text)].tobytes()
