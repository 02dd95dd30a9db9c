"""Holds the examples of one generation of a pool: on disk, or if they are few, in memory."""

import contextlib
import shutil
import tempfile
import warnings
import weakref
from collections.abc import Callable, Iterator
from typing import IO

import numpy as np

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.data.block import Block, bytes_in, concatenate
from tfds_seqfeat.data.spec import Schema
from tfds_seqfeat.pipeline.expansion.pool_size import BYTES_VARIABLE, FIRST_BYTES
from tfds_seqfeat.storage import disks
from tfds_seqfeat.storage.block_file import BlockFile, BlockWriter

# Gives a block that holds the examples in these rows, and the row of each of them in that block.
Lookup = Callable[[np.ndarray], tuple[Block, np.ndarray]]

_REMEDY = f"Point TMPDIR at a disk with more room, or lower {BYTES_VARIABLE}."


class InMemory:
    """Holds blocks of examples. `size` is the number of bytes that have been added."""

    def __init__(self) -> None:
        self._blocks: list[Block] = []
        self.size = 0

    def add(self, block: Block) -> None:
        self._blocks.append(block)
        self.size += bytes_in(block)

    def finish(self) -> Lookup:
        block, self._blocks = concatenate(self._blocks), []
        return lambda rows: (block, rows)


class OnDisk:
    """Does what `InMemory` does. The file goes when the last sample that needs it has gone."""

    def __init__(self, schema: Schema) -> None:
        self._schema, self._folder = schema, disks.temporary_folder()
        self._keys: list[np.ndarray] = []
        with self._writing():
            self._stream = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
        self._close = weakref.finalize(self, _discard, self._stream)
        self._writer = BlockWriter(self._stream, schema)

    @property
    def size(self) -> int:
        return self._writer.size

    def add(self, block: Block) -> None:
        with self._writing():
            self._writer.add(block)
            self._stream.flush()  # Or a forked process would write the buffer a second time.
        self._keys.append(block.keys)

    def finish(self) -> Lookup:
        with self._writing():
            self._writer.finish()
        file, keys = BlockFile(self._stream, self._schema), np.concatenate(self._keys)
        self._close()

        def lookup(rows: np.ndarray) -> tuple[Block, np.ndarray]:
            distinct, places = np.unique(rows, return_inverse=True)
            return Block(tuple(file.columns(distinct)), keys[distinct]), numpy_ops.int32(places)

        return lookup

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise OSError(
                error.errno,
                f"The pool that shuffles windows cannot be written to {self._folder} "
                f"({error.strerror}). {_REMEDY}",
            ) from error


def check_room(needed: int) -> None:
    """Warns at the start of a job, since a pool may take hours to grow to these bytes."""
    if needed <= FIRST_BYTES:
        return
    folder = disks.temporary_folder()
    if disks.is_memory(folder):
        problem = "which is memory"
    elif shutil.disk_usage(folder).free < needed:
        problem = "which has less room"
    else:
        return
    warnings.warn(
        f"The pool that shuffles windows will grow to about {needed / 1e9:.1f} GB in {folder}, "
        f"{problem}. {_REMEDY}",
        stacklevel=1,
    )


def _discard(stream: IO[bytes]) -> None:
    with contextlib.suppress(OSError):  # A full disk refuses what is left in the buffer.
        stream.close()
