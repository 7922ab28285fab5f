"""The text of a diagram: edge labels, the labels of terminal edges, and tooltips with the full details."""

from typing import NamedTuple

from mdltree.export.svg.text_metrics import (
    BODY_STYLE,
    CONDITION_STYLE,
    FOREGROUND,
    PREDICTION_STYLE,
    SECONDARY_STYLE,
    TextLine,
    measure_height,
    wrap_text,
)
from mdltree.model.diagnostics import get_minority_class
from mdltree.model.formatting import (
    format_alternatives,
    format_bits,
    format_name,
    format_quantity,
    join_items,
)
from mdltree.model.node_text import (
    TERMINATION_LABEL,
    format_edge,
    format_node_label,
    format_node_summary,
    format_prediction,
    list_distinguishing_features,
)
from mdltree.model.outcomes import OutcomeSummary
from mdltree.model.paths import Edge
from mdltree.model.term_text import format_clipping, format_term
from mdltree.model.tree import Task, Tree

_MAX_EDGE_LABEL_WIDTH = 190  # The longest threshold fits on one line.
_MAX_NODE_LABEL_WIDTH = 170
_MAX_FEATURE_LIST_WIDTH = 380
_MAX_SPLIT_TERM_WIDTH = 300  # These labels add up along a path.
_MAX_LEAF_TERM_WIDTH = 480
_MAX_TERM_LINES = 40  # A term can have a coefficient for each of many classes.
_MAX_CATEGORY_LIST_LENGTH = 72  # In characters.


class NodeLabel(NamedTuple):
    """The three columns to the right of a terminal edge."""

    heading: list[TextLine]
    details: list[TextLine]
    estimate: OutcomeSummary | None = None  # Drawn as an interval bar.

    @property
    def height(self) -> float:
        return max(measure_height(self.heading), measure_height(self.details))


def build_edge_label(tree: Tree, edge: Edge) -> list[TextLine]:
    """Return the lines above an edge of the left-right diagram. The edge into the root has no condition."""
    if edge.condition is None:
        lines = [TextLine(format_quantity(tree.nodes[edge.node].n_rows, "row"), CONDITION_STYLE)]
    else:
        lines = build_feature_lines(edge.condition.column) + build_condition_lines(tree, edge)
    return lines + _build_split_model_lines(tree, edge.node)


def build_feature_lines(name: str, is_bold: bool = False) -> list[TextLine]:
    return wrap_text(
        format_name(name), CONDITION_STYLE if is_bold else SECONDARY_STYLE, _MAX_EDGE_LABEL_WIDTH
    )


def build_condition_lines(tree: Tree, edge: Edge) -> list[TextLine]:
    if edge.condition is None:
        return []
    column = tree.schema[edge.condition.column]
    alternatives = format_alternatives(edge.condition, column)
    if not column.is_categorical:
        alternatives[0] = alternatives[0].replace("<=", "≤")
    text = join_items(_truncate_alternatives(alternatives))
    if edge.is_default:
        text += " *"
    return wrap_text(text, CONDITION_STYLE, _MAX_EDGE_LABEL_WIDTH)


def build_split_summary(
    tree: Tree, node_id: int, estimate: OutcomeSummary | None, has_termination: bool
) -> list[TextLine]:
    """Return the rate or mean of an internal node, and the prediction for the rows that terminate there."""
    lines = []
    if estimate:
        lines += wrap_text(format_node_estimate(tree, estimate), BODY_STYLE, _MAX_NODE_LABEL_WIDTH)
    if has_termination:
        prediction = "no more terms" if tree.is_model_tree else format_prediction(tree, node_id)
        lines += wrap_text(f"{TERMINATION_LABEL}: {prediction}", SECONDARY_STYLE, _MAX_NODE_LABEL_WIDTH)
    return lines


def build_box_lines(
    tree: Tree, node_id: int, label: NodeLabel | None, summary: list[TextLine]
) -> list[TextLine]:
    """Return the text of a box of the top-down diagram. An expanded node has a `summary` and no `label`."""
    lines = _build_split_model_lines(tree, node_id)
    if label is None:
        lines += summary
    elif label.estimate and _is_rate_of_prediction(tree, node_id):
        lines += wrap_text(label.estimate.text, PREDICTION_STYLE, _MAX_NODE_LABEL_WIDTH)
    else:
        # This omits the size, and an interval that is the second line of an estimate.
        lines += label.heading[:-1] + [line for line in label.details if line.style != SECONDARY_STYLE]
    # Gray text has too little contrast with the fill of a box.
    lines.append(_build_size_line(tree, node_id))
    return [line._replace(style=line.style._replace(color=FOREGROUND)) for line in lines]


def _is_rate_of_prediction(tree: Tree, node_id: int) -> bool:
    """Return whether the estimate of a node names its predicted class, so that it needs no heading."""
    is_plain_leaf = not (tree.is_model_tree or tree.nodes[node_id].split)
    return is_plain_leaf and bool(tree.classes) and get_minority_class(tree) is None


def _build_split_model_lines(tree: Tree, node_id: int) -> list[TextLine]:
    """Return the intercepts and terms of an internal node, which are drawn above the edge into it."""
    return _build_model_lines(tree, node_id) if tree.is_model_tree and tree.nodes[node_id].split else []


def _build_model_lines(tree: Tree, node_id: int) -> list[TextLine]:
    max_width = _MAX_SPLIT_TERM_WIDTH if tree.nodes[node_id].split else _MAX_LEAF_TERM_WIDTH
    lines = wrap_text(format_prediction(tree, node_id), BODY_STYLE, max_width, _MAX_TERM_LINES)
    for term in tree.nodes[node_id].terms:
        lines += wrap_text(format_term(tree, term), BODY_STYLE, max_width, _MAX_TERM_LINES)
        if clipping := format_clipping(term):
            lines += wrap_text(clipping, SECONDARY_STYLE, max_width)
    return lines


def _truncate_alternatives(alternatives: list[str]) -> list[str]:
    """Replace the end of a long list of categories with a count. A final "missing" is always kept."""
    categories = alternatives[:-1] if "missing" in alternatives[1:] else alternatives
    n_shown, length = 1, len(categories[0])
    for category in categories[1:]:
        length += len(", ") + len(category)
        if length > _MAX_CATEGORY_LIST_LENGTH:
            break
        n_shown += 1
    n_omitted = len(categories) - n_shown
    if n_omitted < 2:
        return alternatives
    return [*categories[:n_shown], f"{n_omitted:,} more", *alternatives[len(categories) :]]


def build_leaf_label(tree: Tree, node_id: int, estimate: OutcomeSummary | None) -> NodeLabel:
    if tree.is_model_tree:
        heading = _build_model_lines(tree, node_id)
    else:
        heading = wrap_text(format_prediction(tree, node_id), PREDICTION_STYLE, _MAX_NODE_LABEL_WIDTH)
    if tree.is_supervised:
        heading.append(_build_size_line(tree, node_id))
        return NodeLabel(heading, _build_estimate_lines(tree, estimate, not tree.is_model_tree), estimate)
    heading.append(TextLine(format_quantity(tree.nodes[node_id].n_rows, "row"), SECONDARY_STYLE))
    details = []
    for feature in list_distinguishing_features(tree, node_id):
        details += wrap_text(feature, BODY_STYLE, _MAX_FEATURE_LIST_WIDTH)
    return NodeLabel(heading, details)


def build_collapsed_label(
    tree: Tree, node_id: int, n_leaves: int, estimate: OutcomeSummary | None
) -> NodeLabel:
    heading = [TextLine(f"{n_leaves:,} more leaves", BODY_STYLE), _build_size_line(tree, node_id)]
    return NodeLabel(heading, _build_estimate_lines(tree, estimate), estimate)


def _build_size_line(tree: Tree, node_id: int) -> TextLine:
    size = format_quantity(tree.nodes[node_id].n_rows, "row")
    return TextLine(f"{format_node_label(tree, node_id)} · {size}", SECONDARY_STYLE)


def _build_estimate_lines(
    tree: Tree, estimate: OutcomeSummary | None, is_prediction: bool = False
) -> list[TextLine]:
    if estimate is None:
        return []
    details = [TextLine(text, SECONDARY_STYLE) for text in estimate.details]
    if is_prediction and not tree.classes:  # The heading shows the estimate.
        return wrap_text(estimate.interval_text, BODY_STYLE, _MAX_NODE_LABEL_WIDTH) + details
    lines = wrap_text(format_node_estimate(tree, estimate), BODY_STYLE, _MAX_NODE_LABEL_WIDTH)
    return lines + wrap_text(estimate.interval_text, SECONDARY_STYLE, _MAX_NODE_LABEL_WIDTH) + details


def format_node_estimate(tree: Tree, estimate: OutcomeSummary) -> str:
    return f"mean {estimate.text}" if tree.task is Task.REGRESSION else estimate.text


def format_tooltip(tree: Tree, edge: Edge) -> str:
    lines = [format_edge(tree, edge)] if edge.condition else []
    lines.append(format_node_summary(tree, edge.node, format_node_label(tree, edge.node)))
    if split := tree.nodes[edge.node].split:
        lines.append(f"Its split on {format_name(split.column)} saves {format_bits(split.saved_bits)}.")
    return "\n".join(lines)
