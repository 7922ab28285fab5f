"""`classes_`, `class_weight` and `costs` follow scikit-learn's conventions for every type of label."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import get_scorer
from sklearn.tree import DecisionTreeClassifier

from mdltree import MDLTreeClassifier, MDLTreeError, MDLTreeRegressor, evaluate

X = pd.DataFrame({"x": np.random.default_rng(0).uniform(0, 30, 300)})
RISK = np.where(X.x > 18, "high", "low")
GRADE = np.array(["a", "b", "c"])[(X.x // 10).astype(int)]


@pytest.mark.parametrize(
    "y",
    [
        pd.Series(pd.Categorical(RISK, ["low", "unused", "high"], ordered=True)),
        pl.Series(RISK, dtype=pl.Enum(["low", "high"])),
    ],
    ids=["pandas", "polars"],
)
def test_an_ordered_target_has_sorted_classes(y):
    model = MDLTreeClassifier().fit(X, y)
    assert list(model.classes_) == list(model.tree_.classes) == ["high", "low"]
    assert get_scorer("roc_auc")(model, X, y) == 1
    assert CalibratedClassifierCV(MDLTreeClassifier(), cv=3).fit(X, y).score(X, RISK) > 0.98


def test_interval_labels_are_sorted_by_value_and_accept_costs():
    y = pd.cut(X.x, [0, 5, 10, 30])
    model = MDLTreeClassifier().fit(X, y)
    assert list(model.classes_) == list(y.cat.categories)
    assert (model.predict_proba(X).argmax(axis=1) == y.cat.codes).all()
    assert list(model.predict(X)) == list(y)
    assert model.predict({"x": 7.0}) == pd.Interval(5, 10)
    weighted = MDLTreeClassifier(class_weight={pd.Interval(5, 10): 1e12}).fit(X, y)
    assert set(weighted.predict(X)) == {pd.Interval(5, 10)}


def test_class_weight_may_name_an_absent_class_if_it_names_all_others():
    expected = MDLTreeClassifier(class_weight={"high": 3, "low": 1}).fit(X, RISK).tree_
    assert MDLTreeClassifier(class_weight={"high": 3, "low": 1, "rare": 9}).fit(X, RISK).tree_ == expected
    with pytest.raises(MDLTreeError, match="'hihg' is not a class"):
        MDLTreeClassifier(class_weight={"hihg": 3, "low": 1}).fit(X, RISK)


@pytest.mark.parametrize(
    "options", [{}, {"class_weight": "balanced"}, {"class_weight": {"b": 2}}, {"costs": 1 - np.eye(3)}]
)
def test_a_class_of_zero_weight_stays_in_classes_with_zero_probability(options):
    weights = (GRADE != "b").astype(float)
    model = MDLTreeClassifier(**options).fit(X, GRADE, weights)
    assert list(model.classes_) == list(DecisionTreeClassifier().fit(X, GRADE, weights).classes_)
    probabilities = model.predict_proba(X)
    assert not probabilities[:, 1].any()
    assert (model.classes_[probabilities.argmax(axis=1)] == model.predict(X)).all()
    assert model.score(X, GRADE, weights) == 1


def test_a_class_of_zero_weight_stays_in_classes_on_dask():
    frame = dd.from_pandas(X.assign(y=GRADE, weight=(GRADE != "b") * 1.0), npartitions=2)
    model = MDLTreeClassifier(n_jobs=1).fit(frame[["x"]], frame["y"], frame["weight"])
    assert list(model.classes_) == ["a", "b", "c"]


@pytest.mark.parametrize("dtype", [str, "category"])
def test_evaluate_reads_numeric_text_and_categories_as_numbers(dtype):
    y = (X.x // 10 * 950 + 50).astype(int)
    expected = evaluate(MDLTreeRegressor(), X, y)
    assert evaluate(MDLTreeRegressor(), X, y.astype(dtype)).r2 == expected.r2 > 0.95
    assert evaluate(MDLTreeRegressor().fit(X, y), X, y.astype(dtype)).r2 == pytest.approx(1)
