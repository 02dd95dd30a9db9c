"""Counts a dataset's epochs across the worker processes that iterate over it.

Workers are forked or spawned copies, whose memory the parent never sees. So the count lies in a
small temporary file, which all copies share.
"""

from __future__ import annotations

import contextlib
import json
import os
import pathlib
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from typing import NamedTuple

import filelock

from tfds_seqfeat.arrays.backend import Tree


class Ticket(NamedTuple):
    """An iteration's seed and first epoch, and how often the count had been set when it began."""

    seed: int
    epoch: int
    generation: int


class EpochCounter:
    """Knows the seed and the first epoch of the next iteration."""

    def __init__(self, seed: int, epoch: int) -> None:
        self._folder = tempfile.mkdtemp(prefix="tfds_seqfeat_")
        self._pickled_at = Ticket(seed, epoch, 0)
        weakref.finalize(self, _remove, self._folder, os.getpid())

    def __getstate__(self) -> tuple[str, Ticket, int]:
        return self._folder, self.peek(), os.getpid()

    def __setstate__(self, state: tuple[str, Ticket, int]) -> None:
        self._folder, self._pickled_at, process = state
        if process == os.getpid() or not os.path.isdir(self._folder):
            EpochCounter.__init__(self, *self._pickled_at[:2])  # A copy, not a worker.

    def peek(self) -> Ticket:
        with self._ledger() as ledger:
            return Ticket(*ledger["next"])

    def set(self, epoch: int, seed: int | None = None) -> None:
        with self._ledger() as ledger:
            old = Ticket(*ledger["next"])
            new = Ticket(old.seed if seed is None else seed, epoch, old.generation + 1)
            ledger.update(next=new, passes={})

    def use_up(self, ticket: Ticket, end: int) -> None:
        """Has the next iteration start at `end`, unless the count was set since the ticket."""
        with self._ledger() as ledger:
            now = Ticket(*ledger["next"])
            if now.generation == ticket.generation:
                ledger["next"] = now._replace(epoch=max(now.epoch, end))

    def join(self, name: str, index: int, count: int) -> tuple[Ticket, int]:
        """Gives all the workers of a named iteration the ticket that the first of them got.

        It also says how many have joined now.
        """
        return self._join(f"{os.getppid()} {name}", index, count, None)

    def join_as_pickled(self, index: int, count: int) -> tuple[Ticket, bool]:
        """Gives the ticket from when this worker was pickled, and whether it joined last.

        Grain gives its iterations no name, and may pickle one worker after another has yielded. So
        only the last to join may use the epochs up.
        """
        name = f"{os.getppid()} {self._pickled_at}"
        ticket, joined = self._join(name, index, count, self._pickled_at)
        return ticket, joined == count

    def _join(self, name: str, index: int, count: int, ticket: Ticket | None) -> tuple[Ticket, int]:
        with self._ledger() as ledger:
            agreed, members = ledger["passes"].pop(name, (None, []))
            if agreed is None or index in members:  # An earlier iteration had the same name.
                agreed, members = ticket or list(ledger["next"]), []
            if len(members) + 1 < count:
                ledger["passes"][name] = (agreed, [*members, index])
            return Ticket(*agreed), len(members) + 1

    @contextlib.contextmanager
    def _ledger(self) -> Iterator[dict[str, Tree]]:
        path = pathlib.Path(self._folder, "epochs.json")
        with filelock.FileLock(path.with_suffix(".lock")):
            before = path.read_text() if path.exists() else ""
            ledger = (
                json.loads(before) if before else {"next": list(self._pickled_at), "passes": {}}
            )
            yield ledger
            if (after := json.dumps(ledger)) != before:
                # A worker may be killed at any moment, so the file is replaced whole.
                path.with_suffix(".new").write_text(after)
                path.with_suffix(".new").replace(path)


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)
