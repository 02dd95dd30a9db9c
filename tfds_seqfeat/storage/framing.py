"""Finds and reads the records of a local tfrecord file.

Each record is framed by its length and a checksum of that before it, and its own checksum after it.
"""

import array
import functools
import os
import struct
from collections.abc import Iterable

import google_crc32c

from tfds_seqfeat.storage.descriptors import open_to_read, read_at

HEAD_BYTES, TAIL_BYTES = 12, 4
# After a record of less than this size, reading ahead is cheaper than a system call for each.
_SMALL_BYTES, _AHEAD_BYTES = 2 << 10, 32 << 10
_CHECKSUM = struct.Struct("<I")


class Frames:
    """The records of one file, as far as they have been found.

    Attributes:
        name: The file.
        starts: Where each record's frame starts, and last where the next would.
        checksums: Each record's checksum.
    """

    def __init__(self, name: str) -> None:
        self.name, self.starts, self.checksums = name, array.array("q", [0]), array.array("I")

    def find(self, count: int) -> None:
        """Finds the first `count` records, by going from each frame to the next."""
        found = len(self.starts) - 1
        if count <= found:
            return
        del self.checksums[found:]  # Ctrl-C may have come between a checksum and its start.
        at, descriptor = self.starts[-1], open_to_read(self.name)
        try:
            held, place = read_at(descriptor, HEAD_BYTES, at), 0
            for _ in range(count - found):
                size = frame_size(held[place : place + HEAD_BYTES])
                at, place = at + size, place + size
                if place + HEAD_BYTES > len(held):
                    ahead = _AHEAD_BYTES if size < _SMALL_BYTES else TAIL_BYTES + HEAD_BYTES
                    held, place = read_at(descriptor, ahead, at - TAIL_BYTES), TAIL_BYTES
                (checksum,) = _CHECKSUM.unpack_from(held, place - TAIL_BYTES)
                self.checksums.append(checksum)
                self.starts.append(at)
        finally:
            os.close(descriptor)

    def read(self, rows: Iterable[int]) -> list[bytes]:
        """Reads and checks records that have been found."""
        records, descriptor = [], open_to_read(self.name)
        try:
            for row in rows:
                start, stop = self.starts[row] + HEAD_BYTES, self.starts[row + 1] - TAIL_BYTES
                records.append(read_at(descriptor, stop - start, start))
                verify(records[-1], self.checksums[row])
        finally:
            os.close(descriptor)
        return records


@functools.lru_cache(4096)
def frame_size(head: bytes) -> int:
    """Checks a frame's first bytes, and gives the size of the record with its frame."""
    length, checksum = struct.unpack("<8sI", head)
    verify(length, checksum)
    return HEAD_BYTES + int.from_bytes(length, "little") + TAIL_BYTES


def verify(data: bytes, masked: int) -> None:
    if masked_checksum(data) != masked:
        raise ValueError("a record's checksum does not match")


def masked_checksum(data: bytes) -> int:
    """Gives the checksum that a TFRecord file keeps of each record and of its length."""
    crc = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
