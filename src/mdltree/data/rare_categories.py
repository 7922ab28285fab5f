"""Pool the categories that have too few rows to support a decision, so that no split can memorize them.

Their rows get the code of an unseen category, and their text leaves the schema: it may be an id or a message.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import log2

import numpy as np

from mdltree.data.dataset import Dataset, Partition, check_category_count
from mdltree.data.identifiers import MIN_ROWS
from mdltree.data.schema import Column, ColumnType
from mdltree.data.table import UNSEEN, remap_codes

MIN_CATEGORY_ROWS = 2.5  # Between two and three, because effective row counts are not integers.
# Fewer rare categories are ordinary codes that happen to be infrequent.
MIN_RARE_COUNT, MIN_RARE_FRACTION = 3, 0.05
HEAD_ROWS = 4096


def pool_rare_categories(dataset: Dataset, exempt_names: Collection[str] = ()) -> Dataset:
    for feature in dataset.features:  # Partitions cannot list more categories, so the limit precedes pooling.
        check_category_count(feature)
    indices = [
        index
        for index, column in enumerate(dataset.features)
        if column.kind is ColumnType.CATEGORY
        and len(column.levels) >= MIN_RARE_COUNT
        and column.name not in exempt_names
    ]
    if not indices or dataset.n_rows < MIN_ROWS:
        return dataset
    sizes = {index: len(dataset.features[index].levels) for index in indices}
    row_counts = dataset.map_reduce(partial(_count_rows, sizes), _add_counts)
    pooled, new_codes = {}, {}
    for index, counts in zip(indices, row_counts, strict=True):
        if (is_kept := select_categories(counts * dataset.weight_scale)) is not None:
            column = dataset.features[index]
            pooled[column.name] = _keep_categories(column, is_kept)
            new_codes[index] = np.where(is_kept, is_kept.cumsum() - 1, UNSEEN)
    if not pooled:
        return dataset
    features, columns = (
        tuple(pooled.get(column.name, column) for column in schema)
        for schema in (dataset.features, dataset.columns)
    )
    # Only a table in memory lists its categories in its partition.
    recode = partial(_recode_partition, new_codes, features if dataset.is_in_memory else None)
    partitions = dataset.executor.persist(recode, dataset.partitions)
    return replace(dataset, partitions=partitions, features=features, columns=columns)


def _count_rows(category_counts: Mapping[int, int], partition: Partition) -> list[np.ndarray]:
    """Return each category's weight, or a lower bound if that already shows that none is rare."""
    weights, scale = partition.weights
    head_weights, results = weights[:HEAD_ROWS].astype(np.float64), []
    for index, n_categories in category_counts.items():
        codes = partition.features.arrays[index]
        for row_weights in (head_weights, weights):
            shifted = np.subtract(codes[: len(row_weights)], UNSEEN, dtype=np.intp)
            counts = np.bincount(shifted, row_weights, n_categories - UNSEEN)[-UNSEEN:]
            if len(row_weights) == len(codes) or counts.min() * scale >= MIN_CATEGORY_ROWS:
                break
        results.append(counts)
    return results


def _add_counts(first: list[np.ndarray], second: list[np.ndarray]) -> list[np.ndarray]:
    return list(map(np.add, first, second))


def select_categories(row_counts: np.ndarray) -> np.ndarray | None:
    """Return the mask of the categories to keep, or None to pool none."""
    n_categories, n_rare = len(row_counts), np.count_nonzero(row_counts < MIN_CATEGORY_ROWS)
    if n_rare < max(MIN_RARE_COUNT, MIN_RARE_FRACTION * n_categories):
        return None
    # Where most categories are rare, the column resembles an identifier. A category then needs a row for each
    # bit that it takes to single it out.
    is_mostly_rare = 2 * n_rare > n_categories
    return row_counts >= max(MIN_CATEGORY_ROWS, log2(n_categories) if is_mostly_rare else 0)


def _keep_categories(column: Column, is_kept: np.ndarray) -> Column:
    levels = tuple(level for level, kept in zip(column.levels, is_kept.tolist(), strict=True) if kept)
    spellings = tuple(pair for pair in column.spellings if is_kept[column.category_indices[pair[1]]])
    return replace(column, levels=levels, spellings=spellings, pooled_count=len(column.levels) - len(levels))


def _recode_partition(
    new_codes: Mapping[int, np.ndarray], columns: Sequence[Column] | None, partition: Partition
) -> Partition:
    table = partition.features
    arrays = tuple(
        remap_codes(array, new_codes[index]) if index in new_codes else array
        for index, array in enumerate(table.arrays)
    )
    return partition._replace(features=replace(table, columns=tuple(columns or table.columns), arrays=arrays))
