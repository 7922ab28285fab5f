"""A color-blind safe palette for a tree. Text always repeats the information that a color encodes."""

from functools import cached_property
from itertools import cycle

from mdltree.data.schema import Category
from mdltree.model.diagnostics import get_minority_class
from mdltree.model.tree import Tree

NEUTRAL = "#b4c0cf"
_BLUE = "#3b8bc4"
_ORANGE = "#e8890c"

# Based on Okabe and Ito's palette, with the indigo and wine of Paul Tol's muted scheme.
QUALITATIVE_COLORS = (_BLUE, _ORANGE, "#009e73", "#cc79a7", "#332288", "#e3cf2e", "#882255", "#88ccee")
_GRADIENT_COLORS = ("#1f5fa0", "#7fb2d9", "#d3d0c8", "#f2b05e", "#c4560a")  # From low to high.


class Palette:
    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.class_colors = _choose_class_colors(tree)  # Empty if there are more classes than colors.
        self._leaf_colors = dict(zip(tree.leaves, cycle(QUALITATIVE_COLORS), strict=False))

    def get_prediction_color(self, node_id: int) -> str:
        tree = self.tree
        if not tree.is_supervised:
            return self._leaf_colors.get(node_id, NEUTRAL)
        prediction = self._get_typical_prediction(node_id)
        if tree.classes:
            return self.class_colors[tree.target.category_indices[prediction]] if self.class_colors else _BLUE
        low, high = self._prediction_range
        return _interpolate_gradient((float(prediction) - low) / (high - low) if high > low else 0.5)

    def get_edge_segments(self, node_id: int) -> list[tuple[str, float]]:
        """Return the color and row count of each segment of the edge into a node: one for each class."""
        if self.class_colors:
            return list(zip(self.class_colors, self.tree.get_class_counts(node_id), strict=True))
        color = NEUTRAL if self.tree.classes else self.get_prediction_color(node_id)
        return [(color, self.tree.nodes[node_id].n_rows)]

    def _get_typical_prediction(self, node_id: int) -> Category:
        """In a model tree, this is the prediction that the node would have without any terms."""
        return self.tree.nodes[node_id].outcome.get_prediction(self.tree.target)

    @cached_property
    def _prediction_range(self) -> tuple[float, float]:
        values = [float(self._get_typical_prediction(leaf_id)) for leaf_id in self.tree.leaves]
        return min(values), max(values)


def _choose_class_colors(tree: Tree) -> tuple[str, ...]:
    n_classes = len(tree.classes)
    if n_classes == 2 and get_minority_class(tree) == 0:
        return _ORANGE, _BLUE  # The minority class is always orange.
    return QUALITATIVE_COLORS[:n_classes] if n_classes <= len(QUALITATIVE_COLORS) else ()


def _interpolate_gradient(fraction: float) -> str:
    position = min(max(fraction, 0.0), 1.0) * (len(_GRADIENT_COLORS) - 1)
    index = min(int(position), len(_GRADIENT_COLORS) - 2)
    start_rgb, end_rgb = (bytes.fromhex(color[1:]) for color in _GRADIENT_COLORS[index : index + 2])
    channels = zip(start_rgb, end_rgb, strict=True)
    return "#" + bytes(round(start + (end - start) * (position - index)) for start, end in channels).hex()
