"""Edge lists: a row holds two ids and perhaps a weight, or the id of an island."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from sparseggm.io.graphs.arcs import Arcs, between, read_weights, scan_arcs
from sparseggm.io.source import Source, quote
from sparseggm.io.tables.cells import CELL_ERROR, SEPARATORS, Cells, split_cells
from sparseggm.io.tables.long import try_scanning
from sparseggm.io.tables.numbers import MISSING, is_number

COMMENT = re.compile(rf"^[ \t]*(?!{CELL_ERROR.pattern})[#%].*|[ \t]+#[ \t].*", re.MULTILINE)
ATTRIBUTES = re.compile(
    r"(?<=\s)\{(?=['}])(?:.*?'weight': (?:np\.\w+\()?([^,})]+))?.*\}", re.MULTILINE
)
END = re.compile(
    r"(source|target|from|to|src|dst|tail|head|origin|destination|parent|child|focal|neighbou?r)"
    r"([ _.]?(node|id))*|(node|vertex|id)[ _.]?[12ab]",
    re.IGNORECASE,
)

Header = tuple[str, ...]


def read_edge_list(source: Source) -> Arcs:
    """Read the rows, in which an edge may appear once or in both directions."""
    text = source.text()
    scanned = try_scanning(lambda first_lines: _scan(source, first_lines, text), text)
    arcs, header, body = scanned or _read(source, text)
    _warn_of_odd_ids(arcs, header, body)
    return arcs._replace(mutual=False)


def _scan(source: Source, first_lines: str, text: str) -> tuple[Arcs, Header, Cells] | None:
    header, top = _split(source, first_lines)
    if not top or (width := max(top.widths.max(), len(header))) < 2:
        return None
    arcs = scan_arcs(text, top, [k for k in _columns(header, top) if k < width], width)
    return arcs and (arcs, header, top)


def _read(source: Source, text: str) -> tuple[Arcs, Header, Cells]:
    header, body = _split(source, text)
    columns = _columns(header, body)
    words = np.array([body.column(k) for k in columns], object)
    filled = words.astype(bool)
    linked = np.asarray(filled[1:].any(axis=0))
    _check_ids(body, words[0], filled, linked)
    weights = None
    if filled[2:].any():
        weights = np.zeros(len(body))
        weights[linked] = read_weights(body.take(linked), columns[2])
    ends = np.where(linked, words[:2], words[0]).T  # an island is a loop, which will be dropped
    return between(ends, weights, body.lines), header, body


def _split(source: Source, text: str) -> tuple[Header, Cells]:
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


def _columns(header: Header, body: Cells) -> list[int]:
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


def _warn_of_odd_ids(arcs: Arcs, header: Header, body: Cells) -> None:
    """Warn of a first row whose words no other row has, or of a few words among numbers."""
    line, cells = body.row(0)
    ids: Any = arcs.nodes
    apart = len(body) > 2 and np.minimum(arcs.tails, arcs.heads)[1:].min() > arcs.heads[0]
    if apart and not header and not _numbered(cells):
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
