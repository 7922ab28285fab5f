"""Convert a plain tree to a model. Starting from it finds interactions that no single term reveals."""

from dataclasses import replace
from itertools import count
from math import inf, log

import numpy as np

from mdltree.codes import subset_bits
from mdltree.data.schema import Column, ColumnType
from mdltree.learner.structs import MISSING_BIN, Record
from mdltree.model.conditions import Above, AtMost, Condition, IsPresent, OneOf
from mdltree.model.structure import FixedNode, iter_fixed_nodes
from mdltree.model.terms import LinearTerm, Term
from mdltree.model.thresholds import convert_threshold_to_float
from mdltree.model.tree import ROOT, Tree
from mdltree.model_tree.design import build_design
from mdltree.model_tree.sample import TAIL_FRACTION, Sample
from mdltree.model_tree.screening import HINGE_NATS, LINEAR_NATS, STEP_NATS
from mdltree.model_tree.terms import INTERCEPT, LINEAR, NONE, SPLIT, STEP, TERM, Model

MIN_INTERCEPT_NATS = 2.0  # With several scores, a node starts with only the intercepts that save this much.
MIN_SCALE_RATIO = 0.05  # Of a given linear term's scale to its clipping range.


def convert_tree(
    tree: Tree, sample: Sample, constant: Model, max_splits: float, structure: FixedNode | None = None
) -> Model:
    """Return the top of `tree`, with intercepts near their optimum.

    It has the `structure` with which `tree` was fitted, including its terms, and `max_splits` other splits.
    """
    fixed_nodes = dict(iter_fixed_nodes(structure, tree.nodes)) if structure else {}
    split_ids = _select_splits(tree, max_splits, {key for key, node in fixed_nodes.items() if node.children})
    feature_indices = {column.name: index for index, column in enumerate(sample.features)}
    max_terms = 2 * len(tree.nodes) + sum(len(node.terms) for node in fixed_nodes.values())
    terms, coefficients = np.zeros(max_terms, TERM), np.zeros((max_terms, sample.n_scores))
    is_active, term_indices, node_indices = np.zeros(coefficients.shape, bool), count(), count()
    masks: list[bool] = []
    fixed_parts: list[FixedNode | Term] = []

    def add_term(node_index: int, kind: int, name: str | None, part: FixedNode | Term | None) -> int:
        term = terms[index := next(term_indices)]
        term["node"], term["kind"] = node_index, kind
        term["feature"] = 0 if name is None else feature_indices[name]
        if part is not None:
            fixed_parts.append(part)
            term["fixed_number"] = len(fixed_parts)
        return index

    stack = [(ROOT, np.zeros(sample.n_scores))]
    while stack:
        node_id, scores = stack.pop()
        node, fixed, node_index = tree.nodes[node_id], fixed_nodes.get(node_id), next(node_indices)
        index = add_term(node_index, INTERCEPT, None, fixed)
        if node_id == ROOT:
            coefficients[index], is_active[index] = constant.coefficients[0], True
        elif fixed and fixed.intercepts:
            is_active[index] = np.not_equal(fixed.intercepts, 0)
        elif node.n_rows:
            coefficients[index] = _estimate_intercepts(sample, node.outcome, scores)
        scores = scores + coefficients[index]
        for given in fixed.terms if fixed else ():
            index = add_term(
                node_index, LINEAR if isinstance(given, LinearTerm) else STEP, given.column, given
            )
            is_active[index] = np.not_equal(given.coefficients, 0) | (not any(given.coefficients))
            if isinstance(given, LinearTerm):
                terms[["low", "high", "origin", "scale"]][index] = *given.constants[:3], 1.0
            else:
                _encode_condition(
                    given.condition, sample.features[terms["feature"][index]], terms[index], masks
                )
        if (split := node.split) and node_id in split_ids:
            term = terms[
                add_term(node_index, SPLIT, split.column, fixed if fixed and fixed.children else None)
            ]
            default, term["condition_nats"] = split.otherwise or 0, node.bits.cut * log(2)
            _encode_condition(split.conditions[1 - default], sample.features[term["feature"]], term, masks)
            stack += [(split.children[branch], scores) for branch in (1 - default, default)]
    is_active |= (coefficients != 0) | ((terms["kind"] == INTERCEPT)[:, None] & (sample.n_scores == 1))
    n_terms = next(term_indices)
    order = np.lexsort((terms["kind"][:n_terms], terms["node"][:n_terms]))
    model = replace(
        constant,
        terms=terms[order],
        coefficients=coefficients[order],
        is_active=is_active[order],
        masks=np.array(masks, bool),
        fixed_parts=tuple(fixed_parts),
    )
    design = build_design(model, sample.values)
    for term in model.terms:
        if term["kind"] != INTERCEPT:
            node_rows = design.nodes[term["node"]]
            _complete_term(sample, model.masks, term, design.order[node_rows["start"] : node_rows["stop"]])
    return model


def _complete_term(sample: Sample, masks: np.ndarray, term: Record, rows: np.ndarray) -> None:
    """Set the code length that the screening would, and standardize a linear term.

    The plain tree's code differs, because it gives credit for nearly equal thresholds.
    """
    counts = np.bincount(sample.bins[term["feature"], rows], minlength=1)
    n_used, has_missing = int(np.count_nonzero(counts[1:])), bool(counts[MISSING_BIN])
    if term["kind"] == LINEAR:
        values = sample.values[term["feature"], rows]
        values = values[~np.isnan(values)]
        clipped = values.clip(term["low"], term["high"])
        is_hinge = np.count_nonzero(clipped != values) > 2 * TAIL_FRACTION * len(values)
        term["condition_nats"] = HINGE_NATS + log(max(n_used - 2, 1)) if is_hinge else LINEAR_NATS
        # With few rows, the deviation may be far below that of the rows to which the term will apply.
        width = term["high"] - term["low"]
        term["scale"] = max(clipped.std() if len(values) else 0.0, width * MIN_SCALE_RATIO) or 1.0
    elif term["mask_offset"] == NONE:
        term["condition_nats"] = log(max(2 * n_used - 1 if has_missing else n_used - 1, 1))
    elif term["kind"] == STEP:
        n_listed = masks[term["mask_offset"] + np.flatnonzero(counts[1:])].sum()
        n_listed += has_missing and term["matches_missing"]
        term["condition_nats"] = subset_bits(max(n_used + has_missing, 2), max(int(n_listed), 1)) * log(2)
    term["condition_nats"] += STEP_NATS * (term["kind"] == STEP)


def _select_splits(tree: Tree, max_splits: float, fixed_ids: set[int]) -> set[int]:
    """Select further splits from the root down, the node with the most rows first."""
    split_ids = [node_id for node_id, node in tree.nodes.items() if node.split and node_id not in fixed_ids]
    split_ids.sort(key=lambda node_id: -tree.nodes[node_id].n_rows)
    return fixed_ids.union(split_ids[: int(min(max_splits, len(split_ids)))])


def _estimate_intercepts(sample: Sample, outcome: Record, scores: np.ndarray) -> np.ndarray:
    """Return what a node should add to its parent's `scores`."""
    if target_scale := sample.encoder.target_scale:
        return target_scale.standardize_values(np.array([outcome.value])) - scores
    counts = np.array(outcome.counts)
    if sample.n_scores == 1:
        return np.diff(np.log(counts + 0.5)) - scores
    expected = np.exp(scores - scores.max())
    expected *= counts.sum() / expected.sum()
    changes = np.log((counts + 0.25) / (expected + 0.25))
    return np.where(counts * changes - expected * np.expm1(changes) > MIN_INTERCEPT_NATS, changes, 0.0)


def _encode_condition(condition: Condition, column: Column, term: Record, masks: list[bool]) -> None:
    term["matches_missing"], term["mask_offset"] = condition.contains(None), NONE
    term["threshold"], term["is_inverted"] = inf, isinstance(condition, AtMost | IsPresent)
    if isinstance(condition, AtMost | Above):
        term["threshold"] = convert_threshold_to_float(condition.threshold)
    elif column.kind is ColumnType.CATEGORY:
        term["mask_offset"] = len(masks)
        # The last one is for pooled categories.
        masks += [*map(condition.contains, column.levels), isinstance(condition, IsPresent)]
    elif isinstance(condition, OneOf):
        term["is_inverted"] = is_low = column.levels[0] in condition.levels
        term["threshold"] = (
            len(condition.levels) if is_low else len(column.levels) - len(condition.levels)
        ) - 1
