"""Lays decoded images onto one tensor of zeros, writing each of its bytes once."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfds_seqfeat.codecs import format as fmt
from tfds_seqfeat.codecs import payloads_tf
from tfds_seqfeat.codecs.payloads_tf import BLOCK, Headers

# Equal images are decoded together up to this size, which stays in a core's cache.
_RUN_BYTES = 1 << 20
# What one turn of the loop over runs and one row cut as a string cost, in bytes moved.
_RUN_COST, _ROW_COST = 384 << 10, 512
_MOST_BYTES_AS_ROWS = 1 << 28
_ALIGNMENT = 64


class _Job(NamedTuple):
    images: tf.Tensor
    headers: Headers
    spec: fmt.ImageSpec
    tops: tf.Tensor
    rows: Any
    row_values: Any


def paint(
    images: tf.Tensor,
    headers: Headers,
    spec: fmt.ImageSpec,
    tops: tf.Tensor,
    canvas_size: tuple[Any, Any],
    resized: tf.Tensor | None,
) -> tf.Tensor:
    """Decodes images onto one `[rows, width, channels]` tensor, each from its top row."""
    rows, width = canvas_size
    job = _Job(images, headers, spec, tops, rows, width * spec.channels)
    first = _run_starts(job)
    if resized is not None or not spec.headers:
        flat = _by_runs(job, first, resized)
    else:
        real_rows = tf.reduce_sum(tf.cast(headers.height + BLOCK, tf.float32))
        row_bytes = tf.cast(job.row_values, tf.float32) * spec.dtype.itemsize
        budget = tf.minimum(tf.cast(tf.size(first), tf.float32) * _RUN_COST, _MOST_BYTES_AS_ROWS)
        is_small = (row_bytes > 0) & (real_rows * (row_bytes + _ROW_COST) < budget)
        flat = tf.cond(
            is_small & (tf.reduce_max(headers.method) < fmt.TURNED_JPEG),
            lambda: _by_rows(job),
            lambda: _by_runs(job, first, None),
        )
    return tf.reshape(flat, [rows, width, spec.channels])


def _run_starts(job: _Job) -> tf.Tensor:
    """A run is equal zstd images that lie equally far apart, or one file."""
    height, width, _, method, _ = job.headers
    key = tf.stack([height, width, method, tf.roll(job.tops, -1, 0) - job.tops])
    changes = tf.reduce_any(tf.not_equal(key, tf.roll(key, 1, 1)), 0)
    pixels = _RUN_BYTES // (job.spec.dtype.itemsize * (job.spec.channels or 1))
    is_full = tf.equal(tf.range(tf.size(method)) % (pixels // (height * width + 1) + 1), 0)
    starts = tf.where(changes | is_full | (method >= fmt.TURNED_JPEG))
    return tf.cast(tf.reshape(starts, [-1]), tf.int32)


def _by_rows(job: _Job) -> tf.Tensor:
    """For small zstd images, with no loop: each row is cut as a string and padded as it is read."""
    height, width, channels, method, _ = job.headers
    itemsize, row_bytes = job.spec.dtype.itemsize, job.row_values * job.spec.dtype.itemsize
    pitch = fmt.pitch(width * channels * itemsize, method)
    start = tf.cumsum(height * pitch, exclusive=True)
    facts = tf.stack([(height + (BLOCK - 1)) // BLOCK, method, start, pitch, height, job.tops])
    # Each image fills whole blocks of rows. First comes a blank one, the source of all padding,
    # and then the images whose rows are differences.
    facts = tf.gather(facts, tf.math.top_k(method, tf.size(method)).indices, axis=1)
    facts = tf.concat([[[1], [1], [0], [0], [0], [0]], facts], 1)
    blocks, method = facts[0], facts[1]
    ends, block = tf.cumsum(blocks), tf.range(tf.reduce_sum(blocks))
    owner = tf.raw_ops.UpperBound(sorted_inputs=[ends], values=[block])[0]
    first_block = tf.gather(ends - blocks, owner)
    _, _, start, pitch, height, top = tf.unstack(tf.gather(facts, owner, axis=1))

    # From here on, plane k holds row k of every block.
    row = (block - first_block) * BLOCK + np.arange(BLOCK, dtype=np.int32)[:, None]
    real = tf.cast(row < height, tf.int32)
    content = tf.reshape(tf.strings.reduce_join(payloads_tf.unzip(job.images)), [1, 1])
    pieces = tf.strings.substr(content, start + row * pitch * real, pitch * real)
    padded_bytes = row_bytes + -row_bytes % _ALIGNMENT
    planes = tf.unstack(tf.io.decode_raw(pieces, tf.int64, fixed_length=padded_bytes), BLOCK)
    summed = tf.reduce_sum(blocks * method)
    differences, plain = zip(*(tf.split(plane, [summed, -1]) for plane in planes), strict=True)
    sums = payloads_tf.sum_rows(differences, first_block[:summed])
    words = tf.concat([part for pair in zip(sums, plain, strict=True) for part in pair], 0)
    decoded = tf.reshape(tf.bitcast(words, tf.uint8), [-1, padded_bytes])[:, :row_bytes]
    numbers = tf.reshape(tf.range(tf.size(row)), tf.shape(row))
    sources = tf.math.unsorted_segment_sum(numbers, (top + row + 1) * real - 1, job.rows)
    return payloads_tf.as_dtype(tf.gather(decoded, sources), [-1], job.spec.dtype)


def _by_runs(job: _Job, first: tf.Tensor, resized: tf.Tensor | None) -> tf.Tensor:
    """Decodes a run at a time, then joins the runs and the gaps between them."""
    spec, channels = job.spec, job.spec.channels
    sizes = job.headers[:2] if resized is None else tf.unstack(resized, 2, axis=1)
    facts = tf.stack([job.tops, tf.roll(job.tops, -1, 0), *sizes, *job.headers])
    tops, next_tops, heights, *rest = tf.unstack(tf.gather(facts, first, axis=1))
    counts = tf.concat([first, [tf.size(job.tops)]], 0)[1:] - first
    # The rows below a lone image join the gap.
    strides = tf.where(counts > 1, next_tops - tops, heights)
    table = tf.stack([first, counts, strides, heights, *rest], 1)
    gaps = tf.concat([tops, [job.rows]], 0) - tf.concat([[0], tops + counts * strides], 0)
    gaps = tf.cast(gaps, tf.int64) * tf.cast(job.row_values, tf.int64)
    # A slice shares its source's memory only if its size is aligned, so a gap is two slices.
    gaps = tf.stack([gaps - gaps % _ALIGNMENT, gaps % _ALIGNMENT], 1)
    zeros = tf.zeros([tf.reduce_max(gaps)], spec.dtype)

    def write_gap(i: tf.Tensor, pieces: tf.TensorArray) -> tf.TensorArray:
        for part, size in enumerate(tf.split(tf.gather(gaps, i), 2)):
            pieces = pieces.write(3 * i + part, tf.slice(zeros, np.zeros(1, np.int64), size))
        return pieces

    def step(i: tf.Tensor, pieces: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
        start, count, stride, height, width, *header = tf.unstack(tf.gather(table, i), 10)
        size = None if resized is None else tf.stack([height, width])
        run = payloads_tf.decode_run(
            tf.slice(job.images, [start], [count]), Headers(*header), spec, size
        )
        values = width * channels
        run = tf.reshape(run, [count, height, values])
        run = tf.pad(run, [[0, 0], [0, stride - height], [0, job.row_values - values]])
        return i + 1, write_gap(i, pieces).write(3 * i + 2, tf.reshape(run, [-1]))

    runs = tf.size(first)
    pieces = tf.TensorArray(spec.dtype, 3 * runs + 2, infer_shape=False, element_shape=[None])
    _, pieces = tf.while_loop(lambda i, _: i < runs, step, (0, pieces), parallel_iterations=1)
    return write_gap(runs, pieces).concat()
