"""Trees that were fitted on an effective sample size, because their rows were not independent."""

from dataclasses import replace

from mdltree.model.base_tree import BaseTree
from mdltree.model.outcomes import ClassOutcome, Outcome


def get_design_effect(tree: BaseTree) -> float:
    """Return the number of training rows per independent observation."""
    value = tree.parameters.get("design_effect")
    return float(value) if isinstance(value, int | float) and value > 1 else 1.0


def restore_row_counts[T: BaseTree](tree: T, design_effect: float, are_integers: bool) -> T:
    """Convert the effective counts of `tree` to training rows, and record `design_effect`."""
    if design_effect == 1:
        return tree

    def restore_count(count: float) -> float:
        return round(count * design_effect) if are_integers else count * design_effect

    def restore_outcome(outcome: Outcome) -> Outcome:
        if not isinstance(outcome, ClassOutcome):
            return outcome
        return outcome._replace(counts=tuple(map(restore_count, outcome.counts)), design_effect=design_effect)

    nodes = {
        node_id: node._replace(
            n_rows=restore_count(node.n_rows), outcomes=tuple(map(restore_outcome, node.outcomes))
        )
        for node_id, node in tree.nodes.items()
    }
    return replace(tree, nodes=nodes, parameters={**tree.parameters, "design_effect": design_effect})
