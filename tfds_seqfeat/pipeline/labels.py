"""A sample's label says where it goes: its bucket or, under packing, the patches that it needs."""

import dataclasses
import functools

import numpy as np

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.arrays.backend import Array, Backend
from tfds_seqfeat.batching import counts
from tfds_seqfeat.batching.batch_plan import BatchPlan
from tfds_seqfeat.batching.packing import PackPlan
from tfds_seqfeat.batching.survey import Sizes
from tfds_seqfeat.data import deferred
from tfds_seqfeat.data.block import Block
from tfds_seqfeat.data.padding import measure
from tfds_seqfeat.pipeline.block_reader import BlockReader
from tfds_seqfeat.pipeline.outline import outline_reader
from tfds_seqfeat.pipeline.planned_source import PlannedSource
from tfds_seqfeat.steps import step
from tfds_seqfeat.storage.cache import cached

# To learn how labels vary, about this many are drawn, in at least two epochs and at most so many.
_TRIED_LABELS, _MOST_EPOCHS, _MOST_EPOCHS_FROM_RECORDS = 1 << 17, 32, 4
_LABELLED_AT_ONCE = 4096


def labels_of(
    xp: Backend,
    batching: BatchPlan | PackPlan | None,
    source: PlannedSource,
    stored: Block,
    block: Block,
) -> Array:
    """Labels a block of prepared samples. `stored` is that block before the stages."""
    if isinstance(batching, PackPlan):
        return batching.patches(xp, block.columns)
    if not (batching and batching.keyed):
        return xp.zeros([block.count(xp)], "int32")
    if source.sizes is Sizes.CLIPPED:
        block = step.run_worst_case(xp, source.stages, deferred.read(stored))
    return batching.assign(xp, measure(xp, batching.fields, block))


@dataclasses.dataclass(eq=False)
class LabelsAhead:
    """Tells the labels of one shard of a source whose sizes no function decides.

    Labels that are alike in every epoch are kept as a table, and others follow from the source's
    outline. Either takes one pass over the shard, and then lies in the cache.

    Attributes:
        source: The source.
        batching: What the labels are for.
        shard: The shard's index, and the number of shards.
        steps_identity: Describes the source's steps.
    """

    source: PlannedSource
    batching: BatchPlan | PackPlan
    shard: tuple[int, int]
    steps_identity: str

    @property
    def are_drawn(self) -> bool:
        most_certain = Sizes.FIXED if isinstance(self.batching, PackPlan) else Sizes.CLIPPED
        return self.source.sizes > most_certain

    def load(self) -> bool:
        """Makes that pass if need be, and says whether `of` can now do without the records."""
        return self._outline is not None if self.are_drawn else self._table is not None

    def of(
        self, seed: int, epochs: np.ndarray, examples: np.ndarray, nths: np.ndarray
    ) -> np.ndarray:
        """Labels samples, each named by its epoch, its example and its number in that example."""
        source, expansion = self.source, self.source.expansion
        if not self.are_drawn:
            numbers = expansion.numbers(numpy_ops, examples, nths) if expansion else examples
            return self._table[numbers - self._samples.start]
        reader = self._outline or BlockReader(dataclasses.replace(source, index=None))
        distinct, places = np.unique(np.stack([examples, epochs]), axis=1, return_inverse=True)
        found, done = np.zeros(len(examples), np.int32), 0
        for stored in reader.stored(distinct[0].tolist(), seed, distinct[1].tolist()):
            members = np.flatnonzero((places >= done) & (places < done + len(stored.keys)))
            rows, done = numpy_ops.int32(places[members] - done), done + len(stored.keys)
            if expansion:
                whole = step.run(numpy_ops, expansion.before, stored)
                samples = expansion.stage.select(
                    numpy_ops, whole, rows, numpy_ops.int32(nths[members])
                )
            else:
                samples = stored.take(numpy_ops, rows)
            samples = deferred.read(samples)
            block = step.run(numpy_ops, source.stages, samples)
            found[members] = labels_of(numpy_ops, self.batching, source, samples, block)
        return found

    def trials(self) -> np.ndarray:
        """Gives the labels of all samples in some epochs, as `[epochs, samples]`."""
        if not self.are_drawn:
            return self._table[None]
        return cached(self.key, self._draw_trials)

    @functools.cached_property
    def key(self) -> str:
        """Changes whenever the labels may have."""
        source, files = self.source, self.source.fingerprint()
        facts = (self.steps_identity, source.number, source.stored.paths, self.batching.labelling)
        return repr(("labels", facts, self.shard, files))

    def __getstate__(self) -> dict[str, object]:
        """A spawned process finds the table or the outline in the cache."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @property
    def _samples(self) -> range:
        return self.source.shard(*self.shard)

    @functools.cached_property
    def _table(self) -> np.ndarray:
        survey = self.batching.surveys[self.source.number]
        if isinstance(self.batching, BatchPlan):
            return counts.buckets_of(self.batching, survey, self.shard)
        return survey.summary("patches", self.shard, lambda rows: np.concatenate(list(rows))[:, 0])

    @functools.cached_property
    def _outline(self) -> BlockReader | None:
        return outline_reader(self.source, self.source.examples_of(self._samples))

    def _draw_trials(self) -> np.ndarray:
        most = _MOST_EPOCHS if self._outline else _MOST_EPOCHS_FROM_RECORDS
        epochs = int(np.clip(_TRIED_LABELS // max(len(self._samples), 1), 2, most))
        found, size = [np.zeros((epochs, 0), np.int32)], _LABELLED_AT_ONCE // epochs
        for start in range(0, len(self._samples), size):
            numbers = np.tile(self._samples[start : start + size], epochs)
            each_epoch = np.arange(epochs).repeat(len(numbers) // epochs)
            found.append(self.of(0, each_epoch, *self.source.locate(numbers)).reshape(epochs, -1))
        return np.concatenate(found, 1)
