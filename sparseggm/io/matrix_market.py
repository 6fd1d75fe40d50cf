"""Matrix Market files, read strictly.

SciPy's reader takes "1,5" for 1, doubles a symmetric file that holds both triangles, trusts the
declared size and can crash.
"""

import re
from io import BytesIO
from itertools import islice
from typing import BinaryIO, NamedTuple

import numpy as np
from scipy import sparse

from sparseggm.io.names import as_integer
from sparseggm.io.source import FileError, Source, quote
from sparseggm.tolerances import SAME_NUMBER

LARGEST_SIZE = 2**31 - 1

BANNER = re.compile(rb"(?:\xef\xbb\xbf)?\s*%{1,2} ?MatrixMarket([^\r\n]*)", re.IGNORECASE)
CONTENT_LINE = re.compile(rb"[\r\n][ \t]*([^%\s][^\r\n]*)")  # neither blank nor a comment
# Fortran's exponents, and line ends. NumPy would take the other bytes for blanks.
AS_NUMPY_READS = bytes.maketrans(b"dD\r\x1c\x1d\x1e\x1f\x85\xa0", b"ee\n??????")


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
    indices, values = _entries(source, header)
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
    for entry in np.flatnonzero(repeated & ~np.isclose(lower, upper, SAME_NUMBER, 0)[pair])[:1]:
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


def _entries(source: Source, header: Header) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices, from 0 and with a row for each axis, and the values."""
    limits = np.array(() if header.dense else header.shape)
    fields = ["row", "column"][: len(limits)] + ["value"] * (not header.pattern)
    table = np.empty((0, len(fields)))
    if CONTENT_LINE.search(source.data, header.end):
        lines = BytesIO(source.data.translate(AS_NUMPY_READS))
        lines.seek(header.end)
        try:
            # Indices too are read as floats: some files hold 2.0, and NumPy 2.0 takes 2.5 for 2.
            table = np.loadtxt(lines, [("entry", float, (len(fields),))], "%", ndmin=1)["entry"]
        except ValueError:
            line = source.line_at(lines.tell() - 1)  # NumPy stops reading at the fault
            raise _fault(source, line, fields, limits) from None
    indices = table.T[: len(limits)].copy()
    values = np.ones(len(table)) if header.pattern else table[:, -1]
    in_range = (indices >= 1) & (indices <= limits[:, None]) & (indices == indices.round())
    for entry in np.flatnonzero(~(in_range.all(axis=0) & np.isfinite(values)))[:1]:
        raise _fault(source, line_of_entry(source, header, entry), fields, limits)
    return indices.astype(np.int32) - 1, values


def _fault(source: Source, line: int, fields: list[str], limits: np.ndarray) -> FileError:
    """Say what is wrong with the entry on a line."""
    words = _words(source.data.splitlines()[line - 1])
    if len(words) != len(fields):
        found = quote(" ".join(words))
        return source.error(f"expected '{' '.join(fields)}', but found {found}.", line)
    for word, limit, field in zip(words, limits.tolist(), fields, strict=False):
        if not 1 <= (as_integer(word) or 0) <= limit:
            message = f"expected a {field} from 1 to {limit}, but found {quote(word)}."
            return source.error(message, line)
    advice = " Write a decimal point, not a comma." if "," in words[-1] else ""
    return source.error(f"the value {quote(words[-1])} is not a finite number.{advice}", line)


def _words(line: bytes) -> list[str]:
    return [word.decode(errors="replace") for word in line.partition(b"%")[0].split()]


def write_matrix(stream: BinaryIO, J: sparse.csc_array) -> None:
    """Write the lower triangle of a symmetric matrix, at full precision."""
    from scipy.io import mmwrite

    mmwrite(stream, J, symmetry="symmetric")
