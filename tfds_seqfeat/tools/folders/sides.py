"""The sides of a folder that may be paired, and the flags that would make them its fields."""

import collections
import re
import shlex
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from tfds_seqfeat.roles.signs import names_masks
from tfds_seqfeat.tools.folders.patterns import escaped
from tfds_seqfeat.tools.folders.scan import File
from tfds_seqfeat.tools.folders.split_names import is_split
from tfds_seqfeat.tools.writing.options import identifier

# More sides than this are clips or classes that happen to be numbered alike.
MOST_SIDES = 6
LEAST_PAIRED_SHARE = 2 / 3
SEPARATOR = re.compile(r"[_\- ]|\.(?!\d)")
# An ending with such a part tells the frames of a sequence apart, and names no field.
NUMBERED = re.compile(r"[._\- ]\d")
AS_IT_LIES = (
    "To build the folder as it lies, give --no-fields (fields=False), with --labels if its top "
    "folders are classes."
)

Parts = tuple[str, ...]
# A file, after the parts of its path.
Member = tuple[Parts, File]


class Side(NamedTuple):
    """The files of one would-be field.

    Attributes:
        title: The folder or ending that sets them apart.
        members: The files.
        fixed: The positions of the parts that are the same in all of them and pair nothing.
        ending: What their file names end in, before the suffix.
    """

    title: str
    members: list[Member]
    fixed: range
    ending: str = ""

    def key(self, member: Member) -> Parts:
        """Gives what is left of a path to pair it by."""
        parts, file = member
        steps = (*parts[:-1], file.stem[: len(file.stem) - len(self.ending)])
        return tuple(step.casefold() for n, step in enumerate(steps) if n not in self.fixed)

    def keys(self) -> set[Parts]:
        return set(map(self.key, self.members))

    def kind(self) -> tuple[str, int, str, bool]:
        """Gives the format and mode that most of the files have."""
        headers = (file.header for _, file in self.members)
        kinds = ((one.format, one.channels, one.dtype, one.has_palette) for one in headers)
        return collections.Counter(kinds).most_common(1)[0][0]

    def with_each_ending(self) -> Iterator[Side]:
        """Yields this side with each ending that all its files share, the shortest first."""
        for ending in endings(self.members[0][1].stem):
            if all(file.stem.casefold().endswith(ending.casefold()) for _, file in self.members):
                yield self._replace(ending=ending)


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


def endings(stem: str) -> list[str]:
    """Gives the ends of a name that start at a separator, the shortest first. The first is ""."""
    cuts = [found.start() for found in SEPARATOR.finditer(stem, 1)]
    return ["", *(stem[cut:] for cut in reversed(cuts))]


def by_part(members: list[Member], at: int) -> list[list[Member]]:
    """Groups files by the part of their path at one position."""
    groups: dict[str, list[Member]] = {}
    for parts, file in members:
        groups.setdefault(parts[at].casefold(), []).append((parts, file))
    return list(groups.values())


def pairing_of(cause: str, sides: list[Side], labels: bool) -> Pairing:
    """The first side has a name for the files of the others."""
    fields, masks, steps = dict[str, str](), [], _steps(sides[0], labels)
    has_colour = any(side.kind()[1] > 1 for side in sides)
    for side in sides:
        field = _field_name(side, taken=(*fields, "name", "label"))
        fields[field] = _pattern(side, steps)
        file_format, channels, _, has_palette = side.kind()
        # To take a grey photo for a mask costs some smoothness. The reverse gives wrong labels.
        is_plain_beside_colour = has_colour and file_format != "JPEG"
        is_named_so = names_masks(side.title + side.ending)
        if has_palette or (channels == 1 and (is_named_so or is_plain_beside_colour)):
            masks.append(field)
    skips = "{index}" not in steps and any(side.keys() != sides[0].keys() for side in sides)
    return Pairing(cause, fields, masks, skips)


def _field_name(side: Side, taken: Collection[str]) -> str:
    field = "image" if is_split(side.title) else identifier(side.title)
    while field in taken:
        field += "_" + identifier(side.kind()[0])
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
    suffixes = {file.name.removeprefix(file.stem).casefold() for _, file in side.members}
    suffix = escaped(*suffixes) if len(suffixes) == 1 else ".*"
    return "/".join(parts) + escaped(side.ending) + suffix
