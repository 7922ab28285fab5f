"""Turn the best screened candidates into terms, and score them with every other coefficient refitted."""

from math import inf, sqrt
from typing import NamedTuple

import numpy as np

from mdltree.learner.structs import CATEGORICAL, MISSING_BIN, Record
from mdltree.model_tree.coefficients import NewtonSystem, eliminate_vector
from mdltree.model_tree.design import Design, compute_dot, evaluate_term, get_column
from mdltree.model_tree.likelihood import RowState
from mdltree.model_tree.monotonic import compute_signs
from mdltree.model_tree.sample import Sample
from mdltree.model_tree.screening import (
    FLAT_ABOVE,
    MISSING_LOW,
    SCREENED,
    SLOPE_SLOT,
    Screening,
    compute_gain,
    screen_candidates,
)
from mdltree.model_tree.terms import LINEAR, NONE, SPLIT, STEP, TERM, Model
from mdltree.runtime.jit import entry_jit, internal_jit, jit_struct

MIN_NEW_INFORMATION = 0.4  # The fraction of a weakly determined term that other terms must not explain.
MAX_TERM_SCORES = 8  # A term starts with at most this many coefficients. Later rounds can add more.


@jit_struct
class _Buffers(NamedTuple):
    column: np.ndarray
    weighted: np.ndarray
    gradients: np.ndarray  # This and the next three are by score.
    informations: np.ndarray
    raw_informations: np.ndarray  # With only the intercept refitted.
    means: np.ndarray


def screen_model(
    sample: Sample,
    model: Model,
    design: Design,
    state: RowState,
    costs: np.ndarray,
    allows_slopes: bool = True,
) -> Screening:
    n_nodes, layouts = model.n_nodes, sample.mapper.features
    statistics = np.empty((len(state.weights), 1 + 2 * len(state.gradients)))
    np.concatenate([state.weights[None], state.gradients, state.hessians], out=statistics.T)
    has_slope = np.zeros((n_nodes, len(layouts)), bool)
    slopes = model.terms[model.terms["kind"] == LINEAR]
    has_slope[slopes["node"], slopes["feature"]] = True
    results = np.zeros((n_nodes, len(layouts), 2), SCREENED)
    results["gain"] = -inf
    max_bins = int(layouts["n_bins"].max(initial=1))
    screening = Screening(
        costs,
        layouts,
        sample.bins,
        sample.bin_values,
        sample.bin_groups,
        (sample.lows < sample.highs) & allows_slopes,
        has_slope,
        statistics,
        np.empty((design.nodes["depth"].max() + 1, max_bins * statistics.shape[1])),
        np.empty(max_bins + 1, np.int64),
        np.empty((4, max_bins)),
        np.empty((4, max_bins)),
        np.empty(max_bins),
        results,
        np.zeros((n_nodes, sample.mapper.n_bins), bool),
    )
    screen_candidates(design, screening)
    return screening


def build_terms(
    sample: Sample, design: Design, state: RowState, screening: Screening, indices: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the steps and slopes at flat `indices` of the screening's results, and their category masks."""
    nodes, features, slots = np.unravel_index(indices, screening.results.shape)
    results, layouts = screening.results.ravel()[indices], sample.mapper.features[features]
    terms = np.zeros(len(indices), TERM)
    terms["node"], terms["feature"], terms["condition_nats"] = nodes, features, results["condition_nats"]
    terms["kind"] = np.where(slots == SLOPE_SLOT, LINEAR, STEP)
    terms["low"], terms["high"] = sample.lows[features], sample.highs[features]
    sizes = (layouts["n_bins"].astype(np.int64) - 1) * (layouts["kind"] == CATEGORICAL)
    terms["mask_offset"] = np.where(layouts["kind"] == CATEGORICAL, sizes.cumsum() - sizes, NONE)
    terms["threshold"] = np.array(sample.encoder.level_counts)[features] + 1  # The bin of pooled categories.
    masks = np.zeros(sizes.sum(), bool)
    _complete_terms(design, screening, sample.values, state.weights, results, terms, masks)
    return terms, masks


def score_terms(
    sample: Sample,
    design: Design,
    state: RowState,
    system: NewtonSystem,
    costs: np.ndarray,
    terms: np.ndarray,
    masks: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the nats that each term saves before its structure is paid, and the scores that it affects."""
    gains, is_active = np.zeros(len(terms)), np.zeros((len(terms), sample.n_scores), bool)
    buffers = _Buffers(*np.empty((2, len(design.order))), *np.empty((4, sample.n_scores)))
    signs = compute_signs(sample, terms, masks)
    _score_terms(design, state, system, costs, sample.values, terms, masks, signs, buffers, gains, is_active)
    return gains, is_active


@entry_jit
def _complete_terms(
    design: Design,
    screening: Screening,
    values: np.ndarray,
    weights: np.ndarray,
    results: np.ndarray,
    terms: np.ndarray,
    masks: np.ndarray,
) -> None:
    for index in range(len(terms)):
        term = terms[index]
        node = design.nodes[term.node]
        rows, row_weights = design.order[node.start : node.stop], weights[node.start : node.stop]
        if term.kind == LINEAR:
            _complete_slope(screening, values[term.feature], rows, row_weights, results[index], term)
        else:
            _complete_step(screening, values[term.feature], rows, row_weights, results[index], term, masks)


@internal_jit
def _complete_slope(
    screening: Screening,
    values: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    result: Record,
    term: Record,
) -> None:
    """Clip the term to the knot and to the node's range, and standardize it."""
    low, high = term.low, term.high
    if result.bin != NONE:
        knot = screening.bin_values[screening.features[term.feature].offset + result.bin]
        low, high = (low, knot) if result.shape == FLAT_ABOVE else (knot, high)
    minimum, maximum, weight, total, squares = inf, -inf, 0.0, 0.0, 0.0
    for i in range(len(rows)):
        value = values[rows[i]]
        if value == value:
            value = min(max(value, low), high)
            minimum, maximum = min(minimum, value), max(maximum, value)
            weight, total = weight + weights[i], total + weights[i] * (value - low)
            squares += weights[i] * (value - low) ** 2
    term.low, term.high, term.origin = minimum, maximum, min(max(low + total / weight, minimum), maximum)
    term.scale = max(
        sqrt(max(squares / weight - (total / weight) ** 2, 0.0)), (maximum - minimum) / 1e3, 1e-150
    )


@internal_jit
def _complete_step(
    screening: Screening,
    values: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    result: Record,
    term: Record,
    masks: np.ndarray,
) -> None:
    """Make the step match its lighter side, or the side without the pooled categories, which have no name."""
    bins, is_low = screening.bins[term.feature], screening.is_low[term.node]
    is_low, is_categorical = is_low[screening.features[term.feature].offset :], term.mask_offset != NONE
    is_missing_low = is_low[MISSING_BIN] if is_categorical else result.shape == MISSING_LOW
    balance, has_missing, has_high, below = 0.0, False, False, -inf
    for i in range(len(rows)):
        bin_index, value = bins[rows[i]], values[rows[i]]
        if bin_index == MISSING_BIN:
            is_row_low, has_missing = is_missing_low, True
        else:
            is_row_low = is_low[bin_index] if is_categorical else bin_index <= result.bin
            below, has_high = max(below, value if is_row_low else -inf), has_high or not is_row_low
        weight = inf if is_categorical and bin_index == term.threshold else weights[i]
        balance += weight if is_row_low else -weight
    is_inverted = balance < 0
    term.is_inverted, term.matches_missing = is_inverted, has_missing and is_missing_low == is_inverted
    term.threshold = below if has_high else inf
    for i in range(len(rows) if is_categorical else 0):
        if bins[rows[i]] != MISSING_BIN:
            masks[term.mask_offset + bins[rows[i]] - 1] = is_low[bins[rows[i]]] == is_inverted


@entry_jit
def _score_terms(
    design: Design,
    state: RowState,
    system: NewtonSystem,
    costs: np.ndarray,
    values: np.ndarray,
    terms: np.ndarray,
    masks: np.ndarray,
    signs: np.ndarray,
    buffers: _Buffers,
    gains: np.ndarray,
    is_active: np.ndarray,
) -> None:
    for index in range(len(terms)):
        term = terms[index]
        node = design.nodes[term.node]
        column = buffers.column[: node.stop - node.start]
        evaluate_term(term, masks, values[term.feature], design.order[node.start : node.stop], column)
        precision = costs[0].slope_precision if term.kind == LINEAR else costs[0].step_precision
        for score in range(len(system.counts)):
            _compute_efficient_score(design, state, system, buffers, term.node, score, precision)
        gains[index] = _select_scores(
            state, buffers, node.start, node.stop, precision, costs[0], is_active[index]
        )
        if signs[index] * buffers.gradients[0] < 0:
            gains[index] = -inf


@internal_jit
def _compute_efficient_score(
    design: Design,
    state: RowState,
    system: NewtonSystem,
    buffers: _Buffers,
    node_id: int,
    score: int,
    precision: float,
) -> None:
    """Write the gradient and information of the buffered column, less what the other terms explain."""
    node = design.nodes[node_id]
    start, stop = node.start, node.stop
    column, weighted, ones = buffers.column[: stop - start], buffers.weighted, design.columns[: stop - start]
    gradients, hessians = state.gradients[score][start:stop], state.hessians[score][start:stop]
    mean = buffers.means[score] = compute_dot(column, hessians) / (compute_dot(ones, hessians) + 1e-9)
    gradient = compute_dot(column, gradients) - mean * compute_dot(ones, gradients)
    for i in range(len(column)):
        weighted[i] = hessians[i] * (column[i] - mean)
    information = buffers.raw_informations[score] = max(compute_dot(column, weighted), 0.0)
    if gradient * gradient > (information + precision) / 2:  # Otherwise it is unlikely to pay.
        products = system.vector
        for j in range(system.counts[score]):
            index = system.term_indices[score, j]
            other = design.nodes[design.terms[index].node]
            first, last = max(start, other.start), min(stop, other.stop)
            products[j] = 0.0
            if first < last:
                products[j] = compute_dot(get_column(design, index, first, last), weighted[first - start :])
        information -= eliminate_vector(system, score, products)
        for j in range(system.counts[score]):  # The fit has not converged exactly.
            pivot = system.factors[score, j, system.depths[score, j]]
            gradient -= products[j] * system.gradients[score, j] / pivot
        if information < min(precision, MIN_NEW_INFORMATION * buffers.raw_informations[score]):
            gradient = 0.0  # A copy of other terms would only evade their prior.
    buffers.gradients[score], buffers.informations[score] = gradient, max(information, 0.0)


@internal_jit
def _select_scores(
    state: RowState,
    buffers: _Buffers,
    start: int,
    stop: int,
    precision: float,
    costs: Record,
    is_active: np.ndarray,
) -> float:
    """Select scores greedily. Raising one class lowers its rivals, which then have less to gain."""
    gradients, informations, means, total = buffers.gradients, buffers.informations, buffers.means, 0.0
    for n_selected in range(min(len(is_active), MAX_TERM_SCORES)):
        best, best_gain = 0, -inf
        for score in range(len(is_active)):
            gain = compute_gain(gradients[score], informations[score], precision, costs)
            if gain > best_gain and not is_active[score]:
                best, best_gain = score, gain
        if n_selected and best_gain <= 0:
            break
        is_active[best], total = True, total + best_gain
        if len(is_active) == 1:
            break
        column, weighted = buffers.column[: stop - start], buffers.weighted[: stop - start]
        exponentials, totals = state.exponentials[best][start:stop], state.totals[start:stop]
        weights = state.weights[start:stop]
        for i in range(len(column)):
            weighted[i] = weights[i] * exponentials[i] / totals[i] ** 2 * (column[i] - means[best]) ** 2
        for score in range(len(is_active)):
            if not is_active[score] and gradients[score] ** 2 > informations[score]:
                scale = sqrt(buffers.raw_informations[best] * buffers.raw_informations[score]) + 1e-9
                correlation = min(compute_dot(weighted, state.exponentials[score][start:stop]) / scale, 1.0)
                covariance = -correlation * sqrt(informations[best] * informations[score])
                gradients[score] -= covariance * gradients[best] / (informations[best] + precision)
                informations[score] -= covariance**2 / (informations[best] + precision)
    return total


@entry_jit
def score_inactive_coefficients(
    design: Design,
    state: RowState,
    system: NewtonSystem,
    costs: np.ndarray,
    is_active: np.ndarray,
    gains: np.ndarray,
) -> None:
    """Write a low estimate of the nats that each inactive coefficient would save."""
    for index in range(len(design.terms)):
        node = design.nodes[design.terms[index].node]
        start, stop, precision = node.start, node.stop, system.precisions[index]
        if design.terms[index].kind == SPLIT:
            continue
        column, squares = get_column(design, index, start, stop), system.row_buffers[0][: stop - start]
        for i in range(len(column)):
            squares[i] = column[i] * column[i]
        for score in range(len(system.counts)):
            gradient = (
                0.0 if is_active[index, score] else compute_dot(column, state.gradients[score][start:stop])
            )
            if gradient * gradient > precision:
                information = compute_dot(squares, state.hessians[score][start:stop])
                gains[index, score] = compute_gain(gradient, information, precision, costs[0])
