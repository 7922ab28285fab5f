"""Code length of the class labels in a leaf: compiled equivalents of the functions in `mdltree.codes`.

Each code has the form total_term(rows) - sum of count_term(rows of one class), so the same two lookup
tables serve all of them.
"""

import math
from typing import NamedTuple

import numpy as np

from mdltree.data.dataset import Partition
from mdltree.runtime.jit import entry_jit, inline_jit, internal_jit

ENTROPY, EXCEPTIONS, MULTICLASS = range(3)
MAX_TABLE_SIZE = 1 << 20
_LOG2_E = 1 / math.log(2)


class LeafCode(NamedTuple):
    kind: int  # ENTROPY, EXCEPTIONS or MULTICLASS.
    n_classes: int
    weight_scale: float  # Rows per unit of integer weight.
    total_terms: np.ndarray  # Both tables are indexed by integer weight; larger weights are computed.
    count_terms: np.ndarray


def build_leaf_code(partition: Partition, use_entropy: bool = False) -> LeafCode:
    """Return Quinlan and Rivest's leaf code, or with `use_entropy` ID3's rows times entropy."""
    n_classes = len(partition.targets.columns[0].levels)
    if use_entropy:
        kind = ENTROPY
    elif n_classes == 2:
        kind = EXCEPTIONS
    else:
        kind = MULTICLASS
    weights = partition.weights
    # The tables are only a cache, so their size is bounded by the row count too.
    size = min(int(weights.integers.sum()), 4 * len(weights.integers), MAX_TABLE_SIZE) + 1
    code = LeafCode(kind, n_classes, float(weights.scale), np.empty(size), np.empty(size))
    _fill_tables(code)
    return code


def compute_data_bits(code: LeafCode, class_counts: np.ndarray) -> np.ndarray:
    """Return the code length of each row of `class_counts`, which holds integer weights by leaf and class."""
    data_bits = np.empty(len(class_counts))
    classes = np.arange(code.n_classes, dtype=np.uint32)
    _fill_data_bits(code, np.ascontiguousarray(class_counts), classes, data_bits)
    return data_bits


@internal_jit
def _compute_count_term(kind: int, n_rows: float) -> float:
    if kind == ENTROPY:
        return n_rows * math.log2(n_rows) if n_rows > 0 else 0.0
    return math.lgamma(n_rows + 1) * _LOG2_E


@internal_jit
def _compute_total_term(kind: int, n_classes: int, n_rows: float) -> float:
    if kind == MULTICLASS:
        return _compute_count_term(kind, n_rows + (n_classes - 1)) - _compute_count_term(
            kind, n_classes - 1.0
        )
    exception_count_bits = math.log2(math.floor(n_rows / 2) + 1.0) if kind == EXCEPTIONS else 0.0
    return _compute_count_term(kind, n_rows) + exception_count_bits


@entry_jit
def _fill_tables(code: LeafCode) -> None:
    for weight in range(len(code.count_terms)):
        code.total_terms[weight] = _compute_total_term(code.kind, code.n_classes, weight * code.weight_scale)
        code.count_terms[weight] = _compute_count_term(code.kind, weight * code.weight_scale)


@inline_jit
def get_count_term(code: LeafCode, weight: int) -> float:
    if weight < len(code.count_terms):
        return code.count_terms[np.uint64(weight)]
    return _compute_count_term(code.kind, weight * code.weight_scale)


@inline_jit
def compute_leaf_bits(code: LeafCode, class_counts: np.ndarray, classes: np.ndarray) -> float:
    """Return the code length of one leaf. `classes` must list every class whose count is not zero."""
    weight, bits = 0, 0.0
    for i in range(len(classes)):
        weight += class_counts[classes[i]]
        bits -= get_count_term(code, class_counts[classes[i]])
    if weight < len(code.total_terms):
        return bits + code.total_terms[np.uint64(weight)]
    return bits + _compute_total_term(code.kind, code.n_classes, weight * code.weight_scale)


@entry_jit
def _fill_data_bits(
    code: LeafCode, class_counts: np.ndarray, classes: np.ndarray, data_bits: np.ndarray
) -> None:
    for leaf in range(len(class_counts)):
        data_bits[leaf] = max(compute_leaf_bits(code, class_counts[leaf], classes), 0.0)
