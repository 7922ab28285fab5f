"""The estimate that diagrams and the report show for each node: a rate or a value, with its interval."""

from functools import cached_property
from math import inf

from mdltree.model.diagnostics import get_minority_class, get_reported_classes
from mdltree.model.formatting import format_estimate, format_rounded
from mdltree.model.outcomes import OutcomeSummary
from mdltree.model.tree import ROOT, Tree

# A rare class gets the shortest of these axes that fits, so that rates of 0.1% and 3% look different.
_RARE_CLASS_AXIS_LIMITS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5)


class NodeEstimates:
    """The estimates of one tree's nodes, and the axis on which they are plotted."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self._reported_classes = get_reported_classes(tree)

    def get_estimate(self, node_id: int) -> OutcomeSummary | None:
        """Return None for an unsupervised tree, and for a node with no training rows."""
        node = self.tree.nodes[node_id]
        if not self.tree.is_supervised or not node.n_rows:
            return None
        return node.outcome.build_summary(self.tree.target, self._reported_classes.get(node_id))

    @property
    def title(self) -> str:
        if not self.tree.is_supervised:
            return "Distinguishing features"
        if self.tree.is_model_tree and not self.tree.classes:
            return "90% of the training targets"
        return self.tree.root.outcome.interval_name

    @cached_property
    def root_curve(self) -> tuple[tuple[float, float], ...]:
        """The survival curve of all training rows. It is empty for other tasks."""
        estimate = self.get_estimate(ROOT)
        return estimate.curve if estimate else ()

    def scale_to_axis(self, estimate: OutcomeSummary) -> list[float]:
        """Return the value, lower bound and upper bound of `estimate` as fractions of the axis."""
        lower, upper = self._axis_limits
        length = upper - lower or 1
        fractions = [(point - lower) / length for point in (estimate.value, estimate.low, estimate.high)]
        return [min(max(fraction, 0.0), 1.0) for fraction in fractions]

    @property
    def axis_labels(self) -> list[str]:
        """The labels of both ends of the axis. An unsupervised tree has no axis."""
        if not self.tree.is_supervised:
            return []
        lower, upper = self._axis_limits
        if self.tree.classes:
            return [f"{100 * limit:g}%" for limit in (lower, upper)]
        if self.tree.task.has_events:  # A rate does not have the unit of the target.
            return [format_rounded(lower), format_rounded(upper)]
        return [format_estimate(self.tree.target, limit, upper - lower) for limit in (lower, upper)]

    @cached_property
    def _axis_limits(self) -> tuple[float, float]:
        estimates = [estimate for leaf_id in self.tree.leaves if (estimate := self.get_estimate(leaf_id))]
        lower = min((estimate.low for estimate in estimates), default=0.0)
        upper = max((estimate.high for estimate in estimates if estimate.high < inf), default=1.0)
        if not self.tree.classes:
            return lower, upper
        if get_minority_class(self.tree) is None:
            return 0.0, 1.0
        return 0.0, next((limit for limit in _RARE_CLASS_AXIS_LIMITS if upper <= limit), 1.0)
