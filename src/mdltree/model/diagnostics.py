"""Statistics that are computed from the nodes alone: training error, leakage and feature importance."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from mdltree.model.base_tree import BaseTree
from mdltree.model.binary import get_positive_class
from mdltree.model.nodes import ROOT, Node, Split
from mdltree.model.outcomes import ClassOutcome
from mdltree.model.scores import get_node_model

_MIN_LEAK_FRACTION = 0.95
_MIN_LEAK_ROWS = 30  # With fewer rows, one feature can explain the target by chance.
_DEVIATIONS_PER_INTERVAL = 3.29  # The width of the central 90% of a normal distribution.
_MAX_CLASSES_WITH_MINORITY = 4  # With more classes, some class is always rare.
_MINORITY_RATIO = 0.25  # Relative to the mean class count.


class Leak(NamedTuple):
    column: str
    explained: float  # The fraction of the target's entropy or variance that the column explains.


def compute_training_error(tree: BaseTree, node_ids: Iterable[int]) -> float:
    """Return the training error rate or RMSE of the tree that has `node_ids` as its leaves.

    The terms of a model tree are ignored.
    """
    nodes = [tree.nodes[node_id] for node_id in node_ids]
    loss = sum(node.outcome.compute_training_loss(node.n_rows) for node in nodes)
    return tree.root.outcome.convert_loss_to_error(loss / (tree.root.n_rows or 1))


def find_suspected_leak(tree: BaseTree) -> Leak | None:
    """Return the feature that alone explains nearly all of the target, if there is one."""
    return _find_split_leak(tree) or (_find_term_leak(tree) if tree.is_model_tree else None)


def _find_term_leak(tree: BaseTree) -> Leak | None:
    """Estimate what the most important feature explains, as its share of what the model explains."""
    root_impurity = _compute_total_impurity(tree.root)
    if not (tree.n_terms and root_impurity and tree.bits.baseline) or tree.root.n_rows < _MIN_LEAK_ROWS:
        return None
    unexplained = tree.bits.data / tree.bits.baseline
    if not tree.classes:
        unexplained = 0.0
        for leaf in tree.leaves:
            low, high = get_node_model(tree, leaf).residual_interval
            deviation = (high - low) / _DEVIATIONS_PER_INTERVAL
            unexplained += tree.nodes[leaf].n_rows * deviation * deviation / root_impurity
    column, importance = max(compute_importances(tree).items(), key=lambda item: item[1])
    explained = importance * (1 - unexplained)
    return Leak(column, explained) if explained >= _MIN_LEAK_FRACTION else None


def _find_split_leak(tree: BaseTree) -> Leak | None:
    """Return the root's feature if it explains nearly all of the target before another one is used."""
    root_split = tree.root.split
    if not tree.is_supervised or root_split is None or tree.root.n_rows < _MIN_LEAK_ROWS:
        return None
    root_impurity = _compute_total_impurity(tree.root)
    if not root_impurity:
        return None
    remaining_impurity, stack = 0.0, [ROOT]
    while stack:
        node = tree.nodes[stack.pop()]
        if node.split and node.split.column == root_split.column:
            stack += node.split.children
        else:
            remaining_impurity += _compute_total_impurity(node)
    explained = 1 - remaining_impurity / root_impurity
    return Leak(root_split.column, explained) if explained >= _MIN_LEAK_FRACTION else None


def _compute_total_impurity(node: Node) -> float:
    return node.outcome.compute_total_impurity(node.n_rows)


def get_majority_class(tree: BaseTree) -> int:
    """Return the index of the class that the null model predicts to minimize the error rate."""
    counts = tree.get_class_counts(ROOT)
    root_decision = tree.target.category_indices[tree.null_prediction]
    return root_decision if counts[root_decision] == max(counts) else counts.index(max(counts))


def get_rarest_class(tree: BaseTree) -> int:
    """Return the index of `pos_label`, or else of the class with the fewest training rows above 0."""
    if "pos_label" in tree.parameters:
        return get_positive_class(tree)
    counts = tree.get_class_counts(ROOT)
    return min(reversed(range(len(counts))), key=lambda index: counts[index] or math.inf)


def get_minority_class(tree: BaseTree) -> int | None:
    """Return the index of `pos_label`, of the rarer of two classes, or of a much rarer one among a few.

    Its rate distinguishes the leaves even if they all predict the majority class.
    """
    counts = tree.get_class_counts(ROOT)
    observed = [index for index, count in enumerate(counts) if count]
    if not 2 <= len(observed) <= _MAX_CLASSES_WITH_MINORITY:
        return None
    rarest = get_rarest_class(tree)
    is_rare = counts[rarest] < _MINORITY_RATIO * sum(counts) / len(observed)
    return rarest if len(observed) == 2 or is_rare else None


def get_reported_classes(tree: BaseTree) -> dict[int, int]:
    """Return the class whose rate to report at each node: the minority class, or else the predicted one."""
    minority_class = get_minority_class(tree)
    return {
        node_id: node.outcome.decision if minority_class is None else minority_class
        for node_id, node in tree.nodes.items()
        if isinstance(node.outcome, ClassOutcome)
    }


def compute_importances(tree: BaseTree) -> dict[str, float]:
    """Return each input column's fraction of the bits that the splits and the terms save.

    The fractions sum to 1, or to 0 for a tree with neither.
    """
    splits = {node_id: node.split for node_id, node in tree.nodes.items() if node.split}
    credits = _attribute_saved_bits(splits)
    # A column, its credit and the rows that it applies to, for each split and each term.
    uses = [(split.column, credits[node_id], tree.nodes[node_id].n_rows) for node_id, split in splits.items()]
    for node in tree.nodes.values():
        uses += [(term.column, max(term.saved_bits, 0.0), node.n_rows) for term in node.terms]
    # An ID3 tree can have no split with a positive net gain.
    has_credit = any(credit for _, credit, _ in uses)
    weights = [credit if has_credit else n_rows for _, credit, n_rows in uses]
    total = sum(weights) or 1.0
    importances = dict.fromkeys(tree.schema, 0.0)
    for (name, *_), weight in zip(uses, weights, strict=True):
        importances[name] += weight / total
    return importances


def _attribute_saved_bits(splits: Mapping[int, Split]) -> dict[int, float]:
    """Return the bits that are credited to each split.

    A split is credited with what it saves, unless its children save more. It enabled their savings, so
    the two levels then pool their bits and get equal parts. Each input of an XOR or of an AND thus gets
    half, whichever is split first.
    """
    credits: dict[int, float] = {}  # Before any ancestor takes a part.
    pooled_bits: dict[int, float] = {}  # The total of the pool that a split is the top of.
    retained_fractions: dict[int, float] = {}  # For a split that pools, what its descendants retain.
    for node_id, split in reversed(list(splits.items())):
        child_credit = sum(credits.get(child, 0.0) for child in split.children)
        credits[node_id] = pooled_bits[node_id] = max(split.saved_bits, 0.0)
        if child_credit > credits[node_id]:
            child_pooled_bits = sum(pooled_bits.get(child, 0.0) for child in split.children)
            pooled_bits[node_id] += child_pooled_bits
            retained_fractions[node_id] = pooled_bits[node_id] / (child_credit + child_pooled_bits)
            credits[node_id] = retained_fractions[node_id] * child_credit
    scales: dict[int, float] = {}
    for node_id, split in splits.items():
        if node_id in retained_fractions:
            scale = scales.get(node_id, 1.0) * retained_fractions[node_id]
            scales.update(dict.fromkeys(split.children, scale))
    return {node_id: bits * scales.get(node_id, 1.0) for node_id, bits in credits.items()}
