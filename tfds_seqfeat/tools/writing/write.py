"""`sf.write`."""

import contextlib
import functools
import pathlib
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized

import google_crc32c
import tensorflow_datasets as tfds

from tfds_seqfeat.features.tfds_private import Feature
from tfds_seqfeat.tools.writing import disk, options, versions
from tfds_seqfeat.tools.writing.examples import ExampleEncoder, exact_features
from tfds_seqfeat.tools.writing.images import ImageOptions
from tfds_seqfeat.tools.writing.parallel import worker_count
from tfds_seqfeat.tools.writing.writer import Outcome, Result, Split, Work, Writer, warn_of_skipped

_SIZE_OPTIONS = 'encoding="jpeg", quality, min_side or max_side'


def write(
    name: str,
    features: Mapping[str, object] | Feature,
    splits: Mapping[str, Iterable[Mapping[str, object]]],
    *,
    data_dir: options.Path | None = None,
    description: str | None = None,
    supervised_keys: tuple[str, str] | None = None,
    encoding: str | None = None,
    quality: int | None = None,
    min_side: int | None = None,
    max_side: int | None = None,
    apply_exif: bool | None = None,
    skip_bad: bool = False,
    dry_run: bool = False,
    overwrite: bool = False,
    file_format: str | None = None,
    workers: int | None = None,
    progress: bool = True,
) -> tfds.core.DatasetBuilder | None:
    """Makes a TFDS dataset of your examples, on all cores and with no builder class.

    Examples are stored in the order given. If the latest version of this name holds other records,
    this becomes the next version. A failure leaves nothing behind.

    >>> features = {"frames": sf.Sequence(sf.Image()), "label": np.int32}
    >>> clips = ({"frames": np.ones((n, 8, 8, 3), np.uint8), "label": n} for n in range(5))
    >>> builder = sf.write("clips", features, {"train": clips}, data_dir=data_dir)
    >>> builder.info.splits["train"].num_examples
    5

    Args:
        name: The dataset's name.
        features: The connectors, as a dict or a `FeaturesDict`. A number that its dtype cannot hold
            is refused, and `float64` is stored exactly.
        splits: A list or a generator of examples for each split. An example is a dict, as a builder
            yields it but with no key. A generator may reuse its arrays and files.
        data_dir: Where the dataset goes.
        description: The dataset's description.
        supervised_keys: The input and the target, for `as_supervised`.
        encoding: `"zstd"`, `"png"` or `"jpeg"`, for each `sf.Image` and `sf.Video` of photos that
            names no format itself. Masks stay exact.
        quality: The JPEG quality, from 1 to 100. The default is 95. It implies `"jpeg"`.
        min_side: Stores each image with this shorter side, as `sf.Resize` would. Every field that
            has a role follows. A declared height and width are those after resizing.
        max_side: Shrinks each image whose longer side would pass this.
        apply_exif: Whether to set files upright. By default each connector says, and a photo that
            EXIF turns is refused beside boxes, points or masks, which may lie either way up.
        skip_bad: Leaves out the examples that cannot be encoded, with a warning, and lists them in
            `builder.info.metadata["bad_examples"]`. Otherwise the first stops the build.
        dry_run: Encodes the first examples, prints the expected size, and writes nothing.
        overwrite: Deletes the earlier versions, once this one is whole.
        file_format: `"tfrecord"` (default), `"array_record"` or `"parquet"`.
        workers: How many cores to use. The default is all, and the records are the same.
        progress: Whether to show progress bars on a terminal.

    Returns:
        The builder of the dataset, or None after a dry run.
    """
    dataset = options.output_folder(data_dir) / options.checked_name(name)
    stored_as = options.file_format(file_format)
    features = exact_features(features)
    storing = options.storing_for(encoding, quality, min_side, max_side, apply_exif=True)
    encoder = ExampleEncoder(features, ImageOptions(storing, apply_exif))
    _check_splits(splits)
    checksums = dict.fromkeys(splits, 0)
    planned = {
        split: Split(
            _works(encoder, split, given, checksums),
            len(given) if isinstance(given, Sized) else None,
        )
        for split, given in splits.items()
    }
    writer = Writer(planned, workers=worker_count(workers), progress=progress, skip_bad=skip_bad)
    if dry_run:
        with contextlib.closing(writer):
            _say_sizes(writer, planned)
        return None
    with _draft(dataset) as draft:
        with disk.writing(draft, sum(map(writer.expected_bytes, splits)), _SIZE_OPTIONS):
            written = writer.write(draft, name, stored_as)
        if empty := [split.name for split in written if not split.num_examples]:
            raise ValueError(
                f"The split {empty[0]!r} has no example, so nothing was written. Leave it out, or "
                f"see whether its generator was used up before."
            )
        described = (options.described(features), description, supervised_keys, stored_as.value)
        fingerprint = options.digest((*described, writer.bad, checksums))
        version = versions.version_for(dataset, fingerprint)
        if not (folder := dataset / str(version)).exists():
            info = tfds.core.DatasetInfo(
                builder=tfds.core.DatasetIdentity(name, version, str(draft), "tfds_seqfeat"),
                description=description,
                features=features,
                supervised_keys=supervised_keys,
                metadata=tfds.core.MetadataDict(fingerprint=fingerprint, bad_examples=writer.bad),
            )
            info.set_file_format(stored_as)
            info.set_splits(tfds.core.SplitDict(written))
            info.write_to_directory(draft)
            draft.rename(folder)
    if overwrite:
        versions.delete_earlier_versions(dataset)
    warn_of_skipped(writer.bad)
    return tfds.builder_from_directory(folder)


def _check_splits(splits: Mapping[str, object]) -> None:
    if not isinstance(splits, Mapping) or not splits:
        raise ValueError('splits must name each split\'s examples, as in {"train": examples}.')
    for split, examples in splits.items():
        if not re.fullmatch(r"[\w-]+", split, re.ASCII) or split == "all":
            raise ValueError(
                f"TFDS cannot name a split {split!r}. Use letters, digits and '_', and not 'all'."
            )
        if not hasattr(examples, "__getitem__") and not isinstance(examples, Iterable):
            raise ValueError(
                f"The split {split!r} is a {type(examples).__name__}. Give a list of examples, or "
                f"call the generator function."
            )


def _works(
    encoder: ExampleEncoder, split: str, examples: Iterable[object], checksums: dict[str, int]
) -> Iterator[Work]:
    """Extends the split's checksum by each record, since only they show what has changed."""

    def finish(work: Work, outcomes: Sequence[Outcome]) -> Result:
        result = work.finish(outcomes)
        checksums[split] = google_crc32c.extend(checksums[split], result.record or b"")
        return result

    for number, example in enumerate(examples):
        work = encoder.work(f"In example {number} of {split!r}", example)
        yield work._replace(finish=functools.partial(finish, work))


def _say_sizes(writer: Writer, splits: Mapping[str, Split]) -> None:
    for name, split in splits.items():
        each = f"about {disk.readable(round(writer.example_bytes(name)))} an example"
        whole = disk.readable(writer.expected_bytes(name))
        print(f"{name}: {each}" + (f", {whole} for all {split.count:,}" if split.count else ""))


@contextlib.contextmanager
def _draft(dataset: pathlib.Path) -> Iterator[pathlib.Path]:
    """Gives a folder that TFDS ignores, and deletes it unless it has been renamed."""
    draft = dataset / f"incomplete.{uuid.uuid4().hex}"
    draft.mkdir(parents=True)
    try:
        yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        with contextlib.suppress(OSError):  # It is only deleted if it has no version.
            dataset.rmdir()
