"""Restrict thresholds to a number of significant digits.

For such a threshold t, `x <= t` exactly when x rounded up to those digits is at most t. So the search runs on
rounded values, and every split that it finds is one that a short threshold gives on the raw values.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from mdltree.data.dataset import Dataset, Partition
from mdltree.data.schema import Column, ColumnType
from mdltree.model.conditions import Above, AtMost, Condition
from mdltree.model.structure import FixedNode
from mdltree.model.tree import Tree

_MAX_EXPONENT = 300  # Keeps the powers of ten finite.


def round_up(values: np.ndarray, digits: int) -> np.ndarray:
    """Return the smallest number with `digits` significant digits that is at least each value."""
    values = values.astype(np.float64)
    with np.errstate(all="ignore"):
        magnitudes = np.abs(values)
        exponents = np.floor(np.log10(magnitudes))
        exponents -= 10**exponents > magnitudes
        exponents = np.nan_to_num(exponents - digits + 1).clip(-_MAX_EXPONENT, _MAX_EXPONENT)
        # A negative power of ten is not exact, so its inverse divides.
        factors, divisors = 10 ** exponents.clip(min=0), 10 ** -exponents.clip(max=0)
        mantissas = np.rint(values * divisors / factors)
        mantissas += mantissas * factors / divisors < values
        return mantissas * factors / divisors + 0.0


def round_features(dataset: Dataset, digits: int) -> Dataset:
    indices = {index for index, column in enumerate(dataset.features) if has_digits(column)}
    partitions = dataset.executor.persist(partial(round_partition, indices, digits), dataset.partitions)
    return replace(dataset, partitions=partitions)


def fit_with_digits(fit: Callable[[Dataset], Tree], dataset: Dataset, digits: int | None) -> Tree:
    """Fit a plain tree on rounded values, and round down its thresholds. No row changes its branch."""
    if not digits:
        return fit(dataset)
    tree = fit(round_features(dataset, digits))
    nodes, shorten = dict(tree.nodes), partial(_round_condition, tree, digits)
    for node_id, node in nodes.items():
        if node.split:
            conditions = tuple(map(shorten, node.split.conditions))
            nodes[node_id] = node._replace(split=node.split._replace(conditions=conditions))
        elif node.runner_up and node.runner_up.condition:
            runner_up = node.runner_up._replace(condition=shorten(node.runner_up.condition))
            nodes[node_id] = node._replace(runner_up=runner_up)
    return replace(tree, nodes=nodes)


def round_structure(node: FixedNode, tree: Tree, digits: int) -> FixedNode:
    """Round down the thresholds of the structure with which `fit_with_digits` fitted `tree`."""
    return node._replace(
        conditions=tuple(_round_condition(tree, digits, condition) for condition in node.conditions),
        children=tuple(round_structure(child, tree, digits) for child in node.children),
    )


def round_down(value: float, digits: int) -> float:
    return 0.0 - float(round_up(-np.array([value]), digits)[0])


def _round_condition(tree: Tree, digits: int, condition: Condition) -> Condition:
    if isinstance(condition, AtMost | Above) and has_digits(tree.schema[condition.column]):
        return replace(condition, threshold=round_down(cast(float, condition.threshold), digits))
    return condition


def has_digits(column: Column) -> bool:
    """Dates, times of day and durations have round thresholds of their own."""
    return column.kind is ColumnType.NUMBER and not column.is_clock


def round_partition(indices: set[int], digits: int, partition: Partition) -> Partition:
    table = partition.features
    arrays = (
        round_up(array, digits) if index in indices else array for index, array in enumerate(table.arrays)
    )
    return partition._replace(features=replace(table, arrays=tuple(arrays)))
