"""Keeps fetched pieces of remote files on disk, where all processes of a machine share them.

When the folder outgrows its limit, the pieces that were used longest ago are deleted.
"""

import contextlib
import hashlib
import io
import os
import pathlib
import shutil
from collections.abc import Callable
from typing import IO

import filelock

from tfds_seqfeat.data.locks import Lock
from tfds_seqfeat.storage import cache, scratch, stores

FOLDER_VARIABLE, LIMIT_VARIABLE = "TFDS_SEQFEAT_DOWNLOADS", "TFDS_SEQFEAT_DOWNLOAD_BYTES"
# A shuffle mixes 16 files at a time, and TFDS writes files of up to 1 GiB.
_DEFAULT_LIMIT = 20 << 30
# A process measures the folder each time that it has added this share of the limit.
_TRIM_SHARE = 1 / 32
# Of the pieces that the disk does not take, a reader keeps the latest in this much memory.
_MEMORY_BYTES = 128 << 20

# By folder, the bytes that this process may still add before it measures the folder again.
_allowances: dict[pathlib.Path, float] = {}


class Downloads:
    """Threads and processes may use the folder at once."""

    def __init__(self) -> None:
        limit = os.environ.get(LIMIT_VARIABLE) or str(_DEFAULT_LIMIT)
        if not limit.isdecimal():
            raise ValueError(f"{LIMIT_VARIABLE} must be a number of bytes, but is {limit!r}.")
        self.folder, self._limit = _writable_folder(), int(limit)
        self._in_memory: dict[str, bytes] = {}
        self._memory_lock = Lock()

    def find(self, key: str, size: int) -> IO[bytes] | None:
        """Opens a piece, if it has been kept whole."""
        if data := self._in_memory.get(key):
            return io.BytesIO(data)
        path = self._path(key)
        with contextlib.suppress(OSError):
            if path.stat().st_size == size:
                with contextlib.suppress(PermissionError):  # It may be another user's.
                    os.utime(path)
                return path.open("rb")
        return None

    def get(self, key: str, size: int, fetch: Callable[[], bytes]) -> IO[bytes]:
        """Opens a piece. If it is not on disk, one process fetches it while the others wait."""
        path = self._path(key)
        with contextlib.ExitStack() as stack:
            # Pieces share 256 locks, since a lock's file cannot safely be deleted.
            with contextlib.suppress(OSError):
                stack.enter_context(filelock.FileLock(self.folder / f"{path.name[:2]}.lock"))
            if found := self.find(key, size):
                return found
            data = fetch()
            with contextlib.suppress(OSError):  # The disk may be full.
                if size <= self._limit:
                    stores.write_whole(path, data)
                    self._trim(size)
            if not path.exists():
                self._remember(key, data)
        return io.BytesIO(data)

    def _remember(self, key: str, data: bytes) -> None:
        with self._memory_lock:
            self._in_memory[key] = data
            while sum(map(len, self._in_memory.values())) > _MEMORY_BYTES:
                del self._in_memory[next(iter(self._in_memory))]

    def _path(self, key: str) -> pathlib.Path:
        return self.folder / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.piece"

    def _trim(self, added: int) -> None:
        """Keeps the folder within its limit, and within half of the room that the disk has."""
        _allowances[self.folder] = _allowances.get(self.folder, 0) - added
        if _allowances[self.folder] > 0:
            return
        pieces = []
        # The user may have other files here. A draft is what a killed process has left behind.
        for path in self.folder.glob("[0-9a-f]" * 32 + ".*"):
            if path.suffix in (".piece", ".tmp"):
                with contextlib.suppress(FileNotFoundError):  # Another process is trimming too.
                    found = path.stat()
                    pieces.append((found.st_mtime_ns, found.st_size, path))
        held = sum(size for _, size, _ in pieces)
        limit = min(self._limit, (held + shutil.disk_usage(self.folder).free) // 2)
        _allowances[self.folder] = limit * _TRIM_SHARE
        for _, size, path in sorted(pieces):
            if held <= limit:
                break
            with contextlib.suppress(OSError):
                path.unlink()
            held -= size


def _writable_folder() -> pathlib.Path:
    """Gives the folder that the user names, or one in the cache, or else a temporary one."""
    named = os.environ.get(FOLDER_VARIABLE)
    if named and stores.is_remote(named):
        raise ValueError(f"{FOLDER_VARIABLE} must be a folder on this machine, but is {named!r}.")
    folder = pathlib.Path(named or cache.local_folder() / "downloads").expanduser()
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            return folder
    folder = scratch.for_this_process().path / "downloads"
    folder.mkdir(exist_ok=True)
    return folder
