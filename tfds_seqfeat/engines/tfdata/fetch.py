"""Fetches only the elements that samples keep, through the index that the NumPy reader uses.

TensorFlow has no op that reads a part of a file, so this is a Python function in the graph.
"""

import dataclasses
import functools
from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from tfds_seqfeat.arrays import numpy_ops, tf_ops
from tfds_seqfeat.arrays.backend import Backend, Number
from tfds_seqfeat.codecs.images import Images, canvas_of
from tfds_seqfeat.data import deferred
from tfds_seqfeat.data.block import Block
from tfds_seqfeat.data.column import Column
from tfds_seqfeat.data.draws import Draws
from tfds_seqfeat.engines.tfdata.dataset_ops import (
    Dataset,
    inline_map,
)
from tfds_seqfeat.engines.tfdata.numpy_bridge import block_from_python
from tfds_seqfeat.pipeline.block_reader import SAMPLES_AT_ONCE, BlockReader
from tfds_seqfeat.pipeline.planned_source import PlannedSource
from tfds_seqfeat.steps import step
from tfds_seqfeat.steps.step import Stage
from tfds_seqfeat.storage import references

_CLIPS_AT_ONCE = 8
# With TensorFlow's default of 4, neighbours in the data are often neighbours in the order.
_SHUFFLE_ROUNDS = 16


def sample_numbers(
    source: PlannedSource,
    start: Number,
    stop: Number,
    seed: Number,
    epoch: Number,
    order: Number | None,
) -> Dataset:
    """Gives the sample numbers from `start` up to `stop`, a few at a time, for `Fetcher.fetch`.

    `order` is the seed of a uniform shuffle, or None. Each position's sample is computed from the
    seed, so the shuffle needs no buffer.
    """
    size = SAMPLES_AT_ONCE if source.expansion else _CLIPS_AT_ONCE
    start, count = tf_ops.int64(start), tf_ops.int64(stop - start)

    def request(first: tf.Tensor) -> dict[str, tf.Tensor]:
        positions = tf.range(first, tf.minimum(first + size, count))
        if order is not None:
            key = tf_ops.int64(order)
            positions = tf.raw_ops.RandomIndexShuffle(
                index=positions,
                seed=tf.stack([key % 2**21, key // 2**21 % 2**21, key // 2**42 % 2**21]),
                max_index=count - 1,
                rounds=_SHUFFLE_ROUNDS,
            )
        numbers = start + tf.reshape(positions, [-1])
        return {"numbers": numbers, "seed": tf_ops.int64(seed), "epoch": tf_ops.int64(epoch)}

    return inline_map(Dataset.range(0, count, size), request)


class Fetcher:
    """Reads samples in Python, where the stages that pick elements by position run too.

    Images may stay references into the index until no function can leave them out any more. A
    stage is then inserted that reads them.

    Attributes:
        schema: The schema of the fetched blocks.
        stages: The remaining stages, which the graph must run.
    """

    def __init__(self, source: PlannedSource) -> None:
        self._reader, picking = BlockReader(source), source.picking_stages
        self.schema, stages = source.schema_after(picking), list(source.stages)
        if on_references := source.stages_on_references:
            read = self._reader.read_places
            stages.insert(len(on_references), _ReadImages(read, schema=on_references[-1].schema))
        self.stages = tuple(stages[len(picking) :])

    def fetch(self, request: Mapping[str, tf.Tensor]) -> Block:
        arguments = [request["numbers"], request["seed"], request["epoch"]]
        return block_from_python(self.schema, self._read, arguments)

    def _read(self, numbers: np.ndarray, seed: np.ndarray, epoch: np.ndarray) -> Block:
        reader, source = self._reader, self._reader.source
        samples = reader.samples(numbers, int(seed), int(epoch))
        block = deferred.read(step.run(numpy_ops, source.picking_stages, samples))
        return block if source.stages_on_references else reader.with_images(self.schema, block)


@dataclasses.dataclass(frozen=True)
class _ReadImages(Stage):
    """Does in a graph what `references.with_images` does in NumPy."""

    read: references.ReadPlaces

    def apply(self, xp: Backend, block: Block, draws: Draws) -> Block:
        fields, columns = self.schema.fields, list(block.columns)
        chosen = [i for i, field in enumerate(fields) if references.may_have_references(field)]
        if not chosen:
            return block
        values = [columns[i].values for i in chosen]
        items = [x["data"] if isinstance(x, dict) else x for x in values]
        found = tf.numpy_function(
            functools.partial(_resolved, self.read),
            items,
            [tf.string, tf.int32] * len(items),
            False,
        )
        for i, old, data, indices in zip(chosen, items, found[::2], found[1::2], strict=True):
            content, (new, splits) = fields[i].content, columns[i]
            data = tf.ensure_shape(data, old.shape)
            if isinstance(new, dict) and isinstance(content, Images):
                indices = tf.reshape(indices, [-1, 1])
                read = canvas_of(xp).read_headers(tf.gather_nd(data, indices), content.spec)
                headers = tf.tensor_scatter_nd_update(new["headers"], indices, read)
                columns[i] = Column({**new, "data": data, "headers": headers}, splits)
            else:
                columns[i] = Column(data, splits)
        return block.with_columns(columns)


def _resolved(read: references.ReadPlaces, *columns: np.ndarray) -> list[np.ndarray]:
    return [array for items in columns for array in references.resolved(read, items)]
