"""The connectors that store a tensor where the stock one would lose or refuse values."""

import math
import zlib
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from tfds_seqfeat.features import tfds_private
from tfds_seqfeat.features.tfds_private import lazy_tf as tf


def stand_in(tensor: tfds.features.Tensor) -> tfds.features.Tensor:
    """Chooses how a stock `Tensor` is stored inside our `Sequence`."""
    shape, dtype = tuple(tensor.shape), np.dtype(tensor.np_dtype)
    encoding = tfds_private.tensor_encoding(tensor)
    if shape.count(None) > (encoding != "none"):
        return PackedTensor(shape, dtype, compress=encoding == "zlib")
    if encoding != "none" or dtype.kind not in "biuf":
        return tensor
    exact = BitsTensor if dtype in (np.float64, np.uint64) else ExactTensor
    return exact(shape=shape, dtype=tensor.np_dtype)


def exactly(value: Any, dtype: np.dtype) -> Any:
    """Casts numbers, lists and arrays, refusing what the cast would cut, wrap or overflow."""
    if dtype.kind not in "biuf":
        return value
    given = np.asarray(value)
    if given.dtype == dtype or given.dtype.kind not in "biuf":
        return value
    if given is value and given.ndim and given.dtype.kind == "f" and dtype.kind != "f":
        return value  # As in stock TFDS, an array of floats is refused even if they are whole.
    if given.dtype.kind == "f" and dtype == np.uint64:
        given = np.asarray(value, object)  # NumPy makes floats of a mix of small and huge integers.
    with np.errstate(all="ignore"):
        cast = given.astype(dtype)
    kept = np.isinf(cast) == np.isinf(given) if dtype.kind == "f" else cast == given
    if not np.all(kept):
        lost = given[~np.asarray(kept, bool)].tolist()[0]
        raise ValueError(f"{dtype} cannot hold {lost!r}. Round it, or declare another dtype.")
    return cast


class ExactTensor(tfds.features.Tensor):
    """Stores what the stock connector stores, but refuses a value that it would change."""

    def encode_example(self, value: Any) -> Any:
        return super().encode_example(exactly(value, np.dtype(self.np_dtype)))

    def encode_all(self, values: Any) -> np.ndarray | None:
        """A whole sequence at once, or None if its elements must go one by one."""
        dtype = np.dtype(self.np_dtype)
        is_array = isinstance(values, np.ndarray) and values.dtype.kind != "O"
        if self.shape and not is_array:
            return None
        try:
            array = np.array(exactly(values if is_array else list(values), dtype))
        except ValueError, OverflowError, TypeError:
            return None
        fits = array.dtype == dtype and array.ndim > 0 and array.shape[1:] == tuple(self.shape)
        return array.view(self.get_serialized_info().np_dtype) if fits else None


class BitsTensor(ExactTensor):
    """float64 or uint64, stored as the int64 of the same bits. A record's floats have only 32."""

    STORES_BITS = True

    def get_serialized_info(self) -> tfds.features.TensorInfo:
        return tfds.features.TensorInfo(shape=self.shape, dtype=np.int64)

    def encode_example(self, value: Any) -> np.ndarray:
        return super().encode_example(value).view(np.int64)

    def decode_example(self, bits: Any) -> Any:
        return tf.bitcast(bits, self.tf_dtype)

    def decode_example_np(self, bits: Any) -> Any:
        return np.asarray(bits, np.int64).view(self.np_dtype)[()]


class PackedTensor(tfds.features.Tensor):
    """A tensor of unknown shape as one byte string: its shape, then its values.

    `prepare` turns what the builder yields into the array.
    """

    def __init__(
        self, shape: tuple[int | None, ...], dtype: Any, compress: bool = False, prepare: Any = None
    ) -> None:
        super().__init__(shape=shape, dtype=dtype)
        self.compress, self.prepare = compress, prepare

    def get_serialized_info(self) -> tfds.features.TensorInfo:
        return tfds.features.TensorInfo(shape=(), dtype=np.object_)

    def encode_example(self, value: Any) -> bytes:
        value = self.prepare(value) if self.prepare else value
        dtype = np.dtype(self.np_dtype)
        value = exactly(value, dtype)
        if isinstance(value, np.ndarray) and dtype.kind != "O" and value.dtype != dtype:
            raise ValueError(f"Dtype {value.dtype} do not match {dtype}. Cast the array.")
        array: np.ndarray = np.asarray(value, dtype)
        if array.shape == (0,):
            array = array.reshape([dim or 0 for dim in self.shape])
        if array.ndim != len(self.shape) or any(
            dim not in (None, size) for dim, size in zip(self.shape, array.shape, strict=True)
        ):
            raise ValueError(f"Shape {array.shape} does not match the declared {self.shape}.")
        if dtype.kind == "O":
            texts = [x.encode() if isinstance(x, str) else x for x in array.ravel().tolist()]
            content = np.array([len(text) for text in texts], "<i4").tobytes() + b"".join(texts)
        else:
            content = array.tobytes()
        data = np.array(array.shape, "<i4").tobytes() + content
        return zlib.compress(data) if self.compress else data

    def decode_example(self, data: Any) -> Any:
        from tfds_seqfeat.codecs.graph.payloads import as_dtype

        data = tf.io.decode_compressed(data, "ZLIB") if self.compress else data
        start, dtype = 4 * len(self.shape), np.dtype(self.np_dtype)
        shape = tf.unstack(
            tf.io.decode_raw(tf.strings.substr(data, 0, start), tf.int32), start // 4
        )
        if dtype.kind == "O":
            table = 4 * math.prod(shape)
            lengths = tf.io.decode_raw(tf.strings.substr(data, start, table), tf.int32)
            starts = start + table + tf.cumsum(lengths, exclusive=True)
            values = tf.reshape(tf.strings.substr(data, starts, lengths), shape)
        else:
            raw = tf.io.decode_raw(tf.strings.substr(data, start, -1), tf.uint8)
            values = as_dtype(raw, shape, dtype)
        return tf.ensure_shape(values, self.shape)

    def decode_example_np(self, data: bytes) -> np.ndarray:
        data = zlib.decompress(data) if self.compress else data
        start, dtype = 4 * len(self.shape), np.dtype(self.np_dtype)
        shape = np.frombuffer(data, "<i4", len(self.shape)).tolist()
        if dtype.kind != "O":
            return np.frombuffer(data[start:], dtype).reshape(shape).copy()
        lengths = np.frombuffer(data[start:], "<i4", math.prod(shape))
        ends = start + lengths.nbytes + np.cumsum(lengths)
        texts = [data[end - length : end] for end, length in zip(ends, lengths, strict=True)]
        return np.array(texts, object).reshape(shape)
