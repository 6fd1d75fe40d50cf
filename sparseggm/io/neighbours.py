"""Neighbour lists: the graph files of R-INLA, and the GAL and GWT files of GeoDa and spdep."""

import re
from collections.abc import Hashable, Sequence
from itertools import chain

import numpy as np

from sparseggm.io.arcs import Arcs, as_ids, read_weights
from sparseggm.io.cells import Row, split_cells
from sparseggm.io.names import as_integer
from sparseggm.io.source import Source, quote

INLA_BINARY = b"\xff\xff\xff\xff"  # -1 as an int32
# A GWT file omits its islands, but one that is nearly all islands has a wrong size.
MOST_ISLANDS_PER_BYTE = 1


def read_inla(source: Source) -> Arcs:
    """Read a stream of integers: n, then n records of an id, a count and the neighbours."""
    if source.data.startswith(INLA_BINARY):
        numbers = np.frombuffer(source.data, "<i4", len(source.data) // 4)[1:].tolist()
        lines = [0] * len(numbers)
    else:
        rows = _rows(re.sub("#.*", "", source.text()))
        numbers = list(map(as_integer, chain.from_iterable(row.cells for row in rows)))
        lines = [row.line for row in rows for _ in row.cells]

    # Reading stops at the first word that is not a natural number, as it does at the end.
    valid = next((k for k, x in enumerate(numbers) if x is None or x < 0), len(numbers))
    if valid == 0:
        raise source.error("expected the number of nodes.", min(lines, default=1))
    n = numbers[0]
    ids: list[int] = []
    records: list[tuple[int, list[int]]] = []
    at = 1
    while len(ids) < n:
        end = at + 2 + (numbers[at + 1] if at + 1 < valid else 0)
        if valid < min(end, len(numbers)):
            raise source.error("expected only counts and node numbers here.", lines[valid])
        if end > valid:
            raise source.error(
                f"the file ends after {len(ids)} of the {n} records that it declares. "
                "It is truncated, or a count is wrong.",
                max(lines, default=0),
            )
        ids.append(numbers[at])
        records.append((lines[at], numbers[at + 2 : end]))
        at = end
    first = int(0 not in ids)
    for k in (k for k, node in enumerate(ids) if node >= n + first):
        message = f"node {ids[k]} is outside {first} to {n + first - 1}, the declared range."
        raise source.error(message, records[k][0])
    return _linked(source, ids, records)


def read_gal(source: Source) -> Arcs:
    """Read a header, then for each node a line "id count" and a line of its neighbours."""
    body = _rows(source.text())
    n, header = _size(source, body)
    records: list[tuple[int, tuple[str, ...]]] = []
    words, rows = [], iter(body[1:])
    for line, cells in rows:
        if len(records) == n:
            raise source.error(f"there are more records than the {n} of line {header}.", line)
        if len(cells) != 2:
            raise source.error(f"expected 'id count', but found {quote(' '.join(cells))}.", line)
        count = source.natural(cells[1], "a count of neighbours", line)
        last, neighbours = next(rows, (line, ())) if count else (line, ())
        if len(neighbours) != count:
            message = f"node {cells[0]} declares {count} neighbours, but lists {len(neighbours)}."
            raise source.error(message, last)
        words.append(cells[0])
        records.append((last, neighbours))
    if len(records) < n:
        raise source.error(
            f"the file ends after {len(records)} of the {n} records that line {header} declares. "
            "It is truncated, or the declared size is wrong.",
            body[-1].line,
        )
    ids = as_ids(words)
    if ids and isinstance(ids[0], int):
        return _linked(source, ids, [(line, [*map(_id, listed)]) for line, listed in records])
    return _linked(source, ids, records)


def read_gwt(source: Source, islands_named: bool) -> Arcs:
    """Read a header, then lines "id neighbour weight"."""
    table = split_cells(source, source.text(), " ")
    n, header = _size(source, table.top())
    body = table.take(slice(1, None))
    for line, cells in map(body.row, np.flatnonzero(body.widths != 3)):
        found = quote(" ".join(cells))
        raise source.error(f"expected 'id neighbour weight', but found {found}.", line)
    ends = as_ids(body.column(0) + body.column(1))
    ids: list = list(dict.fromkeys(ends))
    if len(ids) < n and not islands_named:
        first = int(0 not in ids)
        numbered = all(isinstance(node, int) and first <= node < n + first for node in ids)
        if numbered and n - len(ids) <= MOST_ISLANDS_PER_BYTE * len(source.data):
            ids = list(range(first, n + first))
    if len(ids) > n or (len(ids) < n and not islands_named):
        advice = " GWT omits islands: name every node with nodes=." if len(ids) < n else ""
        raise source.error(f"this declares {n} nodes, but {len(ids)} are named.{advice}", header)
    index = {node: k for k, node in enumerate(ids)}
    tails, heads = np.array([index[end] for end in ends], int).reshape(2, -1)
    return Arcs(ids, tails, heads, read_weights(body, 2), body.lines)


def _rows(text: str) -> list[Row]:
    lines = enumerate(map(str.split, text.split("\n")), 1)
    return [Row(line, tuple(words)) for line, words in lines if words]


def _size(source: Source, rows: list[Row]) -> tuple[int, int]:
    """Return n and its line, from a header "n" or "flag n name key"."""
    if len(rows) < 2:
        raise source.error("the file ends before its first record.", rows[0].line if rows else 1)
    line, cells = rows[0]
    if len(cells) > 1:
        source.natural(cells[0], "a header, 'n' or '0 n name key'", line)
    return source.natural(cells[len(cells) > 1], "the number of nodes", line), line


def _id(word: str) -> Hashable:
    return word if (integer := as_integer(word)) is None else integer


def _linked(
    source: Source, ids: Sequence[Hashable], records: Sequence[tuple[int, Sequence[Hashable]]]
) -> Arcs:
    """Turn each id's record, a line number and its neighbours, into arcs."""
    index: dict[Hashable, int] = {}
    for k, node in enumerate(ids):
        if index.setdefault(node, k) != k:
            raise source.error(f"node {node!r} has a second record.", records[k][0])
    heads = []
    for node, (line, neighbours) in zip(ids, records, strict=True):
        try:
            heads += [index[neighbour] for neighbour in neighbours]
        except KeyError as error:
            message = f"node {node!r} lists the neighbour {error}, which has no record."
            raise source.error(message, line) from None
    tails = np.repeat(np.arange(len(ids)), [len(neighbours) for _, neighbours in records])
    lines = np.array([line for line, _ in records], int)[tails]
    return Arcs(ids, tails, np.array(heads, int), None, lines)
