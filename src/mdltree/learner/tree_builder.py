"""Convert a pruned training tree to the nodes of a `Tree`, in the user's column names and units."""

from collections.abc import Sequence

import numpy as np

from mdltree.data.schema import Column, ColumnType
from mdltree.learner.criteria.base import Criterion, NodeStatistics
from mdltree.learner.pruning import LEAF_BITS, SAVED_BITS, PrunedTree, compute_node_bits, compute_split_bits
from mdltree.learner.structs import MISSING_BIN, NONE, TrainingContext
from mdltree.learner.training_tree import SPLIT, STRUCTURE_BITS, TrainingTree
from mdltree.model.conditions import Above, AtMost, Condition, IsMissing, IsPresent, OneOf
from mdltree.model.nodes import Bits, Node, NodeBits, RunnerUp, Split, pause_garbage_collection
from mdltree.model.thresholds import choose_threshold
from mdltree.model.tree import ROOT
from mdltree.runtime.jit import entry_jit

_NODE_BITS = STRUCTURE_BITS / 2
_CONDITION_FIELDS = [
    "feature",
    "max_left_value",
    "min_right_value",
    "missing_side",
    "split_bins_start",
    "n_left",
    "n_bins",
]


@pause_garbage_collection()
def build_nodes(
    context: TrainingContext,
    tree: TrainingTree,
    pruned: PrunedTree,
    features: Sequence[Column],
    criterion: Criterion,
) -> tuple[dict[int, Node], Bits]:
    """Return the nodes, with ids in depth-first order, and the description length."""

    def compute_net_saving(indices: np.ndarray) -> np.ndarray:
        saved_bits = compute_node_bits(context, tree, pruned.prior, indices, SAVED_BITS)
        return saved_bits - compute_split_bits(tree.nodes, indices)

    records = tree.nodes
    order, parents = _order_depth_first(records["left"], pruned.is_split)
    is_split = pruned.is_split[order]
    split_indices, node_ids = order[is_split], np.empty(len(records), np.int64)
    node_ids[order] = np.arange(len(order))
    left_children, weights = records["left"][split_indices], records["weight"]
    feature_bits, condition_bits = (
        records["feature_bits"][split_indices],
        records["condition_bits"][split_indices],
    )
    data_bits = compute_node_bits(context, tree, pruned.prior, order, LEAF_BITS)

    splits: list[Split | None] = [None] * len(order)
    runners_up: list[RunnerUp | None] = [None] * len(order)
    node_bits = [NodeBits(_NODE_BITS, 0.0, 0.0, bits) for bits in data_bits.tolist()]
    for node_id, conditions, right_id, default_branch, saved_bits, runner_up, gap_bits, *model_bits in zip(
        np.flatnonzero(is_split).tolist(),
        build_conditions(tree, split_indices, features),
        node_ids[left_children + 1].tolist(),
        _choose_default_branches(tree, split_indices, features),
        compute_net_saving(split_indices).tolist(),
        records["runner_up"][split_indices].tolist(),
        records["runner_up_gap_bits"][split_indices].tolist(),
        feature_bits.tolist(),
        condition_bits.tolist(),
        strict=True,
    ):
        splits[node_id] = Split(conditions, (node_id + 1, right_id), default_branch, saved_bits)
        if runner_up != NONE:
            runners_up[node_id] = RunnerUp(features[runner_up].name, saved_bits - gap_bits)
        node_bits[node_id] = NodeBits(_NODE_BITS, model_bits[0], model_bits[1], 0.0)
    node_bits[ROOT] = node_bits[ROOT]._replace(structure=_NODE_BITS + pruned.prior_bits)
    if len(order) == 1 and records["state"][ROOT] == SPLIT:  # A single leaf reports the rejected split.
        condition = build_conditions(tree, order, features)[0][0]
        runners_up[ROOT] = RunnerUp(condition.column, float(compute_net_saving(order)[0]), condition)

    split_bits = np.zeros(len(order))
    split_bits[is_split] = feature_bits + condition_bits
    outcomes = criterion.build_outcomes(NodeStatistics(tree.statistics[order], parents, split_bits))
    n_rows = weights[order] if criterion.weight_scale == 1 else weights[order] * criterion.weight_scale
    nodes = dict(enumerate(map(Node, n_rows.tolist(), outcomes, splits, node_bits, runners_up)))
    total_model_bits = pruned.prior_bits + _NODE_BITS * len(order)
    total_model_bits += float(feature_bits.sum() + condition_bits.sum())
    return nodes, Bits(total_model_bits, float(data_bits[~is_split].sum()), pruned.baseline_bits)


def _order_depth_first(left_children: np.ndarray, is_split: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the pruned tree's nodes, and the position of each one's parent in that order."""
    n_nodes = 2 * np.count_nonzero(is_split) + 1
    order, parents = np.empty((2, n_nodes), np.int64)
    stack = np.empty((n_nodes, 2), np.int64)
    _traverse_tree(np.ascontiguousarray(left_children), is_split, stack, order, parents)
    return order, parents


@entry_jit
def _traverse_tree(
    left_children: np.ndarray, is_split: np.ndarray, stack: np.ndarray, order: np.ndarray, parents: np.ndarray
) -> None:
    stack[0, 0], stack[0, 1], top = 0, NONE, 1
    for position in range(len(order)):
        top -= 1
        index = order[position] = stack[top, 0]
        parents[position] = stack[top, 1]
        if is_split[index]:
            stack[top, 0], stack[top + 1, 0] = left_children[index] + 1, left_children[index]
            stack[top, 1] = stack[top + 1, 1] = position
            top += 2


def _choose_default_branches(
    tree: TrainingTree, indices: np.ndarray, features: Sequence[Column]
) -> list[int]:
    """Return each split's side that has the pooled rare categories, or else its larger side."""
    splits = tree.nodes[["feature", "left", "split_bins_start", "n_bins", "n_left"]][indices]
    weights, has_pool = tree.nodes["weight"], np.array([column.pooled_count > 0 for column in features], bool)
    branches = (weights[splits["left"] + 1] > weights[splits["left"]]).astype(int).tolist()
    for position in np.flatnonzero(has_pool[splits["feature"]]).tolist():
        feature, _, start, n_bins, n_left = splits[position].item()
        is_pool = tree.split_bins[start : start + n_bins] > len(features[feature].levels)
        if is_pool.any():
            branches[position] = int(is_pool.argmax() >= n_left)
    return branches


def build_conditions(
    tree: TrainingTree, indices: np.ndarray, features: Sequence[Column]
) -> list[tuple[Condition, Condition]]:
    """Return the left and right condition of each of the splits at `indices`."""
    fields = (tree.nodes[field][indices].tolist() for field in _CONDITION_FIELDS)
    pairs: list[tuple[Condition, Condition]] = []
    for feature, max_left, min_right, missing_side, start, n_left, n_bins in zip(*fields, strict=True):
        column = features[feature]
        name, missing_left, missing_right = column.name, missing_side == 0, missing_side == 1
        if missing_left and n_left == 1:
            pairs.append((IsMissing(name), IsPresent(name)))
        elif missing_right and n_left == n_bins - 1:
            pairs.append((IsPresent(name), IsMissing(name)))
        elif column.is_categorical:
            bins = tree.split_bins[start : start + n_bins].tolist()
            left, right = _get_category_sets(column, bins[:n_left], bins[n_left:])
            pairs.append((OneOf(name, left, missing_left), OneOf(name, right, missing_right)))
        else:
            threshold = choose_threshold(column.kind, max_left, min_right, column.is_clock)
            pairs.append((AtMost(name, threshold, missing_left), Above(name, threshold, missing_right)))
    return pairs


def _get_category_sets(
    column: Column, left_bins: list[int], right_bins: list[int]
) -> tuple[frozenset, frozenset]:
    levels = column.levels
    if column.kind is ColumnType.ORDERED:  # Categories without rows here go to the nearer side.
        middle = (left_bins[-1] + right_bins[0]) // 2
        return frozenset(levels[:middle]), frozenset(levels[middle:])
    left, right = (
        frozenset(levels[index - 1] for index in bins if MISSING_BIN < index <= len(levels))
        for bins in (left_bins, right_bins)
    )
    return left, right
