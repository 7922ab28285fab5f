"""`min_recall` holds on new rows, and the model states it."""

import numpy as np
import pandas as pd
import pytest

from mdltree import MDLModelTreeClassifier, MDLTreeClassifier, MDLTreeError, evaluate, load


def make_table(n_rows, seed):
    generator = np.random.default_rng(seed)
    X = pd.DataFrame(generator.normal(size=(n_rows, 3)), columns=["a", "b", "noise"])
    return X, np.where(1.5 * X.a + X.b + generator.logistic(size=n_rows) > 3, "bad", "good")


@pytest.mark.parametrize("estimator_type", [MDLTreeClassifier, MDLModelTreeClassifier])
def test_recall_and_its_estimate_hold_on_new_rows(estimator_type, tmp_path):
    model = estimator_type(pos_label="bad", min_recall=0.9).fit(*make_table(3000, 0))
    X, y = make_table(20_000, 1)
    is_accepted = model.predict(X) == "bad"
    specificity = 1 - is_accepted[y == "good"].mean()
    assert is_accepted[y == "bad"].mean() == pytest.approx(0.9, abs=0.04)
    assert specificity > 0.55
    assert model.tree_.parameters["cv_specificity"] == pytest.approx(specificity, abs=0.07)
    model.tree_.save(tmp_path / "model.json")
    assert load(tmp_path / "model.json") == model.tree_
    assert "recall of bad is at least 90.0%" in str(model.tree_)


@pytest.mark.parametrize("has_groups", [False, True])
def test_row_order_and_partitions_do_not_change_the_rule(has_groups):
    dd = pytest.importorskip("dask.dataframe")
    X, y = make_table(600, 2)
    frame = X.assign(y=y == "bad", group=np.arange(600) // 3)
    trees = [
        MDLTreeClassifier(min_recall=0.8)
        .fit(rows[list(X)], rows.y, groups=rows.group if has_groups else None)
        .tree_
        for rows in (frame, frame[::-1], dd.from_pandas(frame, npartitions=3))
    ]
    assert trees[0] == trees[1] == trees[2]


def test_min_recall_combines_with_other_constraints():
    X, y = make_table(1500, 3)
    model = MDLTreeClassifier(
        pos_label="bad", min_recall=0.9, monotonic_cst={"a": 1}, max_leaf_nodes=5, significant_digits=2
    )
    assert evaluate(model, X, y).classes[0].recall > 0.85
    is_accepted = model.fit(X, y).predict(X) == "bad"
    assert model.tree_.n_leaves <= 5
    assert (model.predict(X.assign(a=X.a + 0.5))[is_accepted] == "bad").all()


def test_rare_categories_stay_pooled(tmp_path):
    X, y = make_table(800, 0)
    X["town"] = [f"rare {row}" if row < 20 else "abc"[row % 3] for row in range(800)]
    tree = MDLTreeClassifier(pos_label="bad", min_recall=0.9, forced_splits={"town": None}).fit(X, y).tree_
    tree.save(tmp_path / "model.json")
    assert (tree.schema["town"].levels, tree.schema["town"].pooled_count) == (("a", "b", "c"), 20)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"min_recall": 90}, "at most 1"),
        ({"min_recall": 0.9, "class_weight": "balanced"}, "sets the costs"),
        ({"pos_label": "Bad"}, "The classes are bad and good"),
    ],
)
def test_invalid_parameters_are_named(parameters, message):
    with pytest.raises(MDLTreeError, match=message):
        MDLTreeClassifier(**parameters).fit(*make_table(100, 0))
