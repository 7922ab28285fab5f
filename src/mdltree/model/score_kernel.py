"""The scores of a model tree for a table: the array representation of its terms, and their kernel."""

from collections.abc import Mapping

import numpy as np

from mdltree.data.table import UNSEEN, Table
from mdltree.model.base_tree import BaseTree
from mdltree.model.conditions import Above, AtMost
from mdltree.model.routing import MISSING_SLOT, list_slots
from mdltree.model.scores import Equation
from mdltree.model.terms import LinearConstants, LinearTerm
from mdltree.model.thresholds import convert_threshold_to_float
from mdltree.runtime.column_pointers import build_column_pointers, get_column_pointer, read_value
from mdltree.runtime.jit import entry_jit, signed, unsigned
from mdltree.runtime.threads import ThreadPool

LINEAR, THRESHOLD_STEP, CATEGORY_STEP = range(3)
TERM_DTYPE = np.dtype(
    [
        ("kind", np.int32),
        ("column", np.int32),
        ("first_slot", np.int64),  # A step's offset in `slot_factors`, whose slots are those of routing.
        ("threshold", np.float64),
        *((name, np.float64) for name in LinearConstants._fields),
    ],
    align=True,
)


class TermArrays:
    """The array representation of one model tree's equations, by index into the router's `node_ids`."""

    def __init__(self, tree: BaseTree, equations: Mapping[int, Equation], node_ids: np.ndarray) -> None:
        column_indices = {column.name: index for index, column in enumerate(tree.tested_columns)}
        terms = [term for node in tree.nodes.values() for term in node.terms]
        records = []
        slot_factors: list[float] = []
        for term in terms:
            column, column_index = tree.schema[term.column], column_indices[term.column]
            if isinstance(term, LinearTerm):
                records.append((LINEAR, column_index, 0, 0.0, *term.constants))
                continue
            threshold = term.condition.threshold if isinstance(term.condition, AtMost | Above) else 0.0
            kind = CATEGORY_STEP if column.is_categorical else THRESHOLD_STEP
            step_fields = (len(slot_factors), convert_threshold_to_float(threshold))
            records.append((kind, column_index, *step_fields, 0.0, 0.0, 0.0, 0.0, 1.0))
            factors = np.zeros(len(column.levels) - UNSEEN if column.is_categorical else 3)
            factors[list_slots(term.condition.to_domain(column))] = 1
            slot_factors += factors.tolist()

        term_indices = {id(term): index for index, term in enumerate(terms)}
        node_equations = [equations[node_id] for node_id in node_ids.tolist()]
        path_terms = [term_indices[id(term)] for equation in node_equations for term in equation.terms]
        self._n_scores = tree.n_scores
        self._work_per_row = 1 + len(path_terms) // len(node_ids)
        self._arrays = (
            np.array(records, TERM_DTYPE),
            np.array([term.coefficients for term in terms], np.float64).reshape(-1, tree.n_scores),
            np.array(slot_factors, np.float64),
            np.array([equation.intercepts for equation in node_equations]),
            np.cumsum([0, *(len(equation.terms) for equation in node_equations)]),
            np.array(path_terms, np.int32),
        )

    def compute_scores(self, table: Table, node_indices: np.ndarray, n_jobs: int | None) -> np.ndarray:
        """Return the (rows, n_scores) matrix. `table` must be aligned with the tree's `tested_columns`."""
        column_pointers = build_column_pointers(table.arrays)
        scores = np.empty((table.n_rows, self._n_scores))

        def score_range(row_range: tuple[int, int]) -> None:
            score_rows(column_pointers, *self._arrays, node_indices, *row_range, scores)

        work = table.n_rows * self._work_per_row
        with ThreadPool(n_jobs) as pool:
            pool.map(score_range, pool.split_range(table.n_rows, work), work)
        return scores


@entry_jit
def score_rows(
    column_pointers: np.ndarray,
    terms: np.ndarray,
    coefficients: np.ndarray,
    slot_factors: np.ndarray,
    intercepts: np.ndarray,
    path_offsets: np.ndarray,
    path_terms: np.ndarray,
    node_indices: np.ndarray,
    start: int,
    stop: int,
    scores: np.ndarray,
) -> None:
    """Write the scores of each row from `start` to `stop`.

    The terms of node i are `path_terms[path_offsets[i] : path_offsets[i + 1]]`.
    """
    for signed_row in range(start, stop):
        row = unsigned(signed_row)
        node = signed(node_indices[row])
        for score in range(scores.shape[1]):
            scores[row, score] = intercepts[node, score]
        for offset in range(path_offsets[node], path_offsets[node + 1]):
            index = unsigned(path_terms[unsigned(offset)])
            term = terms[index]
            value = read_value(get_column_pointer(column_pointers, signed(term.column)), signed_row)
            if term.kind == LINEAR:
                value = term.fill_value if value != value else value
                factor = (min(max(value, term.low), term.high) - term.origin) / term.divisor
            elif term.kind == THRESHOLD_STEP:
                slot = signed(value > term.threshold) + MISSING_SLOT * signed(value != value)
                factor = slot_factors[unsigned(term.first_slot + slot)]
            else:
                factor = slot_factors[unsigned(term.first_slot + signed(value) - UNSEEN)]
            for score in range(scores.shape[1]):
                scores[row, score] += coefficients[index, score] * factor
