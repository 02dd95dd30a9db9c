"""Tells whether a video file ends before its container says. FFmpeg takes any end for the real one.

A live recording states no length for the whole, but it does for each of its parts.
"""

import os
import struct
from typing import IO

# Matroska's elements: the whole, a run of frames, its time, and the two kinds that hold a frame.
_SEGMENT, _CLUSTER = b"\x18\x53\x80\x67", b"\x1f\x43\xb6\x75"
_NEEDED_ELEMENTS = (_SEGMENT, _CLUSTER, b"\xe7", b"\xa3", b"\xa0")
_NEEDED_BOXES = (b"mdat", b"moov", b"moof")
_UNKNOWN_AVI_LENGTH = 0xFFFFFFFF


def ends_early(stream: IO[bytes], kind: str) -> bool:
    """Says whether a file ends inside a part that holds frames. `kind` is its format's name."""
    size = stream.seek(0, os.SEEK_END)
    return {"MP4": _mp4, "Matroska": _matroska, "AVI": _avi}[kind](stream, size)


def _bytes_at(stream: IO[bytes], at: int) -> bytes:
    """Gives enough for any header."""
    stream.seek(at)
    return stream.read(16)


def _matroska(stream: IO[bytes], size: int) -> bool:
    """Steps over each element that states its length, and into each that does not."""
    at = 0
    while at < size:
        head = _bytes_at(stream, at)
        name = head[: _width(head)]
        rest = head[len(name) :]
        width = _width(rest)
        is_needed = any(needed.startswith(name) for needed in _NEEDED_ELEMENTS)
        if len(name) > 4 or width > 8 or width > len(rest):
            return is_needed  # Anything else is a trailer.
        unknown = (1 << 7 * width) - 1
        length = int.from_bytes(rest[:width]) & unknown
        at += len(name) + width + (0 if length == unknown else length)
        if at > size or (name == _SEGMENT and length != unknown):
            return at > size and is_needed
    return False


def _width(number: bytes) -> int:
    """A Matroska number has a leading zero bit for each byte after its first."""
    return 9 - number[0].bit_length() if number else 1


def _mp4(stream: IO[bytes], size: int) -> bool:
    at, name = 0, b""
    while at + 8 <= size:
        head = _bytes_at(stream, at)
        length, name = struct.unpack_from(">I4s", head)
        length = int.from_bytes(head[8:]) if length == 1 else length
        if length < 8:
            return False
        at += length
        if at > size:
            return name in _NEEDED_BOXES  # Some cameras append notes of their own.
    return name == b"moof"  # It announces frames.


def _avi(stream: IO[bytes], size: int) -> bool:
    """Steps over each list or chunk that states its length, and into each that does not."""
    at, is_live = 0, False
    while at + 8 <= size:
        name, length = struct.unpack_from("<4sI", _bytes_at(stream, at))
        if name != b"RIFF" and not is_live:
            return False
        if name in (b"RIFF", b"LIST") and length in (0, _UNKNOWN_AVI_LENGTH):
            at, is_live = at + 12, True
        elif at + 8 + length > size:
            return name in (b"RIFF", b"LIST") or name[:2].isdigit()  # A stream's number.
        else:
            at += 8 + length + length % 2
    return False
