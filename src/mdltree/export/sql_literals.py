"""Quoted identifiers, string literals and exact double literals, in the syntax of each SQL engine."""

import math
import re
import sys
from fractions import Fraction

_BACKSLASH_ESCAPES = str.maketrans({"\\": r"\\", "\n": r"\n", "\r": r"\r"})


def quote_text(text: str, quote_character: str = '"') -> str:
    return quote_character + text.replace(quote_character, quote_character * 2) + quote_character


def format_standard_string(text: str) -> str:
    return quote_text(text, "'")


def format_finite_double(number: float) -> str:
    """Return a literal for an engine with no infinity, in which the largest double replaces it."""
    text = str(min(max(number, -sys.float_info.max), sys.float_info.max))
    # A literal with no exponent is a DECIMAL, whose conversion to a double can round differently.
    return text if "e" in text else f"{text}e0"


def format_castable_double(number: float, type_name: str) -> str:
    return f"CAST('{number}' AS {type_name})" if math.isinf(number) else format_finite_double(number)


def format_postgres_double(number: float) -> str:
    if math.isinf(number):
        return "'Infinity'::float8" if number > 0 else "'-Infinity'::float8"
    return f"{number}::float8"


def format_postgres_string(text: str) -> str:
    # A backslash in a plain literal depends on standard_conforming_strings; in an E'' literal it does not.
    if "\\" in text:
        return "E" + format_standard_string(text.replace("\\", "\\\\"))
    return format_standard_string(text)


def format_sqlite_double(number: float) -> str:
    """Return a decimal, or an exact product of an integer and powers of two.

    SQLite can misparse a decimal that is very large, very small, or almost midway between two doubles,
    such as 6.329901.
    """
    if math.isinf(number):
        return "9e999" if number > 0 else "-9e999"
    ulp = Fraction(math.ulp(math.nextafter(number, 0)))
    error_ulps = abs(Fraction(repr(number)) - Fraction(number)) / ulp
    if number == 0 or (1e-20 < abs(number) < 1e20 and error_ulps < 0.49):
        return repr(number)
    mantissa, exponent = math.frexp(number)
    n_full_factors, remaining_bits = divmod(abs(exponent - 53), 62)  # 2^62 fits a 64-bit integer.
    operator = " * " if exponent > 53 else " / "
    factors = "".join(f"{operator}{2**bits}" for bits in [remaining_bits] + [62] * n_full_factors)
    return f"(CAST({int(mantissa * 2**53)} AS REAL){factors} /* {number} */)"


def quote_with_backslashes(text: str, quote_character: str = "'") -> str:
    escaped = text.translate(_BACKSLASH_ESCAPES).replace(quote_character, "\\" + quote_character)
    # Spark substitutes ${variable} before it parses the query, even in a literal.
    return quote_character + escaped.replace("${", r"\u0024{") + quote_character


def format_mysql_string(text: str) -> str:
    """Return a literal that depends on neither NO_BACKSLASH_ESCAPES nor the connection's character set."""
    if "\\" in text or not text.isprintable():
        return f"_utf8mb4 X'{text.encode().hex()}'"
    return "_utf8mb4" + format_standard_string(text)


def format_tsql_string(text: str) -> str:
    """Write line breaks as calls of NCHAR, because T-SQL removes a backslash and the line break after it."""
    return re.sub(
        "[\r\n]", lambda match: f"' + NCHAR({ord(match[0])}) + N'", "N" + format_standard_string(text)
    )
