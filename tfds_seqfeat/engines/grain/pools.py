"""Orders windowed samples where there is no index: within a pool of whole examples at a time."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor

import numpy as np

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.data.block import Block, concatenate
from tfds_seqfeat.engines.grain.samples import Sample
from tfds_seqfeat.pipeline.order import Order
from tfds_seqfeat.pipeline.plan import Plan
from tfds_seqfeat.pipeline.reader import Reader

# A sample's position is its pool's number times this, plus its rank in the pool. A rank follows
# from the sample alone, so resuming is right even if a function now gives an example more samples.
_RANKS = 2**63


def pooled_samples(
    plan: Plan,
    reader: Reader,
    order: Order,
    mine: range,
    start: tuple[int, int, int],
    threads: Executor | None,
) -> Iterator[Sample]:
    """Yields the rest of an epoch, each sample with the block that holds its whole example.

    Args:
        plan: The plan.
        reader: The source's reader.
        order: The order of the source's examples.
        mine: The positions in that order that this process reads.
        start: The seed, the epoch, and the position of the first sample.
        threads: If given, these read the next pool while this one is used.
    """
    one, (seed, epoch, position) = reader.input, start
    assert one.windows
    count = -(-len(mine) // one.windows.pool)

    def read(number: int) -> tuple[np.ndarray, Block | None]:
        # Pools are equal in size, so that the last one shuffles as well as the others.
        positions = mine[len(mine) * number // count : len(mine) * (number + 1) // count]
        examples = numpy_ops.int64(order.numbers(epoch, positions))
        found = list(reader.whole_examples(examples.tolist(), seed, [epoch]))
        if not found:
            return examples[:0], None
        places, blocks = zip(*found, strict=True)
        return examples[np.concatenate(places)], concatenate(blocks)

    following = None
    for number in range(position // _RANKS, count):
        examples, block = following.result() if following else read(number)
        following = threads.submit(read, number + 1) if threads and number + 1 < count else None
        if block is not None:
            name = functools.partial(Sample, one.number, epoch)
            for rank, row, nth in _in_order(plan, reader, seed, epoch, examples, block):
                if number * _RANKS + rank >= position:
                    yield name(number * _RANKS + rank, int(examples[row]), nth, block, row)


def _in_order(
    plan: Plan, reader: Reader, seed: int, epoch: int, examples: np.ndarray, block: Block
) -> Sequence[tuple[int, int, int]]:
    """Gives the rank, the row and the number in its example of each of the shard's samples."""
    one, wanted = reader.input, plan.route(reader.input).samples
    assert one.windows
    rows, nths = one.windows.stage.every_sample(numpy_ops, block)
    numbers = one.windows.numbers(numpy_ops, examples[rows], nths)
    inside = (numbers >= wanted.start) & (numbers < wanted.stop)
    rows, nths = rows[inside], nths[inside]
    ranks = numpy_ops.int64(rows) << 31 | nths
    if plan.shuffle:
        ranks = plan.ranks(numpy_ops, one, seed, epoch, examples[rows], nths)
    return sorted(zip(ranks.tolist(), rows.tolist(), nths.tolist(), strict=True))
