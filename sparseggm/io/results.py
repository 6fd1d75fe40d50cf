"""Rows of numbers as CSV, at full precision."""

import operator
from collections.abc import Hashable, Iterable
from itertools import islice
from typing import BinaryIO

import numpy as np

from sparseggm.io.names import as_cells
from sparseggm.labels import Labels

BLOCK = 2**17  # numbers whose text is held at a time


def write_header(stream: BinaryIO, headings: Iterable[Hashable]) -> None:
    """Write a line of labels."""
    stream.write((",".join(as_cells(headings)) + "\n").encode())


def write_rows(stream: BinaryIO, values: np.ndarray, nodes: Labels | None = None) -> None:
    """Write the rows of a 2-D array, each after its node if `nodes` is given."""
    if not np.isfinite(values).all():
        raise ValueError("A result is too large for a 64-bit float. Rescale the model.")
    rows, width = values.shape
    layout = ("" if nodes is None else ",") + ",".join(["%r"] * width) + "\n"
    step, labels = BLOCK // max(width, 1) + 1, iter(() if nodes is None else nodes)
    for start in range(0, rows, step):
        block = values[start : start + step]
        text = (layout * len(block)) % tuple(block.ravel().tolist())
        text = text.replace(".0,", ",").replace(".0\n", "\n")
        if nodes is not None:
            cells = as_cells(islice(labels, step))
            text = "".join(map(operator.add, cells, text.splitlines(keepends=True)))
        stream.write(text.encode())
