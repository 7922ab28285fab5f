"""Regression on heavy-tailed targets: totals, sentinels, noise and rare signal."""

import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from mdltree import MDLTreeRegressor, TreeImputer, evaluate
from mdltree.errors import SentinelWarning

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::mdltree.errors.SentinelWarning")

TARGET_GENERATORS = {
    "timeouts": lambda rng, n, scale: np.where(rng.random(n) < 0.05, 30_000, rng.normal(100 * scale, 10)),
    "large claims": lambda rng, n, scale: np.where(
        rng.random(n) < 0.02, rng.normal(50_000, 5000, n), rng.normal(500 * scale, 50)
    ),
    "pareto": lambda rng, n, scale: scale * (1 + rng.pareto(1.2, n)),
    "lognormal": lambda rng, n, scale: scale * rng.lognormal(0, 2, n),
    "rare claims": lambda rng, n, scale: (rng.random(n) < 0.01 * scale) * rng.lognormal(8, 1.5, n),
    "cauchy": lambda rng, n, scale: 10 * scale + rng.standard_cauchy(n),
}


def make_table(name, n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, 4))
    return X, TARGET_GENERATORS[name](rng, n_rows, 1 + 2 * X[:, 0] + 2 * X[:, 1] * X[:, 2])


def test_large_values_count_in_the_mean():
    y = np.where(np.arange(100) % 20 < 2, 1000, 10 + np.arange(100) % 5)
    assert MDLTreeRegressor().fit(np.arange(100)[:, None] % 2, y).predict([[0]]) == pytest.approx(y.mean())


@pytest.mark.parametrize("name", TARGET_GENERATORS)
@pytest.mark.parametrize("n_rows", [200, 5000])
def test_predictions_total_the_target(name, n_rows):
    X, y = make_table(name, n_rows)
    weights = np.random.default_rng(1).uniform(0.5, 2, n_rows)
    assert MDLTreeRegressor().fit(X, y).predict(X).sum() == pytest.approx(y.sum(), rel=1e-6)
    assert MDLTreeRegressor().fit(X, y, weights).predict(X) @ weights == pytest.approx(y @ weights, rel=0.01)


@pytest.mark.parametrize("name", TARGET_GENERATORS)
def test_node_deviations_give_the_training_error(name):
    X, y = make_table(name, 2000)
    model = MDLTreeRegressor().fit(X, y)
    leaves = [model.tree_.nodes[leaf] for leaf in model.tree_.leaves]
    loss = sum(leaf.outcome.compute_training_loss(leaf.n_rows) for leaf in leaves)
    assert loss == pytest.approx(((model.predict(X) - y) ** 2).sum(), rel=1e-4)


@pytest.mark.parametrize("name", ["timeouts", "large claims"])
@pytest.mark.parametrize("seed", range(3))
def test_random_outliers_do_not_make_small_leaves_erratic(name, seed):
    X, y = make_table(name, 21_000, seed)
    model = MDLTreeRegressor().fit(X[:1000], y[:1000])
    assert model.tree_.n_leaves > 10
    assert model.score(X[1000:], y[1000:]) > -0.02  # Plain leaf means score about -0.1.


@pytest.mark.parametrize(("n_rows", "sigma"), [(50_000, 1.5), (150_000, 2)])
def test_rare_claims_without_signal_give_one_leaf(n_rows, sigma):
    for rng in map(np.random.default_rng, range(4)):
        y = (rng.random(n_rows) < 0.003) * rng.lognormal(8, sigma, n_rows)
        assert MDLTreeRegressor().fit(rng.random((n_rows, 5)), y).tree_.n_leaves == 1


@pytest.mark.parametrize(("rate_factor", "size_factor"), [(10, 1), (1, 10)])
@pytest.mark.parametrize("seed", range(3))
def test_segment_with_more_or_larger_claims_is_found(rate_factor, size_factor, seed):
    rng = np.random.default_rng(seed)
    X = rng.random((50_000, 5))
    in_segment = X[:, 2] < 0.25
    has_claim = rng.random(len(X)) < 0.003 * np.where(in_segment, rate_factor, 1)
    y = has_claim * rng.lognormal(8, 1, len(X)) * np.where(in_segment, size_factor, 1)
    model = MDLTreeRegressor().fit(X, y)
    assert model.tree_.n_leaves == 2
    assert np.mean((model.predict(X) > y.mean()) == in_segment) > 0.95


@pytest.mark.parametrize(
    ("sentinel", "text"),
    [(1e12, "1e12"), (-999, "-999"), (99_999_999, "99999999"), (2**31 - 1, "2147483647"), (9999.9, "9999.9")],
)
def test_sentinel_is_named_once_and_changes_only_its_own_leaf(sentinel, text):
    rng = np.random.default_rng(0)
    X = rng.random((1000, 2))
    y = rng.normal(50 + 20 * (X[:, 0] > 0.5))
    y[np.argmax(X[:, 0])] = sentinel
    with pytest.warns(SentinelWarning, match=f"contains {text},.* --blank={text} ") as caught:
        model = MDLTreeRegressor().fit(X, y)
        evaluate(MDLTreeRegressor(), X, y)
    assert [warning.filename for warning in caught] == [__file__] * 2
    assert model.predict(X).sum() == pytest.approx(y.sum())
    assert model.predict([[0.1, 0.5]]) == pytest.approx(50, abs=0.2)


@pytest.mark.filterwarnings("error")
def test_rows_of_rare_categories_count_without_a_warning():
    rng = np.random.default_rng(0)
    kinds = np.r_[rng.choice(list("abc"), 400), [f"rare {index}" for index in range(60)]]
    y = rng.normal(3 * (kinds == "a"))
    tree = MDLTreeRegressor().fit(pd.DataFrame({"kind": kinds, "x": rng.random(460)}), y).tree_
    assert tree.n_leaves == 2
    assert tree.root.outcome.value == pytest.approx(y.mean())


def test_suggested_blank_option_excludes_the_sentinel(tmp_path):
    def run_fit(*options):
        command = [sys.executable, "-m", "mdltree", "fit", tmp_path / "costs.csv", "--target", "cost"]
        return subprocess.run([*command, *options], capture_output=True, encoding="utf-8", check=True)

    costs = np.r_[10**12, np.random.default_rng(0).integers(100, 200, 199)]
    pd.DataFrame({"x": np.arange(200) % 2, "cost": costs}).to_csv(tmp_path / "costs.csv", index=False)
    (option,) = re.findall(r"--blank=\S+", run_fit().stderr)
    result = run_fit(option)
    assert "sentinel" not in result.stderr
    assert "199 rows" in result.stdout


@pytest.mark.parametrize("sentinel", [1e12, -999, 123_456_789])
def test_sentinel_does_not_change_imputed_values(sentinel):
    rng = np.random.default_rng(0)
    x = rng.random(1000)
    actual = rng.normal(10 * x, 0.5)
    frame = pd.DataFrame({"x": x, "y": np.r_[np.full(100, np.nan), sentinel, actual[101:]]})
    imputed = TreeImputer().fit_transform(frame)["y"]
    assert np.std(imputed[:100] - actual[:100]) < 0.7
    assert imputed[100] == sentinel
