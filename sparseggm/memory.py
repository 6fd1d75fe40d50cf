"""Refuse work that cannot fit, before it allocates; and spare the collector large results."""

import gc
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

# Asking the system takes longer than a small job does.
ALWAYS_FITS = 32 * 2**20

OVERRIDE = "SPARSEGGM_MEMORY_LIMIT"
MEMBERSHIPS, CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
UNLIMITED = 2**62  # version 1 writes "no limit" as nearly 2⁶³


def fits(size: float) -> bool:
    """Return whether `size` more bytes are available."""
    return size <= ALWAYS_FITS or size <= available()


def require(size: float, what: str, advice: str = "") -> None:
    """Raise MemoryError unless `size` more bytes are available for `what`."""
    if not fits(size):
        raise MemoryError(
            f"{what} needs {format_bytes(size)} of memory, "
            f"but {format_bytes(available())} is available ({OVERRIDE} overrides that figure). "
            f"{advice}".rstrip()
        )


@contextmanager
def collection_paused() -> Iterator[None]:
    """Hold off the garbage collector, which would visit millions of new objects again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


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
    """Return the bytes left under the tightest of the machine's, process's and cgroup's limits.

    `SPARSEGGM_MEMORY_LIMIT` replaces them all.
    """
    import psutil

    process = psutil.Process()
    used = process.memory_info()
    if setting := os.environ.get(OVERRIDE):
        return max(_parse_bytes(setting) - _unreclaimable(used), 0)
    machine = psutil.virtual_memory()
    room = [machine.available]
    if sys.platform == "darwin":  # it compresses others' pages on demand, unless they are wired
        room = [max(machine.available, machine.total - machine.wired - used.rss)]
    if sys.platform == "linux":
        for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                room.append(limit - taken)
        for group in cgroups("memory"):
            match group.words("memory.max", "memory.limit_in_bytes"):
                case [limit] if limit.isdigit() and int(limit) < UNLIMITED:
                    room.append(int(limit) - (group.unreclaimable() or _unreclaimable(used)))
    return max(min(room), 0)


def _unreclaimable(used: Any) -> int:
    """Return a process's resident bytes, less mapped files' pages where the system tells those."""
    return used.rss - getattr(used, "shared", 0)


def _parse_bytes(setting: str) -> int:
    """Read a size such as "8e9", "500 MB" or "16GiB". "inf" is more than any machine has."""
    if parts := re.fullmatch(r"(inf|\d*\.?\d+(?:e\+?\d+)?) *(?:([kmgt])(i?))?b?", setting.lower()):
        number, prefix, binary = parts.groups()
        unit = (1024 if binary else 1000) ** " kmgt".index(prefix or " ")
        return int(min(float(number) * unit, sys.maxsize))
    raise ValueError(f"{OVERRIDE} must be a size such as 16GB, or inf, not {setting!r}.")


class Cgroup(NamedTuple):
    """A control group, of version 1 or 2 (Linux's admin guide, "Control Group v2")."""

    folder: Path

    def words(self, *names: str) -> list[str]:
        """Return the words of those of the named files that exist."""
        words = []
        for name in names:
            with suppress(OSError):
                words += (self.folder / name).read_text().split()
        return words

    def unreclaimable(self) -> int:
        """Return the bytes of all its processes that no file backs, or 0 if it does not tell."""
        words = self.words("memory.stat")
        stat = dict(zip(words[::2], map(int, words[1::2]), strict=True))
        names = ("anon", "shmem") if "anon" in stat else ("total_rss", "total_shmem")
        return sum(stat.get(name, 0) for name in names)


def cgroups(controller: str) -> Iterator[Cgroup]:
    """Yield this process's cgroup and each one above it."""
    with suppress(OSError):
        for line in MEMBERSHIPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = Path(path.lstrip("/"))
                for folder in (group, *group.parents):
                    yield Cgroup(CGROUP_ROOT / controllers / folder)
