"""One iteration over a plan: it runs the engine, and keeps the state that resumes it."""

import functools
import hashlib
import os
from collections.abc import Generator, Sequence

from tfds_seqfeat.arrays.backend import Tree
from tfds_seqfeat.data import callers
from tfds_seqfeat.engines.grain import engine
from tfds_seqfeat.engines.grain.batch_maker import BatchMaker
from tfds_seqfeat.engines.grain.resumable import ResumableDataset, ResumableIterator
from tfds_seqfeat.engines.grain.schedule import SavedState, State
from tfds_seqfeat.pipeline.plan import WorkerSharing

_MOST_THREADS = 8


class BatchIterator(ResumableIterator):
    """Gives the engine's batches. After an error or Ctrl-C in `next`, the same batch comes again.

    Args:
        dataset: The dataset that it is of.
        maker: Reads the plan's samples.
        state: Where to start.
        threads: How many threads work ahead, or None for the default.
        share: This process's index among those that share the iteration, and their count.
        skip: How many of the iteration's first batches to leave out.
    """

    def __init__(
        self,
        dataset: ResumableDataset,
        maker: BatchMaker,
        state: State,
        threads: int | None,
        share: tuple[int, int],
        skip: int = 0,
    ) -> None:
        super().__init__(dataset)
        if threads is None:
            threads = min(os.cpu_count() or 1, _MOST_THREADS) if share == (0, 1) else 0
        self._maker, self._state, self._threads = maker, state, threads
        self._share, self._skip = share, skip
        self._batches: Generator[tuple[Tree, State]] | None = None
        self._started_in: int | None = None

    def _next(self) -> Tree:
        self._assert_not_closed()
        if self._started_in not in (None, os.getpid()):
            raise RuntimeError(
                "This iterator was started before the process forked, and its threads stayed in "
                "the parent. Call iter(dataset) in the child, or use dataset.to_torch(num_workers)."
            )
        if self._threads and callers.in_function():
            self._stop()  # Our threads could wait for the very lock that this one holds.
            self._threads = 0
        if self._batches is None:
            self._start()
        # A generator that an error has ended would seem to have run out. So it is only put back
        # on success, which holds even if a second Ctrl-C cuts the handler short.
        batches, self._batches = self._batches, None
        assert batches is not None
        try:
            batch, state = next(batches)
            self._before_delivery()
        except StopIteration:
            self._batches = batches
            raise
        except BaseException:
            batches.close()
            raise
        self._batches, self._state = batches, state
        return batch

    def get_state(self) -> SavedState:
        return {
            **self._state.to_json(),
            "pipeline": self._identity,
            "functions": list(self._maker.plan.fingerprints),
            "share": self._sample_share,
        }

    def set_state(self, state: SavedState) -> None:
        if state.get("pipeline") != self._identity:
            raise other_pipeline_error()
        check_functions(state.get("functions", ()), self._maker.plan.fingerprints)
        if state["batches"] and state["share"] != self._sample_share:
            raise ValueError(
                f"This state is of worker process {state['share'][0]} of {state['share'][1]}, "
                f"which had its own samples. Resume with as many worker processes."
            )
        self._stop()
        self._state = State.from_json(state)

    def close(self) -> None:
        self._stop()
        super().close()

    def __str__(self) -> str:
        return "load_numpy"

    def _start(self) -> None:
        self._started_in = os.getpid()
        if any(source.split.remote_files for source in self._maker.plan.sources):
            _ = self._identity  # It reads records, which a later outage would prevent.
        self._batches = engine.batches(
            self._maker, self._state, self._threads, self._share, self._skip
        )

    def _before_delivery(self) -> None:
        """Runs when a batch is ready, and before the state moves past it."""

    @property
    def _sample_share(self) -> list[int]:
        splits = self._maker.plan.worker_sharing is WorkerSharing.SPLIT_SAMPLES
        return list(self._share) if splits else [0, 1]

    @functools.cached_property
    def _identity(self) -> str:
        return identity(self._maker, self._maker.plan.shard)

    def _stop(self) -> None:
        batches, self._batches = self._batches, None
        if batches is not None:
            batches.close()


def identity(maker: BatchMaker, shard: tuple[int, int]) -> str:
    """Gives a digest of the pipeline, by which a state is matched to it.

    Two datasets may have one name and size, so the shard's first records count too.
    """
    plan = maker.plan
    digest = hashlib.sha256(repr((plan.identity, shard)).encode())
    for reader in maker.readers:
        first = reader.source.examples_of(reader.source.shard(*shard))[:1]
        # With an index, the same positions stand for other samples.
        fetching = plan.route(reader.source).fetching.name.encode()
        digest.update(b"".join([*reader.records.read(first), fetching]))
    return digest.hexdigest()[:16]


def other_pipeline_error() -> ValueError:
    return ValueError(
        "This state is not of this pipeline. Give load_numpy the data, split, shard, shuffle, "
        "steps and batching that the state was taken with."
    )


def check_functions(saved: Sequence[str | None], own: Sequence[str | None]) -> None:
    """A function that is itself random has no fingerprint, and goes by its name alone."""
    if any(old and new and old != new for old, new in zip(saved, own, strict=False)):
        raise ValueError(
            "This state is not of this pipeline: a function in transform gives other results than "
            "the one that it was taken with. Give that function, or start the epoch again. If the "
            "change leaves the same samples in the same sizes, delete the state's 'functions'."
        )
