"""Files that could be misread give the right table, or an error that names the cause and the flag."""

import pytest

from mdltree import read_table
from mdltree.data.schema import Column, ColumnType
from mdltree.errors import DataError, LayoutWarning
from mdltree.io import ReadOptions, read_batches, read_file
from mdltree.io.parsers.categories import CategoryMatcher
from tests.io.samples import read_values


@pytest.mark.parametrize("separator", [" ", "\t", ","])
def test_header_without_a_field_for_row_names_is_aligned_to_the_right(write_file, separator):
    lines = ['"weight" "y"', '"1" 115.0 "pear"', '"2" 97.0 "apple"', '"3" NA "pear"']
    values = read_values(write_file("\n".join(lines).replace(" ", separator), "table.txt"))
    assert values == {"column 1": [1, 2, 3], "weight": [115, 97, None], "y": ["pear", "apple", "pear"]}


def test_unquoted_decimal_commas_are_not_row_names(write_file):
    with pytest.raises(DataError, match="Line 2 has 3 fields"):
        read_values(write_file("name,weight\npear,1,5\napple,2,5\n"))


def test_space_separator_matches_any_run_of_whitespace(write_file):
    path = write_file(' 20.0   4  1800.\t"a\tb"  \n21.0 \t5 1890.\t"6"" c \n\td"\t\r\n22 6 7\t8"\n')
    assert read_values(path, header_row=0, separator="space") == {
        "x0": [20, 21, 22],
        "x1": [4, 5, 6],
        "x2": [1800, 1890, 7],
        "x3": ["a\tb", '6" c \n\td', '8"'],
    }


def test_error_names_the_comment_line_of_a_file_without_a_header(write_file):
    path = write_file("|test split\n20, a, no\n21, b, no\n22, a, yes\n")
    with pytest.raises(DataError, match="--skip-line 1"):
        read_values(path, header_row=0)
    assert read_values(path, header_row=0, skip_line=1)["x0"] == [20, 21, 22]


def test_single_quotes_require_the_quote_option(write_file):
    path = write_file("band,grade\n'20-29','1'\n'30-39','2'\n")
    with pytest.raises(DataError, match="--quote single"):
        read_values(path)
    assert read_values(path, quote="single") == {"band": ["20-29", "30-39"], "grade": [1, 2]}
    assert read_values(path, quote="double")["grade"] == ["'1'", "'2'"]
    assert read_values(write_file("a,b\n'x, it''s',1\n"), quote="single")["a"] == ["x, it's"]
    assert read_values(write_file('a\tb\n"x\t1\n"y" z\t2\n'), quote="none")["a"] == ['"x', '"y" z']
    assert read_values(write_file("a,b\n'90s,rock 'n' roll\n")) == {"a": ["'90s"], "b": ["rock 'n' roll"]}


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize("codes", [["3.1", "3.2", "3.10"], ["1E5", "2E3", "10E4"]])
def test_codes_that_are_equal_as_numbers_require_the_kind_option(read_column, request, codes, is_large):
    if is_large:
        request.getfixturevalue("force_large_csv")
    texts = [code for code in codes for _ in range(60)]
    with pytest.raises(DataError, match=f"'{codes[2]}'.*--kind 'x=category'"):
        read_column(texts)
    assert read_column(texts, kind="x=category") == texts
    assert read_column(texts, kind="x=number") == list(map(float, texts))


def test_inconsistently_formatted_amounts_are_numbers(read_column):
    assert read_column(["2.5", "2.50", "3.05"]) == [2.5, 2.5, 3.05]
    assert read_column(["2", "2.0", "2.50"]) == [2, 2, 2.5]
    assert read_column(["3.5", "3.50", "4.0"]) == [3.5, 3.5, 4]


def test_mixed_case_codes_are_not_merged(read_column):
    assert read_column(["aB3x", "Ab3X", "aB3x"]) == ["aB3x", "Ab3X", "aB3x"]
    assert read_column(["PayPal", "paypal", "PayPal"]) == ["PayPal"] * 3
    assert read_column(["iPhone12", "IPhone12", "iphone12", "iPhone12"]) == ["iPhone12"] * 4


@pytest.mark.parametrize(
    ("categories", "text", "expected"),
    [
        (("3.1", "3.2", "3.9"), "3.10", "3.10"),
        (("3.10", "3.2"), "3.1", "3.1"),
        (("aB3x", "zz9Q"), "Ab3X", "Ab3X"),
        (("aB3x", "zz9Q"), "AB3X", "aB3x"),
        (("3.1", "7"), "7.0", "7"),
        (("02134", "10001"), "2134", "02134"),
        (("1.5", "2.5"), "1.50", "1.5"),
    ],
)
def test_unseen_code_does_not_match_a_similar_known_code(categories, text, expected):
    matcher = CategoryMatcher(Column("x", ColumnType.CATEGORY, categories), None, ())
    assert matcher.match_text(text) == expected


def test_many_zero_padded_values_require_the_kind_option(read_column):
    amounts = [7 * row % 300 for row in range(400)]
    texts = [f"{amount:05}" for amount in amounts]
    with pytest.raises(DataError, match="--kind 'x=number'"):
        read_column(texts)
    assert read_column(texts, kind="x=number") == amounts
    for codes in (texts[:300], texts[:20] * 20, [f"0{2100 + amount}" for amount in amounts]):
        assert read_column(codes) == codes


def test_na_among_upper_case_codes_is_a_category(read_column):
    assert read_column(["NA", "EMEA", "APAC", ""]) == ["NA", "EMEA", "APAC", None]
    assert read_column(["NA", "MALE", "FEMALE"])[0] is read_column(["NA", "YES", "NO"])[0] is None


def test_read_table_reports_skipped_rows(write_file):
    with pytest.warns(LayoutWarning, match="Skipped line 4, a total"):
        assert len(read_table(write_file("company,sales\nShell,90\nBP,10\nTotal,100\n"))) == 2


def test_second_header_requires_an_option(write_file):
    path = write_file("Q1,y\nHow was the food?,Would you return?\n" + "Good,Yes\nPoor,No\n" * 10)
    with pytest.raises(DataError, match=r"--skip-line 2.*--header-row 1"):
        read_values(path)
    assert read_values(path, skip_line=2)["y"] == ["Yes", "No"] * 10
    assert len(read_values(path, header_row=1)["y"]) == 21


@pytest.mark.parametrize("n_rows", [2, 19, 20, 150])
@pytest.mark.parametrize("batch_rows", [1, 1000])
def test_row_named_total_is_skipped_only_if_it_has_a_sum(write_file, n_rows, batch_rows):
    text = "company,year,sales\n" + "".join(f'c{row},2024,"1,0{row % 10}0.5"\n' for row in range(n_rows))
    total = sum(1000.5 + 10 * (row % 10) for row in range(n_rows))
    for sales, expected_rows in [(total, n_rows), (1500.5, n_rows + 1)]:
        path = write_file(f"{text}Total,2024,{sales}\n")
        batches = list(read_batches(path, ReadOptions(), read_file(path).table.columns[1:], batch_rows))
        assert sum(batch.table.n_rows for batch in batches) == expected_rows
        assert any(f"line {n_rows + 2}" in note for batch in batches for note in batch.notes)
