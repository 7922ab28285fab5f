"""The design matrix. Rows are ordered by leaf, so each term is one contiguous column over its node's rows."""

from functools import partial
from typing import NamedTuple

import numpy as np

from mdltree.learner.structs import Record
from mdltree.model_tree.terms import INTERCEPT, LINEAR, NONE, SPLIT, Model
from mdltree.runtime.jit import entry_jit, inline_jit, internal_jit, jit_struct, unsigned

NODE = np.dtype(
    [
        ("start", np.int64),  # The node's rows are `order[start:stop]`.
        ("stop", np.int64),
        ("parent", np.int64),
        ("depth", np.int64),
        ("end", np.int64),  # The first node after its subtree.
    ],
    align=True,
)


@jit_struct
class Design(NamedTuple):
    terms: np.ndarray
    nodes: np.ndarray  # NODE
    order: np.ndarray
    offsets: np.ndarray  # Of each term's column in `columns`. All intercepts share one column of ones.
    columns: np.ndarray


def build_design(model: Model, values: np.ndarray) -> Design:
    """Evaluate the terms on `values`, an array of features by rows."""
    terms, n_rows = model.terms, values.shape[1]
    nodes, order = np.zeros(model.n_nodes, NODE), np.arange(n_rows, dtype=np.uint32)
    _partition_rows(terms, model.masks, values, nodes, order, np.empty_like(order))
    has_column = (terms["kind"] != INTERCEPT) & (terms["kind"] != SPLIT)
    sizes = (nodes["stop"] - nodes["start"])[terms["node"]] * has_column
    offsets = (n_rows + sizes.cumsum() - sizes) * has_column
    design = Design(terms, nodes, order, offsets, np.empty(n_rows + sizes.sum()))
    design.columns[:n_rows] = 1
    _fill_columns(design, model.masks, values)
    return design


def compute_scores(design: Design, coefficients: np.ndarray) -> np.ndarray:
    """Return an array of scores by rows, in the order of the design."""
    scores = np.zeros((coefficients.shape[1], len(design.order)))
    _add_scores(design, coefficients, scores)
    return scores


@inline_jit
def evaluate_step(term: Record, masks: np.ndarray, value: float) -> bool:
    if value != value:
        return term.matches_missing != 0
    if term.mask_offset != NONE:
        return masks[unsigned(term.mask_offset) + unsigned(value)]
    return (value > term.threshold) != (term.is_inverted != 0)


@internal_jit
def evaluate_term(
    term: Record, masks: np.ndarray, values: np.ndarray, rows: np.ndarray, column: np.ndarray
) -> None:
    """Write the term's value for each of `rows`. `values` is the term's feature."""
    if term.kind == LINEAR:
        low, high, origin, factor = term.low, term.high, term.origin, 1 / term.scale
        for i in range(len(rows)):
            value = values[rows[i]]
            column[i] = (min(max(value, low), high) - origin) * factor if value == value else 0.0
    else:
        for i in range(len(rows)):
            column[i] = evaluate_step(term, masks, values[rows[i]])


@partial(internal_jit, inline="always")  # Without reference counting, a call cannot return an array.
def get_column(design: Design, term_index: int, start: int, stop: int) -> np.ndarray:
    """Return the term's values for the rows from `start` to `stop`, which must be in its node."""
    offset = design.offsets[term_index] - design.nodes[design.terms[term_index].node].start
    return design.columns[offset + start : offset + stop]


def _compute_dot(left: np.ndarray, right: np.ndarray) -> float:
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


compute_dot = internal_jit(_compute_dot, fastmath={"reassoc", "contract"})  # Reassociation allows SIMD.


@internal_jit
def add_multiple(target: np.ndarray, factor: float, source: np.ndarray) -> None:
    for i in range(len(source)):
        target[i] += factor * source[i]


@entry_jit
def _partition_rows(
    terms: np.ndarray,
    masks: np.ndarray,
    values: np.ndarray,
    nodes: np.ndarray,
    order: np.ndarray,
    buffer: np.ndarray,
) -> None:
    nodes[0].stop, nodes[0].parent = len(order), NONE
    for index in range(len(terms)):
        term = terms[index]
        node_id, node = term.node, nodes[term.node]
        if term.kind == SPLIT:
            feature_values, middle, n_right = values[term.feature], node.start, 0
            for i in range(node.start, node.stop):
                row = order[i]
                is_right = evaluate_step(term, masks, feature_values[row])
                order[unsigned(middle)] = buffer[unsigned(n_right)] = row
                middle, n_right = middle + 1 - is_right, n_right + is_right
            for i in range(n_right):
                order[middle + i] = buffer[i]
            left = nodes[node_id + 1]
            left.start, left.stop, left.parent, left.depth = node.start, middle, node_id, node.depth + 1
        elif index + 1 == len(terms) or terms[index + 1].node != node_id:
            # This leaf completes the subtrees up to the nearest left child, whose sibling is the next node.
            ancestor = node_id
            nodes[ancestor].end = node_id + 1
            while ancestor > 0 and ancestor != nodes[ancestor].parent + 1:
                ancestor = nodes[ancestor].parent
                nodes[ancestor].end = node_id + 1
            if ancestor > 0:
                left, right = nodes[ancestor], nodes[node_id + 1]
                right.start, right.stop = left.stop, nodes[left.parent].stop
                right.parent, right.depth = left.parent, left.depth


@entry_jit
def _fill_columns(design: Design, masks: np.ndarray, values: np.ndarray) -> None:
    for index in range(len(design.terms)):
        term = design.terms[index]
        if term.kind != INTERCEPT and term.kind != SPLIT:
            start, stop = design.nodes[term.node].start, design.nodes[term.node].stop
            column = get_column(design, index, start, stop)
            evaluate_term(term, masks, values[term.feature], design.order[start:stop], column)


@entry_jit
def _add_scores(design: Design, coefficients: np.ndarray, scores: np.ndarray) -> None:
    for score in range(len(scores)):
        for index in range(len(design.terms)):
            if coefficients[index, score] != 0:
                node = design.nodes[design.terms[index].node]
                column = get_column(design, index, node.start, node.stop)
                add_multiple(scores[score][node.start : node.stop], coefficients[index, score], column)
