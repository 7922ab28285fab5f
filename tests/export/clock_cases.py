"""Trees that split a time of day or a duration, with the values at and next to the threshold."""

from datetime import datetime, timedelta

from mdltree.data.schema import DURATION, TIME_OF_DAY, Column, ColumnType
from mdltree.model.conditions import Above, AtMost
from tests.written_trees import make_stump

CLOCK_CASES = [(TIME_OF_DAY, 61_200.0), (TIME_OF_DAY, 30_600.1), (DURATION, 3_456_000.0), (DURATION, -5400.3)]


def make_clock_case(unit, seconds):
    tree = make_stump(Column("x", ColumnType.NUMBER, unit=unit), AtMost("x", seconds), Above("x", seconds))
    values = [timedelta(seconds=seconds, microseconds=step) for step in (-(10**9), -1, 0, 1, 10**9)]
    if unit == TIME_OF_DAY:
        values = [(datetime.min + value).time() for value in values]
    return tree, [*values, None]
