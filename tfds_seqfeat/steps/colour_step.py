"""`sf.ColorStep`, the base of every step that changes colours by a matrix."""

import dataclasses
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.arrays.backend import Array, Backend
from tfds_seqfeat.codecs.images import ImageParts, Images
from tfds_seqfeat.data import colour_maps
from tfds_seqfeat.data.colour_maps import SIDE
from tfds_seqfeat.data.draws import Draws
from tfds_seqfeat.roles.annotation import none_of
from tfds_seqfeat.steps.geometry import Entry
from tfds_seqfeat.steps.photo_step import PhotoStep
from tfds_seqfeat.steps.step import Context, Stage

MOST_CHANNELS = 4


@dataclasses.dataclass(frozen=True)
class ColorStep(PhotoStep):
    """The base of colour steps. Yours is a frozen dataclass that writes `matrix`.

    It joins the other colour steps in one matrix for each image, which is applied once, to the
    resampled pixels. Set `draw_count` to the number of draws that a sample needs. A grey image gets
    the grey of the result, and an alpha channel stays as it is.

    >>> import dataclasses
    >>> @dataclasses.dataclass(frozen=True)
    ... class Invert(sf.ColorStep):
    ...     def matrix(self, xp, draws):
    ...         return [[-1, 0, 0, 1], [0, -1, 0, 1], [0, 0, -1, 1]]
    >>> inverted = next(iter(sf.load_numpy(clips, split="train[-1:]", transform=[Invert()])))
    >>> stored = next(iter(sf.load_numpy(clips, split="train[-1:]")))
    >>> np.array_equal(inverted["frames"].unpad()[0], 255 - stored["frames"].unpad()[0])
    True

    Args:
        fields: The paths to act on. By default these are all photos. Masks and data never change.
    """

    # How many uniform numbers it needs for each sample.
    draw_count: ClassVar[int] = 0

    def matrix(self, xp: Backend, draws: Array) -> Sequence[Sequence[Entry]]:
        """Gives a row `[r, g, b, offset]` for each of the new red, green and blue.

        Values run from 0 to 1, whatever the dtype. Each entry is a number, or a vector with one for
        each sample. To go by the image's mean colour too, as contrast does, give rows of seven:
        `[r, g, b, mean r, mean g, mean b, offset]`.

        Args:
            xp: As in `GeometricStep.matrix`.
            draws: `[samples, draw_count]` numbers from 0 up to 1.
        """
        raise NotImplementedError(f"{type(self).__name__} must define matrix.")

    def maps(self, xp: Backend, uniform: Array) -> Array:
        """Gives each sample's colour map. A step that composes maps writes this, not `matrix`."""
        name, rows = type(self).__name__, self.matrix(xp, uniform)
        if [len(row) for row in rows] not in ([4] * 3, [SIDE] * 3):
            raise ValueError(
                f"{name}.matrix must give three rows of four or of seven entries, not {rows!r}."
            )
        zeros = xp.zeros([xp.count(uniform)], "float64")
        full = ([*row[:-1], *[0] * (SIDE - len(row)), row[-1]] for row in rows)
        entries = xp.stack([zeros + xp.float64(entry) for row in full for entry in row], 1)
        problem = f"{name} gave a matrix that is not finite. Mend `matrix`."
        entries = xp.checked(entries, none_of(xp, ~(abs(entries) < np.inf)), (problem,))
        return colour_maps.from_rows(xp, xp.reshape(entries, [-1, 3, SIDE]))

    @property
    def is_random(self) -> bool:
        return bool(self.draw_count)

    def bind(self, context: Context) -> Stage:
        self.maps(numpy_ops, np.full((1, self.draw_count), 0.5))  # A bad matrix fails at the call.
        return super().bind(context)

    def content_after(self, content: Images) -> Images:
        name, path, dtype = type(self).__name__, content.spec.name, content.dtype
        check_not_normalized(name, content)
        remedy = "Leave it out of fields=, or change it with sf.Pixels."
        if content.channels > MOST_CHANNELS:
            raise ValueError(
                f"{name} takes grey or RGB images, with or without alpha, but {path} has "
                f"{content.channels} bands. {remedy}"
            )
        if dtype.kind != "f" and dtype not in (np.uint8, np.uint16):
            raise ValueError(
                f"{name} takes images of uint8, uint16 or floats, but {path} is {dtype}. {remedy}"
            )
        return dataclasses.replace(content, colour_slots=content.border_count + 1)

    def numbers(self, xp: Backend, draws: Draws) -> Array:
        return self.maps(xp, draws.uniform(self.draw_count))

    def values_after(
        self, xp: Backend, content: Images, image_parts: ImageParts, numbers: Array
    ) -> ImageParts:
        slots, each = content.colours(xp, image_parts, content.border_count + 1), SIDE * SIDE
        if content.colour_slots > content.border_count:
            numbers = numbers @ xp.reshape(slots[:, -each:], [-1, SIDE, SIDE])
        last = xp.reshape(numbers, [-1, each])
        return {**image_parts, "colours": xp.concatenate([slots[:, :-each], last], 1)}


def check_not_normalized(step: str, content: Images) -> None:
    if content.normalized_by:
        raise ValueError(
            f"{step} comes after a Normalize of {content.spec.name}, whose values are then no "
            f"longer colours. Give one Normalize, after all colour steps."
        )
