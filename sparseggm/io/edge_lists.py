"""Edge lists: a row holds two ids and perhaps a weight, or the id of an island."""

import re

import numpy as np

from sparseggm.io.arcs import Arcs, as_ids
from sparseggm.io.cells import Row, is_number, split_rows
from sparseggm.io.neighbours import read_weights
from sparseggm.io.source import Source, quote

COMMENT = re.compile(r"^[ \t]*[#%].*|[ \t]+#[ \t].*", re.MULTILINE)
ATTRIBUTES = re.compile(
    r"(?<=\s)\{(?=['}])(?:.*?'weight': (?:np\.\w+\()?([^,})]+))?.*\}", re.MULTILINE
)
END = re.compile(
    r"(source|target|from|to|src|dst|tail|head|origin|destination|parent|child|focal|neighbou?r)"
    r"([ _.]?(node|id))*|(node|vertex|id)[ _.]?[12ab]",
    re.IGNORECASE,
)
LONGEST_PREAMBLE = 50


def read_edge_list(source: Source) -> Arcs:
    """Read the rows, in which an edge may appear once or in both directions."""
    # networkx ends each row with a dictionary of attributes.
    text = ATTRIBUTES.sub(r"\1", COMMENT.sub("", source.text()))
    rows, delimiter = split_rows(source, text)
    body = _below_header(source, rows)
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
    weighted = any(any(row.cells[2:]) for row in edges)
    weights = read_weights(source, edges, delimiter) if weighted else None
    lines = np.array([row.line for row in edges])
    return Arcs(list(index), tails, heads, weights, lines, mutual=False)


def _below_header(source: Source, rows: list[Row]) -> list[Row]:
    """Return the rows of edges, reduced to their ids and their weight."""
    start = _start(rows)
    header = rows[start - 1].cells if start else ()
    body, width = rows[start:], len(header) if len(header) > 1 else 3
    for line, cells in (row for row in body if len(row.cells) > width):
        raise source.error(
            f"expected at most {width} cells, but found {len(cells)}. "
            "If this is not an edge list, name its format.",
            line,
        )
    if start == 0 and len(body) > 2 and not _numbered(body[0].cells):
        later = {cell for row in body[1:] for cell in row.cells}
        if later.isdisjoint(body[0].cells):
            source.warn(
                f"{quote(' '.join(body[0].cells))} is read as nodes. If it is a header, write "
                "'source' and 'target', or put # before it.",
                body[0].line,
            )
    if (columns := _columns(header, body)) == list(range(width)):
        return body
    picked = ((line, [cells[k] if k < len(cells) else "" for k in columns]) for line, cells in body)
    return [Row(line, tuple(cells if any(cells[1:]) else cells[:1])) for line, cells in picked]


def _columns(header: tuple[str, ...], body: list[Row]) -> list[int]:
    """Return the columns of the two ids, and of the weight if there is one."""
    if len(header) < 2:
        return [0, 1, 2]
    named = [k for k, heading in enumerate(header) if heading or len(header) == 2]
    weights = [k for k in named if header[k].lower() == "weight"]
    ends = [k for k in named if END.fullmatch(header[k])]
    if len(ends) != 2:
        ends = [k for k in named if k not in weights][:2]
    others = [k for k in named if k not in ends]
    if len(others) == 1 and any(_numbered(row.cells[others[0] :][:1]) for row in body):
        weights = others
    return ends + weights[:1] if len(ends) == 2 else [0, 1, 2]


def _start(rows: list[Row]) -> int:
    """Return the position of the first edge. Any rows above it are titles and a header."""
    top = rows[:LONGEST_PREAMBLE]
    for k, (_, cells) in enumerate(top):
        if sum(bool(END.fullmatch(cell)) for cell in cells) > 1 and not _numbered(cells):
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
