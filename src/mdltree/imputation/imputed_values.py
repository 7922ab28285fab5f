"""The result of imputation: a model's estimates of missing values, with their confidence."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from mdltree.data.schema import Column
from mdltree.data.table import Table, is_missing

TAIL_PROBABILITY = 0.05  # The probability that a prediction interval may exclude on each side.


class ImputedValues(NamedTuple):
    """The imputed values of one column. Values and bounds are encoded as in a `Table`."""

    column: Column
    rows: np.ndarray
    values: np.ndarray
    confidences: np.ndarray  # The probability that the true value is within the bounds.
    lower_bounds: np.ndarray  # For a category, both bounds equal the value.
    upper_bounds: np.ndarray
    supporting_features: Sequence[str | None]  # The column, if any, whose tree best supports the value.

    @classmethod
    def from_category_posteriors(
        cls,
        column: Column,
        rows: np.ndarray,
        posteriors: np.ndarray,
        supporting_features: Sequence[str | None],
    ) -> ImputedValues:
        """Choose the most probable categories. `posteriors` is indexed by row and category."""
        codes = posteriors.argmax(axis=1)
        confidences = posteriors.max(axis=1).clip(0, 1)
        return cls(column, rows, codes, confidences, codes, codes, supporting_features)

    @classmethod
    def concatenate_batches(cls, batches: Sequence[ImputedValues]) -> ImputedValues:
        """Concatenate one or more results for the same column."""
        return cls(
            batches[0].column,
            np.concatenate([batch.rows for batch in batches]),
            np.concatenate([batch.values for batch in batches]),
            np.concatenate([batch.confidences for batch in batches]),
            np.concatenate([batch.lower_bounds for batch in batches]),
            np.concatenate([batch.upper_bounds for batch in batches]),
            list(chain.from_iterable(batch.supporting_features for batch in batches)),
        )


def find_incomplete_rows(table: Table) -> np.ndarray:
    """Return the indices of the rows that have at least one missing value."""
    return np.flatnonzero(np.any([is_missing(values) for values in table.arrays], axis=0))


def split_into_batches(rows: np.ndarray, elements_per_row: int, max_elements: int) -> list[np.ndarray]:
    """Split a non-empty `rows` evenly, so that a batch needs about `max_elements` array elements at most."""
    batch_count = len(rows) * elements_per_row // max_elements + 1
    return np.array_split(rows, min(len(rows), batch_count))


def merge_batches(
    batches: Iterable[Iterable[ImputedValues]], columns: Sequence[Column]
) -> list[ImputedValues]:
    """Return one result for each of `columns` that has an imputed value in any batch."""
    results_by_column: dict[str, list[ImputedValues]] = {column.name: [] for column in columns}
    for imputed in chain.from_iterable(batches):
        results_by_column[imputed.column.name].append(imputed)
    return [ImputedValues.concatenate_batches(results) for results in results_by_column.values() if results]


def apply_imputed_values(table: Table, imputed_columns: Sequence[ImputedValues]) -> Table:
    """Return a copy of `table` that contains the imputed values."""
    arrays = {column.name: values for column, values in table.iter_columns()}
    for imputed in imputed_columns:
        values = arrays[imputed.column.name].copy()
        values[imputed.rows] = imputed.values
        arrays[imputed.column.name] = values
    return Table(table.columns, tuple(arrays.values()), table.n_rows)
