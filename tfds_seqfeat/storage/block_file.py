"""Keeps NumPy blocks in a flat file, from which single elements can be read back.

It is scratch space for one call of a reader, so it has no version and no checksums. It holds:

    for each block:  each column's lengths and values, and then an entry for each example
    at the end:      the address of each example's entry, and the number of examples

An entry says, field after field, where the example's lengths start for each level, and where its
values start. A string, or an array of its own shape, is held by its address and its length.
"""

import array
import math
import mmap
import pickle
from collections.abc import Iterator, Sequence
from typing import IO

import numpy as np

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.data.block import Block
from tfds_seqfeat.data.column import Column, Part, Parts, lengths_of, locate, map_parts, parts
from tfds_seqfeat.data.deferred import Deferred
from tfds_seqfeat.data.spec import FieldSpec, Schema

_ADDRESS, _LENGTH = np.dtype(np.int64), np.dtype(np.int32)
# Pages that have been read count as the process's memory, so a larger file gives them back.
_MOST_RESIDENT_BYTES = 32 << 20
# A larger file may not stay in the system's cache, so it asks for just the pages that it needs.
_MOST_CACHED_BYTES = 1 << 30


class BlockWriter:
    """Appends examples to an empty file, and numbers them from 0.

    Attributes:
        size: The bytes written so far.
    """

    def __init__(self, stream: IO[bytes], schema: Schema) -> None:
        self._stream, self._fields = stream, schema.fields
        self._entries = array.array("q")
        self.size = 0

    def __len__(self) -> int:
        return len(self._entries)

    def add(self, block: Block) -> None:
        """Appends a block's examples, none of whose values may be deferred."""
        numbers: list[np.ndarray] = []
        for field, (values, splits) in zip(self._fields, block.columns, strict=True):
            firsts = np.arange(len(block.keys) + 1)
            for level in splits:
                numbers.append(self._write_rows(lengths_of(level).astype(_LENGTH), firsts))
                firsts = level[firsts]
            for part, rows in zip(parts(field.content.layout()), parts(values), strict=True):
                is_items = part.dtype.kind == "O"
                rows = self._write_items(rows) if is_items else np.asarray(rows, part.dtype)
                numbers.append(self._write_rows(rows, firsts))
        entries = np.stack(numbers, 1).astype(_ADDRESS)
        self._entries.extend(self._write_rows(entries, np.arange(len(entries) + 1)).tolist())

    def finish(self) -> None:
        """Makes the file ready for `BlockFile`."""
        self._write(self._entries.tobytes() + np.array(len(self), _ADDRESS).tobytes())
        self._stream.flush()

    def _write_rows(self, rows: np.ndarray, firsts: np.ndarray) -> np.ndarray:
        """Writes an array, and gives the address of each example's first row."""
        row_bytes = rows.itemsize * math.prod(rows.shape[1:])
        return self._write(rows.tobytes()) + firsts[:-1].astype(_ADDRESS) * row_bytes

    def _write_items(self, items: np.ndarray) -> np.ndarray:
        """Writes objects, and gives each one's address and length. A pickle's length is inverted.

        An episode repeats its instruction at every step, so equal strings are written once.
        """
        places: list[tuple[int, int]] = []
        written: dict[bytes, int] = {}
        for item in items.ravel().tolist():
            if type(item) is not bytes:
                pickled = pickle.dumps(item, pickle.HIGHEST_PROTOCOL)
                places.append((self._write(pickled), ~len(pickled)))
                continue
            if item not in written:
                written[item] = self._write(item)
            places.append((written[item], len(item)))
        return np.array(places, _ADDRESS).reshape(*items.shape, 2)

    def _write(self, data: bytes) -> int:
        self._stream.write(data)
        self.size += len(data)
        return self.size - len(data)


class BlockFile:
    """Reads what a `BlockWriter` has finished. Threads and forked processes may share it.

    It needs the stream only at first, so the file may then be closed and deleted.
    """

    def __init__(self, stream: IO[bytes], schema: Schema) -> None:
        self._fields = schema.fields
        self._mapped = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
        self._asks_ahead = len(self._mapped) > _MOST_CACHED_BYTES and hasattr(mmap, "MADV_RANDOM")
        if self._asks_ahead:
            self._mapped.madvise(mmap.MADV_RANDOM)
        count = int(np.frombuffer(self._mapped[-_ADDRESS.itemsize :], _ADDRESS)[0])
        start = len(self._mapped) - (count + 1) * _ADDRESS.itemsize
        self._entries = np.frombuffer(self._mapped, _ADDRESS, count, start)
        self._width = sum(len(f.levels) + len(parts(f.content.layout())) for f in self._fields)

    def __len__(self) -> int:
        return len(self._entries)

    def columns(self, rows: Sequence[int] | np.ndarray) -> list[Column]:
        """Gives the columns of these examples, of which only the lengths have been read."""
        if len(self._mapped) > _MOST_RESIDENT_BYTES and hasattr(mmap, "MADV_DONTNEED"):
            self._mapped.madvise(mmap.MADV_DONTNEED)
        entries = self._entries[np.asarray(rows, _ADDRESS)]
        numbers = iter(self._rows_at(entries, Part(_ADDRESS, (self._width,))).T)
        return [self._column(field, numbers, len(entries)) for field in self._fields]

    def _column(self, field: FieldSpec, numbers: Iterator[np.ndarray], examples: int) -> Column:
        """`numbers` gives the members of the examples' entries in turn."""
        splits, firsts = [], numpy_ops.arange(examples + 1)
        for _ in field.levels:
            owners, positions = locate(numpy_ops, firsts)
            lengths = self._values(next(numbers)[owners], positions, Part(_LENGTH))
            splits.append(numpy_ops.splits_from(lengths))
            firsts = splits[-1][firsts]
        layout = field.content.layout()
        starts = map_parts(lambda _: next(numbers), layout)

        def load(indices: np.ndarray) -> Parts:
            owners = firsts.searchsorted(indices, "right") - 1
            positions = indices - firsts[owners]
            return map_parts(
                lambda part, start: self._values(start[owners], positions, part), layout, starts
            )

        return Column(Deferred(int(firsts[-1]), load), tuple(splits))

    def _values(self, starts: np.ndarray, positions: np.ndarray, part: Part) -> np.ndarray:
        """Gives the rows at these positions of the arrays that begin at `starts`."""
        held = Part(_ADDRESS, (*part.shape, 2)) if part.dtype.kind == "O" else part
        rows = self._rows_at(starts + positions.astype(_ADDRESS) * _row_bytes(held), held)
        if held is part:
            return rows
        self._ask_for(rows[..., 0].ravel(), np.maximum(rows[..., 1], ~rows[..., 1]).ravel())
        places, mapped = rows.reshape(-1, 2).tolist(), self._mapped
        items = np.empty(len(places), object)
        for i, (start, length) in enumerate(places):
            is_string = length >= 0
            data = mapped[start : start + (length if is_string else ~length)]
            items[i] = data if is_string else pickle.loads(data)
        return items.reshape(rows.shape[:-1])

    def _rows_at(self, addresses: np.ndarray, part: Part) -> np.ndarray:
        size, shape = _row_bytes(part), (len(addresses), *(dim or 0 for dim in part.shape))
        if not (size and len(addresses)):
            return np.zeros(shape, part.dtype)
        self._ask_for(addresses, size)
        # Row n of this view is the bytes from address n on.
        count = len(self._mapped) - size + 1
        from_each_address = np.ndarray((count, size), np.uint8, self._mapped, strides=(1, 1))
        return from_each_address[addresses].view(part.dtype).reshape(shape)

    def _ask_for(self, addresses: np.ndarray, sizes: np.ndarray | int) -> None:
        """Has the disk read these at once. Each page's fault would wait by itself, with the GIL."""
        if not self._asks_ahead:
            return
        starts, stops = addresses & -mmap.PAGESIZE, (addresses + sizes) | (mmap.PAGESIZE - 1)
        for start, stop in set(zip(starts.tolist(), stops.tolist(), strict=True)):
            self._mapped.madvise(mmap.MADV_WILLNEED, start, stop - start)


def _row_bytes(part: Part) -> int:
    return part.dtype.itemsize * math.prod(dim or 0 for dim in part.shape)
