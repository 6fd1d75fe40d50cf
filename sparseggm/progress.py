"""A line of progress on a terminal."""

import shutil
import sys
import threading
import time
from contextvars import ContextVar
from typing import Self

TICK = 0.5  # seconds between updates; quicker work shows nothing
ERASE_LINE = "\r\x1b[K"


class Progress:
    """Shows the current stage and the time so far on standard error, if that is a terminal.

    One that is opened within another adds its stage to that one's line.
    """

    def __init__(self) -> None:
        self._stage: str | None = "starting"
        self._inner: Progress | None = None
        self._shown = False
        self._lock, self._done = threading.RLock(), threading.Event()

    def __enter__(self) -> Self:
        self._outer = _innermost.get()
        _innermost.set(self)
        if self._outer is not None:
            self._outer._inner = self
        elif sys.stderr and sys.stderr.isatty():
            threading.Thread(target=self._tick, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        _innermost.set(self._outer)
        self._done.set()
        self.stage(None)

    def stage(self, name: str | None) -> None:
        """Name the work that starts now. None clears the line for results."""
        with self._lock:
            self._stage = name
            if name is None:
                self._erase()

    def say(self, message: str) -> None:
        """Print a message, on one line."""
        with self._lock:
            self._erase()
            print("sparseggm:", *message.split(), file=sys.stderr)

    def _erase(self) -> None:
        if self._shown:
            print(ERASE_LINE, end="", file=sys.stderr, flush=True)
            self._shown = False

    def _stages(self) -> list[str]:
        stage, inner = self._stage, self._inner
        return [] if stage is None else [stage, *(inner._stages() if inner else [])]

    def _tick(self) -> None:
        start = time.monotonic()
        while not self._done.wait(TICK):
            with self._lock:
                if stages := self._stages():
                    line = f"sparseggm: {', '.join(stages)}... {time.monotonic() - start:.0f} s"
                    line = line[: shutil.get_terminal_size().columns - 1]  # a wrapped line stays
                    # The cursor goes back, so that any other message overwrites this one.
                    print(ERASE_LINE + line, end="\r", file=sys.stderr, flush=True)
                    self._shown = True


_innermost: ContextVar[Progress | None] = ContextVar("progress", default=None)
