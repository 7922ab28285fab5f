"""Paths: the conditions above a node, merged into one domain for each column.

A row terminates at a node exactly when it is in every domain of the node's rule. That holds for missing
values and unseen categories too.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdltree.data.schema import Column
from mdltree.data.table import MISSING, Table
from mdltree.model.base_tree import BaseTree
from mdltree.model.conditions import Condition, OneOf
from mdltree.model.domains import CategoryDomain, Path, make_full_domain
from mdltree.model.nodes import ROOT, Split


class Edge(NamedTuple):
    """A branch of a split, or the termination at the split of the rows that match no condition."""

    node: int  # The child, or for a termination the node of the split itself.
    condition: Condition | None  # None for a termination. Omits categories that an ancestor excluded.
    is_default: bool  # Whether some value that matches no condition takes this edge.
    path: Path


def compute_edges(tree: BaseTree) -> dict[int, list[Edge]]:
    """Return the edges of each internal node: its branches, then a termination if a row can take it."""
    paths: dict[int, Path] = {ROOT: {}}
    edges = {}
    for node_id, node in tree.nodes.items():
        if node.split:
            column = tree.schema[node.split.column]
            edges[node_id] = list(_iter_edges(node_id, node.split, column, paths[node_id]))
            paths.update((edge.node, edge.path) for edge in edges[node_id] if edge.condition)
    return edges


def _iter_edges(node_id: int, split: Split, column: Column, path: Path) -> Iterator[Edge]:
    domain = path[column.name] if column.name in path else make_full_domain(column)
    unmatched = split.restrict_domain(domain, None)
    for index, (condition, child) in enumerate(zip(split.conditions, split.children, strict=True)):
        if isinstance(condition, OneOf) and isinstance(domain, CategoryDomain):
            condition = replace(condition, levels=condition.levels & domain.levels or condition.levels)
        is_default = index == split.otherwise and bool(unmatched)
        yield Edge(child, condition, is_default, {**path, column.name: split.restrict_domain(domain, index)})
    if split.otherwise is None and unmatched:
        yield Edge(node_id, None, True, {**path, column.name: unmatched})


def compute_rules(tree: BaseTree) -> dict[int, Path]:
    """Return the path of the rows that terminate at each node. Unreachable nodes are omitted."""
    if tree.root.split is None:
        return {ROOT: {}}
    paths = {
        edge.node: edge.path
        for edges in compute_edges(tree).values()
        for edge in edges
        if edge.condition is None or tree.nodes[edge.node].split is None
    }
    return {
        node_id: paths[node_id]
        for node_id in tree.terminal_nodes
        if node_id in paths and all(paths[node_id].values())
    }


def find_unknown(array: np.ndarray) -> np.ndarray:
    """Return the mask of the missing values and unseen categories in an aligned table's array."""
    return np.isnan(array) if array.dtype.kind == "f" else array <= MISSING


def iter_node_rows(
    tree: BaseTree, table: Table, broadcast_unknown: bool = False
) -> Iterator[tuple[int, Path, np.ndarray]]:
    """Yield the id, the path and the row indices of each node that a row reaches, in depth-first order.

    `table` must be aligned with the tree. With `broadcast_unknown`, a row whose value is missing or an
    unseen category takes every branch.
    """
    edges = compute_edges(tree)
    stack: list[tuple[int, Path, np.ndarray]] = [(ROOT, {}, np.arange(table.n_rows))]
    while stack:
        node_id, path, rows = stack.pop()
        yield node_id, path, rows
        if split := tree.nodes[node_id].split:
            values = table[split.column][1][rows]
            is_broadcast = broadcast_unknown and find_unknown(values)
            for edge in reversed(edges[node_id]):
                child_rows = rows[edge.path[split.column].evaluate_array(values) | is_broadcast]
                if edge.condition and len(child_rows):
                    stack.append((edge.node, edge.path, child_rows))
