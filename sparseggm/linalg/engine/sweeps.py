"""Run a task on every subtree, up or down the tree, on this machine's threads.

Low in the tree the subtrees run side by side, and near the root the threads share one front: the
tree and node parallelism of Duff, "Parallel implementation of multifrontal schemes" (1986).
"""

import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, Protocol, cast

from sparseggm import memory, threads
from sparseggm.linalg.arrays import Values
from sparseggm.linalg.engine import tasks
from sparseggm.linalg.engine.cholesky_factor import columns_of
from sparseggm.structure.fronts import Plan
from sparseggm.structure.subtrees import Subtree

Task = Callable[..., tuple[object, tasks.Blocks]]

# Subtrees above this many threads' shares of the work are too few to keep the threads busy, so
# they run one at a time on threaded BLAS...
TRUNK_SHARES = 1.5
THREADED_WORK = 1.5e9  # ...if they have the flops to repay waking its threads
THREADED_SOLVE = 3e6  # a solve with fewer multiplications is quicker on one thread


class Runner(Protocol):
    """Where the tasks run and the factor lives."""

    def workers(self) -> int:
        """Return how many tasks can run at once."""

    def check_factor_fits(self, plan: Plan) -> None:
        """Raise MemoryError unless there is room to factorise."""

    def check_inverse_fits(self, plan: Plan) -> None:
        """Raise MemoryError unless there is room, beside the factor, to invert."""

    def sweep(
        self, task: Task, subtrees: Sequence[Subtree], arguments: Sequence[tuple[object, ...]],
        *, upward: bool, hold: bool = False,
    ) -> list[Any]:  # fmt: skip
        """Return each `task(blocks, *arguments[i])`'s result or, if `hold`, a handle for tasks."""

    def fetch(self, held: Sequence[object], field: str) -> list[Any]:
        """Return a field of each held result."""


def block_keys(
    subtrees: Sequence[Subtree], index: int, upward: bool
) -> tuple[list[int], list[int]]:
    """Name the blocks that a subtree reads and sends, each by the lower of its two subtrees."""
    below, above = subtrees[index].children, [index] if subtrees[index].parent >= 0 else []
    return (below, above) if upward else (above, below)


class Threads:
    """The local runner."""

    def workers(self) -> int:
        return threads.count()

    def check_factor_fits(self, plan: Plan) -> None:
        memory.require(
            plan.bytes + plan.update_bytes,
            "The Cholesky factor",
            "Try another ordering, or spread the model over a cluster with DaskBackend.",
        )

    def check_inverse_fits(self, plan: Plan) -> None:
        memory.require(plan.workspace_bytes, "Computing the variances")

    def sweep(
        self, task: Task, subtrees: Sequence[Subtree], arguments: Sequence[tuple[object, ...]],
        *, upward: bool, hold: bool = False,
    ) -> list[Any]:  # fmt: skip
        results: list[Any] = [None] * len(subtrees)
        blocks: dict[int, Values] = {}

        def run(index: int, blas_threads: int = 1) -> None:
            read, send = block_keys(subtrees, index, upward)
            with threads.limit_blas(blas_threads):
                results[index], sent = task([blocks.pop(key) for key in read], *arguments[index])
            blocks.update(zip(send, sent, strict=True))

        is_light = task in (tasks.forward, tasks.backward) and (
            sum(subtree.panel_size for subtree in subtrees)
            * columns_of(cast(Values, arguments[0][-1]))
            < THREADED_SOLVE
        )
        workers = 1 if is_light else threads.count()
        is_cubic = task in (tasks.factor, tasks.invert, tasks.forms)
        heavy = _heavy(subtrees, workers) if is_cubic else set()
        trunk, branches = _split(subtrees, heavy, workers)
        # One limit around them all spares each task a change of the libraries' settings.
        with nullcontext() if heavy else threads.serial_blas():
            if upward:
                _run_together(run, subtrees, branches, upward)
            for index in trunk if upward else reversed(trunk):
                run(index, threads.count() if index in heavy else 1)
            if not upward:
                _run_together(run, subtrees, branches, upward)
        return results

    def fetch(self, held: Sequence[object], field: str) -> list[Any]:
        return [getattr(result, field) for result in held]


def _heavy(subtrees: Sequence[Subtree], workers: int) -> set[int]:
    """Return the subtrees that are quicker in turn, each on all threads, than side by side."""
    below = [subtree.work for subtree in subtrees]  # becomes each one's with its descendants'
    limit = TRUNK_SHARES * sum(below) / workers
    for index, subtree in enumerate(subtrees):
        below[index] += sum(below[child] for child in subtree.children)
    return {i for i, work in enumerate(below) if work > limit and subtrees[i].work > THREADED_WORK}


def _split(
    subtrees: Sequence[Subtree], heavy: set[int], workers: int
) -> tuple[list[int], list[int]]:
    """Return the trunk, from the heavy subtrees up, and the other subtrees."""
    if workers == 1 or len(subtrees) == 1:
        return list(range(len(subtrees))), []
    trunk = set(heavy)
    for index, subtree in enumerate(subtrees):
        if not trunk.isdisjoint(subtree.children):
            trunk.add(index)
    return sorted(trunk), [index for index in range(len(subtrees)) if index not in trunk]


def _run_together(
    run: Callable[[int], None], subtrees: Sequence[Subtree], indices: list[int], upward: bool
) -> None:
    """Run these subtrees on the pool, each as soon as its blocks have been sent."""
    if not indices:
        return
    members, lock = set(indices), threading.Lock()
    above = {i: members & {subtrees[i].parent} for i in indices}
    below = {i: members & set(subtrees[i].children) for i in indices}
    awaited, readers = (below, above) if upward else (above, below)

    def advance(index: int) -> list[int]:
        run(index)
        with lock:
            for reader in readers[index]:
                awaited[reader].remove(index)
            return [reader for reader in readers[index] if not awaited[reader]]

    # Upward, the longest way to a root goes first. Downward, depth first keeps few blocks waiting.
    priority = {-1: 0.0}
    for index, subtree in reversed(list(enumerate(subtrees))):
        priority[index] = subtree.work + priority[subtree.parent] if upward else index
    threads.drain(advance, [index for index in indices if not awaited[index]], priority.__getitem__)
