"""Dictionary-encoded text, digit patterns and missing-value tokens.

The digit pattern of a text replaces every digit with 9, except a leading 0: "5,221.91" becomes "9,999.99".
A million numbers or dates have only a few patterns, so regular expressions are matched against patterns.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from mdltree.errors import DataError
from mdltree.io.names import normalize_width

# The byte 0xFF, which UTF-8 never uses, is the placeholder for a leading zero.
_TO_DIGIT_PATTERN = bytes.maketrans(b"012345678\xff", b"9999999990")

_SPREADSHEET_ERRORS = {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#nv", "#n/a n/a"}
_SPREADSHEET_ERRORS |= {"#spill!", "#calc!", "#field!", "#blocked!", "#connect!", "#busy!", "#unknown!"}
_SPREADSHEET_ERRORS.add("#div/9!")  # The digit pattern of #div/0!
_DASHES = {"-", "--", "---", "\u2013", "\u2014"}
_ALWAYS_MISSING = {"", "n/a", "n.a.", "n.a", "<na>", "#na", "nan", "nat", "null", "(null)", "<null>", "\\n"}
_ALWAYS_MISSING |= {"?", ".", "(blank)", "(empty)", "(missing)", *_SPREADSHEET_ERRORS}
# These are valid categories (a severity of None), so they are missing only among numbers and dates.
_POSSIBLE_ZEROS = {"none", "nil", "nd", "n/d", "n.d.", "not applicable"}
_MISSING_WORDS = {"missing", "unknown", "undefined", "blank", "empty", "not available", "no data", "k.a."}
_MISSING_WORDS |= {"-nan", "..", "...", "\u2026", "??", *_POSSIBLE_ZEROS}
_UPPER_CASE_CODE = re.compile(r"(?!(YES|NO|TRUE|FALSE)$)[A-Z]{2,5}")
_GIVEN_NAMES = {"Nan", "Nat"}
MISSING_TOKENS = _ALWAYS_MISSING | _DASHES | _MISSING_WORDS | {"na"}


def is_missing_token(text: str) -> bool:
    """Return whether normalized `text` denotes a missing value in a number or date column."""
    return text.lower() in MISSING_TOKENS


def find_missing_categories(texts: Collection[str]) -> set[str]:
    """Return those of a categorical column's normalized `texts` that denote a missing value."""
    missing = {text for text in texts if text.lower() in _ALWAYS_MISSING and text not in _GIVEN_NAMES}
    ambiguous = {text for text in texts if text.lower() == "na" or text in _DASHES}
    if ambiguous:
        others = [text for text in texts if text not in missing and text not in ambiguous]
        codes = [text for text in others if len(text) == 2 and text.isalpha() and text.lower() != "no"]
        has_codes = 2 * len(codes) >= max(len(others), 1)  # Then NA is North America or Namibia.
        has_signs = any(not text.strip("+-/0") for text in others)
        missing |= {text for text in ambiguous if not (has_signs if text in _DASHES else has_codes)}
    return missing


def is_na_a_code(texts: Collection[object]) -> bool:
    """Return whether most `texts` other than missing tokens are upper-case codes, such as EMEA and APAC."""
    others = [text for text in map(str, texts) if not is_missing_token(text)]
    return 2 * sum(bool(_UPPER_CASE_CODE.fullmatch(text)) for text in others) > len(others)


def may_be_value(text: str, categories: Collection[object]) -> bool:
    """Return whether the normalized missing token `text` may instead be zero, or one more of `categories`."""
    return text in _DASHES or text.lower() in _POSSIBLE_ZEROS or (text == "NA" and is_na_a_code(categories))


def compute_digit_pattern(text: str) -> str:
    """Return the digit pattern of one text. A leading 0 also becomes 9."""
    return text.encode().translate(_TO_DIGIT_PATTERN).decode()


@dataclass(frozen=True, eq=False)
class EncodedText:
    """A text column as its distinct `texts` and, for each row, an index into them."""

    texts: Sequence[str]
    codes: np.ndarray

    @classmethod
    def from_values(cls, values: Sequence[str]) -> Self:
        distinct = dict.fromkeys(values)
        if len(distinct) == len(values):
            return cls(values, np.arange(len(values), dtype=np.int32))
        indices = dict(zip(distinct, range(len(distinct)), strict=True))
        return cls(list(distinct), np.fromiter(map(indices.__getitem__, values), np.int32, len(values)))

    @cached_property
    def counts(self) -> list[int]:
        return np.bincount(self.codes, minlength=len(self.texts)).tolist()

    @cached_property
    def normalized(self) -> Sequence[str]:
        """`texts` after `normalize_width`, which is skipped if it cannot change them."""
        joined = "".join(self.texts)
        if not (joined.isascii() and joined.isprintable()) or "  " in joined:
            return list(map(normalize_width, self.texts))
        return list(map(str.strip, self.texts)) if " " in joined else self.texts

    @cached_property
    def _pattern_groups(self) -> dict[str, list[int]]:
        joined = "\0".join(["", *self.normalized]).encode(errors="replace")
        joined = joined.replace(b"\x000", b"\0\xff").replace(b"\0-0", b"\0-\xff")
        groups = defaultdict(list)
        for index, pattern in enumerate(joined.translate(_TO_DIGIT_PATTERN).decode().split("\0")[1:]):
            groups[pattern].append(index)
        return groups

    def group_by_pattern(self, missing_tokens: Collection[str] = ()) -> dict[str, list[int]]:
        """Return the indices of `texts` by digit pattern, excluding the user's `missing_tokens`."""
        if not missing_tokens:
            return self._pattern_groups
        excluded = {normalize_width(token).casefold() for token in missing_tokens}
        groups = {
            pattern: [index for index in indices if self.normalized[index].casefold() not in excluded]
            for pattern, indices in self._pattern_groups.items()
        }
        return {pattern: indices for pattern, indices in groups.items() if indices}


class ParseError(DataError):
    """Invalid values at `indices` of `EncodedText.texts`. `BatchParser` adds the column and line number."""

    def __init__(self, indices: Sequence[int], reason: str) -> None:
        super().__init__(indices, reason)
        self.indices = indices
        self.reason = reason
