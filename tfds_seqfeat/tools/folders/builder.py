"""The `SequenceFolder` builder."""

import functools
import hashlib
import itertools
import json
import os
import pathlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import tensorflow_datasets as tfds
import tqdm

from tfds_seqfeat.data.checks import frame_rate, whole_number
from tfds_seqfeat.features import tfds_private
from tfds_seqfeat.tools.folders import on_beam, records, report
from tfds_seqfeat.tools.folders.layout import Layout
from tfds_seqfeat.tools.folders.reading import read_folder
from tfds_seqfeat.tools.folders.serializer import Serializer
from tfds_seqfeat.tools.writing import disk, options
from tfds_seqfeat.tools.writing.parallel import in_parallel, worker_count
from tfds_seqfeat.tools.writing.shards import write_split


class SequenceFolder(tfds_private.BuilderBase, skip_registration=True):  # type: ignore[call-arg]
    """A TFDS builder for images and videos in folders.

    Each entry of the folder is an example. Each further level of folders is a sequence, and so is
    a video. Top-level folders such as `train` and `test` are splits. If the folder has changed
    since the last build, this is the dataset's next version, and the earlier ones stay.

    >>> builder = sf.SequenceFolder(folder, name="walks", data_dir=data_dir)
    >>> builder.download_and_prepare()  # doctest: +ELLIPSIS
    Downloading and preparing dataset ...
    >>> builder.info.features["images"]
    Sequence(Image(shape=(None, None, 3), dtype=uint8))

    Args:
        root: The folder.
        name: The dataset's name. By default it is the folder's.
        data_dir: Where the dataset goes.
        labels: Whether the first level of folders gives each example's `label`.
        fields: A path pattern for each field, such as `{"mask": "Masks/{name}_mask.png"}`. A
            pattern has `{name}`, and may have `{index}` for each sequence level, `{split}`,
            `{label}` and `*`. Or the first level of folders are the fields: True for all, or their
            names. By default a folder that looks paired is refused, and False builds it as
            it lies.
        masks: The fields that hold labels or depths, which nothing blends. True stands for a
            folder that holds nothing else.
        encoding: `"zstd"`, `"png"` or `"jpeg"`. By default JPEG files stay as they are, and all
            else is stored as zstd, which loses nothing. Masks always are.
        quality: The JPEG quality, from 1 to 100. The default is 95. It implies `"jpeg"`.
        fps: Stores this many frames a second of each video. By default all are stored.
        min_side: Stores each image with this shorter side, as `sf.Resize` would.
        max_side: Shrinks each image whose longer side would pass this.
        channels: The channels of every image that is no mask. By default these are the fewest that
            lose nothing.
        apply_exif: Whether to set files upright, as viewers show them.
        skip_bad: Leaves out the files that cannot be read or lack their partner, and lists them in
            `bad_files`. Otherwise the build fails, naming them all.
        file_format: `"tfrecord"` (default), `"array_record"` or `"parquet"`.
        workers: How many cores to use. The default is all, and the records are the same.
        progress: Whether to show progress bars on a terminal.

    Attributes:
        notes: What the owner of the folder may not expect, such as gaps and skipped files.
        other_files: The paths that were skipped because they are no images.
    """

    def __init__(
        self,
        root: options.Path,
        *,
        name: str | None = None,
        data_dir: options.Path | None = None,
        labels: bool = False,
        fields: Mapping[str, str] | Sequence[str] | bool | None = None,
        masks: Sequence[str] | bool = (),
        encoding: str | None = None,
        quality: int | None = None,
        fps: float | None = None,
        min_side: int | None = None,
        max_side: int | None = None,
        channels: int | None = None,
        apply_exif: bool = True,
        skip_bad: bool = False,
        file_format: str | None = None,
        workers: int | None = None,
        progress: bool = True,
    ) -> None:
        self._arguments = {
            key: value for key, value in locals().items() if key not in ("self", "__class__")
        }
        storing = options.storing_for(encoding, quality, min_side, max_side, apply_exif)
        channels = None if channels is None else whole_number("channels", channels)
        self._fps = None if fps is None else frame_rate("fps", fps)
        self._skip_bad, self._workers, self._progress = skip_bad, worker_count(workers), progress
        stored_as = options.file_format(file_format)
        data_dir = options.output_folder(data_dir)
        self.root = options.local_folder(root, "The folder", "Copy or mount it first.")
        self.name = (
            options.identifier(self.root.name) if name is None else options.checked_name(name)
        )
        _check_places(self.root, data_dir, self.name)
        self.layout, self.notes, self.other_files = read_folder(
            self.root, data_dir, fields, masks, labels, storing, channels, progress
        )
        self._check_layout()
        self._origin = hashlib.sha256(os.fsencode(self.root)).hexdigest()
        self._fingerprint = _fingerprint(self.layout, self._fps, skip_bad, stored_as.value)
        self.VERSION = self._version_for(data_dir / self.name, named=name is not None)
        super().__init__(data_dir=data_dir, file_format=stored_as)

    @property
    def bad_files(self) -> list[str]:
        """After a build with `skip_bad`, each file that was left out, with the cause."""
        return self.info.metadata["bad_files"]

    @property
    def expected_bytes(self) -> int:
        """The size of the dataset, as estimated by encoding a few files."""
        return sum(self._expected_bytes.values())

    def first_examples(self) -> list[str]:
        """Gives lines that show which files make up the first few examples."""
        return list(report.first_examples(self.layout, str(self.root)))

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(type(self), **self._arguments), ()

    def generate(
        self, config: tfds.download.DownloadConfig, write_splits: Callable[[], None]
    ) -> None:
        """Goes through all files even after a bad one, so that one build finds them all."""
        draft = pathlib.Path(self.data_dir)
        with disk.writing(draft, self.expected_bytes, records.SIZE_FLAGS):
            if config.beam_runner or config.beam_options:
                bad, is_whole = on_beam.run(draft, write_splits)
            else:
                bad = []
                splits = [self._write(draft, name, config, bad) for name in self.layout.splits]
                self.info.set_splits(tfds.core.SplitDict(splits))
                is_whole = all(split.num_examples for split in splits)
        if bad and not (self._skip_bad and is_whole):
            remedy = "Fix them, or skip them with --skip-bad (skip_bad=True)."
            raise _bad_files(sorted(bad), "A split needs a good one." if self._skip_bad else remedy)
        self.info.metadata["bad_files"] = sorted(bad + self.layout.unpaired)

    @functools.cached_property
    def _expected_bytes(self) -> dict[str, int]:
        return records.expected_bytes(self.layout, self._fps, self._workers)

    def _check_layout(self) -> None:
        layout = self.layout
        if layout.unpaired and not (self._skip_bad and layout.splits):
            remedy = (
                "Add their partners, or skip them with --skip-bad (skip_bad=True)."
                if layout.splits
                else "Say what the names share with --fields NAME=PATTERN."
            )
            raise _bad_files(layout.unpaired, remedy)
        files = (file for field in layout.fields for file, _ in layout.slots(field) if file)
        if self._fps and not any(file.header.format == "video" for file in files):
            raise ValueError(f"--fps acts on videos, but {self.root} holds none. Leave it out.")

    def _write(
        self, draft: pathlib.Path, split: str, config: tfds.download.DownloadConfig, bad: list[str]
    ) -> tfds.core.SplitInfo:
        """Writes one split in the order that TFDS would shuffle it to, and adds to `bad`."""
        shuffle_key = tfds_private.shuffle_key(split)
        examples = self.layout.splits[split][: config.max_examples_per_split]
        examples.sort(key=lambda example: shuffle_key(example.key))
        tasks = [records.tasks_of(example, self.layout.fields, self._fps) for example in examples]
        outcomes = in_parallel(
            records.run, itertools.chain(*tasks), records.Task.weight, self._workers
        )

        serializer = Serializer(self.info.features)

        def serialized() -> Iterator[bytes]:
            disable = None if self._progress else True
            for example in tqdm.tqdm(
                examples, f"Building {split}", unit=" examples", disable=disable
            ):
                values, faults = records.assemble(example, self.layout, outcomes)
                bad.extend(faults)
                if values is not None and (self._skip_bad or not bad):
                    yield serializer(values)

        count = config.get_shard_config().get_number_shards(
            self._expected_bytes[split], len(examples)
        )
        ends = [round(len(examples) * n / count) for n in range(count + 1)]
        lengths = [stop - start for start, stop in itertools.pairwise(ends)]
        return write_split(draft, self.name, split, self.info.file_format, serialized(), lengths)

    def _version_for(self, folder: pathlib.Path, named: bool) -> tfds.core.Version:
        """Gives the latest version if it holds these very files, and otherwise the next."""
        versions = tfds_private.list_all_versions(os.fspath(folder))
        if not versions:
            return tfds.core.Version("1.0.0")
        path = folder / str(versions[-1]) / "metadata.json"
        metadata = json.loads(path.read_text()) if path.exists() else {}
        if metadata.get("fingerprint") == self._fingerprint:
            return versions[-1]
        if metadata.get("origin") != self._origin and not named:
            raise ValueError(
                f"{folder} was not built from this folder. Give another name, or this very name "
                f"(--name {self.name}) to make this its next version."
            )
        return tfds.core.Version(f"{versions[-1].major + 1}.0.0")

    def _info(self) -> tfds.core.DatasetInfo:
        fields = self.layout.fields
        is_supervised = self.layout.classes and len(fields) == 1
        return tfds.core.DatasetInfo(
            builder=self,
            description="Images read from folders.",
            features=self.layout.features(),
            supervised_keys=(*fields, "label") if is_supervised else None,
            metadata=tfds.core.MetadataDict(
                fingerprint=self._fingerprint, origin=self._origin, bad_files=[]
            ),
        )

    def _split_generators(self, dl_manager: tfds.download.DownloadManager) -> dict[str, Any]:
        return {split: self._generate_examples(split) for split in self.layout.splits}

    def _generate_examples(self, split: str) -> Any:
        """Only a build on Beam comes here."""
        return on_beam.examples(self.layout, split, self._fps, pathlib.Path(self.data_dir))


def _check_places(root: pathlib.Path, data_dir: pathlib.Path, name: str) -> None:
    if not root.is_dir():
        raise NotADirectoryError(f"{root} is not a folder. Give the folder that holds the images.")
    inside = data_dir.is_relative_to(root) and data_dir.parent != root
    if inside or root.is_relative_to(data_dir / name):
        raise ValueError(
            f"The dataset would be written among the images in {root}. Give another data_dir."
        )


def _fingerprint(layout: Layout, *settings: object) -> str:
    """Changes whenever a build would give other records."""
    kinds = [type(field.connector).__name__ for field in layout.fields.values()]
    examples = ((split, one) for split, part in layout.splits.items() for one in part)
    described = (settings, kinds, layout.fields, layout.classes, layout.unpaired)
    return options.digest(itertools.chain(described, examples))


def _bad_files(bad: list[str], remedy: str) -> ValueError:
    return ValueError("\n  ".join([f"{len(bad)} bad files, so nothing was built. {remedy}", *bad]))
