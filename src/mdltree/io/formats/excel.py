"""Workbooks: xlsx, xls, xlsb and ods. Cells are converted to text, and then parsed like those of CSV."""

import io
import re
import warnings
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, override
from zipfile import BadZipFile, ZipFile

import numpy as np
import pyarrow as pa

from mdltree.data.clock import format_clock
from mdltree.data.schema import Column, ColumnType
from mdltree.data.table import ColumnData
from mdltree.errors import DataError
from mdltree.io.header_detection import SAMPLE_ROWS, detect_layout
from mdltree.io.names import fold_case
from mdltree.io.parsers.numbers import parse_plain_numbers
from mdltree.io.parsers.text import is_missing_token
from mdltree.io.raw_batch import RawBatch, ReadContext

# fastexcel adds midnight to a date, and 1899-12-31 to a time of day.
_DATETIME_PADDING = re.compile(r"(?<=^\d{4}-\d\d-\d\d) 00:00:00$|^1899-12-31 (?=\d\d:\d\d:[\d.]+$)")
_FORMAT_SAMPLE_ROWS = 1_000
_ERROR_CELL = re.compile(rb"(<(?:\w+:)?v>)#(?!N/A<)[A-Z_]+[!?]?(?=<)")
_EARLY_DATE = re.compile(r"(1899|190\d)-\d\d-\d\d")  # A duration outside 0 to 24 hours reads as one.
_ODS_CELL = re.compile(rb"<table:table-cell [^>]*office:value-type=.percentage.[^>]*>")
_ODS_VALUE = re.compile(rb"""office:value=["']([-+]?[\d.]+(?:[eE][-+]?\d{1,3})?)["']""")
_STYLES_PATH = "xl/styles.xml"
_PERCENT_STYLE = re.compile(rb"""%|numFmtId=["'](9|10)["']""")
_FORMAT_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]')  # A "%" in these does not scale the number.


@dataclass(eq=False, kw_only=True)
class _ExcelBatch(RawBatch):
    is_text: Sequence[np.ndarray]  # By column and sheet row: the cell is neither a number nor missing.

    def _stores_numbers(self, index: int) -> bool:
        return not self.is_text[index][np.array(self.line_numbers, np.intp) - 1].any()

    def stores_percentages(self, index: int) -> bool:
        texts = (text for text in self.get_texts(index) if not is_missing_token(text.strip()))
        return (
            next(texts, "").endswith("%")
            and all(text.endswith("%") for text in texts)
            and self._stores_numbers(index)
        )

    @override
    def read_typed_column(self, index: int, decimal_separator: str | None) -> ColumnData | None:
        if not self._stores_numbers(index):
            return super().read_typed_column(index, decimal_separator)
        suffix = "%" if self.stores_percentages(index) else ""
        texts = [text.removesuffix(suffix) for text in self.get_texts(index)]
        numbers = parse_plain_numbers(["" if is_missing_token(text.strip()) else text for text in texts], ".")
        column = Column(self.names[index], ColumnType.NUMBER, unit=suffix or None)
        return None if numbers is None else (column, numbers)

    @override
    def detect_decimal_separator(self, index: int) -> str | None:
        return None if self._stores_numbers(index) else super().detect_decimal_separator(index)


def read_excel(context: ReadContext, content: bytes | None = None) -> Iterator[RawBatch]:
    try:
        import fastexcel
    except ImportError:
        raise DataError("Reading Excel needs fastexcel. Run: pip install 'mdltree[excel]'") from None
    options = context.options
    content = content or Path(context.source.path).read_bytes()
    # Format 1 models have no units, and were fitted on durations as dates and ods percentages as fractions.
    schema_units = {(column.kind, column.unit) for column in context.schema or ()}
    try:
        if context.schema is None or (ColumnType.NUMBER, "%") in schema_units:
            content = _expose_ods_percentages(content)
        workbook = fastexcel.read_excel(content)
        sheet_name = _select_sheet(workbook, context)
        columns, is_text = _read_cells(workbook, sheet_name, content)
        if (ColumnType.DATE, None) not in schema_units:
            _restore_durations(workbook, sheet_name, columns)
    except fastexcel.FastExcelError as error:
        if "Unsupported cell error value" in str(error) and (patched := _replace_error_cells(content)):
            yield from read_excel(context, patched)
            return
        reason = str(error).partition("\n")[0].rstrip(".")
        raise DataError(
            f"Cannot read {context.source.label} as a workbook; it may be corrupt, password-protected, or "
            f"another type of archive ({reason})."
        ) from error
    skipped = set(options.skip_line)
    rows = enumerate(map(list, zip(*columns, strict=True)), 1)
    records = [(number, row) for number, row in rows if number not in skipped]
    sample = islice((record for record in records if any(record[1])), SAMPLE_ROWS + (options.header_row or 0))
    layout = detect_layout(list(sample), context, "row")
    if len(workbook.sheet_names) > 1 and options.sheet is None:
        note = f"Read the sheet {sheet_name!r}; --sheet selects another."
        layout = replace(layout, notes=(note, *layout.notes))
    for raw in layout.iter_batches(iter(records), context.batch_rows, None):
        batch = _ExcelBatch(**vars(raw), is_text=is_text)
        notes = [
            f"Column {batch.names[index]!r}: read percentages as displayed, so 60% is 60."
            for index in context.select_columns(batch.header)
            if batch.stores_percentages(index)
        ]
        yield replace(batch, notes=(*batch.notes, *notes))


def _replace_error_cells(content: bytes) -> bytes | None:
    """Return an xlsx file with #N/A in every error cell, or None if it has no other error values.

    fastexcel rejects a sheet that has a newer error value, such as #SPILL!.
    """
    output, n_replaced = io.BytesIO(), 0
    with ZipFile(io.BytesIO(content)) as archive, ZipFile(output, "w") as copy:
        for name in archive.namelist():
            member, count = _ERROR_CELL.subn(rb"\1#N/A", archive.read(name))
            copy.writestr(name, member)
            n_replaced += count
    return output.getvalue() if n_replaced else None


def _expose_ods_percentages(content: bytes) -> bytes:
    """Return an ods file with text such as 60% in its percentage cells, which fastexcel reads as 0.6."""

    def convert_cell(cell: re.Match[bytes]) -> bytes:
        tag = re.sub(rb"(?<=value-type=.)percentage", b"string", cell[0])
        return _ODS_VALUE.sub(
            lambda value: f'office:string-value="{Decimal(repr(float(value[1]))).scaleb(2):f}%"'.encode(), tag
        )

    with suppress(BadZipFile, KeyError, ValueError, zlib.error), ZipFile(io.BytesIO(content)) as archive:
        document, n_replaced = _ODS_CELL.subn(convert_cell, archive.read("content.xml"))
        if n_replaced:
            with ZipFile(output := io.BytesIO(), "w") as copy:
                for name in archive.namelist():
                    copy.writestr(name, document if name == "content.xml" else archive.read(name))
            return output.getvalue()
    return content


def _restore_durations(workbook: Any, sheet_name: str, columns: list[list[str]]) -> None:
    """Replace the dates around 1900 by clock text, in each column that stores them as durations."""
    load_sheet = partial(workbook.load_sheet, sheet_name, header_row=None)
    for index, texts in enumerate(columns):
        rows = [row for row, text in enumerate(texts) if _EARLY_DATE.match(text)]
        if rows and load_sheet(skip_rows=rows[0], n_rows=1).selected_columns[index].dtype == "duration":
            durations = pa.record_batch(load_sheet(skip_rows=0, dtypes="duration")).column(index)
            milliseconds = durations.cast(pa.int64()).to_pylist()
            for row in rows:
                if milliseconds[row] is not None:
                    texts[row] = format_clock(milliseconds[row] / 1000, with_days=False)


def _select_sheet(workbook: Any, context: ReadContext) -> str:
    """Return the sheet that --sheet specifies, or else the only visible one that contains a table."""
    names, requested = workbook.sheet_names, context.options.sheet
    if requested is not None:
        matches = [name for name in names if fold_case(name) == fold_case(str(requested))]
        matches = matches or [name for number, name in enumerate(names, 1) if str(number) == str(requested)]
        problem = f"has no sheet {requested!r}"
    else:
        matches = (_find_table_sheets(workbook) if len(names) > 1 else []) or names[:1]
        problem = "has several sheets"
    if len(matches) != 1:
        choices = ", ".join(map(repr, matches or names))
        raise DataError(f"The workbook {context.source.label} {problem}. Pass --sheet with one of {choices}.")
    return matches[0]


def _find_table_sheets(workbook: Any) -> list[str]:
    sheets = [workbook.load_sheet(name, header_row=None, dtypes="string") for name in workbook.sheet_names]
    visible = [sheet for sheet in sheets if sheet.visible == "visible" and sheet.height]
    max_cells = max((sheet.width * sheet.height for sheet in visible), default=0)
    # A sheet with one column, or a comparatively small one with two, is assumed to contain notes.
    tables = [
        sheet for sheet in visible if sheet.width > 2 or (sheet.width == 2 and sheet.height * 10 >= max_cells)
    ]
    return [sheet.name for sheet in tables or visible]


def _read_cells(workbook: Any, sheet_name: str, content: bytes) -> tuple[list[list[str]], list[np.ndarray]]:
    """Return the text of each column, and for each column a mask of the cells that are stored as text."""

    def load_columns(dtype: str) -> list[list[Any]]:
        sheet = workbook.load_sheet(sheet_name, header_row=None, skip_rows=0, dtypes=dtype)
        arrays = pa.record_batch(sheet).columns if sheet.width and sheet.height else []
        return [array.to_pylist() for array in arrays]

    # Only stored numbers and booleans load as booleans, which distinguishes 1.234 from the text "1.234".
    texts, numbers, booleans = map(load_columns, ("string", "float", "boolean"))
    columns = [list(map(_format_cell, *cells)) for cells in zip(texts, numbers, booleans, strict=True)]
    is_text = [np.array(list(map(_is_text, *cells))) for cells in zip(columns, booleans, strict=True)]
    if columns and _has_percent_style(content):
        sheet = workbook.load_sheet(sheet_name, header_row=None, dtypes="string")
        is_number = np.array([list(map(_is_number, *cells)) for cells in zip(columns, booleans, strict=True)])
        is_percentage = _find_percentages(
            content, sheet_name, sheet.selected_columns[0].absolute_index, is_number
        )
        for index, row in np.argwhere(is_percentage).tolist():
            # Decimal scaling is exact, whereas 0.07 * 100 is not 7.
            columns[index][row] = f"{Decimal(columns[index][row]).scaleb(2):f}%"
    return columns, is_text


def _format_cell(text: str | None, number: float | None, boolean: bool | None) -> str:
    if number is None or boolean is None:
        return _DATETIME_PADDING.sub("", text) if text and ":" in text else text or ""
    return text if text and number.is_integer() else repr(number)  # fastexcel rounds text to 9 decimals.


def _is_number(text: str, boolean: bool | None) -> bool:
    return boolean is not None and text[-1:].isdigit()


def _is_text(text: str, boolean: bool | None) -> bool:
    return boolean is None and not is_missing_token(text.strip())


def _has_percent_style(content: bytes) -> bool:
    """Check the xlsx style table, so that most workbooks avoid a second, slower pass with openpyxl."""
    if not content.startswith(b"PK"):
        return False
    with ZipFile(io.BytesIO(content)) as archive:
        return _STYLES_PATH in archive.namelist() and bool(_PERCENT_STYLE.search(archive.read(_STYLES_PATH)))


def _find_percentages(
    content: bytes, sheet_name: str, first_column: int, is_number: np.ndarray
) -> np.ndarray:
    """Return a mask, by column and row, of the numbers that have a percent format.

    Formats are read until `_FORMAT_SAMPLE_ROWS` rows after every column's first number. Later cells are
    assumed to have the format of the last number that was read.
    """
    n_columns, n_rows = is_number.shape
    n_sampled = min(int(is_number.argmax(axis=1).max()) + _FORMAT_SAMPLE_ROWS, n_rows)
    is_percentage = np.zeros_like(is_number)
    for row, formats in enumerate(
        _read_number_formats(content, sheet_name, first_column, n_columns, n_sampled)
    ):
        is_percentage[:, row] = ["%" in code and "%" in _FORMAT_LITERAL.sub("", code) for code in formats]
    for percentage_mask, number_mask in zip(is_percentage, is_number, strict=True):
        percentage_mask[n_sampled:] = percentage_mask[:n_sampled][number_mask[:n_sampled]][-1:].any()
    return is_percentage & is_number


def _read_number_formats(
    content: bytes, sheet_name: str, first_column: int, n_columns: int, n_rows: int
) -> list[list[str]]:
    try:
        from openpyxl import load_workbook
    except ImportError:
        raise DataError("Reading Excel needs openpyxl. Run: pip install 'mdltree[excel]'") from None
    try:
        with (
            warnings.catch_warnings(action="ignore"),  # openpyxl warns of features that saving would lose.
            closing(load_workbook(io.BytesIO(content), read_only=True, keep_links=False)) as workbook,
        ):
            rows = workbook[sheet_name].iter_rows(1, n_rows, first_column + 1, first_column + n_columns)
            return [[cell.number_format or "" for cell in row] for row in rows]
    except (KeyError, IndexError, OSError, SyntaxError, TypeError, ValueError) as error:
        raise DataError(
            f"Cannot determine which cells of the sheet {sheet_name!r} are percentages, because its number "
            "formats are corrupt. Save the workbook again, or as CSV."
        ) from error
