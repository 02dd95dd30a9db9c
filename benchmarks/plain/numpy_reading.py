"""Reading into NumPy, against TFDS's data source and Hugging Face datasets."""

import functools
import itertools

import tfds_seqfeat as sf
from benchmarks.machine import CORES
from benchmarks.plain import checks
from benchmarks.plain.comparisons import Comparison


def load_numpy(case):
    """Compares `sf.load_numpy` with the fastest of the NumPy peers."""
    from benchmarks.plain import peers_numpy

    workload = case.workload
    read = case.reader(case.builder("ours", "array_record"), sf.load_numpy, workers=CORES)
    ours = case.stream("`load_numpy`", read)
    stock = case.builder("stock", "array_record")
    ways = peers_numpy.batches(stock, workload, case.root / f"{workload.name}-hf")
    peer = case.fastest("the fastest NumPy peer", ways)
    checks.same_batches(workload, ours, peer)
    yield Comparison(case.table, ours, peer, case.floor, start_up=True)


def data_source(case):
    """Compares single examples from TFDS's `as_data_source`, on one thread."""
    ours, peer = (
        case.stream(label, functools.partial(_Cycle, case, side), batch_size=1)
        for label, side in [("`as_data_source`", "ours"), ("the stock connectors", "stock")]
    )
    checks.same_batches(case.workload, ours, peer)
    yield Comparison(case.table, ours, peer)


class _Cycle:
    """The examples of a data source in order, for a number of epochs or without end."""

    def __init__(self, case, side, epochs):
        self.source = case.builder(side, "array_record").as_data_source(split="train")
        self.count = epochs and epochs * len(self.source)

    def __iter__(self):
        indices = itertools.cycle(range(len(self.source)))
        return map(self.source.__getitem__, itertools.islice(indices, self.count))
