"""The measurements. Each one yields the rows of a table for one job."""

import contextlib
import math
import os
import pathlib
import shutil
import subprocess
import sys
import sysconfig
import tempfile

from benchmarks.training.frames import FramesJob
from benchmarks.training.functions import Functions
from benchmarks.training.job import CORES
from benchmarks.training.process import SideProcess
from benchmarks.training.steps import Steps

# The sides draw their own samples and crops, so their means agree only roughly.
MEAN_TOLERANCE = 0.3
SETTLING_PASSES = 3
GROWTH_PASSES = 30


def speeds(job, reader, rounds, seconds):
    """Times one of our readers and its peers in turn, and divides best round by best round."""
    pairs = job.comparisons(reader)
    keys = list(dict.fromkeys(key for pair in pairs for key in pair))
    processes, start_ups, means = {}, {}, {}
    rates = {key: [] for key in keys}
    with contextlib.ExitStack() as stack:
        for key in keys:
            processes[key] = stack.enter_context(SideProcess(job, key))
            start_ups[key] = processes[key].call("start")
            means[key] = processes[key].call("summarize")
        for ours, peer in pairs:
            check_agreement(job, ours, peer, means)
        for _ in range(rounds):
            for key in keys:
                rates[key].append(processes[key].call("rate", seconds=seconds))

    def describe(key):
        return [job.sides()[key].label, f"{max(rates[key]):,.0f} ({min(rates[key]):,.0f})"]

    for ours, peer in pairs:
        ratio = max(rates[ours]) / max(rates[peer])
        start_up = f"{start_ups[ours]:.2f}; {start_ups[peer]:.2f}"
        yield [*describe(ours), *describe(peer), f"{ratio:.2f}", start_up]


def check_agreement(job, ours, peer, means):
    """Raises unless two sides deliver about the same amounts."""
    for name, mean in means[ours].items():
        if not math.isclose(mean, means[peer][name], rel_tol=MEAN_TOLERANCE):
            raise AssertionError(
                f"In {job.name}, the mean of {name!r} is {mean:.3g} for {ours!r}, "
                f"but {means[peer][name]:.3g} for {peer!r}."
            )


def floor(job):
    """Gives the rate of the bare codec and kernel, as if they scaled perfectly over the cores."""
    seconds = job.floor_seconds()
    if seconds is not None:
        measure = f"floor on {CORES} cores: whole images decoded, not antialiased"
        yield [measure, f"{CORES / seconds:,.0f} samples a second"]


def memory(job):
    """Gives each reader's peak memory over an epoch of steps, and its growth over many passes."""
    if not isinstance(job, Steps):
        return
    split, samples = job.small_split()
    for reader in ("numpy", "tf"):
        label = job.sides()[reader].label
        with SideProcess(job, reader) as side:
            side.call("start")
            peak = side.call("peak_memory", samples=job.sample_count)
        yield [f"{label}, peak memory above idle", f"{peak / 1e6:,.0f} MB"]
        with SideProcess(job, reader) as side:
            side.call("start", split=split)
            early = side.call("peak_memory", samples=samples * SETTLING_PASSES)
            late = side.call("peak_memory", samples=samples * (GROWTH_PASSES - SETTLING_PASSES))
        yield [
            f"{label}, growth from pass {SETTLING_PASSES} to {GROWTH_PASSES} of {samples:,} steps",
            f"{late / early - 1:.1%} ({early / 1e6:,.0f} to {late / 1e6:,.0f} MB)",
        ]


def bytes_read(job):
    """Gives the bytes that `load_numpy` reads for each byte of the frames that it uses."""
    if not isinstance(job, FramesJob):
        return
    with SideProcess(job, "numpy") as side:
        side.call("start")
        side.call("bytes_read", samples=job.sample_count)  # The first epoch indexes every record.
        read = side.call("bytes_read", samples=2000)
    ratio = read / job.frame_bytes_per_sample()
    yield ["`load_numpy`, bytes read over those of the frames used", f"{ratio:.2f}"]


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
    yield ["`load_numpy`, share of CPU time that holds the GIL", f"{holding / active:.0%}"]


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
