"""What a call of a reader will do. `planning` decides it, `sf.explain` prints it, engines run it.

Where the value of a choice below is text, that is what `sf.explain` prints for it.
"""

import dataclasses
import enum

import tensorflow_datasets as tfds

from tfds_seqfeat.arrays.backend import Array, Backend, Number, Tree
from tfds_seqfeat.batching.batch_plan import BatchPlan
from tfds_seqfeat.batching.counts import PassLength
from tfds_seqfeat.batching.packing import PackPlan
from tfds_seqfeat.data import draws
from tfds_seqfeat.data.spec import Schema
from tfds_seqfeat.pipeline.labels import LabelsAhead
from tfds_seqfeat.pipeline.planned_source import PlannedSource
from tfds_seqfeat.steps.functions import Map

# An endless iteration uses up this many epoch numbers, however far it is read.
ENDLESS_EPOCHS = 1_000_000


class Engine(enum.Enum):
    """What runs the plan."""

    NUMPY = "sf.load_numpy"
    GRAPH = "sf.load, in a graph that may call Python in this process"
    PURE_GRAPH = "sf.load, in a pure graph, which another process can run"


class Fetching(enum.Enum):
    """How a source's values come from its files."""

    RECORDS = "whole records"
    ELEMENTS = "only the elements that samples keep, through the index"


class Shuffling(enum.Enum):
    """How a source's samples are put in order."""

    NONE = "not shuffled"
    UNIFORM = "uniformly over the shard"
    ROUNDS = "within some files or row groups at a time"
    BUFFER = "the files, and then the examples in a buffer"
    BUFFER_OF_CLIPS = "the files, and then the clipped examples in a buffer"
    POOL = "within a pool of whole examples"


class Visiting(enum.Enum):
    """The order in which Python reads a source's records, or its samples if it has an index.

    A run is a tfrecord file or a Parquet row group. `order.py` computes each of these orders.
    """

    AS_STORED = enum.auto()
    ANYWHERE = enum.auto()  # One permutation of everything.
    ROUNDS = enum.auto()  # A few runs at a time, with their records shuffled together.
    WHOLE_RUNS = enum.auto()  # The runs are shuffled, and each is read from start to end.


class Grouping(enum.Enum):
    """What says which samples share a batch."""

    IN_ORDER = "samples share a batch as they come"
    BY_HEADERS = "by sizes that headers and draws tell"
    BY_FUNCTION = "by what is left of the samples after a function"


class Sharing(enum.Enum):
    """Who shares the data out among the processes of a job."""

    NOBODY = "nobody: this process reads everything"
    SHARD = "shard=: this process reads its own run of samples"
    STRATEGY = "a tf.distribute strategy, if there is one, by runs of samples"
    SERVICE = "the tf.data service or a strategy, if there is one, by files"


class WorkerSharing(enum.Enum):
    """How the worker processes of one loader share a pass."""

    TAKE_TURNS = "they take turns at one sequence of batches"
    # A function may give another result in each process, so they could not agree on the batches.
    # And where a store's windows are not counted, each process would have to hold every example.
    SPLIT_SAMPLES = "each makes batches of its own share of the samples"


class Decoding(enum.Enum):
    """Where a field becomes the array that users get."""

    NONE = "needs no decoding"
    MOVED = "moved with its images"
    IN_BATCH = "decoded into the batch"
    BY_PAINTER = "decoded into the batch by the NumPy painter, which the graph calls"
    BY_EITHER = "decoded into the batch, which the NumPy painter does where it is large"
    BY_CONNECTOR = "decoded one by one, by its connector or decoder"
    FOR_FUNCTION = "decoded for a function, or made by one"
    FOR_FUNCTION_BY_EITHER = (
        "decoded for a function, or made by one, then padded by the NumPy painter where it is large"
    )


@dataclasses.dataclass(frozen=True)
class Route:
    """How one source is read.

    Attributes:
        samples: The numbers of its samples in this shard.
        fetching: How their values come from the files.
        shuffling: How they are put in order.
        visiting: The order of reads that this takes, unless a graph reads the files.
        labels_ahead: Tells a sample's bucket without its record, where that can be known. Worker
            processes then read only the records of their own batches.
    """

    samples: range
    fetching: Fetching
    shuffling: Shuffling
    visiting: Visiting
    labels_ahead: LabelsAhead | None


@dataclasses.dataclass(frozen=True)
class Plan:
    """`Options` documents the attributes that are not listed here.

    Attributes:
        engine: What runs it.
        sources: The sources, each with its stages.
        routes: How each of them is read.
        schema: The samples after all stages.
        decoding: Where each field of the schema is decoded.
        last_function: With no batching, a function at the end of the steps, and the place that its
            draws follow from. It is no stage, since its results are delivered as they are.
        batching: The buckets, rows and shapes of batches, or None to give samples singly.
        grouping: What says which samples share a batch.
        length: How many batches one epoch has, or why that is unknown.
        shard: This process's index, and the number of shards.
        sharing: Who shares the data out among a job's processes.
        worker_sharing: How a loader's worker processes share a pass.
        reshuffle: Whether the order differs from one epoch to the next.
        supervised_keys: The structure of keys to deliver under `as_supervised`.
        identity: Describes what decides the samples of each batch, apart from the seed, the epoch
            and the shard's index.
        fingerprints: For each function, a digest of its trial results, or None if they varied.
    """

    engine: Engine
    sources: tuple[PlannedSource, ...]
    routes: tuple[Route, ...]
    schema: Schema
    decoding: tuple[Decoding, ...]
    last_function: tuple[Map, str] | None
    batch_size: int | None
    batching: BatchPlan | PackPlan | None
    grouping: Grouping
    length: PassLength
    shard: tuple[int, int]
    sharing: Sharing
    worker_sharing: WorkerSharing
    shuffle: bool | int
    reshuffle: bool
    seed: int | None
    epochs: int | None
    first_epoch: int
    supervised_keys: Tree
    read_config: tfds.ReadConfig | None
    identity: str
    fingerprints: tuple[str | None, ...]

    def route(self, source: PlannedSource) -> Route:
        return self.routes[source.number]

    @property
    def epochs_an_iteration(self) -> int:
        """How many epoch numbers one iteration uses up."""
        return self.epochs or ENDLESS_EPOCHS

    @property
    def batches(self) -> int | None:
        """How many batches one iteration gives, if that is known."""
        each = self.length.batches
        return None if each is None or self.epochs is None else each * self.epochs

    def ranks(
        self,
        xp: Backend,
        source: PlannedSource,
        seed: Number,
        epoch: Number,
        examples: Array,
        nths: Array,
    ) -> Array:
        """Gives the random, not negative numbers by which a pool's samples are sorted."""
        first = draws.derive(xp, seed, epoch * int(self.reshuffle), "ranks", source.number)
        return draws.scramble(draws.scramble(first + examples) + xp.int64(nths)) % 2**62

    @property
    def needs_keys(self) -> bool:
        """Whether any step needs the samples' keys."""
        last = self.last_function is not None and self.last_function[0].random
        return last or any(source.random or source.expansion for source in self.sources)

    @property
    def is_random(self) -> bool:
        """Whether the seed and the epoch have any say in the batches."""
        return bool(self.shuffle) or self.needs_keys or len(self.sources) > 1
