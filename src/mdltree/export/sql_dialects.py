"""SQL dialects: how each engine writes identifiers and literals, and reads a column as `predict` does.

To add a dialect, add an entry to `DIALECTS`. The command line takes its list from it.
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from mdltree.data.schema import Category, Column, ColumnType, to_microseconds, truncate_name
from mdltree.errors import ExportError
from mdltree.export import sql_literals
from mdltree.export.input_types import get_category_type, has_large_integer_categories

# Text that an engine may have stored as a boolean or a number when it imported the same file.
_NUMERIC_TEXT = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_BOOLEAN_TEXTS = {"true": ("true", "yes", "t", "y"), "false": ("false", "no", "f", "n")}


@dataclass(frozen=True, kw_only=True)
class Dialect:
    title: str
    notes: tuple[str, ...] = ()  # For the header comment.

    # Templates that read the column `{0}`. Each gives NULL for a missing value.
    number_template: str  # As a double.
    text_template: str  # As text with a binary collation.
    date_template: str  # As a number or a timestamp that is exact to the microsecond.
    clock_template: str | None = None  # A time or a duration, as a double of seconds. None is unsupported.
    # Variants of `text_template` for a column that may have another type than text. None means no variant.
    numeric_text_template: str | None = None  # The number 1.0 is "1", as in `predict`.
    boolean_text_template: str | None = None  # A boolean is `{true}` or `{false}`; any other value, `{text}`.
    # For an engine that ignores trailing spaces: `text_template` appends this, and so does each category.
    text_suffix: str = ""
    or_missing_template: str = "COALESCE({comparison}, {true})"  # Also true if `{value}` is NULL.

    microseconds_template: str | None  # From `date_template` to microseconds since 1970. None is unsupported.
    timestamp_literal_template: str  # Comparable with `date_template`. Has `{iso}` and `{microseconds}`.
    format_double: Callable[[float], str]
    format_string: Callable[[str], str] = sql_literals.format_standard_string
    true_literal: str = "TRUE"
    false_literal: str = "FALSE"
    least_function: str = "LEAST"
    greatest_function: str = "GREATEST"
    # Ends a subquery, so that the engine does not copy its expressions into each of their uses.
    optimization_barrier: str = ""

    quote_identifier: Callable[[str], str] = sql_literals.quote_text
    fold_identifier: Callable[[str], str] = lambda name: name.encode().lower().decode()  # Only ASCII letters.
    invalid_identifier_pattern: str = "(?!)"  # Matches the characters that a column name cannot have.
    max_identifier_bytes: int | None = None
    max_columns: float = math.inf
    max_nesting_depth: float = math.inf
    time_nesting_depth: int = 0  # The levels that `date_template` and `clock_template` use.

    def normalize_identifier(self, name: str) -> str:
        """Return the key by which the engine compares identifiers."""
        return truncate_name(self.fold_identifier(name), self.max_identifier_bytes)

    def format_column_value(self, column: Column, reference: str) -> str:
        """Return the expression that converts `reference` to the type of the literals of `column`."""
        if column.is_clock:
            if self.clock_template is None:
                raise ExportError(
                    f"The export to {self.title} cannot read the times or durations of {column.name!r}. "
                    "Convert them to numbers and fit again."
                )
            template = self.clock_template
        elif not column.is_categorical:
            template = self.date_template if column.kind is ColumnType.DATE else self.number_template
        elif get_category_type(column) is str:
            return self._format_text_value(list(map(str, column.levels)), reference)
        elif get_category_type(column) is bool or has_large_integer_categories(column):
            return reference
        else:
            template = self.number_template
        return template.format(reference)

    def _format_text_value(self, categories: list[str], reference: str) -> str:
        """Convert the column to text. Converting the literals to its type would round 1.5 to an integer."""
        has_numbers = any(map(_NUMERIC_TEXT.fullmatch, categories))
        text = ((has_numbers and self.numeric_text_template) or self.text_template).format(reference)
        matches = {
            key: [category for category in categories if category.lower() in words]
            for key, words in _BOOLEAN_TEXTS.items()
        }
        if not (self.boolean_text_template and any(matches.values())):
            return text
        literals = {key: self.format_string([*texts, key.title()][0]) for key, texts in matches.items()}
        return self.boolean_text_template.format(reference, text=text, **literals)

    def format_category(self, category: Category) -> str:
        """Return the literal that equals the result of `format_column_value` for `category`."""
        return self.format_literal(category + self.text_suffix if isinstance(category, str) else category)

    def format_literal(self, value: Category | datetime) -> str:
        match value:
            case bool():
                return self.true_literal if value else self.false_literal
            case float():
                return self.format_double(float(value))
            case datetime():
                return self.timestamp_literal_template.format(
                    iso=value.isoformat(" "), microseconds=int(to_microseconds(value))
                )
            case str():
                return self.format_string(value)
        return str(value)


# SQLite's date functions round to milliseconds and read only offsets like +05:00, so the fractional seconds
# are parsed separately, and +05 and +0500 are completed.
_SQLITE_DATE = (
    "(SELECT strftime('%s', substr(v, 1, 19) || ltrim(substr(v, 20), '.0123456789')) * 1000000"
    " + round(('0' || substr(v, 20, 7)) * 1000000) FROM (SELECT CASE"
    " WHEN {0} GLOB '*:*[-+]??' THEN {0} || ':00'"
    " WHEN {0} GLOB '*:*[-+]????' THEN substr({0}, 1, length({0}) - 2) || ':' || substr({0}, -2)"
    " ELSE {0} END AS v))"
)
# Seconds, or text like 26:00:00 or "1 day, 2:00:00". An invalid JSON path raises an error for other times.
_SQLITE_CLOCK = (
    "(SELECT CASE WHEN {0} = CAST({0} AS NUMERIC) THEN CAST({0} AS REAL)"
    " WHEN NOT instr({0}, ':') AND NOT instr({0}, 'day') THEN NULL"
    " WHEN v GLOB '*[^-0-9:.]*' OR v GLOB '*.*' AND v NOT GLOB '*:*:*'"
    " THEN json_extract('0', 'Expected h:mm:ss: ' || v)"
    " ELSE (iif(instr({0}, 'day'), CAST({0} AS INTEGER) * 86400e6, 0) + iif(v GLOB '-*', -1, 1)"
    " * (abs(CAST(v AS INTEGER)) * 3600e6 + substr(v, instr(v, ':') + 1, 2) * 60e6"
    " + round(substr(v, instr(v, ':') + 4) * 1e6))) / 1e6 END"
    " FROM (SELECT ltrim(substr({0}, instr({0}, 'day')), 'days, +') AS v))"
)
# MySQL converts text with no number in it to 0.
_MYSQL_NUMBER = "IF({0} = 0 AND NOT INSTR({0}, '0'), NULL, CAST({0} AS DOUBLE))"
# Its own functions clip at 838 hours and ignore PM. A subquery of two rows raises an error for other times.
_MYSQL_CLOCK = (
    "CASE WHEN {0} REGEXP '^-?[0-9]+:[0-9]+:[0-9.]+$' THEN IF({0} LIKE '-%', -1, 1)"
    " * (ABS(SUBSTRING_INDEX({0}, ':', 1)) * 3600e6 + SUBSTRING_INDEX(SUBSTRING_INDEX({0}, ':', 2), ':', -1)"
    " * 60e6 + ROUND(SUBSTRING_INDEX({0}, ':', -1) * 1e6)) / 1e6"
    " WHEN {0} REGEXP ':|day' THEN (SELECT {0} UNION ALL SELECT 'Expected h:mm:ss') + 0e0"
    f" ELSE {_MYSQL_NUMBER} END"
)
# Every branch must be valid for every column type, so each starts from the text of the value.
# Spark reads a Parquet duration as a BIGINT of unknown ticks.
_SPARK_CLOCK = (
    "CASE WHEN typeof({0}) LIKE 'interval%'"
    " THEN DOUBLE(CAST(CAST(STRING({0}) AS INTERVAL DAY TO SECOND) AS DECIMAL(20, 6)))"
    " WHEN STRING({0}) LIKE '%:%'"
    " THEN DOUBLE(CAST(CAST(STRING({0}) AS INTERVAL HOUR TO SECOND) AS DECIMAL(20, 6)))"
    " WHEN typeof({0}) = 'bigint' THEN raise_error('Cast to INTERVAL or DOUBLE seconds: ' || STRING({0}))"
    " ELSE nanvl(DOUBLE(STRING({0})), NULL) END"
)
_ANSI_NUMBER = "CAST({0} AS DOUBLE PRECISION)"
_BIGQUERY_NUMBER = "IF(IS_NAN(CAST({0} AS FLOAT64)), NULL, CAST({0} AS FLOAT64))"
_SNOWFLAKE_NUMBER = "NULLIF({0}::DOUBLE, 'NaN'::DOUBLE)"
_OR_IS_NULL = "({comparison} OR {value} IS NULL)"  # For an engine with no boolean expressions.

DIALECTS = {
    "duckdb": Dialect(
        title="DuckDB",
        number_template="NULLIF({0}::DOUBLE, 'NaN')",  # NaN would sort above every number.
        text_template='{0}::TEXT COLLATE "binary"',
        numeric_text_template=(
            "IF(typeof({0}) SIMILAR TO 'DOUBLE|FLOAT|DECIMAL.*', "
            "regexp_replace(NULLIF({0}::TEXT::DOUBLE, 'NaN')::TEXT, '[.]0$', ''), {0}::TEXT) "
            'COLLATE "binary"'
        ),
        boolean_text_template=(
            "IF(typeof({0}) = 'BOOLEAN', "
            "CASE {0}::TEXT WHEN 'true' THEN {true} WHEN 'false' THEN {false} END, {text})"
        ),
        # epoch_us rejects zoned nanoseconds. A single cast would round them, or use the session's time zone.
        date_template=(
            "CASE WHEN typeof({0}) LIKE '%NS' THEN epoch_us(make_timestamp_ns(epoch_ns({0}))) "
            "WHEN typeof({0}) LIKE '%ZONE' THEN epoch_us({0}::TIMESTAMPTZ) ELSE epoch_us({0}::TIMESTAMP) END"
        ),
        # DuckDB reads a Parquet duration as a BIGINT of unknown ticks, and its cast to INTERVAL ignores PM.
        clock_template=(
            "IF(typeof({0}) = 'BIGINT' OR {0}::TEXT ILIKE '%m' OR {0}::TEXT ILIKE '%m.', "
            "error('Cast to TIME, INTERVAL or DOUBLE seconds: ' || {0}::TEXT), "
            "epoch_us(NULLIF({0}::TEXT, 'nan')::INTERVAL) / 1e6)"
        ),
        microseconds_template="{0}",
        timestamp_literal_template="epoch_us(TIMESTAMP '{iso}')",
        format_double=partial(sql_literals.format_castable_double, type_name="DOUBLE"),
    ),
    "postgres": Dialect(
        title="PostgreSQL",
        number_template="NULLIF({0}::float8, 'NaN')",
        text_template='{0}::text COLLATE "C"',
        numeric_text_template=(
            "CASE WHEN pg_typeof({0}) IN ('numeric', 'real', 'float8') "
            "THEN NULLIF({0}::text::float8::text, 'NaN') ELSE {0}::text END "
            'COLLATE "C"'
        ),
        boolean_text_template=(
            "CASE WHEN pg_typeof({0}) <> 'boolean'::regtype THEN {text} "
            "WHEN {0}::text = 'true' THEN {true} WHEN NOT {0} IS NULL THEN {false} END"
        ),
        date_template="EXTRACT(EPOCH FROM {0})",
        clock_template="EXTRACT(EPOCH FROM NULLIF({0}::text, 'NaN')::interval)::float8",
        microseconds_template="({0} * 1000000)::float8",
        timestamp_literal_template="EXTRACT(EPOCH FROM TIMESTAMP '{iso}')",
        format_double=sql_literals.format_postgres_double,
        format_string=sql_literals.format_postgres_string,
        optimization_barrier="OFFSET 0",
        fold_identifier=str,
        max_identifier_bytes=63,
        max_columns=1_664,
    ),
    "sqlite": Dialect(
        title="SQLite",
        # Its CSV import stores numbers as text, and a plain cast would convert '' or 'NA' to 0.
        number_template="iif({0} = CAST({0} AS NUMERIC), CAST({0} AS REAL), NULL)",
        text_template="{0} COLLATE BINARY",
        numeric_text_template=(
            "CAST(iif(typeof({0}) = 'real' AND {0} = round({0}), CAST({0} AS INTEGER), {0}) AS TEXT) "
            "COLLATE BINARY"
        ),
        date_template=_SQLITE_DATE,
        clock_template=_SQLITE_CLOCK,
        microseconds_template="{0}",
        timestamp_literal_template="{microseconds} /* {iso} */",
        format_double=sql_literals.format_sqlite_double,
        # TRUE would refer to a column named "true", if the table had one.
        true_literal="1",
        false_literal="0",
        least_function="min",
        greatest_function="max",
        optimization_barrier="LIMIT -1 OFFSET 0",
        max_columns=2_000,
        max_nesting_depth=11,  # Before version 3.46, its parser has a stack of fixed size.
        time_nesting_depth=3,
    ),
    "mysql": Dialect(
        title="MySQL or MariaDB",
        notes=("A column of type TIMESTAMP, unlike DATETIME, requires SET time_zone = '+00:00'.",),
        number_template=_MYSQL_NUMBER,
        # Even the collation utf8mb4_bin ignores trailing spaces.
        text_template="CAST(CONVERT({0} USING utf8mb4) AS BINARY)",
        numeric_text_template=(
            "CAST(CONVERT(IF(CHARSET({0}) = 'binary' AND INSTR({0}, '.'), CONCAT(CONCAT({0}) + 0e0), {0}) "
            "USING utf8mb4) AS BINARY)"
        ),
        date_template="CAST({0} AS DATETIME(6))",
        clock_template=_MYSQL_CLOCK,
        microseconds_template="TIMESTAMPDIFF(MICROSECOND, '1970-01-01', {0})",
        timestamp_literal_template="TIMESTAMP '{iso}'",
        format_double=sql_literals.format_finite_double,
        format_string=sql_literals.format_mysql_string,
        optimization_barrier=f"LIMIT {2**63 - 1}",
        quote_identifier=partial(sql_literals.quote_text, quote_character="`"),
        fold_identifier=str.lower,
        invalid_identifier_pattern=r"[\U00010000-\U0010ffff]|\s\Z",
        max_identifier_bytes=64,
        max_columns=4_096,
    ),
    "spark": Dialect(
        title="Spark SQL",
        number_template="nanvl(DOUBLE({0}), NULL)",
        text_template="STRING(BINARY(STRING({0})))",  # Removes a collation. Spark 3 has no COLLATE.
        numeric_text_template=(
            "IF(typeof({0}) RLIKE '^(double|float|decimal)', "
            "regexp_replace(STRING(nanvl(DOUBLE(STRING({0})), NULL)), '[.]0$', ''), "
            "STRING(BINARY(STRING({0}))))"
        ),
        boolean_text_template=(
            "IF(typeof({0}) = 'boolean', "
            "CASE STRING({0}) WHEN 'true' THEN {true} WHEN 'false' THEN {false} END, {text})"
        ),
        # A single cast would use the session's time zone for a value that has none.
        date_template=(
            "unix_micros(IF(typeof({0}) = 'timestamp', TIMESTAMP({0}), "
            "TIMESTAMP(STRING(CAST({0} AS TIMESTAMP_NTZ)) || 'Z')))"
        ),
        clock_template=_SPARK_CLOCK,
        microseconds_template="{0}",
        timestamp_literal_template="{microseconds} /* {iso} */",
        format_double=partial(sql_literals.format_castable_double, type_name="DOUBLE"),
        format_string=sql_literals.quote_with_backslashes,
        quote_identifier=partial(sql_literals.quote_text, quote_character="`"),
        fold_identifier=str.lower,
        invalid_identifier_pattern=r"\$(?=\{)",
    ),
    "snowflake": Dialect(
        title="Snowflake",
        notes=("If the table has uppercase names: ALTER SESSION SET QUOTED_IDENTIFIERS_IGNORE_CASE = TRUE.",),
        number_template=_SNOWFLAKE_NUMBER,
        text_template="COLLATE({0}::VARCHAR, 'utf8')",
        boolean_text_template=(
            "CASE TO_JSON(TO_VARIANT({0})) WHEN 'true' THEN {true} WHEN 'false' THEN {false} ELSE {text} END"
        ),
        # DATEADD converts a DATE to a timestamp, and keeps the time zone of any other type.
        date_template="DATE_PART(EPOCH_MICROSECOND, DATEADD(MICROSECOND, 0, {0}))",
        clock_template=_SNOWFLAKE_NUMBER,
        microseconds_template="{0}",
        timestamp_literal_template="{microseconds} /* {iso} */",
        format_double="'{}'::DOUBLE".format,  # Even a literal with an exponent can be a fixed-point number.
        format_string=sql_literals.quote_with_backslashes,
        fold_identifier=str.lower,
        max_identifier_bytes=255,
    ),
    "bigquery": Dialect(
        title="BigQuery",
        number_template=_BIGQUERY_NUMBER,
        text_template="COLLATE(CAST({0} AS STRING), '')",
        boolean_text_template=(
            "CASE TO_JSON_STRING({0}) WHEN 'true' THEN {true} WHEN 'false' THEN {false} ELSE {text} END"
        ),
        date_template="UNIX_MICROS(CAST({0} AS TIMESTAMP))",
        clock_template=_BIGQUERY_NUMBER,
        microseconds_template="{0}",
        timestamp_literal_template="{microseconds} /* {iso} */",
        format_double=partial(sql_literals.format_castable_double, type_name="FLOAT64"),
        format_string=sql_literals.quote_with_backslashes,
        quote_identifier=partial(sql_literals.quote_with_backslashes, quote_character="`"),
        fold_identifier=str.lower,
        invalid_identifier_pattern=r"""[!"$()*,./;?@\[\\\]^`{}~]""",
        max_identifier_bytes=300,
        max_columns=10_000,
    ),
    "tsql": Dialect(
        title="SQL Server",
        number_template=_ANSI_NUMBER,
        text_template="(CAST({0} AS NVARCHAR(MAX)) COLLATE Latin1_General_100_BIN2 + N'|')",
        text_suffix="|",
        or_missing_template=_OR_IS_NULL,
        date_template="CAST({0} AS DATETIMEOFFSET)",
        clock_template=_ANSI_NUMBER,
        microseconds_template="DATEDIFF_BIG(MICROSECOND, CAST('1970-01-01' AS DATETIMEOFFSET), {0})",
        timestamp_literal_template="CAST('{iso}' AS DATETIMEOFFSET)",
        format_double=sql_literals.format_finite_double,
        format_string=sql_literals.format_tsql_string,
        true_literal="1",
        false_literal="0",
        quote_identifier=lambda name: f"[{name.replace(']', ']]')}]",
        fold_identifier=lambda name: name.lower().rstrip(" "),
        max_identifier_bytes=128,
        max_columns=4_096,
        max_nesting_depth=9,  # Below the outermost of 10 levels of CASE.
    ),
    "ansi": Dialect(
        title="standard SQL",
        notes=("Text columns need a case-sensitive collation, and timestamps must be in UTC.",),
        number_template=_ANSI_NUMBER,
        text_template="(CAST({0} AS VARCHAR(4000)) || '|')",
        text_suffix="|",
        or_missing_template=_OR_IS_NULL,
        date_template="CAST({0} AS TIMESTAMP)",
        clock_template=_ANSI_NUMBER,
        microseconds_template=None,  # Engines do not implement the standard's difference of timestamps.
        timestamp_literal_template="TIMESTAMP '{iso}'",
        format_double=lambda number: _ANSI_NUMBER.format(sql_literals.format_finite_double(number)),
        max_identifier_bytes=63,  # The lowest limit among common engines.
    ),
}
