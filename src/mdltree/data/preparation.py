"""The pipeline from raw partitions to a `Dataset`, for tables in memory, on disk and on a cluster.

1. Fit the weight quantizer over all partitions.
2. In each partition, convert the target and drop the rows with a missing target or a zero weight.
3. Merge the partitions' schemas, and validate the target.
4. Exclude identifier columns.
5. Recode each partition's categories to the merged schema.

A single partition already has the merged schema, so it is neither summarized by column nor recoded.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mdltree.data.alignment import align_array
from mdltree.data.column_summary import ColumnSummary, count_distinct_values, hash_labels
from mdltree.data.dataset import (
    Dataset,
    Partition,
    check_category_count,
    check_class_count,
    convert_to_classes,
    select_features,
)
from mdltree.data.identifiers import find_partitioned_identifiers
from mdltree.data.precision import reject_precision_loss
from mdltree.data.roles import RawPartition
from mdltree.data.schema import Column, ColumnType
from mdltree.data.table import ColumnData, Table, drop_unused_categories
from mdltree.data.units import record_scales
from mdltree.data.weights import WeightQuantizer, Weights, check_weight_mode, fit_weight_quantizer
from mdltree.errors import DataError
from mdltree.runtime.executors.base import Executor, Handle, MemoryExecutor


class PreparedRows(NamedTuple):
    """The valid rows of a table in memory, with every feature, in input order."""

    partition: Partition
    row_indices: np.ndarray  # The input row of each row of `partition`.
    missing_target_count: int
    group: ColumnData | None
    time: ColumnData | None


class _RowSummary(NamedTuple):
    """Totals over the valid rows of some partitions."""

    n_rows: int
    missing_target_count: int
    total_weight: int
    has_numeric_target: bool
    rounded_columns: frozenset[str]
    target_names: list[str]
    has_groups: bool
    columns: list[ColumnSummary]  # The features, then the targets. Empty for a single partition.

    def merge_with(self, other: _RowSummary) -> _RowSummary:
        return _RowSummary(
            self.n_rows + other.n_rows,
            self.missing_target_count + other.missing_target_count,
            self.total_weight + other.total_weight,
            self.has_numeric_target or other.has_numeric_target,
            self.rounded_columns | other.rounded_columns,
            self.target_names,
            self.has_groups,
            list(map(ColumnSummary.merge_with, self.columns, other.columns)),
        )


class _FilteredPartitions(NamedTuple):
    partitions: list[Handle]  # The non-empty partitions, each with its own categories.
    columns: tuple[Column, ...]
    targets: tuple[Column, ...]
    weight_scale: float
    summary: _RowSummary
    raw_partitions: list[Handle]  # The source of each of `partitions`.


def build_dataset(
    executor: Executor,
    raw_partitions: Sequence[Handle],
    *,
    is_classification: bool,
    weight_mode: str | None = None,
    use_identifiers: bool = False,
) -> Dataset:
    """Build a dataset from handles of `RawPartition`. `weight_mode` is None if they have no weights."""
    partitions, columns, targets, weight_scale, summary, sources = _filter_partitions(
        executor, raw_partitions, is_classification, weight_mode
    )
    identifiers = set()
    if not use_identifiers:
        identifiers = find_partitioned_identifiers(executor, partitions, columns, targets, summary.n_rows)
    reject_precision_loss(summary.rounded_columns - identifiers)
    features, columns = select_features(columns, identifiers)
    if len(raw_partitions) == 1:
        partitions = executor.persist(partial(_select_columns, [item.name for item in features]), partitions)
    else:
        for feature in features:
            check_category_count(feature)
        partitions = executor.persist(partial(_recode_partition, features, targets), partitions)
    return Dataset(
        executor,
        partitions,
        features,
        columns,
        targets,
        summary.n_rows,
        weight_scale,
        summary.missing_target_count,
        executor.persist(_hash_groups, sources) if summary.has_groups else None,
    )


def prepare_rows(raw: RawPartition, *, is_classification: bool, weight_mode: str = "auto") -> PreparedRows:
    """Run steps 1 to 3 on a table in memory, for callers that need the rows as well as a tree."""
    check_weight_mode(weight_mode)
    filtered = _filter_partitions(
        MemoryExecutor(1), [raw], is_classification, None if raw.weights is None else weight_mode
    )
    row_indices = np.flatnonzero(_find_valid_rows(raw))

    def select_valid_rows(data: ColumnData | None) -> ColumnData | None:
        return None if data is None else drop_unused_categories(data[0], data[1][row_indices])

    return PreparedRows(
        filtered.partitions[0],
        row_indices,
        filtered.summary.missing_target_count,
        select_valid_rows(raw.group),
        select_valid_rows(raw.time),
    )


def _filter_partitions(
    executor: Executor, raw_partitions: Sequence[Handle], is_classification: bool, weight_mode: str | None
) -> _FilteredPartitions:
    """Run steps 1 to 3."""
    executor.stage = "Summarizing columns"
    quantizer = WeightQuantizer()
    if weight_mode is not None:
        check_weight_mode(weight_mode)
        quantizer = fit_weight_quantizer(
            lambda function: executor.map(partial(_apply_to_weights, function), raw_partitions), weight_mode
        )
    is_partitioned = len(raw_partitions) > 1
    results = executor.persist_items(
        partial(_filter_partition, quantizer, is_classification, is_partitioned), raw_partitions
    )
    indices, summary = _merge_results(executor, results)
    partitions, sources = [results[index][0] for index in indices], [raw_partitions[i] for i in indices]
    if is_partitioned:
        columns, targets = _merge_schemas(executor, partitions, summary)
    else:
        columns, targets = next(executor.map(_get_schema, partitions))
    if is_classification:
        n_rows = max(summary.n_rows, summary.total_weight * quantizer.scale)
        check_class_count(targets[0], n_rows, summary.has_numeric_target)
    return _FilteredPartitions(partitions, columns, targets, quantizer.scale, summary, sources)


def _hash_groups(raw: RawPartition) -> np.ndarray:
    assert raw.group is not None
    return hash_labels(*raw.group)[_find_valid_rows(raw)]


def _apply_to_weights(function: Callable[[Any], Any], raw: RawPartition) -> Any:
    return function(raw.weights)


def _find_valid_rows(raw: RawPartition) -> np.ndarray:
    """Return a mask of the rows that have a target value and a positive weight."""
    has_target = ~raw.find_missing_targets()
    return has_target if raw.weights is None else has_target & (raw.weights > 0)


def _filter_partition(
    quantizer: WeightQuantizer, is_classification: bool, is_partitioned: bool, raw: RawPartition
) -> tuple[Partition, _RowSummary]:
    n_rows = raw.features.n_rows
    has_numeric_target = raw.target is not None and raw.target[0].kind is ColumnType.NUMBER
    if is_classification and raw.target is not None:
        raw = raw._replace(target=convert_to_classes(*raw.target))
    targets = raw.targets
    weights = Weights.make_uniform(n_rows) if raw.weights is None else quantizer.quantize_weights(raw.weights)
    partition = Partition(raw.features, targets, weights)
    is_valid = _find_valid_rows(raw)
    valid_rows: np.ndarray | slice = slice(None)
    missing_target_count = 0
    if not is_valid.all():
        valid_rows = np.flatnonzero(is_valid)
        partition = partition.take_rows(valid_rows)
        missing_target_count = int(np.count_nonzero(raw.find_missing_targets()))
    column_summaries = []
    if is_partitioned:
        # From the unfiltered columns, which still have the aliases of the dropped rows.
        column_summaries = [
            ColumnSummary.from_column(column, array[valid_rows])
            for table in (raw.features, targets)
            for column, array in zip(table.columns, table.arrays, strict=True)
        ]
    else:
        partition = partition._replace(
            features=record_scales(partition.features), targets=record_scales(partition.targets)
        )
    n_rows = partition.features.n_rows
    return partition, _RowSummary(
        n_rows,
        missing_target_count,
        n_rows if raw.weights is None else int(partition.weights.integers.sum()),
        has_numeric_target,
        raw.rounded_columns,
        targets.column_names,
        raw.group is not None,
        column_summaries,
    )


def _merge_results(executor: Executor, results: list[list[Handle]]) -> tuple[list[int], _RowSummary]:
    """Return the indices of the non-empty partitions, and the merged summary of all partitions."""
    indices, total = [], None
    summaries = executor.map(_fetch_value, [summary for _, summary in results])
    for index, summary in enumerate(summaries):
        total = summary if total is None else total.merge_with(summary)
        if summary.n_rows:
            indices.append(index)
    if total is None or not (total.n_rows or total.missing_target_count):
        raise DataError("The table has no rows to fit.")
    if not total.n_rows:
        names = " and ".join(repr(name) for name in total.target_names if name)
        raise DataError(f"No row has a value for the target {names}, so there are no rows to fit.")
    return indices, total


def _fetch_value[T](value: T) -> T:
    return value


def _get_schema(partition: Partition) -> tuple[tuple[Column, ...], tuple[Column, ...]]:
    return partition.features.columns, partition.targets.columns


def _merge_schemas(
    executor: Executor, partitions: Sequence[Handle], summary: _RowSummary
) -> tuple[tuple[Column, ...], tuple[Column, ...]]:
    """Return the feature columns and the target columns of the whole dataset."""
    columns = tuple(
        column_summary.build_column(
            partial(count_distinct_values, executor, partitions, partial(_get_column, index), summary.n_rows)
        )
        for index, column_summary in enumerate(summary.columns)
    )
    n_features = len(columns) - len(summary.target_names)
    return columns[:n_features], columns[n_features:]


def _get_column(index: int, partition: Partition) -> ColumnData:
    """`index` counts the features, and then the targets."""
    features, targets, _ = partition
    return (features.columns + targets.columns)[index], (features.arrays + targets.arrays)[index]


def _select_columns(feature_names: Sequence[str], partition: Partition) -> Partition:
    return Partition(partition.features.select_columns(feature_names), partition.targets, partition.weights)


def _recode_partition(
    features: Sequence[Column], targets: Sequence[Column], partition: Partition
) -> Partition:
    return Partition(
        _recode_table(features, partition.features),
        _recode_table(targets, partition.targets),
        partition.weights,
    )


def _recode_table(columns: Sequence[Column], table: Table) -> Table:
    arrays = (align_array(column, *drop_unused_categories(*table[column.name])) for column in columns)
    return Table(
        tuple(Column(column.name, column.kind, unit=column.unit) for column in columns),
        tuple(map(np.ascontiguousarray, arrays)),
        table.n_rows,
    )
