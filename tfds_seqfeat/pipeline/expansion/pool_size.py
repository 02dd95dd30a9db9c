"""Says how much a source's pool may hold."""

import dataclasses
import os

BYTES_VARIABLE = "TFDS_SEQFEAT_POOL_BYTES"
# The pools of one reader take at most this much of the disk.
_DEFAULT_BYTES = 32 << 30
# The pools of one reader hold this much before the first batch. A pure graph's never hold more.
FIRST_BYTES = 192 << 20
# With so many examples, a batch of thousands has as many distinct ones as under a uniform shuffle.
_MOST_EXAMPLES = 1 << 16
# The time that it takes to rank one sample grows with the number of all.
_MOST_SAMPLES = 1 << 25
_UNSHUFFLED_BYTES = 16 << 20


@dataclasses.dataclass(frozen=True)
class PoolSize:
    """A generation is full once it has reached any of these.

    Attributes:
        examples: The most examples.
        samples: The most samples that those give.
        bytes: The most bytes that they take after the stages before the windows.
        in_graph: Whether a graph holds it in memory. Only `examples` then counts.
    """

    examples: int
    samples: int = _MOST_SAMPLES
    bytes: int = _UNSHUFFLED_BYTES
    in_graph: bool = False


def pool_size(shuffle: bool | int, weight: float) -> PoolSize:
    """Sizes the pool of a source that has this share of a mixture."""
    if not shuffle:
        return PoolSize(_MOST_EXAMPLES, bytes=max(int(_UNSHUFFLED_BYTES * weight), 1))
    limit = os.environ.get(BYTES_VARIABLE) or str(_DEFAULT_BYTES)
    if not limit.isdecimal() or not int(limit):
        raise ValueError(f"{BYTES_VARIABLE} must be a positive number of bytes, but is {limit!r}.")
    # One generation is filled while another is used.
    each = max(int(int(limit) * weight / 2), 1)
    if shuffle is True:
        return PoolSize(_MOST_EXAMPLES, max(int(_MOST_SAMPLES * weight), 1), each)
    return PoolSize(max(shuffle, _MOST_EXAMPLES), shuffle, each)
