"""Training data with no target: every column is both a feature and a target."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdltree.data.dataset import DISTINCT_FRACTION, Partition
from mdltree.data.discretization import Bins, compute_bin_count
from mdltree.data.identifiers import MIN_ROWS, exclude_column, find_identifiers
from mdltree.data.rare_categories import select_categories
from mdltree.data.schema import Column, ColumnType
from mdltree.data.table import MISSING, Table, drop_unused_categories, is_missing
from mdltree.data.units import record_scales
from mdltree.data.weights import Weights
from mdltree.errors import DataError

MAX_COLUMN_COUNT = 1_000
MAX_CATEGORY_COUNT = 500


class UnsupervisedDataset(NamedTuple):
    table: Table  # The modeled columns, sorted by name so that their input order does not affect the fit.
    weights: Weights
    columns: tuple[Column, ...]  # Every input column, in input order. Those not in `table` have `left_out`.

    @classmethod
    def from_table(
        cls,
        table: Table,
        weights: Weights | None = None,
        use_identifiers: bool = False,
        keep_rare: bool = False,
    ) -> UnsupervisedDataset:
        """Drop the rows of zero weight, and exclude identifiers, free text and columns with no values.

        Rare categories become missing values, unless `keep_rare`: they are what anomaly detection looks for.
        """
        _check_table_size(table)
        weights = weights or Weights.make_uniform(table.n_rows)
        has_weight = weights.integers > 0
        if not has_weight.all():
            table = table.take_rows(has_weight)
            weights = weights._replace(integers=weights.integers[has_weight])

        identifiers = set() if use_identifiers else find_identifiers(table, weights)
        columns = []
        modeled_columns = []
        for column, values in record_scales(table).iter_columns():
            missing_mask = is_missing(values)
            valid_mask = np.isfinite(values) & ~missing_mask
            value_count = max(valid_mask.sum(), weights.integers[valid_mask].sum() * weights.scale)
            column = replace(column, missing_count=int(missing_mask.sum()))
            is_frequent = None if use_identifiers else _find_frequent_categories(column, values, weights)
            if not valid_mask.any():
                column = exclude_column(column, "no values")
            elif column.name in identifiers or (not use_identifiers and _is_free_text(column, value_count)):
                column = exclude_column(column)
            elif is_frequent is not None and not is_frequent.any():
                column = exclude_column(column, "only rare categories")
            else:
                column, values = _drop_rare_categories(
                    column, values, weights, None if keep_rare else is_frequent
                )
                modeled_columns.append((column, values))
            columns.append(column)
        modeled_table = Table.from_columns(modeled_columns, table.n_rows)
        return cls(modeled_table.select_columns(sorted(modeled_table.column_names)), weights, tuple(columns))

    @property
    def total_weight(self) -> float:
        return float(self.weights.integers.sum()) * self.weights.scale

    @property
    def modeled_columns(self) -> tuple[Column, ...]:
        """The columns of `table`, in input order."""
        return tuple(column for column in self.columns if column.name in self.table)

    def find_non_missing_rows(self, column_name: str) -> np.ndarray:
        _, values = self.table[column_name]
        return np.flatnonzero(~is_missing(values))

    def build_partition(self, target_name: str) -> Partition:
        """Return the training rows for predicting `target_name`: those in which it is not missing."""
        rows = self.find_non_missing_rows(target_name)
        table = self.table.take_rows(rows, drop_unused=False)
        weights = self.weights._replace(integers=self.weights.integers[rows])
        return Partition(table.drop_columns([target_name]), table.select_columns([target_name]), weights)

    def compute_bins(self) -> dict[str, Bins]:
        """Return equal-weight bins for each numeric or date column, by column name."""
        bin_count = compute_bin_count(self.total_weight)
        return {
            column.name: Bins.from_values(values, self.weights.integers, bin_count)
            for column, values in self.table.iter_columns()
            if not column.is_categorical
        }


def discretize_table(table: Table, bins: Mapping[str, Bins]) -> tuple[np.ndarray, np.ndarray]:
    """Return the class code of each value, by row and column, and the class count of each column.

    A class is a category, or a bin of a numeric or date column. A missing value has the code `MISSING`.
    """
    codes = np.empty((table.n_rows, len(table.columns)), np.int32)
    class_counts = np.empty(len(table.columns), np.int64)
    for index, (column, values) in enumerate(table.iter_columns()):
        if column.is_categorical:
            codes[:, index] = values
            class_counts[index] = len(column.levels)
        else:
            codes[:, index] = bins[column.name].assign_bins(values)
            class_counts[index] = len(bins[column.name].upper_bounds)
    return codes, class_counts


def _check_table_size(table: Table) -> None:
    if not table.n_rows:
        raise DataError("The table has no rows. Training needs at least one.")
    if len(table.columns) > MAX_COLUMN_COUNT:
        raise DataError(
            f"The table has {len(table.columns):,} columns. Without a target, each column is compared with "
            f"all the others, and the limit is {MAX_COLUMN_COUNT:,}. Select fewer columns."
        )


def _is_free_text(column: Column, value_count: float) -> bool:
    """Names and comments repeat occasionally, but are as unpredictable as identifiers."""
    return (
        column.kind is ColumnType.CATEGORY
        and value_count >= MIN_ROWS
        and len(column.levels) > DISTINCT_FRACTION * value_count
    )


def _find_frequent_categories(column: Column, codes: np.ndarray, weights: Weights) -> np.ndarray | None:
    """Return the mask of the categories that a supervised tree would keep, or None if it would keep all."""
    if column.kind is not ColumnType.CATEGORY:
        return None
    row_counts = _sum_category_weights(column, codes, weights) * weights.scale
    return select_categories(row_counts) if row_counts.sum() >= MIN_ROWS else None


def _sum_category_weights(column: Column, codes: np.ndarray, weights: Weights) -> np.ndarray:
    return np.bincount(codes - MISSING, weights.integers, len(column.levels) + 1)[1:]


def _drop_rare_categories(
    column: Column, codes: np.ndarray, weights: Weights, is_frequent: np.ndarray | None
) -> tuple[Column, np.ndarray]:
    """Mark the rare categories as missing, and any beyond MAX_CATEGORY_COUNT: nodes store each count."""
    if is_frequent is None and len(column.levels) <= MAX_CATEGORY_COUNT:
        return column, codes
    frequent_codes = np.argsort(-_sum_category_weights(column, codes, weights), kind="stable")[
        :MAX_CATEGORY_COUNT
    ]
    if is_frequent is not None:
        frequent_codes = frequent_codes[is_frequent[frequent_codes]]
    codes = np.where(np.isin(codes, frequent_codes), codes, np.int32(MISSING))
    return drop_unused_categories(replace(column, kind=ColumnType.CATEGORY), codes)
