from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics

from mdltree.errors import DataError
from mdltree.evaluation.metrics import Predictions, compute_classification_metrics, compute_regression_metrics
from tests.trees import make_random_tree

N_ROWS = 400


def sample_leaves(seed, task):
    """Return a random tree, a generator, random leaf ids, and row weights if `seed` is odd."""
    tree, generator = make_random_tree(seed, task, n_splits=6), np.random.default_rng(seed)
    leaves = generator.choice(tree.leaves, N_ROWS)
    weights = generator.uniform(0.1, 3, N_ROWS) if seed % 2 else None
    return tree, generator, leaves, weights


def sample_class_predictions(seed):
    """Return a random tree, and its predictions for classes that are drawn from its leaves."""
    tree, generator, leaves, weights = sample_leaves(seed, "classification")
    probabilities = np.array([tree.nodes[leaf].outcome.probabilities for leaf in leaves])
    actual = np.array([generator.choice(len(row), p=row) for row in probabilities])
    return tree, Predictions(leaves, actual, probabilities.argmax(axis=1), probabilities, weights)


@pytest.mark.parametrize("seed", range(12))
def test_classification_metrics_equal_scikit_learn(seed):
    tree, predictions = sample_class_predictions(seed)
    leaves, actual, predicted, probabilities, weights, _ = predictions
    result = compute_classification_metrics(tree, predictions, method="Test set.")

    options = {"sample_weight": weights}
    assert result.error == pytest.approx(1 - metrics.accuracy_score(actual, predicted, **options))
    assert result.interval.low < result.error < result.interval.high
    baseline = np.full(N_ROWS, tree.root.outcome.decision)
    assert result.baseline_error == pytest.approx(1 - metrics.accuracy_score(actual, baseline, **options))
    assert result.brier == pytest.approx(metrics.brier_score_loss(actual, probabilities, **options))
    scores = probabilities if len(tree.classes) > 2 else probabilities[:, 1]
    assert result.auc == pytest.approx(metrics.roc_auc_score(actual, scores, multi_class="ovr", **options))
    matrix = [[result.confusion.get((row, column), 0) for column in tree.classes] for row in tree.classes]
    assert matrix == pytest.approx(metrics.confusion_matrix(actual, predicted, **options))
    expected = metrics.precision_recall_fscore_support(
        actual, predicted, average=None, zero_division=np.nan, **options
    )
    by_class = [(entry.precision, entry.recall, entry.f1, entry.n_rows) for entry in result.classes]
    np.testing.assert_allclose(np.array(by_class, float).T, expected)
    for leaf in result.leaves:
        class_index, in_leaf = tree.classes.index(leaf.reported_class), leaves == leaf.leaf
        assert leaf.expected == pytest.approx(tree.nodes[leaf.leaf].outcome.probabilities[class_index])
        leaf_weights = None if weights is None else weights[in_leaf]
        assert leaf.observed == pytest.approx(
            np.average(actual[in_leaf] == class_index, weights=leaf_weights)
        )
    assert f"{result.error:.1%}" in str(result)


@pytest.mark.parametrize("seed", range(4))
def test_regression_metrics_equal_scikit_learn(seed):
    tree, generator, leaves, weights = sample_leaves(seed, "regression")
    predicted = np.array([tree.get_prediction(leaf) for leaf in leaves])
    actual = predicted + generator.normal(0, 5, N_ROWS)
    predictions = Predictions(leaves, actual, predicted, weights=weights)
    result = compute_regression_metrics(tree, predictions, method="Test set.")

    options = {"sample_weight": weights}
    assert result.error == pytest.approx(metrics.root_mean_squared_error(actual, predicted, **options))
    assert result.mae == pytest.approx(metrics.mean_absolute_error(actual, predicted, **options))
    assert result.r2 == pytest.approx(metrics.r2_score(actual, predicted, **options))
    assert 4 < result.interval.low < result.error < result.interval.high < 6
    assert sum(leaf.n_rows for leaf in result.leaves) == pytest.approx(result.n_rows)
    assert f"{result.r2:.3f}" in str(result)


def test_unseen_class_is_always_misclassified():
    tree, predictions = sample_class_predictions(0)
    predictions = predictions._replace(actual=np.full(N_ROWS, len(tree.classes)))
    result = compute_classification_metrics(tree, predictions, method="", unseen_classes=["new"])
    assert (result.error, result.auc, result.classes[-1].recall) == (1, None, 0)
    assert result.brier == pytest.approx(1 + (predictions.probabilities**2).sum(axis=1).mean())


def test_cost_is_the_mean_over_rows():
    tree, predictions = sample_class_predictions(0)
    tree = replace(tree, costs=tuple(map(tuple, 3 - 3 * np.eye(len(tree.classes)))))
    result = compute_classification_metrics(tree, predictions, method="")
    assert (result.cost, result.baseline_cost) == pytest.approx((3 * result.error, 3 * result.baseline_error))


def test_empty_predictions_raise():
    empty = np.empty(0)
    with pytest.raises(DataError, match="no rows"):
        compute_regression_metrics(
            make_random_tree(0, "regression"), Predictions(empty, empty, empty), method=""
        )
