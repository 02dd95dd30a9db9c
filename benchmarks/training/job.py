"""What every job has: data, sides that read it, and pairs of sides to compare."""

import dataclasses
import functools
import importlib.util
from collections.abc import Callable, Iterable

import numpy as np

WORKERS = 4


@dataclasses.dataclass(frozen=True)
class Side:
    """One way to feed a job.

    Attributes:
        label: its name in the tables.
        framework: "numpy" for `sf.load_numpy`, "to_torch", "tf", "torch", "albumentations" or
            "dali".
        batches: makes an endless iterable of batches.
    """

    label: str
    framework: str
    batches: Callable[..., Iterable]


class Job:
    """A training job. A subclass supplies the data, our options and the peers."""

    batch_size: int
    table = "training"

    def __init__(self, name, folder):
        self.name = name
        self.folder = folder

    def build(self, workloads):
        """Writes everything that the sides read into `self.folder`."""
        raise NotImplementedError

    def source(self):
        """Returns the directory of the dataset that our readers read."""
        raise NotImplementedError

    def options(self, interpolation):
        """Returns the arguments of our readers that are particular to this job."""
        raise NotImplementedError

    def summarize(self, batch):
        """Checks a batch's shapes and dtypes, and returns means on which the sides must agree."""
        raise NotImplementedError

    def floor_seconds(self):
        """Returns one core's time for one sample in the bare kernels, or None for no floor."""
        return None

    def ours(self, reader, antialias=True, **overrides):
        """Returns endless batches from `sf.load_numpy` ("numpy") or `sf.load` ("tf")."""
        options = self.options("bilinear" if antialias else "linear")
        return self.read(reader, **{"shuffle": True, **options, **overrides})

    def worker_cases(self):
        """Returns the cases in which worker processes are measured, each with its own options."""
        return {}

    def to_torch(self, workers, **overrides):
        """Returns endless batches from `to_torch`, which uses threads if it has no workers."""
        return self.ours("numpy", **overrides).to_torch(workers)

    def read(self, reader, split="train", epochs=None, **options):
        """Calls one of our readers on this job's dataset."""
        import tensorflow_datasets as tfds

        import tfds_seqfeat as sf

        load = {"numpy": sf.load_numpy, "tf": sf.load}[reader]
        builder = tfds.builder_from_directory(self.source())
        options = {"batch_size": self.batch_size, **options}
        return load(builder, split=split, epochs=epochs, seed=0, **options)

    def sides(self):
        """Returns every side by its key."""
        sides = {
            "torchvision": Side("torchvision v2", "torch", self.torchvision),
            "opencv": Side("OpenCV by hand, not antialiased", "torch", self.opencv),
        }
        for reader, label in [("numpy", "`load_numpy`"), ("tf", "`sf.load`")]:
            ours = functools.partial(self.ours, reader)
            sides.update(both_filters(reader, label, reader, ours))
        sides.update(both_filters("stock", "stock tf.data", "tf", self.stock))
        for case, overrides in self.worker_cases().items():
            for key, workers in [("threads", 0), ("workers", WORKERS)]:
                loader = functools.partial(self.to_torch, workers, **overrides)
                sides[f"{key} {case}"] = Side(f"`to_torch({workers})`, {case}", "to_torch", loader)
        return sides

    def comparisons(self, reader):
        """Returns the keys of the sides to divide for one reader, as pairs of ours and a peer."""
        if reader == "tf":
            return [("tf", "stock"), ("tf_linear", "stock_linear")]
        return [("numpy", "torchvision"), ("numpy", "opencv"), ("numpy_linear", "opencv")]


def both_filters(key, label, framework, batches):
    """Returns the two sides of a function that takes `antialias`."""
    plain = functools.partial(batches, antialias=False)
    return {
        key: Side(label, framework, batches),
        f"{key}_linear": Side(f"{label}, not antialiased", framework, plain),
    }


def has_dali():
    """Says whether NVIDIA DALI is installed."""
    return bool(importlib.util.find_spec("nvidia") and importlib.util.find_spec("nvidia.dali"))


def checked(leaf, shape, dtype):
    """Returns any framework's leaf as an array, and raises unless it has this shape and dtype."""
    array = np.asarray(leaf.values if hasattr(leaf, "sizes") else leaf)
    if array.shape != shape or array.dtype != dtype:
        raise AssertionError(
            f"Expected {np.dtype(dtype)} {shape}, but the side gave {array.dtype} {array.shape}."
        )
    return array
