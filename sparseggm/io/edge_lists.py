"""Edge lists: a row holds two ids and perhaps a weight, or the id of an island."""

import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain

import numpy as np

from sparseggm.io.arcs import Arcs, number_integers, number_words, read_weights
from sparseggm.io.cells import CELL_ERROR, SEPARATORS, Cells, split_cells
from sparseggm.io.long_tables import ID, NUMBER, WORD, first_lines, is_long, scan_rows
from sparseggm.io.names import plain_integers
from sparseggm.io.numbers import MISSING, decimal_mark, is_number
from sparseggm.io.source import FileError, Source, quote

COMMENT = re.compile(rf"^[ \t]*(?!{CELL_ERROR.pattern})[#%].*|[ \t]+#[ \t].*", re.MULTILINE)
ATTRIBUTES = re.compile(
    r"(?<=\s)\{(?=['}])(?:.*?'weight': (?:np\.\w+\()?([^,})]+))?.*\}", re.MULTILINE
)
END = re.compile(
    r"(source|target|from|to|src|dst|tail|head|origin|destination|parent|child|focal|neighbou?r)"
    r"([ _.]?(node|id))*|(node|vertex|id)[ _.]?[12ab]",
    re.IGNORECASE,
)


def read_edge_list(source: Source) -> Arcs:
    """Read the rows, in which an edge may appear once or in both directions."""
    text = source.text()
    with suppress(FileError):  # the first lines may mislead, so only the whole draws errors
        if is_long(text) and (arcs := _scan(source, text)):
            return arcs
    header, body = _split(source, text)
    columns = _columns(header, body)
    words = np.array([body.column(k) for k in columns], object)
    filled = words.astype(bool)
    linked = np.asarray(filled[1:].any(axis=0))
    _check_ids(body, words[0], filled, linked)
    ids, ends = number_words(np.where(linked, words[:2], words[0]).T.ravel().tolist())
    _warn_of_odd_ids(header, body, ids, ends)
    tails, heads = ends.reshape(-1, 2)[linked].T
    edges = body.take(linked)
    weights = read_weights(edges, columns[2]) if filled[2:].any() else None
    return Arcs(ids, tails, heads, weights, edges.lines, mutual=False)


def _split(source: Source, text: str) -> tuple[tuple[str, ...], Cells]:
    """Return the header, which may be empty, and the rows below it."""
    if "#" in text or "%" in text:
        text = COMMENT.sub("", text)
    if "{" in text:  # networkx ends each row with a dictionary of attributes
        text = ATTRIBUTES.sub(r"\1", text)
    table = split_cells(source, text)
    start = _start(table)
    header = table.row(start - 1).cells if start else ()
    body = table.take(slice(start, None))
    body = body.without_row_names(header) if len(header) > 1 else body
    if row := body.first_wider(width := len(header) if len(header) > 1 else 3):
        raise source.error(
            f"expected at most {width} cells, but found {len(row.cells)}. "
            "If this is not an edge list, name its format.",
            row.line,
        )
    return header, body


def _scan(source: Source, text: str) -> Arcs | None:
    """Read a long list, if its rows are all alike and complete."""
    header, top = _split(source, first_lines(text))
    if not top or (width := max(top.widths.max(), len(header))) < 2:
        return None
    tail, head, *weight = (k for k in _columns(header, top) if k < width)
    cells = [NUMBER] * width
    numbered = plain_integers(top.column(tail) + top.column(head)) is not None
    cells[tail] = cells[head] = ID if numbered else WORD
    columns = scan_rows(text, top, cells, decimal_mark(top, weight[0]) if weight else ".")
    if not columns or (weight and np.isnan(columns[weight[0]]).any()):
        return None
    if numbered:
        ids, ends = number_integers(np.column_stack([columns[tail], columns[head]]).ravel())
    else:
        ids, ends = number_words(
            [*chain.from_iterable(zip(columns[tail], columns[head], strict=True))]
        )
    _warn_of_odd_ids(header, top, ids, ends)
    weights, lines = (
        columns[weight[0]] if weight else None,
        top.lines[0] + np.arange(len(ends) // 2),
    )
    return Arcs(ids, ends[::2], ends[1::2], weights, lines, mutual=False)


def _start(table: Cells) -> int:
    """Return the position of the first edge. Any rows above it are titles and a header."""
    top = [row.cells for row in table.top()]
    for k, cells in enumerate(top):
        if sum(bool(END.fullmatch(cell)) for cell in cells) > 1 and not _numbered(cells):
            return k + 1
    # Under other headings, a header shows as a few rows of words above columns of numbers.
    for columns in (slice(0, 2), slice(2, 3)):
        first = next((k for k, cells in enumerate(top[:3]) if _numbered(cells[columns])), None)
        below = (cell for cells in top[first:] for cell in cells[columns] if cell)
        headed = first is not None and set(top[max(first - 1, 0)][columns]) - MISSING
        if headed and all(map(is_number, below)):
            return first or 0
    return 0


def _columns(header: tuple[str, ...], body: Cells) -> list[int]:
    """Return the columns of the two ids, and of the weight if there is one."""
    named = [k for k, heading in enumerate(header) if heading or len(header) == 2]
    weights = [k for k in named if header[k].lower() == "weight"]
    ends = [k for k in named if END.fullmatch(header[k])]
    if len(ends) != 2 and len(named) > 3:
        raise body.source.error(
            f"this table has {len(named)} columns, but none are headed 'source' and 'target', "
            "so it is not an edge list."
        )
    if len(ends) != 2:
        ends = [k for k in named if k not in weights][:2]
    others = [k for k in named if k not in ends]
    if len(others) == 1 and _numbered(body.column(others[0])):
        weights = others
    return ends + weights[:1] if len(ends) == 2 else [0, 1, 2]


def _check_ids(body: Cells, tails: np.ndarray, filled: np.ndarray, linked: np.ndarray) -> None:
    bad = ~filled[0] | (linked & ~filled[1])
    # A row with another delimiter than the rest of its file shows as one cell with several ids.
    for k in np.flatnonzero(~linked | (body.delimiter == "\t")).tolist():
        if len(parts := SEPARATORS.split(tails[k])) > 1:
            bad[k] |= all(map(is_number, parts)) or not (linked[k] or body.delimiter in ",;")
    for line, cells in map(body.row, np.flatnonzero(bad)):
        found = quote(body.delimiter.join(cells))
        raise body.source.error(f"expected two ids and perhaps a weight, but found {found}.", line)
    if not linked.any():
        raise body.source.error("no edges were found. Expected rows of two ids.", 1)


def _warn_of_odd_ids(header: tuple[str, ...], body: Cells, ids: list, ends: np.ndarray) -> None:
    """Warn of a first row whose words no other row has, or of a few words among numbers."""
    line, cells = body.row(0)
    if not header and len(body) > 2 and not _numbered(cells) and ends[2:].min() > ends[1]:
        body.source.warn(
            f"{quote(' '.join(cells))} is read as nodes. If it is a header, write 'source' and "
            "'target', or put # before it.",
            line,
        )
    elif isinstance(ids[0], str) and len(ids) <= 2 * sum(map(str.isdigit, ids)) < 2 * len(ids):
        word = next(word for word in ids if not word.isdigit())
        body.source.warn(f"{quote(word)} is read as a node, so every id is read as text.")


def _numbered(cells: Iterable[str]) -> bool:
    return any(map(is_number, cells))
