"""Finds the indexes of some files, and builds those that are missing together with other jobs.

An index is named after the lengths and checksums of its file's records, so it is never stale, and
it serves any copy of the file. Reading those takes a jump for each record, so a note in the cache
keeps the name for as long as the file's state stays the same. A reader gets the indexes of its
files joined into one, which it can keep open. Nothing is ever removed.
"""

import collections
import concurrent.futures
import contextlib
import errno
import hashlib
import itertools
import os
import pathlib
import shutil
import socket
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import filelock
import tqdm

from tfds_seqfeat.features.tfds_private import FileInstruction
from tfds_seqfeat.storage import cache, index_file, scratch
from tfds_seqfeat.storage.framing import Frames
from tfds_seqfeat.storage.index_file import Layout
from tfds_seqfeat.storage.index_writers import IndexWriter
from tfds_seqfeat.storage.records import reading
from tfds_seqfeat.storage.splits import file_state

# A process is worth starting for about this many bytes of data.
_BYTES_A_PROCESS = 32 << 20
# Each process holds a record. Together they hold about this many bytes at most.
_MOST_BYTES_AT_WORK = 4 << 30
_WAIT_SECONDS = 0.05

Write = Callable[[str, Frames, Layout], None]


class Found(NamedTuple):
    """The indexes of some files.

    Attributes:
        path: A file that holds them one after another.
        starts: Where each starts in that.
        parts: The path of each by itself.
        unusual: The lists that they cannot fetch from some record.
    """

    path: str
    starts: tuple[int, ...]
    parts: tuple[str, ...]
    unusual: frozenset[str]


def find_or_build(files: Sequence[FileInstruction], layout: Layout, name: str) -> Found:
    """They go to a temporary folder if the cache cannot be written."""
    job = _Job(files, layout, name)
    for _ in range(2):  # Someone may empty the cache meanwhile.
        try:
            return job.run(cache.local_folder())
        except (OSError, NotImplementedError) as error:  # The latter says that there are no locks.
            if isinstance(error, OSError) and not error.errno:  # The data is damaged.
                raise
            reason = str(error)
    found = job.run(scratch.for_this_process().path)
    if job.has_written:
        warnings.warn(
            f"The cache cannot be written ({reason}), so the index of {name} lasts only as long "
            f"as this process. Set {cache.CACHE_VARIABLE} to a folder that can be written.",
            stacklevel=2,
        )
    return found


class _Job:
    """Its threads, and those of other jobs, each take the next file whose lock is free."""

    def __init__(self, files: Sequence[FileInstruction], layout: Layout, name: str) -> None:
        self._names = [os.fspath(file.filename) for file in files]
        self._records = {os.fspath(file.filename): file.examples_in_shard for file in files}
        self._layout, self._title = layout, f"Indexing {name}"
        self._layout_key = repr((index_file.FORMAT, layout))
        self._found: dict[str, tuple[str, set[str]]] = {}
        self._folders = [cache.local_folder()]
        # Files, each with how long to wait for its lock.
        self._waiting: collections.deque[tuple[str, float]] = collections.deque()
        self.has_written = False

    def run(self, folder: pathlib.Path) -> Found:
        """Looks in the cache and in `folder`, and writes to the latter."""
        self._folders = list(dict.fromkeys([folder, *self._folders]))
        missing = [name for name in self._records if not self._look_up(name, self._note(name))]
        if missing:
            folder.mkdir(parents=True, exist_ok=True)
            self._build({name: os.path.getsize(name) for name in missing})
        parts = tuple(self._found[name][0] for name in self._names)
        *starts, size = itertools.accumulate(map(os.path.getsize, parts), initial=0)
        unusual = frozenset(key for _, keys in self._found.values() for key in keys)
        path = parts[0] if len(parts) == 1 else self._join(parts, size)
        return Found(path, tuple(starts), parts, unusual)

    def _join(self, parts: Sequence[str], size: int) -> str:
        key = repr(("joined", [os.path.basename(part) for part in parts]))
        paths = [folder / cache.name_for(key, ".joined") for folder in self._folders]

        def whole() -> pathlib.Path | None:
            return next((x for x in paths if x.exists() and x.stat().st_size == size), None)

        if not whole():
            self._folders[0].mkdir(parents=True, exist_ok=True)
            with self._lock(key):
                if not whole():
                    with _drafted(paths[0], key) as draft, draft.open("wb") as stream:
                        for part in parts:
                            with open(part, "rb") as source:
                                shutil.copyfileobj(source, stream)
                        stream.flush()
                        os.fsync(stream.fileno())
        return os.fspath(whole() or paths[0])

    def _build(self, sizes: dict[str, int]) -> None:
        total, cores = sum(sizes.values()), _cores()
        # The largest come first, so that all cores finish at about the same time.
        self._waiting = collections.deque((x, 0) for x in sorted(sizes, key=lambda x: -sizes[x]))
        record_bytes = max(size // self._records[name] for name, size in sizes.items()) + 1
        most = min(len(sizes), total // _BYTES_A_PROCESS, _MOST_BYTES_AT_WORK // record_bytes)
        with tqdm.tqdm(
            total=total, desc=self._title, unit="B", unit_scale=True, delay=1, file=sys.stderr
        ) as bar:

            def work(write: Write) -> None:
                while name := self._index_next(write):
                    with bar.get_lock():
                        bar.update(sizes[name])

            if min(most, len(cores)) > 1:
                self._in_processes(work, cores, min(most, len(cores)))
            else:
                work(index_file.write)

    def _in_processes(self, work: Callable[[Write], None], cores: list[int], count: int) -> None:
        """All jobs on a machine together run one process a core, though each runs at least one."""
        writers, stop = [IndexWriter() for _ in range(count)], threading.Event()

        def on_a_core(writer: IndexWriter) -> None:
            while self._waiting and not stop.is_set():
                for core in cores:
                    lock = self._lock(core_key(core))
                    with contextlib.suppress(filelock.Timeout), lock.acquire(0):
                        return work(writer.write)
                if writer is writers[0]:
                    return work(writer.write)
                stop.wait(_WAIT_SECONDS * len(cores))

        with concurrent.futures.ThreadPoolExecutor(count, "tfds_seqfeat") as pool:
            try:
                tasks = [pool.submit(on_a_core, writer) for writer in writers]
                for task in concurrent.futures.as_completed(tasks):
                    task.result()
                    stop.set()  # No file is left for a thread that still waits for a core.
            finally:
                stop.set()
                self._waiting = collections.deque(maxlen=0)
                for writer in writers:
                    writer.close()

    def _index_next(self, write: Write) -> str | None:
        """Gives the name of a file that now has its index, or None if none is left."""
        while True:
            try:
                name, seconds = self._waiting.popleft()
            except IndexError:
                return None
            # Machines that have copies of a file, and one cache, share the work too.
            key = repr(("index", os.path.basename(name), os.path.getsize(name)))
            with contextlib.suppress(filelock.Timeout), self._lock(key).acquire(seconds):
                self._index(name, key, write)
                return name
            self._waiting.append((name, _WAIT_SECONDS))

    def _index(self, name: str, key: str, write: Write) -> None:
        note = self._note(name)
        if self._look_up(name, note):
            return
        frames = Frames(name)
        with reading(name):
            frames.find(self._records[name])
        content = hashlib.sha256(frames.starts.tobytes() + frames.checksums.tobytes()).hexdigest()
        if not self._find(name, content):
            with (
                _drafted(self._folders[0] / self._index_name(content), key) as draft,
                reading(name),
            ):
                write(os.fspath(draft), frames, self._layout)
            self.has_written = True
        (self._folders[0] / note).write_text(content)
        if not self._find(name, content):
            raise FileNotFoundError(errno.ENOENT, f"The index of {name} was removed at once")

    def _note(self, name: str) -> str:
        return cache.name_for(repr(("content", file_state(name), self._records[name])), ".note")

    def _look_up(self, name: str, note: str) -> bool:
        for folder in self._folders:
            with contextlib.suppress(OSError, UnicodeDecodeError):
                if self._find(name, (folder / note).read_text()):
                    return True
        return False

    def _find(self, name: str, content: str) -> bool:
        for folder in self._folders:
            path = os.path.join(folder, self._index_name(content))
            unusual = index_file.unusual_lists(path, self._records[name], self._layout)
            if unusual is not None:
                self._found[name] = path, unusual
                return True
        return False

    def _index_name(self, content: str) -> str:
        return cache.name_for(self._layout_key + content, ".index")

    def _lock(self, key: str) -> filelock.BaseFileLock:
        return filelock.FileLock(self._folders[0] / cache.name_for(key, ".lock"))


@contextlib.contextmanager
def _drafted(path: pathlib.Path, key: str) -> Iterator[pathlib.Path]:
    """Gives the holder of a key's lock a file to write, which gets its name once it is whole."""
    draft = path.with_name(cache.name_for(key, ".draft"))
    draft.unlink(missing_ok=True)  # The writer of a killed job may still have it open.
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def core_key(core: int) -> str:
    """Names the lock that a job holds while it indexes on a core of this machine."""
    return repr(("core", socket.gethostname(), core))


def _cores() -> list[int]:
    has_affinity = hasattr(os, "sched_getaffinity")
    return sorted(os.sched_getaffinity(0) if has_affinity else range(os.cpu_count() or 1))
