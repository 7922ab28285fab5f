"""The distinct rows that the search reads. They depend on neither the row order nor the partitioning."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from mdltree.data.dataset import Dataset, Partition
from mdltree.data.table import hash_values


class RowSample(NamedTuple):
    """The distinct rows of lowest hash. Each has the total weight of its copies."""

    hashes: np.ndarray
    weights: np.ndarray
    columns: tuple[np.ndarray, ...]  # The selected features, and then the target.


def draw_sample(dataset: Dataset, features: Sequence[int], max_rows: int) -> RowSample:
    """`features` are indices into `dataset.features`."""

    def merge_samples(first: RowSample, second: RowSample) -> RowSample:
        hashes, weights, *columns = (
            np.concatenate(pair)
            for pair in zip((*first[:2], *first.columns), (*second[:2], *second.columns), strict=True)
        )
        return _select_rows(RowSample(hashes, weights, tuple(columns)), max_rows)

    dataset.executor.stage = "Sampling"
    return dataset.split_for_threads().map_reduce(
        partial(_sample_partition, features, max_rows), merge_samples
    )


def _sample_partition(features: Sequence[int], max_rows: int, partition: Partition) -> RowSample:
    table = partition.features.select_columns(partition.features.columns[index].name for index in features)
    target = partition.targets.arrays[0]
    hashes = table.hash_rows() + hash_values(partition.targets.columns[0], target)
    return _select_rows(RowSample(hashes, partition.weights.integers, (*table.arrays, target)), max_rows)


def _select_rows(rows: RowSample, max_rows: int) -> RowSample:
    lowest = np.unique(rows.hashes, sorted=True)[:max_rows]
    selected = np.flatnonzero(rows.hashes <= lowest.max(initial=0))
    positions = lowest.searchsorted(rows.hashes[selected])
    weights, representatives = np.zeros((2, len(lowest)), np.int64)
    np.add.at(weights, positions, rows.weights[selected])
    representatives[positions] = selected
    return RowSample(lowest, weights, tuple(column[representatives] for column in rows.columns))
