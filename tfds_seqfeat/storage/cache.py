"""Keeps what was learnt of a dataset. It lies outside the dataset, which may be read-only."""

from __future__ import annotations

import contextlib
import hashlib
import io
import os
from collections.abc import Callable

import numpy as np
from etils import epath

from tfds_seqfeat.storage import stores

CACHE_VARIABLE = "TFDS_SEQFEAT_CACHE"
# Part of every key. Raise it when the meaning of what is kept changes.
_VERSION = 3

_in_memory: dict[str, list[np.ndarray]] = {}


def default_folder() -> epath.Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return epath.Path(home, "tfds_seqfeat")


def folder() -> epath.Path:
    return epath.Path(os.environ.get(CACHE_VARIABLE) or default_folder())


def path_for(key: str, suffix: str) -> epath.Path:
    return folder() / (hashlib.sha256(f"{_VERSION} {key}".encode()).hexdigest()[:32] + suffix)


def cached(key: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
    """Computes an array once for a key. If the cache cannot be written, it is kept in memory."""
    return cached_arrays(key, lambda: [compute()])[0]


def cached_arrays(key: str, compute: Callable[[], list[np.ndarray]]) -> list[np.ndarray]:
    """Does the same for a list of arrays."""
    if key in _in_memory:
        return _in_memory[key]
    path = path_for(key, ".npz")
    with contextlib.suppress(Exception):  # Missing or damaged, it is only a cache.
        return list(np.load(io.BytesIO(stores.read_whole(path))).values())
    result, stream = compute(), io.BytesIO()
    np.savez_compressed(stream, *result)
    try:
        stores.write_whole(path, stream.getvalue())
    except Exception:  # Object stores raise errors of their own.
        _in_memory[key] = result
    return result
