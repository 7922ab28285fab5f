import json
from math import log

import numpy as np
import pandas as pd
import pytest

from mdltree import (
    MDLModelTreeRegressor,
    MDLTreeClassifier,
    MDLTreeRegressor,
    compute_drift,
    evaluate,
    export,
    load,
)
from mdltree.errors import DataError, ModelFileError
from tests.model_trees import make_model_tree_rows, make_random_model_tree
from tests.trees import convert_to_frame, make_probe_rows, make_random_tree

pytestmark = pytest.mark.filterwarnings("error")


def make_loans(seed, n_rows=3000):
    generator = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "income": generator.normal(50, 12, n_rows),
            "home": generator.choice(["own", "rent"], n_rows),
            "age": generator.uniform(20, 70, n_rows),
        }
    )
    frame["loss"] = 40 * (frame.home == "rent") - frame.income + generator.normal(0, 5, n_rows)
    frame["is_bad"] = generator.random(n_rows) < 0.1 + 0.3 * (frame.income < 45) + 0.3 * (
        frame.home == "rent"
    )
    return frame


def compute_psi(expected, observed):
    expected, observed = np.divide(expected, sum(expected)), np.divide(observed, sum(observed))
    return sum((q - p) * log(q / p) for p, q in zip(expected, observed, strict=True))


def make_grades(*counts):
    return pd.DataFrame({"grade": np.repeat([*"abc"], counts)})


@pytest.fixture(scope="module")
def grade_model():
    frame = make_grades(500, 300, 200)
    return MDLTreeClassifier(weights="counts").fit(frame, frame.grade.str.upper().rename("label"))


@pytest.fixture(scope="module")
def classifier():
    frame = make_loans(0)
    return MDLTreeClassifier().fit(frame[["income", "home", "age"]], frame.is_bad)


@pytest.fixture(scope="module")
def scorecard():
    frame = make_loans(0, 1000)
    return MDLModelTreeRegressor(max_depth=0).fit(frame[["income", "home", "age"]], frame.loss)


def test_psi_equals_a_worked_example(grade_model):
    # -0.1 ln(40/50) + 0 + 0.1 ln(30/20) = 0.022314 + 0.040547
    assert compute_drift(grade_model, make_grades(40, 30, 30)).psi == pytest.approx(0.062861, abs=1e-6)
    assert compute_drift(grade_model, make_grades(5, 3, 2)).psi == 0
    assert compute_drift(grade_model, make_grades(5, 3, 2), make_grades(40, 30, 30)).psi == pytest.approx(
        0.062861, abs=1e-6
    )


def test_empty_leaf_has_half_a_row(grade_model):
    expected = 0.1 * log(0.6 / 0.5) + 0.1 * log(0.4 / 0.3) + (0.005 - 0.2) * log(0.005 / 0.2)
    assert compute_drift(grade_model, make_grades(60, 40, 0)).psi == pytest.approx(expected)


def test_frequency_weights_equal_repeated_rows(grade_model):
    weighted = compute_drift(grade_model, make_grades(1, 1, 1).assign(n=[40, 30, 30]), sample_weight="n")
    assert weighted == compute_drift(grade_model, make_grades(40, 30, 30))


def test_noise_level_is_exceeded_in_about_one_sample_of_a_hundred(grade_model):
    samples = np.random.default_rng(0).multinomial(1000, [0.5, 0.3, 0.2], (4000, 2))
    psi_values = [compute_psi(*pair) for pair in samples]
    noise = compute_drift(grade_model, make_grades(500, 300, 200)).leaf_noise
    assert noise == pytest.approx(np.quantile(psi_values, 0.99), rel=0.1)
    assert "too few rows" in str(compute_drift(grade_model, make_grades(1, 1, 3)))


def test_column_psi_uses_the_deciles_of_the_reference(classifier):
    reference, new = make_loans(0), make_loans(1)
    new["age"] += 3
    drift = compute_drift(classifier, new, reference)
    edges = np.sort(reference.age)[299:2700:300]
    counts = (np.bincount(np.searchsorted(edges, frame.age)) for frame in (reference, new))
    assert drift.columns["age"].psi == pytest.approx(compute_psi(*counts))
    counts = (frame.home.value_counts().sort_index() for frame in (reference, new))
    assert drift.columns["home"].psi == pytest.approx(compute_psi(*counts))
    assert "age" not in [indicator.name for indicator in drift.indicators]  # The tree does not use it.


@pytest.mark.parametrize("name", ["classifier", "scorecard"])
def test_scaled_incomes_are_noticed_and_a_new_sample_is_not(name, request):
    model, new = request.getfixturevalue(name), make_loans(1)[["income", "home", "age"]]
    stable = compute_drift(model, new)
    assert (stable.indicators[0].level, stable.alerts, stable.backtest) == ("stable", [], None)
    assert compute_drift(model, new.assign(income=1.6 * new.income)).psi > 0.25


def test_scorecard_keeps_its_training_distribution_in_its_file(scorecard, tmp_path):
    scorecard.tree_.save(path := tmp_path / "model.json")
    assert load(path) == scorecard.tree_ and scorecard.tree_.n_leaves == 1
    drift = compute_drift(load(path), make_loans(0, 1000))
    assert (drift.psi, drift.columns["income"].psi, drift.columns["home"].psi) == (0, 0, 0)
    assert evaluate(scorecard, make_loans(0, 1000)).is_resubstitution
    assert not evaluate(scorecard, make_loans(1, 1000)).is_resubstitution
    document = json.loads(path.read_text())
    document["histograms"][0]["counts"].pop()
    path.write_text(json.dumps(document))
    with pytest.raises(ModelFileError, match="histogram of 'income' needs 12"):
        load(path)


def test_unseen_categories_and_missing_values_are_reported(classifier):
    new = make_loans(1, 1000)
    new.loc[:99, "home"], new.loc[100:119, "home"], new.loc[:299, "income"] = "<b>boat", "tent", np.nan
    drift = compute_drift(classifier, new)
    home, income = drift.columns["home"], drift.columns["income"]
    assert (home.unseen_rate, home.unseen_categories) == (0.12, ("<b>boat", "tent"))
    assert (income.baseline_missing_rate, income.missing_rate) == (0, 0.3)
    assert "income is missing in 30%" in drift.alerts[0] and "boat" in drift.alerts[1]
    assert "&lt;b&gt;boat" in export.to_html(drift) and "<b>boat" not in export.to_html(drift)


def test_pooled_categories_are_drift_only_beyond_their_training_rate():
    def make_towns(prefix, n_rare):
        towns = ["north", "south"] * 400 + [f"{prefix}{index}" for index in range(n_rare)]
        return pd.DataFrame({"town": towns})

    frame = make_towns("old", 60)
    model = MDLTreeClassifier(weights="counts").fit(frame, (frame.town == "north").rename("label"))
    assert model.tree_.schema["town"].pooled_count == 60
    for reference in (None, frame):
        assert compute_drift(model, make_towns("new", 60), reference).alerts == []
        assert "unseen category" in compute_drift(model, make_towns("new", 900), reference).alerts[0]


def test_values_off_the_training_scale_are_reported():
    frame = make_loans(0)[["income", "loss"]]
    frame.attrs["units"] = {"income": "kg"}
    model = MDLTreeRegressor().fit(frame[["income"]], frame.loss)
    drift = compute_drift(model, pd.DataFrame({"income": frame.income.to_numpy() * 1000}))
    assert drift.psi > 1 and "kg" in drift.alerts[0]


@pytest.mark.parametrize("name", ["classifier", "scorecard"])
def test_backtest_equals_the_holdout_evaluation(name, request):
    model, new = request.getfixturevalue(name), make_loans(1)
    backtest, expected = compute_drift(model, new).backtest, evaluate(model, new)
    assert backtest.error == pytest.approx(expected.error)
    for leaf, other in zip(backtest.leaves, expected.leaves, strict=True):
        assert (leaf[:3], leaf.is_miscalibrated) == (other[:3], False)
        assert leaf[3:5] == pytest.approx(other[3:5])
        if name == "classifier":  # In regression, the backtest uses the variance of the residuals.
            assert leaf.interval == pytest.approx(other.interval)


def test_backtest_marks_the_leaves_whose_rate_changed(classifier):
    new = make_loans(1)
    is_changed = (new.home == "own") & (new.income > 45)
    labels = (new.is_bad | (is_changed & (new.age > 55))).astype(object).mask(new.index < 100)
    backtest = compute_drift(classifier, new, y=labels).backtest
    assert backtest.n_rows == 2900
    marked = [leaf.leaf for leaf in backtest.leaves if leaf.is_miscalibrated]
    assert marked == [np.bincount(classifier.tree_.apply(new[is_changed])).argmax()]


def test_batches_and_row_order_do_not_change_the_result(scorecard):
    reference, new = make_loans(2, 130_000).drop(columns="loss"), make_loans(3).drop(columns="loss")
    batches = (new[start : start + 700] for start in range(0, len(new), 700))
    assert compute_drift(scorecard, batches, reference.sort_values("income")) == compute_drift(
        scorecard, new, reference
    )


def test_arrays_are_matched_by_index():
    X = np.random.default_rng(0).normal(size=(500, 3))
    model = MDLTreeClassifier().fit(X, X[:, 1] > 0)
    drift = compute_drift(model, X, X, y=X[:, 1] > 0)
    assert (drift.psi, len(drift.columns), drift.backtest.error) == (0, 3, 0)


@pytest.mark.parametrize("seed", range(12))
def test_any_tree_has_no_drift_from_its_reference(seed):
    tree = make_random_model_tree(seed) if seed % 2 else make_random_tree(seed)
    frame = convert_to_frame(tree, (make_model_tree_rows if seed % 2 else make_probe_rows)(tree))
    drift = compute_drift(tree, frame, frame)
    assert drift.indicators[0].psi == drift.psi == 0
    for result in (drift, compute_drift(tree, frame)):
        assert json.loads(result.to_json())["psi"] == result.psi
        assert "Rows" in str(result) and "Rows" in export.to_html(result)


def test_empty_tables_and_missing_columns_are_rejected(classifier):
    new = make_loans(1, 10)
    for arguments, message in (
        ([new[:0]], "no rows"),
        ([new, new[:0]], "reference table has no rows"),
        ([new[["home"]]], "income"),
    ):
        with pytest.raises(DataError, match=message):
            compute_drift(classifier, *arguments)
