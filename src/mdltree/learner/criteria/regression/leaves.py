"""Each node's prediction and prediction interval. The predictions of the training rows total the target."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from math import hypot, sqrt
from statistics import median

import numpy as np

from mdltree.data.dataset import Dataset
from mdltree.learner.criteria.regression.summaries import Interval, Summary, summarize_leaves
from mdltree.learner.criteria.regression.target_encoder import TargetEncoder
from mdltree.model.nodes import Node
from mdltree.model.outcomes import NumericOutcome
from mdltree.model.tree import ROOT, Tree

TAIL_PROBABILITY = 0.05  # On each side of a prediction interval.
NORMAL_QUANTILE = 1.6449
WIDENING_ROWS = 2.5  # A small leaf's normal quantile grows by this divided by its rows, as Student's t does.
# Selection bias (see `_compute_selection_bias`) adds to that quantile, and decreases the logarithm of a large
# leaf's tail probability. The factors were calibrated on held-out rows.
QUANTILE_PER_BIAS, LOG_PROBABILITY_PER_BIAS = 8.0, 15.0
NEAR_TIE_BITS = 4.0  # A split this much better than its runner-up has half the bias of a tie.

SHRINKAGE_STANDARD_ERRORS = 2.0  # A mean at this distance from its parent's value moves halfway to it.
PARENT_ROWS = 2.0  # The weight of the parent's standard deviation in a node's estimate.
# Relative to the median leaf. A larger deviation of the parent reflects the difference between its children.
MAX_PARENT_DEVIATION = 3.0
# Fewer outliers than this cannot show that they occur in all leaves alike, so each stays in its own leaf.
MIN_POOLED_OUTLIERS = 4.5
# The search prefers thresholds that cluster outliers, which multiplies their chance variation between leaves.
CHANCE_SCATTER_FACTOR = 2.0


def fit_leaf_values(tree: Tree, dataset: Dataset, encoder: TargetEncoder) -> Tree:
    """Replace the preliminary outcomes of `tree` with its final ones."""
    nodes = dict(tree.nodes)
    for node_id, node in tree.nodes.items():
        # A split that isolates tail rows may have had priority, so its runner-up gap is meaningless.
        if node.split and any(tree.nodes[child].outcome != node.outcome for child in node.split.children):
            nodes[node_id] = node._replace(runner_up=None)
    biases = _compute_selection_bias(nodes)
    probabilities = TAIL_PROBABILITY * np.exp(-LOG_PROBABILITY_PER_BIAS * biases)
    leaves, intervals = summarize_leaves(tree, dataset, encoder, probabilities)

    capped = _merge_upwards(tree, {leaf: summary.capped for leaf, summary in leaves.items()})
    median_deviation = median(capped[leaf].deviation for leaf in leaves)
    errors, centers = {}, {ROOT: capped[ROOT].mean}
    for node_id in nodes:
        parent = tree.parents.get(node_id, ROOT)
        errors[node_id] = _compute_standard_error(capped[node_id], capped[parent], median_deviation)
        centers[node_id] = _shrink_mean(capped[node_id], errors[node_id], centers[parent])

    shifts = np.array([centers[leaf] - capped[leaf].mean for leaf in leaves])
    shifts = _balance_shifts(shifts, np.array([capped[leaf].n_rows for leaf in leaves]))
    shifts += _compute_pooling_shifts([summary.excess for summary in leaves.values()])
    actual = _merge_upwards(tree, {leaf: summary.values for leaf, summary in leaves.items()})
    shifted = {
        leaf: actual[leaf]._replace(mean=actual[leaf].mean + shift)
        for leaf, shift in zip(leaves, shifts.tolist(), strict=True)
    }
    predicted = _merge_upwards(tree, shifted)

    for node_id, node in nodes.items():
        summary, value = actual[node_id], predicted[node_id].mean
        if node_id in intervals:
            low, high = intervals[node_id]
        else:
            bounds = summary if node.split else actual[ROOT]
            low, high = _compute_normal_interval(
                centers[node_id], errors[node_id], float(biases[node_id]), summary.n_rows, bounds
            )
        deviation = hypot(summary.deviation, value - summary.mean)
        outcome = NumericOutcome(value, min(low, value), max(high, value), deviation)
        nodes[node_id] = node._replace(outcomes=(outcome,))
    return replace(tree, nodes=nodes)


def _merge_upwards(tree: Tree, leaf_summaries: Mapping[int, Summary]) -> dict[int, Summary]:
    """Return the summary of every node."""
    summaries = dict(leaf_summaries)
    for node_id, node in reversed(list(tree.nodes.items())):
        if node.split:
            summaries[node_id] = reduce(
                Summary.merge_with, [summaries[child] for child in node.split.children]
            )
    return summaries


def _compute_selection_bias(nodes: Mapping[int, Node]) -> np.ndarray:
    """Return by node the bits per row with which the splits above it could fit the training rows by chance.

    A split that nearly ties with its runner-up was chosen by noise, so its children's training rows vary
    less than new rows will. On a smooth sum of features, that is true of most splits.
    """
    biases = np.zeros(len(nodes))
    for node_id, node in nodes.items():
        if node.split:
            gap_bits = max(node.split.saved_bits - node.runner_up.saved_bits, 0) if node.runner_up else np.inf
            chance_bits = node.bits.column / (1 + gap_bits / NEAR_TIE_BITS)
            biases[list(node.split.children)] = biases[node_id] + chance_bits / max(node.n_rows, 1)
    return biases


def _compute_standard_error(node: Summary, parent: Summary, median_deviation: float) -> float:
    n_rows = max(node.n_rows, 1)
    inherited = min(parent.deviation, MAX_PARENT_DEVIATION * max(node.deviation, median_deviation))
    return hypot(node.deviation, inherited * sqrt(PARENT_ROWS / n_rows)) / sqrt(n_rows - 1 + PARENT_ROWS)


def _shrink_mean(node: Summary, standard_error: float, parent_value: float) -> float:
    """Move a mean towards a nearby parent value, but not outside the range of the node's values."""
    difference, scale = parent_value - node.mean, SHRINKAGE_STANDARD_ERRORS * standard_error
    value = node.mean + difference * (scale / hypot(scale, difference)) ** 2 if scale else node.mean
    return min(max(value, node.minimum), node.maximum)


def _balance_shifts(shifts: np.ndarray, n_rows: np.ndarray) -> np.ndarray:
    """Scale down the upward or the downward shifts of the leaf means, so that they total zero.

    In a skewed target, high means have the larger standard errors, so shrinkage alone lowers the total.
    """
    weighted = shifts * (n_rows / n_rows.sum())
    upward, downward = weighted.clip(min=0).sum(), -weighted.clip(max=0).sum()
    return shifts * (min(upward, downward) / np.where(shifts > 0, upward or 1, downward or 1))


def _compute_pooling_shifts(excesses: Sequence[Summary]) -> np.ndarray:
    """Move each leaf's mean excess towards that of all leaves, by Bühlmann-Straub credibility.

    The search fits the central values, so a leaf may be too small to estimate its own rate of outliers. The
    excess is shared equally if the leaves differ in it only by chance. The shifts total zero.
    """
    n_rows, means, deviations = np.array([excess[:3] for excess in excesses]).T
    shifts, is_pooled, unit = np.zeros(len(n_rows)), n_rows > 0, deviations.max()
    total, n_leaves = n_rows.sum(), is_pooled.sum()
    if not unit or not 1 < n_leaves < total:
        return shifts
    n_rows, means, deviations = n_rows[is_pooled], means[is_pooled] / unit, deviations[is_pooled] / unit
    # The effective count of outliers, which is about 1 if one value dominates.
    if (n_rows * np.abs(means)).sum() ** 2 < MIN_POOLED_OUTLIERS * (
        n_rows * (means**2 + deviations**2)
    ).sum():
        return shifts
    within_variance = (n_rows * deviations**2).sum() / (total - n_leaves)
    scatter = (n_rows * (means - np.average(means, weights=n_rows)) ** 2).sum()
    scatter = max(scatter - CHANCE_SCATTER_FACTOR * (n_leaves - 1) * within_variance, 0)
    between_variance = scatter / (total - (n_rows**2).sum() / total)
    fractions = within_variance / (within_variance + n_rows * between_variance)
    shifts[is_pooled] = fractions * (np.average(means, weights=n_rows * fractions) - means) * unit
    return shifts


def _compute_normal_interval(
    center: float, standard_error: float, bias: float, n_rows: float, bounds: Summary
) -> Interval:
    n_rows = max(n_rows, 1)
    quantile = NORMAL_QUANTILE + WIDENING_ROWS / (n_rows + 1) + QUANTILE_PER_BIAS * bias
    half_width = standard_error * sqrt(n_rows + 1) * quantile
    return max(center - half_width, bounds.minimum), min(center + half_width, bounds.maximum)
