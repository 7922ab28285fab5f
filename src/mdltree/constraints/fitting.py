"""Fit a plain tree or a model tree under the analyst's constraints."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from mdltree.constraints.alignment import enforce_with_alignment
from mdltree.constraints.forced import check_limits, parse_forced_splits
from mdltree.constraints.monotonic import enforce_monotonicity
from mdltree.constraints.specification import Constraints, set_directions
from mdltree.constraints.verification import verify_monotonicity
from mdltree.data.dataset import Dataset
from mdltree.data.rare_categories import pool_rare_categories
from mdltree.learner.digits import fit_with_digits
from mdltree.learner.parameters import Parameters
from mdltree.model.structure import FixedNode, iter_fixed_nodes
from mdltree.model.tree import Task, Tree
from mdltree.model_tree.parameters import ModelTreeParameters


def fit_constrained_tree(
    dataset: Dataset,
    constraints: Constraints,
    pos_label: Any,
    fit: Callable[..., Tree],
    parameters: Parameters,
) -> Tree:
    """`fit` is the method with its `parameters`. It reads each feature's `direction`, and accepts a `top`."""
    digits = constraints.significant_digits and int(constraints.significant_digits)
    structure, top = constraints.forced_splits, None
    if structure is None:
        dataset = pool_rare_categories(dataset)
    else:
        from mdltree.learner.fixed_top import FixedTop  # Imports Numba.

        if not isinstance(structure, FixedNode):
            structure = parse_forced_splits(structure, dataset)
        check_limits(structure, dataset, parameters, digits)
        dataset = pool_rare_categories(dataset, exempt_names=structure.list_fixed_columns())
        fit = partial(fit, top=(top := FixedTop(structure, dataset)))
    if constraints.monotonic_cst is not None:
        dataset = set_directions(dataset, constraints.monotonic_cst, pos_label)
    if isinstance(parameters, ModelTreeParameters):  # Its linear terms need the raw values.
        tree = fit(dataset, digits=digits)
    else:
        tree = fit_with_digits(fit, dataset, digits)
    has_directions = any(column.direction for column in dataset.features)
    if has_directions and any(column.direction for column in tree.tested_columns):
        if tree.is_model_tree:
            verify_monotonicity(tree)
        elif top or tree.task not in (Task.CLASSIFICATION, Task.REGRESSION):
            pairs = iter_fixed_nodes(top.get_structure(), tree.nodes) if top else ()
            tree = enforce_monotonicity(tree, {node_id for node_id, fixed in pairs if fixed.children})
        else:
            tree = enforce_with_alignment(tree, dataset, partial(_refit_structure, fit, dataset, digits))
    return replace(tree, parameters={**tree.parameters, "significant_digits": digits}) if digits else tree


def _refit_structure(
    fit: Callable[..., Tree], dataset: Dataset, digits: int | None, structure: FixedNode
) -> Tree:
    from mdltree.learner.fixed_top import FixedTop  # Imports Numba.

    return fit_with_digits(partial(fit, top=FixedTop(structure, dataset), progress=None), dataset, digits)
