"""Conditions: the predicate on one column that sends a row down a branch.

A condition type defines its meaning in `contains`, for one value, and in `to_domain`, as a set.
Array evaluation, paths, the routing kernel's tables and the exports all derive from `to_domain`.
"""

from abc import ABC, abstractmethod
from collections.abc import Set
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, override

import numpy as np

from mdltree.data.schema import Category, Column
from mdltree.model.domains import CategoryDomain, Domain, IntervalDomain, make_full_domain


class _BaseCondition(ABC):
    __slots__ = ()

    @abstractmethod
    def contains(self, value: Any) -> bool:
        """Return whether `value` matches: a float, a naive datetime, a category, or None if missing."""

    @abstractmethod
    def to_domain(self, column: Column) -> Domain:
        """Return the values of `column` that match."""

    def evaluate_array(self, column: Column, array: np.ndarray) -> np.ndarray:
        """Return the mask of the elements of a table's array that match."""
        return self.to_domain(column).evaluate_array(array)

    def restrict_domain(self, domain: Domain) -> Domain:
        """Return the values of `domain` that match."""
        matching: Any = self.to_domain(domain.column)  # Of the same type as `domain`.
        return domain.intersect(matching)


@dataclass(frozen=True, slots=True)
class AtMost(_BaseCondition):
    column: str
    threshold: float | datetime
    or_missing: bool = False

    @override
    def contains(self, value: Any) -> bool:
        return self.or_missing if value is None else value <= self.threshold

    @override
    def to_domain(self, column: Column) -> Domain:
        return IntervalDomain(column, at_most=self.threshold, missing=self.or_missing)


@dataclass(frozen=True, slots=True)
class Above(_BaseCondition):
    column: str
    threshold: float | datetime
    or_missing: bool = False

    @override
    def contains(self, value: Any) -> bool:
        return self.or_missing if value is None else value > self.threshold

    @override
    def to_domain(self, column: Column) -> Domain:
        return IntervalDomain(column, above=self.threshold, missing=self.or_missing)


@dataclass(frozen=True, slots=True)
class OneOf(_BaseCondition):
    """Membership of a set of categories, which must be contiguous if the column is ordered."""

    column: str
    levels: Set[Category]
    or_missing: bool = False

    @override
    def contains(self, value: Any) -> bool:
        return self.or_missing if value is None else value in self.levels

    @override
    def to_domain(self, column: Column) -> Domain:
        return CategoryDomain(column, self.levels, unseen=False, missing=self.or_missing)


@dataclass(frozen=True, slots=True)
class IsMissing(_BaseCondition):
    column: str

    @override
    def contains(self, value: Any) -> bool:
        return value is None

    @override
    def to_domain(self, column: Column) -> Domain:
        if column.is_categorical:
            return CategoryDomain(column, frozenset(), unseen=False)
        return IntervalDomain(column, present=False)


@dataclass(frozen=True, slots=True)
class IsPresent(_BaseCondition):
    column: str

    @override
    def contains(self, value: Any) -> bool:
        return value is not None

    @override
    def to_domain(self, column: Column) -> Domain:
        return replace(make_full_domain(column), missing=False)


Condition = AtMost | Above | OneOf | IsMissing | IsPresent
