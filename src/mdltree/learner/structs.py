"""Record types and structs of arrays that most of the learner's kernels read.

A feature's values are mapped to *bins*, of which bin 0 holds the missing values. A criterion maps a target
to *statistics* that are additive over rows, such as one count per class. A *histogram* holds the sum of
each statistic in each bin, with the bins of all features concatenated.
"""

from typing import Any, NamedTuple

import numpy as np

from mdltree.runtime.jit import jit_struct

type Record = Any  # One element of a structured array. Kernels read its fields as attributes.

NONE = -1
MISSING_BIN = 0

# Feature kinds. An EXACT feature has one bin per value; a QUANTIZED feature has too many values for that.
EXACT, QUANTIZED, ORDERED, CATEGORICAL = range(4)

# `offset` is the index of the feature's first bin in a histogram. `direction` is its `Column.direction`.
FEATURE = np.dtype(
    [("offset", np.uint32), ("n_bins", np.uint32), ("kind", np.int32), ("direction", np.int32)], align=True
)

STATISTIC = np.dtype(
    [
        ("target", np.int64),  # The index of the target column. A target's statistics are contiguous.
        ("feature", np.int64),  # The feature that is the same column as that target, or NONE.
        ("is_weight", np.int64),  # Whether the statistic counts towards the weight of a node.
    ],
    align=True,
)

KERNEL_PARAMETERS = np.dtype(
    [
        ("criterion", np.int64),  # A CriterionKind.
        ("ordering_statistic", np.int64),  # See `Criterion.ordering_statistic`.
        ("ordering_denominator", np.int64),
        ("margin_bits", np.float64),  # See `criteria.classification.compute_margin_penalty`.
        ("weight_scale", np.float64),  # The number of rows that an integer weight of 1 represents.
        ("min_leaf_weight", np.int64),
        ("max_depth", np.int64),
        ("tree_weight", np.float64),
    ],
    align=True,
)

# A split sends the first `n_left` of the node's `n_bins` non-empty bins to the left child.
SPLIT_FIELDS = [
    ("feature", np.int64),
    ("n_bins", np.int64),
    ("n_left", np.int64),
    ("gain_bits", np.float64),  # The decrease in entropy, before any penalty.
    ("condition_bits", np.float64),  # The code length of the threshold or category set.
]

# The best split of one feature at one node. `candidates` defines the two scores.
CANDIDATE = np.dtype(
    [*SPLIT_FIELDS, ("penalized_gain_bits", np.float64), ("score_bits", np.float64)], align=True
)


@jit_struct
class TrainingContext(NamedTuple):
    """The read-only inputs of a fit that do not depend on the row."""

    features: np.ndarray  # FEATURE
    bin_edges: np.ndarray  # The lowest value of each bin.
    statistics: np.ndarray  # STATISTIC
    parameters: np.ndarray  # One KERNEL_PARAMETERS.
    prior: np.ndarray  # The prior of the leaf code that growth uses.
    n_log_n: np.ndarray  # n log2(n) for small integer weights n.


@jit_struct
class ScanBuffers(NamedTuple):
    """The results and scratch space of a scan of one node's histogram."""

    candidates: np.ndarray  # CANDIDATE, by feature.
    split_bins: np.ndarray  # Each candidate's bins in split order, from the feature's offset.
    nonzero_statistics: np.ndarray
    key_coefficients: np.ndarray  # By statistic.
    reference_classes: np.ndarray  # By ordering of the categories.
    # The remaining arrays describe the feature that is being scanned.
    bin_weights: np.ndarray
    bin_order: np.ndarray  # The non-empty bins. Split position p sends the first p + 1 of them left.
    sort_keys: np.ndarray
    bucket_starts: np.ndarray
    bucketed_bins: np.ndarray
    gains: np.ndarray  # By split position, as are the next two.
    penalties: np.ndarray
    left_weights: np.ndarray


def get_histogram_shape(context: TrainingContext) -> tuple[int, int]:
    return len(context.statistics), len(context.bin_edges) - 1


def get_max_bin_count(context: TrainingContext) -> int:
    return int(context.features["n_bins"].max())
