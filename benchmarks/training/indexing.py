"""What indexing costs: its time on more cores, and the bytes that the ranks of a job read.

Each side is a process of its own with an empty cache, which this module also is the program of.
"""

import contextlib
import os
import pathlib
import subprocess
import sys
import tempfile
import time

from benchmarks import timing
from benchmarks.machine import REPOSITORY
from benchmarks.results import Row

RANKS = 8


def rows(job, rounds):
    """Gives both rows for the `droid` job. Its files stay in the page cache."""
    if job.name != "droid":
        return
    size = sum(path.stat().st_size for path in job.source().glob("*.tfrecord-*"))
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) > 1:
        seconds = timing.interleave(
            [2, 1], rounds, lambda count: _together(job, "index", 1, cores[:count])[0]
        )
        two, one = ([size / 1e6 / x for x in each] for each in seconds.values())
        yield Row("indexing", job.name, "two cores", two, "one core", one)
    read = sum(_together(job, "prepare", RANKS, cores))
    label = f"{RANKS} ranks: `sf.statistics`, and `load_numpy` of windows"
    yield Row("indexing_bytes", job.name, label, [read / 1e6], "the data", [size / 1e6])


def _together(job, task, ranks, cores):
    """Starts a task in several processes at once, after their imports, and returns each result."""
    with contextlib.ExitStack() as stack:
        cache = stack.enter_context(tempfile.TemporaryDirectory())
        processes = [
            subprocess.Popen(
                [sys.executable, "-m", __name__, task, job.source(), str(rank), *map(str, cores)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                cwd=REPOSITORY,
                env={**os.environ, "TFDS_SEQFEAT_CACHE": cache, "TQDM_DISABLE": "1"},
            )
            for rank in range(ranks)
        ]
        for process in processes:
            stack.enter_context(process).stdout.readline()
        for process in processes:
            process.stdin.close()
        return [float(process.stdout.readline()) for process in processes]


def _bytes_read():
    """Linux's count includes the child processes that have ended."""
    return int(pathlib.Path("/proc/self/io").read_text().split()[1])


def _main(task, source, rank, *cores):
    import tfds_seqfeat as sf
    from tfds_seqfeat.storage.index import index_of
    from tfds_seqfeat.storage.splits import open_split

    split = open_split(source, "train", None, None)
    sf.load_numpy(source, split="train[:1]")  # This imports the reader, and needs no index.
    os.sched_setaffinity(0, map(int, cores))
    print("ready", flush=True)
    sys.stdin.read()
    began, before = time.perf_counter(), _bytes_read()
    if task == "index":
        index_of(split, range(split.size), [])
        print(time.perf_counter() - began)
    else:
        sf.statistics(source, split="train", fields=["steps/action", "steps/observation/state"])
        options = {"batch_size": 32, "shuffle": True, "seed": 0, "shard": (int(rank), RANKS)}
        sf.load_numpy(source, split="train", transform=[sf.Windows("steps")], **options)
        print(_bytes_read() - before)


if __name__ == "__main__":
    _main(*sys.argv[1:])
