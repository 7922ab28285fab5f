"""A training dataset: features, targets and weights in one or more partitions."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from mdltree.data.column_summary import hash_labels
from mdltree.data.identifiers import exclude_column, find_identifiers
from mdltree.data.schema import MAX_CATEGORIES, MAX_CLASSES, Column, ColumnType
from mdltree.data.table import ColumnData, Table, build_category_column, drop_unused_categories
from mdltree.data.values import convert_to_category
from mdltree.data.weights import Weights
from mdltree.errors import DataError
from mdltree.runtime.executors.base import Executor, Handle, MemoryExecutor
from mdltree.runtime.threads import ThreadPool

# A target with more distinct values per row than this is not a class label.
DISTINCT_FRACTION = 0.9
MIN_ROWS_FOR_CLASS_CHECK = 100


class Partition(NamedTuple):
    """Rows in memory. In a dataset, every row has a target value and a positive weight."""

    features: Table
    targets: Table
    weights: Weights

    @classmethod
    def concatenate_rows(cls, partitions: Sequence[Partition]) -> Partition:
        """Concatenate partitions of one dataset."""
        features, targets, weights = zip(*partitions, strict=True)
        integers = np.concatenate([item.integers for item in weights])
        return cls(
            Table.concatenate_rows(features),
            Table.concatenate_rows(targets),
            Weights(integers, weights[0].scale),
        )

    def take_rows(self, rows: np.ndarray | slice, drop_unused: bool = True) -> Partition:
        """Select rows by indices, mask or slice. `drop_unused` removes the categories that they lack."""
        return Partition(
            self.features.take_rows(rows, drop_unused),
            self.targets.take_rows(rows, drop_unused),
            Weights(self.weights.integers[rows], self.weights.scale),
        )


@dataclass(frozen=True)
class Dataset:
    """Partitions with a common schema. A table in memory is one partition on a `MemoryExecutor`.

    Category codes index the categories of `features` and `targets`. If there are several partitions, their
    own columns list no categories, which would otherwise be serialized with each of them.
    """

    executor: Executor
    partitions: Sequence[Handle]  # Each is a `Partition`.
    features: tuple[Column, ...]  # The candidates for splits, in the order of `Partition.features`.
    columns: tuple[Column, ...]  # Every input column, in input order. Identifiers are marked `left_out`.
    targets: tuple[Column, ...]
    n_rows: int
    weight_scale: float = 1.0
    missing_target_count: int = 0  # The input rows that were dropped for a missing target.
    groups: Sequence[Handle] | None = None  # For each partition, the `hash_labels` of each row's group.
    design_effect: float = 1.0  # The rows per independent observation. `weight_scale` is divided by it.
    is_resample: bool = False  # A fold or a sample, which may lack the rows that forced splits need.

    @classmethod
    def from_partition(
        cls,
        partition: Partition,
        n_jobs: int | None = None,
        use_identifiers: bool = True,
        group: ColumnData | None = None,
    ) -> Dataset:
        """Wrap rows that are prepared already, such as a cross-validation fold. No array is copied."""
        table, targets, weights = partition
        identifiers = set() if use_identifiers else find_identifiers(table, weights, targets)
        features, columns = select_features(table.columns, identifiers)
        partition = Partition(table.select_columns(column.name for column in features), targets, weights)
        return cls(
            MemoryExecutor(n_jobs),
            [partition],
            features,
            columns,
            targets.columns,
            table.n_rows,
            weights.scale,
            groups=group and [hash_labels(*group)],
        )

    @property
    def is_in_memory(self) -> bool:
        return isinstance(self.executor, MemoryExecutor) and len(self.partitions) == 1

    def split_for_threads(self) -> Dataset:
        """Split a large table in memory into one partition per thread. The arrays are views, not copies."""
        if not self.is_in_memory:
            return self
        row_ranges = ThreadPool(self.executor.thread_count).split_range(self.n_rows, self.n_rows)
        if len(row_ranges) == 1:
            return self
        partition = self.partitions[0]
        slices = [partition.take_rows(slice(start, stop), drop_unused=False) for start, stop in row_ranges]
        return replace(self, partitions=slices, groups=None)

    def map_reduce[T](self, mapper: Callable[[Partition], T], reducer: Callable[[T, T], T]) -> T:
        """Apply `mapper` to each partition, and combine the results in partition order."""
        return reduce(reducer, self.executor.map(mapper, self.partitions))

    def get_partition(self) -> Partition:
        """Return the rows of a dataset in memory, with the features in input order."""
        if not self.is_in_memory:
            raise DataError("This method requires the whole table in memory, but the table is partitioned.")
        table, targets, weights = self.partitions[0]
        names = (column.name for column in self.columns if column.name in table)
        return Partition(table.select_columns(names), targets, weights)


def select_features(
    columns: Sequence[Column], identifiers: Collection[str]
) -> tuple[tuple[Column, ...], tuple[Column, ...]]:
    """Return `Dataset.features` and `Dataset.columns`.

    The first feature wins a tie between splits. Sorting by name makes that independent of the input order.
    """
    features = sorted(
        (column for column in columns if column.name not in identifiers), key=lambda column: column.name
    )
    marked = (exclude_column(column) if column.name in identifiers else column for column in columns)
    return tuple(features), tuple(marked)


def convert_to_classes(column: Column, array: np.ndarray) -> ColumnData:
    """Convert a target of any type to an unordered categorical column, whose classes are sorted."""
    if not column.is_categorical:
        return convert_to_category(column, array)  # It lists only the values that occur.
    if column.kind is ColumnType.ORDERED:
        unordered, array = build_category_column(column.name, array, column.levels)
        column = replace(column, kind=unordered.kind, levels=unordered.levels)
    return drop_unused_categories(column, array)


def convert_to_numeric_target(column: Column, array: np.ndarray) -> ColumnData:
    """As in scikit-learn, categories that are all numbers, numeric strings or booleans are numbers."""
    if not column.is_categorical:
        return column, array
    try:
        value_by_code = np.array([*map(float, column.levels), np.nan])
    except ValueError:
        return column, array  # The caller rejects it, with a hint to use classification.
    return Column(column.name, ColumnType.NUMBER), value_by_code[array]


def check_class_count(target: Column, n_rows: float, is_numeric: bool) -> None:
    """Reject a target with too many classes. `is_numeric` tells whether its input values were numbers."""
    class_count = len(target.levels)
    hint = (
        "To predict a number, use regression: MDLTreeRegressor, or mdltree fit --task regression."
        if is_numeric
        else "Choose another target, or group its values."
    )
    if n_rows >= MIN_ROWS_FOR_CLASS_CHECK and class_count > DISTINCT_FRACTION * n_rows:
        raise DataError(
            f"The target {target.name!r} has a different value on nearly every row "
            f"({class_count:,} in {n_rows:,.0f}), so it is not a class label. {hint}"
        )
    if class_count > MAX_CLASSES:
        raise DataError(
            f"The target {target.name!r} has {class_count:,} classes; the limit is {MAX_CLASSES:,}. {hint}"
        )


def check_category_count(feature: Column) -> None:
    if len(feature.levels) > MAX_CATEGORIES:
        raise DataError(
            f"Column {feature.name!r} has {len(feature.levels):,} categories; "
            f"the limit is {MAX_CATEGORIES:,}. Group its rare categories, or exclude it (--ignore)."
        )
