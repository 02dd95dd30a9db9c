"""Reads rows of the indexes of a split's files, and the bytes that those point to."""

import contextlib
import dataclasses
import errno
import itertools
import os
from collections.abc import Callable

import google_crc32c
import numpy as np

from tfds_seqfeat.data.locks import Lock
from tfds_seqfeat.storage import indexing, store_errors
from tfds_seqfeat.storage.descriptors import KeptOpen, open_to_read, read_at
from tfds_seqfeat.storage.index_file import SPAN_BYTES, SPAN_WORDS, WORD, Layout
from tfds_seqfeat.storage.splits import StoredSplit

# Places are read together if they are small, and no more than a string's tag and length apart.
_GAP_BYTES, _SMALL_BYTES, _JOINED_BYTES = 6, 32 << 10, 256 << 10


@dataclasses.dataclass(frozen=True)
class IndexedFiles:
    """Says where a built index is, in a form that can be sent to worker processes.

    Attributes:
        files: The positions of the files that it covers among those of the split.
        found: Their indexes.
        layout: What those hold.
    """

    files: range
    found: indexing.Found
    layout: Layout


class IndexReader:
    """Threads may share it. It keeps one file open, and nothing of the index in memory.

    Its methods name files by their positions in the split.
    """

    def __init__(self, split: StoredSplit, indexed: IndexedFiles) -> None:
        self._split, self._files, self._layout = split, indexed.files, indexed.layout
        self._names = [os.fspath(file.filename) for file in split.files]
        self._found, self._lock = indexed.found, Lock()
        self._file: KeptOpen | None = None
        rows = np.array([(file.skip, file.examples_in_shard) for file in split.files], np.int64)
        self._skips, records = rows.reshape(-1, 2).T
        self._first_rows = np.zeros(len(split.files), np.int64)
        self._first_rows[self._files.start : self._files.stop] = indexed.found.starts
        self._first_spans = self._first_rows + records * self._layout.row_bytes

    def records(self, examples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Gives each example's file, and the row of its record."""
        files = self._split.starts.searchsorted(examples, "right") - 1
        numbers, size = (
            examples - self._split.starts[files] + self._skips[files],
            self._layout.row_bytes,
        )
        offsets = self._first_rows[files] + numbers * size
        return files, self._rows(files, offsets, size, lambda x: self._layout.rows(x, numbers))

    def spans(self, files: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """Gives the words of spans as int64, with each one's number taken out of its check."""
        offsets = self._first_spans[files] + numbers * SPAN_BYTES
        words = self._rows(files, offsets, SPAN_BYTES, lambda data: np.frombuffer(data, WORD))
        spans = words.reshape(-1, SPAN_WORDS).astype(np.int64)
        spans[:, -1] ^= numbers & 0xFFFFFFFF
        return spans

    def places(self, places: np.ndarray) -> list[bytes]:
        """Reads and checks sorted places: rows of a file, an offset, a length and a checksum."""
        files, starts, lengths, _ = places.T
        gaps = starts[1:] - starts[:-1] - lengths[:-1]
        joins = (files[1:] == files[:-1]) & (gaps <= _GAP_BYTES) & (lengths[1:] < _SMALL_BYTES)
        joins &= starts[1:] // _JOINED_BYTES == starts[:-1] // _JOINED_BYTES
        cuts, rows = _cuts(joins, len(places)).tolist(), places.tolist()
        found = []
        for file, runs in itertools.groupby(itertools.pairwise(cuts), lambda run: rows[run[0]][0]):
            descriptor = open_to_read(self._names[file])
            try:
                for first, stop in runs:
                    start, (_, last, length, _) = rows[first][1], rows[stop - 1]
                    data = read_at(descriptor, last + length - start, start)
                    for _, at, length, check in rows[first:stop]:
                        found.append(data[at - start : at - start + length])
                        if google_crc32c.value(found[-1]) != check:
                            raise self.damaged(file)
            finally:
                os.close(descriptor)
        return found

    def damaged(self, file: int) -> OSError:
        paths = dict.fromkeys([self._found.parts[file - self._files.start], self._found.path])
        return OSError(
            f"{self._names[file]} is damaged, or has changed since it was indexed. Copy or build "
            f"the dataset again. If it is whole, delete {' and '.join(paths)}."
        )

    def _rows(
        self,
        files: np.ndarray,
        offsets: np.ndarray,
        size: int,
        parse: Callable[[bytes], np.ndarray | None],
    ) -> np.ndarray:
        """Reads rows of one size, neighbours at once. `parse` gives None if they are damaged."""
        cuts = _cuts(offsets[1:] == offsets[:-1] + size, len(offsets))
        lengths, starts = ((cuts[1:] - cuts[:-1]) * size).tolist(), offsets[cuts[:-1]].tolist()
        file = self._file or self._open(None)
        for _ in range(2):
            try:
                data = b"".join(map(read_at, itertools.repeat(file.descriptor), lengths, starts))
            except OSError as error:
                if error.errno != errno.ESTALE:  # NFS says so of a file that another host removed.
                    raise
            else:
                if len(data) == len(offsets) * size and (rows := parse(data)) is not None:
                    return rows
                with contextlib.suppress(OSError):
                    os.unlink(self._found.path)
            file = self._open(file)
        raise self.damaged(int(files[0]))

    def _open(self, failed: KeptOpen | None) -> KeptOpen:
        """Opens the index, unless another thread just has. One that is gone is built again."""
        with self._lock:
            if self._file is None or self._file is failed:
                try:
                    self._file = KeptOpen(self._found.path)
                except FileNotFoundError, NotADirectoryError:
                    self._found = self._built_again()
                    self._file = KeptOpen(self._found.path)
            return self._file

    def _built_again(self) -> indexing.Found:
        files = [self._split.files[n] for n in self._files]
        found = indexing.find_or_build(files, self._layout, self._split.name)
        for number, old, new in zip(self._files, self._found.parts, found.parts, strict=True):
            if os.path.basename(old) != os.path.basename(new):
                raise store_errors.changed(self._names[number])
        return found


def _cuts(joins: np.ndarray, count: int) -> np.ndarray:
    """Says where runs start, and last where they end, from which items join the one before."""
    starts = np.ones(count + 1, bool)
    starts[1:-1] = ~joins
    return starts.nonzero()[0]
