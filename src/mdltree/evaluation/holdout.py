"""Holdout evaluation: the predictions and metrics of a fitted tree on rows that it was not fitted on."""

from dataclasses import replace
from typing import Any

import numpy as np

from mdltree.data.alignment import align_array, align_table, get_category_index
from mdltree.data.dataset import convert_to_classes, convert_to_numeric_target
from mdltree.data.preparation import prepare_rows
from mdltree.data.roles import RawPartition
from mdltree.data.schema import Category, Column
from mdltree.data.table import UNSEEN
from mdltree.errors import MDLTreeError
from mdltree.evaluation.design_effect import find_copies
from mdltree.evaluation.events import EventPredictions, collect_event_predictions, compute_event_metrics
from mdltree.evaluation.metrics import (
    Predictions,
    compute_classification_metrics,
    compute_regression_metrics,
    group_rows_by_leaf,
)
from mdltree.evaluation.results import Evaluation
from mdltree.model.baseline import select_prediction_values
from mdltree.model.event_outcomes import RateOutcome
from mdltree.model.formatting import (
    format_quantity,
)
from mdltree.model.histograms import Histogram, get_prediction_column
from mdltree.model.outcomes import ClassOutcome
from mdltree.model.prediction import RowPredictions
from mdltree.model.tree import Tree


def check_supervised(tree: Tree) -> None:
    """Raise MDLTreeError if `tree` has no target."""
    if not tree.is_supervised:
        raise MDLTreeError("An unsupervised tree has no target. Pass a classification or regression tree.")


def evaluate_test_set(tree: Tree, data: Any, raw: RawPartition, weight_mode: str = "auto") -> Evaluation:
    """Return the metrics of `tree` on the rows of `data`, whose target and weights are in `raw`.

    Rows with a missing target are excluded. A class that was not seen in training counts as an error.
    """
    outputs = tree.predictor.predict_all(align_table(data, tree.tested_columns, tree.columns))
    # A test set is not subject to the limits on the class count, so its classes are encoded afterwards.
    if raw.target and not tree.classes:
        raw = raw._replace(target=convert_to_numeric_target(*raw.target))
    rows = prepare_rows(raw, is_classification=False, weight_mode=weight_mode)
    _, targets, weights = rows.partition
    outputs = RowPredictions(*(array[rows.row_indices] for array in outputs))
    target_column, actual = targets.columns[0], targets.arrays[0]
    row_weights = weights.integers * weights.scale
    method = f"Holdout validation of the fitted tree on {format_quantity(len(actual), 'test row')}."
    design_effect = 1.0 if weight_mode == "counts" else find_copies(tree, rows.partition)[0]
    predictions: Any
    result: Evaluation
    if tree.task.has_events:
        predictions = collect_event_predictions(tree, tree, outputs, targets, row_weights)
        result = compute_event_metrics(tree, predictions, method=method, design_effect=design_effect)
    elif not tree.classes:
        actual = align_array(tree.target, target_column, actual)
        predictions = collect_predictions(tree, tree.target, outputs, actual, row_weights)
        result = compute_regression_metrics(tree, predictions, method=method, design_effect=design_effect)
    else:
        actual, unseen_classes = _encode_classes(tree, target_column, actual)
        predictions = collect_predictions(tree, tree.target, outputs, actual, row_weights)
        result = compute_classification_metrics(
            tree, predictions, method=method, unseen_classes=unseen_classes, design_effect=design_effect
        )
    if not _match_training_statistics(tree, predictions):
        return result
    method = (
        "Resubstitution: every leaf has its training statistics, so these are the training rows. "
        "Expect a higher error on new rows. To estimate it, cross-validate or use a separate test set."
    )
    return replace(result, method=method, is_resubstitution=True)


def _match_training_statistics(tree: Tree, predictions: Predictions | EventPredictions) -> bool:
    """Return whether each leaf receives its training class counts, or row count and standard deviation."""
    weights = predictions.weights
    assert weights is not None
    if not np.isclose(weights.sum(), tree.root.n_rows):
        return False
    if (
        tree.n_leaves == 1
    ):  # Half of a stratified split would match the leaf, but not a model tree's histogram.
        return isinstance(predictions, Predictions) and any(
            _match_histogram(tree, item, predictions) for item in tree.histograms if item.column is None
        )
    for leaf, rows in group_rows_by_leaf(predictions.leaves, weights):
        node, actual = tree.nodes[leaf], predictions.actual[rows]
        if isinstance(node.outcome, ClassOutcome):
            expected = np.array(node.outcome.counts)
            observed = np.bincount(actual, weights[rows], len(expected))[: len(expected)]
        elif isinstance(node.outcome, RateOutcome):
            expected = np.array([node.n_rows, node.outcome.events])
            observed = np.array([weights[rows].sum(), weights[rows] @ actual])
        else:
            expected = np.array([node.n_rows, node.outcome.deviation])
            observed = np.array(
                [weights[rows].sum(), np.sqrt(np.cov(actual, aweights=weights[rows], ddof=0))]
            )
        if not np.allclose(observed, expected, rtol=1e-4):
            return False
    return True


def _match_histogram(tree: Tree, histogram: Histogram, predictions: Predictions) -> bool:
    from mdltree.model.histogram_kernel import count_bins  # Imports Numba.

    outputs = RowPredictions(predictions.leaves, predictions.predicted, predictions.probabilities)
    column = get_prediction_column(tree.target), select_prediction_values(tree, outputs)
    return np.allclose(count_bins([column], [histogram.edges], predictions.weights)[0], histogram.counts)


def collect_predictions(
    tree: Tree, target: Column, outputs: RowPredictions, actual: np.ndarray, weights: np.ndarray
) -> Predictions:
    """Return the `outputs` of `tree` with the actual values.

    Classes are indices into `target.levels`, which may include classes that `tree` lacks.
    """
    leaves, predicted, probabilities = outputs
    baseline = tree.null_prediction
    if tree.classes:
        class_indices = np.array([target.category_indices[level] for level in tree.classes])
        predicted, baseline = class_indices[predicted], target.category_indices[baseline]
        probabilities = np.zeros((len(leaves), len(target.levels)))
        probabilities[:, class_indices] = outputs.probabilities
    return Predictions(
        leaves=leaves,
        actual=actual,
        predicted=predicted,
        probabilities=probabilities,
        weights=weights,
        baseline=np.full(len(leaves), baseline),
    )


def _encode_classes(tree: Tree, column: Column, values: np.ndarray) -> tuple[np.ndarray, list[Category]]:
    """Return each row's index into `tree.classes` followed by the unseen classes, and those classes."""
    column, codes = convert_to_classes(column, values)
    class_indices = np.array([get_category_index(tree.target, level) for level in column.levels])
    unseen_codes = np.flatnonzero(class_indices == UNSEEN)
    class_indices[unseen_codes] = len(tree.classes) + np.arange(len(unseen_codes))
    return class_indices[codes], [column.levels[code] for code in unseen_codes]
