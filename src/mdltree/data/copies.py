"""Decides whether equal rows are independent observations, or copies of one.

A row's multiplicity is its number of exact duplicates, each counted with its integer weight. Except for
survey weights, nothing else about the weights is used, so integer weights and repeated rows are equivalent.
"""

from collections.abc import Sequence
from functools import partial
from itertools import islice
from math import exp, log
from typing import NamedTuple

import numpy as np

from mdltree.data.dataset import Dataset, Partition
from mdltree.data.row_keys import SAMPLE_SIZE, TARGET_BITS, KeySample, compute_row_keys, hash_arrays
from mdltree.data.schema import Column
from mdltree.data.survey_weights import MIN_KISH_EFFICIENCY, MIN_SURVEY_WEIGHT, compute_survey_effect
from mdltree.data.table import ColumnData

MIN_DISTINCT_ROWS = 20  # A smaller table is a list of cases, such as a truth table.
# Fewer repeated rows are point masses, such as the all-zero row. Multiplicities are capped at a multiple
# of the one with this rank, because Kish's formula would let a few of them dominate.
MIN_REPEATED_ROWS, MAX_MULTIPLICITY_RATIO = 10, 4
MIN_SAMPLE_FEATURES, MIN_SAMPLE_CELLS = 5, 50
MAX_SAMPLE_CONFLICT_FRACTION, MIN_SAMPLE_SINGLE_FRACTION = 0.7, 0.25
MAX_CONFLICT_RATIO = 0.2  # Cells with several targets, relative to the number that random targets give.
MIN_CONTINUOUS_VALUES = 16
# The ratio of equal pairs to the number that independent columns give. Correlation alone explains a small
# one. A large one indicates continuous columns, or many columns.
MIN_EXCESS, STRONG_EXCESS = 5.0, 1000.0
MAX_INCIDENTAL_FRACTION = 0.15  # Of the distinct rows. Real tables often have this many duplicates.
MAX_POISSON_DISPERSION = 2.0  # The variance of the multiplicities divided by their mean.


class _TargetAgreement(NamedTuple):
    is_consistent: bool  # Equal features have equal targets, or equal targets cannot be a coincidence.
    is_lookup: bool  # Each combination of features has one value of a continuous target.


def compute_copy_effect(dataset: Dataset) -> float:
    """Return the number of weighted rows per independent observation: 1 unless equal rows are copies."""
    if dataset.is_in_memory and dataset.n_rows > SAMPLE_SIZE and _has_distinct_rows(dataset.partitions[0]):
        return 1.0
    dataset = dataset.split_for_threads()
    sample = dataset.map_reduce(_sample_keys, KeySample.merge_with)
    effect = _compute_duplicate_effect(sample, dataset)
    may_be_survey = effect == 1 and sample.weights.min() >= MIN_SURVEY_WEIGHT
    return compute_survey_effect(dataset) if may_be_survey else effect


def _compute_duplicate_effect(sample: KeySample, dataset: Dataset) -> float:
    effect = _compute_kish_effect(sample, dataset)
    factor = int(np.gcd.reduce(sample.weights)) if sample.weights.min() > 1 else 1
    if factor == 1:
        return effect
    # The table may have been repeated as a whole. Its original rows can still coincide naturally.
    original = KeySample(sample.keys, sample.weights // factor, sample.total_weight // factor)
    if effect > 1 or _resembles_noisy_sample(original, len(dataset.features)):
        return factor * _compute_kish_effect(original, dataset)
    return 1.0


def _compute_kish_effect(sample: KeySample, dataset: Dataset) -> float:
    """Return Kish's design effect of the multiplicities, or 1 if chance can explain them."""
    counts, n_distinct = sample.weights, len(sample.keys)
    n_repeated = np.count_nonzero(counts > 1)
    if n_distinct < MIN_DISTINCT_ROWS or n_repeated < MIN_REPEATED_ROWS:
        return 1.0
    # Among independent rows, single rows are the most frequent, and pairs are the most frequent repeats.
    n_pairs = np.count_nonzero(counts == 2)
    has_natural_spectrum = n_distinct - n_repeated >= n_pairs >= n_repeated / 5
    if has_natural_spectrum and n_repeated < MAX_INCIDENTAL_FRACTION * n_distinct:
        return 1.0

    cap = MAX_MULTIPLICITY_RATIO * np.partition(counts, -MIN_REPEATED_ROWS)[-MIN_REPEATED_ROWS]
    weights = np.minimum(counts, cap).astype(float)
    effect = float(weights @ weights / weights.sum())
    agreement = _measure_target_agreement(sample, dataset)
    if not agreement.is_consistent:
        return 1.0

    _, rows = dataset.map_reduce(partial(_select_distinct_rows, sample.keys[-1]), _merge_distinct_rows)
    columns = list(zip(dataset.features, rows.features.arrays, strict=True))
    if agreement.is_lookup:
        if _are_aggregates(rows.targets.arrays[0], weights, dataset.features):
            return effect
    else:
        columns += [pair for pair in rows.targets.iter_columns() if not pair[0].is_categorical]
    resembles_frequencies = has_natural_spectrum or weights.mean() < MIN_KISH_EFFICIENCY * effect
    continuous = [array for column, array in columns if _is_continuous(column, array)]
    if resembles_frequencies and not continuous:
        return 1.0  # Strongly correlated discrete columns repeat like this.
    min_values = min(MIN_CONTINUOUS_VALUES, n_repeated / 2)
    if continuous and all(len(np.unique(array[counts > 1])) < min_values for array in continuous):
        return 1.0  # Rows coincide only where those columns have a point mass, such as a missing value.
    needs_strong_evidence = resembles_frequencies or not dataset.targets
    min_excess = max(MIN_EXCESS, STRONG_EXCESS / (1 if needs_strong_evidence else n_distinct))
    n_rows = sample.total_weight * weights.sum() / counts.sum()
    return effect if effect - 1 >= min_excess * n_rows * _compute_match_probability(columns, weights) else 1.0


def _has_distinct_rows(partition: Partition) -> bool:
    """Clear most large tables by two continuous columns, without reading the others."""
    table, _, (integers, scale) = partition
    arrays = list(islice((array for array in table.arrays if len(set(array[:64].tolist())) > 60), 2))
    if not arrays:
        return False
    sample = KeySample.from_keys(hash_arrays(arrays, table.n_rows), integers if scale == 1 else None)
    return bool(sample.weights.max() == 1)


def _sample_keys(partition: Partition) -> KeySample:
    integers, scale = partition.weights
    # Relative weights are scaled to their effective sample size already, so only their rows are counted.
    return KeySample.from_keys(compute_row_keys(partition), integers if scale == 1 else None)


def _resembles_noisy_sample(sample: KeySample, n_features: int) -> bool:
    """Tell single observations from a truth table, and from a contingency table with round counts."""
    target_counts = np.unique(sample.keys >> TARGET_BITS, return_counts=True)[1]
    return bool(
        n_features >= MIN_SAMPLE_FEATURES
        and len(target_counts) >= MIN_SAMPLE_CELLS
        and 0 < np.mean(target_counts > 1) <= MAX_SAMPLE_CONFLICT_FRACTION
        and np.mean(sample.weights == 1) >= MIN_SAMPLE_SINGLE_FRACTION
    )


def _measure_target_agreement(sample: KeySample, dataset: Dataset) -> _TargetAgreement:
    cell_keys = sample.keys >> TARGET_BITS  # A cell is a combination of feature values.
    _, starts, target_counts = np.unique(cell_keys, return_index=True, return_counts=True)
    n_conflicts = np.count_nonzero(target_counts > 1)
    _, value_counts = np.unique(sample.keys - (cell_keys << TARGET_BITS), return_counts=True)
    chance_agreement = np.square(value_counts / len(cell_keys)).sum()
    expected_conflicts = (1 - chance_agreement ** (np.add.reduceat(sample.weights, starts) - 1)).sum()
    is_continuous = len(value_counts) >= MIN_CONTINUOUS_VALUES and not dataset.targets[0].is_categorical
    has_unique_values = is_continuous and len(value_counts) > 0.9 * len(cell_keys)
    return _TargetAgreement(
        has_unique_values or n_conflicts <= MAX_CONFLICT_RATIO * expected_conflicts,
        is_continuous and not n_conflicts,
    )


def _are_aggregates(values: np.ndarray, weights: np.ndarray, features: Sequence[Column]) -> bool:
    """Tell rates or means from a noise-free function of features that were drawn independently."""
    if len(features) == 1 and features[0].is_categorical:
        return False  # No category can be predicted from the others.
    if weights.var() > MAX_POISSON_DISPERSION * weights.mean():
        return True
    # Noisy values coincide this often only if they are rounded.
    is_shared = 2 * len(np.unique(values)) <= len(values) and (values != values.round(6)).all()
    return not (is_shared or (values == np.rint(values)).all())


def _is_continuous(column: Column, array: np.ndarray) -> bool:
    return not column.is_categorical and len(np.unique(array)) >= MIN_CONTINUOUS_VALUES


def _compute_match_probability(columns: list[ColumnData], weights: np.ndarray) -> float:
    """Return the probability that two rows are equal, if the columns are independent."""
    fractions, log_probability = weights / weights.sum(), 0.0
    rankings: set[bytes] = set()
    for column, array in columns:
        values, indices = np.unique(array, return_inverse=True)
        if indices.tobytes() in rankings:
            continue  # A monotone function of another column, such as the year of birth of an age.
        rankings |= {indices.tobytes(), (len(values) - 1 - indices).tobytes()}
        log_probability += log(np.square(np.bincount(indices, fractions)).sum())
        values = values[np.abs(values) < 1e300].astype(float)
        if not column.is_categorical and len(values) >= MIN_CONTINUOUS_VALUES:
            # The observed values are only this fraction of those that the column's resolution allows.
            gaps = np.diff(values)
            log_probability += log(gaps.min()) - log(np.median(gaps))
        if log_probability < -100:
            break
    return exp(log_probability)


type _DistinctRows = tuple[np.ndarray, Partition]


def _select_distinct_rows(max_key: np.uint64, partition: Partition) -> _DistinctRows:
    keys = compute_row_keys(partition)
    rows = np.flatnonzero(keys <= max_key)
    distinct_keys, first_rows = np.unique(keys[rows], return_index=True)
    return distinct_keys, partition.take_rows(rows[first_rows], drop_unused=False)


def _merge_distinct_rows(first: _DistinctRows, second: _DistinctRows) -> _DistinctRows:
    keys, rows = np.unique(np.r_[first[0], second[0]], return_index=True)
    return keys, Partition.concatenate_rows([first[1], second[1]]).take_rows(rows, drop_unused=False)
