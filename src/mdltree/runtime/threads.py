"""A thread pool for one job. Kernels release the GIL, so its threads run in parallel."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from numbers import Integral
from typing import Self

from mdltree.errors import MDLTreeError

# Processing fewer table cells (rows times columns) takes less time than dispatching to a thread.
MIN_CELLS_PER_THREAD = 100_000


def count_threads(n_jobs: int | None) -> int:
    """Resolve `n_jobs` to a thread count: None and -1 mean every core, -2 all but one, and so on."""
    if not isinstance(n_jobs, Integral | None) or n_jobs == 0:
        raise MDLTreeError(
            f"n_jobs must be a non-zero integer or None; got {n_jobs!r}. "
            "Use 1 for a single thread, or -1 for every core."
        )
    core_count = os.process_cpu_count() or 1
    if n_jobs is None:
        return core_count
    return n_jobs if n_jobs > 0 else max(1, core_count + 1 + n_jobs)


class ThreadPool:
    def __init__(self, n_jobs: int | None = None) -> None:
        self.thread_count = count_threads(n_jobs)
        self.pool = ThreadPoolExecutor(self.thread_count)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.pool.shutdown(cancel_futures=True)

    def map[Item, Result](
        self, function: Callable[[Item], Result], items: Iterable[Item], n_cells: int
    ) -> list[Result]:
        """Return the results in order. The calls run inline if the total work, `n_cells`, is small."""
        if self.thread_count == 1 or n_cells < MIN_CELLS_PER_THREAD:
            return [function(item) for item in items]
        return list(self.pool.map(function, items))

    def split_range(self, n_items: int, n_cells: int) -> list[tuple[int, int]]:
        """Split `range(n_items)` into equal (start, stop) ranges, one per thread that `n_cells` justifies."""
        n_ranges = max(1, min(self.thread_count, n_items, n_cells // MIN_CELLS_PER_THREAD))
        return list(pairwise(n_items * index // n_ranges for index in range(n_ranges + 1)))
