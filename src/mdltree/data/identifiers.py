"""Detection of identifier columns. A split on one could only memorize rows, or leak their order.

The rules hold for subsets of a table and for copies of its rows, so a fold excludes the same columns.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from mdltree.data.column_summary import count_distinct_keys, count_distinct_values, hash_labels
from mdltree.data.schema import MAX_CATEGORIES, Column, ColumnType
from mdltree.data.table import ColumnData, Table, is_missing
from mdltree.data.weights import Weights
from mdltree.runtime.executors.base import Executor, Handle, MemoryExecutor

MIN_ROWS = 20  # Fewer values are often all distinct by chance.
MIN_ROW_NUMBER_DENSITY = 0.1  # The fraction of a range of row numbers that a subset of the rows still has.
_HEAD_ROWS = 2048
# The names that pandas, Arrow, R and our readers give to a row index that was saved without one.
_UNNAMED_INDEX = re.compile(r"|column 1|Unnamed: 0(?:\.\d+)*|__index_level_0__|level_0|\.\.\.1")
_IDENTIFIER_NAME = re.compile(
    r"(?:^|[\W_])(?:id|uid|idx|key|rownum|rowid|rownames?)$|^id[\W_]|^#$"
    r"|^(?:(?:row|line|record|obs|observation|case|sample|subject|serial|seq|sequence|sl?|sr|customer|client"
    r"|patient|account|order|invoice|ticket)[\W_]*)?(?:no|nr|num|number|index)\.?$"
    r"|^(?:row|record|obs|observation|case|sample|subject|serial|seq|customer|patient)$",
    re.IGNORECASE,
)
_COUNTER_NAMES = {"n", "N", "i"}  # Identifiers only if their values are nearly consecutive.
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])")
_POSITIONAL_NAME = re.compile(r"x\d+")

type _Rows = tuple[Table, Table, Weights]  # The features, targets and weights of a partition.


class _CandidateStatistics(NamedTuple):
    """Statistics of the columns that may be identifiers, by name."""

    has_frequency_weights: bool
    value_counts: dict[str, int]  # Non-missing values of categorical columns.
    integer_ranges: dict[str, tuple[float, float]]  # Minimum and maximum of integer columns.

    def merge_with(self, other: _CandidateStatistics) -> _CandidateStatistics:
        return _CandidateStatistics(
            self.has_frequency_weights or other.has_frequency_weights,
            {name: count + other.value_counts[name] for name, count in self.value_counts.items()},
            {
                name: (min(low, other.integer_ranges[name][0]), max(high, other.integer_ranges[name][1]))
                for name, (low, high) in self.integer_ranges.items()
                if name in other.integer_ranges
            },
        )


def has_identifier_name(name: str) -> bool:
    return bool(
        _UNNAMED_INDEX.fullmatch(name) or _IDENTIFIER_NAME.search(_CAMEL_CASE_BOUNDARY.sub(" ", name))
    )


def exclude_column(column: Column, reason: str = "identifier") -> Column:
    """Mark a column as excluded. Its categories are removed, because they may be personal data."""
    return replace(column, levels=(), spellings=(), left_out=reason)


def find_identifiers(table: Table, weights: Weights, targets: Table | None = None) -> set[str]:
    """Return the names of the identifier columns of a table in memory."""
    targets = targets or Table((), (), table.n_rows)
    partitions = [(table, targets, weights)]
    return find_partitioned_identifiers(
        MemoryExecutor(1), partitions, table.columns, targets.columns, table.n_rows
    )


def find_partitioned_identifiers(
    executor: Executor,
    partitions: Sequence[Handle],
    columns: Sequence[Column],
    targets: Sequence[Column],
    n_rows: int,
) -> set[str]:
    """Return the names of the identifier columns. `columns` and `targets` are the merged schema.

    An identifier has a different value in every distinct row. It is categorical, or it holds integers and
    is named like "Id", is an unnamed index, or is the first column of a file without a header. Integers
    under any other name, such as "day", are a feature.
    """
    if n_rows < MIN_ROWS:
        return set()
    category_counts = {
        column.name: len(column.levels)
        for column in columns
        if column.kind is ColumnType.CATEGORY and len(column.levels) >= MIN_ROWS
    }
    # The target of an array is named "y". An array has no row numbers, so its first column is a feature.
    is_headerless_file = any(_POSITIONAL_NAME.fullmatch(target.name) for target in targets)
    counter_names = {*_COUNTER_NAMES, "x0"} if is_headerless_file and len(columns) > 1 else _COUNTER_NAMES
    numeric_names = [
        column.name
        for column in columns
        if column.kind is ColumnType.NUMBER
        and (column.name in counter_names or has_identifier_name(column.name))
    ]
    if not category_counts and not numeric_names:
        return set()
    mapper = partial(_compute_candidate_statistics, list(category_counts), numeric_names)
    statistics = reduce(_CandidateStatistics.merge_with, executor.map(mapper, partitions))

    identifiers, distinct_counts = set(), dict(category_counts)
    for name, value_count in statistics.value_counts.items():
        if category_counts[name] > MAX_CATEGORIES and 2 * category_counts[name] > value_count:
            identifiers.add(name)
    for name, (low, high) in statistics.integer_ranges.items():
        count = count_distinct_values(executor, partitions, partial(_get_feature, name), n_rows)
        is_row_number = low >= 0 and count >= MIN_ROW_NUMBER_DENSITY * (high - low)
        if count >= MIN_ROWS and _UNNAMED_INDEX.fullmatch(name):  # A concatenated index has repeats.
            identifiers.add(name)
        elif count >= MIN_ROWS and (name not in counter_names or is_row_number):
            distinct_counts[name] = count
    if not statistics.has_frequency_weights:
        identifiers.update(
            name
            for name, count in distinct_counts.items()
            if count >= statistics.value_counts.get(name, n_rows)
        )
    other_names = [column.name for column in columns if column.name not in identifiers]
    candidates = {name: count for name, count in distinct_counts.items() if name not in identifiers}
    return identifiers | _find_copied_identifiers(executor, partitions, candidates, other_names, n_rows)


def _find_copied_identifiers(
    executor: Executor,
    partitions: Sequence[Handle],
    distinct_counts: dict[str, int],
    feature_names: list[str],
    n_rows: int,
) -> set[str]:
    """Return the columns of `distinct_counts` whose values repeat only in duplicates of a row."""
    if not distinct_counts or len(feature_names) == 1:
        return set()
    mapper = partial(_screen_candidates, list(distinct_counts), feature_names)
    candidates = set.intersection(*executor.map(mapper, partitions))
    if not candidates:
        return set()

    def count_distinct_rows(names: list[str]) -> int:
        return count_distinct_keys(executor, partitions, partial(_hash_rows, names), n_rows)

    row_count = count_distinct_rows(feature_names)
    candidates = {name for name in candidates if distinct_counts[name] == row_count}
    unnamed = {name for name in candidates if not has_identifier_name(name)}
    # A category that alone determines the target, such as a state, also passes. Unlike an identifier, it
    # is all that tells the rows apart.
    if (
        unnamed
        and 2 * count_distinct_rows([name for name in feature_names if name not in candidates]) < row_count
    ):
        return candidates - unnamed
    return candidates


def _compute_candidate_statistics(
    categorical_names: Sequence[str], numeric_names: Sequence[str], rows: _Rows
) -> _CandidateStatistics:
    table, _, weights = rows
    return _CandidateStatistics(
        weights.scale == 1 and weights.integers.max(initial=0) > 1,
        {
            name: table.n_rows - int(np.count_nonzero(is_missing(table[name][1])))
            for name in categorical_names
        },
        {
            name: (float(array.min()), float(array.max()))
            for name in numeric_names
            # A partition in which every value is missing may have another type.
            if (array := table[name][1]).dtype.kind == "f" and (array == np.rint(array)).all()
        },
    )


def _screen_candidates(names: Collection[str], feature_names: Sequence[str], rows: _Rows) -> set[str]:
    """Reject most columns by their first rows, without a pass over the rest."""
    arrays = [*rows[0].select_columns(feature_names).arrays, *rows[1].arrays]
    return {name for name in names if _repeats_only_in_duplicates(rows[0][name][1][:_HEAD_ROWS], arrays)}


def _repeats_only_in_duplicates(values: np.ndarray, arrays: Sequence[np.ndarray]) -> bool:
    _, first_rows, indices = np.unique(values, return_index=True, return_inverse=True)
    originals = first_rows[indices]
    return all(np.array_equal(array[originals], array[: len(values)], equal_nan=True) for array in arrays)


def _hash_rows(feature_names: Sequence[str], rows: _Rows) -> np.ndarray:
    hashes = np.zeros(rows[0].n_rows, np.uint64)
    for column, array in (*rows[0].select_columns(feature_names).iter_columns(), *rows[1].iter_columns()):
        hashes = (hashes ^ (hashes >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15) + hash_labels(
            column, array
        )
    return hashes


def _get_feature(name: str, rows: _Rows) -> ColumnData:
    return rows[0][name]
