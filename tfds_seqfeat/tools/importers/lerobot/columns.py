"""Turns the Parquet columns of a LeRobot dataset that are no cameras into fields of its steps."""

import dataclasses
import itertools
import json
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow_datasets as tfds

from tfds_seqfeat.features.tensor import Tensor
from tfds_seqfeat.tools.importers.lerobot.rows import leaves, levels


@dataclasses.dataclass(frozen=True)
class Numbers:
    """A column with an array of one shape in each row."""

    shape: tuple[int, ...]
    dtype: np.dtype

    def connector(self) -> Tensor:
        return Tensor(shape=self.shape, dtype=self.dtype, role="data")

    def values(self, column: pa.Array) -> np.ndarray:
        *lists, numbers = levels(column)
        lengths = [pc.unique(pc.list_value_length(level)).to_pylist() for level in lists]
        # pandas writes NaN as a missing value.
        has_gaps = numbers.null_count and self.dtype.kind != "f"
        if has_gaps or lengths != [[length] for length in self.shape]:
            raise ValueError(
                f"lacks a value in some row, or has not the shape {self.shape} of the dataset's "
                f"first row. Give every row the same shape."
            )
        flat = numbers.to_numpy(zero_copy_only=False)
        return flat.astype(self.dtype, copy=False).reshape(len(column), *self.shape)


@dataclasses.dataclass(frozen=True)
class Texts:
    """A column of text, or of anything else that is no array of numbers, written as JSON."""

    as_json: bool

    def connector(self) -> tfds.features.Text:
        return tfds.features.Text()

    def values(self, column: pa.Array) -> list[str]:
        if self.as_json:
            return [json.dumps(row, ensure_ascii=False, default=str) for row in column.to_pylist()]
        return [row or "" for row in column.to_pylist()]


def column_kind(first_row: pa.Array, types: Sequence[pa.DataType]) -> Numbers | Texts:
    """Goes by the data, since converters often declare another dtype or shape than they write.

    Args:
        first_row: The column's first row.
        types: Its type in each file.
    """
    innermost = [leaves(pa.nulls(0, each)).type for each in types]
    if all(map(_is_number, innermost)):
        counts = [len(level) for level in levels(first_row)]
        shape = tuple(inner // max(outer, 1) for outer, inner in itertools.pairwise(counts))
        return Numbers(shape, np.result_type(*(each.to_pandas_dtype() for each in innermost)))
    return Texts(as_json=not set(types) <= {pa.string(), pa.large_string(), pa.null()})


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)
