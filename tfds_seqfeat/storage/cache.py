"""Keeps what was learnt of a dataset. It lies outside the dataset, which may be read-only."""

import contextlib
import hashlib
import io
import os
import pathlib
import posixpath
from collections.abc import Callable, Iterator

import filelock
import numpy as np

from tfds_seqfeat.storage import stores

CACHE_VARIABLE = "TFDS_SEQFEAT_CACHE"
# Part of every key. Raise it when the meaning of what is kept changes.
_VERSION = 3

_in_memory: dict[str, list[np.ndarray]] = {}


def _default_folder() -> str:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.path.join(home, "tfds_seqfeat")


def folder() -> str:
    """Gives a path or a URL."""
    return os.environ.get(CACHE_VARIABLE) or _default_folder()


def local_folder() -> pathlib.Path:
    """Gives the folder for what must lie on a disk, even if the cache is in a store."""
    return pathlib.Path(_default_folder() if stores.is_remote(folder()) else folder())


def name_for(key: str, suffix: str) -> str:
    return hashlib.sha256(f"{_VERSION} {key}".encode()).hexdigest()[:32] + suffix


@contextlib.contextmanager
def alone(key: str) -> Iterator[None]:
    """Has processes and threads with one key take turns, if the cache can be written."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError, NotImplementedError):
            local_folder().mkdir(parents=True, exist_ok=True)
            stack.enter_context(filelock.FileLock(local_folder() / name_for(key, ".lock")))
        yield


def cached(key: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
    """Computes an array once for a key, while others who ask for it wait.

    If the cache cannot be written, it is kept in memory.
    """
    return cached_arrays(key, lambda: [compute()])[0]


def cached_arrays(key: str, compute: Callable[[], list[np.ndarray]]) -> list[np.ndarray]:
    """Does the same for a list of arrays."""
    path = posixpath.join(folder(), name_for(key, ".npz"))
    if (result := _kept(key, path)) is not None:
        return result
    with alone(key):
        if (result := _kept(key, path)) is not None:
            return result
        result, stream = compute(), io.BytesIO()
        np.savez_compressed(stream, *result)
        try:
            stores.write_whole(path, stream.getvalue())
        except Exception:  # Object stores raise errors of their own.
            _in_memory[key] = result
    return result


def _kept(key: str, path: str) -> list[np.ndarray] | None:
    if key not in _in_memory:
        with contextlib.suppress(Exception):  # Missing or damaged, it is only a cache.
            return list(np.load(io.BytesIO(stores.read_whole(path))).values())
    return _in_memory.get(key)
