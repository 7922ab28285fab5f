"""Bottom-up pruning: replace a subtree by a leaf wherever the description length does not increase."""

from math import isinf

import numpy as np

from mdltree import codes
from mdltree.multiway.description_length import find_majority_classes
from mdltree.multiway.grower import NONE, select_nodes
from mdltree.multiway.parameters import TreeCode
from mdltree.multiway.splitter import Splitter

_TOLERANCE_BITS = 1e-9


def prune_tree(nodes: np.ndarray, splitter: Splitter, code: TreeCode, tree_weight: float) -> np.ndarray:
    """Return the node array of the pruned tree.

    The "string" structure code is not additive over nodes, so each step compares two whole trees.
    Pruning one subtree then changes the cost of the others, so passes repeat until one prunes nothing.
    """
    while new_leaves := _find_prunable_nodes(nodes, splitter, code, tree_weight):
        # The descendants of a node are the later nodes that start within its index range.
        pruned_stops = np.zeros(len(nodes), np.int64)
        pruned_stops[new_leaves] = nodes["stop"][new_leaves]
        retained = np.flatnonzero(nodes["start"] >= np.append(0, np.maximum.accumulate(pruned_stops)[:-1]))
        nodes = select_nodes(nodes, retained)
        nodes["feature"][pruned_stops[retained] > 0] = NONE
    return nodes


def _find_prunable_nodes(
    nodes: np.ndarray, splitter: Splitter, code: TreeCode, tree_weight: float
) -> list[int]:
    """Return the indices of the splits that become leaves in one pass, in reverse depth-first order."""
    is_split, parents = nodes["feature"] != NONE, nodes["parent"]
    n_branches = np.where(is_split, nodes["n_branches"], 0)
    # By node: its subtree minus a leaf. Each starts from the node's own split, and accumulates the
    # splits that are retained below it.
    extra_nodes = n_branches.tolist()
    extra_splits = is_split.astype(int).tolist()
    extra_model_bits = (nodes["split_bits"] + (n_branches - 1) * code.default_class_bits).tolist()
    child_leaf_bits = np.bincount(parents[1:], nodes["leaf_bits"][1:], len(nodes))
    extra_data_bits = (child_leaf_bits - nodes["leaf_bits"]).tolist()
    uses_implied_sibling = code.uses_implied_sibling
    if uses_implied_sibling:
        decisions = find_majority_classes(splitter.count_classes(nodes["start"], nodes["stop"]), parents)
        second_children = np.searchsorted(nodes["start"], nodes["stop"][1:])

    n_nodes, n_splits = 1 + sum(extra_nodes), sum(extra_splits)
    structure_bits = code.compute_structure_bits(n_nodes, n_splits)
    split_indices = np.flatnonzero(is_split)[::-1]
    prunable = []
    for index, parent in zip(split_indices.tolist(), parents[split_indices].tolist(), strict=True):
        if uses_implied_sibling and extra_nodes[index] == 2:
            pair_bits = codes.sibling_class_bits(decisions[index + 1], decisions[second_children[index]])
            extra_model_bits[index] += pair_bits - 2 * code.default_class_bits
        pruned_n_nodes, pruned_n_splits = n_nodes - extra_nodes[index], n_splits - extra_splits[index]
        pruned_structure_bits = code.compute_structure_bits(pruned_n_nodes, pruned_n_splits)
        model_bits = structure_bits - pruned_structure_bits + extra_model_bits[index]
        if isinf(model_bits) or tree_weight * model_bits + extra_data_bits[index] >= -_TOLERANCE_BITS:
            prunable.append(index)
            n_nodes, n_splits = pruned_n_nodes, pruned_n_splits
            structure_bits = pruned_structure_bits
        elif parent != NONE:
            for totals in (extra_nodes, extra_splits, extra_model_bits, extra_data_bits):
                totals[parent] += totals[index]
    return prunable
