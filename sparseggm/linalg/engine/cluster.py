"""Run the engine's tasks on a dask.distributed cluster, where the factor then stays."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from operator import attrgetter, getitem
from typing import Any

import numpy as np

from sparseggm import memory, threads
from sparseggm.errors import import_extra
from sparseggm.linalg.arrays import for_kernels
from sparseggm.linalg.engine.sweeps import Task, mail
from sparseggm.structure.fronts import Plan
from sparseggm.structure.parts import Part

# Dask stops a worker at 95% of its limit, and the interpreter and the kernels take about 250 MB.
USABLE_SHARE, RESIDENT = 0.95, 2.5e8


class DaskBackend:
    """Spread a model's factor over the workers of a `dask.distributed` client.

    Pass it as `backend=`. The factor stays on the workers until the model is released, and Dask
    computes again whatever a lost worker held. A pickled model comes back on the native backend.
    """

    def __init__(self, client: Any) -> None:
        distributed = import_extra("distributed", "distributed")
        if not isinstance(client, distributed.Client):
            raise TypeError(f"DaskBackend needs a dask.distributed.Client, not {client!r}.")
        self.client = client

    def __reduce__(self) -> tuple[Any, ...]:
        return str, ("native",)

    def workers(self) -> int:
        return sum(worker["nthreads"] for worker in self._workers())

    def check_factor_fits(self, plan: Plan) -> None:
        self.check_inverse_fits(plan)  # a task of either kind takes as much
        memory.require(plan.link_bytes, "Analysing the model on the client")

    def check_inverse_fits(self, plan: Plan) -> None:
        limit = max(worker["memory_limit"] or np.inf for worker in self._workers())
        if plan.task_bytes > USABLE_SHARE * limit - RESIDENT:
            raise MemoryError(
                f"The largest front has {plan.fronts['size'].max():,} rows, and a task needs up to "
                f"{memory.format_bytes(plan.task_bytes)} of memory on one worker, but the largest "
                f"worker's limit is {memory.format_bytes(limit)}. Use fewer, larger workers."
            )

    def sweep(
        self, task: Task, parts: Sequence[Part], arguments: Sequence[tuple[Any, ...]],
        *, upward: bool, hold: bool = False,
    ) -> list[Any]:  # fmt: skip
        with self._connected():
            results = self._submit(task, parts, arguments, upward)
            if not hold:
                return self._collect(results)
            import_extra("distributed", "distributed").wait(results)
            self._collect([result for result in results if result.status == "error"])  # raises
            return results

    def fetch(self, held: Sequence[Any], field: str) -> list[Any]:
        with self._connected():
            return self._collect(self.client.map(attrgetter(field), held, pure=False))

    def _collect(self, futures: list[Any]) -> list[Any]:
        try:
            return list(self.client.gather(futures))
        finally:
            for future in futures:
                future.release()

    def _submit(
        self, task: Task, parts: Sequence[Part], arguments: Sequence[tuple[Any, ...]], upward: bool
    ) -> list[Any]:
        """Send one graph. Inputs travel in it, since Dask cannot recompute scattered data."""
        from dask.task_spec import DataNode, List, TaskRef
        from dask.task_spec import Task as Node

        name, nodes = f"{task.__name__}-{uuid.uuid4().hex}", []
        for i in range(len(parts)):
            read, send = mail(parts, i, upward)
            letters = List(*(TaskRef((f"letter-{name}", key)) for key in read))
            inputs = [a if isinstance(a, TaskRef) else DataNode(None, a) for a in arguments[i]]
            both = Node((name, i), _run, task, letters, *inputs)
            # Split up, so that each piece is sent and released on its own.
            keys = [(f"result-{name}", i), *((f"letter-{name}", key) for key in send)]
            nodes += [both, *(Node(key, getitem, both.ref(), k) for k, key in enumerate(keys))]
        wanted = [(f"result-{name}", i) for i in range(len(parts))]
        return list(self.client.get({node.key: node for node in nodes}, wanted, sync=False))

    def _workers(self) -> list[dict[str, Any]]:
        with self._connected():
            workers = self.client.sync(self.client.scheduler.identity)["workers"]
        if not workers:
            raise RuntimeError("The Dask cluster has no workers: see Client.wait_for_workers.")
        return list(workers.values())

    @contextmanager
    def _connected(self) -> Iterator[None]:
        import dask

        if self.client.status != "running":
            raise RuntimeError(
                f"The Dask client is {self.client.status}, and the factor lives on its workers. "
                "Build the model again with an open client."
            )
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
            yield


def _run(task: Task, letters: list[Any], *arguments: Any) -> tuple[Any, ...]:
    """Run a task on a worker. It may write to its array arguments, which Dask still owns."""
    owned = [np.array(a) if isinstance(a, np.ndarray) else _aligned(a) for a in arguments]
    with threads.serial_blas():
        result, sent = task([_aligned(letter) for letter in letters], *owned)
    return result, *sent


def _aligned(value: Any) -> Any:
    """Arrays come off the network unaligned or read-only, which the kernels are not built for."""
    if isinstance(value, np.ndarray):
        return for_kernels(value)
    return type(value)(*map(_aligned, value)) if hasattr(value, "_fields") else value
