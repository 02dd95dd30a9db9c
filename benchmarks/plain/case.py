"""One workload in one run, with the datasets and sides that its measures share."""

import dataclasses
import functools
import math
import pathlib

import tfds_seqfeat as sf
from benchmarks import stores
from benchmarks.plain import comparisons, floor, peers_tf
from benchmarks.plain.comparisons import Stream
from benchmarks.workloads import Workload, Workloads

STOCK = "stock tf.data"


@dataclasses.dataclass
class Case:
    """`root` is the folder of built data. Each side is made when it is first needed."""

    workload: Workload
    root: pathlib.Path
    rounds: int
    seconds: float

    @property
    def table(self):
        """The table of this workload's reading speeds."""
        return "reading" if self.workload.name in Workloads.MAIN else "untuned"

    def builder(self, side, file_format="tfrecord"):
        return stores.prepared(self.root, self.workload, side, file_format)

    def stream(self, label, read, way="", batch_size=None):
        """Returns a side whose batches hold a fixed number of examples, usually the workload's."""
        batches = math.ceil(len(self.workload.examples) / (batch_size or self.workload.batch_size))
        return Stream(label, read, len(self.workload.images) / batches, way)

    def fastest(self, label, ways, batch_size=None):
        """Returns the fastest of a peer's ways, which are functions of the epochs by name."""
        streams = [
            self.stream(label, read, way if len(ways) > 1 else "", batch_size)
            for way, read in ways.items()
        ]
        return comparisons.fastest(streams, self.seconds)

    def reader(self, builder, load=sf.load, **options):
        """Returns one of our readers as a function of the number of epochs."""
        options = {"split": "train", "batch_size": self.workload.batch_size, **options}
        return functools.cache(lambda epochs: load(builder, epochs=epochs, **options))

    @functools.cached_property
    def ours(self):
        return self.stream("`sf.load`", self.reader(self.builder("ours")))

    @functools.cached_property
    def stock_examples(self):
        """Each way to get decoded examples from stock TFDS, by name."""
        return peers_tf.examples(self.builder("stock"), self.workload)

    @functools.cached_property
    def stock(self):
        size = self.workload.batch_size
        ways = {
            way: peers_tf.epochs_of(examples.padded_batch(size))
            for way, examples in self.stock_examples.items()
        }
        return self.fastest(STOCK, ways)

    @property
    def fastest_stock_examples(self):
        return self.stock_examples[self.stock.way or next(iter(self.stock_examples))]

    @functools.cached_property
    def floor(self):
        """The floor of plain padded batches."""
        return floor.images_a_second(self.workload, self.ours.read(1))
