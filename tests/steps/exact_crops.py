"""What crops, resizes and flips should come to, worked out in exact fractions."""

import dataclasses
import functools
from fractions import Fraction

import numpy as np
import PIL.Image
import PIL.ImageOps
from atlas import ROW, labels
from helpers import Reader

import tfds_seqfeat as sf

NUMPY = Reader("numpy")


SEED = 3
JITTER = [sf.ScaleJitter((64, 72), (0.3, 2.0)), sf.RandomCrop((48, 56)), sf.RandomFlip()]


@dataclasses.dataclass(frozen=True)
class Axis:
    """In exact fractions: `size` pixels of the result span from `start` to `stop` of the source."""

    start: Fraction
    stop: Fraction
    size: int

    @property
    def step(self):
        return Fraction(self.stop - self.start) / max(self.size, 1)

    def then(self, start, stop, size):
        return Axis(self.start + start * self.step, self.start + stop * self.step, size)

    @functools.cached_property
    def centres(self):
        return np.array([float(self.start + self.step * (2 * i + 1) / 2) for i in range(self.size)])


def unchanged(example):
    return example


def spans(builder, place, step, sizes):
    """For each example, what one step at this place does to an image of this size, per axis.

    A draw depends only on the example and the place, so the step can be watched by itself.
    """

    def fresh(example):
        size = sizes[example["id"]]
        return {"labels": sf.Padded(labels(*size), (), np.int32(size))}

    before = [sf.Map(fresh, decode=False), *[unchanged] * place][:place]
    alone = dataclasses.replace(step, fields="labels")
    if isinstance(step, sf.RandomResizedCrop):
        # A result this large skips no row or column, so its corners are those of the box.
        alone = dataclasses.replace(alone, size=max(map(max, sizes)))
    results = NUMPY.iterate(builder, transform=[*before, alone], seed=SEED)
    for result, old in zip(results, sizes, strict=True):
        mask = result["labels"]
        mask = mask.unpad() if isinstance(mask, sf.Padded) else mask
        if not min(old):
            yield [(0, 0, 0)] * 2
        elif isinstance(step, sf.Resize | sf.ScaleJitter):
            yield [(0, side, new) for side, new in zip(old, mask.shape, strict=False)]
        else:
            first, last = (divmod(int(mask[i, i, 0]) - 1, ROW) for i in (0, -1))
            new = step.size if isinstance(step, sf.RandomResizedCrop) else mask.shape[:2]
            yield [
                (a, b + 1, n) if a <= b else (a + 1, b, n)
                for a, b, n in zip(first, last, new, strict=True)
            ]


def views(builder, steps, sizes):
    """For each example, the two axes that a chain of steps should come to."""
    found = [[Axis(0, side, side) for side in size] for size in sizes]
    for place, step in enumerate(steps):
        if not isinstance(step, sf.Map):
            each = spans(builder, place, step, [(y.size, x.size) for y, x in found])
            found = [
                [axis.then(*span) for axis, span in zip(view, pair, strict=True)]
                for view, pair in zip(found, each, strict=True)
            ]
    return found


def label_maps(build, sizes):
    """A dataset that is quick to trace, and whose examples draw as those of any other do."""
    written = [{"id": number, "labels": labels(*size)} for number, size in enumerate(sizes)]
    return build({"id": np.int64, "labels": sf.Mask(dtype=np.int32)}, written)


def under_centres(pixels, view):
    return np.atleast_3d(pixels)[np.ix_(*(axis.centres.astype(int) for axis in view))]


def by_pillow(pixels, view):
    """Pillow's antialiased bilinear on the same box, a channel at a time and without rounding."""
    y, x = view
    box = tuple(map(float, (min(x.start, x.stop), y.start, max(x.start, x.stop), y.stop)))
    planes = [
        PIL.Image.fromarray(plane).resize((x.size, y.size), PIL.Image.Resampling.BILINEAR, box)
        for plane in np.moveaxis(np.atleast_3d(pixels), 2, 0).astype(np.float32)
    ]
    return np.dstack(planes)[:, :: 1 if x.step > 0 else -1]
