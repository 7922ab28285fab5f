"""A row store: passes over binned rows in partitions, on threads, on disk or on a Dask cluster alike.

Mappers never modify their arguments, because a cluster repeats a call when it loses a worker.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial, reduce
from itertools import chain
from typing import NamedTuple

import numpy as np

from mdltree.data.dataset import Partition
from mdltree.learner import histogram as kernels
from mdltree.learner.binning import BinMapper
from mdltree.learner.criteria.base import Criterion
from mdltree.learner.histogram import Rows
from mdltree.learner.structs import TrainingContext, get_histogram_shape, get_max_bin_count
from mdltree.learner.thresholds import Refinement, allocate_refinement, build_refinement_histogram
from mdltree.runtime.column_pointers import build_column_pointers
from mdltree.runtime.executors.base import Executor, Handle
from mdltree.runtime.threads import ThreadPool

# Boundary rows that take less than this are fetched from the workers, and later steps run locally.
MAX_FETCHED_BYTES = 32 << 20


class BinnedRows(NamedTuple):
    """What the learner derives from a partition. See `histogram.Rows` for the fields."""

    bins: np.ndarray
    statistic_indices: np.ndarray
    increments: np.ndarray
    total_statistics: np.ndarray

    def build_rows(self, partition: Partition, order: np.ndarray) -> Rows:
        """Pointers are valid only while `partition` stays in this process, so they are never stored."""
        pointers = build_column_pointers(partition.features.arrays)
        return Rows(self.bins, pointers, self.statistic_indices, self.increments, order)


class RowAssignment(NamedTuple):
    """The node that each row of a partition has reached."""

    order: np.ndarray  # Row indices, grouped by node.
    ranges: dict[int, tuple[int, int]]  # By node id.

    def get_node_rows(self, node_id: int) -> np.ndarray:
        return self.order[slice(*self.ranges[node_id])]


class BinInterval(NamedTuple):
    feature: int
    first_bin: int
    last_bin: int


class SplitInfo(NamedTuple):
    left_id: int  # The right child's id is the next one.
    record: np.ndarray  # One NODE.
    split_bins: np.ndarray


class _GatheredRows(NamedTuple):
    """The rows of one partition in one node's bin interval."""

    statistic_indices: np.ndarray
    increments: np.ndarray
    values: np.ndarray


def bin_partition(
    mapper: BinMapper, criterion: Criterion, n_threads: int, partition: Partition
) -> BinnedRows:
    indices, increments = criterion.compute_row_statistics(partition)
    totals = np.zeros(len(criterion.statistics), np.int64)
    np.add.at(totals, indices.ravel(), increments.ravel())
    if (increments == increments[:1]).all():  # Sharing one row saves a memory access per row.
        increments = increments[:1]
    table = partition.features
    bins = np.empty((table.n_rows, len(table.columns)), np.uint16)
    assign_bins = partial(mapper.assign_bins, build_column_pointers(table.arrays), bins)
    with ThreadPool(n_threads) as threads:
        threads.map(lambda rows: assign_bins(*rows), threads.split_range(table.n_rows, bins.size), bins.size)
    return BinnedRows(bins, indices, increments, totals)


def assign_to_root(start: int, stop: int) -> RowAssignment:
    return RowAssignment(np.arange(start, stop, dtype=np.uint32), {0: (0, stop - start)})


def assign_partition_to_root(partition: Partition) -> RowAssignment:
    return assign_to_root(0, partition.features.n_rows)


class RowStore:
    def __init__(
        self,
        executor: Executor,
        context: TrainingContext,
        partitions: Sequence[Handle],
        binned_rows: Sequence[Handle],
        assignments: Sequence[Handle],
    ) -> None:
        """The three sequences are parallel. Threads may share a partition, each with its own assignment."""
        self.executor, self.context = executor, context
        self.partitions, self.binned_rows, self.assignments = partitions, binned_rows, assignments
        self.depth = 0

    @property
    def _handles(self) -> tuple[Sequence[Handle], ...]:
        return self.partitions, self.binned_rows, self.assignments

    def map_rows[T](self, mapper: Callable[[Partition, BinnedRows, RowAssignment], T]) -> Iterator[T]:
        return self.executor.map(mapper, *self._handles)

    def build_histograms(self, node_ids: Sequence[int]) -> dict[int, np.ndarray]:
        self.executor.stage = f"Splitting level {self.depth + 1}"
        shape = get_histogram_shape(self.context)
        mapper = partial(_build_histograms, self.context.features, shape, node_ids)
        histograms: np.ndarray = reduce(np.add, self.map_rows(mapper))
        return dict(zip(node_ids, histograms, strict=True))

    def gather_boundary_rows(self, intervals: Mapping[int, BinInterval]) -> BoundaryRows:
        return BoundaryRows(
            self.executor, self.executor.persist(partial(_gather_rows, intervals), *self._handles)
        )

    def partition_rows(self, splits: Mapping[int, SplitInfo]) -> dict[int, int]:
        """Move the rows of each split node to its children, and return the row count of each child."""
        mapper = partial(_partition_rows, get_max_bin_count(self.context), splits)
        return self.move_rows(mapper, [split.left_id + side for split in splits.values() for side in (0, 1)])

    def move_rows(self, mapper: Callable[..., RowAssignment], child_ids: Sequence[int]) -> dict[int, int]:
        """Replace each assignment by the result of `mapper`, and return the row counts of `child_ids`."""
        self.assignments = self.executor.persist(mapper, *self._handles)
        self.depth += 1
        row_counts = reduce(np.add, self.executor.map(partial(_count_rows, child_ids), self.assignments))
        return dict(zip(child_ids, row_counts.tolist(), strict=True))


class BoundaryRows:
    """The rows near the thresholds that are being refined. Each step discards those outside its bounds."""

    def __init__(self, executor: Executor, handles: Sequence[Handle]) -> None:
        self.executor, self.max_bytes = executor, MAX_FETCHED_BYTES // len(handles)
        self.remote, self.local = handles, list[dict[int, _GatheredRows]]()

    def fill_refinements(self, refinements: Mapping[int, Refinement]) -> None:
        """Fill the inner bins of each node's refinement histogram, for its current bounds."""
        n_statistics = len(next(iter(refinements.values())).histogram)
        bounds = {node_id: refinement.bounds.copy() for node_id, refinement in refinements.items()}
        mapper = partial(_refine_rows, n_statistics, bounds, self.max_bytes)
        results = chain(
            map(mapper, self.local), self.executor.map(mapper, self.remote) if self.remote else ()
        )
        for refinement in refinements.values():
            refinement.histogram[:, 1:], refinement.minima[:], refinement.maxima[:] = 0, np.inf, -np.inf
        remote, local = [], []
        for source, (partials, fetched) in zip([*self.local, *self.remote], results, strict=True):
            for total, addend in zip(refinements.values(), partials, strict=True):
                total.histogram[:, 1:] += addend.histogram[:, 1:]
                np.minimum(total.minima, addend.minima, out=total.minima)
                np.maximum(total.maxima, addend.maxima, out=total.maxima)
            if fetched is None:
                remote.append(source)
            else:
                local.append(fetched)
        self.remote, self.local = remote, local


def _build_histograms(
    features: np.ndarray,
    shape: tuple[int, int],
    node_ids: Sequence[int],
    partition: Partition,
    binned: BinnedRows,
    assignment: RowAssignment,
) -> np.ndarray:
    rows, active = binned.build_rows(partition, assignment.order), np.arange(len(features), dtype=np.uint32)
    histograms = np.zeros((len(node_ids), *shape), np.int64)
    for node_id, histogram in zip(node_ids, histograms, strict=True):
        kernels.accumulate_histogram(features, rows, *assignment.ranges[node_id], active, histogram)
    return histograms


def _gather_rows(
    intervals: Mapping[int, BinInterval], partition: Partition, binned: BinnedRows, assignment: RowAssignment
) -> dict[int, _GatheredRows]:
    rows, gathered = binned.build_rows(partition, assignment.order), {}
    for node_id, interval in intervals.items():
        start, stop = assignment.ranges[node_id]
        indices, values = np.empty(stop - start + 1, np.uint32), np.empty(stop - start)
        n_rows = kernels.gather_rows(rows, start, stop, *interval, indices, values)
        gathered[node_id] = _take_rows(binned, indices[:n_rows], values[:n_rows])
    return gathered


def _take_rows(source: BinnedRows | _GatheredRows, indices: np.ndarray, values: np.ndarray) -> _GatheredRows:
    increments = source.increments.take(indices, axis=0) if len(source.increments) > 1 else source.increments
    return _GatheredRows(source.statistic_indices.take(indices, axis=0), increments, values.copy())


def _refine_rows(
    n_statistics: int, bounds: Mapping[int, np.ndarray], max_bytes: int, gathered: dict[int, _GatheredRows]
) -> tuple[list[Refinement], dict[int, _GatheredRows] | None]:
    """Return each node's refinement, and the rows within its bounds unless they exceed `max_bytes`."""
    refinements, remaining = [], {}
    for node_id, node_bounds in bounds.items():
        rows, refinement = gathered[node_id], allocate_refinement(n_statistics)._replace(bounds=node_bounds)
        indices, values = np.arange(len(rows.values), dtype=np.uint32), rows.values.copy()
        n_rows = build_refinement_histogram(
            rows.statistic_indices, rows.increments, indices, values, refinement
        )
        refinements.append(refinement)
        remaining[node_id] = _take_rows(rows, indices[:n_rows], values[:n_rows])
    n_bytes = sum(array.nbytes for rows in remaining.values() for array in rows)
    return refinements, remaining if n_bytes <= max_bytes else None


def _partition_rows(
    max_bins: int,
    splits: Mapping[int, SplitInfo],
    partition: Partition,
    binned: BinnedRows,
    assignment: RowAssignment,
) -> RowAssignment:
    order, ranges = assignment.order.copy(), dict(assignment.ranges)
    rows = binned.build_rows(partition, order)
    bin_sides, scratch_rows = np.empty(max_bins, np.uint8), np.empty(len(order) + 1, np.uint32)
    for node_id, (left_id, record, split_bins) in splits.items():
        start, stop = ranges.pop(node_id)
        middle = kernels.partition_rows(rows, start, stop, record[0], split_bins, bin_sides, scratch_rows)
        ranges[left_id], ranges[left_id + 1] = (start, middle), (middle, stop)
    return RowAssignment(order, ranges)


def _count_rows(node_ids: Sequence[int], assignment: RowAssignment) -> np.ndarray:
    return np.array([len(assignment.get_node_rows(node_id)) for node_id in node_ids])
