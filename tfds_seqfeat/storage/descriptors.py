"""Reads pieces of local files with one system call each, which a file object cannot."""

import os
import weakref

from tfds_seqfeat.data.locks import Lock

_READ_ONLY = os.O_RDONLY | getattr(os, "O_BINARY", 0)
_seeking = Lock()


class KeptOpen:
    """A file that can still be read once it is removed. It is closed when nobody refers to it."""

    def __init__(self, name: str) -> None:
        self.descriptor = open_to_read(name)
        weakref.finalize(self, os.close, self.descriptor).atexit = False


def open_to_read(name: str) -> int:
    return os.open(name, _READ_ONLY)


def _seek_and_read(descriptor: int, length: int, offset: int) -> bytes:
    with _seeking:
        os.lseek(descriptor, offset, os.SEEK_SET)
        return os.read(descriptor, length)


read_at = getattr(os, "pread", _seek_and_read)  # Windows has none.
