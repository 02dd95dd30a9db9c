"""Says what a folder becomes, and points out whatever its owner may not expect."""

import itertools
from collections.abc import Iterator

from tfds_seqfeat.tools.folders import order
from tfds_seqfeat.tools.folders.alignment import each_slot
from tfds_seqfeat.tools.folders.layout import Example, Layout
from tfds_seqfeat.tools.folders.scan import File, Folder, Node, Scan, has_images

_FIRST_EXAMPLES, _FIRST_FILES = 3, 3
# A kind of file that is this many times rarer than the usual one is an accident.
_RARE = 10


def first_examples(layout: Layout, root: str) -> Iterator[str]:
    """Yields lines that show which files of the first examples go together."""

    def shown(file: File | None) -> str:
        return file.path[len(root) + 1 :] if file else "(none)"

    for example in itertools.islice(layout.examples(), _FIRST_EXAMPLES):
        yield example.name + (f", of class {example.label}" if example.label else "")
        for name, field in layout.fields.items():
            files = [file for file, _ in each_slot(example.slots[name], field.depth)]
            more = f", and {len(files) - _FIRST_FILES:,} more" if len(files) > _FIRST_FILES else ""
            yield f"  {name}: {', '.join(map(shown, files[:_FIRST_FILES])) or '(empty)'}{more}"


def notes(layout: Layout, found: Scan) -> list[str]:
    lines = [line for name in layout.fields for line in _field_notes(layout, name)]
    lines += _pair_notes(layout) if len(layout.fields) > 1 else _single_tree_notes(layout)
    examples = list(layout.examples())
    if empty := [
        example.name for example in examples if not any(map(has_images, example.nodes.values()))
    ]:
        lines.append(f"{len(empty):,} examples hold no image, such as {empty[0]}")
    if unused := sorted(set(layout.classes) - {example.label for example in examples}):
        lines.append(f"These classes have no example: {', '.join(unused)}")
    if layout.not_classes:
        lines.append(
            f"These folders hold no image, so are no classes: {', '.join(layout.not_classes)}"
        )
    lines += _order_notes(examples)
    if others := found.others:
        lines.append(f"Skipped {len(others):,} files that are not images, such as {others[0]}")
    if unwanted := found.unwanted:
        lines.append(f"Skipped {len(unwanted):,} files that fit no pattern, such as {unwanted[0]}")
    return lines


def check_orientations(layout: Layout) -> None:
    """Refuses a photo that EXIF turns, beside a mask that was drawn on its stored pixels."""
    for first, other in _pairs(layout):
        a, b = first.header, other.header
        if a.size == b.size and a.upright_size != b.upright_size:
            turned, partner = (first, other) if a.upright_size != a.size else (other, first)
            raise ValueError(
                f"{turned.path} is set upright by its EXIF orientation, but {partner.path} has the "
                f"size of its stored pixels, so the two would not line up. Give --no-exif "
                f"(apply_exif=False) to take every file as it is stored."
            )


def _field_notes(layout: Layout, name: str) -> Iterator[str]:
    field, slots = layout.fields[name], [file for file, _ in layout.slots(name)]
    files = [file for file in slots if file]
    if gaps := len(slots) - len(files):
        first = next(
            example for example in layout.examples() if _has_gap(example, name, field.depth)
        )
        yield (
            f"{name!r} lacks {gaps:,} of {len(slots):,} images, such as in {first.name}. Each is "
            f"stored as 0x0{', with an empty name' if field.named else ''}"
        )
    lacking = [
        example.name
        for example in layout.examples()
        if example.slots[name] == [] and name not in example.nodes
    ]
    if lacking:
        yield f"{len(lacking):,} examples have nothing in {name!r}, such as {lacking[0]}"
    if unreadable := [file.path for file in files if not file.header.channels]:
        yield f"{name!r} has {len(unreadable):,} files that cannot be read, such as {unreadable[0]}"
    if field.connector.use_colormap:
        return
    flag = f"--mask {name}" if len(layout.fields) > 1 or field.named else "--mask"
    is_changed = field.storing.scaling or field.storing.encoding_format == "jpeg"
    is_beside_colour = any(x.connector.spec.channels != 1 for x in layout.fields.values())
    if palette := next((file for file in files if file.header.has_palette), None):
        yield (
            f"{name!r} stores the colours of palette files, such as {palette.path}. If they are "
            f"labels, give {flag}"
        )
    elif field.connector.spec.channels == 1 and (is_changed or is_beside_colour):
        yield (
            f"{name!r} is taken for a grey photo, which resizing blends. "
            f"If it holds labels or depths, give {flag}"
        )
    if field.transparent:
        yield (
            f"{name!r} has an alpha channel, because {field.transparent} is partly transparent. "
            f"To drop it, give --channels {(field.connector.spec.channels or 0) - 1}"
        )
    deep = next((file for file in files if file.header.dtype != "uint8"), None)
    shallow = any(file.header.dtype == "uint8" and file.header.channels for file in files)
    if (
        deep
        and field.connector.spec.dtype != "uint8"
        and (shallow or deep.header.format == "video")
    ):
        remedy = ". For uint8, give --encoding jpeg" if deep.header.format == "video" else ""
        yield f"{name!r} is {field.connector.spec.dtype}, as {deep.path} has over 8 bits{remedy}"


def _has_gap(example: Example, name: str, depth: int) -> bool:
    return any(file is None for file, _ in each_slot(example.slots[name], depth))


def _single_tree_notes(layout: Layout) -> Iterator[str]:
    """Points out the signs that a folder was meant to be read in another way."""
    ((name, field),) = layout.fields.items()
    kinds: dict[tuple[int, str], list[File]] = {}
    for file, _ in layout.slots(name):
        if file and file.header.channels:
            colours = file.header.channels - file.header.has_alpha
            kinds.setdefault((colours, file.header.dtype), []).append(file)
    most, *others = sorted(kinds.values(), key=len, reverse=True) or [[]]
    if others and len(others[0]) * _RARE >= len(most):
        yield (
            f"Files as different as {most[0].path} and {others[0][0].path} share one field. If "
            f"some are masks or depths, pair them with --fields NAME=PATTERN and --mask"
        )
    if field.depth > 1 and not layout.classes and most and most[0].header.format == "video":
        yield "Each example is a folder of videos. If those folders are classes, give --labels"


def _pair_notes(layout: Layout) -> Iterator[str]:
    apart = [group[0] for group in layout.groups if layout.fields[group[0]].depth]
    if len(apart) > 1:
        yield (
            f"{' and '.join(map(repr, apart))} share no file name, so they are not aligned, and "
            f"element n of one need not go with element n of another. To align files, give them "
            f"one name, or the same {{index}} in --fields NAME=PATTERN"
        )
    pairs = list(_pairs(layout))
    unequal = [(a, b) for a, b in pairs if a.header.upright_size != b.header.upright_size]
    if unequal := [(a, b) for a, b in unequal if a.header.size != b.header.size]:
        first, other = unequal[0]
        yield f"{len(unequal):,} pairs differ in size, such as {first.path} and {other.path}"
    applies_exif = next(iter(layout.fields.values())).storing.apply_exif
    turned = [pair for pair in pairs if pair[0].header.orientation != pair[1].header.orientation]
    if turned and applies_exif:
        photo = max(turned[0], key=lambda file: file.header.orientation)
        yield (
            f"In {len(turned):,} pairs, EXIF turns one file alone, such as {photo.path}. If the "
            f"other was drawn on its stored pixels, give --no-exif"
        )


def _pairs(layout: Layout) -> Iterator[tuple[File, File]]:
    """Yields the readable files of two fields that show the same moment."""
    for first, other in itertools.combinations(layout.fields, 2):
        depth = layout.fields[first].depth
        together = not depth or any({first, other} <= {*group} for group in layout.groups)
        if together and depth == layout.fields[other].depth:
            for example in layout.examples():
                sides = (each_slot(example.slots[name], depth) for name in (first, other))
                for (a, _), (b, _) in zip(*sides, strict=False):
                    if a and b and a.header.channels and b.header.channels:
                        yield a, b


def _order_notes(examples: list[Example]) -> list[str]:
    meanings = {
        "decimals": "as decimals, so 1.10 comes before 1.2",
        "parts": "as two counts, so 1.2 comes before 1.10",
    }
    places: dict[order.Reading, str] = {}
    for example in examples:
        for folder in (folder for node in example.nodes.values() for folder in _folders(node)):
            if reading := order.disputed_reading([entry.stem for entry in folder.entries]):
                places.setdefault(reading, example.name)
    return [f"Read numbers with a dot {meanings[how]}, as in {at}" for how, at in places.items()]


def _folders(node: Node) -> Iterator[Folder]:
    if isinstance(node, Folder):
        yield node
        for entry in node.entries:
            yield from _folders(entry)
