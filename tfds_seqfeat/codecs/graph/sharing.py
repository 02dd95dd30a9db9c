"""Decodes a stored image once for all the views of it that a sample has, in a graph.

All fields that hold views go to the NumPy painter in one call. That call needs every field's padded
shape, which only padding the field works out. So each is padded twice: first to learn its shape,
and again once the pixels of all are there.
"""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from tfds_seqfeat.arrays import numpy_ops, tf_ops
from tfds_seqfeat.arrays.backend import Backend, Number, PadValue
from tfds_seqfeat.codecs import sharing
from tfds_seqfeat.codecs.images import Images, images_in
from tfds_seqfeat.data.column import Column, Elements, Parts
from tfds_seqfeat.data.spec import FieldSpec


@dataclasses.dataclass
class _Request:
    """Stands in for a field's content: it notes the shape that padding asks for.

    It answers with `pixels`, or with a placeholder until those are set.
    """

    images: Images
    splits: tuple[tf.Tensor, ...] = ()
    dims: Sequence[Number] = ()
    fill: PadValue = None
    pixels: tf.Tensor | None = None

    def layout(self) -> Parts:
        return self.images.layout()

    def open(self, xp: Backend, column: Column) -> Elements:
        elements = self.images.open(xp, column)

        def dense(dims: Sequence[Number], fill: PadValue) -> tf.Tensor:
            self.splits, self.dims, self.fill = column.splits, dims, fill
            pixels = tf.zeros([0], elements.dtype) if self.pixels is None else self.pixels
            # Until the pixels are there, nothing that is made of the result is ever run.
            return tf.reshape(tf.raw_ops.PlaceholderWithDefault(input=pixels, shape=None), dims)

        return dataclasses.replace(elements, dense=dense)


def pad_together[T](
    views: Mapping[int, tuple[FieldSpec, Column]], pad: sharing.Pad[T]
) -> dict[int, T]:
    """Does in a graph what `sharing.pad_views` does."""
    requests = {i: _Request(images_in(field)) for i, (field, _) in views.items()}

    def pad_all() -> dict[int, T]:
        return {
            i: pad(i, dataclasses.replace(field, content=requests[i]), column)
            for i, (field, column) in views.items()
        }

    pad_all()
    arguments = [
        (column.values, sharing.samples_of(tf_ops, column), request.splits, tf.stack(request.dims))
        for (_, column), request in zip(views.values(), requests.values(), strict=True)
    ]
    contents, fills = zip(
        *((request.images, request.fill) for request in requests.values()), strict=True
    )
    structure = tf.nest.map_structure(lambda _: None, arguments)

    def paint(*arrays: np.ndarray) -> list[np.ndarray]:
        values, samples, splits, dims = zip(
            *tf.nest.pack_sequence_as(structure, arrays), strict=True
        )
        held = map(Images.from_graph, contents, values)
        shared = sharing.shared(list(zip(contents, held, samples, strict=True)))
        return [
            contents[n].open(numpy_ops, Column(own, splits[n])).dense(dims[n].tolist(), fills[n])
            for n, own in enumerate(shared)
        ]

    dtypes = [tf.as_dtype(field.dtype) for field, _ in views.values()]
    painted = tf.numpy_function(paint, tf.nest.flatten(arguments), dtypes, stateful=False)
    for request, pixels in zip(requests.values(), tf.nest.flatten(painted), strict=True):
        request.pixels = pixels
    return pad_all()
