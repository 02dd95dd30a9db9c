"""Reads a split's records by their numbers, whichever files they lie in."""

from __future__ import annotations

import concurrent.futures
import contextlib
import functools
import itertools
import os
import struct
from collections.abc import Iterator, Sequence

import numpy as np
from etils import epath

from tfds_seqfeat.storage.record_files import FORMATS, ArrayRecordFile, ParquetFile, RecordFile
from tfds_seqfeat.storage.splits import StoredSplit

# TFDS writes Parquet in groups of this many rows.
PARQUET_GROUP = 100
# Only ArrayRecord keeps its files open. All the readers of a process together hold this many.
_OPEN_FILES = 128


class Records:
    """Threads may share it, but a forked process needs one of its own."""

    def __init__(self, split: StoredSplit, kept_groups: int = 4) -> None:
        """`kept_groups` says how many of the Parquet groups that were read last stay in memory."""
        if split.file_format not in FORMATS:
            raise ValueError(
                f"{split.name} is stored as {split.file_format}. Use one of {list(FORMATS)}."
            )
        self.split, self._files = split, dict[int, RecordFile]()
        self._read_group = functools.lru_cache(kept_groups)(ParquetFile.read_group)

    def read(self, indices: Sequence[int]) -> list[bytes]:
        records = [b""] * len(indices)
        places = sorted(zip(self._locate(indices), range(len(indices)), strict=True))
        for number, group in itertools.groupby(places, lambda place: place[0][0]):
            rows, slots = zip(*((row, slot) for (_, row), slot in group), strict=True)
            file = self._open(number)
            with reading(self.split.files[number].filename):
                if isinstance(file, ParquetFile):
                    found = file.read(list(rows), self._read_group)
                else:
                    found = file.read(list(rows))
            for slot, record in zip(slots, found, strict=True):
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
            with reading(file.filename):
                self._files[number] = FORMATS[self.split.file_format](file)
        return self._files[number]

    def _locate(self, indices: Sequence[int]) -> list[tuple[int, int]]:
        """Gives each example's file and its row in that file."""
        starts, files = self.split.starts, self.split.files
        numbers = np.searchsorted(starts, indices, side="right") - 1
        rows = (indices - starts[numbers]).tolist()
        return [(n, row + files[n].skip) for n, row in zip(numbers.tolist(), rows, strict=True)]


@functools.lru_cache(_OPEN_FILES)
def _open_array_record(records: Records, number: int) -> RecordFile:
    file = records.split.files[number]
    with reading(file.filename):
        return ArrayRecordFile(file)


@contextlib.contextmanager
def reading(filename: str) -> Iterator[None]:
    """Reports a failure as damage to the file, unless the fault is the system's."""
    try:
        yield
    except (ValueError, RuntimeError, IndexError, struct.error, OSError) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        # ArrayRecord gives only words for a missing file or one too many. This raises their error.
        with epath.Path(filename).open("rb"):
            pass
        raise OSError(
            f"{filename} is damaged ({error}). Copy or build the dataset again."
        ) from error
