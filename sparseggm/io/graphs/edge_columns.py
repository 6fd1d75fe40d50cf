"""Where an edge list's rows start, and what each of its columns holds."""

import re
from collections.abc import Iterable, Sequence
from itertools import permutations, zip_longest
from typing import NamedTuple

from sparseggm.io.names import as_integer
from sparseggm.io.source import quote
from sparseggm.io.tables.cells import Cells
from sparseggm.io.tables.numbers import MISSING, is_number

Header = Sequence[str]

# Headings are compared by their words, so that "Source_ID" and "fromNode" name a tail.
WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+|[^\W_]+")
JOINED_NOUN = re.compile("node|id$", re.IGNORECASE)
NOUNS = {"node", "vertex", "id"}

# Words for the two ends, the surest first. Those of ARCS give a link a direction.
ARCS = [("parent", "child"), ("cause", "effect"), ("tail", "head"), ("predecessor", "successor")]
ROLES = [("source", "target"), ("from", "to"), ("src", "dst"), ("origin", "destination"), *ARCS]
ROLES += [("focal", "neighbor"), ("focal", "neighbour"), ("origin", "dest"), ("src", "dest")]
TAILS, HEADS = map(set, zip(*ROLES, strict=True))
# These tell two headings apart too, as in gene1 and gene2, but could as well be ids.
MARKS = [("1", "2"), ("a", "b"), ("i", "j"), ("u", "v"), ("row", "col"), ("row", "column")]
MOST_PAIRED = 30  # columns; the search for a pair is quadratic

WEIGHTS = ("weight", "weights", "edge weight", "wt", "w")
UNNAMED_WEIGHTS = ("x", "v 3", "x 3", "value")  # as R, and tables in long form, head them
ROW_IDS = re.compile(r"((edge|link|arc|row|object|f) )?(id|index|no|number)|edge|unnamed 0")


class Columns(NamedTuple):
    """The positions of the two ids, of the weight if there is one, and of other named columns."""

    tail: int = 0
    head: int = 1
    weight: int | None = 2
    others: Sequence[int] = ()
    directed: bool = False


def first_edge(table: Cells) -> int:
    """Return the position of the first edge. Any rows above it are titles and a header."""
    top = [row.cells for row in table.top()]
    for k, cells in enumerate(top):
        if (ends := named_ends(cells)) and not (table.delimiter == " " and has_number(cells)):
            # Nodes may be called head and tail, or node1 and node2. Then other rows have them too.
            rows = top[:k] if TAILS.intersection(_words(cells[ends[0]])) else top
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
    """Return the columns of the tails and of the heads, if the headings leave no doubt."""
    roles = [" ".join(word for word in _words(name) if word not in NOUNS) for name in header]
    for tail, head in ROLES:
        if roles.count(tail) == roles.count(head) == 1:
            return roles.index(tail), roles.index(head)
    if len(header) == 2 and all(header) and "" in roles:  # as in "id,parent"
        for k, role in enumerate(roles):
            if role in TAILS | HEADS:
                return (k, 1 - k) if role in TAILS else (1 - k, k)
    pair = _pair(header)
    return pair if pair and (TAILS | NOUNS).intersection(_words(header[pair[0]])) else None


def find_columns(header: Header, body: Cells, line: int) -> Columns:
    """Choose the columns by their headings, which are on `line`."""
    if len(header) < 2:
        return Columns()
    titles = [" ".join(_words(heading)) for heading in header]
    weight = next((titles.index(title) for title in WEIGHTS if title in titles), None)
    if weight is not None and titles.count(titles[weight]) > 1:
        raise body.source.error(f"two columns are headed {header[weight]!r}. Keep one.", line)
    rest = [k for k, name in enumerate(header) if (name or len(header) == 2) and k != weight]
    data = [k for k in rest if not ROW_IDS.fullmatch(titles[k])]
    ends = named_ends(header) or _marked_ends(header, data, body)
    if not ends and len(rest) == 3 and weight is None and _has_fraction(body.column(rest[2])):
        weight = rest.pop()  # fractions are no ids, whatever the headings
    if not ends and len(rest) != 2:
        raise body.source.error(
            f"it is not clear which of the columns {quote(', '.join(header))} hold the two ids. "
            "Head them 'source' and 'target', unless this is not an edge list.",
            line,
        )
    tail, head = ends or rest
    others = [k for k in data if k not in (tail, head)]
    if weight is None and len(others) == 1 and titles[others[0]] in UNNAMED_WEIGHTS:
        weight = others[0]
    words = {*_words(header[tail]), *_words(header[head])}
    directed = any(map(words.intersection, ARCS)) or _marks_an_arc(titles, body)
    return Columns(tail, head, weight, others if weight is None else (), directed)


def has_number(cells: Iterable[str]) -> bool:
    """Say whether any of the cells is a number."""
    return any(map(is_number, cells))


def _words(heading: str) -> list[str]:
    return [word.lower() for word in WORD.findall(JOINED_NOUN.sub(r" \g<0>", heading))]


def _pair(header: Header) -> tuple[int, int] | None:
    """Return the only two columns whose headings differ in one word, as an edge's ends do."""
    words, pairs = list(map(_words, header[:MOST_PAIRED])), []
    for tail, head in permutations(range(len(words)), 2):
        match [(x, y) for x, y in zip_longest(words[tail], words[head]) if x != y]:
            case [(x, y)] if (x, y) in MARKS or (x in TAILS and y in HEADS):
                pairs.append((tail, head))
    return pairs[0] if len(pairs) == 1 else None


def _marked_ends(header: Header, data: list[int], body: Cells) -> tuple[int, int] | None:
    """Return a pair such as i and j, or one such as gene1 and gene2 with no other ids before it."""
    if (pair := _pair(header)) is None or len(_words(header[pair[0]])) == 1:
        return pair
    before = (k for k in data if k < max(pair) and k not in pair)
    return pair if all(_has_fraction(body.column(k)) for k in before) else None


def _has_fraction(cells: list[str]) -> bool:
    return any(
        not cell.isdigit() and is_number(cell) and as_integer(cell) is None for cell in cells
    )


def _marks_an_arc(titles: list[str], body: Cells) -> bool:
    """Say whether a column calls any row directed, as Gephi's "Type" does."""
    marks = {"type": {"directed"}, "directed": {"true", "1", "yes"}}
    columns = ((marks[title], body.column(k)) for k, title in enumerate(titles) if title in marks)
    return any(words.intersection(map(str.lower, cells)) for words, cells in columns)
