"""Runs the steps before `Windows` once for each example, so that the index can still serve."""

import contextlib
import dataclasses
import functools
import io
from collections.abc import Iterator, Sequence

import numpy as np

from tfds_seqfeat.data import deferred
from tfds_seqfeat.data.block import Block
from tfds_seqfeat.pipeline.block_reader import BlockReader, progress
from tfds_seqfeat.pipeline.expansion.example_results import ExampleResults
from tfds_seqfeat.pipeline.planned_source import PlannedSource
from tfds_seqfeat.pipeline.trials import spread_over
from tfds_seqfeat.steps import calls, generators
from tfds_seqfeat.steps.functions import Map
from tfds_seqfeat.steps.step import Step
from tfds_seqfeat.storage.block_file import BlockWriter

# The numbers of whole examples are read in blocks that stand for about this many bytes of records.
_BLOCK_BYTES = 32 << 20


class _DrawsError(ValueError):
    """A function has drawn on an example that no trial had."""


def may_use_index(steps: Sequence[Step]) -> bool:
    """Says whether unbound steps make windows, with no function before that draws or decodes."""
    for step in steps:
        if step.expands:
            return True
        if isinstance(step, Map) and (step.decode or step.random):
            return False
    return False


def run_ahead(source: PlannedSource) -> PlannedSource:
    """Runs now, on every example, the stages that an index could not serve.

    An index fetches single elements, so the stages before the windows must go by positions alone.
    If the others decode, draw, or give two results for one example, their results cannot be kept.
    The source then loses its index, and gets a pool.
    """
    count = max((n for n, stage in enumerate(source.stages, 1) if not stage.positional), default=0)
    if not (source.index and count):
        return source
    ahead = dataclasses.replace(source, stages=source.stages[:count], needs_images=False)
    unfit = (stage.random or stage.decodes or stage.draws_unseeded for stage in ahead.stages)
    if not any(unfit) and _passes_trials(ahead):
        with contextlib.suppress(_DrawsError):
            results = ExampleResults(ahead.stages, functools.partial(_all_results, ahead))
            return dataclasses.replace(source, results=results, stages=source.stages[count:])
    return dataclasses.replace(source, index=None)


def _all_results(source: PlannedSource) -> Iterator[tuple[np.ndarray, Block]]:
    """Wherever a function calls a generator, it is tried again, since it may have seeded that."""
    reader, size = BlockReader(source), source.split.records_in(_BLOCK_BYTES)
    title = f"Running episode steps on {source.split.name}"
    with progress(title, source.size) as bar, generators.watch() as watch:
        for start in range(0, source.size, size):
            examples = np.arange(start, min(start + size, source.size))
            yield from _results(reader, examples)
            if watch.take_states() and not _repeats(reader, examples, watch):
                raise _DrawsError(
                    "A function before sf.Windows draws at random in this process, but did not in "
                    "the one that made the dataset. Call the reader again here."
                )
            bar.update(len(examples))


def _results(reader: BlockReader, examples: np.ndarray) -> Iterator[tuple[np.ndarray, Block]]:
    for places, block in reader.whole_examples(examples.tolist()):
        yield examples[places], deferred.read(block)


def _passes_trials(source: PlannedSource) -> bool:
    """Says whether the stages repeat themselves on examples from all over the data."""
    if not source.calls_function:
        return True
    reader = BlockReader(source)
    with generators.watch() as watch:
        return all(_repeats(reader, x, watch) for x in spread_over(source.size)[:, None])


def _repeats(reader: BlockReader, examples: np.ndarray, watch: generators.Watch) -> bool:
    """Runs the stages twice, and compares every byte, and the states of the generators."""

    def outcome() -> tuple[object, ...]:
        writer = BlockWriter(stream := io.BytesIO(), reader.source.schema)
        for _, block in _results(reader, examples):
            writer.add(block)
        return stream.getvalue(), watch.take_states(), generators.global_states()

    with calls.alone():
        return outcome() == outcome()
