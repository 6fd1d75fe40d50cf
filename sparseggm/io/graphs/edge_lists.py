"""Edge lists: a row holds two ids and perhaps a weight, or the id of an island."""

import math
import operator
import re
from collections.abc import Sequence
from typing import cast

import numpy as np

from sparseggm.io.graphs.arcs import Arcs, between, read_weights
from sparseggm.io.graphs.edge_columns import Header, find_columns, first_edge, named_ends
from sparseggm.io.names import as_integer
from sparseggm.io.source import Source, quote
from sparseggm.io.tables.cells import CELL_ERROR, SEPARATORS, Cells, split_cells, uncomment_header
from sparseggm.io.tables.numbers import MISSING, has_number, is_number, read_numbers

# "sep=;" is Excel's note of the delimiter.
COMMENT = re.compile(
    rf"^[ \t]*(?!{CELL_ERROR.pattern})[#%].*|[ \t]+#[ \t].*|\Asep=.$", re.MULTILINE
)
ATTRIBUTES = re.compile(
    r"(?<=\s)\{(?=['}])(?:.*?'weight': (?:np\.\w+\()?([^,})]+))?.*\}", re.MULTILINE
)
MARKED_ROW = re.compile(rf"^(?!{CELL_ERROR.pattern})[#%][^#%\s].*", re.MULTILINE)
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
    arcs = between(ends, body.lines)._replace(
        kind="arc" if columns.directed else "edge", marked_undirected=columns.marked_undirected
    )
    if not header and len(body) > 1:
        _check_unheaded(arcs, body, nodes_named)
    if not nodes_named and isinstance(arcs.nodes[0], str):
        _check_ids(arcs, header, body)
    if filled[2:].any():
        weights = np.zeros(len(body))
        weights[linked] = read_weights(body.take(linked), *weight)
        arcs = arcs._replace(weights=weights, keeps_zeros=False)
    return arcs._replace(link_attributes=_numbers(header, body, columns.others))


def _numbers(header: Header, body: Cells, columns: Sequence[int]) -> list[dict[str, float]]:
    """Return each row's numbers by their headings, or no rows if all these columns hold text."""
    numeric = (k for k in columns if has_number(set(body.column(k))))
    numbers = {header[k]: read_numbers(body, k).tolist() for k in numeric}
    rows = (zip(numbers, row, strict=True) for row in zip(*numbers.values(), strict=True))
    return [{name: x for name, x in row if not math.isnan(x)} for row in rows]


def _split(source: Source) -> tuple[Header, int, Cells]:
    """Return the header, which may be empty, its line, and the rows below it."""
    text = whole = uncomment_header(source.text(), lambda cells: bool(named_ends(cells)))
    if "#" in text or "%" in text or text.startswith("sep="):
        text = COMMENT.sub("", text)
    if "{" in text:  # networkx ends each row with a dictionary of attributes
        text = ATTRIBUTES.sub(r"\1", text)
    table = split_cells(source, text)
    _refuse_a_matrix(table)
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
    for row_like in MARKED_ROW.finditer(whole) if len(header) > 1 and text != whole else ():
        cells = row_like[0].split(table.delimiter.strip(" ") or None)
        if len(cells) == width and (at := 1 + whole.count("\n", 0, row_like.start())) > line:
            raise source.error(
                f"{quote(row_like[0])} may be an edge or a comment. Put quotes round the id, or "
                "a space after the comment's mark.",
                at,
            )
    return header, line, body


def _refuse_a_matrix(table: Cells) -> None:
    """Refuse a square table whose rows have the names of its columns."""
    if (n := len(table) - 1) > 1 and table.widths[1] == n + 1:
        line, cells = table.row(0)
        if list(cells[-n:]) == table.column(0)[1:] and not has_number(cells[:-n]):
            raise table.source.error(
                "this is an adjacency matrix, not an edge list. Read it with "
                "nx.from_pandas_adjacency(pd.read_csv(path, index_col=0).rename(index=str)), "
                "adding create_using=nx.DiGraph if it holds arcs.",
                line,
            )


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


def _check_unheaded(arcs: Arcs, body: Cells, nodes_named: bool) -> None:
    """Refuse a list whose first row may be a header, or whose first column may number the rows."""
    line, cells = body.row(0)
    apart = np.minimum(arcs.tails, arcs.heads)[1:].min() > arcs.heads[0]
    as_pandas = body.delimiter == "," or isinstance(arcs.nodes[0], str)
    if as_pandas and cells in (("0", "1"), ("0", "1", "2")):  # its names for unnamed columns
        doubtful = apart or all("." in weight for weight in body.column(2)[1:])
    else:
        doubtful = apart and not (nodes_named or has_number(cells))
    if doubtful:
        raise body.source.error(
            f"{quote(' '.join(cells))} may be a header or the first edge. Put the header "
            "'source,target' or 'source,target,weight' in its place, or above it.",
            line,
        )
    if as_pandas and cells[0] == "0" and body.column(0) == list(map(str, range(len(body)))):
        second, third = body.column(1), body.column(2)
        if all(map(operator.ne, second, third)) and set(second).intersection(third):
            raise body.source.error(
                "the first column may hold ids or number the rows. Begin the file with the header "
                "'source,target,weight' or 'id,source,target'.",
                line,
            )


def _check_ids(arcs: Arcs, header: Header, body: Cells) -> None:
    """Refuse ids that are more likely a heading, a gap or a slip than a node."""
    ids = cast(list[str], arcs.nodes)
    words = [word for word in ids if word[0].isalpha() or as_integer(word) is None]
    odd = [word for word in words if word[0] == "#" and CELL_ERROR.match(word)]
    if 2 * len(words) <= len(ids):
        # Among numbers, a word is an id only if quotes or leading zeros show that the ids are text.
        texts = set(words if any(map(PADDED.match, ids)) else re.findall('"([^"]*)"', body.text))
        odd += [w for w in words if w in MISSING or is_number(w) or w not in texts]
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
