"""Where an edge list's rows start, and what each of its columns holds."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from sparseggm.io.source import quote
from sparseggm.io.tables.cells import Cells
from sparseggm.io.tables.numbers import MISSING, has_number, is_number

Header = Sequence[str]

# Headings of the two ends, the surest first. Those of ARCS give a link a direction.
ARCS = [("parent", "child"), ("cause", "effect"), ("tail", "head"), ("predecessor", "successor")]
ROLES = [("source", "target"), ("from", "to"), ("src", "dst"), ("origin", "destination"), *ARCS]
ROLES += [("focal", "neighbor"), ("focal", "neighbour"), ("node1", "node2")]
NOUNS = re.compile("node|vertex|id")
WEIGHTS = ("weight", "weights", "edgeweight", "wt", "w")
THIRD_WEIGHTS = ("value", "x", "v3")  # as tables in long form, and R, head a third column
ROW_IDS = re.compile("(edge|link|arc|row|object|f)?(id|index)|unnamed0|")
# What a column says of a row, as Gephi's "Type" does: True for an arc, and False for an edge.
DIRECTIONS = {
    "type": {"directed": True, "undirected": False},
    "directed": {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False},
}


class Columns(NamedTuple):
    """The positions of the two ids, of the weight if there is one, and of other named columns."""

    tail: int = 0
    head: int = 1
    weight: int | None = 2
    others: Sequence[int] = ()
    directed: bool = False
    marked_undirected: bool = False


def first_edge(table: Cells) -> int:
    """Return the position of the first edge. Any rows above it are titles and a header."""
    top = [row.cells for row in table.top()]
    for k, cells in enumerate(top):
        if (ends := named_ends(cells)) and not (table.delimiter == " " and has_number(cells)):
            # Nodes may be called head and tail, or node1 and node2. Then other rows have them too.
            rows = top if cells[ends[0]].endswith("1") else top[:k]
            if not any(cells[end] in row for row in rows if row != cells for end in ends):
                return k + 1
    # Under other headings, a header shows as a few rows of words above columns of numbers.
    for columns in (slice(0, 2), slice(2, 3)):
        first = next((k for k, cells in enumerate(top[:3]) if has_number(cells[columns])), None)
        below = (cell for cells in top[first:] for cell in cells[columns] if cell)
        headed = first is not None and set(top[max(first - 1, 0)][columns]) - MISSING
        if headed and all(map(is_number, below)):
            return first or 0
    return 0


def named_ends(header: Header) -> tuple[int, int] | None:
    """Return the columns of the tails and of the heads: "from", or failing that "FromNodeId"."""
    exact = _titles(header)
    for titles in (exact, [NOUNS.sub("", title) for title in exact]):
        for tail, head in ROLES:
            if titles.count(tail) == titles.count(head) == 1:
                return titles.index(tail), titles.index(head)
    return None


def find_columns(header: Header, body: Cells, line: int) -> Columns:
    """Choose the columns by their headings, which are on `line`."""
    if len(header) < 2:
        return Columns()
    titles, seen = _titles(header), dict[str, int]()
    for k, name in enumerate(header):
        if name and seen.setdefault(name.lower(), k) != k:
            raise body.source.error(f"two columns are headed {name.lower()!r}. Keep one.", line)
    rest = [k for k, name in enumerate(header) if name or len(header) == 2]
    weights = [k for name in WEIGHTS for k in rest if titles[k] == name]
    weights += [k for k in rest[2:] if len(rest) == 3 and titles[k] in THIRD_WEIGHTS]
    weight = weights[0] if weights and (len(rest) > 2 or titles[weights[0]] != "w") else None
    rest = [k for k in rest if k != weight]
    if len(ends := named_ends(header) or rest) != 2:
        raise body.source.error(
            f"it is not clear which of the columns {quote(', '.join(header))} hold the two ids. "
            "Head them 'source' and 'target', unless this is not an edge list.",
            line,
        )
    others = [k for k in rest if k not in ends and not ROW_IDS.fullmatch(titles[k])]
    directed = any(word in titles[k] for k in ends for pair in ARCS for word in pair)
    tail, head = ends[::-1] if any(word in titles[ends[1]] for word, _ in ARCS) else ends
    marks = _directions(titles, body)
    return Columns(tail, head, weight, others, directed or True in marks, False in marks)


def _titles(header: Header) -> list[str]:
    return [re.sub(r"[\W_]", "", heading).lower() for heading in header]


def _directions(titles: list[str], body: Cells) -> set[bool | None]:
    """Return all that the columns say of the rows' being directed."""
    columns = ((DIRECTIONS[t], body.column(k)) for k, t in enumerate(titles) if t in DIRECTIONS)
    return {meaning.get(word.lower()) for meaning, cells in columns for word in set(cells)}
