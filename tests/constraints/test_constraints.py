"""Each constraint holds on random tables with missing values, alone and combined, and in the exports."""

from decimal import ROUND_CEILING, Context, Decimal

import duckdb
import numpy as np
import pandas as pd
import pytest
from sklearn.isotonic import isotonic_regression

from mdltree import MDLTreeClassifier, MDLTreeError, MDLTreeRegressor, evaluate, export, load
from mdltree.constraints.monotonic import fit_isotonic
from mdltree.learner.digits import round_up

GRADES = ["low", "medium", "high", "top"]
DIRECTIONS = {"income": -1, "debt": 1, "grade": 1, "owner": -1}


def make_table(seed, n_rows=1500):
    """The target is not monotonic in any column, so the constraints bind."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "income": rng.lognormal(10, 0.5, n_rows),
            "debt": rng.integers(-5, 12, n_rows).astype(float),
            "grade": pd.Categorical(rng.choice(GRADES, n_rows), GRADES, ordered=True),
            "owner": rng.random(n_rows) < 0.5,
            "town": rng.choice(list("abcde"), n_rows),
        }
    )
    sign = np.where(X.town < "c", 1, -0.5)
    score = np.sin(X.income / 6000) - X.income / 20000 + sign * (X.debt / 4 + X.grade.cat.codes % 3 - X.owner)
    is_missing = rng.random(X.shape) < 0.06
    is_missing[:, 3] = False
    return X.mask(is_missing), score + rng.normal(size=n_rows) / 2


def assert_monotonic(predict, X):
    grids = {
        "income": np.linspace(2000, 90000, 45),
        "debt": np.arange(-6, 13.0),
        "grade": GRADES,
        "owner": [False, True],
    }
    # Shuffling each column gives combinations of values that training did not have.
    rows = pd.DataFrame({name: X[name].sample(200, random_state=i).array for i, name in enumerate(X)})
    for name, grid in grids.items():
        probes = rows.loc[rows.index.repeat(len(grid))].assign(**{name: np.tile(grid, len(rows))})
        scores = np.asarray(predict(probes.reset_index(drop=True)), float).reshape(len(rows), -1)
        assert (np.diff(scores) * DIRECTIONS[name] >= 0).all(), name


def list_thresholds(tree):
    splits = [node.split for node in tree.nodes.values() if node.split]
    terms = [term for node in tree.nodes.values() for term in node.terms if hasattr(term, "condition")]
    conditions = [split.conditions[0] for split in splits] + [term.condition for term in terms]
    return [condition.threshold for condition in conditions if hasattr(condition, "threshold")]


OTHER_PARAMETERS = [
    {},
    {"significant_digits": 2, "min_samples_leaf": 0.03},
    {"max_leaf_nodes": 9},
    {"max_depth": 3, "significant_digits": 1, "min_samples_leaf": 0.02},
    {"tree_weight": 0.2},
]


@pytest.mark.parametrize("parameters", OTHER_PARAMETERS)
@pytest.mark.parametrize("seed", range(3))
def test_probabilities_and_classes_are_monotonic(tmp_path, seed, parameters):
    X, score = make_table(seed)
    tree = MDLTreeClassifier(monotonic_cst=DIRECTIONS, **parameters).fit(X, score > 0).tree_
    assert tree.n_leaves > 3
    assert_monotonic(lambda rows: tree.predict_proba(rows)[:, 1], X)
    assert_monotonic(tree.predict, X)
    assert sum(sum(node.bits) for node in tree.nodes.values()) == pytest.approx(tree.bits.total)
    tree.save(tmp_path / "model.json")
    assert load(tmp_path / "model.json") == tree
    assert "the probability of True never rises as income increases" in str(tree)


@pytest.mark.parametrize("parameters", OTHER_PARAMETERS)
@pytest.mark.parametrize("seed", range(3))
def test_regression_is_monotonic_in_sql_and_totals_the_target(seed, parameters):
    X, y = make_table(seed)
    tree = MDLTreeRegressor(monotonic_cst=DIRECTIONS, **parameters).fit(X, y + 10).tree_

    def predict_in_sql(rows):
        with duckdb.connect() as connection:
            connection.register("t", rows)
            return connection.sql(export.to_sql(tree)).df()["prediction"]

    assert_monotonic(predict_in_sql, X)
    assert tree.predict(X).mean() == pytest.approx(y.mean() + 10, rel=0.01)


def test_an_array_of_directions_follows_the_input_order_also_in_folds():
    X, score = make_table(0)
    by_name, by_position = (
        MDLTreeClassifier(monotonic_cst=value) for value in (DIRECTIONS, [-1, 1, 1, -1, 0])
    )
    assert evaluate(by_name, X, score > 0).error == evaluate(by_position, X, score > 0).error
    assert by_name.fit(X, score > 0).tree_ == by_position.fit(X, score > 0).tree_


def test_leaves_that_no_row_can_move_between_are_not_ordered():
    X = pd.DataFrame({"x": np.tile([0, 1], 200), "group": np.repeat(["a", "b"], 200)})
    y = X.x * 10 + (X.group == "b") * 100 * (1 + X.x)
    assert MDLTreeRegressor(monotonic_cst={"x": 1}).fit(X, y).predict(X) == pytest.approx(y)


@pytest.mark.parametrize("seed", range(3))
def test_nearly_equal_thresholds_do_not_pool_unrelated_leaves(seed):
    X = np.random.default_rng(seed).normal(size=(4000, 4))
    expected = 1.0 * (X[:, 0] > 0) + (X[:, 1] > 0) + 1.2 * (X[:, 2] > 0.5) * (1 + (X[:, 0] > 0)) / 1.5
    tree = MDLTreeRegressor(monotonic_cst=[1, 1, 1]).fit(X[:, :3], expected + X[:, 3]).tree_
    assert np.abs(tree.predict(X[:, :3]) - expected).mean() < 0.07
    counts = pd.Series(tree.apply(X[:, :3])).value_counts()
    assert counts.to_dict() == {leaf: tree.nodes[leaf].n_rows for leaf in tree.leaves}


@pytest.mark.parametrize("seed", range(10))
def test_isotonic_regression_of_a_chain_equals_scikit_learn(seed):
    values, weights = np.random.default_rng(seed).random((2, 30))
    lower = {item: [item - 1] for item in range(1, 30)}
    fitted = fit_isotonic(list(range(30)), lower, dict(enumerate(values)), dict(enumerate(weights)))
    assert list(fitted.values()) == pytest.approx(isotonic_regression(values, sample_weight=weights))


@pytest.mark.parametrize("digits", [1, 2, 5])
def test_rounding_up_equals_decimal_arithmetic(digits):
    rng = np.random.default_rng(digits)
    short = np.array([0.1, 0.3, 1, 10, 120, 1000, 1e-5, 0.07])
    values = np.r_[rng.normal(size=500) * 10.0 ** rng.integers(-9, 12, 500), short, np.nextafter(short, 0)]
    values = np.r_[values, -values, 0]
    context = Context(digits, ROUND_CEILING)
    expected = [float(context.plus(Decimal(repr(value)))) for value in values.tolist()]
    assert round_up(values, digits).tolist() == expected
    np.testing.assert_array_equal(
        round_up(np.array([np.nan, np.inf, -np.inf]), digits), [np.nan, np.inf, -np.inf]
    )


@pytest.mark.parametrize("parameters", [{}, {"max_depth": 2}, {"min_samples_leaf": 0.05}])
@pytest.mark.parametrize("digits", [1, 2, 3])
def test_thresholds_are_short_and_counts_match_the_printed_tree(digits, parameters):
    X, score = make_table(digits)
    tree = MDLTreeClassifier(significant_digits=digits, **parameters).fit(X, score > 0).tree_
    thresholds = list_thresholds(tree)
    assert thresholds
    assert [float(f"{threshold:.{digits}g}") for threshold in thresholds] == thresholds
    counts = pd.Series(tree.apply(X)).value_counts()
    assert counts.to_dict() == {leaf: tree.nodes[leaf].n_rows for leaf in tree.leaves}
    assert counts.min() >= parameters.get("min_samples_leaf", 0) * len(X)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"monotonic_cst": {"incom": 1}}, "Did you mean 'income'"),
        ({"monotonic_cst": {"town": 1}}, "categories of 'town' have none"),
        ({"monotonic_cst": {"income": 2}}, "of 'income' must be -1, 0 or 1"),
        ({"monotonic_cst": [1, 0]}, "each of the 5 columns"),
        ({"significant_digits": 0}, "significant_digits must be"),
        ({"min_samples_leaf": 1.5}, "min_samples_leaf must be"),
    ],
)
def test_an_impossible_constraint_is_named(parameters, message):
    X, score = make_table(0, 100)
    with pytest.raises(MDLTreeError, match=message):
        MDLTreeClassifier(**parameters).fit(X, score > 0)


def test_a_direction_needs_two_classes():
    X, score = make_table(0, 100)
    with pytest.raises(MDLTreeError, match="two classes"):
        MDLTreeClassifier(monotonic_cst={"income": 1}).fit(X, np.digitize(score, [-1, 0]))


def test_a_direction_refers_to_pos_label():
    X, score = make_table(0)
    y = np.where(score > 0, "bad", "good")
    tree = MDLTreeClassifier(monotonic_cst=DIRECTIONS, pos_label="bad").fit(X, y).tree_
    assert_monotonic(lambda rows: tree.predict_proba(rows)[:, 0], X)
    assert "the probability of bad never rises as income increases" in str(tree)
