"""Export to a PMML 4.4 TreeModel. A model tree is a chain of two: one finds the leaf, and one predicts."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from mdltree.data.schema import Category, Column, ColumnType, make_unique_names
from mdltree.export.input_types import format_header, get_category_type
from mdltree.export.lowering import Clause, Operator, Predicate, lower_scores, lower_tree
from mdltree.export.pmml_expressions import DOUBLE_TYPES, ScoreFields, format_value
from mdltree.export.validation import get_exported_tree, reject_characters, reject_large_integer_categories
from mdltree.model.outcomes import LEAF, PREDICTION, get_probability_names
from mdltree.model.tree import ROOT, Tree

# Some XML parsers limit nesting to 100 elements, so a deeper tree is flattened.
_MAX_NESTING_DEPTH = 80
_LEAF_TYPES = {"optype": "categorical", "dataType": "integer"}
_INVALID_XML_CHARACTERS = "\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff"
# An Array cannot escape a backslash, and parsers disagree on its empty strings, tabs and line breaks.
_VALID_ARRAY_ITEM = re.compile(r'[^\\"\t\n\r]+')


def to_pmml(tree: Any) -> str:
    """Return a PMML document whose outputs are `prediction`, each `probability_<class>` and `leaf`."""
    tree = get_exported_tree(tree)
    reject_characters(tree, _INVALID_XML_CHARACTERS, "PMML")
    reject_large_integer_categories(tree, "PMML")
    target = _make_target_column(tree)

    document = Element("PMML", xmlns="http://www.dmg.org/PMML-4_4", version="4.4")
    header = SubElement(document, "Header", description="\n".join(format_header(tree)))
    SubElement(header, "Application", name="mdltree")
    data_dictionary = SubElement(document, "DataDictionary")
    data_dictionary.extend([_build_input_field(column) for column in tree.tested_columns])
    data_dictionary.append(_build_target_field(target))

    clauses = lower_tree(tree, flatten=tree.depth > _MAX_NESTING_DEPTH)
    input_names = [column.name for column in tree.tested_columns]
    if tree.is_model_tree:
        document.append(_build_model_chain(tree, clauses, input_names, target))
    else:
        model = _build_model("TreeModel", input_names, target)
        SubElement(model, "Output").extend(list(_build_output_fields(tree, target)))
        model.append(_build_root_node(tree, clauses))
        document.append(model)

    indent(document)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(document, "unicode")}\n'


def _build_model(tag: str, input_names: list[str], target: Column | None) -> Element:
    model = Element(tag, functionName="classification" if target and target.is_categorical else "regression")
    if tag == "TreeModel":
        model.set("missingValueStrategy", "none")
    mining_schema = SubElement(model, "MiningSchema")
    mining_schema.extend([Element("MiningField", name=name) for name in input_names])
    if target:
        SubElement(mining_schema, "MiningField", name=target.name, usageType="target")
    return model


def _build_model_chain(tree: Tree, clauses: list[Clause], input_names: list[str], target: Column) -> Element:
    output_fields = list(_build_output_fields(tree, target))
    reserved_names = [*input_names, target.name, *(field.attrib["name"] for field in output_fields)]
    fields = ScoreFields(tree, lower_scores(tree, clauses), reserved_names)

    router = _build_model("TreeModel", input_names, None)
    leaf_attributes = {"name": fields.leaf, "feature": "entityId", "isFinalResult": "false"}
    SubElement(SubElement(router, "Output"), "OutputField", _LEAF_TYPES | leaf_attributes)
    router.append(_build_root_node(tree, clauses))

    # A RegressionModel cannot apply costs, so a TreeModel maps the computed class index to its label.
    predictor = _build_model(
        "TreeModel" if tree.classes else "RegressionModel", [*input_names, fields.leaf], target
    )
    for output_field, name in zip(output_fields[1:], [*fields.probabilities, fields.leaf], strict=True):
        output_field.set("feature", "transformedValue")
        output_field.attrib.pop("value", None)
        SubElement(output_field, "FieldRef", field=name)
    SubElement(predictor, "Output").extend(output_fields)
    predictor.append(fields.transformations)
    if tree.classes:
        root = SubElement(predictor, "Node")
        SubElement(root, "True")
        for index, label in enumerate(tree.classes):
            node = SubElement(root, "Node", score=format_value(label))
            SubElement(node, "SimplePredicate", field=fields.decision, operator="equal", value=str(index))
    else:
        table = SubElement(predictor, "RegressionTable", intercept="0")
        SubElement(table, "NumericPredictor", name=fields.decision, coefficient="1")

    chain = _build_model("MiningModel", input_names, target)
    segmentation = SubElement(chain, "Segmentation", multipleModelMethod="modelChain")
    for model in (router, predictor):
        SubElement(segmentation, "Segment").extend([Element("True"), model])
    return chain


def _make_target_column(tree: Tree) -> Column:
    """Return the predicted field, renamed if an input or an output has its name."""
    target = (
        tree.target if tree.is_supervised else Column("segment", ColumnType.CATEGORY, tree.terminal_nodes)
    )
    input_names = [column.name for column in tree.tested_columns]
    (name,) = make_unique_names([target.name], reserved=["", *input_names, *_get_output_names(tree)])
    return Column(name, target.kind, target.levels)


def _get_output_names(tree: Tree) -> list[str]:
    return [PREDICTION, *get_probability_names(tree.classes), LEAF]


def _build_input_field(column: Column) -> Element:
    field = Element("DataField", _get_input_types(column), name=column.name)
    if field.get("dataType") == "double":
        SubElement(field, "Value", value="NaN", property="missing")
    return field


def _build_target_field(column: Column) -> Element:
    field = Element("DataField", _get_target_types(column), name=column.name)
    field.extend([Element("Value", value=format_value(category)) for category in column.levels])
    return field


def _get_input_types(column: Column) -> dict[str, str]:
    if column.is_categorical:
        # Integer categories are doubles, so that 2.0 matches and 2.5 is unseen, as in `predict`.
        data_type = {str: "string", bool: "boolean"}.get(get_category_type(column), "double")
        return {"optype": "categorical", "dataType": data_type}
    return {"optype": "continuous", "dataType": "dateTime" if column.kind is ColumnType.DATE else "double"}


def _get_target_types(column: Column) -> dict[str, str]:
    types = _get_input_types(column)
    if get_category_type(column) is int and all(abs(int(category)) < 2**31 for category in column.levels):
        types["dataType"] = "integer"
    return types


def _build_output_fields(tree: Tree, target: Column) -> Iterator[Element]:
    input_names = [column.name for column in tree.tested_columns]
    prediction_name, *probability_names, leaf_name = make_unique_names(_get_output_names(tree), input_names)
    yield Element("OutputField", _get_target_types(target), name=prediction_name, feature="predictedValue")
    for name, label in zip(probability_names, tree.classes, strict=True):
        yield Element(
            "OutputField", DOUBLE_TYPES, name=name, feature="probability", value=format_value(label)
        )
    yield Element("OutputField", _LEAF_TYPES, name=leaf_name, feature="entityId")


def _build_root_node(tree: Tree, clauses: list[Clause]) -> Element:
    if len(clauses) == 1:
        return _build_node(tree, clauses[0])
    ancestors = [_build_node(tree, Clause(0, None, ROOT, is_terminal=False))]
    for clause in clauses:
        element = _build_node(tree, clause)
        del ancestors[clause.depth + 1 :]
        ancestors[-1].append(element)
        ancestors.append(element)
    return ancestors[0]


def _build_node(tree: Tree, clause: Clause) -> Element:
    node = tree.nodes[clause.node_id]
    # A split with no default branch gets an extra child for the unmatched rows. That child takes its id.
    has_extra_child = not clause.is_terminal and node.split and node.split.otherwise is None
    element_id = f"split {clause.node_id}" if has_extra_child else str(clause.node_id)
    element = Element("Node", id=element_id, recordCount=format_value(node.n_rows))
    element.append(_build_predicate(clause.predicate) if clause.predicate else Element("True"))
    if not clause.is_terminal:
        return element
    if tree.is_model_tree:  # Only the id is used, but a terminal node needs a score.
        element.set("score", element_id)
        return element
    element.set("score", format_value(tree.get_prediction(clause.node_id)))
    counts, probabilities = tree.get_class_counts(clause.node_id), tree.get_probabilities(clause.node_id)
    for entry in zip(tree.classes, counts, probabilities, strict=True):
        label, count, probability = map(format_value, entry)
        SubElement(element, "ScoreDistribution", value=label, recordCount=count, probability=probability)
    return element


def _build_predicate(predicate: Predicate) -> Element:
    """A comparison with a missing value is UNKNOWN, which missingValueStrategy="none" treats as false."""
    column = predicate.column
    is_missing = Element("SimplePredicate", field=column.name, operator="isMissing")
    match predicate.operator:
        case Operator.IS_MISSING:
            return is_missing
        case Operator.IS_PRESENT:
            return Element("SimplePredicate", field=column.name, operator="isNotMissing")
        case Operator.AT_MOST:
            element = _build_comparison(column, "lessOrEqual", predicate.threshold)
        case Operator.ABOVE:
            element = _build_comparison(column, "greaterThan", predicate.threshold)
        case Operator.IN | Operator.NOT_IN:
            element = _build_membership(predicate)
    return _combine_predicates("or", [is_missing, element]) if predicate.matches_missing else element


def _build_membership(predicate: Predicate) -> Element:
    column, categories = predicate.column, predicate.categories_and_aliases
    is_negated = predicate.operator is Operator.NOT_IN
    category_type = get_category_type(column)
    items = [format_value(category) for category in categories]
    if category_type is bool or len(items) == 1 or not all(map(_VALID_ARRAY_ITEM.fullmatch, items)):
        operator, boolean_operator = ("notEqual", "and") if is_negated else ("equal", "or")
        comparisons = [_build_comparison(column, operator, category) for category in categories]
        return _combine_predicates(boolean_operator, comparisons)
    set_operator = "isNotIn" if is_negated else "isIn"
    element = Element("SimpleSetPredicate", field=column.name, booleanOperator=set_operator)
    array = SubElement(element, "Array", type="string" if category_type is str else "real", n=str(len(items)))
    array.text = " ".join(f'"{item}"' if category_type is str else item for item in items)
    return element


def _build_comparison(column: Column, operator: str, value: Category | datetime) -> Element:
    return Element("SimplePredicate", field=column.name, operator=operator, value=format_value(value))


def _combine_predicates(boolean_operator: str, elements: list[Element]) -> Element:
    if len(elements) == 1:
        return elements[0]
    compound = Element("CompoundPredicate", booleanOperator=boolean_operator)
    compound.extend(elements)
    return compound
