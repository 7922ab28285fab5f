from collections import Counter
from decimal import Decimal, localcontext
from itertools import product
from math import comb, factorial, inf, isqrt, lgamma, log, log2

import pytest
from pytest import approx

from mdltree import MDLTreeError, codes


def approx_published(published):
    return approx(published, abs=5e-4)


def compute_kraft_sum(lengths):
    return sum(2.0**-bits for bits in lengths)


def test_code_lengths_match_the_paper():
    assert codes.string_bits(14, 9, 14) == approx_published(14.874)
    assert codes.string_bits(1000, 100, 1000) == approx_published(474.390)
    assert codes.stirling_bits(1000, 100, 1000) == approx_published(474.390)
    assert codes.exception_bits(7, 3) + codes.exception_bits(7, 1) == approx_published(11.937)
    assert codes.many_class_bits([5, 3, 2]) == approx_published(17.344)
    assert (codes.structure_bits_as_string(8, 3), codes.structure_bits_per_node(8, 3)) == (
        approx_published(8.129),
        8,
    )
    assert (codes.count_trees(3, 2), codes.count_trees(3, 3)) == (5, 12)
    assert (codes.bit_weight(2), codes.tree_weight(8, 2)) == (2, 2)
    assert (codes.choice_bits(8), codes.probability_bits(0.25), codes.unary_bits(3)) == (3, 2, 4)


def test_gains_match_the_published_examples():
    assert codes.entropy([29, 35]) == approx_published(0.994)
    assert codes.information_gain([[21, 5], [8, 30]]) == approx_published(0.266)
    assert codes.information_gain([[18, 33], [11, 2]]) == approx_published(0.121)
    assert codes.gain_ratio([[2, 3], [4, 0], [3, 2]]) == approx_published(0.156)


@pytest.mark.parametrize("n", range(9))
def test_string_codes_satisfy_kraft_equality(n):
    strings = list(product((0, 1), repeat=n))
    for b in range(n + 1):
        assert compute_kraft_sum(codes.string_bits(n, sum(s), b) for s in strings if sum(s) <= b) == approx(1)
    assert compute_kraft_sum(codes.unary_string_bits(n, sum(s)) for s in strings) == approx(1 - 2 ** -(n + 1))
    assert all(codes.laplace_bits(s) == approx(codes.string_bits(n, sum(s), n)) for s in strings)
    assert compute_kraft_sum(map(codes.laplace_bits, strings)) == approx(1)


@pytest.mark.parametrize("n", range(7))
def test_leaf_codes_satisfy_kraft_inequality(n):
    exception_counts = [min(sum(s), n - sum(s)) for s in product((0, 1), repeat=n)]
    assert (
        compute_kraft_sum(codes.default_class_bits(2) + codes.exception_bits(n, k) for k in exception_counts)
        < 1 + 1e-12
    )
    for n_classes in (1, 3, 4):
        counts = [
            [labels.count(c) for c in range(n_classes)] for labels in product(range(n_classes), repeat=n)
        ]
        lengths = [codes.default_class_bits(n_classes) + codes.many_class_bits(c) for c in counts]
        assert compute_kraft_sum(lengths) == approx(1)


def test_sibling_class_code_excludes_equal_classes():
    lengths = [codes.sibling_class_bits(a, b) for a, b in product("xy", repeat=2)]
    assert lengths == [inf, 1, 1, inf] and compute_kraft_sum(lengths) == 1


def count_valid_structures(n_nodes, n_branches):
    """Count the bit strings of length `n_nodes` that encode a complete tree, by number of splits."""
    counts = Counter()
    for string in product((0, 1), repeat=n_nodes):
        n_open = 1
        for bit in string:
            n_open = n_open - 1 + bit * n_branches if n_open > 0 else -1
        counts[sum(string)] += n_open == 0
    return +counts


@pytest.mark.parametrize("b", [2, 3, 4])
def test_structure_codes_satisfy_kraft_inequality(b):
    for n in range(12 // b + 1):
        assert count_valid_structures(b * n + 1, b) == {n: codes.count_trees(n, b)}
    for bits in (codes.structure_bits_per_node, codes.structure_bits_as_string):
        assert (
            0.5
            < compute_kraft_sum(bits(b * n + 1, n) - log2(codes.count_trees(n, b)) for n in range(400))
            <= 1
        )
    assert log2(codes.count_trees(5000, b)) == approx(b * 5000 * codes.entropy([1, b - 1]), rel=0.01)


def test_thresholds_are_evenly_spaced_and_satisfy_kraft_inequality():
    for m in range(2, 300):
        grid = codes.threshold_grid(m)
        widths = [high - low for low, high in zip([0, *grid], [*grid, m], strict=True)]
        assert len(grid) == isqrt(m) and 1 <= min(widths) <= max(widths) <= min(widths) + 1
        assert compute_kraft_sum([codes.threshold_bits(m)] * len(grid)) < 1 + 1e-12
        assert compute_kraft_sum([codes.threshold_bits(m, on_grid=False)] * (m - 1)) == approx(1)


@pytest.mark.parametrize("r", [1.5, 2, 10])
def test_string_prior_sums_to_one(r):
    assert sum(2**length * codes.string_probability(length, r) for length in range(200)) == approx(1)


@pytest.mark.parametrize(
    ("n", "k"), [(1001, 1), (1001, 500), (5000, 99), (5000, 101), (7 * 10**9, 3), (10**15, 200)]
)
def test_large_binomials_match_exact_integers(n, k):
    assert codes.binomial_bits(n, k) == codes.binomial_bits(n, n - k) == approx(log2(comb(n, k)), rel=1e-13)


def test_code_lengths_are_precise_for_counts_in_the_billions():
    n, k = 8 * 10**9, 3 * 10**9
    with localcontext(prec=50):

        def compute_log_factorial(x):
            return (x + Decimal("0.5")) * Decimal(x).ln() - x + Decimal("0.91893853320467274178")

        exact = float(
            (compute_log_factorial(n) - compute_log_factorial(k) - compute_log_factorial(n - k))
            / Decimal(2).ln()
        )
    assert codes.binomial_bits(n, k) == approx(exact, abs=1e-5)
    assert codes.many_class_bits([n, 2, 0]) == approx(log2(comb(n + 4, 2) * comb(n + 2, 2)), rel=1e-13)


def test_fractional_counts_follow_the_gamma_function():
    assert codes.binomial_bits(7.5, 2.25) == approx((lgamma(8.5) - lgamma(3.25) - lgamma(6.25)) / log(2))
    assert codes.binomial_bits(9.0, 2.0) == log2(factorial(9) // factorial(2) // factorial(7))


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (codes.string_bits, (5, 3, 2)),
        (codes.string_bits, (5, 6, 9)),
        (codes.exception_bits, (7, 4)),
        (codes.stirling_bits, (5, 0, 5)),
        (codes.many_class_bits, ([1, -1],)),
        (codes.laplace_bits, ("012",)),
        (codes.structure_bits_as_string, (3, 3)),
        (codes.bit_weight, (1,)),
        (codes.threshold_bits, (1,)),
    ],
)
def test_arguments_outside_the_domain_raise(function, arguments):
    with pytest.raises(MDLTreeError, match=r" must .*; got \w+="):
        function(*arguments)


def test_dirichlet_multinomial_code_equals_sequential_prediction():
    labels, concentrations = [0, 2, 2, 0, 2], [0.5, 3.0]
    expected = [
        sum(-log2((labels[:i].count(label) + a / 3) / (i + a)) for i, label in enumerate(labels))
        for a in concentrations
    ]
    assert codes.dirichlet_multinomial_bits([2, 0, 3], concentrations) == approx(expected)
    assert codes.adaptive_class_bits([2, 0, 3], 0.5) == approx(expected[0])


def test_dirichlet_multinomial_code_is_additive_over_sequences():
    joint = codes.dirichlet_multinomial_bits([2, 0, 3, 4, 1], [1.0], n_classes=[3, 3, 3, 2, 2], totals=[5, 5])
    assert joint == approx([codes.adaptive_class_bits([2, 0, 3], 1) + codes.adaptive_class_bits([4, 1], 1)])
