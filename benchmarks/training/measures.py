"""The measurements. Each one yields rows of results for one job."""

import contextlib
import math
import os
import pathlib
import shutil
import subprocess
import sys
import sysconfig
import tempfile

import numpy as np

from benchmarks import timing
from benchmarks.machine import CORES
from benchmarks.results import Row
from benchmarks.training.frames import FramesJob
from benchmarks.training.functions import Functions
from benchmarks.training.process import SideProcess
from benchmarks.training.recipes.recipe import Recipe
from benchmarks.training.steps import Steps

# The sides draw their own samples and crops, so their means agree only roughly.
MEAN_TOLERANCE = 0.3
SETTLING_PASSES = 3
GROWTH_PASSES = 30


def speeds(job, reader, rounds, seconds):
    """Times one of our readers and its peers in turn, with each side's start-up by itself."""
    pairs = job.comparisons(reader)
    keys = list(dict.fromkeys(key for pair in pairs for key in pair))
    processes, start_ups, means = {}, {}, {}
    with contextlib.ExitStack() as stack:
        for key in keys:
            processes[key] = stack.enter_context(SideProcess(job, key))
            start_ups[key] = processes[key].call("start")
            means[key] = processes[key].call("summarize")
        for ours, peer in pairs:
            check_agreement(job, ours, peer, means)
        rates = timing.interleave(
            keys, rounds, lambda key: processes[key].call("rate", seconds=seconds)
        )
    # The floor is that of whole images, not antialiased, as if they scaled perfectly over cores.
    floor_seconds = job.floor_seconds()
    floor = floor_seconds and CORES / floor_seconds
    for ours, peer in pairs:
        label, peer_label = job.sides()[ours].label, job.sides()[peer].label
        yield Row(job.table, job.name, label, rates[ours], peer_label, rates[peer], floor)
        if not isinstance(job, Functions):
            first, peer_first = [start_ups[ours]], [start_ups[peer]]
            yield Row("training_start", job.name, label, first, peer_label, peer_first)


def check_agreement(job, ours, peer, means):
    """Raises unless two sides deliver about the same amounts."""
    for name, mean in means[ours].items():
        if not math.isclose(mean, means[peer][name], rel_tol=MEAN_TOLERANCE):
            raise AssertionError(
                f"In {job.name}, the mean of {name!r} is {mean:.3g} for {ours!r}, "
                f"but {means[peer][name]:.3g} for {peer!r}."
            )


def memory(job):
    """Gives each reader's peak memory over an epoch of steps, and its growth over many passes."""
    if not isinstance(job, Steps) or isinstance(job, Recipe):
        return
    split, samples = job.small_split()
    for reader in ("numpy", "tf"):
        label = job.sides()[reader].label
        with SideProcess(job, reader) as side:
            side.call("start")
            peak = side.call("peak_memory", samples=job.sample_count)
        yield Row("memory", job.name, f"{label}, one shuffled epoch", [peak / 1e6])
        with SideProcess(job, reader) as side:
            side.call("start", split=split)
            early = side.call("peak_memory", samples=samples * SETTLING_PASSES)
            late = side.call("peak_memory", samples=samples * (GROWTH_PASSES - SETTLING_PASSES))
        after = f"{label}, {GROWTH_PASSES} passes of {samples:,} steps"
        before = f"{SETTLING_PASSES} passes"
        yield Row("memory", job.name, after, [late / 1e6], before, [early / 1e6])


def bytes_read(job):
    """Gives the bytes that `load_numpy` reads, and those of the frames that it uses."""
    if not isinstance(job, FramesJob) or isinstance(job, Recipe):
        return
    with SideProcess(job, "numpy") as side:
        side.call("start")
        side.call("bytes_read", samples=job.sample_count)  # The first epoch indexes every record.
        read = side.call("bytes_read", samples=2000)
    used = job.frame_bytes_per_sample()
    yield Row("bytes_read", job.name, "`load_numpy`", [read / 1e3], "the frames used", [used / 1e3])


def workers(job, rounds, seconds):
    """Gives the CPU time of worker processes against threads', and the bytes that they read."""
    for case in job.worker_cases():
        keys = [f"workers {case}", f"threads {case}"]
        with contextlib.ExitStack() as stack:
            sides = {key: stack.enter_context(SideProcess(job, key)) for key in keys}
            for side in sides.values():
                side.call("start")
                side.call("costs", seconds=seconds)  # Every bucket has had a batch by then.
            costs = timing.interleave(
                sides.values(), rounds, lambda x: x.call("costs", seconds=seconds)
            )
        (times, read), (thread_times, _) = (np.array(each).T for each in costs.values())
        label, peer = (job.sides()[key].label for key in keys)
        yield Row("worker_time", job.name, label, list(times * 1e3), peer, list(thread_times * 1e3))
        # A round's bytes vary with its samples, so its best would flatter.
        if isinstance(job, FramesJob):
            needed, what = job.frame_bytes_per_sample(), "the frames used"
        else:
            stored = sum(path.stat().st_size for path in job.source().glob("*.tfrecord-*"))
            needed, what = stored / job.sample_count, "a record"
        yield Row("worker_bytes", job.name, label, [read.mean() / 1e3], what, [needed / 1e3])


def gil(job, seconds):
    """Gives the share of `load_numpy`'s active samples in py-spy that hold the GIL."""
    search_path = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    py_spy = shutil.which("py-spy", path=search_path)
    if py_spy is None or isinstance(job, Functions):
        return
    with SideProcess(job, "numpy") as side:
        side.call("start")
        side.call("rate", seconds=seconds)
        try:
            holding = count_samples(py_spy, side, math.ceil(seconds), "--gil")
            active = count_samples(py_spy, side, math.ceil(seconds))
        except subprocess.CalledProcessError as error:
            print(f"py-spy failed, so the GIL is not measured: {error.stderr}", file=sys.stderr)
            return
    yield Row("gil", job.name, "`load_numpy`", [100 * holding / active])


def count_samples(py_spy, side, seconds, *flags):
    """Returns how many stacks py-spy records while the side runs."""
    with tempfile.TemporaryDirectory() as scratch:
        output = pathlib.Path(scratch, "stacks.txt")
        command = [py_spy, "record", *flags, "--format", "raw", "--output", output]
        command += ["--duration", str(seconds), "--pid", str(side.process.pid)]
        side.send("rate", seconds=seconds + 2)  # The side must outlast the recording.
        subprocess.run(command, check=True, capture_output=True, text=True)
        side.receive()
        return sum(int(line.split()[-1]) for line in output.read_text().splitlines())
