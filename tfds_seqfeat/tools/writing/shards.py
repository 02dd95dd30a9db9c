"""Writes a split's records straight into its files, in the order in which they come."""

import itertools
import pathlib
import struct
from collections.abc import Iterable, Iterator

import tensorflow_datasets as tfds

from tfds_seqfeat.features import tfds_private
from tfds_seqfeat.storage.framing import masked_checksum


def write_split(
    folder: pathlib.Path,
    dataset: str,
    split: str,
    file_format: tfds.core.FileFormat,
    records: Iterable[bytes],
    shard_lengths: Iterable[int],
) -> tfds.core.SplitInfo:
    """If the records run out early, the last file is shorter and the rest are left out."""
    remaining, sizes = iter(records), list[int]()
    lengths: list[int] = []

    def counted(shard: Iterable[bytes]) -> Iterator[bytes]:
        lengths.append(0)
        sizes.append(0)
        for record in shard:
            lengths[-1] += 1
            sizes[-1] += len(record)
            yield record

    for length in filter(None, shard_lengths):
        if (first := next(remaining, None)) is None:
            break
        shard = itertools.chain([first], itertools.islice(remaining, length - 1))
        _write_file(folder / f"shard-{len(lengths)}", file_format, counted(shard))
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
