"""Finds each episode's rows in LeRobot's Parquet files, and reads them a few at a time."""

import collections
import pathlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tfds_seqfeat.codecs.files import naming_errors
from tfds_seqfeat.tools.importers.lerobot.meta import Episode, Metadata

_BUFFER_BYTES = 1 << 20


class Rows(NamedTuple):
    """A run of rows in a file."""

    path: pathlib.Path
    start: int
    stop: int


class DataFiles:
    """Knows where the rows of each episode are, from the files' own `episode_index` column.

    LeRobot reads all files as one table, so it never notices if the metadata names a wrong one.

    Attributes:
        columns: The names of each file's columns.
        types: The types that each column has, in any file.
        runs: The rows that have each `episode_index`.
    """

    def __init__(self, metadata: Metadata) -> None:
        self._metadata = metadata
        self._errors: dict[pathlib.Path, str] = {}
        self.columns: dict[pathlib.Path, list[str]] = {}
        self.types: dict[str, list[pa.DataType]] = collections.defaultdict(list)
        self.runs: dict[int, list[Rows]] = collections.defaultdict(list)
        named = (episode.data_file for episode in metadata.episodes)
        paths: dict[pathlib.Path, None] = {}
        for written in dict.fromkeys([*named, *metadata.parquet_files("data")]):
            try:
                paths[metadata.file(written)] = None
            except ValueError:  # `rows_of` meets it again, if an episode needs this file.
                continue
        for path in paths:
            try:
                self._scan(path)
            except ValueError as error:
                self._errors[path] = str(error)

    def rows_of(self, episode: Episode) -> Rows:
        runs = self.runs.get(episode.index, [])
        if len(runs) != 1:
            path = self._metadata.file(episode.data_file)
            runs = [run for run in runs if run.path == path]
            if len(runs) != 1:
                cause = "are not all together" if runs else "are missing"
                raise ValueError(
                    self._errors.get(path, f"{path}: its rows {cause}. Download the file again.")
                )
        (rows,) = runs
        if rows.stop - rows.start != episode.length:
            raise ValueError(
                f"{rows.path} has {rows.stop - rows.start:,} rows of it, but the metadata gives it "
                f"{episode.length:,}. Download both again."
            )
        return rows

    def _scan(self, path: pathlib.Path) -> None:
        with naming_errors(path):
            try:
                file = pq.ParquetFile(path)
            except pa.ArrowInvalid:
                raise ValueError(
                    "the file is truncated, or is no Parquet file. Download it again."
                ) from None
            with file:
                schema = file.schema_arrow
                column = file.read(["episode_index"], use_threads=False)["episode_index"]
            indices = leaves(column.combine_chunks()).to_numpy()
        self.columns[path] = schema.names
        for field in schema:
            if field.type not in self.types[field.name]:
                self.types[field.name].append(field.type)
        starts = np.flatnonzero(np.diff(indices, prepend=-1)).tolist()
        for start, stop in zip(starts, [*starts[1:], len(indices)], strict=False):
            self.runs[int(indices[start])].append(Rows(path, start, stop))


class ColumnReader:
    """Reads some columns of any rows. Runs that are asked for in order share one pass of a file."""

    def __init__(self, columns: Sequence[str], batch_rows: int) -> None:
        self._columns, self._batch_rows = list(columns), batch_rows
        self._idle: collections.deque[_Pass] = collections.deque(maxlen=1)

    def batches(self, rows: Rows) -> Iterator[pa.RecordBatch]:
        """Several of these may be under way at once, and any may be abandoned."""
        try:
            reading = self._idle.pop()
        except IndexError:
            reading = None
        at = rows.start
        while at < rows.stop:
            with naming_errors(rows.path):
                if reading is None or not reading.is_near(rows.path, at):
                    reading = _Pass(rows.path, self._columns, at, self._batch_rows)
                batch = reading.take(at, rows.stop)
            at += len(batch)
            if at == rows.stop:  # The caller need not come back for the end.
                self._idle.append(reading)
            yield batch


class _Pass:
    """Goes forward through a file, from the row group that has the row `start`."""

    def __init__(self, path: pathlib.Path, columns: list[str], start: int, batch_rows: int) -> None:
        file = pq.ParquetFile(path, buffer_size=_BUFFER_BYTES, pre_buffer=False)
        if missing := [name for name in columns if name not in file.schema_arrow.names]:
            raise ValueError(f"it lacks {missing}, which other files have. Download it again.")
        sizes = [file.metadata.row_group(n).num_rows for n in range(file.num_row_groups)]
        self._path, self._group_starts = path, np.cumsum([0, *sizes])
        groups = range(self._group_of(start), len(sizes))
        # Given several groups at once, Arrow keeps what it has read of each.
        self._batches = (
            batch
            for group in groups
            for batch in file.iter_batches(batch_rows, [group], columns, use_threads=False)
        )
        self._batch, self._batch_start = next(self._batches), int(self._group_starts[groups[0]])

    def is_near(self, path: pathlib.Path, row: int) -> bool:
        """Says whether going on to a row costs no more than starting anew."""
        if path != self._path or row < self._batch_start:
            return False
        return self._group_of(row) <= self._group_of(self._batch_start + len(self._batch))

    def take(self, start: int, stop: int) -> pa.RecordBatch:
        """Gives one or more rows from `start`, and none from `stop` on."""
        while start >= self._batch_start + len(self._batch):
            self._batch_start += len(self._batch)
            self._batch = next(self._batches)
        return self._batch.slice(start - self._batch_start, stop - start)

    def _group_of(self, row: int) -> int:
        return int(np.searchsorted(self._group_starts, row, "right")) - 1


def levels(array: pa.Array) -> Iterator[pa.Array]:
    """Yields an array, then the elements of its lists, and so on down to those that are none."""
    while True:
        array = array.storage if isinstance(array, pa.ExtensionArray) else array
        yield array
        if not isinstance(array.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
            return
        array = array.flatten()


def leaves(array: pa.Array) -> pa.Array:
    return list(levels(array))[-1]
