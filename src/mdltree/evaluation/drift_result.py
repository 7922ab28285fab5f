"""The result of `compute_drift`: its figures, its alerts and their formatting."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, override

from mdltree.data.schema import Category
from mdltree.evaluation.backtest import Backtest
from mdltree.evaluation.psi import LARGE_PSI, MODERATE_PSI, Bin, Shift
from mdltree.evaluation.summary import Page, PairedBars, Summary
from mdltree.evaluation.text import ResultTable, Score, format_metric
from mdltree.model.formatting import (
    escape_text,
    format_count,
    format_name,
    format_percent,
    format_quantity,
    format_rounded,
    join_items,
)
from mdltree.model.node_text import format_target
from mdltree.model.tree import Tree

_MAX_CHARTS = 12
_MAX_CHARTED_LEAVES = 15


class LeafDrift(NamedTuple):
    leaf: int
    rule: str
    expected: float  # The fraction of the baseline's rows.
    observed: float
    psi: float


class ColumnDrift(NamedTuple):
    is_used: bool  # Whether the predictions depend on the column.
    shift: Shift | None  # None if the baseline has no histogram of the column.
    coverage_psi: float  # Over three bins: unseen categories, missing values and the rest.
    coverage_noise: float
    baseline_missing_rate: float
    missing_rate: float
    baseline_unseen_rate: float | None  # None if training pooled rare categories at an unknown rate.
    unseen_rate: float
    unseen_categories: tuple[Category, ...]  # The most frequent.
    unit_warning: str | None  # Set if the values appear to be in another unit.

    @property
    def psi(self) -> float | None:
        return self.shift.psi if self.shift else None


class Indicator(NamedTuple):
    """One PSI that bears on the predictions."""

    name: str
    psi: float
    noise: float

    @property
    def level(self) -> str:
        if self.psi < MODERATE_PSI:
            return "stable"
        if self.psi <= self.noise:
            return "within sampling noise"
        return "large shift" if self.psi >= LARGE_PSI else "moderate shift"


@dataclass(frozen=True)
class Drift(Summary):
    tree: Tree = field(repr=False)
    has_reference: bool
    n_rows: float
    baseline_rows: float
    leaves: tuple[LeafDrift, ...]
    leaf_psi: float
    leaf_noise: float
    predictions: Shift | None  # Of a model tree, whose predictions vary within a leaf.
    columns: Mapping[str, ColumnDrift]
    backtest: Backtest | None  # None without labels.

    @property
    def psi(self) -> float:
        """The PSI over the leaves. A model tree's leaves omit its terms, so it has the largest indicator."""
        return self.indicators[0].psi if self.tree.is_model_tree else self.leaf_psi

    @property
    def indicators(self) -> list[Indicator]:
        """The PSI of the leaves, of the predictions and of each column that the tree uses, largest first."""
        items = [Indicator("the leaves", self.leaf_psi, self.leaf_noise)]
        if self.predictions:
            items.append(Indicator("the predictions", self.predictions.psi, self.predictions.noise))
        items += [_get_indicator(name, column) for name, column in self.columns.items() if column.is_used]
        return sorted(items, key=lambda item: -item.psi)

    @property
    def alerts(self) -> list[str]:
        alerts = []
        for name, column in self.columns.items():
            if column.unit_warning:
                alerts.append(escape_text(column.unit_warning))
            is_shifted = Indicator("", column.coverage_psi, column.coverage_noise).level.endswith("shift")
            before, after = column.baseline_missing_rate, column.missing_rate
            unseen_increase = column.unseen_rate - (column.baseline_unseen_rate or 0)
            if is_shifted and abs(after - before) > unseen_increase:
                alerts.append(
                    f"{format_name(name)} is missing in {format_percent(after)} of the rows, "
                    f"against {format_percent(before)}."
                )
            elif column.unseen_rate and (is_shifted or column.baseline_unseen_rate == 0):
                examples = join_items(list(map(format_name, column.unseen_categories)), "and")
                alerts.append(
                    f"{format_name(name)} has an unseen category in {format_percent(column.unseen_rate)} "
                    f"of the rows. Most frequent: {examples}."
                )
        if self.backtest and (
            ids := [str(leaf.leaf) for leaf in self.backtest.leaves if leaf.is_miscalibrated]
        ):
            noun = "leaf" if len(ids) == 1 else "leaves"
            alerts.append(
                f"The labels differ from the predictions beyond chance in {noun} {join_items(ids, 'and')}."
            )
        return alerts

    @override
    def collect_fields(self) -> dict[str, Any]:
        return {
            "psi": self.psi,
            "max_psi": self.indicators[0].psi,
            "alerts": self.alerts,
            **{name: value for name, value in vars(self).items() if name != "tree"},
            "columns": {name: {"psi": item.psi, **item._asdict()} for name, item in self.columns.items()},
        }

    @override
    def build_page(self) -> Page:
        baseline = "reference" if self.has_reference else "training"
        scores = [
            Score(
                "Rows",
                format_count(self.n_rows),
                f"against {format_count(self.baseline_rows)} {baseline} rows",
            )
        ]
        tables = [self._format_column_table(baseline)] if self.columns else []
        classes = self.tree.classes
        title = f"Probability of {format_name(classes[1])}" if len(classes) == 2 else "Predictions"
        shifts = [(title, self.predictions)] if self.predictions else []
        if len(self.leaves) > 1:
            level = Indicator("", self.leaf_psi, self.leaf_noise).level
            scores.append(Score("PSI of leaves", format_metric(self.leaf_psi), level))
            tables.append(self._format_leaf_table(baseline))
            largest = sorted(sorted(self.leaves, key=lambda leaf: -leaf.psi)[:_MAX_CHARTED_LEAVES])
            bins = tuple(Bin(f"leaf {leaf.leaf}", *leaf[2:]) for leaf in largest)
            title = "Leaves" if len(bins) == len(self.leaves) else "Leaves that moved most"
            shifts.append((title, Shift(self.leaf_psi, self.leaf_noise, bins)))
        if self.predictions:
            level = Indicator("", self.predictions.psi, self.predictions.noise).level
            scores.append(Score("PSI of predictions", format_metric(self.predictions.psi), level))
        if self.backtest:
            error = self._format_value(self.backtest.error)
            remark = f"on {format_quantity(self.backtest.n_rows, 'labeled row')}"
            scores.append(Score("Error" if self.tree.classes else "RMSE", error, remark))
            tables.append(self._format_backtest_table(self.backtest))
        shifts += [(format_name(name), item.shift) for name, item in self._sort_columns() if item.shift]
        charts = tuple(
            PairedBars(title, f"PSI {format_metric(shift.psi)}", [item[:3] for item in shift.bins])
            for title, shift in shifts[:_MAX_CHARTS]
        )
        title = format_target(self.tree)
        return Page(
            "Drift", title, self._format_headline(), scores, self.alerts, tables, charts, (baseline, "new")
        )

    def _format_headline(self) -> str:
        indicators = self.indicators
        sentences = []
        for level in ("large shift", "moderate shift"):
            if names := [f"{item.name} (PSI {item.psi:.3f})" for item in indicators if item.level == level]:
                sentences.append(f"{level.capitalize()} in {join_items(names, 'and')}.")
        if sentences:
            return " ".join(sentences)
        if indicators[0].psi >= MODERATE_PSI:
            return "There are too few rows to tell a shift from sampling noise."
        if self.tree.is_model_tree and not self.predictions:
            return (
                "The leaves are stable. To measure the predictions and the columns, pass a reference table."
            )
        suffix = ", but there are alerts" if self.alerts else ""
        return (
            f"No shift: the largest PSI that affects the model is {format_metric(indicators[0].psi)}{suffix}."
        )

    def _sort_columns(self) -> list[tuple[str, ColumnDrift]]:
        return sorted(
            self.columns.items(), key=lambda item: (not item[1].is_used, -_get_indicator(*item).psi)
        )

    def _format_column_table(self, baseline: str) -> ResultTable:
        rows = []
        for name, column in self._sort_columns():
            level = _get_indicator(name, column).level
            unseen_rates = (column.baseline_unseen_rate, column.unseen_rate)
            rows.append(
                [
                    format_name(name) + ("" if column.is_used else " (unused)"),
                    format_metric(column.psi),
                    *map(format_percent, (column.baseline_missing_rate, column.missing_rate)),
                    *(
                        format_percent(rate)
                        if rate is not None and self.tree.schema[name].is_categorical
                        else "-"
                        for rate in unseen_rates
                    ),
                    "" if level == "stable" else level,
                ]
            )
        header = [
            "column",
            "PSI",
            f"{baseline} missing",
            "new missing",
            f"{baseline} unseen",
            "new unseen",
            "",
        ]
        note = f"A PSI from {MODERATE_PSI} is a moderate shift, and from {LARGE_PSI} a large one."
        if not all(column.shift for column in self.columns.values()):
            note += " The PSI of each column needs a reference table."
        if pooled := [format_name(name) for name in self.columns if self.tree.schema[name].pooled_count]:
            note += f"\nIn {join_items(pooled, 'and')}, unseen includes the rare training categories."
        return ResultTable("Columns", header, rows, "<>>>>><", note)

    def _format_leaf_table(self, baseline: str) -> ResultTable:
        rows = [
            [str(leaf), format_percent(expected, 1), format_percent(observed, 1), format_metric(psi), rule]
            for leaf, rule, expected, observed, psi in sorted(self.leaves, key=lambda leaf: -leaf.psi)
            if expected or observed
        ]
        return ResultTable("Leaves", ["leaf", baseline, "new", "PSI", "rule"], rows, ">>>><")

    def _format_value(self, value: float) -> str:
        return format_percent(value, 1) if self.tree.classes else format_rounded(value)

    def _format_backtest_table(self, backtest: Backtest) -> ResultTable:
        rows = [
            [
                str(leaf.leaf),
                format_count(leaf.n_rows),
                "mean" if leaf.reported_class is None else f"rate of {format_name(leaf.reported_class)}",
                *map(self._format_value, (leaf.expected, leaf.observed)),
                " to ".join(map(self._format_value, leaf.interval)),
                self._format_value(leaf.error),
                ("above" if leaf.observed > leaf.expected else "below") + " prediction"
                if leaf.is_miscalibrated
                else "",
            ]
            for leaf in backtest.leaves
        ]
        error_name = "error" if self.tree.classes else "RMSE"
        header = [
            "leaf",
            "rows",
            "statistic",
            "prediction",
            "observed",
            "95% confidence interval",
            error_name,
            "",
        ]
        note = "A mark is a difference that is significant at 5% over all leaves, given both sample sizes."
        return ResultTable("Backtest", header, rows, ">><>>>><", note)


def _get_indicator(name: str, column: ColumnDrift) -> Indicator:
    if column.shift:
        return Indicator(format_name(name), column.shift.psi, column.shift.noise)
    return Indicator(
        f"the missing or unseen values of {format_name(name)}", column.coverage_psi, column.coverage_noise
    )
