"""`sf.ConvertBoxes`."""

import dataclasses
from collections.abc import Mapping

from tfds_seqfeat.arrays.backend import Backend
from tfds_seqfeat.data import paths
from tfds_seqfeat.data.block import Block
from tfds_seqfeat.data.checks import checked_fields
from tfds_seqfeat.data.draws import Draws
from tfds_seqfeat.data.spec import FieldSpec
from tfds_seqfeat.roles.boxes import BOX_FORMATS, Box
from tfds_seqfeat.steps import targets
from tfds_seqfeat.steps.step import Context, Fields, Stage, Step, set_options


@dataclasses.dataclass(frozen=True)
class ConvertBoxes(Step):
    """Gives boxes in another format, which later steps then go by.

    >>> steps = [sf.ConvertBoxes("REL_CXCYWH")]
    >>> example = next(iter(sf.load_numpy(scenes, split="train", transform=steps)))
    >>> bool(example["objects"]["box"].values.max() <= 1)
    True

    Args:
        format: `"XYXY"`, `"YXYX"`, `"XYWH"` or `"CXCYWH"` in pixels, or `"REL_XYXY"`, `"REL_YXYX"`
            or `"REL_CXCYWH"` as shares of the image.
        fields: The paths of the boxes, and of their image if a sample has images of several sizes.
            By default all boxes.
    """

    format: str
    _: dataclasses.KW_ONLY
    fields: Fields = None

    def __post_init__(self) -> None:
        name = getattr(self.format, "value", self.format)  # TFDS's BBoxFormat is an enum.
        if name not in BOX_FORMATS:
            raise ValueError(f"ConvertBoxes format must be one of {BOX_FORMATS}, not {name!r}.")
        set_options(self, format=name, fields=checked_fields("ConvertBoxes fields", self.fields))

    def bind(self, context: Context) -> Stage:
        schema, new, name = context.schema, Box(self.format), "ConvertBoxes"
        fields, images = list(schema.fields), {}
        named = {i for path in self.fields or [""] for i in paths.select(schema.paths, path, name)}
        named_images = tuple(i for i in sorted(named) if self.fields and fields[i].role.is_raster)
        for i in sorted(named):
            box = fields[i]
            if isinstance(box.role, Box):
                targets.check_usable(box, name)
                same_units = box.role.in_pixels == new.in_pixels
                images[i] = (
                    () if same_units else named_images or targets.images_around(schema, box, name)
                )
                fields[i] = new.rewritten(box)
        if not images:
            raise ValueError(
                f"ConvertBoxes found no boxes among {[schema.paths[i] for i in sorted(named)]}. "
                f"Name them in fields=, or give their present format with roles=."
            )
        return _ConvertStage(new, schema.fields, images, schema=schema.with_fields(fields))


@dataclasses.dataclass(frozen=True)
class _ConvertStage(Stage):
    """`images` has the index of each box field, with those of the images that it needs to see."""

    new: Box
    before: tuple[FieldSpec, ...]
    images: Mapping[int, tuple[int, ...]]

    def apply(self, xp: Backend, block: Block, draws: Draws) -> Block:
        return self._converted(xp, block, "ConvertBoxes")

    def worst_case(self, xp: Backend, block: Block, draws: Draws) -> Block:
        return self._converted(xp, block, None)

    def _converted(self, xp: Backend, block: Block, checking: str | None) -> Block:
        columns = list(block.columns)
        for i, images in self.images.items():
            old = self.before[i].role
            assert isinstance(old, Box)
            items = old.items(xp, self.before[i], columns[i])
            image_sizes = targets.element_image_sizes(xp, self.before, block, images, i, checking)
            if image_sizes is None and not old.in_pixels:
                image_sizes = xp.float64([1, 1])
            low, high = old.checked_corners(xp, items, image_sizes)
            columns[i] = items.column(
                xp, self.schema.fields[i], self.new.numbers(xp, low, high, image_sizes)
            )
        return block.with_columns(columns)
