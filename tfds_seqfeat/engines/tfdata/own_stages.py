"""tf.data stages for our own functions, which start without TensorFlow's graph optimiser.

Each new iterator optimises every function of its dataset again, at about 0.2 ms an op. Ours have
hundreds of ops and run no faster for it. tf.data spares a function that is marked as being for one
device, and only the raw ops take such a function. Users' code may need several devices and may gain
from the optimiser, so it goes through `Dataset.map`.
"""

from collections.abc import Callable

import tensorflow as tf

from tfds_seqfeat.arrays.backend import Tree
from tfds_seqfeat.engines.tfdata.raw_stages import Dataset, apply_raw

_ONE_DEVICE = {"experimental_ints_on_device": True}


def own_map(dataset: Dataset, function: Callable[..., Tree], threads: int | None = None) -> Dataset:
    """Does what `dataset.map(function, threads)` does. With None, it never reads ahead."""
    if threads is None:
        return _map(tf.raw_ops.MapDataset, dataset, _unpacking(function), force_synchronous=True)
    return _map(
        tf.raw_ops.ParallelMapDatasetV2, dataset, _unpacking(function), num_parallel_calls=threads
    )


def light_map(dataset: Dataset, function: Callable[[Tree], Tree]) -> Dataset:
    """Maps whole elements in the calling thread, for a few cheap ops and no control flow.

    `Dataset.map` hands each call to a thread pool, which costs ten times as much as such ops.
    """
    inline = {"use_inter_op_parallelism": False, "force_synchronous": True}
    return _map(tf.raw_ops.MapDataset, dataset, function, **inline)


def own_flat_map(dataset: Dataset, function: Callable[..., Dataset]) -> Dataset:
    """Does what `dataset.flat_map(function)` does."""
    traced = _trace(_unpacking(function), dataset.element_spec)
    spec = traced.structured_outputs.element_spec
    return apply_raw(tf.raw_ops.FlatMapDataset, dataset, spec, **_calling(traced))


def own_scan(dataset: Dataset, start: tf.Tensor, function: Callable[..., Tree]) -> Dataset:
    """Does what `dataset.scan(start, function)` does."""
    traced = _trace(function, tf.type_spec_from_value(start), dataset.element_spec)
    spec = tf.nest.map_structure(tf.type_spec_from_value, traced.structured_outputs[1])
    settings = {"initial_state": [start], "preserve_cardinality": True, **_calling(traced)}
    return apply_raw(tf.raw_ops.ScanDataset, dataset, spec, **settings)


def _map(
    op: Callable[..., tf.Tensor], dataset: Dataset, function: Callable[[Tree], Tree], **more: object
) -> Dataset:
    traced = _trace(function, dataset.element_spec)
    spec = tf.nest.map_structure(tf.type_spec_from_value, traced.structured_outputs)
    return apply_raw(op, dataset, spec, preserve_cardinality=True, **_calling(traced), **more)


def _trace(function: Callable[..., Tree], *specs: Tree) -> tf.types.experimental.ConcreteFunction:
    marked = tf.function(function, autograph=False, experimental_attributes=_ONE_DEVICE)
    return marked.get_concrete_function(*specs)


def _calling(traced: tf.types.experimental.ConcreteFunction) -> dict[str, object]:
    return {"f": traced, "other_arguments": traced.captured_inputs}


def _unpacking(function: Callable[..., Tree]) -> Callable[[Tree], Tree]:
    """As in tf.data, the members of a plain tuple become separate arguments."""
    return lambda element: function(*element) if type(element) is tuple else function(element)
