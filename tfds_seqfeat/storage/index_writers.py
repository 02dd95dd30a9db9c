"""Writes indexes in other processes, since finding spans is Python's work and holds the GIL.

They are new interpreters. `multiprocessing` would run the user's script again, or fork a process
that has threads, and it lets a daemonic worker have no children.
"""

import contextlib
import os
import pickle
import subprocess
import sys

from tfds_seqfeat.data.locks import Lock
from tfds_seqfeat.storage import index_file
from tfds_seqfeat.storage.framing import Frames

# The package is entered without its `__init__`, which imports TFDS and would take seconds.
_PROGRAM = """
import pickle, sys, types
package = sys.modules["tfds_seqfeat"] = types.ModuleType("tfds_seqfeat")
sys.path[:], package.__path__ = pickle.load(sys.stdin.buffer)
from tfds_seqfeat.storage.index_writers import serve
serve()
"""
_DONE = b"\0"
_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    # glibc then keeps a record's memory for the next, since fresh pages cost more than reading.
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
}


class IndexWriter:
    """One process, which starts with its first task. Any thread may close it."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._is_closed, self._lock = False, Lock()
        # A frozen program's executable is that program, and not Python.
        self._works = bool(sys.executable) and not getattr(sys, "frozen", False)

    def write(self, path: str, frames: Frames, layout: index_file.Layout) -> None:
        """If the process fails, this thread does the work, and so raises any error itself."""
        self._works = self._works and self._ask((path, frames, layout))
        if self._is_closed:
            raise InterruptedError
        if not self._works:
            index_file.write(path, frames, layout)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            if self._process:
                with contextlib.suppress(OSError), self._process:
                    self._process.kill()

    def _ask(self, task: tuple[str, Frames, index_file.Layout]) -> bool:
        try:
            with self._lock:
                if self._is_closed:
                    return False
                message = pickle.dumps(task)
                if self._process is None:
                    self._process = _start()
                    paths = sys.path, list(sys.modules["tfds_seqfeat"].__path__)
                    message = pickle.dumps(paths) + message
            assert self._process.stdin and self._process.stdout
            self._process.stdin.write(message)
            self._process.stdin.flush()
            return self._process.stdout.read(1) == _DONE
        except OSError, ValueError:  # The latter is for a pipe that has been closed.
            return False


def _start() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-c", _PROGRAM],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | _ENVIRONMENT,
        start_new_session=True,  # Ctrl-C is for the parent, which then ends this process.
    )


def serve() -> None:
    """Does tasks until its parent is gone."""
    with contextlib.suppress(EOFError):
        while True:
            index_file.write(*pickle.load(sys.stdin.buffer))
            os.write(sys.stdout.fileno(), _DONE)
