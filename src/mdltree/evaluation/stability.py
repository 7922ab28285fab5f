"""Stability: how often each top split recurs in trees that are fitted to bootstrap resamples."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from numbers import Integral
from typing import NamedTuple

import numpy as np

from mdltree.data.alignment import align_table
from mdltree.data.dataset import Partition
from mdltree.data.table import ColumnData, Table
from mdltree.errors import MDLTreeError
from mdltree.evaluation.results import Evaluation, SplitStability
from mdltree.model.design_effect import get_design_effect
from mdltree.model.formatting import format_condition
from mdltree.model.nodes import Split
from mdltree.model.paths import iter_node_rows
from mdltree.model.tree import Tree

MAX_DEPTH = 2  # Of the reported splits. The root has depth 0.
_DEFAULT_RESAMPLES, _MIN_RESAMPLES = 20, 5
_MAX_CELLS = 400_000
_CELL_BUDGET = 600_000  # Over all resamples, by default.
_MODEL_TREE_COST = 40  # Roughly the time of fitting a model tree, relative to a plain one.
_MIN_COVERAGE = 0.5  # The fraction of a split's rows that must meet its feature in the other tree.
_MIN_AGREEMENT = 0.75  # Goodman and Kruskal's lambda, of a split's branch given the other split's.


class _RoutedSplit(NamedTuple):
    node_id: int
    split: Split
    data: ColumnData  # The split's feature, for all rows.
    rows: np.ndarray  # Those that reach the split.

    @property
    def text(self) -> str:
        return format_condition(self.split.conditions[0], self.data[0])

    def assign_branches(self, rows: np.ndarray) -> np.ndarray:
        (column, array), otherwise = self.data, self.split.otherwise
        masks = [condition.evaluate_array(column, array[rows]) for condition in self.split.conditions]
        return np.select(masks, range(len(masks)), len(masks) if otherwise is None else otherwise)


def choose_resample_count(tree: Tree, partition: Partition) -> int:
    """Return a count that keeps a report quick. It is 0 for a large table."""
    n_cells = partition.features.n_rows * max(len(tree.columns), 1)
    n_cells *= _MODEL_TREE_COST if tree.is_model_tree else 1
    if n_cells > _MAX_CELLS:
        return 0
    return min(max(_CELL_BUDGET // n_cells, _MIN_RESAMPLES), _DEFAULT_RESAMPLES)


def add_stability(
    evaluation: Evaluation,
    tree: Tree,
    partition: Partition,
    fit_rows: Callable[[Partition], Tree],
    n_resamples: int,
    groups: np.ndarray | None = None,
) -> Evaluation:
    """Return `evaluation` with its `splits`. `tree` was fitted on `partition`."""
    if not isinstance(n_resamples, Integral) or n_resamples < 0:
        raise MDLTreeError(f"n_resamples must be an integer of at least 0; got {n_resamples!r}.")
    if not n_resamples or not tree.root.split:
        return evaluation
    table, weights = partition.features, partition.weights.integers
    splits = [split for split in _list_splits(tree, table) if tree.depths[split.node_id] <= MAX_DEPTH]
    counts = np.zeros((len(splits), 2))
    for resample in _iter_resamples(partition, n_resamples, groups, get_design_effect(tree)):
        with warnings.catch_warnings(action="ignore"):  # The fit on all rows has given its warnings.
            other_splits = _list_splits(fit_rows(resample), table)
        counts += [_find_recurrence(split, other_splits, weights) for split in splits]
    results = (
        SplitStability(split.node_id, split.text, n_resamples, *rates)
        for split, rates in zip(splits, (counts / n_resamples).tolist(), strict=True)
    )
    return replace(evaluation, splits=tuple(results))


def _iter_resamples(
    partition: Partition, n_resamples: int, groups: np.ndarray | None, design_effect: float
) -> Iterator[Partition]:
    """Yield Poisson bootstrap resamples. A group, or the copies of a row, are drawn together."""
    weights, generator = partition.weights, np.random.default_rng(0)
    are_counts = weights.scale == 1 and groups is None and design_effect == 1
    # Keys of the rows' values make the draws independent of the row order.
    keys = partition.features.hash_rows() + partition.targets.hash_rows() if groups is None else groups
    units = np.unique(keys, return_inverse=True)[1]
    rows = np.lexsort((weights.integers, units))
    for _ in range(n_resamples):
        if are_counts:
            integers = np.empty_like(weights.integers)
            integers[rows] = generator.poisson(weights.integers[rows])
        else:
            integers = weights.integers * generator.poisson(size=units.max() + 1)[units]
        integers = integers if integers.any() else weights.integers
        yield partition._replace(weights=weights._replace(integers=integers)).take_rows(integers > 0)


def _list_splits(tree: Tree, table: Table) -> list[_RoutedSplit]:
    aligned = align_table(table, tree.tested_columns, tree.columns)
    return [
        _RoutedSplit(node_id, split, aligned[split.column], rows)
        for node_id, _, rows in iter_node_rows(tree, aligned)
        if (split := tree.nodes[node_id].split)
    ]


def _find_recurrence(split: _RoutedSplit, others: list[_RoutedSplit], weights: np.ndarray) -> list[bool]:
    """Return whether most rows of `split` meet its feature in another tree, and whether a similar split.

    The other split may be at any depth, so two splits that swap levels both recur.
    """
    row_weights = np.zeros(len(weights))
    row_weights[split.rows] = weights[split.rows] / weights[split.rows].sum()
    branches = split.assign_branches(split.rows)
    largest = np.bincount(branches, row_weights[split.rows]).max()
    meets_feature, meets_split = masks = np.zeros((2, len(weights)), bool)
    for other in others:
        if other.split.column == split.split.column and row_weights[other.rows].any():
            meets_feature[other.rows] = True
            cells = np.zeros((len(other.split.children) + 1, len(split.split.children) + 1))
            np.add.at(cells, (other.assign_branches(split.rows), branches), row_weights[split.rows])
            meets_split[other.rows] |= cells.max(axis=1).sum() - largest >= _MIN_AGREEMENT * (1 - largest)
    return (masks @ row_weights >= _MIN_COVERAGE).tolist()
