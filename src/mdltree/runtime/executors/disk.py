"""An executor on this machine: threads that store their results in temporary files."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any, override

from mdltree.runtime.executors.base import Executor, Handle, StageCallback, resolve_handles
from mdltree.runtime.executors.memory_limit import get_data_memory, get_default_memory_limit
from mdltree.runtime.executors.spill import SpilledValue, SpillSession
from mdltree.runtime.threads import count_threads

MIN_TASK_BYTES = 64 << 20


class DiskExecutor(Executor):
    def __init__(
        self, memory: int | None = None, n_jobs: int | None = None, on_progress: StageCallback | None = None
    ) -> None:
        """`memory` is the limit for the whole process, in bytes."""
        data_bytes = max(get_data_memory(memory or get_default_memory_limit()), MIN_TASK_BYTES)
        self.thread_count = min(count_threads(n_jobs), data_bytes // MIN_TASK_BYTES)
        self.task_bytes = data_bytes // self.thread_count
        self.on_progress = on_progress
        self._pool = ThreadPoolExecutor(self.thread_count)
        self._directory = TemporaryDirectory(prefix="mdltree-", ignore_cleanup_errors=True)
        self._is_closed = False

    @override
    def close(self) -> None:
        self._is_closed = True
        try:
            self._pool.shutdown(cancel_futures=True)
        finally:
            self._directory.cleanup()

    @property
    @override
    def checkpoint(self) -> Callable[[int], None]:
        return self._raise_if_closed

    @override
    def map[T](self, function: Callable[..., T], *arguments: Sequence[Any]) -> Iterator[T]:
        return self._submit_tasks(partial(self._compute_result, function), arguments)

    @override
    def persist(self, function: Callable[..., Any], *arguments: Sequence[Any]) -> list[Handle]:
        return list(self._submit_tasks(partial(self._spill_result, function), arguments))

    @override
    def persist_items(
        self, function: Callable[..., Iterable], *arguments: Sequence[Any]
    ) -> list[list[Handle]]:
        return list(self._submit_tasks(partial(self._spill_items, function), arguments))

    @override
    def persist_delayed(self, function: Callable[..., Any], *arguments: Sequence[Any]) -> list[Handle]:
        import dask

        task = dask.delayed(partial(self._spill_result, function), name="mdltree", pure=False)
        return list(dask.compute(*map(task, *arguments), scheduler="threads", pool=self._pool))

    def _submit_tasks[T](self, task: Callable[..., T], arguments: Sequence[Sequence[Any]]) -> Iterator[T]:
        return self._track_progress(self._pool.map(task, *arguments), len(arguments[0]))

    def _compute_result[T](self, function: Callable[..., T], *arguments: Any) -> T:
        session = SpillSession(self._directory.name)
        return function(*resolve_handles(session.load_value, arguments))

    def _spill_result(self, function: Callable[..., Any], *arguments: Any) -> SpilledValue:
        session = SpillSession(self._directory.name)
        return session.save_values([function(*resolve_handles(session.load_value, arguments))])[0]

    def _spill_items(self, function: Callable[..., Iterable], *arguments: Any) -> list[SpilledValue]:
        session = SpillSession(self._directory.name)
        items = function(*resolve_handles(session.load_value, arguments))
        return session.save_values(self._iterate_until_closed(items))

    def _iterate_until_closed(self, items: Iterable) -> Iterator:
        for item in items:
            self._raise_if_closed()
            yield item

    def _raise_if_closed(self, _row_count: int = 0) -> None:
        if self._is_closed:
            raise CancelledError
