"""Temporary files that worker processes can open by name, and that outlive no job for long."""

import contextlib
import functools
import multiprocessing.util
import os
import pathlib
import shutil
import tempfile
import weakref

import filelock

from tfds_seqfeat.storage import disks

_PREFIX, _LOCK = "tfds-seqfeat-scratch-", "owner.lock"


class ScratchFolder:
    """A private folder, which goes with this object. After a kill, the next process removes it.

    Attributes:
        path: The folder.
    """

    def __init__(self) -> None:
        parent = disks.temporary_folder()
        _remove_abandoned(parent)
        self.path = pathlib.Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
        lock = filelock.FileLock(self.path / _LOCK, thread_local=False)
        lock.acquire()
        # Only from now on does a free lock mean that the folder is abandoned.
        (self.path / "owned").touch()
        weakref.finalize(self, _remove, self.path, lock, os.getpid())


@functools.cache
def for_this_process() -> ScratchFolder:
    """Stands in for a cache that cannot be written, until the process that made it ends."""
    folder = ScratchFolder()
    # A worker process skips `atexit`, but runs this. A forked copy does not.
    multiprocessing.util.Finalize(None, shutil.rmtree, (folder.path, True), exitpriority=-1)
    return folder


def _remove(folder: pathlib.Path, lock: filelock.BaseFileLock, owner: int) -> None:
    if os.getpid() == owner:
        lock.release()
        shutil.rmtree(folder, ignore_errors=True)


def _remove_abandoned(parent: str) -> None:
    for marker in pathlib.Path(parent).glob(f"{_PREFIX}*/owned"):
        # It may be in use, be another user's, or have gone just now.
        with contextlib.suppress(OSError), filelock.FileLock(marker.parent / _LOCK, timeout=0):
            shutil.rmtree(marker.parent, ignore_errors=True)
