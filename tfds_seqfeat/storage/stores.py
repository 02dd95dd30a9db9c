"""Files wherever they lie: on disk, on an S3 server, or in another store that epath knows."""

from __future__ import annotations

import concurrent.futures
import contextlib
import os
import posixpath
import uuid
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from etils import epath

from tfds_seqfeat.storage import s3, store_errors


class RemoteState(NamedTuple):
    """A remote file's name and size, and a mark that changes whenever the file is replaced."""

    name: str
    size: int
    version: str


def is_remote(path: epath.PathLike) -> bool:
    """Says whether a path is a URL. Ask before `resolve()`, which makes any path a local one."""
    return "://" in os.fspath(path)


def is_s3(path: epath.PathLike) -> bool:
    return os.fspath(path).startswith(s3.PREFIX)


def remote_states(names: Sequence[str]) -> list[RemoteState]:
    """Asks the store for the state of these files. On S3 that takes a listing of each folder."""
    folders = {posixpath.dirname(name) for name in names if is_s3(name)}
    listed = {folder: s3.entries(folder) for folder in folders}

    def state(name: str) -> RemoteState:
        if is_s3(name):
            folder, base = posixpath.split(name)
            entry = listed[folder].get(base)
            if entry is None or entry.etag is None:
                raise store_errors.missing(name)
            return RemoteState(name, entry.size, entry.etag)
        with _explained(name):
            found = epath.Path(name).stat()
        # Where a store gives no time, nothing that was learnt of a file earlier can be trusted.
        return RemoteState(name, found.length, str(found.mtime or uuid.uuid4()))

    with concurrent.futures.ThreadPoolExecutor(32) as pool:
        return list(pool.map(state, names))


def fetch(file: RemoteState, start: int, stop: int) -> bytes:
    """Fetches some bytes of a file, which must lie inside it."""
    if is_s3(file.name):
        return s3.read(file.name, file.version, start, stop)
    with _explained(file.name), epath.Path(file.name).open("rb") as stream:
        stream.seek(start)
        data = stream.read(stop - start)
    # epath cannot ask for one version of a file, so look afterwards whether it is still the same.
    with _explained(file.name):
        now = epath.Path(file.name).stat()
    if now.length != file.size or (now.mtime and str(now.mtime) != file.version):
        raise store_errors.changed(file.name)
    return data


def read_whole(path: epath.Path) -> bytes:
    return s3.read_whole(os.fspath(path)) if is_s3(path) else path.read_bytes()


def write_whole(path: epath.Path, data: bytes) -> None:
    """Writes a file so that no reader sees a part of it."""
    if is_s3(path):
        s3.write_whole(os.fspath(path), data)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.parent / f"{uuid.uuid4().hex}.tmp"
    try:
        draft.write_bytes(data)
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


@contextlib.contextmanager
def _explained(name: str) -> Iterator[None]:
    """Through epath come TensorFlow's errors, which are no `OSError`, or those of fsspec."""
    try:
        yield
    except FileNotFoundError as error:
        raise store_errors.missing(name) from error
    except ImportError:
        raise
    except Exception as error:
        raise store_errors.failed(name, error) from error
