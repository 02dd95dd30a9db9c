"""The `SequenceFolder` builder."""

import functools
import hashlib
import os
import pathlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow_datasets as tfds

from tfds_seqfeat.data.checks import frame_rate, whole_number
from tfds_seqfeat.features import tfds_private
from tfds_seqfeat.tools.folders import on_beam
from tfds_seqfeat.tools.folders.contents import FolderContents
from tfds_seqfeat.tools.importers import formats
from tfds_seqfeat.tools.importers.contents import ImportedContents
from tfds_seqfeat.tools.importers.imported import Request
from tfds_seqfeat.tools.writing import disk, options, versions
from tfds_seqfeat.tools.writing.contents import Contents
from tfds_seqfeat.tools.writing.parallel import worker_count
from tfds_seqfeat.tools.writing.shards import even_lengths
from tfds_seqfeat.tools.writing.writer import Writer, bad_files_error, check_bad


class SequenceFolder(tfds_private.BuilderBase, skip_registration=True):  # type: ignore[call-arg]
    """A TFDS builder for a folder of COCO, YOLO, VOC, LeRobot, a table, or plain files.

    Among plain files, each entry of the folder is an example. Each further level of folders is a
    sequence, and so is a video. Top-level folders such as `train` and `test` are splits. If the
    folder has changed since the last build, this is the dataset's next version, and the earlier
    ones stay.

    >>> builder = sf.SequenceFolder(folder, name="walks", data_dir=data_dir)
    >>> builder.download_and_prepare()  # doctest: +ELLIPSIS
    Downloading and preparing dataset ...
    >>> builder.info.features["images"]
    Sequence(Image(shape=(None, None, 3), dtype=uint8))

    Args:
        root: The folder.
        name: The dataset's name. By default it is the folder's.
        data_dir: Where the dataset goes.
        format: `"coco"`, `"yolo"`, `"voc"`, `"table"`, `"lerobot"`, or `"files"` for plain files.
            By default the folder's layout says. `labels`, `fields` and `masks` imply `"files"`.
        table: A CSV, TSV or JSON Lines file that names the files. It implies `"table"`.
        file_column: The table's column of file names, if that is not `file_name` or `filename`.
        corners: How VOC files write a box: `"voc"` for pixels from 1 with both ends included,
            `"xyxy"` for edges from 0, or `"xyxy+1"` for edges from 1. It implies the format. The
            default is `"voc"`, or `"xyxy+1"` for a file that names Roboflow as its source.
        allow_outside: Lets annotations name files outside the folder.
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
        apply_exif: Whether to set files upright, as viewers show them. By default they are, but a
            labelled photo goes by the size that its annotations state, and is refused if that does
            not tell.
        skip_bad: Leaves out the files that cannot be read, lack their partner or have wrong
            labels, and lists them in `bad_files`. Otherwise the build fails, naming them all.
        file_format: `"tfrecord"` (default), `"array_record"` or `"parquet"`.
        workers: How many cores to use. The default is all, and the records are the same.
        progress: Whether to show progress bars on a terminal.

    Attributes:
        notes: What the owner of the folder may not expect, such as gaps and skipped files.
        format: The format that the folder is read as.
        other_files: The paths that were skipped because they are no images.
    """

    def __init__(
        self,
        root: options.Path,
        *,
        name: str | None = None,
        data_dir: options.Path | None = None,
        format: str | None = None,
        table: options.Path | None = None,
        file_column: str | None = None,
        corners: str | None = None,
        allow_outside: bool = False,
        labels: bool = False,
        fields: Mapping[str, str] | Sequence[str] | bool | None = None,
        masks: Sequence[str] | bool = (),
        encoding: str | None = None,
        quality: int | None = None,
        fps: float | None = None,
        min_side: int | None = None,
        max_side: int | None = None,
        channels: int | None = None,
        apply_exif: bool | None = None,
        skip_bad: bool = False,
        file_format: str | None = None,
        workers: int | None = None,
        progress: bool = True,
    ) -> None:
        self._arguments = {
            key: value for key, value in locals().items() if key not in ("self", "__class__")
        }
        storing = options.storing_for(
            encoding, quality, min_side, max_side, apply_exif is not False
        )
        channels = None if channels is None else whole_number("channels", channels)
        fps = None if fps is None else frame_rate("fps", fps)
        self._skip_bad, self._workers, self._progress = skip_bad, worker_count(workers), progress
        stored_as = options.file_format(file_format)
        data_dir = options.output_folder(data_dir)
        self.root = options.local_folder(root, "The folder", "Copy or mount it first.")
        self.name = (
            options.identifier(self.root.name) if name is None else options.checked_name(name)
        )
        _check_places(self.root, data_dir, self.name)
        request = Request(
            root=self.root,
            storing=storing,
            apply_exif=apply_exif,
            fps=fps,
            channels=channels,
            table=None if table is None else _table_path(table, self.root),
            file_column=file_column,
            corners=corners,
            allow_outside=allow_outside,
            progress=progress,
        )
        choice = formats.chosen(request, format, labels or fields is not None or bool(masks))
        self.format = choice.name
        self.contents: Contents
        with choice.explained():
            if self.format == formats.FILES:
                self.contents = FolderContents(
                    request, data_dir, fields, masks, labels, self._workers
                )
            else:
                self.contents = ImportedContents(request, formats.read(choice, request, skip_bad))
            self.notes, self.other_files = self.contents.notes, self.contents.other_files
            if self.contents.faults and not (skip_bad and self.contents.counts):
                raise bad_files_error(self.contents.faults, self.contents.remedy)
        self._origin = hashlib.sha256(os.fsencode(self.root)).hexdigest()
        self._fingerprint = self.contents.fingerprint((fps, skip_bad, stored_as.value))
        self.VERSION = self._version_for(data_dir / self.name, named=name is not None)
        super().__init__(data_dir=data_dir, file_format=stored_as)

    @property
    def bad_files(self) -> list[str]:
        """After a build with `skip_bad`, each file that was left out, with the cause."""
        return self.info.metadata["bad_files"]

    @property
    def expected_bytes(self) -> int:
        """The size of the dataset, as estimated by encoding a few files."""
        return sum(map(self._writer.expected_bytes, self.contents.counts))

    def first_examples(self) -> list[str]:
        """Gives lines that show which files make up the first few examples."""
        return self.contents.first_examples()

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(type(self), **self._arguments), ()

    def generate(
        self, config: tfds.download.DownloadConfig, write_splits: Callable[[], None]
    ) -> None:
        """Goes through all files even after a bad one, so that one build finds them all."""
        draft = pathlib.Path(self.data_dir)
        if config.max_examples_per_split is not None:
            self._writer = self._new_writer(config.max_examples_per_split)
        try:
            with disk.writing(draft, self.expected_bytes):
                if config.beam_runner or config.beam_options:
                    bad, each_split_has_some = on_beam.run(draft, write_splits)
                    check_bad(bad, self._skip_bad, each_split_has_some)
                else:
                    bad = self._write(draft, config)
        finally:
            self.__dict__.pop("_writer", None)  # It writes once, and the user may try again.
        self.info.metadata["bad_files"] = sorted([*bad, *self.contents.faults])

    @functools.cached_property
    def _writer(self) -> Writer:
        return self._new_writer(limit=None)

    def _new_writer(self, limit: int | None) -> Writer:
        return Writer(
            self.contents.splits(limit),
            workers=self._workers,
            progress=self._progress,
            skip_bad=self._skip_bad,
            finds_all_bad=True,
        )

    def _write(self, draft: pathlib.Path, config: tfds.download.DownloadConfig) -> list[str]:
        """Cuts each split into as many files as TFDS would, and gives the bad files."""
        lengths = {}
        for split, count in self.contents.counts.items():
            count = min(count, config.max_examples_per_split or count)
            size = self._writer.expected_bytes(split)
            files = config.get_shard_config().get_number_shards(size, count)
            lengths[split] = even_lengths(count, files)
        splits = self._writer.write(draft, self.name, self.info.file_format, lengths)
        self.info.set_splits(tfds.core.SplitDict(splits))
        return self._writer.bad

    def _version_for(self, folder: pathlib.Path, named: bool) -> tfds.core.Version:
        """Gives the latest version if it holds these very files, and otherwise the next."""
        latest = versions.latest_metadata(folder)
        is_ours = latest is None or (
            latest.get("origin") == self._origin or latest.get("fingerprint") == self._fingerprint
        )
        if not (is_ours or named):
            raise ValueError(
                f"{folder} was not built from this folder. Give another name, or this very name "
                f"(--name {self.name}) to make this its next version."
            )
        return versions.version_for(folder, self._fingerprint)

    def _info(self) -> tfds.core.DatasetInfo:
        is_plain = self.format == formats.FILES
        return tfds.core.DatasetInfo(
            builder=self,
            description="Images read from folders."
            if is_plain
            else f"Imported {self.format} data.",
            features=self.contents.features,
            supervised_keys=self.contents.supervised_keys,
            metadata=tfds.core.MetadataDict(
                fingerprint=self._fingerprint, origin=self._origin, bad_files=[]
            ),
        )

    def _split_generators(self, dl_manager: tfds.download.DownloadManager) -> dict[str, object]:
        return {split: self._generate_examples(split) for split in self.contents.counts}

    def _generate_examples(self, split: str) -> object:
        """Only a build on Beam comes here."""
        if not isinstance(self.contents, FolderContents):
            raise ValueError(f"Only plain files are built on Beam, and not {self.format}. Omit it.")
        layout, fps = self.contents.layout, self.contents.fps
        return on_beam.examples(layout, split, fps, pathlib.Path(self.data_dir))


def _table_path(table: options.Path, root: pathlib.Path) -> pathlib.Path:
    """A relative path starts at the working directory, or else at the folder."""
    given = pathlib.Path(table).expanduser()
    for path in (given, root / given):
        if path.is_file():
            return path.parent.resolve() / path.name
    raise FileNotFoundError(f"There is no table {given}, here or in {root}. Check its path.")


def _check_places(root: pathlib.Path, data_dir: pathlib.Path, name: str) -> None:
    if not root.is_dir():
        raise NotADirectoryError(f"{root} is not a folder. Give the folder that holds the images.")
    inside = data_dir.is_relative_to(root) and data_dir.parent != root
    if inside or root.is_relative_to(data_dir / name):
        raise ValueError(
            f"The dataset would be written among the images in {root}. Give another data_dir."
        )
