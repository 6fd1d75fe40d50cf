"""Refuse work that cannot fit, before it allocates."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

# Asking the system takes longer than a small job does.
ALWAYS_FITS = 32 * 2**20


def fits(size: float) -> bool:
    """Return whether `size` more bytes are available."""
    return size <= ALWAYS_FITS or size <= available()


def require(size: float, what: str, advice: str = "") -> None:
    """Raise MemoryError unless `size` more bytes are available for `what`."""
    if not fits(size):
        raise MemoryError(
            f"{what} needs {format_bytes(size)} of memory, "
            f"but {format_bytes(available())} is available. {advice}".rstrip()
        )


def format_bytes(size: float) -> str:
    """Write a size for people.

    >>> format_bytes(1_234_000_000)
    '1.2 GB'
    """
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if size < 1000:
            return f"{size:.1f} {unit}"
        size /= 1000
    return f"{size:.1f} PB"


def available() -> int:
    """Return the bytes left under the tightest of the machine's, process's and cgroup's limits."""
    import psutil

    room = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        process = psutil.Process()
        used = process.memory_info()
        for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                room.append(limit - taken)
        for words in cgroup_settings("memory", "memory.max", "memory.limit_in_bytes"):
            if words[0].isdigit():
                room.append(int(words[0]) - used.rss)
    return max(min(room), 0)


def cgroup_settings(controller: str, *names: str) -> Iterator[list[str]]:
    """Yield the words of the named files, for this process's cgroup and each one above it."""
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers and controller not in controllers.split(","):
                continue
            group = Path(path.lstrip("/"))
            for folder in (group, *group.parents):
                files = [Path("/sys/fs/cgroup", controllers, folder, name) for name in names]
                if words := [w for f in files if f.exists() for w in f.read_text().split()]:
                    yield words
