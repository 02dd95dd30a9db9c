"""Runs any pass of a `to_torch` loader from any position in it.

The loader's own process chooses the pass and the position, and tells its workers. So unlike in a
`DataLoader` of the user's, which needs `epochs.py`, the workers need not agree among themselves.
"""

import collections
import copy
import dataclasses
import hashlib
import random
from collections.abc import Iterator
from typing import NamedTuple

import grain
import numpy as np

from tfds_seqfeat.arrays.backend import Tree
from tfds_seqfeat.engines.grain.dataset import NumpyDataset, PlannedDataset
from tfds_seqfeat.engines.grain.iterator import BatchIterator, identity
from tfds_seqfeat.engines.grain.resumable import Effect, ResumableDataset
from tfds_seqfeat.engines.grain.schedule import SavedState, State
from tfds_seqfeat.pipeline import jobs
from tfds_seqfeat.pipeline.lengths import Counting
from tfds_seqfeat.pipeline.plan import Plan, WorkerSharing

# How many loaders of each pipeline have asked the other ranks for a seed.
_agreements: collections.Counter[str] = collections.Counter()


class Origin(NamedTuple):
    """A source's seed, and the epoch with which its pass 0 starts."""

    seed: int
    epoch: int


@dataclasses.dataclass(frozen=True)
class Position:
    """A point in a loader's life.

    Attributes:
        number: The pass, counted from 0.
        batches: How many of its batches have been given.
        states: Where a count does not say enough, the state of each worker's iterator.
        turn: The worker whose batch comes next.
    """

    number: int
    batches: int = 0
    states: tuple[SavedState | None, ...] = ()
    turn: int = 0

    def after(self, turn: int, workers: int, state: SavedState | None) -> Position:
        """Gives the position after one more batch, whose worker now has this state."""
        states = self.states
        if state is not None:
            states = states or (None,) * workers
            states = (*states[:turn], state, *states[turn + 1 :])
        return Position(self.number, self.batches + 1, states, (turn + 1) % workers)


class _AssignedDataset(PlannedDataset):
    """Stands in for a dataset of `load_numpy`, but counts no epochs of its own.

    Attributes:
        assignment: The `state`, `share` and `skip` of the next `BatchIterator`.
    """

    assignment: tuple[State, tuple[int, int], int]

    def __iter__(self) -> BatchIterator:
        state, share, skip = self.assignment
        return BatchIterator(
            self, self.maker, state, self.threads, self._grain_share or share, skip
        )


class Passes:
    """A copy of a user's dataset, in which the loader picks the epochs of every source.

    Attributes:
        dataset: That copy.
        sources: Its datasets of `load_numpy`.
        origins: For each of those, where its passes start. It is empty until `settle_origins`.
    """

    def __init__(self, dataset: ResumableDataset, uneven: bool) -> None:
        self.sources: list[_AssignedDataset] = []
        self.origins: list[Origin] = []
        self._uneven, self._effect = uneven, dataset.effect
        self._numbering = _Numbering()
        self.dataset = self._assignable(dataset)

    @property
    def plans(self) -> list[Plan]:
        return [source.plan for source in self.sources]

    @property
    def length(self) -> int | None:
        try:
            return len(self.dataset)
        except TypeError:
            return None

    @property
    def is_one_sequence(self) -> bool:
        """Whether any number of workers give the same batches, and can start at any of them."""
        takes_turns = self.plans[0].worker_sharing is WorkerSharing.TAKE_TURNS
        return takes_turns and self._effect is Effect.ONE_BY_ONE

    @property
    def is_unseeded(self) -> bool:
        return any(plan.is_random and plan.seed is None for plan in self.plans)

    def identity(self) -> str:
        """Describes the pipeline alike on every rank."""
        return " ".join(identity(source.maker, (0, 1)) for source in self.sources)

    def check_ranks(self) -> None:
        """Refuses numbers of batches on which ranks would wait for each other for ever."""
        plans = self.plans
        if self._uneven or all(plan.shard[1] == 1 or plan.epochs is None for plan in plans):
            return
        if self.length is None:
            reasons = [plan.length.why_unknown for plan in plans if plan.batches is None]
            reason = reasons[0] if reasons else "after a transformation of Grain"
            problem = f"unknown numbers of batches ({reason})"
        elif not all(plan.length.equal_shards for plan in plans):
            problem = "unequal numbers of batches"
        else:
            return
        raise ValueError(
            f"The ranks would have {problem}, which hangs a job. Give "
            f"sf.Batching(batch_count_multiple=1) where batches can be counted, or else "
            f"epochs=None and a fixed number of steps. For evaluation, give to_torch(uneven=True)."
        )

    def settle_origins(self) -> None:
        self.origins = self.origins or [Origin(_seed(x), x.first_epoch) for x in self.plans]

    def look_ahead(self) -> None:
        """Learns the samples' buckets once in the parent, so that no worker need read for them."""
        for route in (route for plan in self.plans for route in plan.routes):
            if route.labels_ahead:
                route.labels_ahead.load()

    def iterate(
        self, position: Position, share: tuple[int, int]
    ) -> Iterator[tuple[Tree, SavedState | None]]:
        """Yields one worker's batches from this position on, each with its state if that is needed.

        Unless `is_one_sequence`, it is the position's states that say where to start.
        """
        skip = position.batches if self.is_one_sequence else 0
        for source, (seed, first), plan in zip(self.sources, self.origins, self.plans, strict=True):
            state = State.first(plan, seed, first + position.number * plan.epochs_an_iteration)
            source.assignment = (state, share, skip)
        numbering, (turn, workers) = self._numbering, share
        numbering.first, numbering.stride = skip + (turn - skip) % workers, workers
        numbering.entropy = (self.origins[0].epoch, position.number, self.plans[0].shard[0])
        iterator, needs_states = iter(self.dataset), not self.is_one_sequence
        try:
            if position.states and (saved := position.states[turn]) is not None:
                iterator.set_state(saved)
            for batch in iterator:
                yield batch, iterator.get_state() if needs_states else None
        finally:
            iterator.close()

    def _assignable(self, dataset: grain.IterDataset) -> grain.IterDataset:
        if isinstance(dataset, NumpyDataset):
            counting = Counting.OWN_SHARD if self._uneven else Counting.ALL_SHARDS
            self.sources.append(_AssignedDataset(dataset.draft, dataset.threads, counting))
            return self.sources[-1]
        if not isinstance(dataset, grain.IterDataset) or not dataset.parents:
            raise ValueError(
                f"to_torch can share out only what comes from load_numpy, but this dataset also "
                f"reads {dataset}. Give it to a DataLoader, or mix sources with {{source: weight}}."
            )
        transformed = copy.copy(dataset)
        transformed._parents = tuple(map(self._assignable, dataset.parents))
        return self._numbering.applied_to(transformed)


@dataclasses.dataclass
class _Numbering:
    """How a worker numbers its batches for Grain's `map_with_index` and `random_map`.

    Grain counts from 0 in every worker and pass, so all would repeat one series of draws.

    Attributes:
        first: The number of its first batch.
        stride: The number of workers.
        entropy: What tells this pass and rank from others.
    """

    first: int = 0
    stride: int = 1
    entropy: tuple[int, ...] = ()

    def applied_to(self, transformed: grain.IterDataset) -> grain.IterDataset:
        """Has a transformation go by these numbers, if it is of a kind that counts."""
        kind = type(transformed).__name__
        if kind not in ("MapWithIndexIterDataset", "RandomMapIterDataset"):
            return transformed
        return grain.IterDataset.map_with_index(
            transformed.parents[0], _NumberedCall(self, transformed)
        )


@dataclasses.dataclass
class _NumberedCall:
    numbering: _Numbering
    transformed: grain.IterDataset

    def __call__(self, own_index: int, batch: Tree) -> Tree:
        number = self.numbering.first + own_index * self.numbering.stride
        function, seed = self.transformed._map_fn, getattr(self.transformed, "_seed", None)
        if seed is None:
            return function(number, batch)
        return function(batch, np.random.default_rng([seed, *self.numbering.entropy, number]))


def _seed(plan: Plan) -> int:
    """Ranks need one seed, since trainers save only rank 0's state and give it to all."""
    if plan.seed is not None:
        return plan.seed
    proposal = random.SystemRandom().getrandbits(62)
    if plan.shard[1] == 1 or not plan.is_random:
        return proposal
    name = hashlib.sha256(plan.identity.encode()).hexdigest()
    _agreements[name] += 1
    seed = jobs.agreed(f"seed {name} {_agreements[name]}", proposal)
    if seed is None:
        raise ValueError(
            "Ranks must share a seed to resume from one state, and there is no torch.distributed "
            "process group through which to agree on one. Give load_numpy the same seed= on each."
        )
    return seed
