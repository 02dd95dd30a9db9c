"""Reads records by number from each file format, without TensorFlow."""

from __future__ import annotations

import array
import bisect
import functools
import itertools
import os
import struct
import threading
from collections.abc import Sequence
from typing import IO, Any

import google_crc32c
import numpy as np
from etils import epath

from tfds_seqfeat.sources.source import Source
from tfds_seqfeat.tfds_private import FileInstruction


class Records:
    """Safe to call from several threads."""

    def __init__(self, source: Source, shuffled: bool = False) -> None:
        if source.file_format not in _FORMATS:
            raise ValueError(
                f"{source.name} is stored as {source.file_format}. Use one of {list(_FORMATS)}."
            )
        forked = _ArrayRecordFile.first_process not in (None, os.getpid())
        if forked and source.file_format == "array_record":
            raise RuntimeError(
                "ArrayRecord crashes in a process forked from one that has read it. Give "
                "DataLoader multiprocessing_context='spawn', or num_workers=0: load_numpy has "
                "threads of its own."
            )
        self.source = source
        self._starts = np.cumsum([0, *(file.take for file in source.files)])
        opener = functools.partial(_FORMATS[source.file_format], shuffled=shuffled)
        # A global shuffle returns to every file, so all stay open.
        everywhere = shuffled and source.file_format != "tfrecord"
        self._open = functools.lru_cache(None if everywhere else 64)(opener)

    def read(self, indices: Sequence[int]) -> list[bytes]:
        records = [b""] * len(indices)
        places = sorted(zip(self._locate(indices), range(len(indices)), strict=True))
        for number, group in itertools.groupby(places, lambda place: place[0][0]):
            rows, slots = zip(*((row, slot) for (_, row), slot in group), strict=True)
            file = self.source.files[number]
            try:
                found = self._open(file).read(list(rows))
            except FileNotFoundError:
                raise
            except (ValueError, RuntimeError, IndexError, struct.error, OSError) as error:
                raise OSError(
                    f"{file.filename} is damaged or cannot be read ({error}). Copy or build the "
                    f"dataset again."
                ) from error
            for slot, record in zip(slots, found, strict=True):
                records[slot] = record
        return records

    def ids(self, indices: Sequence[int]) -> list[bytes]:
        """What TFDS calls the examples under `add_tfds_id`."""
        prefixes, files = self.source.id_prefixes, self.source.files
        return [
            f"{prefixes[files[n].filename]}__{row}".encode() for n, row in self._locate(indices)
        ]

    def _locate(self, indices: Sequence[int]) -> list[tuple[int, int]]:
        numbers = np.searchsorted(self._starts, indices, side="right") - 1
        rows = (indices - self._starts[numbers]).tolist()
        return [
            (n, row + self.source.files[n].skip)
            for n, row in zip(numbers.tolist(), rows, strict=True)
        ]


class _TfRecordFile:
    """The format has no index, so this builds one as far as it has been asked to read."""

    _HEAD = struct.Struct("<8sI")

    def __init__(self, file: FileInstruction, shuffled: bool) -> None:
        self._path = epath.Path(file.filename)
        self._offsets = array.array("q", [0])
        self._lock = threading.Lock()

    def read(self, rows: list[int]) -> list[bytes]:
        with self._path.open("rb") as stream:
            with self._lock:
                self._index(stream, rows[-1] + 1)
            records = []
            for row in rows:
                start = self._offsets[row] + self._HEAD.size
                stream.seek(start)
                records.append(stream.read(self._offsets[row + 1] - start - 4))
                self._verify(records[-1], struct.unpack("<I", stream.read(4))[0])
            return records

    def _index(self, stream: IO[bytes], count: int) -> None:
        while len(self._offsets) <= count:
            stream.seek(self._offsets[-1])
            length, checksum = self._HEAD.unpack(stream.read(self._HEAD.size))
            self._verify(length, checksum)
            size = self._HEAD.size + int.from_bytes(length, "little") + 4
            self._offsets.append(self._offsets[-1] + size)

    @staticmethod
    def _verify(data: bytes, masked: int) -> None:
        crc = google_crc32c.value(data)
        if ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF != masked:
            raise ValueError("a record's checksum does not match")


class _ArrayRecordFile:
    # The process in which ArrayRecord first ran, and started a thread that a fork leaves behind.
    first_process: int | None = None

    def __init__(self, file: FileInstruction, shuffled: bool) -> None:
        from array_record.python.array_record_module import ArrayRecordReader

        _ArrayRecordFile.first_process = os.getpid()
        options = "readahead_buffer_size:0,max_parallelism:0"
        self._reader = ArrayRecordReader(
            os.fspath(file.filename), options, file_reader_buffer_size=32768
        )
        self._lock = threading.Lock()
        _check_count(file, self._reader.num_records())

    def read(self, rows: list[int]) -> list[bytes]:
        with self._lock:
            return self._reader.read(rows)


class _ParquetFile:
    """Rows come in groups. A shuffle keeps all that it has read, as TFDS keeps the table."""

    def __init__(self, file: FileInstruction, shuffled: bool) -> None:
        import pyarrow.parquet

        self._file = pyarrow.parquet.ParquetFile(epath.Path(file.filename).open("rb"))
        groups = map(self._file.metadata.row_group, range(self._file.num_row_groups))
        self._starts = [0, *itertools.accumulate(group.num_rows for group in groups)]
        self._group = functools.lru_cache(None if shuffled else 2)(self._read_group)
        self._lock = threading.Lock()
        _check_count(file, self._starts[-1])

    def read(self, rows: list[int]) -> list[bytes]:
        groups = [bisect.bisect(self._starts, row) - 1 for row in rows]
        with self._lock:
            return [
                self._group(n)[row - self._starts[n]] for n, row in zip(groups, rows, strict=True)
            ]

    def _read_group(self, number: int) -> list[bytes]:
        return self._file.read_row_group(number, use_threads=False).column(0).to_pylist()


def _check_count(file: FileInstruction, found: int) -> None:
    if found != file.examples_in_shard:
        raise ValueError(
            f"it holds {found} examples where the dataset lists {file.examples_in_shard}"
        )


_FORMATS: dict[str, Any] = {
    "tfrecord": _TfRecordFile,
    "array_record": _ArrayRecordFile,
    "parquet": _ParquetFile,
}
