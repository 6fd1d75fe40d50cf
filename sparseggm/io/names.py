"""Node labels as text: in tables, in arguments and in CSV output."""

import re
import unicodedata
from collections.abc import Hashable, Iterable

import numpy as np

from sparseggm.errors import UnknownNodeError
from sparseggm.labels import GridLabels, Labels
from sparseggm.labels.simple import RangeLabels
from sparseggm.lazy import cached_property

# A spreadsheet would run these. A leading apostrophe makes them text.
FORMULA = re.compile(r"'*(?:\s*[=+\-@]|[\t\r])")
NEEDS_QUOTES = re.compile(r'[,;"\t\r\n]')
PLAIN_CELLS = re.compile(r'[^=+\-@,;"\t\r\n]*+')
# 7, 007, 7.0, and 1e+05 as R and NumPy write whole numbers. Excel's 3.6E+10 has lost digits.
WHOLE = re.compile(r"([+-]?[0-9]{1,30})(?:\.0*)?|-?[0-9](?:\.[0-9]+)?e\+(?:0[0-9]|1[0-4])")
PLAIN_INTEGERS = re.compile(r"(?:[1-9][0-9]{0,17}+,|0,)*+")
SPECIAL = re.compile(r"""[("']""")
PIECE = re.compile(r"""(?<![^\s,(])(?:"[^"]*"|'[^']*')|\s*,\s*|\s+|.""")


def as_cell(label: Hashable) -> str:
    """Write a label as a CSV cell that a spreadsheet will not run.

    >>> print(as_cell("=SUM(A1)"), as_cell((2, 3)), as_cell(-1))
    '=SUM(A1) "(2, 3)" -1
    """
    text = str(label)
    if isinstance(label, str) and FORMULA.match(text):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if NEEDS_QUOTES.search(text) else text


def unescaped(text: str) -> str:
    """Take off the apostrophe that `as_cell` puts before a formula."""
    return text[1:] if text.startswith("'") and FORMULA.match(text) else text


def as_cells(labels: Iterable[Hashable]) -> list[str]:
    """Apply `as_cell` to many labels, most of which need nothing but `str`."""
    texts = list(map(str, labels := list(labels)))
    if PLAIN_CELLS.fullmatch(joined := "".join(texts)):
        return texts
    if '"' not in joined and all(type(label) is tuple and label for label in labels):
        return [f'"{text}"' for text in texts]
    return list(map(as_cell, labels))


def as_integer(text: str) -> int | None:
    """Return the integer that `text` spells, if any."""
    if (match := WHOLE.fullmatch(text)) is None:
        return None
    if match[1]:
        return int(match[1])
    return int(float(text)) if float(text).is_integer() else None


def plain_integers(words: list[str]) -> np.ndarray | None:
    """Return the words as an array if each is only digits, with no leading zero."""
    if not (
        words and words[0].isdigit() and PLAIN_INTEGERS.fullmatch(text := ",".join(words) + ",")
    ):
        return None
    integers = np.fromstring(text, np.int64, sep=",")
    return integers if len(integers) == len(words) else None


def split(text: str, separator: str) -> list[str]:
    """Split at commas (",") or at blanks (" "), but not inside parentheses or quotes.

    >>> split("(0, 1), 'New York' c", " ")
    ["(0, 1), 'New York'", 'c']
    >>> split("(0, 1), 'New York'", ",")
    ['(0, 1)', "'New York'"]
    """
    if SPECIAL.search(text) is None:
        if separator == ",":
            return [part for part in map(str.strip, text.split(",")) if part]
        if ", " not in text and " ," not in text:
            return text.split()
    parts, depth = [""], 0
    for piece in PIECE.findall(text):
        depth += (piece == "(") - (piece == ")")
        if depth <= 0 and piece.strip() == separator.strip():
            parts.append("")
        else:
            parts[-1] += piece
    return [part for part in map(str.strip, parts) if part]


def _literal(text: str) -> Hashable:
    """Return the integer, tuple or string that `text` looks like."""
    if (integer := as_integer(text)) is not None:
        return integer
    ends = text[:1] + text[-1:] if len(text) > 1 else ""
    if ends == "()":
        return tuple(map(_literal, split(text[1:-1], ",")))
    return text[1:-1] if ends in ("''", '""') else text


def _loosely(label: Hashable) -> Hashable:
    """Return what a spreadsheet leaves of a label: "007" becomes 7, and accents compose."""
    if isinstance(label, tuple):
        return tuple(map(_loosely, label))
    if not isinstance(label, str | float):
        return label
    label = str(label)
    return unicodedata.normalize("NFC", label) if (i := as_integer(label)) is None else i


class Names:
    """Finds the nodes that a user's text names.

    >>> from sparseggm.labels import as_labels
    >>> Names(as_labels(["01001", ("u", 2)])).labels("1001, (u, 2)")
    ['01001', ('u', 2)]
    """

    def __init__(self, nodes: Labels) -> None:
        self.nodes = nodes
        self._numeric = isinstance(nodes, RangeLabels | GridLabels)  # no label is text

    def find(self, text: str) -> int:
        """Return the index of the node named, or -1."""
        if (plain := unescaped(text)) != text and plain in self.nodes:
            text = plain
        if (index := self.nodes.find(text)) >= 0:
            return index
        literal = _literal(text)
        index = self.nodes.find(literal)
        if index >= 0 or (isinstance(literal, str) and literal.isascii() and "." not in literal):
            return index
        matches = self._loose.get(_loosely(literal), [-1])
        if len(matches) > 1:
            first, second = (self.nodes[index] for index in matches[:2])
            raise ValueError(f"{text!r} could be node {first!r} or {second!r}. Write it in full.")
        return matches[0]

    def find_plain(self, texts: list[str]) -> np.ndarray:
        """Find a long column's nodes at once. Any that needs a closer look by `find` gets -1."""
        column, indices = "\n" + "\n".join(texts), np.full(len(texts), -1)
        if not self._numeric and "\n'" not in column:
            indices = self.nodes.find_all(texts)
        if indices.max() >= 0:
            return indices
        width = texts[0].count(",") + 1
        if width > 1 and re.fullmatch(rf"(?:\n\([0-9]+(?:, ?[0-9]+){{{width - 1}}}\))*+", column):
            texts = column.translate(str.maketrans("(,)", "   ")).split()
        numbers = plain_integers(texts)
        if numbers is None or len(numbers) != width * len(indices):
            return indices
        return self.nodes.find_all(numbers.reshape(-1, width) if width > 1 else numbers)

    def index(self, text: str) -> int:
        """Return the index of the node named, or raise `UnknownNodeError`."""
        if (index := self.find(text)) < 0:
            raise UnknownNodeError(f"{text!r} is not a node. The nodes are {self.nodes!r}.", text)
        return index

    def label(self, text: str) -> Hashable:
        """Return the label of the node named."""
        return self.nodes.label(self.index(text))

    def labels(self, text: str) -> list[Hashable]:
        """Return the labels of the nodes that commas join."""
        if "," in text and text in self.nodes:
            return [text]
        return [self.label(part) for part in split(text, ",")]

    @cached_property
    def _loose(self) -> dict[Hashable, list[int]]:
        matches: dict[Hashable, list[int]] = {}
        if not self._numeric:
            for index, label in enumerate(self.nodes):
                matches.setdefault(_loosely(label), []).append(index)
        return matches
