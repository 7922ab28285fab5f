import os
import shutil
from datetime import datetime
from xml.etree.ElementTree import fromstring

import pytest

from mdltree.data.schema import Column, ColumnType
from mdltree.errors import ExportError
from mdltree.export import to_pmml
from mdltree.model.conditions import OneOf
from tests.export.agreement import (
    assert_agrees_with_predict,
    make_model_tree_case,
    make_rows,
    parametrize_trees,
)
from tests.trees import EDGE_CASE_TEXTS, make_probe_rows, make_random_tree
from tests.written_trees import make_category_stump, make_stump, make_threshold_stump


@pytest.fixture(scope="module")
def score_rows():
    """Return a function that scores rows with jpmml-evaluator."""
    if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        pytest.skip("Java is not installed, so the PMML export is not run.")
    from jpmml_evaluator import make_evaluator

    def evaluate_rows(tree, rows):
        evaluator = make_evaluator(to_pmml(tree).encode()).verify()
        prediction, *probabilities, leaf = (field.getName() for field in evaluator.getOutputFields())
        records = [
            {name: value.isoformat() if isinstance(value, datetime) else value for name, value in row.items()}
            for row in rows
        ]
        results = [evaluator.evaluate(row, nan_as_missing=False) for row in records]
        return [
            (result[prediction], [result[name] for name in probabilities], result[leaf]) for result in results
        ]

    return evaluate_rows


@parametrize_trees(n_random=30)
def test_pmml_agrees_with_predict(score_rows, make_tree):
    tree = make_tree()
    rows = make_probe_rows(tree, n_rows=100)
    # The evaluator divides probabilities by their sum, which can change the last digit.
    assert_agrees_with_predict(tree, rows, score_rows(tree, rows), tolerance=1e-15)


@pytest.mark.parametrize("text", [*EDGE_CASE_TEXTS, "", " ", "a  b", "a\r\nb", "\u2028", "\x85"], ids=repr)
def test_any_text_can_be_in_a_set_of_categories(score_rows, text):
    column = Column("x", ColumnType.CATEGORY, (text, "other", "third"))
    tree, rows = (
        make_stump(column, OneOf("x", frozenset([text, "other"]))),
        make_rows([*column.levels, "new", None]),
    )
    assert_agrees_with_predict(tree, rows, score_rows(tree, rows))


@pytest.mark.parametrize("name", ["prediction", "leaf", "target"])
def test_an_input_can_share_a_name_with_an_output(score_rows, name):
    tree, rows = make_threshold_stump(1.0, name=name), make_rows([0.0, 2.0, None], name)
    assert_agrees_with_predict(tree, rows, score_rows(tree, rows))


def test_the_document_has_the_structure_of_the_tree():
    tree = make_random_tree(0, "classification", n_splits=12)
    nodes = fromstring(to_pmml(tree)).iterfind(".//{*}Node")
    children = {
        int(node.get("id")): [int(child.get("id")) for child in node.findall("{*}Node")] for node in nodes
    }
    assert children == {
        node_id: list(node.split.children if node.split else ()) for node_id, node in tree.nodes.items()
    }


def test_a_character_that_is_invalid_in_xml_is_rejected():
    with pytest.raises(ExportError, match="cannot represent the character"):
        to_pmml(make_category_stump("bell\a"))


@pytest.mark.parametrize("seed", range(24))
def test_a_model_tree_agrees_with_predict(score_rows, seed):
    # A linear term in PMML reads whole seconds.
    tree, rows = make_model_tree_case(
        seed, lambda value: value.replace(microsecond=0) if isinstance(value, datetime) else value
    )
    assert_agrees_with_predict(tree, rows, score_rows(tree, rows), tolerance=1e-14)
