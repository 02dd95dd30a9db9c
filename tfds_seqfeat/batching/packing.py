"""Packs whole examples into rows of patches, before decoding."""

from collections.abc import Sequence

from tfds_seqfeat.arrays.backend import Array, Backend, Tree
from tfds_seqfeat.batching.options import Packing
from tfds_seqfeat.batching.survey import Survey
from tfds_seqfeat.codecs.images import Images
from tfds_seqfeat.data.column import Column, lengths_of, locate, offsets
from tfds_seqfeat.data.padding import pad
from tfds_seqfeat.data.patches import Patches
from tfds_seqfeat.data.paths import select
from tfds_seqfeat.data.sizing import within_limit
from tfds_seqfeat.data.spec import FieldSpec, Level

# Examples are packed in blocks that fill about this many rows. Each block's last row is part empty.
_BLOCK_ROWS = 48
_BLOCK_EXAMPLES = 1 << 16


class PackPlan:
    """What both readers need to pack one stream of examples.

    Attributes:
        index: The position of the packed field.
        block: How many examples to pack at once. `fit` sets it.
        keyed: As in `BatchPlan`: examples must be measured.
    """

    keyed = True

    def __init__(self, fields: Sequence[FieldSpec], options: Packing) -> None:
        self.fields, self.options, self.block = fields, options, 1
        self.surveys: Sequence[Survey] = ()
        self.index, *others = select([field.path for field in fields], options.field, "Packing")
        content = fields[self.index].content
        if others or not isinstance(content, Images):
            images = [field.path for field in fields if isinstance(field.content, Images)]
            raise ValueError(
                f"Packing: {options.field!r} is not an image field. Name one of {images}."
            )
        self.images = content

    @property
    def labelling(self) -> str:
        """Describes all that `patches` and `arrange` go by."""
        return repr(self.options)

    def fit(self, surveys: Sequence[Survey]) -> None:
        """Chooses `block` from surveys of the patches that each example needs."""
        self.surveys = surveys
        samples = [survey.sample()[0].clip(1, self.options.tokens) for survey in surveys]
        mean = min((sample.mean() for sample in samples if len(sample)), default=1)
        self.block = min(int(_BLOCK_ROWS * self.options.tokens / mean), _BLOCK_EXAMPLES)

    def patches(self, xp: Backend, columns: Sequence[Column]) -> Array:
        """The slots that each example takes: one for each patch, and at least one.

        Lengths and sizes get as many slots as patches do, so empty images and sequences count too.
        """
        column = columns[self.index]
        down, across = self._grid(self.images.open(xp, column).sizes)
        totals = xp.splits_from(down * across)
        needs = xp.maximum(
            lengths_of(xp.take(totals, offsets(xp, column.splits)) if column.splits else totals), 1
        )
        for depth in range(1, len(column.splits) + 1):
            needs = xp.maximum(needs, lengths_of(offsets(xp, column.splits[:depth])))
        return needs

    def arrange(self, xp: Backend, patches: Array) -> tuple[Array, Array]:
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

        def place(free: Array, need: Array) -> tuple[Array, Array]:
            row = xp.first_true(free >= need)
            return xp.where(numbers == row, free - need, free), row

        rows = xp.scan(place, numbers * 0 + options.tokens, needs)
        order = xp.order(rows)
        return order, xp.searchsorted(xp.take(rows, order), xp.arange(xp.largest(rows) + 2) - 1)

    def assemble(self, xp: Backend, columns: Sequence[Column]) -> list[Tree]:
        """Decodes rows. Each column has one more level than its field: the row's examples."""
        return [
            self._cut(xp, field, column) if i == self.index else pad(xp, in_rows(field), column)
            for i, (field, column) in enumerate(zip(self.fields, columns, strict=True))
        ]

    def _grid(self, sizes: Array) -> tuple[Array, Array]:
        grid = (sizes + (self.options.patch_size - 1)) // self.options.patch_size
        return grid[:, 0], grid[:, 1]

    def _cut(self, xp: Backend, field: FieldSpec, column: Column) -> Patches:
        """Paints the images one below another, then gathers each patch's rows of pixels."""
        side, shape = self.options.patch_size, [column.rows(xp), self.options.tokens]
        image_parts = self.images.with_headers(xp, column.values)
        sizes = self.images.sizes(xp, image_parts)
        down, across = self._grid(sizes)
        tops, stride = xp.splits_from(down * side), xp.maximum(xp.largest(across), 1)
        # One blank patch row at the bottom serves all unused slots.
        canvas_shape = [tops[-1] + side, stride * side, self.images.spec.channels]
        canvas_shape = within_limit(xp, field, canvas_shape)
        canvas = self.images.paint(xp, image_parts, tops[:-1], (canvas_shape[0], canvas_shape[1]))

        patch_splits, image_splits = xp.splits_from(down * across), offsets(xp, column.splits)
        image, number = locate(xp, patch_splits)
        row, col = number // xp.take(across, image), number % xp.take(across, image)

        def slots(values: Array, *inner: int) -> Array:
            return xp.densify(values, [xp.take(patch_splits, image_splits)], [*shape, *inner])

        first = (
            slots((xp.take(tops, image) + row * side - tops[-1]) * stride + col) + tops[-1] * stride
        )
        pieces = xp.reshape(canvas, [-1, side * canvas_shape[2]])
        values = xp.take(pieces, first[:, :, None] + xp.arange(side) * stride)

        example = image
        if len(column.splits) > 1:
            example = xp.take(locate(xp, offsets(xp, column.splits[1:]))[0], image)

        def by_row(items: Array, depth: int, *inner: int) -> Array:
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


def in_rows(field: FieldSpec) -> FieldSpec:
    """Gives the spec of a field in packed rows, whose examples are one more level."""
    return field.with_levels((Level("", 0, None), *field.levels))
