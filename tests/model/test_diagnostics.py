import numpy as np
import pandas as pd
import pytest

from mdltree import MDLTreeClassifier, MDLTreeRegressor
from mdltree.model.diagnostics import compute_importances, compute_training_error, find_suspected_leak
from tests.trees import make_chain_tree, make_random_tree
from tests.written_trees import make_flag_tree


def test_training_error_equals_the_error_of_predict():
    rng = np.random.default_rng(0)
    x = rng.random((500, 3))
    y = x[:, 0] + rng.normal(0, 0.2, 500) > 0.5
    tree = MDLTreeClassifier().fit(x, y).tree_
    assert compute_training_error(tree, tree.leaves) == pytest.approx(np.mean(tree.predict(x) != y))


def test_feature_that_determines_the_target_is_a_suspected_leak():
    assert find_suspected_leak(make_flag_tree([(500, 0), (0, 20)])) == ("a", 1)


@pytest.mark.parametrize(
    "tree",
    [
        make_flag_tree([(980, 20), (700, 300)]),
        make_flag_tree(
            [(99, 0), (0, 99), (0, 99), (99, 0)], (-6, 190)
        ),  # No errors, but it needs two features.
        make_flag_tree([(5, 0), (0, 5)]),  # Too few rows.
    ],
)
def test_ordinary_tree_has_no_leak(tree):
    assert find_suspected_leak(tree) is None


def test_leak_is_found_across_repeated_splits_on_one_feature():
    frame = pd.DataFrame(np.random.default_rng(0).random((2_000, 2)), columns=["size", "tax"])
    assert find_suspected_leak(MDLTreeRegressor().fit(frame, frame["tax"] * 5).tree_).column == "tax"


@pytest.mark.parametrize("seed", range(40))
def test_importances_are_nonnegative_and_sum_to_one(seed):
    tree = make_random_tree(seed)
    importances = compute_importances(tree)
    assert list(importances) == [column.name for column in tree.columns]
    assert min(importances.values()) >= 0
    assert sum(importances.values()) == pytest.approx(1 if tree.n_leaves > 1 else 0)
    assert {name for name, importance in importances.items() if importance} <= {
        column.name for column in tree.tested_columns
    }


@pytest.mark.parametrize(
    ("saved_bits", "expected"),
    [
        ([-6, 990], [1 / 2, 1 / 2]),  # XOR.
        ([-6, -6, 490], [1 / 3, 1 / 3, 1 / 3]),  # The parity of three.
        ([800, 100], [0.8, 0.2]),  # Each split is credited with its own savings.
        ([800, -6, 50], [0.8, 0.1, 0.1]),
        ([-3, -3], [1 / 2, 1 / 2]),  # No split saves bits, so row counts are used.
    ],
)
def test_split_is_credited_with_the_savings_that_it_enables(saved_bits, expected):
    tree = make_flag_tree([(5, 5)] * 2 ** len(saved_bits), saved_bits)
    assert list(compute_importances(tree).values()) == pytest.approx(expected)


def test_importances_have_no_depth_limit():
    assert max(compute_importances(make_chain_tree(2_000)).values()) == pytest.approx(1)
