"""Counts a dataset's epochs, also across the worker processes that someone else's loader starts.

Workers are forked or spawned copies, whose memory the parent never sees. So when the first copy is
made, the count moves into a small file that all of them map. `to_torch` needs none of this.
"""

import contextlib
import json
import mmap
import os
import struct
import tempfile
import weakref
from collections.abc import Iterator
from typing import NamedTuple

import filelock

from tfds_seqfeat.data.locks import Lock

# The file holds the next ticket, and then as JSON the passes that some workers have yet to join.
_TICKET, _FILE_BYTES = struct.Struct("3q"), 64 << 10
_MOST_OPEN_PASSES = 32


class Ticket(NamedTuple):
    """An iteration's seed and first epoch, and how often the count had been set when it began."""

    seed: int
    epoch: int
    resets: int


class _OpenPass(NamedTuple):
    """A pass of a loader that some of its workers have joined, and others have yet to.

    Attributes:
        name: What its workers all know, and those of most other passes do not.
        first_copy: Tells passes of one name apart: the number of the copy that its worker 0 has.
        ticket: What each worker is given.
        members: The indices of those that have joined.
    """

    name: str
    first_copy: int
    ticket: Ticket
    members: list[int]


class EpochCounter:
    """Knows the seed and the first epoch of the next iteration."""

    def __init__(self, seed: int, epoch: int) -> None:
        self._when_copied = Ticket(seed, epoch, 0)
        self._memory: bytearray | mmap.mmap = bytearray(_TICKET.pack(*self._when_copied))
        self._path: str | None = None
        self._copies, self._sharing_error = 0, ""
        _counters.add(self)

    def peek(self) -> Ticket:
        with self._locked():
            return self._next

    def set(self, epoch: int, seed: int | None = None) -> None:
        with self._locked():
            old = self._next
            self._next = Ticket(old.seed if seed is None else seed, epoch, old.resets + 1)
            self._when_copied = self._next  # A worker that sets the epoch itself goes by that.

    def use_up(self, ticket: Ticket, end: int) -> None:
        """Has the next iteration start at `end`, unless the count was set since the ticket."""
        with self._locked():
            now = self._next
            if now.resets == ticket.resets:
                self._next = now._replace(epoch=max(now.epoch, end))

    def join_loader(self, seed: int, iteration: int, index: int, count: int) -> Ticket:
        """Gives all the workers of one pass of a `DataLoader` the same ticket.

        New workers go by the count as it stood in the parent when they were started, so nothing
        that happens afterwards can come between them.

        Args:
            seed: The loader's base seed. Two loaders may have the same.
            iteration: How many iterations this worker has begun, with this one.
            index: The worker's index.
            count: The number of workers.
        """
        name, own = f"{seed} {iteration}", self._when_copied if iteration == 1 else None
        return self._join(name, self._copies - index, index, count, own)[0]

    def join_as_pickled(self, index: int, count: int) -> tuple[Ticket, bool]:
        """Gives the ticket from when Grain pickled this worker, and whether it joined last.

        Grain gives its iterations no name, and may pickle one worker after another has yielded. So
        only the last to join may use the epochs up.
        """
        return self._join(str(self._when_copied), 0, index, count, self._when_copied)

    def before_copying(self, needs_name: bool) -> None:
        """Runs in the parent, before each fork and each pickling. It takes no lock.

        A fork inherits the mapping, even of a file that has been cleaned away.
        """
        self._copies, self._when_copied = self._copies + 1, self._next
        if self._path and (not needs_name or os.path.exists(self._path)):
            return
        try:
            self._move_to_file()
        except OSError as error:
            self._sharing_error = str(error)

    def __getstate__(self) -> tuple[str | None, Ticket, int, str, int]:
        # Grain pickles its workers on several threads at once, and all must get the same file.
        with _pickling_locks.setdefault(os.getpid(), Lock()):
            self.before_copying(needs_name=True)
            return self._path, self._when_copied, self._copies, self._sharing_error, os.getpid()

    def __setstate__(self, state: tuple[str | None, Ticket, int, str, int]) -> None:
        path, ticket, copies, error, process = state
        EpochCounter.__init__(self, ticket.seed, ticket.epoch)
        if process == os.getpid():
            return  # A copy counts on its own.
        self._when_copied, self._copies, self._sharing_error = ticket, copies, error
        if path and os.path.exists(path):  # If not, it was saved or sent to another machine.
            self._map(path)

    @property
    def _next(self) -> Ticket:
        return Ticket(*_TICKET.unpack_from(self._memory))

    @_next.setter
    def _next(self, ticket: Ticket) -> None:
        _TICKET.pack_into(self._memory, 0, *ticket)

    def _join(
        self, name: str, first_copy: int, index: int, count: int, own: Ticket | None
    ) -> tuple[Ticket, bool]:
        """The first worker to come sets the ticket: its `own`, or else the next."""
        self.check_shared()
        if self._path is None:
            return own or self._next, True  # No other process has this counter.
        name = f"{os.getppid()} {name}"
        with self._locked():
            text = bytes(self._memory[_TICKET.size :]).partition(b"\0")[0]
            passes = [_OpenPass(*entry) for entry in json.loads(text or b"[]")]
            # A loader starts its workers one after another, unless another thread forks meanwhile.
            alike = [x for x in passes if x.name == name and abs(x.first_copy - first_copy) < count]
            mine = next((x for x in alike if index not in x.members), None)
            mine = mine or _OpenPass(name, first_copy, own or self._next, [])
            passes = [x for x in passes if x not in alike]
            is_last = len(mine.members) + 1 == count
            if not is_last:
                passes.append(mine._replace(members=[*mine.members, index]))
            text = json.dumps(passes[-_MOST_OPEN_PASSES:]).encode() + b"\0"
            self._memory[_TICKET.size : _TICKET.size + len(text)] = text
        return Ticket(*mine.ticket), is_last

    def check_shared(self) -> None:
        """Refuses a worker whose parent would never learn of the epoch that it used up."""
        if self._sharing_error:
            raise OSError(
                f"Worker processes count epochs in a temporary file, which could not be made "
                f"({self._sharing_error}). Point TMPDIR at a folder with room, or use "
                f"dataset.to_torch(num_workers=...), which needs none."
            )

    def _move_to_file(self) -> None:
        """The file is written whole, so a disk that fills up later does it no harm."""
        descriptor, path = tempfile.mkstemp(prefix="tfds_seqfeat_")
        weakref.finalize(self, _remove, path, os.getpid())
        with open(descriptor, "wb") as file:
            file.write(bytes(self._memory).ljust(_FILE_BYTES, b"\0"))
        self._map(path)

    def _map(self, path: str) -> None:
        with open(path, "r+b") as file:
            self._memory = mmap.mmap(file.fileno(), _FILE_BYTES)
        self._path, self._sharing_error = path, ""

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        """A lock that is a file is freed even if its holder is killed."""
        with filelock.FileLock(f"{self._path}.lock") if self._path else contextlib.nullcontext():
            yield


def _remove(path: str, owner: int) -> None:
    for name in (path, f"{path}.lock") if os.getpid() == owner else ():
        with contextlib.suppress(OSError):
            os.unlink(name)


def _before_fork() -> None:
    for counter in list(_counters):
        counter.before_copying(needs_name=False)


_pickling_locks: dict[int, Lock] = {}  # By process, since a fork may inherit one held.
_counters: weakref.WeakSet[EpochCounter] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork)
