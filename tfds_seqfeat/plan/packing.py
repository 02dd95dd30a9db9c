"""Packs whole examples into rows of patches, before decoding."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from tfds_seqfeat.batches.patches import Patches
from tfds_seqfeat.columns.assemble import assemble, element_sizes, image_sizes
from tfds_seqfeat.columns.column import Column, Ops, lengths_of, locate, offsets
from tfds_seqfeat.columns.fields import Level, select
from tfds_seqfeat.columns.leaves import Leaf
from tfds_seqfeat.columns.sizing import within_limit
from tfds_seqfeat.plan.options import Packing
from tfds_seqfeat.plan.survey import Survey

# Examples are packed in blocks that fill about this many rows. Each block's last row is part empty.
_BLOCK_ROWS = 48
_BLOCK_EXAMPLES = 1 << 16


class PackPlan:
    def __init__(self, leaves: Sequence[Leaf], options: Packing) -> None:
        self.leaves, self.options = leaves, options
        found = select([leaf.path for leaf in leaves], options.field, "Packing")
        if len(found) != 1 or not leaves[found[0]].image:
            images = [leaf.path for leaf in leaves if leaf.image]
            raise ValueError(
                f"Packing: {options.field!r} is not an image field. Name one of {images}."
            )
        self.index = found[0]

    def block(self, surveys: Sequence[Survey]) -> int:
        """How many examples to pack at once. The surveys give each example's patches."""
        samples = [survey.sample()[0].clip(1, self.options.tokens) for survey in surveys]
        mean = min((sample.mean() for sample in samples if len(sample)), default=1)
        return min(int(_BLOCK_ROWS * self.options.tokens / mean), _BLOCK_EXAMPLES)

    def patches(self, xp: Ops, columns: Sequence[Column]) -> Any:
        """The slots that each example takes: one for each patch, and at least one.

        Lengths and sizes get as many slots as patches do, so empty images and sequences count too.
        """
        column = columns[self.index]
        down, across = self._grid(element_sizes(xp, self.leaves[self.index], column))
        totals = xp.splits_from(down * across)
        needs = xp.maximum(
            lengths_of(xp.take(totals, offsets(xp, column.splits)) if column.splits else totals), 1
        )
        for depth in range(1, len(column.splits) + 1):
            needs = xp.maximum(needs, lengths_of(offsets(xp, column.splits[:depth])))
        return needs

    def arrange(self, xp: Ops, patches: Any) -> tuple[Any, Any]:
        """Puts each example in the first row with room. Gives the new order and row splits."""
        options = self.options
        most = xp.largest(patches)
        problem = (
            *(f"{options.field}: an example needs", most),
            f"patches of {options.patch_size} pixels, but a row holds tokens={options.tokens}, and "
            f"an example is never split. Shrink it with resize or clip, or raise tokens.",
        )
        needs = xp.checked(patches, most <= options.tokens, problem)
        # First fit leaves at most one row half empty.
        numbers = xp.arange(2 * (xp.splits_from(needs)[-1] // options.tokens) + 3)

        def place(free: Any, need: Any) -> tuple[Any, Any]:
            row = xp.first_true(free >= need)
            return xp.where(numbers == row, free - need, free), row

        rows = xp.scan(place, numbers * 0 + options.tokens, needs)
        order = xp.order(rows)
        return order, xp.searchsorted(xp.take(rows, order), xp.arange(xp.largest(rows) + 2) - 1)

    def assemble(self, xp: Ops, columns: Sequence[Column]) -> list[Any]:
        """Decodes rows. Each column has one more level than its leaf: the row's examples."""
        return [
            self._cut(xp, leaf, column) if i == self.index else assemble(xp, _in_rows(leaf), column)
            for i, (leaf, column) in enumerate(zip(self.leaves, columns, strict=True))
        ]

    def _grid(self, sizes: Any) -> tuple[Any, Any]:
        grid = (sizes + (self.options.patch_size - 1)) // self.options.patch_size
        return grid[:, 0], grid[:, 1]

    def _cut(self, xp: Ops, leaf: Leaf, column: Column) -> Patches:
        """Paints the images one below another, then gathers each patch's rows of pixels."""
        assert leaf.image and leaf.field
        side, shape = self.options.patch_size, [column.examples(xp), self.options.tokens]
        headers, resized = image_sizes(xp, leaf, column)
        sizes = headers.sizes if resized is None else resized
        down, across = self._grid(sizes)
        tops, stride = xp.splits_from(down * side), xp.maximum(xp.largest(across), 1)
        # One blank patch row at the bottom serves all unused slots.
        canvas_shape = [tops[-1] + side, stride * side, leaf.image.channels]
        canvas_shape = within_limit(xp, leaf.field, canvas_shape)
        canvas = xp.codec.paint(
            column.values, headers, leaf.image, tops[:-1], canvas_shape[:2], resized
        )

        patch_splits, image_splits = xp.splits_from(down * across), offsets(xp, column.splits)
        image, number = locate(xp, patch_splits)
        row, col = number // xp.take(across, image), number % xp.take(across, image)

        def slots(values: Any, *inner: int) -> Any:
            return xp.densify(values, [xp.take(patch_splits, image_splits)], [*shape, *inner])

        first = (
            slots((xp.take(tops, image) + row * side - tops[-1]) * stride + col) + tops[-1] * stride
        )
        pieces = xp.reshape(canvas, [-1, side * canvas_shape[2]])
        values = xp.take(pieces, first[:, :, None] + xp.arange(side) * stride)

        example = image
        if len(column.splits) > 1:
            example = xp.take(locate(xp, offsets(xp, column.splits[1:]))[0], image)

        def by_row(items: Any, depth: int, *inner: int) -> Any:
            return xp.densify(items, [offsets(xp, column.splits[:depth])], [*shape, *inner])

        examples, *inner_lengths = map(lengths_of, column.splits)
        return Patches(
            xp.reshape(values, [*shape, side, side, canvas_shape[2]]),
            slots(xp.stack([row, col], 1), 2),
            slots(xp.take(locate(xp, image_splits)[1], image) + 1),
            slots(xp.take(locate(xp, column.splits[0])[1], example) + 1),
            (examples, *(by_row(flat, depth) for depth, flat in enumerate(inner_lengths, 1))),
            by_row(sizes, len(column.splits), 2),
        )


def _in_rows(leaf: Leaf) -> Leaf:
    clips = tuple((depth + 1, clip) for depth, clip in leaf.clips)
    return dataclasses.replace(leaf, levels=(Level("", 0, None), *leaf.levels), clips=clips)
