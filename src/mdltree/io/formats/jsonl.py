"""JSON Lines, with one object per line, or a JSON array of objects."""

import json
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from mdltree.errors import DataError
from mdltree.io.raw_batch import RawBatch, ReadContext

type _Record = tuple[int, dict[str, Any]]  # A line number and an object.

# Numbers are decoded as text, so that the output can reproduce them exactly.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str, strict=False)


def read_jsonl(context: ReadContext) -> Iterator[RawBatch]:
    if context.batch_rows is None:
        batch = list(_iter_records(context))
        yield _build_batch(batch, _collect_keys(batch, context))
        return
    keys = _collect_keys(_iter_records(context), context)
    records = _iter_records(context)
    while batch := list(islice(records, context.compute_batch_rows(len(keys)))):
        yield _build_batch(batch, keys)


def _iter_records(context: ReadContext) -> Iterator[_Record]:
    with context.source.open_text() as file:
        is_first = True
        for number, line in enumerate(file, 1):
            if not line.strip() or number in context.options.skip_line:
                continue
            is_array = is_first and line.lstrip().startswith("[")
            rows = _parse_json(line + file.read(), number) if is_array else [_parse_json(line, number)]
            if not all(isinstance(row, dict) for row in rows):
                raise DataError(f'Line {number} must contain an object for each row, such as {{"age": 31}}.')
            yield from enumerate(rows, number)
            is_first = False


def _parse_json(text: str, first_line: int) -> Any:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        line = first_line + min(error.lineno, text.rstrip().count("\n") + 1) - 1
        raise DataError(
            f"Line {line} is not JSON ({error.msg}). Each line must contain one complete object."
        ) from None
    except RecursionError:
        raise DataError(f"Line {first_line} is nested too deeply to be a row of a table.") from None


def _collect_keys(records: Iterable[_Record], context: ReadContext) -> list[str]:
    """Return the keys of all objects, in order of first occurrence."""
    keys: dict[str, Any] = {}
    for _, row in records:
        keys |= row
    if not keys:
        raise context.source.make_empty_error()
    return list(keys)


def _build_batch(records: list[_Record], keys: list[str]) -> RawBatch:
    return RawBatch(
        header=list(map(_format_value, keys)),
        n_rows=len(records),
        columns=[[_format_value(row.get(key)) for _, row in records] for key in keys],
        line_numbers=[number for number, _ in records],
    )


def _format_value(value: Any) -> str:
    if not isinstance(value, str):
        value = "" if value is None else json.dumps(value, ensure_ascii=False)
    # JSON can escape a lone surrogate, which UTF-8 cannot encode.
    return value if value.isascii() else value.encode(errors="replace").decode()
