"""Keeps what our datasets offer to PyTorch through Grain's transformations, and through chains.

That is `to_torch`, `len`, `set_epoch`, and a state under the name that `StatefulDataLoader` asks
the outermost iterator for. So each result is wrapped in a dataset that has them.
"""

from __future__ import annotations

import abc
import enum
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

import grain

from tfds_seqfeat.arrays.backend import Tree
from tfds_seqfeat.data import callers
from tfds_seqfeat.engines.grain import keras_shapes, torch_guards
from tfds_seqfeat.engines.grain.schedule import SavedState

if TYPE_CHECKING:
    from tfds_seqfeat.engines.grain.torch_loader import TorchLoader


class Effect(enum.IntEnum):
    """The most that some transformations do to the sequence of batches."""

    ONE_BY_ONE = enum.auto()  # Each result follows from one batch and its number.
    CHAINED = enum.auto()  # Their number is kept, but their order depends on the workers.
    ANYTHING = enum.auto()


def _resumable(transformation: Callable[..., object], effect: Effect) -> Callable[..., object]:
    @functools.wraps(transformation)
    def apply(self: ResumableDataset, /, *args: object, **kwargs: object) -> object:
        # Grain derives seeds from a dataset's depth, so our wrapper stays outermost.
        inner = self.parents[0] if isinstance(self, _Transformed) else self
        if self.seen_by_keras and callers.direct() == keras_shapes.ADAPTER:
            inner = grain.IterDataset.map(inner, self.seen_by_keras.check)
        result = transformation(inner, *args, **kwargs)
        if isinstance(result, grain.IterDataset) and not isinstance(result, ResumableDataset):
            return _Transformed(result, max(self.effect, effect))
        return result

    return apply


class ResumableDataset(grain.IterDataset):
    """A Grain dataset that PyTorch's loaders can iterate and resume, as they can its results."""

    effect = Effect.ONE_BY_ONE
    seen_by_keras: keras_shapes.SeenShapes | None = None

    apply = _resumable(grain.IterDataset.apply, Effect.ANYTHING)
    batch = _resumable(grain.IterDataset.batch, Effect.ANYTHING)
    filter = _resumable(grain.IterDataset.filter, Effect.ANYTHING)
    map = _resumable(grain.IterDataset.map, Effect.ONE_BY_ONE)
    map_with_index = _resumable(grain.IterDataset.map_with_index, Effect.ONE_BY_ONE)
    mp_prefetch = _resumable(grain.IterDataset.mp_prefetch, Effect.ANYTHING)
    pipe = _resumable(grain.IterDataset.pipe, Effect.ANYTHING)
    random_map = _resumable(grain.IterDataset.random_map, Effect.ONE_BY_ONE)
    seed = _resumable(grain.IterDataset.seed, Effect.ONE_BY_ONE)

    def to_torch(
        self,
        num_workers: int = 0,
        *,
        pin_memory: bool = False,
        uneven: bool = False,
        lookahead: int | None = None,
        **options: object,
    ) -> TorchLoader:
        """Gives the loader for PyTorch: for a plain loop, Accelerate, Lightning and the `Trainer`.

        It yields the batches as tensors, and text as it is. It is no `DataLoader`, so no trainer
        shards or batches it again.

        Args:
            num_workers: The worker processes. With 0, the dataset's own threads do the work.
            pin_memory: As in `DataLoader`.
            uneven: Allows ranks to have unequal or unknown numbers of batches, as evaluation can.
                In training that hangs the job.
            lookahead: How many batches the trainer holds, but has not trained on, when it saves
                the loader's state. Lightning holds 1 where the loader has no `len`.
            **options: `DataLoader`'s `persistent_workers`, `prefetch_factor`, `timeout`,
                `worker_init_fn` and `multiprocessing_context`.
        """
        from tfds_seqfeat.engines.grain.torch_loader import TorchLoader

        return TorchLoader(self, num_workers, pin_memory, uneven, lookahead, options)

    def set_epoch(self, epoch: int) -> None:
        """Has the next iteration of each dataset that this one is made of start with this epoch."""
        for source in sources_of(self):
            source.set_epoch(epoch)

    @property
    def gives_batches(self) -> bool:
        return any(source.gives_batches for source in sources_of(self))

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`isinstance` reads this, which is in time even if PyTorch was imported after us."""
        torch_guards.declare_iterable()
        return type(self)

    def __add__(self, other: grain.IterDataset) -> ResumableDataset:
        """Chains two datasets, as `+` does in PyTorch, whose `ChainDataset` has no state."""
        return _Chain([self, other]) if isinstance(other, grain.IterDataset) else NotImplemented

    def __bool__(self) -> bool:
        """Python would otherwise ask for the length, which may not be known."""
        return True


def sources_of(dataset: grain.IterDataset) -> Iterator[ResumableDataset]:
    """Yields the datasets of `load_numpy` that Grain's transformations lead back to."""
    if isinstance(dataset, ResumableDataset) and not dataset.parents:
        yield dataset
    for parent in dataset.parents:
        yield from sources_of(parent)


class ResumableIterator(grain.DatasetIterator):
    """Has the names that `StatefulDataLoader` calls, and looks at who takes its first batch."""

    def __init__(
        self, dataset: ResumableDataset, parents: Sequence[grain.DatasetIterator] = ()
    ) -> None:
        super().__init__(parents)
        self._dataset, self._has_begun = dataset, False
        self._seen_by_keras: keras_shapes.SeenShapes | None = None

    def __next__(self) -> Tree:
        if not self._has_begun:
            return self._first(consumer=callers.direct())
        if self._seen_by_keras is None:
            return self._next()
        batch = self._next()
        self._seen_by_keras.note(batch)
        return batch

    @abc.abstractmethod
    def _next(self) -> Tree: ...

    def state_dict(self) -> SavedState:
        return self.get_state()

    def load_state_dict(self, state: SavedState) -> None:
        self.set_state(state)

    def _first(self, consumer: str) -> Tree:
        self._has_begun = True
        if keras_shapes.is_fixing_shapes(consumer):
            self._seen_by_keras = self._dataset.seen_by_keras = keras_shapes.SeenShapes()
        if consumer.startswith(torch_guards.DATA) and self._dataset.gives_batches:
            return torch_guards.marked_as_batch(self._next())
        return ResumableIterator.__next__(self)


class _Transformed(ResumableDataset):
    """Wraps the result of one of Grain's transformations, and gives its elements unchanged."""

    def __init__(self, parent: grain.IterDataset, effect: Effect) -> None:
        super().__init__(parent)
        self.effect = effect

    def __iter__(self) -> _TransformedIterator:
        return _TransformedIterator(self, [iter(self.parents[0])])

    def __len__(self) -> int:
        if self.effect is Effect.ANYTHING:
            raise TypeError("The length is known after map, but not Grain's other transformations.")
        source = self.parents[0]
        while not isinstance(source, ResumableDataset):  # Grain's own datasets have no length.
            source = source.parents[0]
        return len(source)

    def __str__(self) -> str:
        return str(self.parents[0])

    @property
    def _element_spec(self) -> Tree:
        return grain.experimental.get_element_spec(self.parents[0])


class _TransformedIterator(ResumableIterator):
    def _next(self) -> Tree:
        return next(self._parent)

    def get_state(self) -> SavedState:
        return self._parent.get_state()

    def set_state(self, state: SavedState) -> None:
        self._parent.set_state(state)

    def __str__(self) -> str:
        return "resumable"


class _Chain(ResumableDataset):
    """Gives the elements of one parent after those of another."""

    effect = Effect.CHAINED

    def __iter__(self) -> _ChainIterator:
        return _ChainIterator(self, [iter(parent) for parent in self.parents])

    def __len__(self) -> int:
        return sum(map(len, self.parents))

    def __str__(self) -> str:
        return " + ".join(map(str, self.parents))


class _ChainIterator(ResumableIterator):
    """Its state has those of all parts, and so the seed and epoch of one that has not begun."""

    _current = 0

    def _next(self) -> Tree:
        while self._current < len(self._parents):
            try:
                return next(self._parents[self._current])
            except StopIteration:
                self._current += 1
        raise StopIteration

    def get_state(self) -> SavedState:
        return {"current": self._current, "parts": [part.get_state() for part in self._parents]}

    def set_state(self, state: SavedState) -> None:
        if len(state.get("parts", ())) != len(self._parents):
            raise ValueError("This state is not of a chain. Give the dataset that it was taken of.")
        for part, saved in zip(self._parents, state["parts"], strict=True):
            part.set_state(saved)
        self._current = state["current"]

    def __str__(self) -> str:
        return "chain"
