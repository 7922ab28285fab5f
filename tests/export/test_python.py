import subprocess
import sys
from datetime import date, datetime

import numpy as np
import pandas as pd
import pytest

from mdltree.data.schema import TIME_OF_DAY, ColumnType
from mdltree.export import to_python
from tests.export.agreement import (
    assert_agrees_with_predict,
    make_model_tree_case,
    make_rows,
    parametrize_trees,
)
from tests.export.clock_cases import CLOCK_CASES, make_clock_case
from tests.trees import make_probe_rows
from tests.written_trees import make_category_stump, make_threshold_stump

pytestmark = pytest.mark.filterwarnings("ignore::mdltree.errors.UnseenLevelWarning")


def load_module(tree):
    module = {}
    exec(to_python(tree).encode(), module)
    return module


def score_rows(tree, rows):
    module = load_module(tree)
    predict_proba = module["predict_proba"] if tree.classes else lambda row: ()
    return [(module["predict"](row), predict_proba(row), module["leaf"](row)) for row in rows]


@parametrize_trees(n_random=60)
def test_python_agrees_with_predict(make_tree):
    tree = make_tree()
    rows = make_probe_rows(tree)
    outputs = score_rows(tree, rows)
    assert_agrees_with_predict(tree, rows, outputs)
    assert type(outputs[0][0]) is type(tree.predict(rows[0]))


@pytest.mark.parametrize(
    ("tree", "values"),
    [
        (make_threshold_stump(0.1), [np.float32(0.1), 0, np.int64(1), np.nan, pd.NA]),
        (make_threshold_stump(2.0**53), [2**53 + 1]),
        (make_category_stump("1", "a"), [1, 1.0, np.str_("a"), np.nan, pd.NA]),
        (make_category_stump(False, True), [np.True_, 0, 2, np.nan]),
        (make_category_stump("\0", "\udc80", "\u2028"), ["\0", "\udc80", "\u2028"]),
        (
            make_threshold_stump(datetime(2024, 2, 29), ColumnType.DATE),
            [
                *(date(2024, 2, 29), date(2024, 3, 1), pd.NaT, np.datetime64("NaT", "s")),
                *(np.datetime64("2024-02-29T00:00:01"), pd.Timestamp("2024-02-29 08:00", tz="Asia/Tokyo")),
            ],
        ),
    ],
)
def test_the_module_accepts_the_same_types_as_predict(tree, values):
    rows = make_rows(values)
    assert list(map(load_module(tree)["leaf"], rows)) == list(map(tree.apply, rows))


def test_an_absent_column_is_an_error_and_not_a_missing_value():
    with pytest.raises(KeyError, match="x"):
        load_module(make_threshold_stump(1.0))["predict"]({"y": 1})


def test_the_module_runs_with_no_packages_installed(tmp_path):
    tree = make_threshold_stump(datetime(2024, 2, 29), ColumnType.DATE, name="coding: utf-7")
    script = tmp_path / "model.py"
    script.write_text(to_python(tree) + "print(predict({'coding: utf-7': '2025-01-01'}))")
    assert subprocess.check_output([sys.executable, "-I", "-S", script], text=True) == "class 2\n"


@pytest.mark.parametrize("seed", range(36))
def test_a_model_tree_agrees_with_predict(seed):
    tree, rows = make_model_tree_case(seed)
    assert_agrees_with_predict(tree, rows, score_rows(tree, rows), tolerance=1e-14)


@pytest.mark.parametrize(("unit", "seconds"), CLOCK_CASES)
def test_times_and_durations_agree_as_objects_and_as_text(unit, seconds):
    tree, values = make_clock_case(unit, seconds)
    variants = [values, [*map(str, values[:-1]), None]]
    if unit == TIME_OF_DAY:
        variants.append([*(value.strftime("%I:%M:%S.%f %p") for value in values[:-1]), None])
    else:
        variants += [list(pd.to_timedelta(values)), list(np.array(values, "timedelta64[ns]"))]
    for variant in variants:
        leaves = [leaf for _, _, leaf in score_rows(tree, make_rows(variant))]
        assert leaves == [tree.apply(row) for row in make_rows(variant)] == [1, 1, 1, 2, 2, 0]
