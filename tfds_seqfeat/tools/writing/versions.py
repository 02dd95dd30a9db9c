"""Chooses the version that a dataset is written as, and deletes earlier ones."""

import json
import os
import pathlib
import shutil

import tensorflow_datasets as tfds

from tfds_seqfeat.features import tfds_private


def latest_metadata(dataset: pathlib.Path) -> dict[str, object] | None:
    """Gives None if the dataset's folder has no version."""
    versions = _versions(dataset)
    return _metadata(dataset, versions[-1]) if versions else None


def version_for(dataset: pathlib.Path, fingerprint: str) -> tfds.core.Version:
    """Gives the latest version if it has this fingerprint, and otherwise the next."""
    if not (versions := _versions(dataset)):
        return tfds.core.Version("1.0.0")
    latest = versions[-1]
    is_same = _metadata(dataset, latest).get("fingerprint") == fingerprint
    return latest if is_same else tfds.core.Version(f"{latest.major + 1}.0.0")


def earlier_versions(dataset: pathlib.Path) -> list[pathlib.Path]:
    return [dataset / str(version) for version in _versions(dataset)[:-1]]


def delete_earlier_versions(dataset: pathlib.Path) -> None:
    for folder in earlier_versions(dataset):
        shutil.rmtree(folder)


def _versions(dataset: pathlib.Path) -> list[tfds.core.Version]:
    return tfds_private.list_all_versions(os.fspath(dataset))


def _metadata(dataset: pathlib.Path, version: tfds.core.Version) -> dict[str, object]:
    path = dataset / str(version) / "metadata.json"
    return json.loads(path.read_text()) if path.exists() else {}
