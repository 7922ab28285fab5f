"""The top-down diagram, for slides: a box for each node, with the root at the top.

From top to bottom, a node has its condition, its box and the name of the feature that it splits. The nodes of
one depth form a row, and each subtree moves left until it is next to its sibling in some row.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from mdltree.export.colors import NEUTRAL, Palette
from mdltree.export.estimates import NodeEstimates
from mdltree.export.svg.labels import (
    build_box_lines,
    build_condition_lines,
    build_feature_lines,
    format_tooltip,
)
from mdltree.export.svg.layout import EdgeLayout, SubtreeLayout
from mdltree.export.svg.markup import draw_rectangle, draw_text, draw_tooltip, format_element
from mdltree.export.svg.text_metrics import SECONDARY_FOREGROUND, TextLine, measure_height, measure_width
from mdltree.model.diagnostics import get_minority_class

_HORIZONTAL_GAP = 16
_BOX_PADDING = 6
_BAR_HEIGHT = 6  # The bar at the bottom of a box shows the class distribution.
_CONNECTOR_LENGTH = 9  # Above and below the horizontal line that joins siblings.
_TEXT_GAP = 3
_MAX_LINE_WIDTH = 6
_FILL_OPACITY = 0.3
_MAX_RATE_OPACITY = 0.7


@dataclass(eq=False)
class _Box:
    edge: EdgeLayout
    depth: int
    condition: list[TextLine]
    lines: list[TextLine]
    feature: list[TextLine]
    bar_height: float
    children: list[_Box] = field(default_factory=list)
    center_x: float = 0.0
    row_top: float = 0.0  # The y coordinate of the line that joins the siblings.
    top: float = 0.0

    @property
    def width(self) -> float:
        return measure_width(self.lines) + 2 * _BOX_PADDING

    @property
    def height(self) -> float:
        return measure_height(self.lines) + 2 * _BOX_PADDING + self.bar_height


class TopDownDiagram:
    """It takes from `layout` only which nodes are drawn or collapsed."""

    def __init__(self, layout: SubtreeLayout, estimates: NodeEstimates, palette: Palette) -> None:
        self.tree, self._estimates, self._palette = estimates.tree, estimates, palette
        self._boxes = [self._build_box(layout.edges[0], 0)]
        for box in self._boxes:  # Breadth-first, so parents precede their children.
            box.children = [self._build_box(edge, box.depth + 1) for edge in box.edge.children]
            self._boxes += box.children
        self.width = _assign_x_coordinates(self._boxes)
        self.height = _assign_y_coordinates(self._boxes)

    def _build_box(self, edge: EdgeLayout, depth: int) -> _Box:
        tree, split = self.tree, self.tree.nodes[edge.node_id].split
        return _Box(
            edge,
            depth,
            build_condition_lines(tree, edge.edge),
            build_box_lines(tree, edge.node_id, edge.node_label, edge.summary),
            build_feature_lines(split.column, is_bold=True) if split and edge.children else [],
            _BAR_HEIGHT if self._palette.class_colors else 0,
        )

    def draw_elements(self) -> Iterator[str]:
        for box in self._boxes:
            for child in sorted(box.children, key=lambda child: child.edge.thickness):
                yield self._draw_connector(box, child)
        for box in self._boxes:
            yield format_element(
                "g", draw_tooltip(format_tooltip(self.tree, box.edge.edge)) + self._draw_box(box)
            )

    def _draw_connector(self, parent: _Box, child: _Box) -> str:
        start_y = parent.top + parent.height + measure_height(parent.feature) + 2 * _TEXT_GAP
        end_y = child.top - measure_height(child.condition) - 2 * _TEXT_GAP
        fraction = child.edge.thickness / (self._boxes[0].edge.thickness or 1)
        return format_element(
            "path",
            d=f"M{parent.center_x:.1f} {start_y:.1f}V{child.row_top:.1f}H{child.center_x:.1f}V{end_y:.1f}",
            fill="none",
            stroke=NEUTRAL,
            stroke_width=1 + (_MAX_LINE_WIDTH - 1) * fraction,
            stroke_linejoin="round",
        )

    def _draw_box(self, box: _Box) -> str:
        node_id, x, left = box.edge.node_id, box.center_x, box.center_x - box.width / 2
        color, opacity = (NEUTRAL, 0.0) if box.children else self._choose_fill(node_id)
        style = {
            "fill_opacity": f"{opacity:.2f}",
            "stroke": NEUTRAL if box.children else SECONDARY_FOREGROUND,
        }
        if box.edge.is_collapsed:
            style["stroke_dasharray"] = "4 3"
        markup = draw_rectangle(left, box.top + box.height / 2, box.width, box.height, color, rx=5, **style)

        bar_x, bar_y = left + _BOX_PADDING, box.top + box.height - _BOX_PADDING - 1
        for segment_color, n_rows in self._palette.get_edge_segments(node_id):
            if n_rows and box.bar_height:
                width = (box.width - 2 * _BOX_PADDING) * n_rows / self.tree.nodes[node_id].n_rows
                markup += draw_rectangle(bar_x, bar_y, width, _BAR_HEIGHT, segment_color)
                bar_x += width

        condition_top = box.top - _TEXT_GAP - measure_height(box.condition)
        markup += draw_text(box.condition, x, condition_top, text_anchor="middle")
        markup += draw_text(box.feature, x, box.top + box.height + _TEXT_GAP, text_anchor="middle")
        if self.tree.is_model_tree:  # Its terms are a list.
            return markup + draw_text(box.lines, left + _BOX_PADDING, box.top + _BOX_PADDING)
        return markup + draw_text(box.lines, x, box.top + _BOX_PADDING, text_anchor="middle")

    def _choose_fill(self, node_id: int) -> tuple[str, float]:
        """Shade by the rate of a minority class, because all leaves may predict the same class."""
        minority_class, estimate = get_minority_class(self.tree), self._estimates.get_estimate(node_id)
        if minority_class is None or estimate is None or len(self.tree.classes) != 2:
            return self._palette.get_prediction_color(node_id), _FILL_OPACITY
        rate_fraction, *_ = self._estimates.scale_to_axis(estimate)
        return self._palette.class_colors[minority_class], _MAX_RATE_OPACITY * rate_fraction


def _assign_x_coordinates(boxes: list[_Box]) -> float:
    """Set `center_x` of every box, and return the total width."""
    # The left and right extent of a subtree in each of its rows, relative to the center of its root.
    contours: dict[_Box, list[tuple[float, float]]] = {}
    for box in reversed(boxes):
        rows: list[tuple[float, float]] = []
        for child in box.children:
            contour = contours.pop(child)
            overlaps = (
                right + _HORIZONTAL_GAP - left for (_, right), (left, _) in zip(rows, contour, strict=False)
            )
            child.center_x = max(overlaps, default=0.0)
            for index, (left, right) in enumerate(contour):
                row_left = rows[index][0] if index < len(rows) else left + child.center_x
                rows[index : index + 1] = [(row_left, right + child.center_x)]
        center = box.children[-1].center_x / 2 if box.children else 0.0
        for child in box.children:
            child.center_x -= center
        radius = max(box.width, measure_width(box.condition), measure_width(box.feature)) / 2
        contours[box] = [(-radius, radius), *((left - center, right - center) for left, right in rows)]

    root = boxes[0]
    root.center_x = -min(left for left, _ in contours[root])
    for box in boxes:
        for child in box.children:
            child.center_x += box.center_x
    return root.center_x + max(right for _, right in contours[root])


def _assign_y_coordinates(boxes: list[_Box]) -> float:
    """Set `row_top` and `top` of every box, and return the total height."""
    y = 0.0
    for depth in range(boxes[-1].depth + 1):
        row = [box for box in boxes if box.depth == depth]
        header_height = _CONNECTOR_LENGTH + 2 * _TEXT_GAP + max(measure_height(box.condition) for box in row)
        for box in row:
            box.row_top, box.top = y, y + header_height * bool(depth)
        y = max(box.top + box.height + measure_height(box.feature) for box in row)
        y += 2 * _TEXT_GAP + _CONNECTOR_LENGTH
    return y - _CONNECTOR_LENGTH
