"""Fit all coefficients of a model by Newton's method, one score at a time, under a normal prior.

Two coefficients interact only if one's node contains the other's. Each coefficient therefore has a chain of
predecessors, and the Hessian factors as L' D L with no entries outside those chains.
"""

from typing import NamedTuple

import numpy as np

from mdltree.model_tree.design import Design, add_multiple, compute_dot, get_column
from mdltree.model_tree.likelihood import (
    RowState,
    apply_score_change,
    compute_loss_change,
    update_derivatives,
    update_noise_scale,
    update_totals,
)
from mdltree.model_tree.terms import INTERCEPT, NONE, SPLIT
from mdltree.runtime.jit import entry_jit, internal_jit, jit_struct, signed

MAX_STEP_HALVINGS = 12
MAX_SCORE_CHANGE = 20.0  # In one step. It bounds the rounding error of the softmax totals.


@jit_struct
class NewtonSystem(NamedTuple):
    """The linear system of each score. Arrays are scores by that score's active coefficients."""

    counts: np.ndarray  # By score.
    term_indices: np.ndarray
    predecessors: np.ndarray
    depths: np.ndarray  # The number of predecessors.
    factors: np.ndarray  # The last axis is the depth of a predecessor in L. The own depth holds D.
    gradients: np.ndarray  # After `eliminate_vector`.
    precisions: np.ndarray  # By term.
    corrections: np.ndarray  # Terms by scores: constants that are added to the gradient.
    vector: np.ndarray  # A buffer with an entry for each coefficient of one score.
    row_buffers: np.ndarray  # Two buffers with an entry for each row.


def build_system(
    design: Design, is_active: np.ndarray, precisions: np.ndarray, corrections: np.ndarray
) -> NewtonSystem:
    counts = is_active.sum(axis=0)
    term_indices, predecessors, depths = np.zeros((3, len(counts), counts.max()), np.int64)
    _link_coefficients(design, is_active, term_indices, predecessors, depths)
    factors, gradients = np.empty((*depths.shape, depths.max() + 1)), np.empty(depths.shape)
    buffers = np.empty(counts.max()), np.empty((2, len(design.order)))
    return NewtonSystem(
        counts, term_indices, predecessors, depths, factors, gradients, precisions, corrections, *buffers
    )


def compute_log_determinant(system: NewtonSystem) -> float:
    """Return the log determinant of the Hessian's diagonal blocks, relative to that of the prior."""
    scores, positions = np.nonzero(np.arange(system.depths.shape[1]) < system.counts[:, None])
    pivots = system.factors[scores, positions, system.depths[scores, positions]]
    return float(np.log(pivots / system.precisions[system.term_indices[scores, positions]]).sum())


def compute_hessian_diagonal(design: Design, state: RowState, system: NewtonSystem) -> np.ndarray:
    """Return an array of terms by scores."""
    diagonal = np.empty(system.corrections.shape)
    for index, (start, stop, *_) in enumerate(design.nodes[design.terms["node"]].tolist()):
        column = design.columns[design.offsets[index] :][: stop - start]
        diagonal[index] = (
            np.einsum("kn,n->k", state.hessians[:, start:stop], column**2) + system.precisions[index]
        )
    return diagonal


@entry_jit
def _link_coefficients(
    design: Design,
    is_active: np.ndarray,
    term_indices: np.ndarray,
    predecessors: np.ndarray,
    depths: np.ndarray,
) -> None:
    terms, nodes = design.terms, design.nodes
    for score in range(len(depths)):
        count = 0
        for index in range(len(terms)):
            if is_active[index, score]:
                other = count - 1
                while (
                    other != NONE and nodes[terms[term_indices[score, other]].node].end <= terms[index].node
                ):
                    other = predecessors[score, other]
                term_indices[score, count], predecessors[score, count] = index, other
                depths[score, count] = 0 if other == NONE else depths[score, other] + 1
                count += 1


@entry_jit
def factor_hessian(design: Design, state: RowState, system: NewtonSystem, score: int) -> None:
    indices, predecessors, depths = (
        system.term_indices[score],
        system.predecessors[score],
        system.depths[score],
    )
    factors = system.factors[score]
    for j in range(system.counts[score]):
        node = design.nodes[design.terms[indices[j]].node]
        start, stop = node.start, node.stop
        column, hessians = get_column(design, indices[j], start, stop), state.hessians[score][start:stop]
        weighted = system.row_buffers[0][: stop - start]
        for i in range(len(weighted)):
            weighted[i] = hessians[i] * column[i]
        other = j
        while other != NONE:
            factors[j, depths[other]] = compute_dot(weighted, get_column(design, indices[other], start, stop))
            other = predecessors[other]
        factors[j, depths[j]] += system.precisions[indices[j]]
    for j in range(system.counts[score] - 1, -1, -1):
        # Only rounding errors can make a pivot smaller than the prior's precision.
        pivot = factors[j, depths[j]] = max(factors[j, depths[j]], system.precisions[indices[j]])
        other = predecessors[j]
        while other != NONE:
            multiplier = factors[j, depths[other]] / pivot
            add_multiple(factors[other], -multiplier, factors[j][: depths[other] + 1])
            factors[j, depths[other]] = multiplier
            other = predecessors[other]


@entry_jit
def eliminate_vector(system: NewtonSystem, score: int, vector: np.ndarray) -> float:
    """Multiply `vector` by the inverse of L', and return its quadratic form with the inverse Hessian."""
    predecessors, depths, factors = system.predecessors[score], system.depths[score], system.factors[score]
    total = 0.0
    for j in range(system.counts[score] - 1, -1, -1):
        if vector[j] != 0:
            total += vector[j] ** 2 / factors[j, depths[j]]
            other = predecessors[j]
            while other != NONE:
                vector[other] -= factors[j, depths[other]] * vector[j]
                other = predecessors[other]
    return total


@entry_jit
def substitute_vector(system: NewtonSystem, score: int, vector: np.ndarray) -> None:
    """After `eliminate_vector`, complete the multiplication by the inverse Hessian."""
    predecessors, depths, factors = system.predecessors[score], system.depths[score], system.factors[score]
    for j in range(system.counts[score]):
        vector[j] /= factors[j, depths[j]]
        other = predecessors[j]
        while other != NONE:
            vector[j] -= factors[j, depths[other]] * vector[other]
            other = predecessors[other]


@internal_jit
def _update_gradient(
    design: Design, state: RowState, system: NewtonSystem, coefficients: np.ndarray, score: int
) -> float:
    """Return the decrease in nats that a Newton step predicts."""
    for j in range(system.counts[score]):
        index = system.term_indices[score, j]
        node = design.nodes[design.terms[index].node]
        column = get_column(design, index, node.start, node.stop)
        gradient = compute_dot(column, state.gradients[score][node.start : node.stop])
        gradient += system.corrections[index, score]
        system.gradients[score, j] = gradient - system.precisions[index] * coefficients[index, score]
    return eliminate_vector(system, score, system.gradients[score]) / 2


@internal_jit
def _take_newton_step(
    design: Design, state: RowState, system: NewtonSystem, coefficients: np.ndarray, score: int
) -> None:
    direction, changes, exponentials = system.vector, system.row_buffers[0], system.row_buffers[1]
    for j in range(system.counts[score]):
        direction[j] = system.gradients[score, j]
    substitute_vector(system, score, direction)
    for i in range(len(changes)):
        changes[i] = 0.0
    prior_slope = prior_curvature = 0.0
    for j in range(system.counts[score]):
        index = system.term_indices[score, j]
        node = design.nodes[design.terms[index].node]
        column = get_column(design, index, node.start, node.stop)
        add_multiple(changes[node.start : node.stop], direction[j], column)
        prior_slope += system.precisions[index] * direction[j] * coefficients[index, score]
        prior_slope -= system.corrections[index, score] * direction[j]
        prior_curvature += system.precisions[index] * direction[j] ** 2
    max_change = MAX_SCORE_CHANGE
    for i in range(len(changes)):
        max_change = max(max_change, abs(changes[i]))
    step_size = MAX_SCORE_CHANGE / max_change
    for _ in range(MAX_STEP_HALVINGS):
        prior_change = step_size * (prior_slope + step_size * prior_curvature / 2)
        if compute_loss_change(state, score, changes, step_size, exponentials) + prior_change < 0:
            apply_score_change(state, score, changes, step_size, exponentials)
            for j in range(system.counts[score]):
                coefficients[system.term_indices[score, j], score] += step_size * direction[j]
            return
        step_size /= 2


@entry_jit
def fit_coefficients(
    design: Design,
    state: RowState,
    system: NewtonSystem,
    coefficients: np.ndarray,
    max_sweeps: int,
    tolerance_nats: float,
) -> None:
    """Update `coefficients` and `state`, and leave `system` at the result."""
    for sweep in range(max_sweeps + 1):
        update_noise_scale(state)
        update_totals(state)
        has_changed = False
        for score in range(len(system.counts)):
            update_derivatives(state, score)
            # The previous factors suffice to detect that a score has converged.
            if sweep > 0 and _update_gradient(design, state, system, coefficients, score) < tolerance_nats:
                continue
            factor_hessian(design, state, system, score)
            decrease = _update_gradient(design, state, system, coefficients, score)
            if decrease >= tolerance_nats and sweep < max_sweeps:
                _take_newton_step(design, state, system, coefficients, score)
                has_changed = True
        if not has_changed:
            return


@entry_jit
def compute_variances(design: Design, system: NewtonSystem, variances: np.ndarray) -> None:
    """Write the posterior variance of each active coefficient, in an array of terms by scores.

    A split whose first child is a leaf gets the variance of the difference of its children's intercepts.
    """
    terms, vector = design.terms, system.vector
    for score in range(len(system.counts)):
        indices, count = system.term_indices[score], system.counts[score]
        for j in range(count):
            for other in range(count):
                vector[other] = other == j
            variances[indices[j], score] = eliminate_vector(system, score, vector)
        for index in range(len(terms)):
            node = terms[index].node
            if terms[index].kind == SPLIT and design.nodes[node].end == node + 3:
                for j in range(count):
                    is_intercept = terms[indices[j]].kind == INTERCEPT
                    child = terms[indices[j]].node - node
                    vector[j] = is_intercept * (signed(child == 1) - signed(child == 2))
                variances[index, score] = eliminate_vector(system, score, vector)
