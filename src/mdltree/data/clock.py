"""Times of day and durations. Both are numbers of seconds, which are read and written as clock text."""

import re
from datetime import time, timedelta
from decimal import Decimal
from math import isfinite, nan

SECONDS_PER_DAY = 86_400

_SECONDS = r"(?P<seconds>\d\d(?:[.,]\d{1,9})?)"
_FORMATS = tuple(
    re.compile(regex, re.ASCII | re.IGNORECASE)
    for regex in (
        rf"(?P<sign>-)?(?P<hours>\d{{1,9}}):(?P<minutes>\d\d)(?::{_SECONDS})?",
        rf"(?P<hours>\d\d?)(?::(?P<minutes>\d\d)(?::{_SECONDS})?)? ?(?P<meridiem>[ap])\.?m\.?",
        r"(?P<sign>-)?(?P<minutes>\d\d?):(?P<seconds>\d\d\.\d{1,9})",
        # As Python, pandas and PostgreSQL write a duration. The sign belongs to the days alone.
        rf"(?P<days>-?\d{{1,9}}) days?(?:,? \+?(?P<hours>\d\d?):(?P<minutes>\d\d):{_SECONDS})?",
        r"(?P<sign>-)?P(?:(?P<days>-?\d{1,9})D)?(?P<iso>T)(?=\d)(?:(?P<hours>\d{1,9})H)?"
        r"(?:(?P<minutes>\d{1,9})M)?(?:(?P<seconds>\d{1,12}(?:\.\d{1,9})?)S)?",
    )
)


class ClockSeconds(float):
    """A decoded value of a time or duration column: a number of seconds that prints as clock text."""

    def __str__(self) -> str:
        return format_clock(self)


def match_clock(text: str) -> dict[str, str] | None:
    """Return the fields that a text, or its digit pattern, has as a time or duration. Otherwise None."""
    for regex in _FORMATS:
        if match := regex.fullmatch(text):
            return {name: value for name, value in match.groupdict().items() if value}
    return None


def parse_clock(text: str) -> float:
    """Return the seconds of a text such as "21:11", "9:11:00 PM" or "2 days 01:30:00", or NaN."""
    if (fields := match_clock(text)) is None:
        return nan
    hours, minutes = int(fields.get("hours", 0)), int(fields.get("minutes", 0))
    seconds = Decimal(fields.get("seconds", "0").replace(",", "."))
    if "iso" not in fields and (seconds >= 60 or (minutes >= 60 and "hours" in fields)):
        return nan
    if meridiem := fields.get("meridiem"):
        if hours > 12:
            return nan
        hours = hours % 12 + (12 if meridiem in "pP" else 0)
    total = ((int(fields.get("days", 0)) * 24 + hours) * 60 + minutes) * 60 + seconds
    return float(-total if "sign" in fields else total)


def format_clock(seconds: float, with_days: bool = True) -> str:
    """Return text that `parse_clock` inverts: "08:30:00", "-00:00:01.5", "2 days" or "2 days 01:00:00"."""
    if not isfinite(seconds) or abs(seconds) >= 1e12:
        return repr(float(seconds))
    integer, _, fraction = f"{Decimal(repr(abs(float(seconds)))):.9f}".partition(".")
    days, remainder = (
        divmod(int(integer), SECONDS_PER_DAY) if with_days and seconds > 0 else (0, int(integer))
    )
    text = f"{remainder // 3600:02}:{remainder // 60 % 60:02}:{remainder % 60:02}"
    text += f".{fraction}".rstrip("0").rstrip(".")
    if days:
        return f"{days} day{'s' * (days > 1)} {text}".removesuffix(" 00:00:00")
    return "-" + text if seconds < 0 else text


def convert_time_to_seconds(value: time) -> float:
    """Return the seconds since midnight. A time with an offset is converted to UTC."""
    elapsed = timedelta(0, value.second, value.microsecond, minutes=value.minute, hours=value.hour)
    return (elapsed - (value.utcoffset() or timedelta())) % timedelta(days=1) / timedelta(seconds=1)


def convert_seconds_to_time(seconds: float) -> time:
    return time.fromisoformat(format_clock(round(seconds, 6) % SECONDS_PER_DAY))
