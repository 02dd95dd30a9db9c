"""The `Tensor` connector."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import numpy.typing as npt
import tensorflow_datasets as tfds

from tfds_seqfeat.features import stand_ins, tfds_private
from tfds_seqfeat.features.hooks import InAnySequence
from tfds_seqfeat.features.tfds_private import lazy_tf as tf
from tfds_seqfeat.roles import spelling


class Tensor(InAnySequence, tfds_private.TensorBase):
    """An array that reads back exactly, whatever its dtype and shape, in any sequence or in none.

    The stock connector rounds `float64` to 32 bits. A value that the dtype cannot hold is a
    `ValueError` at build.

    >>> time = sf.Tensor(shape=(), dtype=np.float64)
    >>> float(time.decode_example_np(time.encode_example(1700000000.123456)))
    1700000000.123456

    Args:
        shape: The shape, with None for each axis that varies.
        dtype: Any type of number, `np.bool_` or `np.str_`.
        encoding: `"none"`, `"bytes"` for one byte string, or `"zlib"` to compress that.
        doc: The feature's description.
        role: What geometric steps take it for, as in `roles=`: a box format, an `sf.Points`,
            `"mask"` and so on. The role is stored with the dataset.
    """

    ALIASES: ClassVar[list[str]] = ["tfds_seqfeat.Tensor"]

    def __init__(
        self,
        *,
        shape: Sequence[int | None],
        dtype: npt.DTypeLike,
        encoding: str | tfds.features.Encoding = "none",
        doc: str | tfds.features.Documentation | None = None,
        role: spelling.GivenRole | None = None,
    ) -> None:
        super().__init__(shape=shape, dtype=dtype, encoding=encoding, doc=doc)
        values, encoding = np.dtype(self.np_dtype), tfds_private.tensor_encoding(self)
        fits_a_list = values.kind in "biuO" or values in (np.float32, np.float64)
        # Readers and sequences use this connector in place of the declared one.
        self.stand_in: tfds.features.Tensor
        if fits_a_list and encoding == "none" and all(self.shape):
            self.stand_in = stand_ins.stand_in(tfds.features.Tensor(shape=shape, dtype=dtype))
        else:
            self.stand_in = stand_ins.PackedTensor(self.shape, self.np_dtype, encoding == "zlib")
        self.role = spelling.connector_role("sf.Tensor", role, tuple(self.shape), values)
        self.stand_in.role = self.role

    def get_serialized_info(self) -> tfds.features.TensorInfo:
        return self.stand_in.get_serialized_info()

    def encode_example(self, example: object) -> object:
        return self.stand_in.encode_example(example)

    def decode_example(self, example: tf.Tensor) -> tf.Tensor:
        return self.stand_in.decode_example(example)

    def decode_example_np(self, example: object) -> object:
        return self.stand_in.decode_example_np(example)

    def to_json_content(self) -> dict[str, object]:
        return {
            "shape": self.shape,
            "dtype": tfds_private.dtype_to_str(self.np_dtype),
            "encoding": tfds_private.tensor_encoding(self),
            **spelling.to_json(self.role),
        }

    @classmethod
    def from_json_content(cls, value: dict[str, Any]) -> Tensor:
        dtype = value["dtype"]  # `from_json` has converted it already, and `from_proto` has not.
        dtype = tfds_private.dtype_from_str(dtype) if isinstance(dtype, str) else dtype
        return cls(**{**value, "dtype": dtype, **spelling.from_json(value)})
