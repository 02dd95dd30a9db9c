"""Fetches only the elements that a clip keeps, through the index that the NumPy reader uses.

TensorFlow has no op that reads a part of a file, so this is a Python function in the graph.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np
import tensorflow as tf

from tfds_seqfeat.arrays.backend import Tree
from tfds_seqfeat.data import deferred
from tfds_seqfeat.data.block import Block, concatenate
from tfds_seqfeat.data.column import Column, Part, map_parts, parts
from tfds_seqfeat.pipeline.inputs import Input
from tfds_seqfeat.pipeline.reader import Reader, run_stages

# Gives a block from a batch of examples' "number", "seed" and "epoch".
Fetch = Callable[[Mapping[str, tf.Tensor]], Block]


def fetcher(one: Input) -> Fetch:
    """Its blocks have passed the source's `picking_stages`."""
    reader, stages = Reader(one), one.picking_stages
    fields = stages[-1].schema.fields
    splits = Part(np.dtype(np.int32))
    layouts = [(field.content.layout(), (splits,) * len(field.levels)) for field in fields]
    members = [Part(np.dtype(np.int64)), *(part for x in layouts for part in _members(x))]

    def read(numbers: np.ndarray, seeds: np.ndarray, epochs: np.ndarray) -> list[np.ndarray]:
        stored = reader.stored(numbers.tolist(), int(seeds[0]), epochs.tolist())
        picked = (block for some in stored for _, block in run_stages(stages, some))
        block = concatenate(list(map(deferred.read, picked)))
        arrays = [block.keys, *(part for column in block.columns for part in _members(column))]
        return [np.asarray(array, part.dtype) for array, part in zip(arrays, members, strict=True)]

    def fetch(named: Mapping[str, tf.Tensor]) -> Block:
        arguments = [named["number"], named["seed"], named["epoch"]]
        found = tf.numpy_function(read, arguments, [tf.as_dtype(x.dtype) for x in members], False)
        keys, *rest = (
            tf.ensure_shape(tensor, [None, *part.shape])
            for tensor, part in zip(found, members, strict=True)
        )
        given = iter(rest)
        columns = (
            Column(map_parts(lambda _: next(given), values), tuple(next(given) for _ in levels))
            for values, levels in layouts
        )
        return Block(tuple(columns), keys)

    return fetch


def _members(column: tuple[Tree, tuple[Tree, ...]]) -> list[Tree]:
    """Lists the arrays of a column, or the `Part` of each."""
    values, splits = column
    return [*parts(values), *splits]
