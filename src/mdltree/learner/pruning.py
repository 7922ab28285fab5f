"""Prune a training tree to its best subtree, and choose the leaf code together with it.

The search maximizes the *objective*: the sum over the splits of `saved_bits - tree_weight * penalty_bits`.
The *description length* is the length of a decodable message, and is what `tree.bits` reports.
"""

from itertools import chain, count
from math import log2
from typing import NamedTuple

import numpy as np

from mdltree.learner.criteria.dispatch import compute_leaf_bits, compute_saved_bits
from mdltree.learner.parameters import Parameters
from mdltree.learner.structs import NONE, TrainingContext
from mdltree.learner.training_tree import SPLIT, STRUCTURE_BITS, TrainingTree
from mdltree.runtime.jit import entry_jit, signed

# What `compute_node_bits` returns: a node's data bits as a leaf, or the data bits that its split saves.
LEAF_BITS, SAVED_BITS, OBJECTIVE_SAVED_BITS = range(3)

_ROOT_ONLY, _NO_SPLITS = np.zeros(1, np.int64), np.zeros(0, np.int64)


class PrunedTree(NamedTuple):
    is_split: np.ndarray  # By node of the training tree.
    prior: np.ndarray  # The prior that minimizes the description length.
    prior_bits: float  # The code length of that choice.
    baseline_bits: float  # The description length of the null model.


def prune_tree(
    context: TrainingContext,
    tree: TrainingTree,
    priors: np.ndarray,
    parameters: Parameters,
    fixed_splits: np.ndarray = _NO_SPLITS,
) -> PrunedTree:
    """Return the subtree of highest objective whose description length is at most the null model's.

    A `tree_weight` below 1 requests more splits than the data justifies, and removes that limit.
    `fixed_splits` are never pruned, and the limit is then the description length with only those splits.
    """

    def compute_bits(indices: np.ndarray, quantity: int) -> list[np.ndarray]:
        return [compute_node_bits(context, tree, prior, indices, quantity) for prior in priors]

    def select_subtree(net_gains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the splits of the best subtree over all priors, and its data bits under each prior."""
        if len(fixed_splits):  # A bonus that exceeds any difference between two subtrees.
            net_gains[:, fixed_splits] += 2 * np.abs(net_gains[:, splits]).sum(axis=1).max() + 1
        subtrees = [find_best_subtree(left_children, gains, parameters.max_leaf_nodes) for gains in net_gains]
        _, is_split = subtrees[np.argmin(root_bits - [objective for objective, _ in subtrees])]
        return is_split, root_bits - [
            bits.sum() for bits in compute_bits(np.flatnonzero(is_split), SAVED_BITS)
        ]

    nodes = tree.nodes
    splits, left_children = np.flatnonzero(nodes["state"] == SPLIT), np.ascontiguousarray(nodes["left"])
    root_bits = np.concatenate(compute_bits(_ROOT_ONLY, LEAF_BITS))
    net_gains = np.full((len(priors), len(nodes)), -np.inf)
    net_gains[:, splits] = compute_bits(splits, OBJECTIVE_SAVED_BITS)
    net_gains[:, splits] -= parameters.tree_weight * nodes["penalty_bits"][splits]
    max_bits = root_bits.min()
    if len(fixed_splits):
        max_bits = (root_bits - [bits.sum() for bits in compute_bits(fixed_splits, SAVED_BITS)]).min()
        max_bits += compute_split_bits(nodes, fixed_splits).sum()
    for extra_penalty in chain([0.0], (2.0**power / 2 for power in count())):
        is_split, data_bits = select_subtree(net_gains - extra_penalty)
        total_bits = data_bits.min() + compute_split_bits(nodes, np.flatnonzero(is_split)).sum()
        if parameters.tree_weight < 1 or total_bits <= max_bits:
            break
    # A weak signal can fail the objective, yet shorten the description.
    if is_split.sum() == len(fixed_splits) < len(splits):
        net_gains[:, splits] = compute_bits(splits, SAVED_BITS)
        net_gains[:, splits] -= max(parameters.tree_weight, 1) * compute_split_bits(nodes, splits)
        is_split, data_bits = select_subtree(net_gains)
    prior_bits = log2(len(priors))
    baseline_bits = float(root_bits.min()) + prior_bits + STRUCTURE_BITS / 2
    return PrunedTree(is_split, priors[data_bits.argmin()], prior_bits, baseline_bits)


def compute_node_bits(
    context: TrainingContext, tree: TrainingTree, prior: np.ndarray, indices: np.ndarray, quantity: int
) -> np.ndarray:
    bits = np.empty(len(indices))
    _compute_node_bits(context, prior, tree.nodes, tree.statistics, indices, quantity, bits)
    return bits


def compute_split_bits(nodes: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return the model bits that each of the splits at `indices` adds."""
    return STRUCTURE_BITS + nodes["feature_bits"][indices] + nodes["condition_bits"][indices]


def find_best_subtree(
    left_children: np.ndarray, net_gains: np.ndarray, max_leaves: int | None
) -> tuple[float, np.ndarray]:
    """Return the highest sum of `net_gains` over a subtree's splits, and a mask of those splits.

    `net_gains` is minus infinity at a leaf.
    """
    objectives, is_split = np.empty(len(left_children)), np.empty(len(left_children), bool)
    _prune_bottom_up(left_children, net_gains, objectives, is_split)
    if max_leaves is None or is_split.sum() < max_leaves:
        return float(objectives[0]), is_split
    return _solve_knapsack(left_children, net_gains, is_split, max_leaves - 1)


def _solve_knapsack(
    left_children: np.ndarray, net_gains: np.ndarray, is_allowed: np.ndarray, max_splits: int
) -> tuple[float, np.ndarray]:
    """`is_allowed` is the best subtree of unlimited size. No split outside it is optimal at any size."""
    leaf_objectives = np.zeros(1)
    # Both are by node, and then by the number of splits allowed.
    best_objectives: dict[int, np.ndarray] = {}
    left_budgets: dict[int, np.ndarray] = {}
    for node in np.flatnonzero(is_allowed)[::-1].tolist():
        left = best_objectives.pop(left_children[node], leaf_objectives)
        right = best_objectives.pop(left_children[node] + 1, leaf_objectives)
        objectives = np.zeros(min(len(left) + len(right), max_splits + 1))
        budgets = np.full(len(objectives), NONE)
        for left_budget, left_objective in enumerate(left[: len(objectives) - 1].tolist()):
            sizes = slice(left_budget + 1, left_budget + 1 + len(right))
            candidates = net_gains[node] + left_objective + right[: len(objectives[sizes])]
            budgets[sizes][candidates > objectives[sizes]] = left_budget
            objectives[sizes] = np.maximum(objectives[sizes], candidates)
        best_objectives[node], left_budgets[node] = objectives, budgets
    is_split, stack = np.zeros(len(left_children), bool), [(0, len(best_objectives[0]) - 1)]
    while stack:
        node, budget = stack.pop()
        if is_allowed[node] and (left_budget := left_budgets[node][budget]) != NONE:
            is_split[node] = True
            stack += [(left_children[node], left_budget), (left_children[node] + 1, budget - 1 - left_budget)]
    return float(best_objectives[0][-1]), is_split


@entry_jit
def _compute_node_bits(
    context: TrainingContext,
    prior: np.ndarray,
    nodes: np.ndarray,
    statistics: np.ndarray,
    indices: np.ndarray,
    quantity: int,
    bits: np.ndarray,
) -> None:
    for i, index in enumerate(indices):
        if quantity == LEAF_BITS:
            weight = nodes[index].weight
            bits[i] = compute_leaf_bits(
                context, prior, statistics[index], weight, statistics[0], signed(NONE)
            )
        else:
            for_objective = quantity == OBJECTIVE_SAVED_BITS
            bits[i] = compute_saved_bits(context, prior, nodes, statistics, index, for_objective)


@entry_jit
def _prune_bottom_up(
    left_children: np.ndarray, net_gains: np.ndarray, objectives: np.ndarray, is_split: np.ndarray
) -> None:
    """Write the objective of each node's best subtree, and mark the root's splits. A tie prunes."""
    for index in range(len(left_children) - 1, -1, -1):
        objectives[index], is_split[index] = 0.0, index == 0
        if net_gains[index] > -np.inf:
            left = left_children[index]
            objectives[index] = max(0.0, net_gains[index] + objectives[left] + objectives[left + 1])
    for index in range(len(left_children)):
        is_split[index] &= objectives[index] > 1e-9
        if is_split[index]:
            is_split[left_children[index]] = is_split[left_children[index] + 1] = True
