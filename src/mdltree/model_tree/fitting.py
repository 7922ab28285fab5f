"""Fit a model tree to a dataset: sample, search, refit, round. The result does not depend on the executor."""

import warnings
from contextlib import nullcontext
from dataclasses import asdict, replace
from functools import partial
from math import inf, sqrt

from mdltree.data.dataset import Dataset, check_category_count
from mdltree.errors import SentinelWarning
from mdltree.learner.criteria.regression.criterion import RegressionCriterion
from mdltree.learner.criteria.regression.target_encoder import TargetEncoder
from mdltree.learner.digits import fit_with_digits, round_structure
from mdltree.learner.fitting import add_missing_counts, fit_mdl_tree
from mdltree.learner.fixed_top import FixedTop
from mdltree.learner.grower import Progress
from mdltree.model.structure import FixedNode
from mdltree.model.tree import Task, Tree
from mdltree.model_tree.fit import Fit
from mdltree.model_tree.monotonic import fit_monotonic_model
from mdltree.model_tree.outliers import clip_noisy_tails, pool_random_outliers, refit_sample
from mdltree.model_tree.parameters import ModelTreeParameters
from mdltree.model_tree.refitting import refit_coefficients
from mdltree.model_tree.rounding import round_constants
from mdltree.model_tree.sample import Sample, build_sample
from mdltree.model_tree.search import Limits, find_best_fit
from mdltree.model_tree.tree_builder import build_nodes

METHOD = "model-tree"


def fit_model_tree(
    dataset: Dataset,
    task: Task,
    parameters: ModelTreeParameters,
    progress: Progress | None = None,
    top: FixedTop | None = None,
    digits: int | None = None,
) -> Tree:
    """Return a model tree, or a plain single leaf if no term pays. `digits` limits those of thresholds."""
    for feature in dataset.features:  # Bin indices have 16 bits.
        check_category_count(feature)
    if task is not Task.REGRESSION:
        return _fit_tree(dataset, task, parameters, progress, top, digits, None)
    criterion = RegressionCriterion(dataset)  # It warns of the sentinels in all rows, so later fits need not.
    ignore_sentinels = warnings.catch_warnings(action="ignore", category=SentinelWarning)
    with ignore_sentinels if criterion.sentinels else nullcontext():
        return _fit_tree(dataset, task, parameters, progress, top, digits, criterion.encoder)


def _fit_tree(
    dataset: Dataset,
    task: Task,
    parameters: ModelTreeParameters,
    progress: Progress | None,
    top: FixedTop | None,
    digits: int | None,
    encoder: TargetEncoder | None,
) -> Tree:
    # This fit checks the given splits against every row, and chooses their open conditions.
    fit_top = partial(fit_mdl_tree, task=task, parameters=replace(parameters, max_depth=0), top=top)
    top_tree = fit_with_digits(fit_top, dataset, digits) if top else None
    structure = top.get_structure() if top else None
    if top_tree and structure and digits:
        structure = round_structure(structure, top_tree, digits)
    is_valid_target = encoder or len(dataset.targets[0].levels) > 1
    if is_valid_target and dataset.features and parameters.max_terms != 0:
        sample, best, constant = _search_sample(dataset, task, parameters, structure, digits, encoder)
        if best.model.n_terms:
            model = round_constants(sample, best.model, best.design)
            fit = fit_monotonic_model(sample, model, partial(refit_coefficients, dataset, sample))
            nodes, bits, missing_counts = build_nodes(dataset, sample, fit, best, constant)
            columns = add_missing_counts(dataset, missing_counts.tolist())
            if progress:
                progress(dataset.n_rows)
            return Tree(task, METHOD, columns, dataset.targets, nodes, bits, asdict(parameters))
    leaf = top_tree or fit_mdl_tree(dataset, task, replace(parameters, max_depth=0), progress)
    return replace(leaf, method=METHOD, parameters={**leaf.parameters, **asdict(parameters)})


def _search_sample(
    dataset: Dataset,
    task: Task,
    parameters: ModelTreeParameters,
    structure: FixedNode | None,
    digits: int | None,
    encoder: TargetEncoder | None,
) -> tuple[Sample, Fit, Fit]:
    """Return the sample, the best fit to it, and the constant one."""
    sample = searched_sample = build_sample(dataset, digits)
    # This many sampled rows imply `min_samples_leaf` rows in the dataset, by 4 standard deviations.
    expected_rows = parameters.min_samples_leaf * sample.sampling_rates.max()
    min_rows = min(parameters.min_samples_leaf, int(expected_rows + 4 * sqrt(expected_rows)) + 8)
    sampled = Dataset.from_partition(sample.rows, dataset.executor.thread_count)
    sampled = replace(sampled, design_effect=dataset.design_effect, is_resample=True)
    top = structure and FixedTop(structure, sampled)
    fit = partial(fit_mdl_tree, task=task, parameters=replace(parameters, min_samples_leaf=min_rows), top=top)
    plain_tree = fit_with_digits(fit, sampled, digits)
    if encoder:
        sample = pool_random_outliers(sample, encoder, plain_tree)
        searched_sample = clip_noisy_tails(sample, encoder, plain_tree)
    max_sizes = parameters.max_terms, parameters.max_depth, parameters.max_leaf_nodes
    max_terms, max_depth, max_leaf_nodes = (inf if size is None else size for size in max_sizes)
    min_leaf_weight = (min_rows - 1e-6) / dataset.design_effect if min_rows > 1 else 0.0
    limits = Limits(max_terms, max_depth, max_leaf_nodes, min_leaf_weight, parameters.effort)
    best, constant = find_best_fit(
        searched_sample, plain_tree, parameters.tree_weight, limits, dataset.executor.thread_count, structure
    )
    if searched_sample is not sample:  # The description length is that of the unclipped targets.
        best, constant = (refit_sample(sample, fit) for fit in (best, constant))
    return sample, best, constant
