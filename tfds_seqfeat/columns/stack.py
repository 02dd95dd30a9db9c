"""The result of decoding elements one by one."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from tfds_seqfeat.columns.fields import Shape


@dataclasses.dataclass
class Stack:
    """Elements padded to one shape.

    Attributes:
        values: `[n, ...]`.
        shapes: int32 `[n, rank]`, each element's own shape.
        shape: what is known of every element's shape.
    """

    values: Any
    shapes: Any
    shape: Shape
    dtype: np.dtype
