"""Two-class metrics equal scikit-learn's and SciPy's. Pipelines and searches are accepted."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp
from sklearn import metrics
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mdltree import MDLTreeClassifier, evaluate, export


def make_table(seed):
    generator = np.random.default_rng(seed)
    X = pd.DataFrame(generator.normal(size=(2000, 2)), columns=["a", "b"])
    return X, np.where(2 * X.a + X.b + generator.logistic(size=2000) > 3.5, "bad", "good")


@pytest.mark.parametrize("pos_label", [None, "good"])
@pytest.mark.parametrize("max_weight", [1, 5])
def test_metrics_equal_the_reference_implementations(pos_label, max_weight):
    model, (X, y) = MDLTreeClassifier(weights="counts").fit(*make_table(0)), make_table(1)
    weights = np.random.default_rng(2).integers(1, max_weight + 1, len(y))
    result = evaluate(model, X, y, sample_weight=weights, pos_label=pos_label)
    assert result.pos_label == (pos_label or "bad")
    actual, predicted = y == result.pos_label, model.predict(X) == result.pos_label
    scores = model.predict_proba(X)[:, list(model.classes_).index(result.pos_label)]
    auc = metrics.roc_auc_score(actual, scores, sample_weight=weights)
    assert (result.auc, result.gini) == pytest.approx((auc, 2 * auc - 1))
    samples = (scores[rows].repeat(weights[rows]) for rows in (actual, ~actual))
    assert result.ks == pytest.approx(ks_2samp(*samples).statistic)
    precisions, recalls, *_ = metrics.precision_recall_fscore_support(
        actual, predicted, sample_weight=weights, average=None
    )
    assert [result.npv, result.ppv] == pytest.approx(precisions)
    assert [result.specificity, result.sensitivity] == pytest.approx(recalls)
    captures = metrics.roc_curve(actual, scores, sample_weight=weights, drop_intermediate=False)[1]
    assert [row.cumulative_capture for row in result.lift_table] == pytest.approx(captures[1:])
    for row in result.lift_table:
        rate = np.average(actual, weights=weights * (model.apply(X) == row.leaf))
        assert (row.rate, row.lift) == pytest.approx((rate, rate / np.average(actual, weights=weights)))


def test_a_rare_class_gets_a_ranking_headline_and_three_plots():
    model = MDLTreeClassifier().fit(*make_table(0))
    result = evaluate(model, *make_table(1))
    page = export.to_html(model, result)
    assert f"ranks bad with an AUC of {result.auc:.2f}" in page
    assert all(f'aria-label="{name}"' in page for name in ("ROC", "Gains", "Calibration"))


def test_a_pipeline_is_fitted_again_in_each_fold():
    generator = np.random.default_rng(0)
    X, y = generator.normal(size=(100, 5000)), np.arange(100) % 2
    tree = MDLTreeClassifier(tree_weight=0.2)
    assert evaluate(tree, SelectKBest(k=3).fit_transform(X, y), y).error < 0.4  # The selection leaks.
    assert evaluate(make_pipeline(SelectKBest(k=3), tree), X, y).error > 0.4


def test_a_fitted_pipeline_and_a_fitted_search_are_accepted():
    (X, y), (X_test, y_test) = make_table(0), make_table(1)
    pipeline = make_pipeline(StandardScaler(), MDLTreeClassifier()).fit(X, y)
    result = evaluate(pipeline, X_test.assign(status=y_test), "status")
    assert result.error == pytest.approx(1 - pipeline.score(X_test, y_test))
    search = GridSearchCV(MDLTreeClassifier(), {"tree_weight": [1, 2]}, cv=2).fit(X, y)
    assert export.to_sql(search) == export.to_sql(search.best_estimator_)
