"""`sf.padded_batch` and `sf.rebatch` on cached examples, against tf.data's own kernels."""

import tfds_seqfeat as sf
from benchmarks import timing
from benchmarks.plain import checks
from benchmarks.plain.comparisons import Comparison, Stream

CACHED_BATCHES = 16


def padded_batch(case):
    """Compares batching single examples."""
    size = case.workload.batch_size
    examples, images = _cached_examples(case)
    ours = Stream("`sf.padded_batch`", _over(examples, lambda x: sf.padded_batch(x, size)), images)
    peer = Stream("`padded_batch`", _over(examples, lambda x: x.padded_batch(size)), images)
    checks.same_batches(case.workload, ours, peer)
    yield Comparison("batching", ours, peer)


def rebatch(case):
    """Compares joining four batches into one, which is our worse direction."""
    yield _rebatched(case, "`sf.rebatch`, four into one", case.workload.batch_size // 4)


def rebatch_split(case):
    """Compares splitting each batch into four."""
    yield _rebatched(case, "`sf.rebatch`, one into four", case.workload.batch_size * 4)


def _rebatched(case, label, size_before):
    size = case.workload.batch_size
    examples, images = _cached_examples(case)
    batches = _cached(sf.padded_batch(examples, size_before))
    ours = Stream(label, _over(batches, lambda x: sf.rebatch(x, size)), images)
    stock = _over(batches, lambda x: x.unbatch().padded_batch(size))
    peer = Stream("`unbatch().padded_batch()`", stock, images)
    # We trim the padding that the peer keeps, so each side is checked against its own reference.
    for side, source in [(ours, examples), (peer, examples.padded_batch(size_before).unbatch())]:
        reference = Stream("reference", _over(source, lambda x: x.padded_batch(size)), images)
        checks.same_batches(case.workload, side, reference)
    return Comparison("batching", ours, peer)


def _cached_examples(case):
    """Returns some decoded examples in memory, and the real images in a batch of them."""
    decoded = next(iter(case.stock_examples.values()))
    examples = _cached(decoded.take(CACHED_BATCHES * case.workload.batch_size))
    return examples, sum(len(example["x"]) for example in examples) / CACHED_BATCHES


def _cached(dataset):
    dataset = dataset.cache()
    timing.drain(dataset)
    return dataset


def _over(dataset, stage):
    return lambda epochs: stage(dataset.repeat(epochs))
