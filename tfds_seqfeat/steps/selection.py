"""The stage of every step that picks some elements of a sequence, by their positions alone."""

import abc
import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.arrays.backend import Array, Backend
from tfds_seqfeat.data.block import Block
from tfds_seqfeat.data.column import Column, for_each_item, lengths_of, locate, take_items
from tfds_seqfeat.data.draws import Draws
from tfds_seqfeat.data.spec import FieldSpec, Level, sequence_at
from tfds_seqfeat.steps.step import Context, Fields, Stage, Step


class Selection(Step):
    """A step that picks elements. The others are never decoded."""

    fields: Fields

    @property
    @abc.abstractmethod
    def draw_count(self) -> int:
        """How many uniform numbers it needs for each sample."""

    @property
    @abc.abstractmethod
    def fixed_length(self) -> int | None:
        """The length of every result that is not empty, if there is just one."""

    @abc.abstractmethod
    def kept(self, xp: Backend, lengths: Array) -> Array:
        """Says how many elements come of sequences of these lengths. No draw may change that."""

    @abc.abstractmethod
    def positions(
        self, xp: Backend, lengths: Array, rows: Array, nths: Array, uniform: Array
    ) -> Array:
        """For each element of the result, gives its position in the sequence that it comes from.

        Args:
            xp: The backend.
            lengths: The length of each sequence.
            rows: For each element of the result, the index of its sequence.
            nths: For each element of the result, its position in that result.
            uniform: The draws of each sequence, as `[sequences, draw_count]`.
        """

    def bind(self, context: Context) -> Stage:
        fields, name = context.schema.fields, type(self).__name__
        if self.fields:
            chosen = {sequence_at(fields, path, name).name for path in self.fields}
        else:
            chosen = {field.sequences[0].name for field in fields if field.sequences}
        if not chosen:
            raise ValueError(
                f"{name} needs a sequence, but none of {context.schema.paths} is in one. Leave "
                f"the step out, or put it earlier."
            )

        def cut(level: Level) -> Level:
            if level.name not in chosen or not level.is_sequence:
                return level
            if level.length is None:
                return level._replace(length=self.fixed_length, may_be_empty=True)
            return level._replace(length=int(self.kept(numpy_ops, np.array([level.length]))[0]))

        after = context.schema.with_fields(f.with_levels(map(cut, f.levels)) for f in fields)
        return _SelectionStage(
            self,
            frozenset(chosen),
            schema=after,
            random=bool(self.draw_count),
            shortens=True,
            positional=True,
        )


@dataclasses.dataclass(frozen=True)
class _SelectionStage(Stage):
    step: Selection
    names: frozenset[tuple[str, int]]

    def apply(self, xp: Backend, block: Block, draws: Draws) -> Block:
        columns, uniform = list(block.columns), draws.uniform(self.step.draw_count)
        if not self.step.fields:
            columns = _check_equal_lengths(
                xp, self.schema.fields, columns, type(self.step).__name__
            )
        picked: dict[tuple[str, int], tuple[Array, Array]] = {}
        for i, field in enumerate(self.schema.fields):
            for level in (level for level in field.sequences if level.name in self.names):
                aligned = all(outer.aligned for outer in field.levels[: level.depth + 1])
                picks = picked.get(level.name) if aligned else None
                picks = picks or self._pick(xp, columns[i], level.depth, uniform)
                if aligned:
                    picked[level.name] = picks
                columns[i] = take_items(xp, columns[i], level.depth, *picks)
        return block.with_columns(columns)

    def worst_case(self, xp: Backend, block: Block, draws: Draws) -> Block:
        if not self.random and not self.names & {name for name, _ in block.cuts}:
            return self.apply(xp, block, draws)
        cuts = tuple((name, self.step.kept) for name in self.names)
        return dataclasses.replace(block, cuts=block.cuts + cuts)

    def _pick(self, xp: Backend, column: Column, depth: int, uniform: Array) -> tuple[Array, Array]:
        """Gives the new splits of one level, and the indices of the items that stay."""
        splits = column.splits[depth]
        lengths = lengths_of(splits)
        new_splits = xp.splits_from(self.step.kept(xp, lengths))
        rows, nths = locate(xp, new_splits)
        uniform = for_each_item(xp, uniform, column.splits[:depth])
        positions = self.step.positions(xp, lengths, rows, nths, uniform)
        return new_splits, xp.take(splits, rows) + positions


def _check_equal_lengths(
    xp: Backend, fields: Sequence[FieldSpec], columns: Sequence[Column], step: str
) -> list[Column]:
    """Gives the columns, if their outermost sequences agree in length. Empty ones may differ."""
    columns, first_of = list(columns), dict[str, int]()
    for i, field in enumerate(fields):
        if field.levels and field.levels[0].is_sequence:
            first_of.setdefault(field.levels[0].path if field.levels[0].aligned else field.path, i)
    if len(first_of) < 2:
        return columns
    each = [lengths_of(columns[i].splits[0]) for i in first_of.values()]
    longest = functools.reduce(xp.maximum, each)
    for (path, i), lengths in zip(first_of.items(), each, strict=True):
        short = xp.flatnonzero((lengths > 0) & (lengths < longest))[:1]
        problem = (
            f"{step} acts on all of {list(first_of)}, but in one example {path!r} has",
            xp.take(lengths, short),
            "elements and another has",
            xp.take(longest, short),
            "so they would slip against each other. Name the sequences to act on with fields=.",
        )
        splits = xp.checked(columns[i].splits, xp.count(short) < 1, problem)
        columns[i] = Column(columns[i].values, splits)
    return columns
