"""Learns the extents of a source's samples: from headers and once, wherever that is possible."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.batching.survey import Blocks, StreamSurvey, Survey
from tfds_seqfeat.data import deferred
from tfds_seqfeat.pipeline.block_reader import BlockReader, progress
from tfds_seqfeat.pipeline.planned_source import PlannedSource
from tfds_seqfeat.pipeline.trials import FunctionRunner, Measure
from tfds_seqfeat.steps import step
from tfds_seqfeat.storage.cache import cached

_SAMPLE_EXAMPLES, _SAMPLE_BYTES, _SAMPLE_FILES = 16384, 4 << 30, 64


def survey_of(
    source: PlannedSource, runner: FunctionRunner, measure: Measure, width: int, what: str
) -> Survey:
    """Gives the survey of one source.

    Args:
        source: The source.
        runner: Runs the stages, if they call a user's function.
        measure: Gives a row of numbers for each sample.
        width: The numbers in a row.
        what: Describes `measure`, as the key under which results are cached.
    """
    no_rows = np.zeros((0, width), np.int32)
    if not source.calls_function:
        return StoredSurvey(source, measure, no_rows, what)
    return StreamSurvey(functools.partial(_stream, source, runner, measure, no_rows))


def _stream(
    source: PlannedSource,
    runner: FunctionRunner,
    measure: Measure,
    no_rows: np.ndarray,
    shard: tuple[int, int],
    limit: int | None,
) -> Iterator[np.ndarray]:
    yield no_rows
    yield from runner.numbers(source, source.shard(*shard), measure, limit)


class StoredSurvey:
    """Measures a source that calls no function. It decodes no image, and caches what it finds.

    Where draws decide sizes, `sample` has typical ones, and `summary` sees the largest possible.
    """

    def __init__(
        self, source: PlannedSource, measure: Measure, no_rows: np.ndarray, what: str
    ) -> None:
        self._source, self._measure, self._no_rows, self._what = source, measure, no_rows, what
        self.sizes = source.sizes
        sample_bytes = source.split.record_bytes * source.split.size // max(source.size, 1) + 1
        self._sample_size = min(max(_SAMPLE_BYTES // sample_bytes, 256), _SAMPLE_EXAMPLES)
        self.small = source.size <= self._sample_size

    def sample(self) -> tuple[np.ndarray, bool]:
        return self._sample, self.small and self.sizes.repeat

    def summary(
        self, what: str, shard: tuple[int, int], reduce: Callable[[Blocks], np.ndarray]
    ) -> np.ndarray:
        wanted, expansion = self._source.shard(*shard), self._source.expansion
        if self.small and self.sizes.repeat and not (expansion and expansion.uncounted):
            return reduce([self._sample[wanted.start : wanted.stop]])
        key = f"{self._key} {what} {shard}"
        return cached(key, lambda: reduce(self._blocks([wanted], worst_case=True)))

    @functools.cached_property
    def _key(self) -> str:
        source = self._source
        fields = [(leaf.path, leaf.field.dims) for leaf in source.leaves]
        return repr((self._what, source.number, fields, source.fingerprint()))

    @functools.cached_property
    def _sample(self) -> np.ndarray:
        """TFDS shuffles as it writes, so the first examples of some files are a fair sample."""
        source = self._source
        ranges = [range(source.size)]
        if not self.small:
            files = source.split.file_ranges(range(source.split.size))
            if source.expansion:
                files = [range(*source.expansion.starts[[file.start, file.stop]]) for file in files]
            files = files[:: -(-len(files) // _SAMPLE_FILES)]
            ranges = [file[: self._sample_size // len(files)] for file in files]
        return cached(
            self._key, lambda: np.concatenate(list(self._blocks(ranges, self.sizes.repeat)))
        )

    def _blocks(self, ranges: Sequence[range], worst_case: bool) -> Iterator[np.ndarray]:
        yield self._no_rows
        source = self._source
        reader = BlockReader(dataclasses.replace(source, index=None))
        run = step.run_worst_case if worst_case else step.run
        exhaustive = worst_case and not self.sizes.repeat
        with progress(f"Measuring {source.split.name}", sum(map(len, ranges))) as bar:
            for wanted in ranges:
                for samples in reader.unprepared(wanted, exhaustive):
                    yield self._measure(
                        numpy_ops, run(numpy_ops, source.stages, deferred.read(samples))
                    )
                    bar.update(len(samples.keys))
