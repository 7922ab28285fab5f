"""Training: the only dispatch on task and method. Numba is not imported until a tree is fitted."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from math import ceil
from numbers import Real
from operator import add
from typing import Any

import numpy as np

from mdltree.constraints.fitting import fit_constrained_tree
from mdltree.constraints.specification import Constraints
from mdltree.data.dataset import Dataset, Partition
from mdltree.data.identifiers import find_identifiers
from mdltree.data.preparation import build_dataset
from mdltree.data.roles import RawPartition
from mdltree.data.schema import Category, Column, ColumnType
from mdltree.data.table import Table, is_missing
from mdltree.data.weights import Weights
from mdltree.errors import IdentifierWarning, MDLTreeError, RepeatedRowsWarning
from mdltree.learner.parameters import Parameters, RankingParameters
from mdltree.model.baseline import record_baseline
from mdltree.model.binary import find_positive_class, set_pos_label
from mdltree.model.design_effect import get_design_effect, restore_row_counts
from mdltree.model.formatting import join_items
from mdltree.model.tree import Task, Tree
from mdltree.model_tree.parameters import ModelTreeParameters
from mdltree.runtime.executors.base import Executor, Handle

CONSTRAINTS = tuple(parameter.name for parameter in fields(Constraints))  # Of the supervised MDL methods.
# The other parameter names of each method.
METHODS = {
    "mdl": tuple(parameter.name for parameter in fields(Parameters)),
    "model-tree": tuple(parameter.name for parameter in fields(ModelTreeParameters)),
    "quinlan-rivest": ("tree_weight", "structure", "implied_sibling", "max_depth"),
    "id3": ("criterion", "min_gain", "max_depth"),
}
PUBLISHED_METHODS = ("quinlan-rivest", "id3")  # They use every column, and count every row in full.
MIN_REFIT_RATIO = 1.25  # Groups are fitted again if the residuals lower their design effect by this factor.
MAX_REFIT_CLASSES = 100  # The residuals take memory for each row and class.
MIN_ROWS_FOR_MEMORIZATION = 8
MAX_CLASS_CODES = 10  # An integer target with more distinct values is inferred to be a regression target.

# Receives the number of rows that have reached a leaf since the last call.
type ProgressCallback = Callable[[int], None]


@dataclass(frozen=True)
class TrainingConfiguration:
    """Which tree to fit. One configuration can be applied to many datasets, such as folds."""

    task: Task
    method: str = "mdl"
    parameters: Mapping[str, Any] = field(default_factory=dict)  # Absent ones take the method's defaults.
    n_jobs: int | None = None
    copy_effect: float | None = None  # The rows per independent observation. None estimates it.
    pos_label: Category | None = None  # One of two classes. The default is the second.
    min_recall: float | None = None  # Of that class, on new rows.

    def __post_init__(self) -> None:
        if self.task.has_events and self.method != "mdl":
            raise MDLTreeError(f"The {self.task} task requires the method 'mdl', not {self.method!r}.")
        if self.min_recall is not None:
            if not (isinstance(self.min_recall, Real) and 0 < self.min_recall <= 1):
                raise MDLTreeError(f"min_recall must be above 0 and at most 1; got {self.min_recall!r}.")
            if self.method in PUBLISHED_METHODS:
                raise MDLTreeError(f"The method {self.method} does not support min_recall. Use mdl.")
        if self.method not in PUBLISHED_METHODS:
            _ = self.mdl_parameters, self.constraints  # Report an invalid value before any table is read.

    @cached_property
    def mdl_parameters(self) -> Parameters:
        parameter_type = ModelTreeParameters if self.method == "model-tree" else Parameters
        if self.parameters.get("is_ranking"):
            parameter_type = RankingParameters
        return parameter_type(**self._select_parameters(METHODS[self.method]))

    @cached_property
    def constraints(self) -> Constraints:
        return Constraints(**self._select_parameters(CONSTRAINTS))

    def _select_parameters(self, names: Sequence[str]) -> dict[str, Any]:
        return {name: self.parameters[name] for name in names if name in self.parameters}

    @property
    def use_identifiers(self) -> bool:
        """Whether the dataset keeps identifier columns.

        The multiway methods use every column, and unsupervised training excludes columns itself.
        """
        if self.method in PUBLISHED_METHODS or self.task is Task.UNSUPERVISED:
            return True
        return bool(self.parameters.get("use_identifiers"))

    def configure_folds(self, tree: Tree) -> TrainingConfiguration:
        """Return the configuration for subsets of the rows of `tree`, which share its design effect."""
        return replace(self, copy_effect=get_design_effect(tree))


def prepare_dataset(
    executor: Executor,
    raw_partitions: Sequence[Handle],
    configuration: TrainingConfiguration,
    weight_mode: str | None = None,
) -> Dataset:
    """Build the dataset that `configuration` requires. `weight_mode` is None if there are no weights."""
    return build_dataset(
        executor,
        raw_partitions,
        is_classification=configuration.task is Task.CLASSIFICATION,
        weight_mode=weight_mode,
        use_identifiers=configuration.use_identifiers,
    )


def fit_partition(
    partition: Partition, configuration: TrainingConfiguration, progress: ProgressCallback | None = None
) -> Tree:
    """Fit a tree to rows that are prepared already, such as a cross-validation fold."""
    dataset = Dataset.from_partition(partition, configuration.n_jobs, configuration.use_identifiers)
    if len(dataset.targets[0].levels) == 1:  # A fold may lack a rare class.
        configuration = replace(configuration, pos_label=None, min_recall=None)
    return fit_tree(replace(dataset, is_resample=True), configuration, progress)


def fit_tree(
    dataset: Dataset, configuration: TrainingConfiguration, progress: ProgressCallback | None = None
) -> Tree:
    """Fit a tree. Only the supervised MDL methods accept a dataset that is not in memory."""
    if configuration.pos_label is not None:
        find_positive_class(dataset.targets[0], configuration.pos_label)
    if configuration.method in PUBLISHED_METHODS:
        tree = set_pos_label(_dispatch_fit(dataset, configuration, progress), configuration.pos_label)
        _warn_about_memorization(tree, dataset.get_partition())
        return tree
    from mdltree.data.dependence import Dependence, discount_rows, format_copy_message

    dependence = Dependence(dataset, configuration.copy_effect)
    design_effect = dependence.compute_design_effect()
    tree = _fit_decision(discount_rows(dataset, design_effect), configuration, progress)
    if design_effect > dependence.copy_effect and len(tree.classes) <= MAX_REFIT_CLASSES:
        residual_effect = dependence.compute_design_effect(
            tree.predict_proba if tree.classes else tree.predict
        )
        if MIN_REFIT_RATIO * residual_effect < design_effect:
            design_effect = residual_effect
            tree = _fit_decision(discount_rows(dataset, design_effect), configuration, None)
    tree = restore_row_counts(tree, design_effect, are_integers=dataset.weight_scale == 1)
    tree = record_baseline(tree, dataset)
    if configuration.copy_effect is None and design_effect == dependence.copy_effect > 1:
        warnings.warn(format_copy_message(tree.root.n_rows, design_effect), RepeatedRowsWarning, stacklevel=4)
    if identifiers := [repr(column.name) for column in tree.columns if column.left_out == "identifier"]:
        warnings.warn(
            f"Excluded as identifiers: {join_items(identifiers, 'and')}. "
            "--use-identifiers or use_identifiers=True allows splits on them.",
            IdentifierWarning,
            stacklevel=4,
        )
    return set_pos_label(tree, configuration.pos_label)


def _fit_decision(
    dataset: Dataset, configuration: TrainingConfiguration, progress: ProgressCallback | None
) -> Tree:
    if configuration.min_recall is None:
        return _dispatch_fit(dataset, configuration, progress)
    from mdltree.constraints.decision import fit_min_recall

    def fit_with_overrides(rows: Dataset, **overrides: Any) -> Tree:
        changed = replace(configuration, parameters={**configuration.parameters, **overrides})
        is_first_fit = rows is dataset and "forced_splits" not in overrides
        return _dispatch_fit(rows, changed, progress if is_first_fit else None)

    positive = find_positive_class(dataset.targets[0], configuration.pos_label)
    parameters, min_recall = configuration.mdl_parameters, float(configuration.min_recall)
    return fit_min_recall(dataset, fit_with_overrides, parameters, min_recall, positive)


def discount_copies(table: Table, weights: Weights, weight_mode: str | None) -> Weights:
    """Return the weights of a table without a target, scaled to its effective sample size."""
    from mdltree.data.copies import compute_copy_effect
    from mdltree.data.dependence import format_copy_message

    if weight_mode == "counts" or not table.n_rows:
        return weights
    rows = Partition(table, Table((), (), table.n_rows), weights)
    if not weights.integers.all():
        rows = rows.take_rows(weights.integers > 0)
    effect = compute_copy_effect(Dataset.from_partition(rows, use_identifiers=False))
    if effect > 1:
        n_rows = weights.integers.sum() * weights.scale
        warnings.warn(format_copy_message(n_rows, effect), RepeatedRowsWarning, stacklevel=3)
    return weights._replace(scale=weights.scale / effect)


def _warn_about_memorization(tree: Tree, partition: Partition) -> None:
    """A published method may split on an identifier, also in a table that is too small for the usual rule."""
    table, targets, weights = partition
    identifiers = find_identifiers(table, weights, targets)
    names = [
        repr(column.name)
        for column in tree.tested_columns
        if column.name in identifiers or len(column.levels) >= max(table.n_rows, MIN_ROWS_FOR_MEMORIZATION)
    ]
    if names:
        warnings.warn(
            f"The tree splits on {join_items(names, 'and')}, with a different value in every row. "
            "Such a split only memorizes the training rows. Remove the column, or pass --ignore.",
            IdentifierWarning,
            stacklevel=5,
        )


def _dispatch_fit(
    dataset: Dataset, configuration: TrainingConfiguration, progress: ProgressCallback | None
) -> Tree:
    n_jobs = configuration.n_jobs
    if configuration.method in PUBLISHED_METHODS:
        from mdltree.multiway.fitting import fit_id3, fit_quinlan_rivest

        fit_multiway: Callable[..., Tree] = fit_id3 if configuration.method == "id3" else fit_quinlan_rivest
        return fit_multiway(dataset.get_partition(), **configuration.parameters, n_jobs=n_jobs)
    parameters = configuration.mdl_parameters
    if parameters.min_samples_leaf < 1:
        n_rows = dataset.map_reduce(_sum_weights, add) * dataset.weight_scale * dataset.design_effect
        parameters = replace(
            parameters, min_samples_leaf=ceil(round(parameters.min_samples_leaf * n_rows, 6)) or 1
        )
    if configuration.task is Task.UNSUPERVISED:
        from mdltree.unsupervised.fitting import fit_unsupervised

        criterion = configuration.parameters.get("criterion", "mdl")
        table, _, weights = dataset.get_partition()
        parameters = replace(
            parameters, min_samples_leaf=ceil(parameters.min_samples_leaf / dataset.design_effect)
        )
        return fit_unsupervised(table, parameters, n_jobs, weights, criterion, progress)
    fit: Callable[..., Tree]
    if isinstance(parameters, ModelTreeParameters):
        from mdltree.model_tree.fitting import fit_model_tree as fit
    else:
        from mdltree.learner.fitting import fit_mdl_tree as fit

    fit = partial(fit, task=configuration.task, parameters=parameters, progress=progress)
    tree = fit_constrained_tree(dataset, configuration.constraints, configuration.pos_label, fit, parameters)
    if (fraction := configuration.mdl_parameters.min_samples_leaf) < 1:  # An edit applies it to other rows.
        tree = replace(tree, parameters={**tree.parameters, "min_leaf_fraction": fraction})
    return tree


def _sum_weights(partition: Partition) -> int:
    return int(partition.weights.integers.sum())


def infer_task(target: Column, array: np.ndarray) -> Task:
    """Infer classification for categories, for any two values, and for a few integers that repeat."""
    if target.is_categorical:
        return Task.CLASSIFICATION
    values = array[~np.isnan(array)]
    distinct = np.unique(values)
    are_class_codes = (
        len(distinct) <= min(MAX_CLASS_CODES, len(values) // 2)
        and target.kind is ColumnType.NUMBER
        and (distinct == np.rint(distinct)).all()
    )
    return Task.CLASSIFICATION if are_class_codes or len(distinct) <= 2 else Task.REGRESSION


def infer_partitioned_task(executor: Executor, raw_partitions: Sequence[Handle]) -> Task:
    """Apply `infer_task` to handles of `RawPartition` with one target type. No target means unsupervised."""
    samples = [sample for sample in executor.map(_sample_target, raw_partitions) if sample is not None]
    if not samples:
        return Task.UNSUPERVISED
    return infer_task(samples[0][0], np.concatenate([values for _, values in samples]))


def _sample_target(raw: RawPartition) -> tuple[Column, np.ndarray] | None:
    """Return enough values to decide `infer_task`: the first ones, and a few other distinct ones."""
    if raw.target is None:
        return None
    column, values = raw.target
    if column.is_categorical:
        return Column(column.name, column.kind), values[:0]
    values = values[~is_missing(values)]
    head = values[: 2 * MAX_CLASS_CODES]
    return column, np.append(head, np.setdiff1d(values, head)[: MAX_CLASS_CODES + 1])
