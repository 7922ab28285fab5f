"""Prove from its printed numbers that a model tree meets the conditions of `model_tree.monotonic`."""

import numpy as np

from mdltree.data.schema import Column
from mdltree.errors import MDLTreeError
from mdltree.model.conditions import Above, AtMost, Condition
from mdltree.model.terms import LinearTerm
from mdltree.model.tree import Tree


def verify_monotonicity(tree: Tree) -> None:
    """Raise MDLTreeError unless every term and split follows the direction of its column."""
    ranges: dict[int, np.ndarray] = {}  # The least and the most that each subtree adds to a score.
    for node_id, node in reversed(list(tree.nodes.items())):
        assert node.model
        ranges[node_id], violations = np.full(2, node.model.intercepts[0]), []
        for term in node.terms:
            column, coefficient = tree.schema[term.column], term.coefficients[0]
            if isinstance(term, LinearTerm):
                factors, signs = [term.evaluate_value(term.low), term.evaluate_value(term.high)], {1}
            else:
                factors, signs = [0, 1], _list_step_signs(term.condition, column)
            ranges[node_id] += np.sort(np.multiply(factors, coefficient))
            violations += [column.name for sign in signs if sign * column.direction * coefficient < 0]
        if split := node.split:
            column, children = tree.schema[split.column], [ranges[child] for child in split.children]
            listed = 1 - (split.otherwise or 0)
            for sign in _list_step_signs(split.conditions[listed], column):
                higher = listed if sign == column.direction else 1 - listed
                if children[higher][0] < children[1 - higher][1]:
                    violations.append(column.name)
            ranges[node_id] += np.min(children), np.max(children)
        if violations:
            raise MDLTreeError(
                f"Node {node_id} of the model tree violates monotonic_cst of {violations[0]!r}. "
                "Remove any forced split on that column, or fit a plain tree."
            )


def _list_step_signs(condition: Condition, column: Column) -> set[int]:
    """Return the signs of the changes of `condition` as a column with a direction increases."""
    if not column.direction:
        return set()
    if isinstance(condition, AtMost | Above):
        return {1 if isinstance(condition, Above) else -1}
    return set(np.diff([int(condition.contains(level)) for level in column.levels]).tolist()) - {0}
