"""Tells integer survey weights from the counts of a contingency table, where the features are discrete.

The total weights of the cells cannot tell them apart, but the rows can. A contingency table with large counts
lists each class of a cell equally often, even if some of its columns were dropped. A survey does not.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from mdltree.data.dataset import Dataset, Partition
from mdltree.data.row_keys import TARGET_BITS, KeySample, compute_row_keys

MIN_SURVEY_WEIGHT = 20  # A table with smaller counts may also omit rows whose count is 0.
MIN_SURVEY_ROWS = 50
MIN_UNEVEN_CELLS, MIN_UNEVEN_FRACTION = 2, 0.5
MIN_KISH_EFFICIENCY = 0.25  # Multiplicities that are more skewed resemble frequencies rather than weights.
MAX_CLASS_SHIFT = 0.1  # The total variation distance between the weighted and unweighted class fractions.


class _Summary(NamedTuple):
    rows: KeySample  # Each row has a weight of 1.
    weighted_rows: KeySample  # The same keys.
    weight_counts: Counter[int]

    def merge_with(self, other: _Summary) -> _Summary:
        return _Summary(
            self.rows.merge_with(other.rows),
            self.weighted_rows.merge_with(other.weighted_rows),
            self.weight_counts + other.weight_counts,
        )


def compute_survey_effect(dataset: Dataset) -> float:
    """Return Kish's design effect of the row weights if they are survey weights, or else 1."""
    if dataset.weight_scale != 1 or not dataset.targets or dataset.n_rows < MIN_SURVEY_ROWS:
        return 1.0
    rows, weighted_rows, weight_counts = dataset.map_reduce(_summarize_partition, _Summary.merge_with)
    effect = sum(weight**2 * count for weight, count in weight_counts.items()) / weighted_rows.total_weight
    is_survey = (
        min(weight_counts) >= MIN_SURVEY_WEIGHT
        and weighted_rows.total_weight / rows.total_weight >= MIN_KISH_EFFICIENCY * effect
        and _has_uneven_cells(rows)
        and _compute_class_shift(rows, weighted_rows) <= MAX_CLASS_SHIFT
    )
    return effect if is_survey else 1.0


def _summarize_partition(partition: Partition) -> _Summary:
    keys, weights = compute_row_keys(partition), partition.weights.integers
    values, counts = np.unique(weights, return_counts=True)
    weight_counts = Counter(dict(zip(values.tolist(), counts.tolist(), strict=True)))
    return _Summary(KeySample.from_keys(keys), KeySample.from_keys(keys, weights), weight_counts)


def _has_uneven_cells(rows: KeySample) -> bool:
    """Return whether most cells with a repeated row have one class, or unequal row counts by class."""
    _, starts, class_counts = np.unique(rows.keys >> TARGET_BITS, return_index=True, return_counts=True)
    max_counts = np.maximum.reduceat(rows.weights, starts)
    is_uneven = (class_counts == 1) | (np.minimum.reduceat(rows.weights, starts) < max_counts)
    is_uneven = is_uneven[max_counts > 1]
    return bool(is_uneven.sum() >= max(MIN_UNEVEN_CELLS, MIN_UNEVEN_FRACTION * len(is_uneven)))


def _compute_class_shift(rows: KeySample, weighted_rows: KeySample) -> float:
    """Counts determine the class fractions, whereas survey weights only adjust them."""
    _, classes = np.unique(rows.keys << (np.uint64(64) - TARGET_BITS), return_inverse=True)
    differences = rows.weights / rows.weights.sum() - weighted_rows.weights / weighted_rows.weights.sum()
    return float(np.abs(np.bincount(classes, differences)).sum() / 2)
