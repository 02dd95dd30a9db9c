"""Runs one side in a process of its own, and answers the requests of `process.SideProcess`.

A request is a line of JSON that names a method of `Runner` and gives its arguments.
"""

import functools
import importlib
import json
import math
import mmap
import operator
import os
import pathlib
import statistics
import sys
import time

import numpy as np
import tree

from benchmarks import timing
from benchmarks.machine import proc_bytes, spent_with_children
from benchmarks.training.catalog import JOBS

IMPORTS = {
    "numpy": ["grain", "tensorflow_datasets.core", "tfds_seqfeat"],
    "tf": ["tensorflow", "tensorflow_datasets.core", "tfds_seqfeat"],
    "to_torch": ["torch", "grain", "tensorflow_datasets.core", "tfds_seqfeat"],
    "torch": ["torch", "torchvision.transforms.v2", "cv2"],
    "albumentations": ["torch", "albumentations"],
    "dali": ["nvidia.dali"],
}
SAMPLES_TO_CHECK = 400


class Runner:
    """Holds one side's iterator. Its framework is loaded before anything is measured."""

    def __init__(self, job, side):
        self.job = job
        self.side = side
        for module in IMPORTS[side.framework]:
            importlib.import_module(module)
        if side.framework == "tf":
            import tensorflow as tf

            next(iter(tf.data.Dataset.range(1)))  # This starts TensorFlow's runtime.
        self.idle_bytes = proc_bytes("self/status", "VmRSS")
        self.batches = None

    def start(self, **options):
        """Makes the pipeline, and returns the seconds until its first batch."""
        self.batches, _, seconds = timing.start(lambda: self.side.batches(**options))
        return seconds

    def summarize(self):
        """Checks some batches, and returns their means."""
        count = math.ceil(SAMPLES_TO_CHECK / self.job.batch_size)
        rows = [self.job.summarize(next(self.batches)) for _ in range(count)]
        return {key: statistics.fmean(row[key] for row in rows) for key in rows[0]}

    def rate(self, seconds):
        """Returns the samples a second over at least this many seconds."""
        return timing.rate(self.batches, seconds, lambda _: self.job.batch_size)

    def _take(self, samples):
        """Takes at least this many samples, and returns how many that was."""
        count = math.ceil(samples / self.job.batch_size)
        for _ in range(count):
            next(self.batches)
        return count * self.job.batch_size

    def peak_memory(self, samples):
        """Takes more samples, and returns the process's peak bytes above idle so far."""
        self._take(samples)
        return proc_bytes("self/status", "VmHWM") - self.idle_bytes

    def distinct(self, path, count):
        """Returns the mean number of different values that a field has in each of some batches."""
        batches = (next(self.batches) for _ in range(count))
        leaves = (functools.reduce(operator.getitem, path.split("/"), x) for x in batches)
        return statistics.fmean(len(np.unique(leaf)) for leaf in leaves)

    def bytes_read(self, samples):
        """Takes more samples, and returns the bytes read for each. Mapped files do not count."""
        before = proc_bytes("self/io", "rchar")
        taken = self._take(samples)
        return (proc_bytes("self/io", "rchar") - before) / taken

    def costs(self, seconds):
        """Returns the CPU seconds and the bytes read for each sample, with those of any workers."""
        self._consume(seconds * timing.LEAD_IN_SHARE)
        before = spent_with_children()
        samples = self._consume(seconds)
        return [
            (now - then) / samples for now, then in zip(spent_with_children(), before, strict=True)
        ]

    def _consume(self, seconds):
        """Touches each page of each batch, as a copy to a device would. Returns the samples."""
        samples, deadline = 0, time.perf_counter() + seconds
        while time.perf_counter() < deadline:
            arrays = [leaf.numpy() for leaf in tree.flatten(next(self.batches))]
            for array in arrays:
                array.reshape(-1).view("u1")[:: mmap.PAGESIZE].max(initial=0)
            samples += len(arrays[0])
        return samples


def main(name, folder, key):
    # The replies keep the real standard output, and whatever a library prints goes to the errors.
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # Or it would go online as it is imported.
    job = JOBS[name](name, pathlib.Path(folder))
    runner = Runner(job, job.sides()[key])
    for line in sys.stdin:
        method, arguments = json.loads(line)
        print(json.dumps(getattr(runner, method)(**arguments)), file=replies, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
