"""Learns the extents of a source's samples: from headers and once, wherever that is possible."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.batching.survey import Blocks, StreamSurvey, Survey
from tfds_seqfeat.data import deferred
from tfds_seqfeat.pipeline.inputs import Input
from tfds_seqfeat.pipeline.reader import Measure, Reader, Runner, progress
from tfds_seqfeat.steps import step
from tfds_seqfeat.storage.cache import cached

_SAMPLE_EXAMPLES, _SAMPLE_BYTES, _SAMPLE_FILES = 16384, 4 << 30, 64


def survey_of(one: Input, runner: Runner, measure: Measure, width: int, what: str) -> Survey:
    """Gives the survey of one source.

    Args:
        one: The source.
        runner: Runs the stages, if they call a user's function.
        measure: Gives a row of numbers for each sample.
        width: The numbers in a row.
        what: Determines `measure`, so that results can be kept.
    """
    nothing = np.zeros((0, width), np.int32)
    if not one.calls_function:
        return StoredSurvey(one, measure, nothing, what)
    return StreamSurvey(functools.partial(_stream, one, runner, measure, nothing))


def _stream(
    one: Input,
    runner: Runner,
    measure: Measure,
    nothing: np.ndarray,
    shard: tuple[int, int],
    limit: int | None,
) -> Iterator[np.ndarray]:
    yield nothing
    yield from runner.numbers(one, one.shard(*shard), measure, limit)


class StoredSurvey:
    """Reads headers only, and reads nothing twice.

    Where draws decide sizes, the sample has typical ones, and summaries bound those of any draw.
    """

    def __init__(self, one: Input, measure: Measure, nothing: np.ndarray, what: str) -> None:
        self._input, self._measure, self._nothing, self._what = one, measure, nothing, what
        self.sizes = one.sizes
        sample_bytes = one.split.record_bytes * one.split.size // max(one.size, 1) + 1
        self._sample_size = min(max(_SAMPLE_BYTES // sample_bytes, 256), _SAMPLE_EXAMPLES)
        self.small = one.size <= self._sample_size

    def sample(self) -> tuple[np.ndarray, bool]:
        return self._sample, self.small and self.sizes.repeat

    def summary(
        self, what: str, shard: tuple[int, int], reduce: Callable[[Blocks], np.ndarray]
    ) -> np.ndarray:
        wanted, windows = self._input.shard(*shard), self._input.windows
        if self.small and self.sizes.repeat and not (windows and windows.uncounted):
            return reduce([self._sample[wanted.start : wanted.stop]])
        key = f"{self._key} {what} {shard}"
        return cached(key, lambda: reduce(self._blocks([wanted], worst_case=True)))

    @functools.cached_property
    def _key(self) -> str:
        one = self._input
        fields = [(leaf.path, leaf.field.dims) for leaf in one.leaves]
        return repr((self._what, one.number, fields, one.fingerprint()))

    @functools.cached_property
    def _sample(self) -> np.ndarray:
        """TFDS shuffles as it writes, so the first examples of some files are a fair sample."""
        one = self._input
        ranges = [range(one.size)]
        if not self.small:
            files = one.split.file_ranges(range(one.split.size))
            if one.windows:
                files = [range(*one.windows.starts[[file.start, file.stop]]) for file in files]
            files = files[:: -(-len(files) // _SAMPLE_FILES)]
            ranges = [file[: self._sample_size // len(files)] for file in files]
        return cached(
            self._key, lambda: np.concatenate(list(self._blocks(ranges, self.sizes.repeat)))
        )

    def _blocks(self, ranges: Sequence[range], worst_case: bool) -> Iterator[np.ndarray]:
        yield self._nothing
        one = self._input
        reader = Reader(dataclasses.replace(one, index=None))
        run = step.run_worst_case if worst_case else step.run
        exhaustive = worst_case and not self.sizes.repeat
        with progress(f"Measuring {one.split.name}", sum(map(len, ranges))) as bar:
            for wanted in ranges:
                for samples in reader.unprepared(wanted, exhaustive):
                    yield self._measure(
                        numpy_ops, run(numpy_ops, one.stages, deferred.read(samples))
                    )
                    bar.update(len(samples.keys))
