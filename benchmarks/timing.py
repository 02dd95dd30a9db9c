"""Times two sides in turn, checks that they agree, and prints a row."""

import collections
import dataclasses
import itertools
import os
import statistics
import time
import zlib

import imagecodecs
import numpy as np
import zstandard

from benchmarks import stores
from tfds_seqfeat.codecs import format as stored_format


def drain(iterable):
    collections.deque(iterable, 0)


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


@dataclasses.dataclass
class Timer:
    """A side is a function from a number of epochs to an iterable."""

    rounds: int
    run_seconds: float

    def epoch_seconds(self, side):
        """Also warms the side up."""
        drain(itertools.islice(side(1), 1))
        return seconds(lambda: drain(side(1)))

    def fastest(self, sides):
        return min(sides, key=self.epoch_seconds) if len(sides) > 1 else sides[0]

    def compare(self, ours, peer):
        """Each round's seconds for one epoch, as (ours, the peer's)."""
        runs = []
        for side in (ours, peer):
            one = self.epoch_seconds(side)
            if one < self.run_seconds:  # Starting may be most of so short a run.
                one = max((seconds(lambda side=side: drain(side(3))) - one) / 2, one / 20)
            epochs = max(round(self.run_seconds / one), 1)
            runs.append((side(epochs), side, epochs))
        return [
            tuple(
                seconds(
                    lambda s=side, n=epochs, d=dataset: drain(
                        d if hasattr(d, "element_spec") else s(n)
                    )
                )
                / epochs
                for dataset, side, epochs in runs
            )
            for _ in range(self.rounds)
        ]


def values_of(batch):
    leaf = batch["x"]
    if isinstance(leaf, list):
        return np.concatenate(list(map(np.ravel, leaf)))
    return np.asarray(leaf.values if hasattr(leaf, "sizes") else leaf)


def check_same(ours, peer, workload, batches=4):
    """Stock TFDS decodes JPEG with a rougher method, so that has a tolerance."""
    for one, other in itertools.islice(zip(ours(1), peer(1), strict=True), batches):
        one, other = values_of(one), values_of(other)
        if workload.name.startswith("jpeg") and one.shape == other.shape:
            same = np.abs(one.ravel()[::7].astype(np.int16) - other.ravel()[::7]).mean() < 4
        else:
            same = np.array_equal(one, other) or one.size == other.size == 0
        if not same:
            raise AssertionError(f"{workload.name}: the two sides give different pixels")


def check_images(workload, found):
    """For pipelines that change the order."""
    found, written = (
        sorted(zlib.crc32(x.tobytes()) for x in side) for side in (found, workload.images)
    )
    if found != written:
        raise AssertionError(f"{workload.name}: the images differ from those written")


def floor_seconds(workload, output_bytes):
    """The bare codec on every image plus one write of the output, spread over all cores."""
    sample = workload.images[:: len(workload.images) // 300 + 1]
    connector, unzip = stores.leaf(workload, "ours"), zstandard.ZstdDecompressor().decompress
    stored = [connector.encode_example(image) for image in sample]
    if stored[0].startswith(stored_format.MAGIC):
        stored, decode = [data[stored_format.HEADER.size :] for data in stored], unzip
    else:
        decode = imagecodecs.jpeg8_decode
    codec = min(seconds(lambda: drain(map(decode, stored))) for _ in range(2))
    buffer = np.ones(64 << 20, np.uint8)
    write = min(seconds(lambda: buffer.fill(0)) for _ in range(3)) / buffer.nbytes
    return (codec * len(workload.images) / len(sample) + write * output_bytes) / os.cpu_count()


def header():
    print("| measure | workload | result | spread | target | met | detail |\n" + "|---" * 7 + "|")


def row(measure, workload, ratios, target=None, detail="", at_most=False):
    middle = statistics.median(ratios)
    spread = f"{min(ratios):.2f}-{max(ratios):.2f}" if len(ratios) > 1 else ""
    goal = "" if target is None else f"{'≤' if at_most else '≥'} {target:g}"
    met = (
        ""
        if target is None
        else "yes"
        if (middle <= target if at_most else middle >= target)
        else "**no**"
    )
    print(
        f"| {measure} | {workload} | {middle:.2f} | {spread} | {goal} | {met} | {detail} |",
        flush=True,
    )


def speed_row(measure, workload, rounds, target, detail=""):
    ours, peer = (
        len(workload.images) / statistics.median(side) for side in zip(*rounds, strict=True)
    )
    detail = f"{ours:,.0f} against {peer:,.0f} a second{detail and '; '}{detail}"
    row(measure, workload.name, [theirs / mine for mine, theirs in rounds], target, detail)
