"""Statistics of one column over several partitions: its merged schema, and its distinct value count."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any, cast

import numpy as np

from mdltree.data.schema import MAX_CATEGORIES, Column, ColumnType
from mdltree.data.table import ColumnData, drop_unused_categories, is_missing
from mdltree.data.units import count_magnitudes, get_unit, merge_units, record_scale
from mdltree.data.values import convert_to_categories
from mdltree.errors import DataError
from mdltree.runtime.executors.base import Executor, Handle

BYTES_PER_COUNTED_VALUE = 40
MISSING_KEY = np.uint64(2**64 - 1)  # A NaN, so no number has this key.


@dataclass(frozen=True)
class ColumnSummary:
    """The schema of a column in some partitions. Summaries merge into that of the whole dataset."""

    column: Column  # Its categories are unsorted, and its aliases may refer to categories that it lacks.
    value_count: int  # Non-missing values.
    is_high_cardinality: bool = False  # It has more than MAX_CATEGORIES categories, which are not listed.
    magnitudes: Counter[tuple[int, int]] = field(default_factory=Counter)

    @classmethod
    def from_column(cls, column: Column, array: np.ndarray) -> ColumnSummary:
        # Aliases of unused categories are kept, because another partition may use those categories.
        used = replace(drop_unused_categories(column, array)[0], spellings=column.spellings)
        value_count = len(array) - int(np.count_nonzero(is_missing(array)))
        # As with the type, the unit of a partition in which every value is missing is arbitrary.
        used = replace(used, unit=get_unit(column) if value_count else None)
        return cls(used, value_count, magnitudes=count_magnitudes(column, array))._limit_categories()

    def merge_with(self, other: ColumnSummary) -> ColumnSummary:
        first, second = self.column, other.column
        is_compatible = first.kind is second.kind and (
            first.kind is not ColumnType.ORDERED or first.levels == second.levels
        )
        if is_compatible:
            return ColumnSummary(
                merge_columns([first, second]),
                self.value_count + other.value_count,
                self.is_high_cardinality or other.is_high_cardinality,
                self.magnitudes + other.magnitudes,
            )._limit_categories()
        if self.value_count and other.value_count:
            raise _make_type_mismatch_error(first, second)
        # The type of a partition in which every value is missing is arbitrary.
        return max(self, other, key=lambda summary: (summary.value_count, summary.column.is_categorical))

    def build_column(self, count_categories: Callable[[], int]) -> Column:
        """Return the column of the whole dataset.

        A high-cardinality column is later excluded or rejected by its category count alone, so a range of
        that length replaces its categories.
        """
        if self.is_high_cardinality:
            return replace(self.column, levels=cast(tuple, range(count_categories())))
        return record_scale(sort_categories(self.column), self.magnitudes)

    def _limit_categories(self) -> ColumnSummary:
        exceeds_limit = self.is_high_cardinality or len(self.column.levels) > MAX_CATEGORIES
        if self.column.kind is ColumnType.CATEGORY and exceeds_limit:
            return ColumnSummary(Column(self.column.name, ColumnType.CATEGORY), self.value_count, True)
        return self


def merge_columns(columns: Sequence[Column]) -> Column:
    """Return a column with the union of the categories and aliases of `columns`, unsorted."""
    categories = dict.fromkeys(category for column in columns for category in column.levels)
    aliases = {alias for column in columns for alias in column.spellings}
    unit = reduce(partial(merge_units, columns[0].name), (column.unit for column in columns))
    return replace(columns[0], levels=tuple(categories), spellings=tuple(aliases), unit=unit)


def sort_categories(column: Column) -> Column:
    """Normalize a merged column: categories of one type, sorted, and only the aliases of those."""
    categories = column.levels
    if column.kind is ColumnType.CATEGORY:
        categories = tuple(sorted(set(convert_to_categories(categories))))
    known = set(categories)
    aliases = sorted((alias, category) for alias, category in column.spellings if category in known)
    return replace(column, levels=categories, spellings=tuple(aliases))


def count_distinct_values(
    executor: Executor, partitions: Sequence[Handle], get_column: Callable[[Any], ColumnData], n_rows: int
) -> int:
    """Count the distinct values of the column that `get_column` selects from each partition."""
    return count_distinct_keys(executor, partitions, partial(_hash_distinct_values, get_column), n_rows)


def count_distinct_keys(
    executor: Executor, partitions: Sequence[Handle], get_keys: Callable[[Any], np.ndarray], n_rows: int
) -> int:
    """The keys are shuffled into hash buckets, so that no call exceeds `executor.task_bytes`."""
    bucket_count = n_rows * BYTES_PER_COUNTED_VALUE // executor.task_bytes + 1
    buckets = executor.persist_items(partial(_split_into_buckets, get_keys, bucket_count), partitions)
    return sum(executor.map(_count_distinct_keys, [list(bucket) for bucket in zip(*buckets, strict=True)]))


def hash_labels(column: Column, array: np.ndarray) -> np.ndarray:
    """Return a 64-bit key for each value, which does not depend on the partition's category codes.

    Keys are unique for numbers; for strings, a collision is negligibly rare.
    """
    if column.is_categorical:
        return np.append(_hash_categories(column), MISSING_KEY)[array]
    keys = (array + np.float64(0)).view(np.uint64)  # The sum is float64, and -0.0 becomes 0.0.
    keys[np.isnan(array)] = MISSING_KEY
    return keys


def _hash_categories(column: Column) -> np.ndarray:
    if column.levels and type(column.levels[0]) is not str and max(map(abs, column.levels)) < 2**53:  # type: ignore[arg-type]
        return (np.array(column.levels, float) + 0.0).view(np.uint64)
    return _hash_values(np.array(list(map(str, column.levels)), object))


def _hash_distinct_values(get_column: Callable[[Any], ColumnData], partition: Any) -> np.ndarray:
    column, values = drop_unused_categories(*get_column(partition))
    return _hash_categories(column) if column.is_categorical else hash_labels(column, values)


def _split_into_buckets(
    get_keys: Callable[[Any], np.ndarray], bucket_count: int, partition: Any
) -> Iterator[np.ndarray]:
    keys = get_keys(partition)
    if bucket_count == 1:
        yield keys
        return
    bucket_indices = _hash_values(keys) % np.uint64(bucket_count)
    for index in range(bucket_count):
        yield keys[bucket_indices == index]


def _hash_values(values: np.ndarray) -> np.ndarray:
    from pandas.util import hash_array

    return hash_array(values, categorize=False)


def _count_distinct_keys(key_arrays: list[np.ndarray]) -> int:
    keys = np.concatenate(key_arrays)
    keys.sort()
    return int(np.count_nonzero(keys[1:] != keys[:-1])) + 1 if len(keys) else 0


def _make_type_mismatch_error(first: Column, second: Column) -> DataError:
    if first.kind is second.kind:
        return DataError(
            f"The ordered column {first.name!r} has different categories in different partitions. "
            "List all categories, in order, for every partition."
        )
    return DataError(
        f"Column {first.name!r} is a {first.kind} column in one partition, but a {second.kind} "
        "column in another. Convert it to one type."
    )
