"""Decodes one image, as `tfds.load` does for each example of a field outside any sequence.

Checking a header in full takes some 60 ops, several times the cost of decoding a small image. So a
few ops first recognise the common sound headers, which then go straight to their decoder. Any other
header, a damaged one too, is checked in full.
"""

from collections.abc import Callable, Mapping

import numpy as np
import tensorflow as tf

from tfds_seqfeat.arrays import tf_ops
from tfds_seqfeat.codecs import format as fmt
from tfds_seqfeat.codecs.format import ImageSpec
from tfds_seqfeat.codecs.graph import payloads
from tfds_seqfeat.codecs.graph.headers import members, own_headers

# Beside decoding a larger image, the full check costs little.
_SMALL_BYTES = 128 << 10
# With no axis longer than this, the bytes of a row can be counted in an int32.
_LONGEST_AXIS = 8 << 10
# What a header is recognised by: its eight words, their sum, and its first three bytes.
_CLUES = _MAGIC, _HEIGHT, _WIDTH, _, _CHANNELS, _CODES, _FRAME, _CONTENT, _SUM, _START = range(10)
_WORDS_TO_CLUES = np.c_[np.eye(8), np.ones(8), np.eye(8, 1) * 256].astype(np.int32)

# The least and the most that some clues may be.
Ranges = Mapping[int, tuple[int, int]]
# Decodes an image's bytes, given its clues.
Decoder = Callable[[tf.Tensor, tf.Tensor, ImageSpec], tf.Tensor]


def decode(data: tf.Tensor, spec: ImageSpec) -> tf.Tensor:
    data = tf.convert_to_tensor(data)
    if tf.executing_eagerly() or not spec.headers:
        return _checked_in_full(data, None, spec)
    cases = [*_shortcuts(spec), ({}, _checked_in_full)]
    words = tf.io.decode_raw(tf.reshape(data, [1]), tf.int32, fixed_length=fmt.WORDS.size)
    clues = tf.matmul(words, _WORDS_TO_CLUES)
    chosen = tf.argmax(_within(clues, [ranges for ranges, _ in cases]), 0, tf.int32)

    def branch(decoder: Decoder) -> tf.types.experimental.ConcreteFunction:
        function = tf.function(lambda data, clues: decoder(data, clues, spec), autograph=False)
        return function.get_concrete_function(*map(tf.TensorSpec.from_tensor, (data, clues)))

    # With `tf.switch_case`, each op of the branches that are not taken would cost a little too.
    (image,) = tf.raw_ops.StatelessCase(
        branch_index=chosen,
        input=[data, clues],
        Tout=[tf.as_dtype(spec.dtype)],
        branches=[branch(decoder) for _, decoder in cases],
    )
    image.set_shape(spec.shape)
    return image


def _shortcuts(spec: ImageSpec) -> list[tuple[Ranges, Decoder]]:
    def exactly(four_bytes: bytes) -> tuple[int, int]:
        return (int.from_bytes(four_bytes, "little", signed=True),) * 2

    def small(method: int) -> Ranges:
        height, width, channels = ((1, _LONGEST_AXIS) if n is None else (n, n) for n in spec.shape)
        codes = bytes([fmt.DTYPES.index(spec.dtype), method, 1, fmt.FRAME_START[0]])
        return {
            _MAGIC: exactly(fmt.MAGIC + bytes([fmt.VERSION])),
            _HEIGHT: height,
            _WIDTH: width,
            _CHANNELS: channels,
            _CODES: exactly(codes),
            _FRAME: exactly(fmt.FRAME_START[1:]),
            _CONTENT: (1, _SMALL_BYTES),
            _SUM: (0, 0),
        }

    shortcuts: list[tuple[Ranges, Decoder]] = [
        (small(fmt.PLAIN), _from_plain),
        (small(fmt.ROW_DIFFERENCES), _from_differences),
    ]
    if spec.jpegs:
        shortcuts.append(({_START: exactly(b"\0" + fmt.JPEG_MAGIC)}, _from_jpeg))
    return shortcuts


def _within(clues: tf.Tensor, cases: list[Ranges]) -> tf.Tensor:
    """Says for each case whether all clues lie in its ranges.

    Each range is shifted to start at the least int32. What lay below it then wraps round to the
    top, so one comparison checks both ends.
    """
    least, most = np.iinfo(np.int32).min, np.iinfo(np.int32).max
    ranges = np.array([[case.get(clue, (least, most)) for clue in _CLUES] for case in cases])
    shifts = least - ranges[..., 0]
    tops = ranges[..., 1] + shifts
    return tf.reduce_all(clues + shifts.astype(np.int32) <= tops.astype(np.int32), 1)


def _checked_in_full(data: tf.Tensor, clues: tf.Tensor | None, spec: ImageSpec) -> tf.Tensor:
    image = payloads.decode_run(tf.reshape(data, [1]), members(own_headers(data, spec)), spec)
    return tf.ensure_shape(tf.squeeze(image, 0), spec.shape)


def _from_plain(data: tf.Tensor, clues: tf.Tensor, spec: ImageSpec) -> tf.Tensor:
    shape = _shape(clues)
    content = _unzipped(data, clues, _times(tf.reduce_prod(shape, 0), spec.dtype.itemsize), spec)
    return payloads.as_dtype(tf.io.decode_raw(content, tf.uint8), shape, spec.dtype)


def _from_differences(data: tf.Tensor, clues: tf.Tensor, spec: ImageSpec) -> tf.Tensor:
    shape = _shape(clues)
    height, width, channels = tf.unstack(shape)
    row_bytes = _times(width * channels, spec.dtype.itemsize)
    pitch = (row_bytes + (fmt.WORD - 1)) & -fmt.WORD
    words = tf.io.decode_raw(_unzipped(data, clues, height * pitch, spec), tf.int64)
    by_rows = tf.stack([height, -1])
    rows = tf.reshape(tf.bitcast(tf.cumsum(tf.reshape(words, by_rows)), tf.uint8), by_rows)
    return payloads.as_dtype(tf.slice(rows, [0, 0], [height, row_bytes]), shape, spec.dtype)


def _from_jpeg(data: tf.Tensor, clues: tf.Tensor, spec: ImageSpec) -> tf.Tensor:
    return tf.ensure_shape(payloads.decode_jpeg(data, spec), spec.shape)


def _unzipped(data: tf.Tensor, clues: tf.Tensor, size: tf.Tensor, spec: ImageSpec) -> tf.Tensor:
    """Checks the one thing that no range can: that the content is as large as the image."""
    fits = tf.equal(tf.gather_nd(clues, [0, _CONTENT]), size)
    with tf.control_dependencies([tf_ops.assertion(fits, [spec.damaged])]):
        return payloads.unzip(data)


def _times(number: tf.Tensor, factor: int) -> tf.Tensor:
    return number if factor == 1 else number * factor


def _shape(clues: tf.Tensor) -> tf.Tensor:
    return tf.gather_nd(clues, [[0, _HEIGHT], [0, _WIDTH], [0, _CHANNELS]])
