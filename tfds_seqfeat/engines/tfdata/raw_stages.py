"""tf.data stages with settings that only the raw ops offer."""

from collections.abc import Callable
from typing import TypeAlias

import tensorflow as tf

from tfds_seqfeat.arrays.backend import Number, Tree

Dataset: TypeAlias = tf.data.Dataset  # noqa: UP040 - it is also a base class


def apply_raw(
    op: Callable[..., tf.Tensor], dataset: Dataset, spec: Tree, **settings: object
) -> Dataset:
    """Adds the stage of a raw op to a dataset. `spec` describes the elements of the result."""
    members = tf.nest.flatten(spec, expand_composites=True)
    variant = op(
        input_dataset=tf.data.experimental.to_variant(dataset),
        output_types=[member.dtype for member in members],
        output_shapes=[member.shape for member in members],
        **settings,
    )
    return _Derived(dataset, variant, spec, settings)


def shuffle_once(dataset: Dataset, size: int, seed: Number) -> Dataset:
    """`shuffle` without its seed generator, which no checkpoint can save from inside a function."""
    settings = {"buffer_size": size, "seed": seed, "seed2": 1, "reshuffle_each_iteration": False}
    return apply_raw(tf.raw_ops.ShuffleDataset, dataset, dataset.element_spec, **settings)


def tfrecord_file(path: tf.Tensor, buffer_bytes: int) -> Dataset:
    """`TFRecordDataset` without the `flat_map` over file names, which every record would pass."""
    variant = tf.raw_ops.TFRecordDataset(
        filenames=path, compression_type="", buffer_size=buffer_bytes
    )
    return tf.data.experimental.from_variant(variant, tf.TensorSpec([], tf.string))


class _Derived(Dataset):
    """A dataset from a raw op, which has its input's options.

    It keeps its input and its settings alive. A Python callback or a table that a function uses
    lasts only as long as that function does.
    """

    def __init__(
        self, source: Dataset, variant: tf.Tensor, spec: Tree, settings: dict[str, object]
    ) -> None:
        self._source, self._spec, self._settings = source, spec, settings
        super().__init__(variant)

    def _inputs(self) -> list[Dataset]:
        return [self._source]

    @property
    def element_spec(self) -> Tree:
        return self._spec
