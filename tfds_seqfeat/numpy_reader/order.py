"""The order of examples: a function of the seed and a position, so that it resumes anywhere."""

from __future__ import annotations

import bisect
import collections
import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfds_seqfeat.columns.edits import DRAW_LIMIT
from tfds_seqfeat.plan.request import Request
from tfds_seqfeat.sources.source import FILES_AT_ONCE


@dataclasses.dataclass(slots=True)
class Entry:
    """One example. The first three members name it; the rest can be made again from them."""

    source: int
    index: int
    draw: int
    record: bytes | None = None
    decoded: Any = None

    def saved(self) -> list[int]:
        return [self.source, self.index, self.draw]


class Order:
    """Indices count within the request's shard of each source."""

    def __init__(self, request: Request, seed: int) -> None:
        self._request, self._seed = request, seed
        self._sources = [source.shard(*request.shard) for source in request.sources]
        self._file_group = functools.lru_cache(2 * len(self._sources))(self._shuffled_files)
        self._file_groups = functools.lru_cache(2 * len(self._sources))(self._grouped_files)
        self._unshuffled = functools.cache(self._interleaved)

    def take(self, epoch: int, cursors: list[int], count: int) -> list[Entry]:
        """The next examples of a pass, if any. Advances `cursors`, one for each source."""
        request, sizes = self._request, [source.size for source in self._sources]
        left = [
            count * bool(n) if request.endless_mixture else n - at
            for n, at in zip(sizes, cursors, strict=True)
        ]
        count = min(count, sum(left))
        picks, draws = [0] * count, [0] * count
        if len(sizes) > 1 or request.has_random_clip:
            rng = np.random.default_rng([self._seed, epoch, sum(cursors)])
            picks, draws = (
                _mix(rng, request.weights, left, count),
                rng.integers(DRAW_LIMIT, size=count).tolist(),
            )
        indices = {}
        for source, taken in collections.Counter(picks).items():
            positions = range(cursors[source], cursors[source] + taken)
            indices[source] = iter(self._indices(source, epoch, positions))
            cursors[source] += taken
        return [
            Entry(source, next(indices[source]), draw)
            for source, draw in zip(picks, draws, strict=True)
        ]

    def _indices(self, number: int, epoch: int, positions: range) -> Sequence[int]:
        request, source = self._request, self._sources[number]
        if not request.shuffle:
            order = self._unshuffled(number)
            return [int(order[position % source.size]) for position in positions]
        indices = []
        for position in positions:
            lap, position = divmod(position, source.size)  # Only an endless mixture laps.
            key = (self._seed, number, (epoch + lap) * request.reshuffle, request.shard[0])
            if source.file_format == "tfrecord":
                groups, starts = self._file_groups(key)
                group = bisect.bisect(starts, position) - 1
                indices.append(
                    int(self._file_group(key, group, groups[group])[position - starts[group]])
                )
            else:
                indices.append(_permuted(position, source.size, key))
        return indices

    def _file_ranges(self, number: int) -> list[range]:
        ends = itertools.accumulate((file.take for file in self._sources[number].files), initial=0)
        return list(itertools.starmap(range, itertools.pairwise(ends)))

    def _grouped_files(self, key: tuple[int, ...]) -> tuple[list[tuple[range, ...]], list[int]]:
        files = self._file_ranges(key[1])
        files = [files[i] for i in np.random.default_rng(key).permutation(len(files))]
        groups = [tuple(files[i : i + FILES_AT_ONCE]) for i in range(0, len(files), FILES_AT_ONCE)]
        return groups, [0, *itertools.accumulate(sum(map(len, group)) for group in groups)]

    def _shuffled_files(
        self, key: tuple[int, ...], group: int, files: tuple[range, ...]
    ) -> np.ndarray:
        indices = np.concatenate([np.arange(file.start, file.stop) for file in files])
        return np.random.default_rng([*key, group + 1]).permutation(indices)

    def _interleaved(self, number: int) -> Any:
        """File order or, if `read_config` asks for it, the order of tf.data's `interleave`."""
        config = self._request.read_config
        cycle = getattr(config, "interleave_cycle_length", 1)
        if not isinstance(cycle, int) or cycle <= 1:
            return range(self._sources[number].size)
        block, waiting = (
            config.interleave_block_length or 1,
            collections.deque(self._file_ranges(number)),
        )
        slots: list[range | None] = [None] * cycle
        blocks = []
        while waiting or any(slot is not None for slot in slots):
            for i, slot in enumerate(slots):
                rest = waiting.popleft() if slot is None and waiting else slot
                if rest is not None:
                    blocks.append(np.array(rest[:block], np.int64))
                    slots[i] = rest[block:] if len(rest) >= block else None
        return np.concatenate(blocks)


def _mix(
    rng: np.random.Generator, weights: Sequence[float], left: list[int], count: int
) -> list[int]:
    """Sources drawn by weight, among those with examples left."""
    times = [
        np.cumsum(rng.exponential(1 / w, min(n, count))) for w, n in zip(weights, left, strict=True)
    ]
    sources = np.repeat(np.arange(len(left)), list(map(len, times)))
    return sources[np.argsort(np.concatenate(times))[:count]].tolist()


def _permuted(position: int, size: int, key: tuple[int, ...]) -> int:
    from grain.experimental import index_shuffle

    return index_shuffle(position, max_index=size - 1, seed=_seed_of(key), rounds=4)


@functools.lru_cache(64)
def _seed_of(key: tuple[int, ...]) -> int:
    return int(np.random.SeedSequence(key).generate_state(1)[0])
