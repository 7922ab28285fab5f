"""Outcomes: what a node predicts for one target, and the training statistics behind the prediction.

A new target type needs one more class with the methods of these two, and an entry in `Outcome` and in
`get_outcome_type`. Outcomes are named tuples, because a fit constructs thousands of them. They do not
store their target column, so most methods take it as an argument.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from mdltree.data.schema import Category, Column, ColumnType
from mdltree.errors import MDLTreeError
from mdltree.model.event_outcomes import RateOutcome, SurvivalOutcome
from mdltree.model.formatting import (
    format_count,
    format_estimate,
    format_name,
    format_percent,
    format_quantity,
)
from mdltree.model.intervals import Interval, compute_rate_interval
from mdltree.model.json_values import (
    Json,
    JsonNumber,
    JsonScalar,
    Record,
    convert_json,
    decode_category_index,
    decode_number,
    encode_scalar,
)
from mdltree.model.outputs import LEAF as LEAF
from mdltree.model.outputs import PREDICTION as PREDICTION
from mdltree.model.outputs import OutcomeSummary as OutcomeSummary
from mdltree.model.outputs import RowPredictor, build_constant_predictor

_MAX_LISTED_CLASSES = 3


class Divergence(NamedTuple):
    """How an outcome differs from a reference outcome."""

    nats_per_row: float
    text: str


class _ClassRecord(Record):
    decision: JsonScalar
    counts: tuple[float, ...]
    probabilities: tuple[float, ...]
    design_effect: float = 1.0


class ClassOutcome(NamedTuple):
    """The distribution of a categorical target, in the order of its `levels`."""

    counts: tuple[float, ...]
    probabilities: tuple[float, ...]
    decision: int  # The index of the predicted class.
    design_effect: float = 1.0  # The rows of `counts` per independent observation.

    @property
    def error_name(self) -> str:
        return "error"

    @property
    def interval_name(self) -> str:
        return "Training rate, 95% confidence interval"

    def get_prediction(self, target: Column) -> Category:
        return target.levels[self.decision]

    def replace_prediction(self, target: Column, prediction: Category) -> Self:
        return self._replace(decision=target.category_indices[prediction])

    def get_score(self) -> float:
        """Return the number that a monotonic constraint orders: the probability of the second class."""
        return self.probabilities[-1]

    def get_score_weight(self, n_rows: float) -> float:
        return n_rows

    def replace_score(self, score: float) -> Self:
        return self._replace(probabilities=(1 - score, score), decision=int(score > 0.5))

    @staticmethod
    def build_row_predictor(outcomes: Sequence[Any], target: Column) -> RowPredictor:
        """Return the function that computes the prediction and the probability of each class."""
        predictions = np.array([outcome.get_prediction(target) for outcome in outcomes], object)
        probabilities = np.array([outcome.probabilities for outcome in outcomes])
        names = get_probability_names(target.levels)
        return build_constant_predictor(
            {PREDICTION: predictions, **dict(zip(names, probabilities.T, strict=True))}
        )

    def compute_interval(self) -> Interval:
        """Return the 95% confidence interval of the rate of the predicted class."""
        return compute_rate_interval(self.counts[self.decision], sum(self.counts), self.design_effect)

    def compute_statistics(self, n_rows: float, target: Column, class_index: int) -> dict[str, Any]:
        """Return the fields of a rule that `n_rows` training rows match: all of the node's rows, or 0."""
        count = self.counts[class_index] if n_rows else 0
        low, high = compute_rate_interval(count, n_rows, self.design_effect)
        return {
            "rate_class": target.levels[class_index],
            "rate": count / n_rows if n_rows else None,
            "low": low,
            "high": high,
            "confidence": self.counts[self.decision] / n_rows if n_rows else None,
        }

    def compute_training_loss(self, n_rows: float) -> float:
        """Return the number of misclassified training rows."""
        return sum(self.counts) - self.counts[self.decision]

    @staticmethod
    def convert_loss_to_error(mean_loss: float) -> float:
        """Return the error rate."""
        return mean_loss

    def compute_total_impurity(self, n_rows: float) -> float:
        """Return the entropy in bits, summed over the training rows."""
        return sum(count * math.log2(n_rows / count) for count in self.counts if count)

    def compute_label_variance(self) -> float:
        """Return the Gini impurity. One pseudo-row, spread over the classes, keeps it above 0."""
        counts = np.array(self.counts) + 1 / len(self.counts)
        return float(1 - np.square(counts / counts.sum()).sum())

    def format_prediction(self, target: Column) -> str:
        return format_name(self.get_prediction(target))

    def format_distribution(self, target: Column) -> str:
        """Format the count and rate of each class, most frequent first."""
        listed = self._select_listed_classes()
        entries = [(format_name(target.levels[index]), self.counts[index]) for index in listed]
        other_counts = [count for index, count in enumerate(self.counts) if count and index not in listed]
        if other_counts:
            entries.append((format_quantity(len(other_counts), "other"), sum(other_counts)))
        total = sum(self.counts)
        return ", ".join(
            f"{name}: {format_count(count)} ({format_percent(count / total)})" for name, count in entries
        )

    def _select_listed_classes(self) -> list[int]:
        """Select all of a few classes, so that a rare one shows; else the most frequent and the predicted."""
        observed = [index for index, count in enumerate(self.counts) if count]
        observed.sort(key=lambda index: -self.counts[index])
        if len(observed) <= _MAX_LISTED_CLASSES + 1:
            return observed
        return [
            index
            for rank, index in enumerate(observed)
            if rank < _MAX_LISTED_CLASSES or index == self.decision
        ]

    def build_summary(self, target: Column, class_index: int | None = None) -> OutcomeSummary:
        """Summarize the rate of class `class_index`, by default the predicted one. Needs a row."""
        if class_index is None:
            class_index = self.decision
        count, total = self.counts[class_index], sum(self.counts)
        rate, interval = count / total, compute_rate_interval(count, total, self.design_effect)
        text = f"{format_name(target.levels[class_index])}: {format_percent(rate)}"
        return OutcomeSummary(rate, *interval, text, " to ".join(map(format_percent, interval)))

    def compute_divergence(self, reference: Any, target: Column) -> Divergence | None:
        """Return the Kullback-Leibler divergence, described by the class with the largest term.

        It is None if the node has only missing values of `target`.
        """
        total, reference_total = sum(self.counts), sum(reference.counts)
        terms = {
            index: count / total * math.log(count / total * reference_total / reference_count)
            for index, (count, reference_count) in enumerate(zip(self.counts, reference.counts, strict=False))
            if count and reference_count
        }
        if not terms:
            return None
        index = max(terms, key=terms.__getitem__)
        rate = format_percent(self.counts[index] / total)
        reference_rate = format_percent(reference.counts[index] / reference_total)
        text = f"{format_name(target.name)} is {format_name(target.levels[index])}"
        return Divergence(sum(terms.values()), f"{text} ({rate} vs {reference_rate})")

    def validate(self, target: Column) -> None:
        n_classes = len(target.levels)
        if not len(self.counts) == len(self.probabilities) == n_classes:
            raise MDLTreeError(f"counts and probabilities need one entry for each class of {target.name!r}.")
        if not are_finite_and_nonnegative(self.counts):
            raise MDLTreeError("counts must be finite and non-negative.")
        if not are_finite_and_nonnegative(self.probabilities) or abs(sum(self.probabilities) - 1) >= 1e-6:
            raise MDLTreeError("probabilities must be non-negative and sum to 1.")
        if not 1 <= self.design_effect < math.inf:
            raise MDLTreeError(f"design_effect must be finite and at least 1; got {self.design_effect}.")
        if not 0 <= self.decision < n_classes:
            raise MDLTreeError(f"decision must be the index of a class; got {self.decision}.")

    def encode(self, target: Column) -> Json:
        return {
            "decision": encode_scalar(self.get_prediction(target)),
            "counts": list(self.counts),
            "probabilities": list(self.probabilities),
        } | ({} if self.design_effect == 1 else {"design_effect": self.design_effect})

    @classmethod
    def decode(cls, data: Any, target: Column) -> Self:
        record = convert_json(data, _ClassRecord)
        decision = decode_category_index(record.decision, target)
        return cls(record.counts, record.probabilities, decision, record.design_effect)


class _NumericRecord(Record):
    value: JsonNumber
    low: JsonNumber
    high: JsonNumber
    deviation: JsonNumber


class NumericOutcome(NamedTuple):
    """The estimate of a number or date target, with its 90% prediction interval from `low` to `high`."""

    value: float
    low: float
    high: float
    deviation: float  # The root mean square distance of the node's training rows from `value`.

    @property
    def error_name(self) -> str:
        return "RMSE"

    @property
    def interval_name(self) -> str:
        return "90% prediction interval"

    @property
    def counts(self) -> tuple[float, ...]:
        return ()

    @property
    def probabilities(self) -> tuple[float, ...]:
        return ()

    def get_prediction(self, target: Column) -> Category:
        return self.value

    def replace_prediction(self, target: Column, prediction: Category) -> Self:
        return self._replace(value=float(prediction))

    def get_score(self) -> float:
        return self.value

    def get_score_weight(self, n_rows: float) -> float:
        return n_rows

    def replace_score(self, score: float) -> Self:
        deviation = math.hypot(self.deviation, score - self.value)
        return self._replace(
            value=score, low=min(self.low, score), high=max(self.high, score), deviation=deviation
        )

    @staticmethod
    def build_row_predictor(outcomes: Sequence[Any], target: Column) -> RowPredictor:
        """Return the function that computes the prediction and its interval."""
        values, lows, highs = np.array([(outcome.value, outcome.low, outcome.high) for outcome in outcomes]).T
        return build_constant_predictor({PREDICTION: values, "low": lows, "high": highs})

    def compute_interval(self) -> Interval:
        """Return the 90% prediction interval."""
        return Interval(self.low, self.high)

    def compute_statistics(self, n_rows: float, target: Column, class_index: int) -> dict[str, Any]:
        return {"low": self.low, "high": self.high}

    def compute_training_loss(self, n_rows: float) -> float:
        """Return the sum of squared errors of the training rows."""
        return n_rows * self.deviation * self.deviation

    @staticmethod
    def convert_loss_to_error(mean_loss: float) -> float:
        """Return the RMSE."""
        return math.sqrt(mean_loss)

    def compute_total_impurity(self, n_rows: float) -> float:
        return self.compute_training_loss(n_rows)

    def compute_label_variance(self) -> float:
        return self.deviation**2

    def format_prediction(self, target: Column) -> str:
        return format_estimate(target, self.value, self.deviation)

    def format_interval(self, target: Column) -> str:
        return " to ".join(format_estimate(target, bound, self.deviation) for bound in (self.low, self.high))

    def format_distribution(self, target: Column) -> str:
        return f"{self.interval_name} {self.format_interval(target)}"

    def build_summary(self, target: Column, class_index: int | None = None) -> OutcomeSummary:
        return OutcomeSummary(
            self.value, self.low, self.high, self.format_prediction(target), self.format_interval(target)
        )

    def compute_divergence(self, reference: Any, target: Column) -> Divergence | None:
        """Return the divergence of two normal distributions with the deviation of `reference`.

        It is None if that deviation is 0, or a mean is not finite.
        """
        if not reference.deviation > 0:
            return None
        z_score = (self.value - reference.value) / reference.deviation
        if not math.isfinite(z_score):
            return None
        if target.kind is ColumnType.DATE:
            direction = "late" if z_score > 0 else "early"
        else:
            direction = "high" if z_score > 0 else "low"
        values = " vs ".join(
            format_estimate(target, value, reference.deviation) for value in (self.value, reference.value)
        )
        return Divergence(z_score * z_score / 2, f"{direction} {format_name(target.name)} ({values})")

    def validate(self, target: Column) -> None:
        if any(map(math.isnan, self)):
            raise MDLTreeError(f"The outcome of {target.name!r} contains NaN.")

    def encode(self, target: Column) -> Json:
        return {
            "value": encode_scalar(self.value),
            "low": encode_scalar(self.low),
            "high": encode_scalar(self.high),
            "deviation": encode_scalar(self.deviation),
        }

    @classmethod
    def decode(cls, data: Any, target: Column) -> Self:
        record = convert_json(data, _NumericRecord)
        return cls(*map(decode_number, (record.value, record.low, record.high, record.deviation)))


Outcome = ClassOutcome | NumericOutcome | RateOutcome
_OUTCOME_TYPES: dict[str, type[Outcome]] = {"poisson": RateOutcome, "survival": SurvivalOutcome}


def get_outcome_type(task: str, target: Column) -> type[Outcome]:
    return _OUTCOME_TYPES.get(task, ClassOutcome if target.is_categorical else NumericOutcome)


def get_probability_names(classes: Sequence[Category]) -> list[str]:
    """Return the names of the output columns of the class probabilities."""
    return [f"probability_{label}" for label in classes]


def are_finite_and_nonnegative(numbers: Iterable[float]) -> bool:
    return all(0 <= number < math.inf for number in numbers)
