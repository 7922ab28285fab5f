"""Round a model's constants and coefficients in the user's units, so that the printed model is the model."""

from dataclasses import replace
from math import ceil, floor, inf, log, log2, log10, pi, sqrt

import numpy as np

from mdltree.codes import binomial_bits
from mdltree.data.schema import Column, ColumnType
from mdltree.learner.digits import has_digits, round_down
from mdltree.learner.structs import Record
from mdltree.model.terms import MICROSECONDS_PER_UNIT
from mdltree.model.thresholds import choose_threshold, convert_threshold_to_float
from mdltree.model_tree.coefficients import compute_hessian_diagonal
from mdltree.model_tree.design import Design
from mdltree.model_tree.fit import Fit
from mdltree.model_tree.monotonic import compute_intercept_shifts
from mdltree.model_tree.sample import Sample
from mdltree.model_tree.terms import INTERCEPT, LINEAR, NONE, SPLIT, Model, get_prior_precisions

MIN_UNITS_PER_DEVIATION = 0.5  # A date's unit is the largest that its standard deviation has this many of.


def choose_time_unit(column: Column, term: Record) -> str | None:
    if column.kind is not ColumnType.DATE:
        return None
    units = MICROSECONDS_PER_UNIT.items()
    return max(
        (unit for unit, length in units if length * MIN_UNITS_PER_DEVIATION <= term["scale"]),
        key=MICROSECONDS_PER_UNIT.__getitem__,
        default="second",
    )


def round_constants(sample: Sample, model: Model, design: Design) -> Model:
    """Give each threshold, clipping bound and origin a short form. No row of `sample` changes sides."""
    terms = model.terms.copy()
    for term in terms[1:]:
        if term["fixed_number"]:
            continue
        column = sample.features[term["feature"]]
        if term["kind"] == LINEAR:
            _round_slope_constants(column, term)
        elif term["kind"] != INTERCEPT and term["mask_offset"] == NONE:
            node = design.nodes[term["node"]]
            values = sample.values[term["feature"], design.order[node["start"] : node["stop"]]]
            below = float(values.max(initial=-inf, where=values <= term["threshold"]))
            above = float(values.min(initial=inf, where=values > term["threshold"]))
            if not (values > term["threshold"]).any():  # It separates only the missing values.
                term["threshold"] = inf
            elif column.is_categorical:
                term["threshold"] = (below + above) // 2
            else:
                term["threshold"] = convert_threshold_to_float(choose_threshold(column.kind, below, above))
                if sample.digits and has_digits(column):
                    lowest = -round_down(-below, sample.digits) + 0.0
                    term["threshold"] = max(lowest, round_down(term["threshold"], sample.digits))
    return replace(model, terms=terms)


def _round_slope_constants(column: Column, term: Record) -> None:
    """Round the clipping range outwards, to about a tenth of the standard deviation."""
    low, high, origin = float(term["low"]), float(term["high"]), float(term["origin"])
    if unit := choose_time_unit(column, term):
        step = min(MICROSECONDS_PER_UNIT[unit], MICROSECONDS_PER_UNIT["day"])
        low, high, origin = floor(low / step) * step, ceil(high / step) * step, round(origin / step) * step
    else:
        decimals = -floor(log10(term["scale"] / 4))
        step = 10.0**-decimals
        low, high = round(low - 0.499 * step, decimals), round(high + 0.499 * step, decimals)
        origin = round(origin, decimals)
    term["low"], term["high"], term["origin"] = low + 0.0, high + 0.0, min(max(origin, low), high) + 0.0


def compute_unit_factors(sample: Sample, model: Model) -> np.ndarray:
    """Return the factor that converts each term's standardized coefficients to the user's units."""
    scale = sample.encoder.target_scale
    factors = np.full(len(model.terms), scale.deviation if scale else 1.0)
    for index in np.flatnonzero(model.terms["kind"] == LINEAR):
        term = model.terms[index]
        unit = choose_time_unit(sample.features[term["feature"]], term)
        factors[index] *= (MICROSECONDS_PER_UNIT[unit] if unit else 1.0) / term["scale"]
    return factors


def round_coefficients(sample: Sample, fit: Fit, factors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the coefficients in the user's units, and the number of decimals of each.

    The last digit's unit is at most the coefficient's standard error given the other coefficients, so
    rounding lengthens the code of the targets by less than 0.06 bits on average.
    """
    errors = factors[:, None] / np.sqrt(compute_hessian_diagonal(fit.design, fit.state, fit.system))
    decimals, factors = -np.floor(np.log10(errors)).astype(int), factors[:, None]
    values = _round_values(fit.model.coefficients * factors, decimals)
    shifts = compute_intercept_shifts(sample, fit, values / factors, 10.0**-decimals / factors)
    return _round_values(values + shifts * factors, decimals) if shifts.any() else values, decimals


def _round_values(values: np.ndarray, decimals: np.ndarray) -> np.ndarray:
    for index in zip(*np.nonzero(values), strict=True):
        values[index] = round(float(values[index]), int(decimals[index])) + 0.0
    return values


def compute_coefficient_bits(model: Model, factors: np.ndarray, decimals: np.ndarray) -> np.ndarray:
    """Return, for each term, the code length of its non-zero coefficients.

    The message names the scores. For each, it has the number of decimals beyond those of the prior's
    standard deviation in unary, and then the rounded value under the normal prior.
    """
    is_sent, n_scores = model.coefficients != 0, model.coefficients.shape[1]
    deviations = get_prior_precisions(model)[:, None] ** -0.5
    extra_decimals = decimals + np.floor(np.log10(deviations * factors[:, None]))
    widths = 10.0**-decimals / factors[:, None] / deviations
    # The density at the far end of the rounding interval gives a lower bound of its probability.
    distances = np.abs(model.coefficients) / deviations + widths / 2
    bits = 1 + np.maximum(extra_decimals, 0) - np.log2(widths / sqrt(2 * pi)) + distances**2 / 2 / log(2)
    subset_bits = [
        log2(n_scores + 1) + binomial_bits(n_scores, count) for count in is_sent.sum(axis=1).tolist()
    ]
    return np.where(model.terms["kind"] == SPLIT, 0.0, (bits * is_sent).sum(axis=1) + subset_bits)
