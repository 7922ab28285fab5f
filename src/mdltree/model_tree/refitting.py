"""Passes over every row: they refit the coefficients of a model that a sample chose, and summarize its nodes.

Each addend is first rounded to an integer. The sums are below 2**53, so they are exact in any order.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import inf
from typing import NamedTuple

import numpy as np

from mdltree.data.dataset import Dataset, Partition
from mdltree.model_tree.design import Design, build_design, compute_scores
from mdltree.model_tree.fit import Fit, fit_model
from mdltree.model_tree.likelihood import RowState, build_row_state, compute_row_nats, update_derivatives
from mdltree.model_tree.sample import Encoder, Sample
from mdltree.model_tree.terms import Model

FINAL_SWEEPS, FINAL_TOLERANCE_NATS = 20, 0.002
N_GRADIENT_PASSES = 2
BATCH_CELLS = 1_000_000
TOTAL_WEIGHT_UNITS = 2.0**38  # The remaining 15 bits are for the mean magnitude of the addends.


class NodeSums(NamedTuple):
    """Sums over the rows of each leaf, weighted as evidence. They are 0 for internal nodes."""

    class_weights: np.ndarray  # Nodes by classes. Regression has one class.
    data_nats: np.ndarray
    baseline_nats: np.ndarray  # Under the constant model.
    targets: np.ndarray  # Standardized, as are the next two.
    squared_targets: np.ndarray
    residuals: np.ndarray
    missing_counts: np.ndarray  # By feature, not weighted.


def refit_coefficients(dataset: Dataset, sample: Sample, model: Model) -> Fit:
    """Return the optimal coefficients for all rows. Regression uses squared error, to estimate the mean.

    Each pass corrects the sample's objective by a linear term, which gives it the gradient of all rows.
    """
    expanded = replace(sample, weights=sample.weights / sample.sampling_rates[sample.classes])
    refit = partial(
        fit_model,
        expanded,
        tail_start=inf,
        max_sweeps=FINAL_SWEEPS,
        tolerance_nats=FINAL_TOLERANCE_NATS,
    )
    fit, unit = refit(model), _compute_unit(sample)
    # A given node may have no sampled row, and so no curvature that would limit a correction.
    has_rows = (fit.design.nodes["stop"] > fit.design.nodes["start"])[model.terms["node"], None]
    dataset.executor.stage = "Fitting coefficients"
    for _ in range(0 if sample.sampling_rates.min() == 1 else N_GRADIENT_PASSES):
        gradient_unit = unit / fit.model.noise_scale
        sum_batch = partial(_sum_gradients, fit.model.is_active, gradient_unit)
        gradients = _sum_batches(dataset, sample.encoder, fit.model, fit.state.likelihood, sum_batch)[0]
        sample_gradients = _sum_gradients(fit.model.is_active, gradient_unit, fit.design, fit.state)[0]
        fit = refit(fit.model, corrections=(gradients - sample_gradients) * gradient_unit * has_rows)
    return fit


def summarize_nodes(
    dataset: Dataset, sample: Sample, model: Model, likelihood: np.ndarray, constant: Fit
) -> NodeSums:
    dataset.executor.stage = "Summarizing nodes"
    unit, intercepts = _compute_unit(sample), constant.model.coefficients[0]
    sum_batch = partial(
        _sum_node_statistics, sample.encoder.n_classes, intercepts, constant.state.likelihood, unit
    )
    class_weights, sums, missing_counts = _sum_batches(dataset, sample.encoder, model, likelihood, sum_batch)
    return NodeSums._make([class_weights * dataset.weight_scale, *(sums * unit), missing_counts])


def _compute_unit(sample: Sample) -> float:
    return 2.0 ** np.ceil(np.log2(sample.class_weights.sum() / TOTAL_WEIGHT_UNITS))


type _BatchSummer = Callable[[Design, RowState, Partition, np.ndarray], list[np.ndarray]]


def _sum_batches(
    dataset: Dataset, encoder: Encoder, model: Model, likelihood: np.ndarray, sum_batch: _BatchSummer
) -> list[np.ndarray]:
    sum_partition = partial(_sum_partition, encoder, model, likelihood, sum_batch)
    return dataset.split_for_threads().map_reduce(sum_partition, _add_sums)


def _add_sums(left: list[np.ndarray], right: list[np.ndarray]) -> list[np.ndarray]:
    return list(map(np.add, left, right))


def _sum_partition(
    encoder: Encoder, model: Model, likelihood: np.ndarray, sum_batch: _BatchSummer, partition: Partition
) -> list[np.ndarray]:
    totals: list[np.ndarray] = []
    batch_rows = 1 + BATCH_CELLS // (len(partition.features.columns) + 4 * model.coefficients.shape[1])
    for start in range(0, max(partition.features.n_rows, 1), batch_rows):
        batch = partition.take_rows(slice(start, start + batch_rows), drop_unused=False)
        values = encoder.convert_features(batch.features)
        design = build_design(model, values)
        targets = encoder.convert_targets(batch.targets)[design.order]
        weights = batch.weights.integers[design.order] * batch.weights.scale
        state = build_row_state(likelihood, targets, weights, compute_scores(design, model.coefficients))
        sums = sum_batch(design, state, batch, values)
        totals = _add_sums(totals, sums) if totals else sums
    return totals


def _sum_gradients(
    is_active: np.ndarray, unit: float, design: Design, state: RowState, *_: object
) -> list[np.ndarray]:
    sums, nodes = np.zeros(is_active.shape), design.nodes[design.terms["node"]].tolist()
    for score in range(is_active.shape[1]):
        update_derivatives(state, score)
        gradients = state.gradients[score] / unit
        for index in np.flatnonzero(is_active[:, score]).tolist():
            start, stop = nodes[index][:2]
            products = design.columns[design.offsets[index] :][: stop - start] * gradients[start:stop]
            sums[index, score] = np.rint(products, out=products).sum()
    return [sums]


def _sum_node_statistics(
    n_classes: int,
    intercepts: np.ndarray,
    constant_likelihood: np.ndarray,
    unit: float,
    design: Design,
    state: RowState,
    batch: Partition,
    values: np.ndarray,
) -> list[np.ndarray]:
    leaves, targets, n_nodes = get_row_leaves(design), state.targets, len(design.nodes)
    class_weights = np.zeros((n_nodes, max(n_classes, 1)), np.int64)
    classes = batch.targets.arrays[0][design.order] if n_classes else np.zeros_like(leaves)
    np.add.at(class_weights, (leaves, classes), batch.weights.integers[design.order])
    constant_scores = intercepts[:, None].repeat(len(targets), axis=1)
    baseline_nats = compute_row_nats(
        build_row_state(constant_likelihood, targets, state.weights, constant_scores)
    )
    addends = compute_row_nats(state), baseline_nats, targets, targets**2, targets - state.scores[0]
    sums = [np.bincount(leaves, np.rint(addend * state.weights / unit), n_nodes) for addend in addends]
    return [class_weights, np.array(sums), np.isnan(values).sum(axis=1)]


def get_row_leaves(design: Design) -> np.ndarray:
    """Return the leaf of each row, in the order of the design."""
    nodes = design.nodes
    leaves = np.flatnonzero(nodes["end"] == np.arange(1, len(nodes) + 1))
    return leaves.repeat((nodes["stop"] - nodes["start"])[leaves])
