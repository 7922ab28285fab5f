"""The text, the pictures, the report and the explanations of model trees."""

import re
import shutil
import subprocess
from dataclasses import replace
from xml.etree.ElementTree import fromstring

import duckdb
import numpy as np
import pytest

import mdltree
from mdltree import export
from mdltree.data.schema import Column, ColumnType
from mdltree.errors import MDLTreeError
from mdltree.export.report.effects import build_effect_plots
from mdltree.model.conditions import Above, AtMost
from mdltree.model.formatting import format_name
from mdltree.model.terms import LinearTerm, NodeModel, StepTerm
from tests.model_trees import compute_reference_scores, make_model_tree_rows, make_random_model_tree
from tests.trees import convert_to_frame
from tests.written_trees import make_node, make_tree_from_nodes

pytestmark = pytest.mark.filterwarnings("ignore::mdltree.errors.UnseenLevelWarning")


def make_scorecard():
    """Return a split on x at 5, with a linear term at the root and a step term in the second leaf."""
    linear_term = LinearTerm("x", (0.5,), 0.0, 10.0, 4.0, origin=4.0)
    root = make_node((50, 50), AtMost("x", 5.0), Above("x", 5.0), children=(1, 2))
    nodes = [
        root._replace(model=NodeModel((0.1,), (linear_term,))),
        make_node((40, 10))._replace(model=NodeModel((0.2,))),
        make_node((10, 40))._replace(model=NodeModel((-1.0,), (StepTerm(Above("x", 8.0), (2.0,)),))),
    ]
    return replace(make_tree_from_nodes([Column("x", ColumnType.NUMBER)], nodes), method="model-tree")


def count_terms(tree):
    return sum(len(node.terms) for node in tree.nodes.values())


@pytest.mark.parametrize("seed", range(18))
def test_every_view_shows_every_term(seed):
    tree = make_random_model_tree(seed)
    n_linear_terms = sum(isinstance(term, LinearTerm) for node in tree.nodes.values() for term in node.terms)
    svg_text = " ".join(fromstring(export.to_svg(tree)).itertext())
    for text in (str(tree), export.to_dot(tree), svg_text):
        assert text.count("×") == n_linear_terms
    assert len(re.findall(r"[\d)] if ", str(tree))) == count_terms(tree) - n_linear_terms
    assert len(export.rules_table(tree)) == export.to_rules(tree).count("\n         [")
    assert ('id="effects"' in export.to_html(tree)) == bool(count_terms(tree))
    assert {plot.name for plot in build_effect_plots(tree)} == {
        format_name(term.column) for node in tree.nodes.values() for term in node.terms
    }
    assert sum(record["total_bits"] for record in mdltree.account(tree).records()) == pytest.approx(
        tree.bits.total
    )
    assert tree.decision_view() == tree


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed.")
def test_graphviz_draws_a_model_tree():
    source = export.to_dot(make_random_model_tree(5, n_splits=3))
    assert (
        "×"
        in subprocess.run(["dot", "-Tsvg"], input=source, capture_output=True, text=True, check=True).stdout
    )


@pytest.mark.parametrize("seed", range(12))
def test_contributions_add_up_to_the_scores_of_predict(seed):
    tree = make_random_model_tree(seed)
    rows = make_model_tree_rows(tree, seed, n_rows=25)
    for row, explanation in zip(rows, mdltree.explain(tree, convert_to_frame(tree, rows)), strict=True):
        total = np.sum([contribution.amounts for contribution in explanation.contributions], axis=0)
        assert total == pytest.approx(compute_reference_scores(tree, row), abs=1e-9)
        assert explanation.prediction == tree.predict(row)
        if tree.classes:
            assert list(explanation.probabilities.values()) == tree.predict_proba(row).tolist()
        else:
            assert list(explanation.interval) == tree.predict_interval(row).tolist()
        assert "Counterfactuals are not computed" in str(explanation)


def test_the_text_of_a_scorecard():
    tree = make_scorecard()
    assert str(tree).splitlines()[1:6] == [
        "│  +0.1",
        "│  +0.5 × (x - 4)  [0 to 10; missing: 4]",
        "├─ x <= 5 *  +0.2  leaf 1  50 rows  good: 40 (80%), bad: 10 (20%)",
        "└─ x > 5     -1    leaf 2  50 rows  bad: 40 (80%), good: 10 (20%)",
        "      +2 if x > 8",
    ]
    assert export.rules_table(tree)[0]["equation"] == "+0.3 +0.5 × (x - 4)  [0 to 10; missing: 4]"
    explanation = mdltree.explain(tree, {"x": 12})
    assert [contribution.amounts for contribution in explanation.contributions] == [(0.1,), (3,), (-1,), (2,)]
    assert str(explanation).startswith("risk is bad (probability 98.4%), because")


def test_every_view_gives_the_log_odds_of_the_class_whose_rate_is_shown():
    tree = replace(make_scorecard(), parameters={"pos_label": "good"})  # It is the first class.
    probability = tree.predict_proba({"x": 12})[0]
    assert np.log(probability / (1 - probability)) == pytest.approx(-0.1 - 0.5 * 6 + 1 - 2)
    for text in (str(tree), " ".join(fromstring(export.to_svg(tree)).itertext()), export.to_html(tree)):
        for expected in ("log odds of good", "-0.5 × (x - 4)", "-2 if x", "good: "):
            assert expected in text
    assert re.search(r"-4.1 +total +the log odds of good", str(mdltree.explain(tree, {"x": 12})))
    query = export.to_sql(tree).replace('FROM "t"', "FROM (SELECT 12 AS x)")
    assert duckdb.sql(query).select("log_odds_good").fetchall()[0] == pytest.approx((-4.1,))
    root_curve = next(fromstring(build_effect_plots(tree)[0].svg).iter("polyline")).get("points").split()
    assert float(root_curve[0].split(",")[1]) < float(root_curve[-1].split(",")[1])  # The y axis points down.


def test_an_effect_plot_has_the_sum_of_the_terms_on_the_path():
    (plot,) = build_effect_plots(make_scorecard())
    root_curve, leaf_curve = (
        np.array([point.split(",") for point in line.get("points").split()], float)
        for line in fromstring(plot.svg).iter("polyline")
    )
    # The root's curve rises from -2 to 3. That of the leaf starts at x = 5, with 0.5, and ends 2 higher.
    amounts = -2 + 5 * (leaf_curve[[0, -1], 1] - root_curve[0, 1]) / (root_curve[-1, 1] - root_curve[0, 1])
    assert amounts == pytest.approx([0.5, 5], abs=0.01)


def test_active_learning_starts_with_the_most_uncertain_row():
    ranking = mdltree.rank_for_labelling(make_scorecard(), {"x": [0.0, 5.0, 3.4, 2.0]})
    assert ranking.rows.tolist() == [2, 3, 1, 0]  # The log odds are 0, -0.7, 0.8 and -1.7.


def test_evaluation_uses_the_prediction_of_each_row():
    data = {"x": [0.0, 5.0, 5.5, 9.0], "risk": ["good", "bad", "good", "good"]}
    result = mdltree.evaluate(make_scorecard(), data)
    assert result.error == 0.25  # The predictions are good, bad, good and bad.
    assert "misclassifies 25" in export.to_html(make_scorecard(), result)


def test_trace_rejects_a_model_tree():
    with pytest.raises(MDLTreeError, match="only trees without terms"):
        mdltree.trace(make_scorecard(), {"x": [0.0, 9.0], "risk": ["good", "bad"]})


@pytest.mark.parametrize(("noise_scale", "is_leak"), [(0.02, True), (1.0, False)])
def test_the_report_warns_of_leakage_through_a_linear_term(noise_scale, is_leak):
    x, other, noise = np.random.default_rng(0).normal(size=(3, 400))
    model = mdltree.MDLModelTreeRegressor().fit({"x": x, "other": other}, x + noise_scale * noise)
    assert ("Suspected target leakage" in export.to_html(model)) == is_leak
