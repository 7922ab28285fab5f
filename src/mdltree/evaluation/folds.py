"""Assignment of training rows to cross-validation folds: stratified, grouped or out-of-time.

The assignment depends on the values of the rows and not on their order, so an evaluation is reproducible.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import NamedTuple

import numpy as np

from mdltree.data.dataset import Partition
from mdltree.data.schema import ColumnType
from mdltree.data.table import ColumnData, is_missing
from mdltree.errors import DataError, MDLTreeError

DEFAULT_N_FOLDS = 5
# Frequency weights with a larger total are split by a multinomial draw, instead of being expanded to rows.
_MAX_EXPANDED_ROWS = 10_000_000


class TooFewRowsError(DataError):
    """No fold has both training rows and test rows."""


class Fold(NamedTuple):
    """Each row's integer weight in the training set and in the test set.

    A frequency weight may be divided between the two, as the repeated rows would be.
    """

    train_weights: np.ndarray
    test_weights: np.ndarray


@dataclass(frozen=True)
class FoldSplitter:
    """A cross-validation scheme. `group` and `time` have one value for each training row."""

    n_folds: int = DEFAULT_N_FOLDS
    group: ColumnData | None = None
    time: ColumnData | None = None
    are_counts: bool = False  # Integer weights and duplicates are independent observations, never copies.

    def __post_init__(self) -> None:
        if not isinstance(self.n_folds, Integral) or self.n_folds < 2:
            raise MDLTreeError(f"n_folds must be an integer of at least 2; got {self.n_folds!r}.")
        if self.time is None:
            return
        column, times = self.time
        if column.kind is ColumnType.CATEGORY:
            raise DataError(
                f"The time column {column.name!r} is categorical and has no order. Use dates or numbers."
            )
        if is_missing(times).any():
            raise DataError(
                f"The time column {column.name!r} has missing values. Impute them, or remove those rows."
            )

    def iter_folds(self, partition: Partition, copy_keys: np.ndarray | None = None) -> Iterator[Fold]:
        """Yield the folds that have both training and test rows: on a small table, fewer than `n_folds`.

        Without a `group`, rows with equal `copy_keys` form one.
        """
        weights = partition.weights.integers
        labels = copy_keys if self.group is None else self.group[1]
        groups = None if labels is None else np.unique(labels, return_inverse=True)[1]
        if self.time is not None:
            folds = _split_by_time(self.time[1], groups, weights, self.n_folds)
        else:
            n_rows = int(weights.sum()) if _has_frequency_weights(partition) else len(weights)
            n_folds = min(self.n_folds, n_rows)
            if groups is None:
                test_sets = _split_stratified(partition, n_folds)
            else:
                test_sets = _split_by_group(groups, partition, n_folds)
            folds = (Fold(weights - test_weights, test_weights) for test_weights in test_sets)
        return (fold for fold in folds if fold.train_weights.any() and fold.test_weights.any())

    def describe_method(self, n_evaluated_folds: int, has_copies: bool = False) -> str:
        """Return a sentence that names the scheme, the number of folds and the columns that define them."""
        fold_count = f"{n_evaluated_folds} folds"
        if n_evaluated_folds < self.n_folds:
            fold_count = f"{n_evaluated_folds} of {self.n_folds} folds"
        grouping = "" if self.group is None else f", grouped by {self.group[0].name!r}"
        if self.time is not None:
            return f"Out-of-time validation in {fold_count}, ordered by {self.time[0].name!r}{grouping}."
        if self.group is not None:
            return f"Grouped cross-validation in {fold_count}{grouping}."
        if has_copies:
            return f"Cross-validation in {fold_count}, with all copies of a row in one fold."
        return f"Stratified cross-validation in {fold_count}."


def _has_frequency_weights(partition: Partition) -> bool:
    return partition.weights.scale == 1


def _split_stratified(partition: Partition, n_folds: int) -> Iterator[np.ndarray]:
    """Yield each fold's test weights: shuffle the rows, sort them by target, and assign them round-robin."""
    weights, targets = partition.weights.integers, partition.targets.arrays[0]
    is_frequency = _has_frequency_weights(partition)
    generator = np.random.default_rng(0)
    rows = np.lexsort((weights, partition.features.hash_rows(), targets))  # Independent of the input order.
    if is_frequency and weights.sum() > max(_MAX_EXPANDED_ROWS, len(weights)):
        yield from generator.multinomial(weights[rows], [1 / n_folds] * n_folds)[rows.argsort()].T
        return
    rows = generator.permutation(rows.repeat(weights[rows]) if is_frequency else rows)
    rows = rows[targets[rows].argsort(kind="stable")]
    for fold_index in range(n_folds):
        counts = np.bincount(rows[fold_index::n_folds], minlength=len(weights))
        yield counts if is_frequency else counts * weights


def _split_by_group(groups: np.ndarray, partition: Partition, n_folds: int) -> Iterator[np.ndarray]:
    """Yield each fold's test weights, with every group in exactly one fold.

    Groups are sorted by size and then by mean target, and assigned in serpentine order to balance the folds.
    """
    weights = partition.weights.integers
    sizes = np.bincount(groups, weights)
    target_sums = np.bincount(groups, weights * partition.targets.arrays[0])
    tie_breakers = np.random.default_rng(0).permutation(len(sizes))
    group_ranks = np.lexsort((tie_breakers, target_sums, -sizes)).argsort()
    cycle_indices = group_ranks % (2 * n_folds)
    row_folds = np.minimum(cycle_indices, 2 * n_folds - 1 - cycle_indices)[groups]
    for fold_index in range(n_folds):
        yield np.where(row_folds == fold_index, weights, 0)


def _split_by_time(
    times: np.ndarray, groups: np.ndarray | None, weights: np.ndarray, n_folds: int
) -> Iterator[Fold]:
    """Yield expanding-window folds over periods of about equal weight, starting with the latest."""
    time_indices = np.unique(times, return_inverse=True)[1]
    sizes = np.bincount(time_indices, weights)
    n_periods = min(n_folds + 1, len(sizes))
    quantiles = (sizes.cumsum() - sizes / 2) / sizes.sum()
    periods = (quantiles * n_periods).astype(np.int64)[time_indices]
    for period in range(n_periods - 1, 0, -1):
        is_train, is_test = periods < period, periods == period
        if groups is not None:
            is_train &= ~np.isin(groups, groups[is_test])
        yield Fold(np.where(is_train, weights, 0), np.where(is_test, weights, 0))
