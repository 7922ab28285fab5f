"""A gain trace: the gain table at every node of a tree, with the split or prediction that follows it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mdltree.data.dataset import Partition
from mdltree.inspection.gain_table import GainCalculator, GainTable, format_gain_table, format_legend
from mdltree.inspection.training_rows import (
    align_training_rows,
    prepare_classification_rows,
    require_classification_tree,
)
from mdltree.model.formatting import format_condition, format_name, format_rule
from mdltree.model.node_text import format_node_label, format_prediction
from mdltree.model.paths import compute_edges, iter_node_rows
from mdltree.model.tree import ROOT, Tree, get_fitted_tree
from mdltree.multiway.description_length import count_available_features

_MDL_METHOD_NOTE = (
    "This tree was fitted under the MDL method's code, with category groups and lookahead, so its split may\n"
    "not rank first in the table. The line below each table gives that split's net bits under that code."
)


@dataclass(frozen=True)
class GainTrace:
    tree: Tree
    tables: Mapping[int, GainTable]  # By node id.

    def __repr__(self) -> str:
        return _format_trace(self)


def trace(model: Any, data: Any, target: Any = None, *, sample_weight: Any = None) -> GainTrace:
    """Return the gain table at every node of a tree or a fitted estimator, given its training `data`.

    `target` defaults to the column that has the name of the tree's target.
    """
    tree = get_fitted_tree(model)
    require_classification_tree(tree, "trace")
    if target is None:
        target = tree.target.name
    partition, _ = prepare_classification_rows(data, target, sample_weight, getattr(model, "weights", "auto"))
    return compute_trace(tree, partition)


def compute_trace(tree: Tree, partition: Partition) -> GainTrace:
    require_classification_tree(tree, "trace")
    partition = align_training_rows(tree, partition)
    calculator = GainCalculator(partition, tree.method, tree.parameters)
    if tree.method == "mdl":  # Binary splits can reuse a categorical feature.
        feature_counts = dict.fromkeys(tree.nodes, len(partition.features.columns))
    else:
        splits = {node_id: node.split for node_id, node in tree.nodes.items() if node.split}
        feature_counts = count_available_features(splits, partition)
    rules = {ROOT: ""}
    for edges in compute_edges(tree).values():
        rules.update((edge.node, format_rule(edge.path)) for edge in edges if edge.condition)

    def compute_table(node_id: int, rows: np.ndarray) -> GainTable:
        return calculator.compute_table(rows, feature_counts[node_id], rules[node_id])

    reached = {
        node_id: compute_table(node_id, rows) for node_id, _, rows in iter_node_rows(tree, partition.features)
    }
    no_rows = np.zeros(0, np.int64)
    tables = {node_id: reached.get(node_id) or compute_table(node_id, no_rows) for node_id in tree.nodes}
    return GainTrace(tree, tables)


def _format_trace(gain_trace: GainTrace) -> str:
    tree = gain_trace.tree
    paragraphs = []
    for node_id, table in gain_trace.tables.items():
        heading = f"{format_node_label(tree, node_id)}, {table.rule or 'all rows'}"
        paragraphs.append(f"{format_gain_table(table, heading)}\n  → {_format_decision(tree, node_id)}")
    legend = format_legend(gain_trace.tables[ROOT].code)
    paragraphs.append(f"{legend}\n{_MDL_METHOD_NOTE}" if tree.method == "mdl" else legend)
    return "\n\n".join(paragraphs)


def _format_decision(tree: Tree, node_id: int) -> str:
    split = tree.nodes[node_id].split
    if split is None:
        return format_prediction(tree, node_id)
    if tree.method != "mdl":
        return f"split on {format_name(split.column)}"
    condition = format_condition(split.conditions[0], tree.schema[split.column])
    return f"split on whether {condition}: net {split.saved_bits:z,.3f} bits under the MDL method's code"
