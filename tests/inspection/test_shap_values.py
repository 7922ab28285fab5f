from dataclasses import replace
from itertools import combinations
from math import comb

import numpy as np
import pandas as pd
import pytest

from mdltree import MDLModelTreeRegressor, MDLTreeClassifier, compute_shap_values, load
from mdltree.errors import MDLTreeError
from mdltree.model.prediction import convert_row
from mdltree.model.tree import Task
from tests.model_trees import make_model_tree_rows, make_random_model_tree
from tests.trees import convert_to_frame, make_chain_tree, make_probe_rows, make_random_tree


def compute_expectation(tree, row, present, node_id=0):
    """The value of a coalition, by the definition: average the branches of splits on absent features."""
    node, total = tree.nodes[node_id], 0.0
    if node.model:
        total = np.array(node.model.intercepts)
        for term in node.terms:
            factor = term.evaluate_value(row[term.column]) if term.column in present else term.mean_factor
            total += factor * np.array(term.coefficients)
    split = node.split
    if split and split.column not in present:
        counts = [tree.nodes[child].n_rows for child in split.children]
        outputs = [compute_expectation(tree, row, present, child) for child in split.children]
        return total + np.average(outputs, axis=0, weights=counts if any(counts) else None)
    if split and (branch := split.get_branch_index(row[split.column])) is not None:
        return total + compute_expectation(tree, row, present, split.children[branch])
    return total if node.model else np.array(node.outcome.probabilities or [node.outcome.value])


def assert_equal_to_brute_force(tree, rows):
    result = compute_shap_values(tree, convert_to_frame(tree, rows))
    names = [column.name for column in tree.tested_columns]
    coalitions = [frozenset(items) for size in range(len(names) + 1) for items in combinations(names, size)]
    for row, values, base_value in zip(rows, result.values, result.base_values, strict=True):
        game = {items: compute_expectation(tree, convert_row(tree, row), items) for items in coalitions}
        tolerance = 1e-9 * max(1, np.abs([*game.values()]).max())
        assert np.abs(base_value - game[frozenset()]).max() < tolerance
        for name, value in zip(result.feature_names, values, strict=True):
            expected = sum(
                (game[items | {name}] - game[items]) / len(names) / comb(len(names) - 1, len(items))
                for items in coalitions
                if name in names and name not in items
            )
            assert np.abs(value - expected).max() < tolerance


@pytest.mark.parametrize("seed", range(16))
def test_plain_tree_equals_brute_force(seed):
    tree = make_random_tree(seed, (Task.CLASSIFICATION, Task.REGRESSION)[seed % 2], seed, edge_cases=False)
    assert_equal_to_brute_force(tree, make_probe_rows(tree, seed, 6))


@pytest.mark.parametrize("seed", range(16))
def test_model_tree_equals_brute_force(seed):
    tree, generator = make_random_model_tree(seed, edge_cases=False), np.random.default_rng(seed)
    nodes = {}
    for node_id, node in tree.nodes.items():
        terms = tuple(replace(term, mean_factor=generator.random()) for term in node.terms)
        nodes[node_id] = node._replace(model=node.model._replace(terms=terms))
    assert_equal_to_brute_force(replace(tree, nodes=nodes), make_model_tree_rows(tree, seed, 6))


@pytest.mark.filterwarnings("ignore::mdltree.errors.UnseenLevelWarning")
def test_values_of_a_deep_tree_add_up_to_the_probabilities():
    tree = make_chain_tree(1500)
    frame = convert_to_frame(tree, make_probe_rows(tree, n_rows=20))
    result = compute_shap_values(tree, frame)
    assert result.base_values + result.values.sum(axis=1) == pytest.approx(tree.predict_proba(frame))


def test_shapes_follow_shap_explanation():
    X = np.random.default_rng(0).normal(size=(40_000, 3)).astype(np.float32)
    model = MDLTreeClassifier().fit(X[:500], X[:500, 0] + X[:500, 2] > 0)
    result = compute_shap_values(model, X)
    assert (result.values.shape, result.base_values.shape) == ((40_000, 3, 2), (40_000, 2))
    assert np.allclose(result.base_values + result.values.sum(axis=1), model.predict_proba(X))
    single = compute_shap_values(model, dict(zip(result.feature_names, X[-1].tolist(), strict=True)))
    assert single.values == pytest.approx(result.values[-1])
    assert compute_shap_values(model, X[:0]).values.shape == (0, 3, 2)


def test_saved_scorecard_is_centered_on_its_training_rows(tmp_path):
    generator = np.random.default_rng(0)
    X = pd.DataFrame({"x": generator.normal(50, 10, 600), "group": generator.choice([*"aab"], 600)})
    y = X.x + 30 * (X.group == "b") + generator.normal(0, 3, 600)
    model = MDLModelTreeRegressor(max_depth=0).fit(X, y)
    model.tree_.save(tmp_path / "model.json")
    result = compute_shap_values(load(tmp_path / "model.json"), X)
    assert result.values.std(axis=0).min() > 5
    assert result.values.mean(axis=0) == pytest.approx([0, 0], abs=1e-6)
    assert result.base_values + result.values.sum(axis=1) == pytest.approx(model.predict(X))


def test_unsupervised_tree_is_rejected():
    with pytest.raises(MDLTreeError, match="no target"):
        compute_shap_values(make_random_tree(0, Task.UNSUPERVISED), {})
