"""Compute the posterior distribution of each missing value over the classes of its column.

A class is a category, or a bin of a numeric column. The column's own tree gives a prediction. Every other
tree that splits on the column gives a likelihood: a branch is more likely if it predicts the value that the
row has in that tree's target. The posterior is the prediction times the tempered likelihoods.
"""

import math
from typing import NamedTuple

import numpy as np

from mdltree.runtime.jit import entry_jit, internal_jit

NO_INDEX = -1
ITERATION_COUNT = 3  # For a row with several missing values, whose posteriors depend on each other.
TEMPERING_EXPONENT = 0.6  # The trees are correlated, so each counts for less than an independent observation.
LIKELIHOOD_SMOOTHING = 0.1  # Added to each likelihood ratio, so that no single tree can exclude a class.
MIN_PATH_PROBABILITY = 1e-3  # Traversal does not branch again below this probability.
MIN_SUPPORT_NATS = 0.1  # For a column to be reported as the supporting feature.

NODE_DTYPE = np.dtype(
    [
        ("column", np.int64),  # The split's column, or NO_INDEX at a leaf.
        ("right_child", np.int64),  # The left child is the next node.
        ("threshold", np.float64),  # NaN for a categorical split.
        ("soft_margin", np.float64),  # A value within this distance of the threshold takes both branches.
        ("mask_offset", np.int64),  # Into `Ensemble.branch_masks`.
        ("probability_offset", np.int64),  # Into `Ensemble.node_probabilities`.
    ],
    align=True,
)
VISIT_DTYPE = np.dtype(
    [
        ("node", np.int64),
        ("left_visit", np.int64),  # NO_INDEX if traversal ends here. The right child's visit is the next.
        ("path_probability", np.float64),  # The probability that the row reaches the node.
        ("left_probability", np.float64),  # Conditional on reaching the node.
        ("posterior_mass", np.float64),  # Of the split column's classes that reach the node; 0 if observed.
        ("likelihood", np.float64),  # Of the row's observed target value, under the node's subtree.
    ],
    align=True,
)


class Ensemble(NamedTuple):
    """The trees of all the columns, as flat arrays."""

    class_offsets: np.ndarray  # Column c has the classes from class_offsets[c] to class_offsets[c + 1].
    priors: np.ndarray  # By class.
    roots: np.ndarray  # By column: the index of its tree's root in `nodes`.
    nodes: np.ndarray  # NODE_DTYPE, depth first.
    branch_masks: np.ndarray  # For each child node: which classes of its parent's split column reach it.
    node_probabilities: np.ndarray  # For each node: the probability of each class of its tree's target.


class Workspace(NamedTuple):
    """Scratch buffers for one row."""

    visits: np.ndarray  # VISIT_DTYPE: the traversal of the current tree.
    predictions: np.ndarray  # By class: its probability under its own column's tree.
    likelihood_deltas: np.ndarray  # By class: how much it changes the likelihood under the current tree.
    log_likelihoods: np.ndarray  # By class: the sum over trees of its log likelihood ratio.
    has_deltas: np.ndarray  # By column: whether the current tree wrote to its `likelihood_deltas`.
    max_support: np.ndarray  # By column: the support, in nats, of its best supporting feature so far.

    @classmethod
    def from_ensemble(cls, ensemble: Ensemble) -> Workspace:
        class_count, column_count = len(ensemble.priors), len(ensemble.roots)
        return cls(
            visits=np.empty(len(ensemble.nodes), VISIT_DTYPE),
            predictions=np.empty(class_count),
            likelihood_deltas=np.empty(class_count),
            log_likelihoods=np.empty(class_count),
            has_deltas=np.empty(column_count, bool),
            max_support=np.empty(column_count),
        )


@entry_jit
def compute_posteriors(
    ensemble: Ensemble,
    values: np.ndarray,
    codes: np.ndarray,
    workspace: Workspace,
    posteriors: np.ndarray,
    supporting_features: np.ndarray,
) -> None:
    """Write `posteriors`, by row and class, and `supporting_features`, by row and column.

    `values` and their class `codes` are indexed by row and column. A negative code is an unknown value.
    """
    column_count = codes.shape[1]
    for row in range(len(codes)):
        posterior = posteriors[row]
        for class_index in range(len(posterior)):
            posterior[class_index] = ensemble.priors[class_index]
        unknown_count = 0
        for column in range(column_count):
            unknown_count += codes[row, column] < 0

        # Support is measured against the previous posterior, so even one unknown value needs two iterations.
        for _ in range(ITERATION_COUNT if unknown_count > 1 else 2):
            _reset_workspace(workspace, supporting_features[row])
            for column in range(column_count):
                root = ensemble.roots[column]
                visit_count = _traverse_tree(
                    ensemble, root, values[row], codes[row], posterior, workspace.visits
                )
                if codes[row, column] < 0:
                    _accumulate_predictions(ensemble, column, visit_count, workspace)
                elif visit_count > 1:
                    _compute_likelihood_deltas(ensemble, codes[row, column], visit_count, workspace)
                    _accumulate_log_likelihoods(
                        ensemble, column, posterior, workspace, supporting_features[row]
                    )
            for column in range(column_count):
                if codes[row, column] < 0:
                    start, stop = ensemble.class_offsets[column], ensemble.class_offsets[column + 1]
                    _update_posterior(start, stop, workspace, posterior)


@internal_jit
def _reset_workspace(workspace: Workspace, supporting_features: np.ndarray) -> None:
    for class_index in range(len(workspace.predictions)):
        workspace.predictions[class_index] = 0.0
        workspace.likelihood_deltas[class_index] = 0.0
        workspace.log_likelihoods[class_index] = 0.0
    for column in range(len(supporting_features)):
        supporting_features[column] = NO_INDEX
        workspace.max_support[column] = MIN_SUPPORT_NATS
        workspace.has_deltas[column] = False


@internal_jit
def _traverse_tree(
    ensemble: Ensemble,
    root: int,
    values: np.ndarray,
    codes: np.ndarray,
    posterior: np.ndarray,
    visits: np.ndarray,
) -> int:
    """Write a visit for each node where the row ends or takes both branches. Return the visit count."""
    nodes, masks = ensemble.nodes, ensemble.branch_masks
    visits[0]["node"] = root
    visits[0]["path_probability"] = 1.0
    visit_count = 1
    visit_index = 0
    while visit_index < visit_count:
        visit = visits[visit_index]
        visit["left_visit"] = NO_INDEX
        while nodes[visit["node"]]["column"] != NO_INDEX:
            node = nodes[visit["node"]]
            column, left_child, right_child = node["column"], visit["node"] + 1, node["right_child"]
            visit["posterior_mass"] = 0.0
            if codes[column] < 0:
                # The tiny initial masses give each branch a probability of 1/2 if no class reaches the node.
                left_mass, total_mass = 1e-100, 2e-100
                start = ensemble.class_offsets[column]
                for code in range(ensemble.class_offsets[column + 1] - start):
                    goes_left = masks[nodes[left_child]["mask_offset"] + code]
                    goes_right = masks[nodes[right_child]["mask_offset"] + code]
                    left_mass += posterior[start + code] * goes_left
                    total_mass += posterior[start + code] * (goes_left | goes_right)
                visit["posterior_mass"] = total_mass
                left_probability = left_mass / total_mass
            elif math.isnan(node["threshold"]):
                left_probability = 1.0 * masks[nodes[left_child]["mask_offset"] + codes[column]]
            elif abs(values[column] - node["threshold"]) < node["soft_margin"]:
                left_probability = 0.5 + (node["threshold"] - values[column]) / node["soft_margin"] / 2
            else:
                left_probability = 1.0 * (values[column] <= node["threshold"])

            if visit["posterior_mass"] == 0 and (left_probability == 0 or left_probability == 1):
                visit["node"] = left_child if left_probability == 1 else right_child
                continue
            if visit["path_probability"] > MIN_PATH_PROBABILITY:
                visit["left_visit"] = visit_count
                visit["left_probability"] = left_probability
                left_visit, right_visit = visits[visit_count], visits[visit_count + 1]
                left_visit["node"] = left_child
                left_visit["path_probability"] = visit["path_probability"] * left_probability
                right_visit["node"] = right_child
                right_visit["path_probability"] = visit["path_probability"] * (1 - left_probability)
                visit_count += 2
            break
        visit_index += 1
    return visit_count


@internal_jit
def _accumulate_predictions(ensemble: Ensemble, column: int, visit_count: int, workspace: Workspace) -> None:
    """Average the class probabilities of the nodes where the row ends in the tree of `column`."""
    start = ensemble.class_offsets[column]
    for visit_index in range(visit_count):
        visit = workspace.visits[visit_index]
        if visit["left_visit"] == NO_INDEX:
            offset = ensemble.nodes[visit["node"]]["probability_offset"]
            for code in range(ensemble.class_offsets[column + 1] - start):
                probability = ensemble.node_probabilities[offset + code]
                workspace.predictions[start + code] += visit["path_probability"] * probability


@internal_jit
def _compute_likelihood_deltas(
    ensemble: Ensemble, observed_code: int, visit_count: int, workspace: Workspace
) -> None:
    """Compute how much each class of each unknown value would change the likelihood of `observed_code`."""
    nodes, visits = ensemble.nodes, workspace.visits
    for visit_index in range(visit_count - 1, -1, -1):
        visit = visits[visit_index]
        node = nodes[visit["node"]]
        if visit["left_visit"] == NO_INDEX:
            visit["likelihood"] = ensemble.node_probabilities[node["probability_offset"] + observed_code]
            continue
        left_likelihood = visits[visit["left_visit"]]["likelihood"]
        right_likelihood = visits[visit["left_visit"] + 1]["likelihood"]
        left_probability = visit["left_probability"]
        visit["likelihood"] = left_probability * left_likelihood + (1 - left_probability) * right_likelihood
        if visit["posterior_mass"] > 0:
            column = node["column"]
            start = ensemble.class_offsets[column]
            workspace.has_deltas[column] = True
            for is_right in range(2):
                mask_offset = nodes[node["right_child"] if is_right else visit["node"] + 1]["mask_offset"]
                difference = (right_likelihood if is_right else left_likelihood) - visit["likelihood"]
                delta = difference * visit["path_probability"] / visit["posterior_mass"]
                for code in range(ensemble.class_offsets[column + 1] - start):
                    workspace.likelihood_deltas[start + code] += (
                        delta * ensemble.branch_masks[mask_offset + code]
                    )


@internal_jit
def _accumulate_log_likelihoods(
    ensemble: Ensemble,
    observed_column: int,
    posterior: np.ndarray,
    workspace: Workspace,
    supporting_features: np.ndarray,
) -> None:
    """Convert the likelihood deltas from the tree of `observed_column` to log ratios, and clear them."""
    for column in range(len(supporting_features)):
        if not workspace.has_deltas[column]:
            continue
        workspace.has_deltas[column] = False
        support = 0.0
        for class_index in range(ensemble.class_offsets[column], ensemble.class_offsets[column + 1]):
            ratio = 1 + workspace.likelihood_deltas[class_index] / workspace.visits[0]["likelihood"]
            log_ratio = math.log(LIKELIHOOD_SMOOTHING + max(ratio, 0.0))
            workspace.log_likelihoods[class_index] += log_ratio
            workspace.likelihood_deltas[class_index] = 0.0
            support += log_ratio * (posterior[class_index] - ensemble.priors[class_index])
        if support > workspace.max_support[column]:
            workspace.max_support[column] = support
            supporting_features[column] = observed_column


@internal_jit
def _update_posterior(start: int, stop: int, workspace: Workspace, posterior: np.ndarray) -> None:
    """Set `posterior[start:stop]` to the normalized product of the prediction and the tempered likelihood."""
    max_log_likelihood = -np.inf
    for class_index in range(start, stop):
        max_log_likelihood = max(max_log_likelihood, workspace.log_likelihoods[class_index])
    total = 0.0
    for class_index in range(start, stop):
        log_ratio = workspace.log_likelihoods[class_index] - max_log_likelihood
        posterior[class_index] = workspace.predictions[class_index] * math.exp(TEMPERING_EXPONENT * log_ratio)
        total += posterior[class_index]
    for class_index in range(start, stop):
        posterior[class_index] /= total
