"""Checks the options that say how, and where, a dataset is stored."""

import hashlib
import json
import os
import pathlib
import re
import unicodedata
from collections.abc import Iterable

import tensorflow_datasets as tfds

from tfds_seqfeat.codecs.encode import Storing
from tfds_seqfeat.features.image import encoding_with_quality
from tfds_seqfeat.features.leaves import walk
from tfds_seqfeat.features.tfds_private import Feature
from tfds_seqfeat.steps.resize import Resize
from tfds_seqfeat.storage.record_files import FORMATS
from tfds_seqfeat.storage.stores import is_remote

ENCODINGS = ("zstd", "png", "jpeg")

Path = str | os.PathLike[str]


def storing_for(
    encoding: str | None,
    quality: int | None,
    min_side: int | None,
    max_side: int | None,
    apply_exif: bool,
) -> Storing:
    if encoding not in (None, *ENCODINGS):
        raise ValueError(f"encoding must be one of {ENCODINGS}, but is {encoding!r}.")
    encoding = encoding_with_quality(encoding, quality)
    if min_side is None and max_side is None:
        return Storing(encoding, apply_exif, quality)
    scaling = Resize(min_side=min_side, max_side=max_side).for_storing()
    return Storing(encoding, apply_exif, quality, scaling)


def file_format(given: str | tfds.core.FileFormat | None) -> tfds.core.FileFormat:
    name = getattr(given, "value", given) or "tfrecord"
    if name not in FORMATS:
        raise ValueError(f"file_format must be one of {FORMATS}, but is {name!r}.")
    return tfds.core.FileFormat(name)


def digest(parts: Iterable[object]) -> str:
    """Gives a short text that changes whenever one of the parts would print differently."""
    state = hashlib.sha256()
    for part in parts:
        state.update(ascii(part).encode())
    return state.hexdigest()


def described(features: Feature) -> tuple[str, list[list[str]]]:
    """Gives all that is stored of the features: their JSON lacks the names of classes."""
    labels = (leaf.feature for leaf in walk(features))
    names = [label.names for label in labels if isinstance(label, tfds.features.ClassLabel)]
    return json.dumps(features.to_json(), sort_keys=True), names


def local_folder(path: Path, what: str, remedy: str) -> pathlib.Path:
    if is_remote(path):
        raise ValueError(f"{what} must be a local folder, but is {os.fspath(path)}. {remedy}")
    return pathlib.Path(path).expanduser().resolve()


def output_folder(data_dir: Path | None) -> pathlib.Path:
    """A dataset appears whole because its folder is renamed, which no object store can do."""
    return local_folder(
        data_dir or tfds.core.constants.DATA_DIR,
        "The data_dir of a new dataset",
        "Build it locally, and copy the result with `aws s3 sync` or `gcloud storage rsync -r`.",
    )


def checked_name(name: str) -> str:
    if name != identifier(name):
        raise ValueError(f"TFDS cannot name a dataset {name!r}. Try {identifier(name)!r}.")
    return name


def identifier(text: str) -> str:
    """Makes a name that TFDS accepts for a dataset."""
    letters = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().lower()
    name = re.sub(r"[^a-z0-9]+", "_", letters).strip("_")
    return name if name[:1].isalpha() else f"images_{name}".rstrip("_")
