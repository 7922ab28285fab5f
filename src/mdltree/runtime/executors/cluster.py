"""An executor on a Dask cluster, which schedules the calls, spills to disk and recomputes lost values."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, override
from uuid import uuid4
from weakref import WeakSet

from mdltree.errors import MDLTreeError
from mdltree.runtime.executors.base import Executor, Handle, StageCallback, collect_items, resolve_handles

TASK_MEMORY_FRACTION = 0.25  # The rest of a worker's memory holds persisted values.
DEFAULT_TASK_BYTES = 1 << 30
CONNECT_TIMEOUT_SECONDS = 10
GATHER_BATCH_SIZE = 64


class _Opaque:
    """A wrapper that stops Dask from traversing a value, and reports the value's size to Dask."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __sizeof__(self) -> int:
        buffers: list[pickle.PickleBuffer] = []
        pickled = pickle.dumps(self.value, protocol=5, buffer_callback=buffers.append)
        return len(pickled) + sum(buffer.raw().nbytes for buffer in buffers)


def connect_to_scheduler(address: str) -> Any:
    """Return a `distributed.Client` for the scheduler at `address`. The caller closes it."""
    try:
        from distributed import Client
    except ImportError as error:
        raise MDLTreeError("A cluster requires Dask: pip install 'mdltree[dask]'.") from error
    try:
        return Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise MDLTreeError(
            f"Cannot reach a Dask scheduler at {address!r} ({error}). "
            "Pass the address that the scheduler printed at startup."
        ) from error


class DaskExecutor(Executor):
    def __init__(
        self, client: Any, memory_limit: int | None = None, on_progress: StageCallback | None = None
    ) -> None:
        """`memory_limit` is in bytes per worker. It defaults to the limit that the worker started with."""
        self.client = client
        self.on_progress = on_progress
        self.stage = "Waiting for a worker"
        if on_progress:
            on_progress(self.stage, 0)
        client.wait_for_workers(1)
        workers = client.scheduler_info(n_workers=-1)["workers"].values()
        self.thread_count = max(1, sum(worker["nthreads"] for worker in workers))
        thread_limits = [
            (memory_limit or worker["memory_limit"] or 0) // worker["nthreads"] for worker in workers
        ]
        self.task_bytes = int(min(thread_limits, default=0) * TASK_MEMORY_FRACTION) or DEFAULT_TASK_BYTES
        self._futures: WeakSet = WeakSet()

    @override
    def close(self) -> None:
        for future in list(self._futures):
            future.release()

    @override
    def map[T](self, function: Callable[..., T], *arguments: Sequence[Any]) -> Iterator[T]:
        results = self._gather_results(self.persist(function, *arguments))
        return self._track_progress(results, len(arguments[0]))

    @override
    def persist(self, function: Callable[..., Any], *arguments: Sequence[Any]) -> list[Handle]:
        from distributed import Future

        wrapped = [
            [argument if isinstance(argument, Future | list) else _Opaque(argument) for argument in sequence]
            for sequence in arguments
        ]
        keys = _make_task_keys(function, len(arguments[0]))
        return self._register_futures(self.client.map(partial(_run_task, function), *wrapped, key=keys))

    @override
    def persist_items(
        self, function: Callable[..., Iterable], *arguments: Sequence[Any]
    ) -> list[list[Handle]]:
        lists = self.persist(partial(collect_items, function), *arguments)
        lengths = list(self.map(len, lists))
        sources = [handle for handle, length in zip(lists, lengths, strict=True) for _ in range(length)]
        indices = [index for length in lengths for index in range(length)]
        items = iter(self.persist(list.__getitem__, sources, indices))
        return [list(islice(items, length)) for length in lengths]

    @override
    def persist_delayed(self, function: Callable[..., Any], *arguments: Sequence[Any]) -> list[Handle]:
        import dask

        task = dask.delayed(partial(_run_task, function), name="mdltree", pure=False)
        return self._register_futures(self.client.compute(list(map(task, *arguments))))

    def _register_futures(self, futures: list[Handle]) -> list[Handle]:
        self._futures.update(futures)
        return futures

    def _gather_results(self, futures: list[Handle]) -> Iterator[Any]:
        """Fetch in batches, and release each batch, so that the client never holds all results."""
        while futures:
            yield from map(_unwrap_value, self.client.gather(futures[:GATHER_BATCH_SIZE]))
            del futures[:GATHER_BATCH_SIZE]


def _make_task_keys(function: Any, task_count: int) -> list[tuple[str, int]]:
    """Dask groups task durations by the name in the key, and shows that name in its dashboard."""
    name = f"mdltree.{getattr(function, 'func', function).__name__.strip('_')}-{uuid4().hex}"
    return [(name, index) for index in range(task_count)]


def _unwrap_value(argument: Any) -> Any:
    return argument.value if isinstance(argument, _Opaque) else argument


def _run_task(function: Callable[..., Any], *arguments: Any) -> _Opaque:
    return _Opaque(function(*resolve_handles(_unwrap_value, arguments)))
