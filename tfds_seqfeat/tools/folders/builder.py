"""The `SequenceFolder` builder."""

from __future__ import annotations

import functools
import hashlib
import json
import os
import re
import unicodedata
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import tensorflow_datasets as tfds
import tqdm
from etils import epath

from tfds_seqfeat.codecs.encode import Stored
from tfds_seqfeat.features import tfds_private
from tfds_seqfeat.storage.splits import file_state
from tfds_seqfeat.tools.folders.layout import Example, ImageField, read_layout
from tfds_seqfeat.tools.folders.scan import File, Node, scan

_BAD_FILES = "bad-files"


class SequenceFolder(tfds_private.BuilderBase, skip_registration=True):  # type: ignore[call-arg]
    """A TFDS builder for images in folders: an example for each entry, a sequence for each level.

    Top-level `train`, `test`, `val` and `validation` folders are splits. If the folder has changed
    since the last build, this is the dataset's next version, and the earlier ones stay.

    >>> builder = sf.SequenceFolder(folder, name="walks", data_dir=data_dir)
    >>> builder.download_and_prepare()  # doctest: +ELLIPSIS
    Downloading and preparing dataset ...
    >>> builder.info.features["images"]
    Sequence(Image(shape=(None, None, 3), dtype=uint8))

    Args:
        root: the folder.
        name: the dataset's name. By default the folder's.
        data_dir: where the dataset goes.
        labels: the first level of folders gives each example's `label`.
        fields: the first level of folders are parallel trees, whose entries are matched by name:
            True for all, or the names of those to take.
        masks: the names of the parallel trees that hold masks. It implies `fields`.
        skip_bad: leave out the files that cannot be read, and list them in `bad_files`. Otherwise
            the build fails, naming them all.
        file_format: `"tfrecord"` (default), `"array_record"` or `"parquet"`.
        progress: show progress bars on a terminal.

    Attributes:
        other_files: the paths that were skipped because they are no images.
    """

    def __init__(
        self,
        root: epath.PathLike,
        *,
        name: str | None = None,
        data_dir: epath.PathLike | None = None,
        labels: bool = False,
        fields: bool | Sequence[str] = False,
        masks: Sequence[str] = (),
        skip_bad: bool = False,
        file_format: str | None = None,
        progress: bool = True,
    ) -> None:
        self._arguments = {
            key: value for key, value in locals().items() if key not in ("self", "__class__")
        }
        root = epath.Path(root).expanduser().resolve()
        if not root.is_dir():
            raise NotADirectoryError(
                f"{root} is not a folder. Give the folder that holds the images."
            )
        if name is not None and name != _dataset_name(name):
            raise ValueError(f"TFDS cannot name a dataset {name!r}. Try {_dataset_name(name)!r}.")
        self.name = name or _dataset_name(root.name)
        data_dir = epath.Path(data_dir or tfds.core.constants.DATA_DIR).expanduser().resolve()
        inside = data_dir.is_relative_to(root) and data_dir.parent != root
        if inside or root.is_relative_to(data_dir / self.name):
            raise ValueError(
                f"The dataset would be written among the images in {root}. Give another data_dir."
            )
        self._origin = hashlib.sha256(os.fsencode(root)).hexdigest()
        self._skip_bad, self._progress, self._beam = skip_bad, progress, False
        tree, self.other_files = scan(root, data_dir, progress)
        fields, masks = ([given] if isinstance(given, str) else given for given in (fields, masks))  # type: ignore[assignment]
        self.layout = read_layout(tree, fields, masks, labels)
        states = [file_state(file.path) if file.channels else file.path for _, file in tree.files()]
        recipe = [tree, states, labels, fields, sorted(masks), skip_bad, file_format or "tfrecord"]
        self._fingerprint = hashlib.sha256(ascii(recipe).encode()).hexdigest()
        self.VERSION = self._version_for(data_dir / self.name, named=name is not None)
        super().__init__(data_dir=data_dir, file_format=file_format)

    @property
    def bad_files(self) -> list[str]:
        """After a build with `skip_bad`, each file that was left out, with the cause."""
        return self.info.metadata["bad_files"]

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(type(self), **self._arguments), ()

    def generate(
        self, config: tfds.download.DownloadConfig, write_splits: Callable[[], None]
    ) -> None:
        """Workers leave a note for each bad file, so that one build finds them all."""
        self._beam = bool(config.beam_runner or config.beam_options)
        notes = self.data_path / _BAD_FILES
        notes.mkdir()
        try:
            write_splits()
        except (AssertionError, ValueError):
            if not any(notes.iterdir()):
                raise
            self._skip_bad = False  # TFDS fails on a split with no example left.
        bad = sorted(line for note in notes.iterdir() for line in json.loads(note.read_text()))
        notes.rmtree()
        if bad and not self._skip_bad:
            remedy = (
                "A split needs a good one."
                if self._arguments["skip_bad"]
                else "Fix them, or skip them with --skip-bad (skip_bad=True)."
            )
            raise ValueError(
                "\n  ".join([f"{len(bad)} bad files, so nothing was built. {remedy}", *bad])
            )
        self.info.metadata["bad_files"] = bad

    def _version_for(self, folder: epath.Path, named: bool) -> tfds.core.Version:
        """The latest version if it holds these very files, and otherwise the next."""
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
        return tfds.core.DatasetInfo(
            builder=self,
            description="Images read from folders.",
            features=self.layout.features(),
            supervised_keys=(*fields, "label")
            if self.layout.classes and len(fields) == 1
            else None,
            metadata=tfds.core.MetadataDict(
                fingerprint=self._fingerprint, origin=self._origin, bad_files=[]
            ),
        )

    def _split_generators(self, dl_manager: Any) -> dict[str, Any]:
        return {split: self._generate_examples(split) for split in self.layout.splits}

    def _generate_examples(self, split: str) -> Any:
        examples = self.layout.splits[split]
        encode = functools.partial(
            _encoded, self.layout.fields, os.fspath(self.data_path / _BAD_FILES)
        )
        if self._beam:
            import apache_beam as beam

            return beam.Create(examples) | beam.FlatMap(lambda example: encode(example))
        return self._locally(encode, examples, split)

    def _locally(self, encode: Any, examples: list[Example], split: str) -> Iterator[Any]:
        disable = None if self._progress else True
        for example in tqdm.tqdm(examples, f"Building {split}", unit=" examples", disable=disable):
            yield from encode(example)


def _encoded(
    fields: Mapping[str, ImageField], notes: str, example: Example
) -> Iterator[tuple[str, Any]]:
    """The example without its bad files; nothing if one of them is a field by itself."""
    bad: list[str] = []

    def value(field: ImageField, node: Node | None, depth: int) -> Any:
        if depth:
            children = getattr(node, "entries", ())
            values = (value(field, child, depth - 1) for child in children)
            return [one for one in values if one is not None]
        if not isinstance(node, File):
            return None
        try:
            image = Stored(field.connector.encode_example(node.path))
        except ValueError as error:
            bad.append(str(error))
            return None
        return {"image": image, "name": node.name} if field.named else image

    values = {
        name: value(field, example.nodes.get(name), field.depth) for name, field in fields.items()
    }
    if bad:
        (epath.Path(notes) / uuid.uuid4().hex).write_text(json.dumps(bad))
    if None not in values.values():
        label = {} if example.label is None else {"label": example.label}
        yield example.key, {"name": example.name, **label, **values}


def _dataset_name(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().lower()
    name = re.sub(r"[^a-z0-9]+", "_", letters).strip("_")
    return name if name[:1].isalpha() else f"images_{name}".rstrip("_")
