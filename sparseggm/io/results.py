"""Results as CSV, at full precision."""

import operator
from collections.abc import Hashable, Iterable
from typing import BinaryIO

import numpy as np

from sparseggm import threads
from sparseggm.io.names import as_cell
from sparseggm.kernels.text.printing import WIDEST, print_rows
from sparseggm.models.labels import GridLabels, Labels
from sparseggm.models.labels.base import Subset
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
    layout = ",".join("0" * values.shape[1]) + "\n"
    if nodes is None:
        return _printed(values, layout)
    indices: np.ndarray = np.arange(start, start + len(values))
    if isinstance(nodes, Subset):
        indices, nodes = nodes.indices[indices], nodes.parent
    if isinstance(nodes, RangeLabels | GridLabels):  # these labels are numbers too
        parts = np.unravel_index(indices, getattr(nodes, "shape", len(nodes)))
        return _printed(np.column_stack([*parts, values]), f"{as_cell(nodes[0])},{layout}")
    numbers = _printed(values, "," + layout).decode().splitlines(keepends=True)
    return "".join(map(operator.add, map(as_cell, nodes.at(indices)), numbers)).encode()


def _printed(values: np.ndarray, layout: str) -> bytes:
    """Print each row like `layout`, which is a row of zeros."""
    bits, pieces = np.array(values, np.float64, order="C").view(np.int64), layout.split("0")
    glue, cuts = (
        np.frombuffer("".join(pieces).encode(), np.uint8),
        np.cumsum([0, *map(len, pieces)]),
    )
    text = np.empty(WIDEST * bits.size + len(glue) * len(bits), np.uint8)
    return text[: print_rows(bits, glue, cuts, text)].tobytes()
