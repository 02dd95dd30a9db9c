"""`sf.padded_batch` and `sf.rebatch` on cached examples, against tf.data's own kernels."""

import tfds_seqfeat as sf
from benchmarks import timing
from benchmarks.plain import checks
from benchmarks.plain.comparisons import Comparison, Stream

CACHED_BATCHES = 16


def padded_batch(case):
    """Compares batching single examples."""
    size = case.workload.batch_size
    examples = _cached(_some_examples(case))
    ours = _stream(case, "`sf.padded_batch`", examples, lambda x: sf.padded_batch(x, size))
    peer = _stream(case, "`padded_batch`", examples, lambda x: x.padded_batch(size))
    checks.same_batches(case.workload, ours, peer)
    yield Comparison("batching", ours, peer)


def rebatch(case):
    """Compares joining four batches into one, which is our worse direction."""
    yield _rebatched(case, "`sf.rebatch`, four into one", case.workload.batch_size // 4)


def rebatch_split(case):
    """Compares splitting each batch into four."""
    yield _rebatched(case, "`sf.rebatch`, one into four", case.workload.batch_size * 4)


def _rebatched(case, label, size_before):
    size, examples = case.workload.batch_size, _some_examples(case)
    batches = _cached(sf.padded_batch(examples, size_before))
    ours = _stream(case, label, batches, lambda x: sf.rebatch(x, size))
    peer = _stream(
        case, "`unbatch().padded_batch()`", batches, lambda x: x.unbatch().padded_batch(size)
    )
    # We trim the padding that the peer keeps, so each side is checked against its own reference.
    for side, source in [(ours, examples), (peer, examples.padded_batch(size_before).unbatch())]:
        reference = _stream(case, "", source, lambda x: x.padded_batch(size))
        checks.same_batches(case.workload, side, reference)
    return Comparison("batching", ours, peer)


def _some_examples(case):
    examples = next(iter(case.stock_examples.values()))
    return examples.take(CACHED_BATCHES * case.workload.batch_size)


def _cached(dataset):
    dataset = dataset.cache()
    timing.drain(dataset)
    return dataset


def _stream(case, label, dataset, stage):
    images = sum(len(example["x"]) for example in _some_examples(case))
    return Stream(label, lambda epochs: stage(dataset.repeat(epochs)), images / CACHED_BATCHES)
