"""`sf.Mosaic`."""

import dataclasses
from typing import ClassVar

from tfds_seqfeat.data.checks import checked_fields, image_size, share
from tfds_seqfeat.steps import tiles
from tfds_seqfeat.steps.geometry import Fill
from tfds_seqfeat.steps.mosaic_stage import bind_mosaic
from tfds_seqfeat.steps.step import Context, Fields, Stage, Step, settle

_GREY = 114


@dataclasses.dataclass(frozen=True)
class Mosaic(Step):
    """Has each sample and three others of its batch meet at a random point of a large canvas.

    The sample lies above that point and to its left. Tiles keep what earlier steps did to them,
    and are not scaled. Masks outside sequences are tiled too, sequences with boxes, masks or points
    are joined, and other fields are the sample's own. Each photo is decoded once for its batch.

    It needs `batch_size`, and a batch of fewer than four repeats tiles. It cannot go with buckets
    or budgets, and a `Filter`, `Map` or `Windows` must come before it.

    >>> steps = [sf.Mosaic(20), sf.RandomAffine(0, scale=(0.5, 1.5), size=20, fill=114)]
    >>> batch = next(iter(sf.load_numpy(scenes, split="train", batch_size=4, transform=steps)))
    >>> batch["photo"].values.shape[1:], batch["objects"]["name"].lengths[0].tolist()
    ((20, 20, 3), [8])

    Args:
        size: Half the canvas's `(height, width)`, or one number for a square. The point lies in
            the middle part of this size.
        p: The chance of a mosaic. Any other sample lies alone at the canvas's centre.
        fill: The canvas's value: a number, or one for each channel. For `uint8` photos it is 114
            by default. Others need it given.
        mask_fill: The same for masks.
        fields: The paths to act on, and those of any sequences that are parallel to a joined one.
            By default these are all fields that have a role.
    """

    size: tuple[int, int] | int
    _: dataclasses.KW_ONLY
    p: float = 1.0
    fill: Fill | None = None
    mask_fill: Fill = 0
    fields: Fields = None

    joins_samples: ClassVar[bool] = True

    def __post_init__(self) -> None:
        size, fields = image_size("Mosaic size", self.size), self.fields
        settle(self, size=size, fields=checked_fields("Mosaic fields", fields))
        placing = self._placing
        fill = None if self.fill is None else placing.fill
        settle(self, p=share("Mosaic p", self.p), fill=fill, mask_fill=placing.mask_fill)

    def bind(self, context: Context) -> Stage:
        return bind_mosaic(context, self._placing, self.p, needs_uint8=self.fill is None)

    @property
    def _placing(self) -> tiles.Mosaic:
        sides = [2 * side for side in image_size("size", self.size)]
        canvas = image_size("The canvas of twice the Mosaic size", sides)
        fill = _GREY if self.fill is None else self.fill
        return tiles.Mosaic(canvas, fill, self.mask_fill, fields=self.fields)
