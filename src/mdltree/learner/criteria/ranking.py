"""The class criterion of a tree that ranks rows for a decision threshold other than 50%."""

from typing import override

from mdltree.learner.criteria.base import NodeStatistics
from mdltree.learner.criteria.classification import SMOOTHING_ROWS_PER_BIT, ClassificationCriterion
from mdltree.model.outcomes import Outcome

# The tree is larger than its data justifies, so its leaves need more shrinkage towards their parents.
EXTRA_SMOOTHING_ROWS = 20


class RankingCriterion(ClassificationCriterion):
    @override
    def compute_margin_bits(self, n_rows: float) -> float:
        return 0.0  # A leaf whose classes nearly tie is not near the threshold.

    @override
    def build_outcomes(self, nodes: NodeStatistics) -> list[tuple[Outcome, ...]]:
        split_bits = nodes.split_bits + EXTRA_SMOOTHING_ROWS / SMOOTHING_ROWS_PER_BIT
        return super().build_outcomes(nodes._replace(split_bits=split_bits))
