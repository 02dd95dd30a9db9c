"""Recognises masks or depths beside photos, where the files do not pair one to one.

Classes and clips may be numbered alike, be stored in different ways, or be called `mask`. So no one
sign is enough, and it takes two to tell a folder of masks from those.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tfds_seqfeat.roles.signs import names_masks, words
from tfds_seqfeat.tools.folders.scan import File
from tfds_seqfeat.tools.folders.sides import (
    LEAST_PAIRED_SHARE,
    MOST_SIDES,
    NUMBERED,
    Member,
    Parts,
    Side,
    by_part,
    endings,
)
from tfds_seqfeat.tools.folders.split_names import is_split

_PHOTO_WORD = re.compile(r"(jpeg)?(image|img|photo|frame|input)s?|rgb|colou?r")
_LAST_NUMBER = re.compile(r"(\d+)\D*$")
# Unless their name says what they are, fewer masks than this share of the photos are stray copies.
_LEAST_UNNAMED_SHARE = 1 / 10


class Masked(NamedTuple):
    """Photos, and what seem to be their masks.

    Attributes:
        photos: The photos.
        masks: The files that show the signs.
        partners: The sides that pair with the photos by name, unless the masks do not.
    """

    photos: Side
    masks: Side
    partners: list[Side]


def find_masks(members: list[Member], levels: Sequence[int]) -> Masked | None:
    """`levels` are the positions in a path that may tell the sides apart."""
    for at in levels:
        if all(at < len(parts) - 1 for parts, _ in members) and (found := _in_folders(members, at)):
            return found
    return next((found for found in _among_photos(members) if found.partners), None)


def are_classes(sides: Sequence[Side]) -> bool:
    """Says whether folders that pair one to one are just numbered alike, and show no sign."""
    first = sides[0]
    are_folders = bool(first.fixed) and first.fixed.stop < len(first.members[0][0])
    return (
        are_folders
        and len({side.kind()[1:] for side in sides}) == 1
        and not any(x.ending or names_masks(x.title) or _names_photos(x) for x in sides)
        and _are_counted(first.keys(), len(first.members))
    )


def _in_folders(members: list[Member], at: int) -> Masked | None:
    sides = [Side(group[0][0][at], group, range(at, at + 1)) for group in by_part(members, at)]
    unnamed = [side for side in sides if not names_masks(side.title)]
    if not unnamed or any(is_split(side.title) for side in sides):
        return None
    photos = max(unnamed, key=lambda x: (not _mostly_masks(x), _names_photos(x), len(x.members)))
    others = [side for side in sides if side is not photos]
    are_few, are_pictures = len(sides) <= MOST_SIDES, not _mostly_masks(photos)
    for side in others:
        is_named, is_stored = names_masks(side.title), are_pictures and _mostly_masks(side)
        # Among many folders one is more likely to show a sign by chance, so it needs all three.
        if not ((is_named or is_stored) if are_few else (is_named and is_stored)):
            continue
        found = _matched(photos, side)
        signs = is_named + is_stored + _share_names(found)
        if signs >= (2 if are_few else 3) or (are_few and is_named and _names_photos(photos)):
            if not found.partners:
                return found
            partners = [one for other in others for one in _partners(found.photos, other)]
            return found._replace(partners=partners)
    return None


def _among_photos(members: list[Member]) -> Iterator[Masked]:
    """Yields the ways in which masks may lie in the same folders as their photos."""
    named = [(parts, file) for parts, file in members if names_masks(file.stem)]
    rest = [(parts, file) for parts, file in members if not names_masks(file.stem)]
    if named and rest:  # a.jpg and a_mask.png
        yield _matched(Side("image", rest, range(0)), Side("mask", named, range(0)))
        last = len(members[0][0]) - 1
        if last and all(len(parts) - 1 == last for parts, _ in members):  # a/x.jpg and a/mask.png
            commonest = (max(by_part(files, last), key=len) for files in (rest, named))
            photos, masks = (Side(x[0][1].stem, x, range(last, last + 1)) for x in commonest)
            if _mostly_masks(masks) and not re.search(r"\d", photos.title):
                yield _matched(photos, masks)
    stored = [(parts, file) for parts, file in members if _is_stored_as_mask(file)]
    rest = [(parts, file) for parts, file in members if not _is_stored_as_mask(file)]
    if rest and len(stored) >= len(rest) * _LEAST_UNNAMED_SHARE:  # a.jpg and a.png
        yield _matched(Side("image", rest, range(0)), Side("mask", stored, range(0)))


def _matched(photos: Side, masks: Side) -> Masked:
    """Takes the shortest ending off the photos' names that lets the masks pair with them."""
    for reading in photos.with_each_ending():
        if not NUMBERED.search(reading.ending) and (partners := _partners(reading, masks)):
            return Masked(reading, masks, partners)
    return Masked(photos, masks, [])


def _partners(photos: Side, other: Side) -> list[Side]:
    """If most files are named after a photo, gives them as a side for each ending that they add."""
    if len({len(parts) for parts, _ in photos.members}) > 1:
        return []
    names, groups = photos.keys(), dict[str, list[Member]]()
    for member in other.members:
        each = (ending for ending in endings(member[1].stem) if not NUMBERED.search(ending))
        ending = next((x for x in each if other._replace(ending=x).key(member) in names), None)
        if ending is not None:
            groups.setdefault(ending, []).append(member)
    is_most = sum(map(len, groups.values())) >= len(other.members) * LEAST_PAIRED_SHARE
    if not is_most or len(groups) > MOST_SIDES:
        return []
    return [
        Side(ending if ending and len(groups) > 1 else other.title, group, other.fixed, ending)
        for ending, group in groups.items()
    ]


def _share_names(found: Masked) -> bool:
    """Says whether the masks pair with the photos by more than chance would explain."""
    is_enough = len(found.masks.members) >= len(found.photos.members) * _LEAST_UNNAMED_SHARE
    if not found.partners or not (is_enough or names_masks(found.masks.title)):
        return False
    side = max(found.partners, key=lambda side: len(side.members))
    photos = {found.photos.key(member): member[1] for member in found.photos.members}
    sizes = {(photos[side.key(one)].header.size, one[1].header.size) for one in side.members}
    have_own_sizes = len(sizes) > 1 and all(photo == mask for photo, mask in sizes)
    add_an_ending = bool(side.ending) and not found.photos.ending
    return add_an_ending or have_own_sizes or not _are_counted(side.keys(), len(photos))


def _are_counted(keys: Iterable[Parts], files: int) -> bool:
    """Says whether names only count files, as each class or clip does anew, perhaps with gaps."""
    numbers = (_LAST_NUMBER.search(key[-1]) for key in keys)
    return all(number and int(number[1]) <= 2 * files for number in numbers)


def _is_stored_as_mask(file: File) -> bool:
    header = file.header
    return (header.has_palette or header.channels == 1) and header.format not in ("JPEG", "video")


def _mostly_masks(side: Side) -> bool:
    return 2 * sum(_is_stored_as_mask(file) for _, file in side.members) >= len(side.members)


def _names_photos(side: Side) -> bool:
    """`JPEGImages` and `train_rgb` do, but `cat_photos` is a class."""
    own = [word for word in words(side.title) if not is_split(word)]
    return bool(own) and all(map(_PHOTO_WORD.fullmatch, own))
