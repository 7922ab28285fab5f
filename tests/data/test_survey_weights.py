"""Integer weights on discrete features, and natural repeats of redundant columns."""

import numpy as np
import pandas as pd
import pytest

from mdltree import MDLTreeClassifier, evaluate
from mdltree.errors import RepeatedRowsWarning


def make_survey(row_count, feature_count):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.choice(list("abc"), (row_count, feature_count))).add_prefix("q")
    y = rng.random(row_count) < np.where(X["q0"] == "a", 0.8, 0.2)
    return X, y, rng.integers(100, 900, row_count)


@pytest.mark.parametrize(("row_count", "feature_count"), [(300, 2), (300, 6), (2000, 4)])
def test_survey_weights_on_discrete_features_have_kish_sample_size(row_count, feature_count):
    X, y, weights = make_survey(row_count, feature_count)
    with pytest.warns(RepeatedRowsWarning):
        tree = MDLTreeClassifier().fit(X, y, sample_weight=weights).tree_
    assert tree.n_leaves == 2
    assert tree.parameters["design_effect"] == pytest.approx(weights @ weights / weights.sum())


def test_respondents_with_equal_answers_are_in_different_folds():
    X, y, weights = make_survey(2000, 2)
    with pytest.warns(RepeatedRowsWarning):
        result = evaluate(MDLTreeClassifier(), X, y, sample_weight=weights)
    assert result.error == pytest.approx(np.average(y != (X["q0"] == "a"), weights=weights))


@pytest.mark.parametrize("columns", [["q0", "q1", "q2", "q3"], ["q0", "q1"]])
def test_contingency_table_counts_in_full_even_with_dropped_columns(columns):
    X, y, _ = make_survey(60_000, 4)
    table = X.assign(y=y).value_counts().reset_index()
    tree = MDLTreeClassifier().fit(table[columns], table["y"], sample_weight=table["count"]).tree_
    assert "design_effect" not in tree.parameters


def test_monotone_functions_of_a_column_are_no_evidence_of_copies():
    age = np.random.default_rng(0).integers(18, 80, 3000)
    X = pd.DataFrame({"age": age, "birth_year": 2020 - age, "months": 12 * age})
    assert "design_effect" not in MDLTreeClassifier().fit(X, age > 40).tree_.parameters
