"""The public readers. Each imports its engine only when it is called."""

from __future__ import annotations

import functools
import inspect
import textwrap
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tfds_seqfeat.arrays.backend import Tree
from tfds_seqfeat.batching import counts
from tfds_seqfeat.batching.batch_plan import BatchPlan
from tfds_seqfeat.batching.options import Batching, checked_batching
from tfds_seqfeat.data.checks import whole_number
from tfds_seqfeat.pipeline import assembly, jobs
from tfds_seqfeat.pipeline.batch_planning import check_largest
from tfds_seqfeat.pipeline.explanation import Explanation
from tfds_seqfeat.pipeline.options import NumpyOptions, Options, Sources
from tfds_seqfeat.pipeline.plan import Engine, Plan
from tfds_seqfeat.pipeline.planning import draft, make_plan
from tfds_seqfeat.pipeline.trials import NumpyFunctionRunner

if TYPE_CHECKING:
    import tensorflow as tf

    from tfds_seqfeat.engines.grain.dataset import NumpyDataset


def _takes[**P, Given: Options, Result](
    kind: Callable[P, Given],
) -> Callable[[Callable[[Given], Result]], Callable[P, Result]]:
    """Gives a function of one options object the arguments, and their docs, of that object."""

    def decorate(function: Callable[[Given], Result]) -> Callable[P, Result]:
        signature = inspect.signature(kind)

        @functools.wraps(function)
        def reader(*args: P.args, **kwargs: P.kwargs) -> Result:
            if unknown := sorted(kwargs.keys() - signature.parameters.keys()):
                raise TypeError(
                    f"sf.{function.__name__} has no argument {', '.join(unknown)}. It takes "
                    f"{', '.join(signature.parameters)}."
                )
            return function(kind(*args, **kwargs))

        returns = inspect.signature(function).return_annotation
        vars(reader)["__signature__"] = signature.replace(return_annotation=returns)
        heading, _, entries = inspect.cleandoc(kind.__doc__ or "").partition("\n")
        summary = inspect.cleandoc(function.__doc__ or "")
        reader.__doc__ = f"{summary}\n\n{heading}\n{textwrap.indent(entries, '    ')}"
        return reader

    return decorate


@_takes(Options)
def load(options: Options) -> tf.data.Dataset:
    """Reads a prepared dataset as a `tf.data.Dataset` whose variable leaves are `sf.Padded`.

    >>> batch = next(iter(sf.load(clips, split="train", batch_size=4)))
    >>> batch["frames"].values.shape.rank, batch["label"].shape.as_list()
    (5, [4])
    """
    from tfds_seqfeat.engines.tfdata import engine, planning

    planning.check_job(options)
    planning.check_batches_stay_whole(options)
    return engine.load(planning.plan_for_graph(options))


@_takes(NumpyOptions)
def load_numpy(options: NumpyOptions) -> NumpyDataset:
    """Reads a prepared dataset as a Grain dataset of NumPy arrays, without TensorFlow.

    It takes the arguments of `sf.load` and one more, and reads every file format.

    >>> batch = next(iter(sf.load_numpy(clips, split="train", batch_size=4)))
    >>> type(batch["frames"].values).__name__, batch["frames"].mask().shape[0]
    ('ndarray', 4)
    """
    try:
        from tfds_seqfeat.engines.grain.dataset import NumpyDataset
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"sf.load_numpy needs Grain ({error}). Install this package's extra: "
            f'pip install ".[grain]" in its checkout, or pip install grain.',
            name=error.name,
        ) from error
    jobs.check_sharded(options.shard, jobs.current())
    return NumpyDataset(draft(options, NumpyFunctionRunner()), options.workers)


def explain(source: Sources, *, numpy: bool = False, **arguments: Any) -> Explanation:
    """Says what a reader will do with these arguments. Print the result.

    It tells how records are fetched and shuffled, who shares them out, how many batches there are
    or why that is unknown, and each field's role and where it is decoded.

    >>> plan = sf.explain(clips, split="train", batch_size=4, shuffle=True, numpy=True)
    >>> plan.batches, "whole records" in str(plan)
    (3, True)

    Args:
        source: As in `sf.load`.
        numpy: Whether to explain `sf.load_numpy`, without TensorFlow.
        **arguments: The others of `sf.load` or `sf.load_numpy`. `workers` implies `numpy`.
    """
    return Explanation(_plan(source, numpy, arguments))


def largest_batch(source: Sources, *, numpy: bool = False, **arguments: Any) -> Tree:
    """Gives a batch as large as any that these arguments can yield, in any order of the examples.

    Run a training step on it first, so that running out of memory shows at once. Its values are
    zeros, and all of them count as real.

    >>> batch = sf.largest_batch(clips, split="train", batch_size=4)
    >>> bool(batch["frames"].pixel_mask().numpy().all())
    True

    Args:
        source: As in `sf.load`.
        numpy: Whether to give what `sf.load_numpy` would, without TensorFlow.
        **arguments: The others of `sf.load` or `sf.load_numpy`. `workers` implies `numpy`.
    """
    plan = _plan(source, numpy, arguments)
    if not isinstance(plan.batching, BatchPlan):
        raise ValueError(
            "largest_batch needs batch_size or sf.Batching. Under sf.Packing, every full batch has "
            "the same patches, so the first will do."
        )
    check_largest("largest_batch", plan.sources[0].batch_stages, plan.batching)
    batch = assembly.of_leaves(plan, *counts.largest(plan.batching, plan.shard, not plan.epochs))
    if plan.engine is Engine.NUMPY:
        return batch
    from tfds_seqfeat.engines.tfdata import grouping

    return grouping.to_tensors(batch)


def _plan(source: Sources, numpy: bool, arguments: dict[str, Any]) -> Plan:
    if numpy or "workers" in arguments:
        return make_plan(NumpyOptions(source, **arguments))
    from tfds_seqfeat.engines.tfdata import planning

    return planning.plan_for_graph(Options(source, **arguments))


def padded_batch(
    dataset: tf.data.Dataset, batch_size: int | None = None, batching: Batching | None = None
) -> tf.data.Dataset:
    """Batches any dataset, like tf.data's `padded_batch`, but variable leaves become `sf.Padded`.

    An unknown first axis and ragged axes give `lengths`, and other unknown axes `sizes`.

    >>> rows = tf.data.Dataset.range(1, 3).map(lambda n: tf.zeros([n], tf.int32))
    >>> next(iter(sf.padded_batch(rows, 2))).mask().numpy().tolist()
    [[True, False], [True, True]]

    Args:
        dataset: The examples: tensors, ragged tensors and `sf.Padded`, in dicts and tuples.
        batch_size: As in `sf.load`.
        batching: An `sf.Batching`. Its options may also be structured like an example.
    """
    from tfds_seqfeat.arrays.tf_ops import graph
    from tfds_seqfeat.engines.tfdata import padded_batch as engine
    from tfds_seqfeat.engines.tfdata import user_datasets

    batch_size, options = checked_batching(batch_size, batching)
    if not isinstance(options, Batching):
        raise ValueError(
            "padded_batch needs batch_size or sf.Batching. For sf.Packing, use sf.load."
        )
    return graph(engine.padded_batch)(user_datasets.checked(dataset), batch_size, options)


def rebatch(
    dataset: tf.data.Dataset, batch_size: int, *, padding_values: Tree = None
) -> tf.data.Dataset:
    """Turns padded batches of any sizes into batches of `batch_size`, trimmed to fit.

    >>> batches = sf.rebatch(sf.load(clips, split="train", batch_size=8), 3)
    >>> [len(batch["label"]) for batch in batches]
    [3, 3, 3, 3]

    Args:
        dataset: The batches.
        batch_size: The rows of each result but the last.
        padding_values: As in `sf.Batching`. Give them again if the batches were made with any.
    """
    from tfds_seqfeat.arrays.tf_ops import graph
    from tfds_seqfeat.engines.tfdata import rebatch as engine
    from tfds_seqfeat.engines.tfdata import user_datasets

    batch_size = whole_number("batch_size", batch_size)
    return graph(engine.rebatch)(user_datasets.checked(dataset), batch_size, padding_values)
