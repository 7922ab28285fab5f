"""Date and time parsing. Timestamps are float microseconds since 1970-01-01 UTC."""

import re
from collections.abc import Collection, Sequence
from datetime import datetime
from functools import lru_cache

import numpy as np

from mdltree.data.clock import parse_clock
from mdltree.data.schema import NAIVE_TIME, UTC_TIME, to_microseconds
from mdltree.errors import DataError
from mdltree.io.parsers.text import EncodedText, ParseError, is_missing_token

DATE_ORDER_NAMES = {"dmy": "day-first", "mdy": "month-first", "ymd": "year-first"}
PIVOT_YEAR = 1940  # The two-digit year 40 is 1940, and 39 is 2039.

_MONTH_NAMES = """
january february march april may june july august september october november december
januar februar märz april mai juni juli august september oktober november dezember
janvier février mars avril mai juin juillet août septembre octobre novembre décembre
enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre
"""
_MONTHS = {
    name[:n_letters]: index % 12 + 1
    for index, name in enumerate(_MONTH_NAMES.split())
    for n_letters in (3, 4, len(name))
    if name[:n_letters] != "jui"
}
_NAME = rf"(?P<name>{'|'.join(_MONTHS)})\.?"
_DAY = r"(?P<d>\d\d?)(?:st|nd|rd|th|\.)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_TIME = (
    r"(?:(?:t|,? | at )(?P<hour>\d\d?)(?::|\.(?=\d\d\.\d\d))(?P<minute>\d\d)"
    r"(?:(?::|(?<=\.\d\d)\.)(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,9}))?)?"
    r" ?(?:(?P<meridiem>[ap])\.?m\.?)? ?(?P<zone_name>z|utc|gmt)?"
    r"(?:(?P<zone_sign>[-+])(?P<zone_hour>\d\d)(?::?(?P<zone_minute>\d\d))?)?)?"
)
# The fields a, b and c are the day, month and year in an order that is inferred for the whole column.
_DATE_PATTERNS = [
    r"(?P<y>\d{4})(?P<separator>[-/.]|\. )(?P<m>\d\d?)(?P=separator)(?P<d>\d\d?)\.?",
    r"(?P<y>\d{4})[年년] ?(?P<m>\d\d?)[月월] ?(?P<d>\d\d?)[日일]",
    r"(?P<a>\d\d?)(?P<separator>[-/.]|\. )(?P<b>\d\d?)(?P=separator)(?P<c>\d{4})",
    r"(?P<a>\d\d?)(?P<separator>[-/])(?P<b>\d\d?)(?P=separator)(?P<c>\d\d)",
    r"(?P<a>\d\d)\.(?P<b>\d\d)\.(?P<c>\d\d)",
    rf"{_DAY}(?:[-/ ]| of | de )?{_NAME},?(?:[-/ ]| de )?(?P<y>\d{{4}}|\d\d)",
    rf"{_NAME}[-/ ]{_DAY}(?:, ?|[-/ ])(?P<y>\d{{4}}|\d\d)",
    rf"(?P<y>\d{{4}})[-/ ]{_NAME}[-/ ]{_DAY}",
    r"(?P<y>\d{4})(?P<m>\d\d)(?P<d>\d\d)",
]
_MONTH_PATTERNS = [
    r"(?P<y>\d{4})[-/](?P<m>\d\d)",
    r"(?P<m>\d\d?)/(?P<y>\d{4})",
    rf"{_NAME}[- ](?P<y>\d{{4}})",
]
_SERIAL_PATTERN = re.compile(r"9{5}(\.9+)?")
_EPOCH_SERIAL = 25_569
_SECONDS_PER_DAY = 86_400


@lru_cache(maxsize=10_000)
def match_date_format(pattern: str) -> re.Match[str] | None:
    """Match a digit pattern against the supported date formats. The groups locate the fields."""
    if not 6 <= len(pattern) <= 60 or pattern.count("9") < 3 or re.fullmatch(r"-?[09]*\.9*|9{,7}", pattern):
        return None
    regexes = [_WEEKDAY + date + _TIME for date in _DATE_PATTERNS] + _MONTH_PATTERNS
    matches = (re.fullmatch(regex, pattern.lower(), re.ASCII) for regex in regexes)
    return next(filter(None, matches), None)


def get_field_spans(match: re.Match[str], order: str) -> dict[str, tuple[int, int]]:
    """Return the span of each date field, with the groups a, b and c assigned according to `order`."""
    spans = {group: match.span(group) for group, text in match.groupdict().items() if text}
    if "a" in spans:
        spans |= {field: spans[group] for field, group in zip(order, "abc", strict=True)}
    return spans


def get_zone_unit(match: re.Match[str] | None, date_format: str | None) -> str | None:
    """Return whether timestamps of a format are zoned or naive, or None for dates without a time."""
    groups, codes = match.groupdict() if match else {}, date_format or ""
    if groups.get("zone_name") or groups.get("zone_sign") or re.search("%:?[zZ]", codes):
        return UTC_TIME
    return NAIVE_TIME if groups.get("hour") or re.search("%-?[HI]", codes) else None


def parse_clocks(encoded: EncodedText, missing_tokens: Collection[str]) -> np.ndarray:
    """Return the seconds of each distinct text, which is a time of day or a duration."""
    seconds = np.full(len(encoded.texts), np.nan)
    invalid_indices: list[int] = []
    for pattern, indices in encoded.group_by_pattern(missing_tokens).items():
        if not is_missing_token(pattern):
            seconds[indices] = [parse_clock(encoded.normalized[index]) for index in indices]
            invalid_indices += np.array(indices)[np.isnan(seconds[indices])].tolist()
    if invalid_indices:
        reason = "is not a time or a duration. Correct it, or declare it a missing value with --blank"
        raise ParseError(invalid_indices, reason)
    return seconds


def parse_dates(encoded: EncodedText, date_format: str, missing_tokens: Collection[str]) -> np.ndarray:
    """Return the timestamp of each distinct text. `date_format` is a field order or a strptime pattern."""
    timestamps = np.full(len(encoded.texts), np.nan)
    invalid_indices: list[int] = []
    for pattern, indices in encoded.group_by_pattern(missing_tokens).items():
        if not is_missing_token(pattern):
            texts = [encoded.normalized[index] for index in indices]
            timestamps[indices] = parse_date_group(texts, pattern, date_format)
            invalid_indices += np.array(indices)[np.isnan(timestamps[indices])].tolist()
    if invalid_indices:
        raise ParseError(
            invalid_indices,
            "is not a date in the column's format. Correct it, specify its format with --date-format, or "
            "declare it a missing value with --blank",
        )
    return timestamps


def parse_date_group(texts: Sequence[str], pattern: str, date_format: str) -> np.ndarray:
    """Return the timestamps of `texts` that share the digit `pattern`, with NaN for invalid dates."""
    if "%" in date_format:
        timestamps = np.array([_parse_with_strptime(text, date_format) for text in texts])
        if not np.isnan(timestamps).all():
            return timestamps
    if match := match_date_format(pattern):
        return _parse_fields(texts, match, _get_field_order(date_format))
    if _SERIAL_PATTERN.fullmatch(pattern):  # A spreadsheet serial number, in days.
        return np.round((np.array(texts, float) - _EPOCH_SERIAL) * _SECONDS_PER_DAY) * 1e6
    return np.full(len(texts), np.nan)


def _parse_fields(texts: Sequence[str], match: re.Match[str], order: str) -> np.ndarray:
    digits = np.array(texts).view(np.int32).reshape(len(texts), -1) - ord("0")
    groups = match.groupdict()
    spans = get_field_spans(match, order)

    def read_field(field: str, default: int = 0) -> np.ndarray:
        if field not in spans:
            return np.array(default)
        start, end = spans[field]
        return digits[:, start:end] @ 10 ** np.arange(end - start, dtype=np.int64)[::-1]

    year, day = read_field("y"), read_field("d", 1)
    month = read_field("m", _MONTHS.get(groups.get("name", ""), 0))
    hour, minute, second = read_field("hour"), read_field("minute"), read_field("second")
    if spans["y"][1] - spans["y"][0] <= 2:
        year = PIVOT_YEAR + (year - PIVOT_YEAR) % 100
    is_valid = (year >= 1) & (month >= 1) & (month <= 12) & (minute < 60) & (second <= 60)
    is_valid &= hour <= (12 if "meridiem" in spans else 24)
    if "meridiem" in spans:
        hour = hour % 12 + (12 if groups["meridiem"] == "p" else 0)
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    is_valid &= days.astype("datetime64[M]") == months
    offset_minutes = read_field("zone_hour") * 60 + read_field("zone_minute")
    if groups.get("zone_sign") == "-":
        offset_minutes = -offset_minutes
    seconds = days.astype(np.int64) * _SECONDS_PER_DAY + (hour * 60 + minute - offset_minutes) * 60 + second
    microseconds = read_field("fraction") * 10**6 // 10 ** len(groups.get("fraction") or "")
    return np.where(is_valid, seconds * 10**6 + microseconds, np.nan)


def _get_field_order(date_format: str) -> str:
    if date_format in DATE_ORDER_NAMES:
        return date_format
    first_field = re.search("%-?([dmbBYy])", date_format)
    return {"d": "dmy", "y": "ymd"}.get(first_field[1].lower() if first_field else "y", "mdy")


def _parse_with_strptime(text: str, date_format: str) -> float:
    try:
        return to_microseconds(datetime.strptime(text, date_format.replace("%-", "%")))
    except ValueError, OverflowError:
        return np.nan
    except re.error:
        raise DataError(f"--date-format {date_format!r} repeats a field. Try one like %d/%m/%Y.") from None
