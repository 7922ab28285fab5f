"""The interface of an output format, and its implementation for CSV and TSV."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import IO, NamedTuple, Protocol

from mdltree.io.raw_batch import RawBatch

# A cell that starts with =, or starts with +, - or @ and contains a call or a pipe. Not +1 (555) 0100.
_FORMULA = re.compile(r"[\t\r\n]*(?:=|[-+@].*?(?:[^\W\d][\w.]{0,64}\(|\b[A-Z]{2,64} +\(|\|))", re.DOTALL)
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class ColumnUpdate(NamedTuple):
    """The imputed values of an input column."""

    rows: list[int]
    texts: list[str]
    numbers: list[float] | None  # As encoded in a `Table`; None for categories.


class AddedColumn(NamedTuple):
    name: str
    texts: list[str]  # "" for a missing value.
    dtype_kind: str  # The NumPy kind code of the values.


@dataclass(frozen=True)
class OutputBatch:
    raw: RawBatch
    updates: Mapping[int, ColumnUpdate]  # By column index in `raw`.
    added: Sequence[AddedColumn]

    @property
    def names(self) -> list[str]:
        return [*self.raw.header, *(column.name for column in self.added)]

    def get_texts(self, index: int) -> Sequence[str]:
        """Return the text of an input column, with its update applied."""
        if index not in self.updates:
            return self.raw.get_texts(index)
        texts = list(self.raw.get_texts(index))
        for row, text in zip(self.updates[index].rows, self.updates[index].texts, strict=True):
            texts[row] = text
        return texts


class Sink(Protocol):
    @property
    def notes(self) -> list[str]:
        """Messages about changes that the sink made to the data."""

    def write_batch(self, batch: OutputBatch) -> None: ...


class CsvSink:
    def __init__(
        self, stream: IO[bytes], separator: str, escapes_formulas: bool, is_terminal: bool = False
    ) -> None:
        self._stream = stream
        self._separator = separator
        self._escapes_formulas = escapes_formulas
        self._is_terminal = is_terminal
        self._n_formulas = 0
        self._has_header = False

    @property
    def notes(self) -> list[str]:
        if not self._n_formulas:
            return []
        cells = "1 cell" if self._n_formulas == 1 else f"{self._n_formulas:,} cells"
        return [
            f"Added an apostrophe to {cells} that a spreadsheet would run as a formula. --raw disables this."
        ]

    def write_batch(self, batch: OutputBatch) -> None:
        if not self._has_header:
            self._write_rows([[name] for name in self._escape_cells(batch.names)])
            self._has_header = True
        columns = [
            *map(batch.get_texts, range(len(batch.raw.header))),
            *(column.texts for column in batch.added),
        ]
        self._write_rows(list(map(self._escape_cells, columns)))

    def _write_rows(self, columns: Sequence[Sequence[str]]) -> None:
        rows = map(self._separator.join, zip(*columns, strict=True))
        lines = rows if len(columns) > 1 else (row or '""' for row in rows)  # Readers skip an empty line.
        text = "\n".join([*lines, ""])
        if self._is_terminal:
            text = _CONTROL_CHARACTER.sub(lambda match: repr(match[0])[1:-1], text)
        self._stream.write(text.encode())

    def _escape_cells(self, texts: Sequence[str]) -> Sequence[str]:
        joined = "".join(texts)  # One scan shows that most columns need no escaping.
        if self._escapes_formulas and any(character in joined for character in "=(|"):
            formulas = set(filter(_FORMULA.match, set(texts)))
            self._n_formulas += sum(map(formulas.__contains__, texts))
            texts = ["'" + text if text in formulas else text for text in texts]
        special_characters = self._separator + '"\n\r'
        if not any(character in joined for character in special_characters):
            return texts
        needs_quotes = re.compile(f"[{special_characters}]").search
        return ['"' + text.replace('"', '""') + '"' if needs_quotes(text) else text for text in texts]
