"""The labeled rows on which a classification tree is inspected: prepare, align and route them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mdltree.data.alignment import align_table
from mdltree.data.dataset import Partition
from mdltree.data.preparation import prepare_rows
from mdltree.data.roles import resolve_roles
from mdltree.data.table import UNSEEN
from mdltree.errors import DataError, MDLTreeError
from mdltree.model.conditions import Condition
from mdltree.model.paths import iter_node_rows
from mdltree.model.tree import ROOT, Task, Tree


class RoutedNode(NamedTuple):
    """A node with the rows that reach it. A tree is a list of these in depth-first order."""

    parent: int  # -1 for the root.
    rows: np.ndarray
    conditions: tuple[Condition, ...] = ()  # One for each child; empty in a leaf.
    label: Any = None  # The class that a specification gives a leaf, if any.


def prepare_classification_rows(
    data: Any, target: Any, sample_weight: Any, weight_mode: str
) -> tuple[Partition, np.ndarray]:
    """Return the rows that have a class and a positive weight, and their indices in `data`."""
    raw_rows = resolve_roles(data, target, sample_weight)
    prepared = prepare_rows(raw_rows, is_classification=True, weight_mode=weight_mode)
    return prepared.partition, prepared.row_indices


def require_classification_tree(tree: Tree, function_name: str) -> None:
    if tree.task is not Task.CLASSIFICATION:
        raise MDLTreeError(
            f"{function_name} requires a classification tree; this tree's task is {tree.task}."
        )
    if tree.is_model_tree:
        raise MDLTreeError(
            f"{function_name} supports only trees without terms. For a model tree, use account(model)."
        )


def align_training_rows(tree: Tree, rows: Partition) -> Partition:
    """Return `rows` with the features that `tree` was fitted on, in the tree's types and category codes."""
    features = [column for column in tree.columns if not column.left_out]
    table = align_table(rows.features, features, tree.columns)
    for column, array in table.iter_columns():
        if column.is_categorical and array.min() == UNSEEN:
            raise DataError(
                f"Feature {column.name!r} has a category that is not in the tree's training data. "
                "Pass the rows that the tree was fitted on."
            )
    return rows._replace(features=table)


def route_rows(tree: Tree, rows: Partition) -> list[RoutedNode]:
    """Route aligned `rows` to the leaves of `tree`. Node ids become consecutive indices."""
    node_rows = {node_id: np.zeros(0, np.int64) for node_id in tree.nodes}
    node_rows.update((node_id, indices) for node_id, _, indices in iter_node_rows(tree, rows.features))
    node_indices = {node_id: index for index, node_id in enumerate(tree.nodes)}
    nodes = []
    for node_id, node in tree.nodes.items():
        split = node.split
        if split and sum(len(node_rows[child]) for child in split.children) < len(node_rows[node_id]):
            raise DataError(f"Some rows match no branch of the split on {split.column!r} at node {node_id}.")
        parent = -1 if node_id == ROOT else node_indices[tree.parents[node_id]]
        nodes.append(RoutedNode(parent, node_rows[node_id], split.conditions if split else ()))
    return nodes


def list_children(nodes: Sequence[RoutedNode]) -> dict[int, list[int]]:
    """Return the children of each internal node, in branch order."""
    children: dict[int, list[int]] = {index: [] for index, node in enumerate(nodes) if node.conditions}
    for index, node in enumerate(nodes[1:], 1):
        children[node.parent].append(index)
    return children


def count_node_classes(nodes: Sequence[RoutedNode], rows: Partition) -> np.ndarray:
    """Return the integer weights by node and class."""
    labels, weights = rows.targets.arrays[0], rows.weights.integers
    n_classes = len(rows.targets.columns[0].levels)
    return np.array(
        [np.bincount(labels[node.rows], weights[node.rows], n_classes) for node in nodes], np.int64
    )
