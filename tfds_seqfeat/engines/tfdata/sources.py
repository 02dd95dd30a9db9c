"""One source's part of the tf.data engine: its share of each epoch, shuffled and prepared."""

import functools
from collections.abc import Callable

import tensorflow as tf

from tfds_seqfeat.arrays import numpy_ops, tf_ops
from tfds_seqfeat.arrays.backend import Backend, Number
from tfds_seqfeat.arrays.tf_ops import graph
from tfds_seqfeat.data import draws
from tfds_seqfeat.data.block import bytes_in
from tfds_seqfeat.engines.tfdata import fetch, graph_pools, iterations, record_reading, samples
from tfds_seqfeat.engines.tfdata.dataset_ops import (
    Dataset,
    inline_map,
    quick_flat_map,
    shuffle_once,
)
from tfds_seqfeat.engines.tfdata.disk_pools import DiskPools
from tfds_seqfeat.engines.tfdata.iterations import Pass
from tfds_seqfeat.pipeline.block_reader import BlockReader
from tfds_seqfeat.pipeline.labels import labels_of
from tfds_seqfeat.pipeline.plan import Fetching, Plan, Sharing, Shuffling
from tfds_seqfeat.pipeline.planned_source import PlannedSource, leading
from tfds_seqfeat.steps import step
from tfds_seqfeat.storage.splits import FILES_AT_ONCE, SHUFFLE_BYTES

# What tf.data spends on each element of a buffer, beside its bytes.
_OVERHEAD_BYTES = 512
# A buffer is filled before the first batch comes, which takes long if each sample is a small part
# of a large record. So it holds at most this many more samples than it could hold records.
_MOST_SHORTENED = 1000


class SourceDatasets:
    """Builds the datasets of one source.

    Args:
        plan: The whole plan.
        source: The source.
        unit: Each worker of a strategy gets a multiple of this many examples.
        threads: How many calls of a map may run at once.
    """

    def __init__(self, plan: Plan, source: PlannedSource, unit: int, threads: int) -> None:
        self.plan, self.source, self._route = plan, source, plan.route(source)
        self._unit, self._threads = unit, threads

    def records(self, current: Pass) -> Dataset:
        """Gives the records of one pass, or of all if the stream is endless."""
        return self._passes(self._records, current)

    def samples(self, current: Pass) -> Dataset:
        """Gives each prepared sample's label and row, for one pass or without end."""
        label = functools.partial(labels_of, tf_ops, self.plan.batching, self.source)
        shuffles_clips = self._route.shuffling is Shuffling.BUFFER_OF_CLIPS

        def prepared(stored: Dataset, current: Pass) -> Dataset:
            def shuffle(rows: Dataset) -> Dataset:
                return self._shuffled(rows, current, "samples") if shuffles_clips else rows

            pooled = functools.partial(self._pooled, current)
            return samples.prepare(self.source, stored, label, self._threads, shuffle, pooled)

        if self._route.fetching is Fetching.ELEMENTS:
            numbers = self._passes(self._sample_numbers, current)
            return samples.prepare(self.source, numbers, label, self._threads)
        if self.source.expansion and not self.source.pools_in_graph:
            blocks = DiskPools(self.plan, self.source, self._samples_of).blocks(current)
            return samples.prepare_pooled(self.source, blocks, label, self._threads)
        if self.source.expansion or shuffles_clips:
            return self._passes(lambda each: prepared(self._records(each), each), current)
        return prepared(self.records(current), current)

    def _sample_numbers(self, current: Pass) -> Dataset:
        """Gives the numbers of the samples to fetch, for a source that has an index."""
        order = self._shuffle_seed(current, "samples") if self.plan.shuffle else None
        return fetch.sample_numbers(
            self.source, *self._share(current), current.seed, current.epoch, order
        )

    def _pooled(self, current: Pass, examples: Dataset) -> Dataset:
        plan, source = self.plan, self.source
        assert source.expansion and source.expansion.pool
        ranks = functools.partial(plan.ranks, tf_ops, source, current.seed, current.epoch)
        # Pools are equal in size, so that the last one shuffles as well as the others.
        count = max(len(source.examples_of(self._route.samples)), 1)
        size = -(-count // -(-count // source.expansion.pool.examples))
        key, share = self._first_key(current), self._share(current)
        return graph_pools.pooled(
            source, key, share, ranks if plan.shuffle else None, size, examples
        )

    def _samples_of(self, current: Pass) -> range:
        """Gives a worker's share of an epoch, for a pass of Python numbers."""
        turned = _rotated(current) if self.plan.epochs is None else current
        return range(*map(int, self._share(turned, numpy_ops)))

    def _share(self, current: Pass, xp: Backend = tf_ops) -> tuple[Number, Number]:
        """Gives the first sample number that a worker reads, and the first that it does not."""
        wanted = self._route.samples
        start, stop = (
            wanted.start + len(wanted) // self._unit * worker // current.workers * self._unit
            for worker in (current.worker, current.worker + 1)
        )
        expansion = self.source.expansion
        if expansion and expansion.by_chance:  # Each example then goes to one worker, whole.
            starts = xp.int64(expansion.starts)
            ends = xp.stack([xp.int64(start), xp.int64(stop)], 0)
            ends = xp.take(starts, xp.searchsorted(starts, ends) - 1)
            start, stop = ends[0], ends[1]
        return start, stop

    def _first_key(self, current: Pass) -> tf.Tensor:
        return draws.first_key(tf_ops, current.seed, current.epoch, self.source.number)[0]

    def _passes(self, one_pass: Callable[[Pass], Dataset], first: Pass) -> Dataset:
        """Gives the first pass or, for an endless stream, that and all later ones."""
        if self.plan.epochs is not None:
            return one_pass(first)
        epochs = Dataset.range(first.epoch, 2**62)
        return quick_flat_map(epochs, lambda epoch: one_pass(_rotated(first._replace(epoch=epoch))))

    def _records(self, current: Pass) -> Dataset:
        plan, source, (start, stop) = self.plan, self.source, self._share(current)
        if source.expansion:  # The numbers of samples become those of their examples.
            last, first = tf.unstack(
                tf_ops.searchsorted(
                    tf.constant(source.expansion.starts), tf.stack([stop - 1, start])
                )
            )
            start, stop = first - 1, tf.maximum(last, first - 1)
        files = self._shuffled(record_reading.list_files(source, start, stop), current, "files")
        key = self._first_key(current) if plan.needs_keys else None
        at_once = max(FILES_AT_ONCE // len(plan.sources), 2) if plan.shuffle else 1
        by_files = plan.sharing is Sharing.SERVICE
        stored = record_reading.read_files(source, files, key, plan.read_config, at_once, by_files)
        if by_files and plan.needs_keys:
            # On the service the pass is a constant, so this gives each iteration new draws.
            number = iterations.iteration_numbers().take(1)
            again = number.flat_map(graph(lambda n: Dataset.from_tensors(n).repeat()))
            stored = inline_map(
                Dataset.zip(stored, again),
                lambda pair: {**pair[0], "key": pair[0]["key"] + pair[1] * 2**31},
            )
        if self._route.shuffling is Shuffling.BUFFER_OF_CLIPS:
            return stored
        return self._shuffled(stored, current, "samples")

    def _shuffled(self, dataset: Dataset, current: Pass, what: str) -> Dataset:
        plan = self.plan
        if self._route.shuffling is Shuffling.NONE:
            return dataset
        size = max(len(self.source.split.files) if what == "files" else self._buffer_size, 1)
        if plan.sharing is Sharing.SERVICE:
            seed = int(self._shuffle_seed(current, what, numpy_ops))
            return dataset.shuffle(size, seed, plan.reshuffle)
        return shuffle_once(dataset, size, self._shuffle_seed(current, what))

    def _shuffle_seed(self, current: Pass, what: str, xp: Backend = tf_ops) -> Number:
        epoch = current.epoch * int(self.plan.reshuffle)
        purpose = (what, self.source.number, self.plan.shard)
        return draws.derive(xp, current.seed, epoch, *purpose)[0] + current.worker

    @functools.cached_property
    def _buffer_size(self) -> int:
        """How many records or clipped samples the shuffle buffer holds."""
        plan, split = self.plan, self.source.split
        wanted = self.source.examples_of(self._route.samples)
        budget = SHUFFLE_BYTES // len(plan.sources)
        expansion = self.source.expansion
        if expansion and expansion.pool:  # This only varies which examples share a pool.
            return min(expansion.pool.examples // 2 + 1, len(wanted))
        if plan.shuffle is not True:
            return min(plan.shuffle, len(wanted))
        size = budget // (split.record_bytes + _OVERHEAD_BYTES)
        # Clipped samples are shuffled instead of their records, since more of them fit.
        if self._route.shuffling is Shuffling.BUFFER_OF_CLIPS and size < len(wanted):
            first = BlockReader(self.source).stored(wanted[: max(split.block, 2)])
            blocks = [step.run(numpy_ops, leading(self.source.stages), block) for block in first]
            each = sum(map(bytes_in, blocks)) // sum(len(block.keys) for block in blocks)
            overhead = _OVERHEAD_BYTES * len(self.source.leaves)
            size = min(budget // (each + overhead), size + _MOST_SHORTENED)
        return min(max(size, 2), len(wanted))


def _rotated(current: Pass) -> Pass:
    """Gives each worker of an endless stream the next share in each epoch.

    With fewer examples than workers, some would otherwise wait for ever on an empty share.
    """
    return current._replace(worker=(current.worker + current.epoch) % current.workers)
