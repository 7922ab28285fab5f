from datetime import datetime
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest

from mdltree import MDLTreeClassifier, MDLTreeError, MDLTreeRegressor, explain
from tests.trees import (
    convert_to_frame,
    find_terminal_node,
    list_probe_values,
    make_chain_tree,
    make_probe_rows,
    make_random_tree,
)

pytestmark = pytest.mark.filterwarnings("ignore::mdltree.errors.UnseenLevelWarning")


@pytest.mark.parametrize("seed", range(40))
def test_path_ends_at_the_applied_leaf_and_counterfactuals_change_the_prediction(seed):
    tree = make_random_tree(seed)
    rows = make_probe_rows(tree, seed, n_rows=15)
    for row, frame_explanation in zip(rows, explain(tree, convert_to_frame(tree, rows)), strict=True):
        explanation = explain(tree, row)
        assert explanation.leaf == find_terminal_node(tree, row) and explanation.prediction == tree.predict(
            row
        )
        assert str(explanation) == str(frame_explanation)
        for change in explanation.changes:
            assert find_terminal_node(tree, row | change.values) == change.leaf
            assert tree.predict(row | change.values) == change.prediction != explanation.prediction


@pytest.mark.parametrize("seed", range(30))
def test_no_counterfactual_edits_fewer_features(seed):
    tree = make_random_tree(seed, n_splits=5, edge_cases=False)
    values = {column.name: list_probe_values(tree, column) for column in tree.tested_columns}
    for row in make_probe_rows(tree, seed, n_rows=5):
        explanation = explain(tree, row)
        n_edits = len(explanation.smallest_change.edits) if explanation.changes else 3
        for names in combinations(values, min(n_edits - 1, len(values))):
            for new_values in product(*(values[name] for name in names)):
                assert (
                    tree.get_prediction(
                        find_terminal_node(tree, row | dict(zip(names, new_values, strict=True)))
                    )
                    == explanation.prediction
                )


def test_numeric_counterfactual_crosses_the_nearest_threshold():
    age = np.arange(100.0).repeat(3)
    model = MDLTreeClassifier().fit(pd.DataFrame({"age": age}), (age > 30) & (age < 60))
    assert explain(model, {"age": 35}).smallest_change.values == {"age": 30.5}
    explanation = explain(model, pd.Series({"age": 55}))
    assert explanation.smallest_change.values == {"age": 59.6}
    assert explanation.counts == {False: 0, True: 87}
    assert explanation.interval == pytest.approx((87 / (87 + 1.96**2), 1), abs=1e-4)  # The Wilson interval.
    assert "age = 55" in str(explanation) and "age > 59.5 (now 55)" in str(explanation)


def test_date_counterfactual_moves_by_whole_days():
    days = pd.date_range("2024-01-01", periods=60)
    model = MDLTreeClassifier().fit(pd.DataFrame({"day": days}), days.month)
    assert explain(model, {"day": datetime(2024, 1, 5)}).smallest_change.values == {
        "day": datetime(2024, 2, 1)
    }


def test_regression_has_a_counterfactual_in_each_direction():
    x = np.arange(90.0)[:, None]
    model = MDLTreeRegressor().fit(x, x[:, 0] // 30 * 10)
    assert [round(change.prediction) for change in explain(model, [55.0]).changes] == [20, 0]
    assert [explanation.prediction for explanation in explain(model, x)] == model.predict(x).tolist()


def test_explain_handles_depth_2000():
    tree = make_chain_tree(2_000)
    row = make_probe_rows(tree, n_rows=1)[0] | {tree.root.split.column: 0.0}
    assert len(explain(tree, row).steps) == 2_000


def test_explain_of_an_unfitted_estimator_raises():
    with pytest.raises(MDLTreeError, match="fitted"):
        explain(MDLTreeClassifier(), {"x": 1})
