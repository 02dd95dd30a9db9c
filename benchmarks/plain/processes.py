"""The measures that need a new process: a cold start, memory, and growth with the data."""

import json
import subprocess
import sys

from benchmarks import stores, timing
from benchmarks.machine import REPOSITORY
from benchmarks.plain.case import STOCK
from benchmarks.results import Row

SIDES = ("ours", "stock")
# The peer shuffles decoded examples, and 1,000 decoded JPEG clips would take 33 GB.
SHUFFLE_BUFFERS = {"masks": 1000, "grids": 1000, "jpeg": 250}


def cold_start(case):
    """Gives the time from the call to the first batch, once TensorFlow is imported."""
    workload = case.workload.with_examples(4 * case.workload.batch_size)
    seconds = timing.interleave(SIDES, case.rounds, lambda x: _run(case, workload, x, 0)["first"])
    name = case.workload.name
    yield Row("cold_start", name, "`sf.load`", seconds["ours"], STOCK, seconds["stock"])


def memory(case):
    """Gives the peak memory of an epoch that fills a shuffle buffer."""
    buffer = SHUFFLE_BUFFERS[case.workload.name]
    workload = case.workload.with_examples(buffer + buffer // 5)
    ours, stock = ([_run(case, workload, side, buffer)["megabytes"]] for side in SIDES)
    yield Row("memory", case.workload.name, f"`sf.load`, shuffling {buffer:,}", ours, STOCK, stock)


def growth(case):
    """Gives the time and memory of an epoch, against those at a tenth of the examples."""
    name, count = case.workload.name, 4 * len(case.workload.examples)
    small, large = (
        _run(case, case.workload.with_examples(examples), "ours", SHUFFLE_BUFFERS[name])
        for examples in (count, 10 * count)
    )
    ours, peer = f"`sf.load`, {10 * count:,} examples", f"{count:,} examples"
    for table, key in [("epoch_time", "all"), ("memory", "megabytes")]:
        yield Row(table, name, ours, [large[key]], peer, [small[key]])


def _run(case, workload, side, shuffle):
    directory = stores.prepared(case.root, workload, side).data_dir
    words = [side, directory, workload.batch_size, shuffle]
    command = [sys.executable, "-m", "benchmarks.plain.child", *map(str, words)]
    result = json.loads(subprocess.check_output(command, cwd=REPOSITORY))
    if result["examples"] != len(workload.examples):
        raise AssertionError(f"In {workload.name}, {side!r} gave {result['examples']} examples.")
    return result
