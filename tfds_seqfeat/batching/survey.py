"""What a batch plan may ask about the extents of a dataset's samples."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Protocol

import numpy as np

STREAM_SAMPLE = 2048

Blocks = Iterable[np.ndarray]


class Survey(Protocol):
    """Extents come as `[samples, axes]`.

    Attributes:
        repeatable: Whether every pass over the data gives the same extents.
        same_lengths: Whether every pass gives outer sequences the same lengths, at least.
        small: Whether the sample is known to be everything, before it is taken.
    """

    repeatable: bool
    same_lengths: bool
    small: bool

    def sample(self) -> tuple[np.ndarray, bool]:
        """Gives the extents of a bounded number of samples, and whether they hold the largest."""

    def summary(
        self, what: str, shard: tuple[int, int], reduce: Callable[[Blocks], np.ndarray]
    ) -> np.ndarray:
        """Gives `reduce` of every sample of a shard. `what` must determine `reduce`."""


class StreamSurvey:
    """For samples that come from a user's code, of which nothing can be kept between calls."""

    repeatable = same_lengths = small = False

    def __init__(self, blocks: Callable[[tuple[int, int], int | None], Blocks]) -> None:
        """`blocks(shard, limit)` gives one block or more, of at most `limit` samples in all."""
        self._blocks = blocks

    def sample(self) -> tuple[np.ndarray, bool]:
        return self._sample, len(self._sample) < STREAM_SAMPLE

    def summary(
        self, what: str, shard: tuple[int, int], reduce: Callable[[Blocks], np.ndarray]
    ) -> np.ndarray:
        return reduce(self._blocks(shard, None))

    @functools.cached_property
    def _sample(self) -> np.ndarray:
        return np.concatenate(list(self._blocks((0, 1), STREAM_SAMPLE)))
