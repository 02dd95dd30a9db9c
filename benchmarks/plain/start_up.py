"""What a new iterator costs."""

import functools

from benchmarks import timing
from benchmarks.plain import checks
from benchmarks.plain.comparisons import Comparison, Task
from benchmarks.results import Row


def first_batch(case):
    """Times each new iterator's first batch, and then checks the rest of its epoch.

    There is no peer, because on many leaves stock TFDS also starts too slowly to run in each round.
    The `load` measure compares first batches on the other workloads.
    """
    workload, dataset = case.workload, case.ours.read(1)
    timings = []
    for _ in range(case.rounds):
        rest, first, seconds = timing.start(lambda: dataset)
        timings.append(seconds)
        leaves = (batch[field] for batch in [first, *rest] for field in workload.fields)
        images = (image for leaf in leaves for example in leaf.unpad() for image in example)
        checks.same_images(images, workload.images * workload.leaves)
    yield Row("first_batch", workload.name, case.ours.label, timings)


def short_epoch(case):
    """Compares one whole epoch from a new iterator, with its start-up."""

    def task(label, side):
        epoch = functools.partial(timing.drain, side.read(1))
        return Task(label, lambda: timing.seconds_of(epoch), len(case.workload.images), side.way)

    checks.same_batches(case.workload, case.ours, case.stock)
    ours = task("`sf.load`, one short epoch", case.ours)
    yield Comparison(case.table, ours, task(case.stock.label, case.stock), case.floor)
