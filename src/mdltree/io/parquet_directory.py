"""Concatenation of Parquet files, so that the commands that read one file also accept a directory."""

from collections.abc import Mapping
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from mdltree.errors import DataError


def merge_parquet_files(partition_values: Mapping[str, Mapping[str, str]], output: IO[bytes]) -> None:
    """Write the files whose paths are the keys of `partition_values`, with those values as string columns."""
    schemas = []
    try:
        for path in partition_values:
            with pa.OSFile(path) as file:
                schemas.append(pq.read_schema(file))
        schema = pa.unify_schemas(schemas, promote_options="permissive")
        keys = [key for key in partition_values[path] if key not in schema.names]
        schema = pa.schema([*schema, *(pa.field(key, pa.string()) for key in keys)], schema.metadata)
        with pq.ParquetWriter(output, schema) as writer:
            for path, values in partition_values.items():
                with pa.OSFile(path) as file:
                    for batch in pq.ParquetFile(file).iter_batches():
                        for key in keys:
                            batch = batch.append_column(key, pa.repeat(values[key] or None, len(batch)))
                        writer.write_batch(batch.select(schema.names).cast(schema))
    except (pa.ArrowException, KeyError) as error:
        raise DataError(
            f"Cannot read {path!r} with the other files of its directory: they must be Parquet files with "
            f"the same columns ({str(error).rstrip('.')}). Only `mdltree fit` reads other directories."
        ) from error
