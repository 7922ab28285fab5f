"""The outcome of each column at each node, from the non-missing values of the node's training rows."""

from dataclasses import replace

import numpy as np

from mdltree.data.discretization import infer_resolution
from mdltree.data.table import MISSING
from mdltree.imputation.dataset import UnsupervisedDataset
from mdltree.imputation.imputed_values import TAIL_PROBABILITY
from mdltree.model.outcomes import ClassOutcome, NumericOutcome, Outcome
from mdltree.model.paths import iter_node_rows
from mdltree.model.tree import ROOT, Tree
from mdltree.model.validation import get_resolution_key

PARENT_PRIOR_WEIGHT = 1.0  # In rows: how strongly a node's outcome is shrunk toward its parent's.


def fit_node_outcomes(tree: Tree, dataset: UnsupervisedDataset) -> Tree:
    """Return `tree` with the dataset's columns as its targets, and their outcomes at every node."""
    weights = dataset.weights
    targets = dataset.table.select_columns(column.name for column in dataset.modeled_columns)
    rows_by_node = {node_id: rows for node_id, _, rows in iter_node_rows(tree, dataset.table)}
    nodes = dict(tree.nodes)
    for node_id, node in tree.nodes.items():
        rows = rows_by_node.get(node_id, np.zeros(0, int))
        row_weights = weights.integers[rows]
        outcomes: list[Outcome] = []
        for index, (column, values) in enumerate(targets.iter_columns()):
            parent = None if node_id == ROOT else nodes[tree.parents[node_id]].outcomes[index]
            if column.is_categorical:
                counts = np.bincount(values[rows] - MISSING, row_weights, len(column.levels) + 1)[1:]
                outcomes.append(_fit_class_outcome(counts * weights.scale, parent))
            else:
                outcomes.append(_fit_numeric_outcome(values[rows], row_weights, weights.scale, parent))
        nodes[node_id] = node._replace(outcomes=tuple(outcomes))

    parameters = dict(tree.parameters)
    for column, values in targets.iter_columns():
        if not column.is_categorical and (
            resolution := infer_resolution(column.kind, values, column.is_clock)
        ):
            parameters[get_resolution_key(column)] = resolution
    return replace(tree, targets=dataset.modeled_columns, nodes=nodes, parameters=parameters)


def _fit_class_outcome(counts: np.ndarray, parent: Outcome | None) -> ClassOutcome:
    prior = 1 / len(counts) if parent is None else np.array(parent.probabilities)
    probabilities = (counts + PARENT_PRIOR_WEIGHT * prior) / (counts.sum() + PARENT_PRIOR_WEIGHT)
    decision = np.where(counts == counts.max(), probabilities, 0).argmax()  # The prior only breaks ties.
    return ClassOutcome(tuple(counts.tolist()), tuple(probabilities.tolist()), int(decision))


def _fit_numeric_outcome(
    values: np.ndarray, integer_weights: np.ndarray, weight_scale: float, parent: Outcome | None
) -> Outcome:
    """A node with no finite value inherits the outcome of its `parent`."""
    finite_mask = np.isfinite(values)
    if parent is not None and not finite_mask.any():
        return parent
    # Summing by distinct value makes the result independent of row order.
    distinct_values, inverse = np.unique(values[finite_mask].astype(np.float64), return_inverse=True)
    value_weights = np.bincount(inverse, integer_weights[finite_mask])
    fractions = value_weights / value_weights.sum()
    min_value, max_value = distinct_values[0], distinct_values[-1]
    mean = float(min(max(fractions @ distinct_values, min_value), max_value))

    magnitude = max(-min_value, max_value) or 1.0  # Scaling by this prevents overflow in the squares.
    scaled_variance = fractions @ (distinct_values / magnitude - mean / magnitude) ** 2
    deviation = float(magnitude * np.sqrt(scaled_variance))
    if isinstance(parent, NumericOutcome):  # A small sample underestimates the standard deviation.
        parent_fraction = PARENT_PRIOR_WEIGHT / (value_weights.sum() * weight_scale + PARENT_PRIOR_WEIGHT)
        deviation = float(np.hypot(deviation, parent.deviation * parent_fraction))

    quantile_indices = np.searchsorted(fractions.cumsum(), [TAIL_PROBABILITY, 1 - TAIL_PROBABILITY])
    lower_bound, upper_bound = distinct_values[quantile_indices].tolist()
    return NumericOutcome(mean, min(lower_bound, mean), max(upper_bound, mean), deviation)
