"""The graph decoder of each stored format. Each gives `[n, height, width, channels]`.

Files come singly, but take `images[0]` and not a reshape to a scalar: from that, TensorFlow's
optimiser concludes that the other branches get one image too.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfds_seqfeat.codecs import format as fmt

# tf.cumsum is slow for each element, so it gets only one sum for each block of this many rows.
BLOCK = 8


class Headers(NamedTuple):
    """int32: scalars, or vectors with an entry for each image."""

    height: tf.Tensor
    width: tf.Tensor
    channels: tf.Tensor
    method: tf.Tensor
    orientation: tf.Tensor

    @property
    def sizes(self) -> tf.Tensor:
        return tf.stack([self.height, self.width], -1)


def decode_run(
    images: tf.Tensor, header: Headers, spec: fmt.ImageSpec, resized: tf.Tensor | None
) -> tf.Tensor:
    """Decodes images that share one header."""
    branches = {}
    if spec.headers:
        branches[fmt.PLAIN] = lambda: _from_zstd(images, header, spec, fmt.PLAIN)
        branches[fmt.ROW_DIFFERENCES] = lambda: _from_zstd(
            images, header, spec, fmt.ROW_DIFFERENCES
        )
    if spec.jpegs:
        branches[fmt.JPEG_FILE] = lambda: _from_jpeg(images, header, spec, resized)
    if spec.files:
        branches[fmt.OTHER_FILE] = lambda: _from_file(images, spec)
    # A turned JPEG takes the next branch along, which is the plain JPEG's.
    branch_of = np.searchsorted(list(branches), range(fmt.OTHER_FILE + 1)).astype(np.int32)
    run = tf.switch_case(tf.gather(branch_of, header.method), list(branches.values()))
    run = tf.ensure_shape(run, [None, None, None, spec.channels])
    if resized is not None:
        return _resize(run, resized, spec)
    if not (spec.jpegs and spec.headers):
        return run
    # Out here, since no checkpoint can save a switch_case with an assertion inside.
    honest = tf.reduce_all(tf.equal(tf.shape(run)[1:3], header.sizes))
    honest |= tf.not_equal(header.method, fmt.TURNED_JPEG)
    with tf.control_dependencies([tf.raw_ops.Assert(condition=honest, data=[spec.damaged])]):
        return tf.identity(run)


def unzip(images: tf.Tensor) -> tf.Tensor:
    return tf.io.decode_compressed(tf.strings.substr(images, fmt.HEADER.size, -1), "ZSTD")


def as_dtype(raw: tf.Tensor, shape: Sequence[Any], dtype: np.dtype) -> tf.Tensor:
    """Reads uint8 as little-endian values."""
    if dtype == np.bool_:
        return tf.cast(tf.reshape(raw, shape), tf.bool)
    item = [dtype.itemsize] if dtype.itemsize > 1 else []
    return tf.bitcast(tf.reshape(raw, [*shape, *item]), dtype)


def sum_rows(
    differences: Sequence[tf.Tensor], first_blocks: tf.Tensor | None = None
) -> list[tf.Tensor]:
    """Undoes row differences. Tensor k, `[..., blocks, words]`, holds row k of every block.

    If images lie one after another, `first_blocks` gives each block the first of its image.
    """
    above = tf.cumsum(tf.add_n(differences), -2, exclusive=True)
    above = above if first_blocks is None else above - tf.gather(above, first_blocks)
    return list(itertools.accumulate(differences, initial=above))[1:]


def _from_zstd(images: tf.Tensor, header: Headers, spec: fmt.ImageSpec, method: int) -> tf.Tensor:
    count, height, channels = tf.size(images), header.height, spec.channels or header.channels
    shape = [count, height, header.width, channels]
    if method == fmt.PLAIN:
        return as_dtype(tf.io.decode_raw(unzip(images), tf.uint8), shape, spec.dtype)
    row_bytes = header.width * (channels * spec.dtype.itemsize)
    pitch, blocks = fmt.pitch(row_bytes, method), (height + (BLOCK - 1)) // BLOCK
    words = tf.io.decode_raw(unzip(images), tf.int64, fixed_length=blocks * BLOCK * pitch)
    planes = tf.unstack(tf.reshape(words, [count, blocks, BLOCK, pitch // fmt.WORD]), axis=2)
    words = tf.stack(sum_rows(planes), 2)
    raw = tf.reshape(tf.bitcast(words, tf.uint8), [count, blocks * BLOCK, pitch])
    return as_dtype(tf.slice(raw, [0, 0, 0], [count, height, row_bytes]), shape, spec.dtype)


def _from_jpeg(
    images: tf.Tensor, header: Headers, spec: fmt.ImageSpec, resized: tf.Tensor | None
) -> tf.Tensor:
    """With `resized`, the smallest cheap reduction that is at least that large."""

    def decode(data: tf.Tensor) -> tf.Tensor:
        # TensorFlow's default method differs from every other decoder by several levels.
        exact = functools.partial(
            tf.io.decode_jpeg, data, spec.channels or 0, dct_method="INTEGER_ACCURATE"
        )
        if resized is None or spec.labels:
            return tf.expand_dims(exact(), 0)
        scale = tf.reduce_min(header.sizes // tf.maximum(resized, 1))
        branch = tf.reduce_sum(tf.cast(scale >= fmt.JPEG_REDUCTIONS[1:], tf.int32))
        reduced = [functools.partial(exact, ratio=ratio) for ratio in fmt.JPEG_REDUCTIONS]
        return tf.expand_dims(tf.switch_case(branch, reduced), 0)

    def turned() -> tf.Tensor:
        image = decode(tf.strings.substr(data, fmt.HEADER.size, -1))
        turn = tf.gather(fmt.TURNS, header.orientation)
        image = tf.transpose(image, tf.where(turn[0], [0, 2, 1, 3], [0, 1, 2, 3]))
        return tf.reverse(image, tf.reshape(tf.where(turn[1:]), [-1]) + 1)

    data = images[0]
    if not spec.headers:
        return decode(data)
    return tf.cond(tf.equal(header.method, fmt.TURNED_JPEG), turned, lambda: decode(data))


def _from_file(images: tf.Tensor, spec: fmt.ImageSpec) -> tf.Tensor:
    floats = spec.dtype == np.float32  # As in stock TFDS, the four bytes of an RGBA pixel.
    image = tf.io.decode_image(
        images[0],
        channels=4
        if floats
        else None
        if spec.channels == 2
        else spec.channels,  # It cannot ask for 2.
        dtype=tf.uint8 if floats else tf.as_dtype(spec.dtype),
        expand_animations=False,
    )
    return tf.expand_dims(tf.bitcast(image, tf.float32)[..., None] if floats else image, 0)


def _resize(run: tf.Tensor, size: tf.Tensor, spec: fmt.ImageSpec) -> tf.Tensor:
    shape = tf.shape(run)

    def nearest() -> tf.Tensor:
        picked = run
        for axis in (1, 2):
            source, target = tf.cast(shape[axis], tf.int64), tf.cast(size[axis - 1], tf.int64)
            picked = tf.gather(picked, fmt.nearest(tf.range(target), source, target), axis=axis)
        return picked

    def smooth() -> tf.Tensor:
        scaled = tf.image.resize(run, size, antialias=True)
        return scaled if spec.dtype.kind == "f" else tf.cast(scaled + 0.5, spec.dtype)

    untouched = tf.reduce_all(tf.equal(shape[1:3], size)) | tf.equal(tf.size(run), 0)
    return tf.cond(untouched, lambda: run, nearest if spec.labels else smooth)
