"""Rendering of a layout as an SVG document, with the legend above the tree and the notes below it."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from mdltree.errors import ExportError
from mdltree.export.colors import NEUTRAL, Palette
from mdltree.export.svg.labels import NodeLabel, format_tooltip
from mdltree.export.svg.layout import (
    BADGE_HEIGHT,
    LABEL_GAP,
    EdgeLayout,
    LayoutBuilder,
    SubtreeLayout,
    measure_badge_width,
)
from mdltree.export.svg.markup import (
    draw_band,
    draw_rectangle,
    draw_steps,
    draw_text,
    draw_tooltip,
    format_element,
)
from mdltree.export.svg.text_metrics import (
    BODY_STYLE,
    FONT_FAMILY,
    FOREGROUND,
    SECONDARY_FOREGROUND,
    SECONDARY_STYLE,
    TITLE_STYLE,
    TextLine,
    measure_height,
    measure_width,
    wrap_text,
)
from mdltree.export.svg.top_down import TopDownDiagram
from mdltree.export.validation import get_exported_tree
from mdltree.model.formatting import format_estimate, format_name, format_quantity
from mdltree.model.node_text import format_target
from mdltree.model.outcomes import OutcomeSummary
from mdltree.model.tree import ROOT
from mdltree.model.tree_text import build_legend, explain_single_leaf

DEFAULT_MAX_LEAVES = {"left-right": 64, "top-down": 16}  # By layout.

# The width limit collapses a tree that is deep but has few leaves.
_WIDTH_LIMIT_PER_LEAF = 25
_MIN_WIDTH_LIMIT = 1_000

_MARGIN = 16
_GAP = 16
_MARKER_WIDTH = 6  # The marker at the end of a terminal edge has the color of the prediction.
_MIN_AXIS_WIDTH = 110
_MIN_TOP_DOWN_WIDTH = 320  # For the legend and the notes.
_CURVE_WIDTH, _CURVE_HEIGHT = 170, 42
_CURVE_NOTE = "Kaplan-Meier curves run from 100% at the top to 0%. The gray one is of all rows."
_BACKGROUND = "#fff"
_AXIS_COLOR = "#e6eaf0"


def to_svg(tree: Any, max_leaves: int | None = None, layout: str = "left-right") -> str:
    """Return an SVG diagram. `layout` is "left-right", or "top-down" for slides.

    Beyond `max_leaves`, the subtrees that save the fewest bits are collapsed. The default is 64 from left to
    right, and 16 from the top down.
    """
    if layout not in DEFAULT_MAX_LEAVES:
        raise ExportError(f"Unknown layout {layout!r}. Choose from {', '.join(DEFAULT_MAX_LEAVES)}.")
    if max_leaves is None:
        max_leaves = DEFAULT_MAX_LEAVES[layout]
    is_top_down = layout == "top-down"
    # Long labels do not add up along a path from the top down, so the limit is only on extreme depth.
    max_width = max(_MIN_WIDTH_LIMIT, _WIDTH_LIMIT_PER_LEAF * max_leaves) * (2 if is_top_down else 1)
    builder = LayoutBuilder(get_exported_tree(tree), max_leaves, max_width)
    renderer, subtree = SvgRenderer(builder), builder.build_layout(ROOT)
    return renderer.render_top_down(subtree) if is_top_down else renderer.render_subtree(subtree)


class _LabelColumns(NamedTuple):
    """The x coordinates of the three columns of the node labels."""

    heading_x: float
    details_x: float
    axis_x: float
    axis_width: float

    @property
    def curve_x(self) -> float:
        """The fourth column, which only a survival tree has."""
        return self.axis_x + self.axis_width + 2 * _GAP


class SvgRenderer:
    def __init__(self, builder: LayoutBuilder) -> None:
        self.tree = builder.tree
        self.estimates = builder.estimates
        self.palette = Palette(self.tree)
        self._branches = builder.branches
        has_legend = builder.edges or self.tree.is_model_tree
        self._notes = (
            build_legend(self.tree, builder.edges) if has_legend else [explain_single_leaf(self.tree)]
        )
        self._details_title = TextLine(self.estimates.title, SECONDARY_STYLE)
        self._axis_labels = [TextLine(text, SECONDARY_STYLE) for text in self.estimates.axis_labels]

    def render_subtree(self, layout: SubtreeLayout, link_prefix: str | None = None) -> str:
        """With `link_prefix`, each collapsed subtree links to that prefix followed by its node id."""
        columns = self._compute_label_columns(layout)
        width = columns.curve_x + _CURVE_WIDTH if self.estimates.root_curve else columns.curve_x - 2 * _GAP
        elements = [*self._draw_column_titles(columns), *self._draw_edges(layout)]
        for edge in layout.edges:
            labels = self._draw_labels(edge, columns)
            if link_prefix and edge.is_collapsed:
                elements.append(format_element("a", labels, href=f"{link_prefix}{edge.node_id}"))
            else:
                elements.append(format_element("g", labels))
        notes = self._wrap_notes(layout, width)
        if self.estimates.root_curve:
            notes += wrap_text(_CURVE_NOTE, SECONDARY_STYLE, width)
        return self._add_legend(elements, notes, width, layout.height, self._details_title.height)

    def render_top_down(self, layout: SubtreeLayout) -> str:
        diagram = TopDownDiagram(layout, self.estimates, self.palette)
        width = max(diagram.width, _MIN_TOP_DOWN_WIDTH)
        notes = self._wrap_notes(layout, width)
        if self.tree.is_supervised and not (self.tree.classes or self.tree.is_model_tree):
            notes[:0] = wrap_text(f"Below a leaf's value: {self.estimates.title}.", SECONDARY_STYLE, width)
        return self._add_legend(list(diagram.draw_elements()), notes, width, diagram.height)

    def _add_legend(
        self,
        elements: list[str],
        notes: list[TextLine],
        width: float,
        height: float,
        header_height: float = 0,
    ) -> str:
        """Return the document. `elements` extend from a y of `-header_height` to `height`."""
        legend, legend_height = self._draw_legend(width)
        markup = "\n".join([*elements, draw_text(notes, 0, height + _GAP)])
        tree_top = legend_height + _GAP + header_height
        content = legend + format_element("g", markup, transform=f"translate(0 {tree_top:.0f})")
        return self._format_document(content, width, tree_top + height + _GAP + measure_height(notes))

    def _compute_label_columns(self, layout: SubtreeLayout) -> _LabelColumns:
        labels = [edge.node_label for edge in layout.edges if edge.node_label]
        heading_x = layout.width + _MARKER_WIDTH + 9
        details_x = heading_x + max(measure_width(label.heading) for label in labels) + _GAP
        details_width = max(self._details_title.width, *(measure_width(label.details) for label in labels))
        axis_width = 0.0
        if self._axis_labels:
            axis_width = max(_MIN_AXIS_WIDTH, sum(line.width for line in self._axis_labels) + _GAP)
        return _LabelColumns(heading_x, details_x, details_x + details_width + _GAP, axis_width)

    def _wrap_notes(self, layout: SubtreeLayout, width: float) -> list[TextLine]:
        notes = list(self._notes)
        root = layout.edges[0]
        if n_omitted := len(self._branches.get(root.node_id, ())) - len(root.children):
            notes.append(f"Not drawn: {format_quantity(n_omitted, 'smaller branch', 'smaller branches')}.")
        return [line for note in notes for line in wrap_text(note.replace("\n", " "), SECONDARY_STYLE, width)]

    def _format_document(self, content: str, width: float, height: float) -> str:
        width, height = round(width + 2 * _MARGIN), round(height + 2 * _MARGIN)
        background = format_element(
            "rect", x=-_MARGIN, y=-_MARGIN, width=width, height=height, rx=8, fill=_BACKGROUND
        )
        return format_element(
            "svg",
            background + content,
            xmlns="http://www.w3.org/2000/svg",
            width=width,
            height=height,
            viewBox=f"{-_MARGIN} {-_MARGIN} {width} {height}",
            font_family=FONT_FAMILY,
            style="max-width:100%;height:auto",
            aria_label=f"Decision tree for {format_target(self.tree)}",
        )

    def _draw_legend(self, width: float) -> tuple[str, float]:
        """Return the markup of the title and the class colors, wrapped at `width`, and its height."""
        title = wrap_text(format_target(self.tree), TITLE_STYLE, width)
        markup = draw_text(title, 0, 0)
        x, bottom = title[-1].width + _GAP, measure_height(title)
        for label, color in zip(self.tree.classes, self.palette.class_colors, strict=False):
            lines = wrap_text(format_name(label), BODY_STYLE, width - _GAP)
            if x + _GAP + measure_width(lines) > width or len(lines) > 1:
                x, bottom = 0, bottom + 20
            markup += draw_rectangle(x, bottom - 9, 10, 10, color, rx=2)
            markup += draw_text(lines, x + _GAP, bottom - 16.5)
            x += measure_width(lines) + 2 * _GAP
            bottom += measure_height(lines[1:])
        return markup, bottom

    def _draw_column_titles(self, columns: _LabelColumns) -> Iterator[str]:
        top = -self._details_title.height
        yield draw_text([self._details_title], columns.details_x, top)
        if self._axis_labels:
            lower, upper = self._axis_labels
            yield draw_text([lower], columns.axis_x, top, text_anchor="start")
            yield draw_text([upper], columns.axis_x + columns.axis_width, top, text_anchor="end")
        if curve := self.estimates.root_curve:
            title = f"Survival to {format_estimate(self.tree.target, curve[-1][0], 0.0)}"
            yield draw_text([TextLine(title, SECONDARY_STYLE)], columns.curve_x, top)

    def _draw_edges(self, layout: SubtreeLayout) -> Iterator[str]:
        root = layout.edges[0]
        yield from self._draw_siblings(root, root.start_x, [root], layout.pixels_per_row)
        for edge in layout.edges:
            yield from self._draw_siblings(edge, edge.end_x, edge.children, layout.pixels_per_row)

    def _draw_siblings(
        self, parent: EdgeLayout, source_x: float, siblings: list[EdgeLayout], pixels_per_row: float
    ) -> Iterator[str]:
        """Each segment starts in the parent's segment of the same class, so a class forms one flow."""
        source_tops = []
        top = parent.center_y - parent.thickness / 2
        for _, n_rows in self.palette.get_edge_segments(parent.node_id):
            source_tops.append(top)
            top += n_rows * pixels_per_row

        for edge in siblings:
            x_coordinates = (source_x, edge.start_x, edge.end_x)
            top = edge.center_y - edge.thickness / 2
            if not edge.thickness:
                dashed = {"fill": "none", "stroke": SECONDARY_FOREGROUND, "stroke_dasharray": "3 3"}
                yield draw_band(x_coordinates, parent.center_y, top, 0, **dashed)
                continue
            for index, (color, n_rows) in enumerate(self.palette.get_edge_segments(edge.node_id)):
                thickness = n_rows * pixels_per_row
                if thickness:
                    is_majority = 2 * n_rows >= self.tree.nodes[edge.node_id].n_rows
                    yield draw_band(
                        x_coordinates,
                        source_tops[index],
                        top,
                        thickness,
                        fill=color,
                        stroke=color,
                        stroke_width=0.8 if is_majority else 0.2,
                    )
                source_tops[index] += thickness
                top += thickness

    def _draw_labels(self, edge: EdgeLayout, columns: _LabelColumns) -> str:
        label_top = edge.center_y - edge.thickness / 2 - LABEL_GAP - measure_height(edge.label)
        markup = draw_tooltip(format_tooltip(self.tree, edge.edge))
        markup += draw_text(edge.label, edge.start_x, label_top)
        label = edge.node_label
        if label is None:
            markup += draw_text(edge.summary, edge.start_x, edge.center_y + edge.thickness / 2 + LABEL_GAP)
            return markup + _draw_badge(edge)
        markup += _draw_expand_icon(edge) if edge.is_collapsed else self._draw_marker(edge, label)
        for lines, x in ((label.heading, columns.heading_x), (label.details, columns.details_x)):
            markup += draw_text(lines, x, edge.center_y - measure_height(lines) / 2)
        if label.estimate:
            markup += self._draw_interval_bar(label.estimate, edge.center_y, columns)
        if label.estimate and label.estimate.curve:
            markup += self._draw_curves(label.estimate.curve, columns.curve_x, edge.center_y)
        return markup

    def _draw_curves(self, curve: Sequence[tuple[float, float]], x: float, center_y: float) -> str:
        root_curve, bottom = self.estimates.root_curve, center_y + _CURVE_HEIGHT / 2
        x_scale = _CURVE_WIDTH / (root_curve[-1][0] or 1)
        markup = draw_rectangle(x, center_y, _CURVE_WIDTH, _CURVE_HEIGHT, "none", stroke=_AXIS_COLOR)
        for steps, color in ((root_curve, NEUTRAL), (curve, FOREGROUND)):
            points = [(x + time * x_scale, bottom - y * _CURVE_HEIGHT) for time, y in ((0, 1), *steps)]
            markup += draw_steps(points, fill="none", stroke=color, stroke_width=1.5)
        return markup

    def _draw_marker(self, edge: EdgeLayout, label: NodeLabel) -> str:
        height = max(edge.thickness + 4, min(label.height, 30) - 4)
        color = self.palette.get_prediction_color(edge.node_id)
        return draw_rectangle(edge.end_x + 2, edge.center_y, _MARKER_WIDTH, height, color, rx=2)

    def _draw_interval_bar(self, estimate: OutcomeSummary, y: float, columns: _LabelColumns) -> str:
        fractions = self.estimates.scale_to_axis(estimate)
        value_x, low_x, high_x = (columns.axis_x + columns.axis_width * fraction for fraction in fractions)
        return (
            draw_rectangle(columns.axis_x, y, columns.axis_width, 2, _AXIS_COLOR)
            + draw_rectangle(low_x, y, high_x - low_x, 7, NEUTRAL, rx=3.5)
            + format_element("circle", cx=value_x, cy=y, r=4, fill=FOREGROUND, stroke=_BACKGROUND)
        )


def _draw_badge(edge: EdgeLayout) -> str:
    x, y, width = edge.end_x, edge.center_y, measure_badge_width(edge.node_id)
    line = TextLine(str(edge.node_id), SECONDARY_STYLE._replace(color=FOREGROUND))
    box = draw_rectangle(
        x - width / 2, y, width, BADGE_HEIGHT, _BACKGROUND, rx=9, stroke=SECONDARY_FOREGROUND
    )
    return box + draw_text([line], x, y - line.height / 2, text_anchor="middle")


def _draw_expand_icon(edge: EdgeLayout) -> str:
    """Draw a plus sign in a circle."""
    x, y = edge.end_x, edge.center_y
    return (
        draw_rectangle(x - 6, y, 16, 16, FOREGROUND, rx=8)
        + draw_rectangle(x - 2, y, 8, 2, _BACKGROUND)
        + draw_rectangle(x + 1, y, 2, 8, _BACKGROUND)
    )
