"""Measures on a few frames what storing a dataset's cameras as JPEG would save."""

import dataclasses
from collections.abc import Iterable, Iterator

from tfds_seqfeat.codecs.encode import Storing, encode
from tfds_seqfeat.features.image import Image, file_holds
from tfds_seqfeat.tools.writing.disk import readable
from tfds_seqfeat.tools.writing.later import Later


def jpeg_notes(
    samples: Iterable[tuple[Image, Iterator[Later]]], scale: float, storing: Storing
) -> list[str]:
    """Gives no note if an encoding has been chosen, or if JPEG would save nothing.

    Args:
        samples: Connectors, each with frames of which the first is measured.
        scale: How many frames of the dataset each of those stands for.
        storing: What has been asked for.
    """
    if storing.encoding_format or storing.quality:
        return []
    as_jpeg = dataclasses.replace(storing, encoding_format="jpeg")
    size = jpeg_size = count = 0
    for connector, frames in samples:
        spec = connector.spec
        if not file_holds("jpeg", spec.dtype, spec.channels):
            return []  # The option would be refused.
        try:
            image = next(frames).make()
            sizes = [len(encode(image, spec, each)) for each in (storing, as_jpeg)]
        except ValueError:  # The build meets it again, and reports it.
            continue
        size, jpeg_size, count = size + sizes[0], jpeg_size + sizes[1], count + 1
    if jpeg_size >= size:
        return []
    return [
        f"Frames are stored without further loss, in about {readable(round(size * scale))}. With "
        f"--encoding jpeg they would take about {readable(round(jpeg_size * scale))}, going by "
        f"{count} of them"
    ]
