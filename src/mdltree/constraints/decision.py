"""Two-class decisions: the most specific rule that reaches `min_recall` on new rows.

A tree of minimum description length has too few leaves to reach a given recall without a large loss of
specificity. So a larger tree ranks the rows, and afterwards loses the splits that the decision does not need.
The rule is a probability threshold, which the tree stores as its costs.
"""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from math import sqrt
from typing import Any

import numpy as np

from mdltree.data.dataset import Dataset, Partition
from mdltree.data.rare_categories import pool_rare_categories
from mdltree.data.schema import Column, ColumnType
from mdltree.data.table import Table
from mdltree.errors import DataError
from mdltree.learner.parameters import Parameters
from mdltree.model.costs import apply_costs
from mdltree.model.structure import FixedNode
from mdltree.model.tree import ROOT, Tree
from mdltree.model_tree.parameters import ModelTreeParameters
from mdltree.model_tree.sample import draw_rows

N_FOLDS = 5
MAX_SAMPLE_ROWS = 40_000
MAX_TEST_ROWS = 2_000  # Of each class. They give a recall of 90% a standard error of 0.7 points.
N_RECALL_LEVELS = 41
MAX_MIN_LEAF_ROWS = 7
HALF_WEIGHT_ROWS = 3_000  # With this many rows of the rarer class, the ranking tree has half the tree_weight.

type FitFunction = Callable[..., Tree]  # Of a dataset, and parameters that replace the user's.


def fit_min_recall(
    dataset: Dataset, fit: FitFunction, parameters: Parameters, min_recall: float, positive: int
) -> Tree:
    """Cross-validation selects the training recall at which the recall on new rows reaches `min_recall`."""
    sample, groups, class_rows = _draw_sample(dataset)
    is_model_tree = isinstance(parameters, ModelTreeParameters)
    overrides = {} if is_model_tree else _choose_ranking_parameters(parameters, class_rows)
    tree = fit(dataset, **overrides)
    levels = np.linspace(min_recall, 1, N_RECALL_LEVELS)
    totals, accepted = np.zeros(2), np.zeros((2, len(levels)))  # By class: negative, then positive.
    with warnings.catch_warnings(action="ignore"):  # The fit on all rows has given the same warnings.
        for train, test in _iter_folds(sample, groups, dataset.design_effect):
            fold = Dataset.from_partition(train, dataset.executor.thread_count)
            fold_tree = fit(replace(fold, design_effect=dataset.design_effect, is_resample=True), **overrides)
            thresholds = _compute_thresholds(fold_tree, train, positive, levels)
            scores, is_positive, weights = _score_rows(fold_tree, test, positive)
            class_weights = np.stack([weights * ~is_positive, weights * is_positive])
            totals += class_weights.sum(axis=1)
            accepted += class_weights @ (scores[:, None] > thresholds)
            if totals.min() >= MAX_TEST_ROWS:
                break
        if not totals.all():
            raise DataError(
                "min_recall requires cross-validation, but a class has too few independent rows for it. "
                "Add rows, or use costs."
            )
        false_positive_rates, recalls = accepted / totals[:, None]
        is_reached = recalls >= min_recall - 1e-12
        # The last entry is the rule that accepts every row.
        index = int(np.append(is_reached, True).argmax())
        threshold = np.append(_compute_thresholds(tree, sample, positive, levels), 0.0)[index]
        tree = _apply_threshold(tree, positive, threshold)
        if not tree.is_model_tree:
            # The columns of a given structure are exempt from pooling, so repeat the first fit's pooling.
            unpooled_names = {column.name for column in tree.columns if not column.pooled_count}
            pooled = pool_rare_categories(dataset, exempt_names=unpooled_names)
            tree = fit(pooled, forced_splits=_build_structure(tree), effort=0, is_ranking=True)
            # The refit smooths the probabilities again, which may not lower the training recall.
            scores, counts, _ = _list_leaf_rates(tree, positive)
            limit = _find_thresholds(scores, counts, levels[:1])[0]
            tree = _apply_threshold(tree, positive, min(threshold, limit))
    recorded = {
        "tree_weight": parameters.tree_weight,
        "effort": parameters.effort,
        "min_recall": min_recall,
        "pos_label": tree.classes[positive],
        "cv_sensitivity": round(float(np.append(recalls, 1)[index]), 4),
        "cv_specificity": round(1 - float(np.append(false_positive_rates, 1)[index]), 4),
    }
    return replace(tree, parameters={**asdict(parameters), **tree.parameters, **recorded})


def _choose_ranking_parameters(parameters: Parameters, class_rows: np.ndarray) -> dict[str, Any]:
    overrides: dict[str, Any] = {
        "tree_weight": parameters.tree_weight * class_rows.min() / (class_rows.min() + HALF_WEIGHT_ROWS),
        "effort": 0 if parameters.effort <= 1 else parameters.effort,
        "is_ranking": True,
    }
    if parameters.tree_weight > 1:  # The user asked for a smaller tree.
        overrides["tree_weight"] += parameters.tree_weight - 1
    if parameters.min_samples_leaf == 1:
        overrides["min_samples_leaf"] = int(np.clip(sqrt(class_rows.sum()) / 4, 1, MAX_MIN_LEAF_ROWS))
    return overrides


def _draw_sample(dataset: Dataset) -> tuple[Partition, np.ndarray | None, np.ndarray]:
    """Return distinct rows in hash order, their groups, and the dataset's effective rows in each class."""
    if dataset.groups is not None:
        partitions = dataset.executor.persist(_append_groups, dataset.partitions, dataset.groups)
        dataset = replace(dataset, partitions=partitions, groups=None)
    rows, _, class_weights = draw_rows(dataset, MAX_SAMPLE_ROWS)
    arrays, n_features, n_rows = rows.features.arrays, len(dataset.features), rows.features.n_rows
    sample = Partition(
        Table(dataset.features, arrays[:n_features], n_rows),
        Table(dataset.targets, rows.targets.arrays, n_rows),
        rows.weights,
    )
    return sample, arrays[-1] if len(arrays) > n_features else None, class_weights * dataset.weight_scale


def _append_groups(partition: Partition, labels: np.ndarray) -> Partition:
    table = partition.features
    column = Column(max(table.column_names, default="") + " group", ColumnType.NUMBER)  # A new name.
    values = (labels.view(np.uint64) % np.uint64(2**53 - 111)).astype(np.float64)  # Exact as floats.
    return partition._replace(features=Table((*table.columns, column), (*table.arrays, values), table.n_rows))


def _iter_folds(
    sample: Partition, groups: np.ndarray | None, design_effect: float
) -> Iterator[tuple[Partition, Partition]]:
    """Yield training and test rows. Independent repeats of a row are divided among the folds."""
    weights, classes = sample.weights.integers, sample.targets.arrays[0]
    are_counts = groups is None and design_effect == 1 and sample.weights.scale == 1
    sizes, order = weights if are_counts else np.ones_like(weights), classes.argsort(kind="stable")
    stops = np.empty_like(weights)
    stops[order] = sizes[order].cumsum()
    if groups is not None:
        stops = np.unique(groups, return_inverse=True)[1]
    for fold in range(N_FOLDS):
        test_weights = ((stops + fold) // N_FOLDS - (stops - sizes + fold) // N_FOLDS) * (weights // sizes)
        train, test = (
            sample._replace(weights=sample.weights._replace(integers=part)).take_rows(part > 0, False)
            for part in (weights - test_weights, test_weights)
        )
        if test_weights.any() and len(np.unique(train.targets.arrays[0])) == 2:
            yield train, test


def _score_rows(tree: Tree, rows: Partition, positive: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    scores = tree.predict_proba(rows.features)[:, positive]
    return scores, rows.targets.arrays[0] == positive, rows.weights.integers * rows.weights.scale


def _list_leaf_rates(tree: Tree, positive: int) -> np.ndarray:
    """Return three rows: each leaf's probability, its positive rows, and all its rows."""
    leaves = [tree.nodes[leaf] for leaf in tree.leaves]
    return np.array(
        [
            (leaf.outcome.probabilities[positive], leaf.outcome.counts[positive], leaf.n_rows)
            for leaf in leaves
        ]
    ).T


def _compute_thresholds(tree: Tree, rows: Partition, positive: int, levels: np.ndarray) -> np.ndarray:
    """Return the highest threshold that reaches each recall of `levels`, and the first on the counts."""
    if tree.is_model_tree:
        scores, is_positive, weights = _score_rows(tree, rows, positive)
        return _find_thresholds(scores, weights * is_positive, levels)
    # Expected counts also order the leaves that have no positive training row.
    scores, counts, n_rows = _list_leaf_rates(tree, positive)
    return np.minimum(
        _find_thresholds(scores, scores * n_rows, levels), _find_thresholds(scores, counts, levels[:1])
    )


def _find_thresholds(scores: np.ndarray, positive_weights: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """A threshold is midway between two scores, so that rounding in an export cannot change a decision."""
    negated, ranks = np.unique(-scores.round(12), return_inverse=True)
    captured = np.bincount(ranks, positive_weights).cumsum()
    midpoints = np.append(-(negated[:-1] + negated[1:]) / 2, 0.0)
    return midpoints[captured.searchsorted((levels - 1e-12) * captured[-1])]


def _apply_threshold(tree: Tree, positive: int, threshold: float) -> Tree:
    costs = np.zeros((2, 2))
    costs[positive, 1 - positive], costs[1 - positive, positive] = 1 - threshold, threshold
    return apply_costs(tree, costs / (costs[costs > 0].min()))


def _build_structure(tree: Tree) -> FixedNode:
    """Keep the splits that separate decisions, shorten the description or are forced, and their ancestors."""
    needed = tree.decision_view().parents
    structures: dict[int, FixedNode] = {}
    saved_bits = dict.fromkeys(tree.nodes, 0.0)
    for node_id, node in reversed(list(tree.nodes.items())):
        structures[node_id] = FixedNode(is_open=False)
        if (split := node.split) is None:
            continue
        children = tuple(structures[child] for child in split.children)
        bits = split.saved_bits + sum(saved_bits[child] for child in split.children)
        is_forced = split.is_forced or any(
            item.is_forced for child in children for item in child.iter_nodes()
        )
        if bits > 0 or is_forced or split.children[0] in needed:
            saved_bits[node_id] = max(bits, 0.0)
            structures[node_id] = FixedNode(
                split.column,
                split.conditions,
                split.otherwise,
                children,
                is_open=False,
                is_forced=split.is_forced,
            )
    return structures[ROOT]
