"""Results as CSV, at full precision."""

from collections.abc import Hashable, Iterable
from typing import BinaryIO

import numpy as np

from sparseggm import threads
from sparseggm.io.names import as_cell
from sparseggm.kernels.printing import WIDEST, print_rows
from sparseggm.models.labels import GridLabels, Labels
from sparseggm.models.labels.simple import RangeLabels

# Numbers that one task prints. Only a few tasks' text is held at a time.
BLOCK = 2**17


def write_header(stream: BinaryIO, headings: Iterable[Hashable]) -> None:
    """Write a line of labels."""
    stream.write((",".join(map(as_cell, headings)) + "\n").encode())


def write_rows(stream: BinaryIO, values: np.ndarray, nodes: Labels | None = None) -> None:
    """Write the rows of a 2-D array, each after its node if `nodes` is given."""
    if not np.isfinite(values).all():
        raise ValueError("A result is too large for a 64-bit float. Rescale the model.")
    step = BLOCK // max(values.shape[1], 1) + 1

    def block(start: int) -> bytes:
        return _lines(values[start : start + step], nodes, start)

    starts, batch = range(0, len(values), step), 2 * threads.count()
    for first in range(0, len(starts), batch):
        stream.writelines(threads.each(block, starts[first : first + batch]))


def _lines(values: np.ndarray, nodes: Labels | None, start: int) -> bytes:
    indices = np.arange(start, start + len(values))
    if nodes is None:
        return _printed(values)
    if isinstance(nodes, RangeLabels):
        return _printed(np.column_stack([indices, values]))
    if isinstance(nodes, GridLabels):  # no cell of a grid needs inspecting
        cells = [f'"{label}"' for label in nodes.at(indices)]
    else:
        cells = list(map(as_cell, nodes.at(indices)))
    numbers = _printed(values).decode().splitlines(keepends=True)
    return "".join(map(",".join, zip(cells, numbers, strict=True))).encode()


def _printed(values: np.ndarray) -> bytes:
    bits = np.array(values, np.float64, order="C").view(np.int64)
    text = np.empty(WIDEST * bits.size, np.uint8)
    return text[: print_rows(bits, text)].tobytes()
