"""What `to_torch` gives: a loader with the `len`, `set_epoch` and state that trainers ask for."""

import collections
import dataclasses
import itertools
from collections.abc import Iterator, Mapping

from tfds_seqfeat.arrays.backend import Tree
from tfds_seqfeat.data import callers
from tfds_seqfeat.data.checks import whole_number
from tfds_seqfeat.engines.grain import torch_guards
from tfds_seqfeat.engines.grain.iterator import check_functions, other_pipeline_error
from tfds_seqfeat.engines.grain.resumable import ResumableDataset
from tfds_seqfeat.engines.grain.schedule import SavedState
from tfds_seqfeat.engines.grain.torch_passes import Origin, Passes, Position
from tfds_seqfeat.engines.grain.torch_workers import OPTIONS, Delivery, TorchWorkers
from tfds_seqfeat.pipeline import jobs

_LIGHTNING_RECIPE = (
    "In Lightning's train_dataloader hook, make the loader with to_torch(lookahead=1), and call "
    "its set_epoch(self.trainer.fit_loop.epoch_progress.current.processed)."
)


class TorchLoader:
    """Each pass over it gives the next epoch. Passes are numbered from 0, as trainers count.

    A pass's epoch is fixed in this process when its first batch is asked for.
    """

    batch_sampler = None  # Lightning reads this of anything that has a `sampler`.

    def __init__(
        self,
        dataset: ResumableDataset,
        num_workers: int,
        pin_memory: bool,
        uneven: bool,
        lookahead: int | None,
        options: Mapping[str, object],
    ) -> None:
        if unknown := sorted(options.keys() - set(OPTIONS)):
            raise TypeError(
                f"to_torch does not take {unknown}. Give load_numpy the batch size, the shuffle "
                f"and the shard, and change batches with dataset.map. It also takes {OPTIONS}."
            )
        self.num_workers = whole_number("num_workers", num_workers, 0)
        self._lookahead = None if lookahead is None else whole_number("lookahead", lookahead, 0)
        self._pin_memory, self._options = pin_memory, options
        self._passes = Passes(dataset, uneven)
        if all(source.draft.options.shard != "auto" for source in self._passes.sources):
            self._passes.check_ranks()
        self._workers: TorchWorkers | None = None
        # Where the next pass starts, and where the latest stood after each of its last batches.
        self._next = Position(0)
        self._recent: collections.deque[Position] = collections.deque(maxlen=(lookahead or 0) + 1)
        self._skipped: int | None = None
        self._is_skipping = False  # Whether the latest pass began where `skip` said.
        self._running: object = None

    @property
    def epoch(self) -> int:
        """The number of the pass that is under way, or else of the next."""
        return self._saved_position.number

    @property
    def sampler(self) -> TorchLoader:
        """Lightning looks here for `set_epoch`."""
        return self

    def set_epoch(self, epoch: int) -> None:
        """Makes the next pass this one. A pass that is under way or restored just goes on."""
        number = whole_number("epoch", epoch, 0)
        if number and len(self._recent) > 1 and self._recent[0] == Position(0):
            raise ValueError(
                f"The trainer has read ahead into pass 0, and would train on that again as its "
                f"epoch {number}. {_LIGHTNING_RECIPE}"
            )
        if number != self.epoch:
            self._recent.clear()
        if number != self._next.number:
            self._next = Position(number)

    def skip(self, batches: int) -> TorchLoader:
        """Starts the next pass this many batches in, and gives the loader itself."""
        batches = whole_number("batches", batches, 0)
        if batches and not self._passes.origins and self._passes.is_unseeded:
            raise ValueError(
                "skip would leave out batches of a new random order, and so lose and repeat "
                "examples. Give load_numpy the same seed= in every run, or use load_state_dict."
            )
        if batches:
            self._check_can_replay()
        if (length := self._passes.length) is not None and batches > length:
            raise _skipped_too_far(batches, length)
        self._skipped = batches
        return self

    def state_dict(self) -> SavedState:
        """Gives plain numbers and text, from which `load_state_dict` goes on at the next batch."""
        passes, position = self._passes, self._saved_position
        passes.settle_origins()
        state = {
            "seeds": [origin.seed for origin in passes.origins],
            "epoch": position.number,
            "batches": position.batches,
            "length": passes.length,
            "source_epochs": [
                origin.epoch + position.number * plan.epochs_an_iteration
                for origin, plan in zip(passes.origins, passes.plans, strict=True)
            ],
            "pipeline": passes.identity(),
            "functions": self._fingerprints,
        }
        if not passes.is_one_sequence:
            own = {"states": list(position.states), "turn": position.turn, "shard": self._shard}
            state["workers"] = {"count": self.num_workers, **own}
        return state

    def load_state_dict(self, state: SavedState) -> None:
        """Has the next pass go on from a state, which may be that of another rank."""
        passes = self._passes
        if len(state.get("seeds", ())) != len(passes.sources):
            raise other_pipeline_error()
        position = Position(state["epoch"], state["batches"])
        if state["pipeline"] == passes.identity() and position.batches != state["length"]:
            position = self._resumed(position, state)
        elif position.batches == state["length"]:  # Between passes, anything may change.
            position = self._after_last_batch(position, state)
        elif position.batches:
            raise other_pipeline_error()
        each = zip(state["seeds"], state["source_epochs"], passes.plans, strict=True)
        passes.origins = [
            Origin(seed, epoch - state["epoch"] * plan.epochs_an_iteration)
            for seed, epoch, plan in each
        ]
        self._next, self._skipped, self._workers = position, None, None
        self._recent.clear()

    def __len__(self) -> int:
        self._passes.check_ranks()
        return len(self._passes.dataset)

    def __bool__(self) -> bool:
        """Python would otherwise ask for the length, which may not be known."""
        return True

    def __iter__(self) -> Iterator[Tree]:
        self._passes.check_ranks()
        self._check_caller()
        return _PassIterator(self)

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_workers": None, "_running": None}

    def __repr__(self) -> str:
        return f"{self._passes.dataset}.to_torch(num_workers={self.num_workers})"

    @property
    def _saved_position(self) -> Position:
        return self._recent[0] if self._recent else self._start

    @property
    def _start(self) -> Position:
        return self._next if self._skipped is None else Position(self._next.number, self._skipped)

    @property
    def _turns(self) -> int:
        return max(self.num_workers, 1)

    @property
    def _shard(self) -> list[int]:
        return [plan.shard[0] for plan in self._passes.plans]

    @property
    def _fingerprints(self) -> list[str | None]:
        return [digest for plan in self._passes.plans for digest in plan.fingerprints]

    def _resumed(self, position: Position, state: SavedState) -> Position:
        if not position.batches:
            return position
        check_functions(state.get("functions", ()), self._fingerprints)
        saved = state.get("workers")
        as_many = saved and max(saved["count"], 1) == self._turns
        if saved and as_many and saved["shard"] == self._shard:
            return dataclasses.replace(position, states=tuple(saved["states"]), turn=saved["turn"])
        if not self._passes.is_one_sequence and not as_many:
            raise ValueError(
                f"In this pipeline the batches depend on the number of workers, and this state is "
                f"of {saved['count'] if saved else 'another loader'}. Resume with as many."
            )
        self._check_can_replay()
        return position

    def _after_last_batch(self, position: Position, state: SavedState) -> Position:
        """Gives the position for a state that was taken before its pass was seen to end."""
        if state["pipeline"] == self._passes.identity() and self._passes.is_one_sequence:
            return position  # With more epochs than before, the pass goes on.
        length = self._passes.length
        return (
            Position(position.number + 1) if length is None else Position(position.number, length)
        )

    def _check_can_replay(self) -> None:
        """Without states, a pass whose functions decide its batches is run again up to a count."""
        if not self._passes.is_one_sequence and None in self._fingerprints:
            raise ValueError(
                "A count of batches does not say where this pass stood, since a function that is "
                "itself random may decide its batches. Save and load each rank's own state_dict, "
                "or draw only from the generator of sf.Map(function, random=True)."
            )

    def _check_caller(self) -> None:
        torch_guards.check_not_prepared(jobs.current())
        if worker := torch_guards.current_worker():
            torch_guards.check_not_wrapped(worker, is_workers_own=False)
        trains = callers.includes(".loops.fit_loop") and not callers.includes(".evaluation_loop")
        if trains and self._lookahead is None and self._passes.length is None:
            raise ValueError(
                f"Lightning reads one batch ahead of a loader that has no len(), so a run that "
                f"resumes would lose that batch. {_LIGHTNING_RECIPE} If your training_step takes "
                f"dataloader_iter, give lookahead=0."
            )

    def _begin(self) -> Position:
        self._passes.settle_origins()
        position, self._is_skipping = self._start, bool(self._skipped)
        self._skipped = None
        self._next = Position(position.number + 1)
        self._recent.clear()
        self._recent.append(position)
        return position

    def _deliveries(self, position: Position) -> Iterator[Delivery]:
        passes = self._passes
        self._workers = self._workers or TorchWorkers(
            passes, self.num_workers, self._pin_memory, self._options
        )
        if passes.is_one_sequence:
            turn = position.batches % self._turns
            return self._workers.deliveries(dataclasses.replace(position, turn=turn))
        return self._workers.deliveries(position)

    def _note(self, position: Position | None, number: int) -> None:
        """Takes note of where the pass of this number stands, or with None that it has ended."""
        if self._next.number == number:
            self._next = Position(number + 1)
        if position is None:
            self._recent.clear()
        elif self._recent and self._recent[-1].number == number:
            self._recent.append(position)


class _PassIterator(Iterator[Tree]):
    """After an error or Ctrl-C, or another pass in between, it starts its workers again."""

    def __init__(self, loader: TorchLoader) -> None:
        self._loader, self._token = loader, object()
        self._position: Position | None = None
        self._deliveries: Iterator[Delivery] | None = None
        self._has_ended = False

    def __next__(self) -> Tree:
        if self._has_ended:
            raise StopIteration
        loader = self._loader
        position = self._position = self._position or loader._begin()
        try:
            if self._deliveries is None or loader._running is not self._token:
                position = self._position = self._open(position)
            assert self._deliveries is not None
            delivery = next(self._deliveries, None)
        except BaseException:
            self._deliveries = None
            raise
        if delivery is None:
            self._deliveries, self._has_ended = None, True
            loader._note(None, position.number)
            raise StopIteration
        self._position = position.after(delivery.turn, loader._turns, delivery.state)
        loader._note(self._position, position.number)
        return delivery.batch

    def _open(self, position: Position) -> Position:
        """Starts the workers. Gives the position with their states, if those had to be found."""
        loader, passes = self._loader, self._loader._passes
        loader._running = self._token
        if position.batches == passes.length:
            self._deliveries = iter(())
            return position
        if passes.is_one_sequence or position.states:
            self._deliveries = loader._deliveries(position)
            return position
        replayed = Position(position.number)
        self._deliveries = loader._deliveries(replayed)
        for delivery in itertools.islice(self._deliveries, position.batches):
            replayed = replayed.after(delivery.turn, loader._turns, delivery.state)
        if replayed.batches < position.batches and loader._is_skipping:
            raise _skipped_too_far(position.batches, replayed.batches)
        return replayed


def _skipped_too_far(batches: int, length: int) -> ValueError:
    return ValueError(
        f"skip({batches}) goes past the end of a pass of {length} batches, so the next pass would "
        f"repeat examples. Where a loader has no len(), the Trainer counts from the start of "
        f"training: give load_numpy epochs=None."
    )
