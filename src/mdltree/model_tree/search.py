"""Search for the shortest description: add terms greedily, and delete those that do not pay."""

from collections import Counter
from dataclasses import replace
from math import ceil, inf, sqrt
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from mdltree.model.structure import FixedNode
from mdltree.model.tree import Tree
from mdltree.model_tree.candidates import build_terms, score_inactive_coefficients, score_terms, screen_model
from mdltree.model_tree.design import Design
from mdltree.model_tree.fit import Fit
from mdltree.model_tree.initial_model import convert_tree
from mdltree.model_tree.objective import CLASSIFICATION_WEIGHTS, REGRESSION_WEIGHTS, STRICT_WEIGHTS, Objective
from mdltree.model_tree.sample import Sample
from mdltree.model_tree.screening import STEP_NATS, STEP_SLOT
from mdltree.model_tree.terms import (
    FLAG_NATS,
    INTERCEPT,
    LINEAR,
    SPLIT,
    STEP,
    Model,
    compute_choice_nats,
)
from mdltree.runtime.threads import ThreadPool

MAX_FAILURES = 4  # Consecutive rounds that do not shorten the description.
MIN_IMPROVEMENT_NATS = 0.1
MAX_DELETED_SAVING_NATS = 2.0  # Estimates are inexact, so a term that seems to save less is also tried.
MAX_COEFFICIENT_ROUNDS = 4
FIXED_SWEEPS = 20  # Given terms all start at 0.
RESCORED_ROOT_CANDIDATES = 8  # Candidates are rescored until they have this many times the sample's rows.
TERMS_PER_EXTRA_TERM = 8  # A round adds one term, and one more for each such number in the model.
MIN_GAIN_RATIO = 0.3  # Of such a further term, relative to the best one.
# The refits of one search at an effort of 1: this many cells (rows times scores), and at least MIN_FITS.
WORK_CELLS, MIN_FITS, FEATURES_PER_CELL = 16_000_000, 24, 32
MAX_SPLIT_SLOPES, MAX_SLOPE_SPLIT_LEAVES, MIN_SLOPE_SPLIT_NATS = 6, 8, 4.0  # See `_try_slope_split`.
MAX_SEPARATION_NATS = 2.0  # If separating branches costs more, a search avoids constrained splits.
MAX_SPLIT_STEPS = 4  # The largest steps that `split_at_steps` tries.
TOP_SPLITS = 3  # Regression also starts from this many splits of the plain tree.
# On noise, the weak terms rarely save more nats than the first value plus the second for each unused feature.
CHANCE_NATS, CHANCE_NATS_PER_FEATURE = 4.0, 0.35
THRESHOLD_CHANCE_NATS = 1.0  # Times the square root of the feature count.
MIN_STRICT_CLASS_ROWS, MAX_STRICT_TERMS = 300, 20


class Limits(NamedTuple):
    max_terms: float
    max_depth: float
    max_leaf_nodes: float
    min_leaf_weight: float
    effort: float
    splits_constrained_features: bool = True  # If not, a feature with a direction has only terms.


def find_best_fit(
    sample: Sample,
    plain_tree: Tree,
    tree_weight: float,
    limits: Limits,
    n_threads: int,
    structure: FixedNode | None,
) -> tuple[Fit, Fit]:
    """Return the best fit and the constant one.

    The searches start from the given `structure` alone, and from `plain_tree`, which was fitted with it.
    """
    is_regression = not sample.encoder.n_classes
    weights = REGRESSION_WEIGHTS if is_regression else CLASSIFICATION_WEIGHTS
    # The way to a monotonic model may lead through models whose branches overlap.
    objective, relaxed = (
        Objective(sample, weights, tree_weight, allows_overlap) for allows_overlap in (False, True)
    )
    constant, slope_columns = objective.fit_constant(), _build_slope_columns(sample, plain_tree)
    simplest = constant
    if structure:
        model = convert_tree(plain_tree, sample, constant.model, 0, structure)
        simplest = Search(objective, limits, None).prune_model(objective.fit_model(model, FIXED_SWEEPS))
        if not model.is_open.any():
            return simplest, constant

    def run_search(
        n_splits: int, objective: Objective = relaxed, limits: Limits = limits
    ) -> tuple[float, Fit]:
        """Return the nats by which the searches are compared, and the fit."""
        search = Search(objective, limits, slope_columns)
        if n_splits:
            fit = objective.fit_model(
                convert_tree(plain_tree, sample, constant.model, n_splits, structure), max_sweeps=6
            )
        else:  # A fit of its own, because a fit's buffers cannot be shared between threads.
            start = objective.fit_model(simplest.model) if structure else objective.fit_constant()
            fit = search.grow_model(start, is_linear_only=True)
        grown = search.prune_model(search.grow_model(fit))
        # Thresholds are selected from many, so some pay by chance. They need a margin over the linear model.
        margin = tree_weight * THRESHOLD_CHANCE_NATS * sqrt(objective.n_features)
        nats = objective.compute_nats(grown) + margin
        if not n_splits and objective.compute_nats(fit) < nats:
            fit = search.prune_model(fit)
            return objective.compute_nats(fit), fit
        return nats, grown

    n_splits = plain_tree.n_leaves - int(simplest.model.is_leaf.sum())
    if n_splits > (max_splits := limits.max_terms - simplest.model.n_terms):
        n_splits = int(max_splits) // 2
    starts = sorted({0, n_splits, min(TOP_SPLITS, n_splits) * is_regression})
    with ThreadPool(n_threads) as threads:
        results = threads.map(run_search, starts, sample.values.size * sample.n_scores)
        _, best = min(results, key=itemgetter(0))
    if sample.directions.any():
        overlapping, best = best, objective.fit_model(best.model)
        if objective.compute_nats(best) > objective.compute_nats(overlapping) + MAX_SEPARATION_NATS:
            _, additive = run_search(0, objective, limits._replace(splits_constrained_features=False))
            search = Search(objective, limits)
            best = min(search.prune_model(best), search.split_at_steps(additive), key=objective.compute_nats)
    return _reject_chance_terms(objective, best, simplest, tree_weight, limits), constant


def _build_slope_columns(sample: Sample, plain_tree: Tree) -> np.ndarray | None:
    """Standardize the numeric features that `plain_tree` splits most rows on. None with several scores."""
    row_counts: Counter[str] = Counter()
    for node in plain_tree.nodes.values():
        if node.split:
            row_counts[node.split.column] += ceil(node.n_rows)
    counts = np.array([row_counts[column.name] for column in sample.features]) * (sample.lows < sample.highs)
    features = (-counts).argsort(kind="stable")[: min(MAX_SPLIT_SLOPES, int(np.count_nonzero(counts)))]
    if sample.n_scores > 1 or not len(features):
        return None
    values = sample.values[features].clip(sample.lows[features, None], sample.highs[features, None])
    return np.nan_to_num(
        (values - np.nanmean(values, 1, keepdims=True)) / np.nanstd(values, 1, keepdims=True)
    )


def _reject_chance_terms(
    objective: Objective, fit: Fit, constant: Fit, tree_weight: float, limits: Limits
) -> Fit:
    """Keep the terms that pay only under the low weights if together they save more than chance explains.

    With several scores and small classes, or many terms, the only alternative is the constant model: strict
    weights would delete too much, or deleting would take too long. `constant` has any given structure.
    """
    sample, strict = objective.sample, Objective(objective.sample, STRICT_WEIGHTS, tree_weight)

    def is_within_chance(simpler: Fit) -> bool:
        terms = simpler.model.terms
        n_unused = objective.n_features - len(set(terms["feature"][terms["kind"] != INTERCEPT].tolist()))
        chance_nats = tree_weight * (CHANCE_NATS + CHANCE_NATS_PER_FEATURE * n_unused) * sqrt(sample.n_scores)
        return objective.compute_nats(simpler) <= objective.compute_nats(fit) + chance_nats

    has_small_classes = sample.weights.sum() < MIN_STRICT_CLASS_ROWS * sample.n_scores
    skips_pruning = sample.n_scores > 1 and (has_small_classes or fit.model.n_terms > MAX_STRICT_TERMS)
    if skips_pruning and not is_within_chance(constant):
        return fit
    sparse = Search(strict, limits).prune_model(fit)
    if strict.compute_nats(sparse) >= strict.compute_nats(constant):
        sparse = constant
    # In a sparse truth, the weakest strong term saves more than all weak terms together. Otherwise effect
    # sizes decrease gradually, and the weak terms are probably real. With no strong term, this is infinite.
    gap_nats = strict.estimate_term_savings(sparse).min()
    is_sparse = objective.compute_nats(sparse) <= objective.compute_nats(fit) + gap_nats
    return sparse if is_sparse and is_within_chance(sparse) else fit


class Search:
    """One search. Its budget counts refits and not time, so the result is the same on any machine."""

    def __init__(self, objective: Objective, limits: Limits, slope_columns: np.ndarray | None = None) -> None:
        self.slope_columns = slope_columns
        self.objective, self.limits, self.sample = objective, limits, objective.sample
        n_cells = (
            self.sample.weights.size * self.sample.n_scores * (1 + objective.n_features / FEATURES_PER_CELL)
        )
        self.max_fits, self.n_fits = max(MIN_FITS, max(limits.effort, 1) * WORK_CELLS / n_cells), 0

    def _fit_model(self, model: Model) -> Fit:
        self.n_fits += 1
        return self.objective.fit_model(model)

    def grow_model(self, fit: Fit, is_linear_only: bool = False) -> Fit:
        """Add terms until several rounds in a row fail to shorten the description. Return the best fit."""
        best, best_nats, n_failures = fit, self.objective.compute_nats(fit), 0
        max_fits = 0.75 * self.max_fits  # The rest is for deletions.
        while (
            n_failures < MAX_FAILURES and fit.model.n_terms < self.limits.max_terms and self.n_fits < max_fits
        ):
            model = self._add_best_terms(fit, self._update_coefficient_set(fit), is_linear_only)
            if model is None:
                break
            previous, fit = fit, self._fit_model(model)
            if not is_linear_only:
                fit = self._try_slope_split(previous, fit)
            nats = self.objective.compute_nats(fit)
            n_failures = 0 if nats < best_nats - MIN_IMPROVEMENT_NATS else n_failures + 1
            if nats < best_nats:
                best, best_nats = fit, nats
        return best

    def _try_slope_split(self, fit: Fit, alternative: Fit) -> Fit:
        """Return `alternative` or, if shorter, `fit` with a split between different slopes and one term.

        Such a split may save nothing alone. It is a step in the derivatives of slopes on `slope_columns`.
        """
        model, design, state, limits = fit.model, fit.design, fit.state, self.limits
        has_room = model.is_leaf.sum() < min(MAX_SLOPE_SPLIT_LEAVES, limits.max_leaf_nodes)
        if self.slope_columns is None or not has_room or model.n_terms + 2 > limits.max_terms:
            return alternative
        columns = self.slope_columns[:, design.order]
        state = state._replace(gradients=state.gradients * columns, hessians=state.hessians * columns**2)
        costs, compute_nats = (
            self.objective.build_costs(model, limits.min_leaf_weight),
            self.objective.compute_nats,
        )
        screening = screen_model(self.sample, model, design, state, costs, allows_slopes=False)
        can_split = model.is_leaf & model.is_open & (design.nodes["depth"] < limits.max_depth)
        gains = np.where(can_split[:, None, None], screening.results["gain"], -inf)
        gains[:, self.sample.directions != 0] = -inf  # Branches with different slopes would overlap.
        if gains.max() < max(compute_nats(fit) - compute_nats(alternative), 0) + MIN_SLOPE_SPLIT_NATS:
            return alternative
        terms, masks = build_terms(self.sample, design, state, screening, np.array([gains.argmax()]))
        terms["kind"], terms["condition_nats"] = SPLIT, terms["condition_nats"] - STEP_NATS
        fit = self._fit_model(model.add_terms(terms, np.ones((1, 1), bool), masks))
        extended = self._add_best_terms(fit, fit.model, is_linear_only=False)
        return min(alternative, self._fit_model(extended or fit.model), key=compute_nats)

    def split_at_steps(self, fit: Fit) -> Fit:
        """Turn a leaf's step into a split with one more term below it, while that shortens the description.

        The other terms stay above the split, where they cannot make its branches overlap.
        """
        compute_nats, limits, model = self.objective.compute_nats, self.limits, fit.model
        if model.n_terms >= limits.max_terms or model.is_leaf.sum() >= limits.max_leaf_nodes:
            return fit
        can_split = model.is_leaf & model.is_open & (fit.design.nodes["depth"] < limits.max_depth)
        is_step = (model.terms["kind"] == STEP) & (model.terms["fixed_number"] == 0)
        steps, best = np.flatnonzero(is_step & can_split[model.terms["node"]]), fit
        for index in steps[
            (-np.abs(model.coefficients[steps, 0])).argsort(kind="stable")[:MAX_SPLIT_STEPS], None
        ]:
            terms = model.terms[index]
            terms["kind"], terms["condition_nats"] = SPLIT, terms["condition_nats"] - STEP_NATS
            split = self._fit_model(
                model.delete_terms(index).add_terms(terms, np.ones((1, 1), bool), model.masks)
            )
            if extended := self._add_best_terms(split, split.model, is_linear_only=False):
                best = min(best, self._fit_model(extended), key=compute_nats)
        return fit if best is fit else self.split_at_steps(self.prune_model(self.grow_model(best)))

    def prune_model(self, fit: Fit) -> Fit:
        """Delete terms in the order of their estimated saving, while a refit confirms the deletion."""
        compute_nats, n_failures, max_count = self.objective.compute_nats, 0, len(fit.model.terms)
        while n_failures < MAX_FAILURES - 1 and self.n_fits < self.max_fits:
            savings = self.objective.estimate_term_savings(fit)
            order = savings.argsort(kind="stable")[n_failures:]
            order = order[savings[order] < MAX_DELETED_SAVING_NATS]
            if not len(order):
                break
            order = order[: max(1, min(max_count, np.count_nonzero(savings[order] < 0)))]
            indices = order[_select_compatible(fit.design, fit.model.terms[order])]
            model = self._update_coefficient_set(fit, updates_priors=False)
            pruned = self._fit_model(model.delete_terms(indices))
            if compute_nats(pruned) < compute_nats(fit):
                fit, n_failures = pruned, 0
            elif len(indices) > 1:
                max_count = len(indices) // 2
            else:
                n_failures += 1
        for _ in range(MAX_COEFFICIENT_ROUNDS):
            updated = self._fit_model(self._update_coefficient_set(fit))
            if compute_nats(updated) > compute_nats(fit) - MIN_IMPROVEMENT_NATS:
                break
            fit = updated
        return fit

    def _update_coefficient_set(self, fit: Fit, updates_priors: bool = True) -> Model:
        """With several scores, activate and deactivate single coefficients."""
        model, objective = fit.model, self.objective
        if updates_priors:
            model = replace(model, precisions=objective.estimate_precisions(fit))
        if self.sample.n_scores == 1:
            return model
        gains, costs = np.zeros(model.coefficients.shape), objective.build_costs(model)
        score_inactive_coefficients(fit.design, fit.state, fit.system, costs, model.is_active, gains)
        may_shrink = (model.terms["kind"] == INTERCEPT) | (model.is_active.sum(axis=1) > 1)
        may_shrink[0] = False
        gains = np.where(
            model.is_active & may_shrink[:, None], -objective.estimate_coefficient_savings(fit), gains
        )
        gains[(model.terms["fixed_number"] > 0) & (model.terms["kind"] != INTERCEPT)] = 0
        # The estimates assume that nothing else changes: allow one change per term, and per score and path.
        scores, best_gains = gains.argmax(axis=1), gains.max(axis=1)
        is_active, ends = model.is_active.copy(), fit.design.nodes["end"].tolist()
        changed_nodes: list[list[int]] = [[] for _ in range(self.sample.n_scores)]
        for index in (-best_gains).argsort(kind="stable")[: np.count_nonzero(best_gains > 0)].tolist():
            node, score = int(model.terms["node"][index]), scores[index]
            if not _shares_rows(ends, node, changed_nodes[score]):
                is_active[index, score] ^= True
                changed_nodes[score].append(node)
        return model.set_active(is_active)

    def _add_best_terms(self, fit: Fit, model: Model, is_linear_only: bool) -> Model | None:
        """Add the best candidate even if it does not pay, and in a large model further ones that do."""
        sample, objective, limits, design = self.sample, self.objective, self.limits, fit.design
        costs = objective.build_costs(model, limits.min_leaf_weight, is_linear_only)
        screening = screen_model(sample, model, design, fit.state, costs)
        max_splits = 0 if is_linear_only else limits.max_leaf_nodes - model.is_leaf.sum()
        can_split = model.is_leaf & (design.nodes["depth"] < limits.max_depth) & (max_splits > 0)
        is_splittable = (sample.directions == 0) | limits.splits_constrained_features
        kinds = np.full(screening.results.shape, LINEAR)  # By node, feature and slot, as is `choice_nats`.
        kinds[..., STEP_SLOT] = np.where(can_split[:, None] & is_splittable, SPLIT, STEP)
        choice_nats = compute_choice_nats(
            kinds, model.node_term_counts[:, None, None] + 1, objective.n_features, objective.choice_weights
        )
        choice_nats += (kinds == SPLIT) * (4 * FLAG_NATS - STEP_NATS)
        screened = screening.results["gain"] - objective.structure_weight * choice_nats
        screened[~model.is_open] = -inf
        max_count = int(min(1 + model.n_terms // TERMS_PER_EXTRA_TERM, limits.max_terms - model.n_terms))
        indices = _select_screened(design, screened, 3 * RESCORED_ROOT_CANDIDATES + 4 * max_count)
        if not len(indices):
            return None

        terms, masks = build_terms(sample, design, fit.state, screening, indices)
        gains, is_active = score_terms(sample, design, fit.state, fit.system, costs, terms, masks)
        if gains.max() == -inf:
            return None
        gains -= objective.structure_weight * (choice_nats.ravel()[indices] + terms["condition_nats"])
        terms["kind"] = kinds.ravel()[indices]
        terms["condition_nats"] -= (terms["kind"] == SPLIT) * STEP_NATS
        n_paying = np.count_nonzero(gains > max(MIN_GAIN_RATIO * gains.max(), 0))
        order = (-gains).argsort(kind="stable")[: max(1, n_paying)]
        order = order[_select_compatible(design, terms[order])[:max_count]]
        is_split = terms["kind"][order] == SPLIT
        order = order[~is_split | (is_split.cumsum() <= max_splits)]
        return model.add_terms(terms[order], is_active[order], masks)


def _select_screened(design: Design, gains: np.ndarray, max_count: int) -> np.ndarray:
    """Return the flat indices of the best candidates. `gains` is by node, feature and slot."""
    indices = np.flatnonzero(gains > -inf)
    indices = indices[(-gains.ravel()[indices]).argsort(kind="stable")[:max_count]]
    row_counts = (design.nodes["stop"] - design.nodes["start"])[indices // gains[0].size]
    return indices[row_counts.cumsum() <= RESCORED_ROOT_CANDIDATES * len(design.order)]


def _select_compatible(design: Design, terms: np.ndarray) -> list[int]:
    """Select terms in order, except those that share a node, or a feature and rows, with a selected one."""
    indices_by_node: dict[int, int] = {}
    nodes_by_feature: dict[int, list[int]] = {}
    ends = design.nodes["end"].tolist()
    for index, (node, feature) in enumerate(terms[["node", "feature"]].tolist()):
        others = nodes_by_feature.setdefault(feature, [])
        if node not in indices_by_node and not _shares_rows(ends, node, others):
            indices_by_node[node] = index
            others.append(node)
    return list(indices_by_node.values())


def _shares_rows(subtree_ends: list[int], node: int, others: list[int]) -> bool:
    return any(other < subtree_ends[node] and node < subtree_ends[other] for other in others)
