"""`sf.Mosaic` and its stage, which sees a whole batch.

Every tile passes a geometric stage that puts it on the canvas, and its annotations follow. Images
outside sequences then become `Tiled`, and the tiles' sequences of objects are joined.
"""

import dataclasses
import functools
import operator
from collections.abc import Sequence
from typing import ClassVar

from tfds_seqfeat.arrays.backend import Array, Backend
from tfds_seqfeat.codecs.images import ImageParts, Images
from tfds_seqfeat.codecs.tiled import NO_TILE, TILES, Tiled
from tfds_seqfeat.data import own_axis, paths
from tfds_seqfeat.data.block import Block
from tfds_seqfeat.data.checks import checked_fields, image_size, share
from tfds_seqfeat.data.column import Column, take_rows
from tfds_seqfeat.data.draws import Draws
from tfds_seqfeat.data.role import DATA
from tfds_seqfeat.data.spec import FieldSpec, Schema
from tfds_seqfeat.roles.boxes import Box
from tfds_seqfeat.roles.rasters import IMAGE
from tfds_seqfeat.steps import parallel_fields, targets, tiles
from tfds_seqfeat.steps.geometry import Fill
from tfds_seqfeat.steps.geometry_stage import fill_of
from tfds_seqfeat.steps.sample_checks import suspects_in_samples
from tfds_seqfeat.steps.step import Context, Fields, Stage, Step, set_options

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
        set_options(self, size=size, fields=checked_fields("Mosaic fields", fields))
        placing = self._placing
        fill = None if self.fill is None else placing.fill
        set_options(self, p=share("Mosaic p", self.p), fill=fill, mask_fill=placing.mask_fill)

    def bind(self, context: Context) -> Stage:
        return _bind_mosaic(context, self._placing, self.p, needs_uint8=self.fill is None)

    @property
    def _placing(self) -> tiles.Mosaic:
        sides = [2 * side for side in image_size("size", self.size)]
        canvas = image_size("The canvas of twice the Mosaic size", sides)
        fill = _GREY if self.fill is None else self.fill
        return tiles.Mosaic(canvas, fill, self.mask_fill, fields=self.fields)


def _bind_mosaic(context: Context, placing: tiles.Mosaic, p: float, needs_uint8: bool) -> Stage:
    """`needs_uint8` says that the fill is the default, which is grey in that dtype alone."""
    before, named = context.schema, placing.fields
    beside = [path for path in named or () if _has_no_role(before, path)]
    moved = [path for path in named or () if path not in beside]
    placing = dataclasses.replace(placing, fields=moved or named)
    seen = () if named else suspects_in_samples(context)
    images, annotations = targets.choose(before, placing.fields, "Mosaic", seen)
    tiled = _tiled(before, images)
    for photo in (before.fields[i] for i in tiled if needs_uint8):
        if photo.role == IMAGE and photo.dtype != "uint8":
            raise ValueError(
                f"Mosaic fills its canvas with {placing.fill}, a grey of uint8, but {photo.path} "
                f"is {photo.dtype} here. Give fill= in its own range, or put Normalize later."
            )
    joined = _joined(context, sorted([*images, *annotations]), None if named is None else beside)
    placed = placing.bind(context)
    fields = list(placed.schema.fields)
    for i in tiled:
        new, own_content = fields[i], targets.images_of(before.fields[i])
        raw, ground = Images.raw(new.path, new.shape, new.dtype), fill_of(placing, new)
        content = Tiled(
            raw.spec,
            flat=raw.flat,
            needs_numpy_for="Mosaic",
            own=own_content,
            ground=ground,
            blends=new.role == IMAGE,
        )
        fields[i] = dataclasses.replace(new, content=content)
    for i in joined:
        levels = [level._replace(length=None) for level in fields[i].levels[:1]]
        fields[i] = (
            fields[i].with_levels([*levels, *fields[i].levels[1:]])
            if levels
            else own_axis.of_any_length(fields[i])
        )
    own = tuple(i for i in annotations if i not in joined)
    schema = before.with_fields(fields)
    return _MosaicStage(placing, placed, p, before, tiled, joined, own, schema=schema, random=True)


def _has_no_role(schema: Schema, path: str) -> bool:
    return all(schema.fields[i].role == DATA for i in paths.select(schema.paths, path, "Mosaic"))


def _tiled(schema: Schema, images: Sequence[int]) -> tuple[int, ...]:
    """Gives the images outside sequences. Of the others, only objects' masks can be joined."""
    for field in (schema.fields[i] for i in images):
        if field.levels and (field.role == IMAGE or not field.levels[0].is_sequence):
            raise ValueError(
                f"Mosaic tiles one photo of each sample, but {field.path} has several, along "
                f"{field.levels[0].path!r}. Leave it out of fields=, or pick one in a Map."
            )
    tiled = tuple(i for i in images if not schema.fields[i].levels)
    if not tiled:
        raise ValueError(
            f"Mosaic needs an image outside any sequence, but got only "
            f"{[schema.paths[i] for i in images]}. Add the photo to fields=."
        )
    return tiled


def _joined(
    context: Context, moved: Sequence[int], beside: Sequence[str] | None
) -> tuple[int, ...]:
    """Gives the fields that list objects. With none named `beside`, it refuses doubtful ones."""
    schema = context.schema
    axes = {i: axis for i, f in enumerate(schema.fields) if (axis := parallel_fields.axis_of(f, 0))}
    lists = [i for i in moved if i in axes and _lists_objects(schema.fields[i])]
    chosen = {axes[i] for i in lists}
    for path in beside or ():
        inside = {axes[i] for i in paths.select(schema.paths, path, "Mosaic") if i in axes}
        if not inside:
            raise ValueError(
                f"Mosaic: {path!r} has no role, and holds no sequence to join. Leave it out of "
                f"fields=."
            )
        chosen |= inside
    others = [i for i in axes if axes[i] not in chosen and i not in moved]
    for index in {axes[i]: i for i in lists}.values() if beside is None else ():
        if unclear := parallel_fields.may_be_parallel(context, index, others, 0):
            listed = list(dict.fromkeys(axes[i][0] for i in unclear))
            known = [schema.paths[i] for i in moved]
            raise ValueError(
                f"Mosaic cannot tell whether {', '.join(listed)} has an element for each of "
                f"{schema.paths[index]}. If so, give fields={[*known, *listed]}, which joins it "
                f"too. Leave out any that has not, down to fields={known}."
            )
    return tuple(i for i in axes if axes[i] in chosen)


def _lists_objects(field: FieldSpec) -> bool:
    """A tensor of a fixed shape, such as one person's joints, belongs to the sample itself."""
    if field.levels:
        return field.levels[0].is_sequence
    return field.shape[0] is None or (isinstance(field.role, Box) and len(field.shape) > 1)


@dataclasses.dataclass(frozen=True)
class _MosaicStage(Stage):
    """Fields are named by their indices.

    Attributes:
        placed: The stage of `placing`.
        tiled: The images outside sequences.
        joined: The fields that get the elements of all tiles.
        own: The annotations that move with the sample's own tile.
    """

    placing: tiles.Mosaic
    placed: Stage
    p: float
    before: Schema
    tiled: tuple[int, ...]
    joined: tuple[int, ...]
    own: tuple[int, ...]

    def apply(self, xp: Backend, block: Block, draws: Draws) -> Block:
        chosen, columns = tiles.choose_tiles(xp, draws, self.p), list(block.columns)
        taken = block.take(xp, chosen.rows)
        given = tiles.GivenDraws(xp, taken.keys, draws.place, chosen.places)
        placed = self.placed.apply(xp, taken, given).columns
        has_pixels = []
        for i in self.tiled:
            image_parts, view = targets.open_images(xp, self.before.fields[i], columns[i])
            sizes = xp.take(view.size, chosen.rows)
            columns[i] = self._tiled(xp, i, image_parts, sizes, chosen)
            has_pixels.append(xp.every(sizes > 0))
        is_shown = chosen.is_used & functools.reduce(operator.or_, has_pixels)
        firsts = xp.arange(block.count(xp) + 1) * TILES
        shown, splits = xp.flatnonzero(is_shown), xp.splits_from(xp.int32(is_shown))
        for i in self.joined:
            of_shown = take_rows(xp, placed[i], shown)
            columns[i] = self._joined(xp, i, of_shown, xp.take(splits, firsts))
        for i in self.own:
            columns[i] = take_rows(xp, placed[i], firsts[:-1])
        return block.with_columns(columns)

    def _tiled(
        self,
        xp: Backend,
        index: int,
        image_parts: ImageParts,
        sizes: Array,
        chosen: tiles.Tiles,
    ) -> Column:
        content = self.schema.fields[index].content
        assert isinstance(content, Tiled)
        corners = xp.int32(-self.placing.change(xp, sizes, chosen.places).back.shift)
        rows = xp.where(chosen.is_used, chosen.rows, NO_TILE)
        recipes = xp.reshape(xp.concatenate([rows[:, None], corners], 1), [-1, TILES, 3])
        canvases = recipes[:, 0, 1:] * 0 + xp.int32(self.placing.canvas)
        return Column(content.values(xp, image_parts, recipes, canvases), ())

    def _joined(self, xp: Backend, index: int, column: Column, groups: Array) -> Column:
        """Makes one row of each group of rows, which are the tiles of one sample."""
        field = self.placed.schema.fields[index]
        unfolded = None if field.levels else own_axis.unfold(xp, field, column)
        values, (outermost, *inner) = unfolded.column if unfolded else column
        column = Column(values, (xp.take(outermost, groups), *inner))
        if unfolded is None:
            return column
        shapes = xp.segment_max(unfolded.shapes, groups)
        return own_axis.fold(xp, unfolded._replace(shapes=shapes), column)
