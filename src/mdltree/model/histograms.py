"""Histograms of a feature or of the predictions: the baseline against which drift is measured."""

from itertools import pairwise
from math import isfinite
from typing import NamedTuple

import numpy as np

from mdltree.data.schema import Column, ColumnType
from mdltree.data.table import Table
from mdltree.errors import MDLTreeError
from mdltree.model.outcomes import are_finite_and_nonnegative

N_BINS = 10
UNSEEN_BIN, MISSING_BIN, FIRST_VALUE_BIN = range(3)
_MAX_SAMPLE_ROWS = 50_000
_MICROSECONDS_PER_DAY = 86_400e6


class Histogram(NamedTuple):
    """`counts` has the unseen categories, the missing values, and then each category or interval.

    An interval includes its upper edge. Dates are in microseconds, and categories have no edges.
    """

    column: str | None  # None for the predictions.
    edges: tuple[float, ...]
    counts: tuple[float, ...]

    def validate(self, column: Column) -> None:
        n_bins = FIRST_VALUE_BIN + (len(column.levels) if column.is_categorical else len(self.edges) + 1)
        if len(self.counts) != n_bins or not are_finite_and_nonnegative(self.counts) or not any(self.counts):
            raise MDLTreeError(f"The histogram of {column.name!r} needs {n_bins} non-negative counts.")
        if not all(map(isfinite, self.edges)) or any(low >= high for low, high in pairwise(self.edges)):
            raise MDLTreeError(f"The histogram edges of {column.name!r} must be finite and increasing.")


def get_prediction_column(target: Column) -> Column:
    """Return the column of the histogram of predictions. Two classes have the probability of the second."""
    if len(target.levels) == 2:
        return Column(f"probability_{target.levels[1]}", ColumnType.NUMBER)
    return target


def sample_rows(table: Table) -> Table:
    """Return the distinct rows with the smallest hashes, which depend on neither row order nor batches."""
    rows = np.unique(table.hash_rows(), return_index=True)[1]
    return table.take_rows(rows[:_MAX_SAMPLE_ROWS], drop_unused=False)


def merge_samples(first: Table, second: Table) -> Table:
    return sample_rows(Table.concatenate_rows([first, second]))


def compute_bin_edges(column: Column, array: np.ndarray, is_rounded: bool = False) -> tuple[float, ...]:
    """Return the distinct deciles of a sample, or all its values if there are at most `N_BINS`.

    With `is_rounded` they have one more digit than keeps them distinct, and do not disclose a row's value.
    """
    if column.is_categorical:
        return ()
    values = array[np.isfinite(array)].astype(np.float64) + 0.0
    edges = np.unique(values)
    if len(edges) <= N_BINS:
        return tuple(edges.tolist())
    deciles = np.unique(np.quantile(values, np.arange(1, N_BINS) / N_BINS, method="inverted_cdf"))
    if deciles[-1] == edges[-1]:  # The maximum is frequent, so it gets the last interval to itself.
        deciles = np.union1d(deciles[:-1], edges[-2])
    if is_rounded and column.kind is ColumnType.DATE:
        days = np.unique(deciles // _MICROSECONDS_PER_DAY * _MICROSECONDS_PER_DAY)
        deciles = days if len(days) == len(deciles) else deciles
    elif is_rounded:
        digits = next(n for n in range(1, 17) if len({f"{value:.{n}e}" for value in deciles}) == len(deciles))
        deciles = np.unique([float(f"{value:.{digits + 1}e}") for value in deciles])
    return tuple(deciles.tolist())
