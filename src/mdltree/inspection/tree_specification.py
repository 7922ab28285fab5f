"""Route rows through a tree that a user wrote in the notation of `model.specification`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mdltree.data.table import Table, is_missing
from mdltree.errors import MDLTreeError
from mdltree.inspection.training_rows import RoutedNode
from mdltree.model.specification import Branch, complete_branches, parse_condition, unpack_split


def parse_specification(specification: Any, table: Table) -> list[RoutedNode]:
    """Route the rows of `table` through a specified tree. Each value without a branch gets a leaf.

    The columns of `table` must have their `missing_count`.
    """
    nodes: list[RoutedNode] = []
    stack = [(specification, -1, np.arange(table.n_rows))]
    while stack:
        subtree, parent, rows = stack.pop()
        if not isinstance(subtree, Mapping):
            nodes.append(RoutedNode(parent, rows, label=subtree))
            continue
        name, subtrees = unpack_split(subtree)
        column, array = table[name]
        values = array[rows]
        branches = [Branch(parse_condition(column, key), child) for key, child in subtrees.items()]
        has_missing = column.missing_count > 0 if column.is_categorical else bool(is_missing(values).any())
        branches = complete_branches(column, branches, has_missing)
        child_rows = [rows[branch.condition.evaluate_array(column, values)] for branch in branches]
        if sum(map(len, child_rows)) > len(rows):
            raise MDLTreeError(f"Two branches of the split on {name!r} overlap. List each value once.")
        node_id = len(nodes)
        nodes.append(RoutedNode(parent, rows, tuple(branch.condition for branch in branches)))
        for branch, branch_rows in zip(reversed(branches), reversed(child_rows), strict=True):
            stack.append((branch.subtree, node_id, branch_rows))
    return nodes
