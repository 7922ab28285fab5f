"""What every outcome type produces: output columns for rows, and a summary for pictures and reports."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mdltree.data.table import Table

# The names of the output columns of every tree.
PREDICTION = "prediction"
LEAF = "leaf"

# Computes output columns from each row's index into a list of outcomes, and from the rows themselves.
type RowPredictor = Callable[[np.ndarray, Table], dict[str, np.ndarray]]


class OutcomeSummary(NamedTuple):
    """The one figure that represents an outcome in a picture or a report, with its interval."""

    value: float
    low: float
    high: float
    text: str
    interval_text: str
    details: tuple[str, ...] = ()
    curve: tuple[tuple[float, float], ...] = ()  # The steps of a survival curve, as (time, probability).


def build_constant_predictor(columns: dict[str, np.ndarray]) -> RowPredictor:
    """Return the predictor for outputs that depend only on the outcome. `columns` has a row per outcome."""
    return lambda indices, table: {name: values[indices] for name, values in columns.items()}
