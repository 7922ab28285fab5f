"""Seeded random model trees, their probe rows, and a reference implementation of their scores."""

import math
from dataclasses import replace
from datetime import datetime, timedelta
from random import Random

from mdltree.data.schema import ColumnType
from mdltree.model.costs import apply_costs
from mdltree.model.terms import LinearTerm, NodeModel, StepTerm
from mdltree.model.tree import Task
from tests.trees import (
    TIMESTAMPS,
    evaluate_condition,
    find_terminal_node,
    list_probe_values,
    make_random_tree,
)

DURATIONS = {
    "second": timedelta(seconds=1),
    "hour": timedelta(hours=1),
    "day": timedelta(days=1),
    "year": timedelta(days=365.25),
}
# Sums of these cancel exactly or nearly, which tests ties. 2,000 overflows a naive exponential.
COEFFICIENTS = (0.0, 0.0, 0.1, 0.2, -0.3, 0.5, -0.5, 1.25, -0.037, 2_000.0, -2_000.0)


def make_random_model_tree(seed, task=None, n_splits=None, edge_cases=True, with_costs=None):
    """Return any valid model tree. The conditions of its step terms come from a second random tree."""
    rng = Random(seed)
    task = task or (Task.REGRESSION, Task.CLASSIFICATION, Task.CLASSIFICATION)[seed % 3]
    tree = make_random_tree(
        seed, task, rng.choice((0, 1, 3, 8)) if n_splits is None else n_splits, edge_cases
    )
    splits = [
        node.split for node in make_random_tree(seed, task, 40, edge_cases).nodes.values() if node.split
    ]
    conditions = [condition for split in splits for condition in split.conditions]
    linear_columns = [column for column in tree.columns if not column.is_categorical]
    values = COEFFICIENTS if edge_cases and seed % 2 else COEFFICIENTS[:-2]

    def draw_coefficients():
        return tuple(rng.choice(values) for _ in range(tree.n_scores))

    def draw_term():
        if rng.random() < 0.5:
            return StepTerm(rng.choice(conditions), draw_coefficients(), rng.uniform(0, 20))
        column = rng.choice(linear_columns)
        is_date = column.kind is ColumnType.DATE
        constants = TIMESTAMPS if is_date else (-7.5, -0.3, 0.0, 0.1, 2.5, 30.0)
        low, fill_value, high = sorted(rng.choices(constants, k=3))
        unit = rng.choice(list(DURATIONS)) if is_date else None
        scale = DURATIONS[unit] / DURATIONS["year"] / 50 if is_date else 1
        coefficients = tuple(float(f"{coefficient * scale:.2g}") for coefficient in draw_coefficients())
        origin = rng.choice(constants)
        return LinearTerm(column.name, coefficients, low, high, fill_value, origin, unit, rng.uniform(0, 20))

    nodes = {}
    for node_id, node in tree.nodes.items():
        terms = tuple(draw_term() for _ in range(rng.choice((0, 0, 1, 3) if node_id else (0, 2, 4, 6))))
        interval = (0.0, 0.0) if tree.classes else (-rng.randint(1, 50) / 10, rng.randint(1, 50) / 10)
        nodes[node_id] = node._replace(
            model=NodeModel(draw_coefficients(), terms, interval), bits=node.bits._replace(terms=4.0)
        )
    bits = tree.bits._replace(model=tree.bits.model + 4.0 * len(nodes))
    tree = replace(tree, method="model-tree", nodes=nodes, bits=bits)
    if tree.classes and (seed % 4 == 1 if with_costs is None else with_costs):
        # Random errors have distinct expected costs, so rounding cannot change the decision.
        costs = [[rng.uniform(1, 9) * (row != column) for column in tree.classes] for row in tree.classes]
        tree = apply_costs(tree, costs)
    return tree


def make_model_tree_rows(tree, seed=0, n_rows=150):
    """Return rows with values at the boundaries of the splits and the terms, and between them."""
    rng = Random(seed)
    values = {column.name: list_probe_values(tree, column) for column in tree.columns}
    for term in (term for node in tree.nodes.values() for term in node.terms):
        if isinstance(term, LinearTerm):
            values[term.column] += [term.low, term.high, term.low + (term.high - term.low) * rng.random()]
        elif (threshold := getattr(term.condition, "threshold", None)) is not None:
            is_date = isinstance(threshold, datetime)
            successor = (
                threshold + timedelta(microseconds=1) if is_date else math.nextafter(threshold, math.inf)
            )
            values[term.column] += [threshold, successor]
    return [{name: rng.choice(choices) for name, choices in values.items()} for _ in range(n_rows)]


def compute_reference_scores(tree, row):
    """Return the scores of `row`, using none of the methods of the terms."""
    leaf = find_terminal_node(tree, row)
    addends = []
    for node_id in (leaf, *tree.iter_ancestors(leaf)):
        intercepts, terms, _ = tree.nodes[node_id].model
        addends.append(intercepts)
        for term in terms:
            value = dict(tree.schema[term.column].spellings).get(row[term.column], row[term.column])
            if isinstance(term, StepTerm):
                factor = evaluate_condition(term.condition, value)
            else:
                value = term.fill_value if value is None or value != value else value
                factor = (sorted([term.low, value, term.high])[1] - term.origin) / DURATIONS.get(term.unit, 1)
            addends.append([coefficient * factor for coefficient in term.coefficients])
    return [math.fsum(column) for column in zip(*addends, strict=True)]
