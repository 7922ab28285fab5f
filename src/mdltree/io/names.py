"""Normalization of text, and matching of column names regardless of case, spaces and Unicode form."""

import re
import unicodedata
from collections.abc import Iterable

from mdltree.errors import DataError, make_unknown_column_error

_INVISIBLE_CHARACTERS = re.compile("[\0\u200b\u200e\u200f\u2060\ufeff]")
_UNICODE_SPACES = re.compile("[\xa0\u2000-\u200a\u202f]")
_WORD_SEPARATOR = re.compile(r"(?<=\w)[-_.](?=[^\W\d])|_")
# Full-width forms and the Unicode minus sign. NFKC is not used, because it turns 10² into 102.
_TO_ASCII = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {0x2212: ord("-")}


def normalize_text(text: str) -> str:
    """Return `text` in NFC form, without surrounding whitespace or invisible characters."""
    if not text.isascii() or "\0" in text:
        text = unicodedata.normalize("NFC", _INVISIBLE_CHARACTERS.sub("", _UNICODE_SPACES.sub(" ", text)))
    return text.strip()


def normalize_width(text: str) -> str:
    """Normalize `text`, convert full-width characters to ASCII and collapse runs of whitespace."""
    return " ".join(normalize_text(text).translate(_TO_ASCII).split())


def fold_case(text: str) -> str:
    """Return a case-insensitive key. The combining dot that folding a Turkish İ leaves is removed."""
    return normalize_width(text).casefold().replace("i\u0307", "i")


def normalize_name(name: str) -> str:
    """Return a key that is equal for bill_length, Bill Length and bill.length."""
    return _WORD_SEPARATOR.sub(" ", fold_case(name))


class NameResolver:
    """A case-insensitive index of column names."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = list(names)
        self._names_by_key: dict[str, list[str]] = {}
        for name in self._names:
            self._names_by_key.setdefault(fold_case(name), []).append(name)

    def find_name(self, name: str) -> str | None:
        """Return the matching column name, or None. An exact match takes precedence."""
        matches = self._names_by_key.get(fold_case(name), [])
        for exact_name in (name, normalize_text(name)):
            if exact_name in matches:
                return exact_name
        if len(set(matches)) > 1:
            raise DataError(
                f"{name!r} could be the column {matches[0]!r} or {matches[-1]!r}. Use the exact name."
            )
        return matches[0] if matches else None

    def resolve_name(self, name: str) -> str:
        """Return the matching column name, or raise an error that suggests the closest one."""
        match = self.find_name(name)
        if match is None:
            raise make_unknown_column_error(name, self._names)
        return match

    def resolve_names(self, arguments: Iterable[str]) -> set[str]:
        """Resolve `arguments`. One that is not itself a column name is a comma-separated list."""
        resolved: set[str] = set()
        for argument in arguments:
            names = [argument] if self.find_name(argument) is not None else argument.split(",")
            resolved.update(map(self.resolve_name, names))
        return resolved

    def split_setting(self, setting: str) -> tuple[str | None, str]:
        """Split [COLUMN=]VALUE. Both may contain "=", so the first prefix that is a column is the name."""
        ends = [index for index, character in enumerate(setting) if character == "="]
        if not ends:
            return None, setting
        end = next((end for end in ends if self.find_name(setting[:end]) is not None), ends[0])
        return self.resolve_name(setting[:end]), setting[end + 1 :]


def resolve_name(name: str, names: Iterable[str]) -> str:
    """Return the element of `names` that matches `name`."""
    return NameResolver(names).resolve_name(name)
