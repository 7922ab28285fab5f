"""Build the training tree of given splits from every row, with the statistics and bits of a grown tree."""

from collections.abc import Mapping
from functools import partial
from itertools import batched
from math import log2, prod

import numpy as np

from mdltree.codes import subset_bits
from mdltree.data.dataset import Dataset
from mdltree.learner.binning import BinMapper
from mdltree.learner.candidates import allocate_scan_buffers, scan_features
from mdltree.learner.criteria.base import Criterion
from mdltree.learner.row_store import (
    BinInterval,
    RowStore,
    SplitInfo,
    assign_partition_to_root,
    bin_partition,
)
from mdltree.learner.size_limit.problem import Branch, iter_branches
from mdltree.learner.structs import (
    CATEGORICAL,
    MISSING_BIN,
    NONE,
    ORDERED,
    QUANTIZED,
    TrainingContext,
    get_histogram_shape,
    get_max_bin_count,
)
from mdltree.learner.thresholds import N_SUBDIVISIONS, allocate_refinement
from mdltree.learner.training_tree import LEAF, NODE, SPLIT, TrainingTree

MAX_BATCH_SIZE = 1 << 24  # Histogram entries per pass.


class Refitter:
    """Makes passes over every row. The rows are binned again, because growth frees their bins."""

    def __init__(
        self, dataset: Dataset, mapper: BinMapper, criterion: Criterion, context: TrainingContext
    ) -> None:
        self.dataset, self.context = dataset, context
        n_threads = dataset.executor.thread_count if dataset.is_in_memory else 1
        dataset.executor.stage = "Binning"
        self.binned_rows = dataset.executor.persist(
            partial(bin_partition, mapper, criterion, n_threads), dataset.partitions
        )

    def compute_root_scores(self) -> np.ndarray:
        return _find_candidates(self.context, self._create_store().build_histograms([0])[0])["score_bits"]

    def refit_tree(self, root: Branch) -> TrainingTree:
        """Each split must have rows on both sides."""
        return _refit_levels(self.context, self._create_store(), root)

    def _create_store(self) -> RowStore:
        executor, partitions = self.dataset.executor, self.dataset.partitions
        assignments = executor.persist(assign_partition_to_root, partitions)
        return RowStore(executor, self.context, partitions, self.binned_rows, assignments)


def _find_candidates(context: TrainingContext, histogram: np.ndarray) -> np.ndarray:
    scan, statistics = (
        allocate_scan_buffers(context, get_max_bin_count(context)),
        _sum_statistics(context, histogram),
    )
    weight, features = (
        int(statistics @ context.statistics["is_weight"]),
        np.arange(len(context.features), dtype=np.uint32),
    )
    scan_features(context, statistics, weight, histogram, features, scan)
    return scan.candidates


def _sum_statistics(context: TrainingContext, histogram: np.ndarray) -> np.ndarray:
    return histogram[:, : context.features["n_bins"][0]].sum(axis=1)


def _refit_levels(context: TrainingContext, store: RowStore, root: Branch) -> TrainingTree:
    n_nodes = 2 * len(list(iter_branches(root))) + 1
    nodes, statistics = np.zeros(n_nodes, NODE), np.zeros((n_nodes, len(context.statistics)), np.int64)
    nodes["state"], nodes["runner_up"] = LEAF, NONE
    branches: list[Branch | None] = [root]
    split_bins: list[np.ndarray] = []
    level, batch_size = range(1), max(1, MAX_BATCH_SIZE // prod(get_histogram_shape(context)))
    while level:
        splits, intervals = {}, {}
        for batch in batched(level, batch_size, strict=False):
            for index, histogram in store.build_histograms(batch).items():
                statistics[index] = _sum_statistics(context, histogram)
                if (branch := branches[index]) is None:
                    continue
                record = nodes[index : index + 1]
                record["left"], record["split_bins_start"] = len(branches), sum(map(len, split_bins))
                bins, interval = _record_split(context, histogram, branch, record)
                splits[index] = SplitInfo(len(branches), record, bins)
                if interval:
                    intervals[index] = interval
                split_bins.append(bins)
                branches += branch.children
        if intervals:
            _find_adjacent_values(context, store, intervals, nodes)
        if splits:
            store.partition_rows(splits)
        level = range(level.stop, len(branches))
    nodes["weight"] = statistics @ context.statistics["is_weight"]
    all_bins = np.concatenate(split_bins)
    return TrainingTree(nodes, statistics, all_bins, np.array([n_nodes, len(all_bins)]))


def _record_split(
    context: TrainingContext, histogram: np.ndarray, branch: Branch, record: np.ndarray
) -> tuple[np.ndarray, BinInterval | None]:
    """Fill a NODE. Return its bins in split order, and for a number the bins around the threshold."""
    feature, threshold, interval = branch.feature, branch.threshold, None
    offset, n_bins, kind = context.features[["offset", "n_bins", "kind"]][feature].tolist()
    bins = np.flatnonzero(context.statistics["is_weight"] @ histogram[:, offset : offset + n_bins])
    has_missing, threshold_bin = bins[0] == MISSING_BIN, NONE
    is_right = np.isin(bins, branch.right_bins)
    lower_values = bins if kind == ORDERED else context.bin_edges[offset + bins]
    if kind != CATEGORICAL:
        is_right |= (lower_values > threshold) & (bins != MISSING_BIN)
    left_bins, right_bins = bins[~is_right], bins[is_right]
    if kind != CATEGORICAL and has_missing and is_right[0]:
        right_bins = np.roll(right_bins, -1)
    if kind <= QUANTIZED and threshold < np.inf:
        # The threshold is inside the last left bin, or just above it. That bin is listed on both sides.
        threshold_bin, value_bins = int(left_bins[-1]), bins[bins != MISSING_BIN]
        position = value_bins.searchsorted(threshold_bin)
        interval = BinInterval(feature, *value_bins.take([position - 1, position + 1], mode="clip").tolist())
        right_bins = np.insert(right_bins, 0, threshold_bin)

    candidates = _find_candidates(context, histogram)
    condition_bits = candidates["condition_bits"][feature]
    if kind == CATEGORICAL:
        condition_bits = subset_bits(len(bins), len(right_bins))
    record["state"], record["feature"], record["threshold_bin"] = SPLIT, feature, threshold_bin
    record["n_left"], record["n_bins"] = len(left_bins), len(left_bins) + len(right_bins)
    record["missing_side"], record["max_left_value"] = int(is_right[0]) if has_missing else NONE, threshold
    record["feature_bits"] = log2(max(1, int((candidates["n_bins"] > 1).sum())))
    record["condition_bits"] = condition_bits
    return np.concatenate([left_bins, right_bins]).astype(np.uint16), interval


def _find_adjacent_values(
    context: TrainingContext, store: RowStore, intervals: Mapping[int, BinInterval], nodes: np.ndarray
) -> None:
    """Replace each threshold, which is in `max_left_value`, by the values on its two sides."""
    refinements = {index: allocate_refinement(len(context.statistics)) for index in intervals}
    for index, refinement in refinements.items():
        threshold = nodes["max_left_value"][index]
        refinement.bounds[:] = -np.inf, threshold, np.nextafter(threshold, np.inf), np.inf
    store.gather_boundary_rows(intervals).fill_refinements(refinements)
    for index, refinement in refinements.items():
        nodes["max_left_value"][index] = refinement.maxima[: 1 + N_SUBDIVISIONS].max()
        nodes["min_right_value"][index] = refinement.minima[1 + N_SUBDIVISIONS :].min()
