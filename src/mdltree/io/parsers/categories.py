"""Category parsing: merging the aliases of a category, and matching text to a model's categories."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

from mdltree.data.schema import Category, Column, ColumnType
from mdltree.errors import DataError
from mdltree.io.names import fold_case, normalize_text, normalize_width
from mdltree.io.parsers.numbers import find_colliding_codes, may_be_numeric_codes
from mdltree.io.parsers.text import find_missing_categories, is_missing_token, is_na_a_code

_YES_AND_NO = {"y", "n", "yes", "no"}
_BOOLEANS = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True)
_BOOLEANS |= dict.fromkeys(("false", "f", "no", "n", "0", "0.0"), False)
_GENOTYPE = re.compile(r"(?:([a-z])\1++)++")
_WORD = re.compile(r"[a-z]{4}|^[A-Za-z]*[a-z]{3}[A-Za-z]*$")  # Such as iPhone12 or eBook.


def find_aliases(
    name: str, counts: Mapping[str, int], case: str | None, missing_tokens: Collection[str]
) -> dict[str, str | None]:
    """Map each normalized alias to the most frequent text of its category, and missing tokens to None."""
    normalized_counts: Counter[str] = Counter()
    for text, count in counts.items():
        normalized_counts[normalize_text(text)] += count
    missing_keys = set(map(fold_case, missing_tokens))
    aliases: dict[str, str | None] = dict.fromkeys(find_missing_categories(normalized_counts))
    if "NA" in aliases and is_na_a_code(normalized_counts):
        del aliases["NA"]
    groups = defaultdict(list)
    for text in normalized_counts:
        if missing_keys and fold_case(text) in missing_keys:
            aliases[text] = None
        elif text not in aliases:
            groups[_make_category_key(text, case)].append(text)
    for key, texts in groups.items():
        if len(texts) == 1:
            continue
        if case is None and not _GENOTYPE.fullmatch(key) and _are_mixed_case_codes(texts):
            continue
        texts.sort(key=lambda text: (-normalized_counts[text], text))
        if case is None and _is_case_ambiguous(key, texts, groups):
            raise DataError(
                f"Column {name!r} has the codes {', '.join(map(repr, sorted(texts)))}, which differ only in "
                f"case. Pass --case {name + '=keep'!r} if they are different categories, or "
                f"--case {name + '=merge'!r} if they are one."
            )
        aliases |= dict.fromkeys(texts[1:], texts[0])
    return aliases


def _make_category_key(text: str, case: str | None) -> str:
    """Return the key that the aliases of a category share. A period after a word is ignored."""
    key = normalize_width(text) if case == "keep" else fold_case(text)
    return key[:-1] if key.endswith(".") and len(key) > 2 and key[-2].isalpha() else key


def _are_mixed_case_codes(texts: Sequence[str]) -> bool:
    """Return whether `texts` are codes such as aB3x and Ab3X, and not names such as PayPal and paypal."""
    mixed = list(filter(_is_mixed_case_code, texts))
    return len(mixed) > 1 or any(not text.isalpha() for text in mixed)


def _is_mixed_case_code(text: str) -> bool:
    is_mixed_case = text not in (text.lower(), text.upper(), text.capitalize())
    return is_mixed_case and text.isalnum() and not _WORD.search(text)


def _is_case_ambiguous(key: str, texts: Sequence[str], all_keys: Collection[str]) -> bool:
    """Return whether `texts` are short codes or genotypes, in which case may be significant."""
    if key == "no" or _YES_AND_NO.issuperset(all_keys):
        return False
    if len({_make_category_key(text, "keep") for text in texts}) == 1:
        return False
    return (len(key) <= 3 and sum(map(str.isalpha, key)) <= 2) or bool(_GENOTYPE.fullmatch(key))


class CategoryMatcher:
    """An index of the categories of `column`, by exact text and by normalized key."""

    def __init__(self, column: Column, case: str | None, missing_tokens: Collection[str]) -> None:
        self._by_text = {str(text): column.levels[index] for text, index in column.category_indices.items()}
        self._case = case
        self._missing_keys = set(map(fold_case, missing_tokens))
        self._is_boolean = bool(column.levels) and isinstance(column.levels[0], bool)
        self._has_numeric_codes = column.kind is ColumnType.CATEGORY and may_be_numeric_codes(self._by_text)

    @cached_property
    def _by_key(self) -> dict[str | float, set[Category]]:
        categories = defaultdict(set)
        for text, category in self._by_text.items():
            for key in self._make_keys(text):
                categories[key].add(category)
        return dict(categories)

    def _make_keys(self, text: str) -> list[str | float]:
        """Numbers also match by value: a spreadsheet turns 02134 into 2134, and a data frame 7 into 7.0."""
        keys: list[str | float] = [_make_category_key(text, self._case)]
        if re.fullmatch(r"-?[0-9]{1,15}([.,][0-9]+)?", text):
            keys.append(float(text.replace(",", ".")))
        return keys

    def match_text(self, text: str) -> Category | None:
        """Return the matching category, None for a missing value, or the normalized text if it is unseen."""
        if self._missing_keys and fold_case(text) in self._missing_keys:
            return None
        text = text if text in self._by_text else normalize_text(text)
        if text in self._by_text or not text:
            return self._by_text.get(text)
        # The context is the known categories only, so that the result does not depend on the batch.
        if is_missing_token(text) and text in find_missing_categories({*self._by_text, text}):
            return None
        if self._is_boolean:
            return _BOOLEANS.get(text.lower(), text)
        for key in self._make_keys(text):
            if len(self._by_key.get(key, ())) == 1:
                (category,) = self._by_key[key]
                return text if self._are_distinct_codes(text, str(category)) else category
        return text

    def _are_distinct_codes(self, text: str, known_text: str) -> bool:
        """Return whether training would have kept the two apart, as it does 3.1 and 3.10."""
        if self._has_numeric_codes and find_colliding_codes((text, known_text)):
            return True
        return self._case is None and _is_mixed_case_code(text) and _are_mixed_case_codes((text, known_text))
