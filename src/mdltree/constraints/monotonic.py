"""Make a plain tree's predictions monotonic in the columns that have a direction.

Two leaves are ordered only if some row moves from one to the other when one such column grows. Isotonic
regression under exactly that partial order changes only the predictions that violate the constraint.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

from mdltree.model.conditions import IsMissing
from mdltree.model.domains import Path
from mdltree.model.nodes import ROOT, Bits, Node, NodeBits, renumber_depth_first
from mdltree.model.paths import compute_edges
from mdltree.model.tree import Tree

_EMPTY_LEAF_WEIGHT = 1e-12

type LeafOrder = tuple[list[int], dict[int, list[int]]]  # See `order_leaves`.


def enforce_monotonicity(tree: Tree, fixed_ids: Collection[int] = (), order: LeafOrder | None = None) -> Tree:
    """The splits of `fixed_ids` remain, even if their leaves become equal."""
    leaves, lower_leaves = order or order_leaves(tree)
    scores = {leaf: tree.nodes[leaf].outcome.get_score() for leaf in leaves}
    weights = {
        leaf: tree.nodes[leaf].outcome.get_score_weight(tree.nodes[leaf].n_rows) or _EMPTY_LEAF_WEIGHT
        for leaf in leaves
    }
    fitted = fit_isotonic(leaves, lower_leaves, scores, weights)
    nodes, bits = dict(tree.nodes), tree.bits
    for node_id, node in reversed(list(nodes.items())):
        left, right = node.split.children if node.split and node_id not in fixed_ids else (-1, -1)
        if left in fitted and fitted[left] == fitted.get(right):  # The constraint has equalized two leaves.
            fitted[node_id] = fitted[left]
            node, bits = merge_leaves(node, nodes, bits)
        if node_id in fitted:
            nodes[node_id] = node._replace(outcomes=(node.outcome.replace_score(fitted[node_id]),))
    return replace(tree, nodes=renumber_depth_first(nodes), bits=bits)


def fit_isotonic(
    order: list[int],
    lower: Mapping[int, list[int]],
    values: Mapping[int, float],
    weights: Mapping[int, float],
) -> dict[int, float]:
    """Return values that are at least those of each item's `lower` items, which precede it in `order`.

    This is the generalized pool adjacent violators algorithm. It preserves the weighted mean.
    """
    means, totals = dict(values), dict(weights)
    pools = {item: item for item in order}  # A disjoint-set forest.
    lower_pools = {item: set(lower.get(item, ())) for item in order}

    def find_pool(item: int) -> int:
        while pools[item] != item:
            pools[item] = pools[pools[item]]
            item = pools[item]
        return item

    for item in order:
        while below := {find_pool(other) for other in lower_pools[item]} - {item}:
            violator = max(sorted(below), key=means.__getitem__)
            if means[violator] <= means[item]:
                break
            totals[item] += totals[violator]
            mean = means[item] + (means[violator] - means[item]) * totals[violator] / totals[item]
            means[item] = min(mean, means[violator])  # Rounding may not raise a pool.
            pools[violator], lower_pools[item] = item, below | lower_pools[violator]
    return {item: means[find_pool(item)] for item in order}


def order_leaves(tree: Tree) -> LeafOrder:
    """Return the leaves in a topological order, and for each the leaves that may not predict more."""
    paths = {edge.node: edge.path for edges in compute_edges(tree).values() for edge in edges}
    leaves, lower_leaves, stack = [], defaultdict(list), [ROOT]
    while stack:
        node_id = stack.pop()
        split = tree.nodes[node_id].split
        if split is None:
            leaves.append(node_id)
            continue
        column, (low, high) = tree.schema[split.column], split.children
        # The first branch of a split has the lower values, except that a set of booleans may come first.
        starts_high = column.is_categorical and split.conditions[1].contains(column.levels[0])
        if (column.direction < 0) != starts_high:
            low, high = high, low
        if column.direction and not any(isinstance(condition, IsMissing) for condition in split.conditions):
            for lower, higher in _iter_ordered_pairs(tree, paths, column.name, low, high):
                lower_leaves[higher].append(lower)
        stack += [high, low]
    return leaves, lower_leaves


def _iter_ordered_pairs(
    tree: Tree, paths: Mapping[int, Path], name: str, low: int, high: int
) -> Iterator[tuple[int, int]]:
    """Yield the pairs of leaves under `low` and `high` that two rows reach which differ only in `name`."""
    stack = [(low, high, name)]
    while stack:
        first, second, narrowed = stack.pop()  # Only the domain of `narrowed` differs from the parent pair's.
        domains: list[Any] = [
            paths[node_id][narrowed] for node_id in (first, second) if narrowed in paths[node_id]
        ]
        if narrowed == name:
            if not all(replace(domain, missing=False) for domain in domains):
                continue
        elif len(domains) == 2 and not domains[0].intersect(domains[1]):
            continue
        if split := tree.nodes[first].split:
            stack += [(child, second, split.column) for child in split.children]
        elif split := tree.nodes[second].split:
            stack += [(first, child, split.column) for child in split.children]
        else:
            yield first, second


def merge_leaves(node: Node, nodes: Mapping[int, Node], bits: Bits) -> tuple[Node, Bits]:
    """Return `node`, whose children are leaves, as a leaf, and the description length of the smaller tree."""
    assert node.split
    children = [nodes[child].bits for child in node.split.children]
    split_bits = node.bits.column + node.bits.cut + sum(child.structure for child in children)
    added_bits = node.split.saved_bits + split_bits
    leaf_bits = NodeBits(node.bits.structure, data=sum(child.data for child in children) + added_bits)
    leaf = node._replace(split=None, runner_up=None, bits=leaf_bits)
    return leaf, bits._replace(model=bits.model - split_bits, data=bits.data + added_bits)
