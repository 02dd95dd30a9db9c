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
from tfds_seqfeat.pipeline.example_steps import run_ahead
from tfds_seqfeat.pipeline.inputs import Input, Windowing
from tfds_seqfeat.pipeline.options import Options
from tfds_seqfeat.pipeline.pool_size import FIRST_BYTES, PoolSize, pool_size
from tfds_seqfeat.pipeline.reader import NumpyRunner, Reader, Runner, progress, run_stages
from tfds_seqfeat.steps.step import Expansion
from tfds_seqfeat.storage.cache import cached

_EXAMPLES_TO_WEIGH, _EXAMPLES_TO_COUNT = 4, 16
_NO_EXAMPLES = np.zeros((0, 2), np.int32)


def with_windows(
    one: Input, stage: Expansion, options: Options, runner: Runner, steps: str
) -> Input:
    """Adds the stage that makes samples of a source's examples.

    Args:
        one: The source, whose stages so far see whole examples.
        stage: The new stage.
        options: The reader's options.
        runner: Runs the earlier stages, if they call a function.
        steps: Describes the earlier stages and this one, so that lengths can be kept.
    """
    if one.windows:
        raise ValueError(f"{one.split.name} has sf.Windows twice. Give each source at most one.")
    if not options.wants_pure_graph:
        schemas = [one.stored, *(earlier.schema for earlier in one.stages)]
        one = dataclasses.replace(one, stages=tuple(map(runner.for_numpy, one.stages, schemas)))
    if stage.reads_values and one.random:  # No count would hold for every epoch.
        one = dataclasses.replace(one, index=None)
    one = run_ahead(one)
    by_chance = stage.draws_samples or one.calls_function or one.random
    windows = Windowing(one.stages, stage, np.arange(one.split.size + 1), by_chance)
    if one.index:
        windows = dataclasses.replace(windows, starts=_starts(_counts(one, stage, steps)))
    else:
        windows = _for_pool(one, windows, options, runner, steps)
    return dataclasses.replace(one, windows=windows, stages=(), awaits_windows=False)


def _for_pool(
    one: Input, windows: Windowing, options: Options, runner: Runner, steps: str
) -> Windowing:
    """Numbers the samples of a source that has no index, and sizes its pool."""
    if one.starts_at_once:
        windows = dataclasses.replace(windows, by_chance=True, uncounted=True)
    elif windows.exact:
        windows = dataclasses.replace(windows, starts=_starts(_counts(one, windows.stage, steps)))
    elif options.shard:
        estimates = _estimated_counts(one, windows.stage, one.split.size)
        windows = dataclasses.replace(windows, starts=_starts(estimates))
    if options.indexes_windows:  # Python may then read them.
        return dataclasses.replace(windows, pool=pool_size(options.shuffle, one.weight))
    examples = max(_examples_in_graph(one, windows, options.shuffle, runner), 1)
    return dataclasses.replace(windows, pool=PoolSize(examples, in_graph=True))


def _examples_in_graph(one: Input, windows: Windowing, shuffle: bool | int, runner: Runner) -> int:
    """Says how many examples a pure graph holds at a time."""
    if not shuffle:
        return one.split.block
    if shuffle is True:
        return int(FIRST_BYTES * one.weight / _example_bytes(one, runner))
    counts = np.diff(windows.starts)
    if not windows.exact:
        counts = _estimated_counts(one, windows.stage, min(_EXAMPLES_TO_COUNT, one.split.size))
    return -(-shuffle * len(counts) // max(int(counts.sum()), 1))


def _starts(counts: np.ndarray) -> np.ndarray:
    return np.append(0, np.cumsum(counts, dtype=np.int64))


def why_no_sample(one: Input, runner: Runner) -> str | None:
    """Explains that windows after a function give nothing, unless no example reaches them."""
    assert one.windows
    examples = dataclasses.replace(one, windows=None, stages=one.windows.before)
    measured = functools.partial(_measured, one.windows.stage)
    runner = runner if one.pools_in_graph else NumpyRunner()
    found = runner.numbers(examples, range(examples.size), measured, None)
    lengths, counts = np.concatenate([_NO_EXAMPLES, *found]).T
    if not len(lengths) or counts.any():
        return None
    return one.windows.stage.why_empty(int(lengths.max()))


def _measured(stage: Expansion, xp: Backend, examples: Block) -> Array:
    return xp.stack([stage.lengths(xp, examples), stage.counts(xp, examples)], 1)


def _counts(one: Input, stage: Expansion, steps: str) -> np.ndarray:
    """Says how many samples each example gives, and refuses a source that gives none."""
    if one.results and not len(one.results.examples):
        raise ValueError(
            f"sf.Filter drops every example that would be read of {one.split.name}. Loosen it, "
            f"or leave that source out."
        )

    def compute() -> np.ndarray:
        reader, found = Reader(one), [_NO_EXAMPLES]
        with progress(f"Counting steps of {one.split.name}", one.size) as bar:
            for stored in reader.unprepared(range(one.size)):
                found += [_measured(stage, numpy_ops, x) for _, x in run_stages(one.stages, stored)]
                bar.update(len(stored.keys))
        return np.concatenate(found)

    # The steps are those of all sources, which may share their files.
    key = ("counts", steps, one.number, one.stored.paths, one.split.fingerprint())
    lengths, found = (compute() if one.results else cached(repr(key), compute)).T
    if len(lengths) and not found.any():
        raise ValueError(f"{one.split.name}: {stage.why_empty(int(lengths.max()))}")
    counts = np.zeros(one.split.size, np.int64)
    counts[one.results.examples if one.results else slice(None)] = found
    return counts


def _estimated_counts(one: Input, stage: Expansion, examples: int) -> np.ndarray:
    """Guesses how many samples each of the first examples gives, and never says none."""
    return np.maximum(stage.most(numpy_ops, _stored_lengths(one, examples)), 1)


def _stored_lengths(one: Input, examples: int) -> np.ndarray:
    """Estimates the lengths after a function by those of the longest stored outermost sequences."""
    firsts = {leaf.levels[0].path: leaf for leaf in one.leaves if len(leaf.levels) > leaf.own_axes}
    if not firsts:
        return np.ones(examples, np.int32)
    leaves = tuple(firsts.values())
    reader = Reader(dataclasses.replace(one, leaves=leaves, with_ids=False, stages=()))

    def compute() -> np.ndarray:
        found = [
            np.max([lengths_of(column.splits[0]) for column in block.columns], 0)
            for block in reader.unprepared(range(examples))
        ]
        return np.concatenate([np.zeros(0, np.int32), *found])

    key = ("stored lengths", list(firsts), examples, one.split.fingerprint())
    return cached(repr(key), compute)


def _example_bytes(one: Input, runner: Runner) -> float:
    """An example in the pool takes what its record does, unless a function has decoded it."""
    fields = one.schema.fields
    decoded = [
        isinstance(field.content, Arrays)
        or (isinstance(field.content, Images) and field.content.spec.raw)
        for field in fields
    ]
    if not (one.calls_function and any(decoded)):
        return one.split.record_bytes
    found = runner.numbers(
        one, range(one.size), lambda xp, block: measure(xp, fields, block), _EXAMPLES_TO_WEIGH
    )
    # Images that are still encoded count as nothing here, since their record is counted too.
    weighed = [
        f if flag else dataclasses.replace(f, dtype=np.dtype("V0"))
        for f, flag in zip(fields, decoded, strict=True)
    ]
    sizes = [
        size for extents in found for size in Axes(weighed, [Sizing()] * len(fields)).bytes(extents)
    ]
    return one.split.record_bytes + float(np.mean(sizes or [0]))
