"""Counts the samples that a source's examples give, and sizes the pool that shuffles them."""

import dataclasses
import functools

import numpy as np

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.arrays.backend import Array, Backend
from tfds_seqfeat.batching.axes import Axes
from tfds_seqfeat.codecs.images import Images
from tfds_seqfeat.data.block import Block
from tfds_seqfeat.data.column import lengths_of
from tfds_seqfeat.data.contents import Arrays
from tfds_seqfeat.data.padding import measure
from tfds_seqfeat.data.sizing import Sizing
from tfds_seqfeat.pipeline.block_reader import BlockReader, progress, run_stages
from tfds_seqfeat.pipeline.expansion.example_steps import run_ahead
from tfds_seqfeat.pipeline.expansion.numbering import PlannedExpansion
from tfds_seqfeat.pipeline.expansion.pool_size import FIRST_BYTES, PoolSize, pool_size
from tfds_seqfeat.pipeline.options import Options
from tfds_seqfeat.pipeline.planned_source import PlannedSource
from tfds_seqfeat.pipeline.trials import FunctionRunner, NumpyFunctionRunner
from tfds_seqfeat.steps.step import Expansion
from tfds_seqfeat.storage.cache import cached

_EXAMPLES_TO_WEIGH, _EXAMPLES_TO_COUNT = 4, 16
_NO_EXAMPLES = np.zeros((0, 2), np.int32)


def with_expansion(
    source: PlannedSource,
    stage: Expansion,
    options: Options,
    runner: FunctionRunner,
    steps_identity: str,
) -> PlannedSource:
    """Adds the stage that makes samples of a source's examples.

    Args:
        source: The source, whose stages so far see whole examples.
        stage: The new stage.
        options: The reader's options.
        runner: Runs the earlier stages, if they call a function.
        steps_identity: Describes the earlier stages and this one, so that counts can be cached.
    """
    if source.expansion:
        raise ValueError(f"{source.split.name} has sf.Windows twice. Give each source at most one.")
    if not options.wants_pure_graph:
        schemas = [source.stored, *(earlier.schema for earlier in source.stages)]
        source = dataclasses.replace(
            source, stages=tuple(map(runner.for_numpy, source.stages, schemas))
        )
    if stage.reads_values and source.random:  # No count would hold for every epoch.
        source = dataclasses.replace(source, index=None)
    source = run_ahead(source)
    by_chance = stage.draws_samples or source.calls_function or source.random
    expansion = PlannedExpansion(source.stages, stage, np.arange(source.split.size + 1), by_chance)
    if source.index:
        expansion = dataclasses.replace(
            expansion, starts=_starts(_counts(source, stage, steps_identity))
        )
    else:
        expansion = _for_pool(source, expansion, options, runner, steps_identity)
    return dataclasses.replace(source, expansion=expansion, stages=(), awaits_expansion=False)


def _for_pool(
    source: PlannedSource,
    expansion: PlannedExpansion,
    options: Options,
    runner: FunctionRunner,
    steps_identity: str,
) -> PlannedExpansion:
    """Numbers the samples of a source that has no index, and sizes its pool."""
    if source.starts_at_once:
        expansion = dataclasses.replace(expansion, by_chance=True, uncounted=True)
    elif expansion.exact:
        expansion = dataclasses.replace(
            expansion, starts=_starts(_counts(source, expansion.stage, steps_identity))
        )
    elif options.shard:
        estimates = _estimated_counts(source, expansion.stage, source.split.size)
        expansion = dataclasses.replace(expansion, starts=_starts(estimates))
    if options.expands_in_python:  # Python may then read them.
        return dataclasses.replace(expansion, pool=pool_size(options.shuffle, source.weight))
    examples = max(_examples_in_graph(source, expansion, options.shuffle, runner), 1)
    return dataclasses.replace(expansion, pool=PoolSize(examples, in_graph=True))


def _examples_in_graph(
    source: PlannedSource, expansion: PlannedExpansion, shuffle: bool | int, runner: FunctionRunner
) -> int:
    """Says how many examples a pure graph holds at a time."""
    if not shuffle:
        return source.split.block
    if shuffle is True:
        return int(FIRST_BYTES * source.weight / _example_bytes(source, runner))
    counts = np.diff(expansion.starts)
    if not expansion.exact:
        counts = _estimated_counts(
            source, expansion.stage, min(_EXAMPLES_TO_COUNT, source.split.size)
        )
    return -(-shuffle * len(counts) // max(int(counts.sum()), 1))


def _starts(counts: np.ndarray) -> np.ndarray:
    return np.append(0, np.cumsum(counts, dtype=np.int64))


def why_no_sample(source: PlannedSource, runner: FunctionRunner) -> str | None:
    """Explains that windows after a function give nothing, unless no example reaches them."""
    assert source.expansion
    examples = dataclasses.replace(source, expansion=None, stages=source.expansion.before)
    measured = functools.partial(_measured, source.expansion.stage)
    runner = runner if source.pools_in_graph else NumpyFunctionRunner()
    found = runner.numbers(examples, range(examples.size), measured, None)
    lengths, counts = np.concatenate([_NO_EXAMPLES, *found]).T
    if not len(lengths) or counts.any():
        return None
    return source.expansion.stage.why_empty(int(lengths.max()))


def _measured(stage: Expansion, xp: Backend, examples: Block) -> Array:
    return xp.stack([stage.lengths(xp, examples), stage.counts(xp, examples)], 1)


def _counts(source: PlannedSource, stage: Expansion, steps_identity: str) -> np.ndarray:
    """Says how many samples each example gives, and refuses a source that gives none."""
    if source.results and not len(source.results.examples):
        raise ValueError(
            f"sf.Filter drops every example that would be read of {source.split.name}. Loosen it, "
            f"or leave that source out."
        )

    def compute() -> np.ndarray:
        reader, found = BlockReader(source), [_NO_EXAMPLES]
        with progress(f"Counting steps of {source.split.name}", source.size) as bar:
            for stored in reader.unprepared(range(source.size)):
                found += [
                    _measured(stage, numpy_ops, x) for _, x in run_stages(source.stages, stored)
                ]
                bar.update(len(stored.keys))
        return np.concatenate(found)

    # The steps are those of all sources, which may share their files.
    key = ("counts", steps_identity, source.number, source.stored.paths, source.split.fingerprint())
    lengths, found = (compute() if source.results else cached(repr(key), compute)).T
    if len(lengths) and not found.any():
        raise ValueError(f"{source.split.name}: {stage.why_empty(int(lengths.max()))}")
    counts = np.zeros(source.split.size, np.int64)
    counts[source.results.examples if source.results else slice(None)] = found
    return counts


def _estimated_counts(source: PlannedSource, stage: Expansion, examples: int) -> np.ndarray:
    """Guesses how many samples each of the first examples gives, and never says none."""
    return np.maximum(stage.most(numpy_ops, _stored_lengths(source, examples)), 1)


def _stored_lengths(source: PlannedSource, examples: int) -> np.ndarray:
    """Estimates the lengths after a function by those of the longest stored outermost sequences."""
    firsts = {
        leaf.levels[0].path: leaf for leaf in source.leaves if len(leaf.levels) > leaf.own_axes
    }
    if not firsts:
        return np.ones(examples, np.int32)
    leaves = tuple(firsts.values())
    reader = BlockReader(dataclasses.replace(source, leaves=leaves, with_ids=False, stages=()))

    def compute() -> np.ndarray:
        found = [
            np.max([lengths_of(column.splits[0]) for column in block.columns], 0)
            for block in reader.unprepared(range(examples))
        ]
        return np.concatenate([np.zeros(0, np.int32), *found])

    key = ("stored lengths", list(firsts), examples, source.split.fingerprint())
    return cached(repr(key), compute)


def _example_bytes(source: PlannedSource, runner: FunctionRunner) -> float:
    """An example in the pool takes what its record does, unless a function has decoded it."""
    fields = source.schema.fields
    decoded = [
        isinstance(field.content, Arrays)
        or (isinstance(field.content, Images) and field.content.spec.raw)
        for field in fields
    ]
    if not (source.calls_function and any(decoded)):
        return source.split.record_bytes
    found = runner.numbers(
        source, range(source.size), lambda xp, block: measure(xp, fields, block), _EXAMPLES_TO_WEIGH
    )
    # Images that are still encoded count as nothing here, since their record is counted too.
    weighed = [
        f if flag else dataclasses.replace(f, dtype=np.dtype("V0"))
        for f, flag in zip(fields, decoded, strict=True)
    ]
    sizes = [
        size for extents in found for size in Axes(weighed, [Sizing()] * len(fields)).bytes(extents)
    ]
    return source.split.record_bytes + float(np.mean(sizes or [0]))
