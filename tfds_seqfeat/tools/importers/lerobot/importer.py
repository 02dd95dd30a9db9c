"""Imports a LeRobot dataset: an example for each episode, whose `steps` are its rows."""

import functools
import pathlib
from collections.abc import Collection, Iterator, Mapping

import numpy as np
import pyarrow as pa
import tensorflow_datasets as tfds

from tfds_seqfeat.features.sequence import Sequence
from tfds_seqfeat.features.tensor import Tensor
from tfds_seqfeat.tools.importers.imported import Entry, Imported, Request
from tfds_seqfeat.tools.importers.lerobot.cameras import Camera, ImageCamera, VideoCamera
from tfds_seqfeat.tools.importers.lerobot.columns import Numbers, Texts, column_kind
from tfds_seqfeat.tools.importers.lerobot.meta import INFO, Episode, Metadata
from tfds_seqfeat.tools.importers.lerobot.rows import ColumnReader, DataFiles, Rows
from tfds_seqfeat.tools.importers.lerobot.savings import jpeg_notes
from tfds_seqfeat.tools.importers.places import Places
from tfds_seqfeat.tools.writing.later import Later

# Where version 1 had it. That version is recognised only to be refused.
_OLD_INFO = "meta_data/info.json"
_ROWS_AT_ONCE = 1024
_MEASURED_ROWS = 5


def sign(root: pathlib.Path) -> pathlib.Path | None:
    for written in (INFO, _OLD_INFO):
        try:
            path = Places(root).find(written, [root])
            if path and (b'"codebase_version"' in path.read_bytes() or _has_episodes(root)):
                return path
        except OSError, ValueError:
            continue
    return None


def _has_episodes(root: pathlib.Path) -> bool:
    """Shows the format where `info.json` is empty or cut off."""
    return any(Places(root).find(x, [root]) for x in ("meta/episodes.jsonl", "meta/episodes"))


def read(request: Request) -> Imported:
    places = Places(request.root, request.allow_outside)
    if not places.find(INFO, [request.root]) and (old := sign(request.root)):
        raise ValueError(f"{old} is of LeRobot's version 1. Convert the dataset to 2.1 or 3.0.")
    if request.fps is not None:
        raise ValueError(
            "--fps (fps=) cannot apply to a LeRobot dataset, where each frame belongs to a row of "
            "actions. Leave it out, and thin the steps as you read: sf.Windows(stride=...)."
        )
    metadata = Metadata(places)
    data = DataFiles(metadata)
    cameras = _cameras(metadata, request)
    ranges = metadata.splits()
    readable, faults = _checked(metadata, data, cameras.values(), ranges.values())
    if not readable:
        listed = "".join(f"\n  {fault}" for fault in faults[:10])
        raise ValueError(f"{request.root} has no episode that can be read.{listed}")
    steps = _Steps(metadata, data, cameras, readable[0][1])
    splits = {
        name: [
            Entry(f"episode {episode.index}", functools.partial(steps.example, episode, rows))
            for episode, rows in readable
            if episode.index in indices
        ]
        for name, indices in ranges.items()
    }
    features = {
        "episode_index": Tensor(shape=(), dtype=np.int64, role="data"),
        "steps": Sequence(_nested(steps.connectors())),
    }
    samples = (
        (camera.connector(), steps.frames(camera, episode, row))
        for episode, row in _spread_rows(readable)
        for camera in cameras.values()
        if not camera.is_depth
    )
    scale = sum(episode.length for episode, _ in readable) / _MEASURED_ROWS
    return Imported(
        features,
        {name: entries for name, entries in splits.items() if entries},
        list(metadata.files),
        faults,
        [*_count_notes(metadata), *steps.notes(), *jpeg_notes(samples, scale, request.storing)],
        keeps_order=True,
    )


def _cameras(metadata: Metadata, request: Request) -> dict[str, Camera]:
    return {
        **{key: VideoCamera(key, metadata, request) for key in metadata.video_keys},
        **{key: ImageCamera(key, metadata, request) for key in metadata.image_keys},
    }


def _checked(
    metadata: Metadata, data: DataFiles, cameras: Collection[Camera], splits: Collection[range]
) -> tuple[list[tuple[Episode, Rows]], list[str]]:
    """Gives the episodes whose files are in order, and what is wrong with each of the others."""
    readable, faults, listed = [], [], set()
    for episode in metadata.episodes:
        try:
            if episode.index in listed:
                raise ValueError(f"{metadata.info_path.parent} lists it twice. Delete one entry.")
            listed.add(episode.index)
            if not any(episode.index in indices for indices in splits):
                raise ValueError(f"no split of {metadata.info_path} has it. Mend their ranges.")
            rows = data.rows_of(episode)
            for camera in cameras:
                camera.check(episode, rows)
            readable.append((episode, rows))
        except ValueError as error:
            faults.append(f"episode {episode.index}: {error}")
    faults += [
        f"episode {index}: {runs[0].path} has its rows, but {metadata.info_path.parent} does not "
        f"list it. Download that folder again."
        for index, runs in data.runs.items()
        if index not in listed
    ]
    return readable, faults


def _spread_rows(readable: list[tuple[Episode, Rows]]) -> Iterator[tuple[Episode, Rows]]:
    """Picks single rows, from early to late both in the dataset and in their episodes."""
    for share in (np.arange(_MEASURED_ROWS) + 0.5) / _MEASURED_ROWS:
        episode, rows = readable[int(share * len(readable))]
        row = rows.start + int(share * episode.length)
        yield episode, Rows(rows.path, row, row + 1)


def _count_notes(metadata: Metadata) -> list[str]:
    """The count is often stale, but it may be all that shows a partial download."""
    if metadata.stated_count <= len(metadata.episodes):
        return []
    return [
        f"{metadata.info_path} counts {metadata.stated_count:,} episodes, but only "
        f"{len(metadata.episodes):,} are listed beside it"
    ]


class _Steps:
    """Makes the columns of any episode. `first` has the row that gives each its shape."""

    def __init__(
        self, metadata: Metadata, data: DataFiles, cameras: Mapping[str, Camera], first: Rows
    ) -> None:
        self._metadata, self._cameras = metadata, cameras
        self._stored = data.columns[first.path]
        names = [name for name in self._stored if name not in {*cameras, "episode_index", "task"}]
        if missing := {"timestamp", "task_index"} - set(names):
            raise ValueError(f"{first.path} lacks {sorted(missing)}. Download it again.")
        self._reader = ColumnReader(names, _ROWS_AT_ONCE)
        row = next(self._reader.batches(first._replace(stop=first.start + 1)))
        self._kinds: dict[str, Numbers | Texts] = {
            name: column_kind(row[name], data.types[name]) for name in names
        }

    def connectors(self) -> dict[str, object]:
        return {
            **{key: camera.connector() for key, camera in self._cameras.items()},
            **{name: kind.connector() for name, kind in self._kinds.items()},
            "task": tfds.features.Text(),
        }

    def example(self, episode: Episode, rows: Rows) -> dict[str, object]:
        table = pa.Table.from_batches(self._reader.batches(rows))
        columns = {name: self._column(table, name, rows) for name in self._kinds}
        timestamps, task_indices = (np.ravel(columns[x]) for x in ("timestamp", "task_index"))
        if not np.isfinite(timestamps).all():
            raise ValueError(f"{rows.path}: a timestamp is missing. Record the episode again.")
        try:
            columns["task"] = [self._metadata.tasks[index] for index in task_indices.tolist()]
        except KeyError as error:
            raise ValueError(
                f"{rows.path} has the task_index {error}, which is not among the tasks in "
                f"{self._metadata.info_path.parent}. Add it there."
            ) from None
        frames = {key: x.frames(episode, rows, timestamps) for key, x in self._cameras.items()}
        return {"episode_index": episode.index, "steps": _nested(columns | frames)}

    def frames(self, camera: Camera, episode: Episode, rows: Rows) -> Iterator[Later]:
        """Yields a camera's frames for some of an episode's rows."""
        table = pa.Table.from_batches(self._reader.batches(rows))
        yield from camera.frames(episode, rows, np.ravel(self._column(table, "timestamp", rows)))

    def notes(self) -> list[str]:
        declared = self._metadata.features
        subjects = {
            "Left out {}, which no Parquet file or video holds": [
                key for key in declared if key not in {*self._cameras, *self._stored, "task"}
            ],
            "Stored {} as JSON text": [
                name for name, kind in self._kinds.items() if kind == Texts(as_json=True)
            ],
            "Replaced the column {} by the text of task_index, as LeRobot does": [
                name for name in self._stored if name == "task"
            ],
        }
        return [note.format(", ".join(keys)) for note, keys in subjects.items() if keys]

    def _column(self, table: pa.Table, name: str, rows: Rows) -> np.ndarray | list[str]:
        try:
            return self._kinds[name].values(table[name].combine_chunks())
        except ValueError as error:
            raise ValueError(f"{rows.path}: {name} {error}") from None


def _nested(by_key: Mapping[str, object]) -> dict[str, object]:
    """Nests keys at their dots. Beside the field `action`, `action.gripper` keeps its own name."""
    groups: dict[str, dict[str, object]] = {}
    nested = {}
    for key, value in by_key.items():
        head, _, rest = key.partition(".")
        if head and rest and head not in by_key:
            groups.setdefault(head, {})[rest] = value
        else:
            nested[key] = value
    return nested | {head: _nested(group) for head, group in groups.items()}
