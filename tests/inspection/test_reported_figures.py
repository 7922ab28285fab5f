"""Each sentence and figure of the output is true as labelled."""

import re

import numpy as np
import pandas as pd
import pytest

from mdltree import (
    ID3Classifier,
    MDLTreeClassifier,
    MDLTreeError,
    MDLTreeRegressor,
    TreeImputer,
    UnsupervisedTree,
    anomalies,
    evaluate,
    explain,
    export,
    price_tree,
)
from mdltree.export.report.sections import build_headline, build_split_rows

RNG = np.random.default_rng(0)
X = pd.DataFrame({"Amount": RNG.uniform(0, 2000, 2000), "noise": RNG.normal(size=2000)})
RARE = np.where(RNG.random(2000) < np.where(X.Amount > 1600, 0.22, 0.02), "Yes", "No")
STEP = np.where(X.Amount > 1240, "high", "low")


@pytest.mark.parametrize("validation", ["training", "holdout", "cross-validation"])
def test_the_headline_gives_the_error_of_the_class_that_it_names(validation):
    model = MDLTreeClassifier(class_weight="balanced")
    evaluation = evaluate(model, X, RARE) if validation == "cross-validation" else None
    model.fit(X, RARE)
    if validation == "holdout":
        evaluation = evaluate(model, pd.concat([X, X]), np.tile(RARE, 2))
    sentence = build_headline(model.tree_, evaluation).sentence
    percent, label = re.search(r"against ([\d.]+)% .* always predicts (\w+)", sentence).groups()
    assert label == "No"
    assert float(percent) == pytest.approx(100 * (label != RARE).mean(), abs=0.051)


@pytest.mark.parametrize(
    ("model", "features", "y", "expected"),
    [
        (MDLTreeClassifier(), X, ["a"] * 2000, "same target value"),
        (MDLTreeClassifier(), X * 0, STEP, "no feature can split the rows"),
        (MDLTreeClassifier(), X[["noise"]], STEP, "would add .* bits.\nTry more rows"),
        (MDLTreeClassifier(max_depth=0), X, STEP, "max_depth=0 allows no split"),
        (MDLTreeClassifier(max_leaf_nodes=1), X, STEP, "max_leaf_nodes=1 allows no split"),
        (MDLTreeClassifier(min_samples_leaf=1500), X, STEP, "no split satisfies min_samples_leaf=1500"),
        (MDLTreeClassifier(tree_weight=1000), X, STEP, "Amount .* would save .* tree_weight=1000"),
        (ID3Classifier(min_gain=0.99), X, STEP, "gains less than min_gain=0.99"),
    ],
)
def test_a_single_leaf_names_its_cause(model, features, y, expected):
    assert re.search(f"(?s)One leaf: .*{expected}", str(model.fit(features, y).tree_))


@pytest.mark.parametrize("method", ["mdl", "quinlan-rivest"])
@pytest.mark.parametrize(
    ("label", "message"), [("high", "must be the majority class"), ("x", "no value 'x'")]
)
def test_price_tree_rejects_a_wrong_leaf_class(method, label, message):
    with pytest.raises(MDLTreeError, match=message):
        price_tree({"Amount": {"<= 1240": label}}, X, STEP, method=method)


@pytest.mark.parametrize("label", ["a", "b"])
def test_a_specified_leaf_class_breaks_a_tie(label):
    tree = price_tree({"x": {"<= 1": label}}, {"x": [1, 1, 2, 2]}, ["a", "b", "a", "a"], method="mdl")
    assert tree.predict({"x": 1}) == label


def test_missing_is_mentioned_only_for_a_column_that_had_missing_values():
    model = MDLTreeClassifier().fit(X, STEP)
    assert "missing" not in str(explain(model, {"Amount": 1500})) + str(export.rules_table(model))
    for text in export.to_rules(model), export.to_html(model):
        assert "or missing" not in text
        assert text.count("No training row lacks a value of Amount") == 1
    model.fit(X.assign(Amount=X.Amount.mask(X.Amount < 100)), STEP)
    assert "or missing" in export.to_rules(model)
    assert "or missing" in str(explain(model, {"Amount": 1500}))


def test_the_rate_of_every_rule_is_of_one_named_class():
    model = MDLTreeClassifier(class_weight="balanced").fit(X, RARE)
    rules, leaves = export.rules_table(model), model.apply(X)
    assert {rule["prediction"] for rule in rules} == {"No", "Yes"}
    for rule in rules:
        labels = RARE[leaves == rule["leaf"]]
        assert rule["rate_class"] == "Yes"
        assert rule["low"] < rule["rate"] == pytest.approx((labels == "Yes").mean())
        assert rule["confidence"] == pytest.approx((labels == rule["prediction"]).mean())


def test_the_leaf_table_labels_training_and_held_out_rates():
    model = MDLTreeClassifier().fit(X, RARE)
    table = evaluate(MDLTreeClassifier(), X, RARE).format_tables()[-1]
    leaves = model.apply(X)
    for row in table.rows:
        rate = float(row[table.header.index("training")].removesuffix("%"))
        assert rate == pytest.approx(100 * (RARE[leaves == int(row[0])] == "Yes").mean(), abs=0.5)
    assert "held-out" in evaluate(model, X[1:], RARE[1:]).format_tables()[-1].header


def test_a_split_that_scores_below_its_runner_up_has_a_reason():
    flags = np.random.default_rng(1).integers(2, size=(600, 8))
    tree = MDLTreeClassifier().fit(flags, flags[:, 0] ^ flags[:, 1]).tree_
    root = next(row for row in build_split_rows(tree) if row.node_id == 0)
    assert root.saved_bits < 0 and root.margin_bits < 0 and "lookahead" in root.reason
    assert root.subtree_bits == pytest.approx(tree.bits.baseline - tree.bits.total, abs=5)


@pytest.mark.parametrize("seed", range(4))
def test_unsupervised_leaves_satisfy_min_samples_leaf_with_missing_values(seed):
    generator = np.random.default_rng(seed)
    values = generator.normal(size=(600, 1)) + 0.2 * generator.normal(size=(600, 4))
    values[generator.random(values.shape) < 0.3] = np.nan
    model = UnsupervisedTree(min_samples_leaf=60).fit(values)
    sizes = np.unique(model.predict(values), return_counts=True)[1]
    assert len(sizes) == model.tree_.n_leaves > 2
    assert sizes.min() >= 60


@pytest.mark.parametrize("estimator", [MDLTreeClassifier, MDLTreeRegressor])
def test_training_rows_are_not_reported_as_held_out(estimator):
    targets = (np.random.default_rng(2).random((2, 2000)) < np.where(X.Amount > 1000, 0.8, 0.2)).astype(int)
    model = estimator().fit(X, targets[0])
    training, fresh = (evaluate(model, X, y) for y in targets)
    assert training.is_resubstitution and not fresh.is_resubstitution
    assert "held-out" not in (str(training) + export.to_html(model, training)).lower()
    assert "held-out rows" in export.to_html(model, fresh)


def test_counts_of_relative_weights_are_labelled_as_weighted():
    model = MDLTreeClassifier().fit(X, STEP, np.random.default_rng(3).lognormal(size=2000))
    assert "Counts are sums of weights" in str(model.tree_)
    assert "weighted training rows" in build_headline(model.tree_, None).sentence
    assert "weights" not in str(model.fit(X, STEP).tree_)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("n_frequent_rows", [0, 200])
@pytest.mark.parametrize("estimator", [MDLTreeClassifier, MDLTreeRegressor, UnsupervisedTree, TreeImputer])
def test_no_output_lists_a_category_of_one_or_two_rows(estimator, n_frequent_rows, tmp_path):
    messages = [f"private {index}" for index in [*range(150), *range(60)]]
    frame = pd.DataFrame({"text": messages + ["yes", "no"] * (n_frequent_rows // 2)})
    y = frame.text.str.endswith(("s", "1", "2")).astype(int)
    frame["x"] = y + np.random.default_rng(0).normal(size=len(y))
    if estimator in (UnsupervisedTree, TreeImputer):
        frame["y"] = y
    model = estimator().fit(frame, y)
    getattr(model, "tree_", model).save(tmp_path / "model.json")
    outputs = [(tmp_path / "model.json").read_text(), export.to_text(model), export.to_rules(model)]
    if estimator is not TreeImputer:
        outputs += [
            export.to_html(model),
            export.to_dot(model),
            str(explain(model, {"text": "no", "x": 0, "y": 0})),
        ]
    assert "private" not in "".join(outputs)
    if estimator is MDLTreeClassifier:
        assert "150 rare categories" in export.to_html(model)


def test_anomalies_still_finds_rare_categories():
    labels = np.array(["north", "south"] * 500, object)
    labels[:3] = ["nroth", "suoth", "norht"]
    result = anomalies(pd.DataFrame({"region": labels, "x": X.noise[:1000]}), top=3)
    assert set(result["value"]) == {"nroth", "suoth", "norht"}
