from dataclasses import replace

import pytest

from mdltree.data.alignment import align_table
from mdltree.model.paths import compute_edges, compute_rules, iter_node_rows
from tests.trees import (
    convert_to_frame,
    evaluate_condition,
    find_terminal_node,
    list_probe_values,
    make_chain_tree,
    make_probe_rows,
    make_random_tree,
)


def matches_path(path, row):
    values = {name: dict(domain.column.spellings).get(row[name], row[name]) for name, domain in path.items()}
    return all(path[name].contains(value if value == value else None) for name, value in values.items())


@pytest.mark.parametrize("seed", range(120))
def test_row_matches_only_the_rule_of_its_terminal_node(seed):
    tree = make_random_tree(seed)
    paths = compute_rules(tree)
    for row in make_probe_rows(tree, seed, n_rows=80):
        assert [node_id for node_id, path in paths.items() if matches_path(path, row)] == [
            find_terminal_node(tree, row)
        ]


@pytest.mark.parametrize("seed", range(30))
def test_row_matches_only_the_paths_of_the_nodes_that_it_visits(seed):
    tree = make_random_tree(seed, n_splits=8)
    paths = {
        edge.node: edge.path for edges in compute_edges(tree).values() for edge in edges if edge.condition
    }
    for row in make_probe_rows(tree, seed, n_rows=40):
        terminal_id = find_terminal_node(tree, row)
        assert {node_id for node_id, path in paths.items() if matches_path(path, row)} == {
            terminal_id,
            *tree.iter_ancestors(terminal_id),
        } - {0}


def test_repeated_splits_on_one_column_merge_into_one_interval():
    tree = make_chain_tree(2_000)
    paths = compute_rules(tree)
    assert list(paths) == list(tree.leaves)
    assert {len(path) for path in paths.values()} == {1}


def test_rules_of_a_decision_view_keep_its_ids():
    tree = make_random_tree(3, "classification", n_splits=12)
    constant_nodes = {
        node_id: node._replace(outcomes=tree.root.outcomes) for node_id, node in tree.nodes.items()
    }
    assert compute_rules(replace(tree, nodes=constant_nodes).decision_view()) == {0: {}}


@pytest.mark.parametrize("seed", range(30))
def test_node_rows_are_the_rows_that_visit_the_node(seed):
    tree = make_random_tree(seed, n_splits=8)
    rows = make_probe_rows(tree, seed, n_rows=40)
    expected = {}
    for index, row in enumerate(rows):
        terminal_id = find_terminal_node(tree, row)
        for node_id in (terminal_id, *tree.iter_ancestors(terminal_id)):
            expected.setdefault(node_id, []).append(index)
    table = align_table(convert_to_frame(tree, rows), tree.tested_columns, tree.columns)
    assert {node_id: indices.tolist() for node_id, _, indices in iter_node_rows(tree, table)} == expected


@pytest.mark.parametrize("seed", range(30))
def test_array_evaluation_matches_the_definition_of_a_condition(seed):
    tree = make_random_tree(seed, n_splits=8)
    for split in [node.split for node in tree.nodes.values() if node.split]:
        column = tree.schema[split.column]
        values = list_probe_values(tree, column)
        frame = convert_to_frame(replace(tree, columns=(column,)), [{column.name: value} for value in values])
        (array,) = align_table(frame, (column,), (column,)).arrays
        aliases = dict(column.spellings)
        for condition in split.conditions:
            expected = [evaluate_condition(condition, aliases.get(value, value)) for value in values]
            assert condition.evaluate_array(column, array).tolist() == expected
