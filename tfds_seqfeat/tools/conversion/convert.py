"""`sf.convert`."""

import collections
import contextlib
import copy
import functools
import json
import os
import pathlib
from collections.abc import Iterator, Mapping, Sequence

import tensorflow_datasets as tfds
from etils import epath
from google.protobuf import json_format

from tfds_seqfeat.codecs.encode import Storing
from tfds_seqfeat.data import paths
from tfds_seqfeat.data.role import Role
from tfds_seqfeat.features import tfds_private
from tfds_seqfeat.features.leaves import walk
from tfds_seqfeat.pipeline.options import Options
from tfds_seqfeat.pipeline.roles import checked_roles
from tfds_seqfeat.pipeline.step_chain import open_sources
from tfds_seqfeat.pipeline.trials import NumpyFunctionRunner
from tfds_seqfeat.roles.signs import Suspect
from tfds_seqfeat.roles.spelling import GivenRole
from tfds_seqfeat.steps.sample_checks import suspects_in_samples
from tfds_seqfeat.storage.records import Records
from tfds_seqfeat.storage.remote_builder import INFO_FILE
from tfds_seqfeat.storage.splits import Dataset, open_builder, open_split
from tfds_seqfeat.tools.conversion.record_change import RecordChange
from tfds_seqfeat.tools.conversion.schema import SchemaChange
from tfds_seqfeat.tools.writing import disk, options
from tfds_seqfeat.tools.writing.parallel import worker_count
from tfds_seqfeat.tools.writing.writer import (
    Job,
    Outcome,
    Result,
    Split,
    Work,
    Writer,
    warn_of_skipped,
)

SIZE_FLAGS = "--encoding jpeg, --quality, --min-side or --max-side"
# This file says what a dataset was converted from, and how.
_RECIPE_FILE = "conversion.json"
# A split's size is estimated from one record in this many, up to a few.
_SAMPLE_SHARE, _MOST_SAMPLES = 16, 8


def convert(
    source: Dataset,
    *,
    data_dir: options.Path | None = None,
    name: str | None = None,
    encoding: str | None = None,
    quality: int | None = None,
    min_side: int | None = None,
    max_side: int | None = None,
    roles: Mapping[str, GivenRole] | None = None,
    file_format: str | None = None,
    skip_bad: bool = False,
    overwrite: bool = False,
    workers: int | None = None,
    progress: bool = True,
) -> tfds.core.DatasetBuilder:
    """Rewrites a prepared TFDS dataset as a new one, with its images stored another way.

    Splits, order, metadata and all other fields are kept, and the original is only read.

    >>> small = sf.convert(clips, data_dir=data_dir, name="small_clips", max_side=4)
    >>> int(next(iter(sf.load_numpy(small, split="train", batch_size=12)))["frames"].sizes.max())
    4

    Args:
        source: A dataset's name, its builder or its prepared directory.
        data_dir: Where the new dataset goes, and where a name is looked for.
        name: The new dataset's name. By default it is the old one with `_converted`.
        encoding: By default JPEG stays as it is, and all else becomes `"zstd"`, which loses
            nothing. `"png"` and `"jpeg"` store plain files under stock connectors, which need
            nothing of this package. Masks stay exact under any.
        quality: The JPEG quality, from 1 to 100. The default is 95. It implies `"jpeg"`.
        min_side: Stores each image with this shorter side, as `sf.Resize` would. Every field that
            has a role follows.
        max_side: Shrinks each image whose longer side would pass this.
        roles: What fields are, as in `sf.load`. The new dataset stores them. An image whose role is
            `"data"` keeps its pixels.
        file_format: `"tfrecord"`, `"array_record"` or `"parquet"`. The default is the source's.
        skip_bad: Leaves out the examples that cannot be converted, with a warning for them.
        overwrite: Replaces an earlier conversion of this name that had other options.
        workers: How many cores to use. The default is all, and the records are the same.
        progress: Whether to show progress bars on a terminal.

    Returns:
        The builder of the new dataset.
    """
    storing = options.storing_for(encoding, quality, min_side, max_side, apply_exif=True)
    conversion = Conversion(
        source, data_dir, name, storing, roles, file_format, skip_bad, overwrite, workers
    )
    builder = conversion.run(progress)
    warn_of_skipped(conversion.bad)
    return builder


class Conversion:
    """A conversion that has been checked, and can be described before it is run.

    Attributes:
        name: The new dataset's name.
        data_dir: Where it goes.
        folder: Its prepared directory.
        features: Its top-level connector.
        notes: Where it departs from what was asked.
        is_done: Whether this very conversion is there already.
        bad: After it has run, what was wrong with each example that was left out.
    """

    def __init__(
        self,
        source: Dataset,
        data_dir: options.Path | None,
        name: str | None,
        storing: Storing,
        roles: Mapping[str, GivenRole] | None,
        file_format: str | None,
        skip_bad: bool,
        overwrite: bool,
        workers: int | None,
    ) -> None:
        self._skip_bad = skip_bad
        self.bad: list[str] = []
        self._empty_images: dict[str, list[int]] = collections.defaultdict(list)
        self.data_dir, self._workers = options.output_folder(data_dir), worker_count(workers)
        self.source = _open_source(source, data_dir)
        info, given = self.source.info, checked_roles(roles)
        for path in given:
            paths.select([leaf.path for leaf in walk(info.features)], path, "roles")
        seen = _suspects_in_samples(self.source, given) if storing.scaling else []
        schema = SchemaChange(info.features, storing, given, seen)
        self.features, self.notes = schema.features, schema.notes
        self._change = RecordChange(info.features, schema)
        self._splits = {
            str(split): open_split(self.source, split, None, None) for split in info.splits
        }
        self.file_format = options.file_format(file_format or info.file_format)
        self.name = options.checked_name(name) if name else f"{info.name}_converted"
        self.folder = self.data_dir / self.name / (info.config_name or "") / str(info.version)
        files = [split.fingerprint() for split in self._splits.values()]
        recipe = {"from": info.full_name, "how": repr((storing, given, self.file_format.value))}
        if skip_bad:  # Such a result may lack examples, so it never passes for a whole one.
            recipe["bad examples"] = "skipped"
        self._recipe = json.dumps({**recipe, "files": options.digest(files)}, indent=2)
        self.is_done = self._check_target(overwrite)

    @property
    def expected_bytes(self) -> int:
        """The size of the new dataset, as estimated by converting a few records."""
        splits = self.source.info.splits
        return round(sum(self._growth[name][0] * splits[name].num_bytes for name in self._splits))

    def run(self, progress: bool) -> tfds.core.DatasetBuilder:
        if not self.is_done:
            expected = self.expected_bytes
            with tfds_private.incomplete_dir(self.folder, overwrite=self.folder.exists()) as path:
                draft = pathlib.Path(path)
                with disk.writing(draft, expected, SIZE_FLAGS):
                    self._describe(draft, self._write(draft, progress))
            if config := self.source.info.config_name:
                _make_default_config(self.data_dir / self.name, config)
        return tfds.builder_from_directory(self.folder)

    def _check_target(self, overwrite: bool) -> bool:
        if not self.folder.exists():
            return False
        recipe = self.folder / _RECIPE_FILE
        is_source = self.folder == pathlib.Path(self.source.data_dir).resolve()
        if is_source or not recipe.exists():
            what = "the original" if is_source else "another dataset"
            raise ValueError(
                f"{self.folder} is {what}, and is never replaced. Give another --name."
            )
        is_same = recipe.read_text() == self._recipe
        if not is_same and not overwrite:
            raise ValueError(
                f"{self.folder} was converted from other files or with other options. Give another "
                f"--name, or --overwrite (overwrite=True) to replace it."
            )
        return is_same

    @functools.cached_property
    def _growth(self) -> dict[str, tuple[float, float]]:
        """For each split, the new bytes and the decoded bytes that come of one old byte."""
        growth = {}
        for name, split in self._splits.items():
            count = min(split.size // _SAMPLE_SHARE + 1, _MOST_SAMPLES)
            records, old, new, decoded = Records(split), 1, 0, 0
            for index in disk.spread(range(split.size), count):
                (record,) = records.read([index])
                with contextlib.suppress(ValueError):  # The conversion meets it again.
                    result = self._change(record)
                    old, new = old + len(record), new + len(result.record)
                    decoded += result.decoded_bytes
            growth[name] = (new / old, decoded / old)
        return growth

    def _write(self, draft: pathlib.Path, progress: bool) -> list[tfds.core.SplitInfo]:
        splits = {name: Split(self._works(name), old.size) for name, old in self._splits.items()}
        lengths = {name: [file.take for file in old.files] for name, old in self._splits.items()}
        writer = Writer(splits, workers=self._workers, progress=progress, skip_bad=self._skip_bad)
        written = writer.write(draft, self.name, self.file_format, lengths)
        self.bad = writer.bad
        self.notes += [
            f"{sum(counts):,} images of {name!r} have no pixel, which no plain file can hold. Each "
            f"is stored as zeros, of the size of the first image in its sequence"
            for name, counts in self._empty_images.items()
        ]
        return written

    def _works(self, name: str) -> Iterator[Work]:
        split, records = self._splits[name], Records(self._splits[name])

        def converted(record: bytes) -> list[bytes]:
            result = self._change(record)
            if result.empty_images:
                self._empty_images[name].append(result.empty_images)
            return [result.record]

        def finish(outcomes: Sequence[Outcome]) -> Result:
            (outcome,) = outcomes
            if isinstance(outcome, ValueError):
                raise outcome
            return Result(outcome[0])

        starts = range(0, split.size, split.block)
        blocks = (records.read(range(at, min(at + split.block, split.size))) for at in starts)
        for number, record in enumerate(record for block in blocks for record in block):
            weight = round(len(record) * max(1, *self._growth[name]))
            job = Job(functools.partial(converted, record), weight)
            yield Work(f"In example {number} of {name!r}", [job], finish)

    def _describe(self, draft: pathlib.Path, splits: list[tfds.core.SplitInfo]) -> None:
        """Writes the dataset's info, and copies the files that are no records, such as labels."""
        info = self.source.info
        formats = {(info.file_format or self.file_format), *info.alternative_file_formats}
        suffixes = [f".{file_format.file_suffix}" for file_format in formats]
        shards = {os.path.basename(f.filename) for s in self._splits.values() for f in s.files}
        for file in epath.Path(self.source.data_dir).iterdir():
            is_records = file.name in shards or any(suffix in file.name for suffix in suffixes)
            if not is_records and not file.is_dir():
                (draft / file.name).write_bytes(file.read_bytes())
        self.features.save_config(draft)
        proto = copy.deepcopy(info.as_proto)
        for field in ("splits", "module_name", "alternative_file_formats", "features"):
            proto.ClearField(field)
        proto.name, proto.file_format = self.name, self.file_format.value
        for split in splits:
            proto.splits.append(
                split.replace(statistics=info.splits[split.name].statistics).to_proto()
            )
        (draft / INFO_FILE).write_text(json_format.MessageToJson(proto, sort_keys=True))
        (draft / _RECIPE_FILE).write_text(self._recipe)


def _suspects_in_samples(
    source: tfds.core.DatasetBuilder, roles: Mapping[str, Role]
) -> list[Suspect]:
    """Looks at the largest split as a geometric step would."""
    split = max(source.info.splits.values(), key=lambda split: split.num_examples)
    try:
        reading = Options(source, split=split.name, roles=roles)
        return suspects_in_samples(open_sources(reading, NumpyFunctionRunner()))
    except ValueError:  # The conversion reports a damaged example, or skips it.
        return []


def _open_source(source: Dataset, data_dir: options.Path | None) -> tfds.core.DatasetBuilder:
    """`data_dir` may only say where the result goes, so a name is sought in TFDS's own too."""
    if isinstance(source, str | os.PathLike) and data_dir is not None:
        for place in (data_dir, None):
            with contextlib.suppress(FileNotFoundError):
                return open_builder(source, place)
    return open_builder(source, data_dir)


def _make_default_config(dataset: pathlib.Path, config: str) -> None:
    """Lets the dataset's name alone load its first config, as TFDS does."""
    path = dataset / ".config" / "metadata.json"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps({"default_config_name": config}))
