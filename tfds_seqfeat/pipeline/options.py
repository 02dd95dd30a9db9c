"""The arguments that all readers take, declared and checked once."""

import dataclasses
import math
import numbers
import reprlib
from collections.abc import Mapping
from typing import Any, Literal

import tensorflow_datasets as tfds
from etils import epath

from tfds_seqfeat.batching.options import Batching, Packing, checked_batching
from tfds_seqfeat.data.checks import whole_number
from tfds_seqfeat.pipeline.step_list import Transform, transform_steps
from tfds_seqfeat.steps.clip import Clip
from tfds_seqfeat.steps.resize import Resize
from tfds_seqfeat.steps.step import Step
from tfds_seqfeat.storage.splits import Dataset

# TFDS decoders by field path or in nested dicts, or a choice of the fields to read.
type Decoders = Mapping[str, Decoders] | tfds.decode.Decoder | tfds.decode.PartialDecoding | None


@dataclasses.dataclass(frozen=True, eq=False)
class Source:
    """A dataset with a split and steps of its own, as a key of a mixture or by itself.

    Its own steps run before the shared ones, and the sources' fields are compared after them.

    >>> short = sf.Source(clips, split="train[:4]", transform=[sf.Clip(1)])
    >>> batches = sf.load_numpy({short: 1, sf.Source(clips, split="train[4:]"): 1}, batch_size=12)
    >>> sorted(next(iter(batches))["frames"].lengths[0].tolist())
    [0, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5]

    Args:
        source: A dataset's name, a builder or a prepared directory.
        split: Its split. The default is the reader's.
        data_dir: Where to look for the name. The default is the reader's.
        transform: Its own steps.
        roles: What its fields are, in addition to the reader's `roles`.
        decoders: TFDS decoders by field, or a `tfds.decode.PartialDecoding`. The default is the
            reader's, and `{}` stands for none.
    """

    source: Dataset
    _: dataclasses.KW_ONLY
    split: str | None = None
    data_dir: epath.PathLike | None = None
    transform: Transform = None
    roles: Mapping[str, object] | None = None
    decoders: Decoders = None


# One source, or a mixture of them with their weights.
type Sources = Dataset | Source | Mapping[Dataset | Source, float]


@dataclasses.dataclass(frozen=True)
class Options:
    """Args:
    source: A dataset's name, a builder, a prepared directory or an `sf.Source`, or
        `{source: weight}` to mix some. Weights count samples.
    split: One split, such as `"train"`, `"train[:80%]"` or `"train+test"`.
    data_dir: Where to look for a name.
    batch_size: The rows of a batch, or under a budget the most rows. With neither this nor
        `batching`, you get single examples.
    batching: An `sf.Batching` or an `sf.Packing`.
    shuffle: True, or the number of samples in a shuffle buffer. In `load`, True makes a buffer of
        about 512 MB, which the sources of a mixture share.
    seed: Fixes the order and all draws, which still differ from one epoch to the next.
    epochs: The passes over the data in one iteration, or None for a stream without end. No batch
        spans two passes, but for those of an endless stream, which are all full.
    first_epoch: The number of the first epoch, for a job that restarts.
    shard: `(index, count)`, or `"auto"` for this process's place in its job. Over all shards, each
        example comes once an epoch, however few the files. A job of several processes must give it.
    clip: An `sf.Clip` for each field path. These run before `transform`.
    resize: An `sf.Resize` for each field path. These run after `clip`.
    transform: A list of steps, or one step. A function stands for `sf.Map(function)`.
    roles: What fields are, by path, where their connectors do not say: `"image"`, `"mask"`,
        `"data"`, a box format such as `"XYWH"`, an `sf.Points`, `"area"`, `"flow"` or
        `"intrinsics"`. Geometric steps go by it.
    missing: `"empty"` mixes sources whose fields differ. What a source lacks is zeros there, and
        its `"field_mask"` entry is False.
    decoders: TFDS decoders by field, or a `tfds.decode.PartialDecoding`.
    as_supervised: Whether to yield the tuple that the dataset's `supervised_keys` name.
    read_config: A `tfds.ReadConfig`. Unshuffled, files are read in order unless it sets
        `interleave_cycle_length`. Its ordering guard applies to `shuffle`. Nothing is cached.
    pure_graph: In `load`, asks for a graph with no Python in it, which the tf.data service can
        run. By default it is True where `read_config` has `assert_cardinality=False`.
    """

    source: Sources
    _: dataclasses.KW_ONLY
    split: str | None = None
    data_dir: epath.PathLike | None = None
    batch_size: int | None = None
    batching: Batching | Packing | None = None
    shuffle: bool | int = False
    seed: int | None = None
    epochs: int | None = 1
    first_epoch: int = 0
    shard: tuple[int, int] | Literal["auto"] | None = None
    clip: Mapping[str, Clip] | None = None
    resize: Mapping[str, Resize] | None = None
    transform: Transform = None
    roles: Mapping[str, object] | None = None
    missing: Literal["empty"] | None = None
    decoders: Decoders = None
    as_supervised: bool = False
    read_config: tfds.ReadConfig | None = None
    pure_graph: bool | None = None

    def __post_init__(self) -> None:
        """Checks the numbers, and takes over what `read_config` says of the same matters."""
        config = self.read_config
        if config is not None and not isinstance(config, tfds.ReadConfig):
            raise TypeError(f"read_config must be a tfds.ReadConfig, but is {config!r}.")
        if self.missing not in (None, "empty"):
            raise ValueError(f"missing must be None or 'empty', not {self.missing!r}.")
        if not isinstance(self.pure_graph, bool | None):
            raise ValueError(f"pure_graph must be True, False or None, not {self.pure_graph!r}.")
        seed = config.shuffle_seed if config and self.seed is None else self.seed
        epochs = None if config and config.repeat_filenames else self.epochs
        batch_size, batching = checked_batching(self.batch_size, self.batching)
        checked = {
            "batch_size": batch_size,
            "batching": batching,
            "seed": None if seed is None else whole_number("seed", seed, 0) % 2**63,
            "epochs": None if epochs is None else whole_number("epochs, unless None,", epochs),
            "first_epoch": whole_number("first_epoch", self.first_epoch, 0),
            "shard": _checked_shard(self.shard, config and config.input_context),
        }
        if not isinstance(self.shuffle, bool):
            checked["shuffle"] = whole_number("shuffle, unless True or False,", self.shuffle, 0)
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    @property
    def wants_pure_graph(self) -> bool:
        """Whether the graph must hold no Python.

        The tf.data service needs that, and TFDS tells its users to turn `assert_cardinality` off.
        """
        if self.pure_graph is not None:
            return self.pure_graph
        return self.read_config is not None and not self.read_config.assert_cardinality

    @property
    def expands_in_python(self) -> bool:
        """Whether Python reads the samples of `sf.Windows`, by an index or a pool on disk."""
        return not self.wants_pure_graph and (bool(self.shuffle) or not self._interleaves)

    @property
    def _interleaves(self) -> bool:
        config = self.read_config
        return config is not None and not isinstance(config.interleave_cycle_length, str)

    def indexes_clips(self, record_bytes: int) -> bool:
        """Says whether a clip's elements are fetched through an index, for records of this size.

        That puts Python into a graph.
        """
        return not (self.wants_pure_graph or self._interleaves) and record_bytes >= 1 << 20

    @property
    def adds_ids(self) -> bool:
        return bool(self.read_config and self.read_config.add_tfds_id)

    def steps_of(self, source: Source) -> list[Step]:
        """Gives a source's own steps and then those of `transform`, before any is bound."""
        own = transform_steps(source.transform, "source")
        return [placed.step for placed in (*own, *transform_steps(self.transform, "transform"))]

    def sources(self) -> dict[Source, float]:
        """Gives each source with its share of the whole."""
        if isinstance(self.source, list | tuple | set):
            raise TypeError("To mix sources, give {source: weight}, not a list.")
        mixture = self.source if isinstance(self.source, Mapping) else {self.source: 1}
        if not mixture or not all(
            isinstance(w, numbers.Real) and 0 < float(w) < math.inf for w in mixture.values()
        ):
            raise ValueError(
                f"source must be a dataset, or {{source: weight}} with a positive weight for each, "
                f"but is {reprlib.repr(mixture)}."
            )
        return {
            source if isinstance(source, Source) else Source(source): weight / sum(mixture.values())
            for source, weight in mixture.items()
        }


@dataclasses.dataclass(frozen=True, kw_only=True)
class NumpyOptions(Options):
    """Args:
    workers: The threads that read and decode, or 0 to use only the caller's. The default is one
        for each core, up to 8. The batches do not depend on it.
    """

    workers: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        workers, config = self.workers, self.read_config
        if self.pure_graph:
            raise ValueError("load_numpy makes no graph. Leave pure_graph out, or use sf.load.")
        if config:
            default = tfds.ReadConfig()
            for name in (
                "options",
                "override_buffer_size",
                "num_parallel_calls_for_interleave_files",
            ):
                if getattr(config, name) != getattr(default, name):
                    raise ValueError(
                        f"read_config.{name} sets up tf.data, which load_numpy does not use. Leave "
                        f"it unset, or use sf.load."
                    )
            if workers is None and config.skip_prefetch:
                workers = 0
            elif workers is None and config.num_parallel_calls_for_decode > 0:
                workers = config.num_parallel_calls_for_decode
        if workers is not None:
            object.__setattr__(self, "workers", whole_number("workers", workers, 0))

    @property
    def wants_pure_graph(self) -> bool:
        return False

    @property
    def expands_in_python(self) -> bool:
        return True

    def indexes_clips(self, record_bytes: int) -> bool:
        # A smaller record is read whole about as fast as a few of its elements are fetched.
        return record_bytes >= 64 << 10


def _checked_shard(shard: object, context: Any) -> tuple[int, int] | Literal["auto"] | None:
    """`context` is a `tf.distribute.InputContext`, or None."""
    if context is not None:
        if shard is not None:
            raise ValueError(f"shard={shard} and read_config.input_context both shard. Give one.")
        shard = (context.input_pipeline_id, context.num_input_pipelines)
    if shard is None:
        return None
    if isinstance(shard, str) and shard == "auto":
        return "auto"
    if not isinstance(shard, tuple | list) or len(shard) != 2 or not shard[0] < shard[1]:
        raise ValueError(
            f"shard must be 'auto', or (index, count) with 0 <= index < count, but is {shard!r}."
        )
    return whole_number("The shard index", shard[0], 0), whole_number("The shard count", shard[1])
