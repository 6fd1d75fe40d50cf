"""Ctrl-C in the shell."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager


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
