"""Build the training context and the root node from the parameters of a fit."""

from functools import cache
from math import ceil

import numpy as np

from mdltree.errors import DataError
from mdltree.learner.binning import BinMapper
from mdltree.learner.criteria.base import Criterion
from mdltree.learner.parameters import Parameters
from mdltree.learner.structs import KERNEL_PARAMETERS, NONE, TrainingContext
from mdltree.learner.training_tree import LEAF, NODE, OPEN, OpenNode

N_LOG_N_TABLE_SIZE = 1 << 16
MAX_HISTOGRAM_SIZE = 50_000_000
# At effort 1, in rows times features. It covers more nodes of a small table, whose scores are closest.
LOOKAHEAD_BUDGET = 4e6


def validate_histogram_size(mapper: BinMapper, criterion: Criterion) -> None:
    n_statistics = len(criterion.statistics)
    if n_statistics * mapper.n_bins > MAX_HISTOGRAM_SIZE:
        raise DataError(
            f"A histogram of {n_statistics:,} classes by {mapper.n_bins:,} categories and bins exceeds "
            f"the limit of {MAX_HISTOGRAM_SIZE:,} entries. Group rare classes or categories, "
            "or exclude some columns."
        )


def build_context(
    mapper: BinMapper, criterion: Criterion, root_statistics: np.ndarray, n_rows: int, parameters: Parameters
) -> tuple[TrainingContext, OpenNode]:
    weight, scale = int(root_statistics @ criterion.statistics["is_weight"]), criterion.weight_scale
    min_leaf_weight = 1
    if parameters.min_samples_leaf < 1:
        min_leaf_weight = ceil(round(parameters.min_samples_leaf * weight, 9))
    elif parameters.min_samples_leaf > 1:
        min_leaf_weight = min(weight, ceil(round(parameters.min_samples_leaf / criterion.row_scale, 9)))
    max_splits = parameters.max_leaf_nodes and parameters.max_leaf_nodes - 1
    max_depth = min(depth for depth in (n_rows, parameters.max_depth, max_splits) if depth is not None)

    record = np.zeros(1, KERNEL_PARAMETERS)
    record["criterion"], record["ordering_statistic"] = criterion.kind, criterion.ordering_statistic
    record["ordering_denominator"] = criterion.ordering_denominator
    record["margin_bits"], record["weight_scale"] = criterion.compute_margin_bits(weight * scale), scale
    record["min_leaf_weight"], record["max_depth"] = min_leaf_weight, max_depth
    record["tree_weight"] = parameters.tree_weight
    prior = criterion.build_priors(root_statistics)[0]
    n_log_n = get_n_log_n_table()[: weight + 1] if scale == 1 else np.zeros(1)
    context = TrainingContext(mapper.features, mapper.bin_edges, criterion.statistics, record, prior, n_log_n)

    root = np.zeros(1, NODE)
    root["state"] = OPEN if max_depth > 0 and len(mapper.features) and len(criterion.statistics) > 1 else LEAF
    root["feature"], root["stop"], root["weight"] = NONE, n_rows, weight
    root["parent_feature"] = NONE
    root["lookahead_budget"] = parameters.effort * LOOKAHEAD_BUDGET
    return context, OpenNode(0, root, root_statistics)


@cache
def get_n_log_n_table() -> np.ndarray:
    n = np.arange(N_LOG_N_TABLE_SIZE, dtype=np.float64)
    return n * np.log2(np.maximum(n, 1))
