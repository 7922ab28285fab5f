"""Each leaf's moments and quantiles in the target's units, from two passes over the rows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from math import hypot, sqrt
from typing import NamedTuple

import numpy as np

from mdltree.data.dataset import Dataset, Partition
from mdltree.data.schema import Column
from mdltree.learner.criteria.regression.quantiles import sum_by_group
from mdltree.learner.criteria.regression.target_encoder import TargetEncoder, compute_max_steps
from mdltree.model.tree import Tree

MIN_ROWS_FOR_QUANTILES = 60
# Bins between a leaf's minimum and maximum. They have equal width in log odds, so they narrow at both ends.
N_BINS, MAX_LOG_ODDS = 512, 12.0
_BIN_EDGES = np.r_[0, 1 / (1 + np.exp(np.linspace(MAX_LOG_ODDS, -MAX_LOG_ODDS, N_BINS + 1)[1:-1])), 1]
# A leaf's rows form three groups: below the lower outlier bound, between the bounds, and above the upper one.
N_GROUPS, CENTRAL_GROUP = 3, 1

type Interval = tuple[float, float]


class Summary(NamedTuple):
    """The moments and the range of some target values."""

    n_rows: float
    mean: float
    deviation: float = 0.0
    minimum: float = 0.0
    maximum: float = 0.0

    def merge_with(self, other: Summary) -> Summary:
        n_rows, difference = self.n_rows + other.n_rows, other.mean - self.mean
        p, q = self.n_rows / n_rows, other.n_rows / n_rows
        deviation = hypot(self.deviation * sqrt(p), other.deviation * sqrt(q), difference * sqrt(p * q))
        minimum, maximum = min(self.minimum, other.minimum), max(self.maximum, other.maximum)
        return Summary(n_rows, self.mean + difference * q, deviation, minimum, maximum)


class LeafSummary(NamedTuple):
    """Each value is a capped value, which is within the outlier bounds, plus an excess."""

    values: Summary
    capped: Summary
    excess: Summary


class _LogScale(NamedTuple):
    """Linear within `width` of `center` and logarithmic beyond, so that outliers do not widen each bin."""

    center: float
    width: float

    def compress_values(self, values: np.ndarray) -> np.ndarray:
        limit = self.width * 1e300  # Keeps the quotient finite.
        return np.arcsinh((values - self.center).clip(-limit, limit) / self.width)

    def expand_values(self, values: np.ndarray) -> np.ndarray:
        return np.sinh(values) * self.width + self.center


def summarize_leaves(
    tree: Tree, dataset: Dataset, encoder: TargetEncoder, tail_probabilities: np.ndarray
) -> tuple[dict[int, LeafSummary], dict[int, Interval]]:
    """Return the summary of each leaf, and each large leaf's quantiles at its `tail_probabilities`."""
    executor, partitions, scale = dataset.executor, dataset.partitions, dataset.weight_scale
    executor.stage = "Fitting leaf values"
    bounds = encoder.median - encoder.outlier_threshold, encoder.median + encoder.outlier_threshold
    log_scale = _LogScale(encoder.median, encoder.outlier_threshold / 4)
    group_ids = executor.persist(partial(_assign_groups, tree, dataset.features, bounds), partitions)

    compute_ranges = partial(_compute_ranges, N_GROUPS * len(tree.nodes))
    ranges = list(zip(*executor.map(compute_ranges, partitions, group_ids), strict=True))
    weights, minima, maxima = np.sum(ranges[0], 0), np.min(ranges[1], 0), np.max(ranges[2], 0)
    leaf_ranges = np.array([minima.reshape(-1, N_GROUPS).min(1), maxima.reshape(-1, N_GROUPS).max(1)])
    is_large = weights.reshape(-1, N_GROUPS).sum(1) * scale >= MIN_ROWS_FOR_QUANTILES
    n_steps, log_ranges = compute_max_steps(int(weights.max())), log_scale.compress_values(leaf_ranges)
    compute_sums = partial(_compute_sums, minima, maxima, n_steps, is_large, log_scale, log_ranges)
    results = zip(*executor.map(compute_sums, partitions, group_ids), strict=True)
    fine_totals, totals, squares, histograms = (reduce(np.add, arrays) for arrays in results)

    groups: dict[int, dict[int, Summary]] = {}
    for index in np.flatnonzero(weights).tolist():
        weight, minimum, maximum = int(weights[index]), float(minima[index]), float(maxima[index])
        step = (maximum - minimum) / n_steps
        mean = minimum + int(fine_totals[index]) / (weight * n_steps) * step
        deviation = sqrt(int(squares[index]) * weight - int(totals[index]) ** 2) / weight * step
        leaf, group = divmod(index, N_GROUPS)
        groups.setdefault(leaf, {})[group] = Summary(weight * scale, mean, deviation, minimum, maximum)

    fractions = _find_quantile_edges(histograms, tail_probabilities[is_large], scale)
    (starts, stops), (minima, maxima) = log_ranges[:, is_large], leaf_ranges[:, is_large]
    quantiles = log_scale.expand_values(starts + fractions * (stops - starts)).clip(minima, maxima)
    lows, highs = np.select([fractions == 0, fractions == 1], [minima, maxima], quantiles).tolist()
    intervals = dict(zip(np.flatnonzero(is_large).tolist(), zip(lows, highs, strict=True), strict=True))
    return {leaf: _merge_groups(summaries, bounds) for leaf, summaries in groups.items()}, intervals


def _merge_groups(groups: dict[int, Summary], bounds: Interval) -> LeafSummary:
    """A leaf whose rows are mostly beyond the bounds has no excess: its splits explain those values."""
    values, central = reduce(Summary.merge_with, groups.values()), groups.get(CENTRAL_GROUP)
    if central is None or 2 * central.n_rows < values.n_rows:
        return LeafSummary(values, values, Summary(0, 0))
    capped, excess = central, Summary(central.n_rows, 0)
    for group, tail in groups.items():
        if group != CENTRAL_GROUP:
            bound = bounds[group > CENTRAL_GROUP]
            capped = capped.merge_with(Summary(tail.n_rows, bound, 0, bound, bound))
            excess = excess.merge_with(Summary(tail.n_rows, tail.mean - bound, tail.deviation))
    return LeafSummary(values, capped, excess)


def _find_quantile_edges(
    histograms: np.ndarray, probabilities: np.ndarray, weight_scale: float
) -> np.ndarray:
    """Return the lower and the upper bin edge that each have at most `probabilities` beyond them."""
    cumulative = histograms.cumsum(axis=1)
    totals = cumulative[:, -1:]
    # One row less, since a new row falls below the k-th smallest with probability k / (n + 1).
    outside = np.maximum(totals * probabilities[:, None] - 1 / weight_scale, 0)
    return _BIN_EDGES[[(cumulative <= outside).sum(axis=1), (cumulative < totals - outside).sum(axis=1) + 1]]


def _get_values(partition: Partition) -> np.ndarray:
    return np.add(partition.targets.arrays[0], 0.0, dtype=np.float64)  # Converts -0 to 0.


def _assign_groups(
    tree: Tree, features: Sequence[Column], bounds: Interval, partition: Partition
) -> np.ndarray:
    leaf_ids = tree.predictor.apply_training_rows(replace(partition.features, columns=tuple(features)))
    values = _get_values(partition)
    return N_GROUPS * leaf_ids + (values >= bounds[0]) + (values > bounds[1])


def _compute_ranges(n_groups: int, partition: Partition, group_ids: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return each group's weight, minimum and maximum."""
    values, minima, maxima = _get_values(partition), np.full(n_groups, np.inf), np.full(n_groups, -np.inf)
    np.minimum.at(minima, group_ids, values)
    np.maximum.at(maxima, group_ids, values)
    return sum_by_group(group_ids, partition.weights.integers, n_groups), minima, maxima


def _compute_fractions(
    values: np.ndarray, minima: np.ndarray, maxima: np.ndarray, ids: np.ndarray
) -> np.ndarray:
    """Map the range of each of the `ids` to the interval from 0 to 1."""
    return (values - minima[ids]) / np.where(maxima > minima, maxima - minima, 1)[ids]


def _compute_sums(
    minima: np.ndarray,
    maxima: np.ndarray,
    n_steps: int,
    is_large: np.ndarray,
    log_scale: _LogScale,
    log_ranges: np.ndarray,
    partition: Partition,
    group_ids: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """Return three sums by group, and a histogram by large leaf.

    The sums are of fine steps above the minimum, of steps, and of their squares. The mean needs the
    `n_steps ** 2` fine steps, since one outlier can make a step exceed the range of all other values.
    """
    values, weights, leaf_ids = _get_values(partition), partition.weights.integers, group_ids // N_GROUPS
    fractions = _compute_fractions(values, minima, maxima, group_ids)
    fine_steps, steps = (np.rint(fractions * count).astype(np.int64) for count in (n_steps**2, n_steps))
    sums = [sum_by_group(group_ids, weights * terms, len(minima)) for terms in (fine_steps, steps, steps**2)]
    fractions = _compute_fractions(log_scale.compress_values(values), log_ranges[0], log_ranges[1], leaf_ids)
    log_odds = np.log((fractions + 1e-9) / (1 + 1e-9 - fractions))
    bins = ((log_odds + MAX_LOG_ODDS) * (N_BINS / 2 / MAX_LOG_ODDS)).astype(np.int64).clip(0, N_BINS - 1)
    offsets = np.where(is_large, is_large.cumsum(), 0) * N_BINS  # Small leaves share histogram 0.
    histograms = sum_by_group(offsets[leaf_ids] + bins, weights, (is_large.sum() + 1) * N_BINS)
    return *sums, histograms.reshape(-1, N_BINS)[1:]
