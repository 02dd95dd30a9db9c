"""The stage of every geometric step: it changes the images' viewports and moves annotations."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from tfds_seqfeat.arrays.backend import Array, Backend
from tfds_seqfeat.codecs.images import ImageParts, Images
from tfds_seqfeat.codecs.viewport import Change, Viewport
from tfds_seqfeat.data.affine import Affine
from tfds_seqfeat.data.block import Block
from tfds_seqfeat.data.column import Column, for_each_item, same_splits
from tfds_seqfeat.data.draws import Draws
from tfds_seqfeat.data.spec import FieldSpec
from tfds_seqfeat.roles.annotation import Annotation, Items, Move
from tfds_seqfeat.roles.boxes import Box
from tfds_seqfeat.roles.rasters import IMAGE, Raster
from tfds_seqfeat.steps import sample_checks, targets
from tfds_seqfeat.steps.step import Context, Stage

if TYPE_CHECKING:
    from tfds_seqfeat.steps.geometry import GeometricStep

# The largest number that a draw can be, as nearly as matters.
_HIGHEST_DRAW = 1 - 2**-52
# An image that sticks out of the result by less than this many pixels does so by rounding.
_ROUNDING = 1e-6


def bind_geometry(step: GeometricStep, context: Context) -> Stage:
    schema = context.schema
    before, name = schema.fields, type(step).__name__
    seen = () if step.fields else sample_checks.suspects_in_samples(context)
    images, annotations = targets.choose(schema, step.fields, name, seen)
    fields, partners = list(before), {}
    for i in images:
        fields[i] = _after(step, targets.as_images(before[i]))
    lies_in = tuple(before[i].path for i in images)
    for i in annotations:
        role = _role_of(before[i])
        if step.mirrors:
            role.check_mirrored(before[i], name)
        if step.cuts and (partner := role.partner(before[i], [before[n] for n in annotations])):
            partners[i] = schema.paths.index(partner.path)
        fields[i] = dataclasses.replace(role.rewritten(before[i]), lies_in=lies_in)
    if step.goes_by_boxes and not any(isinstance(before[i].role, Box) for i in annotations):
        raise ValueError(
            f"{name} chooses by the boxes, but acts on none. Add them to fields=, or give their "
            f"format with roles=."
        )
    sample_checks.refuse_sizes_as_corners(context, annotations, name)
    has_more = bool(annotations) or any(before[i].role != IMAGE for i in images)
    in_pixels = any(_role_of(before[i]).in_pixels for i in annotations)
    return _GeometryStage(
        step,
        before,
        images,
        annotations,
        partners,
        fills={i: fill_of(step, before[i]) for i in images if step.uncovers},
        must_agree=in_pixels or ((step.cuts or step.uncovers) and has_more),
        schema=schema.with_fields(fields),
        random=step.is_random,
    )


def _after(step: GeometricStep, field: FieldSpec) -> FieldSpec:
    """Gives the spec of a field of images after the step."""
    content, role, name = field.content, field.role, type(step).__name__
    assert isinstance(content, Images) and isinstance(role, Raster)
    height, width = field.shape[:2]
    if height and width:
        step.check_size(field.path, height, width)
    known = step.known_size(content.known_size)
    size = known.shape
    kernel = content.interpolation or ("bilinear" if step.resamples else None)
    content = dataclasses.replace(
        content,
        has_viewports=True,
        interpolation=getattr(step, "interpolation", kernel) if role.blends else "nearest",
        known=known,
        border_count=content.border_count + step.uncovers,
        adjust=role.adjust,
    )
    if not content.needs_numpy_for and (step.needs_numpy or content.interpolation == "bicubic"):
        bicubic = "" if step.needs_numpy else " with interpolation='bicubic'"
        content = dataclasses.replace(content, needs_numpy_for=f"{name}{bicubic}")
    elif not content.needs_numpy_for and role.adjust:
        content = dataclasses.replace(content, needs_numpy_for=f"{name} on the role {role!r}")
    changed = dataclasses.replace(
        field,
        content=content,
        drawn_size=None in size and (step.draws_size or field.drawn_size),
        drawn_ratio=None in size and (step.draws_ratio or field.drawn_ratio),
    )
    return changed.with_element((*size, *field.shape[2:]), field.dtype)


def fill_of(step: GeometricStep, field: FieldSpec) -> tuple[float, ...]:
    """Gives the value of each channel in the pixels that the step uncovers."""
    assert isinstance(field.role, Raster)
    option, channels = field.role.fill_option, (*field.shape, 1)[2]
    given = np.ravel(getattr(step, option, 0.0) if option else 0.0)
    start = f"{type(step).__name__} {option} is {given.tolist()}, but {field.path}"
    if len(given) not in (1, channels):
        raise ValueError(f"{start} has {channels} channels. Give one number, or one for each.")
    with np.errstate(all="ignore"):
        if field.dtype.kind != "f" and (given.astype(field.dtype) != given).any():
            raise ValueError(f"{start} is {field.dtype}. Give a value which that type holds.")
    normalized = targets.images_of(field).normalized_by
    if normalized and (np.isfinite(given) & (given > np.max(normalized.highest) + _ROUNDING)).any():
        meant = (given * normalized.scale + normalized.shift).round(3).tolist()
        raise ValueError(
            f"{start} has been normalized, and its values end at {max(normalized.highest):.3g}. "
            f"Put Normalize after this step, or give the normalized {option}={meant}."
        )
    return tuple(np.broadcast_to(given, channels or 1).tolist())


@dataclasses.dataclass(frozen=True)
class _GeometryStage(Stage):
    """Fields are named by their indices.

    Attributes:
        partners: For each annotation that needs to see another, that other.
        fills: For each image, the value of the pixels that are uncovered, if any can be.
        must_agree: Whether the images of a sample must have one size.
    """

    step: GeometricStep
    before: tuple[FieldSpec, ...]
    images: tuple[int, ...]
    annotations: tuple[int, ...]
    partners: Mapping[int, int]
    fills: Mapping[int, tuple[float, ...]]
    must_agree: bool

    def apply(self, xp: Backend, block: Block, draws: Draws) -> Block:
        return self._changed(xp, block, draws.uniform(self.step.draw_count), self.must_agree)

    def worst_case(self, xp: Backend, block: Block, draws: Draws) -> Block:
        highest = draws.uniform(self.step.draw_count) * 0 + _HIGHEST_DRAW
        if not self.random and not any(self.before[i].drawn_size for i in self.images):
            return self._changed(xp, block, highest, check=False)
        # After a draw, no later worst case depends on annotations. So only sizes matter.
        columns = list(block.columns)
        for i in self.images:
            image_parts, viewport = targets.open_images(xp, self.before[i], columns[i])
            size = self._largest(
                xp, i, viewport.size, for_each_item(xp, highest, columns[i].splits)
            )
            columns[i] = self._with_viewports(
                xp, i, columns[i], image_parts, viewport, Change.cut(size * 0, size)
            )
        for i in self.annotations:
            items = _role_of(self.before[i]).items(xp, self.before[i], columns[i])
            columns[i] = items.column(xp, self.schema.fields[i], items.numbers)
        return block.with_columns(columns)

    def _largest(self, xp: Backend, index: int, sizes: Array, highest: Array) -> Array:
        """Under a step that keeps the aspect ratio, a narrower image comes out taller."""
        field, tried = self.before[index], [sizes]
        if field.drawn_ratio and isinstance(field.content, Images):
            least = xp.minimum(sizes, xp.float64(field.content.known_size.least))
            tried += [xp.where(axis, least, sizes) for axis in np.eye(2, dtype=bool)]
        return functools.reduce(xp.maximum, (self.step.largest(xp, x, highest) for x in tried))

    def _changed(self, xp: Backend, block: Block, uniform: Array, check: bool) -> Block:
        columns = list(block.columns)
        check = check and (len(self.images) > 1 or any(columns[i].splits for i in self.images))
        opened = {i: targets.open_images(xp, self.before[i], columns[i]) for i in self.images}
        items = {
            i: _role_of(self.before[i]).items(xp, self.before[i], columns[i])
            for i in self.annotations
        }
        viewports = {i: viewport for i, (_, viewport) in opened.items()}
        if check or items:
            name = type(self.step).__name__ if check else None
            image_sizes, viewports = targets.sample_image_sizes(
                xp, self.before, block, viewports, name
            )
        if self.step.goes_by_boxes:
            boxes = [each for each in items.values() if isinstance(each.field.role, Box)]
            uniform = self.step.decide(xp, image_sizes, boxes, uniform)
        for i, viewport in viewports.items():
            splits, image_parts = columns[i].splits, opened[i][0]
            change = self.step.change(xp, viewport.size, for_each_item(xp, uniform, splits))
            columns[i] = self._with_viewports(xp, i, columns[i], image_parts, viewport, change)
        if items:
            moves = _Moves.of(
                xp, image_sizes, self.step.change(xp, image_sizes, uniform), self.step.cuts
            )
            for i in items:
                columns[i] = self._followed(xp, i, items, moves.for_elements(xp, items[i].splits))
        return block.with_columns(columns)

    def _with_viewports(
        self,
        xp: Backend,
        index: int,
        column: Column,
        image_parts: ImageParts,
        viewport: Viewport,
        change: Change,
    ) -> Column:
        if index in self.fills:
            viewport = viewport.with_border(xp, self.fills[index])
        return Column(
            {**image_parts, "viewports": viewport.changed(change).numbers(xp)}, column.splits
        )

    def _followed(self, xp: Backend, index: int, items: Mapping[int, Items], move: Move) -> Column:
        """Annotations stay as they are in a sample whose images have no pixel."""
        own, partner = items[index], items.get(self.partners.get(index, -1))
        if partner and not _are_aligned(own.field, partner.field):
            problem = (
                f"{own.field.path} does not have one element for each of {partner.field.path} in "
                f"every example. Give roles={{{own.field.path!r}: 'data'}}.",
            )
            agree = same_splits(xp, own.splits, partner.splits)
            partner = partner._replace(numbers=xp.checked(partner.numbers, agree, problem))
        moved = _role_of(own.field).follow(xp, own, move, partner)
        numbers = xp.where(move.old_size[..., :1] > 0, moved, own.numbers)
        return own.column(xp, self.schema.fields[index], numbers)


@dataclasses.dataclass(frozen=True)
class _Moves:
    """Each sample's `Move`, as one array, so that one gather repeats it for its elements."""

    names: tuple[str, ...]
    pairs: Array

    @classmethod
    def of(cls, xp: Backend, image_sizes: Array, change: Change, may_cut: bool) -> _Moves:
        forward = change.back.inverse(xp)
        members = {**forward._asdict(), "old": image_sizes, "new": change.size}
        if may_cut:
            low, high = forward.of_box(xp, image_sizes * 0, image_sizes)
            members["beyond"] = xp.maximum(-low, high - change.size)
        if change.by_centre is not None:
            members["by_centre"] = image_sizes * 0 + xp.float64(change.by_centre)[:, None]
        given = {name: member for name, member in members.items() if member is not None}
        return cls(tuple(given), xp.stack(list(given.values()), 1))

    def for_elements(self, xp: Backend, splits: Sequence[Array]) -> Move:
        each = for_each_item(xp, self.pairs, splits)
        found = {name: each[:, n : n + 1] for n, name in enumerate(self.names)}
        return Move(
            Affine(found["scale"], found["shift"], found.get("cross")),
            found["old"],
            found["new"],
            ~xp.every(found["beyond"] < _ROUNDING)[..., None] if "beyond" in found else None,
            found["by_centre"][..., :1] > 0 if "by_centre" in found else None,
        )


def _role_of(field: FieldSpec) -> Annotation:
    assert isinstance(field.role, Annotation)
    return field.role


def _are_aligned(field: FieldSpec, other: FieldSpec) -> bool:
    return field.levels == other.levels and all(level.aligned for level in field.levels)
