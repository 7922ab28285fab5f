"""Description length of a multiway tree under Quinlan and Rivest's code."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from math import log2
from typing import Any, NamedTuple

import numpy as np

from mdltree.data.dataset import Partition
from mdltree.model.nodes import Bits, Node, NodeBits, RunnerUp, Split
from mdltree.model.outcomes import ClassOutcome
from mdltree.model.tree import ROOT, Task, Tree
from mdltree.multiway.leaf_code import build_leaf_code, compute_data_bits
from mdltree.multiway.parameters import TreeCode


class UnscoredTree(NamedTuple):
    """Splits and class counts, fitted or specified by a user. Node ids are in depth-first order."""

    parents: np.ndarray  # -1 for the root.
    class_counts: np.ndarray  # Integer weights by node and class.
    decisions: np.ndarray  # The predicted class index of each node.
    splits: dict[int, Split]
    threshold_bits: dict[int, float]  # For each split that has a threshold.
    runners_up: dict[int, RunnerUp]


class _OutcomeGroups(NamedTuple):
    """Nodes grouped by equal outcome. Every field but `group_indices` is indexed by group."""

    group_indices: list[int]
    n_rows: list[float]
    outcomes: list[tuple[ClassOutcome]]
    leaf_bits: list[float]


def find_majority_classes(class_counts: np.ndarray, parents: np.ndarray) -> np.ndarray:
    """Return each node's most frequent class. A tie, as in an empty node, prefers the parent's class."""
    is_maximum = class_counts == class_counts.max(axis=1, keepdims=True)
    decisions = is_maximum.argmax(axis=1)
    for node_id in np.flatnonzero(is_maximum.sum(axis=1) > 1).tolist():
        if node_id != ROOT and is_maximum[node_id, decisions[parents[node_id]]]:
            decisions[node_id] = decisions[parents[node_id]]
    return decisions


def find_sibling_leaves(splits: Mapping[int, Split]) -> list[Sequence[int]]:
    """Return the children of each binary split whose children are both leaves."""
    pairs = (split.children for split in splits.values() if len(split.children) == 2)
    return [pair for pair in pairs if pair[0] not in splits and pair[1] not in splits]


def count_available_features(splits: Mapping[int, Split], partition: Partition) -> dict[int, int]:
    """Return how many features each node can split on. A path uses a categorical feature only once."""
    categorical_names = {column.name for column in partition.features.columns if column.is_categorical}
    counts = {ROOT: len(partition.features.columns)}
    for node_id, split in splits.items():
        child_count = counts[node_id] - 1 if split.column in categorical_names else counts[node_id]
        for child in split.children:
            counts[child] = child_count
    return counts


def build_scored_tree(
    unscored: UnscoredTree, partition: Partition, code: TreeCode, method: str, parameters: Mapping[str, Any]
) -> Tree:
    """Return the Tree with its outcomes and bits.

    The structure bits are divided equally among the nodes, and a leaf's include its default class.
    """
    splits, runners_up, n_nodes = unscored.splits, unscored.runners_up, len(unscored.parents)
    groups = _group_outcomes(unscored, partition)
    node_structure_bits = code.compute_structure_bits(n_nodes, len(splits)) / n_nodes
    feature_counts = count_available_features(splits, partition)
    implied_leaves = set()
    if code.uses_implied_sibling:
        implied_leaves = {second for _, second in find_sibling_leaves(splits)}
    get_node_bits = cache(NodeBits)

    @cache
    def build_leaf(group: int, is_implied: bool) -> Node:
        class_bits = 0.0 if is_implied else code.default_class_bits
        bits = get_node_bits(node_structure_bits + class_bits, 0.0, 0.0, groups.leaf_bits[group])
        runner_up = None if splits else runners_up.get(ROOT)
        return Node(groups.n_rows[group], groups.outcomes[group], None, bits, runner_up)

    def build_internal_node(node_id: int, group: int) -> Node:
        threshold_bits = unscored.threshold_bits.get(node_id, 0.0)
        bits = get_node_bits(node_structure_bits, log2(feature_counts[node_id]), threshold_bits, 0.0)
        runner_up = runners_up.get(node_id)
        return Node(groups.n_rows[group], groups.outcomes[group], splits[node_id], bits, runner_up)

    nodes = {}
    for node_id, group in enumerate(groups.group_indices):
        if node_id in splits:
            nodes[node_id] = build_internal_node(node_id, group)
        else:
            nodes[node_id] = build_leaf(group, node_id in implied_leaves)

    node_bits = [node.bits for node in nodes.values()]
    root_leaf_bits = groups.leaf_bits[groups.group_indices[ROOT]]
    total_bits = Bits(
        model=sum(bits.structure + bits.column + bits.cut for bits in node_bits),
        data=sum(bits.data for bits in node_bits),
        baseline=code.compute_structure_bits(1, 0) + code.default_class_bits + root_leaf_bits,
    )
    columns, targets = partition.features.columns, partition.targets.columns
    return Tree(Task.CLASSIFICATION, method, columns, targets, nodes, total_bits, dict(parameters))


def _group_outcomes(unscored: UnscoredTree, partition: Partition) -> _OutcomeGroups:
    """Build each distinct outcome once: small nodes repeat, and building them is much of the fit time.

    Probabilities are not smoothed. An empty node takes those of its nearest non-empty ancestor.
    """
    fallback_ancestors = np.full(len(unscored.class_counts), -1)
    for node_id in np.flatnonzero(~unscored.class_counts.any(axis=1)).tolist():
        parent = unscored.parents[node_id]
        fallback_ancestors[node_id] = parent if fallback_ancestors[parent] < 0 else fallback_ancestors[parent]

    # A dict of the rows' bytes is faster than np.unique(axis=0).
    key_matrix = np.column_stack([unscored.class_counts, unscored.decisions, fallback_ancestors])
    keys = key_matrix.view(f"V{key_matrix.strides[0]}").ravel().tolist()
    first_node_by_key: dict[bytes, int] = {}
    first_nodes = list(map(first_node_by_key.setdefault, keys, range(len(keys))))
    representatives, group_indices = np.unique(first_nodes, return_inverse=True)

    integer_counts, weight_scale = unscored.class_counts[representatives], partition.weights.scale
    counts = integer_counts if weight_scale == 1 else integer_counts * weight_scale
    ancestors = fallback_ancestors[representatives]
    frequencies = unscored.class_counts[np.where(ancestors < 0, representatives, ancestors)]
    probabilities = frequencies / frequencies.sum(axis=1, keepdims=True)
    decisions = unscored.decisions[representatives].tolist()
    outcomes = map(ClassOutcome, _iter_row_tuples(counts), _iter_row_tuples(probabilities), decisions)
    return _OutcomeGroups(
        group_indices.tolist(),
        counts.sum(axis=1).tolist(),
        [(outcome,) for outcome in outcomes],
        compute_data_bits(build_leaf_code(partition), integer_counts).tolist(),
    )


def _iter_row_tuples(matrix: np.ndarray) -> Iterator[tuple[float, ...]]:
    return zip(*matrix.T.tolist(), strict=True)
