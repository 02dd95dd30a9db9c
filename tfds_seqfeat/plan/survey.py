"""Learns the extents of a dataset's examples, and keeps what it learns."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import io
import itertools
import os
import uuid
from collections.abc import Callable, Iterable, Iterator
from typing import Protocol

import numpy as np
from etils import epath

from tfds_seqfeat.sources.records import Records
from tfds_seqfeat.sources.source import Source

CACHE_VARIABLE = "TFDS_SEQFEAT_CACHE"
# Part of every cache key. Raise it when the meaning of what is kept changes.
_CACHE_VERSION = 1
_SAMPLE_EXAMPLES, _SAMPLE_BYTES, _SAMPLE_FILES = 16384, 4 << 30, 64
_STREAM_SAMPLE = 2048

_in_memory: dict[str, np.ndarray] = {}

Blocks = Iterable[np.ndarray]


class Survey(Protocol):
    """Extents come as `[examples, axes]`."""

    # Whether every pass over the data gives the same extents.
    repeatable: bool
    # Whether the sample is known to be everything, before it is taken.
    small: bool

    def sample(self) -> tuple[np.ndarray, bool]:
        """The extents of a bounded number of examples, and whether those are all."""

    def summary(
        self, what: str, shard: tuple[int, int], reduce: Callable[[Blocks], np.ndarray]
    ) -> np.ndarray:
        """`reduce` of every example of a shard. `what` must determine `reduce`."""


class StoredSurvey:
    """Reads headers only, and reads nothing twice."""

    repeatable = True

    def __init__(
        self, source: Source, measure: Callable[[list[bytes]], np.ndarray], key: str
    ) -> None:
        """`key` must determine `measure`."""
        self._source, self._measure, self._key = source, measure, key
        self.small = source.size <= self._sample_size

    def sample(self) -> tuple[np.ndarray, bool]:
        return self._sample, self.small

    def summary(
        self, what: str, shard: tuple[int, int], reduce: Callable[[Blocks], np.ndarray]
    ) -> np.ndarray:
        wanted = self._source.shard_range(*shard)
        if self.small:
            return reduce([self._sample[wanted.start : wanted.stop]])
        return _cached(f"{self._identity} {what} {shard}", lambda: reduce(self._blocks([wanted])))

    @functools.cached_property
    def _identity(self) -> str:
        return f"{_CACHE_VERSION} {self._key} {self._source.fingerprint()}"

    @property
    def _sample_size(self) -> int:
        return min(max(_SAMPLE_BYTES // self._source.record_bytes, 256), _SAMPLE_EXAMPLES)

    @functools.cached_property
    def _sample(self) -> np.ndarray:
        """TFDS shuffles as it writes, so the first examples of some files are a fair sample."""
        files, ranges = self._source.files, [range(self._source.size)]
        if not self.small:
            step = -(-len(files) // _SAMPLE_FILES)
            starts = list(itertools.accumulate((file.take for file in files), initial=0))
            each = self._sample_size // len(files[::step])
            ranges = [range(*pair)[:each] for pair in itertools.pairwise(starts)][::step]
        return _cached(self._identity, lambda: np.concatenate(list(self._blocks(ranges))))

    def _blocks(self, ranges: Iterable[range]) -> Iterator[np.ndarray]:
        yield self._measure([])
        records, block = Records(self._source), self._source.block
        for wanted in ranges:
            for start in range(0, len(wanted), block):
                yield self._measure(records.read(wanted[start : start + block]))


class StreamSurvey:
    """For decoded examples, whose extents come from code that we cannot fingerprint."""

    repeatable = small = False

    def __init__(self, blocks: Callable[[tuple[int, int], int | None], Blocks]) -> None:
        """`blocks(shard, limit)` gives one block or more, of at most `limit` examples in all."""
        self._blocks = blocks

    def sample(self) -> tuple[np.ndarray, bool]:
        return self._sample, len(self._sample) < _STREAM_SAMPLE

    def summary(
        self, what: str, shard: tuple[int, int], reduce: Callable[[Blocks], np.ndarray]
    ) -> np.ndarray:
        return reduce(self._blocks(shard, None))

    @functools.cached_property
    def _sample(self) -> np.ndarray:
        return np.concatenate(list(self._blocks((0, 1), _STREAM_SAMPLE)))


def _cached(key: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
    """Kept outside the dataset, which may be read-only; in memory if the cache is too."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = epath.Path(os.environ.get(CACHE_VARIABLE) or os.path.join(home, "tfds_seqfeat"))
    path = folder / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.npz"
    if key in _in_memory:
        return _in_memory[key]
    with contextlib.suppress(Exception):  # Missing or damaged, it is only a cache.
        return np.load(io.BytesIO(path.read_bytes()))["arr_0"]
    result, stream = compute(), io.BytesIO()
    np.savez_compressed(stream, result)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        draft = folder / f"{uuid.uuid4().hex}.tmp"
        draft.write_bytes(stream.getvalue())
        draft.replace(path)
    except Exception:  # Object stores raise errors of their own.
        _in_memory[key] = result
    return result
