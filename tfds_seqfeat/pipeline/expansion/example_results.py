"""What the steps before `Windows` made of each example, kept on disk for one call of a reader."""

import hashlib
import pathlib
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from tfds_seqfeat.data.block import Block
from tfds_seqfeat.data.column import Column
from tfds_seqfeat.data.spec import Schema
from tfds_seqfeat.steps.step import Stage
from tfds_seqfeat.storage.block_file import BlockFile, BlockWriter
from tfds_seqfeat.storage.scratch import ScratchFolder

# Yields all results in order: the numbers of some examples that stay, and their block.
Compute = Callable[[], Iterable[tuple[np.ndarray, Block]]]


class ExampleResults:
    """A temporary file of those results, in which each image is only a reference to its record.

    A copy in another process reads the same file if that is there, and otherwise writes it again.

    Attributes:
        stages: The stages that have run.
        examples: The numbers of the examples that stayed, in order.
        digest: Differs wherever the results do.
    """

    def __init__(self, stages: tuple[Stage, ...], compute: Compute) -> None:
        self.stages, self._compute = stages, compute
        self._file: BlockFile | None = None
        self.examples, self.digest = self._write()

    @property
    def schema(self) -> Schema:
        return self.stages[-1].schema

    def columns(self, examples: Sequence[int]) -> list[Column]:
        """Gives the columns of some examples that stayed, with their values deferred."""
        assert self._file is not None
        return self._file.columns(self.examples.searchsorted(examples))

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_file": None, "_folder": None}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        try:
            self._open(self._path)
        except FileNotFoundError:  # This is another machine, or the first process has ended.
            if not np.array_equal(self._write()[0], self.examples):
                raise ValueError(
                    "The steps before sf.Windows keep other examples in this process than in the "
                    "one that made the dataset. Call the reader again here."
                ) from None

    def _write(self) -> tuple[np.ndarray, str]:
        self._folder = ScratchFolder()
        self._path, numbers = self._folder.path / "results", [np.zeros(0, np.int64)]
        with self._path.open("w+b") as stream:
            writer = BlockWriter(stream, self.schema)
            for examples, block in self._compute():
                numbers.append(examples)
                writer.add(block)
            writer.finish()
            stream.seek(0)
            digest = hashlib.file_digest(stream, "sha256")
        self._open(self._path)
        kept = np.concatenate(numbers)
        digest.update(kept.tobytes())
        return kept, digest.hexdigest()

    def _open(self, path: pathlib.Path) -> None:
        with path.open("rb") as stream:
            self._file = BlockFile(stream, self.schema)
