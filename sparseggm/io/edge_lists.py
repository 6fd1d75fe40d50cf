"""Edge lists: a row holds two ids and perhaps a weight, or the id of an island."""

import re

import numpy as np

from sparseggm.io.arcs import Arcs, as_ids
from sparseggm.io.cells import Row, is_number, split_rows
from sparseggm.io.neighbours import read_weights
from sparseggm.io.source import Source, quote

COMMENT = re.compile(r"^[ \t]*[#%].*|[ \t]+#[ \t].*", re.MULTILINE)
ATTRIBUTES = re.compile(r"\{(?:.*?'weight': (?:np\.\w+\()?([^,})]+))?.*\}", re.MULTILINE)
HEADINGS = re.compile(
    r"(source|target|from|to|src|dst|tail|head|origin|destination|parent|child|focal|neighbou?r)"
    r"([ _.]?(node|id))*|(node|vertex|id)[ _.]?[12ab]|(node|id)",
    re.IGNORECASE,
)
LONGEST_PREAMBLE = 50


def read_edge_list(source: Source) -> Arcs:
    """Read the rows, in which an edge may appear once or in both directions."""
    # networkx ends each row with a dictionary of attributes.
    text = ATTRIBUTES.sub(r"\1", COMMENT.sub("", source.text()))
    rows, delimiter = split_rows(source, text)
    body, weight = _below_header(source, rows)
    for line, cells in body:
        if not all(cells[:2]) or (delimiter not in ",;" and _run_together(cells)):
            found = quote(delimiter.join(cells))
            raise source.error(f"expected two ids and perhaps a weight, but found {found}.", line)
    ends = as_ids([cell for row in body for cell in (row.cells[:2] * 2)[:2]])  # island: a loop
    index = {node: k for k, node in enumerate(dict.fromkeys(ends))}
    linked = [len(row.cells) > 1 for row in body]
    tails, heads = np.array([index[end] for end in ends], int).reshape(-1, 2)[linked].T
    edges = [row for row in body if len(row.cells) > 1]
    if not edges:
        raise source.error("no edges were found. Expected rows of two ids.", 1)
    weights = None
    if weight is not None and any(len(row.cells) > weight for row in edges):
        weights = read_weights(source, edges, delimiter, weight)
    lines = np.array([row.line for row in edges])
    return Arcs(list(index), tails, heads, weights, lines, mutual=False)


def _below_header(source: Source, rows: list[Row]) -> tuple[list[Row], int | None]:
    """Return the rows of edges, which start with their ids, and the column of weights."""
    start = _start(rows)
    header = rows[start - 1].cells if start else ()
    body, width = rows[start:], max(len(header), 3 if len(header) < 2 else 2)
    for line, cells in (row for row in body if len(row.cells) > width):
        raise source.error(
            f"expected at most {width} cells (two ids and a weight), but found {len(cells)}. "
            "If this is not an edge list, name its format.",
            line,
        )
    if len(header) > 2 and not header[0]:  # row numbers, as pandas and R write them
        header, body = header[1:], [Row(line, cells[1:] or ("",)) for line, cells in body]
    ids = [k for k, heading in enumerate(header) if HEADINGS.fullmatch(heading)]
    if len(ids) > 1 and ids != [0, 1]:
        raise source.error("the two columns of ids must come first.", rows[start - 1].line)
    named = [k for k, heading in enumerate(header) if heading.lower() == "weight"]
    if named or len(header) < 2:
        return body, named[0] if named else 2
    numeric = len(header) == 3 and any(is_number(row.cells[2]) for row in body if row.cells[2:])
    return body, 2 if numeric else None


def _start(rows: list[Row]) -> int:
    """Return the position of the first edge. Any rows above it are titles and a header."""
    top = rows[:LONGEST_PREAMBLE]
    for k, (_, cells) in enumerate(top):
        if sum(bool(HEADINGS.fullmatch(cell)) for cell in cells) > 1 and not _numbered(cells):
            return k + 1
    # Under other headings, a header shows as words above a column of numbers.
    for columns in (slice(0, 2), slice(2, 3)):
        numbers = [k for k, row in enumerate(top) if any(map(is_number, row.cells[columns]))]
        if numbers and numbers[0] <= 2 and top[0].cells[columns]:
            below = (cell for row in rows[numbers[0] :] for cell in row.cells[columns])
            if all(map(is_number, below)):
                return numbers[0]
    return 0


def _numbered(cells: tuple[str, ...]) -> bool:
    return any(map(is_number, cells))


def _run_together(cells: tuple[str, ...]) -> bool:
    """Tell whether a row uses another delimiter than the rest of its file."""
    parts = re.split("[ ,;]+", cells[0])
    return len(parts) > 1 and (len(cells) == 1 or all(map(is_number, parts)))
