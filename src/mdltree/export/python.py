"""Export to a Python module that needs only the standard library."""

import math
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from typing import Any

from mdltree.data.schema import Category, Column, ColumnType
from mdltree.export.input_types import format_header, has_text_categories
from mdltree.export.lowering import (
    Clause,
    LoweredScores,
    LoweredTerm,
    Operator,
    Predicate,
    get_terminal_ids,
    lower_scores,
    lower_tree,
)
from mdltree.export.validation import get_exported_tree
from mdltree.model.tree import Tree

_OPERATORS = {Operator.AT_MOST: "<=", Operator.ABOVE: ">", Operator.IN: "in", Operator.NOT_IN: "not in"}

_PREDICT_SOURCE = '''\
def predict(row):
    """Return the prediction for a dict of values by column name. A missing value is None or NaN."""
    return PREDICTIONS[leaf(row)]'''

_PREDICT_PROBA_SOURCE = '''\
def predict_proba(row):
    """Return the probability of each class, in the order of CLASSES."""
    return PROBABILITIES[leaf(row)]'''

_PREDICT_FROM_SCORES_TEMPLATE = '''\
def predict(row):
    """Return the prediction for a dict of values by column name. A missing value is None or NaN."""
    {}'''
_PREDICT_VALUE = "return compute_scores(row)[0]"
_PREDICT_MOST_PROBABLE = """scores = compute_scores(row)
    return CLASSES[scores.index(max(scores))]"""
_PREDICT_CHEAPEST = """probabilities = predict_proba(row)
    costs = [sum(p * cost for p, cost in zip(probabilities, column)) for column in zip(*COSTS)]
    return CLASSES[costs.index(min(costs))]"""

_SOFTMAX_SOURCE = '''\
def predict_proba(row):
    """Return the probability of each class, in the order of CLASSES."""
    scores = compute_scores(row)
    max_score = max(scores)
    exponentials = [exp(score - max_score) for score in scores]
    total = sum(exponentials)
    return tuple(exponential / total for exponential in exponentials)'''

_CLIP_SOURCE = """\
def _clip(value, low, high, fill_value):
    return fill_value if value is None else min(max(value, low), high)"""

_IS_MISSING_SOURCE = """\
def _is_missing(value):
    return value is None or type(value).__name__ == 'NAType' or value != value"""

_CONVERTER_SOURCES = {
    "_convert_number": """\
def _convert_number(value):
    if _is_missing(value):
        return None
    if hasattr(value, 'total_seconds'):
        return value / type(value)(seconds=1)
    return float(value / type(value)(1, 's') if type(value).__name__ == 'timedelta64' else value)""",
    "_convert_clock": r"""def _convert_clock(value):
    if isinstance(value, time):
        offset = value.utcoffset() or timedelta()
        elapsed = timedelta(0, value.second, value.microsecond, minutes=value.minute, hours=value.hour)
        value = (elapsed - offset) % timedelta(days=1)
    elif isinstance(value, str):
        pattern = r'(?:(-?\d+) days?,? \+?|(-))?(\d+):(\d\d)(?::(\d\d(?:\.\d+)?))?(?: ?([ap])m)?'
        match = re.fullmatch(pattern, value.strip().lower())
        if not match:
            raise ValueError(f'Expected a time or a duration such as 21:11:00; got {value!r}.')
        days, sign, hours, minutes, seconds, meridiem = match.groups()
        hours = int(hours) % 12 + 12 * (meridiem == 'p') if meridiem else int(hours)
        value = timedelta(int(days or 0), float(seconds or 0), minutes=int(minutes), hours=hours)
        value = -value if sign else value
    return _convert_number(value)""",
    "_convert_category": """\
def _convert_category(value):
    return None if _is_missing(value) else value""",
    "_convert_text": """\
def _convert_text(value):
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return None if _is_missing(value) else str(value)""",
    "_convert_date": """\
def _convert_date(value):
    if _is_missing(value):
        return None
    timestamp = datetime.fromisoformat(str(value))
    return timestamp.astimezone(timezone.utc).replace(tzinfo=None) if timestamp.tzinfo else timestamp""",
}


def to_python(tree: Any) -> str:
    """Return a module's source, with `predict(row)`, `leaf(row)` and, for classes, `predict_proba(row)`."""
    tree = get_exported_tree(tree)
    clauses = lower_tree(tree)
    converters = dict.fromkeys(_get_converter_name(column) for column in tree.tested_columns)

    # Python reads "coding: ..." in the first two lines as a directive, so no column name may appear there.
    preamble = ["# Generated code.", "#", *(f"# {line}" for line in format_header(tree))]
    imports = []
    if "_convert_clock" in converters:
        converters["_convert_number"] = None
        imports += ["import re", "from datetime import time, timedelta"]
    if "_convert_date" in converters:
        imports.append(
            f"from datetime import datetime, {'timedelta, ' if tree.is_model_tree else ''}timezone"
        )
    if tree.is_model_tree and tree.classes:
        imports.append("from math import exp")
    if imports:
        preamble += ["", *imports]

    if tree.is_model_tree:
        scores = lower_scores(tree, clauses)
        functions = _generate_model_tree_functions(tree, scores)
        constants = _generate_model_tree_constants(tree, scores)
    else:
        functions = [_PREDICT_SOURCE, _PREDICT_PROBA_SOURCE] if tree.classes else [_PREDICT_SOURCE]
        constants = _generate_lookup_tables(tree, get_terminal_ids(clauses))
    sections = ["\n".join(preamble), *functions, "\n".join(_generate_leaf_function(tree, clauses))]
    sections += [_CONVERTER_SOURCES[name] for name in converters]
    if converters:
        sections.append(_IS_MISSING_SOURCE)
    sections.append("\n".join(constants))
    return "\n\n\n".join(sections) + "\n"


def _generate_model_tree_functions(tree: Tree, scores: LoweredScores) -> list[str]:
    if not tree.classes:
        functions = [_PREDICT_FROM_SCORES_TEMPLATE.format(_PREDICT_VALUE)]
    else:
        body = _PREDICT_MOST_PROBABLE if tree.costs is None else _PREDICT_CHEAPEST
        functions = [_PREDICT_FROM_SCORES_TEMPLATE.format(body), _SOFTMAX_SOURCE]
    description = "the logit of each class" if tree.classes else "one number, the prediction"
    lines = [
        "def compute_scores(row):",
        f'    """Return a list of {description}."""',
        "    node = leaf(row)",
        *_generate_conversions(dict.fromkeys(term.column for term in scores.terms)),
        "    scores = list(INTERCEPTS[node])",
        *(line for term in scores.terms for line in _generate_term(term)),
        "    return [0.0, *scores]" if len(tree.classes) == 2 else "    return scores",
    ]
    return [*functions, "\n".join(lines), _CLIP_SOURCE]


def _generate_term(term: LoweredTerm) -> Iterator[str]:
    factor = term.factor
    conditions = [] if term.terminal_ids is None else [f"node in {_format_tuple(term.terminal_ids)}"]
    if isinstance(factor, Predicate):
        conditions.append(f"({_format_predicate(factor)})" if conditions else _format_predicate(factor))
    indent = "    " * (1 + bool(conditions))
    if conditions:
        yield f"    if {' and '.join(conditions)}:"
    if not isinstance(factor, Predicate):
        bounds = ", ".join(map(_format_literal, (factor.low, factor.high, factor.fill_value)))
        value = f"_clip(row[{factor.column!r}], {bounds}) - {_format_literal(factor.origin)}"
        if factor.unit:
            value = f"({value}) / timedelta(seconds={factor.constants.divisor / 1e6})"
        yield f"{indent}value = {value}"
    multiplication = "" if isinstance(factor, Predicate) else " * value"
    for index, coefficient in enumerate(term.coefficients):
        if coefficient or not any(term.coefficients):
            yield f"{indent}scores[{index}] += {coefficient}{multiplication}"


def _generate_model_tree_constants(tree: Tree, scores: LoweredScores) -> Iterator[str]:
    yield "INTERCEPTS = {"
    for node_id, intercepts in scores.intercepts.items():
        yield f"    {node_id}: {_format_tuple(intercepts)},"
    yield "}"
    if tree.classes:
        yield f"CLASSES = {_format_tuple(tree.classes)}"
    if tree.costs is not None:
        yield f"COSTS = ({', '.join(map(_format_tuple, tree.costs))})  # By true class, then predicted class."


def _generate_conversions(columns: Collection[Column]) -> Iterator[str]:
    if columns:
        yield "    row = {"
        for column in columns:
            yield f"        {column.name!r}: {_get_converter_name(column)}(row[{column.name!r}]),"
        yield "    }"


def _generate_leaf_function(tree: Tree, clauses: list[Clause]) -> Iterator[str]:
    yield "def leaf(row):"
    yield '    """Return the id of the terminal node of the row."""'
    yield from _generate_conversions(tree.tested_columns)
    for depth, predicate, node_id, is_terminal in clauses:
        indent = "    " * (depth + 1)
        if predicate:
            yield f"{indent}if {_format_predicate(predicate)}:"
            indent += "    "
        if is_terminal:
            yield f"{indent}return {node_id}"


def _generate_lookup_tables(tree: Tree, terminal_ids: list[int]) -> Iterator[str]:
    yield "PREDICTIONS = {"
    for node_id in terminal_ids:
        yield f"    {node_id}: {_format_literal(tree.get_prediction(node_id))},"
    yield "}"
    if tree.classes:
        yield f"CLASSES = {_format_tuple(tree.classes)}"
        yield "PROBABILITIES = {"
        for node_id in terminal_ids:
            yield f"    {node_id}: {_format_tuple(tree.get_probabilities(node_id))},"
        yield "}"


def _get_converter_name(column: Column) -> str:
    if column.is_categorical:
        return "_convert_text" if has_text_categories(column) else "_convert_category"
    if column.is_clock:
        return "_convert_clock"
    return "_convert_date" if column.kind is ColumnType.DATE else "_convert_number"


def _format_predicate(predicate: Predicate) -> str:
    value = f"row[{predicate.column.name!r}]"
    match predicate.operator:
        case Operator.IS_MISSING:
            return f"{value} is None"
        case Operator.IS_PRESENT:
            return f"{value} is not None"
        case Operator.AT_MOST | Operator.ABOVE:
            operand = _format_literal(predicate.threshold)
        case Operator.IN | Operator.NOT_IN:
            operand = "{" + ", ".join(map(_format_literal, predicate.categories_and_aliases)) + "}"
    guard = f"{value} is None or" if predicate.matches_missing else f"{value} is not None and"
    return f"{guard} {value} {_OPERATORS[predicate.operator]} {operand}"


def _format_tuple(values: Iterable[Category]) -> str:
    literals = [_format_literal(value) for value in values]
    return f"({literals[0]},)" if len(literals) == 1 else f"({', '.join(literals)})"


def _format_literal(value: Category | datetime) -> str:
    if isinstance(value, float):
        return f"float('{value}')" if math.isinf(value) else str(value)
    return repr(value).removeprefix("datetime.")
