"""The criterion of an unsupervised tree: every feature is also a class target."""

from typing import override

import numpy as np

from mdltree.data.dataset import Dataset, Partition
from mdltree.learner.criteria.base import Criterion, CriterionKind, NodeStatistics, RowStatistics
from mdltree.learner.structs import STATISTIC
from mdltree.model.outcomes import Outcome

# Most columns stay impure in most leaves, so the concentrations are larger than for a single target.
CONCENTRATIONS = (2.0, 0.2, 0.6, 6.0, 20.0)


class MultiOutputCriterion(Criterion):
    """Each target is categorical, has the name of a feature, and has no missing values."""

    kind = CriterionKind.CLASS_COUNTS

    def __init__(self, dataset: Dataset) -> None:
        super().__init__(dataset)
        feature_indices = {column.name: index for index, column in enumerate(dataset.features)}
        class_counts = np.array([len(column.levels) for column in dataset.targets])
        targets = [
            (index, feature_indices[column.name], index == 0) for index, column in enumerate(dataset.targets)
        ]
        self.statistics = np.array(targets, STATISTIC).repeat(class_counts)
        self.offsets = class_counts.cumsum() - class_counts

    @override
    def compute_row_statistics(self, partition: Partition) -> RowStatistics:
        indices = np.stack(partition.targets.arrays, axis=1) + self.offsets
        increments = partition.weights.integers[:, None].repeat(len(self.offsets), axis=1)
        return RowStatistics(indices.astype(np.uint32, order="C"), increments)

    @override
    def build_priors(self, root_statistics: np.ndarray) -> np.ndarray:
        return np.array(CONCENTRATIONS).reshape(-1, 1)

    @override
    def build_outcomes(self, nodes: NodeStatistics) -> list[tuple[Outcome, ...]]:
        """Return no outcomes: the `unsupervised` package computes them from the raw values."""
        return [()] * len(nodes.statistics)
