"""The representation of numbers, dates and categories in a model file, and the base of its records."""

import math
import reprlib
from datetime import datetime, time
from typing import Any, Literal

import msgspec

from mdltree.data.schema import Category, Column
from mdltree.errors import MDLTreeError

type Json = dict[str, Any]


class Record(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """A JSON object of a model file. The field names of a subclass are keys of the format: never rename one.

    Unknown keys are rejected, because a misspelled optional key would silently change the model.
    """


class InfinityRecord(Record):
    """JSON has no infinity, and the string "inf" could be a category."""

    number: Literal["inf", "-inf"]


JsonNumber = float | InfinityRecord
JsonScalar = str | bool | int | JsonNumber


def convert_json[T](data: Any, expected_type: type[T]) -> T:
    """Convert the output of `json.loads` to `expected_type`, or raise MDLTreeError with the JSON path."""
    try:
        return msgspec.convert(data, expected_type)
    except msgspec.ValidationError as error:
        raise MDLTreeError(f"{error}.") from None
    except (OverflowError, UnicodeError) as error:  # A huge integer, or a lone surrogate in a key.
        raise MDLTreeError(f"A key or value is invalid: {error}.") from None


def encode_scalar(value: Any) -> Any:
    if isinstance(value, datetime):
        return (value.date() if value.time() == time() else value).isoformat()
    if isinstance(value, float) and math.isinf(value):
        return {"number": str(value)}
    return value


def decode_number(value: JsonNumber) -> float:
    if isinstance(value, InfinityRecord):
        return float(value.number)
    if not math.isfinite(value):  # `json.loads` accepts NaN and Infinity.
        raise MDLTreeError(f"Expected a number, got {value}.")
    return value


def decode_scalar(value: JsonScalar) -> Category:
    return value if isinstance(value, str | int) else decode_number(value)


def decode_category_index(value: JsonScalar, column: Column) -> int:
    category = decode_scalar(value)
    if category not in column.category_indices:
        raise MDLTreeError(f"Expected a category of {column.name!r}, got {reprlib.repr(category)}.")
    return column.category_indices[category]
