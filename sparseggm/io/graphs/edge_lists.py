"""Edge lists: a row holds two ids and perhaps a weight, or the id of an island."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from sparseggm.io.graphs.arcs import Arcs, between, read_weights
from sparseggm.io.graphs.edge_columns import (
    Header,
    find_columns,
    first_edge,
    has_number,
    named_ends,
)
from sparseggm.io.names import as_integer
from sparseggm.io.source import FileError, Source, quote
from sparseggm.io.tables.cells import (
    CELL_ERROR,
    QUOTED,
    SEPARATORS,
    Cells,
    split_cells,
    with_header_uncommented,
)
from sparseggm.io.tables.numbers import MISSING, is_number, read_numbers

# "sep=;" is Excel's note of the delimiter.
COMMENT = re.compile(
    rf"^[ \t]*(?!{CELL_ERROR.pattern})[#%].*|[ \t]+#[ \t].*|\Asep=.$", re.MULTILINE
)
ATTRIBUTES = re.compile(
    r"(?<=\s)\{(?=['}])(?:.*?'weight': (?:np\.\w+\()?([^,})]+))?.*\}", re.MULTILINE
)
PADDED = re.compile("0[0-9]")


def read_edge_list(source: Source, nodes_named: bool) -> Arcs:
    """Read the rows, in which an edge may appear once or in both directions."""
    header, line, body = _split(source)
    columns = find_columns(header, body, line)
    weight = [] if columns.weight is None else [columns.weight]
    words = np.array([body.array(k) for k in (columns.tail, columns.head, *weight)])
    filled = words.astype(bool)
    linked = np.asarray(filled[1:].any(axis=0))
    _check_rows(body, words[0], filled, linked)
    ends = np.where(linked, words[:2], words[0]).T  # an island is a loop, which will be dropped
    arcs = between(ends, body.lines)._replace(kind="arc" if columns.directed else "edge")
    if not nodes_named:
        _check_ids(arcs, header, body)
    if filled[2:].any():
        weights = np.zeros(len(body))
        weights[linked] = read_weights(body.take(linked), *weight)
        arcs = arcs._replace(weights=weights)
    return arcs._replace(link_attributes=_numbers(header, body, columns.others), incidental=header)


def _numbers(header: Header, body: Cells, columns: Sequence[int]) -> list[dict[str, float]]:
    """Return each row's numbers by their headings, or no rows if all these columns hold text."""
    numbers = {}
    for k in columns:
        with suppress(FileError):
            numbers[header[k]] = read_numbers(body, k).tolist()
    rows = (zip(numbers, row, strict=True) for row in zip(*numbers.values(), strict=True))
    return [{name: x for name, x in row if not math.isnan(x)} for row in rows]


def _split(source: Source) -> tuple[Header, int, Cells]:
    """Return the header, which may be empty, its line, and the rows below it."""
    text = with_header_uncommented(source.text(), lambda cells: named_ends(cells) is not None)
    if "#" in text or "%" in text or text.startswith("sep="):
        text = COMMENT.sub("", text)
    if "{" in text:  # networkx ends each row with a dictionary of attributes
        text = ATTRIBUTES.sub(r"\1", text)
    table = split_cells(source, text)
    start = first_edge(table)
    line, header = table.row(start - 1) if start else (0, ())
    body = table.take(slice(start, None))
    body = body.without_row_names(header) if len(header) > 1 else body
    if row := body.first_wider(width := len(header) if len(header) > 1 else 3):
        raise source.error(
            f"expected at most {width} cells, but found {len(row.cells)}. Name each column in a "
            "header, with 'source' and 'target' over the ids, unless this is not an edge list.",
            row.line,
        )
    return header, line, body


def _check_rows(body: Cells, tails: np.ndarray, filled: np.ndarray, linked: np.ndarray) -> None:
    bad = ~filled[0] | (linked & ~filled[1])
    # A row with another delimiter than the rest of its file shows as one cell with several ids.
    for k in np.flatnonzero(~linked | (body.delimiter == "\t")).tolist():
        if not tails[k].isalnum() and len(parts := SEPARATORS.split(tails[k])) > 1:
            bad[k] |= all(map(is_number, parts)) or not (linked[k] or body.delimiter in ",;")
    for line, cells in map(body.row, np.flatnonzero(bad)):
        found = quote(body.delimiter.join(cells))
        raise body.source.error(f"expected two ids and perhaps a weight, but found {found}.", line)
    if not linked.any():
        raise body.source.error("no edges were found. Expected rows of two ids.", 1)


def _check_ids(arcs: Arcs, header: Header, body: Cells) -> None:
    """Refuse ids that are more likely a heading, a gap or a slip than a node."""
    ids: Any = arcs.nodes
    if not isinstance(ids[0], str):
        return
    line, cells = body.row(0)
    apart = len(body) > 2 and np.minimum(arcs.tails, arcs.heads)[1:].min() > arcs.heads[0]
    if apart and not header and not has_number(cells):
        raise body.source.error(
            f"{quote(' '.join(cells))} may be a header or the first edge, since no other row has "
            "these ids. Begin the file with the header 'source,target'.",
            line,
        )
    words = [word for word in ids if word[0].isalpha() or as_integer(word) is None]
    odd = [word for word in words if word[0] == "#" and CELL_ERROR.match(word)]
    if 2 * len(words) <= len(ids):
        # Among numbers, a word is an id only if quotes or leading zeros show that the ids are text.
        codes = any(map(PADDED.match, ids))
        quoted = set(QUOTED.findall(body.text))
        odd += [
            w for w in words if w in MISSING or is_number(w) or not (codes or f'"{w}"' in quoted)
        ]
    headings = [k for k, word in enumerate(ids) if word in header] if header else []
    repeats = np.isin(arcs.tails, headings) & np.isin(arcs.heads, headings)
    for line in body.lines[repeats & (arcs.tails != arcs.heads)]:
        raise body.source.error("this row repeats the header. Remove it.", line)
    for word in odd[:1]:
        k = ids.index(word)
        raise body.source.error(
            f"{quote(word)} does not look like the other ids. Correct or remove this row. If it is "
            "a node, list every node in nodes=, or put quotes round an id that is a word.",
            body.lines[((arcs.tails == k) | (arcs.heads == k)).argmax()],
        )
