"""Decodes stored images in a TensorFlow graph. `decode_np` has the same functions for NumPy."""

from __future__ import annotations

import tensorflow as tf

from tfds_seqfeat import limits
from tfds_seqfeat.codecs import format as fmt
from tfds_seqfeat.codecs.canvas_tf import paint
from tfds_seqfeat.codecs.payloads_tf import Headers, decode_run

__all__ = ["decode", "paint", "read_headers"]


def read_headers(images: tf.Tensor, spec: fmt.ImageSpec) -> Headers:
    """The checked headers of a vector of stored images; for plain files, what they would say."""
    headers = _own_headers(images, spec)
    if not spec.files:
        return headers
    if None not in spec.shape[:2]:
        sizes = tf.zeros_like(headers.sizes) + spec.shape[:2]
    else:
        is_file, own = headers.method >= fmt.JPEG_FILE, headers.sizes
        sizes = tf.cond(
            tf.reduce_any(is_file), lambda: _file_sizes(images, own, is_file, spec), lambda: own
        )
    height, width = tf.unstack(tf.ensure_shape(sizes, [None, 2]), axis=1)
    return headers._replace(height=height, width=width)


def decode(data: tf.Tensor, spec: fmt.ImageSpec) -> tf.Tensor:
    """One image."""
    image = decode_run(
        tf.reshape(data, [1]), _own_headers(tf.convert_to_tensor(data), spec), spec, None
    )
    return tf.ensure_shape(tf.squeeze(image, 0), spec.shape)


def _own_headers(images: tf.Tensor, spec: fmt.ImageSpec) -> Headers:
    """For one image or a vector. Plain files get their method, and zeros for the rest."""
    magic = tf.strings.substr(images, 0, len(fmt.MAGIC))
    file_method = fmt.OTHER_FILE - tf.cast(tf.equal(magic, fmt.JPEG_MAGIC) & spec.jpegs, tf.int32)
    if not spec.headers:
        zeros = tf.zeros_like(file_method)
        return Headers(zeros, zeros, zeros, file_method, zeros)
    ours = tf.equal(magic, fmt.MAGIC)
    words = tf.cast(tf.io.decode_raw(images, tf.int32, fixed_length=fmt.WORDS.size), tf.int64)
    header = fmt.unpack(
        tf.unstack(words, 8, axis=-1), tf.cast(tf.strings.length(images), tf.int64), spec
    )
    # Where only our own bytes may be, anything else is a fault.
    otherwise = tf.constant([0] * 6 + [not spec.files], tf.int64)
    members = tf.where(tf.expand_dims(ours, -1), tf.stack(header, -1), otherwise)
    *_, too_new, damaged = tf.unstack(
        tf.reduce_any(tf.reshape(tf.cast(members, tf.bool), [-1, 7]), 0)
    )
    message = tf.where(too_new, spec.too_new, spec.damaged)
    with tf.control_dependencies(
        [tf.raw_ops.Assert(condition=~(too_new | damaged), data=[message])]
    ):
        members = tf.cast(members, tf.int32)
    height, width, channels, method, orientation, _, _ = tf.unstack(members, axis=-1)
    return Headers(height, width, channels, tf.where(ours, method, file_method), orientation)


def _file_sizes(
    images: tf.Tensor, sizes: tf.Tensor, is_file: tf.Tensor, spec: fmt.ImageSpec
) -> tf.Tensor:
    is_png = tf.equal(tf.strings.substr(images, 0, len(fmt.PNG_MAGIC)), fmt.PNG_MAGIC)
    words = tf.io.decode_raw(images, tf.uint8, fixed_length=24)
    big_endian = tf.reverse(tf.reshape(words, [-1, 24]), [1])[:, :8]
    sizes = tf.where(
        is_png[:, None], tf.bitcast(tf.reshape(big_endian, [-1, 2, 4]), tf.int32), sizes
    )
    others = tf.where(is_file & ~is_png)

    def size(index: tf.Tensor) -> tf.Tensor:
        data = tf.gather_nd(images, index)
        return tf.cond(
            tf.equal(tf.strings.substr(data, 0, len(fmt.JPEG_MAGIC)), fmt.JPEG_MAGIC),
            lambda: tf.io.extract_jpeg_shape(data),
            lambda: tf.shape(tf.io.decode_image(data, expand_animations=False)),
        )[:2]

    found = tf.map_fn(size, others, fn_output_signature=tf.TensorSpec([2], tf.int32))
    sizes = tf.tensor_scatter_nd_update(sizes, others, found)
    pixels = tf.reduce_prod(tf.cast(sizes, tf.float32), 1)
    sane = tf.reduce_all(sizes >= 0) & tf.reduce_all(pixels <= limits.MAX_IMAGE_PIXELS)
    with tf.control_dependencies([tf.raw_ops.Assert(condition=sane, data=[spec.damaged])]):
        return tf.identity(sizes)
