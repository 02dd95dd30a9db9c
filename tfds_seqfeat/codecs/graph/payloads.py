"""The graph decoder of each stored format. Each gives `[n, height, width, channels]`.

Files come singly, but take `images[0]` and not a reshape to a scalar: from that, TensorFlow's
optimiser concludes that the other branches get one image too.
"""

import functools
import itertools
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from tfds_seqfeat.arrays import tf_ops
from tfds_seqfeat.arrays.backend import Number
from tfds_seqfeat.codecs import format as fmt
from tfds_seqfeat.codecs.format import Header, ImageSpec

# tf.cumsum is slow for each element, so it gets only one sum for each block of this many rows.
BLOCK = 8

# Decodes images that share one header.
Decoder = Callable[[tf.Tensor, Header, ImageSpec], tf.Tensor]
Branch = Callable[..., tf.Tensor]


def is_one_of(method: tf.Tensor, methods: Sequence[int]) -> tf.Tensor:
    return tf.gather([number in methods for number in fmt.METHODS], method)


def decode_run(images: tf.Tensor, header: Header, spec: ImageSpec) -> tf.Tensor:
    """Decodes images that share one header."""
    run = switch(header.method, {m: DECODERS[m] for m in spec.methods}, images, header, spec)
    run = tf.ensure_shape(run, [None, None, None, spec.channels])
    if fmt.TURNED_JPEG not in spec.methods:
        return run
    # The check stands out here, since no checkpoint can save a switch_case that holds one.
    honest = tf.reduce_all(tf.equal(tf.shape(run)[1:3], [header.height, header.width]))
    honest |= tf.not_equal(header.method, fmt.TURNED_JPEG)
    return tf_ops.checked(run, honest, [spec.damaged])


def switch(method: tf.Tensor, functions: dict[int, Branch], *arguments: object) -> tf.Tensor:
    """Calls the function of a method. Methods that have the same function share one branch."""
    distinct = list(dict.fromkeys(functions.values()))
    branches = [functools.partial(function, *arguments) for function in distinct]
    if len(branches) == 1:
        return branches[0]()
    table = [distinct.index(functions[m]) if m in functions else 0 for m in fmt.METHODS]
    return tf.switch_case(tf.gather(table, method), branches)


def unzip(images: tf.Tensor) -> tf.Tensor:
    return tf.io.decode_compressed(tf.strings.substr(images, fmt.HEADER.size, -1), "ZSTD")


def as_dtype(raw: tf.Tensor, shape: Sequence[Number] | tf.Tensor, dtype: np.dtype) -> tf.Tensor:
    """Reads uint8 as little-endian values."""
    if dtype == np.bool_:
        return tf.cast(tf.reshape(raw, shape), tf.bool)
    if dtype != np.uint8:
        item = [dtype.itemsize] if dtype.itemsize > 1 else []
        raw = tf.bitcast(tf.reshape(raw, [-1, *item]), dtype)
    return tf.reshape(raw, shape)


def sum_rows(
    differences: Sequence[tf.Tensor], first_blocks: tf.Tensor | None = None
) -> list[tf.Tensor]:
    """Undoes row differences. Tensor k, `[..., blocks, words]`, holds row k of every block.

    If images lie one after another, `first_blocks` gives each block the first of its image.
    """
    above = tf.cumsum(tf.add_n(differences), -2, exclusive=True)
    above = above if first_blocks is None else above - tf.gather(above, first_blocks)
    return list(itertools.accumulate(differences, initial=above))[1:]


def upright(image: tf.Tensor, orientation: tf.Tensor) -> tf.Tensor:
    """Applies an EXIF orientation to `[1, height, width, channels]`."""
    turn = tf.gather(fmt.TURNS, orientation)
    image = tf.transpose(image, tf.where(turn[0], [0, 2, 1, 3], [0, 1, 2, 3]))
    return tf.reverse(image, tf.reshape(tf.where(turn[1:]), [-1]) + 1)


def decode_jpeg(data: tf.Tensor, spec: ImageSpec) -> tf.Tensor:
    """TensorFlow's default method differs from every other decoder by several levels."""
    return tf.io.decode_jpeg(data, spec.channels or 0, dct_method="INTEGER_ACCURATE")


def _shape(images: tf.Tensor, header: Header, spec: ImageSpec) -> list[Number]:
    return [tf.size(images), header.height, header.width, spec.channels or header.channels]


def _from_plain(images: tf.Tensor, header: Header, spec: ImageSpec) -> tf.Tensor:
    content = tf.io.decode_raw(unzip(images), tf.uint8)
    return as_dtype(content, _shape(images, header, spec), spec.dtype)


def _from_differences(images: tf.Tensor, header: Header, spec: ImageSpec) -> tf.Tensor:
    count, pitch, blocks = tf.size(images), header.pitch, (header.height + (BLOCK - 1)) // BLOCK
    words = tf.io.decode_raw(unzip(images), tf.int64, fixed_length=blocks * BLOCK * pitch)
    planes = tf.unstack(tf.reshape(words, [count, blocks, BLOCK, pitch // fmt.WORD]), axis=2)
    words = tf.stack(sum_rows(planes), 2)
    rows = tf.reshape(tf.bitcast(words, tf.uint8), [count, blocks * BLOCK, pitch])
    return _from_rows(rows, _shape(images, header, spec), spec)


def _from_raw(images: tf.Tensor, header: Header, spec: ImageSpec) -> tf.Tensor:
    rows = tf.reshape(
        tf.io.decode_raw(images, tf.uint8), [tf.size(images), header.height, header.pitch]
    )
    return _from_rows(rows, _shape(images, header, spec), spec)


def _from_rows(rows: tf.Tensor, shape: list[Number], spec: ImageSpec) -> tf.Tensor:
    """Cuts the padding off rows of bytes."""
    count, height, width, channels = shape
    row_bytes = width * (channels * spec.dtype.itemsize)
    return as_dtype(tf.slice(rows, [0, 0, 0], [count, height, row_bytes]), shape, spec.dtype)


def _from_jpeg(images: tf.Tensor, header: Header, spec: ImageSpec) -> tf.Tensor:
    return tf.expand_dims(decode_jpeg(images[0], spec), 0)


def _from_turned_jpeg(images: tf.Tensor, header: Header, spec: ImageSpec) -> tf.Tensor:
    data = tf.strings.substr(images[0], fmt.HEADER.size, -1)
    return upright(tf.expand_dims(decode_jpeg(data, spec), 0), header.orientation)


def _from_file(images: tf.Tensor, header: Header, spec: ImageSpec) -> tf.Tensor:
    floats = spec.dtype == np.float32  # As in stock TFDS, the four bytes of an RGBA pixel.
    channels = None if spec.channels == 2 else spec.channels  # The op cannot ask for two.
    image = tf.io.decode_image(
        images[0],
        channels=4 if floats else channels,
        dtype=tf.uint8 if floats else tf.as_dtype(spec.dtype),
        expand_animations=False,
    )
    return tf.expand_dims(tf.bitcast(image, tf.float32)[..., None] if floats else image, 0)


DECODERS: dict[int, Decoder] = {
    fmt.PLAIN: _from_plain,
    fmt.ROW_DIFFERENCES: _from_differences,
    fmt.TURNED_JPEG: _from_turned_jpeg,
    fmt.JPEG_FILE: _from_jpeg,
    fmt.OTHER_FILE: _from_file,
    fmt.RAW: _from_raw,
}
