"""What the search minimizes: the code length of the targets, plus the weighted parts of the model's."""

from functools import partial
from math import inf, log
from typing import NamedTuple

import numpy as np

from mdltree.model_tree.fit import Fit, fit_model
from mdltree.model_tree.monotonic import fit_monotonic_model
from mdltree.model_tree.sample import Sample
from mdltree.model_tree.screening import COSTS
from mdltree.model_tree.terms import FLAG_NATS, INTERCEPT, LINEAR, SPLIT, Model

TAIL_START = 4.0  # Of the residuals' density, in units of the noise scale.
TOLERANCE_NATS = 0.05
# The precisions of the priors of steps and of slopes. They have the weight of this many coefficients.
CLASSIFICATION_PRECISIONS, REGRESSION_PRECISIONS = (0.25, 1.5), (4.0, 8.0)
CLASSIFICATION_HYPERPRIOR_COUNT, REGRESSION_HYPERPRIOR_COUNT = 10.0, 15.0


class CodeWeights(NamedTuple):
    structure: float  # Of nodes, thresholds and category sets.
    choice: tuple[float, float]  # Of the feature of a split, and of another term, relative to `structure`.
    precision: float  # Of the digits of coefficients.
    score: float  # Of the class that a coefficient affects.


# A weak term with a shrunk coefficient improves predictions before it shortens the message. A threshold is
# selected from many, so it overfits more, and keeps most of its cost.
CLASSIFICATION_WEIGHTS = CodeWeights(structure=0.8, choice=(0.3, 0.1), precision=0.3, score=0.05)
REGRESSION_WEIGHTS = CodeWeights(structure=0.7, choice=(1.0, 0.3), precision=1.0, score=0.0)
STRICT_WEIGHTS = CodeWeights(structure=0.8, choice=(1.0, 1.0), precision=1.0, score=0.5)


class Objective:
    def __init__(
        self, sample: Sample, weights: CodeWeights, tree_weight: float, allows_overlap: bool = False
    ) -> None:
        self.allows_overlap = allows_overlap  # Of the branches of a split on a feature with a direction.
        self.sample, self.n_features = sample, len(sample.features)
        self.structure_weight, self.choice_weights = weights.structure * tree_weight, weights.choice
        self.precision_weight = min(weights.precision * tree_weight, 1.0)
        self.coefficient_nats = weights.score * tree_weight * log(sample.n_scores)
        is_classification = sample.encoder.n_classes > 0
        self.hyperprior_count = (
            CLASSIFICATION_HYPERPRIOR_COUNT if is_classification else REGRESSION_HYPERPRIOR_COUNT
        )
        self.default_precisions = np.array(
            CLASSIFICATION_PRECISIONS if is_classification else REGRESSION_PRECISIONS
        )

    def fit_constant(self) -> Fit:
        sample, intercepts = self.sample, np.zeros(1)
        if n_classes := sample.encoder.n_classes:
            logs = np.log(np.bincount(sample.classes, sample.weights, n_classes) + 0.5)
            intercepts = logs - logs.mean() if n_classes > 2 else np.diff(logs)
        return self.fit_model(Model.make_constant(intercepts, self.default_precisions))

    def fit_model(self, model: Model, max_sweeps: int = 3) -> Fit:
        fit = partial(
            fit_model,
            self.sample,
            tail_start=TAIL_START,
            max_sweeps=max_sweeps,
            tolerance_nats=TOLERANCE_NATS,
        )
        return fit_monotonic_model(self.sample, model, fit, self.allows_overlap)

    def compute_nats(self, fit: Fit) -> float:
        model, ratios = fit.model, fit.model.precisions / self.default_precisions
        nats = fit.penalized_nats + self.precision_weight * fit.precision_nats
        nats += self.hyperprior_count / 2 * (ratios - 1 - np.log(ratios)).sum()
        nats += (
            self.structure_weight * model.compute_structure_nats(self.n_features, self.choice_weights).sum()
        )
        return float(nats + self.coefficient_nats * model.is_active.sum())

    def estimate_precisions(self, fit: Fit) -> np.ndarray:
        """Return one fixed-point step towards the precisions that maximize the marginal likelihood."""
        model, groups = fit.model, (fit.model.terms["kind"][1:] == LINEAR).astype(int)
        determined = (model.is_active * (1 - fit.variances * fit.system.precisions[:, None])).sum(axis=1)
        counts = np.bincount(groups, determined[1:], 2) + self.hyperprior_count
        squares = np.bincount(groups, (model.coefficients[1:] ** 2).sum(axis=1), 2)
        return counts / (squares + self.hyperprior_count / self.default_precisions)

    def estimate_coefficient_savings(self, fit: Fit) -> np.ndarray:
        return fit.compute_coefficient_savings(self.precision_weight) - self.coefficient_nats * (
            fit.variances > 0
        )

    def estimate_term_savings(self, fit: Fit) -> np.ndarray:
        """Return the net saving of each term. It is infinite for those that cannot be deleted alone."""
        model = fit.model
        nodes, is_split = model.terms["node"], model.terms["kind"] == SPLIT
        nats = model.compute_structure_nats(self.n_features, self.choice_weights) + is_split * 4 * FLAG_NATS
        savings = self.estimate_coefficient_savings(fit).sum(axis=1) - self.structure_weight * nats
        is_bare_leaf = np.append(model.is_leaf & (model.node_term_counts == 0), [False, False])
        has_subtree = is_split & ~(is_bare_leaf[nodes + 1] & is_bare_leaf[nodes + 2])
        return np.where(
            (model.terms["kind"] == INTERCEPT) | has_subtree | (model.terms["fixed_number"] > 0), inf, savings
        )

    def build_costs(
        self, model: Model, min_leaf_weight: float = 0.0, is_linear_only: bool = False
    ) -> np.ndarray:
        costs = self.structure_weight, self.coefficient_nats, *model.precisions, min_leaf_weight
        return np.array([(*costs, self.precision_weight, is_linear_only)], COSTS)
