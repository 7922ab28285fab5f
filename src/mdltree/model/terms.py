"""The terms of a model tree. A row's scores are the sum of the node models on its path.

Regression has one score, the prediction. Two classes have one, the log odds of the second class. More
classes have one each, whose softmax is the probabilities. Coefficients have an entry for each score, which
is 0 if the term does not affect that score.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np

from mdltree.data.schema import Column, to_microseconds
from mdltree.model.conditions import Condition

MICROSECONDS_PER_UNIT = {"second": 1e6, "hour": 3_600e6, "day": 86_400e6, "year": 365.25 * 86_400e6}


def _to_float(value: float | datetime) -> float:
    return to_microseconds(value) if isinstance(value, datetime) else float(value)


class LinearConstants(NamedTuple):
    """The constants of a linear term, as a table's array represents them: dates are in microseconds."""

    low: float
    high: float
    fill_value: float
    origin: float
    divisor: float


@dataclass(frozen=True, slots=True)
class LinearTerm:
    """`coefficients * (clip(value, low, high) - origin)`, for a number or a date.

    On a date column, the four constants are datetimes and the difference is measured in `unit`.
    """

    column: str
    coefficients: tuple[float, ...]
    low: float | datetime
    high: float | datetime
    fill_value: float | datetime  # Replaces a missing value. It is between `low` and `high`.
    origin: float | datetime = 0.0
    unit: str | None = None  # For a date, a key of MICROSECONDS_PER_UNIT.
    saved_bits: float = 0.0  # The description length that the term saves, net of its cost.
    mean_factor: float | None = None  # Over the node's training rows.

    @property
    def constants(self) -> LinearConstants:
        low, high, fill_value, origin = map(_to_float, (self.low, self.high, self.fill_value, self.origin))
        divisor = 1.0 if self.unit is None else MICROSECONDS_PER_UNIT[self.unit]
        return LinearConstants(low, high, fill_value, origin, divisor)

    def evaluate_value(self, value: Any) -> float:
        """Return the factor of the coefficients, for a float, a naive datetime or None."""
        low, high, fill_value, origin, divisor = self.constants
        clipped = fill_value if value is None else min(max(_to_float(value), low), high)
        return (clipped - origin) / divisor

    def list_breakpoints(self, column: Column) -> list[float]:
        """Return the values between which the factor is linear, as a table's array represents them."""
        return [_to_float(self.low), _to_float(self.high)]


@dataclass(frozen=True, slots=True)
class StepTerm:
    """`coefficients` for the rows that match `condition`, and 0 for the others."""

    condition: Condition
    coefficients: tuple[float, ...]
    saved_bits: float = 0.0
    mean_factor: float | None = None

    @property
    def column(self) -> str:
        return self.condition.column

    def evaluate_value(self, value: Any) -> float:
        """Return the factor of the coefficients, for a value of the type that conditions take."""
        return float(self.condition.contains(value))

    def list_breakpoints(self, column: Column) -> list[float]:
        return self.condition.to_domain(column).list_breakpoints()


Term = LinearTerm | StepTerm


def compute_factors(term: Term, column: Column, array: np.ndarray) -> np.ndarray:
    """Return `term.evaluate_value` of each element of a table's array."""
    if isinstance(term, StepTerm):
        return term.condition.evaluate_array(column, array).astype(np.float64)
    low, high, fill_value, origin, divisor = term.constants
    return (
        np.where(np.isnan(array), fill_value, array.astype(np.float64).clip(low, high)) - origin
    ) / divisor


def get_mean_factor(term: Term) -> float:
    """Return the recorded mean, or without one the factor of a missing value."""
    return term.evaluate_value(None) if term.mean_factor is None else term.mean_factor


class NodeModel(NamedTuple):
    """What a node of a model tree adds to the scores of every row that reaches it."""

    intercepts: tuple[float, ...]
    terms: tuple[Term, ...] = ()
    # In regression, the 90% prediction interval of a row that terminates here, relative to its prediction.
    residual_interval: tuple[float, float] = (0.0, 0.0)
