"""Reads the `meta` folder of a LeRobot dataset: its features, episodes, tasks and splits."""

import contextlib
import dataclasses
import json
import pathlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from tfds_seqfeat.codecs.files import naming_errors
from tfds_seqfeat.tools.folders.split_names import split_names
from tfds_seqfeat.tools.importers.places import Places

INFO = "meta/info.json"
# 2.0 differs from 2.1 only in its statistics, which are not read.
_VERSIONS = ("2.0", "2.1", "3.0")
_LFS_POINTER = b"version https://git-lfs"

type Json = Mapping[str, Any]


class Clip(NamedTuple):
    """An episode's part of a video: the file's path in the dataset, and where in it time is 0."""

    file: str
    start: float


@dataclasses.dataclass(frozen=True)
class Episode:
    """What the metadata says of an episode. `clips` has one for each video camera."""

    index: int
    length: int
    data_file: str
    clips: Mapping[str, Clip]


class Metadata:
    """The metadata of a dataset, and the way to its other files.

    Attributes:
        info_path: Where `info.json` is.
        features: What that file says of each key.
        stated_count: How many episodes that file says there are.
        video_keys: The cameras that are stored as video.
        image_keys: Those that are stored as images.
        episodes: In the order of their indices.
        tasks: The text of each `task_index`.
        files: Every file that has been asked for.
    """

    def __init__(self, places: Places) -> None:
        self.places = places
        self.files: dict[pathlib.Path, None] = {}
        self.info_path = self.file(INFO)
        with _reading(self.info_path):
            self._info: Json = json.loads(self.info_path.read_bytes())
            is_3 = _checked_version(self._info) == "3.0"
            self.features: Mapping[str, Json] = self._info["features"]
            self.stated_count = _value(self._info, "total_episodes", lambda n: int(n or 0), 0)
            self.fps = _value(self._info, "fps", float)
            dtypes = {
                key: _value(each, "dtype", str.strip).casefold()
                for key, each in self.features.items()
            }
        self.video_keys = [key for key in dtypes if dtypes[key] == "video"]
        self.image_keys = [key for key in dtypes if dtypes[key] == "image"]
        listed = self._episodes_3() if is_3 else self._episodes_2()
        self.episodes = sorted(listed, key=lambda episode: episode.index)
        self.tasks = self._tasks_3() if is_3 else self._tasks_2()

    def file(self, written: str) -> pathlib.Path:
        """Finds a file of the dataset, and refuses it if it was never downloaded."""
        path = self.places.find(written, [self.places.root])
        if path is None:
            raise ValueError(f"{self.places.root / written} is missing. Download it again.")
        if path not in self.files:
            with naming_errors(path), path.open("rb") as stream:
                if stream.read(len(_LFS_POINTER)) == _LFS_POINTER:
                    raise ValueError("this is a Git LFS pointer, not the file. Run `git lfs pull`.")
            self.files[path] = None
        return path

    def parquet_files(self, folder: str) -> list[str]:
        """Lists the Parquet files in the chunks of a folder, by their paths in the dataset."""
        found = self.places.find(folder, [self.places.root])
        return [
            str(path.relative_to(self.places.root))
            for chunk in (self.places.entries(found) if found else [])
            for path in self.places.entries(chunk)
            if path.suffix.casefold() == ".parquet"
        ]

    def splits(self) -> dict[str, range]:
        """Gives the indices of each split. A lone split has all, since its range may be stale."""
        with _reading(self.info_path):
            stated = self._info.get("splits") or {"train": ""}
            names = split_names(stated)
            end = self.episodes[-1].index + 1 if self.episodes else 0
            if len(stated) == 1:
                return dict.fromkeys(names.values(), range(end))
            return {names[name]: _range(name, text, end) for name, text in stated.items()}

    def _episodes_2(self) -> Iterator[Episode]:
        for where, row in self._lines("meta/episodes.jsonl"):
            with _reading(where):
                index, length = _value(row, "episode_index", int), _value(row, "length", int)
            with _reading(self.info_path):
                chunk = index // _value(self._info, "chunks_size", int, 1000)
                place = {"episode_chunk": chunk, "episode_index": index}
                clips = {
                    key: Clip(self._info["video_path"].format(video_key=key, **place), 0.0)
                    for key in self.video_keys
                }
                data_file = self._info["data_path"].format(**place)
            yield Episode(index, length, data_file, clips)

    def _episodes_3(self) -> Iterator[Episode]:
        if not (written := self.parquet_files("meta/episodes")):
            raise ValueError(
                f"{self.places.root / 'meta/episodes'} has no Parquet file. Download it again. If "
                f"you recorded this dataset, end the recording with `finalize()`."
            )
        for path in map(self.file, written):
            with _reading(path), pq.ParquetFile(path) as file:
                needed = [name for name in file.schema_arrow.names if not name.startswith("stats/")]
                episodes = [self._episode_3(row) for row in file.read(needed).to_pylist()]
            yield from episodes

    def _episode_3(self, row: Json) -> Episode:
        def place(prefix: str) -> dict[str, int]:
            names = ("chunk_index", "file_index")
            return {name: _value(row, f"{prefix}/{name}", int) for name in names}

        clips = {
            key: Clip(
                self._info["video_path"].format(video_key=key, **place(f"videos/{key}")),
                _value(row, f"videos/{key}/from_timestamp", float),
            )
            for key in self.video_keys
        }
        data_file = self._info["data_path"].format(**place("data"))
        index, length = _value(row, "episode_index", int), _value(row, "length", int)
        return Episode(index, length, data_file, clips)

    def _tasks_2(self) -> dict[int, str]:
        tasks = {}
        for where, row in self._lines("meta/tasks.jsonl"):
            with _reading(where):
                tasks[_value(row, "task_index", int)] = str(row["task"] or "")
        return tasks

    def _tasks_3(self) -> dict[int, str]:
        path = self.file("meta/tasks.parquet")
        with _reading(path), pq.ParquetFile(path) as file:
            table = file.read()
            # The text is the index of a pandas frame, which older versions left without a name.
            texts = table["task" if "task" in table.column_names else "__index_level_0__"]
            indices = table["task_index"].to_pylist()
            return dict(
                zip(indices, texts.cast(pa.string()).fill_null("").to_pylist(), strict=True)
            )

    def _lines(self, written: str) -> Iterator[tuple[str, Json]]:
        """Yields each row of a JSON Lines file, after the words that name its line."""
        path = self.file(written)
        with naming_errors(path):
            lines = path.read_text("utf-8-sig").split("\n")
        for number, line in enumerate(lines, 1):
            if line.strip():
                where = f"{path}, line {number}"
                with _reading(where):
                    row = json.loads(line)
                yield where, row


@contextlib.contextmanager
def _reading(where: pathlib.Path | str) -> Iterator[None]:
    """Says what is wrong with metadata, and in which file or line."""
    with naming_errors(where):
        try:
            yield
        except json.JSONDecodeError as error:
            line = f" in line {error.lineno}" if isinstance(where, pathlib.Path) else ""
            raise ValueError(f"this is no JSON ({error.msg}{line}). Mend it.") from None
        except KeyError as error:
            raise ValueError(f"{error} is missing. Add it, or download the file again.") from None
        except (TypeError, AttributeError, OverflowError) as error:
            raise ValueError(f"a value is of the wrong kind ({error}). Mend it.") from None


def _value[T](fields: Json, key: str, convert: Callable[[Any], T], default: T | None = None) -> T:
    """Without a `default`, the key must be there."""
    written = fields[key] if default is None else fields.get(key, default)
    try:
        return convert(written)
    except TypeError, ValueError, OverflowError:
        raise ValueError(f"{key!r} is of the wrong kind: {written!r:.60}. Mend it.") from None


def _checked_version(info: Json) -> str:
    version = str(info.get("codebase_version")).removeprefix("v")
    if version not in _VERSIONS:
        raise ValueError(
            f"its codebase_version is {info.get('codebase_version')!r}, but only "
            f"{', '.join(_VERSIONS)} are read. Convert the dataset with LeRobot's own scripts."
        )
    if (storage := info.get("storage_format")) not in (None, "lerobot"):
        raise ValueError(
            f"its storage_format is {storage!r}, but only Parquet and video files are read. Give "
            f"the dataset that it was converted from."
        )
    return version


def _range(split: str, text: object, end: int) -> range:
    first, colon, last = str(text).replace(" ", "").partition(":")
    if not (colon and (first + last).isdecimal()):
        raise ValueError(f"the split {split!r} is {text!r}. Give its episodes as in '0:50'.")
    return range(int(first or 0), int(last or end))
