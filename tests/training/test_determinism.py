"""Property test: one thread, several threads, streaming and Dask fit the same tree."""

from functools import cache
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from distributed import Client

from mdltree import MDLTreeClassifier, MDLTreeRegressor, load
from mdltree.cli import main
from tests.large_tables import assert_same_tree, partition_frame

pytestmark = pytest.mark.filterwarnings("ignore:Sending large graph", "ignore:Port 8787")

N_ROWS = 200_000
REGRESSION_SEEDS = (3, 4)
parametrize_table = pytest.mark.parametrize("seed", [None, 0, 1, 2, *REGRESSION_SEEDS])


def make_alternating_cluster():
    """160,000 rows on six values 1e-9 apart with alternating classes. The rest are uniform, in class c."""
    rng = np.random.default_rng(0)
    offsets = rng.integers(6, size=N_ROWS)
    in_cluster = rng.permutation(N_ROWS) < 160_000
    x = np.where(in_cluster, 0.5 + 1e-9 * offsets, rng.random(N_ROWS))
    return pd.DataFrame({"x": x, "y": np.where(in_cluster, np.where(offsets % 2, "a", "b"), "c")})


def make_clustered_feature(rng):
    """Return values with a dense cluster inside one bin, and each row's effect on the target."""
    value_count = rng.integers(3, 12)
    offsets = rng.integers(value_count, size=N_ROWS)
    in_cluster = rng.random(N_ROWS) < rng.uniform(0.3, 0.9)
    spacing = 10.0 ** -rng.integers(7, 12)
    values = np.where(in_cluster, rng.random() + spacing * offsets, rng.random(N_ROWS))
    return values, np.where(in_cluster, rng.normal(0, 2, value_count)[offsets], values > 0.5)


@cache
def make_frame(seed):
    """Return a table with the target y. Odd seeds add the weight column w."""
    if seed is None:
        return make_alternating_cluster()
    rng = np.random.default_rng(seed)
    first, first_effect = make_clustered_feature(rng)
    second, second_effect = make_clustered_feature(rng)
    is_missing = rng.random(N_ROWS) < 0.05
    town = rng.choice(["Ely", "Rye", "Ayr", None], N_ROWS)
    score = first_effect + np.where(is_missing, 1, second_effect) + (town == "Rye") + rng.normal(size=N_ROWS)
    labels = np.array(["a", "b", "c"])[np.digitize(score, np.quantile(score, [0.3, 0.7]))]
    frame = pd.DataFrame(
        {
            "first": first,
            "second": np.where(is_missing, np.nan, second),
            "town": town,
            "y": pd.Series(score if seed in REGRESSION_SEEDS else labels).mask(rng.random(N_ROWS) < 0.01),
        }
    )
    return frame.assign(w=rng.random(N_ROWS)) if seed % 2 else frame


def make_boundaries(seed):
    """Return three random row indices at which to split the table."""
    return np.sort(np.random.default_rng(seed or 0).integers(1, N_ROWS, 3)).tolist()


def fit_frame(frame, seed, n_jobs=None):
    estimator = MDLTreeRegressor if seed in REGRESSION_SEEDS else MDLTreeClassifier
    features = frame[[name for name in frame.columns if name not in ("y", "w")]]
    return estimator(n_jobs=n_jobs).fit(features, frame.y, frame.w if "w" in frame.columns else None).tree_


@cache
def fit_on_one_thread(seed):
    return fit_frame(make_frame(seed), seed, n_jobs=1)


def test_values_inside_one_bin_are_separated():
    tree, frame = fit_on_one_thread(None), make_frame(None)
    assert tree.n_leaves == 8
    assert (tree.predict(frame) == frame.y).all()


@parametrize_table
@pytest.mark.parametrize("n_jobs", [2, 5])
def test_thread_count_does_not_change_the_tree(seed, n_jobs):
    assert_same_tree(fit_frame(make_frame(seed), seed, n_jobs), fit_on_one_thread(seed))


@parametrize_table
def test_streaming_does_not_change_the_tree(seed):
    frame = partition_frame(make_frame(seed), make_boundaries(seed))
    assert_same_tree(fit_frame(frame, seed), fit_on_one_thread(seed))


@parametrize_table
def test_streaming_from_files_does_not_change_the_tree(seed, tmp_path, capsys):
    frame, data_directory, model_path = make_frame(seed), tmp_path / "data", tmp_path / "model.json"
    data_directory.mkdir()
    for start, stop in pairwise([0, *make_boundaries(seed), N_ROWS]):
        frame[start:stop].to_parquet(data_directory / f"{start}.parquet", index=False)
    arguments = ["fit", str(data_directory), "--target", "y", "--memory", "1M", "-o", str(model_path)]
    if "w" in frame.columns:
        arguments += ["--weights", "w"]
    assert main(arguments) == 0
    assert "temporary files" in capsys.readouterr().err
    assert_same_tree(load(model_path), fit_on_one_thread(seed))


@parametrize_table
def test_dask_cluster_does_not_change_the_tree(seed, cluster):
    expected = fit_on_one_thread(seed)
    with Client(cluster):
        tree = fit_frame(partition_frame(make_frame(seed), make_boundaries(seed)), seed)
    assert_same_tree(tree, expected)
