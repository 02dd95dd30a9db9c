"""Numbers the batches for Grain's `map_with_index` and `random_map`, across workers and passes.

Grain's own stages count from 0 in every worker and pass, so all would repeat one series of draws.
"""

import dataclasses

import grain
import numpy as np

from tfds_seqfeat.arrays.backend import Tree


@dataclasses.dataclass
class Numbering:
    """How a worker numbers the batches of its current pass.

    Attributes:
        first: The number of its first batch.
        stride: The number of workers.
        entropy: What tells this pass and rank from others.
    """

    first: int = 0
    stride: int = 1
    entropy: tuple[int, ...] = ()

    def applied_to(self, stage: grain.IterDataset) -> grain.IterDataset:
        """Gives a stage that goes by these numbers, or the stage itself if it counts nothing."""
        kind = type(stage).__name__
        if kind not in ("MapWithIndexIterDataset", "RandomMapIterDataset"):
            return stage
        return grain.IterDataset.map_with_index(stage.parents[0], _NumberedCall(self, stage))


@dataclasses.dataclass
class _NumberedCall:
    numbering: Numbering
    stage: grain.IterDataset

    def __call__(self, own_index: int, batch: Tree) -> Tree:
        number = self.numbering.first + own_index * self.numbering.stride
        function, seed = self.stage._map_fn, getattr(self.stage, "_seed", None)
        if seed is None:
            return function(number, batch)
        return function(batch, np.random.default_rng([seed, *self.numbering.entropy, number]))
