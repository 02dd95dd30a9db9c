"""Batches examples that are already decoded: trees of plain tensors and `Padded`."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import tree

from tfds_seqfeat.batches.padded import Padded
from tfds_seqfeat.columns.column import Ops
from tfds_seqfeat.columns.fields import Field, Level, Shape, bare_field, join
from tfds_seqfeat.columns.sizing import Sizing, extents_of
from tfds_seqfeat.plan.batch_plan import EXAMPLE_MASK


@dataclasses.dataclass
class _Whole:
    padded: Padded


def _boxed(example: Any) -> Any:
    return tree.traverse(lambda node: _Whole(node) if isinstance(node, Padded) else None, example)


def flatten(example: Any) -> dict[str, Any]:
    """Leaves by path. A `Padded` is one leaf."""
    leaves = tree.flatten_with_path(_boxed(example))
    return {join(keys): leaf.padded if isinstance(leaf, _Whole) else leaf for keys, leaf in leaves}


def skeleton(example: Any) -> Any:
    """The structure alone, for `tree.unflatten_as`."""
    return tree.map_structure(lambda _: 0, _boxed(example))


def with_mask(batch: Any, mask: Any) -> Any:
    """In a dict it has a key. Otherwise it comes last, where Keras takes sample weights."""
    if isinstance(batch, dict):
        return {**batch, EXAMPLE_MASK: mask}
    return (*batch, mask) if type(batch) is tuple else (batch, mask)


def field_for(path: str, leaf: Any, dims: Shape, dtype: Any, like: Field | None = None) -> Field:
    """The field of one example's leaf. `like` is the stored field that it may have come from."""
    if not isinstance(leaf, Padded):
        field = bare_field(path, dims, dtype)
    else:
        field = bare_field(path, dims, dtype, len(leaf.lengths), leaf.sizes.shape[-1])
    if (
        like is None
        or len(like.dims) != len(dims)
        or (field.padded and len(like.levels) != len(field.levels))
    ):
        return field
    depth = len(like.levels)
    levels = tuple(Level(level.path, level.depth, dims[level.depth]) for level in like.levels)
    return dataclasses.replace(field, levels=levels, shape=dims[depth:], pixel_axes=like.pixel_axes)


def measure(xp: Ops, fields: Sequence[Field], leaves: Sequence[Any]) -> Any:
    """One example's extents."""
    extents: list[Any] = []
    for field, leaf in zip(fields, leaves, strict=True):
        if isinstance(leaf, Padded):
            extents += extents_of(xp, field, leaf, batched=False).values()
        else:
            extents += [xp.shape(leaf)[axis] for axis in field.unknown_axes]
    return xp.int32(xp.stack(extents)) if extents else xp.zeros([0], "int32")


def checked_transform(xp: Ops, example: Any) -> Any:
    """Refuses a `Padded` whose values a transform has reshaped, but not its lengths and sizes."""
    leaves = flatten(example)
    for path, leaf in leaves.items():
        if not isinstance(leaf, Padded):
            continue
        depth, shape = len(leaf.lengths), xp.shape(leaf.values)
        sizes = xp.largest_sizes(leaf.sizes) if leaf.sizes.shape[-1] else []
        extents, values = [*map(xp.largest, leaf.lengths), *sizes], leaf.values
        for axis, extent in enumerate(extents):
            # Axes of a fixed size keep it where there is no element.
            unused = (extent == 0) & ((xp.product(shape) == 0) | (axis >= depth))
            problem = (
                *(f"{path}: after the transform, axis {axis} of its values has", shape[axis]),
                *("entries, but its lengths and sizes say", extent),
                "Return the plain values, or an sf.Padded whose members all agree.",
            )
            values = xp.checked(values, unused | (shape[axis] == extent), problem)
        leaves[path] = leaf._replace(values=values)
    return tree.unflatten_as(skeleton(example), list(leaves.values()))


def from_shapes(xp: Ops, field: Field, values: Any, shapes: Any) -> Padded:
    """A batch of plain tensors as `Padded`, given each row's own shape."""
    if not field.padded:
        return Padded(values, (), None)
    depth = len(field.levels)
    sizes = shapes[:, depth : depth + field.sized]
    if not depth:
        return Padded(values, (), sizes)
    lengths, longest = shapes[:, 0], xp.shape(values)[1]
    if not field.sized:
        return Padded(values, (lengths,), xp.zeros([xp.count(values), longest, 0], "int32"))
    real = xp.int32(xp.arange(longest) < lengths[:, None])
    return Padded(values, (lengths,), real[:, :, None] * sizes[:, None, :])


def refit(xp: Ops, field: Field, batch: Padded, rows: Any, sizing: Sizing) -> Any:
    """Trims or pads a batch to what the plan asks."""
    dims = sizing.dims(xp, field, extents_of(xp, field, batch, batched=True), rows)
    return sizing.finish(xp, field, fit(xp, field, batch, dims), xp.count(batch.values))


def fit(xp: Ops, field: Field, batch: Padded, dims: Sequence[Any]) -> Padded:
    """Cuts or zero-pads all members, so that the values have the shape `dims`."""
    lengths = tuple(xp.fit(level, dims[: i + 1]) for i, level in enumerate(batch.lengths))
    sizes = xp.fit(batch.sizes, [*dims[: len(lengths) + 1], field.sized]) if field.padded else None
    return Padded(xp.fit(batch.values, dims), lengths, sizes)
