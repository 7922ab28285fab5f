import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from mdltree import ID3Classifier, MDLTreeClassifier, MDLTreeError, MDLTreeRegressor, evaluate
from mdltree.data.preparation import prepare_rows
from mdltree.data.roles import resolve_roles
from mdltree.evaluation.folds import FoldSplitter


def make_frame(n_rows=400, seed=0):
    generator = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {"x": generator.integers(20, size=n_rows) / 2, "kind": generator.choice([*"abc"], n_rows)}
    )
    return frame.assign(
        y=np.where(generator.random(n_rows) < np.where(frame["x"] > 6, 0.8, 0.1), "yes", "no")
    )


def build_partition(frame, weights=None, weight_mode="auto"):
    raw = resolve_roles(frame, "y", weights)
    return prepare_rows(raw, is_classification=True, weight_mode=weight_mode).partition


def test_holdout_classification_metrics_equal_scikit_learn():
    train, test, weights = make_frame(), make_frame(seed=1), np.arange(400) % 3
    model = MDLTreeClassifier().fit(train.drop(columns="y"), train["y"])
    result, probabilities = evaluate(model, test, sample_weight=weights), model.predict_proba(test)[:, 1]
    is_yes, options = test["y"] == "yes", {"sample_weight": weights}
    assert result.error == pytest.approx(metrics.zero_one_loss(test["y"], model.predict(test), **options))
    assert result.auc == pytest.approx(metrics.roc_auc_score(is_yes, probabilities, **options))
    assert result.brier == pytest.approx(metrics.brier_score_loss(is_yes, probabilities, **options))


def test_holdout_regression_metrics_equal_scikit_learn():
    train, test = make_frame(), make_frame(seed=1)
    tree = MDLTreeRegressor().fit(train.drop(columns="x"), train["x"]).tree_
    result = evaluate(tree, test, test["x"].to_numpy())
    assert result.error == pytest.approx(metrics.root_mean_squared_error(test["x"], tree.predict(test)))
    assert result.r2 == pytest.approx(metrics.r2_score(test["x"], tree.predict(test)))


@pytest.mark.parametrize("model", [MDLTreeClassifier(costs={("yes", "no"): 20}), ID3Classifier()])
def test_cross_validation_equals_explicit_loop_over_folds(model):
    frame, n_errors = make_frame(), 0
    result = evaluate(model, frame, "y")
    assert not hasattr(model, "tree_")
    for fold in FoldSplitter().iter_folds(build_partition(frame)):
        train, test = frame[fold.train_weights > 0], frame[fold.test_weights > 0]
        n_errors += (model.fit(train.drop(columns="y"), train["y"]).predict(test) != test["y"]).sum()
    assert result.error == pytest.approx(n_errors / len(frame)) and result.n_rows == len(frame)


def test_estimate_is_invariant_to_row_and_column_order():
    frame = make_frame()
    shuffled = frame.sample(frac=1, random_state=0).iloc[:, ::-1]
    assert str(evaluate(ID3Classifier(), frame, "y")) == str(evaluate(ID3Classifier(), shuffled, "y"))


def test_frequency_weights_equal_repeated_rows():
    frame = make_frame()
    aggregated = frame.value_counts().reset_index()
    result = evaluate(MDLTreeClassifier(), aggregated, "y", sample_weight="count")
    assert str(result) == str(evaluate(MDLTreeClassifier(), frame, "y"))


@pytest.mark.parametrize(
    ("weights", "weight_mode"), [(None, "auto"), (10**6, "counts"), (np.linspace(1, 2, 400), "relative")]
)
def test_stratified_folds_partition_the_weight_and_balance_classes(weights, weight_mode):
    frame = make_frame()
    partition = build_partition(frame, weights, weight_mode)
    folds, row_weights = list(FoldSplitter().iter_folds(partition)), partition.weights.integers
    assert np.array_equal(sum(fold.test_weights for fold in folds), row_weights)
    assert all(np.array_equal(fold.train_weights + fold.test_weights, row_weights) for fold in folds)
    fractions = [
        fold.test_weights[frame["y"] == "yes"].sum() / row_weights[frame["y"] == "yes"].sum()
        for fold in folds
    ]
    assert fractions == pytest.approx([0.2] * 5, abs=0.02)


def test_grouped_cross_validation_prevents_leakage_between_visits():
    generator = np.random.default_rng(0)
    customers = pd.DataFrame({"x": generator.random(60), "y": generator.integers(2, size=60)})
    visits = customers.loc[customers.index.repeat(10)]
    visits = visits.assign(visit=np.arange(600) % 10)
    assert evaluate(ID3Classifier(), visits, "y").error < 0.05
    assert evaluate(ID3Classifier(), visits, "y", group=visits.index.to_numpy()).error > 0.3


def test_out_of_time_folds_exclude_later_rows_and_test_groups():
    frame = make_frame().assign(day=np.arange(400) // 7, customer=np.arange(400) % 150)
    partition = build_partition(frame)
    folds = list(
        FoldSplitter(4, partition.features["customer"], partition.features["day"]).iter_folds(partition)
    )
    assert len(folds) == 4
    for fold in folds:
        train, test = frame[fold.train_weights > 0], frame[fold.test_weights > 0]
        assert train["day"].max() < test["day"].min() and not set(train["customer"]) & set(test["customer"])


def test_identifier_column_does_not_leak_into_folds():
    frame = pd.DataFrame({"n": np.arange(1, 201), "y": ["a"] * 100 + ["b"] * 100})
    assert evaluate(MDLTreeClassifier(), frame, "y").error == 0.5


def test_singleton_class_and_missing_targets_are_supported():
    frame = make_frame()
    frame.loc[:2, "y"] = ["rare", None, None]
    result = evaluate(MDLTreeClassifier(class_weight={"rare": 2}), frame, "y", group=np.arange(400) // 2)
    assert result.n_rows == 398 and [entry.recall for entry in result.classes if entry.level == "rare"] == [0]


@pytest.mark.parametrize(
    ("n_rows", "options", "message"),
    [
        (1, {}, "too few"),
        (9, {"n_folds": 1}, "at least 2"),
        (9, {"time": "kind"}, "no order"),
        (9, {"group": [1]}, "9 rows"),
    ],
)
def test_invalid_fold_options_raise(n_rows, options, message):
    with pytest.raises(MDLTreeError, match=message):
        evaluate(MDLTreeClassifier(), make_frame(n_rows), "y", **options)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "Stratified cross-validation in 5 folds."),
        ({"group": "kind"}, "Grouped cross-validation in 3 of 5 folds, grouped by 'kind'."),
        ({"time": "x", "n_folds": 2}, "Out-of-time validation in 2 folds, ordered by 'x'."),
    ],
)
def test_output_names_the_validation_scheme(options, expected):
    assert str(evaluate(MDLTreeClassifier(), make_frame(), "y", **options)).splitlines()[0] == expected
