"""Reads a folder's layout in the way that the user's options ask for."""

from __future__ import annotations

import pathlib
import shlex
from collections.abc import Mapping, Sequence

from tfds_seqfeat.codecs.encode import Storing
from tfds_seqfeat.tools.folders import report, trees
from tfds_seqfeat.tools.folders.layout import Layout, read_layout
from tfds_seqfeat.tools.folders.pairing import PairedFolderError, find_pairing
from tfds_seqfeat.tools.folders.patterns import Patterns
from tfds_seqfeat.tools.folders.scan import has_images, scan


def read_folder(
    root: pathlib.Path,
    data_dir: pathlib.Path,
    fields: Mapping[str, str] | Sequence[str] | bool | None,
    masks: Sequence[str] | bool,
    labels: bool,
    storing: Storing,
    channels: int | None,
    progress: bool,
) -> tuple[Layout, list[str], list[str]]:
    """Gives the layout, notes on it, and the files that are no images.

    The options are those of `SequenceFolder`.
    """
    mask_names = [""] if masks is True else _names(masks)
    if masks is True and fields:
        raise ValueError("Beside --fields, say which field holds masks: --mask NAME.")
    patterns = Patterns(fields) if isinstance(fields, Mapping) and fields else None
    if patterns:
        _check_beside_patterns(patterns, _names(fields), mask_names, labels)
    found = scan(root, data_dir, patterns.fit if patterns else lambda path: True, progress)
    hints = []
    if patterns:
        chosen, labels = patterns.trees(found), patterns.has_labels
    elif not has_images(found.tree):
        raise ValueError(f"{root} holds no image or video file.")
    elif fields or any(mask_names):
        chosen = trees.parallel_trees(found.tree, not _names(fields), _names(fields) + mask_names)
    else:
        if fields is not False and masks is not True:
            if pairing := find_pairing(found.tree, labels):
                raise PairedFolderError(str(root), pairing)
            if pairing := find_pairing(found.tree, labels, sparse=True):
                hints = [
                    f"Some files seem to be pairs. To pair them: {shlex.join(pairing.flags())}"
                ]
        chosen = trees.single_tree(found.tree)
    layout = read_layout(chosen, mask_names, labels, storing, channels)
    if storing.apply_exif:
        report.check_orientations(layout)
    return layout, hints + report.notes(layout, found), found.others


def _names(given: Mapping[str, str] | Sequence[str] | bool | None) -> list[str]:
    if isinstance(given, str):
        return [given]
    return [] if given is None or isinstance(given, bool) else list(given)


def _check_beside_patterns(
    patterns: Patterns, fields: list[str], masks: list[str], labels: bool
) -> None:
    for mask in masks:
        if mask.casefold() not in map(str.casefold, fields):
            raise ValueError(f"--mask names {mask!r}, but the fields are {fields}.")
    if labels and not patterns.has_labels:
        raise ValueError("With patterns, write {label} where the path names the class.")
