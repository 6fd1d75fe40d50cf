"""The command line. Nothing heavy is imported until the arguments have been read."""

import gc
import os
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from sparseggm.cli.arguments import parser
from sparseggm.cli.terminal import stop_on_interrupt
from sparseggm.progress import Progress

FAILED, INTERRUPTED, PIPE_CLOSED = 2, 130, 141  # the last two as a shell reports those signals
# Imports and tables make millions of objects and no cycles, so collecting early only costs time.
OBJECTS_PER_COLLECTION = 1_000_000


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    options = parser().parse_args(arguments)
    with Progress() as progress, warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: progress.say(f"warning: {message}")
        try:
            from sparseggm.cli import commands

            status = commands.run(options, progress)
            sys.stdout.flush()
        except KeyboardInterrupt:
            return INTERRUPTED
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the last flush
            return PIPE_CLOSED
        except Exception as error:  # even a bug must not exit with 1, which means "not separated"
            progress.say(f"error: {_describe(error)}")
            return FAILED
        return status


def run() -> NoReturn:
    """Run as a program, which may change the whole process."""
    for name in ("stdin", "stdout", "stderr"):  # a script may close one, as with 2>&-
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "r+"))  # noqa: SIM115
    stop_on_interrupt()
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    status = main()
    if status == INTERRUPTED:
        os._exit(status)  # a normal exit would wait for the threads
    gc.freeze()  # spares the collection at exit
    sys.exit(status)


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return str(error) or type(error).__name__
