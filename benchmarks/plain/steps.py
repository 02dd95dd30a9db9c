"""Steps on inputs that they were not tuned to."""

import tfds_seqfeat as sf
from benchmarks.plain import checks, peers_tf
from benchmarks.plain.case import STOCK
from benchmarks.plain.comparisons import Comparison

# Each workload is resized to a height and width, and then cropped to a central square.
SIZES = {"icons": ((16, 16), 12), "frames_4k": ((256, 456), 224), "jpeg": ((256, 456), 224)}


def steps(case):
    """Compares an antialiased resize and a crop. Nothing is random, so pixels can be checked."""
    size, side = SIZES[case.workload.name]
    read = case.reader(case.builder("ours"), transform=[sf.Resize(size), sf.CenterCrop(side)])
    ours = case.stream("`sf.load`, resized and cropped", read)
    ways = peers_tf.resized(case.fastest_stock_examples, case.workload, size, side)
    peer = case.fastest(STOCK, ways)
    checks.same_batches(case.workload, ours, peer, lossy=True)
    yield Comparison("untuned", ours, peer)
