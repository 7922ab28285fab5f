"""Reading and writing data files: `Source` -> `RawBatch` -> statistics -> column parsers -> `ParsedBatch`.

options, names       Read options; matching of column names
sources              Directories, globs, standard input, gzip and format detection
parquet_directory    Copies a directory of Parquet files into one file, for sequential reading
formats/             One module per file format. Each yields `raw_batch.RawBatch` objects
header_detection     The header, preamble and footer rows of text files and workbooks
column_statistics    Additive statistics of a column's text
type_inference       Chooses a `ColumnParser` for each column from those statistics
parsers/             Conversion of text to numbers, dates and categories
batch_parser         The statistics, inference and parsing steps for one batch
reader               Runs those steps sequentially on one file
partitioned_reader   Runs them as a map-reduce on many files
chunks               Splits files into the units of that map-reduce
writer, sinks        Writes the input rows with imputed values and added columns
"""

from mdltree.io.batch_parser import ParsedBatch
from mdltree.io.names import NameResolver, fold_case, resolve_name
from mdltree.io.options import FORMATS, INSTANCE_WEIGHT_COLUMN, ReadOptions
from mdltree.io.reader import fits_in_memory, read_batches, read_file, read_table
from mdltree.io.sources import list_files
from mdltree.io.writer import Writer, open_writer

__all__ = [
    "FORMATS",
    "INSTANCE_WEIGHT_COLUMN",
    "NameResolver",
    "ParsedBatch",
    "ReadOptions",
    "Writer",
    "fits_in_memory",
    "fold_case",
    "list_files",
    "open_writer",
    "read_batches",
    "read_file",
    "read_table",
    "resolve_name",
]
