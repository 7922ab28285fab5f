"""Cost-sensitive prediction. Costs change a node's predicted class, not its counts or probabilities."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from mdltree.errors import MDLTreeError
from mdltree.model.outcomes import ClassOutcome
from mdltree.model.tree import ROOT, Task, Tree


def apply_costs(tree: Tree, costs: Any = None, class_weight: Any = None) -> Tree:
    """Return the tree in which each node predicts the class with the minimum expected cost.

    `costs` is a matrix indexed by true class and predicted class, in the order of `tree.classes`, or a
    dict by (true, predicted) in which unlisted errors cost 1. `class_weight` is a dict by class or
    "balanced", and multiplies the costs of each true class.
    """
    if costs is None and class_weight is None:
        return tree
    if tree.task is not Task.CLASSIFICATION:
        raise MDLTreeError(f"costs and class_weight need a classification tree; the task is {tree.task}.")
    matrix = build_cost_matrix(
        tree.target.category_indices, np.array(tree.get_class_counts(ROOT)), costs, class_weight
    )
    outcomes = {
        node_id: node.outcome
        for node_id, node in tree.nodes.items()
        if isinstance(node.outcome, ClassOutcome)
    }
    for node_id, outcome in outcomes.items():
        expected_costs = np.array(outcome.probabilities) @ matrix
        # A tie keeps the parent's decision, which has already been updated.
        decision = outcome.decision if node_id == ROOT else outcomes[tree.parents[node_id]].decision
        if not np.isclose(expected_costs[decision], expected_costs.min(), rtol=1e-12, atol=0):
            decision = int(expected_costs.argmin())
        outcomes[node_id] = outcome._replace(decision=decision)
    nodes = {node_id: node._replace(outcomes=(outcomes[node_id],)) for node_id, node in tree.nodes.items()}
    return replace(tree, nodes=nodes, costs=tuple(map(tuple, matrix.tolist())))


def build_cost_matrix(
    indices: Mapping[Any, int], counts: np.ndarray, costs: Any, class_weight: Any
) -> np.ndarray:
    """Combine `costs` and `class_weight`. `indices` maps each label to its index in the class `counts`."""
    n_classes = len(counts)
    matrix = 1 - np.eye(n_classes)
    if isinstance(costs, Mapping):
        for key, cost in costs.items():
            if not isinstance(key, tuple) or len(key) != 2:
                raise MDLTreeError(
                    f"A key of costs must be a pair (true class, predicted class); got {key!r}."
                )
            matrix[_get_class_index(indices, key[0]), _get_class_index(indices, key[1])] = _convert_to_floats(
                cost
            )
    elif costs is not None:
        matrix = _convert_to_floats(costs)
        if matrix.shape != (n_classes, n_classes):
            raise MDLTreeError(
                f"The cost matrix needs a row and a column for each of the {n_classes} classes; "
                f"got shape {matrix.shape}."
            )
    matrix = matrix * _build_class_weights(indices, counts, class_weight)[:, None]
    if not np.isfinite(matrix).all():
        raise MDLTreeError("costs and class_weight must be finite numbers.")
    return matrix


def _build_class_weights(indices: Mapping[Any, int], counts: np.ndarray, class_weight: Any) -> np.ndarray:
    weights = np.ones(len(counts))
    if isinstance(class_weight, Mapping):
        # As in scikit-learn, an absent class is ignored if every class has a weight: a fold may lack a
        # rare class. Otherwise its label is probably misspelled.
        is_complete = len({indices[label] for label in class_weight if label in indices}) == len(counts)
        for label, weight in class_weight.items():
            if label in indices or not is_complete:
                weights[_get_class_index(indices, label)] = _convert_to_floats(weight)
    elif isinstance(class_weight, str) and class_weight == "balanced":
        np.divide(counts.sum(), np.count_nonzero(counts) * counts, out=weights, where=counts > 0)
    elif class_weight is not None:
        raise MDLTreeError(f'class_weight must be a dict or "balanced"; got {class_weight!r}.')
    if (weights < 0).any():
        raise MDLTreeError(f"class_weight cannot be negative; got {class_weight!r}.")
    return weights


def _convert_to_floats(values: Any) -> np.ndarray:
    try:
        return np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise MDLTreeError(f"costs and class_weight must be numbers; got {values!r}.") from error


def _get_class_index(indices: Mapping[Any, int], label: Any) -> int:
    if label not in indices:
        classes = {index: name for name, index in indices.items()}  # Without the aliases, which come first.
        listed = ", ".join(str(name) for _, name in sorted(classes.items()))
        raise MDLTreeError(f"{label!r} is not a class. The classes are {listed}.")
    return indices[label]
