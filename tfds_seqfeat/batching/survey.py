"""What a batch plan may ask about the extents of a dataset's samples."""

import enum
import functools
from collections.abc import Callable, Iterable
from typing import Protocol

import numpy as np

STREAM_SAMPLE = 2048

Blocks = Iterable[np.ndarray]


class Sizes(enum.IntEnum):
    """What decides the sizes of a source's samples, from the most certain to the least."""

    FIXED = enum.auto()  # Headers tell them, and they are alike in every epoch.
    CLIPPED = enum.auto()  # Only a random clip varies, so a sample's bucket is made to fit any.
    DRAWN_IMAGES = enum.auto()  # Draws decide those of images, but no outer sequence's length.
    DRAWN = enum.auto()
    FROM_FUNCTION = enum.auto()  # Only running a user's code tells them.

    @property
    def repeat(self) -> bool:
        """Whether every pass over the data gives the extents that a survey found."""
        return self <= Sizes.CLIPPED


class Survey(Protocol):
    """Measures a dataset's samples ahead of batching. Extents come as `[samples, axes]`.

    Attributes:
        sizes: What decides them.
        small: Whether the sample is known to be everything, before it is taken.
    """

    sizes: Sizes
    small: bool

    def sample(self) -> tuple[np.ndarray, bool]:
        """Gives the extents of some samples, and whether the largest of all is among them."""

    def summary(
        self, what: str, shard: tuple[int, int], reduce: Callable[[Blocks], np.ndarray]
    ) -> np.ndarray:
        """Gives `reduce` of the extents of every sample of a shard.

        The result may be cached under `what`, so two different `reduce` must never share that.
        """


class StreamSurvey:
    """For samples that come from a user's code, of which nothing can be kept between calls."""

    sizes, small = Sizes.FROM_FUNCTION, False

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
