"""Decodes stored images in a TensorFlow graph. `decode_np` has the same functions for NumPy."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfds_seqfeat import limits
from tfds_seqfeat.codecs import format as fmt
from tfds_seqfeat.codecs import payloads_tf

# Equal images are decoded together up to this size, which stays in a core's cache.
_RUN_BYTES = 1 << 20
# Up to this size, cutting all images into rows at once beats a loop over them.
_TINY_BYTES = 8192
_ALIGNMENT = 64


class Headers(NamedTuple):
    """int32, with one entry for each image."""

    sizes: tf.Tensor
    channels: tf.Tensor
    method: tf.Tensor
    orientation: tf.Tensor


def read_headers(images: tf.Tensor, spec: fmt.ImageSpec) -> Headers:
    """The checked headers of a vector of stored images; for plain files, what they would say."""
    headers = _own_headers(images, spec)
    if not spec.files:
        return headers
    if None not in spec.shape[:2]:
        return headers._replace(sizes=tf.zeros_like(headers.sizes) + spec.shape[:2])
    is_file = headers.method >= fmt.JPEG_FILE
    sizes = tf.cond(
        tf.reduce_any(is_file),
        lambda: _file_sizes(images, headers.sizes, is_file, spec),
        lambda: headers.sizes,
    )
    return headers._replace(sizes=tf.ensure_shape(sizes, [None, 2]))


def decode(data: tf.Tensor, spec: fmt.ImageSpec) -> tf.Tensor:
    """One image."""
    images = tf.reshape(data, [1])
    headers = Headers(*(tf.squeeze(member, 0) for member in _own_headers(images, spec)))
    return tf.ensure_shape(tf.squeeze(_decode_run(images, headers, spec, None), 0), spec.shape)


def paint(
    images: tf.Tensor,
    headers: Headers,
    spec: fmt.ImageSpec,
    tops: tf.Tensor,
    canvas_size: tuple[tf.Tensor, tf.Tensor],
    resized: tf.Tensor | None,
) -> tf.Tensor:
    """Decodes images onto one `[rows, width, channels]` tensor of zeros, each from its top row."""
    rows, width = canvas_size
    canvas = (images, headers, spec, tops, rows, width)
    if resized is not None or not spec.headers:
        flat = _paint_runs(*canvas, resized)
    else:
        tallest = tf.reduce_max(headers.sizes[:, 0])
        slot = tf.cast(tallest, tf.float32) * tf.cast(width, tf.float32)
        is_tiny = (slot > 0) & (slot <= _TINY_BYTES / (spec.dtype.itemsize * (spec.channels or 1)))
        flat = tf.cond(
            tf.equal(tf.reduce_max(headers.method), fmt.PLAIN) & is_tiny,
            lambda: _paint_rows(*canvas),
            lambda: _paint_runs(*canvas, None),
        )
    return tf.reshape(flat, [rows, width, spec.channels])


def _own_headers(images: tf.Tensor, spec: fmt.ImageSpec) -> Headers:
    """Plain files get their method, and zeros for the rest."""
    magic = tf.strings.substr(images, 0, len(fmt.MAGIC))
    file_method = fmt.OTHER_FILE - tf.cast(tf.equal(magic, fmt.JPEG_MAGIC) & spec.jpegs, tf.int32)
    if not spec.headers:
        zeros = tf.zeros_like(file_method)
        return Headers(tf.stack([zeros, zeros], 1), zeros, file_method, zeros)
    ours = tf.equal(magic, fmt.MAGIC)
    words = tf.cast(tf.io.decode_raw(images, tf.int32, fixed_length=fmt.WORDS.size), tf.int64)
    words = tf.unstack(tf.reshape(words, [-1, 8]), axis=1)
    header = fmt.unpack(words, tf.cast(tf.strings.length(images), tf.int64), spec)
    members = tf.where(ours, tf.stack(header), 0 if spec.files else [[0]] * 6 + [[1]])
    *_, too_new, damaged = tf.unstack(tf.reduce_any(tf.cast(members, tf.bool), 1))
    message = tf.where(too_new, spec.too_new, spec.damaged)
    with tf.control_dependencies(
        [tf.raw_ops.Assert(condition=~(too_new | damaged), data=[message])]
    ):
        members = tf.cast(members, tf.int32)
    height, width, channels, method, orientation, _, _ = tf.unstack(members)
    return Headers(
        tf.stack([height, width], 1), channels, tf.where(ours, method, file_method), orientation
    )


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


def _decode_run(
    images: tf.Tensor, header: Headers, spec: fmt.ImageSpec, resized: tf.Tensor | None
) -> tf.Tensor:
    """`[n, height, width, channels]` from images that share one header. Files come singly."""
    channels = spec.channels or header.channels
    from_zstd = functools.partial(payloads_tf.from_zstd, images, header.sizes, channels, spec.dtype)
    branches = {}
    if spec.headers:
        branches[fmt.PLAIN] = lambda: from_zstd(fmt.PLAIN)
        branches[fmt.ROW_DIFFERENCES] = lambda: from_zstd(fmt.ROW_DIFFERENCES)
    if spec.jpegs:
        branches[fmt.JPEG_FILE] = lambda: payloads_tf.from_jpeg(
            images, header.method, header.sizes, header.orientation, spec, resized
        )
    if spec.files:
        branches[fmt.OTHER_FILE] = lambda: payloads_tf.from_file(images, spec)
    # A turned JPEG takes the next branch along, which is the plain JPEG's.
    branch_of = np.searchsorted(list(branches), range(fmt.OTHER_FILE + 1)).astype(np.int32)
    run = tf.switch_case(tf.gather(branch_of, header.method), list(branches.values()))
    run = tf.ensure_shape(run, [None, None, None, spec.channels])
    return run if resized is None else payloads_tf.resize(run, resized, spec)


def _paint_rows(
    images: tf.Tensor,
    headers: Headers,
    spec: fmt.ImageSpec,
    tops: tf.Tensor,
    rows: tf.Tensor,
    width: tf.Tensor,
) -> tf.Tensor:
    """Paints plain zstd images with no loop: each row becomes a string, padded as it is read."""
    pixel_bytes = spec.dtype.itemsize * (spec.channels or 0)
    heights, widths = tf.split(headers.sizes, 2, 1)
    row = tf.range(tf.reduce_max(heights))
    lengths = tf.cast(row < heights, tf.int32) * (widths * pixel_bytes)
    pieces = tf.strings.substr(payloads_tf.unzip(images)[:, None], row * lengths, lengths)
    pieces = tf.io.decode_raw(pieces, tf.uint8, fixed_length=width * pixel_bytes)
    # Rows past an image's end are zeros, which may be added anywhere.
    targets = tf.minimum(tops[:, None] + row, rows - 1)[..., None]
    canvas = tf.scatter_nd(targets, pieces, [rows, width * pixel_bytes])
    return payloads_tf.as_dtype(canvas, [rows, width * spec.channels], spec.dtype)


def _paint_runs(
    images: tf.Tensor,
    headers: Headers,
    spec: fmt.ImageSpec,
    tops: tf.Tensor,
    rows: tf.Tensor,
    width: tf.Tensor,
    resized: tf.Tensor | None,
) -> tf.Tensor:
    """Paints runs of equal images in a loop, and joins runs and gaps in one write."""
    channels = spec.channels or 0
    sizes = headers.sizes if resized is None else resized
    first, counts, strides = _find_runs(headers, tops, channels * spec.dtype.itemsize)
    run_sizes, run_tops = tf.gather(sizes, first), tf.gather(tops, first)
    heights, widths = tf.unstack(run_sizes, 2, axis=1)
    strides = tf.where(counts > 1, strides, heights)  # The rows below a lone image join the gap.
    gaps = tf.concat([run_tops, [rows]], 0) - tf.concat([[0], run_tops + counts * strides], 0)
    gaps = tf.cast(gaps, tf.int64) * tf.cast(width * channels, tf.int64)
    # A slice shares its source's memory only if its size is aligned, so a gap is two slices.
    gaps = tf.stack([gaps - gaps % _ALIGNMENT, gaps % _ALIGNMENT], 1)
    zeros = tf.zeros([tf.reduce_max(gaps)], spec.dtype)
    run_headers = [tf.gather(member, first) for member in headers[1:]]
    stored_height, stored_width = tf.unstack(tf.gather(headers.sizes, first), 2, axis=1)
    table = tf.stack(
        [first, counts, strides, heights, widths, stored_height, stored_width, *run_headers],
        1,
    )

    def write_gap(i: tf.Tensor, pieces: tf.TensorArray) -> tf.TensorArray:
        for part, size in enumerate(tf.split(tf.gather(gaps, i), 2)):
            pieces = pieces.write(3 * i + part, tf.slice(zeros, np.zeros(1, np.int64), size))
        return pieces

    def step(i: tf.Tensor, pieces: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
        start, count, stride, height, run_width, *header = tf.unstack(tf.gather(table, i), 10)
        run = _decode_run(
            tf.slice(images, [start], [count]),
            Headers(tf.stack(header[:2]), *header[2:]),
            spec,
            None if resized is None else tf.stack([height, run_width]),
        )
        run = tf.reshape(run, [count, height, run_width * channels])
        run = tf.pad(run, [[0, 0], [0, stride - height], [0, (width - run_width) * channels]])
        return i + 1, write_gap(i, pieces).write(3 * i + 2, tf.reshape(run, [-1]))

    runs = tf.size(first)
    pieces = tf.TensorArray(spec.dtype, 3 * runs + 2, infer_shape=False, element_shape=[None])
    _, pieces = tf.while_loop(lambda i, _: i < runs, step, (0, pieces), parallel_iterations=1)
    return write_gap(runs, pieces).concat()


def _find_runs(
    headers: Headers, tops: tf.Tensor, pixel_bytes: int
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Each run's first image, its count, and the rows from one of its images to the next."""
    count = tf.size(tops)
    strides = tf.roll(tops, -1, 0) - tops
    key = tf.concat([headers.sizes, tf.stack([headers.method, strides], 1)], 1)
    changes = tf.reduce_any(tf.not_equal(key, tf.roll(key, 1, 0)), 1)
    together = _RUN_BYTES // pixel_bytes // tf.maximum(tf.reduce_prod(headers.sizes, 1), 1) + 1
    starts = changes | (headers.method >= fmt.TURNED_JPEG) | tf.equal(tf.range(count) % together, 0)
    first = tf.cast(tf.reshape(tf.where(starts), [-1]), tf.int32)
    return first, tf.concat([first, [count]], 0)[1:] - first, tf.gather(strides, first)
