"""The executor interface, and its implementation for values in memory."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Self, override

from mdltree.runtime.threads import count_threads

# A reference to a value that an executor stores. The value is released with its last handle.
type Handle = Any
# Receives the name of the current stage, and the fraction of it that is complete.
type StageCallback = Callable[[str, float], None]


class Executor(ABC):
    """Runs a function once for each index of its argument sequences, like the built-in `map`.

    An argument is a plain value, a handle, or a list of handles. The function receives the values.
    It must not mutate them, because a cluster repeats the calls of a worker that it loses.
    """

    thread_count: int
    task_bytes: int  # The memory that one call may use.
    stage = ""
    on_progress: StageCallback | None = None

    @abstractmethod
    def map[T](self, function: Callable[..., T], *arguments: Sequence[Any]) -> Iterator[T]:
        """Return the results in the order of the arguments."""

    @abstractmethod
    def persist(self, function: Callable[..., Any], *arguments: Sequence[Any]) -> list[Handle]:
        """Store each result, and return the handles."""

    @abstractmethod
    def persist_items(
        self, function: Callable[..., Iterable], *arguments: Sequence[Any]
    ) -> list[list[Handle]]:
        """Store each item that a call yields separately, and return a list of handles per call."""

    def persist_delayed(self, function: Callable[..., Any], *arguments: Sequence[Any]) -> list[Handle]:
        """Like `persist`, for arguments that are `dask.delayed` objects."""
        import dask

        return self.persist(function, *dask.compute(*arguments))

    def close(self) -> None:  # noqa: B027
        """Cancel all calls, and release all stored values."""

    @property
    def checkpoint(self) -> Callable[[int], None] | None:
        """A callback for long calls to invoke periodically. It raises once the executor is closed."""
        return None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _track_progress[T](self, results: Iterable[T], result_count: int) -> Iterator[T]:
        for completed_count, result in enumerate(results, 1):
            if self.on_progress:
                self.on_progress(self.stage, completed_count / result_count)
            yield result


class MemoryExecutor(Executor):
    """Each handle is the value itself. A single call runs on the calling thread. It needs no closing."""

    task_bytes = sys.maxsize

    def __init__(self, n_jobs: int | None = None) -> None:
        self.thread_count = count_threads(n_jobs)

    @override
    def map[T](self, function: Callable[..., T], *arguments: Sequence[Any]) -> Iterator[T]:
        return iter(self.persist(function, *arguments))

    @override
    def persist(self, function: Callable[..., Any], *arguments: Sequence[Any]) -> list[Handle]:
        if self.thread_count == 1 or len(arguments[0]) <= 1:
            return list(map(function, *arguments))
        with ThreadPoolExecutor(self.thread_count) as pool:
            return list(pool.map(function, *arguments))

    @override
    def persist_items(
        self, function: Callable[..., Iterable], *arguments: Sequence[Any]
    ) -> list[list[Handle]]:
        return self.persist(partial(collect_items, function), *arguments)


def collect_items(function: Callable[..., Iterable], *arguments: Any) -> list:
    return list(function(*arguments))


def resolve_handles(resolve: Callable[[Any], Any], arguments: Iterable[Any]) -> list:
    """Apply `resolve` to each argument of one call, or to each item of an argument that is a list."""
    return [
        list(map(resolve, argument)) if type(argument) is list else resolve(argument)
        for argument in arguments
    ]
