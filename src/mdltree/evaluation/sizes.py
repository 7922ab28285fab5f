"""Cross-validated error against the number of leaves, from which a user chooses `max_leaf_nodes`."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from numbers import Integral

from mdltree.errors import MDLTreeError
from mdltree.evaluation.results import Evaluation, SizeMetrics
from mdltree.model.tree import Tree

DEFAULT_SIZES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128, 256)
_STANDARD_ERRORS_PER_INTERVAL = 2 * 1.96


def list_sizes(tree: Tree, sizes: bool | Iterable[int]) -> list[int]:
    """Return the limits to try: those of `sizes`, or if it is True a series below the size of `tree`."""
    if sizes is False:
        return []
    if tree.method != "mdl":
        raise MDLTreeError(
            f'sizes requires method "mdl", not {tree.method!r}. Remove it, or change the method.'
        )
    if sizes is True:
        return [size for size in DEFAULT_SIZES if size < max(tree.n_leaves, 2)]
    limits = list(sizes) if isinstance(sizes, Iterable) else []
    if not limits or not all(isinstance(size, Integral) and size >= 1 for size in limits):
        raise MDLTreeError(f"sizes must be True, or a list of integers of at least 1; got {sizes!r}.")
    return sorted(set(map(int, limits)))


def add_size_metrics(
    evaluation: Evaluation, tree: Tree, sizes: list[int], cross_validate_size: Callable[[int], Evaluation]
) -> Evaluation:
    """`evaluation` is that of `tree`. `cross_validate_size` repeats it with a given `max_leaf_nodes`."""
    if not sizes:
        return evaluation
    results = {size: cross_validate_size(size) for size in sizes if size != tree.n_leaves}
    results[tree.n_leaves] = evaluation
    best = min(results.values(), key=lambda result: result.error)
    max_error = best.error + (best.interval.high - best.interval.low) / _STANDARD_ERRORS_PER_INTERVAL
    suggested = min(size for size, result in results.items() if result.error <= max_error)
    metrics = (
        SizeMetrics(size, result.error, result.interval, size == tree.n_leaves, size == suggested)
        for size, result in sorted(results.items())
    )
    return replace(evaluation, sizes=tuple(metrics))
