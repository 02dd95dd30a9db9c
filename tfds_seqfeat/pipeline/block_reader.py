"""Reads and prepares the samples of one source in NumPy, for surveys and for the NumPy engine."""

import functools
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import tqdm

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.codecs.images import Images
from tfds_seqfeat.data import deferred, draws
from tfds_seqfeat.data.block import Block
from tfds_seqfeat.data.column import Column
from tfds_seqfeat.data.spec import Schema
from tfds_seqfeat.features.leaves import Leaf
from tfds_seqfeat.pipeline.planned_source import PlannedSource
from tfds_seqfeat.steps import step
from tfds_seqfeat.steps.step import Stage
from tfds_seqfeat.storage import references
from tfds_seqfeat.storage.index import Index
from tfds_seqfeat.storage.parser import Parser
from tfds_seqfeat.storage.records import Records

# This many samples are gathered, or fetched through an index, at a time.
SAMPLES_AT_ONCE = 64
_PARSED_BYTES = 4 << 20


class BlockReader:
    """Gives a source's samples as blocks. Threads may share it, but a fork needs its own.

    `stored` reads examples, and `prepared` runs the stages on samples. Where an example gives many
    samples, `whole_examples` and the expansion's `select` come between the two.

    Through an index, values are deferred: they are read only once stages that go by positions have
    picked among them. If a function may leave images out, even those that were picked stay
    references until it has run.
    """

    def __init__(self, source: PlannedSource, records: Records | None = None) -> None:
        self.source, self.records = source, records or Records(source.split)
        self._leaves = source.leaves[:-1] if source.with_ids else source.leaves
        self._parser = Parser(self._leaves)
        self._index = source.index and Index(source.split, source.index, self._leaves)
        is_deferred = source.index or source.results
        self._at_once = SAMPLES_AT_ONCE if is_deferred else source.split.records_in(_PARSED_BYTES)
        delays_images = source.results or source.stages_on_references or not source.needs_images
        self._uses_references = bool(source.index and delays_images)

    def stored(
        self, examples: Sequence[int], seed: int = 0, epochs: Sequence[int] = (0,)
    ) -> Iterator[Block]:
        """Yields examples a few megabytes at a time or, through an index, with values deferred.

        `epochs` has an entry for each example, or one for all.
        """
        keys = self._keys(numpy_ops.int64(examples), seed, epochs)
        for start in range(0, len(examples), self._at_once):
            some = slice(start, start + self._at_once)
            yield Block(tuple(self._columns(examples[some])), keys[some])

    def prepared(self, samples: Block) -> Iterator[tuple[np.ndarray, Block]]:
        """Runs the stages that see samples, and reads what is left of their values.

        It yields blocks, each with the rows of `samples` that it came from.
        """
        source = self.source
        if not self._uses_references:
            for rows, block in run_stages(source.stages, samples):
                yield rows, deferred.read(block)
            return
        first = source.stages_on_references
        for rows, block in run_stages(first, samples):
            block, rest = deferred.read(block), source.stages[len(first) :]
            if source.needs_images or any(stage.decodes for stage in rest):
                block = self.with_images(source.schema_after(first), block)
            yield from ((rows[kept], result) for kept, result in run_stages(rest, block))

    def whole_examples(
        self, examples: Sequence[int], seed: int = 0, epochs: Sequence[int] = (0,)
    ) -> Iterator[tuple[np.ndarray, Block]]:
        """Runs the stages before the windows. Yields blocks, with their places in `examples`."""
        source, done = self.source, 0
        run = functools.partial(
            run_stages, source.expansion.before if source.expansion else source.stages
        )
        for stored in self.stored(examples, seed, epochs):
            for rows, block in self._naming_failure(run, stored, examples[done:]):
                yield done + rows, block
            done += len(stored.keys)

    def tried[T](self, run: Callable[[Block], Iterable[T]], block: Block) -> Iterable[T]:
        """Gives `run(block)` in a trial. An error on a whole example gets a note that names it.

        The block's keys must be those of seed 0 and epoch 0.
        """
        return self._naming_failure(run, block) if self.source.awaits_expansion else run(block)

    def with_images(self, schema: Schema, block: Block) -> Block:
        """Reads the images to which a block only refers."""
        return (
            references.with_images(self.read_places, schema, block)
            if self._uses_references
            else block
        )

    def read_places(self, places: np.ndarray) -> list[bytes]:
        assert self._index
        return self._index.read_places(places)

    def samples(self, numbers: np.ndarray, seed: int, epoch: int) -> Block:
        """Gives up to `SAMPLES_AT_ONCE` samples through the index, before their stages."""
        expansion, (examples, nths) = self.source.expansion, self.source.locate(numbers)
        if not expansion:
            return next(self.stored(examples.tolist(), seed, [epoch]))
        distinct, rows = np.unique(examples, return_inverse=True)
        ((_, block),) = self.whole_examples(distinct.tolist(), seed, [epoch])
        return expansion.stage.select(numpy_ops, block, *numpy_ops.int32([rows, nths]))

    def unprepared(self, wanted: range, exhaustive: bool = False) -> Iterator[Block]:
        """Yields the samples with these numbers, drawn as for seed 0 and epoch 0.

        If `exhaustive`, their examples' samples together hold all that any draw could pick.
        """
        examples, expansion = self.source.examples_of(wanted), self.source.expansion
        for start in range(0, len(examples), 1024):
            some: Sequence[int] = examples[start : start + 1024]
            if self.source.results:
                kept = self.source.results.examples
                some = kept[slice(*kept.searchsorted([some[0], some[-1] + 1]))].tolist()
            if not expansion:
                yield from self.stored(some)
                continue
            stage = expansion.stage.exhaustive() if exhaustive else expansion.stage
            for places, block in (
                self._worst_case(some) if exhaustive else self.whole_examples(some)
            ):
                rows, nths = stage.every_sample(numpy_ops, block)
                samples = expansion.numbers(numpy_ops, numpy_ops.int64(some)[places[rows]], nths)
                inside = np.flatnonzero((samples >= wanted.start) & (samples < wanted.stop))
                for at in range(0, len(inside), SAMPLES_AT_ONCE):
                    chosen = inside[at : at + SAMPLES_AT_ONCE]
                    yield stage.select(numpy_ops, block, rows[chosen], nths[chosen])

    def blocks(self, wanted: range) -> Iterator[Block]:
        """Yields the samples that `unprepared` does, after all stages."""
        for samples in self.unprepared(wanted):
            yield from (block for _, block in self.tried(self.prepared, samples))

    def _keys(
        self, examples: np.ndarray, seed: int = 0, epochs: Sequence[int] = (0,)
    ) -> np.ndarray:
        first_keys = draws.first_key(numpy_ops, seed, epochs, self.source.number)
        return first_keys + self.source.split.numbers_in_dataset(examples)

    def _naming_failure[T](
        self,
        run: Callable[[Block], Iterable[T]],
        block: Block,
        examples: Sequence[int] | None = None,
    ) -> Iterator[T]:
        """Yields `run` of whole examples, and notes on an error which of them it came from.

        Their numbers are `examples`, or else follow from their keys for seed 0 and epoch 0.
        """
        try:
            yield from run(block)
        except Exception as error:
            if (row := _failing_row(run, block, type(error))) is not None:
                example = self._example_with(block.keys[row]) if examples is None else examples[row]
                error.add_note(
                    f"{self.source.split.name}: this came from episode {example} of the split, "
                    f"counted from 0. Its tfds_id is {self.records.ids([example])[0].decode()}."
                )
            raise

    def _example_with(self, key: int) -> int:
        return self._keys(np.arange(self.source.split.size)).tolist().index(key)

    def _columns(self, examples: Sequence[int]) -> list[Column]:
        if self.source.results:
            return self.source.results.columns(examples)
        if self._index and self._uses_references:
            places = self._index.columns(examples, places=True)
            columns = list(map(_as_references, self._leaves, places))
        elif self._index:
            columns = self._index.columns(examples)
        else:
            columns = self._parser.parse(self.records.read(examples))
        if self.source.with_ids:
            columns.append(Column(np.array(self.records.ids(examples), object), ()))
        return columns

    def _worst_case(self, examples: Sequence[int]) -> Iterator[tuple[np.ndarray, Block]]:
        """As `whole_examples`, but the examples keep all that any draw could pick."""
        assert self.source.expansion
        done = 0
        for stored in self.stored(examples):
            places = done + np.arange(len(stored.keys))
            yield places, step.run_worst_case(numpy_ops, self.source.expansion.before, stored)
            done += len(stored.keys)


def _failing_row(
    run: Callable[[Block], Iterable[object]], block: Block, kind: type[Exception]
) -> int | None:
    """Finds the sample of a block that has failed, by running each alone."""
    if len(block.keys) == 1:
        return 0
    for row in range(len(block.keys)):
        try:
            list(run(block.take(numpy_ops, numpy_ops.int32([row]))))
        except Exception as error:
            if type(error) is kind:
                return row
    return None


def _as_references(leaf: Leaf, places: Column) -> Column:
    if not isinstance(content := leaf.field.content, Images):
        return places
    refer = functools.partial(references.references_to, content.spec)
    return Column(places.values.then(refer), places.splits)


def progress(title: str, total: int) -> tqdm.tqdm:
    """Gives the bar for a pass over the data, which shows only if that takes a while."""
    return tqdm.tqdm(total=total, desc=title, unit=" examples", delay=1, file=sys.stderr)


def run_stages(stages: tuple[Stage, ...], block: Block) -> Iterator[tuple[np.ndarray, Block]]:
    """Yields blocks after the stages, each with the rows of `block` that its samples were.

    Deferred values are read only when a stage needs them.
    """
    rows = numpy_ops.arange(len(block.keys))
    for done, stage in enumerate(stages, 1):
        if stage.calls_function:
            for rows, some in stage.apply_to_each(deferred.read(block)):
                yield from ((rows[kept], after) for kept, after in run_stages(stages[done:], some))
            return
        block = step.run(numpy_ops, [stage], block if stage.positional else deferred.read(block))
    yield rows, block
