"""Counterfactuals: the smallest feature edits that give a row a different prediction."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal
from math import inf, isfinite, nextafter
from operator import attrgetter
from typing import Any, NamedTuple

from mdltree.data.schema import UTC_TIME, Category, ColumnType, from_microseconds
from mdltree.model.domains import CategoryDomain, Domain, IntervalDomain, Path
from mdltree.model.tree import Tree

_DATE_SCALE = timedelta(days=365)
# To another category, or from a missing value. Distances between numbers or dates are smaller.
_CATEGORY_DISTANCE = 1.0
_UNKNOWN_DISTANCE = 2.0  # To a missing value or an unseen category.


class FeatureEdit(NamedTuple):
    column: str
    old: Any
    new: Any  # The nearest value in `required_domain`.
    required_domain: Domain
    distance: float


class Counterfactual(NamedTuple):
    """Edits that together send a row to a terminal node with a different prediction."""

    edits: tuple[FeatureEdit, ...]
    leaf: int
    prediction: Category

    @property
    def values(self) -> dict[str, Any]:
        """The new value of each edited feature: `row | counterfactual.values` is the edited row."""
        values = {edit.column: edit.new for edit in self.edits}
        for edit in self.edits:
            if edit.new is not None and edit.required_domain.column.unit == UTC_TIME:
                values[edit.column] = edit.new.replace(tzinfo=UTC)
        return values


def find_counterfactuals(
    tree: Tree, rules: Mapping[int, Path], values: Mapping[str, Any], leaf: int
) -> tuple[Counterfactual, ...]:
    """Return the smallest counterfactual for each other prediction than that of `leaf`, smallest first.

    A regression tree has one for a higher and one for a lower prediction. `rules` is `compute_rules(tree)`.
    """
    current_prediction: Any = tree.get_prediction(leaf)
    unmet_domains = {
        node_id: [domain for name, domain in rule.items() if not domain.contains(values[name])]
        for node_id, rule in rules.items()
        if tree.get_prediction(node_id) != current_prediction
    }
    smallest: dict[Any, Counterfactual] = {}
    for node_id, domains in sorted(unmet_domains.items(), key=lambda item: len(item[1])):
        prediction = tree.get_prediction(node_id)
        key = prediction > current_prediction if tree.predicts_numbers else prediction
        if key in smallest and len(smallest[key].edits) < len(domains):
            continue
        edits = [
            edit for domain in domains if (edit := _find_nearest_edit(domain, values[domain.column.name]))
        ]
        if len(edits) < len(domains):
            continue
        counterfactual = Counterfactual(tuple(edits), node_id, prediction)
        if key not in smallest or _compute_size(counterfactual) < _compute_size(smallest[key]):
            smallest[key] = counterfactual
    return tuple(sorted(smallest.values(), key=_compute_size))


def _compute_size(counterfactual: Counterfactual) -> tuple[int, float]:
    """Return the sort key: the number of edits, then their total distance."""
    return len(counterfactual.edits), sum(edit.distance for edit in counterfactual.edits)


def _find_nearest_edit(domain: Domain, old_value: Any) -> FeatureEdit | None:
    """Return the edit to the nearest value in `domain`, or None if it contains no representable value."""
    if isinstance(domain, CategoryDomain):
        candidates = list(_iter_category_candidates(domain, old_value))
    else:
        candidates = list(_iter_numeric_candidates(domain, old_value))
    candidates.append((None, _UNKNOWN_DISTANCE))
    edits = (
        FeatureEdit(domain.column.name, old_value, value, domain, distance)
        for value, distance in candidates
        if domain.contains(value)
    )
    return min(edits, key=attrgetter("distance"), default=None)


def _iter_category_candidates(domain: CategoryDomain, old_value: Any) -> Iterator[tuple[Any, float]]:
    """Yield each category of `domain` with its distance from `old_value`, then an unseen category."""
    column, indices = domain.column, domain.column.category_indices
    has_order = column.kind is ColumnType.ORDERED and old_value in indices
    for index in sorted(indices[category] for category in domain.levels):
        distance = abs(index - indices[old_value]) / len(column.levels) if has_order else _CATEGORY_DISTANCE
        yield column.levels[index], distance
    unseen_category = "unseen"
    while unseen_category in indices:
        unseen_category += "?"
    yield unseen_category, _UNKNOWN_DISTANCE


def _iter_numeric_candidates(domain: IntervalDomain, old_value: Any) -> Iterator[tuple[Any, float]]:
    """Yield a value at each bound of `domain` (zero if it has none) with its distance from `old_value`."""
    values = [] if domain.at_most is None else [domain.at_most]
    if domain.above is not None:
        values += [value for value in _iter_successors(domain.above) if domain.contains(value)][:1]
    if not values:
        values.append(from_microseconds(0) if domain.column.kind is ColumnType.DATE else 0.0)
    for value in values:
        yield value, _CATEGORY_DISTANCE if old_value is None else _compute_distance(old_value, value)


def _iter_successors(threshold: Any) -> Iterator[Any]:
    """Yield `threshold` plus one unit of its last digit (2011 for 2010), then the smallest larger value."""
    if isinstance(threshold, datetime):
        with suppress(OverflowError):
            yield threshold + (timedelta(days=1) if threshold.time() == time() else timedelta(seconds=1))
            yield threshold + timedelta(microseconds=1)
        return
    if isfinite(threshold):
        decimal = Decimal(repr(float(threshold)).removesuffix(".0"))
        exponent = min(int(decimal.as_tuple().exponent), 0)
        yield float(decimal + Decimal(1).scaleb(exponent))
    yield nextafter(threshold, inf)


def _compute_distance(old_value: Any, new_value: Any) -> float:
    """Return a unit-free distance from 0 to 1: relative to `old_value` for numbers, to a year for dates."""
    if isinstance(old_value, datetime):
        duration = abs(new_value - old_value)
        return duration / (duration + _DATE_SCALE)
    half_difference = abs(new_value / 2 - old_value / 2)  # Halving prevents overflow.
    if old_value and 0 < half_difference < inf:
        return half_difference / (half_difference + abs(old_value) / 2)
    return _CATEGORY_DISTANCE
