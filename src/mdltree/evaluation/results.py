"""The result of an evaluation: one subclass for each target type, with the scores and tables that it reports.

A metric that is undefined for the evaluated rows, such as the AUC of a single class, is None.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, override

from mdltree.data.schema import Category
from mdltree.evaluation.curves import TOP_FRACTION, CalibrationBin, CurvePoint, LiftRow
from mdltree.evaluation.text import ResultTable, Score, format_evaluation, format_metric, get_error_formatter
from mdltree.model.formatting import (
    format_count,
    format_name,
    format_percent,
    format_rounded,
)
from mdltree.model.intervals import Interval

_MAX_MATRIX_CLASSES = 26  # With more classes, only the most frequent misclassifications are listed.
_MAX_LISTED_MISCLASSIFICATIONS = 20


class LeafMetrics(NamedTuple):
    """The calibration and error of the rows that end at one node of the reported tree.

    In cross-validation, the reported tree was fitted on every row. `observed` is then its training
    value, and `expected` and `error` come from out-of-fold predictions.
    """

    leaf: int
    n_rows: float
    reported_class: Category | None  # The class whose rate is compared; None in regression.
    expected: float  # The mean predicted probability or value.
    observed: float
    interval: Interval  # The 95% confidence interval of `observed`.
    error: float  # The error rate, or the RMSE.


class ClassMetrics(NamedTuple):
    level: Category
    n_rows: float
    precision: float | None
    recall: float | None
    f1: float | None
    auc: float | None  # One-vs-rest.


class SizeMetrics(NamedTuple):
    """The cross-validated error of trees of at most `n_leaves`."""

    n_leaves: int
    error: float
    interval: Interval
    is_fitted: bool  # The reported tree, with the user's own parameters.
    is_suggested: bool  # The smallest size within one standard error of the lowest error.


class SplitStability(NamedTuple):
    """The fractions of the resampled trees in which most of a node's rows meet a split like its own."""

    node: int
    condition: str
    n_resamples: int
    feature_rate: float  # Any split on the same feature.
    split_rate: float  # One that also divides the node's rows in nearly the same way.


@dataclass(frozen=True)
class Evaluation(ABC):
    """The metrics that every target type has."""

    method: str  # A sentence that describes the test set or the cross-validation.
    cross_validated: bool
    n_rows: float
    error: float  # The error rate, or the RMSE.
    interval: Interval  # The 95% confidence interval of `error`.
    baseline_error: float  # The error of the null model, a tree without splits.
    leaves: tuple[LeafMetrics, ...]
    is_resubstitution: bool = field(default=False, kw_only=True)  # The rows are the training rows.
    # By decile of the predicted value, or the probability of `pos_label` or of the most probable class.
    calibration: tuple[CalibrationBin, ...] = field(default=(), kw_only=True, repr=False)
    sizes: tuple[SizeMetrics, ...] = field(default=(), kw_only=True)
    splits: tuple[SplitStability, ...] = field(default=(), kw_only=True)

    @abstractmethod
    def format_scores(self) -> list[Score]:
        """Return the summary metrics, starting with the error."""

    @abstractmethod
    def format_tables(self) -> list[ResultTable]:
        """Return the detailed tables."""

    def __str__(self) -> str:
        tables = [*self.format_tables(), *self.format_size_tables(), *self.format_stability_tables()]
        return format_evaluation(self.method, self.format_scores(), tables)

    @property
    def error_name(self) -> str:
        """The name of `error` within a sentence."""
        return self.format_scores()[0].name.replace("Error", "error").replace("Mean", "mean")

    def format_error(self, error: float) -> str:
        return get_error_formatter(isinstance(self, ClassificationEvaluation), self.baseline_error)(error)

    def format_size_tables(self) -> list[ResultTable]:
        """Return the table of `sizes`, if there are any."""
        rows = [
            [
                str(size.n_leaves),
                self.format_error(size.error),
                " to ".join(map(self.format_error, size.interval)),
                ", ".join(["fitted"] * size.is_fitted + ["suggested"] * size.is_suggested),
            ]
            for size in self.sizes
        ]
        header = ["leaves", self.format_scores()[0].name, "95% confidence interval", ""]
        note = "Suggested is the smallest max_leaf_nodes within one standard error of the lowest error."
        return [ResultTable("Error by size", header, rows, ">>><", note)] if rows else []

    def format_stability_tables(self) -> list[ResultTable]:
        """Return the table of `splits`, if there are any."""
        if not self.splits:
            return []
        rows = [
            [str(node), text, *(f"{rate:.0%}" for rate in rates)] for node, text, _, *rates in self.splits
        ]
        note = (
            f"How often each top split recurs, at any depth, in the trees of {self.splits[0].n_resamples} "
            "bootstrap resamples.\nA similar split divides the node's rows in nearly the same way."
        )
        return [
            ResultTable("Stability", ["node", "split", "same feature", "similar split"], rows, "><>>", note)
        ]

    def _format_error_scores(
        self, error_name: str, format_error: Callable[[float], str], null_prediction: str
    ) -> list[Score]:
        low, high = map(format_error, self.interval)
        return [
            Score(error_name, format_error(self.error), f"95% confidence interval {low} to {high}"),
            Score("Null model", format_error(self.baseline_error), f"always predicts {null_prediction}"),
        ]

    def _format_leaf_table(
        self, error_name: str, format_value: Callable[[float], str], statistic: str = "mean"
    ) -> ResultTable:
        source = "training" if self.is_resubstitution else "held-out"
        expected, observed = (
            ("held-out prediction", "training") if self.cross_validated else ("prediction", source)
        )
        header = [
            "leaf",
            "rows",
            "statistic",
            expected,
            observed,
            "95% confidence interval",
            f"{source} {error_name}",
        ]
        rows = [
            [
                str(leaf.leaf),
                format_count(leaf.n_rows),
                statistic if leaf.reported_class is None else f"rate of {format_name(leaf.reported_class)}",
                format_value(leaf.expected),
                format_value(leaf.observed),
                " to ".join(map(format_value, leaf.interval)),
                format_value(leaf.error),
            ]
            for leaf in self.leaves
        ]
        if self.cross_validated:
            note = (
                "Rows are grouped by their leaf in the final tree, which was fitted on them: "
                "training is their observed value.\n"
                "The held-out columns come from the trees of the folds. "
                "A large difference marks a leaf that they did not reproduce."
            )
        elif self.is_resubstitution:
            note = ""
        else:
            note = "The prediction comes from the training rows. The other columns come from the test set."
        return ResultTable("Calibration by leaf", header, rows, ">><>>>>", note)


@dataclass(frozen=True)
class ClassificationEvaluation(Evaluation):
    baseline_class: Category  # The majority class in training, whose error is `baseline_error`.
    classes: tuple[ClassMetrics, ...]
    confusion: Mapping[tuple[Category, Category], float]  # Non-zero row counts by (actual, predicted).
    brier: float  # Summed over the classes; with two classes, of one class only, as is conventional.
    auc: float | None  # The macro average.
    cost: float | None  # The mean cost per row, if the tree has misclassification costs.
    baseline_cost: float | None
    curves: tuple[tuple[CurvePoint, ...], ...] = field(default=(), repr=False)  # By class, one-vs-rest.
    # The remaining fields require two classes.
    pos_label: Category | None = None
    sensitivity: float | None = None
    specificity: float | None = None
    ppv: float | None = None
    npv: float | None = None
    ks: float | None = None  # The Kolmogorov-Smirnov distance between the scores of the classes.
    top_lift: float | None = None  # Of the 10% of rows with the highest scores.
    lift_table: tuple[LiftRow, ...] = ()

    @property
    def gini(self) -> float | None:
        return None if self.pos_label is None or self.auc is None else 2 * self.auc - 1

    def _format_binary_scores(self) -> list[Score]:
        if self.pos_label is None:
            return []
        name = format_name(self.pos_label)
        lift = "-" if self.top_lift is None else f"{self.top_lift:.2f}"
        return [
            Score("Gini", format_metric(self.gini), "2 AUC - 1"),
            Score("KS", format_metric(self.ks), "Kolmogorov-Smirnov statistic"),
            Score("Lift", lift, f"of {name} in the top {TOP_FRACTION:.0%} of rows"),
            Score("Sensitivity", format_metric(self.sensitivity), f"recall of {name}"),
            Score("Specificity", format_metric(self.specificity), "recall of the other class"),
            Score("PPV", format_metric(self.ppv), f"precision of {name}"),
            Score("NPV", format_metric(self.npv), "precision of the other class"),
        ]

    def _format_lift_tables(self) -> list[ResultTable]:
        if self.pos_label is None or len(self.lift_table) < 2:
            return []
        rows = [
            [
                str(index if row.leaf is None else row.leaf),
                format_count(row.n_rows),
                format_percent(row.fraction, 1),
                format_percent(row.rate, 1),
                f"{row.lift:.2f}",
                format_percent(row.cumulative_capture, 1),
            ]
            for index, row in enumerate(self.lift_table, 1)
        ]
        unit = "score bin" if self.lift_table[0].leaf is None else "leaf"
        header = [
            unit,
            "rows",
            "fraction",
            f"rate of {format_name(self.pos_label)}",
            "lift",
            "cumulative capture",
        ]
        return [ResultTable(f"Lift by {unit}", header, rows, ">>>>>>", "Sorted by descending prediction.")]

    @override
    def format_scores(self) -> list[Score]:
        scores = [
            *self._format_error_scores(
                "Error", get_error_formatter(True, self.baseline_error), format_name(self.baseline_class)
            ),
            Score("Brier score", format_metric(self.brier), "0 is perfect"),
            Score("AUC", format_metric(self.auc), "1 is perfect, 0.5 is chance"),
            *self._format_binary_scores(),
        ]
        if self.cost is not None and self.baseline_cost is not None:
            remark = f"{format_rounded(self.baseline_cost)} for the best constant prediction"
            scores.append(Score("Cost per row", format_rounded(self.cost), remark))
        return scores

    @override
    def format_tables(self) -> list[ResultTable]:
        fits_matrix = len(self.classes) <= _MAX_MATRIX_CLASSES
        return [
            self._format_confusion_matrix() if fits_matrix else self._format_misclassifications(),
            self._format_class_table(),
            *self._format_lift_tables(),
            self._format_leaf_table("error", format_percent),
        ]

    def _format_confusion_matrix(self) -> ResultTable:
        classes = [metrics.level for metrics in self.classes]
        rows, cell_fractions = [], []
        for actual in self.classes:
            counts = [self.confusion.get((actual.level, predicted), 0) for predicted in classes]
            rows.append([format_name(actual.level), *map(format_count, counts)])
            cell_fractions.append([0.0, *(count / (actual.n_rows or 1) for count in counts)])
        header = ["actual \\ predicted", *map(format_name, classes)]
        alignment = "<" + ">" * len(classes)
        return ResultTable("Confusion matrix", header, rows, alignment, cell_fractions=cell_fractions)

    def _format_misclassifications(self) -> ResultTable:
        pairs = [(actual, predicted) for actual, predicted in self.confusion if actual != predicted]
        pairs.sort(key=lambda pair: -self.confusion[pair])
        rows = [
            [*map(format_name, pair), format_count(self.confusion[pair])]
            for pair in pairs[:_MAX_LISTED_MISCLASSIFICATIONS]
        ]
        return ResultTable("Most frequent misclassifications", ["actual", "predicted", "rows"], rows, "<<>")

    def _format_class_table(self) -> ResultTable:
        header = ["class", "rows", "precision", "recall", "F1", "AUC"]
        rows = [
            [format_name(level), format_count(n_rows), *map(format_metric, values)]
            for level, n_rows, *values in self.classes
        ]
        note = "Precision is the positive predictive value (PPV), and recall is the sensitivity."
        return ResultTable("Metrics by class", header, rows, "<>>>>>", note)


@dataclass(frozen=True)
class RegressionEvaluation(Evaluation):
    mae: float
    r2: float | None

    @override
    def format_scores(self) -> list[Score]:
        format_error = get_error_formatter(False, self.baseline_error)
        return [
            *self._format_error_scores("RMSE", format_error, "the training mean"),
            Score("MAE", format_error(self.mae), "mean absolute error"),
            Score("R²", format_metric(self.r2), "1 is perfect, 0 is predicting the mean"),
        ]

    @override
    def format_tables(self) -> list[ResultTable]:
        return [self._format_leaf_table("RMSE", format_rounded)]
