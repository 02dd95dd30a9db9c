"""The `index` command, which does ahead of a job what its first call would."""

import argparse
import os
import tempfile

import tensorflow_datasets as tfds
import tqdm

from tfds_seqfeat.features.leaves import walk
from tfds_seqfeat.storage import cache
from tfds_seqfeat.storage.index import index_of
from tfds_seqfeat.storage.splits import StoredSplit, open_builder, open_split
from tfds_seqfeat.tools.cli.output import say
from tfds_seqfeat.tools.statistics import statistics


def run(arguments: argparse.Namespace) -> None:
    """All that can be refused at once is, before hours of work."""
    builders = [open_builder(dataset, arguments.data_dir) for dataset in arguments.datasets]
    work = [
        (builder, name, open_split(builder, name, None, None))
        for builder in builders
        for name in ([arguments.split] if arguments.split else _names_of_splits(builder))
    ]
    for _, _, split in work:
        _check_indexable(split)
    _check_cache()
    for builder, name, split in work:
        leaves = [leaf.with_own_levels() for leaf in walk(split.features)]
        indexed = index_of(split, range(split.size), leaves)
        if indexed is None:
            raise ValueError(
                f"{split.name} can have no index, since its records are not laid out as TFDS "
                f"writes them. Rewrite it with `tfds-seqfeat convert`."
            )
        if os.path.dirname(indexed.found.path) != os.fspath(cache.local_folder()):
            raise _unwritable("it may be full")
        size = tqdm.tqdm.format_sizeof(os.path.getsize(indexed.found.path), "B")
        files = f"{split.size:,} examples in {len(split.files):,} files"
        say(f"{split.name} {name}: {files}, with an index of {size}")
        if arguments.statistics:
            found = statistics(builder, split=name, fields=arguments.statistics)
            say(*(f"  statistics of {path}: {x['count']:,} elements" for path, x in found.items()))
    say(f"Jobs find this in {cache.local_folder()}, if that is their cache too.")


def _names_of_splits(builder: tfds.core.DatasetBuilder) -> list[str]:
    return [str(name) for name, split in builder.info.splits.items() if split.num_examples]


def _check_indexable(split: StoredSplit) -> None:
    if split.file_format != "tfrecord":
        raise ValueError(
            f"{split.name} is stored as {split.file_format}, and only tfrecord has an index. "
            f"Rewrite it with `tfds-seqfeat convert --file-format tfrecord`."
        )
    if split.remote_files:
        raise ValueError(
            f"{split.name} lies in a store, and only local files have an index. Copy it to a disk."
        )


def _check_cache() -> None:
    """A temporary index would be gone before the job starts."""
    try:
        cache.local_folder().mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=cache.local_folder()).close()
    except OSError as error:
        raise _unwritable(str(error)) from error


def _unwritable(reason: str) -> OSError:
    return OSError(
        f"The cache {cache.local_folder()} cannot be written ({reason}). Set "
        f"{cache.CACHE_VARIABLE} to a folder that can be, and that the job will see."
    )
