"""Variants of `Dataset.map` and its kin, with settings that only tf.data's raw ops offer.

Each new iterator optimises every function of its dataset again, at about 0.2 ms an op. Our own
functions have hundreds of ops and run no faster for it, so `quick_map`, `quick_flat_map`,
`quick_scan` and `inline_map` start without that. A function that holds users' code may need several
devices and may gain from the optimiser, so it goes through `Dataset.map`.
"""

from collections.abc import Callable
from typing import TypeAlias

import tensorflow as tf

from tfds_seqfeat.arrays.backend import Number, Tree
from tfds_seqfeat.arrays.tf_private import RawOpDataset, Traced, trace_unoptimised

Dataset: TypeAlias = tf.data.Dataset  # noqa: UP040 - its static methods are called


def quick_map(
    dataset: Dataset, function: Callable[..., object], threads: int | None = None
) -> Dataset:
    """Does what `dataset.map(function, threads)` does. With None, it never reads ahead."""
    if threads is None:
        return _map(tf.raw_ops.MapDataset, dataset, _unpacking(function), force_synchronous=True)
    return _map(
        tf.raw_ops.ParallelMapDatasetV2, dataset, _unpacking(function), num_parallel_calls=threads
    )


def inline_map(dataset: Dataset, function: Callable[[Tree], object]) -> Dataset:
    """Runs a function of a few cheap ops in the calling thread. It gets each element whole.

    `Dataset.map` hands each call to a thread pool, which costs ten times as much as such ops. The
    function must hold no loop or condition: one would wait for that pool, and can deadlock.
    """
    inline = {"use_inter_op_parallelism": False, "force_synchronous": True}
    return _map(tf.raw_ops.MapDataset, dataset, function, **inline)


def quick_flat_map(dataset: Dataset, function: Callable[..., Dataset]) -> Dataset:
    """Does what `dataset.flat_map(function)` does."""
    traced = trace_unoptimised(_unpacking(function), dataset.element_spec)
    spec = traced.structured_outputs.element_spec
    return _apply(tf.raw_ops.FlatMapDataset, dataset, spec, **_calling(traced))


def inline_flat_map(dataset: Dataset, function: Callable[[Tree], Dataset]) -> Dataset:
    """Does what `inline_map` does, and then joins the datasets that the function gives.

    A `flat_map` always calls the thread pool, unless its function only returns its argument.
    """
    return quick_flat_map(inline_map(dataset, function), lambda inner: inner)


def quick_scan(
    dataset: Dataset, start: tf.Tensor, function: Callable[..., tuple[tf.Tensor, object]]
) -> Dataset:
    """Does what `dataset.scan(start, function)` does."""
    traced = trace_unoptimised(function, tf.type_spec_from_value(start), dataset.element_spec)
    spec = tf.nest.map_structure(tf.type_spec_from_value, traced.structured_outputs[1])
    settings = {"initial_state": [start], "preserve_cardinality": True, **_calling(traced)}
    return _apply(tf.raw_ops.ScanDataset, dataset, spec, **settings)


def shuffle_once(dataset: Dataset, size: int, seed: Number) -> Dataset:
    """Shuffles in the order that the seed alone decides.

    `Dataset.shuffle` makes a seed generator, which no checkpoint can save from inside a function.
    """
    settings = {"buffer_size": size, "seed": seed, "seed2": 1, "reshuffle_each_iteration": False}
    return _apply(tf.raw_ops.ShuffleDataset, dataset, dataset.element_spec, **settings)


def with_cardinality(dataset: Dataset, count: Number | None) -> Dataset:
    """Declares and checks the number of elements, if it is known."""
    if count is None:
        return dataset
    return dataset.apply(tf.data.experimental.assert_cardinality(count))


def _map(
    op: Callable[..., tf.Tensor],
    dataset: Dataset,
    function: Callable[[Tree], object],
    **settings: object,
) -> Dataset:
    traced = trace_unoptimised(function, dataset.element_spec)
    spec = tf.nest.map_structure(tf.type_spec_from_value, traced.structured_outputs)
    return _apply(op, dataset, spec, preserve_cardinality=True, **_calling(traced), **settings)


def _apply(
    op: Callable[..., tf.Tensor], dataset: Dataset, spec: Tree, **settings: object
) -> Dataset:
    """Applies a raw op to a dataset. `spec` describes the elements of the result."""
    members = tf.nest.flatten(spec, expand_composites=True)
    variant = op(
        input_dataset=tf.data.experimental.to_variant(dataset),
        output_types=[member.dtype for member in members],
        output_shapes=[member.shape for member in members],
        **settings,
    )
    return RawOpDataset(dataset, variant, spec, keep_alive=settings)


def _calling(traced: Traced) -> dict[str, object]:
    return {"f": traced, "other_arguments": traced.captured_inputs}


def _unpacking[T](function: Callable[..., T]) -> Callable[[Tree], T]:
    """As in tf.data, the members of a plain tuple become separate arguments."""
    return lambda element: function(*element) if type(element) is tuple else function(element)
