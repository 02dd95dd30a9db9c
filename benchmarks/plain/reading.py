"""Reading in order into tf.data, against the stock connectors."""

import tensorflow_datasets as tfds

from benchmarks.plain import checks, peers_tf
from benchmarks.plain.case import STOCK
from benchmarks.plain.comparisons import Comparison


def load(case):
    """Compares `sf.load` on our format, which shows the format and the pipeline together."""
    checks.same_batches(case.workload, case.ours, case.stock)
    yield Comparison(case.table, case.ours, case.stock, case.floor, start_up=True)


def stock_png(case):
    """Compares `sf.load` on the peer's own files, which shows the pipeline alone."""
    ours = case.stream("`sf.load` on stock PNG data", case.reader(case.builder("stock")))
    checks.same_batches(case.workload, ours, case.stock)
    yield Comparison(case.table, ours, case.stock)


def tfds_load(case):
    """Compares our connectors under TFDS's own batching."""
    yield _through_tfds(case, "`tfds.load`", "ours", case.workload.batch_size, case.stock)


def tfds_padded(case):
    """Compares connectors that were declared with `padded=True`."""
    label = "`tfds.load`, `padded=True`"
    yield _through_tfds(case, label, "padded", case.workload.batch_size, case.stock)


def tfds_unbatched(case):
    """Compares single examples."""
    ways = {way: peers_tf.epochs_of(examples) for way, examples in case.stock_examples.items()}
    peer = case.fastest(STOCK, ways, batch_size=1)
    yield _through_tfds(case, "`tfds.load`, unbatched", "ours", None, peer)


def _through_tfds(case, label, side, batch_size, peer):
    config = tfds.ReadConfig(try_autocache=False, interleave_cycle_length=1)
    dataset = case.builder(side).as_dataset("train", batch_size=batch_size, read_config=config)
    ours = case.stream(label, dataset.repeat, batch_size=batch_size or 1)
    checks.same_batches(case.workload, ours, peer)
    return Comparison(case.table, ours, peer, case.floor if batch_size else None)
