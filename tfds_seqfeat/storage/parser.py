"""Parses records into NumPy columns."""

import contextlib
from collections.abc import Container, Mapping, Sequence
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.data.column import Column
from tfds_seqfeat.features.leaves import Leaf
from tfds_seqfeat.features.tfds_private import Example, ExampleList
from tfds_seqfeat.storage import record_layout, wire

_LARGE_BYTES = 256 << 10
# Shorter strings are cut apart faster by protobuf than by Python.
_LONG_STRING_BYTES = 4096


# A record's lists by key. Long strings have been cut out already, and the rest are protobuf's.
type _Lists = Mapping[str, list[bytes] | ExampleList]


class Parser:
    """Parses some leaves of records, and skips the others."""

    def __init__(self, leaves: Sequence[Leaf]) -> None:
        self._leaves, self._layouts = leaves, list(map(record_layout.LeafLayout, leaves))
        self._wanted = [wanted for layout in self._layouts for wanted in layout.lists]
        self._keys = {wanted.key for wanted in self._wanted}

    def parse(self, records: Sequence[bytes]) -> list[Column]:
        try:
            examples = list(map(self._lists, records))
        except DecodeError as error:
            raise ValueError(f"A record is damaged ({error}). Build the dataset again.") from error
        omitted: set[str] = set()
        parsed = {wanted.key: _gather(examples, wanted, omitted) for wanted in self._wanted}
        columns = [layout.column(numpy_ops, parsed) for layout in self._layouts]
        record_layout.check_omissions(self._leaves, columns, omitted)
        return columns

    def _lists(self, record: bytes) -> _Lists:
        if len(record) >= _LARGE_BYTES:
            with contextlib.suppress(wire.UnusualRecordError, IndexError, UnicodeDecodeError):
                return _cut_lists(record, self._keys)
        return Example.FromString(record).features.feature


def _cut_lists(record: bytes, keys: Container[str]) -> dict[str, list[bytes] | ExampleList]:
    """Cuts lists of long strings straight out of a record, and parses only the other wanted lists.

    Parsing the whole record would copy every image once more, into memory that is always fresh.
    """
    found: dict[str, list[bytes] | ExampleList] = {}
    for key, span in wire.features(record):
        if key not in keys:
            continue
        kind, start, stop = next(wire.fields(record, *span), (None, 0, 0))
        _, first, end = next(wire.fields(record, start, stop), (0, 0, 0))
        if kind == wire.BYTES_LIST and end - first >= _LONG_STRING_BYTES:
            found[key] = [record[a:b] for _, a, b in wire.fields(record, start, stop)]
        else:
            found[key] = ExampleList.FromString(memoryview(record)[slice(*span)])
    return found


def _gather(
    examples: Sequence[_Lists], wanted: record_layout.Wanted, omitted: set[str]
) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
    """Joins the wanted list of all examples, as an entry of `record_layout.Parsed`.

    An example that lacks a sequence's list counts as having an empty one, and the key is then added
    to `omitted`, to be checked.
    """
    dtype, kind = wanted.wire_dtype, wanted.list_kind
    items: list[Any] = []  # Integers, strings, or the bytes of runs of floats.
    counts = []
    for example in examples:
        stored = example.get(wanted.key)
        if isinstance(stored, list):
            counts.append(len(stored))
            items += stored
        elif stored is not None:
            found = getattr(stored, kind)
            counts.append(len(found.value))
            if dtype.kind != "f":
                items += found.value[:]
            elif counts[-1]:  # A serialised float list ends with its floats.
                items.append(found.SerializeToString()[-4 * counts[-1] :])
        elif wanted.default is not None:
            default = np.ravel(np.asarray(wanted.default, dtype))
            counts.append(len(default))
            items += [default.tobytes()] if dtype.kind == "f" else default.tolist()
        elif wanted.shape is None:
            counts.append(0)
            omitted.add(wanted.key)
        else:
            raise record_layout.missing_list(wanted.key)
    values = np.frombuffer(b"".join(items), dtype) if dtype.kind == "f" else np.array(items, dtype)
    values = values.astype(wanted.dtype)
    if wanted.shape is None:
        return values, numpy_ops.splits_from(numpy_ops.int32(counts))
    return values.reshape(len(examples), *wanted.shape)
