"""Helpers that write the jobs' JPEG files."""

import io
import pathlib

import PIL.Image


def video_frames(workloads):
    """Returns the distinct 480x854 frames of the benchmark's video as Pillow images."""
    distinct = dict.fromkeys(workloads["jpeg"].images)
    return [PIL.Image.open(io.BytesIO(encoded)) for encoded in distinct]


def to_jpeg(image, quality=75):
    """Returns a Pillow image as the bytes of a JPEG file."""
    stream = io.BytesIO()
    image.save(stream, "JPEG", quality=quality)
    return stream.getvalue()


def write_jpegs(folder, files):
    """Writes each distinct JPEG file once. The peers that read files cycle through them."""
    folder.mkdir()
    for index, encoded in enumerate(files):
        (folder / f"{index:04}.jpg").write_bytes(encoded)


def jpeg_paths(folder):
    """Returns the paths that `write_jpegs` wrote, in order."""
    return sorted(str(path) for path in folder.glob("*.jpg"))


def read_bytes(path):
    """Returns the contents of a file."""
    return pathlib.Path(path).read_bytes()
