"""A model during training: an immutable array of terms, with a coefficient for each term and score."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import log
from typing import Any, Self

import numpy as np

INTERCEPT, LINEAR, STEP, SPLIT = range(4)
NONE = -1

TERM = np.dtype(
    [
        ("node", np.int64),  # Nodes are numbered depth first.
        ("kind", np.int64),
        ("feature", np.int64),
        # A linear term is (clip(value, low, high) - origin) / scale, and 0 for a missing value.
        ("low", np.float64),
        ("high", np.float64),
        ("origin", np.float64),
        ("scale", np.float64),
        # A step is 1 if `(value > threshold) != is_inverted`, or if the category is in its mask. The rows
        # with 1 are the minority, so unseen values get 0. A split sends them to its second child.
        ("threshold", np.float64),
        ("is_inverted", np.int64),
        ("mask_offset", np.int64),  # The index of the first category in `Model.masks`, or NONE.
        ("matches_missing", np.int64),
        ("condition_nats", np.float64),  # The code length of the kind, and of the threshold or categories.
        (
            "fixed_number",
            np.int64,
        ),  # 0 if the search chose the term, or 1 + its index in `Model.fixed_parts`.
    ],
    align=True,
)

ROOT_PRECISION = 0.01  # Of the prior of the root's intercepts.
FLAG_NATS = log(2)  # "Another term follows", "no more terms", or "this node is a leaf".


@dataclass(frozen=True, eq=False)
class Model:
    """`terms` is sorted by node and kind. Each node has one INTERCEPT, and an internal node one SPLIT."""

    terms: np.ndarray  # TERM
    coefficients: np.ndarray  # Terms by scores.
    is_active: np.ndarray  # Terms by scores: whether the coefficient is in the message. Never for a split.
    masks: np.ndarray  # The category sets of all steps, concatenated.
    precisions: (
        np.ndarray
    )  # Of the normal prior of the coefficients: for steps and intercepts, and for slopes.
    noise_scale: float = 1.0  # Of the residuals of a standardized regression target.
    fixed_parts: tuple[Any, ...] = ()  # The FixedNode of a given intercept or split, or a given Term.

    @classmethod
    def make_constant(cls, intercepts: np.ndarray, precisions: np.ndarray) -> Self:
        is_active = np.ones((1, len(intercepts)), bool)
        return cls(np.zeros(1, TERM), intercepts[None], is_active, np.zeros(0, bool), precisions)

    @cached_property
    def intercept_indices(self) -> np.ndarray:
        """The index of each node's first term."""
        return np.flatnonzero(self.terms["kind"] == INTERCEPT)

    @cached_property
    def is_leaf(self) -> np.ndarray:
        is_leaf = np.ones(self.n_nodes, bool)
        is_leaf[self.terms["node"][self.terms["kind"] == SPLIT]] = False
        return is_leaf

    @cached_property
    def is_open(self) -> np.ndarray:
        """By node, whether the search may add a term or a split."""
        parts = map(self.get_fixed_part, self.terms[self.intercept_indices] if self.fixed_parts else ())
        return np.array([part is None or part.is_open for part in parts] or [True] * self.n_nodes)

    def get_fixed_part(self, term: np.void) -> Any:
        return self.fixed_parts[term["fixed_number"] - 1] if term["fixed_number"] else None

    @cached_property
    def node_term_counts(self) -> np.ndarray:
        """The number of linear and step terms of each node."""
        return np.bincount(self.terms["node"]) - 2 + self.is_leaf

    @property
    def n_nodes(self) -> int:
        return len(self.intercept_indices)

    @property
    def n_terms(self) -> int:
        return len(self.terms) - self.n_nodes

    def add_terms(self, new_terms: np.ndarray, is_active: np.ndarray, new_masks: np.ndarray) -> Self:
        """Add terms with coefficients of 0. `is_active` of a split applies to its children's intercepts."""
        old_active, is_new = self.is_active.copy(), np.ones(len(new_terms), bool)
        for index in np.flatnonzero(new_terms["mask_offset"] == NONE):  # An existing term gains the scores.
            is_equal = self.terms == new_terms[index]
            old_active[is_equal] |= is_active[index]
            is_new[index] = not is_equal.any()
        new_terms, is_active = new_terms[is_new], is_active[is_new]
        is_split = new_terms["kind"] == SPLIT
        split_nodes, n_old = new_terms["node"][is_split], len(self.terms)
        terms = np.zeros(n_old + len(new_terms) + 2 * len(split_nodes), TERM)
        terms[:n_old], terms[n_old : n_old + len(new_terms)] = self.terms, new_terms
        terms["mask_offset"][n_old:] += (terms["mask_offset"][n_old:] != NONE) * len(self.masks)
        nodes = np.concatenate([self.terms["node"], new_terms["node"], split_nodes, split_nodes])
        offsets = np.repeat([0, 1, 2], [n_old + len(new_terms), len(split_nodes), len(split_nodes)])
        terms["node"] = nodes + 2 * np.sort(split_nodes).searchsorted(nodes) + offsets
        child_active = is_active[is_split]
        active = np.concatenate([old_active, is_active & ~is_split[:, None], child_active, child_active])
        # Candidates are scored with a free intercept.
        np.logical_or.at(active, self.intercept_indices[new_terms["node"][~is_split]], is_active[~is_split])
        coefficients = np.zeros(active.shape)
        coefficients[:n_old] = self.coefficients
        order = np.lexsort((terms["kind"], terms["node"]))
        masks = np.append(self.masks, new_masks)
        return replace(
            self, terms=terms[order], coefficients=coefficients[order], is_active=active[order], masks=masks
        )

    def delete_terms(self, indices: np.ndarray) -> Self:
        """Delete linear terms, steps, and splits whose children are leaves, together with those leaves."""
        split_nodes = self.terms["node"][indices[self.terms["kind"][indices] == SPLIT]]
        is_kept_node = np.ones(self.n_nodes, bool)
        is_kept_node[split_nodes + 1] = is_kept_node[split_nodes + 2] = False
        is_kept = is_kept_node[self.terms["node"]]
        is_kept[indices] = False
        # The parent takes over the intercepts of the larger child.
        coefficients, active = self.coefficients.copy(), self.is_active.copy()
        parents, children = self.intercept_indices[split_nodes], self.intercept_indices[split_nodes + 1]
        coefficients[parents] += coefficients[children]
        active[parents] |= active[children]
        terms = self.terms[is_kept]
        terms["node"] = is_kept_node.cumsum()[terms["node"]] - 1
        return replace(self, terms=terms, coefficients=coefficients[is_kept], is_active=active[is_kept])

    def set_active(self, is_active: np.ndarray) -> Self:
        return replace(self, coefficients=self.coefficients * is_active, is_active=is_active)

    def compute_structure_nats(
        self, n_features: int, choice_weights: tuple[float, float] = (1, 1)
    ) -> np.ndarray:
        """Return the code length of each term without its coefficients.

        The order of a node's m terms carries no information, which saves ln(m!) in total.
        """
        kinds, nodes = self.terms["kind"], self.terms["node"]
        ranks = np.where(kinds == SPLIT, 1, np.arange(len(kinds)) - self.intercept_indices[nodes])
        nats = compute_choice_nats(kinds, np.maximum(ranks, 1), n_features, choice_weights)
        nats += self.terms["condition_nats"]
        return np.where(kinds == INTERCEPT, 2 * FLAG_NATS, nats)


def get_prior_precisions(model: Model) -> np.ndarray:
    """Return the precision of the prior of each term's coefficients."""
    return np.append(ROOT_PRECISION, model.precisions[(model.terms["kind"][1:] == LINEAR).astype(int)])


def compute_choice_nats(
    kinds: np.ndarray, ranks: np.ndarray, n_features: int, weights: tuple[float, float]
) -> np.ndarray:
    """Return the code length of the feature of a split, or of term number `ranks`. Each has its weight."""
    n_features = max(n_features, 1)
    return np.where(
        kinds == SPLIT,
        weights[0] * log(n_features),
        weights[1] * (FLAG_NATS + np.log(np.maximum(n_features / ranks, 1))),
    )
