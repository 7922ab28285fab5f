"""The criterion for a class target: one count per class, and a Dirichlet-multinomial leaf code.

The kernels accept several targets, which `multi_output` uses.
"""

import math
from collections.abc import Iterator
from typing import override

import numpy as np

from mdltree.data.dataset import Dataset, Partition
from mdltree.learner.criteria.base import Criterion, CriterionKind, NodeStatistics, RowStatistics
from mdltree.learner.structs import NONE, STATISTIC, ScanBuffers, TrainingContext
from mdltree.learner.training_tree import STRUCTURE_BITS
from mdltree.model.outcomes import ClassOutcome, Outcome
from mdltree.runtime.jit import entry_jit, inline_jit, internal_jit, signed, unsigned

# Dirichlet concentrations. A small one gives pure leaves a short code, which suits tables with little noise.
CONCENTRATIONS = (0.6, 0.2, 2.0, 6.0)
# A split that was selected from more alternatives overfits more, so its children are smoothed more.
SMOOTHING_ROWS_PER_BIT = 1 / 3
MIN_PROBABILITY = 1e-9  # Otherwise the probability of an absent class would decay at every level.
LN_2 = math.log(2)


class ClassificationCriterion(Criterion):
    kind = CriterionKind.CLASS_COUNTS

    def __init__(self, dataset: Dataset) -> None:
        super().__init__(dataset)
        self.statistics = np.array([(0, NONE, True)] * len(dataset.targets[0].levels), STATISTIC)

    @override
    def compute_row_statistics(self, partition: Partition) -> RowStatistics:
        classes = np.require(partition.targets.arrays[0], np.int32, ["C", "W"]).view(np.uint32)
        return RowStatistics(classes.reshape(-1, 1), partition.weights.integers.reshape(-1, 1))

    @override
    def build_priors(self, root_statistics: np.ndarray) -> np.ndarray:
        return np.array(CONCENTRATIONS).reshape(-1, 1)

    @override
    def compute_margin_bits(self, n_rows: float) -> float:
        return math.log2(max(n_rows, 1)) / 2  # The code length of one more parameter.

    @override
    def build_outcomes(self, nodes: NodeStatistics) -> list[tuple[Outcome, ...]]:
        return compute_class_outcomes(nodes.statistics, self.weight_scale, nodes.parents, nodes.split_bits)


def compute_class_outcomes(
    class_weights: np.ndarray, weight_scale: float, parents: np.ndarray, split_bits: np.ndarray
) -> list[tuple[Outcome, ...]]:
    """Return each node's counts, smoothed probabilities and decision. See `NodeStatistics` for the arrays."""
    counts = class_weights * weight_scale
    probabilities, decisions = np.empty_like(counts), np.empty(len(counts), np.int64)
    strengths = (STRUCTURE_BITS + split_bits[parents]) * SMOOTHING_ROWS_PER_BIT
    _smooth_probabilities(counts, parents, strengths, probabilities, decisions)
    count_rows = _iter_tuples(class_weights, 0) if weight_scale == 1 else _iter_tuples(counts, 0.0)
    probability_rows = _iter_tuples(probabilities, MIN_PROBABILITY)
    return list(zip(map(ClassOutcome, count_rows, probability_rows, decisions.tolist())))


def _iter_tuples(matrix: np.ndarray, default: float) -> Iterator[tuple[float, ...]]:
    """Yield each row as a tuple. With many classes most entries equal `default`, and share one object."""
    for start in range(0, len(matrix), 256):
        block = matrix[start : start + 256]
        entries, differs = np.empty(block.shape, object), block != default
        entries.fill(default)
        entries[differs] = block[differs]
        yield from map(tuple, entries.tolist())


@inline_jit
def _compute_n_log_n(table: np.ndarray, weight_scale: float, weight: int) -> float:
    if weight < len(table):
        return table[unsigned(weight)]
    return weight * weight_scale * math.log2(weight * weight_scale)


@inline_jit
def add_gains(
    context: TrainingContext,
    nonzero: np.ndarray,
    statistics: np.ndarray,
    weight: int,
    histogram: np.ndarray,
    offset: int,
    feature: int,
    n_positions: int,
    scan: ScanBuffers,
) -> None:
    """Add the decrease in entropy at each split position to `scan.gains`, summed over the targets."""
    table, scale = context.n_log_n, context.parameters[0].weight_scale
    order, gains, left_weights = scan.bin_order, scan.gains, scan.left_weights
    n_targets, target, parent_bits = signed(0), signed(NONE), 0.0
    for i in range(len(nonzero)):
        statistic = context.statistics[nonzero[i]]
        if statistic.feature == feature:
            continue  # What a split saves on its own column is spent on encoding each row's branch.
        n_targets += statistic.target != target
        target = statistic.target
        sums, total, left = histogram[nonzero[i], offset:], statistics[nonzero[i]], signed(0)
        parent_bits += _compute_n_log_n(table, scale, total)
        if total < len(table):
            for position in range(n_positions):
                left += sums[order[position]]
                gains[position] += table[unsigned(left)] + table[unsigned(total - left)]
        else:
            for position in range(n_positions):
                left += sums[order[position]]
                left_bits = _compute_n_log_n(table, scale, left)
                gains[position] += left_bits + _compute_n_log_n(table, scale, total - left)
    parent_entropy = n_targets * _compute_n_log_n(table, scale, weight) - parent_bits
    for position in range(n_positions):
        left_bits = _compute_n_log_n(table, scale, left_weights[position])
        right_bits = _compute_n_log_n(table, scale, weight - left_weights[position])
        gains[position] += parent_entropy - n_targets * (left_bits + right_bits)


@inline_jit
def compute_leaf_bits(
    context: TrainingContext,
    prior: np.ndarray,
    statistics: np.ndarray,
    weight: int,
    support: np.ndarray,
    skipped_feature: int,
) -> float:
    """Return the code length of a leaf's classes, given that only the K classes in `support` can occur.

    This is Wallace and Patrick's code: with concentration a, the next row has a class with probability
    (its count so far + a / K) / (rows so far + a). A target that is `skipped_feature` is not counted.
    """
    scale, layout, concentration = context.parameters[0].weight_scale, context.statistics, prior[0]
    normalizer_nats = _compute_log_rising_factorial(concentration, weight * scale)
    nats, start = 0.0, 0
    while start < len(statistics):
        stop, n_classes = start, 0
        while stop < len(statistics) and layout[stop].target == layout[start].target:
            n_classes += support[stop] > 0
            stop += 1
        if skipped_feature == NONE or layout[start].feature != skipped_feature:
            nats += normalizer_nats
            for statistic in range(start, stop):
                if statistics[statistic] > 0:
                    count = statistics[statistic] * scale
                    nats -= _compute_log_rising_factorial(concentration / n_classes, count)
        start = stop
    return nats / LN_2


@internal_jit
def _compute_log_rising_factorial(a: float, n: float) -> float:
    """Return ln(a (a + 1) ... (a + n - 1)). Most counts are small, and then the product is faster."""
    if n > 24 or n != signed(n):
        return math.lgamma(a + n) - math.lgamma(a)
    product = 1.0
    for i in range(signed(n)):
        product *= a + i
    return math.log(product)


@inline_jit
def compute_margin_penalty(context: TrainingContext, statistics: np.ndarray) -> float:
    """Return the penalty of a leaf whose two most frequent classes nearly tie.

    The class margin is the bits that the rows of those two classes save against one bit each. The penalty
    is the amount by which it falls short of `margin_bits`.
    """
    parameters, table = context.parameters[0], context.n_log_n
    if parameters.margin_bits == 0:
        return 0.0
    largest = second = 0
    for count in statistics:
        largest, second = max(largest, count), max(second, min(largest, count))
    both, scale = largest + second, parameters.weight_scale
    entropy = _compute_n_log_n(table, scale, both) - _compute_n_log_n(table, scale, largest)
    entropy -= _compute_n_log_n(table, scale, second)
    return max(0.0, parameters.margin_bits - (both * scale - entropy))


@inline_jit
def is_impure(statistics: np.ndarray, weight: int) -> bool:
    has_several_classes = False
    for statistic in range(len(statistics)):
        has_several_classes |= 0 < statistics[statistic] < weight
    return has_several_classes


@entry_jit
def _smooth_probabilities(
    counts: np.ndarray,
    parents: np.ndarray,
    strengths: np.ndarray,
    probabilities: np.ndarray,
    decisions: np.ndarray,
) -> None:
    """Shrink each node's class frequencies towards its parent's probabilities.

    The parent counts as `strengths` rows, or as fewer where that would change the node's majority class.
    """
    n_classes = counts.shape[1]
    for node in range(len(counts)):
        node_counts, inherited = counts[node], probabilities[max(parents[node], 0)]
        if node == 0:
            for k in range(n_classes):
                inherited[k] = 1 / n_classes
        majority, n_rows, strength = 0, 0.0, strengths[node]
        for k in range(n_classes):
            n_rows += node_counts[k]
            wins_tie = node_counts[k] == node_counts[majority] and inherited[k] > inherited[majority]
            if node_counts[k] > node_counts[majority] or wins_tie:
                majority = k
        for k in range(n_classes):
            if inherited[k] > inherited[majority]:
                margin = node_counts[majority] - node_counts[k]
                strength = min(strength, 0.9 * margin / (inherited[k] - inherited[majority]))
        excess = 0.0
        for k in range(n_classes):
            probability = (node_counts[k] + strength * inherited[k]) / (n_rows + strength)
            probabilities[node, k] = max(probability, MIN_PROBABILITY)
            excess += probabilities[node, k] - probability
        for k in range(n_classes if excess else 0):
            if probabilities[node, k] > 2 * MIN_PROBABILITY:
                probabilities[node, k] *= 1 - excess
        decisions[node] = majority
