"""Outliers of a regression target. They count in the total, but their noise must not choose the terms."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from math import fsum, lgamma, log
from operator import add

import numpy as np

from mdltree.data.dataset import Dataset, Partition
from mdltree.learner.criteria.regression.leaves import MIN_POOLED_OUTLIERS
from mdltree.learner.criteria.regression.target_encoder import TargetEncoder
from mdltree.model.tree import Tree
from mdltree.model_tree.fit import Fit, fit_model
from mdltree.model_tree.refitting import FINAL_SWEEPS, FINAL_TOLERANCE_NATS
from mdltree.model_tree.sample import Sample, TargetScale, fit_target_scale

CONCENTRATIONS = (1.0, 10.0, 100.0)  # Of the Dirichlet priors on the groups of the outliers.
MIN_DEPENDENCE_NATS, N_FEATURE_GROUPS = 4.0, 4
MIN_HEAVY_KURTOSIS, MAX_EXPLAINED_FRACTION = 10.0, 0.6
SEARCH_QUANTILES = (0.025, 0.975)
MANTISSA_BITS, MIN_EXPONENT, N_EXPONENTS = 24, -1100, 2200


def pool_random_outliers(sample: Sample, encoder: TargetEncoder, plain_tree: Tree) -> Sample:
    """Replace the outliers with the median if they occur alike in all leaves and at all feature values.

    Their excess then enters only the intercept. Least squares would spread their variance to every term.
    """
    values, weights = sample.rows.targets.arrays[0], sample.weights
    is_outlier = np.abs(values - encoder.median) > encoder.outlier_threshold
    if weights[is_outlier].sum() < MIN_POOLED_OUTLIERS:
        return sample
    leaves = plain_tree.predictor.compute_output_columns(sample.rows.features)["leaf"]
    compute_nats = partial(_compute_dependence_nats, weights, weights * is_outlier)
    if compute_nats(leaves) > MIN_DEPENDENCE_NATS or any(
        compute_nats(groups) > MIN_DEPENDENCE_NATS + log(len(sample.features))
        for groups in _iter_feature_groups(sample)
    ):
        return sample
    scale = fit_target_scale(np.where(is_outlier, encoder.median, values), weights)
    scale = scale._replace(median=encoder.median, max_distance=encoder.outlier_threshold)
    return replace(
        sample, encoder=sample.encoder._replace(target_scale=scale), targets=scale.standardize_values(values)
    )


def _iter_feature_groups(sample: Sample) -> Iterator[np.ndarray]:
    """Yield for each feature the group of each row: its category, or a range of numeric bins."""
    for column, bins in zip(sample.features, sample.bins, strict=True):
        yield (
            bins
            if column.is_categorical
            else np.ceil(bins * (N_FEATURE_GROUPS / (int(bins.max()) + 1))).astype(int)
        )


def _compute_dependence_nats(weights: np.ndarray, outlier_weights: np.ndarray, groups: np.ndarray) -> float:
    """Return the nats saved by coding the outliers' groups adaptively, instead of by the groups' sizes."""
    fractions, counts = np.bincount(groups, weights) / weights.sum(), np.bincount(groups, outlier_weights)
    fractions, counts = fractions[counts > 0], counts[counts > 0]
    adaptive_nats = min(
        lgamma(concentration + counts.sum())
        - lgamma(concentration)
        - fsum(
            lgamma(prior + count) - lgamma(prior)
            for prior, count in zip(concentration * fractions, counts, strict=True)
        )
        for concentration in CONCENTRATIONS
    )
    return float(-(counts * np.log(fractions)).sum() - adaptive_nats)


def clip_noisy_tails(sample: Sample, encoder: TargetEncoder, plain_tree: Tree) -> Sample:
    """Return the sample to search, with clipped targets if `plain_tree` leaves a heavy tail unexplained."""
    scale, weights = sample.encoder.target_scale, sample.weights
    assert scale is not None
    predictions = plain_tree.predictor.compute_output_columns(sample.rows.features)["prediction"]
    residuals = sample.targets - scale.standardize_values(predictions)
    residuals -= np.average(residuals, weights=weights)
    variance = np.average(residuals**2, weights=weights)  # That of the targets is 1.
    is_heavy = np.average(residuals**4, weights=weights) > MIN_HEAVY_KURTOSIS * variance**2
    if not is_heavy or 1 - variance > MAX_EXPLAINED_FRACTION:
        return sample
    low, high = np.quantile(sample.targets, SEARCH_QUANTILES, weights=weights, method="inverted_cdf")
    bounds = encoder.median + np.array([-1, 1]) * encoder.outlier_threshold
    bounds = (bounds - scale.mean) / scale.deviation
    low, high = (max(low, bounds[0]), min(high, bounds[1])) if low < high else bounds
    return replace(sample, targets=sample.targets.clip(low, high))


def refit_sample(sample: Sample, fit: Fit) -> Fit:
    """Fit the terms of `fit` to the targets of `sample`, under the same likelihood."""
    tail_start = float(fit.state.likelihood["tail_start"][0])
    return fit_model(sample, fit.model, tail_start, FINAL_SWEEPS, FINAL_TOLERANCE_NATS)


def compute_mean_excess(dataset: Dataset, scale: TargetScale, total_weight: float) -> float:
    """Return the mean by which the targets of all rows exceed the values that are fitted in their place."""
    sums = dataset.map_reduce(partial(_sum_excess_mantissas, scale, total_weight), add)
    return fsum(np.ldexp(sums, np.arange(N_EXPONENTS) + MIN_EXPONENT - MANTISSA_BITS))


def _sum_excess_mantissas(scale: TargetScale, total_weight: float, partition: Partition) -> np.ndarray:
    """Sums of integer mantissas by exponent are exact in any order."""
    values, (integers, weight_scale) = partition.targets.arrays[0], partition.weights
    excesses = values - scale.limit_values(values)
    rows = np.flatnonzero(excesses)
    mantissas, exponents = np.frexp(excesses[rows] * (weight_scale / total_weight))
    mantissas = np.rint(mantissas * 2**MANTISSA_BITS) * integers[rows]
    return np.bincount(exponents - MIN_EXPONENT, mantissas, N_EXPONENTS)
