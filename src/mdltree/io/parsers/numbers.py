"""Number parsing: decimal and thousands separators, currency and percent symbols, and unit suffixes."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from mdltree.data.values import MAX_EXACT_INTEGER
from mdltree.io.parsers.text import EncodedText, ParseError, is_missing_token

MIN_COMPACT_DATE, MAX_COMPACT_DATE = 1900_01_01, 2100_12_31  # Integers in this range may be dates.

_SEPARATOR_NAMES = {".": "point", ",": "comma"}
_CURRENCY = (
    r"(?:[A-Z]{0,2}\$|[¢£¥\u20a0-\u20bf฿円元]|kr\.?|zł|Kč|Fr\.|Rs\.?"
    r"|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|BRL|MXN|ZAR)"
)
_NUMBER = re.compile(
    rf"(?P<sign>[-+\u2013]?) ?(?P<before>{_CURRENCY}|%)? ?(?P<open>\()?(?P<inner>{_CURRENCY})? ?"
    r"(?P<inner_sign>[-+]?)(?P<digits>[.,]?[09](?:[09.,'\u2019]| [09])*)(?P<exponent>[eE][-+]?[09]{1,3})?"
    rf" ?(?P<after>{_CURRENCY}|%)?(?P<close>\))?(?P<minus>-)?"
)
# The integer part is ungrouped, grouped in threes, or grouped in the Indian style: 12,34,567.
_INTEGER_PART = r"[09]*|9{1,3}([GROUP '\u2019])999(?:\1(?:999))*|99?(?:[GROUP]99)+[GROUP]999"
_THOUSANDS_SEPARATORS = {".": ",", ",": "."}  # By decimal separator.
_VALID_DIGITS = {
    decimal: re.compile(f"(?:{_INTEGER_PART.replace('GROUP', thousands)})(?:[{decimal}]9*)?")
    for decimal, thousands in _THOUSANDS_SEPARATORS.items()
}
_TO_FLOAT_SYNTAX = {
    decimal: str.maketrans(decimal, ".", thousands + " '\u2019")
    for decimal, thousands in _THOUSANDS_SEPARATORS.items()
}
_LEADING_ZERO = re.compile(r"\n0\d")
_UNAMBIGUOUS_POINT = re.compile(r"\.(?:(?!\d{3}\n)|(?<=\d{4}\.)|(?<=[-\n]0\.))")
# Such as the version 3.10, or 1E5. A fraction of .50 indicates quantities.
_NUMERIC_CODE = re.compile(r"\d+(\.(?!50)(0|[1-9]\d?)|E\d+)?", re.ASCII)
_INFINITY = re.compile(r"[-+]?inf(inity)?", re.IGNORECASE)

_LETTER = r"[^\W\d_]"
_SUFFIXED_NUMBER = re.compile(
    rf"([-+]?[\d.,' ]*\d)( ?(?:sq\.? |°)?{_LETTER}{{1,7}}(?:/{_LETTER}{{1,3}})?(?:(?<=m)\d)?\.?)"
)
# Suffixes of codes (12A, 3rd) and multipliers (49.2K), which must not be dropped.
_NON_UNIT_SUFFIX = re.compile(
    r"[A-Z]|(?i:st|nd|rd|th)| ?(?:[MB]|(?i:k|bn|mn|mln|mio|cr|lakhs?|crores?|[mb]illion))\.?"
)


@dataclass(frozen=True)
class NumberFormat:
    decimal_separators: str  # Each separator under which the digit pattern is a valid number.
    span: slice  # The digits and the exponent.
    is_negative: bool = False
    symbol: str = ""  # A currency or "%".
    has_separator: bool = False
    is_plain: bool = True  # `float` accepts the text once its decimal separator is a point.


@lru_cache(maxsize=10_000)
def match_number_format(pattern: str) -> NumberFormat | None:
    """Return the number format of a digit pattern, or None if the pattern is not a number."""
    if _INFINITY.fullmatch(pattern):
        return NumberFormat(".,", slice(None))
    match = _NUMBER.fullmatch(pattern) if len(pattern) < 400 else None
    if match is None or bool(match["open"]) != bool(match["close"]):
        return None
    digits = match["digits"]
    has_separator = "." in digits or "," in digits
    separators = "".join(separator for separator, regex in _VALID_DIGITS.items() if regex.fullmatch(digits))
    signs = [sign for sign in match.group("sign", "inner_sign", "open", "minus") if sign]
    symbols = [symbol for symbol in match.group("before", "inner", "after") if symbol]
    if not separators or len(signs) > 1 or len(symbols) > 1 or (match["minus"] and not has_separator):
        return None
    if match["exponent"] and has_separator and len(separators) == 2:  # 1.234e5 has no thousands separator.
        separators = "." if "." in digits else ","
    return NumberFormat(
        separators,
        slice(match.start("digits"), max(match.end("digits"), match.end("exponent"))),
        is_negative=signs not in ([], ["+"]),
        symbol="".join(symbols),
        has_separator=has_separator,
        is_plain=bool(re.fullmatch(r"[-+]?[09]*[.,]?9*([eE][-+]?[09]+)?", pattern)),
    )


def split_suffix(text: str) -> tuple[str, str]:
    """Split a text or digit pattern such as "12.5 kg" into its number and its suffix, which may be empty."""
    match = _SUFFIXED_NUMBER.fullmatch(text)
    return (match[1], match[2]) if match else (text, "")


def parse_unit(suffix: str) -> str:
    """Return the unit that `suffix` denotes, in the singular, or "" if it is not a unit."""
    unit = "" if _NON_UNIT_SUFFIX.fullmatch(suffix) else suffix.strip()
    return unit.removesuffix("s") if len(unit) > 2 else unit


def may_be_numeric_codes(texts: Collection[str]) -> bool:
    """Return whether every text could be a version or an alphanumeric code, and one is not an integer."""
    return all(_NUMERIC_CODE.fullmatch(text) or is_missing_token(text) for text in texts) and any(
        text[:1].isdigit() and not text.isdigit() for text in texts
    )


def find_colliding_codes(texts: Collection[str]) -> tuple[str, str] | None:
    """Return two of the distinct `texts` that differ as codes but not as numbers, such as 3.1 and 3.10."""
    codes: dict[float, str] = {}
    for text in sorted(texts) if may_be_numeric_codes(texts) else ():
        if text[:1].isdigit() and not text.isdigit() and codes.setdefault(float(text), text) != text:
            return codes[float(text)], text
    return None


def parse_plain_numbers(texts: Sequence[str], decimal_separator: str | None) -> np.ndarray | None:
    """Fast path for unformatted numbers. Return None if the column needs type inference."""
    if not texts or texts[0].strip("0123456789.eE+-NA"):
        return None
    joined = "\n".join(["", *texts, ""])
    has_other_characters = joined.replace("\nNA", "\n").encode().translate(None, b"0123456789.eE+-\n")
    if has_other_characters or _LEADING_ZERO.search(joined):
        return None
    has_point = decimal_separator != "." and "." in joined
    if has_point and (decimal_separator == "," or not _UNAMBIGUOUS_POINT.search(joined)):
        return None
    if may_be_numeric_codes(texts[:100]) and find_colliding_codes(set(texts)):
        return None
    if "\n\n" in joined or "\nNA\n" in joined:
        texts = ["nan" if text in ("", "NA") else text for text in texts]
    try:
        numbers = np.fromiter(map(float, texts), np.float64, len(texts))
    except ValueError:
        return None
    minimum, maximum = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
    may_be_dates = minimum >= MIN_COMPACT_DATE and maximum <= MAX_COMPACT_DATE
    return numbers if max(maximum, -minimum) < MAX_EXACT_INTEGER and not may_be_dates else None


def parse_numbers(
    encoded: EncodedText, decimal_separator: str, missing_tokens: Collection[str], name: str, unit: str = ""
) -> np.ndarray:
    """Return the value of each distinct text of column `name`. A text may end with `unit`."""
    numbers = np.full(len(encoded.texts), np.nan)
    invalid_indices: list[int] = []
    for pattern, indices in encoded.group_by_pattern(missing_tokens).items():
        digits, suffix = split_suffix(pattern)
        number_format = match_number_format(digits if unit and parse_unit(suffix) == unit else pattern)
        if number_format is None or decimal_separator not in number_format.decimal_separators:
            if not is_missing_token(pattern):
                invalid_indices += indices
            continue
        texts = [encoded.normalized[index] for index in indices]
        if number_format.is_plain and not suffix and decimal_separator == "." and "," not in pattern:
            numbers[indices] = list(map(float, texts))
        else:
            joined = "\0".join([text[number_format.span] for text in texts])
            texts = joined.translate(_TO_FLOAT_SYNTAX[decimal_separator]).split("\0")
            magnitudes = np.array(list(map(float, texts)))
            numbers[indices] = -magnitudes if number_format.is_negative else magnitudes
    if invalid_indices:
        raise ParseError(
            invalid_indices,
            f"is not a number with a decimal {_SEPARATOR_NAMES[decimal_separator]}. Correct it, or declare "
            "it a missing value with --blank",
        )
    _reject_integer_collisions(encoded, numbers, name)
    return mask_missing_numbers(numbers, missing_tokens)


def mask_missing_numbers(numbers: np.ndarray, missing_tokens: Collection[str]) -> np.ndarray:
    """Replace numeric `missing_tokens` with NaN. They are compared by value, so -999 matches -999.0."""
    for token in missing_tokens:
        with suppress(ValueError):
            numbers = np.where(numbers == float(token), np.nan, numbers)
    return numbers


def _reject_integer_collisions(encoded: EncodedText, numbers: np.ndarray, name: str) -> None:
    digits_by_value: dict[float, str] = {}
    for index in np.flatnonzero(np.abs(numbers) >= MAX_EXACT_INTEGER).tolist():
        digits = re.sub("[-+ ,']", "", encoded.normalized[index]).lstrip("0")
        if digits.isdigit() and digits_by_value.setdefault(numbers[index], digits) != digits:
            raise ParseError(
                [index],
                "is an integer above 2^53 that rounds to the same float as another value in the column. "
                f"Subtract an offset, or pass --ignore {name!r}",
            )
