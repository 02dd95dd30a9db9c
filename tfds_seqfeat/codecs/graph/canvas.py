"""The `Canvas` of the graph: it lays images onto one padded tensor, writing each byte once.

Each op costs time whatever its size, so neighbouring images with equal headers are decoded
together, as a run. Tensors cannot be written in place, so the canvas is joined from the runs and
the gaps between them.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfds_seqfeat.arrays import tf_ops
from tfds_seqfeat.arrays.backend import Number, PadValue
from tfds_seqfeat.codecs import format as fmt
from tfds_seqfeat.codecs.graph import payloads, resample
from tfds_seqfeat.codecs.graph.headers import members, read_headers
from tfds_seqfeat.codecs.graph.payloads import BLOCK, is_one_of
from tfds_seqfeat.codecs.regions import Region, regions
from tfds_seqfeat.codecs.viewport import Interpolation, Viewport
from tfds_seqfeat.data.column import locate

__all__ = ["hold", "paint", "read_headers"]

# Equal images are decoded together up to this size, which stays in a core's cache.
_RUN_BYTES = 1 << 20
# What one turn of the loop over runs and one row cut as a string cost, in bytes moved.
_RUN_COST, _ROW_COST = 384 << 10, 512
_MOST_BYTES_AS_ROWS = 1 << 28
_ALIGNMENT = 64


class _Job(NamedTuple):
    images: tf.Tensor
    headers: tf.Tensor
    spec: fmt.ImageSpec
    tops: tf.Tensor
    rows: Number
    row_values: Number
    fill: PadValue

    @property
    def padding(self) -> tf.Tensor:
        return tf_ops.padding_value(self.fill, self.spec.dtype)


def hold(values: tf.Tensor, sizes: tf.Tensor) -> tuple[tf.Tensor, Number]:
    """Makes a vector of raw images from padded ones, and gives their pitch.

    Each becomes a string of bytes, the one kind of tensor whose items can differ in size.
    """
    count, height, width, channels = tf_ops.shape(values)
    pitch = width * channels * values.dtype.size
    step = tf_ops.int64(height * pitch)
    # A serialised tensor of numbers ends with their bytes.
    whole = tf.io.serialize_tensor(tf.reshape(values, [-1]))
    starts = tf_ops.int64(tf.strings.length(whole)) - step * tf_ops.int64(count - tf.range(count))
    return tf.strings.substr(whole, starts, tf_ops.int64(sizes[:, 0] * pitch)), pitch


def paint(
    images: tf.Tensor,
    headers: tf.Tensor,
    spec: fmt.ImageSpec,
    tops: tf.Tensor,
    canvas_size: tuple[Number, Number],
    viewports: tf.Tensor | None,
    interpolation: Interpolation,
    fill: PadValue,
) -> tf.Tensor:
    rows, width = canvas_size
    job = _Job(images, headers, spec, tops, rows, width * (spec.channels or 0), fill)
    if viewports is not None:
        flat = _by_viewports(job, viewports, interpolation)
    else:
        flat = _as_stored(job)
    return tf.reshape(flat, [rows, width, spec.channels])


def _as_stored(job: _Job) -> tf.Tensor:
    spec, header = job.spec, members(job.headers)
    first = _run_starts(job, job.headers, ~is_one_of(header.method, fmt.ZSTD_METHODS))

    def decode_run(images: tf.Tensor, start: tf.Tensor) -> tf.Tensor:
        return payloads.decode_run(images, members(tf.gather(job.headers, start)), spec)

    def by_runs() -> tf.Tensor:
        return _by_runs(job, first, header.height, header.width, decode_run)

    if not spec.headers:
        return by_runs()
    real_rows = tf.reduce_sum(tf.cast(header.height + BLOCK, tf.float32))
    row_bytes = tf.cast(job.row_values, tf.float32) * spec.dtype.itemsize
    budget = tf.minimum(tf.cast(tf.size(first), tf.float32) * _RUN_COST, _MOST_BYTES_AS_ROWS)
    is_small = (row_bytes > 0) & (real_rows * (row_bytes + _ROW_COST) < budget)
    all_zstd = tf.reduce_all(is_one_of(header.method, fmt.ZSTD_METHODS))
    return tf.cond(is_small & all_zstd, lambda: _by_rows(job), by_runs)


def _by_viewports(job: _Job, viewports: tf.Tensor, interpolation: Interpolation) -> tf.Tensor:
    alone = ~is_one_of(members(job.headers).method, fmt.ZSTD_METHODS)
    first = _run_starts(job, tf.concat([tf_ops.float64(job.headers), viewports], 1), alone)
    height, width = tf.unstack(Viewport.of(viewports).sizes(tf_ops), 2, axis=1)

    if interpolation == "nearest":
        return _by_nearest(job, viewports, first, height)
    antialias = interpolation == "bilinear"
    planned, *rest = resample.plan(
        regions(tf_ops, job.headers, Viewport.of(viewports), interpolation), antialias
    )

    def smooth(images: tf.Tensor, start: tf.Tensor) -> tf.Tensor:
        header, way, before, after, *region = (
            tf.gather(x, start) for x in (job.headers, *rest, *planned)
        )
        return resample.smooth(
            images, members(header), job.spec, Region(*region), way, before, after, antialias
        )

    return _by_runs(job, first, height, width, smooth)


def _by_nearest(job: _Job, viewports: tf.Tensor, first: tf.Tensor, heights: tf.Tensor) -> tf.Tensor:
    """Collects the distinct rows of every run, and gathers the whole canvas from them at once."""
    runs, starts = tf.size(first), tf.concat([first, [tf.size(job.tops)]], 0)

    def step(
        i: tf.Tensor, total: tf.Tensor, rows: tf.TensorArray, sources: tf.TensorArray
    ) -> tuple[object, ...]:
        start = starts[i]
        header = members(tf.gather(job.headers, start))
        run = payloads.decode_run(job.images[start : starts[i + 1]], header, job.spec)
        distinct, numbers = resample.nearest(run, Viewport.of(tf.gather(viewports, start)))
        if job.fill is not None:  # A row of padding cannot then stand for a row of zeros.
            distinct, numbers = tf.pad(distinct, [[1, 0], [0, 0]]), numbers + 1
        count, values = tf.unstack(tf.shape(distinct))
        widths = [[0, 0], [0, job.row_values - values]]
        distinct = tf.reshape(tf.pad(distinct, widths, constant_values=job.padding), [-1])
        numbers = tf.where(numbers > 0, numbers + total, 0)
        return i + 1, total + count, rows.write(i + 1, distinct), sources.write(i + 1, numbers)

    def starting_with(piece: tf.Tensor) -> tf.TensorArray:
        return tf.TensorArray(piece.dtype, runs + 1, infer_shape=False, element_shape=[None]).write(
            0, piece
        )

    initial = (
        0,
        0,
        starting_with(tf.fill([job.row_values], job.padding)),
        starting_with(tf.zeros([0], tf.int32)),
    )
    _, total, rows, sources = tf.while_loop(
        lambda i, *_: i < runs, step, initial, parallel_iterations=1
    )
    image, row = locate(tf_ops, tf_ops.splits_from(heights))
    everywhere = tf.math.unsorted_segment_sum(
        sources.concat(), tf.gather(job.tops, image) + row, job.rows
    )
    return tf.gather(tf.reshape(rows.concat(), [total + 1, job.row_values]), everywhere)


def _run_starts(job: _Job, facts: tf.Tensor, alone: tf.Tensor) -> tf.Tensor:
    """Gives the index of the first image of each run.

    The images of a run have equal rows in `facts`, and lie equally far apart on the canvas. An
    image that is marked `alone` starts a new run.
    """
    header = members(job.headers)
    distances = tf.cast(tf.roll(job.tops, -1, 0) - job.tops, facts.dtype)
    key = tf.concat([facts, distances[:, None]], 1)
    changes = tf.reduce_any(tf.not_equal(key, tf.roll(key, 1, 0)), 1)
    pixels = _RUN_BYTES // (job.spec.dtype.itemsize * (job.spec.channels or 1))
    longest = pixels // (header.height * header.width + 1) + 1
    return tf_ops.flatnonzero(changes | alone | tf.equal(tf.range(tf.size(alone)) % longest, 0))


def _by_rows(job: _Job) -> tf.Tensor:
    """Paints small zstd images of any sizes with no loop over them.

    All are unzipped into one string. `substr` cuts that into rows, `decode_raw` pads those to one
    length, and one gather puts them in their places. Where sizes differ, each run would be a single
    image, and a turn of that loop costs more than a small image does.
    """
    height, width, _, method, _, pitch = members(job.headers)
    row_bytes = job.row_values * job.spec.dtype.itemsize
    is_summed = tf_ops.int32(tf.equal(method, fmt.ROW_DIFFERENCES))
    start = tf.cumsum(height * pitch, exclusive=True)
    blocks = (height + (BLOCK - 1)) // BLOCK
    facts = tf.stack([blocks, is_summed, start, pitch, height, width, job.tops])
    # Each image fills whole blocks of rows. First comes a blank one, the source of all padding,
    # and then the images whose rows are differences.
    facts = tf.gather(facts, tf.math.top_k(is_summed, tf.size(method)).indices, axis=1)
    facts = tf.concat([[[1], [1], [0], [0], [0], [0], [0]], facts], 1)
    blocks, is_summed = facts[0], facts[1]
    ends, block = tf.cumsum(blocks), tf.range(tf.reduce_sum(blocks))
    owner = tf.raw_ops.UpperBound(sorted_inputs=[ends], values=[block])[0]
    first_block = tf.gather(ends - blocks, owner)
    _, _, start, pitch, height, width, top = tf.unstack(tf.gather(facts, owner, axis=1))

    # From here on, plane k holds row k of every block.
    row = (block - first_block) * BLOCK + np.arange(BLOCK, dtype=np.int32)[:, None]
    real = tf.cast(row < height, tf.int32)
    content = tf.reshape(tf.strings.reduce_join(payloads.unzip(job.images)), [1, 1])
    pieces = tf.strings.substr(content, start + row * pitch * real, pitch * real)
    padded_bytes = row_bytes + -row_bytes % _ALIGNMENT
    planes = tf.unstack(tf.io.decode_raw(pieces, tf.int64, fixed_length=padded_bytes), BLOCK)
    summed = tf.reduce_sum(blocks * is_summed)
    differences, plain = zip(*(tf.split(plane, [summed, -1]) for plane in planes), strict=True)
    sums = payloads.sum_rows(differences, first_block[:summed])
    words = tf.concat([part for pair in zip(sums, plain, strict=True) for part in pair], 0)
    if job.fill is not None:
        words = tf.reshape(words, [BLOCK, *tf_ops.shape(planes[0])]) + _padding_words(
            job, width, padded_bytes
        )
    decoded = tf.reshape(tf.bitcast(words, tf.uint8), [-1, padded_bytes])[:, :row_bytes]
    numbers = tf.reshape(tf.range(tf.size(row)), tf.shape(row))
    sources = tf.math.unsorted_segment_sum(numbers, (top + row + 1) * real - 1, job.rows)
    return payloads.as_dtype(tf.gather(decoded, sources), [-1], job.spec.dtype)


def _padding_words(job: _Job, widths: tf.Tensor, row_bytes: Number) -> tf.Tensor:
    """Gives rows of int64 that are zero for this many pixels, and hold the padding after them."""
    pattern = np.frombuffer(np.array(job.fill, job.spec.dtype).tobytes(), np.uint8)
    row = tf.tile(pattern, [row_bytes // len(pattern)])
    distinct, numbers = tf.unique(widths * (len(pattern) * (job.spec.channels or 0)))
    rows = tf.cast(tf.range(row_bytes) >= distinct[:, None], tf.uint8) * row
    words = tf.bitcast(tf.reshape(rows, [-1, row_bytes // fmt.WORD, fmt.WORD]), tf.int64)
    return tf.gather(words, numbers)


def _by_runs(
    job: _Job,
    first: tf.Tensor,
    heights: tf.Tensor,
    widths: tf.Tensor,
    decode_run: Callable[[tf.Tensor, tf.Tensor], tf.Tensor],
) -> tf.Tensor:
    """Decodes a run at a time, then joins the runs and the gaps between them.

    `decode_run` takes a run's images and the index of its first.
    """
    spec, channels = job.spec, job.spec.channels
    facts = tf.stack([job.tops, tf.roll(job.tops, -1, 0), heights, widths])
    tops, next_tops, heights, widths = tf.unstack(tf.gather(facts, first, axis=1))
    counts = tf.concat([first, [tf.size(job.tops)]], 0)[1:] - first
    # The rows below a lone image join the gap.
    strides = tf.where(counts > 1, next_tops - tops, heights)
    table = tf.stack([first, counts, strides, heights, widths], 1)
    gaps = tf.concat([tops, [job.rows]], 0) - tf.concat([[0], tops + counts * strides], 0)
    gaps = tf.cast(gaps, tf.int64) * tf.cast(job.row_values, tf.int64)
    # A slice shares its source's memory only if its size is aligned, so a gap is two slices.
    gaps = tf.stack([gaps - gaps % _ALIGNMENT, gaps % _ALIGNMENT], 1)
    padding = tf.fill([tf.reduce_max(gaps)], job.padding)

    def write_gap(i: tf.Tensor, pieces: tf.TensorArray) -> tf.TensorArray:
        for part, size in enumerate(tf.split(tf.gather(gaps, i), 2)):
            pieces = pieces.write(3 * i + part, tf.slice(padding, np.zeros(1, np.int64), size))
        return pieces

    def step(i: tf.Tensor, pieces: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
        start, count, stride, height, width = tf.unstack(tf.gather(table, i), 5)
        run = decode_run(tf.slice(job.images, [start], [count]), start)
        values = width * channels
        run = tf.reshape(run, [count, height, values])
        around = [[0, 0], [0, stride - height], [0, job.row_values - values]]
        run = tf.pad(run, around, constant_values=job.padding)
        return i + 1, write_gap(i, pieces).write(3 * i + 2, tf.reshape(run, [-1]))

    runs = tf.size(first)
    pieces = tf.TensorArray(spec.dtype, 3 * runs + 2, infer_shape=False, element_shape=[None])
    _, pieces = tf.while_loop(lambda i, _: i < runs, step, (0, pieces), parallel_iterations=1)
    return write_gap(runs, pieces).concat()
