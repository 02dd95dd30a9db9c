"""The `Content` of a column of images, which stay encoded until they are padded."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.arrays.backend import Array, Backend, Number, PadValue, Shape
from tfds_seqfeat.codecs import canvas
from tfds_seqfeat.codecs import format as fmt
from tfds_seqfeat.codecs.barriers import Barrier, crossed
from tfds_seqfeat.codecs.codec import Canvas
from tfds_seqfeat.codecs.tones import Normalization, Tones
from tfds_seqfeat.codecs.viewport import Interpolation, Viewport
from tfds_seqfeat.data.affine import Affine
from tfds_seqfeat.data.colour_maps import IDENTITY, SIDE
from tfds_seqfeat.data.column import Column, Elements, Part, Parts, slots
from tfds_seqfeat.data.known_size import KnownSize
from tfds_seqfeat.data.spec import FieldSpec

# The values of a column of images once their headers have been read. `Images` lists the keys.
type ImageParts = dict[str, Array]


def canvas_of(xp: Backend) -> Canvas:
    if xp.NAME == "numpy":
        return canvas
    from tfds_seqfeat.codecs.graph import canvas as graph_canvas

    return graph_canvas


@dataclasses.dataclass(frozen=True)
class Images:
    """Says how a column holds encoded images, and which kinds of work are pending on them.

    At first the values are a vector of byte strings. Once a step needs sizes they become
    `ImageParts`: "data" has the byte strings and "headers" a `Header` for each. "viewports",
    "colours" and "barriers" have a row of numbers for each image, where steps have left such work
    pending. `paint` does all of it.

    Attributes:
        spec: What is declared of the images before their viewports.
        has_viewports: Whether each image has a viewport pending.
        interpolation: How the viewports are resampled, or None if they only crop and flip.
        known: What steps have made certain of the sizes after the viewports, if there are any.
        flat: Whether the images are `[height, width]`, with no axis for their one channel.
        border_count: How many borders each viewport has.
        adjust: What the images' role does to their values once they are resampled, if anything.
        needs_numpy_for: The first step that only the NumPy painter can paint, if there is one.
        may_use_numpy: Whether a graph may leave large batches to that painter, as it is faster.
        colour_slots: How many colour maps each image has. Slot n holds the steps after n borders.
        normalization: What follows the colours, if anything.
        barriers: Those that come before the viewports, colours and normalization.
    """

    spec: fmt.ImageSpec
    has_viewports: bool = False
    interpolation: Interpolation | None = None
    known: KnownSize | None = None
    flat: bool = False
    border_count: int = 0
    adjust: Callable[[np.ndarray, Affine], None] | None = None
    needs_numpy_for: str = ""
    may_use_numpy: bool = False
    colour_slots: int = 0
    normalization: Normalization | None = None
    barriers: tuple[Barrier, ...] = ()

    @classmethod
    def raw(cls, path: str, shape: Shape, dtype: np.dtype) -> Images:
        """Gives the content for images that have been decoded already."""
        spec = fmt.ImageSpec(
            (*shape, 1)[:3], dtype, headers=False, files=False, name=path, raw=True
        )
        return cls(spec, flat=len(shape) == 2)

    @property
    def channels(self) -> int:
        return self.spec.channels or 0

    @functools.cached_property
    def known_size(self) -> KnownSize:
        return self.known or KnownSize.of(self.spec.shape)

    @property
    def resampled_dtype(self) -> np.dtype:
        return self.barriers[-1].before.dtype if self.barriers else self.spec.dtype

    @property
    def dtype(self) -> np.dtype:
        """The type of the painted values."""
        return self.normalization.dtype if self.normalization else self.resampled_dtype

    @property
    def normalized_by(self) -> Normalization | None:
        """The normalization that the painted values have been through, before a barrier or not."""
        contents = (self, *(barrier.before for barrier in self.barriers))
        return next((x.normalization for x in contents if x.normalization), None)

    @property
    def since_barrier(self) -> Images:
        """The content of the images that the last barrier gives, with what is pending on those."""
        spec = dataclasses.replace(self.spec, dtype=self.resampled_dtype)
        return dataclasses.replace(self, spec=spec, barriers=())

    @functools.cached_property
    def pending_widths(self) -> dict[str, int]:
        """The parts of a column that say what is pending, each with its numbers for an image."""
        widths = {
            "viewports": Viewport.width(self.border_count, self.channels) * self.has_viewports,
            "colours": self.colour_slots * IDENTITY.size,
            "barriers": sum(barrier.width for barrier in self.barriers),
        }
        return {part: width for part, width in widths.items() if width}

    def layout(self) -> Parts:
        data = Part(np.dtype(object))
        if not (self.has_viewports or self.spec.raw):
            return data
        layout = {"data": data, "headers": Part(np.dtype(np.int32), (len(fmt.Header._fields),))}
        pending = self.pending_widths.items()
        return layout | {part: Part(np.dtype(np.float64), (width,)) for part, width in pending}

    def hold(self, xp: Backend, values: Array, shapes: Array) -> Parts:
        """Gives a column's values from decoded images that are padded to one shape."""
        if self.flat:
            values = xp.reshape(values, [*xp.shape(values), 1])
            shapes = xp.concatenate([shapes, shapes[:, :1] * 0 + 1], 1)
        data, pitch = canvas_of(xp).hold(values, shapes[:, :2])
        rest = xp.zeros([xp.count(shapes), 3], "int32") + xp.int32([fmt.RAW, 1, pitch])
        return {"data": data, "headers": xp.concatenate([shapes, rest], 1)}

    def with_headers(self, xp: Backend, values: Parts) -> ImageParts:
        """Gives a column's values with their headers, reading those if no step has yet."""
        if isinstance(values, dict):
            return values
        return {"data": values, "headers": canvas_of(xp).read_headers(values, self.spec)}

    def viewport(self, xp: Backend, image_parts: ImageParts) -> Viewport:
        if self.has_viewports:
            return Viewport.of(image_parts["viewports"], self.channels)
        return Viewport.whole(xp, self.sizes(xp, image_parts))

    def colours(self, xp: Backend, image_parts: ImageParts, slots: int) -> Array:
        """Gives each image's colour maps in one row, with identities up to this many slots."""
        if slots == self.colour_slots:
            return image_parts["colours"]
        identities = np.tile(IDENTITY.ravel(), slots - self.colour_slots)
        added = xp.zeros([xp.count(image_parts["headers"]), 1], "float64") + identities
        return xp.concatenate([image_parts["colours"], added], 1) if self.colour_slots else added

    def sizes(self, xp: Backend, image_parts: ImageParts) -> Array:
        """Gives each image's height and width after its viewport."""
        return (
            self.viewport(xp, image_parts).sizes(xp)
            if self.has_viewports
            else image_parts["headers"][:, :2]
        )

    def from_graph(self, values: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Converts the arrays of a column that a graph has handed over."""
        from tfds_seqfeat.codecs.graph.handover import as_numpy_holds

        return as_numpy_holds(self.spec, values)

    def paint(
        self,
        xp: Backend,
        image_parts: ImageParts,
        tops: Array,
        size: tuple[Number, Number],
        fill: PadValue = None,
    ) -> Array:
        """Decodes the images onto one canvas of this height and width, each from its top row."""
        paint_here = functools.partial(self._paint, xp, image_parts, tops, size, fill)
        if xp.NAME == "numpy" or not (self.needs_numpy_for or self.may_use_numpy):
            return paint_here()
        from tfds_seqfeat.codecs.graph import handover

        def paint(values: Parts, tops: np.ndarray, size: tuple[int, int]) -> np.ndarray:
            return self.paint(numpy_ops, self.from_graph(values), tops, size, fill)

        in_graph = None if self.needs_numpy_for else paint_here
        return handover.in_numpy(paint, self.spec, self.dtype, image_parts, tops, size, in_graph)

    def _paint(
        self,
        xp: Backend,
        image_parts: ImageParts,
        tops: Array,
        size: tuple[Number, Number],
        fill: PadValue,
    ) -> Array:
        if self.barriers:
            return self.since_barrier.paint(
                xp, crossed(self.barriers, image_parts), tops, size, fill
            )
        data, headers, viewports = (
            image_parts["data"],
            image_parts["headers"],
            image_parts.get("viewports"),
        )
        arguments = (
            data,
            headers,
            self.spec,
            tops,
            size,
            viewports,
            self.interpolation or "linear",
        )
        if self.colour_slots or self.normalization:
            shape = (-1, self.colour_slots, SIDE, SIDE)
            maps = image_parts["colours"].reshape(shape) if self.colour_slots else None
            return canvas.paint(*arguments, fill, Tones(maps, self.normalization))
        painted = canvas_of(xp).paint(*arguments, fill)
        if self.adjust:
            for top, numbers in zip(tops, image_parts["viewports"], strict=True):
                viewport = Viewport.of(numbers, self.channels)
                height, width = viewport.sizes(xp)
                self.adjust(painted[top : top + height, :width], viewport.back.inverse(xp))
        return painted

    def open(self, xp: Backend, column: Column) -> Elements:
        image_parts = self.with_headers(xp, column.values)

        def dense(dims: Sequence[Number], fill: PadValue) -> Array:
            *outer, height, width = dims if self.flat else dims[:-1]
            tops = slots(xp, column.rows(xp), column.splits, outer[1:]) * height
            return xp.reshape(
                self.paint(xp, image_parts, tops, (math.prod(outer) * height, width), fill), dims
            )

        return Elements(self.sizes(xp, image_parts), dense, self.spec.shape, self.dtype)


def images_in(field: FieldSpec) -> Images:
    """Gives the content of a field that is known to hold images."""
    assert isinstance(field.content, Images)
    return field.content
