"""Temporary files that worker processes can open by name, and that outlive no job for long."""

import contextlib
import os
import pathlib
import shutil
import tempfile
import weakref

import filelock

_PREFIX, _LOCK = "tfds-seqfeat-scratch-", "owner.lock"


class ScratchFolder:
    """A private folder, which goes with this object. After a kill, the next process removes it.

    Attributes:
        path: The folder.
    """

    def __init__(self) -> None:
        _remove_abandoned()
        self.path = pathlib.Path(tempfile.mkdtemp(prefix=_PREFIX))
        lock = filelock.FileLock(self.path / _LOCK, thread_local=False)
        lock.acquire()
        # Only from now on does a free lock mean that the folder is abandoned.
        (self.path / "owned").touch()
        weakref.finalize(self, _remove, self.path, lock, os.getpid())


def _remove(folder: pathlib.Path, lock: filelock.BaseFileLock, owner: int) -> None:
    if os.getpid() == owner:
        lock.release()
        shutil.rmtree(folder, ignore_errors=True)


def _remove_abandoned() -> None:
    for marker in pathlib.Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/owned"):
        # It may be in use, be another user's, or have gone just now.
        with contextlib.suppress(OSError), filelock.FileLock(marker.parent / _LOCK, timeout=0):
            shutil.rmtree(marker.parent, ignore_errors=True)
