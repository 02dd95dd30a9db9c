"""Opens a dataset that lies on an S3 server.

TFDS reads a dataset's description through epath, which cannot be relied on for S3. So the small
files of that description are copied to a temporary folder, and TFDS opens the copy.
"""

from __future__ import annotations

import concurrent.futures
import os
import pathlib
import posixpath
import re
import tempfile
import weakref
from collections.abc import Callable

import tensorflow_datasets as tfds

from tfds_seqfeat.storage import s3

INFO_FILE = "dataset_info.json"
_DATA_FILE = re.compile(r"\.(tfrecord|array_record|parquet|riegeli)|-\d{5,}-of-\d{5,}")
# A larger file is no part of a description, but something else that was left in the folder.
_LARGEST_DESCRIPTION = 64 << 20
_VERSION = re.compile(r"\d+\.\d+\.\d+")


def open_on_s3(
    root: str, name: str | None, open_local: Callable[[str], tfds.core.DatasetBuilder]
) -> tfds.core.DatasetBuilder:
    """Gives a builder whose `info.splits` name the remote files. Its `data_dir` is the copy.

    Args:
        root: A prepared directory or the directory of its versions or, with a name, a data_dir.
        name: The dataset's name, perhaps with a config and a version.
        open_local: Opens the dataset, given the folder that stands for `root`.
    """
    root, copy = root.rstrip("/"), tempfile.TemporaryDirectory(prefix="tfds_seqfeat-")
    below = [part for part in (name or "").partition(":")[0].split("/") if part.strip(".")]
    # A name without a config may stand for the default one, which lies a level further down.
    folders = posixpath.join(root, *below), pathlib.Path(copy.name, *below)
    builder = open_local(copy.name) if _copy(*folders, with_configs=len(below) == 1) else None
    if builder is None or not builder.data_path.exists():
        raise tfds.core.DatasetNotFoundError(f"{root} holds no such dataset.")
    inside = pathlib.Path(os.path.relpath(builder.data_dir, copy.name))
    builder.info.update_data_dir(posixpath.join(root, *inside.parts))
    weakref.finalize(builder, copy.cleanup)
    return builder


def _copy(remote: str, local: pathlib.Path, with_configs: bool = False) -> bool:
    """Copies the descriptions in a folder or in its versions, and says whether there were any."""
    entries = {
        name: entry
        for name, entry in s3.entries(remote).items()
        if name not in (".", "..") and os.path.basename(name) == name
    }

    def copy_file(name: str) -> bool:
        size, etag = entries[name]
        assert etag is not None
        (local / name).write_bytes(s3.read(f"{remote}/{name}", etag, 0, size))
        return name == INFO_FILE

    def copy_folder(name: str) -> bool:
        return _copy(f"{remote}/{name}", local / name)

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        # The folder .config says which config is the default.
        if INFO_FILE in entries or local.name == ".config":
            local.mkdir(parents=True, exist_ok=True)
            files = [
                name
                for name, (size, etag) in entries.items()
                if etag and size <= _LARGEST_DESCRIPTION and not _DATA_FILE.search(name)
            ]
            return any(list(pool.map(copy_file, files)))
        folders = [
            name
            for name, entry in entries.items()
            if not entry.etag
            and (_VERSION.fullmatch(name) or (with_configs and "incomplete" not in name))
        ]
        return any(list(pool.map(copy_folder, folders)))
