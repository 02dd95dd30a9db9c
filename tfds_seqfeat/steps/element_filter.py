"""The stage of `Filter(sequence=...)`, which removes elements and keeps every sample."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from tfds_seqfeat.arrays.backend import Array, Backend
from tfds_seqfeat.data.block import Block
from tfds_seqfeat.data.column import Column, lengths_of, same_splits, slots, take_items
from tfds_seqfeat.data.draws import Draws
from tfds_seqfeat.data.padded import Padded
from tfds_seqfeat.data.spec import Schema, sequence_at
from tfds_seqfeat.steps.step import Stage

# Runs the user's function on a block of one sample, and gives its answer to a check.
Ask = Callable[[Backend, Block, Callable[[object], Array]], Array]


def bind_element_filter(schema: Schema, sequences: Sequence[str], ask: Ask) -> ElementFilterStage:
    """The sequences after the first are parallel to it."""
    first, *others = (sequence_at(schema.fields, path, "Filter sequence") for path in sequences)
    if any(other.depth != first.depth for other in others):
        raise ValueError(
            f"Filter sequence: {list(sequences)} lie in different numbers of sequences, so they "
            f"are not parallel. Give each a Filter of its own."
        )
    names, fields, members = {first.name, *(other.name for other in others)}, [], []
    for i, field in enumerate(schema.fields):
        levels = list(field.levels)
        if any(level.name in names for level in field.sequences):
            levels[first.depth] = levels[first.depth]._replace(length=None)
            members.append(i)
        fields.append(field.with_levels(levels))
    return ElementFilterStage(
        ask,
        first.path,
        first.depth,
        tuple(members),
        schema=schema.with_fields(fields),
        calls_function=True,
        keeps_values=True,
    )


@dataclasses.dataclass(frozen=True)
class ElementFilterStage(Stage):
    """Keeps the elements for which a function is true.

    Attributes:
        path: The sequence's path.
        depth: How many axes lie around it.
        members: The indices of its leaves, and of those of parallel sequences.
    """

    ask: Ask
    path: str
    depth: int
    members: tuple[int, ...]

    def apply(self, xp: Backend, block: Block, draws: Draws) -> Block:
        columns, stays = list(block.columns), self.flags(xp, block)
        levels = self._levels(columns[self.members[0]])
        splits, items = xp.take(xp.splits_from(xp.int32(stays)), levels[-1]), xp.flatnonzero(stays)
        for i in self.members:
            problem = (
                f"Filter: {self.schema.paths[i]} does not have one element for each of "
                f"{self.schema.paths[self.members[0]]} in every example. Leave it out of "
                f"sequence=, or filter before the function that changed its length.",
            )
            checked = xp.checked(items, same_splits(xp, levels, columns[i].splits), problem)
            columns[i] = take_items(xp, columns[i], self.depth, splits, checked)
        return block.with_columns(columns)

    def flags(self, xp: Backend, sample: Block) -> Array:
        """Gives a bool for each element of a block's one sample, without any for padding."""
        levels = self._levels(sample.columns[self.members[0]])
        start = f"The function of sf.Filter must return a bool for each element of {self.path!r},"

        def checked(answer: object) -> Array:
            given = answer.values if isinstance(answer, Padded) else answer
            flags = None if given is None else xp.as_array(given)
            shape, dtype = (None, None) if flags is None else xp.describe(flags)
            is_empty = shape is not None and 0 in shape  # NumPy makes floats of an empty list.
            if len(shape or ()) != len(levels) or not (dtype == np.bool_ or is_empty):
                raise ValueError(
                    f"{start} but returned {answer!r}. Compare the .values of one of its leaves "
                    f"with something."
                )
            dims = xp.shape(flags)
            found = xp.int32(dims)
            wanted = xp.int32([xp.largest(lengths_of(level)) for level in levels])
            problem = (f"{start} in the shape", wanted, "but returned the shape", found)
            # An axis of a fixed size keeps that size where there is no element.
            fits = xp.every(found == wanted) | (levels[-1][-1] == 0)
            flat = xp.checked(xp.reshape(xp.cast(flags, bool), [-1]), fits, problem)
            return xp.take(flat, slots(xp, 1, levels, dims))

        return self.ask(xp, sample, checked)

    def _levels(self, column: Column) -> tuple[Array, ...]:
        return column.splits[: self.depth + 1]
