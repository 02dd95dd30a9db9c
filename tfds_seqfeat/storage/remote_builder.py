"""Opens a dataset that lies in a store.

TFDS reads a dataset's description through epath, which would import TensorFlow. So the small
files of that description are copied to a temporary folder, and TFDS opens the copy.
"""

import concurrent.futures
import os
import pathlib
import posixpath
import re
import tempfile
import weakref
from collections.abc import Callable

import tensorflow_datasets as tfds

from tfds_seqfeat.features import tfds_private
from tfds_seqfeat.features.tfds_private import FileInstruction
from tfds_seqfeat.storage import stores

INFO_FILE = "dataset_info.json"
_DATA_FILE = re.compile(r"\.(tfrecord|array_record|parquet|riegeli)|-\d{5,}-of-\d{5,}")
# A larger file is no part of a description, but something else that was left in the folder.
_LARGEST_DESCRIPTION = 64 << 20
_VERSION = re.compile(r"\d+\.\d+\.\d+")

# For each builder that was opened on a copy, the folder in which its records lie.
_folders = weakref.WeakKeyDictionary[tfds.core.DatasetBuilder, str]()


def remote_folder(builder: tfds.core.DatasetBuilder) -> str | None:
    """Gives the URL of a builder's prepared directory, unless that is a local one."""
    return builder.data_dir if stores.is_remote(builder.data_dir) else _folders.get(builder)


def in_store(
    builder: tfds.core.DatasetBuilder, files: list[FileInstruction]
) -> list[FileInstruction]:
    """Gives a builder's files under their true names. TFDS cannot hold the URLs of most stores."""
    if (folder := _folders.get(builder)) is None:
        return files
    return [f.replace(filename=_moved(f.filename, builder.data_dir, folder)) for f in files]


def open_remote(
    root: str, name: str | None, open_local: Callable[[str], tfds.core.DatasetBuilder]
) -> tfds.core.DatasetBuilder:
    """Gives a builder whose `data_dir` is the copy, and whose `remote_folder` is the original.

    Args:
        root: A prepared directory or the directory of its versions or, with a name, a data_dir.
        name: The dataset's name, perhaps with a config and a version.
        open_local: Opens the dataset, given the folder that stands for `root`.
    """
    root, copy = root.rstrip("/"), tempfile.TemporaryDirectory(prefix="tfds_seqfeat-")
    below = [part for part in (name or "").partition(":")[0].split("/") if part.strip(".")]
    # A name without a config may stand for the default one, which lies a level further down.
    folders = posixpath.join(root, *below), pathlib.Path(copy.name, *below)
    found = _copy(*folders, with_configs=len(below) == 1)
    if found and name and tfds_private.lacks_version_of_class(name, copy.name):
        found = False
    builder = open_local(copy.name) if found else None
    if builder is None or not builder.data_path.exists():
        raise tfds.core.DatasetNotFoundError(f"{root} holds no such dataset.")
    _folders[builder] = _moved(builder.data_dir, copy.name, root)
    weakref.finalize(builder, copy.cleanup)
    return builder


def _moved(path: str, local: str, remote: str) -> str:
    """Gives the URL of a path inside the folder `local`, which stands for `remote`."""
    return posixpath.join(remote, *pathlib.Path(path).relative_to(local).parts)


def _copy(remote: str, local: pathlib.Path, with_configs: bool = False) -> bool:
    """Copies the descriptions in a folder or in its versions, and says whether there were any."""
    entries = {
        name: entry
        for name, entry in stores.entries(remote).items()
        if name not in (".", "..") and os.path.basename(name) == name
    }
    files = {
        name: entry
        for name, entry in entries.items()
        if entry and entry.size <= _LARGEST_DESCRIPTION and not _DATA_FILE.search(name)
    }

    def copy_file(name: str) -> bool:
        file = stores.RemoteState(f"{remote}/{name}", *files[name])
        (local / name).write_bytes(stores.fetch(file, 0, file.size))
        return name == INFO_FILE

    def copy_folder(name: str) -> bool:
        return _copy(f"{remote}/{name}", local / name)

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        # The folder .config says which config is the default.
        if INFO_FILE in entries or local.name == ".config":
            local.mkdir(parents=True, exist_ok=True)
            return any(list(pool.map(copy_file, files)))
        folders = [
            name
            for name, entry in entries.items()
            if entry is None
            and (_VERSION.fullmatch(name) or (with_configs and "incomplete" not in name))
        ]
        return any(list(pool.map(copy_folder, folders)))
