"""Chooses the version that a dataset is written as, and deletes earlier ones."""

import json
import os
import pathlib
import shutil

import tensorflow_datasets as tfds

from tfds_seqfeat.features import tfds_private


def latest_metadata(dataset: pathlib.Path) -> dict[str, object] | None:
    """Gives None if the dataset's folder has no version."""
    if not (versions := tfds_private.list_all_versions(os.fspath(dataset))):
        return None
    path = dataset / str(versions[-1]) / "metadata.json"
    return json.loads(path.read_text()) if path.exists() else {}


def version_for(dataset: pathlib.Path, fingerprint: str | None) -> tfds.core.Version:
    """Gives the latest version if it has this fingerprint, and otherwise the next."""
    if (metadata := latest_metadata(dataset)) is None:
        return tfds.core.Version("1.0.0")
    latest = tfds_private.list_all_versions(os.fspath(dataset))[-1]
    is_same = fingerprint is not None and metadata.get("fingerprint") == fingerprint
    return latest if is_same else tfds.core.Version(f"{latest.major + 1}.0.0")


def earlier_versions(dataset: pathlib.Path) -> list[pathlib.Path]:
    versions = tfds_private.list_all_versions(os.fspath(dataset))
    return [dataset / str(version) for version in versions[:-1]]


def delete_earlier_versions(dataset: pathlib.Path) -> None:
    for folder in earlier_versions(dataset):
        shutil.rmtree(folder)
