"""Reads a folder's layout in the way that the user's options ask for."""

import pathlib
import shlex
from collections.abc import Mapping, Sequence

from tfds_seqfeat.codecs.encode import Storing
from tfds_seqfeat.features.leaves import walk
from tfds_seqfeat.roles.signs import Suspect, suspects
from tfds_seqfeat.tools.folders import report, trees
from tfds_seqfeat.tools.folders.layout import Layout, read_layout
from tfds_seqfeat.tools.folders.pairing import Paired, find_paired
from tfds_seqfeat.tools.folders.patterns import Patterns, escaped
from tfds_seqfeat.tools.folders.scan import Folder, has_images, scan, with_paths
from tfds_seqfeat.tools.folders.sides import (
    AS_IT_LIES,
    Member,
    PairedFolderError,
    Pairing,
    holds_masks,
    pairing_of,
)
from tfds_seqfeat.tools.writing import doubts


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
    if patterns:
        chosen, labels = patterns.trees(found), patterns.has_labels
    elif not has_images(found.tree):
        raise ValueError(f"{root} holds no image or video file.")
    elif fields or any(mask_names):
        chosen = trees.parallel_trees(found.tree, not _names(fields), _names(fields) + mask_names)
    else:
        if fields is not False and masks is not True:
            _check_not_paired(found.tree, labels)
        chosen = trees.single_tree(found.tree)
    layout = read_layout(chosen, mask_names, labels, storing, channels)
    _check_nothing_is_blended(layout, storing)
    if storing.apply_exif:
        report.check_orientations(layout)
    return layout, report.notes(layout, found), found.others


def _check_not_paired(root: Folder, labels: bool) -> None:
    """Refuses a folder whose masks or depths would be taken for more photos."""
    members = [Member(tuple(path.split("/")), file) for path, file in with_paths(root)]
    if not (found := find_paired(members, labels)):
        return
    photo, mask = ("/".join(side.members[0].parts) for side in (found.photos, found.masks))
    cause = f"files such as {mask} seem to belong to those such as {photo}"
    if not found.partners:
        raise _unmatched(root, cause, found)
    raise PairedFolderError(root.path, pairing_of(cause, found.photos, found.partners, labels))


def _check_nothing_is_blended(layout: Layout, storing: Storing) -> None:
    """Refuses to resize or compress a field that looks like masks, but was not called that."""

    def remedy(found: Sequence[Suspect]) -> list[str]:
        names = [suspect.path.partition("/")[0] for suspect in found]
        masks = shlex.join(word for name in names for word in ("--mask", name))
        roles = shlex.join(word for x in found for word in ("--role", f"{x.path}=image"))
        return [
            f"If they hold labels or depths, add {masks} (masks={names}).",
            f"If they are photos, build them as they are, and then run convert with {roles}.",
        ]

    fields = [leaf.field for leaf in walk(layout.features())]
    doubts.refuse(suspects(fields), fields, storing, remedy)


def _unmatched(root: Folder, cause: str, found: Paired) -> ValueError:
    below = "/{index}" * (len(found.masks.members[0].parts) - found.masks.fixed.stop)
    sides = {"photos": found.photos, "masks": found.masks}
    fields = {field: f"{{name}}/{escaped(side.title)}{below}.*" for field, side in sides.items()}
    masks = ["masks"] if holds_masks(found.masks, found.photos) else []
    return ValueError(
        f"In {root.path}, {cause}, so nothing was built. Their names do not match. If they share a "
        f"part, pair them with --fields photos=PATTERN masks=PATTERN --mask masks, and write "
        f"{{name}} for that part.\nTo keep them as two sequences of one example, build the folder "
        f"above the one that holds both, with:\n"
        f"  {shlex.join(Pairing(cause, fields, masks).flags())}\n{AS_IT_LIES}"
    )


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
