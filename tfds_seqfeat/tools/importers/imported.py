"""What an importer is asked for, and what it gives.

An importer is a module with two functions. `sign(root)` gives the path of a file which shows that
the folder has its format, or None; it looks at few files, and never raises. `read(request)` gives
an `Imported`.
"""

import dataclasses
import pathlib
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import tqdm

from tfds_seqfeat.codecs.encode import Storing


@dataclasses.dataclass(frozen=True)
class Request:
    """The options of `SequenceFolder` that an importer needs.

    The writer applies `storing` and `fps`, and moves the annotations of resized images.
    """

    root: pathlib.Path
    storing: Storing
    apply_exif: bool | None = None
    fps: float | None = None
    channels: int | None = None
    table: pathlib.Path | None = None
    file_column: str | None = None
    corners: str | None = None
    allow_outside: bool = False
    progress: bool = True

    def with_progress[T](self, files: Iterable[T], title: str) -> Iterable[T]:
        hidden = None if self.progress else True
        return tqdm.tqdm(files, title, unit=" files", disable=hidden, leave=False)


class Entry(NamedTuple):
    """One example.

    Attributes:
        key: What tells it from the others of its split, and names it in messages.
        make: Gives the example as `sf.write` takes it, where any image may be a `Later`. It may be
            called again, and raises `ValueError` for a bad example.
    """

    key: str
    make: Callable[[], Mapping[str, object]]


@dataclasses.dataclass(frozen=True)
class Imported:
    """A dataset, ready to be written.

    Attributes:
        features: Its connectors, by name.
        splits: The examples of each split.
        files: Every file that it is made of. If one changes, the build is a new version.
        faults: Why each example that is left out is, with the file and the line. Without
            `skip_bad`, they stop the build.
        notes: What the owner of the data may not expect.
        keeps_order: Whether examples are written in this order, and not shuffled as TFDS does.
    """

    features: Mapping[str, object]
    splits: Mapping[str, list[Entry]]
    files: list[pathlib.Path]
    faults: list[str] = dataclasses.field(default_factory=list)
    notes: list[str] = dataclasses.field(default_factory=list)
    keeps_order: bool = False
