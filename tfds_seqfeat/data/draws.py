"""Random numbers that are a pure function of the seed, the epoch, the sample and the step.

They come from int64 arithmetic, which wraps alike in NumPy and TensorFlow. So both readers draw
the same numbers, whatever the order, the workers or the batches.
"""

import dataclasses
import functools
import hashlib
from collections.abc import Sequence

import numpy as np

from tfds_seqfeat.arrays.backend import Array, ArrayLike, Backend

# Keys start below this, so that adding an example's number cannot overflow a tf.data range.
_KEY_LIMIT = 2**62
_FRACTIONS = 2**52


def scramble(words: Array) -> Array:
    """Maps int64 words to unrelated ones, with the multipliers of SplitMix64."""
    words = (words ^ words // 2**30) * -0x40A7B892E31B1A47
    words = (words ^ words // 2**27) * -0x6B2FB644ECCEEE15
    return words ^ words // 2**31


@functools.cache
def salt(*purpose: object) -> int:
    """Gives an int64 that stands for a purpose, so that each has its own random numbers."""
    digest = hashlib.sha256(repr(purpose).encode()).digest()
    return int.from_bytes(digest[:8], "little", signed=True)


def derive(xp: Backend, seed: ArrayLike, epoch: ArrayLike, *purpose: object) -> Array:
    """Gives a seed that is not negative for one purpose in each epoch."""
    words = scramble(xp.reshape(xp.int64(seed), [-1]) + salt(*purpose))
    return scramble(words + xp.int64(epoch)) % _KEY_LIMIT


def first_key(xp: Backend, seed: ArrayLike, epoch: ArrayLike, source: int) -> Array:
    """Gives the key of a dataset's example 0 in each epoch. Example n has that key plus n."""
    return derive(xp, seed, epoch, "keys", source)


@dataclasses.dataclass(frozen=True)
class Draws:
    """The random numbers of one step for the samples of one block.

    Attributes:
        xp: The backend.
        keys: The samples' keys.
        place: What tells this step from all others of the pipeline.
    """

    xp: Backend
    keys: Array
    place: str

    def words(self, count: int) -> Array:
        """Gives int64 `[samples, count]`."""
        return scramble(self.keys[:, None] + _salts(self.place, count))

    def uniform(self, count: int) -> Array:
        """Gives float64 `[samples, count]`, from 0 up to but not including 1."""
        return self.xp.float64(self.words(count) % _FRACTIONS) / _FRACTIONS


def below(xp: Backend, uniform: Array, limits: ArrayLike) -> Array:
    """Turns uniform numbers into int32 from 0 up to but not including each limit."""
    return xp.int32(uniform * xp.float64(limits))


def between(uniform: Array, ends: Sequence[float] | np.ndarray) -> Array:
    """Spreads uniform numbers over the range `(low, high)`."""
    return uniform * (ends[1] - ends[0]) + ends[0]


@functools.cache
def _salts(place: str, count: int) -> np.ndarray:
    return np.array([salt(place, n) for n in range(count)], np.int64)
