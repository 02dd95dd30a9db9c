"""Refuses, at the call, a pipeline whose filters or `max_length` would leave no sample."""

from collections.abc import Sequence

from tfds_seqfeat.arrays.backend import Array, Backend
from tfds_seqfeat.batching.batch_plan import BatchPlan
from tfds_seqfeat.batching.packing import PackPlan
from tfds_seqfeat.data.block import Block
from tfds_seqfeat.data.padding import measure
from tfds_seqfeat.pipeline.expansion import counting
from tfds_seqfeat.pipeline.jobs import Shard
from tfds_seqfeat.pipeline.planned_source import PlannedSource
from tfds_seqfeat.pipeline.trials import FunctionRunner, NumpyFunctionRunner


def check_something_stays(
    sources: Sequence[PlannedSource],
    batching: BatchPlan | PackPlan | None,
    runner: FunctionRunner,
    shard: Shard = (0, 1),
) -> None:
    """Reads up to the first sample that stays of any of these sources."""
    max_length = batching.options.max_length if isinstance(batching, BatchPlan) else None

    def staying(xp: Backend, block: Block) -> Array:
        if not isinstance(batching, BatchPlan) or max_length is None:
            return block.keys
        return xp.flatnonzero(batching.kept(xp, measure(xp, batching.fields, block)))

    def keeps_any(source: PlannedSource) -> bool:
        if not source.why_uncounted and max_length is None:
            return True
        own_runner = runner if source.calls_function else NumpyFunctionRunner()
        return any(map(len, own_runner.numbers(source, source.shard(*shard), staying, 1)))

    sources = [source for source in sources if source.shard(*shard)]
    if sources and not any(map(keeps_any, sources)):
        options = [] if max_length is None else [f"max_length={max_length}"]
        raise nothing_stays(sources, runner, *options, shard=shard)


def check_endless(
    sources: Sequence[PlannedSource],
    batching: BatchPlan | PackPlan | None,
    runner: FunctionRunner,
    shard: Shard,
) -> None:
    """An endless stream would wait for ever on any source of which nothing stays."""
    for source in sources:
        check_something_stays([source], batching, runner, shard)
    if not any(source.shard(*shard) for source in sources):
        raise ValueError(
            f"epochs=None would never give a batch: shard {shard[0]} of {shard[1]} holds no "
            f"example. Use fewer shards, or a larger split."
        )


def nothing_stays(
    sources: Sequence[PlannedSource],
    runner: FunctionRunner,
    *options: str,
    shard: tuple[int, int] = (0, 1),
) -> ValueError:
    """Gives the error for sources of which no sample stays, naming what is at fault."""
    names = ", ".join(source.split.name for source in sources)
    if sources[0].expansion and (reason := counting.why_no_sample(sources[0], runner)):
        return ValueError(f"{names}: {reason}")
    if shard[1] > 1:
        names += f" in shard {shard[0]} of {shard[1]}"
    return ValueError(
        f"{' or '.join([*sources[0].drops, *options])} drops every example that would be read of "
        f"{names}. Loosen it, or {'use fewer shards' if shard[1] > 1 else 'leave that source out'}."
    )
