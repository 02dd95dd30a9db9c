"""Keeps what was learnt of a dataset. It lies outside the dataset, which may be read-only."""

from __future__ import annotations

import contextlib
import hashlib
import io
import os
import uuid
from collections.abc import Callable

import numpy as np
from etils import epath

CACHE_VARIABLE = "TFDS_SEQFEAT_CACHE"
# Part of every key. Raise it when the meaning of what is kept changes.
_VERSION = 2

_in_memory: dict[str, np.ndarray] = {}


def path_for(key: str, suffix: str) -> epath.Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = epath.Path(os.environ.get(CACHE_VARIABLE) or os.path.join(home, "tfds_seqfeat"))
    return folder / (hashlib.sha256(f"{_VERSION} {key}".encode()).hexdigest()[:32] + suffix)


def cached(key: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
    """Computes an array once for a key. If the cache cannot be written, it is kept in memory."""
    if key in _in_memory:
        return _in_memory[key]
    path = path_for(key, ".npz")
    with contextlib.suppress(Exception):  # Missing or damaged, it is only a cache.
        return np.load(io.BytesIO(path.read_bytes()))["arr_0"]
    result, stream = compute(), io.BytesIO()
    np.savez_compressed(stream, result)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.parent / f"{uuid.uuid4().hex}.tmp"
        draft.write_bytes(stream.getvalue())
        draft.replace(path)
    except Exception:  # Object stores raise errors of their own.
        _in_memory[key] = result
    return result
