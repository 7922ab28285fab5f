"""Classification and regression metrics from actual values and predictions.

Confidence intervals treat weights as row counts, so relative weights must be scaled as in training.
`design_effect` is the number of such rows per independent observation.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import sqrt
from typing import NamedTuple

import numpy as np

from mdltree.data.schema import Category
from mdltree.errors import DataError
from mdltree.evaluation.curves import Ranking, build_lift_table, compute_calibration, compute_ranking
from mdltree.evaluation.results import (
    ClassificationEvaluation,
    ClassMetrics,
    LeafMetrics,
    RegressionEvaluation,
)
from mdltree.model.diagnostics import get_majority_class, get_rarest_class, get_reported_classes
from mdltree.model.intervals import Interval, compute_mean_interval, compute_rate_interval
from mdltree.model.tree import Tree


class Predictions(NamedTuple):
    """Arrays with one entry for each evaluated row. Classes are indices into the reported tree's classes."""

    leaves: np.ndarray  # The row's terminal node in the reported tree.
    actual: np.ndarray
    predicted: np.ndarray
    probabilities: np.ndarray = np.empty((0, 0))  # One column for each class; unused in regression.
    weights: np.ndarray | None = None  # Default: 1 for each row.
    baseline: np.ndarray | None = None  # The null model's values in regression. Default: the root's.


def compute_classification_metrics(
    tree: Tree,
    predictions: Predictions,
    *,
    method: str,
    cross_validated: bool = False,
    unseen_classes: Sequence[Category] = (),
    design_effect: float = 1.0,
) -> ClassificationEvaluation:
    """Return the metrics of `predictions`. `unseen_classes` take the indices after `tree.classes`."""
    actual, predicted = predictions.actual, predictions.predicted
    weights = _resolve_weights(predictions)
    # Each metric has its own null model: the majority class for the error, and the cheapest for the cost.
    majority_class, cheapest_class = get_majority_class(tree), tree.null_prediction
    classes = (*tree.classes, *unseen_classes)
    n_rows = float(weights.sum())
    n_errors = float(weights[actual != predicted].sum())
    probabilities = predictions.probabilities
    rankings = [
        compute_ranking(actual == index, scores, weights) for index, scores in enumerate(probabilities.T)
    ]
    class_metrics = _compute_class_metrics(classes, predictions, weights, rankings)
    aucs = [metrics.auc for metrics in class_metrics if metrics.auc is not None]

    cost = baseline_cost = None
    if tree.costs is not None and not unseen_classes:
        cost_matrix = np.array(tree.costs)
        cost = _compute_mean(cost_matrix[actual, predicted], weights)
        baseline_cost = _compute_mean(
            cost_matrix[actual, tree.target.category_indices[cheapest_class]], weights
        )

    result = ClassificationEvaluation(
        method=method,
        cross_validated=cross_validated,
        n_rows=n_rows,
        error=n_errors / n_rows,
        interval=compute_rate_interval(n_errors, n_rows, design_effect),
        baseline_error=_compute_mean(actual != majority_class, weights),
        baseline_class=tree.classes[majority_class],
        leaves=_compute_leaf_rates(tree, predictions, weights, design_effect),
        classes=class_metrics,
        confusion=_compute_confusion(classes, predictions, weights),
        brier=_compute_brier_score(len(classes), predictions, weights),
        auc=sum(aucs) / len(aucs) if aucs else None,
        cost=cost,
        baseline_cost=baseline_cost,
        curves=tuple(ranking.curve if ranking else () for ranking in rankings),
    )
    if len(classes) != 2 or unseen_classes:
        is_correct, confidences = actual == probabilities.argmax(axis=1), probabilities.max(axis=1)
        return replace(
            result, calibration=compute_calibration(is_correct, confidences, weights / design_effect)
        )

    index = get_rarest_class(tree)
    is_positive, scores, ranking = actual == index, probabilities[:, index], rankings[index]
    # The final tree's leaves would overstate a cross-validated lift, and a model tree ranks within leaves.
    leaves = None if cross_validated or tree.is_model_tree else predictions.leaves
    return replace(
        result,
        calibration=compute_calibration(is_positive, scores, weights / design_effect),
        pos_label=classes[index],
        sensitivity=class_metrics[index].recall,
        specificity=class_metrics[1 - index].recall,
        ppv=class_metrics[index].precision,
        npv=class_metrics[1 - index].precision,
        ks=ranking.ks if ranking else None,
        top_lift=ranking.top_lift if ranking else None,
        lift_table=build_lift_table(is_positive, scores, weights, leaves) if ranking else (),
    )


def compute_regression_metrics(
    tree: Tree,
    predictions: Predictions,
    *,
    method: str,
    cross_validated: bool = False,
    design_effect: float = 1.0,
) -> RegressionEvaluation:
    """Return the metrics of `predictions`."""
    actual, predicted = predictions.actual.astype(np.float64), predictions.predicted
    weights = _resolve_weights(predictions)
    baseline = float(tree.null_prediction) if predictions.baseline is None else predictions.baseline
    squared_errors = (actual - predicted) ** 2
    mse, mse_interval = _compute_mean_and_interval(squared_errors, weights / design_effect)
    variance = _compute_mean((actual - _compute_mean(actual, weights)) ** 2, weights)

    leaves = []
    for leaf, rows in group_rows_by_leaf(predictions.leaves, weights):
        leaf_weights = weights[rows]
        expected = _compute_mean(predicted[rows], leaf_weights)
        observed, interval = _compute_mean_and_interval(actual[rows], leaf_weights / design_effect)
        rmse = sqrt(_compute_mean(squared_errors[rows], leaf_weights))
        leaves.append(LeafMetrics(leaf, float(leaf_weights.sum()), None, expected, observed, interval, rmse))

    return RegressionEvaluation(
        method=method,
        cross_validated=cross_validated,
        n_rows=float(weights.sum()),
        error=sqrt(mse),
        interval=Interval(sqrt(max(mse_interval.low, 0.0)), sqrt(mse_interval.high)),
        baseline_error=sqrt(_compute_mean((actual - baseline) ** 2, weights)),
        leaves=tuple(leaves),
        calibration=compute_calibration(actual, predicted, weights / design_effect),
        mae=_compute_mean(np.abs(actual - predicted), weights),
        r2=1 - mse / variance if np.ptp(actual) and variance else None,
    )


def _resolve_weights(predictions: Predictions) -> np.ndarray:
    if predictions.weights is None:
        weights = np.ones(len(predictions.actual))
    else:
        weights = np.asarray(predictions.weights, np.float64)
    if not weights.any():
        raise DataError("There are no rows to evaluate. Pass rows whose target is not missing.")
    return weights


def _compute_leaf_rates(
    tree: Tree, predictions: Predictions, weights: np.ndarray, design_effect: float
) -> tuple[LeafMetrics, ...]:
    reported_classes = get_reported_classes(tree)
    leaves = []
    for leaf, rows in group_rows_by_leaf(predictions.leaves, weights):
        class_index = reported_classes[leaf]
        actual, leaf_weights = predictions.actual[rows], weights[rows]
        n_rows = float(leaf_weights.sum())
        observed = _compute_mean(actual == class_index, leaf_weights)
        leaves.append(
            LeafMetrics(
                leaf=leaf,
                n_rows=n_rows,
                reported_class=tree.classes[class_index],
                expected=_compute_mean(predictions.probabilities[rows, class_index], leaf_weights),
                observed=observed,
                interval=compute_rate_interval(observed * n_rows, n_rows, design_effect),
                error=_compute_mean(actual != predictions.predicted[rows], leaf_weights),
            )
        )
    return tuple(leaves)


def _compute_class_metrics(
    classes: Sequence[Category],
    predictions: Predictions,
    weights: np.ndarray,
    rankings: Sequence[Ranking | None],
) -> tuple[ClassMetrics, ...]:
    actual, predicted = predictions.actual, predictions.predicted
    n_actual = np.bincount(actual, weights, len(classes)).tolist()
    n_predicted = np.bincount(predicted, weights, len(classes)).tolist()
    n_correct = np.bincount(actual, weights * (actual == predicted), len(classes)).tolist()
    aucs = {index: ranking.auc for index, ranking in enumerate(rankings) if ranking}
    return tuple(
        ClassMetrics(
            level=level,
            n_rows=n_actual[index],
            precision=_divide_or_none(n_correct[index], n_predicted[index]),
            recall=_divide_or_none(n_correct[index], n_actual[index]),
            f1=_divide_or_none(2 * n_correct[index], n_actual[index] + n_predicted[index]),
            auc=aucs.get(index),
        )
        for index, level in enumerate(classes)
    )


def _compute_confusion(
    classes: Sequence[Category], predictions: Predictions, weights: np.ndarray
) -> dict[tuple[Category, Category], float]:
    """Return the non-zero cells only, as a dense matrix of many classes would be large."""
    n_classes = len(classes)
    row_cells = predictions.actual.astype(np.int64) * n_classes + predictions.predicted
    cells, cell_indices = np.unique(row_cells, return_inverse=True)
    counts = np.bincount(cell_indices, weights)
    return {
        (classes[cell // n_classes], classes[cell % n_classes]): count
        for cell, count in zip(cells.tolist(), counts.tolist(), strict=True)
        if count
    }


def _compute_brier_score(n_classes: int, predictions: Predictions, weights: np.ndarray) -> float:
    actual, probabilities = predictions.actual, predictions.probabilities
    is_seen = actual < probabilities.shape[1]
    actual_probabilities = np.zeros(len(actual))  # An unseen class has probability 0.
    actual_probabilities[is_seen] = probabilities[is_seen, actual[is_seen]]
    squared_errors = np.einsum("ij,ij->i", probabilities, probabilities) - 2 * actual_probabilities + 1
    score = max(_compute_mean(squared_errors, weights), 0.0)
    return score / 2 if n_classes == 2 else score


def group_rows_by_leaf(leaves: np.ndarray, weights: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Return each leaf id with the indices of its rows, excluding rows of zero weight."""
    order = np.argsort(leaves, kind="stable")
    order = order[weights[order] > 0]
    leaf_ids, starts = np.unique(leaves[order], return_index=True)
    return list(zip(leaf_ids.tolist(), np.split(order, starts[1:]), strict=True))


def _compute_mean(values: np.ndarray, weights: np.ndarray) -> float:
    return float(np.average(values, weights=weights))


def _compute_mean_and_interval(values: np.ndarray, weights: np.ndarray) -> tuple[float, Interval]:
    mean = _compute_mean(values, weights)
    variance = _compute_mean((values - mean) ** 2, weights)
    return mean, compute_mean_interval(mean, variance, float(weights.sum()))


def _divide_or_none(numerator: float, denominator: float) -> float | None:
    return numerator / denominator if denominator else None
