"""Progress, messages and Ctrl-C."""

import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

TICK = 0.5  # seconds between updates; quicker work shows nothing
ERASE_LINE = "\r\x1b[K"


def stop_on_interrupt() -> None:
    """Let Ctrl-C end the process at once. Python's own handler would wait for compiled code."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)


@contextmanager
def unwinding_on_interrupt() -> Iterator[None]:
    """Turn Ctrl-C into an exception for a while, so that a half-written file is removed."""
    if signal.getsignal(signal.SIGINT) is not signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        stop_on_interrupt()


class Progress:
    """Shows the current stage and the time so far on standard error, if that is a terminal."""

    def __init__(self) -> None:
        self._stage: str | None = "starting"
        self._shown = False
        self._lock, self._done = threading.RLock(), threading.Event()

    def __enter__(self) -> Self:
        if sys.stderr.isatty():
            threading.Thread(target=self._tick, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self.stage(None)

    def stage(self, name: str | None) -> None:
        """Name the work that starts now. None clears the line for results."""
        with self._lock:
            self._stage = name
            if self._shown:
                print(ERASE_LINE, end="", file=sys.stderr, flush=True)
                self._shown = False

    def say(self, message: str) -> None:
        """Print a message, on one line."""
        with self._lock:
            self.stage(self._stage)
            print("sparseggm:", *message.split(), file=sys.stderr)

    def _tick(self) -> None:
        start = time.monotonic()
        while not self._done.wait(TICK):
            with self._lock:
                if self._stage is not None:
                    line = f"sparseggm: {self._stage}... {time.monotonic() - start:.0f} s"
                    # The cursor goes back, so that any other message overwrites this one.
                    print(ERASE_LINE + line, end="\r", file=sys.stderr, flush=True)
                    self._shown = True
