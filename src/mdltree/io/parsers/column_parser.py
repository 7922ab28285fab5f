"""The inferred parsing settings of one column, which apply to any batch of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from mdltree.data.schema import Category, Column, ColumnType
from mdltree.data.table import MISSING, ColumnData
from mdltree.errors import DataError
from mdltree.io.names import normalize_text
from mdltree.io.options import ColumnOptions
from mdltree.io.parsers.categories import CategoryMatcher
from mdltree.io.parsers.dates import parse_clocks, parse_dates
from mdltree.io.parsers.numbers import parse_numbers
from mdltree.io.parsers.text import EncodedText, ParseError

type _Categories = Sequence[Category | None]  # The category of each distinct text; None if it is missing.


@dataclass(frozen=True)
class ColumnParser:
    name: str
    kind: ColumnType
    options: ColumnOptions
    reference: Column | None = None  # The categories to match: a model's, or those listed in --kind.
    decimal_separator: str = "."
    unit: str = ""  # The suffix to remove.
    stated_unit: str | None = None  # The `Column.unit` of the result.
    date_format: str = "ymd"
    aliases: Mapping[str, str | None] = field(default_factory=dict)  # The result of `find_aliases`.
    notes: tuple[str, ...] = ()

    def parse_column(self, encoded: EncodedText) -> ColumnData:
        missing_tokens = self.options.missing_tokens
        column = Column(self.name, self.kind, unit=self.stated_unit)
        if column.is_clock:
            return column, parse_clocks(encoded, missing_tokens)[encoded.codes]
        if self.kind is ColumnType.NUMBER:
            numbers = parse_numbers(encoded, self.decimal_separator, missing_tokens, self.name, self.unit)
            return column, numbers[encoded.codes]
        if self.kind is ColumnType.DATE:
            timestamps = parse_dates(encoded, self.date_format, missing_tokens)
            return column, timestamps[encoded.codes]
        if self.reference is None:
            column, categories = self._collect_categories(encoded)
        else:
            column, categories = self._match_categories(self.reference, encoded)
        indices = column.category_indices
        codes = [MISSING if category is None else indices[category] for category in categories]
        return column, np.array(codes, np.int32)[encoded.codes]

    def _collect_categories(self, encoded: EncodedText) -> tuple[Column, _Categories]:
        categories = [self.aliases.get(text, text) for text in map(normalize_text, encoded.texts)]
        levels = sorted(category for category in dict.fromkeys(categories) if category is not None)
        if self.kind is ColumnType.ORDERED:
            levels = self._sort_numerically(levels)
        return _record_aliases(Column(self.name, self.kind, tuple(levels)), encoded, categories), categories

    def _sort_numerically(self, levels: list[str]) -> list[str]:
        decimal_separator = self.options.decimal_separator or "."
        try:
            numbers = parse_numbers(EncodedText.from_values(levels), decimal_separator, (), self.name)
        except ParseError:
            example = ",".join(levels[:8]) + (",..." if len(levels) > 8 else "")
            raise DataError(
                f"The categories of column {self.name!r} are not numbers, so they need an order. List them "
                f"from low to high, as in --kind {f'{self.name}=ordered:{example}'!r}."
            ) from None
        return [levels[index] for index in np.argsort(numbers, kind="stable")]

    @cached_property
    def _matcher(self) -> CategoryMatcher:
        assert self.reference is not None
        return CategoryMatcher(self.reference, self.options.case, self.options.missing_tokens)

    def _match_categories(self, reference: Column, encoded: EncodedText) -> tuple[Column, _Categories]:
        categories = list(map(self._matcher.match_text, encoded.texts))
        unseen = {
            index: category
            for index, category in enumerate(categories)
            if category is not None and category not in reference.category_indices
        }
        order = self.options.category_order
        if order and reference.levels == tuple(dict.fromkeys(order)):
            if unseen:
                reason = "is not in the order given to --kind. Add it there, or to --blank"
                raise ParseError(list(unseen), reason)
            return _record_aliases(reference, encoded, categories), categories
        if not unseen:
            return reference, categories
        levels = (*reference.levels, *sorted(set(unseen.values()), key=str))
        return replace(reference, levels=levels), categories


def _record_aliases(column: Column, encoded: EncodedText, categories: _Categories) -> Column:
    pairs = zip(encoded.texts, categories, strict=True)
    aliases = sorted((text, category) for text, category in pairs if category not in (None, text))
    return replace(column, spellings=tuple(aliases))
