"""Reads, measures, decodes and pads the examples that the schedule names."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import tree

from tfds_seqfeat.batches.padded import Padded
from tfds_seqfeat.columns import ops_np
from tfds_seqfeat.columns.column import Column
from tfds_seqfeat.columns.fields import Field
from tfds_seqfeat.columns.sizing import within_limit
from tfds_seqfeat.numpy_reader.order import Entry, Order
from tfds_seqfeat.plan import counts, examples, schema
from tfds_seqfeat.plan.batch_plan import BatchPlan
from tfds_seqfeat.plan.options import Batching, Packing
from tfds_seqfeat.plan.packing import PackPlan
from tfds_seqfeat.plan.request import Request
from tfds_seqfeat.plan.survey import StreamSurvey
from tfds_seqfeat.sources.parse_np import Parser
from tfds_seqfeat.sources.records import Records

# With no graph to ask, this many examples show which axes of a transform's plain arrays vary.
_PROBE = 64

# A row holds one example, or several under packing.
Rows = Sequence[Sequence[Entry]]
Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]


class Batches:
    """Its methods are safe to call from several threads.

    Attributes:
        plan: set under `Batching`.
        packing: set under `Packing`.
        block: how many examples the schedule takes at once.
    """

    def __init__(self, request: Request) -> None:
        self.request, self.leaves = request, request.leaves
        shuffled = bool(request.shuffle)
        self._records = [
            Records(source.shard(*request.shard), shuffled) for source in request.sources
        ]
        self._parser = Parser(request.leaves, request.with_ids)
        self._structure: Any = None
        self.plan: BatchPlan | None = None
        self.packing: PackPlan | None = None
        self.block, self.length = request.block, counts.PassLength(None)
        if isinstance(request.batching, Packing):
            self.packing, self.block = request.pack_plan()
        elif isinstance(request.batching, Batching):
            self.plan = self._decoded_plan() if request.decodes_first else request.batch_plan()
            self.length = request.pass_length(self.plan)

    def rows(self, entries: list[Entry], mapper: Mapper) -> list[tuple[int, list[Entry]]]:
        """Each row, with its bucket."""
        if self.packing:
            order, splits = self.packing.arrange(
                ops_np, self.packing.patches(ops_np, self._columns(entries))
            )
            return [(0, [entries[i] for i in order[a:b]]) for a, b in itertools.pairwise(splits)]
        if not self.plan or not self.plan.keyed:
            return [(0, [entry]) for entry in entries]
        if self.request.decodes_first:
            extents = self._decoded_extents(self.plan.fields, mapper(self._example, entries))
        else:
            extents = schema.measure(
                ops_np, self.leaves, self._columns(entries, random_clips=False)
            )
        buckets = self.plan.assign(ops_np, extents).tolist()
        return [(bucket, [entry]) for bucket, entry in zip(buckets, entries, strict=True)]

    def build(self, bucket: int, rows: Rows) -> Any:
        """What the user gets for these rows; for no rows, a filler batch."""
        request, entries = self.request, [entry for row in rows for entry in row]
        if self.packing:
            splits = ops_np.splits_from(ops_np.int32(list(map(len, rows))))
            columns = [Column(values, (splits, *inner)) for values, inner in self._columns(entries)]
            return request.deliver(schema.nest(self.leaves, self.packing.assemble(ops_np, columns)))
        if not self.plan:
            return request.deliver(self._example(entries[0]))
        if not rows:
            return request.blank(self.plan, self._structure, *counts.filler(self.plan))
        if request.decodes_first:
            return self._stack(self.plan, bucket, list(map(self._example, entries)))
        return request.batch(ops_np, self.plan, self._columns(entries), bucket)

    def largest(self) -> Any:
        assert self.plan
        return self.request.blank(
            self.plan, self._structure, *counts.largest(self.plan, self.request.shard)
        )

    def _columns(self, entries: Sequence[Entry], random_clips: bool = True) -> list[Column]:
        for number, records in enumerate(self._records):
            if unread := [e for e in entries if e.source == number and e.record is None]:
                for entry, record in zip(
                    unread, records.read([e.index for e in unread]), strict=True
                ):
                    entry.record = record
        ids = None
        if self.request.with_ids:
            ids = [self._records[entry.source].ids([entry.index])[0] for entry in entries]
        columns = self._parser.parse([entry.record or b"" for entry in entries], ids)
        columns = schema.clip_columns(ops_np, self.leaves, columns, None)
        if not random_clips:
            return columns
        draws = ops_np.int32([entry.draw for entry in entries])
        return schema.clip_columns(ops_np, self.leaves, columns, draws)

    def _example(self, entry: Entry) -> Any:
        if entry.decoded is None:
            example = self.request.example(ops_np, self._columns([entry]))
            if self.request.transform:
                example = examples.checked_transform(ops_np, self.request.transform(example))
            entry.decoded, entry.record = example, None
        return entry.decoded

    def _stream(self, shard: tuple[int, int]) -> Iterator[Any]:
        """A shard's decoded examples, once."""
        request = self.request.single_pass(shard)
        reader, order, cursors = Batches(request), Order(request, 0), [0] * len(request.sources)
        while entries := order.take(0, cursors, request.block):
            yield from map(reader._example, entries)

    def _decoded_plan(self) -> BatchPlan:
        seen: dict[str, list[tuple[tuple[int, ...], np.dtype]]] = {}
        for example in itertools.islice(self._stream((0, 1)), _PROBE):
            for path, leaf in examples.flatten(example).items():
                values = _values(leaf)
                seen.setdefault(path, []).append((values.shape, values.dtype))
        if not seen:
            raise ValueError("The split has no example, so the transform's fields are unknown.")
        self._structure = examples.skeleton(example)
        stored, fields = {field.path: field for field in schema.fields_of(self.leaves)}, []
        for path, leaf in examples.flatten(example).items():
            like, values = stored.get(path), _values(leaf)
            shapes, dtypes = zip(*seen[path], strict=True)
            dims = [
                sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*shapes, strict=False)
            ]
            if isinstance(leaf, Padded):
                # Padded axes are unknown, unless the schema fixes them and they have not changed.
                known = (
                    like.dims if like and len(like.dims) == values.ndim else [None] * values.ndim
                )
                for axis in range(len(leaf.lengths) + leaf.sizes.shape[-1]):
                    dims[axis] = dims[axis] if known[axis] == dims[axis] else None
            fields.append(
                examples.field_for(path, leaf, tuple(dims), np.result_type(*set(dtypes)), like)
            )

        def blocks(shard: tuple[int, int], limit: int | None) -> Iterator[np.ndarray]:
            yield self._decoded_extents(fields, itertools.islice(self._stream(shard), limit))

        return self.request.batch_plan(fields, StreamSurvey(blocks))

    def _decoded_extents(self, fields: Sequence[Field], decoded: Iterable[Any]) -> np.ndarray:
        rows = [examples.measure(ops_np, fields, _leaves(fields, example)) for example in decoded]
        return ops_np.int32(rows).reshape(
            len(rows), sum(len(field.unknown_axes) for field in fields)
        )

    def _stack(self, plan: BatchPlan, bucket: int, decoded: list[Any]) -> Any:
        rows, leaves = plan.batch_rows(ops_np, len(decoded), bucket), []
        by_field = zip(*(_leaves(plan.fields, example) for example in decoded), strict=True)
        for field, each, sizing in zip(
            plan.fields, by_field, plan.sizings(ops_np, bucket), strict=True
        ):
            arrays = list(map(_values, each))
            shapes = ops_np.int32([array.shape for array in arrays])
            within_limit(ops_np, field, [len(each), *shapes.max(0)])
            values = _stacked(arrays, field.dtype)
            if isinstance(each[0], Padded):
                geometry = [(tuple(leaf.lengths), leaf.sizes) for leaf in each]
                batch = Padded(
                    values, *tree.map_structure(lambda *x: _stacked(x, np.int32), *geometry)
                )
            else:
                batch = examples.from_shapes(ops_np, field, values, shapes)
            leaves.append(examples.refit(ops_np, field, batch, rows, sizing))
        mask = np.arange(rows) < len(decoded) if plan.has_mask else None
        return self.request.deliver(tree.unflatten_as(self._structure, leaves), mask)


def _values(leaf: Any) -> np.ndarray:
    return ops_np.as_array(leaf.values if isinstance(leaf, Padded) else leaf)


def _leaves(fields: Sequence[Field], example: Any) -> list[Any]:
    leaves = list(examples.flatten(example).values())
    for field, leaf in zip(fields, leaves, strict=True):
        values = _values(leaf)
        shape, dtype = values.shape, values.dtype
        if not np.can_cast(dtype, field.dtype):
            raise ValueError(
                f"{field.path}: the transform gave {dtype}, after {_PROBE} examples of "
                f"{field.dtype}. Cast it to one dtype."
            )
        if len(shape) != len(field.dims) or any(
            d not in (None, n) for d, n in zip(field.dims, shape, strict=True)
        ):
            raise ValueError(
                f"{field.path}: the transform gave the shape {shape}, after {_PROBE} examples of "
                f"{field.dims}. Return an sf.Padded for an array whose shape varies."
            )
    return leaves


def _stacked(values: Sequence[Any], dtype: Any) -> np.ndarray:
    arrays = list(map(ops_np.as_array, values))
    dims = map(max, zip(*(array.shape for array in arrays), strict=True))
    return ops_np.stack_padded(arrays, [len(arrays), *dims], dtype)
