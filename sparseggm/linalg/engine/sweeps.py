"""Run a task on every part of the tree, up or down, on this machine's threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, Protocol

from sparseggm import memory, threads
from sparseggm.linalg.engine import tasks
from sparseggm.structure.fronts import Plan
from sparseggm.structure.parts import Part

Task = Callable[..., tuple[Any, list[Any]]]

# Parts above this many threads' shares of the work are too few to keep the threads busy, so they
# run one at a time on threaded BLAS...
TRUNK_SHARES = 1.5
THREADED_WORK = 1.5e9  # ...if they have the flops to repay waking its threads


class Runner(Protocol):
    """Where the tasks run and the factor lives."""

    def workers(self) -> int:
        """Return how many tasks can run at once."""

    def check_factor_fits(self, plan: Plan) -> None:
        """Raise MemoryError unless there is room to factorise."""

    def check_inverse_fits(self, plan: Plan) -> None:
        """Raise MemoryError unless there is room, beside the factor, to invert."""

    def sweep(
        self, task: Task, parts: Sequence[Part], arguments: Sequence[tuple[Any, ...]],
        *, upward: bool, hold: bool = False,
    ) -> list[Any]:  # fmt: skip
        """Return each `task(letters, *arguments[i])`'s result or, if `hold`, a handle for tasks."""

    def fetch(self, held: Sequence[Any], field: str) -> list[Any]:
        """Return a field of each held result."""


def mail(parts: Sequence[Part], index: int, upward: bool) -> tuple[list[int], list[int]]:
    """Name the letters that a part reads and sends, each by the part at its lower end."""
    below, above = parts[index].children, [index] if parts[index].parent >= 0 else []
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
        self, task: Task, parts: Sequence[Part], arguments: Sequence[tuple[Any, ...]],
        *, upward: bool, hold: bool = False,
    ) -> list[Any]:  # fmt: skip
        results: list[Any] = [None] * len(parts)
        letters: dict[int, Any] = {}

        def run(index: int, blas_threads: int = 1) -> None:
            read, send = mail(parts, index, upward)
            with threads.limit_blas(blas_threads):
                results[index], sent = task([letters.pop(key) for key in read], *arguments[index])
            letters.update(zip(send, sent, strict=True))

        trunk, branches = _split(parts)
        if upward:
            _run_together(run, parts, branches, upward)
        for index in trunk if upward else reversed(trunk):
            heavy = task in (tasks.factor, tasks.invert) and parts[index].work > THREADED_WORK
            # Waiting for a thread, unlike running a kernel, lets Ctrl-C through.
            threads.submit(run, index, threads.count()).result() if heavy else run(index)
        if not upward:
            _run_together(run, parts, branches, upward)
        return results

    def fetch(self, held: Sequence[Any], field: str) -> list[Any]:
        return [getattr(result, field) for result in held]


def _split(parts: Sequence[Part]) -> tuple[list[int], list[int]]:
    """Return the trunk, children first, and the other parts, heaviest first."""
    if threads.count() == 1 or len(parts) == 1:
        return list(range(len(parts))), []
    subtree = [part.work for part in parts]
    limit = TRUNK_SHARES * sum(subtree) / threads.count()
    for index, part in enumerate(parts):
        subtree[index] += sum(subtree[child] for child in part.children)
    trunk = [index for index, work in enumerate(subtree) if work > limit]
    branches = [index for index, work in enumerate(subtree) if work <= limit]
    return trunk, sorted(branches, key=lambda index: -parts[index].work)


def _run_together(
    run: Callable[[int], None], parts: Sequence[Part], indices: list[int], upward: bool
) -> None:
    """Run these parts on the pool, each as soon as its letters have been sent."""
    senders = {i: set(parts[i].children if upward else [parts[i].parent]) for i in indices}
    unfinished = set(indices)
    running: dict[Future[None], int] = {}
    with threads.TaskGroup() as group:
        while unfinished:
            ready = [i for i in senders if senders[i].isdisjoint(unfinished)]
            if not upward:  # depth first, so that few letters wait in memory
                ready = sorted(ready, reverse=True)[: threads.count() - len(running)]
            for index in ready:
                del senders[index]
                running[group.submit(run, index)] = index
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                future.result()
                unfinished.remove(running.pop(future))
