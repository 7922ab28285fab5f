"""Replace a pruned tree that reaches `max_leaf_nodes` or `max_depth` by the best one found for that limit."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from mdltree.data.dataset import Dataset
from mdltree.learner.binning import BinMapper
from mdltree.learner.criteria.base import Criterion
from mdltree.learner.criteria.classification import ClassificationCriterion
from mdltree.learner.criteria.regression.criterion import RegressionCriterion
from mdltree.learner.parameters import Parameters
from mdltree.learner.pruning import LEAF_BITS, PrunedTree, compute_node_bits, prune_tree
from mdltree.learner.size_limit.objective import compute_error_bits
from mdltree.learner.size_limit.problem import (
    BinnedSample,
    Branch,
    build_targets,
    extract_branch,
    iter_branches,
    set_residual_variance,
)
from mdltree.learner.size_limit.refit import Refitter
from mdltree.learner.size_limit.sample import draw_sample
from mdltree.learner.size_limit.search import TreeSearch, estimate_two_level_work
from mdltree.learner.size_limit.splits import MAX_SUBSET_CATEGORIES
from mdltree.learner.structs import TrainingContext
from mdltree.learner.training_tree import SPLIT, TrainingTree
from mdltree.model.tree import Tree

MAX_LEAVES = 256  # A larger tree is only pruned.
MIN_FEATURES, MAX_FEATURES, MAX_FEATURES_TIMES_CLASSES = 16, 128, 4096
MAX_SAMPLE_ROWS, MAX_SAMPLE_VALUES = 60_000, 2_000_000
SEARCH_BINS, FINAL_BINS, MAX_BINS_TIMES_CLASSES = 32, 4096, 1 << 20
SEARCH_SUBSET_CATEGORIES = 5
EXHAUSTIVE_BINS = (MAX_SAMPLE_ROWS, 256, 128, 64, 32, 16)
# At effort 1. A unit of work is about one histogram update.
MIN_BUDGET, MAX_BUDGET, BUDGET_PER_VALUE, EXHAUSTIVE_BUDGET = 1e8, 5e8, 1200, 4e8


def fit_within_limits(
    dataset: Dataset,
    mapper: BinMapper,
    criterion: Criterion,
    context: TrainingContext,
    parameters: Parameters,
    grown: TrainingTree,
    pruned: PrunedTree,
    build_tree: Callable[[TrainingTree, PrunedTree], Tree],
) -> Tree:
    """`grown` and `pruned` are the result without this search, which is returned unless it is improved."""
    tree, max_depth = build_tree(grown, pruned), int(context.parameters["max_depth"][0])
    is_supported = type(criterion) in (ClassificationCriterion, RegressionCriterion)
    if not is_supported or grown.nodes["state"][0] != SPLIT or tree.n_leaves > MAX_LEAVES:
        return tree
    priors = criterion.build_priors(grown.statistics[0])
    is_at_limit = tree.depth == max_depth or tree.n_leaves == parameters.max_leaf_nodes
    if parameters.max_leaf_nodes and not is_at_limit:  # A pair of splits may exceed the limit only together.
        unlimited = prune_tree(context, grown, priors, replace(parameters, max_leaf_nodes=None))
        is_at_limit = unlimited.is_split.sum() >= parameters.max_leaf_nodes
    if not is_at_limit and max_depth > 2:
        return tree

    refitter, seed = (
        Refitter(dataset, mapper, criterion, context),
        extract_branch(context, grown, pruned.is_split),
    )
    max_leaves = min(parameters.max_leaf_nodes or MAX_LEAVES, 2 * tree.n_leaves + 8, 2 ** min(max_depth, 16))
    features = _select_features(refitter, seed)
    solver = _Solver(dataset, criterion, context, features, seed, int(grown.nodes["weight"][0]))
    root = solver.find_tree(max_leaves, parameters.effort, requires_optimum=not is_at_limit)
    if root is None:
        return tree

    refitted = refitter.refit_tree(root)
    is_split = refitted.nodes["state"] == SPLIT
    leaves = np.flatnonzero(~is_split)
    prior = min(
        priors, key=lambda prior: compute_node_bits(context, refitted, prior, leaves, LEAF_BITS).sum()
    )
    result = build_tree(refitted, pruned._replace(is_split=is_split, prior=prior))
    is_justified = parameters.tree_weight < 1 or result.bits.total <= result.bits.baseline
    # A sample can misjudge the size of a leaf, and can miss a rare class or a row with many copies.
    is_allowed = refitted.nodes["weight"].min() >= context.parameters["min_leaf_weight"][0]
    is_better = solver.has_all_rows or _compute_loss(result) < _compute_loss(tree)
    if not (is_justified and is_allowed and is_better):
        return tree
    return replace(result, parameters={**result.parameters, **solver.recorded_parameters})


def _select_features(refitter: Refitter, seed: Branch | None) -> list[int]:
    """Return all features, or in a wide table those of `seed` and those of highest score at the root."""
    n_features, n_statistics = len(refitter.context.features), len(refitter.context.statistics)
    max_features = min(MAX_FEATURES, max(MIN_FEATURES, MAX_FEATURES_TIMES_CLASSES // n_statistics))
    if n_features <= max_features:
        return list(range(n_features))
    best = (-refitter.compute_root_scores()).argsort(kind="stable")[:max_features].tolist()
    return sorted({*best, *_list_features(seed)})


def _list_features(root: Branch | None) -> list[int]:
    return sorted({branch.feature for branch in iter_branches(root)})


def _compute_loss(tree: Tree) -> float:
    """Return a number that increases with the cost of the leaves on every row."""
    nodes = map(tree.nodes.__getitem__, tree.leaves)
    leaves: list[tuple[float, Any]] = [(node.n_rows, node.outcome) for node in nodes]
    if not tree.classes:
        return float(np.hypot.reduce([n_rows**0.5 * outcome.deviation for n_rows, outcome in leaves]))
    n_errors = sum(n_rows - max(outcome.counts) for n_rows, outcome in leaves)
    return tree.bits.data + compute_error_bits(len(tree.classes)) * n_errors


class _Solver:
    """Searches a sample of the rows, starting from the pruned tree `seed`."""

    def __init__(
        self,
        dataset: Dataset,
        criterion: Criterion,
        context: TrainingContext,
        features: list[int],
        seed: Branch | None,
        total_weight: int,
    ) -> None:
        self.context, self.features, self.seed = context, features, seed
        self.sample = draw_sample(dataset, features, min(MAX_SAMPLE_ROWS, MAX_SAMPLE_VALUES // len(features)))
        self.has_all_rows = self.sample.weights.sum() == total_weight
        self.recorded_parameters: dict[str, float | str] = {}
        if not isinstance(criterion, RegressionCriterion):
            self.targets = build_targets(context, self.sample, total_weight, None)
            return
        # Under squared error, one outlier would attract the splits.
        median, radius = criterion.encoder.median, criterion.encoder.outlier_threshold
        self.targets = build_targets(context, self.sample, total_weight, (median - radius, median + radius))
        search = TreeSearch(self._bin_sample(_list_features(seed) or features[:1], 2, seed), seed, MAX_LEAVES)
        self.recorded_parameters["residual_fraction"] = set_residual_variance(
            self.targets, search.measure_cost(search.tree)
        )

    def find_tree(self, max_leaves: int, effort: float, requires_optimum: bool) -> Branch | None:
        """Return None if no split pays, or if `requires_optimum` and an exhaustive search is too slow."""
        search = self._search_exhaustively(max_leaves, effort * EXHAUSTIVE_BUDGET)
        if search is None:
            if requires_optimum:
                return None
            self.targets.objective["max_subset_categories"] = SEARCH_SUBSET_CATEGORIES
            search = TreeSearch(
                self._bin_sample(self.features, SEARCH_BINS, self.seed), self.seed, max_leaves
            )
            budget = min(max(BUDGET_PER_VALUE * search.problem.bins.size, MIN_BUDGET), MAX_BUDGET)
            search.search_candidates(effort * budget)
        root = search.get_result()
        if root is None or search.sample.has_all_thresholds:
            return root
        search = TreeSearch(self._bin_sample(_list_features(root), FINAL_BINS, root), root, max_leaves)
        search.optimize_locally()
        return search.get_result()

    def _search_exhaustively(self, max_leaves: int, budget: float) -> TreeSearch | None:
        """Solve a depth of one or two with as many thresholds as `budget` allows, or else return None."""
        max_depth = self.context.parameters["max_depth"][0]
        if max_depth > 2 or not self.has_all_rows or len(self.features) < len(self.context.features):
            return None
        self.targets.objective["max_subset_categories"] = MAX_SUBSET_CATEGORIES
        sample = self._bin_sample(self.features, MAX_SAMPLE_ROWS, self.seed)
        problem, n_rows = sample.problem, len(self.sample.weights)
        for max_bins in EXHAUSTIVE_BINS:
            if max_depth == 1 or estimate_two_level_work(problem, n_rows, max_bins).sum() <= budget:
                break
        else:
            return None
        if max_bins < MAX_SAMPLE_ROWS:
            sample = self._bin_sample(self.features, max_bins, self.seed)
        search = TreeSearch(sample, self.seed, max_leaves)
        search.solve_exhaustively()
        category_bins = problem.bins[problem.features["is_categorical"] > 0]
        has_all_sets = all(len(np.unique(bins)) <= MAX_SUBSET_CATEGORIES for bins in category_bins)
        if has_all_sets and not problem.features["direction"].any():  # `constraints` may change the tree.
            thresholds = "all" if sample.has_all_thresholds else sample.max_bins - 1
            self.recorded_parameters["optimal_thresholds"] = thresholds
        return search

    def _bin_sample(self, features: list[int], max_bins: int, seed: Branch | None) -> BinnedSample:
        columns = tuple(self.sample.columns[self.features.index(feature)] for feature in features)
        max_bins = min(max_bins, MAX_BINS_TIMES_CLASSES // len(self.context.statistics))
        sample = self.sample._replace(columns=columns)
        return BinnedSample(self.context, sample, features, self.targets, max_bins, seed)
