"""A workload's floor: the bare codec on every image, plus one write of the output."""

import imagecodecs
import numpy as np
import zstandard

from benchmarks import stores, timing
from benchmarks.machine import CORES
from benchmarks.plain.checks import values_of

SAMPLE_SIZE = 100


def images_a_second(workload, batches):
    """Returns the floor for one epoch's batches, as if the work scaled perfectly over the cores."""
    output_bytes = sum(values_of(batch).nbytes for batch in batches)
    buffer = np.ones(64 << 20, np.uint8)
    write = timing.best_seconds(lambda: buffer.fill(0)) / buffer.nbytes * output_bytes
    return CORES / (_codec_seconds(workload) + write / len(workload.images))


def _codec_seconds(workload):
    """Returns the time to decode one image. What is stored uncompressed takes none."""
    if not workload.channels:
        return 0
    sample = workload.images[:: len(workload.images) // SAMPLE_SIZE + 1]
    if workload.is_jpeg:
        payloads, decode = sample, imagecodecs.jpeg8_decode
    else:
        stored = map(stores.leaf(workload, "ours").encode_example, sample)
        payloads = [x[at:] for x in stored if (at := x.find(zstandard.FRAME_HEADER)) >= 0]
        decode = zstandard.ZstdDecompressor().decompress
    return timing.best_seconds(lambda: timing.drain(map(decode, payloads))) / len(sample)
