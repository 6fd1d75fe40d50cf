"""Tests of a graph's independences against samples."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtr

from sparseggm import memory, threads
from sparseggm.errors import import_extra
from sparseggm.labels import Labels
from sparseggm.labels.arrays import nodes_last
from sparseggm.labels.forms import collect
from sparseggm.labels.matching import match_nodes
from sparseggm.labels.values import Container, axes_of
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.models.samples import CHUNK, inverse_factors, standardised, table_width

if TYPE_CHECKING:
    import pandas as pd

BYTES_PER_TEST = 600  # its set of labels, its indices and its row
UNTESTABLE = "so a partial correlation among them cannot be tested. Exclude one of them."


def observed_columns(data: Container, nodes: Labels, keep: Indices) -> ArrayLike:
    """Return the table's columns for the nodes `keep`, in their order."""
    observed = nodes.take(keep)
    data = nodes_last(data, nodes, "data") if hasattr(data, "shape") else np.asarray(data)
    width = table_width(data)
    axis = (axes_of(data) or (None,))[-1]
    found = None if axis is None or axis.is_default else nodes.find_all(collect(axis.labels))
    # Names cannot go by position on a diagram, whose order is that in which its links were typed.
    is_named = axis is not None and isinstance(axis.labels[0], str) and not nodes.is_numbered
    if found is not None and (is_named or found.max(initial=-1) >= 0):
        nodes.refuse_repeats(found[np.isin(found, keep)])
        for v in np.setdiff1d(keep, found)[:1]:
            raise ValueError(
                f"data has no column {nodes[v]!r}. Rename its column or, if that node is "
                "unobserved, pass it in exclude."
            )
        columns: NDArray[np.integer] = np.argsort(found)[np.sort(found).searchsorted(keep)]
    elif width in (len(nodes), len(keep)):
        named, places = (nodes, keep) if width == len(nodes) else (observed, np.arange(len(keep)))
        order = match_nodes(axis, named, "data", table=True)
        columns = places if order is None else order[places]
    else:
        raise ValueError(
            f"data has {width} columns, but must have one for each of {observed!r}. "
            "Pass unobserved nodes in exclude."
        )
    return (data.iloc if hasattr(data, "iloc") else data)[:, columns]


def check(
    tests: Iterable[tuple[int, int, Indices]], table: ArrayLike, nodes: Labels
) -> pd.DataFrame:
    """Test that each a and b have no partial correlation. The table has a column for each node."""
    pandas = import_extra("pandas")
    memory.require(
        BYTES_PER_TEST * len(nodes) ** 2 / 2,
        f"Testing each pair of {len(nodes):,} nodes",
        "Exclude some of them.",
    )
    Z, _, _ = standardised(table, nodes)
    with threads.safe_blas(len(Z)):
        S = Z @ Z.T
    members = [[*given.tolist(), a, b] for a, b, given in tests]
    sizes = np.fromiter(map(len, members), int, len(members))
    if Z.shape[1] <= sizes.max(initial=0):
        *given, a, b = nodes.at(np.array(members[sizes.argmax()]))
        raise ValueError(
            f"Too few samples: testing {a!r} and {b!r} given {given!r} needs {sizes.max() + 1}, "
            f"but data has {Z.shape[1]}."
        )
    t = np.empty(len(members))  # r/√(1 − r²), for each partial correlation r
    for size in np.unique(sizes).tolist():
        rows = np.flatnonzero(sizes == size)
        for some in np.array_split(rows, 1 + len(rows) * size**2 // CHUNK):
            group = np.array([members[k] for k in some], int).reshape(-1, size)
            W = inverse_factors(S[group[:, :, None], group[:, None]], group, nodes, UNTESTABLE)
            t[some] = -W[:, -1, -2] / W[:, -2, -2]
    freedom, labels = Z.shape[1] - sizes, list(nodes)
    p = 2 * stdtr(freedom, -np.abs(t) * np.sqrt(freedom))
    return pandas.DataFrame(
        {
            "a": [labels[row[-2]] for row in members],
            "b": [labels[row[-1]] for row in members],
            "given": [{labels[v] for v in row[:-2]} for row in members],
            "correlation": t / np.hypot(1, t),
            "p_value": p,
            "adjusted_p_value": _holm(p),
        }
    )


def _holm(p: Values) -> Values:
    """Multiply the smallest of m p-values by m, the next by m − 1, and so on, keeping the order."""
    order, adjusted = p.argsort(), np.empty_like(p)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return adjusted.clip(max=1)
