"""What every graph format reads into, and how that becomes undirected edges."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple, cast

import numpy as np

from sparseggm.io.cells import Cells
from sparseggm.io.names import as_integer
from sparseggm.io.numbers import read_numbers
from sparseggm.io.source import Source


class Arcs(NamedTuple):
    """Links as a file lists them, from `tails` to `heads`, which index `nodes`."""

    nodes: Sequence[Hashable]
    tails: np.ndarray
    heads: np.ndarray
    weights: np.ndarray | None = None
    lines: np.ndarray | None = None
    mutual: bool = True  # the format lists each edge in both directions
    node_attributes: Sequence[tuple[int, dict]] = ()
    edge_attributes: Sequence[tuple[int, int, dict]] = ()


def as_ids(words: list[str]) -> list[int] | list[str]:
    """Return integers if every id is one. Leading zeros mark a code, which stays text.

    >>> as_ids(["2", "1.0"]), as_ids(["2", "01"])
    ([2, 1], ['2', '01'])
    """
    integers = {word: as_integer(word) for word in set(words)}
    for word, integer in integers.items():
        if integer is None or (word[:1] == "0" and word[1:2].isdigit()):
            return words
    return cast(list[int], list(map(integers.get, words)))


def read_weights(edges: Cells, column: int) -> np.ndarray:
    """Read a column that must be complete."""
    weights = read_numbers(edges, column)
    for k in np.flatnonzero(np.isnan(weights))[:1]:
        raise edges.source.error("this edge has no weight, but others have.", edges.lines[k])
    return weights


def undirected(source: Source, arcs: Arcs, symmetrise: bool) -> Arcs:
    """Return each edge once, in the file's order, with no self-loops."""
    n, kept = len(arcs.nodes), np.flatnonzero(arcs.tails != arcs.heads)
    tails, heads = arcs.tails[kept].astype(np.int64), arcs.heads[kept].astype(np.int64)
    pairs = np.minimum(tails, heads) * n + np.maximum(tails, heads)
    _, first, edge = np.unique(pairs, return_index=True, return_inverse=True)

    def ends(k: int) -> tuple[str, str, int]:
        line = 0 if arcs.lines is None else arcs.lines[kept[k]]
        return repr(arcs.nodes[tails[k]]), repr(arcs.nodes[heads[k]]), line

    listed = np.bincount(edge)
    if arcs.mutual and not symmetrise:
        one_way = np.bincount(edge, tails < heads) % listed == 0
        for k in np.flatnonzero(one_way[edge])[:1]:
            a, b, line = ends(k)
            raise source.error(
                f"the graph is not symmetric: {a} lists {b} as a neighbour, but {b} does not list "
                f"{a} ({one_way.sum()} one-way links in all). If the file is whole, as with k "
                "nearest neighbours, pass symmetrise=True or --symmetrise to make them edges.",
                line,
            )
    order, weights = np.argsort(first), None
    if arcs.weights is not None:
        given = arcs.weights[kept]
        weights = np.bincount(edge, given / listed[edge])[order]
        unequal = np.flatnonzero(~np.isclose(given, given[first][edge], rtol=1e-10, atol=0))
        if len(unequal) and not symmetrise:
            a, b, line = ends(unequal[0])
            source.warn(
                f"the weights are not symmetric (see {a} and {b}), so the graph is read without "
                "them. Pass symmetrise=True to average them.",
                line,
            )
            weights = None
    tails, heads = tails[first[order]], heads[first[order]]
    return arcs._replace(tails=tails, heads=heads, weights=weights, lines=None, mutual=False)
