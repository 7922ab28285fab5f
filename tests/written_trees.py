"""Explicitly constructed trees, for tests that check particular text and values."""

from mdltree.data.schema import Column, ColumnType
from mdltree.model.conditions import Above, AtMost, OneOf
from mdltree.model.nodes import Bits, Node, Split
from mdltree.model.outcomes import ClassOutcome
from mdltree.model.tree import ROOT, Task, Tree


def make_node(counts, *conditions, children=(), otherwise=0, saved_bits=10.0):
    n_rows = sum(counts)
    probabilities = tuple(count / (n_rows or 1) for count in counts)
    outcome = ClassOutcome(counts, probabilities, counts.index(max(counts)))
    split = Split(conditions, children, otherwise, saved_bits) if conditions else None
    return Node(n_rows, (outcome,), split)


def make_tree_from_nodes(columns, nodes, classes=("good", "bad")):
    target = Column("risk", ColumnType.CATEGORY, classes)
    return Tree(
        Task.CLASSIFICATION, "mdl", tuple(columns), (target,), dict(enumerate(nodes)), Bits(20, 80, 150)
    )


def make_flag_tree(leaf_counts, saved_bits=(10.0,)):
    """Return a complete tree on the boolean columns a, b, c... A split at depth d saves `saved_bits[d]`."""
    columns = [Column(name, ColumnType.CATEGORY, (False, True)) for name in "abcdef"[: len(saved_bits)]]
    nodes, stack = [], [(0, leaf_counts)]
    while stack:
        depth, subtree_counts = stack.pop()
        counts = tuple(map(sum, zip(*subtree_counts, strict=True)))
        n_leaves = len(subtree_counts)
        if n_leaves == 1:
            nodes.append(make_node(counts))
            continue
        conditions = (OneOf(columns[depth].name, {category}) for category in (False, True))
        children = len(nodes) + 1, len(nodes) + n_leaves
        nodes.append(make_node(counts, *conditions, children=children, saved_bits=saved_bits[depth]))
        stack += [(depth + 1, subtree_counts[n_leaves // 2 :]), (depth + 1, subtree_counts[: n_leaves // 2])]
    return make_tree_from_nodes(columns, nodes)


def make_stump(column, *conditions, classes=None):
    """Return a tree with one split and no default branch, in which node i predicts class i."""
    n_nodes = len(conditions) + 1
    classes = classes or tuple(f"class {index}" for index in range(n_nodes))
    nodes = {}
    for node_id in range(n_nodes):
        one_hot = tuple(float(index == node_id) for index in range(len(classes)))
        nodes[node_id] = Node(1.0, (ClassOutcome(one_hot, one_hot, node_id),))
    nodes[ROOT] = nodes[ROOT]._replace(split=Split(conditions, tuple(range(1, n_nodes)), None))
    target = Column("target", ColumnType.CATEGORY, classes)
    return Tree(Task.CLASSIFICATION, "id3", (column,), (target,), nodes, Bits(1.0, 1.0, 2.0))


def make_threshold_stump(threshold, kind=ColumnType.NUMBER, name="x", classes=None):
    return make_stump(Column(name, kind), AtMost(name, threshold), Above(name, threshold), classes=classes)


def make_category_stump(*categories, name="x"):
    conditions = (OneOf(name, frozenset([category])) for category in categories)
    return make_stump(Column(name, ColumnType.CATEGORY, categories), *conditions)
