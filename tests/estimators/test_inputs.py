"""Every type of column and label that the frame libraries offer."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from mdltree import MDLTreeClassifier, MDLTreeError, TreeImputer, load

GROUPS = np.arange(120) % 4
DAYS = [datetime(2020, 1, day) for day in (1, 2, 3, 4)]
DURATIONS = [timedelta(hours=hours) for hours in range(4)]
COLUMNS = {
    "durations": (DURATIONS, None),
    "duration objects": (DURATIONS, object),
    "duration categories": (DURATIONS, "category"),
    "date categories": (DAYS, "category"),
    "maximum datetime": ([*DAYS[:3], datetime.max], None),
    "times of day": ([time(hour) for hour in range(4)], object),
    "arrow times of day": ([time(hour) for hour in range(4)], "time64[us][pyarrow]"),
    "intervals": ([pd.Interval(low, low + 1.0) for low in np.arange(4.0)], None),
    "interval categories": ([pd.Interval(low, low + 1) for low in range(4)], "category"),
    "decimal categories": ([Decimal(f"0.{digit}0") for digit in range(4)], "category"),
    "bytes": ([b"a", b"b", b"c", "é".encode()], object),
    "dates and text": (["never", DAYS[0], DAYS[1], date(2021, 1, 1)], object),
    "booleans and numbers": ([1, True, 0, False], object),
    "numbers and text": (["a", 1, 2.0, 3.5], object),
    "arrow dictionary": (list("abcd"), pd.ArrowDtype(pa.dictionary(pa.uint32(), pa.string()))),
}


def make_frame_with_missing(values, dtype=None):
    return pd.DataFrame({"a": pd.Series([None, *(values[group] for group in GROUPS[1:])], dtype=dtype)})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", COLUMNS)
def test_prediction_is_independent_of_the_input_container(name, tmp_path):
    frame = make_frame_with_missing(*COLUMNS[name])
    model = MDLTreeClassifier().fit(frame, GROUPS)
    model.tree_.save(tmp_path / "model.json")
    tree, expected = load(tmp_path / "model.json"), GROUPS[1:5].tolist()
    records = frame[1:5].to_dict("records")
    assert model.predict(frame)[1:5].tolist() == expected
    assert [tree.predict(frame[row : row + 1])[0] for row in range(1, 5)] == expected
    assert [tree.predict(record) for record in records] == expected
    assert tree.predict(records).tolist() == expected


@pytest.mark.parametrize("name", COLUMNS)
def test_imputed_value_has_the_dtype_of_its_column(name):
    frame = make_frame_with_missing(*COLUMNS[name]).assign(group=list("wxyz") * 30)
    imputed = TreeImputer().fit_transform(frame)
    assert imputed.a.dtype == frame.a.dtype
    assert imputed.a[0] == frame.a[4]


@pytest.mark.parametrize("categories", [(True, False), (1, 2), (0.5, 2.0)])
def test_unseen_string_in_a_batch_does_not_change_other_rows(categories):
    model = MDLTreeClassifier().fit(make_frame_with_missing(categories * 2, "category"), GROUPS % 2)
    with pytest.warns(UserWarning, match="1 in 'a'"):
        assert model.predict(pd.DataFrame({"a": [*categories, "?"]}))[:2].tolist() == [0, 1]


def test_large_integer_categories_are_never_matched_after_rounding():
    frame = make_frame_with_missing([2**60 + 1 + 1000 * step for step in range(4)], "category")
    model = MDLTreeClassifier().fit(frame, GROUPS)
    assert model.predict(frame[1:4]).tolist() == [1, 2, 3]
    with pytest.raises(MDLTreeError, match="as a category"):
        model.predict(frame[1:4].astype(int))


def test_records_never_round_integers_silently():
    with pytest.raises(MDLTreeError, match="above 2"):
        MDLTreeClassifier().fit([{"a": 2**60}, {"a": 2**60 + 1}, {"a": None}], [0, 1, 1])


@pytest.mark.parametrize("container", [list, pd.Series, pd.Categorical, pl.Series, pa.array])
@pytest.mark.parametrize("labels", [(5, 2**60 + 1), (b"a", b"b"), (date(2020, 1, 1), date(2021, 1, 1))])
def test_predictions_equal_the_labels(labels, container):
    y = container([labels[group % 2] for group in GROUPS])
    model = MDLTreeClassifier().fit({"a": GROUPS}, y)
    assert model.predict({"a": GROUPS}).tolist() == np.asarray(y).tolist()
    assert model.predict({"a": 1}) == np.asarray(y)[1]


def test_labels_may_be_a_lazy_frame():
    model = MDLTreeClassifier().fit({"a": GROUPS}, pl.LazyFrame({"y": list("wxyz") * 30}))
    assert model.predict({"a": 1}) == "x"


def test_intervals_are_predicted_as_intervals():
    y = pd.cut(pd.Series(GROUPS), 4)
    assert list(MDLTreeClassifier().fit({"a": GROUPS}, y).predict({"a": GROUPS})) == list(y)


@pytest.mark.parametrize("labels", [[5, 3], [0, 1], [("u", "a"), ("u", "b")]])
def test_reordered_columns_are_matched_by_labels_that_are_not_text(labels):
    frame = pd.DataFrame(dict(zip(labels, (GROUPS, 0 * GROUPS), strict=True)))
    assert (MDLTreeClassifier().fit(frame, GROUPS).predict(frame.iloc[:, ::-1]) == GROUPS).all()


@pytest.mark.parametrize("dtype", [int, np.float32])
def test_masked_value_is_missing(dtype):
    array = np.ma.masked_array(np.zeros((120, 1), dtype), GROUPS == 0)
    assert MDLTreeClassifier().fit(array, GROUPS == 0).predict(array).tolist() == (GROUPS == 0).tolist()


def test_structured_array_has_named_columns():
    array = np.array(
        [(group or np.nan, b"abcd"[group:][:1]) for group in GROUPS], [("x", float), ("k", "S1")]
    )
    assert MDLTreeClassifier().fit(array, GROUPS).tree_.schema["k"].levels == tuple("abcd")
    imputed = TreeImputer().fit_transform(array)
    assert imputed.dtype == array.dtype
    assert not np.isnan(imputed["x"]).any()


def test_empty_array_gives_empty_predictions():
    assert MDLTreeClassifier().fit(GROUPS[:, None], GROUPS).predict_proba(np.empty((0, 1))).shape == (0, 4)


@pytest.mark.parametrize(
    "frame",
    [
        pa.record_batch({"a": [None, 1, 1]}),
        pl.DataFrame({"a": [None, 1, 1]}, {"a": pl.Int128}),
        pl.DataFrame({"a": [None, time(1), time(1)]}),
    ],
)
def test_arrow_and_polars_frames_are_imputed(frame):
    imputed = TreeImputer().fit_transform(frame)
    assert imputed.schema == frame.schema
    assert imputed["a"][0] == frame["a"][1]


def test_sparse_columns_and_records_are_imputed():
    assert TreeImputer().fit_transform(make_frame_with_missing([1.0] * 4, "Sparse[float]")).a[0] == 1
    assert TreeImputer().set_output(transform="pandas").fit_transform([{"a": 1}, {"a": None}]).a[1] == 1


@pytest.mark.parametrize("convert", [lambda frame: frame, pl.DataFrame.to_arrow, pl.DataFrame.to_pandas])
@pytest.mark.parametrize("cell", [[1, 2], {"u": 1, "v": 2}])
def test_nested_values_are_rejected_by_column_name(cell, convert):
    with pytest.raises(TypeError, match="Column 'a' holds lists"):
        MDLTreeClassifier().fit(convert(pl.DataFrame({"a": [cell] * 120})), GROUPS)


@pytest.mark.parametrize(
    ("parameters", "X", "y", "message"),
    [
        ({}, "table.csv", GROUPS, "read_table"),
        ({}, {"a": GROUPS}, "a", "not its name"),
        ({}, (GROUPS[:, None] * 10_000).astype("datetime64[Y]"), GROUPS, "years 1 to 9999"),
        ({"costs": "high"}, {"a": GROUPS}, GROUPS, "must be numbers"),
        ({"class_weight": np.ones(4)}, {"a": GROUPS}, GROUPS, "must be a dict"),
        ({"categorical_features": 3}, {"a": GROUPS}, GROUPS, "indices below 1"),
    ],
)
def test_invalid_input_error_includes_a_hint(parameters, X, y, message):
    with pytest.raises(MDLTreeError, match=message):
        MDLTreeClassifier(**parameters).fit(X, y)
