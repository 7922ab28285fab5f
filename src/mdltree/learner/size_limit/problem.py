"""A sample in bins, and the conversion between splits on those bins and splits on values."""

from collections.abc import Iterator, Sequence
from math import log, log2
from typing import NamedTuple

import numpy as np

from mdltree.data.table import UNSEEN
from mdltree.learner.context import get_n_log_n_table
from mdltree.learner.size_limit.objective import (
    CLASS_LOSS,
    MAX_THRESHOLD_BITS,
    OBJECTIVE,
    SEARCH_FEATURE,
    SPLIT_SLOPE,
    SQUARED_LOSS,
    SUM,
    Problem,
    compute_error_bits,
)
from mdltree.learner.size_limit.sample import RowSample
from mdltree.learner.size_limit.subtrees import SEARCH_NODE, SearchTree
from mdltree.learner.structs import CATEGORICAL, MISSING_BIN, NONE, ORDERED, TrainingContext
from mdltree.learner.training_tree import STRUCTURE_BITS, TrainingTree

MAX_STEPS = 1 << 24  # Of a numeric target. Sums of integers do not depend on the order of the rows.
MAX_CLASS_ROW_BITS = 128.0  # With MAX_STEPS, it sets the resolution of routing values.
MIN_RESIDUAL_FRACTION = 1e-8  # Otherwise rounding errors would exceed the cost of a split.


class Branch(NamedTuple):
    """A split with its subtrees, independent of any bins of numbers. None is a leaf."""

    feature: int  # An index into `Dataset.features`.
    threshold: float  # Numbers, or bins of ordered categories, up to this go left. NaN for a category set.
    right_bins: np.ndarray  # The categories that go right, as bins, and MISSING_BIN if missing values do.
    children: tuple[Branch | None, Branch | None]


def iter_branches(branch: Branch | None) -> Iterator[Branch]:
    if branch:
        yield branch
        for child in branch.children:
            yield from iter_branches(child)


def extract_branch(
    context: TrainingContext, tree: TrainingTree, is_split: np.ndarray, index: int = 0
) -> Branch | None:
    """Return the pruned subtree of a training tree at node `index`."""
    if not is_split[index]:
        return None
    node = tree.nodes[index]
    feature, n_left, left = int(node["feature"]), int(node["n_left"]), int(node["left"])
    bins = tree.split_bins[node["split_bins_start"] :][: node["n_bins"]].astype(np.int64)
    left_child, right_child = (extract_branch(context, tree, is_split, left + side) for side in range(2))
    kind = context.features["kind"][feature]
    if kind == CATEGORICAL:
        return Branch(feature, np.nan, bins[n_left:], (left_child, right_child))
    if bins[n_left - 1] == MISSING_BIN:
        return Branch(feature, np.inf, np.array([MISSING_BIN]), (right_child, left_child))
    threshold = bins[n_left - 1] if kind == ORDERED else node["max_left_value"]
    right_bins = np.array([MISSING_BIN] if node["missing_side"] == 1 else [], np.int64)
    return Branch(feature, float(threshold), right_bins, (left_child, right_child))


class BinnedSample:
    """The `Problem` of a sample. Ordered features get up to `max_bins` bins, and the thresholds of `seed`."""

    def __init__(
        self,
        context: TrainingContext,
        sample: RowSample,
        features: Sequence[int],
        base: Problem,
        max_bins: int,
        seed: Branch | None,
    ) -> None:
        """`base` is the result of `build_targets`."""
        self.features, self.max_bins, self.has_all_thresholds = list(features), max_bins, True
        self.upper_values: list[np.ndarray] = []  # By feature, the highest value of each bin after the first.
        layouts, bins = [], np.empty((len(features), len(sample.weights)), np.uint16)
        seed_branches, feature_bits = list(iter_branches(seed)), STRUCTURE_BITS + log2(len(context.features))
        for feature, values, row_bins in zip(features, sample.columns, bins, strict=False):
            n_bins, kind, direction = context.features[["n_bins", "kind", "direction"]][feature].tolist()
            if kind == CATEGORICAL:
                row_bins[:] = np.where(
                    values == UNSEEN, n_bins - 1, values + 1
                )  # Pooled categories are last.
                self.upper_values.append(np.empty(0))
                layouts.append((n_bins, True, 0, feature_bits))
                continue
            values = (
                np.where(values < 0, np.nan, values + 1) if kind == ORDERED else values.astype(np.float64)
            )
            is_missing = np.isnan(values)
            uppers, ranks = np.unique(values[~is_missing], return_inverse=True)
            threshold_bits = min(log2(max(len(uppers) - 1, 1)), MAX_THRESHOLD_BITS) + is_missing.any()
            if len(uppers) > max_bins:
                self.has_all_thresholds = False
                # As in `binning`, a value's mass is the mean of its fractions of the rows and of the values.
                weights = np.bincount(ranks, sample.weights[~is_missing])
                mass = (weights / weights.sum() + 1 / len(uppers)).cumsum()
                last_ranks = mass.searchsorted(np.linspace(0, 2, max_bins + 1)[1:-1] - 1e-9)
                thresholds = [branch.threshold for branch in seed_branches if branch.feature == feature]
                edges = np.unique(np.concatenate([uppers[last_ranks], uppers[-1:], thresholds]))
                uppers, ranks = edges, edges.searchsorted(uppers)[ranks]
            row_bins[is_missing], row_bins[~is_missing] = MISSING_BIN, ranks + 1
            self.upper_values.append(uppers)
            layouts.append((len(uppers) + 1, False, direction, feature_bits + threshold_bits))
        records = np.array(layouts, SEARCH_FEATURE)
        log_factorials = np.log2(np.arange(records["n_bins"].max() + 1).clip(1)).cumsum()
        self.problem = base._replace(features=records, bins=bins, log_factorials=log_factorials)

    def build_tree(self, root: Branch | None, max_nodes: int) -> SearchTree:
        """Return `root` on these bins. The caller measures it."""
        problem = self.problem
        sides = np.zeros((max_nodes, problem.features["n_bins"].max()), np.uint8)
        nodes, queue = np.zeros(max_nodes, SEARCH_NODE), [root]
        nodes["feature"], nodes["stop"] = NONE, len(problem.weights)
        for index, branch in enumerate(queue):
            if branch:
                feature = self.features.index(branch.feature)
                nodes["feature"][index], nodes["left"][index] = feature, len(queue)
                uppers = self.upper_values[feature]
                sides[index, 1 : len(uppers) + 1] = uppers > branch.threshold
                sides[index, branch.right_bins] = 1
                queue += branch.children
        nodes["leaf_cost"] = np.nan
        return SearchTree(nodes, sides)

    def extract_branch(self, tree: SearchTree, index: int = 0) -> Branch | None:
        feature, left = tree.nodes[["feature", "left"]][index].tolist()
        if feature == NONE:
            return None
        n_bins, is_categorical = self.problem.features[["n_bins", "is_categorical"]][feature].tolist()
        flip = int(tree.sides[index, 1])  # The lowest values go left.
        sides = tree.sides[index, :n_bins] ^ flip
        children = self.extract_branch(tree, left + flip), self.extract_branch(tree, left + 1 - flip)
        if is_categorical:
            return Branch(self.features[feature], np.nan, np.flatnonzero(sides), children)
        threshold = self.upper_values[feature][sides[1:] == 0][-1] if sides[1:].any() else np.inf
        return Branch(self.features[feature], float(threshold), np.flatnonzero(sides[:1]), children)


def build_targets(
    context: TrainingContext, sample: RowSample, total_weight: int, bounds: tuple[float, float] | None
) -> Problem:
    """Return a problem without features. `bounds` clips a numeric target; it is None for a class target."""
    parameters, objective, weights = context.parameters[0], np.zeros(1, OBJECTIVE), sample.weights
    fraction, n_steps = int(weights.sum()) / total_weight, min(MAX_STEPS, (1 << 61) // total_weight)
    objective["weight_scale"] = parameters["weight_scale"] / fraction
    objective["max_depth"] = parameters["max_depth"]
    objective["split_factor"] = objective["set_factor"] = parameters["tree_weight"]
    min_weight = parameters["min_leaf_weight"] * fraction
    if fraction < 1 < parameters["min_leaf_weight"]:  # A margin of three standard errors.
        min_weight += 3 * (min_weight * weights.mean()) ** 0.5
    objective["min_leaf_weight"] = np.ceil(min_weight)
    if bounds is None:
        error_bits = compute_error_bits(len(context.statistics))
        objective["loss"], objective["error_bits"] = CLASS_LOSS, error_bits
        objective["split_factor"] *= 1 + SPLIT_SLOPE * error_bits
        # Naming a category of one row corrects an error half of the time, even in noise.
        objective["set_factor"] *= 1 + compute_error_bits(2) / 2
        objective["routing_bits"] = MAX_CLASS_ROW_BITS / n_steps
        indices, values = sample.columns[-1].astype(np.uint32) + SUM, weights
    else:
        targets = sample.columns[-1].astype(np.float64).clip(*bounds)
        steps = np.rint((targets - targets.min()) / (np.ptp(targets) or 1) * n_steps).astype(np.int64)
        indices = np.full(len(weights), SUM, np.uint32)
        values = (steps - int(steps @ weights) // int(weights.sum())) * weights
        objective["loss"], objective["error_bits"], objective["routing_bits"] = SQUARED_LOSS, 1, n_steps
    empty = np.empty(0)
    return Problem(objective, empty, empty, weights, indices, values, get_n_log_n_table(), empty)


def set_residual_variance(problem: Problem, seed_cost: float) -> float:
    """Convert squared errors to bits, with the residual variance of the pruned tree, as Mallows' Cp does.

    `seed_cost` is that tree's cost before the conversion. Return the variance as a fraction of the target's.
    """
    objective = problem.objective
    squares = max(float((problem.values.astype(np.float64) ** 2 / problem.weights).sum()), 1.0)
    fraction = max(1 + seed_cost / float(objective["weight_scale"][0]) / squares, MIN_RESIDUAL_FRACTION)
    objective["error_bits"] = problem.weights.sum() / (2 * log(2) * fraction * squares)
    objective["routing_bits"] *= objective["error_bits"]
    return fraction
