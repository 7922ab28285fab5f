"""Active learning: rank unlabeled rows by how much their labels would improve a tree.

A row's priority is the variance of its leaf's estimate (label variance / training rows), times the number
of unlabeled rows in that leaf. Each ranked row counts as one more training row of its leaf, so a batch is
spread over the leaves. In a model tree, the label variance is that of the row's own prediction, and the most
uncertain rows of a leaf come first.
"""

from typing import Any, NamedTuple

import numpy as np

from mdltree.data.alignment import align_table
from mdltree.errors import MDLTreeError
from mdltree.model.nodes import Node
from mdltree.model.tree import get_fitted_tree


class LabelingRanking(NamedTuple):
    """Every row, in descending order of priority."""

    rows: np.ndarray  # Zero-based indices in the table.
    leaves: np.ndarray
    priorities: np.ndarray  # As fractions of the first row's priority.


def rank_for_labelling(model: Any, rows: Any) -> LabelingRanking:
    """Rank unlabeled `rows` by how informative their labels are to a tree or a fitted estimator."""
    tree = get_fitted_tree(model)
    if not tree.is_supervised:
        raise MDLTreeError("An unsupervised tree has no target, so rows cannot be ranked for labeling.")
    leaves, _, probabilities = tree.predictor.predict_all(
        align_table(rows, tree.tested_columns, tree.columns)
    )
    node_ids, node_indices, unlabeled_counts = np.unique(leaves, return_inverse=True, return_counts=True)
    nodes = [tree.nodes[node_id] for node_id in node_ids.tolist()]
    if tree.is_model_tree and tree.classes:
        label_variances = 1 - np.square(probabilities).sum(axis=1)
    else:
        label_variances = np.array(list(map(_compute_label_variance, nodes)))[node_indices]
    # No training row terminates at an internal node.
    training_counts = np.array([0 if node.split else node.n_rows for node in nodes])
    ranks = _rank_within_nodes(node_indices, unlabeled_counts, label_variances)
    labeled_counts = training_counts[node_indices] + ranks + 1
    priorities = unlabeled_counts[node_indices] * label_variances / labeled_counts
    order = np.argsort(-priorities, kind="stable")
    return LabelingRanking(order, leaves[order], priorities[order] / (priorities.max(initial=0) or 1))


def _compute_label_variance(node: Node) -> float:
    """Return the variance of a node's labels, or a multiple of the variance of its model's residuals."""
    if node.model is None:
        return node.outcome.compute_label_variance()
    low, high = node.model.residual_interval
    return (high - low) ** 2


def _rank_within_nodes(node_indices: np.ndarray, row_counts: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Number the rows of each node from 0 by descending variance. Ties are shuffled: files may be sorted."""
    shuffled_rows = np.random.default_rng(0).permutation(len(node_indices))
    grouped_rows = shuffled_rows[np.lexsort((-variances[shuffled_rows], node_indices[shuffled_rows]))]
    group_starts = row_counts.cumsum() - row_counts
    return grouped_rows.argsort() - group_starts[node_indices]
