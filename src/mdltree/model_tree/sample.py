"""The rows that the search uses: all distinct rows, or for a large table those with the smallest hashes.

Rows are sorted by hash, and duplicates are merged into one weighted row. Floating-point sums over the
sample therefore depend on neither the row order nor the partitioning.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from mdltree.data.dataset import Dataset, Partition
from mdltree.data.schema import Column, ColumnType
from mdltree.data.table import MISSING, UNSEEN, Table
from mdltree.data.weights import Weights
from mdltree.learner.binning import BinMapper
from mdltree.learner.digits import has_digits, round_partition
from mdltree.learner.structs import MISSING_BIN
from mdltree.learner.value_sample import ValueSample
from mdltree.runtime.column_pointers import build_column_pointers

MAX_SAMPLE_ROWS = 40_000
MAX_SAMPLE_CELLS = 8_000_000  # Rows times the sum of features and classes.
MIN_SAMPLE_ROWS = 2_000
# Values are clipped at this multiple of the central range beyond that range.
FEATURE_FENCE, TARGET_FENCE = 0.5, 2.0
TARGET_GAP_RATIO = 4.0  # A target that would widen the range by more than this factor is an outlier.
MIN_RESOLUTION = 1e-4  # In standard deviations of the target.
TAIL_FRACTION = 0.01  # On each side of the central range.
MAX_MAGNITUDE = 1e150  # Squares must not overflow.


class TargetScale(NamedTuple):
    """Standardizes a regression target."""

    low: float
    high: float
    mean: float
    deviation: float
    resolution: float  # The precision at which standardized values are sent.
    median: float = 0.0
    max_distance: float = np.inf  # A value that is farther from `median` is replaced with it.

    def limit_values(self, values: np.ndarray) -> np.ndarray:
        values = values.astype(np.float64)
        values[np.abs(values - self.median) > self.max_distance] = self.median
        return values.clip(self.low, self.high)

    def standardize_values(self, values: np.ndarray) -> np.ndarray:
        return (self.limit_values(values) - self.mean) / self.deviation


class Encoder(NamedTuple):
    """Converts rows to the arrays that kernels read. It is sent to workers."""

    level_counts: tuple[int, ...]  # By feature.
    n_classes: int  # 0 in regression.
    target_scale: TargetScale | None

    def convert_features(self, table: Table) -> np.ndarray:
        """Return features by rows. A missing value is NaN, and pooled categories follow the last code."""
        values = np.empty((len(table.arrays), table.n_rows))
        for row, array, n_levels in zip(values, table.arrays, self.level_counts, strict=True):
            row[:] = array
            if array.dtype.kind != "f":
                row[array == MISSING], row[array == UNSEEN] = np.nan, n_levels
        return values

    def convert_targets(self, table: Table) -> np.ndarray:
        """Standardize values, or map each class to its score. The first of two classes has none: -1."""
        if self.target_scale:
            return self.target_scale.standardize_values(table.arrays[0])
        return table.arrays[0] - (1.0 if self.n_classes == 2 else 0.0)


@dataclass(frozen=True)
class Sample:
    features: tuple[Column, ...]
    rows: Partition
    encoder: Encoder
    values: np.ndarray  # Features by rows.
    targets: np.ndarray
    weights: np.ndarray
    class_weights: np.ndarray  # The total weight of each class in the dataset. Regression has one.
    sampling_rates: np.ndarray  # The fraction of that weight that is in the sample.
    mapper: BinMapper
    bins: np.ndarray  # Features by rows.
    bin_values: np.ndarray  # The mean of the clipped values in each bin.
    # The clipping range of each feature. It is empty if the feature cannot have a linear term.
    lows: np.ndarray
    highs: np.ndarray
    digits: int | None  # The maximum significant digits of a threshold.
    bin_groups: np.ndarray  # By bin. A threshold may separate only bins of different groups.

    @cached_property
    def directions(self) -> np.ndarray:
        return np.array([column.direction for column in self.features])

    @property
    def n_scores(self) -> int:
        return self.encoder.n_classes if self.encoder.n_classes > 2 else 1

    @property
    def classes(self) -> np.ndarray:
        return _get_classes(self.rows, self.encoder.n_classes)


class _HashedRows(NamedTuple):
    rows: Partition
    hashes: np.ndarray
    class_weights: np.ndarray  # Integers, which include the rows that were not selected.


def draw_rows(dataset: Dataset, max_rows: int) -> _HashedRows:
    """Return about `max_rows` distinct rows in hash order, sampled by class."""
    n_classes = len(dataset.targets[0].levels)
    dataset.executor.stage = "Sampling"
    return dataset.split_for_threads().map_reduce(
        partial(_sample_partition, n_classes, max_rows), partial(_merge_samples, n_classes, max_rows)
    )


def build_sample(dataset: Dataset, digits: int | None = None) -> Sample:
    features, n_classes = dataset.features, len(dataset.targets[0].levels)
    max_rows = min(MAX_SAMPLE_ROWS, max(MIN_SAMPLE_ROWS, MAX_SAMPLE_CELLS // (len(features) + n_classes + 1)))
    rows, _, class_weights = draw_rows(dataset, max_rows)
    rows = rows._replace(
        features=Table(features, rows.features.arrays, rows.features.n_rows),
        targets=Table(dataset.targets, rows.targets.arrays, rows.targets.n_rows),
    )
    weights = rows.weights.integers * rows.weights.scale
    target_scale = None if n_classes else fit_target_scale(rows.targets.arrays[0], weights)
    encoder = Encoder(tuple(len(column.levels) for column in features), n_classes, target_scale)
    values, (mapper, bins) = encoder.convert_features(rows.features), _bin_features(rows)
    bin_groups = np.arange(mapper.n_bins)
    if digits:
        mapper, bin_groups = _refine_bins(rows, mapper, bins, digits)
    sampled_weights = np.bincount(_get_classes(rows, n_classes), rows.weights.integers, len(class_weights))
    lows, highs, bin_values = np.zeros(len(features)), np.zeros(len(features)), np.zeros(mapper.n_bins)
    for index, (offset, n_bins) in enumerate(mapper.features[["offset", "n_bins"]].tolist()):
        if features[index].kind in (ColumnType.NUMBER, ColumnType.DATE) and n_bins > 3:
            lows[index], highs[index] = _compute_fences(values[index], FEATURE_FENCE)
            clipped = np.clip(values[index], lows[index], highs[index])
            sums, counts = np.bincount(bins[index], clipped, n_bins), np.bincount(bins[index], None, n_bins)
            bin_values[offset + 1 : offset + n_bins] = sums[1:] / np.maximum(counts[1:], 1)
    return Sample(
        features,
        rows,
        encoder,
        values,
        encoder.convert_targets(rows.targets),
        weights,
        class_weights * dataset.weight_scale,
        np.where(class_weights > 0, sampled_weights / np.maximum(class_weights, 1), 1.0),
        mapper,
        bins,
        bin_values,
        lows,
        highs,
        digits,
        bin_groups,
    )


def _get_classes(rows: Partition, n_classes: int) -> np.ndarray:
    return rows.targets.arrays[0] if n_classes else np.zeros(rows.targets.n_rows, np.int32)


def _sample_partition(n_classes: int, max_rows: int, rows: Partition) -> _HashedRows:
    class_weights = np.zeros(max(n_classes, 1), np.int64)
    np.add.at(class_weights, _get_classes(rows, n_classes), rows.weights.integers)
    hashes = rows.features.hash_rows() + rows.targets.hash_rows() * np.uint64(3)
    return _select_rows(n_classes, max_rows, _HashedRows(rows, hashes, class_weights))


def _merge_samples(n_classes: int, max_rows: int, left: _HashedRows, right: _HashedRows) -> _HashedRows:
    rows, hashes = Partition.concatenate_rows([left.rows, right.rows]), np.append(left.hashes, right.hashes)
    merged = _HashedRows(rows, hashes, left.class_weights + right.class_weights)
    return _select_rows(n_classes, max_rows, merged)


def _select_rows(n_classes: int, max_rows: int, hashed: _HashedRows) -> _HashedRows:
    """Keep the same number of distinct rows of each class, or all rows of a class that has fewer.

    Sampling by class changes only the intercepts of a logistic model, and preserves the rare classes.
    More rows can only lower that number, so the result is the same for any order of merging.
    """
    order = hashed.hashes.argsort()
    hashes = hashed.hashes[order]
    starts = np.flatnonzero(np.append(True, hashes[1:] != hashes[:-1])[: len(hashes)])
    indices, weights = order[starts], np.add.reduceat(hashed.rows.weights.integers[order], starts)
    if len(indices) > max_rows:
        classes = _get_classes(hashed.rows, n_classes)[indices]
        counts = np.bincount(classes)
        ranks = np.empty(len(indices), np.int64)
        ranks[classes.argsort(kind="stable")] = np.arange(len(ranks)) - (counts.cumsum() - counts).repeat(
            counts
        )
        # One rank more than fits, so that a later merge still finds that the limit is exceeded.
        is_kept = ranks <= np.partition(ranks, max_rows)[max_rows]
        indices, weights = indices[is_kept], weights[is_kept]
    rows = hashed.rows.take_rows(indices, drop_unused=False)
    rows = rows._replace(weights=Weights(weights, rows.weights.scale))
    return _HashedRows(rows, hashed.hashes[indices], hashed.class_weights)


def _bin_features(rows: Partition) -> tuple[BinMapper, np.ndarray]:
    table = rows.features
    pointers = build_column_pointers(table.arrays)
    numeric_pointers = pointers[np.array([not column.is_categorical for column in table.columns], bool)]
    value_sample = ValueSample(len(numeric_pointers), table.n_rows)
    value_sample.add_rows(numeric_pointers, rows.weights.integers)
    mapper = BinMapper.from_sample(table.columns, value_sample)
    bins = np.empty((table.n_rows, len(table.columns)), np.uint16)
    mapper.assign_bins(pointers, bins, 0, table.n_rows)
    return mapper, np.ascontiguousarray(bins.T)


def _refine_bins(
    rows: Partition, mapper: BinMapper, bins: np.ndarray, digits: int
) -> tuple[BinMapper, np.ndarray]:
    """Divide `bins` in place at thresholds of `digits` digits. Return their layout, and each bin's group.

    The groups are the bins of the rounded values. They alone may be too few to screen linear terms.
    """
    indices = {index for index, column in enumerate(rows.features.columns) if has_digits(column)}
    row_groups = _bin_features(round_partition(indices, digits, rows))[1]
    layouts, groups = (
        mapper.features.copy(),
        [np.arange(count) for count in mapper.features["n_bins"].tolist()],
    )
    for index in indices:
        keys = np.append(MISSING_BIN, bins[index].astype(np.int64) << 16 | row_groups[index])
        distinct_keys, new_bins = np.unique(keys, return_inverse=True)
        bins[index], groups[index] = new_bins[1:], distinct_keys & 0xFFFF
    counts = np.array(list(map(len, groups)))
    layouts["n_bins"], layouts["offset"] = counts, counts.cumsum() - counts
    return BinMapper(layouts, np.full(counts.sum() + 1, np.nan)), np.concatenate(groups)


def _compute_fences(values: np.ndarray, fence: float) -> tuple[float, float]:
    """Return the range of the values, without those that are far outside the central range."""
    values = np.sort(values[np.abs(values) < MAX_MAGNITUDE]).astype(np.float64)
    if not len(values):
        return 0.0, 0.0
    n_tail = int(len(values) * TAIL_FRACTION) + (len(values) >= 10)
    low, high = values[n_tail], values[-1 - n_tail]
    if low == high:  # Nearly constant, so the other values are the signal.
        others = values[values != low]
        n_tail = int(len(others) * TAIL_FRACTION) + (len(others) >= 10)
        if len(others):
            low, high = min(low, others[n_tail]), max(high, others[-1 - n_tail])
    margin = fence * (high - low)
    inliers = values[(low - margin <= values) & (values <= high + margin)]
    return float(inliers[0]), float(inliers[-1])


def fit_target_scale(values: np.ndarray, weights: np.ndarray) -> TargetScale:
    values = np.clip(values.astype(np.float64), -MAX_MAGNITUDE, MAX_MAGNITUDE)
    distinct, (low, high) = np.unique(values), _compute_fences(values, TARGET_FENCE)
    high, low = _extend_bound(low, high, distinct), -_extend_bound(-high, -low, -distinct[::-1])
    values = np.clip(values, low, high)
    mean = float(values[0] + np.average(values - values[0], weights=weights))
    deviation = float(np.average((values - mean) ** 2, weights=weights)) ** 0.5 or 1.0
    gap = np.diff(distinct).min(initial=deviation)
    return TargetScale(low, high, mean, deviation, max(float(gap) / deviation, MIN_RESOLUTION))


def _extend_bound(low: float, high: float, sorted_values: np.ndarray) -> float:
    """Extend `high` along a heavy tail, which belongs in the total, up to the first large gap."""
    for value in sorted_values[sorted_values > high].tolist():
        if value - low > TARGET_GAP_RATIO * (high - low):
            return high
        high = value
    return low + TARGET_GAP_RATIO * (high - low)  # Rows outside the sample may be larger.
