"""Runs users' functions while a plan is made, to learn the shapes that they return.

A function of `sf.load` takes tensors and one of `sf.load_numpy` takes arrays, so each reader has
its own `FunctionRunner`. That for arrays is here, with the choice of the samples that it tries.
"""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

import numpy as np

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.arrays.backend import Array, Backend
from tfds_seqfeat.data.block import Block
from tfds_seqfeat.data.spec import Schema
from tfds_seqfeat.pipeline.block_reader import BlockReader
from tfds_seqfeat.pipeline.planned_source import PlannedSource
from tfds_seqfeat.steps.results import TRIAL_EXAMPLES
from tfds_seqfeat.steps.step import Stage

# Gives rows of numbers for a block of prepared samples.
Measure = Callable[[Backend, Block], Array]

# Multiples of this never fall into step with a period of the data.
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2
# A source that starts at once is tried on this many of its first examples.
_FIRST_EXAMPLES = 8


class NeedsPythonError(Exception):
    """A function that was tried for a pure graph calls back into Python."""


class FunctionRunner(Protocol):
    """Runs a source's stages, with the functions among them, before there is a plan."""

    def trial[T](
        self, sources: Sequence[PlannedSource], schema: Schema, call: Callable[[Backend, Block], T]
    ) -> list[T]:
        """Runs `call` on blocks of one sample that have passed all stages, and have `schema`."""

    def numbers(
        self, source: PlannedSource, wanted: range, measure: Measure, limit: int | None
    ) -> Iterator[np.ndarray]:
        """Measures the samples with these numbers, until `limit` rows of numbers have come."""

    def for_numpy(self, stage: Stage, before: Schema) -> Stage:
        """Gives a stage that does the same, and also takes NumPy blocks of this schema."""


class NumpyFunctionRunner:
    """The `FunctionRunner` for functions of arrays."""

    def trial[T](
        self, sources: Sequence[PlannedSource], schema: Schema, call: Callable[[Backend, Block], T]
    ) -> list[T]:
        results: list[T] = []
        for reader in map(BlockReader, sources):
            for sample in _trial_samples(reader):
                results += reader.tried(lambda block: [call(numpy_ops, block)], sample)
        return results

    def numbers(
        self, source: PlannedSource, wanted: range, measure: Measure, limit: int | None
    ) -> Iterator[np.ndarray]:
        count = 0
        for block in BlockReader(dataclasses.replace(source, needs_images=False)).blocks(wanted):
            found = measure(numpy_ops, block)
            yield found
            count += len(found)
            if limit is not None and count >= limit:
                return

    def for_numpy(self, stage: Stage, before: Schema) -> Stage:
        return stage


def _trial_samples(reader: BlockReader) -> Iterator[Block]:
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
