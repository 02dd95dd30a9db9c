"""Takes the frames out of a file that holds several: a video, a stack or an animation."""

import io
from collections.abc import Callable, Iterator

import numpy as np
import PIL.Image
import PIL.ImageSequence

from tfds_seqfeat.codecs import files, pixels, signatures, video
from tfds_seqfeat.codecs.format import ImageSpec
from tfds_seqfeat.codecs.value_files import open_values


def holds_frames(value: object) -> bool:
    """Says whether a value that was yielded for a sequence is one file, and no list of images."""
    return files.is_file(value) or isinstance(value, PIL.Image.Image | PIL.ImageSequence.Iterator)


def frames(
    value: object,
    spec: ImageSpec,
    apply_exif: bool,
    fps: float | None = None,
    if_turned: Callable[[object], None] | None = None,
) -> Iterator[object]:
    """Yields what `encode` takes, one frame at a time. `fps` acts on a video file alone.

    `if_turned` is as in `encode`, for a stack, whose frames are upright when they come.
    """
    if isinstance(value, PIL.ImageSequence.Iterator):
        yield from _pillow_frames(value, spec.labels)
        return
    if isinstance(value, PIL.Image.Image):
        if not (unread := files.unread_file(value)):
            is_still = not files.is_animation(value)
            many = PIL.ImageSequence.Iterator(value)
            yield from [value] if is_still else _pillow_frames(many, spec.labels)
            return
        value = unread
    with files.opened(value) as (stream, start):
        if signatures.format_of(start) in signatures.VIDEOS:
            # Labels keep their values, and colours fill the range of the declared dtype.
            sixteen_bits = None if spec.labels else spec.dtype == np.uint16
            for frame in video.frames(stream, start, fps, sixteen_bits, spec.one_label):
                yield pixels.from_picture(frame, spec)
        elif file := open_values(stream, start):
            if if_turned and file.orientation != 1:
                if_turned(value)
            for frame in file.frames():
                yield pixels.from_values(frame, file, spec, apply_exif)
        else:
            data = stream.read()
            image = files.open_image(io.BytesIO(data))
            many = PIL.ImageSequence.Iterator(image)
            yield from _pillow_frames(many, spec.labels) if files.is_animation(image) else [data]


def _pillow_frames(many: PIL.ImageSequence.Iterator, labels: bool) -> Iterator[PIL.Image.Image]:
    start, modes = files.unread_file(many.im) or b"", set()
    for frame in many:
        files.check_size(frame.height, frame.width)
        found = files.samples(frame, start)
        modes.add(frame.mode)
        if found.beyond_pillow or (labels and (found.stretch != 1 or len(modes) > 1)):
            raise ValueError(
                "Pillow would change the values of this animation's frames. Yield them as "
                "arrays, or as a file each."
            )
        yield frame.copy()
