"""An input file, and errors that point into it."""

import gzip
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO, TextIOWrapper
from pathlib import Path
from tokenize import TokenError
from typing import Any

from sparseggm import memory

PathLike = str | os.PathLike[str]
Json = dict[str, Any]  # an object in a file, whose reader checks each value as it uses it

GZIP_MAGIC = b"\x1f\x8b"
ZIP_MAGIC = b"PK\3\4"
LONGEST_QUOTE = 60
NATURAL = re.compile(r"\+?[0-9]{1,30}")
# Gzip does not declare its true size, so memory is checked after each block of this many bytes.
UNPACKED_AT_ONCE = 2**26
# What NumPy's readers raise, besides ValueError, on damaged bytes.
DAMAGE = (zlib.error, EOFError, OSError, MemoryError, RuntimeError, SyntaxError, TokenError)


class FileError(ValueError):
    """A file does not hold what it should. The message names the file."""


class Source:
    """The bytes of a file, or the `data` that stand for it, unpacked if they are gzipped."""

    def __init__(self, path: PathLike, encoding: str = "utf-8", data: bytes | None = None) -> None:
        self.name, self.suffix, self.encoding = os.fspath(path), suffix_of(path), encoding
        if data is None:
            memory.require(os.path.getsize(path), f"Reading {self.name}")
            data = Path(path).read_bytes()
        self.data = data
        if self.data.startswith(GZIP_MAGIC):
            try:
                self.data = self._unpacked()
            except (EOFError, OSError, zlib.error) as error:
                raise self.error(f"the gzip data is cut short or corrupt ({error}).") from None
        if not self.data:
            raise self.error("the file is empty.", 1)

    def _unpacked(self) -> bytes:
        blocks = []
        with gzip.open(BytesIO(self.data)) as stream:
            while block := stream.read(UNPACKED_AT_ONCE):
                blocks.append(block)
                memory.require(sum(map(len, blocks)), f"Unpacking {self.name}")
        return b"".join(blocks)

    def text(self) -> str:
        """Return the text, with no byte-order mark and with "\\n" ending each line."""
        try:
            return TextIOWrapper(BytesIO(self.data), self.encoding).read().removeprefix("\ufeff")
        except UnicodeDecodeError as error:
            raise self.error(
                f"this is not {self.encoding} text. Save the file as UTF-8 (in Excel, "
                '"CSV UTF-8") or name its encoding, such as cp1252 or utf-16.',
                self.line_at(error.start),
            ) from None

    def line_at(self, offset: int) -> int:
        """Return the number of the line that holds a byte."""
        return len(self.data[: offset + 1].splitlines())

    def natural(self, word: str, meaning: str, line: int | None) -> int:
        """Read a count or an index."""
        if not NATURAL.fullmatch(word):
            raise self.error(f"expected {meaning}, but found {quote(word)}.", line)
        return int(word)

    def error(self, message: str, line: int | None = None) -> FileError:
        """Return an error to raise."""
        return FileError(f"{self.name}{f', line {line}' if line else ''}: {message}")

    @contextmanager
    def blamed(self, *kinds: type[Exception], line: int = 0, note: str = "") -> Iterator[None]:
        """Put the file's name on the errors that its contents cause."""
        kinds = (ValueError, *kinds)
        try:
            yield
        except FileError:
            raise
        except kinds as error:
            raise self.error(f"{error} {note}".rstrip(), line) from error


def suffix_of(path: PathLike) -> str:
    """Return the suffix that names a file's format.

    >>> suffix_of("data/Bus.MTX.gz")
    '.mtx'
    """
    return Path(os.fspath(path).lower().removesuffix(".gz")).suffix


def quote(text: str) -> str:
    """Show a piece of a file in a one-line message."""
    return repr(text if len(text) <= LONGEST_QUOTE else text[:LONGEST_QUOTE] + "...")
