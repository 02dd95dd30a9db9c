"""Reads and prepares the samples of one source in NumPy, for surveys and for the NumPy engine."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol, TypeVar

import numpy as np

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.arrays.backend import Array, Backend
from tfds_seqfeat.data import draws
from tfds_seqfeat.data.block import Block
from tfds_seqfeat.data.spec import Schema
from tfds_seqfeat.pipeline.pipeline import Input
from tfds_seqfeat.steps import step
from tfds_seqfeat.steps.results import TRIAL_EXAMPLES
from tfds_seqfeat.storage.parser import Parser
from tfds_seqfeat.storage.records import Records

T = TypeVar("T")
# Gives rows of numbers for a block of prepared samples.
Measure = Callable[[Backend, Block], Array]


class Runner(Protocol):
    """Runs stages while a pipeline is compiled. A user's function needs its own reader's runner."""

    def trial(
        self, inputs: Sequence[Input], schema: Schema, call: Callable[[Backend, Block], T]
    ) -> list[T]:
        """Runs `call` on blocks of one sample that have passed all stages, and have `schema`."""

    def numbers(
        self, one: Input, wanted: range, measure: Measure, limit: int | None
    ) -> Iterator[np.ndarray]:
        """Measures the samples of these examples, until `limit` rows of numbers have come."""


class Reader:
    """Threads may share it, but a forked process needs one of its own."""

    def __init__(self, one: Input, records: Records | None = None) -> None:
        self.input, self.records = one, records or Records(one.split)
        self._parser = Parser(one.leaves, one.with_ids)

    def stored(
        self, examples: Sequence[int], seed: int = 0, epochs: Sequence[int] = (0,)
    ) -> Iterator[Block]:
        """Parses examples a megabyte or so at a time. `epochs` has one for each, or one for all."""
        keys = draws.first_key(numpy_ops, seed, epochs, self.input.number) + numpy_ops.int64(
            examples
        )
        size = self.input.split.block
        for start in range(0, len(examples), size):
            some = examples[start : start + size]
            ids = self.records.ids(some) if self.input.with_ids else None
            yield Block(
                tuple(self._parser.parse(self.records.read(some), ids)), keys[start : start + size]
            )

    def prepared(self, stored: Block) -> Iterator[tuple[np.ndarray, Block]]:
        """Runs the stages. Yields blocks, each with the rows of `stored` that its samples were."""
        leading = self.input.leading
        block, rest = step.run(numpy_ops, leading, stored), self.input.stages[len(leading) :]
        rows = numpy_ops.arange(len(block.keys))
        if not rest:
            yield rows, block
            return
        for row in rows[:, None]:
            sample = block.take(numpy_ops, row) if len(rows) > 1 else block
            for stage in rest:
                sample = step.run(numpy_ops, [stage], sample) if len(sample.keys) else sample
            if len(sample.keys):
                yield row, sample

    def blocks(self, wanted: range) -> Iterator[Block]:
        """Yields the prepared samples of a run of examples, drawn as for seed 0 and epoch 0."""
        size = self.input.split.block
        for start in range(0, len(wanted), size):
            for stored in self.stored(wanted[start : start + size]):
                yield from (block for _, block in self.prepared(stored))


class NumpyRunner:
    def trial(
        self, inputs: Sequence[Input], schema: Schema, call: Callable[[Backend, Block], T]
    ) -> list[T]:
        results = []
        for one in inputs:
            samples = (
                block.take(numpy_ops, row)
                for block in Reader(one).blocks(range(one.split.size))
                for row in numpy_ops.arange(len(block.keys))[:, None]
            )
            results += [call(numpy_ops, x) for x in itertools.islice(samples, TRIAL_EXAMPLES)]
        return results

    def numbers(
        self, one: Input, wanted: range, measure: Measure, limit: int | None
    ) -> Iterator[np.ndarray]:
        count = 0
        for block in Reader(one).blocks(wanted):
            found = measure(numpy_ops, block)
            yield found
            count += len(found)
            if limit is not None and count >= limit:
                return
