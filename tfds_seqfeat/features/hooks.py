"""Decodes one leaf of one example's sequence, for TFDS's own readers.

TFDS never asks a `Sequence` to decode. It calls a hook on each leaf's connector:
`decode_batch_example` under one level, `decode_ragged_example` under more, and their `_np` versions
in NumPy. This file has our versions of those four.
"""

import copy
import dataclasses
import functools
import itertools

import numpy as np
import tensorflow_datasets as tfds
import tree

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.arrays.backend import ArrayLike, Backend, Tree
from tfds_seqfeat.codecs import canvas
from tfds_seqfeat.data.column import Column, Parts
from tfds_seqfeat.data.padded import Padded
from tfds_seqfeat.data.padding import pad
from tfds_seqfeat.data.spec import Level
from tfds_seqfeat.features.leaves import Leaf, walk
from tfds_seqfeat.features.tfds_private import Feature
from tfds_seqfeat.features.tfds_private import lazy_tf as tf


@dataclasses.dataclass(frozen=True)
class LeafHooks:
    """TFDS's four hooks for a leaf in a sequence.

    A stock `Sequence` around ours adds levels that `leaf` does not know, so depth comes from data.
    """

    leaf: Leaf

    def attach(self) -> Feature:
        """A copy of the leaf's connector with these hooks. TFDS's tools go by its class."""
        connector = copy.copy(self.leaf.feature)
        connector.hooks = self
        connector.decode_batch_example = connector.decode_ragged_example = self.decode_tf
        connector.decode_batch_example_np = self.decode_batch_np
        connector.decode_ragged_example_np = self.decode_ragged_np
        return connector

    def decode_tf(self, data: Parts) -> Tree:
        from tfds_seqfeat.arrays import tf_ops

        data = tree.map_structure_up_to(self.leaf.stored, _ragged, data, self.leaf.stored)
        first = tree.flatten(data)[0]
        ragged = isinstance(first, tf.RaggedTensor)
        inner = tuple(first.nested_row_splits) if ragged else ()
        values = tree.map_structure(lambda part: part.flat_values, data) if ragged else data
        leaf = self._at_depth(len(inner) + 1)
        length = leaf.levels[0].length
        if leaf.always_padded:
            return _padded(tf_ops, leaf, Column(values, tuple(map(tf_ops.int32, inner))))

        def restore(flat: tf.Tensor) -> tf.Tensor | tf.RaggedTensor:
            if not ragged:
                return flat if length is None else tf.ensure_shape(flat, [length, *flat.shape[1:]])
            top = tf.ensure_shape(inner[0], [None if length is None else length + 1])
            return tf.RaggedTensor.from_nested_row_splits(flat, [top, *inner[1:]], validate=False)

        if leaf.is_plain:
            return restore(tf_ops.view(values, leaf.field.dtype))
        if leaf.image:
            elements = dataclasses.replace(leaf, levels=(), always_padded=True)
            return restore(pad(tf_ops, elements.field, Column(values, ())).values)
        stacks = leaf.decode_each(tf_ops, values)
        return tree.map_structure(lambda stack: restore(stack.values), stacks)

    def decode_batch_np(self, data: Parts) -> Tree:
        return self._decode_np(data, 1)

    def decode_ragged_np(self, data: Parts) -> Tree:
        part, info = (data, self.leaf.stored)
        while isinstance(part, dict):
            key = next(iter(part))
            part, info = part[key], info[key]
        return self._decode_np(data, max(_rank(part) - len(info.shape), len(self.leaf.levels), 2))

    def _decode_np(self, data: Parts, depth: int) -> Tree:
        leaf = self._at_depth(depth)
        column = _column(data, leaf.stored, depth)
        if leaf.always_padded:
            return _padded(numpy_ops, leaf, Column(column.values, column.splits[1:]))
        items: Tree
        if leaf.is_plain:
            items = numpy_ops.view(column.values, leaf.field.dtype)
            items = items if depth > 1 and items.ndim == 1 else list(items)  # As in stock.
        elif leaf.image:
            items = [canvas.decode(image, leaf.image) for image in column.values]
        else:
            items = list(map(leaf.decoder_for(numpy_ops), numpy_ops.each_element(column.values)))
        for level, splits in enumerate(reversed(column.splits)):
            items = [items[start:stop] for start, stop in itertools.pairwise(splits.tolist())]
            if level == 0 and (depth == 1 or not leaf.is_plain):
                items = [row if len(row) else self._nothing() for row in items]
        result = items[0]
        if depth == 1 and isinstance(result, list) and isinstance(result[0], dict):
            return tree.map_structure(lambda *parts: list(parts), *result)
        return result

    def _nothing(self) -> Tree:
        info = self.leaf.stored if self.leaf.is_plain and self.leaf.decoder else None
        return tree.map_structure(
            lambda info: np.empty((0, *(dim or 0 for dim in info.shape)), info.np_dtype),
            info or self.leaf.feature.get_tensor_info(),
        )

    def _at_depth(self, depth: int) -> Leaf:
        extra = depth - len(self.leaf.levels)
        if not extra:
            return self.leaf
        levels = (*[Level("", 0, None)] * extra, *self.leaf.levels)
        return dataclasses.replace(self.leaf, levels=levels)


class InAnySequence:
    """Gives a connector our hooks even where a stock `Sequence` holds it."""

    def decode_batch_example(self, example: Parts) -> Tree:
        return self._in_sequence.decode_tf(example)

    def decode_ragged_example(self, example: Parts) -> Tree:
        return self._in_sequence.decode_tf(example)

    def decode_batch_example_np(self, example: Parts) -> Tree:
        return self._in_sequence.decode_batch_np(example)

    def decode_ragged_example_np(self, example: Parts) -> Tree:
        return self._in_sequence.decode_ragged_np(example)

    @functools.cached_property
    def _in_sequence(self) -> LeafHooks:
        (leaf,) = walk(self, Leaf((), None, (Level("", 0, None),)))
        return LeafHooks(leaf)


class SequenceDecoder(tfds.decode.Decoder):
    """Runs a user's decoder on each element, with the sequence's padding and empty case."""

    def __init__(self, decoder: tfds.decode.Decoder) -> None:
        super().__init__()
        self.decoder = decoder

    def setup(self, *, feature: Feature) -> None:
        self.hooks = LeafHooks(dataclasses.replace(feature.hooks.leaf, decoder=self.decoder))
        self.decoder.setup(feature=self.hooks.leaf.feature)

    def decode_example(self, data: Parts) -> Tree:
        return self.decoder.decode_example(data)

    def decode_batch_example(self, data: Parts) -> Tree:
        own = self._overrides("decode_batch_example")
        return self.decoder.decode_batch_example(data) if own else self.hooks.decode_tf(data)

    def decode_ragged_example(self, data: Parts) -> Tree:
        own = self._overrides("decode_batch_example") or self._overrides("decode_ragged_example")
        return self.decoder.decode_ragged_example(data) if own else self.hooks.decode_tf(data)

    def decode_batch_example_np(self, data: Parts) -> Tree:
        return getattr(self.decoder, "decode_batch_example_np", self.hooks.decode_batch_np)(data)

    def decode_ragged_example_np(self, data: Parts) -> Tree:
        return getattr(self.decoder, "decode_ragged_example_np", self.hooks.decode_ragged_np)(data)

    def _overrides(self, hook: str) -> bool:
        return getattr(type(self.decoder), hook) is not getattr(tfds.decode.Decoder, hook)


def _padded(xp: Backend, leaf: Leaf, elements: Column) -> Tree:
    """Pads the outermost sequence's elements as if they were a batch."""
    length = leaf.levels[0].length
    count = xp.int32(elements.rows(xp))
    if leaf.is_plain and not (elements.splits or leaf.field.sized) and length is None:
        # One level of elements of one shape needs no padding, and so few ops.
        values = xp.view(elements.values, leaf.field.dtype)
        return Padded(values, (count,), xp.zeros([count, 0], "int32"))
    batch = pad(xp, dataclasses.replace(leaf, levels=leaf.levels[1:]).field, elements, length)

    def with_length(node: object) -> Padded | None:
        return node._replace(lengths=(count, *node.lengths)) if isinstance(node, Padded) else None

    return tree.traverse(with_length, batch)


def _ragged(part: ArrayLike, info: tfds.features.TensorInfo) -> tf.Tensor | tf.RaggedTensor:
    """`tfds.testing.mock_data` gives nested sequences as dense tensors."""
    if isinstance(part, tf.RaggedTensor):
        return part
    dense = tf.convert_to_tensor(part)
    inner = dense.shape.rank - len(info.shape) - 1
    return tf.RaggedTensor.from_tensor(dense, ragged_rank=inner) if inner > 0 else dense


def _rank(nested: object) -> int:
    if isinstance(nested, list | tuple):
        return 1 + max(map(_rank, nested), default=0)
    return getattr(nested, "ndim", 0)


def _column(data: Parts, stored: Tree, depth: int) -> Column:
    """One example's column, from the nested lists that TFDS's NumPy parser gives."""
    if isinstance(stored, dict):
        parts = {key: _column(data[key], info, depth) for key, info in stored.items()}
        splits = next(iter(parts.values())).splits
        return Column({key: part.values for key, part in parts.items()}, splits)
    rows, lengths = [data], []
    for level in range(depth):
        if level:
            rows = [row for outer in rows for row in outer]
        lengths.append(numpy_ops.splits_from(numpy_ops.int32([len(row) for row in rows])))
    arrays = [np.asarray(row, stored.np_dtype) for row in rows if len(row)]
    empty = np.empty((0, *(dim or 0 for dim in stored.shape)), stored.np_dtype)
    return Column(
        arrays[0] if len(arrays) == 1 else np.concatenate(arrays or [empty]), tuple(lengths)
    )
