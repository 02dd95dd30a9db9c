"""Makes the record of an example that its connectors have encoded.

TFDS's serializer gives the same lists, but it imports TensorFlow for nested sequences, copies every
image several times, and orders the keys differently in each process.
"""

import functools
import operator
from collections.abc import Sequence

import numpy as np
import tensorflow_datasets as tfds
import tree

from tfds_seqfeat.arrays.backend import Tree
from tfds_seqfeat.data import paths
from tfds_seqfeat.features.tfds_private import Example, ExampleList, Feature
from tfds_seqfeat.storage.record_layout import Wanted


class Serializer:
    def __init__(self, features: Feature) -> None:
        self._parts = tree.flatten_with_path(features.get_serialized_info())

    def __call__(self, encoded: Tree) -> bytes:
        return self.message(encoded).SerializeToString(deterministic=True)

    def message(self, encoded: Tree) -> Example:
        message = Example()
        lists = message.features.feature
        for keys, info in self._parts:
            key, value = paths.join(keys), functools.reduce(operator.getitem, keys, encoded)
            if value is None and info.optional:
                continue
            shape, rank = tuple(info.shape), info.sequence_rank
            if rank > 1:
                for level in range(rank - 1):
                    lengths = lists[f"{key}/ragged_row_lengths_{level}"].int64_list
                    lengths.SetInParent()
                    lengths.value.extend(map(len, value))
                    value = [inner for outer in value for inner in outer]
                key, shape = f"{key}/ragged_flat_values", (None, *shape[rank:])
            _fill(lists[key], key, value, shape, info)
        return message


def _fill(
    stored: ExampleList,
    key: str,
    value: object,
    shape: Sequence[int | None],
    info: tfds.features.TensorInfo,
) -> None:
    array = np.asarray(value, info.np_dtype)
    is_empty_sequence = info.sequence_rank and not len(array)
    fits = array.ndim == len(shape) and all(
        wanted in (None, found) for wanted, found in zip(shape, array.shape, strict=True)
    )
    if not fits and not is_empty_sequence:
        raise ValueError(f"{key} has the shape {array.shape}, but is declared as {tuple(shape)}.")
    if array.dtype.kind == "b":
        array = array.astype(np.int64)
    elif array.dtype == np.uint64:
        array = array.view(np.int64)
    values = array.ravel().tolist()
    if array.dtype.kind == "O":
        values = [_as_bytes(key, text) for text in values]
    target = getattr(stored, Wanted(key, array.dtype).list_kind)
    target.SetInParent()
    target.value.extend(values)


def _as_bytes(key: str, text: object) -> bytes:
    if isinstance(text, np.ndarray):  # A list of arrays of no axis stays one under `asarray`.
        text = text.item()
    if isinstance(text, str):
        return text.encode()
    if not isinstance(text, bytes):
        raise ValueError(f"{key} is declared as text, but is {text!r}. Give a str or bytes.")
    return text
