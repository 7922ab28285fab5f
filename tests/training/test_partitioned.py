"""A partitioned table gives the same tree, or the same error, as that table in memory."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from mdltree import ID3Classifier, MDLTreeClassifier, MDLTreeRegressor
from mdltree.data.conversion import convert_to_table
from mdltree.data.schema import MAX_CATEGORIES
from mdltree.errors import DataError
from mdltree.learner.lookahead import MAX_LOOKAHEAD_ROWS
from mdltree.learner.value_sample import SIZE, ValueSample
from mdltree.runtime.column_pointers import build_column_pointers
from tests.large_tables import (
    N_ROWS,
    UNEVEN_BOUNDARIES,
    assert_same_tree,
    drop_targets,
    fit_reference_classifier,
    make_mixed_frame,
    partition_frame,
)


def fit_and_compare(frame, boundaries, estimator=MDLTreeClassifier, weight=None, **parameters):
    """Fit column y in partitions and in memory, assert that the trees are equal, and return the tree."""
    trees = [
        fit_frame(data, estimator, weight, **parameters).tree_
        for data in (partition_frame(frame, boundaries), frame)
    ]
    assert_same_tree(*trees)
    return trees[0]


def fit_frame(frame, estimator=MDLTreeClassifier, weight=None, **parameters):
    X = frame.drop(columns=["y", weight] if weight else ["y"])
    return estimator(**parameters).fit(X, frame.y, frame[weight] if weight else None)


def make_small_frame(n_rows=600, seed=0):
    rng = np.random.default_rng(seed)
    x, town = rng.normal(size=n_rows), rng.choice(list("abcd"), n_rows)
    return pd.DataFrame({"x": x, "town": town, "y": (x + (town == "a") + rng.normal(size=n_rows) > 0) * 1})


def sample_rows(values, weights):
    table, sample = convert_to_table(values), ValueSample(values.shape[1])
    sample.add_rows(build_column_pointers(table.arrays), weights)
    return sample


@pytest.mark.parametrize("seed", range(6))
def test_partition_samples_merge_into_the_sample_of_all_rows(seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(20_000, 3)) * [1, 3, 1_000]
    values[:, 1:] = np.rint(values[:, 1:])
    values[rng.random(values.shape) < 0.1] = np.nan
    weights = rng.integers(1, 5, len(values))
    merged = ValueSample(3)
    for rows in np.split(rng.permutation(len(values)), np.sort(rng.integers(0, len(values), 4))):
        merged.merge(sample_rows(values[rows], weights[rows]))
    expected = sample_rows(values, weights)
    assert (merged.states == expected.states).all()
    for column, size in enumerate(expected.states[:, SIZE]):
        sampled = dict(zip(merged.values[column, :size], merged.weights[column, :size], strict=True))
        assert sampled == {
            value: weights[values[:, column] == value].sum() for value in expected.values[column, :size]
        }


def test_reference_tree_has_large_nodes_and_uses_every_column_type():
    tree = fit_reference_classifier().tree_
    assert sum(node.n_rows > MAX_LOOKAHEAD_ROWS for node in tree.nodes.values()) >= 5
    assert {column.name for column in tree.tested_columns} == {"x", "tail", "ties", "town", "day", "flag"}
    assert tree.schema["serial"].left_out == "identifier"


@pytest.mark.parametrize("boundaries", [(), UNEVEN_BOUNDARIES, range(30_000, N_ROWS, 30_000)])
def test_partitioning_does_not_change_the_tree(boundaries, low_memory_limit):
    frame = partition_frame(make_mixed_frame(), boundaries)
    assert_same_tree(
        MDLTreeClassifier().fit(drop_targets(frame), frame.label).tree_, fit_reference_classifier().tree_
    )


def test_shuffle_threshold_does_not_change_the_tree():
    frame = partition_frame(make_mixed_frame().sort_values("x"), [200_000])
    model = MDLTreeClassifier(n_jobs=1).fit(drop_targets(frame), frame.label)
    assert_same_tree(model.tree_, fit_reference_classifier().tree_)


def test_refinement_on_the_workers_gives_the_same_tree(monkeypatch):
    monkeypatch.setattr("mdltree.learner.row_store.MAX_FETCHED_BYTES", 2_000)
    frame = partition_frame(make_mixed_frame(), UNEVEN_BOUNDARIES)
    assert_same_tree(
        MDLTreeClassifier().fit(drop_targets(frame), frame.label).tree_, fit_reference_classifier().tree_
    )


def test_weighted_regression_with_missing_targets_matches_memory(low_memory_limit):
    frame = make_mixed_frame().drop(columns="label").rename(columns={"amount": "y"})
    frame = frame.assign(w=np.random.default_rng(1).random(N_ROWS), y=frame.y.mask(frame.index % 9 == 0))
    assert fit_and_compare(frame, UNEVEN_BOUNDARIES, MDLTreeRegressor, "w", max_depth=6).n_leaves > 10


@pytest.mark.parametrize("mode", ["auto", "counts", "relative"])
@pytest.mark.parametrize("step", [1, 0.25])
def test_weights_are_scaled_over_all_partitions(mode, step):
    frame = make_small_frame().assign(w=np.repeat([0, 2, 4, 6 * step, 0, 12], 100))
    frame.loc[:50, "town"] = "only where the weight is zero"
    assert fit_and_compare(frame, [100, 250, 400], weight="w", weights=mode).schema["town"].levels == tuple(
        "abcd"
    )


def test_rows_with_a_missing_target_add_no_categories_or_missing_values():
    frame = make_small_frame().astype({"y": float})
    frame.loc[:199, ["y", "x", "town"]] = np.nan, np.nan, "nowhere"
    tree = fit_and_compare(frame, [100, 300])
    assert (tree.root.n_rows, tree.schema["x"].missing_count, tree.classes) == (400, 0, (0, 1))


def test_all_missing_partition_takes_the_type_of_the_others():
    frame = make_small_frame().astype({"x": object, "town": object})
    frame.loc[:99, ["x", "town"]] = None
    assert fit_and_compare(frame, [100]).schema["x"].missing_count == 100


def test_numeric_categories_are_integers_only_if_all_are():
    frame = make_small_frame().assign(code=np.repeat([1, 2, 2.5], 200))
    assert fit_and_compare(frame, [400], categorical_features=["code"]).schema["code"].levels == (
        1.0,
        2.0,
        2.5,
    )


def test_ordered_columns_keep_their_order():
    frame = make_small_frame().astype({"town": pd.CategoricalDtype(list("dxacb"), ordered=True)})
    assert fit_and_compare(frame, [3, 300]).schema["town"].levels == tuple("dxacb")


@pytest.mark.parametrize("use_identifiers", [False, True])
def test_identifiers_are_detected_over_all_partitions(use_identifiers):
    rows = np.arange(600)
    frame = make_small_frame().assign(
        serial=rows[::-1] + 1, user_id=rows * 7, name=[f"n{row}" for row in rows], gapped=rows * 2
    )
    frame = frame.assign(
        shop_id=rows % 300, nickname=[f"n{row % 300}" for row in rows]
    )  # Distinct within data partition.
    tree = fit_and_compare(frame, [10, 300], use_identifiers=use_identifiers)
    excluded = {column.name for column in tree.columns if column.left_out}
    assert excluded == (set() if use_identifiers else {"serial", "user_id", "name"})


def test_high_cardinality_column_is_excluded_despite_repeats():
    frame = make_small_frame(2 * MAX_CATEGORIES)
    frame["name"] = (frame.index % (MAX_CATEGORIES + 1)).astype(str)
    assert fit_and_compare(frame, [1_000, 70_000], max_depth=2).schema["name"].left_out == "identifier"


@pytest.mark.parametrize(
    ("n_rows", "columns", "parameters"),
    [
        (0, {}, {}),
        (600, {"y": np.nan}, {}),
        (600, {"y": np.arange(600)}, {}),
        (600, {"y": np.linspace(0, 1, 600)}, {}),
        (600, {"y": np.where(np.arange(600) == 400, np.inf, 1.5)}, {"estimator": MDLTreeRegressor}),
        (600, {"y": "text"}, {"estimator": MDLTreeRegressor}),
        (600, {"w": np.where(np.arange(600) == 400, -1, 1)}, {"weight": "w"}),
        (600, {"w": 0}, {"weight": "w"}),
        (140_000, {"y": np.arange(140_000) % 70_000}, {}),
        (140_000, {"town": (np.arange(140_000) % 66_000).astype(str)}, {}),
    ],
)
def test_errors_match_those_in_memory(n_rows, columns, parameters):
    frame = make_small_frame(n_rows).assign(**columns)
    with pytest.raises(DataError) as in_memory:
        fit_frame(frame, **parameters)
    with pytest.raises(DataError) as partitioned:
        fit_frame(partition_frame(frame, [n_rows // 3, n_rows // 2]), **parameters)
    assert str(partitioned.value) == str(in_memory.value)


def test_table_without_a_possible_split_gives_one_leaf():
    for frame in (make_small_frame(1), make_small_frame().assign(y=1), make_small_frame()[["y"]]):
        assert fit_and_compare(frame, [0, 1]).n_leaves == 1


def test_column_with_two_types_is_rejected_by_name():
    frame = make_small_frame().assign(mixed=pd.Series([1] * 300 + ["one"] * 300, dtype=object))
    with pytest.raises(DataError, match="'mixed' is a number column in one partition"):
        fit_frame(partition_frame(frame, [300]))


def test_misaligned_collections_are_rejected():
    frame = make_small_frame()
    X = partition_frame(frame[["x"]], [300])
    for y, message in [
        (frame.y, "must be Dask collections"),
        (partition_frame(frame, []).y, "numbers of partitions differ"),
        (partition_frame(frame, [200]).y, "rows in one partition differ"),
    ]:
        with pytest.raises(DataError, match=message):
            MDLTreeClassifier().fit(X, y)


def test_multiway_method_rejects_a_dask_frame():
    with pytest.raises(DataError, match="whole table in memory"):
        fit_frame(partition_frame(make_small_frame(), [300]), ID3Classifier)


def test_frame_that_dask_reads_and_filters_gives_the_same_tree(tmp_path):
    frame = make_small_frame()
    for start in range(0, 600, 100):
        frame[start : start + 100].to_parquet(tmp_path / f"{start}.parquet")
    lazy = dd.read_parquet(tmp_path)
    model = fit_frame(lazy[lazy.x < 1])
    assert_same_tree(model.tree_, fit_frame(frame[frame.x < 1]).tree_)
    assert list(model.feature_names_in_) == ["x", "town"]


def test_predictions_are_lazy_and_match_memory():
    frame = make_small_frame()
    lazy = partition_frame(frame, [0, 1, 300])
    classifier, regressor = fit_frame(lazy.assign(y=lazy.y.astype(str))), fit_frame(lazy, MDLTreeRegressor)
    for method in (
        *(classifier.predict, classifier.predict_proba, classifier.apply),
        *(regressor.predict, regressor.predict_interval),
    ):
        predictions = method(lazy)
        assert isinstance(predictions, da.Array)
        np.testing.assert_array_equal(predictions.compute(), method(frame))
    assert (
        lazy.assign(prediction=regressor.predict(lazy)).prediction.compute().tolist()
        == regressor.predict(frame).tolist()
    )


def test_dask_arrays_fit_and_predict_by_position():
    X = np.random.default_rng(0).normal(size=(600, 3))
    y, lazy = X[:, 2] > 0.3, da.from_array(X, (250, 2))
    model, expected = MDLTreeClassifier().fit(lazy, da.from_array(y, 250)), MDLTreeClassifier().fit(X, y)
    assert_same_tree(model.tree_, expected.tree_)
    np.testing.assert_array_equal(model.predict(lazy).compute(), y)
    np.testing.assert_array_equal(model.predict_proba(lazy).compute(), expected.predict_proba(X))


@pytest.mark.parametrize("dtype", ["int64", "Int64", "int64[pyarrow]"])
def test_integers_never_merge_across_partitions(dtype):
    frame, rows = make_small_frame(), np.arange(600)
    stamps = pd.Series(2**53 + rows // 300, dtype=dtype).where((rows != 5) | (dtype == "int64"))
    with pytest.raises(DataError, match=r"'stamp'.*2\^53"):
        fit_frame(dd.from_pandas(frame.assign(stamp=stamps), npartitions=2))


def test_large_identifiers_and_exact_floats_are_accepted():
    rows = np.arange(600)
    frame = make_small_frame().assign(
        id=2**60 + 1 + 4096 * rows, exact=2**60 * (rows % 3), real=1e20 * (rows % 7)
    )
    tree = fit_frame(dd.from_pandas(frame, npartitions=2)).tree_
    assert [column.name for column in tree.columns if column.left_out] == ["id"]
