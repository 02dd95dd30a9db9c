"""Picks the samples on which a user's function is tried, to learn the shapes that it returns."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.data.block import Block
from tfds_seqfeat.pipeline.planned_source import PlannedSource
from tfds_seqfeat.steps.results import TRIAL_EXAMPLES

if TYPE_CHECKING:
    from tfds_seqfeat.pipeline.block_reader import BlockReader

# Multiples of this never fall into step with a period of the data.
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2
# A source that starts at once is tried on this many of its first examples.
_FIRST_EXAMPLES = 8


def trial_samples(reader: BlockReader) -> Iterator[Block]:
    """Yields blocks of one sample after all stages, the same ones in every process.

    They come from all over the data, since neighbours are often alike, as an episode's steps are.
    The first samples make up for those that a filter drops.
    """
    source, most = reader.source, TRIAL_EXAMPLES
    blocks = reader.blocks(range(source.size))
    if source.starts_at_once:
        blocks = itertools.chain(_of_first_examples(reader), blocks)
        most = TRIAL_EXAMPLES if source.expansion else _FIRST_EXAMPLES
    elif source.size > TRIAL_EXAMPLES:
        spread = (
            block for some in _spread(reader) for _, block in reader.tried(reader.prepared, some)
        )
        blocks = itertools.chain(spread, blocks)
    tried: set[int] = set()
    for block in blocks:
        for row, key in enumerate(block.keys.tolist()):
            if key not in tried:
                tried.add(key)
                yield block.take(numpy_ops, numpy_ops.int32([row]))
            if len(tried) == most:
                return


def _of_first_examples(reader: BlockReader) -> Iterator[Block]:
    """Yields prepared samples from all over each of the first examples."""
    expansion, examples = reader.source.expansion, range(reader.source.split.size)[:_FIRST_EXAMPLES]
    if expansion is None:
        yield from reader.blocks(examples)
        return
    for place, (_, block) in enumerate(reader.whole_examples(examples)):
        rows, nths = expansion.stage.every_sample(numpy_ops, block)
        step = max(_FIRST_EXAMPLES // len(block.keys), 1)
        if len(chosen := spread_over(len(rows))[place % step :: step]):
            samples = expansion.stage.select(numpy_ops, block, rows[chosen], nths[chosen])
            yield from (prepared for _, prepared in reader.prepared(samples))


def _spread(reader: BlockReader) -> Iterator[Block]:
    """Yields the samples with the numbers that `_picks` gives, before their stages."""
    picks, expansion = _picks(reader.source), reader.source.expansion
    if expansion is None:
        yield from reader.stored(picks.tolist())
        return
    examples = np.unique(expansion.starts.searchsorted(picks, "right") - 1)
    for places, block in reader.whole_examples(examples.tolist()):
        rows, nths = expansion.stage.every_sample(numpy_ops, block)
        numbers = expansion.numbers(numpy_ops, examples[places][rows], nths)
        _, chosen, _ = np.intersect1d(numbers, picks, return_indices=True)
        if len(chosen):
            yield expansion.stage.select(numpy_ops, block, rows[chosen], nths[chosen])


def _picks(source: PlannedSource) -> np.ndarray:
    """Gives the numbers of samples from all over the data.

    To reach into a remote file costs its download, so there they all lie in the first file.
    """
    size = source.size
    if source.split.remote_files:
        examples = source.split.files[0].take
        size = int(source.expansion.starts[examples]) if source.expansion else examples
    return spread_over(size)


def spread_over(size: int) -> np.ndarray:
    """Gives a number from each of some equal stretches of `range(size)`."""
    stretches = np.arange(TRIAL_EXAMPLES)
    shares = (stretches + stretches * _GOLDEN_RATIO % 1) / TRIAL_EXAMPLES
    return np.unique((shares * size).astype(np.int64))[:size]
