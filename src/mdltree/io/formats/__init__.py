"""File formats. Each module splits a file into `RawBatch` objects, and leaves type inference to the caller.

csv, large_csv   Delimited text; its pyarrow fast path for large files
parquet          Parquet input
parquet_sink     Parquet output
excel, jsonl, arff
arrow            Conversions between Arrow arrays, NumPy and text

The modules that import pyarrow are imported on demand, so that small text files do not load it.
"""

from collections.abc import Iterator

from mdltree.io.formats.arff import read_arff
from mdltree.io.formats.csv import open_csv
from mdltree.io.formats.jsonl import read_jsonl
from mdltree.io.raw_batch import RawBatch, ReadContext


def read_raw_batches(context: ReadContext) -> Iterator[RawBatch]:
    """Return the batches of a file in order: at least one, and exactly one if `batch_rows` is None."""
    match context.source.format:
        case "arff":
            return read_arff(context)
        case "jsonl":
            return read_jsonl(context)
        case "excel":
            from mdltree.io.formats.excel import read_excel

            return read_excel(context)
        case "parquet":
            from mdltree.io.formats.parquet import ParquetFile

            return ParquetFile(context).iter_batches()
    file = open_csv(context)
    if context.batch_rows is None and file.is_large:
        from mdltree.io.formats.large_csv import read_large_csv

        return iter([read_large_csv(file)])
    return file.iter_batches(context.compute_batch_rows(len(file.layout.header)))
