"""Recognises a folder whose files plainly come in pairs.

Files are paired if their names correspond one to one, across trees or across endings, and the two
sides differ in format or mode. Built as it lies, such a folder would take masks for photos.
"""

import itertools
import os
import re
from collections.abc import Iterator, Sequence

from tfds_seqfeat.tools.folders.sides import (
    LEAST_PAIRED_SHARE,
    MOST_SIDES,
    NUMBERED,
    SEPARATOR,
    Member,
    Side,
    by_part,
)
from tfds_seqfeat.tools.folders.split_names import is_split


def paired_sides(members: list[Member], levels: Sequence[int]) -> list[Side] | None:
    """`levels` are the positions in a path that may tell the sides apart."""
    for sides in itertools.chain((_by_part(members, at) for at in levels), _by_ending(members)):
        is_most = sum(len(side.members) for side in sides) >= len(members) * LEAST_PAIRED_SHARE
        if is_most and len({side.kind() for side in sides}) > 1:
            return sides
    return None


def _by_part(members: list[Member], at: int) -> list[Side]:
    """Gives the sides that the part of the path at one position tells apart."""
    groups = by_part(members, at)
    if not 1 < len(groups) <= MOST_SIDES or all(is_split(group[0][0][at]) for group in groups):
        return []
    even = [group for group in groups if len({len(parts) for parts, _ in group}) == 1]
    even.sort(key=len, reverse=True)
    below = min((len(group[0][0]) - at - 1 for group in even), default=0)
    options = [list(_readings(group, at, below)) for group in even]
    best: list[Side] = []
    for lead in options[0] if options else ():
        names = lead.keys()
        others = (next((x for x in each if x.keys() == names), None) for each in options[1:])
        best = max(best, [lead, *filter(None, others)], key=len)
    return best


def _readings(group: list[Member], at: int, below: int) -> Iterator[Side]:
    """Yields each way to take a group for a side whose last `below` parts pair its files."""
    parts, first = group[0]
    fixed = range(at, len(parts) - below)
    if any(len({own[n].casefold() for own, _ in group}) > 1 for n in fixed):
        return
    if below:
        yield from Side(parts[at], group, fixed).with_each_ending()
    elif len(group) > 1 and not re.search(r"\d", first.stem):
        yield Side(first.stem, group, fixed)  # Its own name sets `scene/photo.jpg` apart.


def _by_ending(members: list[Member]) -> Iterator[list[Side]]:
    """Yields the sides of files that lie together, as `x.color.jpg` and `x.depth.png` do."""
    if len({len(parts) for parts, _ in members}) != 1:
        return
    by_path = {"/".join(parts).casefold(): (parts, file) for parts, file in members}
    first = next(iter(by_path))
    cuts = [found.start() for found in SEPARATOR.finditer(first, first.rfind("/") + 2)]
    for cut in reversed(cuts):
        beside = (path[cut:] for path in by_path if path.startswith(first[:cut]))
        tails = [tail for tail in beside if SEPARATOR.match(tail)]
        endings = [os.path.splitext("x" + tail)[0][1:] for tail in tails]
        if not 1 < len(tails) <= MOST_SIDES or any(map(NUMBERED.search, endings)):
            continue
        longest = max(tails, key=len)
        starts = [path.removesuffix(longest) for path in by_path if path.endswith(longest)]
        if {start + tail for start in starts for tail in tails} == by_path.keys():
            yield [
                Side(
                    ending or "image", [by_path[start + tail] for start in starts], range(0), ending
                )
                for tail, ending in zip(tails, endings, strict=True)
            ]
