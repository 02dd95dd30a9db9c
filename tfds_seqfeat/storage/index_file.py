"""Writes and checks the index of one tfrecord file.

A tfrecord file is not compressed, so each value lies at a fixed offset. The index cuts every list
into spans: a string, or a few hundred bytes of numbers. Its file holds, in little-endian order:

    for each record, int64:  its offset, the number of its first span, each list's number of
                             values, and a check of these
    for each span, uint32:   its offset in the record, its length, and its CRC-32C

A list of images whose size varies has a second list, whose spans hold a height, a width and a check
of these. Every check includes the row's number, so that it fails anywhere but in its own place.

Processes that only write indexes import this module, so it must not import TFDS.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
import struct
from collections.abc import Iterator
from typing import TYPE_CHECKING

import google_crc32c
import numpy as np

from tfds_seqfeat.storage import wire
from tfds_seqfeat.storage.framing import HEAD_BYTES, Frames

if TYPE_CHECKING:
    from tfds_seqfeat.codecs.format import ImageSpec

# Part of an index's name. Raise it when the layout of the file changes.
FORMAT = 3
NUMBER, WORD = np.dtype("<i8"), np.dtype("<u4")
OFFSET, FIRST_SPAN, COUNTS = 0, 1, slice(2, -1)
SPAN_WORDS = 3
SPAN_BYTES = SPAN_WORDS * WORD.itemsize
# The number of values of a list that a record does not have, and of one that needs protobuf.
MISSING, UNUSUAL = -1, -2
# The height and width of an image whose header cannot be read.
NO_SIZE = 2**32 - 1
_ODD = 0x9E3779B1
_NOT_AS_TFDS_WRITES = (wire.UnusualRecordError, IndexError, UnicodeDecodeError)


@dataclasses.dataclass(frozen=True)
class Layout:
    """What the index of a dataset's files holds.

    Attributes:
        lists: For each list of a record, the values in one span.
        images: The lists of images whose sizes are kept.
    """

    lists: dict[str, int]
    images: dict[str, ImageSpec]

    @functools.cached_property
    def columns(self) -> dict[str, int]:
        """Each list's position among a record's counts."""
        return {key: n for n, key in enumerate(self.lists)}

    @functools.cached_property
    def size_columns(self) -> dict[str, int]:
        """The same for the sizes of each list of images."""
        return {key: n for n, key in enumerate(self.images, len(self.lists))}

    @functools.cached_property
    def per_span(self) -> np.ndarray:
        return np.array([*self.lists.values(), *[1] * len(self.images)], np.int64)

    @functools.cached_property
    def row_bytes(self) -> int:
        return (len(self.per_span) + 3) * NUMBER.itemsize

    def spans_in(self, counts: np.ndarray) -> np.ndarray:
        """Gives the number of spans of each list, from its number of values."""
        return -(-np.maximum(counts, 0) // self.per_span)

    def rows(self, data: bytes, numbers: np.ndarray) -> np.ndarray | None:
        """Gives the rows of the records with these numbers, or None if they are damaged."""
        if len(data) != len(numbers) * self.row_bytes:
            return None
        rows = np.frombuffer(data, NUMBER).reshape(-1, self.row_bytes // NUMBER.itemsize)
        return rows if (rows[:, -1] == _row_checks(rows, numbers)).all() else None


def unusual_lists(path: str, records: int, layout: Layout) -> set[str] | None:
    """Gives the lists that cannot be fetched from some record, or None if the index is not whole.

    Spans are found by counting, so the file must hold exactly as many as the rows say.
    """
    try:
        with open(path, "rb", buffering=0) as stream:
            rows = layout.rows(stream.read(records * layout.row_bytes), np.arange(records))
            size = stream.seek(0, os.SEEK_END)
    except OSError:
        return None
    if rows is None or size != rows.nbytes + layout.spans_in(rows[:, COUNTS]).sum() * SPAN_BYTES:
        return None
    is_unusual = (rows[:, COUNTS] == UNUSUAL).any(0)
    return {key for key, n in layout.columns.items() if is_unusual[n]}


def write(path: str, frames: Frames, layout: Layout) -> None:
    """Reads every record of `frames` once."""
    records, written = len(frames.checksums), 0
    rows = np.zeros((records, layout.row_bytes // NUMBER.itemsize), NUMBER)
    with open(path, "wb") as stream:
        stream.seek(rows.nbytes)
        for row in range(records):
            counts, words = _index_record(frames.read([row])[0], layout)
            rows[row, :-1] = frames.starts[row] + HEAD_BYTES, written, *counts
            spans = np.array(words, WORD).reshape(-1, SPAN_WORDS)
            spans[:, -1] ^= np.arange(written, written + len(spans)).astype(WORD)
            stream.write(spans.tobytes())
            written += len(spans)
        rows[:, -1] = _row_checks(rows, np.arange(records))
        stream.seek(0)
        stream.write(rows.tobytes())
        stream.flush()
        os.fsync(stream.fileno())


def size_check(height: int | np.ndarray, width: int | np.ndarray) -> int | np.ndarray:
    return (height * _ODD + width + 1) & 0xFFFFFFFF


def _row_checks(rows: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """A change to any one number changes its row's sum, since each weight is odd."""
    weights = np.full(rows.shape[1] - 1, _ODD, np.int64).cumprod()
    return rows[:, :-1] @ weights + numbers + 1


def _index_record(record: bytes, layout: Layout) -> tuple[list[int], list[int]]:
    """Gives each list's number of values, and the words of all spans."""
    counts, words, sizes = [], list[int](), {}
    for key, (count, spans) in zip(layout.lists, _lists(record, layout), strict=True):
        counts.append(count)
        for start, stop in spans:
            words += start, stop - start, google_crc32c.value(record[start:stop])
        if spec := layout.images.get(key):
            sizes[key] = [_size(record[start:stop], spec) for start, stop in spans]
    for key in layout.images:
        counts.append(len(sizes[key]))
        for height, width in sizes[key]:
            words += height, width, int(size_check(height, width))
    return counts, words


def _lists(record: bytes, layout: Layout) -> Iterator[tuple[int, list[wire.Span]]]:
    try:
        features = dict(wire.features(record))
    except _NOT_AS_TFDS_WRITES:
        features = None
    for key, per_span in layout.lists.items():
        found: tuple[int, list[wire.Span]] = (UNUSUAL, [])
        if features is not None:
            with contextlib.suppress(*_NOT_AS_TFDS_WRITES):
                is_there = key in features
                found = wire.spans(record, features[key], per_span) if is_there else (MISSING, [])
        yield found


def _size(image: bytes, spec: ImageSpec) -> tuple[int, int]:
    from tfds_seqfeat.codecs import canvas  # The image libraries take a moment to import.

    try:
        header = canvas.read_header(image, spec)
    except ValueError, struct.error:
        return NO_SIZE, NO_SIZE
    return header.height, header.width
