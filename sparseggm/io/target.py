"""An output file, which appears whole or not at all."""

import gzip
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, cast

from sparseggm.io.source import PathLike

# On digits, the highest levels take far longer and save little.
GZIP_LEVEL = 4
STREAMS = (Path("/dev"), Path("/dev/fd"))  # /dev/stdout may lead to a plain file


@contextmanager
def writing(path: PathLike) -> Iterator[BinaryIO]:
    """Open a file that replaces `path` only if the block succeeds. A ".gz" name compresses it."""
    with _replacing(Path(path)) as stream:
        if Path(path).suffix.lower() == ".gz":
            with gzip.GzipFile("", "wb", GZIP_LEVEL, stream, mtime=0) as packed:
                yield cast(BinaryIO, packed)
        else:
            yield stream


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    if path.parent in STREAMS or (path.exists() and not path.is_file()):  # these cannot be replaced
        with path.open("wb") as stream:
            yield stream
        return
    final = path.resolve()  # write through a link
    draft = final.with_name(f".{os.urandom(8).hex()}.part")
    try:
        with draft.open("xb") as stream:
            if final.exists():
                final.open("ab").close()  # a read-only file stays protected
                shutil.copymode(final, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(final)
    except OSError as error:
        if error.errno is not None:
            error.filename = str(path)  # the user never named the draft
        raise
    finally:
        if draft.exists():
            draft.unlink()
