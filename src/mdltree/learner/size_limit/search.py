"""Search for the tree of lowest cost, within a budget of work. Work is counted, so results are repeatable.

At each node, from the root down, several candidate splits are each completed greedily and then improved by
`subtrees.reoptimize_splits`. The best candidates are searched again at their children.
"""

import numpy as np

from mdltree.learner.size_limit import splits, subtrees
from mdltree.learner.size_limit.objective import Problem
from mdltree.learner.size_limit.problem import BinnedSample, Branch
from mdltree.learner.size_limit.splits import TOLERANCE_BITS
from mdltree.learner.size_limit.subtrees import SearchTree, TreeBuffers
from mdltree.learner.structs import NONE

MAX_CANDIDATES = 8  # By node, for one level and for two.
BEAM_WIDTH = 2  # The number of candidates at the root whose children are searched.
MAX_PASSES = 4
OWN_FRACTION = 0.4  # Of a node's budget. The remainder goes to its descendants.


def count_grown_leaves(max_leaves: int) -> int:
    """Return the leaves to grow before pruning to `max_leaves`, which moves leaves between subtrees."""
    return max_leaves + 1 + max_leaves // 4


def estimate_two_level_work(problem: Problem, n_rows: int, max_bins: float = np.inf) -> np.ndarray:
    """Return the work of `find_two_level_split` by feature, if ordered features had at most `max_bins`."""
    is_categorical, width = problem.features["is_categorical"] > 0, int(problem.statistic_indices.max()) + 1
    n_bins = np.where(
        is_categorical, problem.features["n_bins"], problem.features["n_bins"].clip(0, max_bins)
    )
    n_subsets = 2.0 ** (n_bins - 2).clip(0, problem.objective["max_subset_categories"][0] - 1)
    n_orderings = 1 if width <= 3 else min(width - 1, splits.MAX_ORDERINGS)
    n_moves = np.where(is_categorical, np.maximum(n_subsets, (n_bins - 1) * n_orderings), n_bins - 1)
    scan_work = (64 + 2 * n_bins * (2 + width) + n_moves * (8 + 4 * width)).sum()
    return n_moves * scan_work + (1 + n_moves / n_bins) * len(n_bins) * n_rows


class TreeSearch:
    """`tree` is the best tree so far. The private methods change one subtree, usually in a copy."""

    def __init__(self, sample: BinnedSample, seed: Branch | None, max_leaves: int) -> None:
        self.sample, self.problem, self.max_leaves = sample, sample.problem, max_leaves
        self.tree = sample.build_tree(seed, 2 * count_grown_leaves(max_leaves) + 1)
        (n_nodes, n_bins), n_statistics = self.tree.sides.shape, int(self.problem.statistic_indices.max()) + 1
        self.buffers = TreeBuffers(
            split=splits.allocate_split_buffers(self.problem, n_statistics),
            order=np.arange(len(self.problem.weights), dtype=np.uint32),
            statistics=np.empty((n_nodes, n_statistics), np.int64),
            row_costs=np.empty((n_nodes, n_statistics)),
            queue=np.empty(n_nodes, np.int64),
            is_used=np.empty(n_nodes, bool),
            has_rows=np.empty(n_bins, bool),
            sides=np.empty(n_bins, np.uint8),
        )
        self._work = self.buffers.split.state["work"]

    @property
    def work(self) -> int:
        return int(self._work[0])

    def get_result(self) -> Branch | None:
        return self.sample.extract_branch(self.tree)

    def measure_cost(self, tree: SearchTree, index: int = 0) -> float:
        """Route the rows of a subtree, remove the splits that raise its cost, and return the cost."""
        subtrees.measure_subtree(self.problem, tree, index, self.buffers)
        return subtrees.prune_subtree(tree, index, self.max_leaves, self.buffers.queue)

    def solve_exhaustively(self) -> None:
        """Find the optimal tree, for a depth limit of at most two."""
        tree, n_features = self.tree, len(self.problem.features)
        tree.nodes["feature"][0] = NONE
        self.measure_cost(tree)
        if self.problem.objective["max_depth"][0] > 1:
            splits.load_rows(self.problem, self.buffers.order, self.buffers.split)
            cost, feature, sides = min(
                (self._find_two_level_split(feature, self.max_leaves) for feature in range(n_features)),
                key=lambda candidate: round(candidate[0], 6),
            )
            if cost < np.inf:
                tree = self._replace_split(tree, 0, feature, sides)
        self._resize_subtree(tree, 0, self.max_leaves)
        self.tree = tree

    def optimize_locally(self) -> None:
        self.measure_cost(self.tree)
        self.tree = self._optimize_subtree(self.tree, 0, self.max_leaves)

    def search_candidates(self, budget: float) -> None:
        self.optimize_locally()
        self.tree = self._search_subtree(self.tree, 0, self.max_leaves, budget)
        self.optimize_locally()

    def _search_subtree(self, tree: SearchTree, index: int, max_leaves: int, budget: float) -> SearchTree:
        start_work, depth = self.work, int(tree.nodes["depth"][index])
        if max_leaves < 3 or depth + 2 > self.problem.objective["max_depth"][0] or budget <= 0:
            return tree
        trials = {round(self.measure_cost(tree, index), 6): tree}  # Equal costs mean equivalent subtrees.
        for feature, sides in self._list_candidates(tree, index, max_leaves, budget * OWN_FRACTION / 2):
            trial = self._optimize_subtree(
                self._replace_split(tree, index, feature, sides), index, max_leaves
            )
            trials.setdefault(round(float(trial.nodes["cost"][index]), 6), trial)
            if self.work - start_work > budget * OWN_FRACTION:
                break
        beam = [trials[cost] for cost in sorted(trials)[: BEAM_WIDTH if depth == 0 else 1]]
        budget = (budget - (self.work - start_work)) / len(beam)
        results = [self._search_children(trial, index, max_leaves, budget) for trial in beam]
        return min(results, key=lambda result: round(float(result.nodes["cost"][index]), 6))

    def _search_children(self, tree: SearchTree, index: int, max_leaves: int, budget: float) -> SearchTree:
        self.measure_cost(tree, index)
        node = tree.nodes[index].copy()
        if node["feature"] == NONE:
            return tree
        for child in (node["left"], node["left"] + 1):
            n_leaves = int(tree.nodes["n_leaves"][child])
            n_spare_leaves = max_leaves - int(tree.nodes["n_leaves"][index])
            share = n_leaves / node["n_leaves"]
            tree = self._search_subtree(tree, int(child), n_leaves + n_spare_leaves, budget * share)
            self.measure_cost(tree, index)
        return self._optimize_subtree(tree, index, max_leaves)

    def _list_candidates(
        self, tree: SearchTree, index: int, max_leaves: int, budget: float
    ) -> list[tuple[int, np.ndarray]]:
        """Return the best features with their sides, alternately for one level and for two."""
        problem, buffers, node = self.problem, self.buffers, tree.nodes[index]
        splits.load_rows(problem, buffers.order[node["start"] : node["stop"]], buffers.split)
        splits.find_split(problem, 0, len(problem.features), buffers.split, buffers.sides)
        costs = buffers.split.feature_costs.round(6)
        features = costs.argsort(kind="stable")[: np.isfinite(costs).sum()].tolist()
        two_level, work = [], estimate_two_level_work(problem, node["stop"] - node["start"])
        for feature in features:
            if work[feature] <= budget:
                budget -= work[feature]
                two_level.append(self._find_two_level_split(feature, max_leaves))
        two_level.sort(key=lambda candidate: round(candidate[0], 6))
        n_candidates = 1 if node["depth"] + 2 == problem.objective["max_depth"][0] else MAX_CANDIDATES
        candidates: dict[tuple[int, bytes], tuple[int, np.ndarray]] = {}
        for rank, feature in enumerate(features[:MAX_CANDIDATES]):
            sides = np.zeros_like(buffers.sides)
            splits.find_split(problem, feature, feature + 1, buffers.split, sides)
            pairs = [candidate[1:] for candidate in two_level[:n_candidates][rank : rank + 1]]
            if len(two_level) <= rank or n_candidates > 1:
                pairs.append((feature, sides))
            candidates |= {(feature, sides.tobytes()): (feature, sides) for feature, sides in pairs}
        return list(candidates.values())

    def _find_two_level_split(self, feature: int, max_leaves: int) -> tuple[float, int, np.ndarray]:
        sides = np.zeros_like(self.buffers.sides)
        cost = splits.find_two_level_split(self.problem, feature, max_leaves, self.buffers.split, sides)
        return cost, feature, sides

    def _replace_split(self, tree: SearchTree, index: int, feature: int, sides: np.ndarray) -> SearchTree:
        trial = _copy_tree(tree)
        trial.sides[index] = sides
        subtrees.split_leaf(self.problem, trial, index, feature, self.buffers)
        return trial

    def _resize_subtree(self, tree: SearchTree, index: int, max_leaves: int) -> float:
        subtrees.grow_subtree(self.problem, tree, index, count_grown_leaves(max_leaves), self.buffers)
        return subtrees.prune_subtree(tree, index, max_leaves, self.buffers.queue)

    def _optimize_subtree(self, tree: SearchTree, index: int, max_leaves: int) -> SearchTree:
        """Resize a measured subtree and re-optimize its splits in turn, while its cost falls."""
        cost = self._resize_subtree(tree, index, max_leaves)
        for _ in range(MAX_PASSES):
            trial = _copy_tree(tree)
            subtrees.reoptimize_splits(self.problem, trial, index, self.buffers)
            if self.measure_cost(trial, index) > cost - TOLERANCE_BITS:
                break
            tree, cost = trial, self._resize_subtree(trial, index, max_leaves)
        return tree


def _copy_tree(tree: SearchTree) -> SearchTree:
    return SearchTree(tree.nodes.view(np.uint8).copy().view(tree.nodes.dtype), tree.sides.copy())
