"""Names the samples that a pool gives, with positions that a `Cursor` can hold."""

from collections.abc import Iterator

from tfds_seqfeat.engines.grain.batch_maker import Sample
from tfds_seqfeat.pipeline.expansion.pool import Pool, PoolPosition

# A position has a place's start, stop and rank as its digits in this base.
_BASE = 2**63


def pooled_samples(pool: Pool, epoch: int, position: int) -> Iterator[Sample]:
    """Yields the rest of an epoch or of an endless stream, from the sample at this position."""
    generation, rank = divmod(position, _BASE)
    source = pool.reader.source.number
    for held, ranks, rows, nths in pool.turns(
        PoolPosition(epoch, *divmod(generation, _BASE), rank)
    ):
        first, select = (held.start * _BASE + held.stop) * _BASE, held.select
        named = (ranks.tolist(), held.examples[rows].tolist(), nths.tolist(), rows.tolist())
        for rank, example, nth, row in zip(*named, strict=True):
            yield Sample(source, held.supply.epoch, first + rank, example, nth, select, row)
