"""Builds and keeps the index of some tfrecord files.

A tfrecord file is not compressed, so each value lies at a fixed offset. The index cuts every list
into spans: a string, or a few hundred bytes of numbers. Its file holds little-endian uint32:

    for each span:    its offset in the record, its length, and its CRC-32C xor its number
    for each record:  its offset in its file in two words, and each list's number of values
    last:             the CRC-32C of the rows for records

The number makes a span's row fail its check anywhere but in its own place.
"""

from __future__ import annotations

import hashlib
import os
import pathlib
import sys
from collections.abc import Mapping, Sequence
from typing import IO

import filelock
import google_crc32c
import numpy as np
import tqdm

from tfds_seqfeat.codecs import canvas
from tfds_seqfeat.codecs.format import ImageSpec
from tfds_seqfeat.features.tfds_private import FileInstruction
from tfds_seqfeat.storage import cache, stores, wire
from tfds_seqfeat.storage.record_files import TfRecordFile
from tfds_seqfeat.storage.records import reading
from tfds_seqfeat.storage.splits import file_state

WORD = np.dtype("<u4")
SPAN_WORDS, OFFSET_WORDS = 3, 2
# The number of values of a list that a record does not have.
MISSING = 2**32 - 1
# Part of an index's name. Raise it when the layout of the file changes.
_FORMAT = 2


def find_or_build(
    files: Sequence[FileInstruction],
    per_span: Mapping[str, int],
    images: Mapping[str, ImageSpec],
    name: str,
) -> pathlib.Path | None:
    """Gives the path of the index, or None if it cannot be made.

    Its name follows from the files' sizes and times, so it is never stale. One process builds it
    while the others wait, and it gets that name only once it is whole.
    """
    states = [file_state(os.fspath(file.filename)) for file in files]
    stem = os.fspath(cache.path_for(repr(("index", [state[0] for state in states])), ""))
    if stores.is_remote(stem):
        return None
    version = hashlib.sha256(repr((_FORMAT, states, per_span)).encode()).hexdigest()[:16]
    path, draft = pathlib.Path(f"{stem}.{version}.index"), pathlib.Path(f"{stem}.draft")
    records = sum(file.examples_in_shard for file in files)
    if read_records(path, records, per_span) is not None:
        return path
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(f"{stem}.lock"):
            if read_records(path, records, per_span) is None:
                for stale in path.parent.glob(f"{draft.stem}.*.index"):
                    stale.unlink()
                try:
                    with draft.open("wb") as stream:
                        _write(stream, files, per_span, images, name)
                    draft.replace(path)
                finally:
                    draft.unlink(missing_ok=True)
    except wire.UnusualRecordError:
        return None
    except OSError as error:
        if not error.errno:  # The data is damaged.
            raise
        return None
    return path


def read_records(
    path: pathlib.Path, records: int, per_span: Mapping[str, int]
) -> np.ndarray | None:
    """Gives the rows for records, or None if the index is missing or damaged.

    Spans are found by counting, so the file must hold exactly as many as the rows say.
    """
    width = OFFSET_WORDS + len(per_span)
    size = records * width * WORD.itemsize
    try:
        with path.open("rb") as stream:
            span_bytes = stream.seek(-size - WORD.itemsize, os.SEEK_END)
            rows, check = stream.read(size), int.from_bytes(stream.read(), "little")
    except OSError:
        return None
    if google_crc32c.value(rows) != check:
        return None
    found = np.frombuffer(rows, WORD).reshape(records, width)
    spans = spans_in(found[:, OFFSET_WORDS:], np.array(list(per_span.values()))).sum()
    return found if span_bytes == spans * SPAN_WORDS * WORD.itemsize else None


def spans_in(counts: np.ndarray, per_span: np.ndarray) -> np.ndarray:
    """Gives the number of spans of each list, from its number of values."""
    return -(-np.where(counts == MISSING, 0, counts).astype(np.int64) // per_span)


def _size(image: bytes, spec: ImageSpec) -> tuple[int, int]:
    try:
        return canvas.read_header(image, spec)[:2]
    except ValueError:
        return MISSING, MISSING


def _write(
    stream: IO[bytes],
    files: Sequence[FileInstruction],
    per_span: Mapping[str, int],
    images: Mapping[str, ImageSpec],
    name: str,
) -> None:
    rows, written = bytearray(), 0
    total = sum(os.path.getsize(file.filename) for file in files)
    with tqdm.tqdm(
        total=total, desc=f"Indexing {name}", unit="B", unit_scale=True, delay=1, file=sys.stderr
    ) as bar:
        for file in files:
            reader = TfRecordFile(file)
            for row in range(file.examples_in_shard):
                with reading(file.filename):
                    (record,) = reader.read([row])
                    found = wire.find_lists(record, per_span)
                lists = [found.get(key, (MISSING, [])) for key in per_span][: -len(images) or None]
                spans = [
                    (start, stop - start, google_crc32c.value(record[start:stop]))
                    for _, each in lists
                    for start, stop in each
                ]
                for key, spec in images.items():
                    each = found.get(key, (0, []))[1]
                    spans += [(*_size(record[start:stop], spec), 0) for start, stop in each]
                    lists.append((len(each), []))
                table = np.array(spans, WORD).reshape(-1, SPAN_WORDS)
                table[:, -1] ^= np.arange(written, written + len(table)).astype(WORD)
                stream.write(table.tobytes())
                written += len(table)
                offset = divmod(reader.offset_of(row), 2**32)
                rows += np.array([*offset, *(count for count, _ in lists)], WORD).tobytes()
                bar.update(len(record))
    stream.write(rows + google_crc32c.value(bytes(rows)).to_bytes(WORD.itemsize, "little"))
    stream.flush()
    os.fsync(stream.fileno())
