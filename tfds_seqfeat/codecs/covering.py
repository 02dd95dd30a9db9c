"""Lets one column hold images that have been through different steps, as in a mixture or a choice.

Each image gets numbers that do nothing for the windows, colours and barriers of the others.
"""

import dataclasses

from tfds_seqfeat.arrays.backend import Array, Backend, Shape
from tfds_seqfeat.codecs import barriers
from tfds_seqfeat.codecs.images import Images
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
        viewed=ours.viewed or theirs.viewed,
        interpolation=ours.interpolation or theirs.interpolation,
        known=ours.known_size.covering(theirs.known_size),
        windows=max(ours.windows, theirs.windows),
        adjust=ours.adjust or theirs.adjust,
        numpy_for=ours.numpy_for or theirs.numpy_for,
        colour_slots=max(ours.colour_slots, theirs.colour_slots),
        normalization=max(normalizations, key=lambda x: x.windows, default=None),
        barriers=barriers.joined(ours.barriers, theirs.barriers),
    )


def covering_field(one: FieldSpec, other: FieldSpec, content: Content) -> FieldSpec:
    """Gives the spec for the samples of two fields of one rank, whose elements `content` holds."""
    levels = [
        a._replace(
            length=a.length if a.length == b.length else None,
            aligned=a.aligned and b.aligned and a.name == b.name,
            may_be_empty=a.may_be_empty or b.may_be_empty,
        )
        for a, b in zip(one.levels, other.levels, strict=True)
    ]
    field = dataclasses.replace(
        one.with_levels(levels),
        content=content,
        padded=one.padded or other.padded or any(level.length is None for level in levels),
        role_is_declared=one.role_is_declared and other.role_is_declared,
        is_stock_image=one.is_stock_image or other.is_stock_image,
        holds_views=one.holds_views and other.holds_views,
        drawn_size=one.drawn_size or other.drawn_size,
        drawn_ratio=one.drawn_ratio or other.drawn_ratio,
    )
    shape = covering_shape(one.shape, other.shape)
    return field if one.opaque else field.reshaped(shape, max(one.sized, other.sized))


def covering_shape(one: Shape, other: Shape) -> Shape:
    return tuple(a if a == b else None for a, b in zip(one, other, strict=False))


def held_as(xp: Backend, own: Images, wide: Images, values: Parts) -> Parts:
    """As `widened`, for values whose headers need not have been read."""
    if wide == own or not (wide.viewed or wide.spec.raw):
        return values
    return widened(xp, own, wide, own.probed(xp, values))


def widened(xp: Backend, own: Images, wide: Images, probed: dict[str, Array]) -> dict[str, Array]:
    """Gives a column's images as `wide`, a content that covers their own, holds them."""
    if not wide.viewed:
        return probed
    view = own.view(xp, probed)
    for _ in range(wide.windows - own.windows):
        view = view.with_idle_window(xp, wide.channels)
    values = {**probed, "views": view.numbers(xp)}
    if wide.colour_slots:
        values["colours"] = own.colours(xp, probed, wide.colour_slots)
    if wide.barriers:
        values["barriers"] = barriers.numbers_among(xp, own.barriers, wide.barriers, probed)
    return values


def _normalized_alike(ours: Images, theirs: Images) -> bool:
    one, other = ours.normalization, theirs.normalization
    if (ours.spec.dtype, ours.resampled_dtype) != (theirs.spec.dtype, theirs.resampled_dtype):
        return False
    if one is None or other is None or one == other:
        return one == other
    # Windows are added last, so the side with fewer before its normalization must have none after.
    fewer, own = (ours, one) if one.windows < other.windows else (theirs, other)
    return dataclasses.replace(one, windows=other.windows) == other and fewer.windows == own.windows
