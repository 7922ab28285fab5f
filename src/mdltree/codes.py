"""Code lengths in bits, unrounded, for Quinlan and Rivest (1989) and for the MDL learner.

Counts may be fractional, as weighted rows produce, and may be in the billions.
"""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from math import comb, fsum, inf, isqrt, lgamma, log, log1p, log2, tau

import numpy as np
from numpy.typing import ArrayLike

from mdltree.errors import MDLTreeError

__all__ = [
    "adaptive_class_bits",
    "binomial_bits",
    "bit_weight",
    "choice_bits",
    "count_trees",
    "cut_bits",
    "default_class_bits",
    "dirichlet_multinomial_bits",
    "entropy",
    "exception_bits",
    "gain_ratio",
    "information_gain",
    "laplace_bits",
    "many_class_bits",
    "probability_bits",
    "sibling_class_bits",
    "stirling_bits",
    "string_bits",
    "string_probability",
    "structure_bits_as_string",
    "structure_bits_per_node",
    "subset_bits",
    "threshold_bits",
    "threshold_grid",
    "tree_weight",
    "unary_bits",
    "unary_string_bits",
]

# Above this n, exact integer binomials are slower than Stirling's series and give the same 13 digits.
_MAX_EXACT_BINOMIAL = 256


def _check_arguments(is_valid: bool, requirement: str, **arguments: object) -> None:
    if not is_valid:
        actual = ", ".join(f"{name}={value}" for name, value in arguments.items())
        raise MDLTreeError(f"{requirement}; got {actual}.")


def _check_counts(counts: Sequence[float]) -> None:
    is_valid = len(counts) > 0 and all(0 <= count < inf for count in counts)
    _check_arguments(is_valid, "counts must be one or more finite numbers of at least 0", counts=counts)


# Elementary codes


def choice_bits(n_choices: float) -> float:
    """Return the code length of one of `n_choices` equally likely alternatives."""
    _check_arguments(n_choices >= 1, "n_choices must be at least 1", n_choices=n_choices)
    return log2(n_choices)


def probability_bits(probability: float) -> float:
    """Return the code length of an event whose probability the decoder knows: -log2 p."""
    _check_arguments(0 <= probability <= 1, "probability must be between 0 and 1", probability=probability)
    return abs(log2(probability)) if probability else inf


def unary_bits(k: int) -> float:
    """Return the code length of an unbounded count, encoded as `k` ones and a zero."""
    _check_arguments(k >= 0, "k must be at least 0", k=k)
    return k + 1.0


def binomial_bits(n: float, k: float) -> float:
    """Return the code length of a subset of `k` out of `n` items, given both sizes: log2 C(n, k)."""
    _check_arguments(0 <= k <= n < inf, "k must be between 0 and n, and n finite", n=n, k=k)
    if n <= _MAX_EXACT_BINOMIAL and n % 1 == k % 1 == 0:
        return log2(comb(int(n), int(k)))
    smaller = min(k, n - k)
    if smaller == 0:
        return 0.0
    # A difference of log factorials would lose most of its digits, so the large terms cancel algebraically.
    larger = n - smaller
    nats = smaller * log(n / smaller) - larger * log1p(-smaller / n) + log(n / smaller / larger / tau) / 2
    nats = nats + _compute_stirling_error(n) - _compute_stirling_error(smaller)
    return (nats - _compute_stirling_error(larger)) / log(2)


def _compute_stirling_error(n: float) -> float:
    """Return ln n! minus Stirling's approximation of it."""
    if n < 100:
        return lgamma(n + 1) - (n * log(n) - n + log(tau * n) / 2)
    reciprocal = 1 / n
    return reciprocal / 12 - reciprocal**3 / 360 + reciprocal**5 / 1260


# ID3's split measures


def entropy(counts: Sequence[float]) -> float:
    """Return the entropy of the class distribution given by `counts`, in bits per row."""
    _check_counts(counts)
    total = sum(counts)
    return fsum(count / total * log2(total / count) for count in counts if count)


def information_gain(branches: Sequence[Sequence[float]]) -> float:
    """Return the entropy reduction of a split, in bits per row, from the class counts of each branch."""
    class_totals = [sum(counts) for counts in zip(*branches, strict=True)]
    parent_entropy, n_rows = entropy(class_totals), sum(class_totals)
    child_entropy = fsum(sum(counts) / n_rows * entropy(counts) for counts in branches if any(counts))
    return max(parent_entropy - child_entropy, 0.0)


def gain_ratio(branches: Sequence[Sequence[float]]) -> float:
    """Return the information gain divided by the split information, or 0 if one branch has every row."""
    split_information = entropy([sum(counts) for counts in branches])
    return information_gain(branches) / split_information if split_information else 0.0


# Bit strings of length n with k ones. The decoder knows n.


def string_bits(n: float, k: float, b: float) -> float:
    """Return L(n, k, b): the code length of `k`, which is at most `b`, and of the indices of the ones."""
    _check_arguments(k <= b, "k must be at most b", k=k, b=b)
    return binomial_bits(n, k) + log2(b + 1)


def unary_string_bits(n: int, k: int) -> float:
    """Return the code length of `k` in unary, which favors sparse strings, and of the indices of the ones."""
    return unary_bits(k) + binomial_bits(n, k)


def laplace_bits(string: Iterable[int | str]) -> float:
    """Return the code length of a string such as "0110", with P(1) = (ones so far + 1) / (bits so far + 2).

    The result equals L(n, k, n) for every order of the bits.
    """
    counts, lengths = [0, 0], []
    for bit in string:
        _check_arguments(bit in (0, 1, "0", "1"), "string must contain only 0 and 1", bit=bit)
        lengths.append(log2((sum(counts) + 2) / (counts[int(bit)] + 1)))
        counts[int(bit)] += 1
    return fsum(lengths)


def stirling_bits(n: float, k: float, b: float) -> float:
    """Return Stirling's approximation of L(n, k, b). ID3 uses only its first term, n H(k / n)."""
    _check_arguments(0 < k < n and k <= b, "k must satisfy 0 < k < n and k <= b", n=n, k=k, b=b)
    return n * entropy([k, n - k]) + (log2(n) - log2(k) - log2(n - k) - log2(tau)) / 2 + log2(b)


# Class labels in a leaf. The decoder knows the classes, and which rows reach the leaf.


def default_class_bits(n_classes: int) -> float:
    """Return the code length of a leaf's default class: 1 for two classes; otherwise the counts imply it."""
    _check_arguments(n_classes >= 1, "n_classes must be at least 1", n_classes=n_classes)
    return 1.0 if n_classes == 2 else 0.0


def sibling_class_bits(first: object, second: object) -> float:
    """Return the code length of the default classes of two sibling leaves, in a two-class problem.

    The first class implies the second. Equal classes have no codeword, so their length is infinite.
    """
    return inf if first == second else 1.0


def exception_bits(n: float, k: float) -> float:
    """Return the code length of `k` misclassified rows in a two-class leaf: L(n, k, floor(n / 2))."""
    _check_arguments(0 <= 2 * k <= n, "k must be between 0 and n / 2", n=n, k=k)
    # Two terms, because a fractional k can exceed floor(n / 2).
    return string_bits(n, 0, n // 2) + binomial_bits(n, k)


def many_class_bits(counts: Sequence[float]) -> float:
    """Return the code length of the class counts and then of each row's class: the paper's equation 10."""
    _check_counts(counts)
    n_separators = len(counts) - 1
    count_bits = binomial_bits(sum(counts) + n_separators, n_separators)
    return count_bits + fsum(map(binomial_bits, accumulate(counts), counts))


def dirichlet_multinomial_bits(
    counts: ArrayLike,
    concentrations: ArrayLike,
    n_classes: ArrayLike | None = None,
    totals: ArrayLike | None = None,
) -> np.ndarray:
    """Return the code length of a label sequence with the given class `counts`, for each concentration.

    This is Wallace and Patrick's adaptive code: with K classes and concentration a, each label has
    probability (count so far + a / K) / (labels so far + a).

    To encode several sequences at once, concatenate their `counts`. `n_classes` then holds the K that
    belongs to each count, and `totals` the length of each sequence.
    """
    counts = np.asarray(counts)
    concentrations = np.reshape(concentrations, (-1, 1))
    n_classes = np.full(len(counts), len(counts)) if n_classes is None else np.asarray(n_classes)
    totals = np.array([sum(counts.tolist())] if totals is None else totals)
    is_observed = counts > 0
    class_priors = concentrations / n_classes[is_observed]
    sequence_priors = concentrations.repeat(len(totals), axis=1)
    numerators = np.hstack([totals + sequence_priors, class_priors])
    denominators = np.hstack([sequence_priors, counts[is_observed] + class_priors])
    log_numerators, log_denominators = _compute_log2_gamma(np.stack([numerators, denominators]))
    return (log_numerators - log_denominators).sum(axis=1).clip(0)


def _compute_log2_gamma(values: np.ndarray) -> np.ndarray:
    # NumPy has no lgamma, and importing SciPy would slow the command line.
    distinct, indices = np.unique(values, return_inverse=True)
    nats = np.array([lgamma(value) for value in distinct.tolist()])
    return nats[indices].reshape(values.shape) / log(2)


def adaptive_class_bits(counts: Sequence[float], a: float) -> float:
    """Return `dirichlet_multinomial_bits` for the single concentration `a`."""
    return float(dirichlet_multinomial_bits(counts, a)[0])


# Tree structure: in depth-first order, a 1 for each split (a "test" in the paper) and a 0 for each leaf.


def structure_bits_per_node(n_nodes: int, n_tests: int) -> float:
    """Return the code length of a tree's structure at one bit per node."""
    _check_node_counts(n_nodes, n_tests)
    return float(n_nodes)


def structure_bits_as_string(n_nodes: int, n_tests: int) -> float:
    """Return the code length of a tree's structure as one string: L(nodes, splits, floor((nodes + 1) / 2)).

    The paper recommends this code, because multiway splits make the string mostly zeros.
    """
    _check_node_counts(n_nodes, n_tests)
    return string_bits(n_nodes, n_tests, (n_nodes + 1) // 2)


def _check_node_counts(n_nodes: int, n_tests: int) -> None:
    requirement = "n_tests must be at least 0 and less than n_nodes"
    _check_arguments(0 <= n_tests < n_nodes, requirement, n_nodes=n_nodes, n_tests=n_tests)


def count_trees(n_tests: int, n_branches: int) -> int:
    """Count the trees with `n_tests` splits of `n_branches` each. Its log2 bounds any structure code."""
    _check_arguments(n_tests >= 0, "n_tests must be at least 0", n_tests=n_tests)
    _check_arguments(n_branches >= 1, "n_branches must be at least 1", n_branches=n_branches)
    n_tests, n_branches = int(n_tests), int(n_branches)
    return comb(n_branches * n_tests, n_tests) // ((n_branches - 1) * n_tests + 1)


# Split conditions. The decoder knows the feature.


def threshold_grid(n_values: int) -> list[int]:
    """Return floor(sqrt(n_values)) evenly spaced thresholds, each as the number of values below it."""
    _check_arguments(n_values >= 2, "n_values must be at least 2", n_values=n_values)
    n_intervals = isqrt(n_values) + 1
    return [(2 * index * n_values + n_intervals) // (2 * n_intervals) for index in range(1, n_intervals)]


def threshold_bits(n_values: int, on_grid: bool = True) -> float:
    """Return the code length of a threshold among m distinct values: log2 sqrt(m), or log2(m - 1) for any."""
    _check_arguments(n_values >= 2, "n_values must be at least 2", n_values=n_values)
    return choice_bits(n_values) / 2 if on_grid else choice_bits(n_values - 1)


def cut_bits(n_values: int, has_blanks: bool) -> float:
    """Return the code length of an MDL tree's threshold. Missing values go left, right, or alone."""
    return log2(2 * n_values - 1 if has_blanks else n_values - 1)


def subset_bits(n_levels: int, n_chosen: int) -> float:
    """Return the code length of a binary partition of categories: the smaller size, then the members."""
    bits = log2(n_levels // 2) + log2(comb(n_levels, n_chosen))
    # With equal halves, either half identifies the partition.
    return bits - 1 if 2 * n_chosen == n_levels else bits


# The Bayesian interpretation: a prior over bit strings, which favors short ones more as r grows.


def bit_weight(r: float) -> float:
    """Return what each additional bit adds to -log2 of a string's prior probability: log2(2 r)."""
    _check_arguments(r > 1, "r must be greater than 1", r=r)
    return log2(2 * r)


def string_probability(length: int, r: float) -> float:
    """Return the prior probability of one string of `length` bits: (1 - 1 / r) (2 r)^-length."""
    _check_arguments(length >= 0, "length must be at least 0", length=length)
    return 2 ** (-length * bit_weight(r)) * (1 - 1 / r)


def tree_weight(r_tree: float, r_data: float) -> float:
    """Return the `tree_weight` that selects the most probable tree, given the r of trees and of data."""
    return bit_weight(r_tree) / bit_weight(r_data)
