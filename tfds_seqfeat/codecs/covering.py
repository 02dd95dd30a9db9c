"""Lets one column hold images that have been through different steps.

That is needed where datasets are mixed, and after a random choice of steps. Every image of a column
must have equally many numbers for its borders, colours and barriers. So `covering` gives the
content with room for those of both sides, and `widened` fills the spare room of each image with
numbers that change nothing.
"""

import dataclasses

from tfds_seqfeat.arrays.backend import Backend, Shape
from tfds_seqfeat.codecs import barriers
from tfds_seqfeat.codecs.images import ImageParts, Images
from tfds_seqfeat.data.column import Content, Parts
from tfds_seqfeat.data.spec import FieldSpec


def conflict(ours: Images, theirs: Images) -> str | None:
    """If no content can hold both, says what their steps do to the field, and the remedy."""
    name = repr(ours.spec.name)
    kernels = {content.interpolation for content in (ours, theirs) if content.interpolation}
    if len(kernels) > 1:  # A batch is resampled in one way, and crops suit any.
        return f"resize {name} with the interpolations {sorted(kernels)}. Give them the same one."
    if _normalized_alike(ours, theirs):
        return None
    return f"normalize {name} differently. Give one sf.Normalize, after they have come together."


def covering(ours: Images, theirs: Images) -> Images:
    """Gives the content that holds the images of both, which have no `conflict`."""
    spec = dataclasses.replace(
        ours.spec,
        shape=covering_shape(ours.spec.shape, theirs.spec.shape),
        headers=ours.spec.headers or theirs.spec.headers,
        files=ours.spec.files or theirs.spec.files,
        raw=ours.spec.raw or theirs.spec.raw,
    )
    normalizations = [x.normalization for x in (ours, theirs) if x.normalization]
    return dataclasses.replace(
        ours,
        spec=spec,
        has_viewports=ours.has_viewports or theirs.has_viewports,
        interpolation=ours.interpolation or theirs.interpolation,
        known=ours.known_size.covering(theirs.known_size),
        border_count=max(ours.border_count, theirs.border_count),
        adjust=ours.adjust or theirs.adjust,
        needs_numpy_for=ours.needs_numpy_for or theirs.needs_numpy_for,
        colour_slots=max(ours.colour_slots, theirs.colour_slots),
        normalization=max(normalizations, key=lambda x: x.border_count, default=None),
        barriers=barriers.joined(ours.barriers, theirs.barriers),
    )


def covering_field(first: FieldSpec, other: FieldSpec, content: Content) -> FieldSpec:
    """Gives the spec for the samples of two fields of one rank, whose elements `content` holds."""
    levels = [
        a._replace(
            length=a.length if a.length == b.length else None,
            aligned=a.aligned and b.aligned and a.name == b.name,
            may_be_empty=a.may_be_empty or b.may_be_empty,
        )
        for a, b in zip(first.levels, other.levels, strict=True)
    ]
    field = dataclasses.replace(
        first.with_levels(levels),
        content=content,
        padded=first.padded or other.padded or any(level.length is None for level in levels),
        role_is_declared=first.role_is_declared and other.role_is_declared,
        stored_in_colour=first.stored_in_colour and other.stored_in_colour,
        holds_views=first.holds_views and other.holds_views,
        drawn_size=first.drawn_size or other.drawn_size,
        drawn_ratio=first.drawn_ratio or other.drawn_ratio,
    )
    shape = covering_shape(first.shape, other.shape)
    return field if first.opaque else field.reshaped(shape, max(first.sized, other.sized))


def covering_shape(first: Shape, other: Shape) -> Shape:
    return tuple(a if a == b else None for a, b in zip(first, other, strict=False))


def held_as(xp: Backend, own: Images, wide: Images, values: Parts) -> Parts:
    """Does what `widened` does, but first reads the headers if `wide` needs them."""
    if wide == own or not (wide.has_viewports or wide.spec.raw):
        return values
    return widened(xp, own, wide, own.with_headers(xp, values))


def widened(xp: Backend, own: Images, wide: Images, image_parts: ImageParts) -> ImageParts:
    """Converts a column's images from their `own` content to `wide`, which covers it."""
    if not wide.has_viewports:
        return image_parts
    viewport = own.viewport(xp, image_parts)
    for _ in range(wide.border_count - own.border_count):
        viewport = viewport.with_idle_border(xp, wide.channels)
    values = {**image_parts, "viewports": viewport.numbers(xp)}
    if wide.colour_slots:
        values["colours"] = own.colours(xp, image_parts, wide.colour_slots)
    if wide.barriers:
        values["barriers"] = barriers.numbers_among(xp, own.barriers, wide.barriers, image_parts)
    return values


def _normalized_alike(ours: Images, theirs: Images) -> bool:
    first, other = ours.normalization, theirs.normalization
    if (ours.spec.dtype, ours.resampled_dtype) != (theirs.spec.dtype, theirs.resampled_dtype):
        return False
    if first is None or other is None or first == other:
        return first == other
    # Borders are added last, so the side with fewer before its normalization must have none after.
    fewer, own = (ours, first) if first.border_count < other.border_count else (theirs, other)
    return (
        dataclasses.replace(first, border_count=other.border_count) == other
        and fewer.border_count == own.border_count
    )
