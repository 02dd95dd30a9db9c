"""The sides of a folder that may be paired, and the flags that would make them its fields."""

import collections
import dataclasses
import functools
import re
import shlex
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from tfds_seqfeat.roles.signs import names_masks
from tfds_seqfeat.tools.folders.headers import flat_share
from tfds_seqfeat.tools.folders.patterns import escaped
from tfds_seqfeat.tools.folders.scan import File
from tfds_seqfeat.tools.folders.split_names import is_split
from tfds_seqfeat.tools.writing.options import identifier

_SEPARATOR = re.compile(r"[_\- ]|\.(?!\d)")
# An ending with such a part tells the frames of a sequence apart, and names no field.
_NUMBERED = re.compile(r"[._\- ]\d")
# In labels, at least this share of the pixels equals its neighbour, and in photos at most that one.
_FLAT_AS_LABELS, _FLAT_AS_PHOTOS = 0.9, 0.7
_FILES_DECODED = 3
AS_IT_LIES = (
    "To build the folder as it lies, give --no-fields (fields=False), with --labels if its top "
    "folders are classes."
)

Parts = tuple[str, ...]


class Member(NamedTuple):
    """A file, and the parts of its path."""

    parts: Parts
    file: File


@dataclasses.dataclass(frozen=True)
class Side:
    """The files of one would-be field.

    Attributes:
        title: What sets them apart.
        members: The files.
        fixed: The positions of the parts that are the same in all of them and pair nothing. There
            are none if the files lie among those of the other sides.
        ending: What their file names end in, before the suffix.
    """

    title: str
    members: list[Member]
    fixed: range
    ending: str = ""

    @property
    def is_file_name(self) -> bool:
        return len(self.members[0].parts) - 1 in self.fixed

    @property
    def is_folder(self) -> bool:
        return bool(self.fixed) and not self.is_file_name

    @functools.cached_property
    def by_key(self) -> dict[Parts, File]:
        return {self.key(member, self.ending): member.file for member in self.members}

    @functools.cached_property
    def kind(self) -> tuple[str, int, str, bool]:
        """The format and mode that most of the files have."""
        headers = (file.header for _, file in self.members)
        kinds = ((x.format, x.channels, x.dtype, x.has_palette) for x in headers)
        return collections.Counter(kinds).most_common(1)[0][0]

    @functools.cached_property
    def is_stored_as_masks(self) -> bool:
        return 2 * sum(is_stored_as_mask(file) for _, file in self.members) >= len(self.members)

    @functools.cached_property
    def _flat_shares(self) -> list[float]:
        some = self.members[:: -(-len(self.members) // _FILES_DECODED)]
        shares = (flat_share(file.path, file.header) for _, file in some)
        return [share for share in shares if share is not None]

    def is_flat_beside(self, photos: Side) -> bool:
        """Says whether a few of its files are areas of one value, as those photos are not."""
        return (
            min(self._flat_shares, default=0) >= _FLAT_AS_LABELS
            and max(photos._flat_shares, default=1) <= _FLAT_AS_PHOTOS
        )

    def key(self, member: Member, ending: str) -> Parts:
        """Gives what is left of a path to pair it by."""
        stem = member.file.stem
        steps = (*member.parts[:-1], stem[: len(stem) - len(ending)])
        return tuple(step.casefold() for n, step in enumerate(steps) if n not in self.fixed)

    def with_each_ending(self) -> Iterator[Side]:
        """Yields this side with each ending that all its files share, the shortest first."""
        for ending in endings(self.members[0].file.stem):
            if all(file.stem.casefold().endswith(ending.casefold()) for _, file in self.members):
                yield dataclasses.replace(self, ending=ending)


class Pairing(NamedTuple):
    """A way to pair a folder's files.

    Attributes:
        cause: What makes them look paired.
        fields: The pattern of each field.
        masks: The fields that look like masks.
        skips: Whether some single images lack a partner, and would have to be left out.
    """

    cause: str
    fields: dict[str, str]
    masks: list[str]
    skips: bool = False

    def flags(self) -> list[str]:
        patterns = [f"{field}={pattern}" for field, pattern in self.fields.items()]
        masks = [word for mask in self.masks for word in ("--mask", mask)]
        return ["--fields", *patterns, *masks, *["--skip-bad"] * self.skips]


class PairedFolderError(ValueError):
    """A folder looks paired, but no option says what to do with that."""

    def __init__(self, root: str, pairing: Pairing, command: Sequence[str] = ()) -> None:
        self.root, self.pairing = root, pairing
        how = ", and leave out each file that lacks a partner" if pairing.skips else ""
        lines = [
            f"In {root}, {pairing.cause}, so nothing was built. To pair them{how}, run:",
            "  " + shlex.join([*(command or ["tfds-seqfeat", "build", root]), *pairing.flags()]),
        ]
        if not command:
            skip = ", skip_bad=True" if pairing.skips else ""
            lines.append(f"In Python, give fields={pairing.fields}, masks={pairing.masks}{skip}.")
        super().__init__("\n".join([*lines, AS_IT_LIES]))


def is_stored_as_mask(file: File) -> bool:
    header = file.header
    return (header.has_palette or header.channels == 1) and header.format not in ("JPEG", "video")


def endings(stem: str) -> list[str]:
    """Gives the ends of a name that start at a separator, the shortest first. The first is ""."""
    ends = [stem[found.start() :] for found in _SEPARATOR.finditer(stem, 1)]
    return ["", *(end for end in reversed(ends) if not _NUMBERED.search(end))]


def grouped(titled: Iterable[tuple[str, Member]]) -> dict[str, list[Member]]:
    """Groups files by their titles, in any letter case."""
    spellings, groups = dict[str, str](), dict[str, list[Member]]()
    for title, member in titled:
        groups.setdefault(spellings.setdefault(title.casefold(), title), []).append(member)
    return groups


def holds_masks(side: Side, photos: Side) -> bool:
    """To take a grey photo for a mask costs some smoothness. The reverse gives wrong labels."""
    file_format, channels, _, has_palette = side.kind
    is_plain_beside_colour = file_format != "JPEG" and photos.kind[1] > 1
    is_named_so = names_masks(side.title + side.ending)
    if has_palette or channels != 1:
        return has_palette
    return is_named_so or is_plain_beside_colour or side.is_flat_beside(photos)


def pairing_of(cause: str, photos: Side, partners: list[Side], labels: bool) -> Pairing:
    # Where only suffixes tell files apart, a pattern that ends in a star would mix them up.
    if any(not side.fixed and side.ending == photos.ending for side in partners):
        photos, *partners = map(_of_commonest_suffix, (photos, *partners))
    fields, masks, steps = dict[str, str](), [], _steps(photos, labels)
    for side in (photos, *partners):
        is_mask = side is not photos and holds_masks(side, photos)
        field = _field_name(side, is_mask, taken=(*fields, "name", "label"))
        fields[field] = _pattern(side, steps)
        if is_mask:
            masks.append(field)
    some_lack = any(side.by_key.keys() != photos.by_key.keys() for side in partners)
    return Pairing(cause, fields, masks, skips=some_lack and "{index}" not in steps)


def _field_name(side: Side, is_mask: bool, taken: Collection[str]) -> str:
    title = side.title if side.fixed else side.ending
    field = identifier(title) if title and not is_split(title) else "mask" if is_mask else "image"
    while field in taken:
        field += "_" + identifier(side.kind[0])
    return field


def _steps(side: Side, labels: bool) -> list[str]:
    """Words each part of the path that pairs files: a placeholder, or a folder that all share."""
    columns = zip(*(parts for parts, _ in side.members), strict=True)
    *folders, _ = (column for n, column in enumerate(columns) if n not in side.fixed)
    placeholders = iter(["{label}"] * labels + ["{name}"])
    steps = []
    for column in folders:
        if all(map(is_split, set(column))):
            steps.append("{split}")
        elif not labels and len({part.casefold() for part in column}) == 1:
            steps.append(escaped(column[0]))
        else:
            steps.append(next(placeholders, "{index}"))
    return [*steps, next(placeholders, "{index}")]


def _pattern(side: Side, steps: list[str]) -> str:
    first, shared = side.members[0][0], iter(steps)
    parts = (escaped(part) if n in side.fixed else next(shared) for n, part in enumerate(first))
    if len(first) - 1 in side.fixed:
        return "/".join(parts)
    suffixes = set(map(_suffix, side.members))
    suffix = escaped(*suffixes) if len(suffixes) == 1 else ".*"
    return "/".join(parts) + escaped(side.ending) + suffix


def _suffix(member: Member) -> str:
    return member.file.name.removeprefix(member.file.stem).casefold()


def _of_commonest_suffix(side: Side) -> Side:
    by_suffix = grouped((_suffix(member), member) for member in side.members)
    return dataclasses.replace(side, members=max(by_suffix.values(), key=len))
