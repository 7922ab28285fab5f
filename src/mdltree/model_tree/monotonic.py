"""Keep a model monotonic in the features that have a direction. Such a model has one score.

Two conditions suffice. Each term on such a feature has a coefficient of the right sign. At each split on one,
the least that the higher branch adds to a score exceeds the most that the lower branch adds.
"""

from collections.abc import Callable
from dataclasses import replace
from math import ceil, inf

import numpy as np

from mdltree.model_tree.fit import Fit, fit_model
from mdltree.model_tree.sample import Sample
from mdltree.model_tree.terms import INTERCEPT, LINEAR, NONE, SPLIT, STEP, Model

MIN_GAP = 1e-6  # Between two branches, in standardized scores. It exceeds the rounding error of their sums.


def compute_signs(sample: Sample, terms: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """Return each coefficient's required sign, or 0. A split's is 1 if its second child is the higher."""
    kinds = terms["kind"]
    step_signs = (1 - 2 * terms["is_inverted"]) * (terms["threshold"] < inf)
    signs = sample.directions[terms["feature"]] * (kinds != INTERCEPT)
    for index in np.flatnonzero((signs != 0) & (terms["mask_offset"] != NONE) & (kinds != LINEAR)):
        booleans, flags = (
            sample.features[terms["feature"][index]].levels,
            masks[terms["mask_offset"][index] :],
        )
        step_signs[index] = sum(
            1 if value else -1 for value, flag in zip(booleans, flags, strict=False) if flag
        )
    return signs * np.where(kinds == LINEAR, 1, step_signs)


def fit_monotonic_model(
    sample: Sample, model: Model, fit_unconstrained: Callable[[Model], Fit], allows_overlap: bool = False
) -> Fit:
    """Refit without the terms of the wrong sign, and then separate the branches. A given term gets a 0."""
    fit = fit_unconstrained(model)
    if not sample.directions.any():
        return fit
    while True:
        model = fit.model
        products = compute_signs(sample, model.terms, model.masks) * model.coefficients[:, 0]
        if products[index := products.argmin()] >= 0:
            break
        if model.terms["fixed_number"][index]:
            model = model.set_active(model.is_active & (np.arange(len(products)) != index)[:, None])
        else:
            model = model.delete_terms(np.array([index]))
        fit = fit_unconstrained(model)
    if allows_overlap or not (shifts := compute_intercept_shifts(sample, fit, model.coefficients)).any():
        return fit
    model = replace(model, coefficients=model.coefficients + shifts)
    weighted = replace(sample, weights=fit.state.weights[fit.design.order.argsort()])
    return fit_model(weighted, model, fit.state.likelihood["tail_start"][0], max_sweeps=0, tolerance_nats=0.0)


def compute_intercept_shifts(
    sample: Sample, fit: Fit, coefficients: np.ndarray, units: np.ndarray | None = None
) -> np.ndarray:
    """Return the changes of `coefficients` that separate the branches of each split and keep its mean score.

    With `units`, each change is rounded away from 0 to a multiple of its unit.
    """
    model, nodes, shifts = fit.model, fit.design.nodes, np.zeros(coefficients.shape)
    terms, signs = model.terms, compute_signs(sample, model.terms, model.masks)
    splits = np.flatnonzero(terms["kind"] == SPLIT)
    if not signs[splits].any():
        return shifts
    factors = np.array([terms["kind"] != STEP, np.ones(len(terms))])
    slopes = terms[is_linear := terms["kind"] == LINEAR]
    factors[:, is_linear] = (np.array([slopes["low"], slopes["high"]]) - slopes["origin"]) / slopes["scale"]
    lows, highs = (np.bincount(terms["node"], ends) for ends in np.sort(factors * coefficients[:, 0], axis=0))
    cumulative_weights = np.append(0, fit.state.weights.cumsum())
    weights = cumulative_weights[nodes["stop"]] - cumulative_weights[nodes["start"]] + 1e-9
    for index in splits[::-1].tolist():
        node = terms["node"][index]
        children = [node + 1, nodes["end"][node + 1]]
        lower, higher = children[::-1] if signs[index] < 0 else children
        overlap = highs[lower] - lows[higher] + MIN_GAP
        for child, sibling, sign in (
            ((lower, higher, -1), (higher, lower, 1)) if signs[index] and overlap > 0 else ()
        ):
            intercept, shift = (
                model.intercept_indices[child],
                overlap * weights[sibling] / weights[children].sum(),
            )
            if units is not None:
                shift = ceil(shift / units[intercept, 0]) * units[intercept, 0]
            shifts[intercept] = sign * shift
            lows[child], highs[child] = lows[child] + sign * shift, highs[child] + sign * shift
        lows[node], highs[node] = lows[node] + lows[children].min(), highs[node] + highs[children].max()
    return shifts
