"""What every step provides. Engines call this protocol, and name no step.

A `Step` is what a user writes. Binding it to the schema of the samples that reach it gives a
`Stage`, which knows the schema after it and does the work on blocks.
"""

import abc
import dataclasses
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import ClassVar, Protocol, Self

import numpy as np

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.arrays.backend import Array, Backend
from tfds_seqfeat.data.block import Block
from tfds_seqfeat.data.column import locate
from tfds_seqfeat.data.draws import Draws
from tfds_seqfeat.data.spec import Schema
from tfds_seqfeat.steps.per_sample import joined_again, samples_of

# One field path or several. None stands for every field that the step can act on.
type Fields = str | Sequence[str] | None


class Context(Protocol):
    """What a step may ask about the samples that will reach it."""

    @property
    def schema(self) -> Schema: ...

    @property
    def is_random(self) -> bool:
        """Whether an earlier step draws."""

    @property
    def padded_shapes(self) -> object:
        """That option of `Batching`, if this step is the last function before it."""

    def peek[T](self, call: Callable[[Backend, Block], T], runs_functions: bool = False) -> list[T]:
        """Runs `call` on a few real samples in NumPy, in either reader, and lists the results.

        Unless `runs_functions`, the list is empty if a user's function has to make those samples.
        """

    def trial[T](self, call: Callable[[Backend, Block], T]) -> list[T]:
        """Runs `call` on some blocks of one sample: on real ones in NumPy, or once in a graph."""


class Step(abc.ABC):
    """An entry of `transform=`: frozen, picklable, and checked when it is made."""

    # Whether it needs a whole batch. It and all later steps then run once that is formed.
    joins_samples: ClassVar[bool] = False
    # Whether its stage is an `Expansion`.
    expands: ClassVar[bool] = False

    @property
    def tries_pixels(self) -> bool:
        """Whether the samples that it is tried on need their images, and not only their sizes."""
        return True

    def __new__(cls, *arguments: object, **options: object) -> Self:
        """Other libraries give steps of the same names more options, such as a chance."""
        known = inspect.signature(cls.__init__).parameters if options else {}
        takes_any = any(option.kind is option.VAR_KEYWORD for option in known.values())
        for name in () if takes_any else options.keys() - known.keys():
            raise TypeError(cls._why_not(name, list(known)[1:]))
        return super().__new__(cls)

    @classmethod
    def _why_not(cls, option: str, known: Sequence[str]) -> str:
        return f"{cls.__name__} has no option {option!r}. Its options are {', '.join(known)}."

    @abc.abstractmethod
    def bind(self, context: Context) -> Stage:
        """Checks the step against the samples that reach it, and says what it will do to them."""

    def identity(self) -> str:
        """Describes the step alike in every process, so that saved states can be compared."""
        return repr(self)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Stage(abc.ABC):
    """A step, bound to a schema.

    Attributes:
        schema: The schema after it.
        name: Describes the step. The pipeline sets it.
        place: What tells its draws from those of every other stage. The pipeline sets it.
        random: Whether it uses its draws.
        random_sizes: Whether samples are bucketed by sizes that its draws decide. If it is random
            but this is False, they are bucketed by `worst_case`, so batches can be counted ahead.
        calls_function: Whether it runs a user's code. It then gets one sample at a time, and
            nothing after it is known ahead.
        decodes: Whether that code gets pixels. Until then, images may be references.
        keeps_values: Whether that code only chooses, and so changes no value.
        fingerprint: A digest of that code's trial results, if two trials agreed.
        drops: The name of the step, if it can drop samples.
        shortens: Whether it can leave most of a record's elements behind.
        positional: Whether it goes by positions alone, so that elements can be read after it.
    """

    schema: Schema
    name: str = ""
    place: str = ""
    random: bool = False
    random_sizes: bool = False
    calls_function: bool = False
    decodes: bool = False
    keeps_values: bool = False
    fingerprint: str | None = None
    drops: str = ""
    shortens: bool = False
    positional: bool = False

    @property
    def draws_unseeded(self) -> bool:
        """Whether its function is known to draw numbers that do not follow from the keys."""
        return False

    @abc.abstractmethod
    def apply(self, xp: Backend, block: Block, draws: Draws) -> Block:
        """Gives the block after the step."""

    def apply_to_each(self, block: Block) -> Iterator[tuple[np.ndarray, Block]]:
        """Runs a stage that calls a function on each sample of a NumPy block in turn.

        Yields blocks of the results, each with the rows of `block` that its samples were.
        """
        return joined_again(run(numpy_ops, [self], sample) for sample in samples_of(block))

    def keeps(self, xp: Backend, sample: Block) -> Array:
        """Says whether a block's one sample stays. A stage that drops does nothing else."""
        return xp.cast(True, bool)

    def worst_case(self, xp: Backend, block: Block, draws: Draws) -> Block:
        """Gives a block whose extents are at least those that `apply` gives under any draw.

        It is only ever measured, to choose buckets and static shapes ahead. Its values may be
        wrong.
        """
        return self.apply(xp, block, draws)


class Expansion(Stage):
    """A stage that makes many samples of each example. A source has at most one.

    Engines count its samples, put them in an order, and only then have each one gathered.
    """

    @property
    @abc.abstractmethod
    def draws_samples(self) -> bool:
        """Whether a draw decides which samples an example gives."""

    @property
    @abc.abstractmethod
    def reads_values(self) -> bool:
        """Whether an example's values, and not only its lengths, decide its samples."""

    @abc.abstractmethod
    def lengths(self, xp: Backend, examples: Block) -> Array:
        """Gives the length of the sequence that each example's samples come from."""

    @abc.abstractmethod
    def counts(self, xp: Backend, examples: Block) -> Array:
        """Says how many samples each example gives. No draw of this stage may change that."""

    @abc.abstractmethod
    def most(self, xp: Backend, lengths: Array) -> Array:
        """Says how many samples can come of sequences of these lengths, whatever their values."""

    @abc.abstractmethod
    def select(self, xp: Backend, examples: Block, rows: Array, nths: Array) -> Block:
        """Gathers samples, each named by the row of its example and its number in that example."""

    @abc.abstractmethod
    def exhaustive(self) -> Expansion:
        """Gives a stage whose samples together hold every element that any draw can pick."""

    @abc.abstractmethod
    def why_empty(self, longest: int) -> str:
        """Explains that there is no sample, given the length of the longest sequence."""

    def every_sample(self, xp: Backend, examples: Block) -> tuple[Array, Array]:
        """Gives the `rows` and `nths` of all the samples of some examples."""
        return locate(xp, xp.splits_from(self.counts(xp, examples)))

    def apply(self, xp: Backend, block: Block, draws: Draws) -> Block:
        return self.select(xp, block, *self.every_sample(xp, block))


def run(xp: Backend, stages: Sequence[Stage], block: Block) -> Block:
    """Applies stages to a block, each with its own draws."""
    for stage in stages:
        block = stage.apply(xp, block, Draws(xp, block.keys, stage.place))
    return block


def run_worst_case(xp: Backend, stages: Sequence[Stage], block: Block) -> Block:
    """Gives the `worst_case` of a block after all the stages."""
    for stage in stages:
        block = stage.worst_case(xp, block, Draws(xp, block.keys, stage.place))
    return block


def set_options(step: Step, **checked: object) -> None:
    """Stores the checked form of a frozen step's options."""
    for name, value in checked.items():
        object.__setattr__(step, name, value)
