"""Description length of any classification tree on a table: fitted, edited, or specified by a user.

The result depends only on the tree's splits and on the rows, so it is also an independent check of the
bits that the learners accumulate while they grow and prune.
"""

from collections.abc import Mapping, Sequence
from math import log2
from typing import Any

import numpy as np

from mdltree import codes
from mdltree.data.dataset import Partition
from mdltree.data.table import is_missing
from mdltree.errors import MDLTreeError
from mdltree.inspection.mdl_encoding import score_mdl_tree
from mdltree.inspection.training_rows import (
    RoutedNode,
    align_training_rows,
    count_node_classes,
    list_children,
    prepare_classification_rows,
    require_classification_tree,
    route_rows,
)
from mdltree.inspection.tree_specification import parse_specification
from mdltree.model.conditions import AtMost, OneOf
from mdltree.model.nodes import Bits, Split
from mdltree.model.specification import parse_category
from mdltree.model.tree import ROOT, Tree
from mdltree.multiway.description_length import (
    UnscoredTree,
    build_scored_tree,
    count_available_features,
    find_majority_classes,
    find_sibling_leaves,
)
from mdltree.multiway.leaf_code import build_leaf_code, compute_data_bits
from mdltree.multiway.parameters import TreeCode, validate_choice
from mdltree.multiway.splitter import build_category_conditions, record_missing_counts


def price_tree(
    description: Any,
    data: Any,
    target: Any,
    *,
    method: str = "quinlan-rivest",
    structure: str = "string",
    implied_sibling: bool = False,
    sample_weight: Any = None,
    weights: str = "auto",
) -> Tree:
    """Score a specified tree on `data`, under the code of `method`: "quinlan-rivest" or "mdl".

    In `description`, a split is {feature: {branch: subtree, ...}}, and a leaf is its class or None. A branch
    is a category, "<= 30", "> 30", or None for a missing value. Each omitted branch becomes a leaf.
    """
    validate_choice("method", method, ("quinlan-rivest", "mdl"))
    rows = record_missing_counts(prepare_classification_rows(data, target, sample_weight, weights)[0])
    nodes = parse_specification(description, rows.features)
    return _score_tree(nodes, rows, method, {"structure": structure, "implied_sibling": implied_sibling})


def compute_description_length(tree: Tree, rows: Partition) -> Bits:
    """Return the description length of the labels of `rows`, with the splits of `tree` and its method's code.

    The counts and bits that are stored in `tree` are ignored. Raises MDLTreeError if the code cannot
    express a split on these rows, for example a threshold with no row on one side.
    """
    require_classification_tree(tree, "compute_description_length")
    rows = align_training_rows(tree, rows)
    return _score_tree(route_rows(tree, rows), rows, tree.method, tree.parameters).bits


def _score_tree(
    nodes: Sequence[RoutedNode], rows: Partition, method: str, parameters: Mapping[str, Any]
) -> Tree:
    if method == "mdl":
        parents = np.array([node.parent for node in nodes])
        decisions = _resolve_decisions(nodes, count_node_classes(nodes, rows), parents, rows).tolist()
        labelled = [
            node if node.label is None else node._replace(label=decision)
            for node, decision in zip(nodes, decisions, strict=True)
        ]
        return score_mdl_tree(labelled, rows)
    n_classes = len(rows.targets.columns[0].levels)
    code = TreeCode(n_classes, parameters.get("structure", "string"), bool(parameters.get("implied_sibling")))
    return _score_multiway_tree(nodes, rows, code, method)


def _score_multiway_tree(nodes: Sequence[RoutedNode], rows: Partition, code: TreeCode, method: str) -> Tree:
    class_counts = count_node_classes(nodes, rows)
    parents = np.array([node.parent for node in nodes])
    splits = {
        node_id: Split(nodes[node_id].conditions, tuple(children), None)
        for node_id, children in list_children(nodes).items()
    }
    _validate_multiway_splits(splits, rows)
    threshold_bits = _compute_threshold_bits(nodes, rows, allow_grid=method != "id3")

    leaf_bits = compute_data_bits(build_leaf_code(rows), class_counts)
    feature_counts = count_available_features(splits, rows)
    for node_id, split in splits.items():
        branching_bits = code.compute_branching_bits(len(split.children))
        cost_bits = branching_bits + log2(feature_counts[node_id]) + threshold_bits.get(node_id, 0.0)
        saved_bits = leaf_bits[node_id] - leaf_bits[list(split.children)].sum() - cost_bits
        splits[node_id] = split._replace(saved_bits=float(saved_bits))

    decisions = _resolve_decisions(nodes, class_counts, parents, rows)
    if code.uses_implied_sibling and any(
        decisions[first] == decisions[second] for first, second in find_sibling_leaves(splits)
    ):
        raise MDLTreeError(
            "With implied_sibling=True, the two leaves of a split must predict different classes. "
            "Replace the split with one leaf."
        )
    unscored = UnscoredTree(parents, class_counts, decisions, splits, threshold_bits, {})
    parameters = {"structure": code.structure, "implied_sibling": code.implied_sibling}
    return build_scored_tree(unscored, rows, code, method, parameters)


def _validate_multiway_splits(splits: Mapping[int, Split], rows: Partition) -> None:
    """Raise MDLTreeError for a split that Quinlan and Rivest's code cannot express."""
    used_features: dict[int, frozenset[str]] = {ROOT: frozenset()}
    for node_id, split in splits.items():
        name, column = split.column, rows.features[split.column][0]
        if name in used_features[node_id]:
            raise MDLTreeError(
                f"The categorical feature {name!r} is split twice on one path; the limit is once."
            )
        groups_categories = column.is_categorical and split.conditions != build_category_conditions(column)
        groups_missing = any(getattr(condition, "or_missing", False) for condition in split.conditions)
        if groups_categories or groups_missing:
            raise MDLTreeError(
                f"Quinlan and Rivest's code requires one branch for each value of {name!r}, and a separate "
                "branch for missing values."
            )
        if len(split.conditions) < 2:
            raise MDLTreeError(f"The split on {name!r} has only one branch. Replace it with its subtree.")
        used_below = used_features[node_id]
        if isinstance(split.conditions[0], OneOf):
            used_below |= {name}
        used_features.update(dict.fromkeys(split.children, used_below))


def _compute_threshold_bits(
    nodes: Sequence[RoutedNode], rows: Partition, allow_grid: bool
) -> dict[int, float]:
    """Return log2(sqrt(m)) bits for each threshold if all lie on the paper's grid, and else log2(m - 1).

    m is the number of distinct values at the node.
    """
    value_counts, on_grid = {}, allow_grid
    for node_id, node in enumerate(nodes):
        if not node.conditions or not isinstance(condition := node.conditions[0], AtMost):
            continue
        column, array = rows.features[condition.column]
        values = np.unique(array[node.rows])
        values = values[~is_missing(values)]
        n_values_below = int(condition.evaluate_array(column, values).sum())
        if not 0 < n_values_below < len(values):
            raise MDLTreeError(
                f"The threshold {condition.threshold} of {column.name!r} has no row on one side, so it "
                "cannot be encoded. Move it between two values of the rows at that node."
            )
        value_counts[node_id] = len(values)
        on_grid = on_grid and n_values_below in codes.threshold_grid(len(values))
    return {node_id: codes.threshold_bits(n_values, on_grid) for node_id, n_values in value_counts.items()}


def _resolve_decisions(
    nodes: Sequence[RoutedNode], class_counts: np.ndarray, parents: np.ndarray, rows: Partition
) -> np.ndarray:
    """Return each node's majority class. A specified label can only break a tie."""
    target = rows.targets.columns[0]
    decisions = find_majority_classes(class_counts, parents)
    for node_id, node in enumerate(nodes):
        if node.label is None:
            continue
        specified, majority = target.category_indices[parse_category(target, node.label)], decisions[node_id]
        if class_counts[node_id, specified] < class_counts[node_id, majority]:
            raise MDLTreeError(
                f"A leaf is specified as {node.label!r}, but its class must be the majority class, "
                f"{target.levels[majority]!r}. Specify that class, or None."
            )
        decisions[node_id] = specified
    return decisions
