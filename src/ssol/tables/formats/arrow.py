"""Parquet files, and tables of pyarrow and polars."""

from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ssol import limits
from ssol.errors import DataError
from ssol.messages import quoted
from ssol.panel.items import TEXT

PACKED_ROWS = 1_000_000  # from here on, a column that repeats its texts holds each only once
_LONG_TEXT = 256  # bytes a cell, on average


def to_pandas(table: pa.Table) -> pd.DataFrame:
    types = dict.fromkeys((pa.string(), pa.large_string(), pa.string_view()), TEXT)
    return table.to_pandas(date_as_object=False, use_threads=False, types_mapper=types.get)


def from_arrow(source: Any) -> pd.DataFrame:
    """Anything that offers Arrow's stream interface: a table, or one column."""
    name = getattr(source, "name", "") or "value"
    if hasattr(source, "to_arrow"):  # polars streams views, which pyarrow 17 lacks
        source = source.to_arrow()
    stream = pa.chunked_array([source] if isinstance(source, pa.Array) else source)
    if not pa.types.is_struct(stream.type):
        return to_pandas(pa.table({name: stream}))
    table = source if isinstance(source, pa.Table) else pa.Table.from_struct_array(stream)
    fields = [field.with_type(_plain(field.type)) for field in table.schema]
    return to_pandas(table.cast(pa.schema(fields, table.schema.metadata)))


def _plain(kind: pa.DataType) -> pa.DataType:
    """pandas takes neither the views nor the unsigned codes of polars."""
    if pa.types.is_dictionary(kind):
        return pa.dictionary(pa.int32(), _plain(kind.value_type))
    return pa.large_string() if pa.types.is_string_view(kind) else kind


def read_parquet(data: bytes, name: str) -> tuple[pd.DataFrame, list[str]]:
    """The table, and the columns of text that are categorical only to save memory."""
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(pa.BufferReader(data))
        about = file.metadata
        limits.check_channels(about.num_columns)
        limits.check_cells(about.num_rows, about.num_columns)
        groups = [about.row_group(at) for at in range(about.num_row_groups)]
        chunks = [(group.column(at), file.schema.column(at)) for group in groups for at in range(about.num_columns)]
        least = sum(chunk.num_values * max(4, column.length) for chunk, column in chunks)
        limits.check_unpacked(name, len(data), max(least, sum(group.total_byte_size for group in groups)))
        # Text that is stored once, or as a change to the cell above, may be of any size when it is spelled out.
        texts = [chunk for chunk, _ in chunks if chunk.physical_type == "BYTE_ARRAY"]
        deltas = [chunk for chunk in texts if any(encoding.startswith("DELTA") for encoding in chunk.encodings)]
        _check_deltas(file, deltas, name, len(data))
        coded = {chunk.path_in_schema for chunk in texts} - {chunk.path_in_schema for chunk in deltas}
        table = pq.ParquetFile(pa.BufferReader(data), read_dictionary=sorted(coded)).read(use_threads=False)
        packed = []
        for at, (field, column) in enumerate(zip(file.schema_arrow, table.columns, strict=True)):
            if (spelled := sum(map(_spelled_out, column.chunks))) > _LONG_TEXT * len(column):
                limits.check_unpacked(name, len(data), spelled)
            if column.type != field.type and field.name in coded and len(column) >= PACKED_ROWS:
                packed.append(field.name)
            elif column.type != field.type:
                table = table.set_column(at, field, column.cast(field.type))
        return to_pandas(table), packed
    except DataError:
        raise
    except (pa.ArrowException, OSError, ValueError, KeyError, TypeError) as error:
        raise DataError(f"{name} is a damaged Parquet file ({quoted(error)}); write it again.") from None


def _check_deltas(file: Any, chunks: list[Any], name: str, packed_bytes: int) -> None:
    if not chunks:
        return
    longest_cell = max(chunk.total_uncompressed_size for chunk in chunks)
    rows, total = max(1, limits.FREE_BYTES // longest_cell, packed_bytes // 1024), 0
    for batch in file.iter_batches(rows, columns=sorted({chunk.path_in_schema for chunk in chunks})):
        total += batch.nbytes
        limits.check_unpacked(name, packed_bytes, total)


def _spelled_out(cells: pa.Array) -> int:
    """The bytes of text that an array's codes stand for."""
    if pa.types.is_dictionary(cells.type) and not pa.types.is_primitive(cells.type.value_type):
        return pc.sum(pc.binary_length(cells.dictionary).take(cells.indices)).as_py() or 0
    if pa.types.is_struct(cells.type):
        return sum(map(_spelled_out, cells.flatten()))
    return _spelled_out(cells.values) if hasattr(cells, "values") else 0
