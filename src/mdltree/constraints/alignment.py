"""Align the nearly equal thresholds of a plain tree that make two leaves violate a direction.

If two branches split one column at 1.0 and at 1.1, the few rows between those order two leaves that are
otherwise unrelated. Isotonic regression would pool all their rows. One shared threshold costs far less.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from operator import add
from typing import Any

import numpy as np

from mdltree.constraints.monotonic import LeafOrder, enforce_monotonicity, order_leaves
from mdltree.data.dataset import Dataset, Partition
from mdltree.errors import MDLTreeError
from mdltree.model.conditions import Above, AtMost
from mdltree.model.nodes import ROOT
from mdltree.model.structure import FixedNode
from mdltree.model.thresholds import convert_threshold_to_float
from mdltree.model.tree import Tree

MIN_VARIANCE_LOSS = 0.01  # The fraction of the predictions' variance that pooling must remove.
MAX_OVERLAP = 0.4  # Of two leaves' intervals of a column, relative to the rows in the narrower interval.


def enforce_with_alignment(tree: Tree, dataset: Dataset, refit: Callable[[FixedNode], Tree]) -> Tree:
    """Return `enforce_monotonicity` of `tree`, or of `refit` with aligned thresholds if that fits better."""
    order = order_leaves(tree)
    pooled = enforce_monotonicity(tree, order=order)
    if _compute_variance(pooled) >= (1 - MIN_VARIANCE_LOSS) * _compute_variance(tree):
        return pooled
    if not (thresholds := _choose_thresholds(tree, order, dataset)):
        return pooled
    try:
        aligned = refit(_build_structure(tree, thresholds, ROOT))
    except MDLTreeError:  # A moved threshold has left a leaf with too few rows.
        return pooled
    return max(pooled, enforce_monotonicity(aligned), key=_compute_variance)


def _compute_variance(tree: Tree) -> float:
    """Pooling raises the squared error by as much as it lowers this sum."""
    leaves, mean = (tree.nodes[leaf] for leaf in tree.leaves), tree.root.outcome.get_score()
    return sum(leaf.n_rows * (leaf.outcome.get_score() - mean) ** 2 for leaf in leaves)


def _choose_thresholds(tree: Tree, order: LeafOrder, dataset: Dataset) -> dict[int, Any]:
    """Return new thresholds by node. The most costly violation is resolved first."""
    splits = {key: node.split for key, node in tree.nodes.items() if node.split}
    thresholds: dict[int, Any] = {
        key: split.threshold for key, split in splits.items() if split.threshold is not None
    }
    cuts = [(splits[key].column, convert_threshold_to_float(value)) for key, value in thresholds.items()]
    indices = {column.name: index for index, column in enumerate(dataset.features)}
    counts = dataset.map_reduce(partial(_count_rows, [(indices[name], cut) for name, cut in cuts]), add)
    ranks = dict(zip(thresholds, counts[:, 0] / counts[:, 1], strict=True))
    # By node and column, the rank and the split of its lower bound and of its upper bound.
    bounds: dict[int, dict[str, list[tuple[float, int]]]] = {ROOT: {}}
    for key, split in splits.items():
        for condition, child in zip(split.conditions, split.children, strict=True):
            bounds[child] = dict(bounds[key])
            if key in ranks:
                interval = bounds[child][split.column] = list(
                    bounds[key].get(split.column, [(0, -1), (1, -1)])
                )
                interval[isinstance(condition, AtMost)] = ranks[key], key

    new_thresholds, used = {}, set[int]()
    for first, second in _list_violations(tree, order):
        overlaps = []
        for name in bounds[first].keys() & bounds[second].keys():
            (low, end), (start, high) = sorted([bounds[first][name], bounds[second][name]])
            width = min(end[0] - low[0], high[0] - start[0])
            if 0 <= end[0] - start[0] < MAX_OVERLAP * width and min(start[1], end[1]) >= 0:
                overlaps += [((end[0] - start[0]) / width, start[1], end[1])]
        overlaps = [item for item in overlaps if thresholds[item[1]] < thresholds[item[2]]]
        keys = (
            sorted(min(overlaps)[1:], key=lambda key: (key in used, tree.nodes[key].n_rows))
            if overlaps
            else []
        )
        if keys and keys[0] not in used:
            thresholds[keys[0]] = new_thresholds[keys[0]] = thresholds[keys[1]]
            used.update(keys)
    return new_thresholds


def _list_violations(tree: Tree, order: LeafOrder) -> list[tuple[int, int]]:
    """Return the pairs of leaves in the wrong order, by the squared error that pooling them would add."""
    nodes, violations = tree.nodes, []
    for high, lower_leaves in order[1].items():
        for low in lower_leaves:
            if (excess := nodes[low].outcome.get_score() - nodes[high].outcome.get_score()) > 0:
                violations.append(
                    (-(excess**2) / (1 / nodes[low].n_rows + 1 / nodes[high].n_rows), low, high)
                )
    return [(low, high) for _, low, high in sorted(violations)]


def _count_rows(cuts: list[tuple[int, np.float64]], partition: Partition) -> np.ndarray:
    """Return for each feature index and threshold the weight at or below it, and that of all values."""
    arrays, weights = partition.features.arrays, partition.weights.integers
    counts = [[weights.sum(where=arrays[index] <= bound) for bound in (cut, np.inf)] for index, cut in cuts]
    return np.array(counts, np.int64).reshape(-1, 2)


def _build_structure(tree: Tree, thresholds: Mapping[int, Any], node_id: int) -> FixedNode:
    if (split := tree.nodes[node_id].split) is None:
        return FixedNode(is_open=False)
    conditions = tuple(
        replace(condition, threshold=thresholds.get(node_id, condition.threshold))
        if isinstance(condition, AtMost | Above)
        else condition
        for condition in split.conditions
    )
    children = tuple(_build_structure(tree, thresholds, child) for child in split.children)
    return FixedNode(split.column, conditions, split.otherwise, children, is_open=False)
