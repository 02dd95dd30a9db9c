"""The one loop that writes records: threads, progress, the size estimate and bad examples."""

import contextlib
import dataclasses
import itertools
import pathlib
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import tensorflow_datasets as tfds
import tqdm

from tfds_seqfeat import limits
from tfds_seqfeat.tools.writing.disk import SIZE_FLAGS
from tfds_seqfeat.tools.writing.parallel import in_parallel
from tfds_seqfeat.tools.writing.shards import write_split

# A split's size is estimated from its first examples: this many, or fewer that have these bytes.
_FIRST_EXAMPLES, _FIRST_BYTES = 64, 64 << 20

# The byte strings that a job made, or why it failed.
type Outcome = Sequence[bytes] | ValueError


class Job(NamedTuple):
    """A piece of an example that any thread can encode. `weight` is about the bytes it takes."""

    run: Callable[[], Iterable[bytes]]
    weight: int


class Result(NamedTuple):
    """An example's record, unless it is left out, and what was wrong with it."""

    record: bytes | None
    faults: Sequence[str] = ()


class Work(NamedTuple):
    """What it takes to make one record. A `ValueError` from `jobs` or `finish` makes it bad.

    Attributes:
        title: What messages call the example.
        jobs: Its jobs. They are all taken before the next example is asked for.
        finish: Makes the record from the jobs' outcomes.
    """

    title: str
    jobs: Iterable[Job]
    finish: Callable[[Sequence[Outcome]], Result]


@dataclasses.dataclass(frozen=True)
class Split:
    """The examples of a split, with their number and their bytes where those are known."""

    examples: Iterable[Work]
    count: int | None
    expected_bytes: int | None = None


class Writer:
    """Writes splits, once.

    After a bad example it writes no more, unless `skip_bad` is set. With `finds_all_bad` it still
    goes through the rest, so that one build names them all.

    Attributes:
        bad: What was wrong with the examples so far.
    """

    def __init__(
        self,
        splits: Mapping[str, Split],
        *,
        workers: int,
        progress: bool,
        skip_bad: bool,
        finds_all_bad: bool = False,
    ) -> None:
        self._splits, self._progress = splits, progress
        self._skip_bad, self._finds_all_bad = skip_bad, finds_all_bad
        self._results = {name: _results(split.examples, workers) for name, split in splits.items()}
        self._first: dict[str, list[Result]] = {}
        self.bad: list[str] = []

    def expected_bytes(self, split: str) -> int:
        """Gives 0 for a stream of unknown length, which may depend on the splits before it."""
        count, known = self._splits[split].count, self._splits[split].expected_bytes
        if known is not None or count is None:
            return known or 0
        return round(self.example_bytes(split) * count)

    def example_bytes(self, split: str) -> float:
        """Gives the mean size of the first records, which are kept to be written."""
        if split not in self._first:
            first, size = self._first.setdefault(split, []), 0
            for result in itertools.islice(self._results[split], _FIRST_EXAMPLES):
                first.append(result)
                if result.faults and not self._finds_all_bad:
                    self._stop_unless_skipped(result.faults)
                size += len(result.record or b"")
                if size >= _FIRST_BYTES:
                    break
        sizes = [len(result.record) for result in self._first[split] if result.record]
        return sum(sizes) / max(len(sizes), 1)

    def write(
        self,
        draft: pathlib.Path,
        dataset: str,
        file_format: tfds.core.FileFormat,
        file_lengths: Mapping[str, Sequence[int]] | None = None,
    ) -> list[tfds.core.SplitInfo]:
        """Without `file_lengths`, each file ends when it is large enough."""
        with contextlib.closing(self):
            written = [
                write_split(
                    draft,
                    dataset,
                    split,
                    file_format,
                    self._records(split),
                    file_lengths[split] if file_lengths else None,
                )
                for split in self._splits
            ]
        check_bad(self.bad, self._skip_bad, all(split.num_examples for split in written))
        return written

    def close(self) -> None:
        for results in self._results.values():
            results.close()

    def _records(self, split: str) -> Iterator[bytes]:
        for record, faults in tqdm.tqdm(
            itertools.chain(self._first.pop(split, ()), self._results[split]),
            f"Writing {split}",
            self._splits[split].count,
            unit=" examples",
            disable=None if self._progress else True,
        ):
            self.bad += faults
            if faults and not self._finds_all_bad:
                self._stop_unless_skipped(faults)
            if record is not None and (self._skip_bad or not self.bad):
                yield record

    def _stop_unless_skipped(self, faults: Sequence[str]) -> None:
        if not self._skip_bad:
            raise ValueError(
                f"Nothing was written. {faults[0]}\nTo leave bad examples out, give --skip-bad "
                f"(skip_bad=True)."
            )


def check_bad(bad: Sequence[str], skip_bad: bool, each_split_has_some: bool) -> None:
    if bad and not skip_bad:
        raise bad_files_error(bad, "Fix them, or skip them with --skip-bad (skip_bad=True).")
    if bad and not each_split_has_some:
        raise bad_files_error(bad, "A split needs a good one.")


def warn_of_skipped(bad: Sequence[str]) -> None:
    """The warning points at the line that called the caller."""
    if bad:
        warnings.warn(f"Left out {len(bad):,} bad examples. The first: {bad[0]}", stacklevel=3)


def bad_files_error(bad: Sequence[str], remedy: str) -> ValueError:
    summary = f"{len(bad)} bad files, so nothing was built. {remedy}"
    return ValueError("\n  ".join([summary, *sorted(bad)]))


def run_job(job: Job) -> Outcome:
    made, size = [], 0
    try:
        for data in job.run():
            made.append(data)
            size += len(data)
            if size > limits.MAX_RECORD_BYTES:
                break  # No record can hold it, which the caller finds by the size.
    except ValueError as error:
        return error
    return made


class _Making:
    """An example whose jobs are under way."""

    def __init__(self, work: Work) -> None:
        self._work, self._size = work, 0
        self._outcomes: list[Outcome] = []
        self._error: ValueError | None = None

    def jobs(self) -> Iterator[Job | None]:
        """Ends with None, and early if the example has turned out too large."""
        try:
            yield from itertools.takewhile(lambda _: self._error is None, self._work.jobs)
        except ValueError as error:
            self._error = error
        yield None

    def add(self, outcome: Outcome) -> None:
        self._outcomes.append(outcome)
        self._size += 0 if isinstance(outcome, ValueError) else sum(map(len, outcome))
        if self._size > limits.MAX_RECORD_BYTES:
            self._outcomes.clear()
            self._error = ValueError(
                f"it takes over the limit of {limits.MAX_RECORD_BYTES:,} bytes for one example. "
                f"Store less with {SIZE_FLAGS}, or cut it into shorter clips."
            )

    def result(self) -> Result:
        try:
            if self._error:
                raise self._error
            return self._work.finish(self._outcomes)
        except ValueError as error:
            return Result(None, [f"{self._work.title}: {error}"])


def _results(examples: Iterable[Work], workers: int) -> Generator[Result]:
    """The jobs of one example, and those of the next few, run side by side."""
    jobs = ((making, job) for making in map(_Making, examples) for job in making.jobs())
    for making, outcome in in_parallel(
        lambda pair: (pair[0], pair[1] and run_job(pair[1])),
        jobs,
        lambda pair: pair[1].weight if pair[1] else 0,
        workers,
    ):
        if outcome is None:
            yield making.result()
        else:
            making.add(outcome)
