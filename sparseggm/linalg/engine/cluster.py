"""Run the engine's tasks on a dask.distributed cluster, where the factor then stays."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from operator import attrgetter, getitem
from typing import TYPE_CHECKING, Any

import numpy as np

from sparseggm import memory, threads
from sparseggm.errors import import_extra
from sparseggm.linalg.arrays import for_kernels
from sparseggm.linalg.engine.sweeps import Task, block_keys
from sparseggm.linalg.engine.tasks import Blocks
from sparseggm.structure.fronts import Plan
from sparseggm.structure.subtrees import Subtree

if TYPE_CHECKING:
    from distributed import Client, Future

# Dask stops a worker at 95% of its limit, and the interpreter and the kernels take about 250 MB.
USABLE_SHARE, RESIDENT = 0.95, 2.5e8


class DaskBackend:
    """Spread a model's factor over the workers of a `dask.distributed` client.

    Pass it as `backend=`. The factor stays on the workers until the model is released, and Dask
    computes again whatever a lost worker held. A pickled model comes back on the native backend.

    Parameters
    ----------
    client : distributed.Client
        An open client. Its scheduler and workers need the same sparseggm as this process, or
        queries raise `RuntimeError` before any work starts.

    Raises
    ------
    TypeError
        If `client` is not a `distributed.Client`.

    Examples
    --------
    >>> import sparseggm as sg
    >>> from distributed import Client
    >>> local = {"processes": False, "protocol": "tcp", "host": "127.0.0.1"}
    >>> with Client(**local, dashboard_address=None) as client:  # or a scheduler's address
    ...     model = sg.GraphicalModel([[2, -1], [-1, 2]], backend=sg.DaskBackend(client))
    ...     model.variance().round(3)
    array([0.667, 0.667])
    """

    def __init__(self, client: "Client") -> None:
        distributed = import_extra("distributed")
        if not isinstance(client, distributed.Client):
            raise TypeError(f"DaskBackend needs a dask.distributed.Client, not {client!r}.")
        self.client: Any = client  # its methods return values or coroutines, by its mode
        self._checked: set[str] = set()  # the addresses that have the client's sparseggm

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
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
        self, task: Task, subtrees: Sequence[Subtree], arguments: Sequence[tuple[object, ...]],
        *, upward: bool, hold: bool = False,
    ) -> list[Any]:  # fmt: skip
        with self._connected():
            self._checked_workers()  # some may have joined since the last sweep
            results = self._submit(task, subtrees, arguments, upward)
            if not hold:
                return self._collect(results)
            import_extra("distributed").wait(results)
            self._collect([result for result in results if result.status == "error"])  # raises
            return results

    def fetch(self, held: Sequence[object], field: str) -> list[Any]:
        with self._connected():
            return self._collect(self.client.map(attrgetter(field), held, pure=False))

    def _collect(self, futures: "list[Future[object]]") -> list[Any]:
        try:
            return list(self.client.gather(futures))
        finally:
            for future in futures:
                future.release()

    def _submit(
        self,
        task: Task,
        subtrees: Sequence[Subtree],
        arguments: Sequence[tuple[object, ...]],
        upward: bool,
    ) -> "list[Future[object]]":
        """Send one graph. Inputs travel in it, since Dask cannot recompute scattered data."""
        from dask.task_spec import DataNode, List, TaskRef
        from dask.task_spec import Task as Node

        name, nodes = f"{task.__name__}-{uuid.uuid4().hex}", []
        for i in range(len(subtrees)):
            read, send = block_keys(subtrees, i, upward)
            blocks = List(*(TaskRef((f"block-{name}", key)) for key in read))
            inputs = [a if isinstance(a, TaskRef) else DataNode(None, a) for a in arguments[i]]
            both = Node((name, i), _run, task, blocks, *inputs)
            # Split up, so that each piece is sent and released on its own.
            keys = [(f"result-{name}", i), *((f"block-{name}", key) for key in send)]
            nodes += [both, *(Node(key, getitem, both.ref(), k) for k, key in enumerate(keys))]
        wanted = [(f"result-{name}", i) for i in range(len(subtrees))]
        return list(self.client.get({node.key: node for node in nodes}, wanted, sync=False))

    def _workers(self) -> list[dict[str, Any]]:
        with self._connected():
            workers = self._checked_workers()
        if not workers:
            raise RuntimeError("The Dask cluster has no workers: see Client.wait_for_workers.")
        return workers

    def _checked_workers(self) -> list[dict[str, Any]]:
        """Describe the workers, or raise if they or the scheduler would run other code."""
        cluster = self.client.sync(self.client.scheduler.identity)
        if new := {cluster["address"], *cluster["workers"]} - self._checked:
            describe = _version_reader()
            workers = list(new & cluster["workers"].keys())
            # One that has just died is Dask's to replace.
            versions = self.client.run(describe, workers=workers, on_error="ignore")
            versions = {f"worker {address}": version for address, version in versions.items()}
            versions["scheduler"] = self.client.run_on_scheduler(describe)
            ours = describe()
            for name, theirs in versions.items():
                if theirs != ours:
                    raise RuntimeError(
                        f"The Dask {name} has {theirs}, but the client has {ours}. Install the "
                        "same commit of sparseggm on the scheduler and every worker."
                    )
            self._checked |= new
        return list(cluster["workers"].values())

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


def _version_reader() -> Callable[[], str]:
    """Return a nested function, which travels by value and so runs where sparseggm is missing."""

    def describe() -> str:
        import hashlib
        from pathlib import Path

        try:
            import sparseggm
        except ImportError as error:
            return f"no sparseggm ({error})"
        # Clones of two commits may bear one version, and kernels trust the layout of their input.
        root, digest = Path(sparseggm.__file__).parent, hashlib.sha256()
        for files in (
            "tolerances.py",
            "kernels/**/*.py",
            "structure/**/*.py",
            "linalg/engine/*.py",
        ):
            for source in sorted(root.glob(files)):
                digest.update(source.read_text("utf-8").encode())
        return f"sparseggm {sparseggm.__version__} (engine {digest.hexdigest()[:8]})"

    return describe


def _run(task: Task, blocks: Blocks, *arguments: object) -> tuple[object, ...]:
    """Run a task on a worker. It may write to its array arguments, which Dask still owns."""
    owned = [np.array(a) if isinstance(a, np.ndarray) else _aligned(a) for a in arguments]
    with threads.serial_blas():
        result, sent = task([_aligned(block) for block in blocks], *owned)
    return result, *sent


def _aligned(value: Any) -> Any:
    """Arrays come off the network unaligned or read-only, which the kernels are not built for."""
    if isinstance(value, np.ndarray):
        return for_kernels(value)
    return type(value)(*map(_aligned, value)) if hasattr(value, "_fields") else value
