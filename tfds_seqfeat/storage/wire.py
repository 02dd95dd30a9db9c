"""Finds where the values of a serialised `tf.train.Example` lie, without decoding them."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping

import numpy as np

from tfds_seqfeat.features.tfds_private import ExampleList, Int64List

_BYTES_LIST, _FLOAT_LIST = 1, 2
_LENGTH_DELIMITED = 2
# Shorter strings are cut apart faster by protobuf than by Python.
_LONG_STRING_BYTES = 4096

# The start and the end of some bytes of a record.
Span = tuple[int, int]


class UnusualRecordError(Exception):
    """A record that is not laid out as TFDS writes them, so it can only be parsed whole."""


def find_lists(record: bytes, per_span: Mapping[str, int]) -> dict[str, tuple[int, list[Span]]]:
    """Gives each list's number of values, and their spans.

    `per_span` names the lists, each with how many numbers a span holds. A string is a span alone.
    """
    each = ((key, span) for key, span in _features(record) if key in per_span)
    return {key: _spans(record, span, per_span[key]) for key, span in each}


def cut_lists(record: bytes, keys: Container[str]) -> dict[str, list[bytes] | ExampleList]:
    """Cuts lists of long strings straight out of a record, and parses only the other wanted lists.

    Parsing the whole record would copy every image once more, into memory that is always fresh.
    """
    found: dict[str, list[bytes] | ExampleList] = {}
    for key, span in _features(record):
        if key not in keys:
            continue
        kind, start, stop = next(_fields(record, *span), (None, 0, 0))
        _, first, end = next(_fields(record, start, stop), (0, 0, 0))
        if kind == _BYTES_LIST and end - first >= _LONG_STRING_BYTES:
            found[key] = [record[a:b] for _, a, b in _fields(record, start, stop)]
        else:
            found[key] = ExampleList.FromString(memoryview(record)[slice(*span)])
    return found


def decode_numbers(payload: bytes, dtype: np.dtype) -> np.ndarray:
    """Decodes the joined spans of float32 or int64 lists."""
    if dtype.kind == "f":
        return np.frombuffer(payload, "<f4")
    length, prefix = len(payload), bytearray(b"\x0a")
    while length > 0x7F:
        prefix.append(length & 0x7F | 0x80)
        length >>= 7
    return np.array(Int64List.FromString(bytes([*prefix, length]) + payload).value, np.int64)


def _features(record: bytes) -> Iterator[tuple[str, Span]]:
    """Yields the key of each list, and the span of its `tf.train.Feature`."""
    for _, start, stop in _fields(record, 0, len(record)):
        for _, entry_start, entry_stop in _fields(record, start, stop):
            entry = {number: (a, b) for number, a, b in _fields(record, entry_start, entry_stop)}
            yield record[slice(*entry.get(1, (0, 0)))].decode(), entry.get(2, (0, 0))


def _spans(record: bytes, feature: Span, per_span: int) -> tuple[int, list[Span]]:
    kind, start, stop = next(_fields(record, *feature), (_BYTES_LIST, 0, 0))
    values = [(a, b) for _, a, b in _fields(record, start, stop)]
    if kind == _BYTES_LIST or not values:
        return len(values), values
    if len(values) > 1:
        raise UnusualRecordError
    ((start, stop),) = values
    if kind == _FLOAT_LIST:
        count, cuts = (stop - start) // 4, list(range(start, stop, 4 * per_span))
    else:  # Each integer ends with a byte whose top bit is clear.
        ends = (
            np.flatnonzero(np.frombuffer(record, np.uint8, stop - start, start) < 0x80) + start + 1
        )
        count, cuts = len(ends), np.append(start, ends)[:-1:per_span].tolist()
    return count, list(zip(cuts, [*cuts[1:], stop], strict=False))


def _fields(record: bytes, at: int, stop: int) -> Iterator[tuple[int, int, int]]:
    """Yields the number, start and end of each field of a message."""
    while at < stop:
        tag, length, shift = record[at], 0, 0
        if tag & 7 != _LENGTH_DELIMITED:
            raise UnusualRecordError
        while True:
            at += 1
            length |= (record[at] & 0x7F) << shift
            shift += 7
            if record[at] < 0x80:
                break
        if at + 1 + length > stop:
            raise UnusualRecordError
        yield tag >> 3, at + 1, at + 1 + length
        at += 1 + length
