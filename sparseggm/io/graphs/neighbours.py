"""Neighbour lists: the graph files of R-INLA, and the GAL and GWT files of GeoDa and spdep."""

import re
from collections.abc import Callable, Hashable, Sequence
from itertools import chain

import numpy as np

from sparseggm.io.graphs.arcs import Arcs, as_ids, between, distinct, read_weights
from sparseggm.io.names import as_integer, plain_integers
from sparseggm.io.source import Source, quote
from sparseggm.io.tables.cells import split_cells
from sparseggm.labels import as_labels

INLA_BINARY = b"\xff\xff\xff\xff"  # -1 as an int32


def read_inla(source: Source) -> Arcs:
    """Read a stream of integers: n, then n records of an id, a count and the neighbours."""
    numbers, lines = _inla_numbers(source)
    # Reading stops at the first word that is not a natural number, as it does at the end.
    stream = numbers[: np.append(numbers < 0, True).argmax()].tolist()
    if not stream:
        raise source.error("expected the number of nodes.", lines[0] if len(lines) else 1)
    n, at = stream[0], 1
    starts: list[int] = []
    for _ in range(n):
        end = at + 2 + (stream[at + 1] if at + 1 < len(stream) else 0)
        if end > len(stream) < len(numbers):
            raise source.error("expected only counts and node numbers here.", lines[len(stream)])
        if end > len(stream):
            raise source.error(
                f"the file ends after {len(starts)} of the {n} records that it declares. "
                "It is truncated, or a count is wrong.",
                lines[-1],
            )
        starts.append(at)
        at = end
    records = np.array(starts, int)
    ids, first = numbers[records], int(numbers[records].all())
    for k in np.flatnonzero(ids >= n + first)[:1]:
        message = f"node {ids[k]} is outside {first} to {n + first - 1}, the declared range."
        raise source.error(message, lines[records[k]])
    neighbours = np.delete(numbers[:at], np.r_[0, records, records + 1])
    counts = numbers[records + 1].astype(int)
    arcs = _linked(source, ids.tolist(), counts, neighbours, lines[records])
    # R-INLA stores each record at its id, so the order of the records means nothing.
    places = ids.astype(int) - first
    return arcs._replace(
        nodes=range(first, n + first), tails=places[arcs.tails], heads=places[arcs.heads]
    )


def _inla_numbers(source: Source) -> tuple[np.ndarray, np.ndarray]:
    """Return each word as an integer, or -1 if it is none, and its line."""
    if source.data.startswith(INLA_BINARY):
        numbers = np.frombuffer(source.data, "<i4", len(source.data) // 4)[1:]
        return numbers, np.zeros(len(numbers), int)
    rows, lines = _rows(re.sub("#.*", "", source.text()))
    words = list(chain.from_iterable(rows))
    return _integers(words, lambda _: -1), np.repeat(lines, list(map(len, rows)))


def read_gal(source: Source) -> Arcs:
    """Read a header, then for each node a line "id count" and a line of its neighbours."""
    rows, lines = _rows(source.text())
    n = _size(source, rows[:2], lines[:2])
    words: list[str] = []
    neighbours: list[str] = []
    counts, record_lines, body = [], [], zip(rows[1:], lines[1:], strict=True)
    for cells, line in body:
        if len(words) == n:
            raise source.error(f"there are more records than the {n} of line {lines[0]}.", line)
        if len(cells) != 2:
            raise source.error(f"expected 'id count', but found {quote(' '.join(cells))}.", line)
        count = source.natural(cells[1], "a count of neighbours", line)
        listed, line = next(body, ([], line)) if count else ([], line)
        if len(listed) != count:
            message = f"node {cells[0]} declares {count} neighbours, but lists {len(listed)}."
            raise source.error(message, line)
        words.append(cells[0])
        neighbours += listed
        counts.append(count)
        record_lines.append(line)
    if len(words) < n:
        raise source.error(
            f"the file ends after {len(words)} of the {n} records that line {lines[0]} declares. "
            "It is truncated, or the declared size is wrong.",
            lines[-1],
        )
    ids = as_ids(words)
    linked = neighbours if ids is words else _integers(neighbours, str)
    return _linked(source, ids, np.array(counts, int), linked, np.array(record_lines, int))


def read_gwt(source: Source, islands_named: bool) -> Arcs:
    """Read a header, then lines "id neighbour weight"."""
    table = split_cells(source, source.text(), " ")
    body = table.take(slice(1, None))
    for line, cells in map(body.row, np.flatnonzero(body.widths != 3)):
        found = quote(" ".join(cells))
        raise source.error(f"expected 'id neighbour weight', but found {found}.", line)
    arcs = between(np.column_stack([body.array(0), body.array(1)]), body.lines)
    arcs = arcs._replace(weights=read_weights(body, 2))
    n = _size(source, [row.cells for row in table.top()], table.lines[:1].tolist())
    # The nodes come in the order of their own records, rather than of their first mention.
    ends = np.append(arcs.tails, arcs.heads)
    firsts, places = distinct(ends)
    ids: list = [arcs.nodes[k] for k in ends[firsts].tolist()]
    first, recorded = int(0 not in ids), np.count_nonzero(firsts < len(body))
    numbered = all(isinstance(node, int) and first <= node < n + first for node in ids)
    # A file with more islands than bytes has a wrong size.
    if numbered and 0 <= n - len(ids) <= (0 if islands_named else len(source.data)):
        # A node with no record stands at its own number, so a sorted file gives sorted nodes.
        numbers, order = np.array(ids) - first, np.arange(n)
        order[np.sort(numbers[:recorded])] = numbers[:recorded]
        ids, places = (order + first).tolist(), order.argsort()[numbers][places]
    if len(ids) > n or (len(ids) < n and not islands_named):
        advice = " GWT omits islands: name every node with nodes=." if len(ids) < n else ""
        message = f"this declares {n} nodes, but {len(ids)} are named.{advice}"
        raise source.error(message, table.lines[0])
    tails, heads = places.reshape(2, -1)
    return arcs._replace(nodes=ids, tails=tails, heads=heads)


def _rows(text: str) -> tuple[list[list[str]], list[int]]:
    """Return the words of each line that has any, and the numbers of those lines."""
    rows = list(map(str.split, text.split("\n")))
    return list(filter(None, rows)), [line for line, row in enumerate(rows, 1) if row]


def _size(source: Source, rows: Sequence[Sequence[str]], lines: list[int]) -> int:
    """Return n, from the header "n" or "flag n name key" in the first row."""
    if len(rows) < 2:
        raise source.error("the file ends before its first record.", min(lines, default=1))
    if len(header := rows[0]) > 1:
        source.natural(header[0], "a header, 'n' or '0 n name key'", lines[0])
    return source.natural(header[len(header) > 1], "the number of nodes", lines[0])


def _integers(words: list[str], otherwise: Callable[[str], Hashable]) -> np.ndarray:
    """Return the integers that the words spell, with `otherwise(word)` for one that spells none."""
    if (plain := plain_integers(words)) is not None:
        return plain
    read = [otherwise(w) if (integer := as_integer(w)) is None else integer for w in words]
    return np.array(read, object)  # an integer may have more than 64 bits


def _linked(
    source: Source, ids: list, counts: np.ndarray, neighbours: np.ndarray | list, lines: np.ndarray
) -> Arcs:
    """Turn records into arcs. Each has an id, a line, and the next `counts[k]` of `neighbours`."""
    if len(set(ids)) < len(ids):
        seen: dict[Hashable, int] = {}
        k = next(k for k, node in enumerate(ids) if seen.setdefault(node, k) != k)
        raise source.error(f"node {ids[k]!r} has a second record.", lines[k])
    tails, heads = np.repeat(np.arange(len(ids)), counts), as_labels(ids).find_all(neighbours)
    for k in np.flatnonzero(heads < 0)[:1]:
        raise source.error(
            f"node {ids[tails[k]]!r} lists the neighbour {neighbours[k]}, which has no record.",
            lines[tails[k]],
        )
    return Arcs(ids, tails, heads, None, lines[tails])
