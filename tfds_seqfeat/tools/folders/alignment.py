"""Aligns an example's parallel sequences by name, so that one index means one moment in all."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence

from tfds_seqfeat.tools.folders import order
from tfds_seqfeat.tools.folders.scan import File, Folder, Node

# One field of one example. None stands for a missing image, and a video stands for a whole list.
type Slots = File | list[Slots] | None
Nodes = Mapping[str, Node | None]


def aligned_groups(examples: Sequence[Nodes], depths: Mapping[str, int]) -> list[list[str]]:
    """Groups the fields whose sequences share a name in some example. The rest stand alone."""
    groups = [[field] for field in depths]
    for first, other in itertools.combinations(depths, 2):
        levels, exact = min(depths[first], depths[other]), depths[first] != depths[other]
        if levels and any(
            not set(_names(nodes.get(first), levels, exact)).isdisjoint(
                _names(nodes.get(other), levels, exact)
            )
            for nodes in examples
        ):
            joined = [field for group in groups if {first, other} & {*group} for field in group]
            groups = [group for group in groups if group[0] not in joined] + [sorted(joined)]
    return sorted(groups)


def aligned(nodes: Nodes, depths: Mapping[str, int]) -> dict[str, Slots]:
    """Gives the fields of one group, in which each list has a slot for every name of any field."""
    slots: dict[str, Slots] = {}
    children: dict[str, list[Node]] = {}
    for field, node in nodes.items():
        if isinstance(node, File) or not depths[field]:
            slots[field] = node if isinstance(node, File) else None
        else:
            # A folder where the images lie holds none itself, or depths would differ.
            entries = node.entries if node else ()
            children[field] = [e for e in entries if depths[field] > 1 or isinstance(e, File)]
    inner = {field: depth - 1 for field, depth in depths.items()}
    rows = [aligned(row, inner) for row in _rows(children)] if children else []
    return slots | {field: [row[field] for row in rows] for field in children}


def each_slot(slots: Slots, depth: int) -> Iterator[tuple[File | None, int]]:
    """Yields each slot in order, with 1 if its file stands for a whole sequence and otherwise 0."""
    if isinstance(slots, list):
        for inner in slots:
            yield from each_slot(inner, depth - 1)
    else:
        yield slots, depth


def _rows(children: Mapping[str, list[Node]]) -> list[Nodes]:
    if len(children) == 1:
        return [{field: child} for field, entries in children.items() for child in entries]
    rows: dict[str, dict[str, Node | None]] = {}
    stems: dict[str, str] = {}
    for field, entries in children.items():
        for child in entries:
            row = rows.setdefault(name := _moment(child.stem), dict.fromkeys(children))
            if twin := row[field]:
                raise ValueError(
                    f"{twin.path} and {child.path} both match the name {child.stem!r}. Rename or "
                    f"remove one."
                )
            row[field] = child
            stems.setdefault(name, child.stem)
    key = order.sort_key(stems.values())
    return [rows[name] for name in sorted(rows, key=lambda name: key(stems[name]))]


def _moment(stem: str) -> str:
    """`00012` and `12` are one moment. Zeros after a dot count, since `0.05` is not `0.5`."""
    return re.sub(r"(?<![\d.])0+(?=\d)", "", stem.casefold())


def _names(node: Node | None, levels: int, exact: bool) -> Iterator[tuple[str, ...]]:
    """Between fields of unequal depth, `exact` keeps frame `00001` from being object `1`."""
    if not levels:
        yield ()
    elif isinstance(node, Folder):
        for child in node.entries:
            name = child.stem.casefold() if exact else _moment(child.stem)
            yield from ((name, *rest) for rest in _names(child, levels - 1, exact))
