"""`sf.write` on two cores against one."""

import os
import tempfile

import tfds_seqfeat as sf
from benchmarks import stores, timing
from benchmarks.results import Row
from benchmarks.workloads import Workloads, cycled

WORKLOADS = ("frames", "masks", "crops", "grids")


def rows(folder, arguments):
    """Writes arrays, as many as one core takes about a round for."""
    cores = sorted(os.sched_getaffinity(0))
    for name in WORKLOADS if len(cores) > 1 else ():
        workload = Workloads(arguments.data)[name]
        probe = workload.examples[:50]
        count = round(len(probe) * arguments.seconds / _seconds(folder, workload, probe, cores[:1]))
        examples = cycled(workload.examples, max(count, 1))
        rates = timing.interleave(
            [2, 1],
            arguments.rounds,
            lambda used, workload=workload, examples=examples: (
                len(examples) / _seconds(folder, workload, examples, cores[:used])
            ),
        )
        yield Row("importing", name, "`sf.write` on two cores", rates[2], "one core", rates[1])


def _seconds(folder, workload, examples, cores):
    features = {"x": sf.Sequence(stores.leaf(workload, "ours"))}
    splits = {"train": ({"x": example} for example in examples)}
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            return timing.seconds_of(
                lambda: sf.write("bench", features, splits, data_dir=scratch, progress=False)
            )
    finally:
        os.sched_setaffinity(0, before)
