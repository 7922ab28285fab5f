"""The kernel of exact SHAP values.

The game is path-dependent: a split on an absent feature averages its branches by their training rows, and a
term on an absent feature takes its training mean. Each node then adds a product with a factor for each
feature j: `a[j]` if it is present (1 if the row meets the path's conditions on j, else 0), and `z[j]` if it
is absent (the product of those branches' fractions). The Shapley value of feature i in such a game is

    (a[i] - z[i]) * integral over t from 0 to 1 of the product over j != i of (z[j] * (1 - t) + a[j] * t).

The integrand is a polynomial, so Gauss-Legendre quadrature is exact. All features share one product for
each node, and the terms of a repeated feature telescope along the path. One traversal therefore suffices.
Every inner loop is over a block of rows, so that it is vectorized.
"""

from typing import NamedTuple

import numpy as np

from mdltree.data.table import UNSEEN
from mdltree.model.routing import ABOVE_SLOT, AT_MOST_SLOT, CATEGORY_SPLIT, MISSING_SLOT
from mdltree.runtime.jit import entry_jit, inline_jit, jit_struct, signed, unsigned

BLOCK_ROWS = 128
# A node of the router, and the edge that leads to it.
STEP_DTYPE = np.dtype(
    [
        ("node", np.int64),
        ("depth", np.int64),
        ("parent", np.int64),
        ("branch", np.int64),
        ("previous_depth", np.int64),  # Of the nearest edge above on the same feature, or 0.
        ("cover", np.float64),  # The feature's `z` above the edge.
        ("fraction", np.float64),
        ("first_term", np.int64),
        ("stop_term", np.int64),
    ]
)
TERM_DTYPE = np.dtype(
    [("column", np.int64), ("previous_depth", np.int64), ("cover", np.float64), ("mean", np.float64)]
)


@jit_struct
class Game(NamedTuple):
    nodes: np.ndarray  # This and `branch_table` are the router's.
    branch_table: np.ndarray
    steps: np.ndarray  # In depth-first order.
    constants: np.ndarray  # (steps, outputs): what each node adds to the outputs.
    terms: np.ndarray
    coefficients: np.ndarray  # (terms, outputs)
    points: np.ndarray
    weights: np.ndarray


@jit_struct
class Workspace(NamedTuple):
    """The first axis is the depth on the current path, and the last is the row."""

    steps: np.ndarray
    is_met: np.ndarray  # The `a` of the edge's feature. It is 1 at depth 0.
    products: np.ndarray  # (depths, points, rows)
    totals: np.ndarray  # (depths, points, outputs, rows): the sum over the subtree so far.
    scratch: np.ndarray  # (2, rows)

    @classmethod
    def allocate(cls, game: Game) -> Workspace:
        n_depths, n_points = int(game.steps["depth"].max()) + 1, len(game.points)
        return cls(
            np.zeros(n_depths, np.int64),
            np.ones((n_depths, BLOCK_ROWS)),
            np.ones((n_depths, n_points, BLOCK_ROWS)),
            np.zeros((n_depths, n_points, game.constants.shape[1], BLOCK_ROWS)),
            np.zeros((2, BLOCK_ROWS)),
        )


@entry_jit
def add_shap_values(
    game: Game, workspace: Workspace, columns: np.ndarray, factors: np.ndarray, values: np.ndarray
) -> None:
    """Add to `values`, of (columns, outputs, rows). `columns` and `factors` have the rows on axis 1."""
    for start in range(0, columns.shape[1], BLOCK_ROWS):
        stop, depth = min(start + BLOCK_ROWS, columns.shape[1]), signed(0)
        for index in range(len(game.steps) + 1):
            is_last = index == len(game.steps)
            while depth > 0 and (is_last or depth >= game.steps[index].depth):
                _leave_node(game, workspace, depth, values, start, stop)
                depth -= 1
            if is_last:
                break
            step = game.steps[index]
            depth = step.depth
            workspace.steps[depth] = index
            if depth:
                _enter_node(game, workspace, index, columns[game.nodes[step.parent].column, start:stop])
            for term in range(step.first_term, step.stop_term):
                _add_term(game, workspace, depth, term, factors[term, start:stop], values, start)


@inline_jit
def _add_scaled(target: np.ndarray, source: np.ndarray, scale: float, n_rows: int) -> None:
    for row in range(unsigned(n_rows)):
        target[row] += scale * source[row]


@inline_jit
def _enter_node(game: Game, workspace: Workspace, index: int, column: np.ndarray) -> None:
    step = game.steps[index]
    split, depth, n_rows = game.nodes[step.parent], step.depth, unsigned(len(column))
    above, below = workspace.is_met[step.previous_depth], workspace.is_met[depth]
    branches, branch = game.branch_table[split.first_slot :], step.branch
    if split.kind == CATEGORY_SPLIT:
        for row in range(n_rows):
            below[row] = above[row] * (branches[unsigned(signed(column[row]) - UNSEEN)] == branch)
    else:
        threshold, at_most = split.threshold, 1.0 * (branches[AT_MOST_SLOT] == branch)
        greater, missing = 1.0 * (branches[ABOVE_SLOT] == branch), 1.0 * (branches[MISSING_SLOT] == branch)
        for row in range(n_rows):
            value = column[row]
            below[row] = above[row] * (
                greater if value > threshold else at_most if value == value else missing
            )
    fraction = step.fraction
    for point in range(len(game.points)):
        # The edge multiplies the product by `fraction` for a row that failed above, by `leaving` for one
        # that fails here, and by `staying` for one that meets the condition.
        t = game.points[point]
        met_above = step.cover * (1 - t) + t
        leaving = step.cover * fraction * (1 - t) / met_above
        staying = leaving + t / met_above
        parent, product = workspace.products[depth - 1, point], workspace.products[depth, point]
        for row in range(n_rows):
            product[row] = parent[row] * (staying if below[row] else leaving if above[row] else fraction)
        for output in range(game.constants.shape[1]):
            total, constant = workspace.totals[depth, point, output], game.constants[index, output]
            for row in range(n_rows):
                total[row] = constant * product[row]


@inline_jit
def _leave_node(
    game: Game, workspace: Workspace, depth: int, values: np.ndarray, start: int, stop: int
) -> None:
    step, n_rows = game.steps[workspace.steps[depth]], unsigned(stop - start)
    above, below = workspace.is_met[step.previous_depth], workspace.is_met[depth]
    slopes, feature = workspace.scratch[0], game.nodes[step.parent].column
    for point in range(len(game.points)):
        # (a - z) / factor is (1 - z) / (z * (1 - t) + t) for a = 1, and -1 / (1 - t) for a = 0.
        t, weight, cover = game.points[point], game.weights[point], step.cover
        slope_above = weight * ((1 - cover) / (cover * (1 - t) + t) + 1 / (1 - t))
        cover *= step.fraction
        slope_below = weight * ((1 - cover) / (cover * (1 - t) + t) + 1 / (1 - t))
        for row in range(n_rows):
            slopes[row] = slope_below * below[row] - slope_above * above[row]
        for output in range(game.constants.shape[1]):
            total, parent = workspace.totals[depth, point, output], workspace.totals[depth - 1, point, output]
            result = values[feature, output, start:stop]
            for row in range(n_rows):
                subtotal = total[row]
                result[row] += slopes[row] * subtotal
                parent[row] += subtotal


@inline_jit
def _add_term(
    game: Game,
    workspace: Workspace,
    depth: int,
    index: int,
    factors: np.ndarray,
    values: np.ndarray,
    start: int,
) -> None:
    """A term replaces its feature's `a` by `a * factor`, and its `z` by `z * mean`."""
    term, n_rows = game.terms[index], len(factors)
    is_met, mean = workspace.is_met[term.previous_depth], term.mean
    deviations, products = workspace.scratch[0], workspace.scratch[1]
    for point in range(len(game.points)):
        t, product = game.points[point], workspace.products[depth, point]
        met = term.cover * (1 - t) + t
        for row in range(unsigned(n_rows)):
            deviations[row] = is_met[row] * (factors[row] - mean) * product[row] / met
            products[row] = mean * product[row] + t * deviations[row]
        for output in range(game.coefficients.shape[1]):
            coefficient = game.coefficients[index, output]
            scale = coefficient * game.weights[point] * term.cover / met
            _add_scaled(values[term.column, output, start:], deviations, scale, n_rows)
            _add_scaled(workspace.totals[depth, point, output], products, coefficient, n_rows)
