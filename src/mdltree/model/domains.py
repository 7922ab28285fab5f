"""Domains: sets of values of one column, which conditions and paths are expressed in.

A value is a float, a naive datetime or a category, or None if it is missing. An empty domain is false.
"""

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from mdltree.data.schema import Column
from mdltree.data.table import MISSING, UNSEEN
from mdltree.model.thresholds import convert_threshold_to_float


@dataclass(frozen=True, slots=True)
class IntervalDomain:
    """Numbers or dates with `above < value <= at_most`. A bound of None is unbounded."""

    column: Column
    above: Any = None
    at_most: Any = None
    present: bool = True  # False if the domain has no non-missing value, whatever the bounds.
    missing: bool = True

    def __bool__(self) -> bool:
        return self.present or self.missing

    def contains(self, value: Any) -> bool:
        if value is None:
            return self.missing
        return (
            self.present
            and (self.above is None or value > self.above)
            and (self.at_most is None or value <= self.at_most)
        )

    def evaluate_array(self, array: np.ndarray) -> np.ndarray:
        """Return the mask of the elements of a table's array that are in the domain."""
        mask = np.full(len(array), self.present)
        if self.above is not None:
            mask &= array > convert_threshold_to_float(self.above)
        if self.at_most is not None:
            mask &= array <= convert_threshold_to_float(self.at_most)
        return np.where(np.isnan(array), self.missing, mask)

    def list_breakpoints(self) -> list[float]:
        """Return the bounds, as a table's array represents them."""
        bounds = (bound for bound in (self.above, self.at_most) if bound is not None)
        return [float(convert_threshold_to_float(bound)) for bound in bounds]

    def intersect(self, other: Self) -> IntervalDomain:
        above, at_most = self.above, self.at_most
        if other.above is not None:
            above = other.above if above is None else max(above, other.above)
        if other.at_most is not None:
            at_most = other.at_most if at_most is None else min(at_most, other.at_most)
        present = self.present and other.present and (above is None or at_most is None or above < at_most)
        return IntervalDomain(self.column, above, at_most, present, self.missing and other.missing)

    def subtract(self, others: Iterable[Self]) -> IntervalDomain:
        """Remove the values of `others`. Each has at most one bound, so the result is an interval."""
        result: IntervalDomain = self
        for other in others:
            if not other.present:
                complement = IntervalDomain(self.column, missing=not other.missing)
            elif other.above is None and other.at_most is None:
                complement = IntervalDomain(self.column, present=False, missing=not other.missing)
            else:
                complement = IntervalDomain(
                    self.column, above=other.at_most, at_most=other.above, missing=not other.missing
                )
            result = result.intersect(complement)
        return result


@dataclass(frozen=True, slots=True)
class CategoryDomain:
    """A subset of the categories of an ordered or unordered column."""

    column: Column
    levels: Set[Any]
    unseen: bool = True  # Whether it has the categories that did not occur in training.
    missing: bool = True

    def __bool__(self) -> bool:
        return bool(self.levels) or self.unseen or self.missing

    def contains(self, value: Any) -> bool:
        if value is None:
            return self.missing
        return value in self.levels if value in self.column.category_indices else self.unseen

    def list_codes(self) -> list[int]:
        """Return the codes that represent the domain's values in a table's array, in no fixed order."""
        codes = [self.column.category_indices[category] for category in self.levels]
        if self.unseen:
            codes.append(UNSEEN)
        if self.missing:
            codes.append(MISSING)
        return codes

    def evaluate_array(self, array: np.ndarray) -> np.ndarray:
        """Return the mask of the elements of a table's array that are in the domain."""
        # UNSEEN and MISSING are negative, so they index the two extra entries at the end.
        mask_by_code = np.zeros(len(self.column.levels) + 2, bool)
        mask_by_code[self.list_codes()] = True
        return mask_by_code[array]

    def list_breakpoints(self) -> list[float]:
        return []

    def intersect(self, other: Self) -> CategoryDomain:
        return CategoryDomain(
            self.column,
            self.levels & other.levels,
            self.unseen and other.unseen,
            self.missing and other.missing,
        )

    def subtract(self, others: Iterable[Self]) -> CategoryDomain:
        """Remove the values of `others`."""
        categories, unseen, missing = set(self.levels), self.unseen, self.missing
        for other in others:
            categories.difference_update(other.levels)
            unseen = unseen and not other.unseen
            missing = missing and not other.missing
        return replace(self, levels=frozenset(categories), unseen=unseen, missing=missing)


Domain = IntervalDomain | CategoryDomain
# The conjunction of the splits above a node: a domain by column name, in the order of first use.
type Path = Mapping[str, Domain]


def make_full_domain(column: Column) -> Domain:
    """Return the domain of every value of `column`, including missing values and unseen categories."""
    if column.is_categorical:
        return CategoryDomain(column, frozenset(column.levels))
    return IntervalDomain(column)
