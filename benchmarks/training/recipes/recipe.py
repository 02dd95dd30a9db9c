"""What the jobs that run a whole recipe share."""

import functools
import os

import numpy as np

from benchmarks.training import peers
from benchmarks.training.job import Job, Side, both_filters

# Brightness, contrast, saturation and hue.
JITTER = (0.2, 0.2, 0.2, 0.05)


class Recipe(Job):
    """A job whose peers are its methods `torchvision` and `albumentations`.

    `sf.load` is compared with `sf.load_numpy`, since both paint a recipe with the same code.
    """

    table = "recipes"

    def our_sides(self):
        return {
            **both_filters("numpy", "`load_numpy`", "numpy", functools.partial(self.ours, "numpy")),
            "tf": Side("`sf.load`", "tf", functools.partial(self.ours, "tf")),
        }

    def sides(self):
        return {
            **self.our_sides(),
            "torchvision": Side("torchvision v2", "torch", self.torchvision),
            "albumentations": Side(
                "Albumentations, not antialiased", "albumentations", self.albumentations
            ),
        }

    def comparisons(self, reader):
        if reader == "tf":
            return [("tf", "numpy")]
        return [("numpy", "albumentations"), ("numpy", "torchvision")]

    def worker_cases(self):
        return {}

    def floor_seconds(self):
        return None


def in_each_worker(compose):
    """Returns what gives `compose(albumentations)`, made once in each process that asks.

    A `Compose` that was made before the fork would draw the same numbers in every worker.
    """
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    import albumentations

    peers.single_threaded_opencv()
    return functools.cache(lambda: compose(albumentations))


def read_with_opencv(path):
    """Returns a JPEG file as an RGB array."""
    import cv2

    return cv2.imread(path, cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)


def read_with_torchvision(path):
    """Returns a JPEG file as a torchvision image, whose channels come last in memory."""
    from torchvision import io, tv_tensors

    return tv_tensors.Image(io.decode_jpeg(io.read_file(path), mode="RGB"))


def collate(samples):
    """Stacks the photos of `(photo, objects)` pairs, and leaves the objects in lists."""
    import torch.utils.data

    photos, objects = zip(*samples, strict=True)
    lists = {key: [np.asarray(each[key]) for each in objects] for key in objects[0]}
    return {"photo": torch.utils.data.default_collate(photos), "objects": lists}
