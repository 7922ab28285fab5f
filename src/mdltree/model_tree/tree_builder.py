"""Convert a fitted model to the nodes of a `Tree`, in the user's column names and units."""

from dataclasses import replace
from math import floor, inf, log, log2, log10
from typing import Any

import numpy as np

from mdltree.data.dataset import Dataset
from mdltree.data.schema import Column, ColumnType, from_microseconds
from mdltree.learner.structs import Record
from mdltree.model.conditions import Above, AtMost, Condition, IsMissing, IsPresent, OneOf
from mdltree.model.nodes import Bits, Node, NodeBits, Split, renumber_depth_first
from mdltree.model.terms import LinearTerm, NodeModel, StepTerm, Term
from mdltree.model_tree.design import compute_scores
from mdltree.model_tree.fit import Fit
from mdltree.model_tree.likelihood import compute_log_normalizer
from mdltree.model_tree.outcomes import build_outcomes, compute_residual_intervals, sum_subtrees
from mdltree.model_tree.outliers import compute_mean_excess
from mdltree.model_tree.refitting import summarize_nodes
from mdltree.model_tree.rounding import (
    choose_time_unit,
    compute_coefficient_bits,
    compute_unit_factors,
    round_coefficients,
)
from mdltree.model_tree.sample import Sample
from mdltree.model_tree.terms import SPLIT, STEP, Model

BITS_PER_NAT = 1 / log(2)
PRECISION_BITS = 5.0  # A prior's precision is sent as one of 32 powers of 2.
NOISE_SCALE_BITS = 4.0  # Its power of 2. The mantissa takes half the logarithm of the row count.
TINY_WEIGHT = 1e-100  # Of a given node without sampled rows.
INTERCEPT_DIGITS = 6  # Of a regression's root intercept, so that the predictions total the target.


def build_nodes(
    dataset: Dataset, sample: Sample, fit: Fit, searched: Fit, constant: Fit
) -> tuple[dict[int, Node], Bits, np.ndarray]:
    """Return the nodes, the description length, and the number of missing values of each feature.

    `fit` has the final coefficients. The fit of the search, and that of the constant model, have the noise
    scales with which targets are sent.
    """
    design, factors = fit.design, compute_unit_factors(sample, fit.model)
    values, decimals = round_coefficients(sample, fit, factors)
    precisions = 2 ** np.rint(np.log2(fit.model.precisions)).clip(-16, 15)
    model = replace(fit.model, coefficients=values / factors[:, None], precisions=precisions)
    sums = summarize_nodes(dataset, sample, model, searched.state.likelihood, constant)
    intervals, total_weight = np.zeros((model.n_nodes, 2)), float(sample.class_weights.sum())
    excess = 0.0
    if scale := sample.encoder.target_scale:
        excess = compute_mean_excess(dataset, scale, total_weight)
        # The shift is of the order of the rounding errors, and the message leaves it out of the residuals.
        shift = sums.residuals.sum() / total_weight
        magnitude = max(abs(scale.mean) / 1e4, scale.deviation)
        decimals[0] = max(decimals[0, 0], INTERCEPT_DIGITS - 2 - floor(log10(magnitude)))
        values[0] = round(
            float(values[0, 0] + scale.mean + excess + shift * scale.deviation), int(decimals[0, 0])
        )
        residuals = fit.state.targets - compute_scores(design, model.coefficients)[0] - shift
        intervals = scale.deviation * compute_residual_intervals(
            design, residuals, fit.state.weights, int(np.count_nonzero(values)), total_weight
        )
        intervals = (intervals - excess).clip([-inf, 0], [0, inf])  # They contain the prediction.

    leaf_weights = sums.class_weights.sum(axis=1)
    data_bits = _compute_data_bits(sample, searched, sums.data_nats, leaf_weights)
    baseline_data_bits = _compute_data_bits(sample, constant, sums.baseline_nats, leaf_weights)
    structure_bits = model.compute_structure_nats(len(sample.features)) * BITS_PER_NAT
    term_bits = compute_coefficient_bits(model, factors, decimals) + structure_bits
    row_counts, outcomes = (
        sum_subtrees(design, leaf_weights).tolist(),
        build_outcomes(sample, design, sums, excess),
    )
    saved_bits = _distribute_savings(fit, float((baseline_data_bits - data_bits).sum() - term_bits[1:].sum()))
    nodes = {}
    for node_id, indices in enumerate(np.split(np.arange(len(values)), model.intercept_indices[1:])):
        split, terms, bits = None, [], NodeBits(structure=1.0, data=float(data_bits[node_id]))
        for index in indices[1:].tolist():
            term, coefficients = model.terms[index], tuple(values[index].tolist())
            if term["kind"] == SPLIT:
                split = _build_split(sample, fit, term, saved_bits[index])
                cut_bits = float(term["condition_nats"] * BITS_PER_NAT)
                bits = bits._replace(column=float(structure_bits[index]) - cut_bits, cut=cut_bits)
            elif any(coefficients) or term["fixed_number"]:
                terms.append(_build_term(sample, model, term, coefficients, saved_bits[index]))
        other_bits = term_bits[indices].sum() - bits.structure - bits.column - bits.cut
        bits = bits._replace(terms=float(other_bits) + (0.0 if node_id else _compute_header_bits(sample, 2)))
        terms.sort(key=lambda term: term.column)
        node_model = NodeModel(
            tuple(values[indices[0]].tolist()), tuple(terms), tuple(intervals[node_id].tolist())
        )
        nodes[node_id] = Node(row_counts[node_id], (outcomes[node_id],), split, bits, None, node_model)
    constant_decimals = round_coefficients(sample, constant, factors[:1])[1]
    baseline_bits = compute_coefficient_bits(constant.model, factors[:1], constant_decimals)[0] + 2
    bits_total = Bits(
        float(term_bits.sum()) + _compute_header_bits(sample, 2),
        float(data_bits.sum()),
        float(baseline_bits + baseline_data_bits.sum()) + _compute_header_bits(sample, 0),
    )
    return renumber_depth_first(nodes), bits_total, sums.missing_counts


def _compute_header_bits(sample: Sample, n_precisions: int) -> float:
    noise_bits = NOISE_SCALE_BITS + log2(1 + sample.class_weights.sum()) / 2
    return n_precisions * PRECISION_BITS + (noise_bits if sample.encoder.target_scale else 0.0)


def _compute_data_bits(sample: Sample, fit: Fit, nats: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Convert summed losses to bits. A regression target is sent at its resolution."""
    if scale := sample.encoder.target_scale:
        log_normalizer = compute_log_normalizer(fit.state.likelihood["tail_start"][0])
        nats = nats + weights * (log_normalizer + log(fit.model.noise_scale / scale.resolution))
    return nats * BITS_PER_NAT


def _distribute_savings(fit: Fit, total_bits: float) -> list[float]:
    """Divide the bits that the model saves among its terms, by the variance that each adds to the scores.

    A split adds the difference between the mean scores that its two subtrees contribute.
    """
    terms, coefficients, design = fit.model.terms, fit.model.coefficients, fit.design
    nodes, squares = design.nodes.tolist(), np.zeros(len(terms))
    node_weights, subtree_sums = np.zeros(len(nodes)), np.zeros((len(nodes), coefficients.shape[1]))
    for index, (node_id, kind) in reversed(list(enumerate(terms[["node", "kind"]].tolist()))):
        weights = fit.state.weights[slice(*nodes[node_id][:2])]
        node_weights[node_id] = weights.sum() or TINY_WEIGHT
        if kind == SPLIT:
            children = [node_id + 1, nodes[node_id + 1][-1]]
            difference = np.diff(subtree_sums[children] / node_weights[children, None], axis=0)
            squares[index] = (difference**2).sum() * node_weights[children].prod() / node_weights[node_id]
            subtree_sums[node_id] += subtree_sums[children].sum(axis=0)
        elif len(weights):
            column = design.columns[design.offsets[index] :][: len(weights)]
            mean = np.average(column, weights=weights)
            squares[index] = (coefficients[index] ** 2).sum() * (weights * (column - mean) ** 2).sum()
            subtree_sums[node_id] += coefficients[index] * mean * node_weights[node_id]
    return (max(total_bits, 1.0) * squares / (squares.sum() or 1.0)).tolist()


def _build_term(
    sample: Sample, model: Model, term: Record, coefficients: tuple[float, ...], saved_bits: float
) -> Term:
    column = sample.features[term["feature"]]
    if term["kind"] == STEP:
        given = model.get_fixed_part(term)
        condition = given.condition if given else _build_conditions(column, term, model.masks)[1]
        return StepTerm(condition, coefficients, saved_bits)
    low, high, origin = (_convert_value(column, term[name]) for name in ("low", "high", "origin"))
    unit = choose_time_unit(column, term)
    return LinearTerm(column.name, coefficients, low, high, origin, origin, unit, saved_bits)


def _build_split(sample: Sample, fit: Fit, term: Record, saved_bits: float) -> Split:
    """The first child is the default branch. It lists only the values that its training rows have."""
    column, node_id = sample.features[term["feature"]], int(term["node"])
    child = fit.design.nodes[node_id + 1]
    children = (node_id + 1, int(child["end"]))
    if given := fit.model.get_fixed_part(term):
        children = children[::-1] if given.otherwise else children
        return Split(given.conditions, children, given.otherwise, saved_bits, given.is_forced)
    default, other = _build_conditions(column, term, fit.model.masks)
    values = sample.values[term["feature"], fit.design.order[child["start"] : child["stop"]]]
    if isinstance(default, AtMost | Above | OneOf):
        default = replace(default, or_missing=bool(np.isnan(values).any()))
    if column.kind is ColumnType.CATEGORY and isinstance(default, OneOf):
        codes = np.unique(values[values < len(column.levels)]).astype(int).tolist()
        default = replace(default, levels=frozenset(column.levels[code] for code in codes))
        default = IsMissing(column.name) if default.or_missing and not codes else default
    if term["is_inverted"]:  # Lower values come first, as in a plain tree.
        return Split((other, default), children[::-1], 1, saved_bits)
    return Split((default, other), children, 0, saved_bits)


def _build_conditions(column: Column, term: Record, masks: np.ndarray) -> tuple[Condition, Condition]:
    """Return the conditions under which a step is 0 and 1."""
    name, levels, or_missing = column.name, column.levels, bool(term["matches_missing"])
    if column.kind is ColumnType.CATEGORY:
        matching = frozenset(
            level for level, flag in zip(levels, masks[term["mask_offset"] :], strict=False) if flag
        )
        if not matching:
            return IsPresent(name), IsMissing(name)
        return OneOf(name, frozenset(levels) - matching), OneOf(name, matching, or_missing)
    if term["threshold"] == inf:
        return (
            (IsMissing(name), IsPresent(name)) if term["is_inverted"] else (IsPresent(name), IsMissing(name))
        )
    low: Any
    high: Any
    if column.is_categorical:
        n_low = int(term["threshold"]) + 1
        low, high = OneOf(name, frozenset(levels[:n_low])), OneOf(name, frozenset(levels[n_low:]))
    else:
        threshold = _convert_value(column, term["threshold"])
        low, high = AtMost(name, threshold), Above(name, threshold)
    zero, one = (high, low) if term["is_inverted"] else (low, high)
    return zero, replace(one, or_missing=or_missing)


def _convert_value(column: Column, value: float) -> Any:
    return from_microseconds(value) if column.kind is ColumnType.DATE else float(value)
