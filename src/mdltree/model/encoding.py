"""Encoding a tree as JSON data. The keys are literals, independent of Python's field names."""

from typing import Any

from mdltree.data.schema import Column
from mdltree.model.base_tree import BaseTree
from mdltree.model.conditions import Above, AtMost, Condition, IsMissing, IsPresent, OneOf
from mdltree.model.json_values import Json, encode_scalar
from mdltree.model.nodes import Node, NodeBits, RunnerUp, Split
from mdltree.model.terms import StepTerm, Term
from mdltree.model.validation import check_tree


def encode_tree(tree: BaseTree) -> Json:
    """Return the fields of `tree`. Raise MDLTreeError if it is invalid, because it could not be loaded."""
    check_tree(tree)
    return {
        "task": tree.task.value,
        "method": tree.method,
        "settings": {name: encode_scalar(value) for name, value in tree.parameters.items()},
        "bits": {"model": tree.bits.model, "data": tree.bits.data, "baseline": tree.bits.baseline},
        **_omit_empty(costs=tree.costs and [list(row) for row in tree.costs]),
        "columns": [encode_column(column) for column in tree.columns],
        "targets": [encode_column(column) for column in tree.targets],
        "nodes": [_encode_node(node_id, node, tree) for node_id, node in tree.nodes.items()],
        **_omit_empty(
            histograms=[
                {"column": name, "edges": list(edges), "counts": list(counts)}
                for name, edges, counts in tree.histograms
            ]
        ),
    }


def encode_column(column: Column) -> Json:
    return {"name": column.name, "kind": column.kind.value} | _omit_empty(
        levels=[encode_scalar(category) for category in column.levels],
        spellings={alias: encode_scalar(category) for alias, category in column.spellings},
        left_out=column.left_out,
        n_blanks=column.missing_count,
        pooled_count=column.pooled_count,
        direction=column.direction,
        unit=column.unit,
        scale=column.scale and list(column.scale),
    )


def _encode_node(node_id: int, node: Node, tree: BaseTree) -> Json:
    fields: Json = {"id": node_id, "n_rows": node.n_rows}
    if node.split:
        fields["split"] = _encode_split(node.split, tree.schema[node.split.column])
    fields["outcomes"] = [
        outcome.encode(target) for outcome, target in zip(node.outcomes, tree.targets, strict=True)
    ]
    if model := node.model:
        fields["intercepts"] = list(model.intercepts)
        fields |= _omit_empty(
            terms=[_encode_term(term, tree.schema[term.column]) for term in model.terms],
            residual_interval=any(model.residual_interval) and list(model.residual_interval),
        )
    if any(node.bits):
        fields["bits"] = _encode_node_bits(node.bits)
    if node.runner_up:
        fields["rival"] = _encode_runner_up(node.runner_up, tree.schema[node.runner_up.column])
    return fields


def _encode_node_bits(bits: NodeBits) -> Json:
    return _omit_empty(
        structure=bits.structure, column=bits.column, cut=bits.cut, data=bits.data, terms=bits.terms
    )


def _encode_term(term: Term, column: Column) -> Json:
    fields: Json = {"column": column.name, "coefficients": list(term.coefficients)}
    if isinstance(term, StepTerm):
        fields["condition"] = _encode_condition(term.condition, column)
    else:
        fields["linear"] = {
            "low": encode_scalar(term.low),
            "high": encode_scalar(term.high),
            "fill_value": encode_scalar(term.fill_value),
            **_omit_empty(origin=encode_scalar(term.origin), unit=term.unit),
        }
    if term.mean_factor is not None:
        fields["mean_factor"] = term.mean_factor
    return fields | _omit_empty(saved_bits=term.saved_bits)


def _encode_split(split: Split, column: Column) -> Json:
    return {
        "column": column.name,
        "branches": [
            _encode_condition(condition, column) | {"node": child}
            for condition, child in zip(split.conditions, split.children, strict=True)
        ],
        "otherwise": None if split.otherwise is None else split.children[split.otherwise],
        "saved_bits": encode_scalar(split.saved_bits),
        **_omit_empty(forced=split.is_forced),
    }


def _encode_runner_up(runner_up: RunnerUp, column: Column) -> Json:
    fields = {"column": column.name, "saved_bits": encode_scalar(runner_up.saved_bits)}
    if runner_up.condition:
        fields["condition"] = _encode_condition(runner_up.condition, column)
    return fields


def _encode_condition(condition: Condition, column: Column) -> Json:
    fields: Json
    match condition:
        case IsMissing():
            return {"missing": True}
        case IsPresent():
            return {"missing": False}
        case AtMost():
            fields = {"at_most": encode_scalar(condition.threshold)}
        case Above():
            fields = {"above": encode_scalar(condition.threshold)}
        case OneOf():
            indices = sorted(column.category_indices[category] for category in condition.levels)
            fields = {"one_of": [encode_scalar(column.levels[index]) for index in indices]}
    return fields | _omit_empty(or_missing=condition.or_missing)


def _omit_empty(**fields: Any) -> Json:
    """Return the fields that are not empty, zero, false or None."""
    return {key: value for key, value in fields.items() if value}
