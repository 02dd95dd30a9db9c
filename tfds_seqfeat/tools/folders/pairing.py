"""Recognises masks or depths beside photos, which a plain build would take for more photos.

Clips may be numbered alike or be stored in different ways, so most signs count only together. What
is found only ever leads to a refusal.
"""

import dataclasses
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from tfds_seqfeat.roles.signs import names_masks, words
from tfds_seqfeat.tools.folders.scan import File
from tfds_seqfeat.tools.folders.sides import Member, Side, endings, grouped, is_stored_as_mask
from tfds_seqfeat.tools.folders.split_names import is_split

# Among more sides than this, one is likely to show two signs by chance.
_MOST_SIDES = 6
_LEAST_PAIRED_SHARE = 2 / 3
# Unless their name says what they are, fewer masks than this share of the photos are stray copies.
_LEAST_UNNAMED_SHARE = 1 / 10
_PHOTO_WORD = re.compile(r"(jpeg)?(image|img|photo|frame|input)s?|rgb|colou?r")
_LAST_NUMBER = re.compile(r"(\d+)\D*$")


class Paired(NamedTuple):
    """Photos, and what seem to be their masks.

    Attributes:
        photos: The photos.
        masks: The files that show the most signs.
        partners: The sides that pair with the photos by name, unless the masks do not.
        signs: How many signs the masks show.
    """

    photos: Side
    masks: Side
    partners: list[Side]
    signs: int


def find_paired(members: list[Member], labels: bool) -> Paired | None:
    """With `labels`, the first folder below any split is a class, and so no side."""
    each = (found for sides in _divisions(members, labels) for found in _judged(sides))
    return max(each, key=lambda found: (bool(found.partners), found.signs), default=None)


def _divisions(members: list[Member], labels: bool) -> Iterator[list[Side]]:
    """Yields each way to divide the files: by a folder, by their name, or by their kind."""
    depths = {len(member.parts) for member in members}
    classes_at = int(all(is_split(member.parts[0]) for member in members)) if labels else -1
    last = min(depths) - 1
    for at in range(last):  # images/a.jpg and masks/a.png
        folders = grouped(("/".join(x.parts[at : at - last]), x) for x in members)
        if at != classes_at and sum(map(is_split, folders)) < 2:
            yield [Side(x, own, range(at, at + 1 + x.count("/"))) for x, own in folders.items()]
    if len(depths) > 1:
        return
    names = grouped((x.file.name, x) for x in members).values()
    if last > classes_at + 1 and len(names) <= _MOST_SIDES:  # a/photo.jpg and a/mask.png
        yield [Side(own[0].file.stem, own, range(last, last + 1)) for own in names]
    for titled in (  # a.jpg, and a_mask.png or a.png
        (("mask" if names_masks(x.file.stem) else "", x) for x in members),
        (("grey" if is_stored_as_mask(x.file) else "", x) for x in members),
        ((x.file.header.format, x) for x in members),
    ):
        yield [Side(title, own, range(0)) for title, own in grouped(titled).items()]


def _judged(sides: list[Side]) -> Iterator[Paired]:
    """Takes one side for the photos, and yields each other that shows enough signs."""
    unnamed = [side for side in sides if not names_masks(side.title)]
    if len(sides) < 2 or not unnamed:
        return
    photos = max(unnamed, key=_likeness_to_photos)
    if len(unnamed) == 2 and _would_be_masks(photos, *(x for x in unnamed if x is not photos)):
        (photos,) = (x for x in unnamed if x is not photos)
    if photos.is_file_name and re.search(r"\d", photos.title):  # It is a frame of a clip.
        return
    others = [side for side in sides if side is not photos]
    # The photos' names may have an ending too. The shortest that pairs anything is taken off.
    readings = ((x, [_partners(x, side) for side in others]) for x in photos.with_each_ending())
    photos, partners = next((x for x in readings if any(x[1])), (photos, [[]] * len(others)))
    pairs = [pair for pair in zip(others, partners, strict=True) if not _links(photos, pair[1])]
    every_partner = [partner for _, own in pairs for partner in own]
    for side, own in pairs:
        signs = _count_signs(photos, side, own)
        if len(sides) > _MOST_SIDES:
            is_paired = signs >= 3
        else:
            is_paired = signs >= 2 or _shows_enough_alone(photos, side, own)
        if is_paired and (own or side.is_folder):
            yield Paired(_without_links(photos, side), side, every_partner if own else [], signs)


def _partners(photos: Side, other: Side) -> list[Side]:
    """If most files are named after a photo, gives them as a side for each ending that they add."""
    found, orphans = [], []
    for member in other.members:
        fits = (x for x in endings(member.file.stem) if other.key(member, x) in photos.by_key)
        if (ending := next(fits, None)) is None:
            orphans.append(member)
        else:
            found.append((ending, member))
    groups = grouped(found)
    if len(found) < len(other.members) * _LEAST_PAIRED_SHARE or len(groups) > _MOST_SIDES:
        return []
    for ending, own in groups.items():  # The side's pattern will fit these too.
        own += [x for x in orphans if x.file.stem.casefold().endswith(ending.casefold())]
    return [
        Side(ending if ending and len(groups) > 1 else other.title, own, other.fixed, ending)
        for ending, own in groups.items()
    ]


def _pairs(photos: Side, partner: Side) -> Iterator[tuple[File, File]]:
    return ((photos.by_key[x], file) for x, file in partner.by_key.items() if x in photos.by_key)


def _would_be_masks(side: Side, other: Side) -> bool:
    """Of two sides that are named and stored alike, only pixels tell which has the photos."""
    is_tied = _likeness_to_photos(side) == _likeness_to_photos(other)
    return is_tied and _is_drawn_on(other, side)


def _is_drawn_on(photos: Side, partner: Side) -> bool:
    """Says whether files have the names and sizes of the photos, and the flat areas of labels."""
    agree = [photo.header.size == file.header.size for photo, file in _pairs(photos, partner)]
    return bool(agree) and all(agree) and partner.is_flat_beside(photos)


def _shows_enough_alone(photos: Side, side: Side, partners: list[Side]) -> bool:
    """One of a few folders is seldom a clip if it is named or stored as masks are."""
    is_stored_so = side.is_stored_as_masks and not photos.is_stored_as_masks
    is_enough = len(side.members) >= len(photos.members) * _LEAST_UNNAMED_SHARE
    if side.is_folder and (names_masks(side.title) or (is_stored_so and is_enough)):
        return True
    return any(_is_drawn_on(photos, partner) for partner in partners)


def _count_signs(photos: Side, side: Side, partners: list[Side]) -> int:
    is_named = names_masks(side.title)
    is_enough = is_named or len(side.members) >= len(photos.members) * _LEAST_UNNAMED_SHARE
    is_one_to_one = any(
        x.by_key.keys() == photos.by_key.keys() and x.kind != photos.kind for x in partners
    )
    return (
        is_named
        + (side.is_stored_as_masks != photos.is_stored_as_masks)
        + (is_enough and any(_shares_names(photos, partner) for partner in partners))
        + is_one_to_one
        + (_names_photos(photos) and (is_named or is_one_to_one))
    )


def _shares_names(photos: Side, partner: Side) -> bool:
    """Says whether names agree for a better reason than that each class or clip counts anew."""
    if partner.is_file_name:  # a/front.jpg and a/label.jpg are two photos.
        return partner.is_stored_as_masks or partner.kind != photos.kind
    if not partner.is_folder:
        return True
    sizes = {(photo.header.size, file.header.size) for photo, file in _pairs(photos, partner)}
    have_own_sizes = len(sizes) > 1 and all(photo == mask for photo, mask in sizes)
    numbers = (_LAST_NUMBER.search(key[-1]) for key in partner.by_key)
    only_count = all(number and int(number[1]) <= 2 * len(photos.members) for number in numbers)
    return have_own_sizes or not only_count or bool(partner.ending and not photos.ending)


def _likeness_to_photos(side: Side) -> tuple[bool, bool, int]:
    return _names_photos(side), not side.is_stored_as_masks, len(side.members)


def _names_photos(side: Side) -> bool:
    """`JPEGImages` and `train_rgb` do, but `cat_photos` is a class."""
    own = [word for word in words(side.title) if not is_split(word)]
    return bool(own) and all(map(_PHOTO_WORD.fullmatch, own))


def _links(photos: Side, partners: list[Side]) -> bool:
    """Says whether these partners are the photos themselves, linked into a second tree."""
    firsts = (next(_pairs(photos, partner)) for partner in partners)
    return any(os.path.samefile(photo.path, file.path) for photo, file in firsts)


def _without_links(photos: Side, masks: Side) -> Side:
    """Of photos that are linked into several trees, keeps those in the trees with masks."""
    if len({os.path.realpath(x.file.path) for x in photos.members}) == len(photos.members):
        return photos
    at = masks.fixed.start
    trees = {member.parts[:at] for member in masks.members}
    beside = [member for member in photos.members if member.parts[:at] in trees]
    return dataclasses.replace(photos, members=beside or photos.members)
