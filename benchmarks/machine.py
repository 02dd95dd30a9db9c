"""Facts about this machine, its software and this process."""

import importlib.metadata
import os
import pathlib
import platform

CORES = len(os.sched_getaffinity(0))
REPOSITORY = pathlib.Path(__file__).resolve().parents[1]
PACKAGES = (
    "tensorflow",
    "tensorflow-datasets",
    "numpy",
    "grain",
    "pillow",
    "opencv-python-headless",
    "av",
    "datasets",
    "torch",
    "torchvision",
    "albumentations",
    "ultralytics",
)


def proc_field(file, key):
    """Returns the text after a key in a file under /proc, or None if the key is not there."""
    for line in pathlib.Path("/proc", file).read_text().splitlines():
        name, _, value = line.partition(":")
        if name.strip() == key:
            return value.strip()
    return None


def proc_bytes(file, key):
    """Returns a number of bytes from a file under /proc."""
    number, *unit = proc_field(file, key).split()
    return int(number) * (1024 if unit else 1)


def spent_with_children():
    """Returns the CPU seconds and the bytes read so far, of this process and its live children."""
    tasks = pathlib.Path("/proc/self/task").glob("*/children")
    processes = [os.getpid(), *(child for task in tasks for child in task.read_text().split())]
    ticks = 0
    for process in processes:
        after_name = pathlib.Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
        ticks += int(after_name[11]) + int(after_name[12])  # In user mode, and in the kernel.
    read = sum(proc_bytes(f"{process}/io", "rchar") for process in processes)
    return ticks / os.sysconf("SC_CLK_TCK"), read


def description():
    """Returns the processor, the usable cores and the memory in words."""
    processor = proc_field("cpuinfo", "model name") or platform.machine()
    return f"{CORES} cores of {processor}, {proc_bytes('meminfo', 'MemTotal') / 2**30:.0f} GiB"


def versions():
    """Returns the versions of Python, of this package and of whichever peers are installed."""
    import tfds_seqfeat as sf

    found = {"Python": platform.python_version(), "tfds-seqfeat": sf.__version__}
    for name in PACKAGES:
        for distribution in importlib.metadata.distributions(name=name):
            found.setdefault(name, distribution.version)
    return found
