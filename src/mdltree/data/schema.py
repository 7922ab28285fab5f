"""Column metadata (name, type and categories), size limits, and the representation of dates."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from enum import StrEnum
from functools import cached_property
from itertools import count

Category = str | bool | int | float

MAX_CLASSES = 10_000
MAX_CATEGORIES = 65_000
MAX_COLUMNS = 100_000

# The units of number columns whose values are seconds, and of date columns.
TIME_OF_DAY, DURATION = "time of day", "duration"
UTC_TIME, NAIVE_TIME = "UTC", "naive"

_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)


class ColumnType(StrEnum):
    NUMBER = "number"
    DATE = "date"
    CATEGORY = "category"
    ORDERED = "ordered"


@dataclass(frozen=True)
class Column:
    name: str
    kind: ColumnType
    # The categories, all of one Python type. Sorted, unless the column is ORDERED.
    levels: tuple[Category, ...] = ()
    # (alias, category) pairs for the other spellings in the training file, such as ("SUD", "Sud").
    spellings: tuple[tuple[str, Category], ...] = ()
    # The reason why training excluded the column, such as "identifier". Its categories are then not stored.
    left_out: str | None = None
    missing_count: int = 0
    # A suffix such as "kg", a currency, "%", or one of the constants above. None if the data states none.
    unit: str | None = None
    # With a unit of numbers: the 5th percentile and the maximum of the non-zero training magnitudes.
    scale: tuple[float, float] | None = None
    pooled_count: int = 0  # The rare categories that training pooled, and that `levels` omits.
    # 1 or -1 if the prediction, or the probability of the second class, may only rise or only fall with it.
    direction: int = 0
    # The largest magnitude that a model compares the column with. It is derived from the nodes, not saved.
    max_threshold: float = field(default=0.0, compare=False, repr=False)

    @property
    def is_clock(self) -> bool:
        """Whether the values are times of day or durations, in seconds."""
        return self.unit in (TIME_OF_DAY, DURATION)

    @property
    def is_categorical(self) -> bool:
        return self.kind is ColumnType.CATEGORY or self.kind is ColumnType.ORDERED

    @cached_property
    def category_indices(self) -> dict[Category, int]:
        """The index in `levels` of each category and each alias."""
        indices = {category: index for index, category in enumerate(self.levels)}
        return {alias: indices[category] for alias, category in self.spellings} | indices


def make_unique_names(
    names: Iterable[str],
    reserved: Iterable[str] = (),
    key: Callable[[str], str] = str,
    max_bytes: int | None = None,
) -> list[str]:
    """Append _2, _3 and so on to the `names` that collide with each other or with `reserved`.

    Names are compared by `key`, and truncated so that they fit in `max_bytes` with their suffix.
    """
    used_keys = {key(name) for name in reserved}
    unique_names = []
    for name in names:
        for number in count(1):
            suffix = f"_{number}" if number > 1 else ""
            candidate = truncate_name(name, max_bytes and max_bytes - len(suffix)) + suffix
            if key(candidate) not in used_keys:
                break
        used_keys.add(key(candidate))
        unique_names.append(candidate)
    return unique_names


def truncate_name(name: str, max_bytes: int | None) -> str:
    """Truncate `name` to `max_bytes` of UTF-8, at a character boundary."""
    return name if max_bytes is None else name.encode()[:max_bytes].decode(errors="ignore")


def to_microseconds(timestamp: date) -> float:
    """Convert a date or datetime to microseconds since 1970, in UTC if it has a time zone."""
    if not isinstance(timestamp, datetime):
        timestamp = datetime(timestamp.year, timestamp.month, timestamp.day)
    elif timestamp.tzinfo is not None:
        timestamp = timestamp.astimezone(UTC).replace(tzinfo=None)
    return float((timestamp - _EPOCH) // _MICROSECOND)


def from_microseconds(microseconds: float) -> datetime:
    return _EPOCH + int(microseconds) * _MICROSECOND
