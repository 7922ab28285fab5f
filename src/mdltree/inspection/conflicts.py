"""Label consistency (ID3's "adequacy"): find rows with equal features and different classes.

A *conflict* is a maximal group of such rows. They reach the same leaf of any tree, so all but those of
the group's majority class are training errors.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, islice
from operator import itemgetter
from typing import Any

import numpy as np

from mdltree.data.dataset import Partition
from mdltree.data.schema import Column
from mdltree.data.table import ColumnData, Table, hash_values
from mdltree.inspection.training_rows import prepare_classification_rows
from mdltree.model.formatting import format_count, format_name, format_percent, format_quantity

_HASH_SAMPLE_SIZE = 2048
_MIN_DISTINCT_FRACTION = 0.995  # Of sampled hashes, for a sort to eliminate enough rows to be worthwhile.
_MAX_LISTED_CONFLICTS = 10
_MAX_LISTED_ROWS = 8


@dataclass(frozen=True, eq=False)
class LabelConsistency:
    """The conflicts of a table. Print it, or use `rows` or `records()`."""

    target: Column
    rows: np.ndarray  # Zero-based indices of all conflicting rows, sorted by conflict and then by index.
    conflicts: np.ndarray  # For each of `rows`: its conflict, numbered from 1 in order of first row.
    labels: np.ndarray  # For each of `rows`: its class index.
    n_rows: float  # This count and the following ones are weighted.
    n_conflicting: float
    n_errors: float  # The minimum number of training errors of any tree.

    @property
    def is_adequate(self) -> bool:
        return not len(self.rows)

    @property
    def n_conflicts(self) -> int:
        return int(self.conflicts.max(initial=0))

    @property
    def error_floor(self) -> float:
        """The minimum training error rate of any tree."""
        return self.n_errors / self.n_rows

    def records(self) -> list[dict[str, Any]]:
        members = zip(self.conflicts.tolist(), self.rows.tolist(), self.labels.tolist(), strict=True)
        return [
            {"conflict": conflict, "row": row, "class": self.target.levels[label]}
            for conflict, row, label in members
        ]

    def __repr__(self) -> str:
        return "\n".join([format_conflicts(self), *_format_conflict_rows(self)])


def adequacy(
    data: Any, target: Any, *, ignore: Collection[str] = (), sample_weight: Any = None, weights: str = "auto"
) -> LabelConsistency:
    """Find the rows of `data` that are equal in every feature outside `ignore`, and differ in class."""
    partition, row_indices = prepare_classification_rows(data, target, sample_weight, weights)
    consistency = find_conflicts(partition, [ignore] if isinstance(ignore, str) else ignore)
    return replace(consistency, rows=row_indices[consistency.rows])


def find_conflicts(partition: Partition, ignore: Collection[str] = ()) -> LabelConsistency:
    """Row indices refer to `partition`. Pass the columns that a tree excluded as `ignore`."""
    target, labels = partition.targets.columns[0], partition.targets.arrays[0]
    weights, weight_scale = partition.weights
    rows, first_rows = _find_conflicting_rows(partition.features.drop_columns(ignore), labels)
    order = np.lexsort((rows, first_rows))
    rows = rows[order]
    conflicts = np.cumsum(np.diff(first_rows[order], prepend=-1) > 0)

    n_classes = len(target.levels)
    conflict_classes, indices = np.unique(conflicts * n_classes + labels[rows], return_inverse=True)
    majority_weights = np.zeros(conflicts.max(initial=0) + 1)
    np.maximum.at(majority_weights, conflict_classes // n_classes, np.bincount(indices, weights[rows]))
    conflicting_weight = int(weights[rows].sum())
    return LabelConsistency(
        target,
        rows,
        conflicts,
        labels[rows],
        n_rows=int(weights.sum()) * weight_scale,
        n_conflicting=conflicting_weight * weight_scale,
        n_errors=(conflicting_weight - int(majority_weights.sum())) * weight_scale,
    )


def _find_conflicting_rows(features: Table, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the conflicting rows, and for each the first row of its conflict. Hashes only preselect."""
    rows, hashes = _find_hash_collisions(features, labels)
    first_equal_rows = np.arange(len(labels))
    unverified = rows
    while len(unverified):  # Rows that differ from the first row with their hash are regrouped.
        order, starts = _group_hashes(hashes)
        first_rows = np.empty_like(unverified)
        first_rows[order] = np.repeat(unverified[order[starts]], np.diff(starts, append=len(order)))
        first_equal_rows[unverified] = first_rows
        differs = np.zeros(len(unverified), bool)
        for array in features.arrays:
            values, first_values = array[unverified], array[first_rows]
            both_nan = (values != values) & (first_values != first_values)
            differs |= (values != first_values) & ~both_nan
        unverified, hashes = unverified[differs], hashes[differs]

    disagreeing_rows = rows[labels[rows] != labels[first_equal_rows[rows]]]
    starts_conflict = np.zeros(len(labels), bool)
    starts_conflict[first_equal_rows[disagreeing_rows]] = True
    rows = rows[starts_conflict[first_equal_rows[rows]]]
    return rows, first_equal_rows[rows]


def _find_hash_collisions(features: Table, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows that share their hash with a row of another class, and their hashes.

    Columns are hashed in batches, and rows without a collision are eliminated between batches.
    """
    rows, hashes = np.arange(len(labels)), np.zeros(len(labels), np.uint64)
    for batch, is_last_batch in _iter_column_batches(list(features.iter_columns())):
        for column, array in batch:
            hashes += hash_values(column, array if len(rows) == len(array) else array[rows])
        if not is_last_batch and _has_many_duplicates(hashes):
            continue
        order, starts = _group_hashes(hashes)
        sizes = np.diff(starts, append=len(order))
        order, sizes = order[np.repeat(sizes > 1, sizes)], sizes[sizes > 1]
        if not len(order):
            return rows[:0], hashes[:0]
        group_labels, starts = labels[rows[order]], np.cumsum(sizes) - sizes
        is_impure = np.minimum.reduceat(group_labels, starts) < np.maximum.reduceat(group_labels, starts)
        retained = np.sort(order[np.repeat(is_impure, sizes)])
        rows, hashes = rows[retained], hashes[retained]
    return rows, hashes


def _has_many_duplicates(hashes: np.ndarray) -> bool:
    """Estimate from a sample whether a large array of `hashes` has too many duplicates to sort yet."""
    if len(hashes) < 2 * _HASH_SAMPLE_SIZE:
        return False
    sample = hashes[:: len(hashes) // _HASH_SAMPLE_SIZE]
    return len(np.unique(sample)) <= _MIN_DISTINCT_FRACTION * len(sample)


def _iter_column_batches(columns: Sequence[ColumnData]) -> Iterator[tuple[Sequence[ColumnData], bool]]:
    """Yield batches that end after 1, 2, 4, ... columns, and whether each is the last."""
    start, stop = 0, 1
    while stop < len(columns):
        yield columns[start:stop], False
        start, stop = stop, 2 * stop
    yield columns[start:], True


def _group_hashes(hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices in order of their hashes' high bits, and the start of each run of equal ones.

    The index is packed into the low bits, because sort is much faster than argsort.
    """
    index_bits = np.uint64(len(hashes).bit_length())
    keys = (hashes >> index_bits << index_bits) | np.arange(len(hashes), dtype=np.uint64)
    keys.sort()
    index_mask = ~(~np.uint64(0) << index_bits)
    order = (keys & index_mask).view(np.int64)
    keys >>= index_bits
    return order, np.flatnonzero(np.concatenate([[len(keys) > 0], keys[1:] != keys[:-1]]))


def format_conflicts(consistency: LabelConsistency) -> str:
    """Return the summary, without the list of rows."""
    if consistency.is_adequate:
        return "No rows have equal features and different classes (the features are adequate)."
    return (
        f"{format_quantity(consistency.n_conflicting, 'row')}, in "
        f"{format_quantity(consistency.n_conflicts, 'group')}, have equal features and different classes "
        "(the features are inadequate).\n"
        f"Any tree misclassifies at least {format_count(consistency.n_errors)} of the "
        f"{format_count(consistency.n_rows)} training rows ({format_percent(consistency.error_floor)})."
    )


def _format_conflict_rows(consistency: LabelConsistency) -> list[str]:
    """Return a line for each of the first conflicts, with its row indices and classes."""
    lines = []
    members = zip(consistency.conflicts, consistency.rows, consistency.labels, strict=True)
    for _, group in islice(groupby(members, itemgetter(0)), _MAX_LISTED_CONFLICTS):
        rows = [f"{row} ({format_name(consistency.target.levels[label])})" for _, row, label in group]
        line = f"  rows {', '.join(rows[:_MAX_LISTED_ROWS])}"
        if len(rows) > _MAX_LISTED_ROWS:
            line += f" and {len(rows) - _MAX_LISTED_ROWS:,} more"
        lines.append(line)
    if consistency.n_conflicts > _MAX_LISTED_CONFLICTS:
        lines.append(
            f"  and {format_quantity(consistency.n_conflicts - _MAX_LISTED_CONFLICTS, 'more group')}"
        )
    return lines
