"""Recognize target values that probably stand for a missing value, such as -999 or 1e12."""

import os
import re
import warnings
from pathlib import Path

import numpy as np

from mdltree.errors import SentinelWarning

_PACKAGE_DIRECTORY = f"{Path(__file__).parents[3]}{os.sep}"
_INTEGER_LIMITS = {2.0**bits - offset for bits in (15, 16, 31, 32) for offset in (0, 1)}
_NINES = re.compile(r"9{3,}8?(\.9+)?")
# A round or huge number is plausible unless it is this many outlier thresholds from the median.
EXTREME_THRESHOLDS = 100.0
MIN_ROUND_MAGNITUDE, MIN_HUGE_MAGNITUDE = 1e6, 1e15


def find_sentinels(values: np.ndarray, median: float, outlier_threshold: float) -> list[float]:
    """Return the sentinels among `values`, which are a column's smallest and largest distinct values."""
    sentinels = []
    is_only_negative = len(values) > 1 and (values < 0).sum() == 1
    for value in values.tolist():
        magnitude, distance = abs(value), abs(value - median) / outlier_threshold
        is_conventional = magnitude in _INTEGER_LIMITS or _NINES.fullmatch(_format_number(magnitude))
        is_round = magnitude >= MIN_ROUND_MAGNITUDE and magnitude == float(f"{magnitude:.0e}")
        if (is_conventional and (distance > 1 or (value < 0 and is_only_negative))) or (
            distance > EXTREME_THRESHOLDS and (is_round or magnitude >= MIN_HUGE_MAGNITUDE)
        ):
            sentinels.append(value)
    return sentinels


def warn_of_sentinels(target_name: str, sentinels: list[float]) -> None:
    for text in map(_format_number, sentinels):
        message = (
            f"The target {target_name!r} contains {text}, which looks like a sentinel for a missing value, "
            f"and counts in the leaf means. To exclude its rows, pass --blank={text} on the command line, "
            "or replace it with NaN."
        )
        warnings.warn(message, SentinelWarning, skip_file_prefixes=(_PACKAGE_DIRECTORY,))


def _format_number(value: float) -> str:
    """Return a short text that parses to exactly `value`."""
    short = f"{value:g}".replace("e+0", "e").replace("e+", "e")
    return short if float(short) == value else repr(value).removesuffix(".0")
