"""PMML literals, and the derived fields that compute the scores, probabilities and class of a model tree."""

import math
from datetime import datetime
from xml.etree.ElementTree import Element, SubElement

from mdltree.data.schema import Category, make_unique_names
from mdltree.export.lowering import LoweredScores, LoweredTerm, Operator, Predicate
from mdltree.model.tree import Tree

DOUBLE_TYPES = {"optype": "continuous", "dataType": "double"}

_DATA_TYPES = {str: "string", bool: "boolean", int: "integer", datetime: "dateTime"}
_FUNCTIONS = {
    Operator.AT_MOST: "lessOrEqual",
    Operator.ABOVE: "greaterThan",
    Operator.IN: "isIn",
    Operator.NOT_IN: "isNotIn",
}

type _Operand = Element | Category | datetime


def format_value(value: Category | datetime) -> str:
    match value:
        case bool():
            return str(value).lower()
        case float() if math.isinf(value):
            return str(value).upper()
        case datetime():
            return value.isoformat()
    return str(value)


class ScoreFields:
    """The LocalTransformations of a model tree, and the names of their input and output fields."""

    def __init__(self, tree: Tree, scores: LoweredScores, reserved_names: list[str]) -> None:
        self.transformations = Element("LocalTransformations")
        self._used_names = list(reserved_names)
        self.leaf = self._make_name("terminal node")  # An input, in addition to the features.
        self.probabilities: list[str] = []
        totals = self._add_scores(scores, tree.n_scores)
        # `decision` is the predicted value, or the index of the predicted class.
        self.decision = self._add_decision(tree, totals) if tree.classes else totals[0]

    def _make_name(self, name: str) -> str:
        self._used_names += make_unique_names([name], self._used_names)
        return self._used_names[-1]

    def _add_field(self, name: str, expression: Element) -> str:
        name = self._make_name(name)
        SubElement(self.transformations, "DerivedField", DOUBLE_TYPES, name=name).append(expression)
        return name

    def _add_scores(self, scores: LoweredScores, n_scores: int) -> list[str]:
        factors = [
            self._add_field(f"term {number}", self._restrict_to_nodes(_build_factor(term), term.terminal_ids))
            for number, term in enumerate(scores.terms, start=1)
        ]
        names = []
        for index in range(n_scores):
            addends = [
                self._restrict_to_nodes(_build_constant(intercepts[index]), [node_id])
                for node_id, intercepts in scores.intercepts.items()
            ]
            for term, factor in zip(scores.terms, factors, strict=True):
                if term.coefficients[index]:
                    addends.append(_build_apply("*", term.coefficients[index], _build_reference(factor)))
            names.append(self._add_field(f"score {index}", _build_apply("sum", 0.0, *addends)))
        return names

    def _restrict_to_nodes(self, value: Element, node_ids: list[int] | None) -> Element:
        return (
            value
            if node_ids is None
            else _build_apply("if", _build_apply("isIn", _build_reference(self.leaf), *node_ids), value, 0.0)
        )

    def _add_decision(self, tree: Tree, logits: list[str]) -> str:
        if len(logits) == 1:
            logits = [self._add_field("reference score", _build_constant(0.0)), *logits]
        best = self._add_field("maximum score", _build_apply("max", *map(_build_reference, logits)))
        exponentials = [
            self._add_field(
                f"exp of {logit}",
                _build_apply("exp", _build_apply("-", _build_reference(logit), _build_reference(best))),
            )
            for logit in logits
        ]
        total = self._add_field("sum of exp", _build_apply("sum", *map(_build_reference, exponentials)))
        self.probabilities = [
            self._add_field(
                f"probability {index}", _build_apply("/", _build_reference(name), _build_reference(total))
            )
            for index, name in enumerate(exponentials)
        ]
        criteria = logits
        if tree.costs is not None:
            criteria = []
            for index, costs in enumerate(zip(*tree.costs, strict=True)):
                pairs = zip(costs, self.probabilities, strict=True)
                products = (_build_apply("*", cost, _build_reference(name)) for cost, name in pairs)
                criteria.append(self._add_field(f"expected cost {index}", _build_apply("sum", *products)))
            best = self._add_field("minimum cost", _build_apply("min", *map(_build_reference, criteria)))
        indices = (
            _build_apply(
                "if",
                _build_apply("equal", _build_reference(name), _build_reference(best)),
                index,
                len(criteria),
            )
            for index, name in enumerate(criteria)
        )
        return self._add_field("class index", _build_apply("min", *indices))


def _build_factor(term: LoweredTerm) -> Element:
    name, factor = term.column.name, term.factor
    present: _Operand
    if isinstance(factor, Predicate):
        present = float(factor.operator is Operator.IS_PRESENT)
        if factor.operator in _FUNCTIONS:
            # Integer categories are doubles in the data dictionary.
            categories = [
                float(value) if type(value) is int else value for value in factor.categories_and_aliases
            ]
            operands: list[_Operand] = [*categories] or [factor.threshold]
            comparison = _build_apply(_FUNCTIONS[factor.operator], _build_reference(name), *operands)
            present = _build_apply("if", comparison, 1.0, 0.0)
        return _build_apply(
            "if", _build_apply("isMissing", _build_reference(name)), float(factor.matches_missing), present
        )
    low, high, fill_value, origin, divisor = factor.constants
    present = _build_reference(name)
    if factor.unit:  # PMML has no function for the fraction of a second. Its total seconds overflow in 2038.
        days = _build_apply("dateDaysSinceYear", _build_reference(name), 1970)
        seconds = _build_apply("dateSecondsSinceMidnight", _build_reference(name))
        present = _build_apply("+", _build_apply("*", days, 86_400e6), _build_apply("*", seconds, 1e6))
    filled = _build_apply("if", _build_apply("isMissing", _build_reference(name)), fill_value, present)
    centered = _build_apply("-", _build_apply("min", _build_apply("max", filled, low), high), origin)
    return _build_apply("/", centered, divisor) if factor.unit else centered


def _build_apply(function: str, *operands: _Operand) -> Element:
    element = Element("Apply", function=function)
    element.extend(
        [operand if isinstance(operand, Element) else _build_constant(operand) for operand in operands]
    )
    return element


def _build_reference(field_name: str) -> Element:
    return Element("FieldRef", field=field_name)


def _build_constant(value: Category | datetime) -> Element:
    element = Element("Constant", dataType=_DATA_TYPES.get(type(value), "double"))
    element.text = format_value(value)
    return element
