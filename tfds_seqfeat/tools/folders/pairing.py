"""Recognises a folder whose files plainly come in pairs, and words the patterns that build it.

Files are paired if their names correspond one to one, across trees or across endings, and the two
sides differ in format or mode. Built as it lies, such a folder would take masks for photos.
"""

from __future__ import annotations

import collections
import itertools
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tfds_seqfeat.tools.folders.patterns import escaped
from tfds_seqfeat.tools.folders.scan import File, Folder, with_paths
from tfds_seqfeat.tools.folders.split_names import is_split
from tfds_seqfeat.tools.writing.options import identifier

# More sides than this are clips or classes that happen to be numbered alike.
_MOST_SIDES = 6
_LEAST_PAIRED_SHARE = 2 / 3
_SEPARATOR = re.compile(r"[_\- ]|\.(?!\d)")
_MASK_WORDS = re.compile(
    r"mask|label|annot|seg|truth|trimap|depth|disp|semantic|instance|(?<![a-z])(gt|ann)(?![a-z])"
)

Parts = tuple[str, ...]
Member = tuple[Parts, File]


class Pairing(NamedTuple):
    """The pattern of each field, and the fields that look like masks."""

    fields: dict[str, str]
    masks: list[str]

    def flags(self) -> list[str]:
        patterns = [f"{field}={pattern}" for field, pattern in self.fields.items()]
        return ["--fields", *patterns, *(word for m in self.masks for word in ("--mask", m))]


class PairedFolderError(ValueError):
    """A folder is plainly paired, but no option says what to do with that."""

    def __init__(self, root: str, pairing: Pairing, command: Sequence[str] = ()) -> None:
        self.root, self.pairing = root, pairing
        words = shlex.join([*(command or ["tfds-seqfeat", "build", root]), *pairing.flags()])
        python = f"In Python, give fields={pairing.fields!r}, masks={pairing.masks!r}.\n"
        super().__init__(
            f"The files in {root} come in pairs, so nothing was built. To pair them, run:\n"
            f"  {words}\n{'' if command else python}"
            f"To build the folder as it lies, give --no-fields (fields=False)."
        )


class _Side(NamedTuple):
    """The files of one would-be field.

    Attributes:
        title: The folder or ending that sets them apart.
        members: The files, each with the parts of its path.
        fixed: The positions of the parts that are the same in all of them and pair nothing.
        ending: What their file names end in, before the suffix.
    """

    title: str
    members: list[Member]
    fixed: range
    ending: str = ""

    def keys(self) -> set[Parts]:
        """Gives what is left of each path to pair it by."""
        found = set()
        for parts, file in self.members:
            steps = (*parts[:-1], file.stem[: len(file.stem) - len(self.ending)])
            found.add(tuple(step.casefold() for n, step in enumerate(steps) if n not in self.fixed))
        return found

    def kind(self) -> tuple[str, int, str, bool]:
        """Gives the format and mode that most of the files have."""
        headers = (file.header for _, file in self.members)
        kinds = ((one.format, one.channels, one.dtype, one.has_palette) for one in headers)
        return collections.Counter(kinds).most_common(1)[0][0]


def find_pairing(root: Folder, labels: bool, sparse: bool = False) -> Pairing | None:
    """With `sparse`, it is enough that one side has a name for each file of the others."""
    members = [(tuple(path.split("/")), file) for path, file in with_paths(root)]
    shallowest = min((len(parts) for parts, _ in members), default=0)
    # With labels, the user has said that the first folder below any split is a class.
    classes_at = int(all(is_split(parts[0]) for parts, _ in members)) if labels else None
    candidates = itertools.chain(
        (_by_part(members, at, sparse) for at in range(shallowest) if at != classes_at),
        _by_ending(members),
    )
    for sides in candidates:
        is_most = sum(len(side.members) for side in sides) >= len(members) * _LEAST_PAIRED_SHARE
        if is_most and len({side.kind() for side in sides}) > 1:
            return _pairing(sides, labels)
    return None


def _by_part(members: list[Member], at: int, sparse: bool) -> list[_Side]:
    """Gives the sides that the part of the path at one position tells apart."""
    groups: dict[str, list[Member]] = {}
    for parts, file in members:
        groups.setdefault(parts[at].casefold(), []).append((parts, file))
    if not 1 < len(groups) <= _MOST_SIDES or all(map(is_split, groups)):
        return []
    even = [group for group in groups.values() if len({len(parts) for parts, _ in group}) == 1]
    even.sort(key=len, reverse=True)
    below = min((len(group[0][0]) - at - 1 for group in even), default=0)
    options = [list(_readings(group, at, below)) for group in even]
    best: list[_Side] = []
    for lead in options[0] if options else ():
        names = lead.keys()
        fits = names.issuperset if sparse else names.__eq__
        others = (next((side for side in each if fits(side.keys())), None) for each in options[1:])
        best = max(best, [lead, *filter(None, others)], key=len)
    return best


def _readings(group: list[Member], at: int, below: int) -> Iterator[_Side]:
    """Yields a side for each ending that all the files share, the shortest first."""
    parts, first = group[0]
    fixed = range(at, len(parts) - below)
    if any(len({own[n].casefold() for own, _ in group}) > 1 for n in fixed):
        return
    if not below:  # The file's own name sets it apart, as in `scene/photo.jpg`.
        if len(group) > 1 and not re.search(r"\d", first.stem):
            yield _Side(first.stem, group, fixed)
        return
    cuts = [found.start() for found in _SEPARATOR.finditer(first.stem) if found.start()]
    for ending in ("", *(first.stem[cut:] for cut in reversed(cuts))):
        if all(file.stem.casefold().endswith(ending.casefold()) for _, file in group):
            yield _Side(parts[at], group, fixed, ending)


def _by_ending(members: list[Member]) -> Iterator[list[_Side]]:
    """Yields the sides of files that lie together, as `x.color.jpg` and `x.depth.png` do."""
    if len({len(parts) for parts, _ in members}) != 1:
        return
    by_path = {"/".join(parts).casefold(): (parts, file) for parts, file in members}
    first = next(iter(by_path))
    cuts = [found.start() for found in _SEPARATOR.finditer(first, first.rfind("/") + 2)]
    for cut in reversed(cuts):
        beside = (path[cut:] for path in by_path if path.startswith(first[:cut]))
        tails = [tail for tail in beside if _SEPARATOR.match(tail)]
        endings = [os.path.splitext("x" + tail)[0][1:] for tail in tails]
        # Endings that differ in a number alone are the frames of a sequence.
        is_numbered = any(re.search(r"[._\- ]\d", ending) for ending in endings)
        if not 1 < len(tails) <= _MOST_SIDES or is_numbered:
            continue
        longest = max(tails, key=len)
        starts = [path.removesuffix(longest) for path in by_path if path.endswith(longest)]
        if {start + tail for start in starts for tail in tails} == by_path.keys():
            yield [
                _Side(
                    ending or "image", [by_path[start + tail] for start in starts], range(0), ending
                )
                for tail, ending in zip(tails, endings, strict=True)
            ]


def _pairing(sides: list[_Side], labels: bool) -> Pairing:
    fields, masks = dict[str, str](), []
    has_colour = any(side.kind()[1] > 1 for side in sides)
    for side in sides:
        field = "image" if is_split(side.title) else identifier(side.title)
        while field in (*fields, "name", "label"):
            field += "_" + identifier(side.kind()[0])
        fields[field] = _pattern(side, labels)
        file_format, channels, _, has_palette = side.kind()
        # To take a grey photo for a mask costs some smoothness. The reverse gives wrong labels.
        is_plain_beside_colour = has_colour and file_format != "JPEG"
        is_named_so = _MASK_WORDS.search(f"{side.title}{side.ending}".casefold())
        if has_palette or (channels == 1 and (is_named_so or is_plain_beside_colour)):
            masks.append(field)
    return Pairing(fields, masks)


def _pattern(side: _Side, labels: bool) -> str:
    columns = list(zip(*(parts for parts, _ in side.members), strict=True))
    last = max(n for n in range(len(columns)) if n not in side.fixed)
    varying = iter(["{label}"] * labels + ["{name}"])
    steps = []
    for n, column in enumerate(columns):
        if n in side.fixed or n != last:
            if n not in side.fixed and all(map(is_split, set(column))):
                steps.append("{split}")
                continue
            if len({part.casefold() for part in column}) == 1 and not (
                labels and n not in side.fixed
            ):
                steps.append(escaped(column[0]))
                continue
        steps.append(next(varying, "{index}"))
    if last == len(columns) - 1:
        suffixes = {os.path.splitext(name)[1].casefold() for name in columns[-1]}
        steps[-1] += escaped(side.ending) + (escaped(*suffixes) if len(suffixes) == 1 else ".*")
    return "/".join(steps)
