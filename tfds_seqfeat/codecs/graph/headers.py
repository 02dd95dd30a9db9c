"""Reads and checks the headers of stored images in a graph."""

import tensorflow as tf

from tfds_seqfeat import limits
from tfds_seqfeat.arrays import tf_ops
from tfds_seqfeat.codecs import format as fmt
from tfds_seqfeat.codecs.graph.payloads import is_one_of

_MEMBERS = len(fmt.Header._fields)


def read_headers(images: tf.Tensor, spec: fmt.ImageSpec) -> tf.Tensor:
    """Gives a row of `Header` members for each image. Plain files are asked for their size."""
    headers = own_headers(images, spec)
    if not spec.files:
        return headers
    own, rest = tf.split(headers, [2, _MEMBERS - 2], 1)
    if None not in spec.shape[:2]:
        sizes = tf.zeros_like(own) + spec.shape[:2]
    else:
        is_file = is_one_of(members(headers).method, fmt.FILE_METHODS)
        sizes = tf.cond(
            tf.reduce_any(is_file), lambda: _file_sizes(images, own, is_file, spec), lambda: own
        )
    return tf.concat([tf.ensure_shape(sizes, [None, 2]), rest], 1)


def members(headers: tf.Tensor) -> fmt.Header:
    """Names the entries of one row of headers, or the columns of many."""
    return fmt.Header(*tf.unstack(headers, _MEMBERS, axis=-1))


def own_headers(images: tf.Tensor, spec: fmt.ImageSpec) -> tf.Tensor:
    """Reads our own header, of one image or a vector. A plain file gets its method and no size."""
    magic = tf.expand_dims(tf.strings.substr(images, 0, len(fmt.MAGIC)), -1)
    # A row ends with two faults. Where only our own bytes may be, anything else is one.
    other, jpeg = (
        tf.constant([*fmt.Header(0, 0, 0, method), 0, not spec.files], tf.int64)
        for method in (fmt.OTHER_FILE, fmt.JPEG_FILE)
    )
    rows = tf.where(tf.equal(magic, fmt.JPEG_MAGIC), jpeg if spec.jpegs else other, other)
    if not spec.headers:
        return tf.cast(rows[..., :_MEMBERS], tf.int32)
    words = tf.cast(tf.io.decode_raw(images, tf.int32, fixed_length=fmt.WORDS.size), tf.int64)
    header, *faults = fmt.unpack(
        tf.unstack(words, 8, axis=-1),
        tf.cast(tf.strings.length(images), tf.int64),
        spec,
        lambda table, row: tf.unstack(tf.gather(table, row), table.shape[1], axis=-1),
    )
    rows = tf.where(tf.equal(magic, fmt.MAGIC), tf.stack([*header, *faults], -1), rows)
    headers, faults = tf.split(rows, [_MEMBERS, 2], -1)
    too_new, damaged = tf.unstack(tf.reduce_any(tf.reshape(tf.cast(faults, tf.bool), [-1, 2]), 0))
    checks = [
        tf_ops.assertion(~too_new, [spec.too_new]),
        tf_ops.assertion(too_new | ~damaged, [spec.damaged]),
    ]
    with tf.control_dependencies(checks):
        return tf.cast(headers, tf.int32)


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
    return tf_ops.checked(sizes, sane, [spec.damaged])
