"""One split of one prepared dataset."""

from __future__ import annotations

import concurrent.futures
import dataclasses
import functools
import os
from typing import Any

import tensorflow_datasets as tfds
from etils import epath

from tfds_seqfeat import tfds_private
from tfds_seqfeat.tfds_private import FileInstruction

# A shuffle that cannot jump between all files mixes the examples of this many at a time.
FILES_AT_ONCE = 16
_INFO_FILE = "dataset_info.json"
_BLOCK_BYTES, _BLOCK_EXAMPLES = 1 << 20, 256


@dataclasses.dataclass(frozen=True)
class Source:
    """Examples are numbered from 0, in the order of `files`."""

    name: str
    features: Any
    supervised_keys: Any
    files: tuple[FileInstruction, ...]
    file_format: str
    record_bytes: int
    id_prefixes: dict[str, str]

    @functools.cached_property
    def size(self) -> int:
        return sum(file.take for file in self.files)

    @property
    def block(self) -> int:
        """How many records to read and parse at once."""
        return min(_BLOCK_BYTES // self.record_bytes + 1, _BLOCK_EXAMPLES)

    def shard_range(self, index: int, count: int) -> range:
        return range(self.size * index // count, self.size * (index + 1) // count)

    def shard(self, index: int, count: int) -> Source:
        """One of `count` parts that differ by at most one example, however few the files."""
        wanted, start, files = self.shard_range(index, count), 0, []
        for file in self.files:
            first, stop = max(wanted.start - start, 0), min(wanted.stop - start, file.take)
            if first < stop:
                files.append(file.replace(skip=file.skip + first, take=stop - first))
            start += file.take
        return dataclasses.replace(self, files=tuple(files))

    def fingerprint(self) -> list[Any]:
        """Changes whenever the examples may have."""
        with concurrent.futures.ThreadPoolExecutor(32) as pool:
            states = pool.map(file_state, (os.fspath(file.filename) for file in self.files))
            return [(*state, f.skip, f.take) for state, f in zip(states, self.files, strict=True)]


def open_source(source: Any, split: Any, data_dir: Any, read_config: Any) -> Source:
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
    if file_format != stored:
        files = [file.replace(filename=tfds_private.in_format(file, file_format)) for file in files]
    if reorder := getattr(read_config, "experimental_interleave_sort_fn", None):
        files = reorder(files)
    total_bytes = sum(part.num_bytes for part in info.splits.values())
    return Source(
        builder.name,
        info.features,
        info.supervised_keys,
        tuple(file for file in files if file.take),
        file_format.value,
        record_bytes=int(total_bytes) // max(info.splits.total_num_examples, 1) or _BLOCK_BYTES,
        id_prefixes=tfds_private.tfds_id_prefixes(files),
    )


def open_builder(source: Any, data_dir: Any) -> tfds.core.DatasetBuilder:
    """From a builder, a prepared directory, the directory of its versions, or a name."""
    if isinstance(source, str | os.PathLike):
        path = epath.Path(source).expanduser()
        if data_dir is None and (path / _INFO_FILE).exists():
            return tfds.builder_from_directory(path)
        versions = tfds_private.list_all_versions(path) if data_dir is None else []
        if versions and (path / str(versions[-1]) / _INFO_FILE).exists():
            return tfds.builder_from_directory(path / str(versions[-1]))
        try:
            source = tfds_private.find_builder(os.fspath(source), data_dir)
        except (tfds.core.DatasetNotFoundError, ValueError) as error:
            place = "the default data_dir" if data_dir is None else repr(os.fspath(data_dir))
            raise FileNotFoundError(
                f"{os.fspath(source)!r} is neither a directory with a {_INFO_FILE} nor the name of "
                f"a dataset prepared in {place}. Check the name and data_dir, or build it first "
                f"with download_and_prepare() or `tfds-seqfeat build`."
            ) from error
    if not isinstance(source, tfds.core.DatasetBuilder):
        raise TypeError(
            f"source must be a dataset name, a builder, a prepared directory or "
            f"{{source: weight}}, but is a {type(source).__name__}."
        )
    if not source.data_path.exists():
        raise FileNotFoundError(
            f"{source.name} is not prepared in {source.data_dir}. Call its download_and_prepare()."
        )
    return source


def file_state(name: str) -> tuple[Any, ...]:
    """Changes whenever the file may have."""
    if "://" in name:
        remote = epath.Path(name).stat()
        return name, remote.length, remote.mtime
    local = os.stat(name)  # epath rounds the time to seconds, and a rebuild can be quicker.
    return os.path.realpath(name), local.st_size, local.st_mtime_ns, local.st_ctime_ns
