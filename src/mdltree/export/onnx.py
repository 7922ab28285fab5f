"""Export to an ONNX graph.

The graph converts each input to doubles, computes the terminal node with the TreeEnsemble operator, and
gathers the outputs from lookup tables. For a model tree, it computes them from the sum of the terms.
"""

import json
import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from mdltree.data.schema import Category, Column, ColumnType, make_unique_names
from mdltree.errors import ExportError
from mdltree.export.input_types import describe_type, format_header, has_text_categories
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
from mdltree.export.validation import get_exported_tree, reject_characters, reject_large_integer_categories
from mdltree.model.outcomes import LEAF, PREDICTION
from mdltree.model.thresholds import convert_threshold_to_float
from mdltree.model.tree import Tree

try:
    from onnx import TensorProto, helper, numpy_helper
except ImportError as error:
    raise ExportError("Exporting to ONNX needs an extra package: pip install 'mdltree[onnx]'.") from error

_PROBABILITIES = "probabilities"
_ML_DOMAIN = "ai.onnx.ml"
# The node modes of TreeEnsemble.
_BRANCH_LEQ = 0
_BRANCH_MEMBER = 6
# These are written as their negation, with the two children exchanged.
_NEGATED_OPERATORS = {Operator.ABOVE, Operator.NOT_IN, Operator.IS_MISSING}
# A string tensor has no null. onnxruntime converts None, NaN and pandas.NA to the last three strings.
_MISSING_STRINGS = ("", "None", "nan", "<NA>")
_MISSING_TIMESTAMP = np.iinfo(np.int64).min
# onnxruntime builds a tree recursively, and overflows its stack on a very deep one.
_MAX_SUBTREE_HEIGHT = 128


class _BinaryNode(NamedTuple):
    """An internal node of a TreeEnsemble. A child that is an integer is a leaf with that weight."""

    predicate: Predicate
    true_child: _BinaryNode | int
    false_child: _BinaryNode | int
    height: int


class _GraphBuilder:
    """Collects the parts of a graph. A method that creates a value returns its generated name."""

    def __init__(self, input_names: Sequence[str]) -> None:
        self._input_names = set(input_names)
        self._nodes: list[Any] = []
        self._inputs: list[Any] = []
        self._outputs: list[Any] = []
        self._constants: list[Any] = []
        candidates = (f"value_{index}" for index in count())
        self._unused_names = (name for name in candidates if name not in self._input_names)

    def add_node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = next(self._unused_names)
        self._nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def add_constant(self, values: Any) -> str:
        name = next(self._unused_names)
        self._constants.append(numpy_helper.from_array(np.asarray(values), name))
        return name

    def add_input(self, name: str, element_type: int, description: str) -> None:
        self._inputs.append(helper.make_tensor_value_info(name, element_type, ["rows"], description))

    def add_lookup_output(self, name: str, table: np.ndarray, indices: str) -> None:
        (name,) = make_unique_names([name], self._input_names)
        self._nodes.append(helper.make_node("Gather", [self.add_constant(table), indices], [name]))
        element_type = self._constants[-1].data_type
        self._outputs.append(helper.make_tensor_value_info(name, element_type, ["rows", *table.shape[1:]]))

    def add_double_output(self, name: str, value: str, *row_shape: int) -> None:
        (name,) = make_unique_names([name], self._input_names)
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, TensorProto.DOUBLE, ["rows", *row_shape]))

    def build_graph(self) -> Any:
        return helper.make_graph(self._nodes, "tree", self._inputs, self._outputs, self._constants)


def to_onnx(tree: Any, missing_text: str | None = None) -> bytes:
    """Return a model for a .onnx file or `onnxruntime.InferenceSession`.

    It has a one-dimensional input for each feature used. Its outputs are `prediction`, `probabilities`
    (for classes) and `leaf`. A string tensor has no null, so `missing_text` is the string that stands for a
    missing value. By default, "" does, and so do the strings that onnxruntime makes of None and NaN.
    """
    tree = get_exported_tree(tree)
    reject_characters(tree, "", "ONNX")
    reject_large_integer_categories(tree, "ONNX")
    model = helper.make_model(
        _build_graph(tree, _MISSING_STRINGS if missing_text is None else (missing_text,)),
        producer_name="mdltree",
        doc_string="\n".join(format_header(tree)),
        ir_version=10,
        opset_imports=[helper.make_opsetid("", 21), helper.make_opsetid(_ML_DOMAIN, 5)],
    )
    if tree.classes:
        helper.set_model_props(model, {"classes": json.dumps(tree.classes)})
    return model.SerializeToString()


def _build_graph(tree: Tree, missing_strings: Sequence[str]) -> Any:
    clauses = lower_tree(tree)
    terminal_ids = get_terminal_ids(clauses)
    lowered_scores = lower_scores(tree, clauses) if tree.is_model_tree else None
    factors = [term.factor for term in lowered_scores.terms] if lowered_scores else []
    for predicate in (*(clause.predicate for clause in clauses), *factors):
        if isinstance(predicate, Predicate):
            _check_missing_strings(predicate, missing_strings)
    # A single leaf uses no feature, but the graph needs one input to get the row count.
    columns = tree.tested_columns or tree.columns[:1] or (Column("rows", ColumnType.NUMBER),)
    input_names = [column.name for column in columns]
    if "" in input_names:
        raise ExportError("An ONNX input cannot have an empty name. Name the column and fit again.")
    builder = _GraphBuilder(input_names)
    features = [_add_feature(builder, column, missing_strings) for column in columns]
    vectors = [builder.add_node("Unsqueeze", feature, builder.add_constant([1])) for feature in features]
    matrix = builder.add_node("Concat", *vectors, axis=1)
    terminal_indices = _add_traversal(builder, matrix, clauses, columns)
    if lowered_scores:
        feature_vectors = {column.name: vector for column, vector in zip(columns, vectors, strict=True)}
        scores = _add_scores(builder, lowered_scores, feature_vectors, terminal_indices)
        _add_score_outputs(builder, tree, scores)
    else:
        predictions = _convert_to_array([tree.get_prediction(node_id) for node_id in terminal_ids])
        builder.add_lookup_output(PREDICTION, predictions, terminal_indices)
        if tree.classes:
            probabilities = np.array(list(map(tree.get_probabilities, terminal_ids)), np.float64)
            builder.add_lookup_output(_PROBABILITIES, probabilities, terminal_indices)
    builder.add_lookup_output(LEAF, np.array(terminal_ids, np.int64), terminal_indices)
    return builder.build_graph()


def _check_missing_strings(predicate: Predicate, missing_strings: Sequence[str]) -> None:
    """Reject a predicate that separates missing values from a category that is spelled like one."""
    column = predicate.column
    is_negated = predicate.operator in (Operator.NOT_IN, Operator.IS_PRESENT)
    for text in filter(column.category_indices.__contains__, missing_strings):
        if ((text in predicate.categories_and_aliases) != is_negated) != predicate.matches_missing:
            raise ExportError(
                f"ONNX cannot distinguish the category {text!r} of {column.name!r} from a missing value. "
                "Choose another string with missing_text (--missing-text), and pass it for missing values."
            )


def _convert_to_array(values: Sequence[Category]) -> np.ndarray:
    return np.array(values, object if isinstance(values[0], str) else None)


def _add_scores(
    builder: _GraphBuilder, scores: LoweredScores, feature_vectors: dict[str, str], terminal_indices: str
) -> str:
    """Add the nodes that compute the (rows, n_scores) matrix of a model tree."""
    total = builder.add_node("Gather", builder.add_constant([*scores.intercepts.values()]), terminal_indices)
    for term in scores.terms:
        factor = _add_factor(builder, term, feature_vectors[term.column.name])
        if term.terminal_ids is not None:
            masks = builder.add_constant(np.isin([*scores.intercepts], term.terminal_ids)[:, None] * 1.0)
            factor = builder.add_node("Mul", factor, builder.add_node("Gather", masks, terminal_indices))
        total = builder.add_node(
            "Add", total, builder.add_node("Mul", factor, builder.add_constant(term.coefficients))
        )
    return total


def _add_factor(builder: _GraphBuilder, term: LoweredTerm, vector: str) -> str:
    if isinstance(term.factor, Predicate):
        attributes = _encode_subtree(_BinaryNode(term.factor, 1, 0, height=1), [term.column])
        return builder.add_node("TreeEnsemble", vector, domain=_ML_DOMAIN, **attributes)
    low, high, fill_value, origin, divisor = map(builder.add_constant, term.factor.constants)
    filled = builder.add_node("Where", builder.add_node("IsNaN", vector), fill_value, vector)
    centered = builder.add_node("Sub", builder.add_node("Clip", filled, low, high), origin)
    return builder.add_node("Div", centered, divisor)


def _add_score_outputs(builder: _GraphBuilder, tree: Tree, scores: str) -> None:
    if not tree.classes:
        builder.add_double_output(PREDICTION, builder.add_node("Squeeze", scores, builder.add_constant([1])))
        return
    if tree.n_scores == 1:  # The logit of the first class is 0.
        scores = builder.add_node("Mul", scores, builder.add_constant([0.0, 1.0]))
    probabilities = builder.add_node("Softmax", scores, axis=1)
    if tree.costs is not None:
        scores = builder.add_node(
            "MatMul", probabilities, builder.add_constant(-np.array(tree.costs, np.float64))
        )
    decisions = builder.add_node("ArgMax", scores, axis=1, keepdims=0)
    builder.add_lookup_output(PREDICTION, _convert_to_array(tree.classes), decisions)
    builder.add_double_output(_PROBABILITIES, probabilities, len(tree.classes))


def _add_feature(builder: _GraphBuilder, column: Column, missing_strings: Sequence[str]) -> str:
    """Add an input, and convert it to doubles: NaN if missing, and a category's index or -1 if unseen."""
    name = column.name
    if column.kind is ColumnType.DATE:
        description = "Microseconds since 1970 in UTC; the minimum int64 is a missing value."
        builder.add_input(name, TensorProto.INT64, description)
        doubles = builder.add_node("Cast", name, to=TensorProto.DOUBLE)
        is_missing = builder.add_node("Equal", name, builder.add_constant(_MISSING_TIMESTAMP))
        return builder.add_node("Where", is_missing, builder.add_constant(np.nan), doubles)

    if has_text_categories(column):
        builder.add_input(name, TensorProto.STRING, f"Text; {missing_strings[0]!r} is a missing value.")
        text_codes: dict[Category, float] = {**column.category_indices}
        text_codes.update((text, math.nan) for text in missing_strings)
        return _add_label_encoder(builder, name, [*text_codes.values()], keys_strings=[*text_codes])

    description = "A number, or 1 for true and 0 for false; NaN is a missing value."
    if column.unit:
        description = f"This is {describe_type(column)}; NaN is a missing value."
    builder.add_input(name, TensorProto.DOUBLE, description)
    if not column.is_categorical:
        return name
    codes = [*range(len(column.levels)), math.nan]
    return _add_label_encoder(builder, name, codes, keys_tensor=_make_doubles([*column.levels, math.nan]))


def _add_label_encoder(builder: _GraphBuilder, name: str, codes: Sequence[float], **keys: Any) -> str:
    values = {"values_tensor": _make_doubles(codes), "default_tensor": _make_doubles([-1])}
    return builder.add_node("LabelEncoder", name, domain=_ML_DOMAIN, **keys, **values)


def _add_traversal(
    builder: _GraphBuilder, matrix: str, clauses: list[Clause], columns: Sequence[Column]
) -> str:
    """Add the nodes that compute each row's index into the sorted terminal ids."""
    *subtree_results, result = [
        builder.add_node("TreeEnsemble", matrix, domain=_ML_DOMAIN, **_encode_subtree(root, columns))
        for root in _build_subtrees(clauses, columns[0])
    ]
    for number, subtree_result in reversed(list(enumerate(subtree_results, start=1))):
        enters_subtree = builder.add_node("Equal", result, builder.add_constant(-float(number)))
        result = builder.add_node("Where", enters_subtree, subtree_result, result)
    flat_result = builder.add_node("Squeeze", result, builder.add_constant([1]))
    return builder.add_node("Cast", flat_result, to=TensorProto.INT64)


def _build_subtrees(clauses: list[Clause], placeholder_column: Column) -> list[_BinaryNode]:
    """Convert the clauses to binary subtrees of limited height, with the root's subtree last.

    A leaf's weight is an index into the sorted terminal ids, or -n to continue in the nth subtree.
    """
    terminal_indices = {node_id: index for index, node_id in enumerate(get_terminal_ids(clauses))}
    subtrees: list[_BinaryNode] = []
    successors: dict[int, _BinaryNode | int] = {}  # For each depth, the node of the next clause.
    for depth, predicate, node_id, is_terminal in reversed(clauses):
        node = terminal_indices[node_id] if is_terminal else successors[depth + 1]
        if predicate:
            height = 1 + max(_get_height(node), _get_height(successors[depth]))
            node = _BinaryNode(predicate, node, successors[depth], height)
            if height == _MAX_SUBTREE_HEIGHT:
                subtrees.append(node)
                node = -len(subtrees)
        successors[depth] = node
    root = successors[0]
    if not isinstance(root, _BinaryNode):  # TreeEnsemble requires an internal node.
        root = _BinaryNode(Predicate(placeholder_column, Operator.IS_MISSING, True), root, root, height=1)
    return [*subtrees, root]


def _get_height(node: _BinaryNode | int) -> int:
    return node.height if isinstance(node, _BinaryNode) else 0


def _encode_subtree(root: _BinaryNode, columns: Sequence[Column]) -> dict[str, Any]:
    """Return the TreeEnsemble attributes of one subtree."""
    feature_ids = {column.name: index for index, column in enumerate(columns)}
    nodes = [root]
    leaf_weights: list[int] = []
    modes, thresholds = [], []
    membership_values: list[float] = []
    integer_attributes: dict[str, list[int]] = defaultdict(list)

    for predicate, true_child, false_child, _ in nodes:  # Children are appended during the iteration.
        missing_is_true = predicate.matches_missing
        if predicate.operator in _NEGATED_OPERATORS:
            true_child, false_child, missing_is_true = false_child, true_child, not missing_is_true
        modes.append(_BRANCH_MEMBER if predicate.categories else _BRANCH_LEQ)
        thresholds.append(_encode_threshold(predicate))
        if predicate.categories:
            membership_values += [predicate.column.category_indices[name] for name in predicate.categories]
            membership_values.append(math.nan)  # NaN terminates each set.
        integer_attributes["nodes_featureids"].append(feature_ids[predicate.column.name])
        integer_attributes["nodes_missing_value_tracks_true"].append(int(missing_is_true))
        for side, child in (("true", true_child), ("false", false_child)):
            is_leaf = not isinstance(child, _BinaryNode)
            destination: list[Any] = leaf_weights if is_leaf else nodes
            integer_attributes[f"nodes_{side}leafs"].append(int(is_leaf))
            integer_attributes[f"nodes_{side}nodeids"].append(len(destination))
            destination.append(child)

    return {
        **integer_attributes,
        "nodes_modes": numpy_helper.from_array(np.array(modes, np.uint8)),
        "nodes_splits": _make_doubles(thresholds),
        "membership_values": _make_doubles(membership_values) if membership_values else None,
        "leaf_weights": _make_doubles(leaf_weights),
        "leaf_targetids": [0] * len(leaf_weights),
        "n_targets": 1,
        "tree_roots": [0],
    }


def _encode_threshold(predicate: Predicate) -> float:
    if predicate.operator in (Operator.IS_MISSING, Operator.IS_PRESENT):
        return math.inf  # Every non-missing value is at most infinity.
    return convert_threshold_to_float(predicate.threshold)


def _make_doubles(values: Sequence[Any]) -> Any:
    return numpy_helper.from_array(np.array(values, np.float64))
