"""The base of every role, and the two roles that geometry does nothing with.

The folder `roles/` has the others.
"""

import dataclasses
from typing import ClassVar

import numpy as np

from tfds_seqfeat.arrays.backend import Shape


@dataclasses.dataclass(frozen=True, repr=False)
class Role:
    """What a field is, and so what geometric steps do to it. It prints as users write it."""

    # The strings that stand for roles of this class.
    NAMES: ClassVar[tuple[str, ...]] = ()
    # Whether its elements are grids of pixels.
    is_raster: ClassVar[bool] = False

    @classmethod
    def named(cls, name: str) -> Role:
        """Gives the role that one of `NAMES` stands for."""
        return cls()

    @property
    def name(self) -> str:
        return self.NAMES[0]

    def needs(self, shape: Shape, dtype: np.dtype) -> str | None:
        """If elements of this shape and dtype cannot have the role, describes those that can."""
        return None

    def __repr__(self) -> str:
        return repr(self.name)


class Data(Role):
    """Geometry leaves it alone."""

    NAMES = ("data",)


class Unknown(Role):
    """A function made it. It is shaped like an image or a box, but nobody has said what it is."""

    @property
    def name(self) -> str:
        return "unknown"


DATA, UNKNOWN = Data(), Unknown()
