"""The layout of a diagram: which edges of a subtree are drawn, and their coordinates.

An edge curves away from its split, and then runs horizontally below its label. Each edge and its descendants
occupy their own range of y, so nothing overlaps. In a tree that is too tall or too wide, the subtrees that
save the most bits are expanded first. Each of the others is collapsed, and can have a diagram of its own.
"""

from dataclasses import dataclass, field
from heapq import heappop, heappush

from mdltree.export.estimates import NodeEstimates
from mdltree.export.svg.labels import (
    NodeLabel,
    build_collapsed_label,
    build_edge_label,
    build_leaf_label,
    build_split_summary,
)
from mdltree.export.svg.text_metrics import (
    SECONDARY_STYLE,
    TextLine,
    measure_height,
    measure_width,
)
from mdltree.model.paths import Edge, compute_edges
from mdltree.model.tree import Tree

LABEL_GAP = 3  # Between an edge and its label.
BADGE_HEIGHT = 18  # The badge at a split shows the node id.
_CURVE_WIDTH = 52
_MAX_EDGE_THICKNESS = 64
_VERTICAL_PADDING = 5
_MAX_EDGES_PER_SPLIT = 100  # ID3 makes a branch for every category, and a column can have thousands.


@dataclass(eq=False)
class EdgeLayout:
    edge: Edge
    label: list[TextLine]
    thickness: float
    # The horizontal section of the edge.
    start_x: float
    end_x: float = 0.0
    center_y: float = 0.0
    children: list[EdgeLayout] = field(default_factory=list)
    node_label: NodeLabel | None = None  # Only an edge with no children has one.
    is_collapsed: bool = False
    summary: list[TextLine] = field(default_factory=list)  # Of an internal node. It is drawn below the edge.

    @property
    def node_id(self) -> int:
        return self.edge.node


@dataclass(frozen=True)
class SubtreeLayout:
    edges: list[EdgeLayout]  # The edge into the root is first, and parents precede their children.
    width: float  # Without the node labels.
    height: float
    pixels_per_row: float


def measure_badge_width(node_id: int) -> float:
    return max(BADGE_HEIGHT, TextLine(str(node_id), SECONDARY_STYLE).width + 9)


class LayoutBuilder:
    """Lays out subtrees of one tree. A subtree's root is expanded even if that exceeds the limits."""

    def __init__(self, tree: Tree, max_leaves: int, max_width: float) -> None:
        self.tree = tree
        self.max_leaves = max_leaves
        self.max_width = max_width
        self.edges = compute_edges(tree)
        # The edges that are drawn. A termination is shown in the summary of its node, so it is not a leaf.
        self.branches = {
            node_id: [edge for edge in edges if edge.condition] for node_id, edges in self.edges.items()
        }
        self.estimates = NodeEstimates(tree)
        # Totals over the subtree of each node.
        self._leaf_counts = {node_id: 0 if node.split else 1 for node_id, node in tree.nodes.items()}
        self._saved_bits = {
            node_id: node.split.saved_bits if node.split else 0.0 for node_id, node in tree.nodes.items()
        }
        for child_id, parent_id in reversed(tree.parents.items()):
            self._leaf_counts[parent_id] += self._leaf_counts[child_id]
            self._saved_bits[parent_id] += self._saved_bits[child_id]

    def build_layout(self, root_id: int) -> SubtreeLayout:
        n_rows = self.tree.nodes[root_id].n_rows
        pixels_per_row = _MAX_EDGE_THICKNESS / n_rows if n_rows else 0.0
        root = self._build_edge(Edge(root_id, None, False, {}), pixels_per_row, start_x=0)
        root.end_x = _measure_horizontal_length([root])
        edges = self._expand_subtree(root, pixels_per_row)

        terminal_edges = [edge for edge in edges if not edge.children]
        width = max(edge.end_x for edge in terminal_edges)
        for edge in terminal_edges:
            edge.end_x, edge.summary = width, []
            edge.node_label = self._build_node_label(edge)
        height = _assign_y_coordinates(edges)
        return SubtreeLayout(edges, width, height, pixels_per_row)

    def _expand_subtree(self, root: EdgeLayout, pixels_per_row: float) -> list[EdgeLayout]:
        edges = [root]
        n_terminal_edges = 1
        queue = [(0.0, root.node_id, root)] if root.node_id in self.edges else []
        while queue:
            *_, parent = heappop(queue)
            is_root = parent is root
            if not is_root and n_terminal_edges + len(self.branches[parent.node_id]) - 1 > self.max_leaves:
                parent.is_collapsed = True
                continue
            children = self._build_children(parent, pixels_per_row)
            if not is_root and children[0].end_x > self.max_width:
                parent.is_collapsed = True
                continue
            parent.children = children
            edges += children
            n_terminal_edges += len(children) - 1
            for child in children:
                if child.node_id in self.edges:
                    heappush(queue, (-self._saved_bits[child.node_id], child.node_id, child))
        return edges

    def _build_children(self, parent: EdgeLayout, pixels_per_row: float) -> list[EdgeLayout]:
        start_x = parent.end_x + _CURVE_WIDTH
        edges = self._select_largest_edges(self.branches[parent.node_id])
        children = [self._build_edge(edge, pixels_per_row, start_x) for edge in edges]
        end_x = start_x + _measure_horizontal_length(children)
        for child in children:
            child.end_x = end_x
        return children

    def _build_edge(self, edge: Edge, pixels_per_row: float, start_x: float) -> EdgeLayout:
        thickness = self.tree.nodes[edge.node].n_rows * pixels_per_row
        layout = EdgeLayout(edge, build_edge_label(self.tree, edge), thickness, start_x)
        if edge.node in self.edges:
            has_termination = self.edges[edge.node][-1].condition is None
            estimate = self.estimates.get_estimate(edge.node)
            layout.summary = build_split_summary(self.tree, edge.node, estimate, has_termination)
        return layout

    def _select_largest_edges(self, edges: list[Edge]) -> list[Edge]:
        ranked = sorted(edges, key=lambda edge: (not edge.is_default, -self.tree.nodes[edge.node].n_rows))
        selected_ids = {edge.node for edge in ranked[: max(_MAX_EDGES_PER_SPLIT, self.max_leaves)]}
        return [edge for edge in edges if edge.node in selected_ids]

    def _build_node_label(self, edge: EdgeLayout) -> NodeLabel:
        node_id = edge.node_id
        estimate = self.estimates.get_estimate(node_id)
        if edge.is_collapsed:
            return build_collapsed_label(self.tree, node_id, self._leaf_counts[node_id], estimate)
        return build_leaf_label(self.tree, node_id, estimate)


def _measure_horizontal_length(siblings: list[EdgeLayout]) -> float:
    return (
        max(
            measure_width(edge.label + edge.summary) + measure_badge_width(edge.node_id) / 2
            for edge in siblings
        )
        + 7
    )


def _assign_y_coordinates(edges: list[EdgeLayout]) -> float:
    """Set `center_y` of every edge, and return the total height."""
    # How far an edge and its descendants extend above and below its center.
    extents_above: dict[EdgeLayout, float] = {}
    extents_below: dict[EdgeLayout, float] = {}

    # From the leaves up, position the children relative to their parent.
    for edge in reversed(edges):
        node_extent = (edge.node_label.height if edge.node_label else BADGE_HEIGHT) / 2
        label_extent = edge.thickness / 2 + LABEL_GAP + measure_height(edge.label)
        above = max(node_extent, label_extent) + _VERTICAL_PADDING
        summary_extent = edge.thickness / 2 + (
            LABEL_GAP + measure_height(edge.summary) if edge.summary else 0
        )
        below = max(node_extent, summary_extent) + _VERTICAL_PADDING
        if edge.children:
            bottom = 0.0
            for child in edge.children:
                child.center_y = bottom + extents_above[child]
                bottom = child.center_y + extents_below[child]
            center = (edge.children[0].center_y + edge.children[-1].center_y) / 2
            above, below = max(above, center), max(below, bottom - center)
            for child in edge.children:
                child.center_y -= center
        extents_above[edge], extents_below[edge] = above, below

    # From the root down, convert to absolute coordinates.
    root = edges[0]
    root.center_y = extents_above[root]
    for edge in edges:
        for child in edge.children:
            child.center_y += edge.center_y
    return extents_above[root] + extents_below[root]
