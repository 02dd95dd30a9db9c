"""Reads one Pascal VOC annotation file."""

import pathlib
import unicodedata
from typing import NamedTuple, NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from tfds_seqfeat.tools.importers.lines import at_line, finite_number
from tfds_seqfeat.tools.importers.objects import class_name

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_FLAGS = {"1": True, "true": True, "0": False, "false": False, "unspecified": False, "": None}


class VocObject(NamedTuple):
    """`box` has the corners as they are written, and `difficult` None if it is not stated."""

    line: int
    name: str
    box: list[float]
    has_decimals: bool
    difficult: bool | None


class Annotation(NamedTuple):
    """`size` is the photo's height and width, if both are stated and neither is 0."""

    path: pathlib.Path
    filename: str
    database: str
    size: tuple[int, int] | None
    size_line: int
    objects: list[VocObject]


def read_annotation(path: pathlib.Path) -> Annotation:
    root = _parse(path)
    if root.tag != "annotation":
        raise ValueError(
            f"{path}, line {_line(root)}: it starts with <{root.tag}>, not with Pascal VOC's "
            f"<annotation>. Export the labels as Pascal VOC, or remove the file."
        )
    size_line, sides = _line(root), [0, 0]
    if (size := root.find("size")) is not None:
        size_line = _line(size)
        sides = [
            round(_number(path, size, tag)) if _text(size, tag) else 0
            for tag in ("height", "width")
        ]
    return Annotation(
        path,
        _text(root, "filename"),
        _text(root, "source/database"),
        (sides[0], sides[1]) if all(sides) else None,
        size_line,
        [_object(path, element) for element in root.iter("object") if len(element)],
    )


def _parse(path: pathlib.Path) -> Element:
    """Gives the tree with tags in lower case. Each element's one attribute is its `line`."""
    tree, parser = TreeBuilder(), expat.ParserCreate()
    declared: list[str | None] = []

    def start(tag: str, _attributes: object) -> None:
        tree.start(tag.casefold(), {"line": str(parser.CurrentLineNumber)})

    def refuse_entity(*_declaration: object) -> NoReturn:
        raise ValueError("it declares an entity, which could fill the memory or read other files")

    parser.XmlDeclHandler = lambda _version, encoding, _standalone: declared.append(encoding)
    parser.StartElementHandler = start
    parser.EndElementHandler = lambda tag: tree.end(tag.casefold())
    parser.CharacterDataHandler = tree.data
    parser.EntityDeclHandler = refuse_entity
    try:
        parser.Parse(path.read_bytes(), True)
    except (expat.ExpatError, ValueError, LookupError, OSError) as error:
        cause = expat.ErrorString(error.code) if isinstance(error, expat.ExpatError) else error
        remedy = "Mend it, and save it as UTF-8"
        if declared and declared[0] and declared[0].upper() != "UTF-8":
            remedy += f', with encoding="UTF-8" for encoding="{declared[0]}" in its first line'
        raise ValueError(
            f"{path}, line {parser.CurrentLineNumber}: the XML cannot be read ({cause}). {remedy}."
        ) from None
    return tree.close()


def _object(path: pathlib.Path, element: Element) -> VocObject:
    # Only children are looked at, since a <part> has a name and a box of its own.
    name, boxes = class_name(_text(element, "name")), element.findall("bndbox")
    difficult = _text(element, "difficult").casefold()
    with at_line(path, _line(element)):
        if not name:
            raise ValueError("the object has no <name>. Give it its class.")
        if len(boxes) != 1:
            raise ValueError(f"the object has {len(boxes)} <bndbox>. Give it one upright box.")
        if difficult not in _FLAGS:
            raise ValueError(f"<difficult> is {difficult[:40]!r}. Write 0 or 1.")
    box = [_number(path, boxes[0], tag) for tag in _CORNERS]
    has_decimals = any("." in _text(boxes[0], tag) for tag in _CORNERS)
    return VocObject(_line(element), name, box, has_decimals, _FLAGS[difficult])


def _number(path: pathlib.Path, parent: Element, tag: str) -> float:
    text, element = _text(parent, tag), parent.find(tag)
    if (number := finite_number(text)) is not None:
        return number
    raise ValueError(
        f"{path}, line {_line(parent if element is None else element)}: <{tag}> is "
        f"{repr(text[:40]) if text else 'missing'}. Give a number of pixels, with no comma."
    )


def _text(parent: Element, tag: str) -> str:
    return unicodedata.normalize("NFC", parent.findtext(tag, "").strip())


def _line(element: Element) -> int:
    return int(element.attrib["line"])
