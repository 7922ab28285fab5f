"""Parameters of ID3 and Quinlan-Rivest, and their validation."""

from collections.abc import Collection
from dataclasses import dataclass
from math import inf
from numbers import Real

from mdltree import codes
from mdltree.errors import MDLTreeError

STRUCTURE_CODES = {"string": codes.structure_bits_as_string, "bit-per-node": codes.structure_bits_per_node}
ID3_CRITERIA = ("gain", "gain-ratio")


@dataclass(frozen=True)
class TreeCode:
    """Quinlan and Rivest's code for the structure and the default classes of a tree."""

    n_classes: int
    structure: str = "string"
    implied_sibling: bool = False

    def __post_init__(self) -> None:
        validate_choice("structure", self.structure, tuple(STRUCTURE_CODES))

    @property
    def default_class_bits(self) -> float:
        return codes.default_class_bits(self.n_classes)

    @property
    def uses_implied_sibling(self) -> bool:
        """Whether the first leaf of a binary split implies the class of the second."""
        return self.implied_sibling and self.n_classes == 2

    def compute_structure_bits(self, n_nodes: int, n_splits: int) -> float:
        return STRUCTURE_CODES[self.structure](n_nodes, n_splits)

    def compute_branching_bits(self, n_branches: int) -> float:
        """Return the structure and default-class bits of a one-split tree, minus those of a single leaf."""
        structure_bits = self.compute_structure_bits(n_branches + 1, 1) - self.compute_structure_bits(1, 0)
        return structure_bits + (n_branches - 1) * self.default_class_bits


def validate_choice(name: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        raise MDLTreeError(f"{name} must be {' or '.join(map(repr, choices))}; got {value!r}.")


def validate_min_gain(min_gain: object) -> None:
    if not (isinstance(min_gain, Real) and 0 <= float(min_gain) < inf):
        raise MDLTreeError(f"min_gain must be a finite number of bits per row, at least 0; got {min_gain!r}.")
