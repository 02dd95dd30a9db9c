"""Fetches single elements of examples from local tfrecord files, through their index."""

from __future__ import annotations

import dataclasses
import itertools
import pathlib
from collections.abc import Sequence

import google_crc32c
import numpy as np
import tree

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.codecs.format import ImageSpec
from tfds_seqfeat.data.column import Column, Parts, locate
from tfds_seqfeat.data.deferred import Deferred
from tfds_seqfeat.features.leaves import Leaf, walk
from tfds_seqfeat.storage import index_file, record_layout, wire
from tfds_seqfeat.storage.index_file import MISSING, OFFSET_WORDS, SPAN_WORDS, WORD, spans_in
from tfds_seqfeat.storage.record_layout import Wanted
from tfds_seqfeat.storage.splits import StoredSplit

# A span of numbers holds whole elements, and at least about this many bytes.
_SPAN_BYTES = 512


@dataclasses.dataclass(frozen=True)
class IndexedFiles:
    """Says where a built index is, in a form that can be sent to worker processes.

    Attributes:
        path: The index.
        files: The positions of the files that it covers among those of the split.
        per_span: For each list of a record, the values in one span.
    """

    path: pathlib.Path
    files: range
    per_span: dict[str, int]


def index_of(split: StoredSplit, examples: range, leaves: Sequence[Leaf]) -> IndexedFiles | None:
    """Finds or builds the index of the files that hold these examples, if they can have one."""
    if split.file_format != "tfrecord" or not examples or split.remote_files:
        return None
    # It covers every field, so that it serves any choice of them.
    every = [leaf.with_own_levels() for leaf in walk(split.features)]
    per_span = {wanted.key: _values_in_a_span(wanted) for wanted in record_layout.wanted(every)}
    images = {
        record_layout.wanted([leaf])[0].key: leaf.image
        for leaf in every
        if leaf.image and None in leaf.image.shape
    }
    per_span |= {f"{key}/sizes": 1 for key in images}
    first, last = np.searchsorted(split.starts, [examples[0], examples[-1]], "right") - 1
    path = index_file.find_or_build(split.files[first : last + 1], per_span, images, split.name)
    if path is None:
        return None
    stored = [leaf for leaf in leaves if leaf.keys != record_layout.TFDS_ID]
    found = IndexedFiles(path, range(first, last + 1), per_span)
    return found if Index(split, found).has_all(record_layout.wanted(stored)) else None


def _values_in_a_span(wanted: Wanted) -> int:
    if wanted.wire_dtype.kind == "O":
        return 1
    least = _SPAN_BYTES // 4 if wanted.wire_dtype.kind == "f" else _SPAN_BYTES
    return -(-least // wanted.element) * wanted.element


class Index:
    """Threads may share it. It keeps no data file open, and the spans stay on disk."""

    def __init__(self, split: StoredSplit, indexed: IndexedFiles) -> None:
        self._split, self._indexed = split, indexed
        files = [split.files[n] for n in indexed.files]
        rows = np.cumsum([0, *(file.examples_in_shard for file in files)])
        records = index_file.read_records(indexed.path, rows[-1], indexed.per_span)
        if records is None:
            raise OSError(f"The index {indexed.path} is gone or damaged. Make the dataset again.")
        # An example's number plus its file's shift is its row among the records.
        self._shifts = rows[:-1] + [file.skip for file in files] - split.starts[indexed.files]
        self._offsets = records[:, 0].astype(np.int64) << 32 | records[:, 1]
        self._counts = records[:, OFFSET_WORDS:]
        self._columns = {key: n for n, key in enumerate(indexed.per_span)}
        self._per_span = np.array(list(indexed.per_span.values()))
        self._first_spans = np.cumsum(np.append(0, spans_in(self._counts, self._per_span).sum(1)))
        spans = np.memmap(indexed.path, WORD, "r")[: self._first_spans[-1] * SPAN_WORDS]
        self._spans = np.asarray(spans).reshape(-1, SPAN_WORDS)

    def has_all(self, lists: Sequence[Wanted]) -> bool:
        """Says whether every record has these lists, but for those of sequences."""
        columns = [self._columns[wanted.key] for wanted in lists if wanted.shape is not None]
        return not (self._counts[:, columns] == MISSING).any()

    def columns(
        self, leaves: Sequence[Leaf], examples: Sequence[int], places: bool = False
    ) -> list[Column]:
        """Gives the examples' columns, of which only the lengths have been read.

        With `places`, an image is a row of seven int64: its file's position in the split, its
        offset in that file, its length, its checksum, and its height, width and channels. Those
        three are -1 if its header cannot be read.
        """
        files = self._split.starts.searchsorted(examples, "right") - 1
        rows = examples + self._shifts[files - self._indexed.files.start]
        counts = self._counts[rows].astype(np.int64)
        is_missing = counts == MISSING
        counts[is_missing] = 0
        spans = spans_in(counts, self._per_span)
        where = _Where(
            files,
            self._offsets[rows],
            counts,
            self._first_spans[rows, None] + spans.cumsum(1) - spans,
        )
        columns = [self._column(leaf, where, places) for leaf in leaves]
        omitted = set(itertools.compress(self._columns, is_missing.any(0).tolist()))
        record_layout.check_omissions(leaves, columns, omitted)
        return columns

    def read_places(self, places: np.ndarray) -> list[bytes]:
        """Gives the bytes for rows of file, offset, length and checksum. A repeat is read once."""
        wanted = list(map(tuple, places[:, :4].tolist()))
        found = {}
        for number, members in itertools.groupby(sorted(set(wanted)), lambda place: place[0]):
            name = self._split.files[number].filename
            with open(name, "rb", buffering=0) as stream:
                for place in members:
                    _, start, length, check = place
                    stream.seek(start)
                    found[place] = stream.read(length)
                    if google_crc32c.value(found[place]) != check:
                        raise OSError(
                            f"{name} is damaged, or has changed since it was indexed. Copy or "
                            f"build the dataset again. If it is whole, delete {self._indexed.path}."
                        )
        return [found[place] for place in wanted]

    def _column(self, leaf: Leaf, where: _Where, places: bool) -> Column:
        lists, parsed = record_layout.wanted([leaf]), {}
        shapes = [tuple(info.shape)[leaf.own_axes :] for info in tree.flatten(leaf.stored)]
        parts, lengths = lists[: len(shapes)], lists[len(shapes) :]
        for wanted in lists:
            starts = numpy_ops.splits_from(where.counts[:, self._columns[wanted.key]])
            is_read = wanted in lengths
            parsed[wanted.key] = (
                self._fetch(wanted, where, *locate(numpy_ops, starts))[:, 0] if is_read else None,
                starts,
            )
        starts = parsed[parts[0].key][1] // parts[0].element

        def load(indices: np.ndarray) -> Parts:
            owners = starts.searchsorted(indices, "right") - 1
            if places and leaf.image:
                return self._images(leaf.image, parts[0], where, owners, indices - starts[owners])
            found = [
                self._fetch(wanted, where, owners, indices - starts[owners]) for wanted in parts
            ]
            shaped = [
                values.reshape(len(indices), *shape)
                for values, shape in zip(found, shapes, strict=True)
            ]
            return tree.unflatten_as(leaf.stored, shaped)

        return Column(
            Deferred(int(starts[-1]), load), record_layout.splits_of(numpy_ops, leaf, parsed)
        )

    def _images(
        self,
        spec: ImageSpec,
        wanted: Wanted,
        where: _Where,
        owners: np.ndarray,
        positions: np.ndarray,
    ) -> np.ndarray:
        spans = where.first_spans[owners, self._columns[wanted.key]] + positions
        sizes = np.tile([dim or 0 for dim in spec.shape], (len(spans), 1))
        if None in spec.shape:
            rows = where.first_spans[owners, self._columns[f"{wanted.key}/sizes"]] + positions
            sizes[:, :2] = self._spans[rows, :2]
            sizes[sizes[:, 0] == MISSING] = -1
        return np.hstack([self._places(spans, where.files[owners], where.offsets[owners]), sizes])

    def _fetch(
        self, wanted: Wanted, where: _Where, owners: np.ndarray, positions: np.ndarray
    ) -> np.ndarray:
        """Gives a row of values for each element, by its example and its position in the list."""
        column, size = self._columns[wanted.key], wanted.element
        per_span = int(self._per_span[column])
        values = positions.astype(np.int64)[:, None] * size + np.arange(0, size, per_span)
        spans, first, inverse = np.unique(
            where.first_spans[owners, column, None] + values // per_span,
            return_index=True,
            return_inverse=True,
        )
        owners, inverse = owners[first // values.shape[1]], inverse.reshape(values.shape)
        payloads = self.read_places(self._places(spans, where.files[owners], where.offsets[owners]))
        if wanted.wire_dtype.kind == "O":
            return np.array(payloads, object)[inverse]
        numbers = wire.decode_numbers(b"".join(payloads), wanted.wire_dtype).astype(wanted.dtype)
        if size == per_span:
            return numbers.reshape(-1, size)[inverse[:, 0]]
        before = (spans - where.first_spans[owners, column]) * per_span
        held = np.minimum(where.counts[owners, column] - before, per_span)
        starts = (held.cumsum() - held)[inverse] + values % per_span
        return numbers[starts + np.arange(size)]

    def _places(self, spans: np.ndarray, files: np.ndarray, records: np.ndarray) -> np.ndarray:
        starts, lengths, checks = self._spans[spans].T
        return np.stack([files, records + starts, lengths, checks ^ spans.astype(WORD)], 1)


@dataclasses.dataclass(frozen=True)
class _Where:
    """For some examples: each one's file and offset, and its lists' counts and first spans."""

    files: np.ndarray
    offsets: np.ndarray
    counts: np.ndarray
    first_spans: np.ndarray
