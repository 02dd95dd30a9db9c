"""Reads a split's records by their numbers, whichever files they lie in."""

import concurrent.futures
import contextlib
import functools
import itertools
import os
import struct
from collections.abc import Iterator, Sequence

import numpy as np

from tfds_seqfeat.storage import store_errors, stores
from tfds_seqfeat.storage.downloads import Downloads
from tfds_seqfeat.storage.record_files import (
    FORMATS,
    ArrayRecordFile,
    ParquetFile,
    RecordFile,
    RemoteTfRecordFile,
    TfRecordFile,
)
from tfds_seqfeat.storage.remote_file import RemoteFile
from tfds_seqfeat.storage.splits import FILES_AT_ONCE, StoredSplit

# TFDS writes Parquet in groups of this many rows.
PARQUET_GROUP = 100
# Only ArrayRecord keeps its files open. All the readers of a process together hold this many.
_OPEN_FILES = 128


class Records:
    """Gives serialised examples. Threads may share it, but a forked process needs its own."""

    def __init__(self, split: StoredSplit, kept_groups: int = 4) -> None:
        """`kept_groups` says how many of the Parquet groups that were read last stay in memory."""
        if split.file_format not in FORMATS:
            raise ValueError(
                f"{split.name} is stored as {split.file_format}. Use one of {list(FORMATS)}."
            )
        self.split, self._files = split, dict[int, RecordFile]()
        self._read_group = functools.lru_cache(kept_groups)(ParquetFile.read_group)
        # ArrayRecord's library fetches a remote file by itself.
        fetches = split.remote_files and split.file_format != "array_record"
        self._downloads = Downloads() if fetches else None
        self._versions = [_version(file.filename) for file in split.files]

    def read(self, indices: Sequence[int]) -> list[bytes]:
        records = [b""] * len(indices)
        # For each file: the rows to read, in order, and their slots in `records`.
        wanted: dict[int, tuple[list[int], list[int]]] = {}
        for (number, row), slot in sorted(zip(self._locate(indices), itertools.count())):
            rows, slots = wanted.get(number) or wanted.setdefault(number, ([], []))
            rows.append(row)
            slots.append(slot)
        each = [rows for rows, _ in wanted.values()]
        if self._downloads and len(wanted) > 1:  # The requests for several files can overlap.
            with concurrent.futures.ThreadPoolExecutor(FILES_AT_ONCE) as pool:
                found = list(pool.map(self._read_file, wanted, each))
        else:
            found = list(map(self._read_file, wanted, each))
        for (_, slots), some in zip(wanted.values(), found, strict=True):
            for slot, record in zip(slots, some, strict=True):
                records[slot] = record
        return records

    def ids(self, indices: Sequence[int]) -> list[bytes]:
        """Gives what TFDS calls the examples under `add_tfds_id`."""
        prefixes, files = self.split.id_prefixes, self.split.files
        return [
            f"{prefixes[files[n].filename]}__{row}".encode() for n, row in self._locate(indices)
        ]

    def check_counts(self) -> None:
        """Opens every file, which for Parquet shows whether it holds all that the dataset lists."""
        with concurrent.futures.ThreadPoolExecutor(16) as pool:
            list(pool.map(self._open, range(len(self.split.files))))

    def _read_file(self, number: int, rows: list[int]) -> list[bytes]:
        file = self._files.get(number)
        if type(file) is TfRecordFile and (records := file.read_if_found(rows)):
            return records
        name = self.split.files[number].filename
        try:
            file = self._open(number)
            with reading(name, self._downloads):
                if isinstance(file, ParquetFile):
                    return file.read(rows, self._read_group)
                return file.read(rows)
        finally:  # Records of equal size would pass every other check.
            if (now := _version(name)) and self._versions[number] not in (None, now):
                self._files.pop(number, None)
                raise store_errors.changed(os.fspath(name))

    def _open(self, number: int) -> RecordFile:
        file = self.split.files[number]
        if self.split.file_format == "array_record":
            if ArrayRecordFile.first_process not in (None, os.getpid()):
                raise RuntimeError(
                    "ArrayRecord crashes in a process forked from one that has read it. Give "
                    "DataLoader multiprocessing_context='spawn', or num_workers=0: load_numpy has "
                    "threads of its own."
                )
            return _open_array_record(self, number)
        if number not in self._files:
            state = self._downloads and self.split.remote_states.get(os.fspath(file.filename))
            remote = RemoteFile(state, self._downloads) if state and self._downloads else None
            with reading(file.filename, self._downloads):
                if self.split.file_format == "parquet":
                    opened: RecordFile = ParquetFile(file, remote)
                else:
                    opened = RemoteTfRecordFile(remote) if remote else TfRecordFile(file)
            return self._files.setdefault(number, opened)
        return self._files[number]

    def _locate(self, indices: Sequence[int]) -> list[tuple[int, int]]:
        """Gives each example's file and its row in that file."""
        starts, files = self.split.starts, self.split.files
        numbers = np.searchsorted(starts, indices, side="right") - 1
        rows = (indices - starts[numbers]).tolist()
        return [(n, row + files[n].skip) for n, row in zip(numbers.tolist(), rows, strict=True)]


def _version(name: str) -> tuple[int, int] | None:
    """Changes when a local file is written again. A store checks its own files."""
    if not stores.is_remote(name):
        with contextlib.suppress(OSError):  # Reading it will say what is wrong.
            found = os.stat(name)
            return found.st_size, found.st_mtime_ns
    return None


@functools.lru_cache(_OPEN_FILES)
def _open_array_record(records: Records, number: int) -> RecordFile:
    file = records.split.files[number]
    with reading(file.filename):
        return ArrayRecordFile(file)


@contextlib.contextmanager
def reading(filename: str, downloads: Downloads | None = None) -> Iterator[None]:
    """Reports a failure as damage to the file, unless the fault is the system's or the store's."""
    try:
        yield
    except (ValueError, RuntimeError, IndexError, struct.error, OSError) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        # ArrayRecord gives only words for a missing file or one too many. This raises their error.
        if not stores.is_remote(filename):
            open(filename, "rb").close()
        elif not downloads:
            stores.remote_states([filename])
        advice = f" If it is whole, empty {downloads.folder}." if downloads else ""
        raise OSError(
            f"{filename} is damaged ({error}). Copy or build the dataset again.{advice}"
        ) from error
