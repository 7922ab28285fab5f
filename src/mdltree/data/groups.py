"""The design effect of groups, such as the visits of one patient, estimated on a sample of whole groups.

Moulton's formula gives it as 1 + (m - 1) * rho_target * rho_feature, for groups of size m and intraclass
correlations rho. One scale serves every split, so rho_feature is the maximum over the features.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial, reduce

import numpy as np

from mdltree.data.column_summary import MISSING_KEY
from mdltree.data.dataset import Dataset, Partition
from mdltree.data.row_keys import KeySample, compute_row_keys, hash_arrays
from mdltree.data.table import Table

MAX_SAMPLE_ROWS = 100_000
MAX_RESIDUAL_CLASSES = 8  # The most frequent ones.
_QUARTILES = (0.25, 0.5, 0.75)


@dataclass(frozen=True)
class GroupSample:
    """Rows in an order that depends only on their values, so that floating-point sums are reproducible."""

    features: Table
    targets: Table
    weights: np.ndarray
    self_weights: np.ndarray  # The part of a row's squared weight that pairs an observation with itself.
    groups: np.ndarray  # Consecutive indices.
    group_size: float  # Kish's weighted mean, in independent observations.

    @classmethod
    def from_dataset(cls, dataset: Dataset) -> GroupSample:
        executor, arguments = dataset.executor, (dataset.partitions, dataset.groups or ())
        sizes = reduce(KeySample.merge_with, executor.map(_sample_groups, *arguments))
        row_fraction = MAX_SAMPLE_ROWS / (dataset.n_rows * (int(sizes.weights.sum()) / sizes.total_weight))
        select_rows = partial(_select_rows, sizes.keys[-1], row_fraction)
        partitions, key_arrays = zip(*executor.map(select_rows, *arguments), strict=True)
        rows, keys = Partition.concatenate_rows(partitions), np.concatenate(key_arrays)
        order = np.lexsort((rows.weights.integers, compute_row_keys(rows), keys))
        features, targets, (integers, scale) = rows.take_rows(order, drop_unused=False)
        weights, group_weights = integers * scale, sizes.weights * scale
        return cls(
            Table(dataset.features, features.arrays, features.n_rows),
            Table(dataset.targets, targets.arrays, targets.n_rows),
            weights,
            weights if scale == 1 else weights**2,
            np.unique(keys[order], return_inverse=True)[1],
            float(group_weights @ group_weights / group_weights.sum()),
        )

    def compute_design_effect(self, predict: Callable[[Table], np.ndarray] | None = None) -> float:
        """Return the design effect of the target, or of its residuals under the model `predict`.

        `predict` returns class probabilities or numbers.
        """
        if self.group_size <= 1 or not len(self.groups):
            return 1.0
        column, values = self.targets.columns[0], self.targets.arrays[0]
        if column.is_categorical:
            classes = np.argsort(-np.bincount(values, self.weights), kind="stable")[:MAX_RESIDUAL_CLASSES]
            residuals = (values[:, None] == classes) - (predict(self.features)[:, classes] if predict else 0)
        elif len(self.targets.arrays) == 2:  # The events, minus those that the exposure or time explains.
            expected = self.targets.arrays[1] * (predict(self.features) if predict else 1)
            factor = (self.weights @ values) / (self.weights @ expected or 1)
            residuals = (values - factor * expected)[:, None]
        else:  # Ranks, because a few outliers would otherwise decide the correlation.
            values = values - predict(self.features) if predict else values
            residuals = np.sort(values).searchsorted(values)[:, None]
        return 1 + (self.group_size - 1) * self._compute_correlation(residuals) * self._feature_correlation

    @cached_property
    def _feature_correlation(self) -> float:
        correlation = 0.0
        for column, array in self.features.iter_columns():
            values, codes = np.unique(array, return_inverse=True)
            if not column.is_categorical and len(values) > 2 * len(_QUARTILES):
                codes = np.digitize(codes, np.quantile(codes, _QUARTILES))
            correlation = max(correlation, self._compute_kappa(codes))
            if correlation > 0.999:
                break
        return correlation

    @cached_property
    def _pair_weight(self) -> float:
        """The total weight of the ordered pairs of different observations in one group."""
        return float(np.square(np.bincount(self.groups, self.weights)).sum() - self.self_weights.sum())

    def _compute_correlation(self, values: np.ndarray) -> float:
        """Return the intraclass correlation of the columns of `values`, pooled."""
        covariance = variance = 0.0
        for column in values.T:
            deviations = column - np.average(column, weights=self.weights)
            group_sums = np.bincount(self.groups, self.weights * deviations)
            covariance += np.square(group_sums).sum() - (self.self_weights * deviations**2).sum()
            variance += np.average(deviations**2, weights=self.weights)
        return _compute_fraction(covariance, variance * self._pair_weight)

    def _compute_kappa(self, codes: np.ndarray) -> float:
        """Return the intraclass correlation of categories: the agreement within groups beyond chance."""
        cells = np.unique(self.groups * (codes.max() + 1) + codes, return_inverse=True)[1]
        agreement = np.square(np.bincount(cells, self.weights)).sum() - self.self_weights.sum()
        chance = np.square(np.bincount(codes, self.weights) / self.weights.sum()).sum()
        return _compute_fraction(agreement - chance * self._pair_weight, (1 - chance) * self._pair_weight)


def _compute_fraction(numerator: float, denominator: float) -> float:
    """Return the quotient, clipped to [0, 1]. A denominator that is zero but for rounding gives 0."""
    return min(max(float(numerator / denominator), 0.0), 1.0) if denominator > 1e-6 else 0.0


def _compute_group_keys(partition: Partition, labels: np.ndarray) -> np.ndarray:
    """A row without a group shares one only with its duplicates."""
    halves = np.ascontiguousarray(labels).view(np.int32).reshape(-1, 2)
    keys, is_missing = hash_arrays(list(halves.T), len(labels)), labels == MISSING_KEY
    return np.where(is_missing, compute_row_keys(partition), keys) if is_missing.any() else keys


def _sample_groups(partition: Partition, labels: np.ndarray) -> KeySample:
    return KeySample.from_keys(_compute_group_keys(partition, labels), partition.weights.integers)


def _select_rows(
    max_key: np.uint64, row_fraction: float, partition: Partition, labels: np.ndarray
) -> tuple[Partition, np.ndarray]:
    keys = _compute_group_keys(partition, labels)
    is_selected = keys <= max_key
    if row_fraction < 1:
        mixed_keys = (compute_row_keys(partition) ^ keys) * np.uint64(0x9E3779B97F4A7C15)
        is_selected &= mixed_keys < np.uint64(row_fraction * 2**64)
    return partition.take_rows(is_selected, drop_unused=False), keys[is_selected]
