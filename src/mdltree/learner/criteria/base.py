"""The interface between the learner and a target type."""

from abc import ABC, abstractmethod
from enum import IntEnum
from typing import ClassVar, NamedTuple

import numpy as np

from mdltree.data.dataset import Dataset, Partition
from mdltree.learner.structs import NONE
from mdltree.model.outcomes import Outcome
from mdltree.model.tree import Tree


class CriterionKind(IntEnum):
    """Selects a criterion's kernels. A kernel that is passed as an argument would miss Numba's disk cache."""

    CLASS_COUNTS = 0
    NORMAL = 1
    POISSON = 2


class RowStatistics(NamedTuple):
    """Row r adds `increments[r, i]` to the statistic `indices[r, i]`."""

    indices: np.ndarray  # uint32
    increments: np.ndarray  # int64, so that sums do not depend on the order of the rows.


class NodeStatistics(NamedTuple):
    """The nodes of a pruned tree, in depth-first order."""

    statistics: np.ndarray
    parents: np.ndarray  # NONE for the root.
    split_bits: np.ndarray  # The code length of each split's feature and condition; 0 for a leaf.


class Criterion(ABC):
    """A criterion is built from a dataset, but keeps no reference to it, because workers receive a copy."""

    kind: ClassVar[CriterionKind]
    # The statistic by whose mean categories are ordered, or NONE to try the rates of several classes.
    ordering_statistic: ClassVar[int] = NONE
    ordering_denominator: ClassVar[int] = NONE  # The statistic that the mean divides by, or NONE for rows.

    statistics: np.ndarray  # One STATISTIC for each statistic.
    weight_scale: float
    row_scale: float  # The rows, as opposed to independent observations, that a weight of 1 represents.

    def __init__(self, dataset: Dataset) -> None:
        self.weight_scale = dataset.weight_scale
        self.row_scale = dataset.weight_scale * dataset.design_effect

    @abstractmethod
    def compute_row_statistics(self, partition: Partition) -> RowStatistics: ...

    @abstractmethod
    def build_priors(self, root_statistics: np.ndarray) -> np.ndarray:
        """Return one row of parameters for each leaf code. Growth uses the first, and pruning tries all."""

    def refine_priors(self, priors: np.ndarray, leaf_statistics: np.ndarray) -> np.ndarray | None:
        """Return priors with which to prune again, given the leaves of the first pruning, or None."""
        return None

    def compute_margin_bits(self, n_rows: float) -> float:
        """Return the largest penalty that the search adds to a leaf whose prediction is nearly a tie."""
        return 0.0

    @abstractmethod
    def build_outcomes(self, nodes: NodeStatistics) -> list[tuple[Outcome, ...]]:
        """Return each node's outcomes, as far as its statistics determine them."""

    def refine_outcomes(self, tree: Tree, dataset: Dataset) -> Tree:
        """Return the final tree, for a criterion whose outcomes need further passes over the rows."""
        return tree
