"""One split of one prepared dataset."""

import concurrent.futures
import dataclasses
import functools
import itertools
import json
import os
from collections.abc import Collection, Sequence

import numpy as np
import tensorflow_datasets as tfds
from etils import epath
from google.protobuf import json_format

from tfds_seqfeat.arrays.backend import Tree
from tfds_seqfeat.features import tfds_private
from tfds_seqfeat.features.tfds_private import Feature, FileInstruction
from tfds_seqfeat.storage import stores
from tfds_seqfeat.storage.remote_builder import INFO_FILE, in_store, open_remote, remote_folder
from tfds_seqfeat.storage.stores import RemoteState

# A dataset's name, its prepared directory, or its builder.
type Dataset = epath.PathLike | tfds.core.DatasetBuilder

# A shuffle that cannot jump between all files mixes the examples of this many at a time.
FILES_AT_ONCE = 16
# The shuffle buffers of one reader hold about this many bytes together.
SHUFFLE_BYTES = 512 << 20
_BLOCK_BYTES, _BLOCK_EXAMPLES = 1 << 20, 256


@dataclasses.dataclass(frozen=True)
class StoredSplit:
    """Its examples are numbered from 0, in the order of `files`.

    Attributes:
        name: The dataset's name.
        features: Its top-level connector.
        supervised_keys: The keys that `as_supervised` gives.
        files: The files, each with the rows that belong to the split.
        file_format: The name of their format.
        record_bytes: The mean size of a record.
        id_prefixes: By file name, how the `tfds_id` of its examples starts.
        ordered: Whether its builder disabled shuffling.
        identity: What the dataset says of itself. It stays the same when the dataset is moved.
        shifts: For each file, what to add to an example's number for its number in the dataset.
    """

    name: str
    features: Feature
    supervised_keys: Tree
    files: tuple[FileInstruction, ...]
    file_format: str
    record_bytes: int
    id_prefixes: dict[str, str]
    ordered: bool
    identity: str
    shifts: tuple[int, ...]

    @functools.cached_property
    def starts(self) -> np.ndarray:
        """The number of each file's first example, and last the number of all examples."""
        return np.cumsum([0, *(file.take for file in self.files)])

    @property
    def size(self) -> int:
        return int(self.starts[-1])

    @property
    def block(self) -> int:
        """How many records to read and parse at once."""
        return self.records_in(_BLOCK_BYTES)

    def records_in(self, size: int) -> int:
        """Says how many records take about this many bytes, from one to a few hundred."""
        return min(size // self.record_bytes + 1, _BLOCK_EXAMPLES)

    def numbers_in_dataset(self, examples: np.ndarray) -> np.ndarray:
        """Gives numbers that do not depend on the slice that was asked for. Draws go by those."""
        files = self.starts.searchsorted(examples, "right") - 1
        return examples + np.array(self.shifts, np.int64)[files]

    def file_ranges(self, wanted: range) -> list[range]:
        """Divides a run of examples by the files that they lie in."""
        cuts = self.starts.clip(wanted.start, wanted.stop).tolist()
        return [range(start, stop) for start, stop in itertools.pairwise(cuts) if start < stop]

    @functools.cached_property
    def remote_files(self) -> list[str]:
        """The names of those files that lie in an object store."""
        return [os.fspath(x.filename) for x in self.files if stores.is_remote(x.filename)]

    @functools.cached_property
    def remote_states(self) -> dict[str, RemoteState]:
        """The versions of the remote files that are read. The store is asked for them once."""
        return {state.name: state for state in stores.remote_states(self.remote_files)}

    def fingerprint(self) -> list[tuple[object, ...]]:
        """Changes whenever the examples may have."""
        remote, names = self.remote_states, [os.fspath(file.filename) for file in self.files]
        with concurrent.futures.ThreadPoolExecutor(32) as pool:
            states = pool.map(lambda name: remote.get(name) or file_state(name), names)
            return [(*state, f.skip, f.take) for state, f in zip(states, self.files, strict=True)]


def open_split(
    source: Dataset,
    split: object,
    data_dir: epath.PathLike | None,
    read_config: tfds.ReadConfig | None,
) -> StoredSplit:
    builder = open_builder(source, data_dir)
    info = builder.info
    if split is None or isinstance(split, list | tuple | dict):
        raise ValueError(
            f"split must name one split, such as 'train', 'train[:80%]' or 'train+test', but is "
            f"{split!r}. {builder.name} has {sorted(map(str, info.splits))}."
        )
    try:
        files = info.splits[split].file_instructions
    except (KeyError, ValueError) as error:
        raise ValueError(
            f"{builder.name} has no split {split!r}; it has {sorted(map(str, info.splits))}. "
            f"({error})"
        ) from None
    stored = info.file_format or tfds.core.FileFormat.TFRECORD
    file_format = getattr(read_config, "file_format", None) or stored
    if file_format not in {stored, *info.alternative_file_formats}:
        raise ValueError(f"{builder.name} is stored as {stored.value}, not {file_format.value}.")
    every = [
        x for part in info.splits.values() if part.num_examples for x in part.file_instructions
    ]
    if file_format != stored:
        files, every = (
            [file.replace(filename=tfds_private.in_format(file, file_format)) for file in some]
            for some in (files, every)
        )
    files, every = (in_store(builder, some) for some in (files, every))
    if reorder := getattr(read_config, "experimental_interleave_sort_fn", None):
        files = reorder(files)
    folder = remote_folder(builder)
    if folder and file_format.value == "array_record" and not folder.startswith("gs://"):
        raise ValueError(
            f"{builder.name} is stored as array_record, whose library cannot read from {folder}. "
            f"Copy the dataset to a local disk, or build it as tfrecord or parquet."
        )
    total_bytes = sum(part.num_bytes for part in info.splits.values())
    read = tuple(file for file in files if file.take)
    opened = StoredSplit(
        builder.name,
        info.features,
        info.supervised_keys,
        read,
        file_format.value,
        record_bytes=int(total_bytes) // max(info.splits.total_num_examples, 1) or _BLOCK_BYTES,
        id_prefixes=tfds_private.tfds_id_prefixes(files),
        ordered=info.disable_shuffling,
        identity=repr(
            (
                info.full_name,
                total_bytes,
                [(os.path.basename(f.filename), f.skip, f.take) for f in files],
            )
        ),
        shifts=_shifts(read, every),
    )
    _ = opened.remote_states  # This fixes the versions, so that all workers read the same ones.
    return opened


def _shifts(files: Sequence[FileInstruction], every: Sequence[FileInstruction]) -> tuple[int, ...]:
    """`every` has the files of all splits, through which the dataset's examples are numbered.

    Rows that a split such as "train+train" reads again get new numbers, and so new draws.
    """
    *numbers, total = itertools.accumulate((file.take for file in every), initial=0)
    firsts = {file.filename: number for file, number in zip(every, numbers, strict=True)}
    taken: dict[int, list[range]] = {}
    shifts, start = [], 0
    for file in files:
        first, rows = firsts[file.filename], range(file.skip, file.skip + file.take)
        while any(x.start < rows.stop and rows.start < x.stop for x in taken.get(first, ())):
            first += total
        taken.setdefault(first, []).append(rows)
        shifts.append(first + file.skip - start)
        start += file.take
    return tuple(shifts)


def open_builder(source: Dataset, data_dir: epath.PathLike | None) -> tfds.core.DatasetBuilder:
    """From a builder, a prepared directory, the directory of its versions, or a name.

    For a dataset in a store, the builder knows only a copy of the description. `open_split` names
    the remote files.
    """
    if isinstance(source, str | os.PathLike):
        given = os.fspath(source)
        data_dir = None if _is_location(source) else data_dir
        root = _remote_root(given, data_dir)
        try:
            if root is None:
                source = _find(given, data_dir)
            elif root == given:
                source = open_remote(root, None, lambda copy: _find(copy, None))
            else:
                source = open_remote(root, given, lambda copy: _find(given, copy))
        except tfds.core.DatasetNotFoundError as error:
            place = "the default data_dir" if data_dir is None else repr(os.fspath(data_dir))
            raise FileNotFoundError(
                f"{given!r} is neither a directory with a {INFO_FILE} nor the name of a dataset "
                f"prepared in {place}. Check the name and data_dir, or build it first with "
                f"download_and_prepare() or `tfds-seqfeat build`."
            ) from error
        except (json.JSONDecodeError, json_format.ParseError) as error:
            raise ValueError(
                f"The {INFO_FILE} or features.json of {given!r} is damaged ({error}). Copy or "
                f"build the dataset again."
            ) from error
    if not isinstance(source, tfds.core.DatasetBuilder):
        raise TypeError(
            f"source must be a dataset name, a builder, a prepared directory or "
            f"{{source: weight}}, but is a {type(source).__name__}."
        )
    is_remote = stores.is_remote(source.data_dir)
    if not (stores.entries(source.data_dir) if is_remote else source.data_path.exists()):
        raise FileNotFoundError(
            f"{source.name} is not prepared in {source.data_dir}. Call its download_and_prepare()."
        )
    return source


def check_tensorflow_reads(
    source: Dataset, data_dir: epath.PathLike | None, schemes: Collection[str]
) -> None:
    """Refuses, without a request, a dataset in a store that is not among TensorFlow's `schemes`."""
    place = None
    if isinstance(source, tfds.core.DatasetBuilder):
        place = remote_folder(source)
    elif isinstance(source, str | os.PathLike):
        place = _remote_root(os.fspath(source), None if _is_location(source) else data_dir)
    if place and (scheme := place.partition("://")[0]) not in schemes:
        raise ValueError(
            f"sf.load cannot read from {place}, since TensorFlow knows no {scheme}://. Use "
            f"sf.load_numpy, which takes the same arguments, or copy the dataset to a local disk."
        )


def _is_location(source: epath.PathLike) -> bool:
    """Says whether `source` cannot be a name such as "coco/2017", so that `data_dir` is no help."""
    given = os.fspath(source)
    return stores.is_remote(given) or os.path.isabs(given) or given.startswith((".", "~"))


def _remote_root(source: str, data_dir: epath.PathLike | None) -> str | None:
    """Gives the remote folder in which the dataset is to be looked for, if there is one."""
    if data_dir is None and (stores.is_remote(source) or os.path.isdir(os.path.expanduser(source))):
        root = source
    else:
        root = data_dir or tfds.core.constants.DATA_DIR
    is_remote = isinstance(root, str | os.PathLike) and stores.is_remote(root)
    return os.fspath(root) if is_remote else None


def _find(source: str, data_dir: epath.PathLike | None) -> tfds.core.DatasetBuilder:
    """Opens a local directory or name.

    What can be read as both is the name if `data_dir` is given, and otherwise the directory.
    """
    if data_dir is None and (folder := _prepared_folder(source)):
        return tfds.builder_from_directory(folder)
    try:
        return tfds_private.find_builder(source, data_dir)
    except json.JSONDecodeError:
        raise
    except ValueError as error:
        if data_dir is not None and (folder := _prepared_folder(source)):
            return tfds.builder_from_directory(folder)
        raise tfds.core.DatasetNotFoundError(str(error)) from error


def _prepared_folder(source: str) -> epath.Path | None:
    """Gives this directory, or its latest version, if a dataset is prepared there."""
    path = epath.Path(source).expanduser()
    if (path / INFO_FILE).exists():
        return path
    versions = tfds_private.list_all_versions(path)
    is_prepared = versions and (path / str(versions[-1]) / INFO_FILE).exists()
    return path / str(versions[-1]) if is_prepared else None


def file_state(name: str) -> tuple[object, ...]:
    """Changes whenever a local file may have."""
    local = os.stat(name)  # epath rounds the time to seconds, and a rebuild can be quicker.
    return os.path.realpath(name), local.st_size, local.st_mtime_ns, local.st_ctime_ns
