"""The part of a tree that is given before a fit: forced splits, or what an edit keeps of a saved tree."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from mdltree.model.conditions import Condition
from mdltree.model.nodes import ROOT, Node
from mdltree.model.terms import Term


class FixedNode(NamedTuple):
    """A leaf, or a binary split on `column`. The learner chooses what is empty or None."""

    column: str | None = None
    conditions: tuple[Condition, ...] = ()
    otherwise: int | None = None  # The index of the default branch.
    children: tuple[FixedNode, ...] = ()
    terms: tuple[Term, ...] = ()  # In a model tree. Their coefficients are fitted again.
    intercepts: tuple[float, ...] = ()  # Likewise. The fit starts with those that are not 0.
    is_open: bool = True  # Whether the learner may add terms, and split a leaf.
    is_forced: bool = False  # Whether the user wrote the split.
    is_optional: bool = False  # If no row reaches the node, its sibling replaces its parent.
    may_be_empty: bool = False
    label: Any = None  # The class that must be the leaf's most frequent one.
    name: str = ""  # Identifies the node in an error message.

    @property
    def n_leaves(self) -> int:
        return sum(child.n_leaves for child in self.children) or 1

    def iter_nodes(self) -> Iterator[FixedNode]:
        yield self
        for child in self.children:
            yield from child.iter_nodes()

    def list_fixed_columns(self) -> set[str]:
        """Return the columns of the given conditions and terms."""
        return {item.column for node in self.iter_nodes() for item in (*node.conditions, *node.terms)}


def iter_fixed_nodes(root: FixedNode, nodes: Mapping[int, Node]) -> Iterator[tuple[int, FixedNode]]:
    """Yield each node of the structure `root`, with its id in a tree that was fitted with it."""
    stack = [(ROOT, root)]
    while stack:
        node_id, fixed = stack.pop()
        yield node_id, fixed
        if fixed.children and (split := nodes[node_id].split):
            stack += zip(split.children, fixed.children, strict=True)
