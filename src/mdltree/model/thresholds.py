"""Thresholds: choosing a readable one between two training values, and comparing one with an array."""

import sys
from datetime import datetime
from functools import lru_cache
from math import floor, inf, isfinite, log10

import numpy as np

from mdltree.data.schema import ColumnType, from_microseconds, to_microseconds

# A day, an hour, a minute, a second, a millisecond and a microsecond.
_TIME_UNITS_IN_MICROSECONDS = (86_400_000_000, 3_600_000_000, 60_000_000, 1_000_000, 1_000, 1)
_CLOCK_UNITS_IN_SECONDS = (86_400, 3_600, 60, 1)


def convert_threshold_to_float(threshold: float | datetime) -> np.float64:
    """Return `threshold` as a table's array represents it.

    NumPy would round a Python float to float32 before comparing it with a float32 array.
    """
    return np.float64(to_microseconds(threshold) if isinstance(threshold, datetime) else threshold)


def choose_threshold(
    column_type: ColumnType, low: float, high: float, is_clock: bool = False
) -> float | datetime:
    """Return a short decimal or a round time near the midpoint, with `low <= threshold < high`.

    For dates, `low` and `high` are in microseconds. With `is_clock`, they are in seconds.
    """
    if column_type is ColumnType.DATE:
        return _choose_round_time(int(low), int(high))
    if is_clock and isfinite(high - low):
        midpoint = low / 2 + high / 2
        for unit in _CLOCK_UNITS_IN_SECONDS:
            if low <= (rounded := midpoint // unit * unit) < high:
                return rounded + 0.0
    return _choose_short_decimal(low, high)


@lru_cache(4096)
def _choose_short_decimal(low: float, high: float) -> float:
    if high == inf:
        return low if low > -inf else 0.0
    if low == -inf:
        low = max(high - 2 * max(1.0, abs(high)), -sys.float_info.max)
        if low == high:
            return -inf
    # Dividing first avoids overflow.
    midpoint, tolerance = low / 2 + high / 2, high / 5 - low / 5
    if tolerance > 0:
        min_decimals = -floor(log10(tolerance)) - 2
        for decimals in range(max(min_decimals, -307), min_decimals + 3):
            try:
                rounded = round(midpoint, decimals)
            except OverflowError:
                continue
            if abs(rounded - midpoint) <= tolerance and low <= rounded < high:
                return rounded + 0.0  # Converts -0.0 to 0.0.
    return midpoint if low <= midpoint < high else low


def _choose_round_time(low: int, high: int) -> datetime:
    midpoint = (low + high) // 2
    # Use the largest unit that fits: consecutive days are split at the earlier date, not at noon.
    unit = next(unit for unit in _TIME_UNITS_IN_MICROSECONDS if midpoint // unit * unit >= low)
    return from_microseconds(midpoint // unit * unit)
