"""Exact weighted quantiles, range and resolution of a numeric target, for any partitioning of the rows."""

from functools import partial
from typing import NamedTuple

import numpy as np

from mdltree.data.dataset import Dataset, Partition

N_QUANTILES = 128
N_SMALLEST = 1024
N_BLOCKS = 1 << 14


class TargetSummary(NamedTuple):
    weight: int
    quantiles: np.ndarray  # The median of each of N_QUANTILES equal fractions of the weight.
    smallest_values: np.ndarray  # The first N_SMALLEST distinct values.
    maximum: float

    @property
    def median(self) -> float:
        return float(self.quantiles[N_QUANTILES // 2])


class _Blocks(NamedTuple):
    """Runs of one partition's sorted distinct values."""

    minima: np.ndarray
    maxima: np.ndarray
    weights: np.ndarray
    smallest_values: np.ndarray


def summarize_target(dataset: Dataset, excluded_value: float | None = None) -> TargetSummary:
    """Narrow an interval around each quantile until it holds one value.

    A small table needs one pass, and partitions of a million rows need two. Rows with `excluded_value`
    have zero weight.
    """
    lower, upper, n_blocks = np.array([-np.inf]), np.array([np.inf]), N_BLOCKS
    while (lower < upper).any():
        build_blocks = partial(_build_blocks, lower, upper, n_blocks, excluded_value)
        results = dataset.executor.map(build_blocks, dataset.partitions)
        minima, maxima, weights, smallest_values = map(np.concatenate, zip(*results, strict=True))
        lower, upper = _compute_quantiles(minima, weights), _compute_quantiles(maxima, weights)
        n_blocks *= 4
    smallest_values = np.unique(smallest_values)[:N_SMALLEST]
    return TargetSummary(int(weights.sum()), lower, smallest_values, float(maxima.max()))


def sum_by_group(groups: np.ndarray, values: np.ndarray, n_groups: int) -> np.ndarray:
    """Sum integers exactly; `np.bincount` would convert them to floats."""
    sums = np.zeros(n_groups, np.int64)
    np.add.at(sums, groups, values)
    return sums


def _build_blocks(
    lower: np.ndarray, upper: np.ndarray, n_blocks: int, excluded_value: float | None, partition: Partition
) -> _Blocks:
    """Return about `n_blocks` runs inside the intervals, and one run for each gap between them."""
    values, weights = _sum_weights_by_value(partition.targets.arrays[0], partition.weights.integers)
    if excluded_value is not None:
        weights[values == excluded_value] = 0
    if len(values) <= n_blocks:
        return _Blocks(values, values, weights, values[:N_SMALLEST])
    starts, stops = values.searchsorted(lower), values.searchsorted(upper, "right")
    stride = int((stops - starts).sum()) // n_blocks + 1
    inner_bounds = map(partial(np.arange, step=stride), starts, stops)
    bounds = np.unique(np.concatenate([[0, len(values)], stops, *inner_bounds]))
    block_weights = np.add.reduceat(weights, bounds[:-1])
    return _Blocks(values[bounds[:-1]], values[bounds[1:] - 1], block_weights, values[:N_SMALLEST])


def _sum_weights_by_value(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values = np.add(values, 0.0, dtype=np.float64)  # Converts -0 to 0.
    if (weights == 1).all():  # A plain sort is much faster.
        return np.unique(values, return_counts=True)
    distinct, indices = np.unique(values, return_inverse=True)
    return distinct, sum_by_group(indices, weights, len(distinct))


def _compute_quantiles(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    order = values.argsort(kind="stable")
    cumulative = weights[order].cumsum()
    ranks = cumulative[-1] * np.arange(1, 2 * N_QUANTILES, 2) // (2 * N_QUANTILES)
    return values[order[cumulative.searchsorted(ranks, "right")]]
