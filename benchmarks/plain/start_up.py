"""What a new iterator costs."""

import functools

from benchmarks import timing
from benchmarks.plain import checks
from benchmarks.plain.comparisons import Comparison, Task
from benchmarks.results import Row


def first_batch(case):
    """Times only each new iterator's first batch. The `load` measure gives such a row as well."""
    ours, peer = case.ours, case.stock
    datasets = {side: side.endless for side in (ours, peer)}
    firsts = {}

    def run_round(side):
        _, firsts[side], seconds = timing.start(lambda: datasets[side])
        return seconds

    seconds = timing.interleave(datasets, case.rounds, run_round)
    checks.same_batch(case.workload, firsts[ours], firsts[peer])
    name = case.workload.name
    yield Row("first_batch", name, ours.label, seconds[ours], peer.label, seconds[peer])


def short_epoch(case):
    """Compares one whole epoch from a new iterator, with its start-up."""

    def task(label, side):
        epoch = functools.partial(timing.drain, side.read(1))
        return Task(label, lambda: timing.seconds_of(epoch), len(case.workload.images), side.way)

    checks.same_batches(case.workload, case.ours, case.stock)
    ours = task("`sf.load`, one short epoch", case.ours)
    yield Comparison(case.table, ours, task(case.stock.label, case.stock), case.floor)
