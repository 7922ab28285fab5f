"""Exact SHAP values, and the reason codes that are ranked by them. `shap_kernel` defines the game."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from mdltree.data.alignment import align_table
from mdltree.data.table import Table
from mdltree.evaluation.holdout import check_supervised
from mdltree.inspection.shap_kernel import STEP_DTYPE, TERM_DTYPE, Game, Workspace, add_shap_values
from mdltree.model.prediction import is_single_row
from mdltree.model.routing import TERMINAL
from mdltree.model.terms import Term, compute_factors, get_mean_factor
from mdltree.model.tree import Tree, get_fitted_tree

_CHUNK_ROWS = 4096  # Bounds the memory of the converted columns and the terms' factors.
_ZERO_TOLERANCE = 1e-12  # Relative to a row's largest value. A smaller one is rounding error.


@dataclass(frozen=True, eq=False)
class ShapValues:
    """`base_values + values.sum(axis=1)` is the output. The shapes are those of `shap.Explanation`."""

    values: np.ndarray  # (rows, features), or (rows, features, classes).
    base_values: np.ndarray  # (rows,), or (rows, classes).
    feature_names: list[str]
    output: str  # "prediction", "probability", "log odds" of the second class, or "score" before softmax.


def compute_shap_values(model: Any, X: Any) -> ShapValues:
    """Return each feature's contribution to each row's output. A dict of scalars has no row axis."""
    explainer = ShapExplainer(get_fitted_tree(model))
    tree, is_row = explainer.tree, is_single_row(X)
    names = list(tree.schema)
    values = explainer.compute_values([X] if is_row else X, names).transpose(2, 0, 1)
    base_values = np.tile(explainer.base_values, (len(values), 1))
    index = (0 if is_row else slice(None), ..., 0 if len(explainer.base_values) == 1 else slice(None))
    return ShapValues(values[index], base_values[index], names, explainer.output)


@cache
def _compute_quadrature(n_points: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the Gauss-Legendre points and weights on the interval from 0 to 1."""
    points, weights = np.polynomial.legendre.leggauss(n_points)
    return (points + 1) / 2, weights / 2


class ShapExplainer:
    """The constants of one tree's game, which serve any number of tables."""

    def __init__(self, tree: Tree) -> None:
        check_supervised(tree)
        self.tree = tree
        self.output = "probability" if tree.classes else "prediction"
        if tree.classes and tree.is_model_tree:
            self.output = "log odds" if tree.n_scores == 1 else "score"
        self._features = {column.name: index for index, column in enumerate(tree.tested_columns)}
        self._terms: list[Term] = []
        self._game, self.base_values = self._build_game()

    def _build_game(self) -> tuple[Game, np.ndarray]:
        tree, router = self.tree, self.tree.predictor.router
        records, children, node_ids = (
            router.nodes.tolist(),
            router.children.tolist(),
            router.node_ids.tolist(),
        )
        nodes = [tree.nodes[node_id] for node_id in node_ids]
        # The router's last records are the terminations at splits, which no training row has.
        row_counts = [node.n_rows if index < len(tree.nodes) else 0 for index, node in enumerate(nodes)]
        zeros = (0.0,) * (tree.n_scores if tree.is_model_tree else len(tree.classes) or 1)
        steps, constants, probabilities, term_probabilities = [], [], [], []
        terms: list[tuple] = []
        max_features = 0
        # The fields of a step, its probability, and the depth and `z` of each feature's last edge.
        stack: list[tuple[tuple, float, dict[int, tuple[int, float]]]] = [
            ((0, 0, 0, 0, 0, 1.0, 1.0), 1.0, {})
        ]
        while stack:
            fields, probability, path = stack.pop()
            index, depth, first_term = fields[0], fields[1], len(terms)
            node, (kind, feature, _, first_branch, last_branch, _) = nodes[index], records[index]
            if node.model and index < len(tree.nodes):
                constants.append(node.model.intercepts)
                for term in node.terms:
                    column = self._features[term.column]
                    terms.append((column, *path.get(column, (0, 1.0)), get_mean_factor(term)))
                    term_probabilities.append(probability)
                    self._terms.append(term)
            elif node.model or kind != TERMINAL:
                constants.append(zeros)
            else:
                constants.append(node.outcome.probabilities or (tree.get_prediction(node_ids[index]),))
            steps.append((*fields, first_term, len(terms)))
            probabilities.append(probability)
            if kind == TERMINAL:
                max_features = max(max_features, len(path))
                continue
            branches = range(first_branch, last_branch + 1)
            counts = [row_counts[children[branch]] for branch in branches]
            if not any(counts):
                counts = [children[branch] < len(tree.nodes) for branch in branches]
            total, (previous_depth, cover) = sum(counts), path.get(feature, (0, 1.0))
            for branch, count in zip(branches, counts, strict=True):
                fraction = count / total
                child = (children[branch], depth + 1, index, branch, previous_depth, cover, fraction)
                stack.append((child, probability * fraction, path | {feature: (depth + 1, cover * fraction)}))

        constant_matrix, term_records = np.array(constants, np.float64), np.array(terms, TERM_DTYPE)
        coefficients = np.array([term.coefficients for term in self._terms], np.float64).reshape(
            -1, len(zeros)
        )
        base_values = (
            probabilities @ constant_matrix + (term_probabilities * term_records["mean"]) @ coefficients
        )
        # Probabilities sum to 1, so the last class follows from the others.
        n_outputs = max(1, len(zeros) - (self.output == "probability"))
        game = Game(
            router.nodes,
            router.branch_table,
            np.array(steps, STEP_DTYPE),
            constant_matrix[:, :n_outputs].copy(),
            term_records,
            coefficients[:, :n_outputs].copy(),
            *_compute_quadrature(max(1, (max_features + tree.is_model_tree + 1) // 2)),
        )
        return game, base_values

    def compute_values(self, rows: Any, names: list[str]) -> np.ndarray:
        """Return an array of (`names`, outputs, rows). `names` must include the tree's `tested_columns`."""
        table = align_table(rows, self.tree.tested_columns, self.tree.columns)
        values = np.zeros((len(names), len(self.base_values), table.n_rows))
        indices = {name: index for index, name in enumerate(names)}
        workspace = Workspace.allocate(self._game)
        for start in range(0, table.n_rows if table.columns else 0, _CHUNK_ROWS):
            chunk = table.take_rows(slice(start, start + _CHUNK_ROWS), drop_unused=False)
            factors = np.array([compute_factors(term, *chunk[term.column]) for term in self._terms])
            result = np.zeros((len(chunk.columns), len(self.base_values), chunk.n_rows))
            columns = np.array(chunk.arrays, np.float64)
            add_shap_values(self._game, workspace, columns, factors.reshape(-1, chunk.n_rows), result)
            if self._game.constants.shape[1] < len(self.base_values):
                result[:, -1] -= result[:, :-1].sum(axis=1)
            values[[indices[name] for name in self._features], :, start : start + _CHUNK_ROWS] = result
        return values

    def compute_reasons(self, table: Table, n_reasons: int, class_index: int | None = None) -> dict[str, Any]:
        """Return the output columns of each row's `n_reasons` features, and of their SHAP values.

        They are the largest in magnitude, for the predicted class. With `class_index`, they are those that
        raise that class most. A row with fewer has missing values.
        """
        tree, values = self.tree, self.compute_values(table, list(self._features))
        if self.output == "log odds":
            values = np.concatenate([-values, values], axis=1)
        indices: Any = class_index or 0
        if tree.classes and class_index is None:
            aligned = align_table(table, tree.tested_columns, tree.columns)
            indices = tree.predictor.predict_aligned(aligned).decisions
        effects = np.zeros((max(n_reasons, len(values)), table.n_rows))
        effects[: len(values)] = values[:, indices, np.arange(table.n_rows)]
        keys = np.abs(effects) if class_index is None else effects
        min_key = _ZERO_TOLERANCE * np.maximum(np.abs(effects).max(axis=0), np.abs(self.base_values).max())
        names = np.array([*self._features, None], object)
        columns = {}
        for rank, features in enumerate(np.argsort(-keys, axis=0, kind="stable")[:n_reasons], 1):
            cells = features, np.arange(table.n_rows)
            is_reason = keys[cells] > min_key
            columns[f"reason_{rank}"] = names[np.where(is_reason, features, -1)]
            columns[f"reason_{rank}_shap"] = np.where(is_reason, effects[cells], np.nan)
        return columns
