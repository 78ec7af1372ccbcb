"""A Parquet data set too large to hold, dealt into parts that each have all the rows of some items."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby, pairwise
from pathlib import Path
from typing import NamedTuple, TypeVar
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq

from ssol.errors import DataError, OutputError
from ssol.files import PathLike
from ssol.messages import listed, printable, quoted
from ssol.tables.columns.ids import named_ids, read_ids
from ssol.tables.formats.arrow import from_arrow
from ssol.tables.options import ReadOptions
from ssol.tables.raw import RawTable, distinct_text, spread, unmarked

_Thing = TypeVar("_Thing")
_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}
_NO_LABEL, _INDEX = "__HIVE_DEFAULT_PARTITION__", "__index_level_0__"
_SHARED = "every worker needs it under this path"


class RowGroup(NamedTuple):
    file: Path
    labels: dict[str, str | None]
    """The columns that only its folders hold, as `store=007` does. They stay text."""
    number: int
    rows: int


class DataSet(NamedTuple):
    schema: pa.Schema
    """All files have these columns."""
    groups: list[RowGroup]


def runs(things: Iterable[_Thing], size_of: Callable[[_Thing], int], size: int) -> Iterator[list[_Thing]]:
    """Neighbours together, until they reach `size`."""
    run, total = [], 0
    for thing in things:
        run.append(thing)
        if (total := total + size_of(thing)) >= size:
            yield run
            run, total = [], 0
    if run:
        yield run


@contextmanager
def _opened(file: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False) as opened:
            yield opened
    except (pa.ArrowException, OSError) as error:
        cure = _SHARED if isinstance(error, FileNotFoundError) else "a forecast in parts reads only Parquet files"
        raise DataError(f"Cannot read {printable(file)} ({quoted(error)}); {cure}.") from None


def _files(root: Path) -> list[Path]:
    """But for those whose names begin with a dot or an underscore."""
    if not (root.is_file() or root.is_dir()):
        raise DataError(f"There is no data set at {printable(root)}; give a Parquet file, or a folder of them.")
    for name, kind in _LOGS.items():
        if (root / name).exists():
            raise DataError(f"{printable(root)} is a {kind} table, which keeps old files too; export it as Parquet.")
    return sorted(map(Path, pyarrow.dataset.dataset(root, pa.schema([])).files))


def _columns(stored: pa.Schema) -> dict[str, pa.DataType]:
    """Without pandas' row numbers, which only some files may have, and without the codes, which differ by file."""
    fields = (one for one in stored if not (one.name == _INDEX and pa.types.is_integer(one.type)))
    return {one.name: one.type.value_type if pa.types.is_dictionary(one.type) else one.type for one in fields}


def open_data_set(path: PathLike) -> DataSet:
    root, schema, groups = Path(path).expanduser().resolve(), None, list[RowGroup]()
    for file in _files(root):
        with _opened(file) as opened:
            columns, about = _columns(opened.schema_arrow), opened.metadata
        if not about.num_rows:
            continue
        pairs = (map(unquote, name.split("=", 1)) for name in file.relative_to(root).parts[:-1] if "=" in name)
        labels = {name: None if text == _NO_LABEL else text for name, text in pairs if name not in columns}
        own = pa.schema(columns | dict.fromkeys(labels, pa.string()))
        try:
            if schema and (odd := sorted({*schema.names} ^ {*own.names})):
                raise ValueError(f"only one has {listed(odd)}")
            schema = pa.unify_schemas([schema or own, own], promote_options="permissive")
        except (pa.ArrowException, ValueError) as error:
            names = f"{printable(file)} and {printable(groups[-1].file)}"
            raise DataError(f"The columns of {names} differ ({printable(error)}); write all files alike.") from None
        groups += [RowGroup(file, labels, at, about.row_group(at).num_rows) for at in range(about.num_row_groups)]
    if schema is None:
        raise DataError(f"{printable(root)} has no rows; give a Parquet file, or a folder of them.")
    return DataSet(schema, groups)


def id_columns(schema: pa.Schema, options: ReadOptions) -> list[str]:
    """Those that are named. No part may guess them for itself."""
    named, joined = named_ids(RawTable(pd.DataFrame(columns=schema.names), schema.names), options, required=False)
    return joined or named


@dataclass(frozen=True)
class Parts:
    """They lie in Arrow files, each with a batch for every part."""

    schema: pa.Schema
    ids: list[str]
    count: int
    folder: Path
    files: Sequence[str] = ()

    def deal(self, number: int, groups: list[RowGroup], rows: int) -> list[str]:
        """Write these row groups, about so many `rows` to a file. Returns the files' names."""
        names, packing = list[str](), pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
        for run in runs(self._batches(groups), len, rows):
            table = pa.concat_tables(run)
            places = self._places(table)
            batch = pa.record_batch([column.combine_chunks() for column in table.columns], self.schema)
            batch = batch.take(places.argsort(kind="stable"))
            names.append(f"{number}-{len(names)}.arrow")
            try:
                with pa.ipc.new_file(str(self.folder / names[-1]), self.schema, options=packing) as file:
                    for first, stop in pairwise([0, *np.bincount(places, minlength=self.count).cumsum()]):
                        file.write_batch(batch[first:stop])
            except OSError as error:
                raise OutputError(f"Cannot write in {self.folder} ({quoted(error)}); {_SHARED}, and room.") from None
        return names

    def _batches(self, groups: list[RowGroup]) -> Iterator[pa.Table]:
        for (file, labels), own in groupby(groups, lambda group: group[:2]):
            with _opened(file) as opened:
                for batch in opened.iter_batches(row_groups=[group.number for group in own], use_threads=False):
                    given = {name: pa.repeat(pa.scalar(text, pa.string()), len(batch)) for name, text in labels.items()}
                    columns = dict(zip(batch.column_names, batch.columns, strict=True)) | given
                    yield pa.table(columns).select(self.schema.names).cast(self.schema)

    def _places(self, table: pa.Table) -> np.ndarray:
        """Each row's part. Ids that the reader takes for one are in the same, in every process."""
        hashes = np.zeros(len(table), np.uint64)
        for name in self.ids:
            codes, text = distinct_text(from_arrow(table[name]).iloc[:, 0])
            own = pd.util.hash_array(unmarked(text).str.normalize("NFC").to_numpy(object), categorize=False)
            hashes = hashes * np.uint64(1_000_003) + spread(own, codes, np.uint64(0))
        return (hashes % np.uint64(self.count)).astype(np.min_scalar_type(self.count))

    def table(self, *numbers: int) -> pa.Table:
        """The rows of these parts, each item's in their order. A lone part, as of a future with no ids, serves all."""
        batches = []
        for name in self.files:
            with pa.OSFile(str(self.folder / name)) as file:
                reader = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False))
                batches += [reader.get_batch(number) for number in {one % self.count for one in numbers}]
        return pa.Table.from_batches(batches, self.schema)

    def items(self, number: int) -> list[str | None]:
        return read_ids(from_arrow(self.table(number).select(self.ids)), self.ids).names if self.ids else []
