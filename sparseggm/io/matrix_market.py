"""Matrix Market files, read strictly.

SciPy's reader takes "1,5" for 1, doubles a symmetric file that holds both triangles, trusts the
declared size and can crash.
"""

import math
import re
from itertools import islice
from typing import BinaryIO, NamedTuple

import numpy as np
from scipy import sparse

from sparseggm.io.source import FileError, Source, quote
from sparseggm.io.tables.long import in_chunks

LARGEST_SIZE = 2**31 - 1

BANNER = re.compile(rb"(?:\xef\xbb\xbf)?\s*%{1,2} ?MatrixMarket([^\r\n]*)", re.IGNORECASE)
CONTENT_LINE = re.compile(rb"[\r\n][ \t]*([^%\s][^\r\n]*)")  # neither blank nor a comment
REST_OF_LINE = re.compile(rb"[^\r\n]*")
REAL = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eEdD][+-]?[0-9]+)?")


class Header(NamedTuple):
    """What a file declares."""

    dense: bool
    pattern: bool
    symmetric: bool
    shape: tuple[int, int]
    entries: int
    line: int  # of the sizes
    end: int  # the offset of the first byte after them


def is_matrix_market(source: Source) -> bool:
    """Tell whether the file has this format's name or its first line."""
    return source.suffix == ".mtx" or BANNER.match(source.data) is not None


def read_header(source: Source) -> Header:
    """Read the banner and the sizes."""
    banner = BANNER.match(source.data)
    if banner is None:
        raise source.error(
            "a Matrix Market file is plain text (not UTF-16) that begins with a line such as "
            "'%%MatrixMarket matrix coordinate real symmetric'.",
            1,
        )
    layout, field, symmetry = _kind(source, banner)
    sizes = CONTENT_LINE.search(source.data, banner.end())
    if sizes is None:
        raise source.error("the file ends before its sizes.", source.line_at(len(source.data) - 1))
    line, words = source.line_at(sizes.start(1)), _words(sizes[1])
    names = ["rows", "columns"] if layout == "array" else ["rows", "columns", "entries"]
    if len(words) != len(names):
        found = quote(" ".join(words))
        raise source.error(f"expected the sizes ({', '.join(names)}), but found {found}.", line)
    rows, columns, *listed = (source.natural(word, "a size", line) for word in words)
    symmetric = symmetry != "general"
    if symmetric and rows != columns:
        raise source.error(f"a symmetric matrix is square, but this is {rows} × {columns}.", line)
    entries = listed[0] if listed else rows * (rows + 1) // 2 if symmetric else rows * columns
    if (largest := max(rows, columns, entries)) > LARGEST_SIZE:
        raise source.error(f"the declared size, {largest:,}, is too large to be read.", line)
    dense, pattern = layout == "array", field == "pattern"
    return Header(dense, pattern, symmetric, (rows, columns), entries, line, sizes.end())


def read_square_header(source: Source) -> Header:
    """Read the header of a matrix that has a row and a column for each node."""
    header = read_header(source)
    rows, columns = header.shape
    if rows != columns:
        raise source.error(f"the matrix is {rows} × {columns}, but must be square.", header.line)
    return header


def _kind(source: Source, banner: re.Match[bytes]) -> list[str]:
    line, words = source.line_at(banner.start(1)), _words(banner[1].lower())
    if "complex" in words:
        raise source.error("the matrix is complex, but a Gaussian model's is real.", line)
    if "skew-symmetric" in words:
        raise source.error("the matrix is skew-symmetric, but it must be symmetric.", line)
    if not re.fullmatch(
        r"matrix (coordinate pattern|(coordinate|array) (real|double|(unsigned-)?integer)) "
        r"(general|symmetric|hermitian)",
        " ".join(words),
    ):
        raise source.error(
            f"unknown kind of file {quote(' '.join(words))}. Expected 'matrix', then coordinate "
            "or array, then real, integer or pattern, then general or symmetric.",
            line,
        )
    return words[1:]


def read_matrix(source: Source, header: Header) -> sparse.coo_array:
    """Read the entries, with both triangles. Repeated entries add up; a pattern's are 1."""
    indices, values = _Scanner(source, header).scan()
    if len(values) < header.entries:
        raise source.error(
            f"the file ends after {len(values):,} of the {header.entries:,} entries that line "
            f"{header.line} declares. It is truncated, or the declared size is wrong.",
            source.line_at(len(source.data) - 1),
        )
    if len(values) > header.entries:
        raise source.error(
            f"there are more entries than the {header.entries:,} that line {header.line} declares.",
            line_of_entry(source, header, header.entries),
        )
    if not header.dense:
        rows, columns = indices
    elif header.symmetric:
        columns, rows = np.triu_indices(header.shape[0])
    else:
        columns, rows = np.divmod(np.arange(header.entries), max(header.shape[0], 1))
    if header.symmetric:
        if (rows < columns).any():
            rows, columns, values = _one_triangle(source, header, rows, columns, values)
        # Mirrored entries go last: a sorted lower triangle then gives sorted rows.
        off = rows != columns
        rows, columns = np.append(rows, columns[off]), np.append(columns, rows[off])
        values = np.append(values, values[off])
    return sparse.coo_array((values, (rows, columns)), shape=header.shape)


def _one_triangle(
    source: Source, header: Header, rows: np.ndarray, columns: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Drop the entries above the diagonal that repeat those below it."""
    pairs = np.maximum(rows, columns).astype(np.int64) * header.shape[0] + np.minimum(rows, columns)
    pair, above = np.unique(pairs, return_inverse=True)[1], rows < columns
    repeated = above & (np.bincount(pair, ~above) > 0)[pair]
    lower, upper = np.bincount(pair, values * ~above), np.bincount(pair, values * above)
    for entry in np.flatnonzero(repeated & ~np.isclose(lower, upper, 1e-10, 0)[pair])[:1]:
        i, j = rows[entry] + 1, columns[entry] + 1
        raise source.error(
            f"the file is declared symmetric, but holds both triangles and they differ: entry "
            f"({i}, {j}) is {upper[pair[entry]]} and entry ({j}, {i}) is {lower[pair[entry]]}.",
            line_of_entry(source, header, entry),
        )
    return rows[~repeated], columns[~repeated], values[~repeated]


def line_of_entry(source: Source, header: Header, entry: int) -> int:
    """Return the number of the line that holds an entry, counted from 0."""
    match = next(islice(CONTENT_LINE.finditer(source.data, header.end), entry, None), None)
    return source.line_at(match.start(1) if match else len(source.data) - 1)


class _Scanner:
    """A kernel reads the plain lines. It leaves comments, faults and hard roundings to Python."""

    def __init__(self, source: Source, header: Header) -> None:
        self.source, self.start = source, header.end
        self.data = source.data if source.data.endswith(b"\n") else source.data + b"\n"
        self.limits = np.array(() if header.dense else header.shape, np.int64)
        self.has_value = not header.pattern
        self.fields = ["row", "column"][: len(self.limits)] + ["value"] * self.has_value

    def scan(self) -> tuple[np.ndarray, np.ndarray]:
        indices, values = zip(*in_chunks(self._chunk, self.data, self.start), strict=True)
        return np.concatenate(indices, axis=1), np.concatenate(values)

    def _chunk(self, at: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        from sparseggm.kernels.text.scanning import scan_entries

        room = (stop - at) // (2 * len(self.fields)) + 2  # a field takes two bytes or more
        indices, values = np.empty((len(self.limits), room), np.int32), np.empty(room)
        text, bits, count = np.frombuffer(self.data, np.uint8), values.view(np.int64), 0
        while at < stop:
            count, at = scan_entries(
                text, self.limits, self.has_value, indices, bits, count, at, stop
            )
            if at < stop:
                line = next(REST_OF_LINE.finditer(self.data, at))[0]
                if words := _words(line):
                    indices[:, count], values[count] = self._entry(words, at)
                    count += 1
                at += len(line)
        return indices[:, :count], values[:count] if self.has_value else np.ones(count)

    def _entry(self, words: list[str], at: int) -> tuple[list[int], float]:
        def fault(message: str) -> FileError:
            return self.source.error(message, self.source.line_at(at))

        if len(words) != len(self.fields):
            raise fault(f"expected '{' '.join(self.fields)}', but found {quote(' '.join(words))}.")
        for word, limit, field in zip(words, self.limits.tolist(), self.fields, strict=False):
            if not (_real(word).is_integer() and 1 <= _real(word) <= limit):
                raise fault(f"expected a {field} from 1 to {limit}, but found {quote(word)}.")
        value = _real(words[-1])
        if not math.isfinite(value):
            advice = " Write a decimal point, not a comma." if "," in words[-1] else ""
            raise fault(f"the value {quote(words[-1])} is not a finite number.{advice}")
        return [int(_real(word)) - 1 for word in words[: len(self.limits)]], value


def _words(line: bytes) -> list[str]:
    return line.partition(b"%")[0].decode(errors="replace").split()


def _real(word: str) -> float:
    return float(word.lower().replace("d", "e")) if REAL.fullmatch(word) else math.nan


def write_matrix(stream: BinaryIO, J: sparse.csc_array) -> None:
    """Write the lower triangle of a symmetric matrix, at full precision."""
    from sparseggm.io.results import printed, write_blocks

    n = J.shape[0]
    columns = np.arange(n, dtype=np.int32).repeat(np.diff(J.indptr))
    lower = np.flatnonzero(J.indices >= columns)

    def lines(block: slice) -> bytes:
        k = lower[block]
        return printed(np.column_stack([J.indices[k] + 1, columns[k] + 1, J.data[k]]), "0 0 0\n")

    stream.write(
        f"%%MatrixMarket matrix coordinate real symmetric\n{n} {n} {len(lower)}\n".encode()
    )
    write_blocks(stream, lines, len(lower), 3)
