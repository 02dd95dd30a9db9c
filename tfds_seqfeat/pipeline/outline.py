"""A source's outline is its examples without their payloads: lengths, headers and annotations.

Steps run on it as on the examples, and so tell any sample's sizes in any epoch without a record.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.codecs.images import Images
from tfds_seqfeat.data.column import Column, lengths_of, take_rows
from tfds_seqfeat.data.contents import Plain
from tfds_seqfeat.data.role import DATA
from tfds_seqfeat.data.spec import FieldSpec
from tfds_seqfeat.pipeline.block_reader import BlockReader, progress
from tfds_seqfeat.pipeline.planned_source import PlannedSource
from tfds_seqfeat.storage.cache import cached_arrays

# Each process holds the outline, so one that would be larger than this is not made.
_MOST_BYTES = 256 << 20
# The blocks that are made of an outline stand for about this many bytes of records.
_BLOCK_BYTES = 256 << 20


def outline_reader(source: PlannedSource, examples: range) -> BlockReader | None:
    """Gives a reader of these examples' outline, unless they cannot have one."""
    if source.results:  # Those hold no payload either.
        return BlockReader(source)
    fields = source.stored.fields
    if not examples or not all(isinstance(field.content, Images | Plain) for field in fields):
        return None  # Only decoding tells the sizes of such a field.
    kept = [(field.path, field.dims, _has_values(field)) for field in fields]
    key = repr(("outline", kept, examples, source.split.fingerprint()))
    arrays = cached_arrays(key, lambda: _read(source, examples))
    return _OutlineReader(source, examples, arrays) if arrays else None


def _has_values(field: FieldSpec) -> bool:
    """Of the numbers, only those that geometry moves can have a say in sizes."""
    return isinstance(field.content, Images) or field.role != DATA


def _read(source: PlannedSource, examples: range) -> list[np.ndarray]:
    """Gives, field after field, the lengths of each level and then the headers or values."""
    blocks, size = [], 0
    with progress(f"Measuring {source.split.name}", len(examples)) as bar:
        for block in BlockReader(dataclasses.replace(source, index=None)).stored(examples):
            arrays: list[np.ndarray] = []
            for field, (values, splits) in zip(source.stored.fields, block.columns, strict=True):
                arrays += map(lengths_of, splits)
                if isinstance(field.content, Images):
                    arrays.append(field.content.with_headers(numpy_ops, values)["headers"])
                else:
                    arrays.append(values if _has_values(field) else np.zeros((len(values), 0)))
            blocks.append(arrays)
            size += sum(array.nbytes for array in arrays)
            bar.update(len(block.keys))
            if size > _MOST_BYTES:
                return []
    return [np.concatenate(pieces) for pieces in zip(*blocks, strict=True)]


class _OutlineReader(BlockReader):
    """Its images have no bytes, and the numbers that no step looks at are zeros."""

    def __init__(
        self, source: PlannedSource, examples: range, arrays: Sequence[np.ndarray]
    ) -> None:
        super().__init__(dataclasses.replace(source, index=None, with_ids=False))
        self._first, self._outline, rest = examples.start, [], iter(arrays)
        self._at_once = source.split.records_in(_BLOCK_BYTES)
        for field in source.stored.fields:
            splits = tuple(numpy_ops.splits_from(next(rest)) for _ in field.levels)
            self._outline.append(Column(next(rest), splits))

    def _columns(self, examples: Sequence[int]) -> list[Column]:
        rows, columns = numpy_ops.int32(examples) - self._first, []
        for field, whole in zip(self.source.stored.fields, self._outline, strict=True):
            values, splits = take_rows(numpy_ops, whole, rows)
            if isinstance(field.content, Images):
                values = {"data": numpy_ops.zeros([len(values)], object), "headers": values}
            elif not _has_values(field):
                part = field.content.layout()
                values = numpy_ops.zeros([len(values), *part.shape], part.dtype)
            columns.append(Column(values, splits))
        return columns
