"""The outcomes that describe each node's training rows, and the prediction intervals of regression."""

from math import sqrt

import numpy as np

from mdltree.model.outcomes import ClassOutcome, NumericOutcome, Outcome
from mdltree.model_tree.design import Design
from mdltree.model_tree.refitting import NodeSums, get_row_leaves
from mdltree.model_tree.sample import Sample

QUANTILES = (0.05, 0.95)
PRIOR_ROWS = 12.0  # The weight of all residuals in a leaf's estimate of their magnitude.
MIN_ROWS_FOR_QUANTILES = 300  # Smaller leaves share the shape of the residuals' distribution.
DEGREES_PER_COEFFICIENT = 2.5  # Selecting a term overfits more than fitting its coefficient does.


def sum_subtrees(design: Design, leaf_sums: np.ndarray) -> np.ndarray:
    return np.array(
        [leaf_sums[node:end].sum(axis=0) for node, end in enumerate(design.nodes["end"].tolist())]
    )


def build_outcomes(sample: Sample, design: Design, sums: NodeSums, excess: float) -> list[Outcome]:
    """`excess` is the part of a regression target's mean that `sums` omits."""
    counts, scale = sum_subtrees(design, sums.class_weights), sample.encoder.target_scale
    sources = _find_nonempty_nodes(design, counts.any(axis=1))
    if not scale:
        probabilities = counts[sources] / counts[sources].sum(axis=1, keepdims=True)
        items = zip(
            counts.tolist(), probabilities.tolist(), probabilities.argmax(axis=1).tolist(), strict=True
        )
        return [ClassOutcome(tuple(row), tuple(rates), decision) for row, rates, decision in items]
    means = sum_subtrees(design, sums.targets)[sources] / counts[sources, 0]
    variances = np.maximum(
        sum_subtrees(design, sums.squared_targets)[sources] / counts[sources, 0] - means**2, 0
    )
    outcomes: list[Outcome] = []
    sampled_nodes = design.nodes[_find_nonempty_nodes(design, design.nodes["stop"] > design.nodes["start"])]
    for mean, variance, (start, stop, *_) in zip(means, variances, sampled_nodes.tolist(), strict=True):
        rows = design.order[start:stop]
        low, high = _compute_quantiles(sample.targets[rows], sample.weights[rows])
        value, low, high = (np.array([mean, low, high]) * scale.deviation + scale.mean).tolist()
        value += excess
        outcomes.append(
            NumericOutcome(value, min(low, value), max(high, value), sqrt(variance) * scale.deviation)
        )
    return outcomes


def _find_nonempty_nodes(design: Design, has_rows: np.ndarray) -> np.ndarray:
    """Return each node, or for a given node without rows its nearest ancestor that has some."""
    sources = np.arange(len(has_rows))
    for node in np.flatnonzero(~has_rows).tolist():
        sources[node] = sources[design.nodes["parent"][node]]
    return sources


def compute_residual_intervals(
    design: Design, residuals: np.ndarray, weights: np.ndarray, n_coefficients: int, total_weight: float
) -> np.ndarray:
    """Return the 90% interval of a new row's residual in each leaf. The arrays are in the design's order."""
    leaves, n_nodes, magnitudes = get_row_leaves(design), len(design.nodes), np.abs(residuals)
    leaf_weights, prior = np.bincount(leaves, weights, n_nodes), np.average(magnitudes, weights=weights)
    scales = (np.bincount(leaves, weights * magnitudes, n_nodes) + PRIOR_ROWS * prior) / (
        leaf_weights + PRIOR_ROWS
    )
    intervals = np.outer(scales, _compute_quantiles(residuals / np.maximum(scales[leaves], 1e-300), weights))
    for leaf in np.flatnonzero(leaf_weights >= MIN_ROWS_FOR_QUANTILES):
        rows = slice(design.nodes["start"][leaf], design.nodes["stop"][leaf])
        intervals[leaf] = _compute_quantiles(residuals[rows], weights[rows])
    # New rows have larger residuals than training rows, as in Akaike's final prediction error.
    fraction = min(DEGREES_PER_COEFFICIENT * n_coefficients / total_weight, 0.6)
    return intervals * sqrt((1 + fraction) / (1 - fraction))


def _compute_quantiles(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.quantile(values, QUANTILES, weights=weights, method="inverted_cdf")
