"""Building from arrays, and the size of the result."""

import dataclasses
import pathlib
import tempfile

import tfds_seqfeat as sf
from benchmarks import stores, timing, writing
from benchmarks.plain import checks
from benchmarks.plain.comparisons import Comparison, Task
from benchmarks.results import Row


def build_arrays(case):
    """Compares `download_and_prepare` on as many examples as take stock TFDS about a round."""
    whole = case.workload

    def first(count):
        return dataclasses.replace(whole, examples=whole.examples[: max(int(count), 1)])

    probe = first(len(whole.examples) / 50)
    part = first(len(probe.examples) * case.seconds / _build(probe, "stock")[0])
    checks.same_batch(part, _build(part, "ours")[1], _build(part, "stock")[1])
    ours = Task("`download_and_prepare`", lambda: _build(part, "ours")[0], len(part.images))
    peer = Task("the stock connectors", lambda: _build(part, "stock")[0], len(part.images))
    yield Comparison("building", ours, peer)


def _build(workload, side):
    """Returns the seconds that a build takes, and the first batch of what it wrote."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = pathlib.Path(scratch)
        seconds = timing.seconds_of(lambda: stores.build(folder, workload, side, workload.examples))
        directory = writing.dataset_directory(folder)
        batches = sf.load_numpy(directory, split="train", batch_size=workload.batch_size)
        return seconds, next(iter(batches))


def disk(case):
    """Gives the size of our dataset and of the stock one."""
    ours, stock = ([case.builder(side).info.dataset_size / 1e6] for side in ("ours", "stock"))
    yield Row("disk", case.workload.name, "our connectors", ours, "stock PNG", stock)
