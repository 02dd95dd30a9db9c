"""Writes a split's records straight into its files, in the order in which they come."""

import itertools
import pathlib
import struct
from collections.abc import Iterable, Iterator, Sequence

import tensorflow_datasets as tfds

from tfds_seqfeat.features import tfds_private
from tfds_seqfeat.storage.framing import masked_checksum

# Where the lengths of files are not given, a file ends once it has this many bytes.
_FILE_BYTES = 128 << 20


def even_lengths(count: int, files: int) -> list[int]:
    ends = [round(count * n / files) for n in range(files + 1)]
    return [stop - start for start, stop in itertools.pairwise(ends)]


def write_split(
    folder: pathlib.Path,
    dataset: str,
    split: str,
    file_format: tfds.core.FileFormat,
    records: Iterable[bytes],
    file_lengths: Sequence[int] | None,
) -> tfds.core.SplitInfo:
    """If the records run out early, the last file is shorter and the rest are left out."""
    remaining, wanted = iter(records), filter(None, file_lengths or ())
    lengths: list[int] = []
    sizes: list[int] = []

    def one_file(first: bytes, length: int | None) -> Iterator[bytes]:
        for record in itertools.chain([first], remaining):
            lengths[-1] += 1
            sizes[-1] += len(record)
            yield record
            if lengths[-1] == length or (length is None and sizes[-1] >= _FILE_BYTES):
                return

    for number, first in enumerate(remaining):
        lengths.append(0)
        sizes.append(0)
        _write_file(folder / f"shard-{number}", file_format, one_file(first, next(wanted, None)))
    template = tfds.core.ShardedFileTemplate(
        data_dir=folder, dataset_name=dataset, split=split, filetype_suffix=file_format.file_suffix
    )
    for n in range(len(lengths)):
        final = template.sharded_filepath(shard_index=n, num_shards=len(lengths))
        (folder / f"shard-{n}").rename(final)
    return tfds.core.SplitInfo(split, lengths, sum(sizes), filename_template=template)


def _write_file(
    path: pathlib.Path, file_format: tfds.core.FileFormat, records: Iterable[bytes]
) -> None:
    if file_format != tfds.core.FileFormat.TFRECORD:
        tfds_private.WholeShardWriter(file_format).write(str(path), enumerate(records))
        return
    # TFDS's own writer imports TensorFlow, which takes longer than most small builds.
    with path.open("wb") as stream:
        for record in records:
            length = struct.pack("<Q", len(record))
            stream.write(length + struct.pack("<I", masked_checksum(length)))
            stream.write(record)
            stream.write(struct.pack("<I", masked_checksum(record)))
