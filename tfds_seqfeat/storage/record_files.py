"""Reads rows by number from one file of each format, without TensorFlow."""

import array
import bisect
import itertools
import os
import struct
from collections.abc import Callable
from typing import Protocol

from tfds_seqfeat.data.locks import Lock
from tfds_seqfeat.features.tfds_private import FileInstruction
from tfds_seqfeat.storage import framing
from tfds_seqfeat.storage.framing import HEAD_BYTES, TAIL_BYTES
from tfds_seqfeat.storage.remote_file import RemoteFile

# To find a Parquet file's footer, pyarrow reads this many bytes at its end.
_PARQUET_TAIL = 64 << 10
_PARQUET_LOSS = (
    "; TFDS 4.9.10 loses examples when it writes Parquet, so build with "
    "file_format='array_record' or 'tfrecord'"
)


class RecordFile(Protocol):
    def read(self, rows: list[int]) -> list[bytes]:
        """Gives the records with these numbers, which are sorted. Threads may call it at once."""


class TfRecordFile:
    """The format has no index, so this finds the records as far as it has been asked to read."""

    def __init__(self, file: FileInstruction) -> None:
        self._frames, self._lock = framing.Frames(os.fspath(file.filename)), Lock()

    def read(self, rows: list[int]) -> list[bytes]:
        with self._lock:
            self._frames.find(rows[-1] + 1)
        return self._frames.read(rows)

    def read_if_found(self, rows: list[int]) -> list[bytes] | None:
        """Gives None unless the records were found earlier, and still have their checksums.

        That spares a shuffle, which takes one record from each of many files, all other checks.
        """
        if rows[-1] + 1 >= len(self._frames.starts):
            return None
        try:
            return self._frames.read(rows)
        except ValueError, OSError:
            return None


class RemoteTfRecordFile:
    """The same for a file in a store, which is read as a stream."""

    def __init__(self, remote: RemoteFile) -> None:
        self._remote, self._starts, self._lock = remote, array.array("q", [0]), Lock()

    def read(self, rows: list[int]) -> list[bytes]:
        starts, records = self._starts, []
        with self._remote.open() as stream:
            with self._lock:
                while len(starts) <= rows[-1] + 1:
                    stream.seek(starts[-1])
                    starts.append(starts[-1] + framing.frame_size(stream.read(HEAD_BYTES)))
            for row in rows:
                stream.seek(starts[row] + HEAD_BYTES)
                records.append(stream.read(starts[row + 1] - starts[row] - HEAD_BYTES - TAIL_BYTES))
                framing.verify(records[-1], *struct.unpack("<I", stream.read(TAIL_BYTES)))
        return records


class ArrayRecordFile:
    # The process in which ArrayRecord first ran, and started a thread that a fork leaves behind.
    first_process: int | None = None

    def __init__(self, file: FileInstruction) -> None:
        from array_record.python.array_record_module import ArrayRecordReader

        ArrayRecordFile.first_process = os.getpid()
        options = "readahead_buffer_size:0,max_parallelism:0"
        self._reader = ArrayRecordReader(
            os.fspath(file.filename), options, file_reader_buffer_size=32768
        )
        self._lock = Lock()
        _check_count(file, self._reader.num_records())

    def read(self, rows: list[int]) -> list[bytes]:
        with self._lock:
            return self._reader.read(rows)


class ParquetFile:
    """Rows are read a group at a time. The file is open only while a group is read."""

    def __init__(self, file: FileInstruction, remote: RemoteFile | None = None) -> None:
        import pyarrow.parquet

        self._open = remote.open if remote else lambda: open(file.filename, "rb")  # noqa: SIM115
        if remote:
            # Even pieces serve a footer that is longer than the tail.
            remote.cut_at(range(0, remote.size, _PARQUET_TAIL), remote.size - _PARQUET_TAIL)
        with self._open() as stream:
            self._metadata = pyarrow.parquet.read_metadata(stream)
        groups = [self._metadata.row_group(n) for n in range(self._metadata.num_row_groups)]
        if remote:
            columns = [group.column(0) for group in groups]
            starts = [x.dictionary_page_offset or x.data_page_offset for x in columns]
            remote.cut_at(starts, remote.size - _PARQUET_TAIL)
        self._starts = [0, *itertools.accumulate(group.num_rows for group in groups)]
        _check_count(file, self._starts[-1], _PARQUET_LOSS)

    def read(
        self,
        rows: list[int],
        read_group: Callable[[ParquetFile, int], list[bytes]] | None = None,
    ) -> list[bytes]:
        """`read_group` may stand in for the method of that name, to keep what it has read."""
        records = []
        for number, members in itertools.groupby(
            rows, lambda row: bisect.bisect(self._starts, row) - 1
        ):
            group = (read_group or ParquetFile.read_group)(self, number)
            records += [group[row - self._starts[number]] for row in members]
        return records

    def read_group(self, number: int) -> list[bytes]:
        import pyarrow.parquet

        with self._open() as stream:
            file = pyarrow.parquet.ParquetFile(stream, metadata=self._metadata, pre_buffer=False)
            return file.read_row_group(number, use_threads=False).column(0).to_pylist()


def _check_count(file: FileInstruction, found: int, cause: str = "") -> None:
    if found != file.examples_in_shard:
        raise ValueError(
            f"it holds {found} examples where the dataset lists {file.examples_in_shard}{cause}"
        )


FORMATS = ("tfrecord", "array_record", "parquet")
