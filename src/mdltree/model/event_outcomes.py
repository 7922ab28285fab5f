"""The outcomes of event data: a rate per unit of exposure, and a relative hazard with a survival curve."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from itertools import pairwise
from typing import Any, ClassVar, Self, override

import numpy as np

from mdltree.data.schema import Category, Column
from mdltree.errors import MDLTreeError
from mdltree.model.formatting import format_estimate, format_quantity, format_rounded
from mdltree.model.intervals import Interval, compute_count_interval
from mdltree.model.json_values import Json, Record, convert_json
from mdltree.model.outputs import PREDICTION, OutcomeSummary, RowPredictor, build_constant_predictor


class _RateRecord(Record):
    rate: float
    events: float
    exposure: float
    deviance: float
    dispersion: float


class _SurvivalRecord(_RateRecord):
    times: tuple[float, ...]
    survival: tuple[float, ...]


@dataclass(frozen=True)
class RateOutcome:
    """The number of events per unit of exposure."""

    rate: float
    events: float
    exposure: float
    deviance: float  # The Poisson deviance of the node's training rows.
    dispersion: float  # The variance of `events` divided by its mean.

    counts: ClassVar[tuple[float, ...]] = ()
    probabilities: ClassVar[tuple[float, ...]] = ()
    error_name: ClassVar[str] = "mean deviance"
    interval_name: ClassVar[str] = "95% confidence interval"
    _record_type: ClassVar[type[Record]] = _RateRecord

    def get_prediction(self, target: Column) -> Category:
        return self.rate

    def replace_prediction(self, target: Column, prediction: Category) -> Self:
        return self.replace_score(float(prediction))

    def get_score(self) -> float:
        return self.rate

    def get_score_weight(self, n_rows: float) -> float:
        return self.exposure

    def replace_score(self, score: float) -> Self:
        log_ratio = math.log(self.rate / score) if self.events and self.rate and score else 0.0
        increase = 2 * (self.events * log_ratio + self.exposure * (score - self.rate))
        return replace(self, rate=score, deviance=max(self.deviance + increase, 0.0))

    @staticmethod
    def build_row_predictor(outcomes: Sequence[Any], target: Column) -> RowPredictor:
        """Return the function that computes the rate and the other `get_outputs`."""
        outputs = [{PREDICTION: outcome.rate, **outcome.get_outputs()} for outcome in outcomes]
        return build_constant_predictor(
            {name: np.array([item[name] for item in outputs], np.float64) for name in outputs[0]}
        )

    def get_outputs(self) -> dict[str, float | None]:
        return self.compute_interval()._asdict()

    def compute_interval(self) -> Interval:
        """Return the 95% confidence interval. It includes a rate that a constraint has changed."""
        if not self.exposure:
            return Interval(0.0, math.inf)
        low, high = compute_count_interval(self.events, self.dispersion)
        return Interval(min(low / self.exposure, self.rate), max(high / self.exposure, self.rate))

    def compute_statistics(self, n_rows: float, target: Column, class_index: int) -> dict[str, Any]:
        return self.get_outputs() | {"events": self.events, "exposure": self.exposure}

    def compute_training_loss(self, n_rows: float) -> float:
        return self.deviance

    @staticmethod
    def convert_loss_to_error(mean_loss: float) -> float:
        return mean_loss

    def compute_total_impurity(self, n_rows: float) -> float:
        return self.deviance

    def compute_label_variance(self) -> float:
        return self.rate

    def format_prediction(self, target: Column) -> str:
        return format_rounded(self.rate)

    def _format_details(self, target: Column) -> tuple[str, ...]:
        return format_quantity(self.events, "event"), f"exposure {format_rounded(self.exposure)}"

    def format_distribution(self, target: Column) -> str:
        summary = self.build_summary(target)
        return f"{self.interval_name} {summary.interval_text}; {', '.join(summary.details)}"

    def build_summary(self, target: Column, class_index: int | None = None) -> OutcomeSummary:
        interval = self.compute_interval()
        texts = self.format_prediction(target), " to ".join(map(format_rounded, interval))
        return OutcomeSummary(self.rate, *interval, *texts, self._format_details(target))

    def compute_divergence(self, reference: Any, target: Column) -> None:
        """Only an unsupervised tree lists distinguishing features."""

    def validate(self, target: Column) -> None:
        for field in fields(RateOutcome):
            if not 0 <= (value := getattr(self, field.name)) < math.inf:
                raise MDLTreeError(f"{field.name} must be finite and non-negative; got {value}.")
        if not self.dispersion:
            raise MDLTreeError("dispersion must be positive.")

    def encode(self, target: Column) -> Json:
        values = {name: getattr(self, name) for name in self._record_type.__struct_fields__}
        return {name: list(value) if isinstance(value, tuple) else value for name, value in values.items()}

    @classmethod
    def decode(cls, data: Any, target: Column) -> Self:
        record = convert_json(data, cls._record_type)
        return cls(**{name: getattr(record, name) for name in record.__struct_fields__})


@dataclass(frozen=True)
class SurvivalOutcome(RateOutcome):
    """`rate` is the hazard relative to all training rows, and `exposure` the events expected at a rate of 1.

    The Kaplan-Meier curve is `survival[i]` from `times[i]` on. Its last time is the end of the follow-up.
    """

    times: tuple[float, ...]
    survival: tuple[float, ...]

    _record_type: ClassVar[type[Record]] = _SurvivalRecord

    def compute_survival(self, times: Any) -> np.ndarray:
        """Return the probability of no event up to and including each of `times`."""
        return np.r_[1.0, self.survival][np.searchsorted(self.times, times, "right")]

    @property
    def median(self) -> float | None:
        """The first time at which the survival is at most one half, or None if it stays above that."""
        steps = zip(self.times, self.survival, strict=True)
        return next((time for time, survival in steps if survival <= 0.5), None)

    @override
    def get_outputs(self) -> dict[str, float | None]:
        return super().get_outputs() | {"median_survival": self.median}

    @override
    def _format_details(self, target: Column) -> tuple[str, ...]:
        median = "not reached" if self.median is None else format_estimate(target, self.median, 0.0)
        return format_quantity(self.events, "event"), f"median survival {median}"

    @override
    def build_summary(self, target: Column, class_index: int | None = None) -> OutcomeSummary:
        curve = tuple(zip(self.times, self.survival, strict=True))
        return super().build_summary(target)._replace(curve=curve)

    @override
    def validate(self, target: Column) -> None:
        super().validate(target)
        times, survival = self.times, self.survival
        if not len(times) == len(survival) > 0:
            raise MDLTreeError("times and survival must have the same length, of at least 1.")
        if not (times[0] >= 0 and all(a < b for a, b in pairwise((*times, math.inf)))):
            raise MDLTreeError("times must be finite, non-negative and increasing.")
        if not all(a >= b for a, b in pairwise((1, *survival, 0))):
            raise MDLTreeError("survival must be between 0 and 1, and may not increase.")


def compute_kaplan_meier(event_weights: np.ndarray, total_weights: np.ndarray) -> np.ndarray:
    """Return the survival after each time, from the weights of the events and of all rows that end there."""
    at_risk = total_weights[::-1].cumsum()[::-1]
    hazards = np.divide(event_weights, at_risk, out=np.zeros(len(at_risk)), where=at_risk > 0)
    return np.cumprod(1 - hazards)
