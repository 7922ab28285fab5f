"""An anomaly, and its description in terms of the reference rows that it is compared with."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from mdltree.data.schema import Column
from mdltree.imputation.text import format_value
from mdltree.model.domains import CategoryDomain, Domain, Path
from mdltree.model.formatting import (
    align_columns,
    format_bits,
    format_categories,
    format_domain,
    format_name,
    format_quantity,
    join_items,
)

RECORD_FIELDS = ("row", "column", "value", "bits", "is_odd", "sentence")
MAX_LISTED_CATEGORIES = 12  # A longer list is abbreviated in text. `Anomaly.path` has all the categories.
ABBREVIATED_CATEGORY_COUNT = 3


class Anomaly(NamedTuple):
    """One value. Its reference rows are the other rows that satisfy `path` and have a value in `column`."""

    row: int  # From 0.
    column: Column
    value: Any
    bits: float  # The surprisal.
    is_anomalous: bool  # After correcting for the number of values in the table.
    path: Path
    reference_count: int
    typical_count: int  # The reference rows with a value from `typical_min` to `typical_max`.
    equal_count: int  # The reference rows with a value equal to `value`.
    typical_min: Any  # For a categorical column, both bounds are the most frequent category.
    typical_max: Any

    def build_record(self) -> dict[str, Any]:
        values = (
            self.row,
            self.column.name,
            self.value,
            self.bits,
            self.is_anomalous,
            self.format_sentence(),
        )
        return dict(zip(RECORD_FIELDS, values, strict=True))

    def format_sentence(self) -> str:
        """For example: "pregnant = yes, but all 1,142 other rows with sex = M have pregnant = no"."""
        observation = f"{format_name(self.column.name)} = {format_value(self.value)}"
        if not self.reference_count:
            return f"{observation}, and no other row has a value"
        conjunction = "and" if self.typical_min <= self.value <= self.typical_max else "but"
        sentence = (
            f"{observation}, {conjunction} {self._format_reference_rows()} {self._format_typical_values()}"
        )
        if self.column.missing_count:
            sentence += " (excluding missing values)"
        return sentence

    def _format_reference_rows(self) -> str:
        quantifier = "all" if self.typical_count == self.reference_count else f"{self.typical_count:,} of the"
        text = f"{quantifier} {format_quantity(self.reference_count, 'other row')}"
        if self.path:
            terms = [_format_term(domain, in_conjunction=len(self.path) > 1) for domain in self.path.values()]
            text += f" with {' and '.join(terms)}"
        return text

    def _format_typical_values(self) -> str:
        name = format_name(self.column.name)
        lower, upper = format_value(self.typical_min), format_value(self.typical_max)
        text = f"have {name} = {lower}" if lower == upper else f"have {name} from {lower} to {upper}"
        # With a third category, the reader cannot derive `equal_count` by subtraction.
        has_third_category = self.typical_count + self.equal_count < self.reference_count
        if self.column.is_categorical and has_third_category and self.value != self.typical_min:
            subject = {0: "none has", 1: "1 has"}.get(self.equal_count, f"{self.equal_count:,} have")
            text += f" and {subject} {name} = {format_value(self.value)}"
        return text


def format_anomalies(anomalies: Sequence[Anomaly], locations: Sequence[str] | None = None) -> str:
    """Return one line for each anomaly. `locations`, such as "line 12", default to row numbers from 1."""
    if not anomalies:
        return "No value is anomalous, given the number of values examined."
    locations = locations or [f"row {anomaly.row + 1:,}" for anomaly in anomalies]
    rows = [
        [location, format_bits(anomaly.bits), anomaly.format_sentence()]
        for location, anomaly in zip(locations, anomalies, strict=True)
    ]
    return "\n".join(align_columns(rows, "<><"))


def _format_term(domain: Domain, in_conjunction: bool) -> str:
    name = format_name(domain.column.name)
    if isinstance(domain, CategoryDomain):
        alternatives = format_categories(domain.column, domain.levels)
        if len(alternatives) > MAX_LISTED_CATEGORIES:
            omitted_count = len(alternatives) - ABBREVIATED_CATEGORY_COUNT
            alternatives = [*alternatives[:ABBREVIATED_CATEGORY_COUNT], f"one of {omitted_count:,} more"]
        if domain.missing:
            alternatives.append("missing")
        text = f"{name} = {join_items(alternatives)}"
        is_disjunction = len(alternatives) > 1
    else:
        text = format_domain(domain).replace(f"{name} is ", f"{name} = ", 1)
        is_disjunction = domain.missing and domain.present
    return f"({text})" if is_disjunction and in_conjunction else text
