"""The backtest of each leaf: its predictions against the labels of new rows, accumulated in batches."""

from math import sqrt
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from mdltree.data.alignment import align_array
from mdltree.data.schema import Category
from mdltree.data.table import ColumnData, is_missing
from mdltree.model.design_effect import get_design_effect
from mdltree.model.diagnostics import get_reported_classes
from mdltree.model.intervals import Interval, compute_mean_interval, compute_rate_interval
from mdltree.model.prediction import RowPredictions
from mdltree.model.tree import Task, Tree

_SIGNIFICANCE_LEVEL = 0.05  # For all leaves together.
_MIN_REGRESSION_ROWS = 10  # Fewer do not determine the variance of the residuals.


class LeafBacktest(NamedTuple):
    leaf: int
    n_rows: float  # With a label.
    reported_class: Category | None  # The class whose rate is compared; None in regression.
    expected: float  # The mean predicted probability or value.
    observed: float
    interval: Interval  # The 95% confidence interval of `observed`.
    error: float  # The error rate, or the RMSE.
    is_miscalibrated: bool  # The difference exceeds the sampling error of these and the training rows.


class Backtest(NamedTuple):
    n_rows: float
    error: float  # The error rate, or the RMSE.
    leaves: tuple[LeafBacktest, ...]


def predicts_labels(tree: Tree) -> bool:
    """Return whether a prediction can be compared directly with the row's value of the target."""
    return tree.task in (Task.CLASSIFICATION, Task.REGRESSION)


class BacktestAccumulator:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._classes = np.zeros(max(tree.nodes) + 1, np.intp)
        for node_id, class_index in get_reported_classes(tree).items():
            self._classes[node_id] = class_index
        # By node id: the sums of 1, the prediction, the residual and the loss.
        self._sums = np.zeros((4, len(self._classes)))

    def add_rows(self, outputs: RowPredictions, labels: ColumnData, weights: np.ndarray | None) -> None:
        """Rows without a label are skipped. A class that was not seen in training counts as an error."""
        actual = align_array(self._tree.target, *labels)
        if (is_unlabeled := is_missing(actual)).any():
            outputs, actual = (
                RowPredictions(*(array[~is_unlabeled] for array in outputs)),
                actual[~is_unlabeled],
            )
            weights = None if weights is None else weights[~is_unlabeled]
        leaves, expected = outputs.leaves, outputs.decisions
        if self._tree.classes:
            classes = self._classes[leaves]
            expected = np.take_along_axis(outputs.probabilities, classes[:, None], axis=1)[:, 0]
            residuals, losses = (actual == classes) - expected, actual != outputs.decisions
        else:
            residuals = actual - expected
            losses = residuals * residuals
        self._sums[0] += np.bincount(leaves, weights, len(self._classes))
        for sums, values in zip(self._sums[1:], (expected, residuals, losses), strict=True):
            sums += np.bincount(leaves, values if weights is None else values * weights, len(sums))

    def build_result(self) -> Backtest | None:
        """Return None if no row had a label."""
        tree, n_rows = self._tree, float(self._sums[0].sum())
        if not n_rows:
            return None
        node_ids = np.flatnonzero(self._sums[0]).tolist()
        max_z_score = NormalDist().inv_cdf(1 - _SIGNIFICANCE_LEVEL / 2 / len(node_ids))
        error = tree.root.outcome.convert_loss_to_error(float(self._sums[3].sum()) / n_rows)
        return Backtest(n_rows, error, tuple(self._test_leaf(node_id, max_z_score) for node_id in node_ids))

    def _test_leaf(self, node_id: int, max_z_score: float) -> LeafBacktest:
        tree, n_rows = self._tree, float(self._sums[0, node_id])
        expected, residual, loss = (self._sums[1:, node_id] / n_rows).tolist()
        observed, n_training_rows = expected + residual, max(tree.nodes[node_id].n_rows, 1)
        if tree.classes:
            observed = min(max(round(observed, 12), 0.0), 1.0)
            pooled_rate = expected + residual * n_rows / (n_rows + n_training_rows)
            variance, continuity = pooled_rate * (1 - pooled_rate), 0.5 / n_rows
            interval = compute_rate_interval(observed * n_rows, n_rows)
        else:
            variance, continuity = max(loss - residual**2, 0.0), 1e-9 * abs(expected)
            interval = compute_mean_interval(observed, variance, n_rows)
        mean_variance = variance * (1 / n_rows + get_design_effect(tree) / n_training_rows)
        is_testable = bool(tree.classes) or n_rows >= _MIN_REGRESSION_ROWS
        return LeafBacktest(
            leaf=node_id,
            n_rows=n_rows,
            reported_class=tree.classes[self._classes[node_id]] if tree.classes else None,
            expected=expected,
            observed=observed,
            interval=interval,
            error=tree.root.outcome.convert_loss_to_error(loss),
            is_miscalibrated=is_testable
            and abs(residual) - continuity > max_z_score * sqrt(max(mean_variance, 0)),
        )
