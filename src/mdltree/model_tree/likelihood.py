"""The code of the targets given the scores: softmax for classes, and a hyperbolic density for residuals.

The hyperbolic density is normal near 0 and has exponential tails, so a few large residuals cannot pay for
a term. Its negative logarithm, the pseudo-Huber loss, is convex.
"""

from math import inf, log, log1p, sqrt
from typing import NamedTuple

import numpy as np

from mdltree.runtime.jit import entry_jit, inline_jit, internal_jit, jit_struct

MAX_SCORE = 300.0

LIKELIHOOD = np.dtype(
    [
        ("is_regression", np.int64),
        ("noise_scale", np.float64),
        ("min_noise_scale", np.float64),
        ("tail_start", np.float64),  # In units of `noise_scale`. Infinity gives the normal density.
    ],
    align=True,
)


@jit_struct
class RowState(NamedTuple):
    """Arrays in the order of a design. Those with two dimensions are scores by rows."""

    likelihood: np.ndarray  # One LIKELIHOOD.
    targets: np.ndarray
    weights: np.ndarray
    scores: np.ndarray
    exponentials: np.ndarray  # Of the scores.
    totals: np.ndarray  # The denominator of the softmax.
    gradients: np.ndarray  # Of the log likelihood, times the weight.
    hessians: np.ndarray  # Of the negative log likelihood, times the weight.


def build_row_state(
    likelihood: np.ndarray, targets: np.ndarray, weights: np.ndarray, scores: np.ndarray
) -> RowState:
    exponentials, gradients, hessians = np.empty((3, *scores.shape))
    state = RowState(
        likelihood, targets, weights, scores, exponentials, np.empty(len(targets)), gradients, hessians
    )
    _initialize_exponentials(state)
    return state


def compute_row_nats(state: RowState) -> np.ndarray:
    """Return the unweighted code length of each target. In regression it is that of a density."""
    nats = np.empty(len(state.targets))
    _compute_row_nats(state, nats)
    return nats


def compute_log_normalizer(tail_start: float) -> float:
    """Return the logarithm of the integral of exp(-loss), for a noise scale of 1."""
    residuals, step = np.linspace(-60, 60, 2401, retstep=True)
    losses = residuals**2 / (1 + np.sqrt(1 + (residuals / tail_start) ** 2))
    return log(np.exp(-losses).sum() * step)


@inline_jit
def _compute_exponential(score: float) -> float:
    """Return exp(score) to 8 digits or more. Unlike a library call, it compiles to SIMD instructions."""
    x = min(max(score, -MAX_SCORE), MAX_SCORE) * (1 / 4096)
    result = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * (1 / 720))))))
    for _ in range(12):
        result *= result
    return result


@inline_jit
def _compute_residual_loss(residual: float, inverse_tail: float) -> float:
    return residual * residual / (1 + sqrt(1 + (residual * inverse_tail) ** 2))


@entry_jit
def _initialize_exponentials(state: RowState) -> None:
    for score in range(len(state.scores)):
        scores, exponentials = state.scores[score], state.exponentials[score]
        for i in range(len(scores)):
            exponentials[i] = _compute_exponential(scores[i])
    update_totals(state)


@entry_jit
def _compute_row_nats(state: RowState, nats: np.ndarray) -> None:
    likelihood, targets, scores = state.likelihood[0], state.targets, state.scores
    for i in range(len(nats)):
        if likelihood.is_regression:
            residual = (targets[i] - scores[0, i]) / likelihood.noise_scale
            nats[i] = _compute_residual_loss(residual, 1 / likelihood.tail_start)
        else:
            exponential = state.exponentials[int(targets[i]), i] if targets[i] >= 0 else 1.0
            nats[i] = log(max(state.totals[i] / exponential, 1.0))


@internal_jit
def update_totals(state: RowState) -> None:
    """Sum the exponentials again, because `apply_score_change` accumulates rounding errors."""
    totals = state.totals
    for i in range(len(totals)):
        totals[i] = 1.0 if len(state.scores) == 1 else 0.0  # The first of two classes has a score of 0.
    for score in range(len(state.scores)):
        exponentials = state.exponentials[score]
        for i in range(len(totals)):
            totals[i] += exponentials[i]


@entry_jit
def update_derivatives(state: RowState, score: int) -> None:
    likelihood, targets, weights = state.likelihood[0], state.targets, state.weights
    gradients, hessians = state.gradients[score], state.hessians[score]
    if likelihood.is_regression:
        scores, precision = state.scores[0], likelihood.noise_scale**-2
        tail_precision = precision / likelihood.tail_start**2
        for i in range(len(targets)):
            residual = targets[i] - scores[i]
            factor = 1 / sqrt(1 + residual * residual * tail_precision)
            gradients[i] = weights[i] * precision * factor * residual
            hessians[i] = weights[i] * precision * factor * factor
        return
    exponentials, totals = state.exponentials[score], state.totals
    for i in range(len(targets)):
        probability = min(exponentials[i] / totals[i], 1.0)
        gradients[i] = weights[i] * ((targets[i] == score) - probability)
        hessians[i] = weights[i] * probability * (1 - probability)


@internal_jit
def update_noise_scale(state: RowState) -> None:
    """Move the noise scale to its maximum likelihood estimate, by fixed-point iteration."""
    likelihood, targets, weights, scores = state.likelihood[0], state.targets, state.weights, state.scores[0]
    for _ in range(3 if likelihood.is_regression else 0):
        tail_precision, squares, total = (likelihood.noise_scale * likelihood.tail_start) ** -2, 0.0, 0.0
        for i in range(len(targets)):
            square = (targets[i] - scores[i]) ** 2
            squares += weights[i] * square / sqrt(1 + square * tail_precision)
            total += weights[i]
        likelihood.noise_scale = max(sqrt(squares / total), likelihood.min_noise_scale)


@internal_jit
def compute_loss_change(
    state: RowState, score: int, changes: np.ndarray, step_size: float, exponentials: np.ndarray
) -> float:
    """Return the change in nats if `step_size * changes` were added to a score. Writes `exponentials`."""
    likelihood, targets, weights = state.likelihood[0], state.targets, state.weights
    scores, total = state.scores[score], 0.0
    if likelihood.is_regression:
        factor, inverse_tail = 1 / likelihood.noise_scale, 1 / likelihood.tail_start
        for i in range(len(targets)):
            residual = targets[i] - scores[i]
            after = _compute_residual_loss((residual - step_size * changes[i]) * factor, inverse_tail)
            total += weights[i] * (after - _compute_residual_loss(residual * factor, inverse_tail))
        return total
    previous, totals = state.exponentials[score], state.totals
    for i in range(len(targets)):
        exponentials[i] = _compute_exponential(scores[i] + step_size * changes[i])
    for i in range(len(targets)):
        x = (exponentials[i] - previous[i]) / totals[i]
        nats = x * (1 - x * (1 / 2 - x * (1 / 3))) if abs(x) < 0.02 else log1p(max(x, 1e-15 - 1))
        if scores[i] + step_size * changes[i] > MAX_SCORE:
            return inf
        total += weights[i] * (nats - (targets[i] == score) * step_size * changes[i])
    return total


@internal_jit
def apply_score_change(
    state: RowState, score: int, changes: np.ndarray, step_size: float, exponentials: np.ndarray
) -> None:
    """Apply the change that `compute_loss_change` evaluated last."""
    scores, previous, totals = state.scores[score], state.exponentials[score], state.totals
    for i in range(len(scores)):
        scores[i] += step_size * changes[i]
    for i in range(0 if state.likelihood[0].is_regression else len(scores)):
        # The lower bound is the rounding error of the subtraction.
        totals[i] = max(totals[i] - previous[i], 1e-15 * previous[i]) + exponentials[i]
        previous[i] = exponentials[i]
