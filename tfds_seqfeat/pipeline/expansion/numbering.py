"""Numbers the samples of a source whose examples each give many, and cuts them into shards."""

import dataclasses

import numpy as np

from tfds_seqfeat.arrays.backend import Array, Backend
from tfds_seqfeat.pipeline.expansion.pool_size import PoolSize
from tfds_seqfeat.steps.step import Expansion, Stage


@dataclasses.dataclass(frozen=True, eq=False)
class PlannedExpansion:
    """How a source's examples become samples.

    Samples are numbered through the split, example after example. Where a function hides how many
    an example has, `starts` is an estimate, and the example's last number stands for all the rest.

    Attributes:
        before: The stages that see whole examples, but for those that have run ahead.
        stage: The stage that makes samples of them.
        starts: The number of each example's first sample, and last the number of all samples.
        by_chance: Whether a draw or a function has a say in which samples an example gives. Hosts
            may not agree on those, so each example must then lie whole in one shard.
        pool: How much is held to shuffle the samples, where there is no index.
        uncounted: Whether nothing was read to count the samples. Each example then has one number.
    """

    before: tuple[Stage, ...]
    stage: Expansion
    starts: np.ndarray
    by_chance: bool
    pool: PoolSize | None = None
    uncounted: bool = False
    _cuts: dict[int, list[int]] = dataclasses.field(default_factory=dict, init=False, repr=False)

    @property
    def exact(self) -> bool:
        """Whether `starts` counts the samples."""
        is_drawn = self.stage.reads_values and any(stage.random for stage in self.before)
        return told_by_headers(self.before) and not (is_drawn or self.uncounted)

    def cuts(self, shards: int) -> list[int]:
        """Gives the sample numbers at which to cut, if each example must lie in one shard."""
        if shards not in self._cuts:
            self._cuts[shards] = _balanced_cuts(self.starts, shards).tolist()
        return self._cuts[shards]

    def numbers(self, xp: Backend, examples: Array, nths: Array) -> Array:
        """Gives the numbers of samples, from those of their examples and their places in them."""
        last = xp.take(self.starts, examples + 1) - 1
        return xp.minimum(xp.take(self.starts, examples) + xp.int64(nths), last)


def told_by_headers(stages: tuple[Stage, ...]) -> bool:
    """Says whether stored lengths and image sizes alone tell the sizes after these stages."""
    return not any(stage.calls_function or stage.random_sizes for stage in stages)


def _balanced_cuts(starts: np.ndarray, shards: int) -> np.ndarray:
    """Cuts between examples, such that no two shards differ by more than one example's samples.

    It starts from even cuts, and then passes examples along from a largest shard to a smallest.
    Bárány and Grinberg ("Block partitions of sequences") show that this ends.

    Args:
        starts: The number of each example's first sample, and last the number of all samples.
        shards: How many shards there are.

    Returns:
        The number of each shard's first sample, and last the number of all samples.
    """
    cuts = starts.searchsorted(starts[-1] * np.arange(shards + 1) // shards)
    cuts[-1], most, largest = len(starts) - 1, np.diff(starts).max(initial=0), None
    while np.ptp(sizes := np.diff(starts[cuts])) > most:
        largest = int(sizes.argmax()) if largest is None else largest
        smallest = np.flatnonzero(sizes == sizes.min())
        needy = int(smallest[np.abs(smallest - largest).argmin()])
        if needy > largest:
            cuts[needy] -= 1
        else:
            cuts[needy + 1] += 1
        if abs(needy - largest) == 1:
            largest = None
    return starts[cuts]
