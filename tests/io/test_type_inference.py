import math
import random
from datetime import datetime, timedelta

import pytest

from mdltree.data.schema import Column, ColumnType
from mdltree.errors import DataError
from mdltree.io import ReadOptions, read_file
from tests.io.samples import read_values

DISTINCT_NUMBERS = [str(100 + 7 * step) for step in range(30)]


@pytest.mark.parametrize(
    ("texts", "numbers"),
    [
        (["1,234.5", "12", "1,234,567"], [1234.5, 12, 1234567]),
        (["1.234,5", "1.234", "0,5"], [1234.5, 1234, 0.5]),
        (["1 234,5", "1\u202f234", "1\xa0000"], [1234.5, 1234, 1000]),
        (["1'234.5", "12,34,567"], [1234.5, 1234567]),
        (["$1,234", "-$5", "$-6", "($7)", "$ (8)"], [1234, -5, -6, -7, -8]),
        (["12,50 €", "3 €"], [12.5, 3]),
        (["EUR 5.5", "6 EUR"], [5.5, 6]),
        (["12.5%", "3 %", "0"], [12.5, 3, 0]),
        (["\u22123", "+4", "5.5-", "\uff11\uff12"], [-3, 4, -5.5, 12]),
        (["1e3", "1.234E-2", ".5", "5."], [1000, 0.01234, 0.5, 5]),
        (["1,5E3", "0,123"], [1500, 0.123]),
        (["inf", "-Infinity", "1e308", "1e-310"], [math.inf, -math.inf, 1e308, 1e-310]),
        (["1.234", "2.500"], [1.234, 2.5]),
        (["007.5", "08"], [7.5, 8]),
        (["1", "NA", "None", "-", "?", "#DIV/0!", "null", " "], [1, *[None] * 7]),
        (["20240131", "20241399"], [20240131, 20241399]),
    ],
)
def test_common_number_formats_are_parsed(read_column, texts, numbers):
    assert read_column(texts) == numbers


@pytest.mark.parametrize(("separator", "text"), [(",", "1,234"), (";", "1,234"), (";", "1.234")])
def test_ambiguous_separator_requires_the_decimal_option(read_column, separator, text):
    with pytest.raises(DataError, match=r"'x'.*--decimal"):
        read_column([text, "5"], separator)
    as_decimal, as_thousands = ("comma", "point") if "," in text else ("point", "comma")
    assert read_column([text, "5"], separator, decimal=as_decimal) == [1.234, 5]
    assert read_column([text, "5"], separator, decimal={"X": as_thousands}) == [1234, 5]


def test_many_integers_imply_a_thousands_separator(read_column):
    numbers = list(range(700, 3000, 50))
    assert read_column([f"{number:,}" for number in numbers]) == numbers
    assert read_column([f"{number:,}".replace(",", ".") for number in numbers], ";") == numbers
    with pytest.raises(DataError, match="--decimal"):
        read_column([f"{number:,}" for number in numbers], ";")


def test_month_names_are_parsed_in_four_languages(read_column):
    texts = ["1. März 2024", "1 MARS 2024", "1 de marzo de 2024", "1st Mar. 2024"]
    assert read_column(texts) == [datetime(2024, 3, 1)] * 4
    assert read_column(["1 juil. 2024", "1 juin 2024"]) == [datetime(2024, 7, 1), datetime(2024, 6, 1)]


def test_other_columns_resolve_decimal_separator_and_date_order(write_file):
    values = read_values(write_file("a;b;c;d\n1.234;0,5;01/02/2024;31/01/2024\n"))
    assert (values["a"], values["c"]) == ([1234], [datetime(2024, 2, 1)])


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ([*DISTINCT_NUMBERS[:5], "about 5000", *DISTINCT_NUMBERS], "'about 5000' on line 7"),
        (["1", "2", "3", "l0"], "'l0' on line 5"),
        ([*DISTINCT_NUMBERS, *["pending"] * 40], "'pending' on line 32.*--blank.*first of 40"),
        (["1.5", "2.5", "3,5"], "'3,5' on line 4"),
        (["$5", "€6"], "mixes units"),
        (["50%", "0.25"], "mixes units"),
        ([str(2**60), str(2**60 + 1)], r"'x'.*2\^53"),
        (["2024-01-31", "2024-02-30", "2024-03-01", "2024-03-02"], "'2024-02-30' on line 3"),
        (["31/01/2024", "30/01/2024", "01/31/2024"], "'01/31/2024' on line 4"),
    ],
)
def test_parse_error_names_the_cell(read_column, texts, message):
    with pytest.raises(DataError, match=message):
        read_column(texts)


@pytest.mark.parametrize(
    "texts",
    [
        ["02134", "10001"],
        ["0", "1", "2", "3+"] * 5,
        ["F", "T"],
        ["EU", "AS", "NA", "SA"],
        ["Mild", "None", "Severe", "unknown"],
        ["None", "None"],
        ["+", "-"],
        ["Nan", "Bob"],
        ["2010-11", "2011-12", "2012-13"],
        ["1.2.3", "1.10.2"],
        ["#1", "#2"],
        ["1_000", "2_000"],
    ],
)
def test_codes_and_words_are_unchanged(read_column, texts):
    assert read_column(texts) == texts


def test_missing_tokens_among_categories_are_missing(read_column):
    assert read_column(["male", "NA", "N/A", "?", "NULL", "-"]) == ["male", *[None] * 5]
    assert read_column(["yes", "no", "NA"]) == ["yes", "no", None]


def test_blank_option_adds_missing_tokens(read_column):
    assert read_column(["-999", "-999.0", "4"], blank=["-999"]) == [None, None, 4]
    assert read_column(["TBD", "4"], blank="tbd") == [None, 4]
    assert read_column(["EU", "NA"], blank="NA") == ["EU", None]


def test_aliases_merge_into_the_most_frequent_text(write_file):
    batch = read_file(write_file("x,y\nYes,1\nyes,2\n YES,3\nYes,4\nNo,5\nno,6\nno,7\n"))
    column, codes = batch.table["x"]
    assert column.levels == ("Yes", "no")
    assert codes.tolist() == [0, 0, 0, 0, 1, 1, 1]
    assert dict(column.spellings) == {"yes": "Yes", " YES": "Yes", "No": "no"}
    assert "'yes' as 'Yes'" in batch.notes[0]


@pytest.mark.parametrize("codes", [["AA", "Aa", "aa", "AA"], ["M", "m", "M"], ["AaBb", "aabb", "AaBb"]])
def test_case_alone_is_ambiguous_in_short_codes(read_column, codes):
    with pytest.raises(DataError, match=r"'x'.*--case"):
        read_column(codes)
    assert read_column(codes, case="x=keep") == codes
    assert read_column(codes, case="merge") == codes[:1] * len(codes)


@pytest.mark.parametrize(
    "pattern",
    [
        "%Y-%m-%d",
        "%Y/%m/%d %H:%M",
        "%Y%m%d",
        "%d/%m/%Y",
        "%m/%d/%Y %I:%M:%S %p",
        "%d.%m.%y",
        "%m-%d-%y",
        "%d %b %Y",
        "%d-%b-%y",
        "%B %d, %Y",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%Y-%m-%dT%H:%M:%S.%fZ",
        "%Y-%m",
        "%b %Y",
        "%Y年%m月%d日",
    ],
)
def test_dates_agree_with_strptime(read_column, pattern):
    rng = random.Random(0)
    timestamps = [datetime(2019, 1, 1) + timedelta(days=rng.uniform(0, 2000)) for _ in range(80)]
    texts = [timestamp.strftime(pattern) for timestamp in timestamps]
    assert read_column(texts) == [datetime.strptime(text, pattern) for text in texts]


def test_time_zones_become_utc(read_column):
    texts = ["2024-01-31T23:30:00-01:30", "2024-02-01 03:00+02", "1 Feb 2024 1:00 AM"]
    assert read_column(texts) == [datetime(2024, 2, 1, 1)] * 3


def test_ambiguous_dates_require_the_date_format_option(read_column):
    texts = ["01/02/2024", "3/4/2024"]
    with pytest.raises(DataError, match=r"'x'.*--date-format"):
        read_column(texts)
    assert read_column(texts, date_format="day-first")[0] == datetime(2024, 2, 1)
    assert read_column(texts, date_format="x=%m/%d/%Y")[0] == datetime(2024, 1, 2)
    assert read_column(["01/01/2024", "2/2/2024"])[1] == datetime(2024, 2, 2)
    with pytest.raises(DataError, match="year-first"):
        read_column(["24/01/31", "23/02/15"])


def test_strptime_pattern_parses_any_date_format(read_column):
    assert read_column(["31012024", "01022024"], date_format="%d%m%Y")[1] == datetime(2024, 2, 1)
    assert read_column(["31012024", "15022024"], date_format="%d%m%Y")[1] == datetime(2024, 2, 15)
    assert read_column(["day 032 of 2024"], date_format="day %j of %Y") == [datetime(2024, 2, 1)]


def test_kind_option_overrides_type_inference(read_column, write_file):
    assert read_column(["007", "8"], kind="x=number") == [7, 8]
    assert read_column(["1.0", "2"], kind={" X ": "category"}) == ["1.0", "2"]
    assert read_column(["45322.5"], kind="x=date") == [datetime(2024, 1, 31, 12)]
    with pytest.raises(DataError, match="'huge' on line 3"):
        read_column(["low", "huge"], kind="x=ordered:low,high")
    with pytest.raises(DataError, match="x=ordered:high,low"):
        read_column(["low", "high"], kind="x=ordered")


def test_an_ordered_column_has_the_given_order_or_that_of_its_numbers(write_file):
    options = ReadOptions(kind=['a=ordered:<=5,"6,7",high', "b=ordered"])
    table = read_file(write_file("a,b\nHIGH,10\n<=5,9\n"), options).table
    assert [column.levels for column in table.columns] == [("<=5", "6,7", "high"), ("9", "10")]
    assert [array.tolist() for array in table.arrays] == [[2, 0], [1, 0]]


def test_oracle_times_with_periods_are_parsed(read_column):
    texts = ["19-FEB-24 01.02.03.000000 PM", "20-FEB-24 12.00.00.500000 AM"]
    assert read_column(texts) == read_column(["2024-02-19 13:02:03", "2024-02-20 00:00:00.5"])


@pytest.mark.parametrize("unit", [" kg", "kg", " km/h", "°C", " m²", " sq ft", " years"])
def test_many_numbers_with_one_unit_are_numbers(write_file, unit):
    batch = read_file(
        write_file("x\n" + "".join(f"{number}.5{unit}\n" for number in DISTINCT_NUMBERS) + "N/A\n")
    )
    assert batch.table["x"][1][:-1].tolist() == [int(number) + 0.5 for number in DISTINCT_NUMBERS]
    assert "without their unit" in batch.notes[0]
    assert read_values(write_file(f"x\n-7{unit}\n"), batch.table.columns) == {"x": [-7]}


@pytest.mark.parametrize("suffixes", [["K", "M"], ["K"], ["A"], ["th"], [" kg", " lb"]])
def test_many_numbers_with_other_suffixes_are_categories_with_a_note(write_file, suffixes):
    batch = read_file(
        write_file("x\n" + "".join(f"{n}{suffix}\n" for n in DISTINCT_NUMBERS for suffix in suffixes))
    )
    assert batch.table.columns[0].is_categorical
    assert "as categories" in batch.notes[0]


def test_few_numbers_with_a_unit_are_categories(write_file):
    batch = read_file(write_file("x\n" + "36 months\n60 months\n" * 20))
    assert (batch.table.columns[0].levels, batch.notes) == (("36 months", "60 months"), ())


@pytest.mark.parametrize("texts", [["1 kg", "2 lb"], ["1.5K", "2K"], ["1", "2", "3 kg"]])
def test_significant_suffix_is_rejected_under_a_schema(read_column, texts):
    with pytest.raises(DataError, match="not a number"):
        read_column(texts, schema=[Column("x", ColumnType.NUMBER)])
