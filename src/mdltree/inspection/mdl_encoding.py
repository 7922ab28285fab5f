"""Score a binary tree under the code of the "mdl" method, so that its bits compare with a fitted tree's."""

from collections.abc import Collection, Sequence
from math import log2

import numpy as np

from mdltree import codes
from mdltree.data.dataset import Partition
from mdltree.data.identifiers import find_identifiers
from mdltree.data.schema import ColumnType
from mdltree.data.table import Table, is_missing
from mdltree.errors import MDLTreeError
from mdltree.inspection.training_rows import RoutedNode, count_node_classes, list_children
from mdltree.learner.binning import MAX_EXACT_BINS
from mdltree.learner.criteria.classification import CONCENTRATIONS, compute_class_outcomes
from mdltree.model.nodes import Bits, Node, NodeBits, Split
from mdltree.model.tree import ROOT, Task, Tree

_NODE_TYPE_BITS = 1.0  # Whether a node is a split or a leaf.


def score_mdl_tree(nodes: Sequence[RoutedNode], rows: Partition) -> Tree:
    """Return the Tree with its outcomes and bits. Each split must have exactly two non-empty branches.

    A leaf's `label`, unless it is None, is the index of the majority class that it predicts.
    """
    nodes = _drop_empty_nodes(nodes)
    children = list_children(nodes)
    class_counts, weight_scale = count_node_classes(nodes, rows).astype(np.float64), rows.weights.scale

    # The header encodes the concentration that gives the shortest code for the leaves.
    bits_by_concentration = np.array(
        [codes.dirichlet_multinomial_bits(counts * weight_scale, CONCENTRATIONS) for counts in class_counts]
    )
    is_leaf = np.array([not node.conditions for node in nodes])
    concentration_index = int(bits_by_concentration[is_leaf].sum(axis=0).argmin())
    leaf_bits = bits_by_concentration[:, concentration_index].tolist()
    root_structure_bits = _NODE_TYPE_BITS + log2(len(CONCENTRATIONS))

    identifiers = find_identifiers(rows.features, rows.weights, rows.targets)
    splits: list[Split | None] = [None] * len(nodes)
    node_bits = [NodeBits(_NODE_TYPE_BITS, data=bits) for bits in leaf_bits]
    for node_id, child_ids in children.items():
        node = nodes[node_id]
        name = node.conditions[0].column
        if len(child_ids) != 2:
            raise MDLTreeError(
                f'Method "mdl" requires binary splits, but the split on {name!r} has rows on '
                f"{len(child_ids)} of its branches. Group the categories in two tuples, and assign missing "
                'values to one side with None or "or missing".'
            )
        left, right = child_ids
        feature_bits = log2(_count_varying_features(rows.features, node.rows, identifiers - {name}))
        cut_bits = _compute_cut_bits(rows, name, nodes[left].rows, nodes[right].rows)
        node_bits[node_id] = NodeBits(_NODE_TYPE_BITS, feature_bits, cut_bits)
        saved_data_bits = leaf_bits[node_id] - leaf_bits[left] - leaf_bits[right]
        saved_bits = saved_data_bits - 2 * _NODE_TYPE_BITS - feature_bits - cut_bits
        default_branch = int(class_counts[right].sum() > class_counts[left].sum())
        splits[node_id] = Split(node.conditions, (left, right), default_branch, saved_bits)
    node_bits[ROOT] = node_bits[ROOT]._replace(structure=root_structure_bits)

    target = rows.targets.columns[0]
    parents = np.array([node.parent for node in nodes])
    split_bits = np.array([bits.column + bits.cut for bits in node_bits])
    outcomes = compute_class_outcomes(class_counts, weight_scale, parents, split_bits)
    for node_id, node in enumerate(nodes):
        if node.label is not None:
            outcomes[node_id] = (outcomes[node_id][0].replace_prediction(target, target.levels[node.label]),)
    row_counts = (class_counts.sum(axis=1) * weight_scale).tolist()
    data_bits = sum(bits.data for bits in node_bits)
    return Tree(
        Task.CLASSIFICATION,
        "mdl",
        rows.features.columns,
        rows.targets.columns,
        dict(enumerate(map(Node, row_counts, outcomes, splits, node_bits))),
        Bits(
            model=sum(map(sum, node_bits)) - data_bits,
            data=data_bits,
            baseline=root_structure_bits + float(bits_by_concentration[ROOT].min()),
        ),
        {"leaf_prior": CONCENTRATIONS[concentration_index]},
    )


def _drop_empty_nodes(nodes: Sequence[RoutedNode]) -> list[RoutedNode]:
    """Remove the nodes that no row reaches, with their conditions, and renumber the others."""
    children = list_children(nodes)
    new_ids = {-1: -1}
    retained: list[RoutedNode] = []
    for node_id, node in enumerate(nodes):
        if len(node.rows):
            new_ids[node_id] = len(retained)
            branches = zip(node.conditions, children.get(node_id, ()), strict=True)
            conditions = tuple(condition for condition, child in branches if len(nodes[child].rows))
            retained.append(node._replace(parent=new_ids[node.parent], conditions=conditions))
    return retained


def _count_varying_features(features: Table, row_indices: np.ndarray, excluded: Collection[str]) -> int:
    return sum(
        len(np.unique(array[row_indices])) > 1
        for column, array in features.iter_columns()
        if column.name not in excluded
    )


def _compute_cut_bits(rows: Partition, name: str, left_rows: np.ndarray, right_rows: np.ndarray) -> float:
    """Return the code length of the threshold or the category subset of a split on the feature `name`."""
    column, array = rows.features[name]
    node_rows = np.concatenate([left_rows, right_rows])
    if column.kind is ColumnType.CATEGORY:
        return codes.subset_bits(len(np.unique(array[node_rows])), len(np.unique(array[left_rows])))
    non_missing_rows = node_rows[~is_missing(array[node_rows])]
    n_values = len(np.unique(array[non_missing_rows]))
    if column.kind is ColumnType.ORDERED:
        left, right = _drop_missing(array[left_rows]), _drop_missing(array[right_rows])
        if len(left) and len(right) and left.max() > right.min():
            raise MDLTreeError(f"{name!r} is ordered, so each branch must list consecutive categories.")
    elif len(np.unique(_drop_missing(array))) > MAX_EXACT_BINS:
        # The learner quantizes such a feature, and bounds its distinct values by the row count.
        n_values = max(n_values, int(rows.weights.integers[non_missing_rows].sum() * rows.weights.scale))
    return codes.cut_bits(n_values, len(non_missing_rows) < len(node_rows))


def _drop_missing(values: np.ndarray) -> np.ndarray:
    return values[~is_missing(values)]
