"""Export to Graphviz's DOT language, with every node and the same labels as `to_text`."""

from collections.abc import Iterator
from textwrap import wrap
from typing import Any

from mdltree.export.colors import NEUTRAL, Palette
from mdltree.export.estimates import NodeEstimates
from mdltree.export.svg.labels import format_node_estimate
from mdltree.export.validation import get_exported_tree
from mdltree.model.formatting import format_name, format_quantity
from mdltree.model.node_text import (
    TERMINATION_LABEL,
    format_distribution,
    format_edge,
    format_node_label,
    format_prediction,
    format_target,
)
from mdltree.model.paths import Edge, compute_edges
from mdltree.model.term_text import format_clipping, format_term
from mdltree.model.tree import Tree
from mdltree.model.tree_text import build_legend

_MAX_LINE_LENGTH = 48
_MIN_EDGE_POINTS = 0.5
_MAX_EDGE_POINTS = 14
_LEAF_ALPHA = "40"  # The opacity of a leaf's fill color, in hexadecimal.


def to_dot(tree: Any) -> str:
    """Return the source of a Graphviz graph."""
    tree = get_exported_tree(tree)
    edges = compute_edges(tree)
    caption = _format_label(format_target(tree), *build_legend(tree, edges))
    statements = [
        f"graph [rankdir=LR, fontname=Helvetica, label={caption}]",
        'node [shape=box, style="rounded,filled", fillcolor=white, color=gray50, fontname=Helvetica]',
        f'edge [arrowhead=none, color="{NEUTRAL}", fontname=Helvetica]',
        *_generate_statements(tree, edges),
    ]
    return "digraph tree {\n" + "".join(f"  {statement};\n" for statement in statements) + "}\n"


def _generate_statements(tree: Tree, edges: dict[int, list[Edge]]) -> Iterator[str]:
    palette, estimates = Palette(tree), NodeEstimates(tree)
    for node_id, node in tree.nodes.items():
        prediction = format_prediction(tree, node_id)
        size = f"{format_node_label(tree, node_id)}, {format_quantity(node.n_rows, 'row')}"
        terms = [text for term in node.terms for text in (format_term(tree, term), format_clipping(term))]
        if node.split is None:
            label = _format_label(prediction, *terms, size, format_distribution(tree, node_id))
            fill_color = palette.get_prediction_color(node_id) + _LEAF_ALPHA
            yield f'{node_id} [label={label}, fillcolor="{fill_color}"]'
            continue
        paragraphs = [format_name(node.split.column), size]
        if estimate := estimates.get_estimate(node_id):
            paragraphs.append(format_node_estimate(tree, estimate))
        if tree.is_model_tree:
            paragraphs[:0] = [prediction, *terms]
        elif any(edge.condition is None for edge in edges[node_id]):
            paragraphs.append(f"{TERMINATION_LABEL}: {prediction}")
        yield f"{node_id} [label={_format_label(*paragraphs)}]"
        for edge in edges[node_id]:
            if edge.condition:
                width = _MAX_EDGE_POINTS * tree.nodes[edge.node].n_rows / (tree.root.n_rows or 1)
                label = _format_label(format_edge(tree, edge))
                yield f"{node_id} -> {edge.node} [label={label}, penwidth={max(width, _MIN_EDGE_POINTS):.1f}]"


def _format_label(*paragraphs: str) -> str:
    lines = (line for text in paragraphs for line in wrap(text, _MAX_LINE_LENGTH, break_on_hyphens=False))
    # Graphviz interprets backslash escapes and HTML entities even in a quoted string.
    escaped = (line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in lines)
    return '"' + "\\n".join(escaped) + '"'
