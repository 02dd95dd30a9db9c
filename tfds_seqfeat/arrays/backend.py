"""The protocol that the modules `numpy_ops` and `tf_ops` both follow.

Code that serves both readers takes one of them as `xp`. It then computes arrays in the NumPy
reader, and builds a graph in the TensorFlow reader.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol

import numpy as np
import numpy.typing as npt

if TYPE_CHECKING:
    import tensorflow as tf

type Array = np.ndarray | tf.Tensor
# A Python number where it is known before the data is read, and otherwise a scalar tensor.
type Number = int | tf.Tensor
type ArrayLike = npt.ArrayLike | tf.Tensor
# A shape in which None stands for an axis that varies.
type Shape = tuple[int | None, ...]
# A padding value, in the dtype of the array that it pads. None stands for zero, or empty text.
type PadValue = np.generic | bytes | None
# Dicts, tuples and lists that are nested in a way that only a user's function or a dataset's
# connectors decide. Nothing can be checked of it, so use it for nothing else.
type Tree = Any


@dataclasses.dataclass
class Stack:
    """Elements that were decoded one by one, padded to one shape.

    Attributes:
        values: The elements along the first axis.
        shapes: Each element's own shape, as int32 `[n, rank]`.
        shape: What is known of every element's shape.
        dtype: The type of the values.
    """

    values: Array
    shapes: Array
    shape: Shape
    dtype: np.dtype


class Backend(Protocol):
    """Operations without a docstring do what NumPy's function of that name does."""

    @property
    def NAME(self) -> Literal["numpy", "tensorflow"]: ...

    def maximum(self, first: ArrayLike, second: ArrayLike, /) -> Array: ...
    def minimum(self, first: ArrayLike, second: ArrayLike, /) -> Array: ...
    def where(self, condition: ArrayLike, yes: ArrayLike, no: ArrayLike, /) -> Array: ...
    def floor(self, values: Array, /) -> Array: ...
    def round(self, values: Array, /) -> Array: ...
    def sin(self, values: Array, /) -> Array: ...
    def cos(self, values: Array, /) -> Array: ...
    def sqrt(self, values: Array, /) -> Array: ...
    def exp(self, values: Array, /) -> Array: ...
    def stack(self, arrays: Sequence[ArrayLike], axis: int = 0, /) -> Array: ...
    def concatenate(self, arrays: Sequence[ArrayLike], axis: int = 0, /) -> Array: ...
    def reshape(self, values: Array, dims: Sequence[Number], /) -> Array: ...
    def zeros(self, dims: Sequence[Number], dtype: npt.DTypeLike, /) -> Array: ...
    def flatnonzero(self, flags: Array, /) -> Array: ...
    def cast(self, values: ArrayLike, dtype: npt.DTypeLike, /) -> Array: ...
    def int32(self, values: ArrayLike, /) -> Array: ...
    def int64(self, values: ArrayLike, /) -> Array: ...
    def float64(self, values: ArrayLike, /) -> Array: ...

    def as_array(self, value: object, /) -> Array:
        """Converts what a user's function gave. Text becomes bytes."""

    def count(self, values: Array, /) -> Number:
        """Gives the length of the first axis."""

    def shape(self, values: Array, /) -> Sequence[Number]:
        """Gives the length of every axis."""

    def describe(self, values: Array, /) -> tuple[Shape | None, np.dtype]:
        """Gives the shape, as far as it is known without running a graph, and the dtype."""

    def arange(self, stop: Number, /) -> Array:
        """Counts up to `stop` in int32."""

    def take(self, values: ArrayLike, indices: ArrayLike, /) -> Array:
        """Gathers along the first axis."""

    def searchsorted(self, ordered: Array, values: Array, /) -> Array:
        """Says how many of `ordered` are at most each value."""

    def splits_from(self, lengths: Array, /) -> Array:
        """Gives the running sum of the lengths, with a zero in front."""

    def order(self, keys: Array, /) -> Array:
        """Gives the indices of a stable sort."""

    def largest(self, values: Array, /) -> Number:
        """Gives the largest value, or 0 if there is none."""

    def largest_sizes(self, sizes: Array, /) -> list[Number]:
        """Gives `largest` for each entry of the last axis."""

    def segment_max(self, values: Array, splits: Array, /) -> Array:
        """Gives the most in each segment of the first axis, and 0 for an empty segment."""

    def first_true(self, flags: Array, /) -> Array:
        """Finds the first True along the last axis, and gives 0 if there is none."""

    def every(self, flags: Array, /) -> Array:
        """Says whether all flags along the last axis are True."""

    def product(self, dims: Sequence[Number], /) -> Number:
        """Multiplies without overflow."""

    def checked[T](self, value: T, holds: ArrayLike, problem: Sequence[object], /) -> T:
        """Gives `value` if the condition holds, and raises the words of `problem` otherwise."""

    def scan(
        self, step: Callable[[Array, Number], tuple[Array, Array]], state: Array, items: Array, /
    ) -> Array:
        """Collects the int32 results of `state, result = step(state, item)`."""

    def view(self, values: Array, dtype: np.dtype, /) -> Array:
        """Reads the same bits as another type of the same size."""

    def squeeze(self, batch: Array, /) -> Array:
        """Removes a first axis of length 1."""

    def fill_outside(self, values: Array, real: Array, fill: PadValue, /) -> Array:
        """Sets every entry that `real`, a mask of the first axes, leaves out."""

    def fit(self, values: Array, dims: Sequence[Number], /, *, fill: PadValue = None) -> Array:
        """Cuts or pads each axis at its end."""

    def densify(
        self,
        values: Array,
        splits: Sequence[Array],
        dims: Sequence[Number],
        /,
        fill: PadValue = None,
    ) -> Array:
        """Pads a ragged array, given as flat values and the row splits of each level, to `dims`."""

    def separate(self, values: Array, shapes: Array, /) -> Array:
        """Turns padded elements into a vector with one unpadded element in each item.

        `shapes` has the true shape of each. An item is an array in NumPy, and a serialised tensor
        in a graph.
        """

    def densify_separate(
        self,
        items: Array,
        splits: Sequence[Array],
        dims: Sequence[Number],
        dtype: np.dtype,
        /,
        fill: PadValue = None,
    ) -> Array:
        """Does what `densify` does, for the items that `separate` made."""

    def decode_each(self, decode: Callable[[Tree], Tree], values: Tree, declared: Tree, /) -> Tree:
        """Decodes elements one by one, and gives a `Stack` for each array in the result.

        `declared` holds the `TensorInfo` that the connector claims for that result.
        """

    def call[R, T](self, function: Callable[[], R], finish: Callable[[R], T], /) -> T:
        """Runs a user's function, and gives `finish` of its result.

        In a graph, AutoGraph converts the function but not `finish`, which is our own code.
        """

    def randomness(self, words: Array, /) -> object:
        """Turns two int64 words into what a user's random function is given."""
