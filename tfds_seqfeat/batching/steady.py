"""Keeps the number of batches the same in every epoch, where draws or the order would vary it.

Trainers count on that number: Keras cuts an epoch that is longer than its first, and ranks wait
for each other. So we choose a count that no epoch will pass, and split a few batches to reach it.
Under packing it is rows that are counted and split, which keeps every batch's shape.
"""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.arrays.backend import Array, Backend
from tfds_seqfeat.batching.batch_plan import DROPPED, BatchPlan
from tfds_seqfeat.batching.packing import PackPlan

# The count lies this many standard deviations above the mean, and this many groups more. Under one
# epoch in a million would pass it.
_DEVIATIONS, _SPARE_GROUPS = 5, 2
# A shuffle leaves runs of stored neighbours to the end. No end is taken to be heavier than the
# heaviest run of this length.
_RUN = 256
# Packing is tried on this many blocks in their stored order, and as many shuffled ones. If blocks
# are large, fewer are tried.
_TRIED_BLOCKS, _TRIED_SAMPLES = 16, 1 << 17


@dataclasses.dataclass(frozen=True)
class Steadying:
    """How a pass reaches its count. A group is a batch or, under packing, a row.

    The last n samples of a pass make at most `rate * n + spread * sqrt(n) + extra` groups.

    Attributes:
        groups: How many groups the pass is to have.
        samples: How many samples it has.
    """

    groups: int
    samples: int
    rate: float
    spread: float
    extra: float

    def pieces(self, xp: Backend, done: Array, size: Array) -> Array:
        """Says into how many pieces to split a group of `size` samples.

        `done` counts the groups and the samples so far. A group is split only by as much as the
        remaining samples could not make up for even at their most. So splits come late in the pass,
        and only as far as this epoch falls short.
        """
        left = xp.maximum(xp.float64(self.samples - done[1] - xp.int64(size)), 0.0)
        needed = xp.minimum(
            xp.floor(self.rate * left + self.spread * xp.sqrt(left) + self.extra), left
        )
        spare = xp.float64(self.groups - done[0]) - needed
        return xp.int32(xp.minimum(xp.maximum(spare, 1.0), xp.float64(size)))

    def split(self, xp: Backend, done: Array, sizes: Array) -> tuple[Array, Array]:
        """Splits some groups evenly. Gives the new `done`, and the splits of their samples."""

        def advanced(before: Array, groups: Array, samples: Array) -> Array:
            return before + xp.int64(xp.stack([groups, samples]))

        def step(before: Array, size: Array) -> tuple[Array, Array]:
            pieces = self.pieces(xp, before, size)
            return advanced(before, pieces, size), pieces

        pieces = xp.scan(step, done, sizes)
        firsts, starts = xp.splits_from(pieces), xp.splits_from(sizes)
        numbers = xp.arange(firsts[-1])
        group = xp.searchsorted(firsts, numbers) - 1
        nth = xp.int64(numbers - xp.take(firsts, group))
        within = nth * xp.int64(xp.take(sizes, group)) // xp.int64(xp.take(pieces, group))
        splits = xp.concatenate([xp.take(starts, group) + xp.int32(within), starts[-1:]])
        return advanced(done, firsts[-1], starts[-1]), splits

    def aiming_at(self, groups: int) -> Steadying:
        """Gives the same for another count, as far as there are samples to reach it."""
        return dataclasses.replace(self, groups=min(groups, self.samples))


def of_buckets(plan: BatchPlan, trials: Sequence[np.ndarray]) -> Steadying:
    """`trials` has, for each source, the buckets of its samples as `[epochs, samples]`."""
    buckets = _joined([each[:, each[0] != DROPPED] for each in trials])
    epochs, samples = buckets.shape
    known = np.arange(max(len(plan.capacities), buckets.max(initial=0) + 1))
    capacities = plan.capacities[np.minimum(known, len(plan.capacities) - 1)]
    filled = np.stack([np.bincount(each, minlength=len(known)) for each in buckets]) / capacities
    weights = 1 / capacities[buckets]
    variance = weights.var(0, ddof=1).sum()
    rounding = (np.ceil(filled) - filled).var(0, ddof=1).sum()
    likely = np.ceil(filled).sum(1).mean() + _margin((variance + rounding) * (1 + 1 / epochs))
    # Each bucket in use can end with a short batch, and unseen ones with a few more.
    in_use = filled.any(0).sum() + _SPARE_GROUPS
    certain = (
        (samples + (capacities - 1).sum()) // capacities.min()
        if plan.ceilings is not None
        else samples
    )
    groups = min(math.ceil(likely), int(certain), samples)
    return Steadying(
        groups, samples, *_pace(weights), float(min(in_use, len(known) + _SPARE_GROUPS))
    )


def of_packing(plan: PackPlan, trials: Sequence[np.ndarray]) -> Steadying:
    """`trials` has, for each source, the patches of its samples as `[epochs, samples]`."""
    patches = np.minimum(_joined(trials), plan.options.tokens)
    epochs, samples = patches.shape
    if not samples:
        return Steadying(0, 0, 0, 0, 0)
    weights, size = patches / plan.options.tokens, min(plan.block, samples)
    tries, rng = np.clip(_TRIED_SAMPLES // (2 * size), 2, _TRIED_BLOCKS), np.random.default_rng(0)

    def waste(members: np.ndarray) -> float:
        """Gives the rows that a block takes beyond its patches."""
        needs = patches[rng.integers(epochs), members].astype(np.int32)
        return len(plan.arrange(numpy_ops, needs)[1]) - 1 - needs.sum() / plan.options.tokens

    starts = np.linspace(0, samples - size, tries).astype(int)
    stored = [waste(np.arange(start, start + size)) for start in starts]
    shuffled = [waste(rng.choice(samples, size, replace=False)) for _ in starts]
    blocks, worst = -(-samples // size), max(*stored, *shuffled)
    of_draws = weights.var(0, ddof=1).sum() * (1 + 1 / epochs) if epochs > 1 else 0
    of_order = max(np.var(stored, ddof=1), np.var(shuffled, ddof=1)) * blocks * (1 + blocks / tries)
    mean = weights.mean(0).sum() + blocks * max(np.mean(stored), np.mean(shuffled))
    groups = min(math.ceil(mean + _margin(of_draws + of_order)), samples)
    rate, spread = _pace(weights)
    return Steadying(groups, samples, rate + worst / size, spread, 2 * worst + _SPARE_GROUPS)


def _joined(trials: Sequence[np.ndarray]) -> np.ndarray:
    """A source whose samples are alike in every epoch has one trial, which stands for all."""
    epochs = min((len(each) for each in trials if len(each) > 1), default=1)
    return np.concatenate([np.resize(each, (epochs, each.shape[1])) for each in trials], 1)


def _margin(variance: float) -> float:
    return _DEVIATIONS * math.sqrt(variance) + _SPARE_GROUPS


def _pace(weights: np.ndarray) -> tuple[float, float]:
    """Gives `rate` and `spread`, from the share of a group that each sample took in each trial."""
    if not weights.size:
        return 0, 0
    runs = np.array_split(weights.mean(0), max(weights.shape[1] // _RUN, 1))
    return max(float(run.mean()) for run in runs), _DEVIATIONS * float(weights.std())
