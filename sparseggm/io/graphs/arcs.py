"""What every graph format reads into, and how that becomes distinct edges or arcs."""

import unicodedata
from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from itertools import compress, count
from typing import Literal, NamedTuple

import numpy as np

from sparseggm.io.names import as_integer, plain_integers
from sparseggm.io.source import Source
from sparseggm.io.tables.cells import Cells
from sparseggm.io.tables.numbers import read_numbers
from sparseggm.tolerances import SAME_NUMBER

# A table with a place for every possible key beats sorting, up to this many places for each key.
DENSE_KEYS = 4

ONE_WAY = {
    "neighbour": "the graph is not symmetric: {a} lists {b} as a neighbour, but {b} does not list "
    "{a} ({count} one-way links in all). If the file is whole, as with k nearest neighbours, pass "
    "symmetrise=True or --symmetrise to make them edges.",
    "arc": "the graph is directed: it has an arc from {a} to {b}, and none back. Without their "
    "directions, arcs state other independences. Pass directed=True to keep them, or "
    "symmetrise=True to make edges of them all the same.",
}
UNEQUAL_WEIGHTS = (
    "the edge between {a} and {b} is listed with different weights, as when rows are "
    "standardised. Pass symmetrise=True to average them."
)
UNEQUAL_VALUES = (
    "the edge between {a} and {b} is listed with different values of {name!r}. Pass "
    "symmetrise=True or --symmetrise to read the edge without that attribute."
)
REPEATED_ARC = "the arc from {a} to {b} is listed again with other values. Keep one."
NO_DIRECTION = (
    "the file marks links as undirected, so they cannot be read as arcs. Mark them all as "
    "directed, or read them all as edges: with no --directed or directed=True, and with "
    "--symmetrise or symmetrise=True if some are arcs."
)


class Arcs(NamedTuple):
    """Links as a file lists them, from `tails` to `heads`, which index `nodes`."""

    nodes: Sequence[Hashable]
    tails: np.ndarray
    heads: np.ndarray
    weights: np.ndarray | None = None  # NaN where a link has none
    lines: np.ndarray | None = None
    # What a link means: an edge; half of one, which the other end lists too; or an arc.
    kind: Literal["edge", "neighbour", "arc"] = "neighbour"
    node_attributes: Sequence[dict] = ()  # none, or one for each node
    link_attributes: Sequence[dict] = ()  # none, or one for each link
    incidental: Collection[str] = ()  # attributes that name a listing, and so may differ
    keeps_zeros: bool = True  # whether a link of weight 0 is an edge
    marked_undirected: bool = False  # whether the file says of any link that it has no direction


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


def between(ends: np.ndarray, lines: np.ndarray) -> Arcs:
    """Return the arcs of rows of two words, with the nodes as they first appear."""
    words = ends.ravel().tolist()
    if (keys := plain_integers(words)) is not None:
        firsts, places = distinct(keys)
        ids = keys[firsts].tolist()
    else:
        spellings, places = _numbered(words)
        ids = as_ids(spellings)
        # 7 and 7.0 are one node, as are the two ways in which Unicode spells an accent.
        same = [unicodedata.normalize("NFC", word) for word in ids] if ids is spellings else ids
        if same != spellings:
            firsts, merged = distinct(_numbered(same)[1])
            ids, places = [ids[k] for k in firsts], merged[places]
    return Arcs(ids, places[::2], places[1::2], lines=lines)


def distinct(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return where each natural number first appears, in order, and each key's place among those.

    >>> distinct(np.array([7, 3, 7, 5]))
    (array([0, 1, 3]), array([0, 1, 0, 2]))
    """
    if keys.max(initial=0) > DENSE_KEYS * len(keys):
        keys = np.unique(keys, return_inverse=True)[1]
    first = np.full(keys.max(initial=0) + 1, len(keys))
    np.minimum.at(first, keys, np.arange(len(keys)))
    is_first = first[keys] == np.arange(len(keys))
    return np.flatnonzero(is_first), (np.cumsum(is_first) - 1)[first[keys]]


def _numbered(keys: list) -> tuple[list, np.ndarray]:
    """Return the distinct keys as they first appear, and each key's place among those."""
    seen = defaultdict[Hashable, int](count().__next__)
    places = np.fromiter(map(seen.__getitem__, keys), np.intp, len(keys))
    return list(seen), places


def read_weights(edges: Cells, column: int) -> np.ndarray:
    """Read a column that must be complete."""
    weights = read_numbers(edges, column)
    for k in np.flatnonzero(np.isnan(weights))[:1]:
        raise edges.source.error("this edge has no weight, but others have.", edges.lines[k])
    return weights


def simple_graph(source: Source, arcs: Arcs, directed: bool | None, symmetrise: bool) -> Arcs:
    """Return each edge or arc once, in the file's order, with no self-loops.

    If `directed` is None, they are arcs where the file says so, unless each has its reverse.
    """
    if directed and symmetrise:
        raise ValueError("directed keeps the arcs' directions and symmetrise drops them. Pass one.")
    n, kept = len(arcs.nodes), np.flatnonzero(arcs.tails != arcs.heads)
    tails, heads = arcs.tails[kept].astype(np.int64), arcs.heads[kept].astype(np.int64)
    first, edge = distinct(np.minimum(tails, heads) * n + np.maximum(tails, heads))

    def refuse(links: Sequence[int] | np.ndarray, message: str, **details: object) -> None:
        if len(links) and not symmetrise:
            k = links[0]
            a, b = repr(arcs.nodes[tails[k]]), repr(arcs.nodes[heads[k]])
            line = 0 if arcs.lines is None else arcs.lines[kept[k]]
            message = REPEATED_ARC if directed else message
            raise source.error(message.format(a=a, b=b, count=len(links), **details), line)

    if arcs.kind != "edge" and not directed:
        upward = np.bincount(edge, tails < heads)
        one_way = first[(upward == 0) | (upward == np.bincount(edge))]
        if directed is None and arcs.kind == "arc" and not symmetrise:
            directed = len(one_way) > 0
        else:
            refuse(one_way, ONE_WAY[arcs.kind])
    if directed:
        if arcs.marked_undirected:
            raise source.error(NO_DIRECTION)
        first, edge = distinct(tails * n + heads)
    weights = None
    if arcs.weights is not None:
        given = arcs.weights[kept]
        weights = given[first]
        unequal = ~np.isclose(given, weights[edge], rtol=SAME_NUMBER, atol=0, equal_nan=True)
        refuse(np.flatnonzero(unequal), UNEQUAL_WEIGHTS)
        known = ~np.isnan(given)
        shares = given[known] / np.bincount(edge[known])[edge[known]]
        weights[edge[unequal]] = np.bincount(edge[known], shares)[edge[unequal]]
    attributes = []
    if arcs.link_attributes:
        listed = [arcs.link_attributes[k] for k in kept.tolist()]
        attributes = [listed[k] for k in first.tolist()]
        for k in np.delete(np.arange(len(kept)), first).tolist():
            own, again = attributes[edge[k]], listed[k]
            for name, value in again.items():
                if repr(own.setdefault(name, value)) != repr(value):  # NaN is unequal to itself
                    refuse([] if name in arcs.incidental else [k], UNEQUAL_VALUES, name=name)
                    own[name] = None
        attributes = [{k: x for k, x in own.items() if x is not None} for own in attributes]
    if weights is not None and not arcs.keeps_zeros:
        attributes = list(compress(attributes, linked := weights != 0))
        first, weights = first[linked], weights[linked]
    edges = Arcs(
        arcs.nodes, tails[first], heads[first], weights, kind="arc" if directed else "edge"
    )
    return edges._replace(node_attributes=arcs.node_attributes, link_attributes=attributes)
