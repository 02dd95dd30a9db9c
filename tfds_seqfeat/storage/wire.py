"""The fields of a serialised `tf.train.Example`: finding and making them without a copy."""

from collections.abc import Iterator

import numpy as np

BYTES_LIST, _FLOAT_LIST = 1, 2
_LENGTH_DELIMITED = 2
_INTEGER_BYTES_AT_ONCE = 1 << 20

# The start and the end of some bytes of a record.
Span = tuple[int, int]


class UnusualRecordError(Exception):
    """A record that is not laid out as TFDS writes them, so it can only be parsed whole."""


def features(record: bytes) -> Iterator[tuple[str, Span]]:
    """Yields the key of each list, and the span of its `tf.train.Feature`."""
    for _, start, stop in fields(record, 0, len(record)):
        for _, entry_start, entry_stop in fields(record, start, stop):
            entry = {number: (a, b) for number, a, b in fields(record, entry_start, entry_stop)}
            yield record[slice(*entry.get(1, (0, 0)))].decode(), entry.get(2, (0, 0))


def spans(record: bytes, feature: Span, per_span: int) -> tuple[int, list[Span]]:
    """Gives a list's number of values and its spans: each a string, or `per_span` numbers."""
    kind, start, stop = next(fields(record, *feature), (BYTES_LIST, 0, 0))
    values = [(a, b) for _, a, b in fields(record, start, stop)]
    if kind == BYTES_LIST or not values:
        return len(values), values
    if len(values) > 1:
        raise UnusualRecordError
    ((start, stop),) = values
    if kind == _FLOAT_LIST:
        count, cuts = (stop - start) // 4, list(range(start, stop, 4 * per_span))
    else:
        count, cuts = _integers(record, start, stop, per_span)
    return count, list(zip(cuts, [*cuts[1:], stop], strict=False))


def fields(record: bytes, at: int, stop: int) -> Iterator[tuple[int, int, int]]:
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


def field(number: int, pieces: list[bytes]) -> list[bytes]:
    """Puts a field's number and length before its content, without copying that."""
    start, length = [number << 3 | _LENGTH_DELIMITED], sum(map(len, pieces))
    while length >= 0x80:
        start.append(length & 0x7F | 0x80)
        length >>= 7
    return [bytes((*start, length)), *pieces]


def _integers(record: bytes, start: int, stop: int, per_span: int) -> tuple[int, list[int]]:
    """Counts packed integers, and says where every `per_span`-th starts."""
    count, cuts = 0, [start]
    for at in range(start, stop, _INTEGER_BYTES_AT_ONCE):
        some = np.frombuffer(record, np.uint8, min(stop - at, _INTEGER_BYTES_AT_ONCE), at)
        (ends,) = (some < 0x80).nonzero()  # Each ends with a byte whose top bit is clear.
        cuts += (ends[(-count - 1) % per_span :: per_span] + (at + 1)).tolist()
        count += len(ends)
    return count, cuts[: -(-count // per_span)]
