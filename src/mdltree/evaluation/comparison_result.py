"""The result of `compare_models`, and its formatting."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any, NamedTuple, override

import numpy as np

from mdltree.data.schema import Category
from mdltree.evaluation.summary import Page, Summary
from mdltree.evaluation.text import ResultTable, Score
from mdltree.model.formatting import (
    format_count,
    format_name,
    format_percent,
    format_quantity,
    format_rounded,
)
from mdltree.model.intervals import Interval
from mdltree.model.node_text import format_target
from mdltree.model.tree import Tree

_MAX_LISTED_TRANSITIONS = 20


class RuleChange(NamedTuple):
    status: str  # "removed", "added", "changed" (equal conditions, another prediction) or "same".
    rule: str
    old_leaf: int | None
    new_leaf: int | None
    # The prediction, or the addends of a model tree's equation. A changed rule has only those that differ.
    old_prediction: tuple[str, ...]
    new_prediction: tuple[str, ...]


class Transition(NamedTuple):
    """The changed rows of one pair of leaves. A prediction is their class, or their mean."""

    old_leaf: int
    new_leaf: int
    old_prediction: Category
    new_prediction: Category
    n_rows: float


class PairedDifference(NamedTuple):
    metric: str
    old: float
    new: float
    difference: float  # New minus old: negative if the new model is better.
    interval: Interval  # The 95% confidence interval of `difference`.

    @property
    def verdict(self) -> str:
        if self.interval.low <= 0 <= self.interval.high:
            return "no significant difference"
        return "new is better" if self.difference < 0 else "new is worse"


@dataclass(frozen=True, eq=False)
class Comparison(Summary):
    old: Tree = field(repr=False)
    new: Tree = field(repr=False)
    n_rows: float
    changed_fraction: float
    changed_rows: np.ndarray  # Row indices.
    mean_absolute_change: float | None  # None in classification.
    rules: tuple[RuleChange, ...]
    transitions: tuple[Transition, ...]  # Largest first.
    differences: tuple[PairedDifference, ...]  # Empty without labels. The error rate or RMSE is first.
    trained_on_data: tuple[str, ...]  # "old" or "new", if the rows are exactly that model's training rows.

    @property
    def error_difference(self) -> float | None:
        return self.differences[0].difference if self.differences else None

    @property
    def interval(self) -> Interval | None:
        return self.differences[0].interval if self.differences else None

    @override
    def collect_fields(self) -> dict[str, Any]:
        return {
            name: value for name, value in vars(self).items() if name not in ("old", "new", "changed_rows")
        }

    @override
    def build_page(self) -> Page:
        fraction, n_changed = format_percent(self.changed_fraction, 1), self.changed_fraction * self.n_rows
        headline = f"The prediction changes for {fraction} of {format_quantity(self.n_rows, 'row')}."
        statuses = Counter(rule.status for rule in self.rules)
        remark = ", ".join(f"{statuses[name]:,} {name}" for name in ("removed", "added", "changed", "same"))
        scores = [
            Score("Changed rows", fraction, format_quantity(n_changed, "row")),
            Score(
                "Rules",
                f"{len(self.rules) - statuses['added']:,} → {len(self.rules) - statuses['removed']:,}",
                remark,
            ),
        ]
        if self.old.is_model_tree or self.new.is_model_tree:
            scores.append(Score("Terms", f"{self.old.n_terms:,} → {self.new.n_terms:,}", "splits included"))
        if self.mean_absolute_change is not None:
            scores.append(
                Score("Mean change", format_rounded(self.mean_absolute_change), "absolute, over all rows")
            )
        for item in self.differences[:1]:
            values = " → ".join(map(_get_formatter(item), (item.old, item.new)))
            scores.append(Score(item.metric, values, item.verdict))
            headline += f" {item.metric} goes from {values.replace('→', 'to')}: {item.verdict}."
        alerts = [
            f"These are the training rows of the {name} model, so its error is optimistic. Use new rows."
            for name in self.trained_on_data
        ]
        tables = [self._format_difference_table(), self._format_transition_table(), self._format_rule_table()]
        tables = [table for table in tables if table.rows]
        return Page("Model comparison", format_target(self.new), headline, scores, alerts, tables)

    def _format_difference_table(self) -> ResultTable:
        rows = []
        for item in self.differences:
            format_value = _get_formatter(item)
            difference, low, high = (
                "+" * (x > 0) + format_value(x) for x in (item.difference, *item.interval)
            )
            rows.append(
                [
                    item.metric,
                    *map(format_value, (item.old, item.new)),
                    difference,
                    f"{low} to {high}",
                    item.verdict,
                ]
            )
        header = ["metric", "old", "new", "difference", "95% confidence interval", ""]
        return ResultTable("Paired difference", header, rows, "<>>>><")

    def _format_transition_table(self) -> ResultTable:
        format_value: Callable[[Any], str] = format_name if self.old.classes else format_rounded
        old_rules = {rule.old_leaf: rule.rule for rule in self.rules}
        new_rules = {rule.new_leaf: rule.rule for rule in self.rules}
        rows = []
        for old_leaf, new_leaf, before, after, n_rows in self.transitions[:_MAX_LISTED_TRANSITIONS]:
            rows.append(
                [format_count(n_rows), "old", format_value(before), str(old_leaf), old_rules[old_leaf]]
            )
            rows.append(["", "new", format_value(after), str(new_leaf), new_rules[new_leaf]])
        note = ""
        if omitted := self.transitions[_MAX_LISTED_TRANSITIONS:]:
            note = (
                f"Smaller segments have {format_quantity(sum(item.n_rows for item in omitted), 'more row')}."
            )
        header = ["rows", "model", "prediction" if self.old.classes else "mean prediction", "leaf", "rule"]
        return ResultTable("Changed rows by segment", header, rows, "><<><", note)

    def _format_rule_table(self) -> ResultTable:
        rows = []
        for rule in sorted(
            self.rules, key=lambda rule: ("changed", "removed", "added", "same").index(rule.status)
        ):
            if rule.status == "same":
                continue
            leaves = " → ".join(str(leaf) for leaf in (rule.old_leaf, rule.new_leaf) if leaf is not None)
            lines = list(zip_longest(rule.old_prediction, rule.new_prediction, fillvalue=""))
            rows.append([rule.status, leaves, *lines[0], rule.rule])
            rows += [["", "", *line, ""] for line in lines[1:]]
        return ResultTable("Rules that differ", ["status", "leaf", "old", "new", "rule"], rows, "<><<<")


def _get_formatter(item: PairedDifference) -> Callable[[float], str]:
    if item.metric == "Error":
        return "{:z.2%}".format
    return "{:z.4f}".format if item.metric == "Brier score" else format_rounded
