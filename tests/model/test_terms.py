"""Prediction and serialization of model trees."""

import json
import subprocess
import sys

import numpy as np
import pytest
from scipy.special import softmax

import mdltree
from mdltree.data.conversion import convert_to_table
from mdltree.errors import MDLTreeError, ModelFileError
from mdltree.model.diagnostics import compute_importances
from mdltree.model.prediction import Scorer
from mdltree.model.terms import LinearTerm
from mdltree.model.tree import Task
from tests.model_trees import compute_reference_scores, make_model_tree_rows, make_random_model_tree
from tests.trees import convert_to_frame, find_terminal_node, make_random_tree

pytestmark = pytest.mark.filterwarnings("ignore::mdltree.errors.UnseenLevelWarning")


@pytest.mark.parametrize("seed", range(36))
def test_outputs_equal_the_reference_for_tables_and_single_rows(seed):
    tree = make_random_model_tree(seed)
    rows = make_model_tree_rows(tree, seed)
    frame = convert_to_frame(tree, rows)
    scores = np.array([compute_reference_scores(tree, row) for row in rows])
    leaves = [find_terminal_node(tree, row) for row in rows]
    predictions = tree.predict(frame).tolist()
    outputs = Scorer(tree).score(convert_to_table(frame))
    assert predictions == [tree.predict(row) for row in rows] == outputs.pop("prediction").tolist()
    assert outputs.pop("leaf").tolist() == leaves
    if tree.classes:
        expected = softmax(np.hstack([0 * scores, scores]) if tree.n_scores == 1 else scores, axis=1)
        expected_costs = expected @ (tree.costs or 1 - np.eye(len(tree.classes)))
        decisions = [tree.classes.index(prediction) for prediction in predictions]
        assert expected_costs[range(len(rows)), decisions] == pytest.approx(expected_costs.min(axis=1))
        predict_details = tree.predict_proba
    else:
        assert predictions == pytest.approx(scores[:, 0], abs=1e-9)
        expected = scores + [tree.nodes[leaf].model.residual_interval for leaf in leaves]
        predict_details = tree.predict_interval
    for actual in (predict_details(frame), list(map(predict_details, rows)), np.array([*outputs.values()]).T):
        np.testing.assert_allclose(actual, expected, atol=1e-9)


@pytest.mark.parametrize("seed", range(12))
def test_a_saved_model_tree_is_format_2_and_loads_equal(seed, tmp_path):
    tree = make_random_model_tree(seed)
    tree.save(tmp_path / "model.json")
    assert json.loads((tmp_path / "model.json").read_text())["version"] == 2
    assert mdltree.load(tmp_path / "model.json") == tree


@pytest.mark.parametrize(
    ("node_fields", "term_fields", "linear_fields", "message"),
    [
        ({"intercepts": [1.0, 2.0]}, {}, {}, "must have length 1"),
        ({"intercepts": None}, {}, {}, 'need "intercepts"'),
        ({"intercepts": None, "terms": [], "residual_interval": [0, 0]}, {}, {}, "every node has intercepts"),
        ({"residual_interval": [1, -1]}, {}, {}, "ascending order"),
        ({}, {"coefficients": [float("nan")]}, {}, "must be finite"),
        ({}, {"coefficients": [1e308]}, {}, "must not overflow"),
        ({}, {"column": "absent"}, {}, "name of a column"),
        ({}, {"condition": {"missing": True}}, {}, "exactly one of"),
        ({}, {}, {"fill_value": 11.0}, "low <= fill_value <= high"),
        ({}, {}, {"origin": "2020-01-01"}, "invalid for a number"),
        ({}, {}, {"unit": "day"}, "needs a unit"),
    ],
)
def test_an_invalid_term_is_rejected(node_fields, term_fields, linear_fields, message, tmp_path):
    path = tmp_path / "model.json"
    make_random_model_tree(0, Task.REGRESSION, n_splits=1).save(path)
    document = json.loads(path.read_text())
    name = next(column["name"] for column in document["columns"] if column["kind"] == "number")
    linear = {"low": 0.0, "high": 10.0, "fill_value": 5.0} | linear_fields
    term = {"column": name, "coefficients": [2.0], "linear": linear} | term_fields
    document["nodes"][0] |= {"terms": [term]} | node_fields
    path.write_text(json.dumps(document))
    with pytest.raises(ModelFileError, match=message):
        mdltree.load(path)


def test_one_row_is_printed_and_predicted_without_numba(tmp_path):
    make_random_model_tree(2).save(tmp_path / "model.json")
    code = (
        "import sys, mdltree; tree = mdltree.load(sys.argv[1]); str(tree);"
        "tree.predict_proba(dict.fromkeys(tree.schema)); assert 'numba' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "model.json"], check=True)


def test_size_and_importances_count_splits_and_terms():
    plain_tree = make_random_tree(3, Task.REGRESSION, n_splits=4)
    assert (plain_tree.n_terms, plain_tree.n_coefficients) == (4, plain_tree.n_leaves)
    tree = make_random_model_tree(0, Task.REGRESSION, n_splits=0)
    first, second = (column.name for column in tree.columns if column.kind == "number")
    terms = (
        LinearTerm(first, (2.0,), 0, 1, 0, saved_bits=30),
        LinearTerm(second, (1.0,), 0, 1, 0, saved_bits=10),
    )
    tree.nodes[0] = tree.root._replace(model=tree.root.model._replace(intercepts=(0.0,), terms=terms))
    assert (tree.n_terms, tree.n_coefficients) == (2, 2)
    assert compute_importances(tree) == dict.fromkeys(tree.schema, 0) | {first: 0.75, second: 0.25}


def test_a_node_of_a_model_tree_has_no_constant_prediction():
    with pytest.raises(MDLTreeError, match="each row has its own"):
        make_random_model_tree(0).get_prediction(0)
