"""What `load_numpy` gives: a Grain dataset that also serves as a PyTorch `IterableDataset`."""

import os
import pickle
import random
from typing import Any

import cloudpickle

from tfds_seqfeat.arrays.backend import Tree
from tfds_seqfeat.data.checks import whole_number
from tfds_seqfeat.engines.grain import torch_guards
from tfds_seqfeat.engines.grain.batch_maker import BatchMaker
from tfds_seqfeat.engines.grain.element_spec import element_spec
from tfds_seqfeat.engines.grain.epochs import EpochCounter, Ticket
from tfds_seqfeat.engines.grain.iterator import BatchIterator
from tfds_seqfeat.engines.grain.resumable import ResumableDataset
from tfds_seqfeat.engines.grain.schedule import SavedState, State
from tfds_seqfeat.pipeline import jobs
from tfds_seqfeat.pipeline.lengths import Counting
from tfds_seqfeat.pipeline.plan import Engine, Plan
from tfds_seqfeat.pipeline.planning import Draft


class PlannedDataset(ResumableDataset):
    """A dataset whose plan is made as soon as its shard is known. Subclasses pick the epochs."""

    def __init__(self, draft: Draft, threads: int | None, counting: Counting) -> None:
        super().__init__()
        self.draft, self.threads, self._counting = draft, threads, counting
        shard = draft.options.shard
        self._plan = None if shard == "auto" else draft.plan(Engine.NUMPY, shard, counting)
        self._maker: BatchMaker | None = None
        self._loaded_in = os.getpid()
        self._grain_share: tuple[int, int] | None = None
        # A spawned worker has no process group, so it learns its parent's job from this.
        self._job_when_pickled = jobs.Job()
        torch_guards.declare_iterable()

    @property
    def plan(self) -> Plan:
        """The first use settles `shard="auto"`. Each use checks the shard against the job."""
        job, shard = self._job, self.draft.options.shard
        jobs.check_sharded(shard, job)
        if self._plan is None:
            self._plan = self.draft.plan(Engine.NUMPY, job.shard(), self._counting)
        elif shard == "auto" and job.size > 1 and self._plan.shard != (job.rank, job.size):
            raise ValueError(
                f'shard="auto" was settled as {self._plan.shard} before the job of {job.size} '
                f"processes started. Ask for len() and batches only once it has, as in Lightning's "
                f"train_dataloader hook."
            )
        return self._plan

    @property
    def maker(self) -> BatchMaker:
        plan = self.plan
        if self._maker is None or self._loaded_in != os.getpid():
            # Open files and locks do not survive a fork.
            self._maker, self._loaded_in = BatchMaker(plan), os.getpid()
        return self._maker

    @property
    def gives_batches(self) -> bool:
        return self.draft.batching is not None

    def set_slice(self, part: slice, sequential_slice: bool = False) -> None:
        """Grain's `mp_prefetch` calls this in each of its workers."""
        self._grain_share = (part.start or 0, part.step or 1)

    def __len__(self) -> int:
        plan = self.plan
        if plan.batches is None:
            raise TypeError(f"The number of batches is not known ahead: {plan.length.why_unknown}.")
        return plan.batches

    def __getstate__(self) -> dict[str, object]:
        torch_guards.check_not_prepared(self._job)
        plans = _pickled((self.draft, self._plan))
        rest = {name: x for name, x in vars(self).items() if name not in ("draft", "_plan")}
        return {**rest, "plans": plans, "_maker": None, "_job_when_pickled": self._job}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.draft, self._plan = pickle.loads(state.pop("plans"))
        self.__dict__.update(state)
        torch_guards.declare_iterable()

    def __str__(self) -> str:
        return f"load_numpy({', '.join(source.split.name for source in self.draft.sources)})"

    @property
    def _element_spec(self) -> Tree:
        """Grain's `get_element_spec` reads this."""
        return element_spec(self.plan)

    @property
    def _job(self) -> jobs.Job:
        job, earlier = jobs.current(), self._job_when_pickled
        knows_its_place = job.size > 1 and job.rank is not None
        return job if knows_its_place or earlier.size == 1 else earlier


class NumpyDataset(PlannedDataset):
    """Each iteration that yields a batch uses up its epochs, and the next one starts after them.

    The worker processes of PyTorch and Grain share an iteration, and agree on its epochs.
    """

    def __init__(self, draft: Draft, threads: int | None) -> None:
        super().__init__(draft, threads, Counting.WHERE_CHEAP)
        options = draft.options
        seed = random.getrandbits(62) if options.seed is None else options.seed
        self._epochs = EpochCounter(seed, options.first_epoch)
        self._made_in, self._passes_as_worker = os.getpid(), 0
        self._added_to_epochs = 0

    def set_epoch(self, epoch: int) -> None:
        """Has the next iteration start with this epoch, also in persistent workers.

        Trainers number their passes from 0. So if 0 comes before the first batch, this and all
        later calls count from `first_epoch`.
        """
        torch_guards.check_not_prepared(self._job)
        epoch, first = whole_number("epoch", epoch, 0), self.draft.options.first_epoch
        if epoch == 0 and self._epochs.peek()[1:] == (first, 0):
            self._added_to_epochs = first
        self._epochs.set(epoch + self._added_to_epochs)

    def __iter__(self) -> _CountingIterator:
        torch_guards.check_not_prepared(self._job)
        maker, worker = self.maker, torch_guards.current_worker()
        share, uses_up = (0, 1), True
        if worker and torch_guards.feeds(self, worker.dataset):
            share = (worker.id, worker.num_workers)
            self._passes_as_worker += 1
            ticket = self._epochs.join_loader(
                worker.seed - worker.id, self._passes_as_worker, *share
            )
        elif self._grain_share:
            share, uses_up = self._grain_share, False
            ticket, is_last = self._epochs.join_as_pickled(*share)
            if is_last:
                self._epochs.use_up(ticket, ticket.epoch + maker.plan.epochs_an_iteration)
        else:
            if worker:
                torch_guards.check_not_wrapped(worker, self._is_workers_own)
                self._epochs.check_shared()
            ticket = self._epochs.peek()
        state = State.first(maker.plan, ticket.seed, ticket.epoch)
        return _CountingIterator(self, state, share, self._epochs, ticket if uses_up else None)

    @property
    def _is_workers_own(self) -> bool:
        """Whether this process made the dataset, with a shard or as a stream unlike any other."""
        options = self.draft.options
        is_independent = options.epochs is None and options.shuffle and options.seed is None
        return self._made_in == os.getpid() and bool(
            isinstance(options.shard, tuple) or is_independent
        )


class _CountingIterator(BatchIterator):
    """With its first batch it uses up the epochs of its `ticket`, if it has one."""

    def __init__(
        self,
        dataset: NumpyDataset,
        state: State,
        share: tuple[int, int],
        epochs: EpochCounter,
        ticket: Ticket | None,
    ) -> None:
        super().__init__(dataset, dataset.maker, state, dataset.threads, share)
        self._epochs, self._ticket = epochs, ticket
        self._is_out_of_reach = torch_guards.needs_state()

    def get_state(self) -> SavedState:
        self._is_out_of_reach = False
        return super().get_state()

    def set_state(self, state: SavedState) -> None:
        super().set_state(state)
        self._ticket, self._is_out_of_reach = None, False
        restored = self._state
        # A state from a longer run may lie past this one's end.
        self._epochs.set(max(restored.end(self._maker.plan), restored.epoch + 1), restored.seed)

    def _start(self) -> None:
        if self._is_out_of_reach:
            raise torch_guards.no_state_error()
        super()._start()

    def _before_delivery(self) -> None:
        if self._ticket:
            self._epochs.use_up(self._ticket, self._state.end(self._maker.plan))
            self._ticket = None


def _pickled(plans: object) -> bytes:
    """A `DataLoader` pickles its dataset for each worker, and steps often hold lambdas.

    Those go by value. Other functions go by name, since their globals may not be picklable.
    """
    try:
        return pickle.dumps(plans)
    except pickle.PicklingError:
        return cloudpickle.dumps(plans)
