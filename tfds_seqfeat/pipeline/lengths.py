"""Counts the batches of an epoch ahead, or says why that cannot be done."""

import dataclasses
import enum
from collections.abc import Callable, Sequence

import numpy as np

from tfds_seqfeat.batching import counts, steady
from tfds_seqfeat.batching.batch_plan import BatchPlan
from tfds_seqfeat.batching.counts import PassLength
from tfds_seqfeat.batching.packing import PackPlan
from tfds_seqfeat.batching.steady import Steadying
from tfds_seqfeat.batching.survey import Sizes
from tfds_seqfeat.pipeline.labels import LabelsAhead
from tfds_seqfeat.pipeline.options import Options
from tfds_seqfeat.pipeline.planned_source import PlannedSource
from tfds_seqfeat.storage.cache import cached


class Counting(enum.IntEnum):
    """How much the caller needs to know, since counting can take a pass over the data."""

    WHERE_CHEAP = enum.auto()  # And wherever the count would otherwise vary between epochs.
    OWN_SHARD = enum.auto()  # For a loader's `len`.
    ALL_SHARDS = enum.auto()  # To check as well that all ranks have as many batches.


def pass_length(
    options: Options,
    sources: Sequence[PlannedSource],
    batching: BatchPlan | PackPlan | None,
    shard: tuple[int, int],
    counting: Counting,
    labels_ahead: Callable[[int], Sequence[LabelsAhead]],
) -> PassLength:
    """Counts one shard's batches, and those of the others too if they must agree.

    `labels_ahead(index)` tells the labels of each source in the shard with that index.
    """
    if options.epochs is None:
        return PassLength(None, all_full=True, why_unknown="epochs=None has no end")
    padded = batching if isinstance(batching, BatchPlan) else None
    multiple = (padded and padded.options.batch_count_multiple) or 0
    if multiple and shard[1] > 1:
        counting = Counting.ALL_SHARDS
    if reason := _why_unknown(options, sources, batching, counting):
        if multiple and shard[1] > 1:
            raise ValueError(
                f"batch_count_multiple gives shards equal numbers of batches, which cannot be "
                f"counted ahead when {reason}. Use epochs=None with a fixed number of steps."
            )
        return PassLength(None, multiple, why_unknown=reason)
    indices = list(range(shard[1])) if counting is Counting.ALL_SHARDS else [shard[0]]
    own = indices.index(shard[0])
    samples = [sum(len(source.shard(i, shard[1])) for source in sources) for i in indices]
    if batching is None:
        return PassLength(samples[own], equal_shards=len(set(samples)) == 1)
    if padded and not padded.keyed:
        return counts.in_order(padded, samples, own)
    if padded and padded.same_buckets:
        return counts.in_buckets(padded, [(i, shard[1]) for i in indices], own)
    each = [_steadying(batching, labels_ahead(i)) for i in indices]
    most = max(steadying.groups for steadying in each)
    if padded:
        total = counts.agreed(padded, [most], 0).batches or 0
        # With no filler on offer, a shard cannot have more batches than samples.
        reached = [total if multiple else min(total, x.samples) for x in each]
        steadying = each[own].aiming_at(total)
    else:
        rows = options.batch_size or 1
        reached = [-(-min(most, x.samples) // rows) for x in each]
        steadying = each[own].aiming_at((reached[own] - 1) * rows + 1)  # The last may be short.
    equal = len(set(reached)) == 1
    return PassLength(reached[own], multiple, steadying=steadying, equal_shards=equal)


def _why_unknown(
    options: Options,
    sources: Sequence[PlannedSource],
    batching: BatchPlan | PackPlan | None,
    counting: Counting,
) -> str | None:
    if reason := next(filter(None, (source.why_uncounted for source in sources)), None):
        return reason
    if batching is None or not batching.keyed:
        return None
    sizes = max(source.sizes for source in sources)
    if sizes is Sizes.FROM_FUNCTION:
        return "a function or a decoder decides the sizes that batches go by"
    if isinstance(batching, PackPlan):
        varies = bool(options.shuffle) or len(sources) > 1 or sizes is not Sizes.FIXED
    else:
        varies = not batching.same_buckets
        if varies and batching.drops:
            return "draws decide how many samples remainder='drop' leaves out"
        if varies and not batching.same_samples:
            return "draws decide how many samples max_length leaves out"
    if counting > Counting.WHERE_CHEAP:
        return None
    if varies:
        is_remote = options.wants_pure_graph and options.shard is None
        return "other processes may each run the graph on a part of the data" if is_remote else None
    if isinstance(batching, BatchPlan) and all(survey.small for survey in batching.surveys):
        return None
    return "counting would take a pass over the data. The number is the same in every epoch"


def _steadying(batching: BatchPlan | PackPlan, sources: Sequence[LabelsAhead]) -> Steadying:
    """Where draws would vary the count, finds one that every epoch reaches by splitting a few."""

    def compute() -> np.ndarray:
        trials = [source.trials() for source in sources]
        if isinstance(batching, PackPlan):
            return np.array(dataclasses.astuple(steady.of_packing(batching, trials)))
        return np.array(dataclasses.astuple(steady.of_buckets(batching, trials)))

    room = batching.block if isinstance(batching, PackPlan) else batching.capacities.tolist()
    key = repr(("steadying", room, [source.key for source in sources]))
    groups, samples, *pace = cached(key, compute).tolist()
    return Steadying(int(groups), int(samples), *pace)
