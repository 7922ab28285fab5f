"""Decoding a tree from untrusted JSON data. The record classes are the schema of the model file."""

import reprlib
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any, Literal

from msgspec import UNSET, UnsetType, field

from mdltree.data.schema import Column, ColumnType
from mdltree.errors import MDLTreeError
from mdltree.model.conditions import Above, AtMost, Condition, IsMissing, IsPresent, OneOf
from mdltree.model.histograms import Histogram
from mdltree.model.json_values import (
    JsonNumber,
    JsonScalar,
    Record,
    convert_json,
    decode_category_index,
    decode_number,
    decode_scalar,
)
from mdltree.model.nodes import Bits, Node, NodeBits, RunnerUp, Split
from mdltree.model.outcomes import get_outcome_type
from mdltree.model.terms import LinearTerm, NodeModel, StepTerm, Term
from mdltree.model.tree import Task, Tree
from mdltree.model.validation import check_column, check_tree

type _Schema = Mapping[str, Column]


class _ColumnRecord(Record):
    name: str
    kind: ColumnType
    levels: tuple[JsonScalar, ...] = ()
    spellings: dict[str, JsonScalar] = field(default_factory=dict)
    left_out: str | None = None
    n_blanks: int = 0
    unit: str | None = None
    scale: tuple[float, float] | None = None
    pooled_count: int = 0
    direction: Literal[-1, 0, 1] = 0


class _ConditionRecord(Record, kw_only=True):
    """It has exactly one of the first four fields. A date threshold is a string."""

    at_most: JsonNumber | str | UnsetType = UNSET
    above: JsonNumber | str | UnsetType = UNSET
    one_of: tuple[JsonScalar, ...] | UnsetType = UNSET
    missing: bool | UnsetType = UNSET
    or_missing: bool | UnsetType = UNSET


class _BranchRecord(_ConditionRecord):
    node: int


class _SplitRecord(Record):
    column: str
    branches: tuple[_BranchRecord, ...]
    otherwise: int | None  # The id of the default child.
    saved_bits: JsonNumber = 0.0
    forced: bool = False


class _RunnerUpRecord(Record):
    column: str
    saved_bits: JsonNumber
    condition: _ConditionRecord | None = None


class _NodeBitsRecord(Record):
    structure: float = 0.0
    column: float = 0.0
    cut: float = 0.0
    data: float = 0.0
    terms: float = 0.0


class _LinearRecord(Record):
    """A date is a string."""

    low: float | str
    high: float | str
    fill_value: float | str
    origin: float | str = 0.0
    unit: str | None = None


class _TermRecord(Record):
    """It has exactly one of `linear` and `condition`."""

    column: str
    coefficients: tuple[float, ...]
    linear: _LinearRecord | None = None
    condition: _ConditionRecord | None = None
    saved_bits: float = 0.0
    mean_factor: float | None = None


class _NodeRecord(Record):
    id: int
    n_rows: float
    outcomes: tuple[Any, ...]  # Each outcome type has its own record.
    split: _SplitRecord | None = None
    bits: _NodeBitsRecord = field(default_factory=_NodeBitsRecord)
    rival: _RunnerUpRecord | None = None
    intercepts: tuple[float, ...] | None = None
    terms: tuple[_TermRecord, ...] = ()
    residual_interval: tuple[float, float] = (0.0, 0.0)


class _BitsRecord(Record):
    model: float
    data: float
    baseline: float


class _HistogramRecord(Record):
    column: str | None
    edges: tuple[float, ...]
    counts: tuple[float, ...]


class _TreeRecord(Record):
    task: Task
    method: str
    bits: _BitsRecord
    columns: tuple[_ColumnRecord, ...]
    targets: tuple[_ColumnRecord, ...]
    nodes: tuple[_NodeRecord, ...]
    settings: dict[str, JsonScalar | None] = field(default_factory=dict)
    costs: tuple[tuple[float, ...], ...] | None = None
    histograms: tuple[_HistogramRecord, ...] = ()


def decode_tree(data: Any) -> Tree:
    """Invert `encode_tree`. Raise MDLTreeError unless `data` is a valid tree."""
    record = convert_json(data, _TreeRecord)
    columns = tuple(map(_build_column, record.columns))
    targets = tuple(map(_build_column, record.targets))
    schema = {column.name: column for column in columns}
    nodes = {}
    for node_record in record.nodes:
        if node_record.id in nodes:
            raise MDLTreeError(f"Two nodes have the id {node_record.id}.")
        try:
            nodes[node_record.id] = _build_node(node_record, schema, record.task, targets)
        except MDLTreeError as error:
            raise MDLTreeError(f"Node {node_record.id}: {error}") from None
    bits = Bits(record.bits.model, record.bits.data, record.bits.baseline)
    parameters = {
        name: None if value is None else decode_scalar(value) for name, value in record.settings.items()
    }
    histograms = tuple(Histogram(item.column, item.edges, item.counts) for item in record.histograms)
    tree = Tree(
        record.task, record.method, columns, targets, nodes, bits, parameters, record.costs, histograms
    )
    check_tree(tree)
    # The file reader takes these columns as its schema, and needs their `max_threshold`.
    schema |= {column.name: column for column in tree.tested_columns}
    targets = tuple(
        replace(target, max_threshold=abs(getattr(outcome, "high", 0.0)))
        for target, outcome in zip(targets, tree.root.outcomes, strict=True)
    )
    return replace(tree, columns=tuple(schema.values()), targets=targets)


def decode_column(data: Any) -> Column:
    """Invert `encode_column`. Raise MDLTreeError unless `data` is a valid column."""
    return _build_column(convert_json(data, _ColumnRecord))


def _build_column(record: _ColumnRecord) -> Column:
    column = Column(
        record.name,
        record.kind,
        tuple(map(decode_scalar, record.levels)),
        tuple((alias, decode_scalar(category)) for alias, category in record.spellings.items()),
        record.left_out,
        record.n_blanks,
        record.unit,
        record.scale,
        record.pooled_count,
        record.direction,
    )
    check_column(column)
    return column


def _build_node(record: _NodeRecord, schema: _Schema, task: Task, targets: tuple[Column, ...]) -> Node:
    if len(record.outcomes) != len(targets):
        raise MDLTreeError(f"Expected one outcome for each target; got {len(record.outcomes)}.")
    outcomes = [
        get_outcome_type(task, target).decode(data, target)
        for data, target in zip(record.outcomes, targets, strict=True)
    ]
    bits = record.bits
    return Node(
        record.n_rows,
        tuple(outcomes),
        None if record.split is None else _build_split(record.split, schema),
        NodeBits(bits.structure, bits.column, bits.cut, bits.data, bits.terms),
        None if record.rival is None else _build_runner_up(record.rival, schema),
        _build_node_model(record, schema),
    )


def _build_node_model(record: _NodeRecord, schema: _Schema) -> NodeModel | None:
    if record.intercepts is None:
        if record.terms or any(record.residual_interval):
            raise MDLTreeError('"terms" and "residual_interval" need "intercepts".')
        return None
    terms = tuple(_build_term(term, schema) for term in record.terms)
    return NodeModel(record.intercepts, terms, record.residual_interval)


def _build_term(record: _TermRecord, schema: _Schema) -> Term:
    column, linear = _get_column(record.column, schema), record.linear
    if linear is None and record.condition is not None:
        return StepTerm(
            _build_condition(record.condition, column),
            record.coefficients,
            record.saved_bits,
            record.mean_factor,
        )
    if linear is None or record.condition is not None:
        raise MDLTreeError('A term needs exactly one of "linear" and "condition".')
    low, high, fill, origin = map(
        _decode_threshold, (linear.low, linear.high, linear.fill_value, linear.origin)
    )
    return LinearTerm(
        column.name,
        record.coefficients,
        low,
        high,
        fill,
        origin,
        linear.unit,
        record.saved_bits,
        record.mean_factor,
    )


def _build_split(record: _SplitRecord, schema: _Schema) -> Split:
    column = _get_column(record.column, schema)
    children = tuple(branch.node for branch in record.branches)
    if record.otherwise is not None and record.otherwise not in children:
        raise MDLTreeError(f'"otherwise" must be null or the node of a branch; got {record.otherwise}.')
    return Split(
        tuple(_build_condition(branch, column) for branch in record.branches),
        children,
        None if record.otherwise is None else children.index(record.otherwise),
        decode_number(record.saved_bits),
        record.forced,
    )


def _build_runner_up(record: _RunnerUpRecord, schema: _Schema) -> RunnerUp:
    column = _get_column(record.column, schema)
    condition = None if record.condition is None else _build_condition(record.condition, column)
    return RunnerUp(column.name, decode_number(record.saved_bits), condition)


def _get_column(name: str, schema: _Schema) -> Column:
    if name not in schema:
        raise MDLTreeError(f"Expected the name of a column, got {reprlib.repr(name)}.")
    return schema[name]


def _build_condition(record: _ConditionRecord, column: Column) -> Condition:
    operands = (record.at_most, record.above, record.one_of, record.missing)
    if sum(operand is not UNSET for operand in operands) != 1:
        raise MDLTreeError('A condition needs exactly one of "at_most", "above", "one_of" and "missing".')
    or_missing = record.or_missing is True
    if record.at_most is not UNSET:
        return AtMost(column.name, _decode_threshold(record.at_most), or_missing)
    if record.above is not UNSET:
        return Above(column.name, _decode_threshold(record.above), or_missing)
    if record.one_of is not UNSET:
        categories = [column.levels[decode_category_index(value, column)] for value in record.one_of]
        return OneOf(column.name, frozenset(categories), or_missing)
    if record.or_missing is not UNSET:
        raise MDLTreeError('A condition cannot have both "missing" and "or_missing".')
    return IsMissing(column.name) if record.missing else IsPresent(column.name)


def _decode_threshold(value: JsonNumber | str) -> float | datetime:
    """Decode a number or a date. `check_tree` then checks that it matches the column's type."""
    if not isinstance(value, str):
        return decode_number(value)
    try:
        return datetime.fromisoformat(value)
    except ValueError:
        raise MDLTreeError(f"Expected a number or an ISO 8601 date, got {reprlib.repr(value)}.") from None
