"""Formatted scores and tables of an evaluation. The terminal and the HTML report show the same cells."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from mdltree.model.formatting import (
    align_columns,
    escape_text,
    format_percent,
    format_rounded,
)

_RARE_CLASS_ERROR = 0.01


class Score(NamedTuple):
    """One formatted summary metric."""

    name: str
    value: str
    remark: str


class ResultTable(NamedTuple):
    """A table of formatted cells."""

    title: str
    header: list[str]
    rows: list[list[str]]
    alignment: str  # "<" or ">" for each column.
    note: str = ""
    cell_fractions: Sequence[Sequence[float]] = ()  # For a heat map: each cell's fraction of its row total.


def format_evaluation(method: str, scores: Sequence[Score], tables: Sequence[ResultTable]) -> str:
    """Return the validation method, the scores and the tables as plain text."""
    blocks = [escape_text(method), "\n".join(align_columns(scores, "<><"))]
    for table in tables:
        lines = [table.title, *align_columns([table.header, *table.rows], table.alignment, indent="  ")]
        if table.note:
            lines.append(table.note)
        blocks.append("\n".join(lines))
    return "\n\n".join(blocks)


def get_error_formatter(is_classification: bool, baseline_error: float) -> Callable[[float], str]:
    """Return one formatter for all errors that are compared, with more decimals if a class is rare."""
    if not is_classification:
        return format_rounded
    decimals = 3 if 0 < baseline_error < _RARE_CLASS_ERROR else 1
    return lambda error: format_percent(error, decimals=decimals)


def format_metric(value: float | None) -> str:
    """Return `value` with three decimals, or a dash if it is undefined."""
    return "-" if value is None else f"{value:.3f}"
