"""The number of test rows per independent observation, which widens the confidence intervals."""

import numpy as np

from mdltree.data.dataset import Dataset, Partition
from mdltree.evaluation.events import EventPredictions, compute_event_losses
from mdltree.evaluation.metrics import Predictions
from mdltree.model.tree import Tree


def find_copies(tree: Tree, partition: Partition) -> tuple[float, np.ndarray | None]:
    """Return the design effect of copies by the rule of training, and if there are any, each row's key."""
    from mdltree.data.copies import compute_copy_effect  # Imports Numba.
    from mdltree.data.row_keys import compute_row_keys, hash_arrays
    from mdltree.data.survey_weights import compute_survey_effect

    table = partition.features
    names = (column.name for column in tree.columns if column.name in table and not column.left_out)
    dataset = Dataset.from_partition(partition._replace(features=table.select_columns(names)))
    effect = compute_copy_effect(dataset)
    if effect == 1:
        return effect, None
    keys = compute_row_keys(dataset.partitions[0])
    if effect == compute_survey_effect(dataset):  # Respondents with equal answers are independent.
        keys ^= hash_arrays([partition.weights.integers.astype(float)], len(keys))
    return effect, keys


def compute_loss_effect(tree: Tree, predictions: Predictions | EventPredictions, groups: np.ndarray) -> float:
    """Return the cluster-robust variance of the mean loss, relative to its variance for independent rows."""
    actual, predicted, weights = predictions.actual, predictions.predicted, predictions.weights
    assert weights is not None
    if isinstance(predictions, EventPredictions):
        losses = compute_event_losses(tree, predictions, predicted)
    else:
        losses = actual != predicted if tree.classes else (actual - predicted) ** 2
    deviations = losses - np.average(losses, weights=weights)
    group_sums = np.bincount(np.unique(groups, return_inverse=True)[1], weights * deviations)
    variance = weights @ deviations**2
    return float(group_sums @ group_sums / variance) if variance else 1.0
