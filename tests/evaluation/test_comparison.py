import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import brier_score_loss, root_mean_squared_error

from mdltree import MDLTreeClassifier, MDLTreeRegressor, compare_models, evaluate, export
from mdltree.errors import MDLTreeError
from tests.model_trees import make_model_tree_rows, make_random_model_tree
from tests.trees import convert_to_frame


def make_rows(seed, n_rows=2000):
    generator = np.random.default_rng(seed)
    X = pd.DataFrame(generator.integers(0, 100, (n_rows, 4)), columns=[*"abcd"])
    values = 2.0 * (X.a > 50) + 1.5 * ((X.a > 50) & (X.b > 30)) + generator.normal(size=n_rows)
    return X, values.rename("value"), pd.Series(np.where(values > 2.5, "high", "low"), name="label")


@pytest.fixture(scope="module")
def regressors():
    X, values, _ = make_rows(0)
    return MDLTreeRegressor(max_depth=1).fit(X, values), MDLTreeRegressor().fit(X, values)


def test_changed_rows_and_paired_error_equal_a_direct_computation():
    X, _, labels = make_rows(0)
    old, new = MDLTreeClassifier(max_depth=1).fit(X, labels), MDLTreeClassifier().fit(X, labels)
    assert compare_models(old, new, X, labels).trained_on_data == ("old", "new")
    X, _, labels = make_rows(1)
    result = compare_models(old, new, X.assign(label=labels))
    is_changed = old.predict(X) != new.predict(X)
    assert result.changed_fraction == is_changed.mean() > 0
    assert result.changed_rows.tolist() == np.flatnonzero(is_changed).tolist()
    pairs = pd.DataFrame({"old": old.apply(X), "new": new.apply(X)})[is_changed].value_counts().to_dict()
    assert {item[:2]: item.n_rows for item in result.transitions} == pairs
    test = stats.ttest_rel(*((model.predict(X) != labels) * 1.0 for model in (new, old)))
    assert result.interval == pytest.approx(test.confidence_interval(), rel=1e-3)
    assert result.error_difference == pytest.approx(old.score(X, labels) - new.score(X, labels))
    assert result.differences[1].new == pytest.approx(
        brier_score_loss(labels == "low", new.predict_proba(X)[:, 1])
    )
    assert result.trained_on_data == ()


def test_rmse_interval_agrees_with_the_bootstrap(regressors):
    X, values, _ = make_rows(1)
    result = compare_models(*regressors, X, values)
    old, new = (model.predict(X) for model in regressors)
    expected = root_mean_squared_error(values, new) - root_mean_squared_error(values, old)
    assert result.error_difference == pytest.approx(expected)
    rows = np.random.default_rng(0).integers(0, len(X), (1000, len(X)))
    old_rmse, new_rmse = (np.sqrt(np.square(values.to_numpy() - x)[rows].mean(axis=1)) for x in (old, new))
    assert result.interval == pytest.approx(np.quantile(new_rmse - old_rmse, [0.025, 0.975]), rel=0.07)
    assert compare_models(*regressors, X, tolerance=0.7).changed_fraction == (abs(new - old) > 0.7).mean()


def test_frequency_weights_equal_repeated_rows_and_missing_labels_are_skipped(regressors):
    X, values, _ = make_rows(1, 200)
    frame, counts = X.assign(value=values.mask(X.c < 20)), X.d % 3
    weighted = compare_models(*regressors, frame, sample_weight=counts, tolerance=0.7)
    repeated = frame.loc[frame.index.repeat(counts)]
    assert weighted.changed_fraction == pytest.approx(
        compare_models(*regressors, repeated, tolerance=0.7).changed_fraction
    )
    assert weighted.interval == pytest.approx(compare_models(*regressors, repeated.dropna()).interval)


def test_rules_are_matched_by_their_conditions(regressors):
    X = make_rows(1)[0]
    statuses = {rule.rule: rule.status for rule in compare_models(*regressors, X).rules}
    assert statuses == {
        "a <= 50.5": "same",
        "a > 50.5": "removed",
        "a > 50.5 and b <= 30.5": "added",
        "a > 50.5 and b > 30.5": "added",
    }
    X, values, _ = make_rows(0)
    shifted = compare_models(regressors[0], MDLTreeRegressor(max_depth=1).fit(X, values + 1), X)
    assert [rule.status for rule in shifted.rules] == ["changed", "changed"]


def test_classes_are_matched_by_label():
    X, _, labels = make_rows(0)
    old, new = MDLTreeClassifier().fit(X, labels), MDLTreeClassifier().fit(X, labels.mask(X.c < 10, "aaa"))
    assert compare_models(old, new, X).changed_fraction == (old.predict(X) != new.predict(X)).mean()
    with pytest.raises(MDLTreeError, match="no class in common"):
        compare_models(old, MDLTreeClassifier().fit(X, labels.str.upper() + "!"), X)
    with pytest.raises(MDLTreeError, match="one task"):
        compare_models(old, MDLTreeRegressor().fit(X, X.a), X)


@pytest.mark.filterwarnings("ignore::mdltree.errors.UnseenLevelWarning")
@pytest.mark.parametrize("seed", range(6))
def test_model_tree_does_not_differ_from_itself(seed):
    tree = make_random_model_tree(seed)
    result = compare_models(tree, tree, convert_to_frame(tree, make_model_tree_rows(tree)))
    assert {rule.status for rule in result.rules} == {"same"}
    assert (json.loads(result.to_json())["changed_fraction"], result.transitions) == (0, ())
    assert "0.0% of 150 rows" in export.to_html(result)


def test_split_is_unstable_only_if_another_feature_can_replace_it():
    generator = np.random.default_rng(0)
    X, values, _ = make_rows(0, 600)
    splits = evaluate(MDLTreeRegressor(), X, values, n_resamples=20).splits
    assert [(split.node, split.split_rate) for split in splits] == [(0, 1), (2, 1)]

    proxies = pd.DataFrame({f"proxy{index}": X.a + generator.normal(0, 2, 600) for index in range(6)})
    result = evaluate(MDLTreeRegressor(max_depth=1), proxies, values, n_resamples=20)
    assert result.splits[0].feature_rate <= 0.8 and "20 bootstrap resamples" in str(result)
    assert (
        evaluate(MDLTreeRegressor(max_depth=1), proxies[::-1], values[::-1], n_resamples=20).splits
        == result.splits
    )
