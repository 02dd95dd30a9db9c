"""tf.data stages with settings that only the raw ops offer."""

from __future__ import annotations

from collections.abc import Callable

import tensorflow as tf

from tfds_seqfeat.arrays.backend import Number, Tree
from tfds_seqfeat.engines.tfdata.stages import Dataset


def light_map(dataset: Dataset, function: Callable[[Tree], Tree]) -> Dataset:
    """`map` in the calling thread, for a few cheap ops on each example and no control flow.

    `Dataset.map` hands each call to a thread pool, which costs ten times as much as such ops.
    """
    spec = dataset.element_spec
    traced = tf.function(function, autograph=False).get_concrete_function(spec)
    result = tf.nest.map_structure(
        lambda x: tf.TensorSpec(x.shape, x.dtype), traced.structured_outputs
    )
    mapped = tf.raw_ops.MapDataset(
        input_dataset=tf.data.experimental.to_variant(dataset),
        other_arguments=traced.captured_inputs,
        f=traced,
        use_inter_op_parallelism=False,
        preserve_cardinality=True,
        force_synchronous=True,
        **_signature(result),
    )
    return _Derived(dataset, mapped, result)


def shuffle_once(dataset: Dataset, size: int, seed: Number) -> Dataset:
    """`shuffle` without its seed generator, which no checkpoint can save from inside a function."""
    shuffled = tf.raw_ops.ShuffleDataset(
        input_dataset=tf.data.experimental.to_variant(dataset),
        buffer_size=size,
        seed=seed,
        seed2=1,
        reshuffle_each_iteration=False,
        **_signature(dataset.element_spec),
    )
    return _Derived(dataset, shuffled, dataset.element_spec)


def tfrecord_file(path: tf.Tensor, buffer_bytes: int) -> Dataset:
    """`TFRecordDataset` without the `flat_map` over file names, which every record would pass."""
    variant = tf.raw_ops.TFRecordDataset(
        filenames=path, compression_type="", buffer_size=buffer_bytes
    )
    return tf.data.experimental.from_variant(variant, tf.TensorSpec([], tf.string))


def _signature(spec: Tree) -> dict[str, list[object]]:
    members = tf.nest.flatten(spec)
    return {"output_types": [m.dtype for m in members], "output_shapes": [m.shape for m in members]}


class _Derived(Dataset):
    """A dataset from a raw op, which keeps its input alive and its input's options."""

    def __init__(self, source: Dataset, variant: tf.Tensor, spec: Tree) -> None:
        self._source, self._spec = source, spec
        super().__init__(variant)

    def _inputs(self) -> list[Dataset]:
        return [self._source]

    @property
    def element_spec(self) -> Tree:
        return self._spec
