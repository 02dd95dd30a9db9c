"""Hands a field's images from a graph to the NumPy painter, in one call for each batch."""

import os
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tfds_seqfeat.arrays import tf_ops
from tfds_seqfeat.arrays.backend import Number
from tfds_seqfeat.arrays.recycling import Recycler
from tfds_seqfeat.codecs.format import RAW, Header, ImageSpec

Paint = Callable[[dict[str, np.ndarray], np.ndarray, tuple[int, int]], np.ndarray]

# The NumPy painter reuses memory, where a graph pays for each byte of a fresh canvas. But it holds
# the GIL for each image, about as long as a graph takes for this many bytes, and all cores wait.
_BYTES_WORTH_AN_IMAGES_GIL = 32 << 10


def in_numpy(
    paint: Paint,
    spec: ImageSpec,
    dtype: np.dtype,
    image_parts: dict[str, tf.Tensor],
    tops: tf.Tensor,
    size: tuple[Number, Number],
    in_graph: Callable[[], tf.Tensor] | None,
) -> tf.Tensor:
    """Gives `paint(image_parts, tops, size)`. The call has no state, so checkpoints still work.

    `in_graph`, if there is one, paints the same values, and gets the batches that suit it.
    """

    def call(subject: bytes, tops: np.ndarray, size: np.ndarray, *parts: np.ndarray) -> np.ndarray:
        height, width = size.tolist()
        try:
            return paint(dict(zip(image_parts, parts, strict=True)), tops, (height, width))
        except ValueError as error:
            if spec.name != tf_ops.SUBJECT:
                raise
            raise ValueError(str(error).replace(spec.name, subject.decode())) from error

    def by_painter() -> tf.Tensor:
        arguments = [tf_ops.subject(), tops, tf.stack(size), *image_parts.values()]
        return tf.numpy_function(call, arguments, tf.as_dtype(dtype), stateful=False)

    if in_graph is None:
        canvas = by_painter()
    else:
        pixel_bytes = (spec.channels or 0) * dtype.itemsize
        canvas_bytes = tf_ops.int64(size[0]) * tf_ops.int64(size[1]) * pixel_bytes
        image_bytes = _BYTES_WORTH_AN_IMAGES_GIL * (os.process_cpu_count() or 1)
        is_large = canvas_bytes > Recycler.LEAST_BYTES + tf.size(tops, tf.int64) * image_bytes
        canvas = tf.cond(is_large, by_painter, in_graph)
    return tf.reshape(canvas, [*size, spec.channels])


def as_numpy_holds(spec: ImageSpec, values: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Gives the arrays of a graph's column in the form that the NumPy painter takes."""
    data, headers = values["data"].copy(), values["headers"].copy()
    headers[:, Header._fields.index("channels")] = spec.channels  # A graph gives files none.
    for i, header in enumerate(map(Header._make, headers.tolist()) if spec.raw else ()):
        if header.method == RAW:
            data[i] = _as_array(data[i], header, spec.dtype)
    return {**values, "data": data, "headers": headers}


def as_graph_holds(values: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Undoes `as_numpy_holds`."""
    data, headers = values["data"].copy(), values["headers"].copy()
    for i, image in enumerate(data):
        if isinstance(image, np.ndarray):
            data[i] = image.tobytes()
            headers[i, Header._fields.index("pitch")] = image[:1].nbytes
    return {**values, "data": data, "headers": headers}


def _as_array(data: bytes, header: Header, dtype: np.dtype) -> np.ndarray:
    """A graph holds a decoded image as the bytes of its padded rows."""
    if not data:
        return np.zeros(header[:3], dtype)
    strides = (header.pitch, header.channels * dtype.itemsize, dtype.itemsize)
    return np.ndarray(header[:3], dtype, data, strides=strides)
