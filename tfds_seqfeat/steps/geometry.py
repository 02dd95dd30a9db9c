"""`sf.GeometricStep`, the base of every step that moves pixels."""

import dataclasses
import numbers
from collections.abc import Sequence
from typing import ClassVar, get_args

import numpy as np
import tree

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.arrays.backend import Array, Backend
from tfds_seqfeat.codecs.viewport import Change, Interpolation, unless_empty
from tfds_seqfeat.data.affine import Affine
from tfds_seqfeat.data.known_size import KnownSize
from tfds_seqfeat.roles.annotation import Items, none_of
from tfds_seqfeat.steps.geometry_stage import bind_geometry
from tfds_seqfeat.steps.image_step import ImageStep
from tfds_seqfeat.steps.step import Context, Stage, set_options

# One value, or one for each channel.
type Fill = float | Sequence[float]
# One number for all images, or a float64 vector with one for each.
type Entry = float | Array
# How often a step is asked the same. Twice would miss half of the steps that toss their own coin.
_REPEATS = 64


@dataclasses.dataclass(frozen=True)
class GeometricStep(ImageStep):
    """The base of geometric steps. Yours is a frozen dataclass that writes `matrix`.

    Images, masks and every annotation then follow that matrix, in both readers, and it joins the
    other steps in one resampling. Set `draw_count` to the number of draws that a sample needs. For
    a result of another size, write `new_size` too.

    >>> import dataclasses
    >>> @dataclasses.dataclass(frozen=True)
    ... class Transpose(sf.GeometricStep):
    ...     def matrix(self, xp, height, width, draws):
    ...         return [[0, 1, 0], [1, 0, 0]]
    ...     def new_size(self, xp, height, width, draws):
    ...         return width, height
    >>> steps = [sf.Resize((4, 6)), Transpose()]
    >>> next(iter(sf.load_numpy(clips, split="train[-1:]", transform=steps)))["frames"].sizes[0]
    array([6, 4], dtype=int32)

    Args:
        fields: The paths to act on. By default these are all fields that have a role. A subclass
            may also declare `fill`, `mask_fill` and `interpolation`, as `RandomAffine` has them.
    """

    # How many uniform numbers it needs for each sample.
    draw_count: ClassVar[int] = 0
    # What it may do. The defaults suit any matrix, and a step that does less is faster.
    # It may lose a part of the image.
    cuts: ClassVar[bool] = True
    # It may show what lies outside the image, which is then filled. Only such a step may turn.
    uncovers: ClassVar[bool] = True
    # The new pixels may lie between the old ones.
    resamples: ClassVar[bool] = True
    # Whether `decide` needs the sample's boxes.
    goes_by_boxes: ClassVar[bool] = False

    def matrix(
        self, xp: Backend, height: Array, width: Array, draws: Array
    ) -> Sequence[Sequence[Entry]]:
        """Gives `[[a, b, c], [d, e, f]]`: the point x, y goes to `ax + by + c`, `dx + ey + f`.

        Pixel i covers the range from i to i + 1. Each entry is a number, or a vector with one for
        each image.

        Args:
            xp: Has `sin`, `cos`, `exp`, `sqrt`, `floor`, `round`, `minimum`, `maximum`, `where` and
                `float64`, for NumPy or for TensorFlow as the reader needs.
            height: The height of each of n images, as float64.
            width: Their widths.
            draws: `[n, draw_count]` numbers from 0 up to 1. A sample's images get the same ones.
        """
        raise NotImplementedError(f"{type(self).__name__} must define matrix.")

    def new_size(
        self, xp: Backend, height: Array, width: Array, draws: Array
    ) -> tuple[Entry, Entry]:
        """Gives the result's height and width, which by default are the old ones.

        It takes what `matrix` takes. A higher draw must never give a smaller size, since static
        shapes are found with the highest.
        """
        return height, width

    def change(self, xp: Backend, sizes: Array, uniform: Array) -> Change:
        """Says what becomes of images of these float64 `[n, 2]` sizes, given a draw for each.

        A step that only crops, scales or flips writes this in place of `matrix`.
        """
        arguments = (xp, sizes[:, 0], sizes[:, 1], uniform)

        def pairs(down: Entry, across: Entry) -> Array:
            return xp.stack([sizes[:, 0] * 0 + xp.float64(entry) for entry in (down, across)], 1)

        name, rows = type(self).__name__, self.matrix(*arguments)
        if [len(row) for row in rows] != [3, 3]:
            raise ValueError(f"{name}.matrix must give two rows of three entries, not {rows!r}.")
        (a, b, c), (d, e, f) = rows
        forward = Affine(pairs(e, a), pairs(f, c), pairs(d, b))
        size = unless_empty(xp, sizes, xp.maximum(xp.round(pairs(*self.new_size(*arguments))), 1.0))
        is_sound = (abs(forward.determinant()) > 0) & (abs(forward.shift) < np.inf)
        problem = f"{name} gave a matrix that flattens the image or is not finite. Mend `matrix`."
        size = xp.checked(size, none_of(xp, ~is_sound & (size > 0)), (problem,))
        back = (xp.where(size > 0, member, np.float64(0)) for member in forward.inverse(xp))
        return Change(Affine(*back), size)

    def decide(
        self, xp: Backend, image_sizes: Array, boxes: Sequence[Items], uniform: Array
    ) -> Array:
        """Turns each sample's draws into those that `change` gets, if it `goes_by_boxes`."""
        raise NotImplementedError

    def largest(self, xp: Backend, sizes: Array, highest: Array) -> Array:
        """Gives the largest new sizes that any draw can give."""
        return self.change(xp, sizes, highest).size

    def known_size(self, known: KnownSize) -> KnownSize:
        """Says what is certain of the new size, given what is of the old one."""
        return KnownSize() if self._has_new_size else known

    def check_size(self, path: str, height: int, width: int) -> None:
        """Refuses a field whose images all have a size that the step makes no sense for."""

    @property
    def is_random(self) -> bool:
        return bool(self.draw_count)

    @property
    def draws_size(self) -> bool:
        """Whether the new size depends on the draw."""
        return self.is_random and self._has_new_size

    @property
    def draws_ratio(self) -> bool:
        """Whether the new width over the new height depends on the draw."""
        return self.is_random and self._has_new_size

    @property
    def keeps_size(self) -> bool:
        return type(self).change is GeometricStep.change and not self._has_new_size

    @property
    def mirrors(self) -> bool:
        """Whether it is known ahead to flip some images."""
        return False

    @property
    def needs_numpy(self) -> bool:
        """Whether only the NumPy painter can paint its result."""
        return self.uncovers

    def __post_init__(self) -> None:
        super().__post_init__()
        name = type(self).__name__
        interpolation = getattr(self, "interpolation", "linear")
        if interpolation not in get_args(Interpolation):
            raise ValueError(
                f"{name} interpolation must be one of {get_args(Interpolation)}, not "
                f"{interpolation!r}."
            )
        for option in ("fill", "mask_fill"):
            if hasattr(self, option):
                set_options(
                    self, **{option: _checked_fill(f"{name} {option}", getattr(self, option))}
                )

    def bind(self, context: Context) -> Stage:
        stage = bind_geometry(self, context)
        if type(self).matrix is not GeometricStep.matrix:
            self._refuse_own_randomness()
        return stage

    def _refuse_own_randomness(self) -> None:
        """Each field asks for the matrix anew, so all must get the same answer."""

        def answer() -> bytes:
            draws = np.full((1, self.draw_count), 0.3)
            arguments = (numpy_ops, np.array([480.0]), np.array([640.0]), draws)
            entries = tree.flatten([self.matrix(*arguments), self.new_size(*arguments)])
            return b"".join(np.asarray(entry, np.float64).tobytes() for entry in entries)

        first = answer()
        if any(answer() != first for _ in range(_REPEATS)):
            raise ValueError(
                f"{type(self).__name__} gives different results for the same sizes and draws, so "
                f"images and annotations would move apart. In `matrix` and `new_size`, use no "
                f"np.random or other generator: set draw_count = 1 in the class, and take "
                f"draws[:, 0], which runs from 0 up to 1."
            )

    @property
    def _has_new_size(self) -> bool:
        return type(self).new_size is not GeometricStep.new_size


def _checked_fill(option: str, fill: object) -> Fill:
    values = np.array(fill, object)
    if values.ndim > 1 or not all(isinstance(value, numbers.Real) for value in values.flat):
        raise ValueError(f"{option} must be a number, or one for each channel, but is {fill!r}.")
    return tuple(map(float, values)) if values.ndim else float(values.item())
