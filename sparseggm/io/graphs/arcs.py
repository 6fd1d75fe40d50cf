"""What every graph format reads into, and how that becomes undirected edges."""

from collections.abc import Hashable, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from sparseggm.io.names import as_integer, plain_integers
from sparseggm.io.source import Source
from sparseggm.io.tables.cells import Cells
from sparseggm.io.tables.long import ID, NUMBER, WORD, scan_rows
from sparseggm.io.tables.numbers import decimal_mark, read_numbers

# A table with a place for every possible key beats sorting, up to this many places for each key.
DENSE_KEYS = 4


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


def as_ids(words: list[str]) -> list:
    """Return integers if every id is one. Leading zeros mark a code, which stays text.

    >>> as_ids(["2", "1.0"]), as_ids(["2", "01"])
    ([2, 1], ['2', '01'])
    """
    if (plain := plain_integers(words)) is not None:
        return plain.tolist()
    integers = []
    for word in words:
        if (integer := as_integer(word)) is None or (word[:1] == "0" and word[1:2].isdigit()):
            return words
        integers.append(integer)
    return integers


def between(ends: np.ndarray, weights: np.ndarray | None, lines: np.ndarray) -> Arcs:
    """Return the arcs of rows of two words or integers, with the nodes as they first appear."""
    keys = ends.ravel()
    if keys.dtype == object and (integers := plain_integers(keys.tolist())) is not None:
        keys = integers
    if keys.dtype != object:
        firsts, places = distinct(keys)
        ids = keys[firsts].tolist()
    else:
        spellings, places = _numbered(keys.tolist())
        if (ids := as_ids(spellings)) is not spellings:  # 7 and 7.0 are one node
            ids, merged = _numbered(ids)
            places = merged[places]
    return Arcs(ids, places[::2], places[1::2], weights, lines)


def scan_arcs(text: str, top: Cells, columns: list[int], width: int) -> Arcs | None:
    """Read a long table's columns of two ids and perhaps a weight, if its rows are all alike."""
    (tail, head, *weight), cells = columns, [NUMBER] * width
    numbered = plain_integers(top.column(tail) + top.column(head)) is not None
    cells[tail] = cells[head] = ID if numbered else WORD
    scanned = scan_rows(text, top, cells, decimal_mark(top, weight[0]) if weight else ".")
    if not scanned or (weight and np.isnan(scanned[weight[0]]).any()):
        return None
    ends = np.array([scanned[tail], scanned[head]], np.int64 if numbered else object).T
    lines = top.lines[0] + np.arange(len(ends))
    return between(ends, scanned[weight[0]] if weight else None, lines)


def distinct(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return where each natural number first appears, in order, and each key's place among those.

    >>> distinct(np.array([7, 3, 7, 5]))
    (array([0, 1, 3]), array([0, 1, 0, 2]))
    """
    if keys.max(initial=0) > DENSE_KEYS * len(keys):
        keys = np.unique(keys, return_inverse=True)[1]
    first = np.full(keys.max(initial=0) + 1, len(keys))
    np.minimum.at(first, keys, np.arange(len(keys)))
    return _ranked(first[keys])


def _numbered(keys: list) -> tuple[list, np.ndarray]:
    """Return the distinct keys as they first appear, and each key's place among those."""
    seen: dict[Hashable, int] = {}
    first_equals = np.fromiter(map(seen.setdefault, keys, count()), np.intp, len(keys))
    return list(seen), _ranked(first_equals)[1]


def _ranked(first_equals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Finish `distinct`, given the position of the first key that equals each."""
    is_first = first_equals == np.arange(len(first_equals))
    return np.flatnonzero(is_first), (np.cumsum(is_first) - 1)[first_equals]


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
    first, edge = distinct(np.minimum(tails, heads) * n + np.maximum(tails, heads))

    def ends(k: int) -> tuple[str, str, int]:
        line = 0 if arcs.lines is None else arcs.lines[kept[k]]
        return repr(arcs.nodes[tails[k]]), repr(arcs.nodes[heads[k]]), line

    listed = np.bincount(edge)
    if arcs.mutual and not symmetrise:
        upward = np.bincount(edge, tails < heads)
        one_way = np.flatnonzero((upward == 0) | (upward == listed))
        if len(one_way):
            a, b, line = ends(first[one_way[0]])
            raise source.error(
                f"the graph is not symmetric: {a} lists {b} as a neighbour, but {b} does not list "
                f"{a} ({len(one_way)} one-way links in all). If the file is whole, as with k "
                "nearest neighbours, pass symmetrise=True or --symmetrise to make them edges.",
                line,
            )
    weights = None
    if arcs.weights is not None:
        given = arcs.weights[kept]
        weights = np.bincount(edge, given / listed[edge])
        unequal = np.flatnonzero(~np.isclose(given, given[first][edge], rtol=1e-10, atol=0))
        if len(unequal) and not symmetrise:
            a, b, line = ends(unequal[0])
            source.warn(
                f"the weights are not symmetric (see {a} and {b}), so the graph is read without "
                "them. Pass symmetrise=True to average them.",
                line,
            )
            weights = None
    tails, heads = tails[first], heads[first]
    return arcs._replace(tails=tails, heads=heads, weights=weights, lines=None, mutual=False)
