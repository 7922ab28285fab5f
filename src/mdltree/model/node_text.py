"""Text that describes one node or edge. The printed tree, the exports and the explanations share it."""

from mdltree.model.base_tree import BaseTree, Task
from mdltree.model.formatting import format_condition, format_name, format_quantity
from mdltree.model.nodes import ROOT, RunnerUp
from mdltree.model.paths import Edge
from mdltree.model.term_text import format_intercepts, format_signed

# A category with this text would be quoted, because it contains parentheses.
TERMINATION_LABEL = "(default)"

_MAX_DISTINGUISHING_FEATURES = 3
_MIN_DIVERGENCE_NATS = 0.045  # Per row. It equals a mean that is 0.3 standard deviations from the root's.


def format_target(tree: BaseTree) -> str:
    if tree.task is Task.SURVIVAL:
        return f"relative hazard of {format_name(tree.parameters.get('event') or 'the event')}"
    if tree.task is Task.POISSON:
        exposure = tree.parameters.get("exposure")
        unit = f"unit of {format_name(exposure)}" if exposure else "row"
        return f"{format_name(tree.target.name)} per {unit}"
    return format_name(tree.target.name) if tree.is_supervised else "all columns"


def format_edge(tree: BaseTree, edge: Edge) -> str:
    """Format the condition of `edge`. An asterisk marks the default branch."""
    if edge.condition is None:
        return TERMINATION_LABEL
    text = format_condition(edge.condition, tree.schema[edge.condition.column])
    if (split := tree.nodes[tree.parents[edge.node]].split) and split.is_forced:
        text += " (forced)"
    return f"{text} *" if edge.is_default else text


def format_runner_up(tree: BaseTree, runner_up: RunnerUp) -> str:
    if runner_up.condition is None:
        return format_name(runner_up.column)
    return format_condition(runner_up.condition, tree.schema[runner_up.column])


def format_node_label(tree: BaseTree, node_id: int) -> str:
    """Format the id that `apply` returns: "leaf 3", or "node 2" for an internal node."""
    return f"{'node' if tree.nodes[node_id].split else 'leaf'} {node_id}"


def format_node_summary(tree: BaseTree, node_id: int, heading: str) -> str:
    """Format `heading`, followed by the number and the distribution of the node's training rows."""
    parts = [format_quantity(tree.nodes[node_id].n_rows, "row"), format_distribution(tree, node_id)]
    return f"{heading}: {'; '.join(filter(None, parts))}"


def format_prediction(tree: BaseTree, node_id: int) -> str:
    """Format a node's prediction, or in a model tree its intercepts."""
    if tree.is_model_tree:
        return format_intercepts(tree, node_id)
    if not tree.is_supervised:
        return f"group {node_id}"
    return tree.nodes[node_id].outcome.format_prediction(tree.target)


def format_distribution(tree: BaseTree, node_id: int) -> str:
    """Format a node's class counts, its prediction interval or its distinguishing features."""
    if not tree.is_supervised:
        return "; ".join(list_distinguishing_features(tree, node_id))
    node = tree.nodes[node_id]
    if node.model is None or tree.classes:
        return node.outcome.format_distribution(tree.target)
    mean = f"mean {node.outcome.format_prediction(tree.target)}"
    if node.split:
        return mean
    low, high = (format_signed(float(f"{bound:.3g}")) for bound in node.model.residual_interval)
    return f"{mean}; 90% of residuals {low} to {high}"


def list_distinguishing_features(tree: BaseTree, node_id: int) -> list[str]:
    """Describe the columns whose distribution differs most between a node and the root.

    The columns of the node's path come last, because the path already implies that they differ.
    """
    if node_id == ROOT:
        return []
    path_columns = {
        split.column for ancestor in tree.iter_ancestors(node_id) if (split := tree.nodes[ancestor].split)
    }
    candidates = []
    for target, outcome, root_outcome in zip(
        tree.targets, tree.nodes[node_id].outcomes, tree.root.outcomes, strict=True
    ):
        divergence = outcome.compute_divergence(root_outcome, target)
        if divergence and divergence.nats_per_row >= _MIN_DIVERGENCE_NATS:
            candidates.append((target.name in path_columns, -divergence.nats_per_row, divergence.text))
    texts = [text for *_, text in sorted(candidates)]
    return texts[:_MAX_DISTINGUISHING_FEATURES] or ["no distinguishing features"]
