"""Model trees recover known models, and do not depend on how the rows are stored."""

from functools import partial

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import mdltree
from mdltree import MDLModelTreeClassifier, MDLModelTreeRegressor, MDLTreeError
from mdltree.errors import SentinelWarning
from mdltree.model.terms import LinearTerm
from mdltree.model_tree import sample

Classifier, Regressor = partial(MDLModelTreeClassifier, n_jobs=1), partial(MDLModelTreeRegressor, n_jobs=1)
parametrize_targets = pytest.mark.parametrize("n_classes", [0, 2, 4])


def make_normal_features(n_rows, n_columns, rng):
    return pd.DataFrame(rng.normal(size=(n_rows, n_columns))).add_prefix("x")


def make_mixed_table(n_rows, n_classes, seed=0):
    """Return every column type, with missing values, and a regression target if `n_classes` is 0."""
    rng = np.random.default_rng(seed)
    X, days = make_normal_features(n_rows, 3, rng), rng.integers(0, 3000, n_rows)
    X["date"] = pd.Timestamp("2015-01-01") + pd.to_timedelta(days, "D")
    X["color"] = pd.Categorical.from_codes(rng.integers(0, 5, n_rows), list("abcde"))
    X["grade"] = pd.Categorical.from_codes(rng.integers(0, 4, n_rows), list("wxyz"), ordered=True)
    signal = X.x0 * np.where(X.color.isin(["a", "d"]), 2.5, -1) + X.x1 + days / 1000 + 2 * (X.grade > "x")
    X = X.mask(rng.random(X.shape) < 0.04)
    y = signal + 3 * X.x2.isna() + rng.normal(size=n_rows) / 2
    return X, pd.qcut(y, n_classes, labels=False) if n_classes else y + 20


def fit_estimator(X, y, sample_weight=None, **parameters):
    estimator = MDLModelTreeRegressor if y.dtype.kind == "f" else MDLModelTreeClassifier
    return estimator(**{"n_jobs": 1} | parameters).fit(X, y, sample_weight)


def list_terms(model):
    return [term for node in model.tree_.nodes.values() for term in node.terms]


@parametrize_with_checks([Classifier(), Regressor()])
def test_estimators_pass_scikit_learn_checks(estimator, check):
    check(estimator)


def test_sparse_logistic_model_is_recovered_in_the_users_units():
    rng = np.random.default_rng(0)
    X = make_normal_features(4000, 20, rng) * 100 + 500
    y = rng.random(len(X)) < expit(((X.x3 - 500) * 1.5 - (X.x7 - 500) + (X.x11 - 500) * 0.7) / 100)
    model = Classifier().fit(X, y)
    reference = LogisticRegression(C=np.inf, tol=1e-8, max_iter=1000).fit(X[["x11", "x3", "x7"]] - 500, y)
    assert model.tree_.n_leaves == 1
    assert [term.column for term in list_terms(model)] == ["x11", "x3", "x7"]
    assert [term.coefficients[0] for term in list_terms(model)] == pytest.approx(reference.coef_[0], rel=0.03)


@parametrize_targets
def test_noise_gives_no_terms(n_classes):
    n_with_terms = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        y = rng.integers(0, n_classes, 300) if n_classes else rng.normal(size=300)
        n_with_terms += fit_estimator(make_normal_features(300, 10, rng), y).tree_.n_terms > 0
    assert n_with_terms <= 2


@pytest.mark.parametrize("coefficient", [0.15, 0.25])
def test_many_weak_features_nearly_match_logistic_regression(coefficient):
    auc_losses = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = make_normal_features(6000, 50, rng)
        y = rng.random(len(X)) < expit(X.sum(axis=1) * coefficient)
        model_auc, reference_auc = (
            roc_auc_score(y[1000:], estimator.fit(X[:1000], y[:1000]).predict_proba(X[1000:])[:, 1])
            for estimator in (Classifier(), LogisticRegression())
        )
        auc_losses.append(reference_auc - model_auc)
    assert np.mean(auc_losses) < 0.03


def test_interaction_without_main_effects_is_found():
    X = make_normal_features(1500, 4, np.random.default_rng(0))
    y = (X.x0 > 0) ^ (X.x1 > 0)
    assert Classifier().fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.98


@pytest.mark.parametrize("n_classes", [2, 4])
def test_data_bits_are_the_log_loss_of_the_saved_model(n_classes, tmp_path):
    X, y = make_mixed_table(1500, n_classes)
    fit_estimator(X, y).tree_.save(tmp_path / "model.json")
    tree = mdltree.load(tmp_path / "model.json")
    assert tree.bits.data == pytest.approx(-np.log2(tree.predict_proba(X)[np.arange(len(y)), y]).sum())
    assert tree.bits.total == pytest.approx(sum(sum(node.bits) for node in tree.nodes.values()))
    assert tree.bits.total < tree.bits.baseline
    leaves, counts = np.unique(tree.apply(X), return_counts=True)
    assert [tree.nodes[leaf].n_rows for leaf in leaves] == counts.tolist()


def test_regression_predictions_total_the_target_and_intervals_hold_90_percent():
    (X, y), (X_test, y_test) = make_mixed_table(1500, 0), make_mixed_table(5000, 0, seed=1)
    model = fit_estimator(X, y)
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=1e-4)
    assert 0.87 <= y_test.between(*model.predict_interval(X_test).T).mean() <= 0.93
    assert model.score(X_test, y_test) > 0.85
    assert any(isinstance(term, LinearTerm) and term.unit == "year" for term in list_terms(model))


@parametrize_targets
@pytest.mark.parametrize("max_sample_rows", [500, sample.MAX_SAMPLE_ROWS])
def test_order_threads_and_partitions_do_not_change_the_model(n_classes, max_sample_rows, monkeypatch):
    monkeypatch.setattr(sample, "MAX_SAMPLE_ROWS", max_sample_rows)
    X, y = make_mixed_table(2000, n_classes)
    expected, rows = fit_estimator(X, y).tree_, np.random.default_rng(0).permutation(len(X))
    shuffled = fit_estimator(X.iloc[rows, ::-1], y.iloc[rows], n_jobs=2).tree_
    partitioned = fit_estimator(dd.from_pandas(X, npartitions=3), dd.from_pandas(y, npartitions=3)).tree_
    assert expected.n_terms > 3
    assert shuffled.nodes == partitioned.nodes == expected.nodes


def test_coefficients_use_the_rows_outside_the_sample(monkeypatch):
    monkeypatch.setattr(sample, "MAX_SAMPLE_ROWS", 1000)
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(0, 10, (60_000, 2)), columns=["a", "b"]).assign(noise=rng.random(60_000))
    y = rng.random(len(X)) < expit(0.5 * X.a - 0.3 * X.b - 4)
    model, reference = Classifier().fit(X, y), LogisticRegression(C=np.inf, tol=1e-8).fit(X[["a", "b"]], y)
    assert [term.coefficients[0] for term in list_terms(model)] == pytest.approx(
        reference.coef_[0], abs=0.002
    )
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), rel=0.01)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_frequency_weights_equal_repeated_rows(n_classes):
    X, y = make_mixed_table(500, n_classes)
    counts = np.random.default_rng(0).integers(1, 4, len(X))
    rows = np.repeat(np.arange(len(X)), counts)
    weighted = fit_estimator(X, y, counts, weights="counts")
    assert str(weighted.tree_) == str(fit_estimator(X.iloc[rows], y.iloc[rows], weights="counts").tree_)


@parametrize_targets
def test_size_limits_hold(n_classes):
    X, y = make_mixed_table(1500, n_classes)
    for max_terms in (0, 1, 4):
        assert fit_estimator(X, y, max_terms=max_terms).tree_.n_terms == max_terms
    assert fit_estimator(X, y, max_depth=0).tree_.n_leaves == 1
    assert fit_estimator(X, y, max_leaf_nodes=2).tree_.n_leaves <= 2
    assert min(node.n_rows for node in fit_estimator(X, y, min_samples_leaf=400).tree_.nodes.values()) >= 400


def test_invalid_max_terms_is_rejected():
    with pytest.raises(MDLTreeError, match="max_terms must be an integer of at least 0; got -1"):
        Classifier(max_terms=-1).fit([[0], [1]], [0, 1])


@pytest.mark.parametrize("value", [1e9, -1e300])
def test_one_extreme_feature_or_target_value_does_not_change_the_slope(value):
    rng = np.random.default_rng(0)
    X = make_normal_features(400, 3, rng)
    y = 2 * X.x0 + rng.normal(size=len(X)) / 2
    X_train, y_train = X.copy(), y.copy()
    X_train.loc[0, "x0"] = y_train[1] = value
    with pytest.warns(SentinelWarning):
        model = Regressor().fit(X_train, y_train)
    (term,) = model.tree_.root.model.terms
    assert (term.column, term.coefficients[0]) == ("x0", pytest.approx(2, abs=0.1))
    assert model.predict(X_train).mean() == pytest.approx(y_train.mean())


@pytest.mark.parametrize("factor", [1e-100, 1e100])
def test_units_do_not_change_the_accuracy(factor):
    X, y = make_mixed_table(600, 0)
    scaled = X.assign(x0=X.x0 * factor, x1=X.x1 / factor)
    predictions = fit_estimator(scaled, y * factor).predict(scaled) / factor
    assert np.std(predictions - y) == pytest.approx(np.std(fit_estimator(X, y).predict(X) - y), rel=0.1)


def test_separable_classes_and_collinear_features_give_bounded_coefficients():
    X = make_normal_features(500, 2, np.random.default_rng(0))
    X["copy"], y = X.x0, X.x0 + X.x1 > 0
    model = Classifier().fit(X, y)
    assert model.score(X, y) > 0.98
    assert model.tree_.n_terms == 2
    assert all(0 < term.coefficients[0] < 50 for term in list_terms(model))


def test_a_term_touches_only_the_class_that_needs_it():
    rng = np.random.default_rng(0)
    X = make_normal_features(3000, 3, rng)
    y = (rng.gumbel(size=(len(X), 5)) + np.outer(X.x1, [0, 0, 2, 0, 0])).argmax(axis=1)
    (term,) = list_terms(Classifier().fit(X, y))
    assert term.coefficients == pytest.approx((0, 0, 2, 0, 0), rel=0.1, abs=0)
