"""The public readers. Each imports its engine only when it is called."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from tfds_seqfeat.columns.edits import Clip, Resize, whole_number
from tfds_seqfeat.plan.options import Batching, Packing
from tfds_seqfeat.plan.request import checked_batching, resolve

if TYPE_CHECKING:
    import grain
    import tensorflow as tf


def load(
    source: Any,
    *,
    split: Any,
    data_dir: Any = None,
    batch_size: int | None = None,
    batching: Batching | Packing | None = None,
    shuffle: bool | int = False,
    seed: int | None = None,
    epochs: int | None = 1,
    shard: tuple[int, int] | None = None,
    clip: Mapping[str, Clip] | None = None,
    resize: Mapping[str, Resize] | None = None,
    transform: Callable[[Any], Any] | None = None,
    decoders: Any = None,
    as_supervised: bool = False,
    read_config: Any = None,
) -> tf.data.Dataset:
    """Reads a prepared dataset as a `tf.data.Dataset` whose variable leaves are `sf.Padded`.

    >>> batch = next(iter(sf.load(clips, split="train", batch_size=4)))
    >>> batch["frames"].values.shape.rank, batch["label"].shape.as_list()
    (5, [4])

    Args:
        source: a dataset name, a builder, a prepared directory, or `{source: weight}`.
        split: such as `"train"`, `"train[:80%]"` or `"train+test"`.
        data_dir: where to look for a name.
        batch_size: rows in a batch; under a budget, the most. With no batching, you get examples.
        batching: `sf.Batching` or `sf.Packing`.
        shuffle: True, or the number of examples in the shuffle buffer.
        seed: fixes the order, which differs in each epoch, and the random clips.
        epochs: passes over the data; None for ever.
        shard: `(index, count)`. Over all shards, each example comes once an epoch.
        clip: `sf.Clip` by field path.
        resize: `sf.Resize` by field path.
        transform: maps one decoded example, a dict whose variable leaves are `Padded`, before
            batching and `as_supervised`.
        decoders: TFDS decoders by field, or `tfds.decode.PartialDecoding`.
        as_supervised: yield the dataset's `supervised_keys` tuple.
        read_config: a `tfds.ReadConfig`.
    """
    arguments = _of_request(locals())
    from tfds_seqfeat.tfdata import pipeline, stages

    return stages.graph(lambda: pipeline.load(resolve(**arguments)))()


def load_numpy(
    source: Any,
    *,
    split: Any,
    data_dir: Any = None,
    batch_size: int | None = None,
    batching: Batching | Packing | None = None,
    shuffle: bool | int = False,
    seed: int | None = None,
    epochs: int | None = 1,
    shard: tuple[int, int] | None = None,
    clip: Mapping[str, Clip] | None = None,
    resize: Mapping[str, Resize] | None = None,
    transform: Callable[[Any], Any] | None = None,
    decoders: Any = None,
    as_supervised: bool = False,
    read_config: Any = None,
    workers: int | None = None,
) -> grain.IterDataset:
    """`sf.load` as a Grain dataset of NumPy arrays, without TensorFlow, for any file format.

    >>> batch = next(iter(sf.load_numpy(clips, split="train", batch_size=4)))
    >>> type(batch["frames"].values).__name__, batch["frames"].mask().shape[0]
    ('ndarray', 4)

    Args:
        workers: threads that decode; 0 for the caller's own. By default one a core, up to 8. The
            order does not depend on it.
    """
    arguments = _of_request(locals())
    try:
        from tfds_seqfeat.numpy_reader.dataset import NumpyDataset
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"sf.load_numpy needs Grain ({error}). Install this package's extra: "
            f'pip install ".[grain]" in its checkout, or pip install grain.',
            name=error.name,
        ) from error
    workers = None if workers is None else whole_number("workers", workers, 0)
    return NumpyDataset(resolve(**arguments), workers)


def largest_batch(source: Any, *, numpy: bool = False, **arguments: Any) -> Any:
    """A batch as large as any that these arguments can yield, in any order of the examples.

    Run a training step on it first, so that running out of memory shows at once. Its values are
    zeros, and all of them count as real.

    >>> batch = sf.largest_batch(clips, split="train", batch_size=4)
    >>> bool(batch["frames"].pixel_mask().numpy().all())
    True

    Args:
        source: as in `sf.load`.
        numpy: give what `sf.load_numpy` would, without TensorFlow.
        **arguments: the others of `sf.load` or `sf.load_numpy`. `workers` implies `numpy`.
    """
    numpy = numpy or "workers" in arguments
    arguments.pop("workers", None)
    request = resolve(source, **arguments)
    if not isinstance(request.batching, Batching):
        raise ValueError(
            "largest_batch needs batch_size or sf.Batching. Under sf.Packing, every full batch has "
            "the same patches, so the first will do."
        )
    if numpy:
        from tfds_seqfeat.numpy_reader.batches import Batches

        return Batches(request).largest()
    from tfds_seqfeat.tfdata import pipeline

    return pipeline.largest_batch(request)


def padded_batch(
    dataset: tf.data.Dataset, batch_size: int | None = None, batching: Batching | None = None
) -> tf.data.Dataset:
    """Batches any dataset, like tf.data's `padded_batch`, but variable leaves become `sf.Padded`.

    An unknown first axis and ragged axes give `lengths`, and other unknown axes `sizes`.

    >>> rows = tf.data.Dataset.range(1, 3).map(lambda n: tf.zeros([n], tf.int32))
    >>> next(iter(sf.padded_batch(rows, 2))).mask().numpy().tolist()
    [[True, False], [True, True]]
    """
    from tfds_seqfeat.tfdata import decoded, stages

    batch_size, options = checked_batching(batch_size, batching)
    if not isinstance(options, Batching):
        raise ValueError(
            "padded_batch needs batch_size or sf.Batching. For sf.Packing, use sf.load."
        )
    return stages.graph(decoded.padded_batch)(stages.checked(dataset), batch_size, options)


def rebatch(
    dataset: tf.data.Dataset, batch_size: int, *, padding_values: Any = None
) -> tf.data.Dataset:
    """Turns padded batches of any sizes into batches of `batch_size`, trimmed to fit.

    >>> batches = sf.rebatch(sf.load(clips, split="train", batch_size=8), 3)
    >>> [len(batch["label"]) for batch in batches]
    [3, 3, 3, 3]

    Args:
        padding_values: as in `sf.Batching`; give them again if the batches were made with any.
    """
    from tfds_seqfeat.tfdata import rebatch as engine
    from tfds_seqfeat.tfdata import stages

    batch_size = whole_number("batch_size", batch_size)
    return stages.graph(engine.rebatch)(stages.checked(dataset), batch_size, padding_values)


def _of_request(names: Mapping[str, Any]) -> dict[str, Any]:
    """Inside a tf.function, AutoGraph adds locals of its own."""
    return {name: names[name] for name in inspect.signature(resolve).parameters}
