"""Fetches single elements of examples from local tfrecord files, through their index."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tree

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.codecs.format import ImageSpec
from tfds_seqfeat.data.column import Column, Parts
from tfds_seqfeat.data.deferred import Deferred
from tfds_seqfeat.features.leaves import Leaf, walk
from tfds_seqfeat.features.tfds_private import Int64List
from tfds_seqfeat.storage import index_file, indexing, record_layout
from tfds_seqfeat.storage.index_file import COUNTS, FIRST_SPAN, MISSING, NO_SIZE, OFFSET, Layout
from tfds_seqfeat.storage.index_reader import IndexedFiles, IndexReader
from tfds_seqfeat.storage.record_layout import LeafLayout, Wanted
from tfds_seqfeat.storage.splits import StoredSplit

__all__ = ["Index", "IndexedFiles", "index_of"]

# A span of numbers holds whole elements, and at least about this many bytes.
_SPAN_BYTES = 512
# Fetching takes a hundred bytes or so for each value, so long lists are fetched in parts.
_VALUES_AT_ONCE = 1 << 17


def index_of(split: StoredSplit, examples: range, leaves: Sequence[Leaf]) -> IndexedFiles | None:
    """Finds or builds the index of the files that hold these examples.

    There is none for other files than local tfrecord, or if one of `leaves` is stored in a way that
    protobuf allows but TFDS never writes.
    """
    if split.file_format != "tfrecord" or split.remote_files:
        return None
    layout, files = _layout(split), range(0)
    if examples:
        first, last = np.searchsorted(split.starts, [examples[0], examples[-1]], "right") - 1
        files = range(first, last + 1)
    found = indexing.find_or_build([split.files[n] for n in files], layout, split.name)
    keys = {wanted.key for wanted in record_layout.wanted(leaves)}
    return None if keys & found.unusual else IndexedFiles(files, found, layout)


def _layout(split: StoredSplit) -> Layout:
    """It covers every field, so that it serves any choice of them."""
    leaves = [leaf.with_own_levels() for leaf in walk(split.features)]
    return Layout(
        {wanted.key: _values_in_a_span(wanted) for wanted in record_layout.wanted(leaves)},
        {
            record_layout.wanted([leaf])[0].key: leaf.image
            for leaf in leaves
            if leaf.image and None in leaf.image.shape
        },
    )


def _values_in_a_span(wanted: Wanted) -> int:
    if wanted.wire_dtype.kind == "O":
        return 1
    least = _SPAN_BYTES // 4 if wanted.wire_dtype.kind == "f" else _SPAN_BYTES
    return -(-least // wanted.element) * wanted.element


class _Where(NamedTuple):
    """For some examples: each one's file and offset, and its lists' counts and first spans."""

    files: np.ndarray
    offsets: np.ndarray
    counts: np.ndarray
    first_spans: np.ndarray


class Index:
    """Threads may share it. Making one reads nothing, and it keeps no data file open."""

    def __init__(self, split: StoredSplit, indexed: IndexedFiles, leaves: Sequence[Leaf]) -> None:
        self._reader, self._layout = IndexReader(split, indexed), indexed.layout
        self._leaves, self._leaf_layouts = leaves, list(map(LeafLayout, leaves))

    def columns(self, examples: Sequence[int], places: bool = False) -> list[Column]:
        """Gives the examples' columns, of which only the lengths have been read.

        With `places`, an image is a row of seven int64: its file's position in the split, its
        offset in that file, its length, its checksum, and its height, width and channels. Those
        three are -1 if its header cannot be read.
        """
        files, rows = self._reader.records(np.asarray(examples, np.int64))
        counts = rows[:, COUNTS]
        spans = self._layout.spans_in(counts)
        first_spans = rows[:, FIRST_SPAN, None] + spans.cumsum(1) - spans
        where = _Where(files, rows[:, OFFSET], counts, first_spans)
        omitted = set(itertools.compress(self._layout.lists, (counts == MISSING).any(0).tolist()))
        columns = [self._column(stored, where, omitted, places) for stored in self._leaf_layouts]
        if omitted:
            sequences = {x.key for x in record_layout.wanted(self._leaves) if x.default is None}
            record_layout.check_omissions(self._leaves, columns, omitted & sequences)
        return columns

    def read_places(self, places: np.ndarray) -> list[bytes]:
        """Gives the bytes for rows of file, offset, length and checksum. A repeat is read once."""
        order = np.lexsort((places[:, 1], places[:, 0]))
        ordered, is_new = places[order, :4], np.ones(len(places), bool)
        is_new[1:] = (ordered[1:] != ordered[:-1]).any(1)
        found, which = self._reader.places(ordered[is_new]), np.empty(len(places), np.int64)
        which[order] = is_new.cumsum() - 1
        return [found[n] for n in which.tolist()]

    def _column(self, stored: LeafLayout, where: _Where, omitted: set[str], places: bool) -> Column:
        leaf, parts, parsed = stored.leaf, stored.parts, {}
        for wanted in stored.lists:
            counts = where.counts[:, self._layout.columns[wanted.key]]
            if wanted.key in omitted:
                if wanted.shape is not None and wanted.default is None:
                    raise record_layout.missing_list(wanted.key)
                stand_in = 0 if wanted.default is None else np.asarray(wanted.default).size
                counts = np.where(counts == MISSING, stand_in, counts)
            starts, values = numpy_ops.splits_from(counts), None
            if wanted in stored.lengths:
                values = self._elements(wanted, where, starts, np.arange(starts[-1]))[:, 0]
            parsed[wanted.key] = values, starts
        starts = parsed[parts[0].key][1] // parts[0].element

        def load(indices: np.ndarray) -> Parts:
            if places and leaf.image:
                return self._images(leaf.image, parts[0].key, where, *_locate(starts, indices))
            found = [
                self._elements(wanted, where, starts, indices).reshape(len(indices), *shape)
                for wanted, shape in zip(parts, stored.shapes, strict=True)
            ]
            return tree.unflatten_as(leaf.stored, found)

        return Column(Deferred(int(starts[-1]), load), stored.splits(numpy_ops, parsed))

    def _images(
        self, spec: ImageSpec, key: str, where: _Where, owners: np.ndarray, positions: np.ndarray
    ) -> np.ndarray:
        found = np.empty((len(owners), 7), np.int64)
        found[:, :4] = self._places(where, self._layout.columns[key], owners, positions)
        found[:, 4:] = [dim or 0 for dim in spec.shape]
        if None in spec.shape:
            spans = where.first_spans[owners, self._layout.size_columns[key]] + positions
            heights, widths, checks = self._reader.spans(where.files[owners], spans).T
            if (is_wrong := index_file.size_check(heights, widths) != checks).any():
                raise self._reader.damaged(int(found[is_wrong.argmax(), 0]))
            found[:, 4], found[:, 5] = heights, widths
            found[heights == NO_SIZE, 4:] = -1
        return found

    def _elements(
        self, wanted: Wanted, where: _Where, starts: np.ndarray, indices: np.ndarray
    ) -> np.ndarray:
        """Gives a row of values for each element, of those that `starts` divides by examples."""
        column = self._layout.columns[wanted.key]
        fetch = self._strings if wanted.wire_dtype.kind == "O" else self._numbers
        found = np.empty((len(indices), wanted.element), wanted.dtype)
        at_once = -(-_VALUES_AT_ONCE // wanted.element)
        for first in range(0, len(indices), at_once):
            part = found[first : first + at_once]
            owners, positions = _locate(starts, indices[first : first + at_once])
            stored: slice | np.ndarray = slice(None)
            if wanted.default is not None:
                stored = where.counts[owners, column] != MISSING
                default = np.asarray(wanted.default, wanted.wire_dtype).reshape(-1, wanted.element)
                part[~stored] = default[positions[~stored]].astype(wanted.dtype)
            part[stored] = fetch(wanted, where, owners[stored], positions[stored])
        return found

    def _strings(
        self, wanted: Wanted, where: _Where, owners: np.ndarray, positions: np.ndarray
    ) -> np.ndarray:
        size, column = wanted.element, self._layout.columns[wanted.key]
        spans = (positions[:, None] * size + np.arange(size)).ravel()
        strings = self.read_places(self._places(where, column, owners.repeat(size), spans))
        return np.array(strings, object).reshape(-1, size)

    def _numbers(
        self, wanted: Wanted, where: _Where, owners: np.ndarray, positions: np.ndarray
    ) -> np.ndarray:
        column = self._layout.columns[wanted.key]
        in_a_span = self._layout.lists[wanted.key] // wanted.element
        spans, within = np.divmod(positions, in_a_span)
        distinct, inverse = np.unique(owners << 32 | spans, return_inverse=True)
        owners, spans = distinct >> 32, distinct & 0xFFFFFFFF
        payload = b"".join(self.read_places(self._places(where, column, owners, spans)))
        numbers = _decode_numbers(payload, wanted.wire_dtype).reshape(-1, wanted.element)
        left = where.counts[owners, column] // wanted.element - spans * in_a_span
        held = np.minimum(left, in_a_span)
        return numbers[(held.cumsum() - held)[inverse] + within]

    def _places(
        self, where: _Where, column: int, owners: np.ndarray, spans: np.ndarray
    ) -> np.ndarray:
        """Gives the places of spans, by their examples and their positions in one list."""
        places = np.empty((len(owners), 4), np.int64)
        places[:, 0] = files = where.files[owners]
        places[:, 1:] = self._reader.spans(files, where.first_spans[owners, column] + spans)
        places[:, 1] += where.offsets[owners]
        return places


def _locate(starts: np.ndarray, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gives each element's example, and its position in that."""
    owners = starts.searchsorted(indices, "right") - 1
    return owners, (indices - starts[owners]).astype(np.int64)


def _decode_numbers(payload: bytes, dtype: np.dtype) -> np.ndarray:
    """Decodes the joined spans of float32 or int64 lists."""
    if dtype.kind == "f":
        return np.frombuffer(payload, "<f4")
    if payload.isascii():  # Each integer is one byte.
        return np.frombuffer(payload, np.uint8)
    length, prefix = len(payload), bytearray(b"\x0a")
    while length > 0x7F:
        prefix.append(length & 0x7F | 0x80)
        length >>= 7
    return np.array(Int64List.FromString(bytes([*prefix, length]) + payload).value[:], np.int64)
