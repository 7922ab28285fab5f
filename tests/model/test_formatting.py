import struct
from datetime import datetime
from random import Random

import pytest

from mdltree.data.schema import Column, ColumnType
from mdltree.model.conditions import Above, AtMost, IsMissing, OneOf
from mdltree.model.formatting import (
    format_condition,
    format_exact,
    format_name,
    format_percent,
    format_rounded,
)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0.00002, "0.00002"),
        (30.0, "30"),
        (20_000_000.5, "20000000.5"),
        (1e308, "1e+308"),
        (datetime(2024, 2, 29), "2024-02-29"),
        (datetime(2024, 2, 29, 8, 30), "2024-02-29 08:30:00"),
    ],
)
def test_thresholds_use_positional_notation(value, text):
    assert format_exact(value) == text


def test_exact_format_round_trips():
    rng = Random(0)
    random_floats = struct.unpack("2000d", rng.randbytes(16_000))
    for value in (*random_floats, *(rng.random() * 10 ** rng.randint(-12, 22) for _ in range(2_000))):
        assert float(format_exact(value)) == value or value != value


@pytest.mark.parametrize(
    ("rate", "text"),
    [(0, "0%"), (0.00004, "0.004%"), (0.02, "2.0%"), (0.3, "30%"), (0.99996, "99.996%"), (1, "100%")],
)
def test_only_exact_bounds_format_as_0_and_100_percent(rate, text):
    assert format_percent(rate) == text


def test_rounding_keeps_the_digits_that_resolve_the_spread():
    assert format_rounded(23.31456, spread=4) == "23.31"
    assert format_rounded(1_000_000.1234, spread=0.05) == "1,000,000.123"


@pytest.mark.parametrize(
    "category", ["", " a", "a, b", "a or b", "missing", "Unseen", "<0", "x *", "a\nb", "\x1b[2J"]
)
def test_ambiguous_category_is_quoted(category):
    text = format_name(category)
    assert text.isprintable()
    assert text[0] == text[-1] == '"'
    assert text[1:-1].encode().decode("unicode_escape") == category


def test_condition_text():
    age, size = Column("age", ColumnType.NUMBER), Column("size", ColumnType.ORDERED, ("S", "M", "L", "XL"))
    assert format_condition(IsMissing("age"), age) == "age is missing"
    assert format_condition(AtMost("age", 30.5), age) == "age <= 30.5"
    assert format_condition(Above("age", 30.5, or_missing=True), age) == "age > 30.5 or missing"
    assert format_condition(OneOf("size", {"M", "S"}), size) == "size is S or M"
    assert format_condition(OneOf("size", {"M", "XL", "L"}), size) == "size is from M to XL"
