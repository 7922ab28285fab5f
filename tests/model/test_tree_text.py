import re
import subprocess
import sys
from dataclasses import replace

import pytest

from mdltree import export
from mdltree.data.schema import Column, ColumnType
from mdltree.model.conditions import AtMost
from mdltree.model.nodes import Bits, RunnerUp
from mdltree.model.outcomes import NumericOutcome
from mdltree.model.tree import Task
from mdltree.model.tree_text import format_columns, format_description_length
from tests.trees import make_chain_tree, make_random_tree
from tests.written_trees import make_flag_tree, make_node, make_tree_from_nodes

IMBALANCED_TREE = make_flag_tree([(980, 20), (700, 300)])


def test_leaves_with_equal_predictions_show_the_minority_rate():
    assert export.to_text(IMBALANCED_TREE).splitlines() == [
        "risk: 2,000 rows; good: 1,680 (84%), bad: 320 (16%)",
        "├─ a is False *  → good  leaf 1  1,000 rows  good: 980 (98.0%), bad: 20 (2.0%)",
        "└─ a is True     → good  leaf 2  1,000 rows  good: 700 (70%), bad: 300 (30%)",
        "",
        "* Default branch: it takes missing values and categories that no branch lists.",
    ]


def test_termination_at_a_split_has_a_line():
    root = IMBALANCED_TREE.root._replace(split=IMBALANCED_TREE.root.split._replace(otherwise=None))
    assert re.search(
        r"└─ \(default\) +→ good +node 0",
        export.to_text(replace(IMBALANCED_TREE, nodes={**IMBALANCED_TREE.nodes, 0: root})),
    )


def test_costs_change_the_prediction_and_not_the_counts():
    high_risk_leaf = IMBALANCED_TREE.nodes[2]._replace(
        outcomes=(IMBALANCED_TREE.nodes[2].outcome._replace(decision=1),)
    )
    text = export.to_text(
        replace(IMBALANCED_TREE, nodes={**IMBALANCED_TREE.nodes, 2: high_risk_leaf}, costs=((0, 1), (5, 0)))
    )
    assert re.search(r"→ bad +leaf 2 .* good: 700 \(70%\), bad: 300 \(30%\)", text)
    assert "costs" in text


def test_single_leaf_reports_the_best_rejected_split():
    leaf = make_node((6, 4))._replace(runner_up=RunnerUp("x", -4.25, AtMost("x", 0.00002)))
    tree = replace(make_tree_from_nodes([Column("x", ColumnType.NUMBER)], [leaf]), bits=Bits(1, 11, 12))
    assert "The best rejected split, x <= 0.00002, would add 4.2 bits." in export.to_text(tree)


def test_single_leaf_decision_view_reports_the_merge():
    assert "every leaf of the full tree has this prediction" in export.to_text(
        IMBALANCED_TREE.decision_view()
    )


def test_distinguishing_features_list_path_columns_last():
    def make_outcomes(n_true, n_rows, mean_age):
        flag = make_node((n_rows - n_true, n_true)).outcome
        return flag, NumericOutcome(mean_age, 0, 99, 10), NumericOutcome(170, 150, 190, 10)

    statistics = (1_000, 2_000, 40), (0, 1_000, 30), (1_000, 1_000, 50)
    nodes = {
        node_id: IMBALANCED_TREE.nodes[node_id]._replace(outcomes=make_outcomes(*statistics[node_id]))
        for node_id in IMBALANCED_TREE.nodes
    }
    columns = (
        *IMBALANCED_TREE.columns,
        Column("age", ColumnType.NUMBER),
        Column("height", ColumnType.NUMBER),
    )
    tree = replace(IMBALANCED_TREE, task=Task.UNSUPERVISED, columns=columns, targets=columns, nodes=nodes)
    assert "→ group 2  1,000 rows  high age (50 vs 40); a is True (100% vs 50%)\n" in export.to_text(tree)


def test_description_length_is_compared_with_the_null_model():
    assert format_description_length(IMBALANCED_TREE).splitlines() == [
        "2 leaves, description length 100.0 bits: 20.0 for the tree and 80.0 for the data.",
        "The null model takes 150.0 bits, so the tree saves 50.0 bits (33%).",
    ]


def test_columns_show_type_categories_missing_count_and_exclusion_reason():
    columns = [
        Column("id", ColumnType.CATEGORY, left_out="identifier"),
        Column("size", ColumnType.ORDERED, ("S", "L"), spellings=(("s", "S"),), missing_count=3),
        Column("town", ColumnType.CATEGORY, tuple("abcdefghijk")),
    ]
    assert format_columns(make_tree_from_nodes(columns, [make_node((1, 1))])).splitlines()[1:] == [
        "  id    category  excluded: identifier",
        "  size  ordered   2 categories: S < L; 3 missing values",
        "  town  category  11 categories",
        "  risk  target    2 categories: good, bad",
    ]


@pytest.mark.parametrize("seed", range(40))
def test_every_leaf_has_one_line_and_control_characters_are_escaped(seed):
    tree = make_random_tree(seed)
    text = export.to_text(tree)
    assert [int(node_id) for node_id in re.findall(r"(?:leaf|group) (\d+) +[\d,]+ rows?", text)] == list(
        tree.leaves
    )
    assert (text + format_columns(tree) + export.to_rules(tree)).replace("\n", "").isprintable()


def test_deep_tree_prints_every_leaf_in_short_lines():
    lines = export.to_text(make_chain_tree(2_000)).splitlines()
    assert sum("→" in line for line in lines) == 2_001
    assert max(map(len, lines)) < 250


def test_printing_imports_no_slow_library():
    slow_libraries = {"jinja2", "pandas", "scipy", "numba"}
    code = (
        f"import sys, mdltree.export; mdltree.export.to_rules; print(sys.modules.keys() & {slow_libraries})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
