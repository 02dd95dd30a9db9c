"""How many batches a pass has, and which is the largest, without batching anything."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.batching.batch_plan import DROPPED, BatchPlan
from tfds_seqfeat.batching.steady import Steadying
from tfds_seqfeat.batching.survey import Blocks, Survey
from tfds_seqfeat.data.padded import Padded
from tfds_seqfeat.data.sizing import BatchLeaf, round_up


@dataclasses.dataclass(frozen=True)
class PassLength:
    """What is known of one pass over one shard.

    Attributes:
        batches: How many it yields, filler batches included, or None if that is unknown.
        multiple: `batch_count_multiple`, or 0 if batches are neither added nor dropped.
        all_full: Whether every batch has as many examples as its bucket takes.
        why_unknown: Why `batches` is None.
        steadying: How the pass reaches that number, if it would otherwise vary.
        equal_shards: Whether all the shards that were counted have that number.
    """

    batches: int | None
    multiple: int = 0
    all_full: bool = False
    why_unknown: str = ""
    steadying: Steadying | None = None
    equal_shards: bool = False


def in_order(plan: BatchPlan, examples: Sequence[int], own: int) -> PassLength:
    """Counts for a plan that is not keyed, given the examples of some shards."""
    length = agreed(plan, [_batches(plan, 0, count) for count in examples], own)
    all_full = not any(count % plan.capacities[0] for count in examples)
    return dataclasses.replace(length, all_full=all_full)


def in_buckets(plan: BatchPlan, shards: Sequence[tuple[int, int]], own: int) -> PassLength:
    """Counts for a plan whose examples have the same buckets in every pass."""

    def batches(shard: tuple[int, int]) -> int:
        buckets = np.concatenate([buckets_of(plan, survey, shard) for survey in plan.surveys])
        members = zip(*np.unique(buckets[buckets != DROPPED], return_counts=True), strict=True)
        return sum(_batches(plan, bucket, count) for bucket, count in members)

    return agreed(plan, list(map(batches, shards)), own)


def agreed(plan: BatchPlan, batches: Sequence[int], own: int) -> PassLength:
    """Gives the length of a pass over shard `own`, from the real batches of some shards.

    Under `batch_count_multiple`, all shards get one length.
    """
    multiple = plan.options.batch_count_multiple
    if not multiple:
        return PassLength(batches[own], equal_shards=len(set(batches)) == 1)
    total = min(batches) // multiple * multiple if plan.drops else round_up(max(batches), multiple)
    return PassLength(total, multiple, equal_shards=True)


def buckets_of(plan: BatchPlan, survey: Survey, shard: tuple[int, int]) -> np.ndarray:
    """Gives the bucket of each example of a shard, for a plan that has `same_buckets`."""

    def reduce(blocks: Blocks) -> np.ndarray:
        return np.concatenate(
            [np.where(plan.kept(numpy_ops, x), _bucket_within(plan, x), DROPPED) for x in blocks]
        )

    return survey.summary(f"buckets {plan.labelling}", shard, reduce)


def _bucket_within(plan: BatchPlan, extents: np.ndarray) -> np.ndarray:
    """Assigns buckets by worst-case extents, after capping them at what `padded_shapes` fixes.

    A worst case may lie above such a size, but a real sample that does is refused.
    """
    return plan.assign(numpy_ops, np.minimum(extents, plan.axes.padded(extents)))


def tally(plan: BatchPlan, shard: tuple[int, int]) -> np.ndarray:
    """Sums up a shard's samples, with a row for each bucket in use.

    A row has the bucket's number, its count of samples, the largest extent on each axis, and then
    the extents of the sample that takes most bytes.
    """
    width = len(plan.limits)

    def merge(rows: np.ndarray) -> np.ndarray:
        merged = np.zeros((0, 2 + 2 * width), np.int64)
        for bucket in np.unique(rows[:, 0]):
            _, counts, tops, heavy = np.split(rows[rows[:, 0] == bucket], [1, 2, 2 + width], 1)
            row = [bucket, counts.sum(), *tops.max(0), *heavy[plan.axes.bytes(heavy).argmax()]]
            merged = np.vstack([merged, row])
        return merged

    def reduce(blocks: Blocks) -> np.ndarray:
        rows = [np.zeros((0, 2 + 2 * width), np.int64)]
        for block in map(plan.admitted, blocks):
            buckets = _bucket_within(plan, block)
            rows.append(np.column_stack([buckets, np.ones(len(block), int), block, block]))
            if len(rows) > 256:
                rows = [merge(np.concatenate(rows))]
        return merge(np.concatenate(rows))

    what = f"tally {plan.labelling}"
    return merge(np.concatenate([survey.summary(what, shard, reduce) for survey in plan.surveys]))


def largest(
    plan: BatchPlan, shard: tuple[int, int], endless: bool
) -> tuple[list[BatchLeaf], np.ndarray]:
    """The fields and row mask of a batch, all real, at least as large as any order can make."""
    candidates, table = [], tally(plan, shard).tolist()
    if table and plan.ceilings is not None and not plan.sizes.repeat:
        # In another epoch, any sample may fall into any bucket.
        tops = np.minimum(plan.ceilings, np.max(table, 0)[2 : 2 + len(plan.limits)]).tolist()
        table = [[n, sum(row[1] for row in table), *top, *top] for n, top in enumerate(tops)]
    for bucket, count, *extents in table:
        capacity = plan.capacity(numpy_ops, bucket)
        examples = capacity if endless else min(count, capacity)
        if endless or _batches(plan, bucket, count):
            top, heaviest = np.split(np.array(extents, np.int64), 2)
            rows = int(plan.batch_rows(numpy_ops, examples, bucket))
            shape = _shape(plan, bucket, heaviest if examples == 1 else top)
            candidates.append((rows * _row_bytes(plan, shape), rows, shape[0].tolist()))
    if not candidates:
        raise ValueError(f"{plan.options} yields no batch from this data, so none is the largest.")
    _, rows, extents = max(candidates)
    return _blank(plan, rows, extents, real=True)


def filler(plan: BatchPlan) -> tuple[list[BatchLeaf], np.ndarray]:
    """The fields and row mask of a batch with no real row."""
    shape = _shape(plan, 0, np.zeros(len(plan.limits), np.int64))
    rows = plan.batch_rows(numpy_ops, plan.capacity(numpy_ops, 0) if not plan.bucketed else 1, 0)
    return _blank(plan, int(rows), shape[0].tolist(), real=False)


def _row_bytes(plan: BatchPlan, shape: np.ndarray) -> float:
    """Values, lengths and sizes."""
    total = plan.axes.bytes(shape)[0]
    for field, dims in zip(plan.fields, plan.axes.dims(shape[0].tolist()), strict=True):
        counts = [math.prod(dims[:depth]) for depth in range(len(field.levels) + 1)]
        total += 4 * field.padded * (sum(counts[:-1]) + counts[-1] * field.sized)
    return total


def _batches(plan: BatchPlan, bucket: int, examples: int) -> int:
    capacity = int(plan.capacity(numpy_ops, bucket))
    return int(examples) // capacity if plan.drops else -(-int(examples) // capacity)


def _shape(plan: BatchPlan, bucket: int, extents: np.ndarray) -> np.ndarray:
    static = plan.options.static_shapes and plan.ceilings is not None
    return plan.axes.padded(plan.ceilings[bucket][None] if static else extents[None])  # type: ignore[index]


def _blank(
    plan: BatchPlan, rows: int, extents: list[int], real: bool
) -> tuple[list[BatchLeaf], np.ndarray]:
    leaves = []
    for field, dims, sizing in zip(
        plan.fields, plan.axes.dims(extents), plan.axes.sizings, strict=True
    ):
        shape, depth = [rows, *map(int, dims)], len(field.levels)
        lengths = tuple(
            np.full(shape[: i + 1], dims[i] * real, np.int32)
            for i in range(depth)
            if field.levels[i].is_sequence
        )
        sizes = np.zeros([*shape[: depth + 1], field.sized], np.int32)
        sizes[...] = np.array(dims[depth : depth + field.sized], np.int32) * real
        padded = Padded(numpy_ops.zeros(shape, field.dtype), lengths, sizes)
        leaves.append(sizing.finish(numpy_ops, field, padded, rows * real))
    return leaves, np.full(rows, real)
