"""Find the best split of each feature at a node.

The published methods consider every distinct value, so they scan presorted features, not histograms.
A feature is an array of *entries*, rank * 2^32 + row index, in ascending order of value. A node is one
index range, the same in the entries of every feature.
"""

import math
from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from mdltree.data.dataset import Partition
from mdltree.data.schema import Column
from mdltree.data.table import MISSING, Table, is_missing
from mdltree.model.conditions import Above, AtMost, Condition, IsMissing, IsPresent, OneOf
from mdltree.model.thresholds import choose_threshold
from mdltree.multiway.leaf_code import LeafCode, compute_leaf_bits, get_count_term
from mdltree.runtime.jit import entry_jit, inline_jit
from mdltree.runtime.threads import ThreadPool

MISSING_RANK = 2**31 - 1  # Missing values sort last.
TIE_TOLERANCE = 1e-12  # In bits per row: code lengths that are closer differ only by rounding.

# The fields that determine a split's conditions, in the order of Splitter.build_conditions' parameters.
SPLIT_FIELDS = [
    ("n_branches", np.int32),  # 0 if the feature is constant at the node.
    ("n_values", np.int32),  # Distinct non-missing values; 0 for a categorical feature.
    ("lower_row", np.int32),  # The rows whose values are adjacent to the threshold.
    ("upper_row", np.int32),
]
SPLIT_FIELD_NAMES = [name for name, _ in SPLIT_FIELDS]
CANDIDATE_DTYPE = np.dtype(
    [
        *SPLIT_FIELDS,
        ("n_left", np.int64),  # Entries at or below the threshold.
        ("data_bits", np.float64),  # Code length of the labels, with a leaf on each branch.
        ("branch_size_terms", np.float64),  # Sum of count_term(rows) over the branches, for the gain ratio.
    ],
    align=True,
)


class SortedRows(NamedTuple):
    entries: np.ndarray  # One array for each feature, then one of plain row indices.
    branch_counts: np.ndarray  # By feature: the branches of a categorical split, or 0 for a numeric feature.
    labels: np.ndarray  # By row.
    weights: np.ndarray  # By row.


class Workspace(NamedTuple):
    """The scratch buffers of one thread."""

    candidates: np.ndarray  # By feature.
    node_counts: np.ndarray  # By class.
    classes: np.ndarray  # Starts with the classes that occur at the node.
    left_counts: np.ndarray  # By class; all zero between features.
    right_counts: np.ndarray


class Splitter:
    """The presorted features of a partition, or of a subset of its rows.

    Features are sorted by name, so that the input column order cannot break a tie.
    """

    def __init__(
        self, partition: Partition, thread_pool: ThreadPool, rows: np.ndarray | slice = slice(None)
    ) -> None:
        self.features = sorted(partition.features.columns, key=attrgetter("name"))
        self.n_classes = len(partition.targets.columns[0].levels)
        self._arrays = [partition.features[feature.name][1][rows] for feature in self.features]
        self._condition_cache: dict[object, tuple[Condition, ...]] = {}  # Equal splits share conditions.

        labels = partition.targets.arrays[0][rows].astype(np.uint32)
        entries = np.empty((len(self.features) + 1, len(labels)), np.int64)
        entries[-1] = np.arange(len(labels))
        thread_pool.map(
            lambda index: _sort_feature(self._arrays[index], entries[index]),
            range(len(self.features)),
            entries.size,
        )
        branch_counts = np.array([count_category_branches(feature) for feature in self.features], np.int64)
        weights = partition.weights.integers[rows].astype(np.int64)
        self.sorted_rows = SortedRows(entries, branch_counts, labels, weights)

    def create_workspace(self) -> Workspace:
        node_counts, left_counts, right_counts = np.zeros((3, self.n_classes), np.int64)
        candidates = np.zeros(len(self.features), CANDIDATE_DTYPE)
        classes = np.zeros(self.n_classes, np.uint32)
        return Workspace(candidates, node_counts, classes, left_counts, right_counts)

    def find_root_candidates(self, code: LeafCode, on_grid: bool) -> np.ndarray:
        """Return each feature's best split of all rows. Invalid after growth, which reorders the entries."""
        workspace, n_rows = self.create_workspace(), len(self.sorted_rows.labels)
        n_node_classes = count_node_classes(self.sorted_rows, 0, n_rows, workspace)
        find_candidates(self.sorted_rows, 0, n_rows, code, on_grid, n_node_classes, workspace)
        return workspace.candidates

    def build_conditions(
        self, feature_index: int, n_branches: int, n_values: int, lower_row: int, upper_row: int
    ) -> tuple[Condition, ...]:
        """Return the branch conditions of a split, given its SPLIT_FIELDS."""
        feature, array = self.features[feature_index], self._arrays[feature_index]
        # Adding 0.0 converts -0.0 to 0.0.
        bounds = (array.item(lower_row) + 0.0, array.item(upper_row) + 0.0) if n_values > 1 else None
        key = feature_index, n_branches, bounds
        if key not in self._condition_cache:
            if feature.is_categorical:
                self._condition_cache[key] = build_category_conditions(feature)
            else:
                self._condition_cache[key] = _build_numeric_conditions(feature, n_branches, bounds)
        return self._condition_cache[key]

    def count_classes(self, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """Return the integer weights, by node and class, of index ranges that include the root's."""
        entries, _, labels, weights = self.sorted_rows
        rows = entries[-1]
        boundaries = np.unique(np.concatenate([starts, stops]))
        segments = np.repeat(np.arange(1, len(boundaries)), np.diff(boundaries))
        cumulative = np.zeros((len(boundaries), self.n_classes), np.int64)
        np.add.at(cumulative.ravel(), segments * self.n_classes + labels[rows], weights[rows])
        np.cumsum(cumulative, axis=0, out=cumulative)
        return (
            cumulative[np.searchsorted(boundaries, stops)] - cumulative[np.searchsorted(boundaries, starts)]
        )


def record_missing_counts(partition: Partition) -> Partition:
    """Set each feature's `missing_count`, which determines whether it has a missing-value branch."""
    table = partition.features
    columns = tuple(
        replace(column, missing_count=int(np.count_nonzero(is_missing(array))))
        for column, array in zip(table.columns, table.arrays, strict=True)
    )
    return partition._replace(features=Table(columns, table.arrays, table.n_rows))


def count_category_branches(feature: Column) -> int:
    """Return the number of branches of a split on a categorical feature, or 0 for any other feature."""
    if not feature.is_categorical:
        return 0
    return len(feature.levels) + bool(feature.missing_count)


def build_category_conditions(feature: Column) -> tuple[Condition, ...]:
    conditions: list[Condition] = [OneOf(feature.name, frozenset([level])) for level in feature.levels]
    if feature.missing_count:
        conditions.append(IsMissing(feature.name))
    return tuple(conditions)


def _build_numeric_conditions(
    feature: Column, n_branches: int, bounds: tuple[float, float] | None
) -> tuple[Condition, ...]:
    """`bounds` holds the values adjacent to the threshold, or None if there is only one distinct value."""
    name = feature.name
    if bounds is None:
        return IsPresent(name), IsMissing(name)
    threshold = choose_threshold(feature.kind, *bounds, is_clock=feature.is_clock)
    return (AtMost(name, threshold), Above(name, threshold), IsMissing(name))[:n_branches]


def _sort_feature(array: np.ndarray, entries: np.ndarray) -> None:
    """Write the sorted entries of `array` to `entries`. The rank of a category is its code."""
    if array.dtype.kind != "f":
        entries[:] = np.where(array == MISSING, MISSING_RANK, array)
        entries <<= 32
        entries |= np.arange(len(array))
        entries.sort()
        return
    array = np.ascontiguousarray(array)
    order = array.argsort()
    values = array[order]
    entries[0] = 0
    np.cumsum(values[1:] != values[:-1], out=entries[1:])
    entries[np.isnan(values)] = MISSING_RANK
    entries <<= 32
    entries |= order


@inline_jit
def get_rank(entry: int) -> int:
    return entry >> 32


@inline_jit
def get_row(entry: int) -> np.uint32:
    return np.uint32(entry)


@entry_jit
def count_node_classes(rows: SortedRows, start: int, stop: int, workspace: Workspace) -> int:
    """Fill `workspace.node_counts` and `workspace.classes`, and return the number of classes at the node."""
    node_counts, entries = workspace.node_counts, rows.entries[len(rows.branch_counts)]
    for label in range(len(node_counts)):
        node_counts[label] = 0
    for i in range(start, stop):
        row = get_row(entries[i])
        node_counts[rows.labels[row]] += rows.weights[row]
    n_node_classes = 0
    for label in range(len(node_counts)):
        workspace.classes[n_node_classes] = label
        n_node_classes += node_counts[label] > 0
    return n_node_classes


@entry_jit
def find_candidates(
    rows: SortedRows,
    start: int,
    stop: int,
    code: LeafCode,
    on_grid: bool,
    n_node_classes: int,
    workspace: Workspace,
) -> None:
    """Fill `workspace.candidates` for the node that `count_node_classes` has just counted."""
    classes = workspace.classes[:n_node_classes]
    for feature in range(len(workspace.candidates)):
        entries, candidate = rows.entries[feature][start:stop], workspace.candidates[feature]
        candidate["n_branches"] = candidate["n_values"] = 0
        candidate["data_bits"] = candidate["branch_size_terms"] = 0.0
        if get_rank(entries[0]) == get_rank(entries[len(entries) - 1]):  # A constant feature.
            continue
        # The first n_numeric entries are split at a threshold; the rest have one branch for each rank.
        n_numeric = 0 if rows.branch_counts[feature] else _count_non_missing(entries)
        for i in range(n_node_classes):
            workspace.right_counts[classes[i]] = workspace.node_counts[classes[i]]
        _add_value_branches(rows, entries[n_numeric:], code, classes, workspace, candidate)
        if n_numeric:
            _add_threshold_branches(rows, entries[:n_numeric], code, on_grid, classes, workspace, candidate)
        else:
            candidate["n_branches"] = rows.branch_counts[feature]


@inline_jit
def _count_non_missing(entries: np.ndarray) -> int:
    count = len(entries)
    while get_rank(entries[count - 1]) == MISSING_RANK:
        count -= 1
    return count


@inline_jit
def _add_value_branches(
    rows: SortedRows,
    entries: np.ndarray,
    code: LeafCode,
    classes: np.ndarray,
    workspace: Workspace,
    candidate: np.void,
) -> None:
    """Add a branch for each rank in `entries`, and subtract their rows from `workspace.right_counts`."""
    branch_counts, branch_weight = workspace.left_counts, 0
    for i in range(len(entries)):
        row = get_row(entries[i])
        branch_counts[rows.labels[row]] += rows.weights[row]
        branch_weight += rows.weights[row]
        if i + 1 == len(entries) or get_rank(entries[i + 1]) != get_rank(entries[i]):
            candidate["n_branches"] += 1
            candidate["data_bits"] += compute_leaf_bits(code, branch_counts, classes)
            candidate["branch_size_terms"] += get_count_term(code, branch_weight)
            branch_weight = 0
            for j in range(len(classes)):
                workspace.right_counts[classes[j]] -= branch_counts[classes[j]]
                branch_counts[classes[j]] = 0


@inline_jit
def _get_threshold_rank(index: int, n_values: int, n_intervals: int, on_grid: bool) -> int:
    """Return the number of distinct values below threshold `index`, from 1, as in `codes.threshold_grid`."""
    return (2 * index * n_values + n_intervals) // (2 * n_intervals) if on_grid else index


@inline_jit
def _add_threshold_branches(
    rows: SortedRows,
    entries: np.ndarray,
    code: LeafCode,
    on_grid: bool,
    classes: np.ndarray,
    workspace: Workspace,
    candidate: np.void,
) -> None:
    """Add the two branches of the best threshold (the lowest in a tie), or one branch for a single value."""
    left_counts, right_counts = workspace.left_counts, workspace.right_counts
    labels, weights = rows.labels, rows.weights
    n_values, total_weight = 1, 0
    for i in range(len(entries) - 1):
        n_values += get_rank(entries[i + 1]) != get_rank(entries[i])
    for i in range(len(classes)):
        total_weight += right_counts[classes[i]]
    n_intervals = int(math.sqrt(n_values)) + 1
    tolerance = TIE_TOLERANCE * total_weight * code.weight_scale

    best_bits = compute_leaf_bits(code, right_counts, classes) if n_values == 1 else math.inf
    best_n_left, best_left_weight = len(entries), total_weight
    n_values_below, n_evaluated, left_weight = 0, 0, 0
    next_rank = _get_threshold_rank(n_evaluated + 1, n_values, n_intervals, on_grid)
    for i in range(len(entries) - 1):
        row = get_row(entries[i])
        label, weight = labels[row], weights[row]
        left_counts[label] += weight
        right_counts[label] -= weight
        left_weight += weight
        n_values_below += get_rank(entries[i + 1]) != get_rank(entries[i])
        if n_values_below == next_rank:
            bits = compute_leaf_bits(code, left_counts, classes) + compute_leaf_bits(
                code, right_counts, classes
            )
            if bits < best_bits - tolerance:
                best_bits, best_n_left, best_left_weight = bits, i + 1, left_weight
            n_evaluated += 1
            next_rank = _get_threshold_rank(n_evaluated + 1, n_values, n_intervals, on_grid)
    for i in range(len(classes)):
        left_counts[classes[i]] = 0

    best_right_weight = total_weight - best_left_weight
    candidate["n_branches"] += min(n_values, 2)
    candidate["n_values"], candidate["n_left"] = n_values, best_n_left
    candidate["lower_row"] = get_row(entries[best_n_left - 1])
    candidate["upper_row"] = get_row(entries[min(best_n_left, len(entries) - 1)])
    candidate["data_bits"] += best_bits
    candidate["branch_size_terms"] += get_count_term(code, best_left_weight) + get_count_term(
        code, best_right_weight
    )
