import re
from dataclasses import replace
from datetime import datetime

import pytest

from mdltree import export
from mdltree.data.schema import Column, ColumnType
from mdltree.model.conditions import Above, AtMost, OneOf
from tests.trees import find_terminal_node, make_probe_rows, make_random_tree
from tests.written_trees import make_node, make_tree_from_nodes


def evaluate_term(term, tree, row):
    """Evaluate one term of a printed rule from its text alone."""
    if comparison := re.fullmatch(r"(?:(.+) < )?(\w+) (<=|>) (.+?)( or missing)?", term):
        low, name, operator, bound, or_missing = comparison.groups()
        value, parse_bound = (
            row[name],
            datetime.fromisoformat if tree.schema[name].kind is ColumnType.DATE else float,
        )
        if value is None or value != value:
            return bool(or_missing)
        return (low is None or parse_bound(low) < value) and (value <= parse_bound(bound)) == (
            operator == "<="
        )
    name, choices = term.split(" is ")
    column = tree.schema[name]
    value, choices = dict(column.spellings).get(row[name], row[name]), re.split(", | or ", choices)
    if value is None or value != value:
        return "missing" in choices
    if "present" in choices or value not in column.levels:
        return bool({"present", "unseen"} & set(choices))

    def get_index(text):
        return column.levels.index(
            float(text) if isinstance(value, float) else {str(x): x for x in column.levels}[text]
        )

    ranges = [choice.removeprefix("from ").split(" to ") for choice in set(choices) - {"missing", "unseen"}]
    return any(
        get_index(bounds[0]) <= column.levels.index(value) <= get_index(bounds[-1]) for bounds in ranges
    )


def evaluate_rule(rule, tree, row):
    return rule == "always" or all(evaluate_term(term.strip("()"), tree, row) for term in rule.split(" and "))


@pytest.mark.filterwarnings("ignore::mdltree.errors.UnseenLevelWarning")
@pytest.mark.parametrize("seed", range(60))
def test_printed_rules_agree_with_predict_on_every_row(seed):
    tree = make_random_tree(seed, edge_cases=False)
    # Rules mention missing values only for a column that had some in training.
    tree = replace(tree, columns=tuple(replace(column, missing_count=1) for column in tree.columns))
    table, text = export.rules_table(tree), export.to_rules(tree)
    assert all(f" {record['rule']}\n" in text for record in table)
    for row in make_probe_rows(tree, seed, n_rows=60):
        matches = [
            (record["leaf"], record["prediction"])
            for record in table
            if evaluate_rule(record["rule"], tree, row)
        ]
        assert matches == [(find_terminal_node(tree, row), tree.predict(row))]


def test_two_splits_on_one_feature_merge_into_one_range():
    nodes = [
        make_node((30, 10), AtMost("age", 30), Above("age", 30), children=(1, 2)),
        make_node((20, 0)),
        make_node((10, 10), AtMost("age", 50), Above("age", 50), children=(3, 4)),
        make_node((1, 9)),
        make_node((9, 1)),
    ]
    tree = make_tree_from_nodes([Column("age", ColumnType.NUMBER)], nodes)
    assert export.to_rules(tree).splitlines() == [
        "risk is good when",
        "     age <= 30",
        "         [leaf 1: 20 rows; good: 20 (100%)]",
        "  or age > 50",
        "         [leaf 4: 10 rows; good: 9 (90%), bad: 1 (10%)]",
        "",
        "risk is bad when",
        "     30 < age <= 50",
        "         [leaf 3: 10 rows; bad: 9 (90%), good: 1 (10%)]",
        "",
        "No training row lacks a value of age. A row that does takes the default branch of each split, "
        "which the printed tree marks.",
    ]
    record = export.rules_table(tree)[1]
    assert (record["leaf"], record["prediction"], record["n_rows"], record["rate"]) == (3, "bad", 10, 0.9)


def test_categories_excluded_by_an_ancestor_are_not_listed():
    nodes = [
        make_node((9, 9), OneOf("job", {"cook"}), OneOf("job", {"nurse", "pilot"}), children=(1, 2)),
        make_node((3, 3)),
        make_node((6, 6), OneOf("job", {"cook", "nurse"}), OneOf("job", {"pilot"}), children=(3, 4)),
        make_node((6, 0)),
        make_node((0, 6)),
    ]
    tree = make_tree_from_nodes([Column("job", ColumnType.CATEGORY, ("cook", "nurse", "pilot"))], nodes)
    rules = [record["rule"] for record in export.rules_table(tree)]
    assert rules == ["job is cook or unseen", "job is nurse", "job is pilot"]
    assert export.to_text(tree).count("cook") == 1
