"""The stage of `sf.Windows`: it counts an example's anchors, and gathers the sample of any one."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from tfds_seqfeat.arrays.backend import Array, Backend
from tfds_seqfeat.data.block import Block
from tfds_seqfeat.data.column import Column, lengths_of, locate, take_rows
from tfds_seqfeat.data.deferred import Deferred
from tfds_seqfeat.data.draws import Draws, below
from tfds_seqfeat.data.spec import Schema
from tfds_seqfeat.steps.step import Expansion

Offsets = tuple[int, ...]


@dataclasses.dataclass(frozen=True)
class WindowsStage(Expansion):
    """`Windows` documents the options.

    Attributes:
        offsets: For the index of each leaf of the sequence, its offsets if it has any.
        masks: The offsets of each window mask.
        goals: The indices of the leaves that the goal copies.
        flags: The index of the leaf that says which elements may be anchors, if there is one.
        before: The schema of the examples.
    """

    offsets: Mapping[int, Offsets | None]
    masks: tuple[Offsets, ...]
    goals: tuple[int, ...]
    stride: int
    drops_edges: bool
    last_goal: bool
    limit: int | None
    flags: int | None
    before: Schema

    @property
    def draws_samples(self) -> bool:
        return self.limit is not None

    @property
    def reads_values(self) -> bool:
        return self.flags is not None

    def lengths(self, xp: Backend, examples: Block) -> Array:
        first, *others = self.offsets
        fields, splits = self.before.fields, examples.columns[first].splits[0]
        for i in others:
            if not fields[i].levels[0].aligned or fields[i].levels[0] != fields[first].levels[0]:
                theirs = examples.columns[i].splits[0]
                odd = xp.flatnonzero(lengths_of(theirs) != lengths_of(splits))[:1]
                problem = (
                    f"Windows: in one example {fields[first].path} has",
                    xp.take(lengths_of(splits), odd),
                    f"elements and {fields[i].path} has",
                    xp.take(lengths_of(theirs), odd),
                    "but all leaves of its sequence must be equally long. Cut or pad them alike;",
                    "an sf.Encoded takes a slice.",
                )
                splits = xp.checked(splits, xp.count(odd) < 1, problem)
        return lengths_of(splits)

    def counts(self, xp: Backend, examples: Block) -> Array:
        if self.flags is None:
            return self.most(xp, self.lengths(xp, examples))
        return self._limited(xp, lengths_of(self._flagged(xp, examples)[0]))

    def most(self, xp: Backend, lengths: Array) -> Array:
        return self._limited(xp, self._anchors(xp, lengths))

    def why_empty(self, longest: int) -> str:
        if not longest:
            return "sf.Windows gives no sample, since every sequence is empty. Use other data."
        needed = self._first * self.stride + self._reach[1] + 1
        if self.flags is not None and longest >= needed:
            return (
                f"sf.Windows gives no sample: {self.before.paths[self.flags]} is False for every "
                f"element that could be an anchor. Set it for those that you want to train on."
            )
        return (
            f"sf.Windows gives no sample: with edge='drop', offsets from {-self._reach[0]} to "
            f"{self._reach[1]} need {needed} elements, but the longest sequence has {longest}. "
            f"Use edge='repeat', or nearer offsets."
        )

    def exhaustive(self) -> WindowsStage:
        """Every element is some anchor's own goal, so this covers all that a draw can pick."""
        return dataclasses.replace(self, limit=None, random=False)

    def select(self, xp: Backend, examples: Block, rows: Array, nths: Array) -> Block:
        lengths, keys = xp.take(self.lengths(xp, examples), rows), xp.take(examples.keys, rows)
        if self.flags is None:
            nths = self._drawn(xp, keys, self._anchors(xp, lengths), nths)
            anchors = (nths + self._first) * self.stride
        else:
            splits, positions = self._flagged(xp, examples)
            nths = self._drawn(xp, keys, xp.take(lengths_of(splits), rows), nths)
            anchors = xp.take(positions, xp.take(splits, rows) + nths)
        keys = Draws(xp, keys, f"{self.place} keys").words(1)[:, 0] + xp.int64(anchors)

        def elements(index: int, positions: Array) -> Column:
            """Takes `[samples, n]` positions, and gives that many elements as rows."""
            values, (outer, *inner) = examples.columns[index]
            items = xp.reshape(xp.take(outer, rows)[:, None] + positions, [-1])
            return take_rows(xp, Column(values, tuple(inner)), items)

        wanted = {each: anchors[:, None] + np.array(each, np.int32) for each in self.masks}
        clamped = {
            each: xp.minimum(xp.maximum(x, 0), lengths[:, None] - 1) for each, x in wanted.items()
        }
        columns = []
        for i, column in enumerate(examples.columns):
            if i not in self.offsets:
                columns.append(take_rows(xp, column, rows))
            elif each := self.offsets[i]:
                values, inner = elements(i, clamped[each])
                columns.append(Column(values, (xp.arange(xp.count(rows) + 1) * len(each), *inner)))
            else:
                columns.append(elements(i, anchors[:, None]))
        columns.append(Column(anchors, ()))
        columns += [Column(wanted[each] == clamped[each], ()) for each in self.masks]
        if self.goals:
            goal = lengths - 1 if self.last_goal else anchors
            if self.random and not self.last_goal:
                goal = goal + below(
                    xp, Draws(xp, keys, self.place).uniform(1)[:, 0], lengths - anchors
                )
            columns += [Column(goal, ()), *(elements(i, goal[:, None]) for i in self.goals)]
        return Block(tuple(columns), keys)

    @property
    def _reach(self) -> tuple[int, int]:
        """How many elements an anchor needs before and after it."""
        every = [0, *(n for each in self.masks for n in each if self.drops_edges)]
        return -min(every), max(every)

    @property
    def _first(self) -> int:
        """The first anchor, in strides."""
        return -(-self._reach[0] // self.stride)

    def _anchors(self, xp: Backend, lengths: Array) -> Array:
        return xp.maximum((lengths - 1 - self._reach[1]) // self.stride + 1 - self._first, 0)

    def _limited(self, xp: Backend, anchors: Array) -> Array:
        return xp.minimum(anchors, self.limit) if self.limit else anchors

    def _flagged(self, xp: Backend, examples: Block) -> tuple[Array, Array]:
        """Gives the anchors whose flag is set: their splits by example, and their positions."""
        assert self.flags is not None
        flags, (splits,) = examples.columns[self.flags]
        flags = xp.cast(flags.read() if isinstance(flags, Deferred) else flags, bool)
        rows, positions = locate(xp, splits)
        ends = xp.take(self.lengths(xp, examples), rows) - self._reach[1]
        fits = (positions >= self._reach[0]) & (positions < ends) & (positions % self.stride < 1)
        chosen = xp.flatnonzero(flags & fits)
        return xp.searchsorted(chosen, splits - 1), xp.take(positions, chosen)

    def _drawn(self, xp: Backend, keys: Array, anchors: Array, nths: Array) -> Array:
        """Picks one anchor from each of `limit` equal segments, so that no two are the same.

        The segments start at a random anchor and wrap around, which makes all equally likely.
        """
        if not (limit := self.limit):
            return nths
        start, stop = (xp.int32(xp.int64(n) * xp.int64(anchors) // limit) for n in (nths, nths + 1))
        turn = Draws(xp, keys, f"{self.place} limit")
        within = Draws(xp, turn.words(2)[:, 1] + xp.int64(nths), self.place).uniform(1)[:, 0]
        drawn = below(xp, turn.uniform(1)[:, 0], anchors) + start + below(xp, within, stop - start)
        return xp.where(anchors > limit, drawn % xp.maximum(anchors, 1), nths)
