"""The scores of a model tree, and their conversion to probabilities, classes and intervals.

A score is the total intercept of the row's path, plus each term from the root down. The kernel and every
export add in that order: rounded coefficients can cancel exactly, and all must then choose the same class.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from mdltree.model.base_tree import BaseTree
from mdltree.model.terms import NodeModel, Term


class Equation(NamedTuple):
    """The sum of the node models from the root to one node."""

    intercepts: tuple[float, ...]
    terms: tuple[Term, ...]

    def compute_scores(self, values: Mapping[str, Any]) -> np.ndarray:
        """Return the scores of one converted row."""
        scores = list(self.intercepts)
        for term in self.terms:
            factor = term.evaluate_value(values[term.column])
            for index, coefficient in enumerate(term.coefficients):
                scores[index] += coefficient * factor
        return np.array(scores, np.float64)


class Contribution(NamedTuple):
    """What the intercepts of a node, or one of its terms, add to the scores of one row."""

    node: int
    term: Term | None  # None for the intercepts.
    # The feature of the term, or of the split that leads to the node. None for the root's intercepts.
    column: str | None
    amounts: tuple[float, ...]


def get_node_model(tree: BaseTree, node_id: int) -> NodeModel:
    model = tree.nodes[node_id].model
    assert model is not None, "Every node of a model tree has a model."
    return model


def compute_equations(tree: BaseTree) -> dict[int, Equation]:
    """Return the equation of each node of a model tree."""
    equations: dict[int, Equation] = {}
    for node_id in tree.nodes:
        intercepts, terms, _ = get_node_model(tree, node_id)
        if node_id in tree.parents:
            parent = equations[tree.parents[node_id]]
            intercepts = tuple(map(float.__add__, parent.intercepts, map(float, intercepts)))
            terms = parent.terms + terms
        equations[node_id] = Equation(tuple(map(float, intercepts)), terms)
    return equations


def compute_contributions(
    tree: BaseTree, node_id: int, values: Mapping[str, Any]
) -> tuple[Contribution, ...]:
    """Return the addends of the scores of a converted row that terminates at `node_id`, in path order."""
    contributions = []
    split_column = None
    for path_id in reversed([node_id, *tree.iter_ancestors(node_id)]):
        node = tree.nodes[path_id]
        contributions.append(
            Contribution(path_id, None, split_column, get_node_model(tree, path_id).intercepts)
        )
        for term in node.terms:
            factor = term.evaluate_value(values[term.column])
            amounts = tuple(coefficient * factor + 0.0 for coefficient in term.coefficients)  # Never -0.0.
            contributions.append(Contribution(path_id, term, term.column, amounts))
        split_column = node.split.column if node.split else None
    return tuple(contributions)


def compute_probabilities(scores: np.ndarray) -> np.ndarray:
    """Convert a (rows, n_scores) matrix to a (rows, classes) matrix."""
    if scores.shape[1] == 1:
        with np.errstate(over="ignore"):
            return 1 / (1 + np.exp(np.hstack([scores, -scores])))
    exponentials = np.exp(scores - scores.max(axis=1, keepdims=True))
    exponentials /= exponentials.sum(axis=1, keepdims=True)
    return exponentials


def compute_decisions(tree: BaseTree, scores: np.ndarray) -> np.ndarray:
    """Return each row's class index, or in regression its value. A tie goes to the first class."""
    if not tree.classes:
        return scores[:, 0]
    if tree.costs is not None:
        return (compute_probabilities(scores) @ np.array(tree.costs)).argmin(axis=1)
    return (scores[:, 0] > 0).astype(np.intp) if tree.n_scores == 1 else scores.argmax(axis=1)
