import json
import math
from dataclasses import replace

import numpy as np
import onnx
import pandas as pd
import pytest

from mdltree.data.schema import DURATION, TIME_OF_DAY, Column, ColumnType
from mdltree.errors import ExportError
from mdltree.export import to_onnx
from mdltree.export.input_types import has_text_categories
from mdltree.model.conditions import IsMissing, IsPresent, OneOf
from mdltree.model.nodes import Split
from tests.export.agreement import (
    assert_agrees_with_predict,
    make_model_tree_case,
    make_rows,
    parametrize_trees,
)
from tests.export.clock_cases import make_clock_case
from tests.trees import make_probe_rows, make_random_tree
from tests.written_trees import make_category_stump, make_stump, make_threshold_stump

MISSING_TEXT = "(missing)"


def create_session(tree, missing_text=None):
    onnxruntime = pytest.importorskip("onnxruntime")
    return onnxruntime.InferenceSession(to_onnx(tree, missing_text))


def convert_to_tensor(column, values, tensor_type):
    if column.kind is ColumnType.DATE:
        return np.array(values, "datetime64[us]").view(np.int64)
    return np.array(values, object if tensor_type == "tensor(string)" else np.float64)


def score_rows(tree, rows, missing_text=None):
    session = create_session(tree, missing_text)
    if missing_text is not None:
        text_names = {column.name for column in tree.columns if has_text_categories(column)}
        rows = [row | {name: missing_text for name in text_names if row[name] is None} for row in rows]
    feed = {
        model_input.name: convert_to_tensor(column, [row[column.name] for row in rows], model_input.type)
        for model_input, column in zip(
            session.get_inputs(), tree.tested_columns or tree.columns[:1], strict=True
        )
    }
    predictions, *others, leaves = session.run(None, feed)
    probabilities = others[0].tolist() if tree.classes else [()] * len(rows)
    return list(zip(predictions.tolist(), probabilities, leaves.tolist(), strict=True))


@parametrize_trees(n_random=60)
def test_the_model_passes_the_onnx_checker(make_tree):
    onnx.checker.check_model(to_onnx(make_tree(), MISSING_TEXT), full_check=True)


@parametrize_trees(n_random=60)
def test_onnx_agrees_with_predict(make_tree):
    tree = make_tree()
    rows = make_probe_rows(tree)
    outputs = score_rows(tree, rows, MISSING_TEXT)
    assert_agrees_with_predict(tree, rows, outputs)
    assert type(outputs[0][0]) is type(tree.get_prediction(0))


@pytest.mark.parametrize("n_branches", [127, 128, 129, 256, 30_000])
def test_a_split_can_have_any_number_of_branches(n_branches):
    tree, categories = make_random_tree(0, "regression", n_splits=0), tuple(range(n_branches))
    split = Split(
        tuple(OneOf("x", {category}) for category in categories), tuple(range(1, n_branches + 1)), None
    )
    nodes = {0: tree.root._replace(split=split)} | dict.fromkeys(split.children, tree.root)
    tree = replace(tree, columns=(Column("x", ColumnType.CATEGORY, categories),), nodes=nodes)
    rows = make_rows([*categories[:: 1 + n_branches // 500], -1, None])
    assert_agrees_with_predict(tree, rows, score_rows(tree, rows))


def test_every_missing_marker_in_a_text_input_is_missing():
    tree = make_stump(Column("x", ColumnType.CATEGORY, ("a",)), IsMissing("x"), IsPresent("x"))
    assert [leaf for _, _, leaf in score_rows(tree, make_rows(["", None, math.nan, pd.NA, "b"]))] == [
        1,
        1,
        1,
        1,
        2,
    ]


def test_numeric_categories_match_by_value():
    tree, rows = make_category_stump(0, 1), make_rows([-0.0, 0.0, 1.0, 0.5, -math.nan])
    assert_agrees_with_predict(tree, rows, score_rows(tree, rows))


@pytest.mark.parametrize("category", ["", "<NA>", "None", "nan"])
def test_a_category_that_is_spelled_like_a_missing_value_needs_another_marker(category):
    tree, rows = make_category_stump(category, "z"), make_rows([category, "z", None, "None"])
    with pytest.raises(ExportError, match="missing_text"):
        to_onnx(tree)
    assert_agrees_with_predict(tree, rows, score_rows(tree, rows, MISSING_TEXT))


def test_such_a_category_is_accepted_if_missing_values_take_its_branch():
    column = Column("x", ColumnType.CATEGORY, ("Mild", "None"))
    tree = make_stump(column, OneOf("x", {"Mild"}), OneOf("x", {"None"}, or_missing=True))
    rows = make_rows(["Mild", "None", None, math.nan])
    assert_agrees_with_predict(tree, rows, score_rows(tree, rows))


@pytest.mark.parametrize("unit", [TIME_OF_DAY, DURATION])
def test_times_and_durations_are_seconds(unit):
    tree, values = make_clock_case(unit, 30_600.25)
    seconds = [None if value is None else pd.Timedelta(str(value)).value / 1e9 for value in values]
    leaves = [leaf for _, _, leaf in score_rows(tree, make_rows(seconds))]
    assert leaves == list(tree.apply(pd.DataFrame({"x": values}))) == [1, 1, 1, 2, 2, 0]


def test_the_model_names_its_inputs_and_classes():
    session = create_session(make_threshold_stump(1.0, name="age", classes=(1, 2, 3)))
    assert [model_input.name for model_input in session.get_inputs()] == ["age"]
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == [1, 2, 3]


@pytest.mark.parametrize("name", ["leaf", "prediction", "probabilities", "value_0"])
def test_an_input_keeps_its_name(name):
    tree, rows = make_threshold_stump(1.0, name=name), make_rows([0.0, 2.0, None], name)
    session = create_session(tree)
    assert [model_input.name for model_input in session.get_inputs()] == [name]
    assert [output.name for output in session.get_outputs()] == [
        f"{output}_2" if output == name else output for output in ("prediction", "probabilities", "leaf")
    ]
    assert_agrees_with_predict(tree, rows, score_rows(tree, rows))


def test_an_input_without_a_name_is_rejected():
    with pytest.raises(ExportError, match="empty name"):
        to_onnx(make_threshold_stump(1.0, name=""))


def test_integer_categories_above_double_precision_are_rejected():
    with pytest.raises(ExportError, match="2\\^53"):
        to_onnx(make_category_stump(2**60, 2**60 + 1))


@pytest.mark.parametrize("seed", range(36))
def test_a_model_tree_agrees_with_predict(seed):
    tree, rows = make_model_tree_case(seed)
    onnx.checker.check_model(to_onnx(tree, MISSING_TEXT), full_check=True)
    assert_agrees_with_predict(tree, rows, score_rows(tree, rows, MISSING_TEXT), tolerance=1e-14)
