"""The invariants of a tree, which routing, the kernels and the exports rely on without checking."""

import math
import sys
from collections.abc import Sequence
from datetime import datetime

from mdltree.data.schema import MAX_COLUMNS, NAIVE_TIME, UTC_TIME, Column, ColumnType
from mdltree.errors import MDLTreeError
from mdltree.model.base_tree import BaseTree, Task
from mdltree.model.binary import get_positive_class
from mdltree.model.conditions import Above, AtMost, Condition, IsMissing, IsPresent, OneOf
from mdltree.model.histograms import get_prediction_column
from mdltree.model.nodes import ROOT, Node, Split
from mdltree.model.outcomes import are_finite_and_nonnegative, get_outcome_type
from mdltree.model.terms import MICROSECONDS_PER_UNIT, LinearTerm, NodeModel, StepTerm

_MAX_NODE_ID = 2**31 - 1
_MAX_SCORE = sys.float_info.max / 2  # The softmax subtracts two scores.


def check_tree(tree: BaseTree) -> None:
    """Raise MDLTreeError for the first invariant that `tree` violates."""
    for columns in (tree.columns, tree.targets):
        if len(columns) > MAX_COLUMNS:
            raise MDLTreeError(f"A tree can have at most {MAX_COLUMNS:,} columns; got {len(columns):,}.")
        if _has_duplicates([column.name for column in columns]):
            raise MDLTreeError("Two columns have the same name.")
        for column in columns:
            check_column(column)
    _check_targets(tree)
    if "pos_label" in tree.parameters:
        get_positive_class(tree)
    if tree.costs is not None:
        _check_costs(tree.costs, len(tree.classes))
    if not are_finite_and_nonnegative(tree.bits):
        raise MDLTreeError(f"bits must be finite and non-negative; got {tree.bits}.")
    for histogram in tree.histograms:
        name = histogram.column
        if name is not None and name not in tree.schema:
            raise MDLTreeError(f"A histogram is of the unknown column {name!r}.")
        histogram.validate(get_prediction_column(tree.target) if name is None else tree.schema[name])
    _check_node_order(tree)
    for node_id, node in tree.nodes.items():
        try:
            _check_node(node, tree)
        except MDLTreeError as error:
            raise MDLTreeError(f"Node {node_id}: {error}") from None
    if not sum(_bound_score(node.model) for node in tree.nodes.values() if node.model) <= _MAX_SCORE:
        raise MDLTreeError("The intercepts and coefficients must be finite, and their sum must not overflow.")


def check_column(column: Column) -> None:
    categories, prefix = set(column.levels), f"Column {column.name!r}"
    if categories and not column.is_categorical:
        raise MDLTreeError(f"{prefix} is of type {column.kind}, so it cannot have categories.")
    if len(categories) != len(column.levels):
        raise MDLTreeError(f"{prefix} has a duplicate category.")
    if len(set(map(type, categories))) > 1:
        raise MDLTreeError(f"{prefix} has categories of different types.")
    if any(category not in categories or alias in categories for alias, category in column.spellings):
        raise MDLTreeError(f"{prefix} has an alias that is itself a category, or refers to no category.")
    is_zone_unit = column.unit in (UTC_TIME, NAIVE_TIME)
    if column.unit is not None and column.kind is not (
        ColumnType.DATE if is_zone_unit else ColumnType.NUMBER
    ):
        raise MDLTreeError(f"{prefix} is of type {column.kind}, which cannot have unit {column.unit!r:.40}.")
    if column.scale and not (column.unit and 0 < column.scale[0] <= column.scale[1] < math.inf):
        raise MDLTreeError(f"{prefix} has a scale without a unit, or one that is not a positive range.")
    if not 0 <= column.missing_count < 2**63:
        raise MDLTreeError(f"{prefix} has a number of missing values outside the range 0 to 2**63 - 1.")


def get_resolution_key(column: Column) -> str:
    """Return the key of a column's resolution in the `parameters` of an unsupervised tree."""
    return f"step of {column.name}"


def is_valid_resolution(resolution: object) -> bool:
    """Return whether imputed values can be rounded to multiples of `resolution`. 0 disables rounding."""
    return isinstance(resolution, int | float) and (
        resolution == 0 or 1e-9 < resolution <= sys.float_info.max
    )


def _check_targets(tree: BaseTree) -> None:
    if not tree.is_supervised:
        for key in map(get_resolution_key, tree.targets):
            if not is_valid_resolution(tree.parameters.get(key, 0)):
                raise MDLTreeError(f"The parameter {key!r} must be 0, or a number above 1e-9.")
    elif len(tree.targets) != 1:
        raise MDLTreeError(f"A {tree.task} tree needs exactly one target; got {len(tree.targets)}.")
    elif tree.target.is_categorical != (tree.task is Task.CLASSIFICATION):
        raise MDLTreeError(f"A {tree.task} tree cannot have a target of type {tree.target.kind}.")


def _check_costs(costs: Sequence[Sequence[float]], n_classes: int) -> None:
    if {len(costs), *map(len, costs)} != {n_classes}:
        raise MDLTreeError(f"costs needs a row and a column for each of the {n_classes} classes.")
    if not all(math.isfinite(cost) for row in costs for cost in row):
        raise MDLTreeError("costs must be finite.")


def _check_node_order(tree: BaseTree) -> None:
    """Check that a depth-first traversal visits each node once, in the listed order. That excludes cycles."""
    stack = [ROOT]
    for node_id, node in tree.nodes.items():
        if not stack or stack.pop() != node_id or not 0 <= node_id <= _MAX_NODE_ID:
            raise MDLTreeError(f"Node {node_id} is out of order: nodes must be depth-first from node {ROOT}.")
        if node.split:
            stack += reversed(node.split.children)
    if stack:
        raise MDLTreeError(f"Node {stack[-1]} is missing, or has two parents.")


def _check_node(node: Node, tree: BaseTree) -> None:
    if not 0 <= node.n_rows < math.inf:
        raise MDLTreeError(f"n_rows must be finite and non-negative; got {node.n_rows}.")
    if not all(map(math.isfinite, node.bits)):
        raise MDLTreeError(f"bits must be finite; got {node.bits}.")
    if len(node.outcomes) != len(tree.targets):
        raise MDLTreeError(f"Expected one outcome for each target; got {len(node.outcomes)}.")
    for outcome, target in zip(node.outcomes, tree.targets, strict=True):
        if type(outcome) is not get_outcome_type(tree.task, target):
            raise MDLTreeError(f"The outcome type does not match the target {target.name!r}.")
        outcome.validate(target)
    if node.split:
        _check_split(node.split, tree)
    if (node.model is not None) != tree.is_model_tree:
        raise MDLTreeError("Either every node has intercepts, or none has.")
    if node.model:
        _check_node_model(node.model, tree)
    if runner_up := node.runner_up:
        if runner_up.column not in tree.schema:
            raise MDLTreeError(f"The runner-up split uses the unknown column {runner_up.column!r}.")
        if math.isnan(runner_up.saved_bits):
            raise MDLTreeError("saved_bits of the runner-up split is NaN.")
        if runner_up.condition:
            _check_condition(runner_up.condition, tree.schema[runner_up.column])


def _check_node_model(model: NodeModel, tree: BaseTree) -> None:
    if tree.task is not Task.REGRESSION and len(tree.classes) < 2:
        raise MDLTreeError("A model tree needs a numeric target, or at least two classes.")
    if {len(model.intercepts), *(len(term.coefficients) for term in model.terms)} != {tree.n_scores}:
        raise MDLTreeError(f"intercepts and coefficients must have length {tree.n_scores}.")
    low, high = model.residual_interval
    if not -math.inf < low <= high < math.inf:
        raise MDLTreeError(f"residual_interval must be finite and in ascending order; got {low}, {high}.")
    for term in model.terms:
        if term.column not in tree.schema:
            raise MDLTreeError(f"A term uses the unknown column {term.column!r}.")
        if not math.isfinite(term.saved_bits + (term.mean_factor or 0)):
            raise MDLTreeError(f"mean_factor and saved_bits of the term on {term.column!r} must be finite.")
        if isinstance(term, StepTerm):
            _check_condition(term.condition, tree.schema[term.column])
        else:
            _check_linear_term(term, tree.schema[term.column])


def _check_linear_term(term: LinearTerm, column: Column) -> None:
    prefix = f"The linear term on {column.name!r}"
    if column.is_categorical:
        raise MDLTreeError(f"{prefix} needs a number or date column; its type is {column.kind}.")
    is_date = column.kind is ColumnType.DATE
    for value in (term.low, term.high, term.fill_value, term.origin):
        if not (is_date and not value.tzinfo if isinstance(value, datetime) else not is_date):
            raise MDLTreeError(f"{prefix} has the constant {value}, which is invalid for a {column.kind}.")
    units = list(MICROSECONDS_PER_UNIT) if is_date else [None]
    if term.unit not in units:
        raise MDLTreeError(f"{prefix} needs a unit in {units}; got {term.unit!r}.")
    constants = term.constants
    if not all(map(math.isfinite, constants)) or not constants.low <= constants.fill_value <= constants.high:
        raise MDLTreeError(f"{prefix} needs finite constants, with low <= fill_value <= high.")


def _bound_score(model: NodeModel) -> float:
    """Return an upper bound of the magnitude that `model` adds to a score, or NaN for a NaN coefficient."""
    bound = sum(map(abs, model.intercepts))
    for term in model.terms:
        extremes = (term.low, term.high) if isinstance(term, LinearTerm) else ()
        max_factor = max((abs(term.evaluate_value(value)) for value in extremes), default=1.0)
        bound += max_factor * sum(map(abs, term.coefficients))
    return bound


def _check_split(split: Split, tree: BaseTree) -> None:
    conditions = split.conditions
    if not len(conditions) == len(split.children) > 0:
        raise MDLTreeError("A split needs at least one branch, and a condition and a child for each.")
    if split.otherwise not in (None, *range(len(conditions))):
        raise MDLTreeError(f"otherwise must be None or the index of a branch; got {split.otherwise!r}.")
    if split.column not in tree.schema:
        raise MDLTreeError(f"The split uses the unknown column {split.column!r}.")
    if math.isnan(split.saved_bits):
        raise MDLTreeError("saved_bits of the split is NaN.")
    for condition in conditions:
        _check_condition(condition, tree.schema[split.column])
    if len({condition.threshold for condition in conditions if isinstance(condition, AtMost | Above)}) > 1:
        raise MDLTreeError("The conditions of the split have different thresholds.")
    if have_overlap(conditions):
        raise MDLTreeError("The conditions of the split overlap.")


def _check_condition(condition: Condition, column: Column) -> None:
    if condition.column != column.name:
        raise MDLTreeError(f"Expected a condition on {column.name!r}; got one on {condition.column!r}.")
    match condition:
        case OneOf(levels=categories):
            indices = [column.category_indices.get(category, -1) for category in categories]
            if min(indices, default=0 if column.pooled_count else -1) < 0:
                raise MDLTreeError(f"A condition on {column.name!r} has no category, or an unknown one.")
            if column.kind is ColumnType.ORDERED and indices and max(indices) - min(indices) >= len(indices):
                raise MDLTreeError(f"The ordered categories of a condition on {column.name!r} have a gap.")
        case AtMost(threshold=threshold) | Above(threshold=threshold):
            if isinstance(threshold, datetime):
                if column.kind is not ColumnType.DATE or threshold.tzinfo:
                    raise MDLTreeError(f"The threshold {threshold} needs a date column, and no time zone.")
            elif column.kind is not ColumnType.NUMBER or math.isnan(threshold):
                raise MDLTreeError(
                    f"The threshold {threshold} is invalid for the {column.kind} column {column.name!r}."
                )


def have_overlap(conditions: Sequence[Condition]) -> bool:
    """Return whether a value matches two of `conditions`, which have at most one threshold."""
    if sum(condition.contains(None) for condition in conditions) > 1:
        return True
    value_conditions = [condition for condition in conditions if not isinstance(condition, IsMissing)]
    other_types, categories = [], list[object]()
    for condition in value_conditions:
        if isinstance(condition, OneOf):
            categories += condition.levels
        else:
            other_types.append(type(condition))
    if IsPresent in other_types and len(value_conditions) > 1:
        return True
    return _has_duplicates(other_types) or _has_duplicates(categories)


def _has_duplicates(values: Sequence[object]) -> bool:
    return len(set(values)) != len(values)
