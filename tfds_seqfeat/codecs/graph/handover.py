"""Hands a field's images from a graph to the NumPy painter, in one call for each batch."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tfds_seqfeat.arrays.backend import Number
from tfds_seqfeat.codecs.format import RAW, Header, ImageSpec

Paint = Callable[[dict[str, np.ndarray], np.ndarray, tuple[int, int]], np.ndarray]


def in_numpy(
    paint: Paint,
    spec: ImageSpec,
    dtype: np.dtype,
    image_parts: dict[str, tf.Tensor],
    tops: tf.Tensor,
    size: tuple[Number, Number],
) -> tf.Tensor:
    """Gives `paint(image_parts, tops, size)`. The call has no state, so checkpoints still work."""

    def call(tops: np.ndarray, size: np.ndarray, *parts: np.ndarray) -> np.ndarray:
        height, width = size.tolist()
        return paint(dict(zip(image_parts, parts, strict=True)), tops, (height, width))

    arguments = [tops, tf.stack(size), *image_parts.values()]
    canvas = tf.numpy_function(call, arguments, tf.as_dtype(dtype), stateful=False)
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
