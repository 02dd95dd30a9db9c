"""Reads a folder's layout in the way that the user's options ask for."""

import pathlib
import shlex
from collections.abc import Mapping, Sequence

from tfds_seqfeat.codecs.encode import Storing
from tfds_seqfeat.tools.folders import report, trees
from tfds_seqfeat.tools.folders.layout import Layout, read_layout
from tfds_seqfeat.tools.folders.mask_signs import Masked, are_classes, find_masks
from tfds_seqfeat.tools.folders.pairing import paired_sides
from tfds_seqfeat.tools.folders.patterns import Patterns, escaped
from tfds_seqfeat.tools.folders.scan import Folder, has_images, scan, with_paths
from tfds_seqfeat.tools.folders.sides import AS_IT_LIES, PairedFolderError, Pairing, pairing_of
from tfds_seqfeat.tools.folders.split_names import is_split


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
    if storing.apply_exif:
        report.check_orientations(layout)
    return layout, report.notes(layout, found), found.others


def _check_not_paired(root: Folder, labels: bool) -> None:
    """Refuses a folder whose masks or depths would be taken for more photos."""
    members = [(tuple(path.split("/")), file) for path, file in with_paths(root)]
    # With labels, the user has said that the first folder below any split is a class.
    classes_at = int(all(is_split(parts[0]) for parts, _ in members)) if labels else None
    levels = [at for at in range(min(len(parts) for parts, _ in members)) if at != classes_at]
    if (sides := paired_sides(members, levels)) and not are_classes(sides):
        raise PairedFolderError(root.path, pairing_of("the files come in pairs", sides, labels))
    if found := find_masks(members, levels):
        photo, mask = ("/".join(side.members[0][0]) for side in (found.photos, found.masks))
        cause = f"files such as {mask} look like the masks or depths of those such as {photo}"
        if not found.partners:
            raise _unmatched(root, cause, found)
        sides = [found.photos, *found.partners]
        raise PairedFolderError(root.path, pairing_of(cause, sides, labels))


def _unmatched(root: Folder, cause: str, found: Masked) -> ValueError:
    titles = {"photos": found.photos.title, "masks": found.masks.title}
    fields = {field: f"{{name}}/{escaped(title)}/{{index}}.*" for field, title in titles.items()}
    return ValueError(
        f"In {root.path}, {cause}, so nothing was built. Their names do not match. If they share a "
        f"part, pair them with --fields photos=PATTERN masks=PATTERN --mask masks, and write "
        f"{{name}} for that part.\nTo keep them as two sequences of one example, build the folder "
        f"above the one that holds both, with:\n"
        f"  {shlex.join(Pairing(cause, fields, ['masks']).flags())}\n{AS_IT_LIES}"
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
