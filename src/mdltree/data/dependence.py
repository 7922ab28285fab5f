"""The effective sample size. MDL assumes independent rows, and copies or rows of one group are not.

`copies` and `groups` each estimate a design effect: the number of rows per independent observation.
Dividing the weight scale by it leaves every weighted mean and rate unchanged.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from mdltree.data.copies import compute_copy_effect
from mdltree.data.dataset import Dataset, Partition
from mdltree.data.groups import GroupSample
from mdltree.data.table import Table


class Dependence:
    """The design effect of a dataset. A `copy_effect` of None is estimated, and 1 counts repeats in full."""

    def __init__(self, dataset: Dataset, copy_effect: float | None = None) -> None:
        dataset.executor.stage = "Checking for dependent rows"
        self.copy_effect = copy_effect or compute_copy_effect(dataset)
        self._group_sample = None if dataset.groups is None else GroupSample.from_dataset(dataset)

    def compute_design_effect(self, predict: Callable[[Table], np.ndarray] | None = None) -> float:
        """`predict` is a model. Differences between groups that it explains are not dependence."""
        if self._group_sample is None:
            return self.copy_effect
        # The correlation within groups includes that of the copies.
        return max(self.copy_effect, self._group_sample.compute_design_effect(predict))


def discount_rows(dataset: Dataset, design_effect: float) -> Dataset:
    """Return a dataset in which `design_effect` rows are as much evidence as one row of `dataset`."""
    if design_effect == 1:
        return dataset
    scale = dataset.weight_scale / design_effect
    return replace(
        dataset,
        partitions=dataset.executor.persist(partial(_replace_scale, scale), dataset.partitions),
        weight_scale=scale,
        design_effect=dataset.design_effect * design_effect,
    )


def format_copy_message(n_rows: float, design_effect: float) -> str:
    return (
        "Duplicate rows or integer weights repeat far more than chance explains, so they count as copies: "
        f"the effective sample size is {n_rows / design_effect:,.0f}, not {n_rows:,.0f}. "
        'If each repeat is an independent observation, pass weights="counts" or --counts.'
    )


def _replace_scale(scale: float, partition: Partition) -> Partition:
    return partition._replace(weights=partition.weights._replace(scale=scale))
