"""A model with optimal coefficients on a sample, and what its curvature tells about each coefficient."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import log

import numpy as np

from mdltree.model_tree.coefficients import (
    NewtonSystem,
    build_system,
    compute_log_determinant,
    compute_variances,
    fit_coefficients,
)
from mdltree.model_tree.design import Design, build_design, compute_scores
from mdltree.model_tree.likelihood import LIKELIHOOD, RowState, build_row_state, compute_row_nats
from mdltree.model_tree.sample import Sample
from mdltree.model_tree.terms import SPLIT, Model, get_prior_precisions

MIN_NOISE_SCALE = 0.4  # In units of the target's resolution. No value then has a probability above 1.


@dataclass(frozen=True, eq=False)
class Fit:
    model: Model
    design: Design
    state: RowState
    system: NewtonSystem

    @cached_property
    def penalized_nats(self) -> float:
        """The code length of the targets, plus the prior's penalty on the coefficients."""
        nats = (self.state.weights * (compute_row_nats(self.state) + log(self.model.noise_scale))).sum()
        return float(nats + (self.system.precisions[:, None] * self.model.coefficients**2).sum() / 2)

    @cached_property
    def precision_nats(self) -> float:
        """The code length of the coefficients' digits, by Laplace's approximation."""
        return compute_log_determinant(self.system) / 2

    @cached_property
    def variances(self) -> np.ndarray:
        variances = np.zeros(self.model.coefficients.shape)
        compute_variances(self.design, self.system, variances)
        return variances

    def compute_coefficient_savings(self, precision_weight: float) -> np.ndarray:
        """Return the nats that each active coefficient saves, by the quadratic approximation."""
        model = self.model
        values, ratios = model.coefficients.copy(), self.variances * self.system.precisions[:, None]
        splits = np.flatnonzero((model.terms["kind"] == SPLIT) & ratios.any(axis=1))
        left, right = (model.intercept_indices[model.terms["node"][splits] + child] for child in (1, 2))
        values[splits] = values[left] - values[right]
        ratios[splits] /= np.maximum(model.is_active[left].astype(int) + model.is_active[right], 1)
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(
                ratios > 0, (values**2 / self.variances + precision_weight * np.log(ratios)) / 2, 0.0
            )


def fit_model(
    sample: Sample,
    model: Model,
    tail_start: float,
    max_sweeps: int,
    tolerance_nats: float,
    corrections: np.ndarray | None = None,
) -> Fit:
    """Refit the coefficients and the noise scale. `corrections` is added to the gradient."""
    design, coefficients = build_design(model, sample.values), model.coefficients.copy()
    target_scale = sample.encoder.target_scale
    min_scale = MIN_NOISE_SCALE * target_scale.resolution if target_scale else 0.0
    likelihood = np.array([(bool(target_scale), model.noise_scale, min_scale, tail_start)], LIKELIHOOD)
    targets, weights = sample.targets[design.order], sample.weights[design.order]
    state = build_row_state(likelihood, targets, weights, compute_scores(design, coefficients))
    corrections = np.zeros(coefficients.shape) if corrections is None else corrections
    system = build_system(design, model.is_active, get_prior_precisions(model), corrections)
    fit_coefficients(design, state, system, coefficients, max_sweeps, tolerance_nats)
    model = replace(model, coefficients=coefficients, noise_scale=float(likelihood["noise_scale"][0]))
    return Fit(model, design, state, system)
