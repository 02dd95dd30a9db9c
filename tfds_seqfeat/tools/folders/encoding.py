"""Encodes the files of a folder's examples, and puts them together as records."""

import collections
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tfds_seqfeat.arrays.backend import Tree
from tfds_seqfeat.codecs.encode import Stored, Storing, encode
from tfds_seqfeat.codecs.frames import frames
from tfds_seqfeat.tools.folders.alignment import Slots, each_slot
from tfds_seqfeat.tools.folders.fields import ImageField
from tfds_seqfeat.tools.folders.layout import Example, Layout
from tfds_seqfeat.tools.folders.scan import File
from tfds_seqfeat.tools.writing import disk
from tfds_seqfeat.tools.writing.parallel import in_parallel
from tfds_seqfeat.tools.writing.writer import Job, Outcome

# A size is estimated from this many files of each field and format, and frames of each file.
_SAMPLE_FILES, _SAMPLE_FRAMES = 6, 4
# A video's frames are sampled at this rate, to get past a fade from black.
_SAMPLE_FPS = 2
# JPEG makes frames at least about this many times smaller.
_JPEG_RATIO = 8


class Task(NamedTuple):
    """One file to encode. With `as_sequence`, it gives all its frames."""

    field: ImageField
    file: File
    as_sequence: bool
    fps: float | None

    def frame_count(self) -> int:
        header = self.file.header
        return (
            math.ceil(header.seconds * self.fps) if header.seconds and self.fps else header.frames
        )

    def values(self) -> int:
        """Estimates how many values are stored of it."""
        size, scaling = self.file.header.size, self.field.storing.scaling
        pixels = math.prod(scaling.size_for(*size) if scaling else size)
        return pixels * (self.field.connector.spec.channels or 1) * self.frame_count()

    def weight(self) -> int:
        """Estimates the bytes that it takes while it is encoded."""
        header = self.file.header
        frame = math.prod(header.size) * header.channels
        if header.frames == 1:
            return frame
        is_jpeg = self.field.storing.encoding_format == "jpeg"
        return frame + self.values() // (_JPEG_RATIO if is_jpeg else 1)

    def encoded(self) -> Iterator[Stored]:
        spec, storing = self.field.connector.spec, self.field.storing
        each: Iterator[object] = iter([self.file.path])
        if self.as_sequence:
            each = frames(self.file.path, spec, storing.apply_exif, self.fps)
        return (Stored(encode(frame, spec, storing)) for frame in each)


def tasks_of(example: Example, fields: Mapping[str, ImageField], fps: float | None) -> list[Task]:
    return [
        Task(field, file, bool(depth), fps)
        for name, field in fields.items()
        for file, depth in each_slot(example.slots[name], field.depth)
        if file
    ]


def jobs_of(example: Example, fields: Mapping[str, ImageField], fps: float | None) -> Iterator[Job]:
    for task in tasks_of(example, fields, fps):
        yield Job(task.encoded, task.weight())


def assemble(
    example: Example, layout: Layout, outcomes: Sequence[Outcome]
) -> tuple[dict[str, Tree] | None, list[str]]:
    """Takes the outcomes of an example's tasks, and gives the example and its bad files.

    A bad file leaves a gap in an aligned sequence and is dropped from any other. If it is a whole
    field, there is no example.
    """
    bad: list[str] = []
    remaining = iter(outcomes)

    def value(slots: Slots, field: ImageField, depth: int, keeps_gaps: bool) -> Tree:
        if isinstance(slots, list):
            values = [value(inner, field, depth - 1, keeps_gaps) for inner in slots]
            kept = (element for element in values if keeps_gaps or element is not None)
            return [_gap(field, depth - 1) if element is None else element for element in kept]
        if slots is None:
            return _gap(field, depth)
        outcome = next(remaining)
        if isinstance(outcome, ValueError):
            bad.append(str(outcome) if slots.path in str(outcome) else f"{slots.path}: {outcome}")
            return None
        if depth:
            return [_element(field, image, f"{slots.name}#{n}") for n, image in enumerate(outcome)]
        return _element(field, outcome[0], slots.name)

    values = {
        name: value(example.slots[name], field, field.depth, layout.is_aligned(name))
        for name, field in layout.fields.items()
    }
    if any(field is None for field in values.values()):
        return None, bad
    label = {} if example.label is None else {"label": example.label}
    return {"name": example.name, **label, **values}, bad


def expected_bytes(layout: Layout, fps: float | None, workers: int) -> dict[str, int]:
    """Estimates the size of each split, by encoding a few files of each field and format."""
    kinds: dict[tuple[int, str], list[tuple[str, Task]]] = collections.defaultdict(list)
    for split, examples in layout.splits.items():
        for example in examples:
            for task in tasks_of(example, layout.fields, fps):
                kinds[id(task.field), task.file.header.format].append((split, task))
    sizes = dict.fromkeys(layout.splits, 0.0)
    for members in kinds.values():
        sample = [task for _, task in disk.spread(members, _SAMPLE_FILES)]
        stored = list(in_parallel(_sampled_bytes, sample, Task.weight, workers))
        measured = sum(_measure(task) for task, size in zip(sample, stored, strict=True) if size)
        for split, task in members:
            sizes[split] += _measure(task) * sum(stored) / max(measured, 1)
    return {split: round(size) for split, size in sizes.items()}


def _measure(task: Task) -> int:
    """Gives what the stored size is proportional to. A still's own bytes say how busy it is."""
    return task.values() if task.as_sequence or task.field.storing.scaling else task.file.state[0]


def _sampled_bytes(task: Task) -> int:
    """Estimates what one file takes from its first few frames, or gives 0 for a bad file."""
    try:
        some = itertools.islice(task._replace(fps=_SAMPLE_FPS).encoded(), _SAMPLE_FRAMES)
        return round(float(np.mean(list(map(len, some)) or [0])) * task.frame_count())
    except ValueError:
        return 0


def _element(field: ImageField, image: bytes, name: str) -> Tree:
    return {"image": image, "name": name} if field.named else image


def _gap(field: ImageField, depth: int) -> Tree:
    """Gives what stands for a missing file: an empty sequence, or a 0x0 image with no name."""
    if depth:
        return []
    spec = field.connector.spec
    nothing = np.zeros((0, 0, spec.channels or 1), spec.dtype)
    return _element(field, Stored(encode(nothing, spec, Storing())), "")
