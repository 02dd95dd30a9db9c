"""Makes the record of an example that its connectors have encoded.

TFDS's serializer gives the same lists, but it imports TensorFlow for nested sequences, copies every
image several times, and orders the keys differently in each process.
"""

import functools
import itertools
import operator
from collections.abc import Iterator

import numpy as np
import tree

from tfds_seqfeat.arrays.backend import Tree
from tfds_seqfeat.data import paths
from tfds_seqfeat.features.tfds_private import ExampleList, Feature
from tfds_seqfeat.storage import wire
from tfds_seqfeat.storage.record_layout import Wanted


class Serializer:
    def __init__(self, features: Feature) -> None:
        self._parts = tree.flatten_with_path(features.get_serialized_info())

    def __call__(self, encoded: Tree) -> bytes:
        """Protocol buffers would copy each image thrice with the GIL held. A join frees it."""
        entries: list[bytes] = []
        for key, feature in sorted(self._lists(encoded)):
            entries += wire.field(1, [*wire.field(1, [key.encode()]), *wire.field(2, feature)])
        return b"".join(wire.field(1, entries))

    def _lists(self, encoded: Tree) -> Iterator[tuple[str, list[bytes]]]:
        """Yields each key, with the pieces of its `tf.train.Feature`."""
        for keys, info in self._parts:
            key, value = paths.join(keys), functools.reduce(operator.getitem, keys, encoded)
            if value is None and info.optional:
                continue
            shape, rank = tuple(info.shape), info.sequence_rank
            if rank > 1:
                for level in range(rank - 1):
                    lengths = np.array(list(map(len, value)), np.int64)
                    yield f"{key}/ragged_row_lengths_{level}", _numbers(lengths)
                    value = [inner for outer in value for inner in outer]
                key, shape = f"{key}/ragged_flat_values", (None, *shape[rank:])
            array = np.asarray(value, info.np_dtype)
            if not rank or len(array):
                _check_shape(key, array.shape, shape)
            yield key, _texts(key, array) if array.dtype.kind == "O" else _numbers(array)


def _check_shape(key: str, found: tuple[int, ...], declared: tuple[int | None, ...]) -> None:
    if len(found) != len(declared) or any(
        x not in (None, n) for x, n in zip(declared, found, strict=True)
    ):
        raise ValueError(f"{key} has the shape {found}, but is declared as {declared}.")


def _numbers(array: np.ndarray) -> list[bytes]:
    """A record holds floats and int64, and so the bits of a uint64."""
    values = array.ravel() if array.dtype.kind == "f" else array.ravel().astype(np.int64)
    feature = ExampleList(**{Wanted("", values.dtype).list_kind: {"value": values.tolist()}})
    return [feature.SerializeToString()]


def _texts(key: str, array: np.ndarray) -> list[bytes]:
    pieces = (wire.field(1, [_as_bytes(key, text)]) for text in array.ravel().tolist())
    return wire.field(wire.BYTES_LIST, list(itertools.chain.from_iterable(pieces)))


def _as_bytes(key: str, text: object) -> bytes:
    if isinstance(text, np.ndarray):  # A list of arrays of no axis stays one under `asarray`.
        text = text.item()
    if isinstance(text, str):
        return text.encode()
    if not isinstance(text, bytes):
        raise ValueError(f"{key} is declared as text, but is {text!r}. Give a str or bytes.")
    return text
