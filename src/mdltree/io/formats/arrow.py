"""Conversions between Arrow arrays, NumPy arrays and text.

`pa.array`, `pa.scalar` and `to_numpy` import pandas, which would add 0.3 s to a command's start-up time.
These functions use the buffers directly. Pass `make_scalar` results, not Python values, to compute kernels.
"""

import re
from collections.abc import Sequence
from decimal import Decimal
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mdltree.io.parsers.text import EncodedText

_NEEDS_QUOTES = re.compile(r"""\A\Z|\A\s|\s\Z|\A(?i:null)\Z|[][(){},:='"\\]""", re.ASCII)
_ESCAPED_BYTES = {byte: f"\\x{byte:02X}" for byte in range(256) if not 32 <= byte < 127 or byte in b"'\"\\"}


def make_string_array(texts: Sequence[str]) -> pa.ChunkedArray:
    joined = "".join(texts)
    lengths = map(len, texts if joined.isascii() else map(str.encode, texts))
    offsets = np.zeros(len(texts) + 1, np.int64)
    np.cumsum(np.fromiter(lengths, np.int64, len(texts)), out=offsets[1:])
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(joined.encode())]
    array = pa.Array.from_buffers(pa.large_string(), len(texts), buffers)
    # The 32-bit offsets of the string type limit a chunk to 2 GB.
    return pa.chunked_array([array.cast(pa.string()) if offsets[-1] < 2**31 else array])


def make_index_array(indices: np.ndarray) -> pa.Array:
    return pa.Array.from_buffers(pa.int64(), len(indices), [None, pa.py_buffer(indices.astype(np.int64))])


def make_scalar(text: str, arrow_type: pa.DataType | None = None) -> pa.Scalar:
    return make_string_array([text]).cast(arrow_type or pa.string())[0]


def convert_to_numpy(
    array: pa.ChunkedArray, dtype: type[np.number], null_value: float = np.nan
) -> np.ndarray:
    """Return a writable copy of `array` as `dtype`, with `null_value` in place of nulls."""
    array = array.cast(pa.from_numpy_dtype(dtype), safe=False)
    if array.null_count:
        array = pc.coalesce(array, make_scalar(str(null_value), array.type))
    chunks = [
        np.frombuffer(chunk.buffers()[1], dtype, chunk.offset + len(chunk))[chunk.offset :]
        for chunk in array.chunks
        if len(chunk)
    ]
    return np.concatenate([np.empty(0, dtype), *chunks])


def encode_strings(strings: pa.ChunkedArray) -> EncodedText:
    """Dictionary-encode a string array that has no nulls."""
    if not len(strings):
        return EncodedText.from_values([])
    chunks = strings.dictionary_encode().chunks  # All chunks share one dictionary.
    codes = convert_to_numpy(pa.chunked_array([chunk.indices for chunk in chunks]), np.int32)
    return EncodedText(chunks[-1].dictionary.to_pylist(), codes)


def decode_array(array: pa.ChunkedArray) -> pa.ChunkedArray:
    """Convert `array` to the equivalent type that compute kernels support. Durations become their ticks."""
    if pa.types.is_dictionary(array.type):
        array = array.cast(array.type.value_type)
    if isinstance(array.type, pa.BaseExtensionType) and not isinstance(array.type, pa.UuidType):
        array = array.cast(array.type.storage_type)
    if pa.types.is_duration(array.type):
        return array.cast(pa.int64())
    if pa.types.is_float16(array.type):
        return array.cast(pa.float32())
    if pa.types.is_string_view(array.type):
        return array.cast(pa.large_string())
    return array.cast(pa.large_binary()) if pa.types.is_binary_view(array.type) else array


def scatter_values(
    array: pa.ChunkedArray, rows: Sequence[int] | np.ndarray, values: pa.ChunkedArray
) -> pa.ChunkedArray:
    """Return a copy of `array`, in the same type, with `values` at `rows`."""
    indices = np.arange(len(array))
    indices[rows] = len(array) + np.arange(len(values))
    combined = pa.chunked_array([*decode_array(array).chunks, *decode_array(values).chunks])
    result = combined.take(make_index_array(indices))
    return _encode_like(result, array) if pa.types.is_dictionary(array.type) else result.cast(array.type)


def _encode_like(values: pa.ChunkedArray, original: pa.ChunkedArray) -> pa.ChunkedArray:
    """Encode `values` with the dictionary of `original`. Its indices are widened only if they overflow."""
    dictionary = (
        pa.chunked_array([*(chunk.dictionary for chunk in original.chunks), *values.chunks])
        .unique()
        .drop_null()
    )
    index_type = original.type.index_type
    if len(dictionary) > 2 ** (index_type.bit_width - pa.types.is_signed_integer(index_type)):
        index_type = pa.int32()
    indices = pc.index_in(values, dictionary).combine_chunks().cast(index_type)
    return pa.chunked_array(
        [pa.DictionaryArray.from_arrays(indices, dictionary, ordered=original.type.ordered)]
    )


def get_ticks_per_second(arrow_type: pa.DataType) -> int:
    return {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[arrow_type.unit]


def format_array(array: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return the text of each value, with "" for null. Timestamps with a time zone are formatted in UTC."""
    array = decode_array(array)
    arrow_type = array.type
    if pa.types.is_string(arrow_type) or pa.types.is_large_string(arrow_type):
        array.validate(full=True)  # The Parquet reader does not validate UTF-8.
    elif pa.types.is_floating(arrow_type):
        return make_string_array(_format_floats(array))
    elif pa.types.is_temporal(arrow_type):
        has_zone = pa.types.is_timestamp(arrow_type) and arrow_type.tz is not None
        array = (array.cast(pa.timestamp(arrow_type.unit)) if has_zone else array).cast(pa.string())
        array = pc.replace_substring_regex(array, r"\.0+$|(\.\d*[1-9])0+$", r"\1")
        if has_zone:
            array = pc.binary_join_element_wise(array, make_scalar("+00"), make_scalar(""))
    elif pa.types.is_integer(arrow_type) or pa.types.is_boolean(arrow_type):
        array = array.cast(pa.string())
    elif pa.types.is_nested(arrow_type):
        return make_string_array([text or "" for chunk in array.chunks for text in _format_nested(chunk)])
    else:
        return make_string_array(list(map(_format_object, array.to_pylist())))
    return pc.coalesce(array, make_scalar("", array.type)) if array.null_count else array


def format_values(array: pa.ChunkedArray) -> list[str]:
    """Return the result of `format_array` as a list."""
    return _format_floats(array) if pa.types.is_floating(array.type) else format_array(array).to_pylist()


def _format_floats(array: pa.ChunkedArray) -> list[str]:
    """Format like `repr`. Arrow's faster formatting differs from it for integers and in exponents."""
    texts = pc.coalesce(decode_array(array).cast(pa.string()), make_scalar("")).to_pylist()
    values = np.abs(convert_to_numpy(array, np.float64, null_value=0.5))
    is_equal_to_repr = (values >= 1e-4) & (values < 1e9) & (values != np.trunc(values))
    for index in np.flatnonzero(~is_equal_to_repr).tolist():
        texts[index] = repr(float(texts[index]))
    return texts


def _format_nested(array: pa.Array) -> list[str | None]:
    """Format lists, structs and maps as DuckDB does. Saved models have these texts as their categories."""
    if pa.types.is_struct(array.type):
        names = [_quote_text(field.name) for field in array.type]
        rows = zip(*map(_format_elements, array.flatten()), strict=True)
        texts = ["{" + ", ".join(map("{}: {}".format, names, row)) + "}" for row in rows]
    else:
        if is_map := pa.types.is_map(array.type):
            array = array.cast(pa.list_(pa.struct([array.type.key_field, array.type.item_field])))
            elements = map("{}={}".format, *map(_format_elements, array.flatten().flatten()))
        lengths = pc.list_value_length(array).to_pylist()
        items = elements if is_map else iter(_format_elements(array.flatten()))
        template = "{{{}}}" if is_map else "[{}]"
        texts = [template.format(", ".join(islice(items, length or 0))) for length in lengths]
    return [
        text if is_valid else None for text, is_valid in zip(texts, array.is_valid().to_pylist(), strict=True)
    ]


def _format_elements(array: pa.Array) -> list[str]:
    texts = format_values(pa.chunked_array([array]))
    if not pa.types.is_nested(array.type):
        texts = [_quote_text(text) if _NEEDS_QUOTES.search(text) else text for text in texts]
    return [
        text if is_valid else "NULL"
        for text, is_valid in zip(texts, array.is_valid().to_pylist(), strict=True)
    ]


def _quote_text(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


def _format_object(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode("latin-1").translate(_ESCAPED_BYTES)
    if isinstance(value, Decimal):
        return f"{value:f}"
    return "" if value is None else str(value)
