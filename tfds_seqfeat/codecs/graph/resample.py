"""Decodes what a viewport needs of some images and resamples it, in a graph.

Each function takes a run of images that share their header and viewport.
"""

import functools

import numpy as np
import tensorflow as tf

from tfds_seqfeat.arrays import tf_ops
from tfds_seqfeat.codecs import format as fmt
from tfds_seqfeat.codecs import regions, wide_integers
from tfds_seqfeat.codecs.format import Header, ImageSpec
from tfds_seqfeat.codecs.graph import payloads
from tfds_seqfeat.codecs.regions import Region
from tfds_seqfeat.codecs.viewport import Viewport, pixels_under

# The ways from a region's pixels to the result, from the cheapest to the most general.
_COPY, _INTERPOLATE, _BLUR_AND_INTERPOLATE, _GENERAL = range(4)
# The colours at the edge of a partly decoded JPEG differ from the whole one's, this far in.
_JPEG_CONTEXT = 2
# A region is widened by up to this many pixels, or else to the image's edge, until its edge is
# within this share of a pixel of the result's grid.
_MOST_WIDENING, _MISALIGNMENT = 48, 0.03


def nearest(run: tf.Tensor, viewport: Viewport) -> tuple[tf.Tensor, tf.Tensor]:
    """Gives the distinct rows of the result that are not zeros, and for each row which one it is.

    Those are counted from 1, and 0 stands for a row of zeros, as most of an instance mask's are.
    Gathering single values is slow and gathering rows is fast, so columns are transposed.
    """
    count, height, width, channels = tf_ops.shape(run)
    size = viewport.sizes(tf_ops)
    rows, columns = (
        pixels_under(
            tf_ops, viewport.back.shift[axis], viewport.back.scale[axis], size[axis], stored
        )
        for axis, stored in enumerate((height, width))
    )
    lines = tf.reshape(run, [count * height, width * channels])
    wanted = tf.reshape(tf.range(count)[:, None] * height + rows, [-1])
    is_wanted = tf.math.unsorted_segment_sum(tf.ones_like(wanted), wanted, count * height) > 0
    is_filled = is_wanted & tf.reduce_any(tf.cast(lines, tf.bool), 1)
    filled = tf.gather(lines, tf_ops.flatnonzero(is_filled))
    upended = tf.transpose(tf.reshape(filled, [tf.shape(filled)[0], width, channels]), [1, 0, 2])
    narrow = tf.transpose(tf.gather(upended, columns), [1, 0, 2])
    numbers = tf.cumsum(tf_ops.int32(is_filled)) * tf_ops.int32(is_filled)
    return tf.reshape(narrow, [tf.shape(filled)[0], size[1] * channels]), tf.gather(numbers, wanted)


def plan(region: Region, antialias: bool) -> tuple[Region, tf.Tensor, tf.Tensor, tf.Tensor]:
    """Chooses the way for each of a vector of regions.

    The fast op maps whole pixels to whole pixels. So a region is widened until its edges also fall
    on those of the result's pixels, and the surplus is cut from the result.

    Returns:
        The regions, the ways, and the surplus pixels before and after each result.
    """
    spare_after = (
        tf_ops.float64(region.extent) - region.offset - region.step * tf_ops.float64(region.size)
    )
    more_before, before, fits_before = _widening(region.offset, region.step, region.start)
    more_after, after, fits_after = _widening(
        spare_after, region.step, region.whole - region.start - region.extent
    )
    fast = tf.reduce_all(fits_before & fits_after, 1)
    if antialias:
        fast &= tf.reduce_all(region.blur <= regions.MOST_OF_THREE_TAPS, 1)
        fast &= tf.reduce_prod(region.size, 1) > regions.EXACT_PIXELS
    way = tf.where(tf.reduce_any(region.blur > 0, 1), _BLUR_AND_INTERPOLATE, _INTERPOLATE)
    is_copy = tf.reduce_all(
        tf.equal(region.extent, region.size) & (tf.abs(region.step - 1) < 1e-9), 1
    )
    is_copy |= tf.equal(tf.reduce_min(region.size, 1), 0)
    widen = tf_ops.int32(fast & ~is_copy)[:, None]
    widened = region._replace(
        start=region.start - more_before * widen,
        extent=region.extent + (more_before + more_after) * widen,
    )
    return widened, tf.where(is_copy, _COPY, tf.where(fast, way, _GENERAL)), before, after


def _widening(spare: tf.Tensor, step: tf.Tensor, room: tf.Tensor) -> tuple[tf.Tensor, ...]:
    """On one side, finds how many more pixels make `spare` a whole number of steps.

    Returns:
        Those pixels, that number of steps, and whether it found any. All are `[n, 2]`.
    """
    tried = tf.minimum(np.array([*range(_MOST_WIDENING), 2**30], np.int32), room[..., None])
    steps = (spare[..., None] + tf_ops.float64(tried)) / tf.maximum(step, 1e-9)[..., None]
    fits = tf.abs(steps - tf.round(steps)) < _MISALIGNMENT
    first = tf_ops.first_true(fits)
    chosen = (tf.gather(x, first, batch_dims=2) for x in (tried, tf_ops.int32(tf.round(steps))))
    return *chosen, tf.reduce_any(fits, 2)


def smooth(
    images: tf.Tensor,
    header: Header,
    spec: ImageSpec,
    region: Region,
    way: tf.Tensor,
    before: tf.Tensor,
    after: tf.Tensor,
    antialias: bool,
) -> tf.Tensor:
    margin = tf_ops.int32(tf.equal(way, _COPY)) * _JPEG_CONTEXT
    from_jpeg = functools.partial(_jpeg_region, margin)
    decoders = {m: from_jpeg if m in fmt.JPEG_METHODS else _cut_region(m) for m in spec.methods}
    pixels = payloads.switch(header.method, decoders, images, header, spec, region)
    pixels = tf.ensure_shape(pixels, [None, None, None, spec.channels])

    is_wide = wide_integers.is_wide(spec.dtype)
    lowest = tf.reduce_min(pixels, [1, 2, 3], keepdims=True) if is_wide else None

    def floats() -> tf.Tensor:
        if is_wide:
            return wide_integers.to_floats(tf_ops, pixels, lowest)
        return tf.cast(pixels, tf.float32)  # The resizing ops are twice as fast on floats.

    def rounded(values: tf.Tensor) -> tf.Tensor:
        if is_wide:
            return wide_integers.from_floats(tf_ops, values, lowest, spec.dtype)
        return _rounded(values, spec.dtype)

    def interpolated(values: tf.Tensor) -> tf.Tensor:
        resized = tf.raw_ops.ResizeBilinear(
            images=values, size=before + region.size + after, half_pixel_centers=True
        )
        return _cut(rounded(resized), before, region.size, spec)

    def general() -> tf.Tensor:
        resized = tf.raw_ops.ScaleAndTranslate(
            images=floats(),
            size=region.size,
            scale=tf.cast(1 / region.step, tf.float32),
            translation=tf.cast(-region.offset / region.step, tf.float32),
            kernel_type="triangle",
            antialias=antialias,
        )
        return rounded(resized)

    branches = {
        _COPY: lambda: tf.slice(pixels, [0] * 4, tf.concat([[-1], region.size, [-1]], 0)),
        _INTERPOLATE: lambda: interpolated(floats()),
        _BLUR_AND_INTERPOLATE: lambda: interpolated(_blurred(floats(), region.blur)),
        _GENERAL: general,
    }
    result = tf.ensure_shape(tf.switch_case(way, branches), [None, None, None, spec.channels])
    if fmt.TURNED_JPEG in spec.methods:
        stored = result
        result = tf.cond(
            header.orientation > 1,
            lambda: payloads.upright(stored, header.orientation),
            lambda: stored,
        )
    # Only a tensor of rank 3 is reversed quickly.
    count, height, width, _ = tf.unstack(tf.shape(result), 4)
    rows = tf.reshape(result, [count * height, width, spec.channels])
    return tf.cond(region.mirrored, lambda: tf.reverse(rows, [1]), lambda: rows)


@functools.cache
def _cut_region(method: int) -> payloads.Branch:
    """Gives a function that decodes whole images and cuts the region out."""

    def cut(images: tf.Tensor, header: Header, spec: ImageSpec, region: Region) -> tf.Tensor:
        return _cut(
            payloads.DECODERS[method](images, header, spec), region.start, region.extent, spec
        )

    return cut


def _cut(run: tf.Tensor, start: tf.Tensor, extent: tf.Tensor, spec: ImageSpec) -> tf.Tensor:
    """Slicing is fast only along the last axis, so the channels join the width."""
    count, height, width, _ = tf.unstack(tf.shape(run), 4)
    scale = [1, spec.channels]
    rows = tf.reshape(run, [count, height, width * spec.channels])
    part = tf.slice(
        rows, tf.concat([[0], start * scale], 0), tf.concat([[count], extent * scale], 0)
    )
    return tf.reshape(part, tf.concat([[count], extent, [spec.channels]], 0))


def _jpeg_region(
    margin: tf.Tensor, images: tf.Tensor, header: Header, spec: ImageSpec, region: Region
) -> tf.Tensor:
    skipped = tf_ops.int32(tf.equal(header.method, fmt.TURNED_JPEG)) * fmt.HEADER.size
    data = tf.strings.substr(images[0], skipped, -1)
    start = tf.maximum(region.start - margin, 0)
    stop = tf.minimum(region.start + region.extent + margin, region.whole)
    # At a reduced size, libjpeg leaves out the colours of some samplings if it also cuts columns.
    is_uncut = (region.reduction > 1) & [False, True]
    start, stop = tf.where(is_uncut, 0, start), tf.where(is_uncut, region.whole, stop)
    decode = functools.partial(
        tf.io.decode_and_crop_jpeg,
        data,
        tf.concat([start, stop - start], 0),
        spec.channels,
        dct_method="INTEGER_ACCURATE",
    )
    branch = tf.reduce_sum(tf_ops.int32(region.reduction >= fmt.JPEG_REDUCTIONS[1:]))
    image = tf.switch_case(
        branch, [functools.partial(decode, ratio=n) for n in fmt.JPEG_REDUCTIONS]
    )
    return _cut(tf.expand_dims(image, 0), region.start - start, region.extent, spec)


def _blurred(values: tf.Tensor, variances: tf.Tensor) -> tf.Tensor:
    """Applies the three-tap filter along each axis that needs it. Edge pixels are repeated."""
    shape = tf.shape(values)
    channels = values.shape[3]
    rows = tf.reshape(values, [shape[0], shape[1], shape[2] * channels])

    def along(rows: tf.Tensor, axis: int, width: int) -> tf.Tensor:
        weight = tf.cast(variances[axis - 1], tf.float32) / 2

        def blurred() -> tf.Tensor:
            first, rest = tf.split(rows, [width, -1], axis)
            most, last = tf.split(rows, [-1, width], axis)
            neighbours = tf.concat([first, most], axis) + tf.concat([rest, last], axis)
            return rows * (1 - 2 * weight) + neighbours * weight

        return tf.cond(weight > 0, blurred, lambda: rows)

    return tf.reshape(along(along(rows, 1, 1), 2, channels), shape)


def _rounded(values: tf.Tensor, dtype: np.dtype) -> tf.Tensor:
    if dtype.kind == "u":
        return tf.cast(values + 0.5, dtype)
    return tf.cast(values if dtype.kind == "f" else tf.round(values), dtype)
