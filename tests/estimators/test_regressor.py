import numpy as np
import pandas as pd
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from mdltree import MDLTreeError, MDLTreeRegressor, load

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

NOISE_GENERATORS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "uniform": lambda rng, n: rng.random(n),
    "lognormal": lambda rng, n: rng.lognormal(0, 1.5, n),
    "long tails": lambda rng, n: rng.standard_t(2, n),
    "mostly zero": lambda rng, n: (rng.random(n) < 0.2) * rng.lognormal(size=n),
    "counts": lambda rng, n: rng.poisson(2, n).astype(float),
}
parametrize_noise = pytest.mark.parametrize("noise", NOISE_GENERATORS.values(), ids=NOISE_GENERATORS)
ignore_sentinels = pytest.mark.filterwarnings("ignore::mdltree.errors.SentinelWarning")


def compute_step_function(X):
    return 4.0 * (X[:, 0] > 0.5) + 2.0 * (X[:, 1] > 0.3)


def make_table(n_rows=2000, noise=NOISE_GENERATORS["normal"], seed=0):
    rng = np.random.default_rng(seed)
    X = rng.integers(100, size=(n_rows, 4)) / 100
    return X, compute_step_function(X) + noise(rng, n_rows)


def fit_regressor(X, y, sample_weight=None, **parameters):
    return MDLTreeRegressor(**parameters).fit(X, y, sample_weight)


def list_splits(model):
    return [node.split and node.split.conditions for node in model.tree_.nodes.values()]


@parametrize_with_checks([MDLTreeRegressor()])
def test_regressor_passes_scikit_learn_checks(estimator, check):
    check(estimator)


@parametrize_noise
@pytest.mark.parametrize(("factor", "offset"), [(1000, 7), (0.1, -40), (1e-200, 0), (1e200, 0)])
def test_units_do_not_change_the_tree(noise, factor, offset):
    X, y = make_table(600, noise)
    original, scaled = fit_regressor(X, y), fit_regressor(X, y * factor + offset)
    assert list_splits(scaled) == list_splits(original)
    assert scaled.tree_.bits == pytest.approx(original.tree_.bits)
    assert (scaled.predict(X) - offset) / factor == pytest.approx(original.predict(X))


@parametrize_noise
def test_frequency_weights_equal_repeated_rows_in_any_order(noise):
    X, y = make_table(500, noise)
    rng = np.random.default_rng(1)
    counts = rng.integers(4, size=len(y))
    rows = rng.permutation(np.arange(len(y)).repeat(counts))
    counted, repeated = fit_regressor(X, y, counts).tree_, fit_regressor(X[rows], y[rows]).tree_
    assert (counted.nodes, counted.bits) == (repeated.nodes, repeated.bits)


@pytest.mark.parametrize("count", [10**6, 8 * 10**9])
def test_sums_do_not_overflow(count):
    X, y = make_table()
    model = fit_regressor(X, y, np.full(len(y), count), max_depth=2)
    assert model.predict(X) == pytest.approx(
        pd.Series(y).groupby(compute_step_function(X)).transform("mean"), abs=0.01
    )


def test_relative_weights_give_the_weighted_mean():
    X, y = make_table()
    weights = np.where(y > compute_step_function(X), 0.9, 0.1) * np.random.default_rng(1).uniform(
        0.9, 1.1, len(y)
    )
    assert np.mean(fit_regressor(X, y, weights).predict(X) - compute_step_function(X)) == pytest.approx(
        0.8 * np.sqrt(2 / np.pi), abs=0.07
    )


@parametrize_noise
@pytest.mark.parametrize("n_rows", [100, 3000])
def test_noise_gives_one_leaf(noise, n_rows):
    rngs = map(np.random.default_rng, range(10))
    trees = [fit_regressor(rng.random((n_rows, 5)), noise(rng, n_rows)).tree_ for rng in rngs]
    assert sum(tree.n_leaves == 1 for tree in trees) >= 9
    assert all(tree.bits.total <= tree.bits.baseline + 1e-6 for tree in trees)


@parametrize_noise
def test_node_bits_sum_to_less_than_the_null_model(noise):
    tree = fit_regressor(*make_table(noise=noise)).tree_
    assert sum(sum(node.bits) for node in tree.nodes.values()) == pytest.approx(tree.bits.total)
    assert 0 < tree.bits.total < tree.bits.baseline


def test_integer_target_code_length_is_its_entropy():
    X, _ = make_table(5000)
    y = np.random.default_rng(1).binomial(100, 0.5, len(X))
    assert fit_regressor(X, y).tree_.bits.data / len(y) == pytest.approx(
        np.log2(2 * np.pi * np.e * 25) / 2, abs=0.05
    )


@pytest.mark.parametrize("n_rows", [1, 2, 500])
@pytest.mark.parametrize("constant", [0.0, 0.1, -1e20])
def test_constant_target_gives_one_exact_leaf(n_rows, constant):
    X, _ = make_table(n_rows)
    model = fit_regressor(X, np.full(n_rows, constant))
    assert model.tree_.root.outcome == (constant, constant, constant, 0)
    assert 0 < model.tree_.bits.total < 20 + n_rows


def test_constant_leaves_give_their_constants():
    X, _ = make_table()
    y = compute_step_function(X) / 7 + 0.1
    model = fit_regressor(X, y)
    assert model.tree_.n_leaves == 4
    assert (model.predict(X) == y).all()


def test_smooth_function_is_approximated_closely():
    x = np.random.default_rng(0).random((4000, 1))
    y = np.sin(6 * x[:, 0])
    assert fit_regressor(x[:2000], y[:2000]).score(x[2000:], y[2000:]) > 0.999


@ignore_sentinels
@pytest.mark.parametrize("outliers", [[1e12], [-1e12, 1e12], [-999, 500, 1e6, 1e300]])
def test_outliers_change_no_split_but_count_in_the_total(outliers):
    X, y = make_table()
    clean, rng = fit_regressor(X, y), np.random.default_rng(1)
    y[:20] = rng.choice(outliers, 20)
    model = fit_regressor(X, y)
    assert list_splits(model) == list_splits(clean)
    assert model.predict(X).sum() == pytest.approx(y.sum())


@ignore_sentinels
@pytest.mark.parametrize("fraction", [0.01, 0.05, 0.25])
def test_extreme_group_keeps_its_value_despite_outliers(fraction):
    X, y = make_table(4000)
    group = X[:, 2] < fraction
    y[group] = 1e7
    y[np.flatnonzero(~group)[:40]] = 1e12
    predictions = fit_regressor(X, y).predict(X)
    assert (predictions[group] == 1e7).all()
    assert predictions[~group].sum() == pytest.approx(y[~group].sum())


def test_rare_category_keeps_its_extreme_value():
    X, y = make_table(1000)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "kind": np.resize(list("pqrst"), len(y))})
    frame.loc[:4, "kind"], y[:5] = "palace", [9e8, 1e9, 1e9, 1e9, 1.1e9]
    assert fit_regressor(frame, y).predict(frame[:5]) == pytest.approx(1e9, rel=0.01)


@pytest.mark.parametrize(("name", "mean"), [("lognormal", np.exp(1.125)), ("mostly zero", 0.2 * np.exp(0.5))])
def test_skewed_targets_are_predicted_by_their_mean(name, mean):
    X, _ = make_table(20_000)
    factors = np.where(X[:, 0] > 0.5, 5, 1)
    model = fit_regressor(X, factors * NOISE_GENERATORS[name](np.random.default_rng(1), len(X)))
    assert model.predict(X) == pytest.approx(factors * mean, rel=0.1)


@pytest.mark.parametrize("name", ["normal", "uniform", "lognormal", "long tails"])
@pytest.mark.parametrize("n_rows", [150, 3000])
def test_prediction_intervals_cover_90_percent_of_new_rows(name, n_rows):
    X, y = make_table(5000, NOISE_GENERATORS[name], seed=99)
    intervals = [
        fit_regressor(*make_table(n_rows, NOISE_GENERATORS[name], seed)).predict_interval(X).T
        for seed in range(5)
    ]
    assert 0.87 < np.mean([(low <= y) & (y <= high) for low, high in intervals]) < 0.98


@pytest.mark.parametrize(("n_rows", "n_features"), [(300, 3), (500, 2), (300, 10), (3000, 5)])
@pytest.mark.parametrize("deviation", [0, 0.5])
def test_prediction_intervals_cover_90_percent_on_a_smooth_sum(n_rows, n_features, deviation):
    coverages = []
    for rng in map(np.random.default_rng, range(5)):
        X = rng.random((n_rows + 3000, n_features))
        y = rng.normal(X.sum(axis=1), deviation)
        low, high = fit_regressor(X[:n_rows], y[:n_rows]).predict_interval(X[n_rows:]).T
        coverages.append((low <= y[n_rows:]) & (y[n_rows:] <= high))
    assert 0.87 < np.mean(coverages) < 0.93


def test_rows_with_a_missing_target_are_dropped():
    X, y = make_table()
    y[:300] = np.nan
    assert fit_regressor(X, y).tree_.nodes == fit_regressor(X[300:], y[300:]).tree_.nodes


@pytest.mark.parametrize("convert", [str, object, np.float32, "category", "Int64"])
def test_target_dtype_does_not_change_the_tree(convert):
    X, y = make_table(300)
    y = pd.Series(y.round().astype(int))
    assert fit_regressor(X, y.astype(convert)).tree_ == fit_regressor(X, y).tree_


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([1.0, np.inf, 2.0], "infinity"),
        ([-np.inf] * 3, "infinity"),
        (["low", "high", "3"], "MDLTreeClassifier"),
        (pd.Series(pd.date_range("2020-01-01", periods=3)), "dates"),
        ([None] * 3, "No row has a value"),
    ],
)
def test_non_numeric_target_is_rejected(y, message):
    with pytest.raises(MDLTreeError, match=message):
        fit_regressor(np.eye(3), y)


@ignore_sentinels
def test_saved_tree_loads_unchanged(tmp_path):
    X, y = make_table()
    y[X[:, 2] < 0.02] = 1e9
    tree = fit_regressor(X, y).tree_
    tree.save(tmp_path / "tree.json")
    assert load(tmp_path / "tree.json") == tree
