"""The pool on a store: what it fetches, how well it shuffles once it is full, and its memory.

The store is the job's own folder behind an fsspec scheme that counts the bytes it hands out. So it
has no latency, and these rows say nothing of a network's speed.
"""

import concurrent.futures
import importlib
import itertools
import multiprocessing
import os
import tempfile

import fsspec
import numpy as np
from fsspec.implementations.local import LocalFileSystem

from benchmarks.machine import proc_bytes
from benchmarks.results import Row
from benchmarks.training.child import IMPORTS
from benchmarks.training.droid.measures import (
    SHUFFLED_BATCH,
    SHUFFLED_BATCHES,
    only_droid,
    uniform_episodes,
)
from benchmarks.training.job import WORKERS

SCHEME = "counted"
LABELS = {"numpy": "`load_numpy`", "tf": "`sf.load`", "to_torch": f"`to_torch({WORKERS})`"}
# Batches of full frames would take more memory than all else.
FRAME_SIZE = (45, 80)


class CountedFiles(LocalFileSystem):
    """`sent` is shared with forked processes."""

    protocol = SCHEME
    sent = None

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(os.fspath(path).removeprefix(f"{SCHEME}://"))

    def cat_file(self, path, start=None, end=None, **_):
        data = super().cat_file(path, start, end)
        with self.sent.get_lock():
            self.sent.value += len(data)
        return data


@only_droid
def rows(job):
    """Reads an endless stream for an epoch and a little more, each reader in a new process."""
    stored = sum(path.stat().st_size for path in job.source().glob("*.tfrecord-*"))
    for reader, name in LABELS.items():
        context = multiprocessing.get_context("spawn")
        with concurrent.futures.ProcessPoolExecutor(1, context) as process:
            at_first, in_epoch, distinct, peak = process.submit(_run, job, reader).result()
        label = f"{name} on a store"
        for when, sent in [("before the first batch", at_first), ("in an epoch", in_epoch)]:
            yield Row(
                "fetched", job.name, f"{name}, {when}", [sent / 1e6], "the data", [stored / 1e6]
            )
        uniform = [uniform_episodes(job.episodes)]
        yield Row(
            "episodes", job.name, f"{label}, once full", [distinct], "a uniform shuffle", uniform
        )
        if reader != "to_torch":
            yield Row("memory", job.name, f"{label}, small frames", [peak / 1e6])


def _run(job, reader):
    for module in IMPORTS[reader]:
        importlib.import_module(module)
    import tfds_seqfeat as sf

    CountedFiles.sent = multiprocessing.get_context("fork").Value("q")
    fsspec.register_implementation(SCHEME, CountedFiles)
    idle = proc_bytes("self/status", "VmRSS")
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TFDS_SEQFEAT_CACHE"] = cache
        dataset = (sf.load if reader == "tf" else sf.load_numpy)(
            f"{SCHEME}://{job.source()}",
            split="train",
            transform=[sf.Windows("steps"), sf.Resize(FRAME_SIZE)],
            batch_size=SHUFFLED_BATCH,
            shuffle=True,
            seed=0,
            epochs=None,
        )
        if reader == "to_torch":
            dataset = dataset.to_torch(WORKERS, multiprocessing_context="fork")
        episodes = (len(np.unique(batch["episode_metadata"]["episode_id"])) for batch in dataset)
        next(episodes)
        at_first = CountedFiles.sent.value
        for _ in range(job.sample_count // SHUFFLED_BATCH + WORKERS):
            next(episodes)
        in_epoch = CountedFiles.sent.value
        distinct = np.mean(list(itertools.islice(episodes, SHUFFLED_BATCHES)))
        episodes.close()
        return at_first, in_epoch, float(distinct), proc_bytes("self/status", "VmHWM") - idle
