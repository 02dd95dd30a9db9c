"""Reads a COCO JSON file in little memory, and says where in it an entry stands."""

import collections
import contextlib
import functools
import json
import pathlib
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

# An image, an annotation or a category, as the file has it.
type Fields = Mapping[str, Any]
type Id = int | str

_SECTIONS = ("images", "annotations", "categories")
_STRING_OR_BRACE = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|[{}]')
# The images or the annotations start within this many bytes, even after a thousand categories.
_START_BYTES = 1 << 20
_START_OF_COCO = re.compile(r'"(images|annotations)"\s*:\s*\[\s*\{')
_KEY_OF_COCO = re.compile(r'"(file_name|image_id|coco_url)"')


class JsonFile:
    """A file of annotations. It keeps none of them, so that messages can refer to it for free."""

    def __init__(self, path: pathlib.Path) -> None:
        self.path = path

    def read(self) -> dict[str, list[Fields]]:
        """Gives its images, annotations and categories. Long lists of numbers are arrays."""
        try:
            whole = json.loads(self.path.read_bytes(), object_hook=_compacted)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{self.path} is not valid JSON: {error}. Export it again.") from None
        if not isinstance(whole, dict) or "images" not in whole:
            raise ValueError(
                f"{self.path} has no 'images', so it is no COCO file. Move it away, or name the "
                f"folder's format with --format (format=)."
            )
        sections = {name: whole.get(name) or [] for name in _SECTIONS}
        for name, entries in sections.items():
            if not isinstance(entries, list) or not all(isinstance(x, dict) for x in entries):
                raise ValueError(f"{self.path}: {name!r} is no list of objects. Export it again.")
        return sections

    @functools.cached_property
    def lines(self) -> Mapping[str, list[int]]:
        """For each section, the line on which each entry starts. Only a fault needs them."""
        text = _text(self.path.read_bytes())
        lines: dict[str, list[int]] = collections.defaultdict(list)
        if text.find("\n") in (-1, len(text) - 1):
            return lines
        section, depth, line, counted = "", 0, 1, 0
        for token in _STRING_OR_BRACE.finditer(text):
            if token[0] == "{" and depth == 1:
                line += text.count("\n", counted, token.start())
                counted = token.start()
                lines[section].append(line)
            elif depth == 1:
                section = token[0].strip('"')
            depth += (token[0] == "{") - (token[0] == "}")
        return lines


class Place(NamedTuple):
    """Where an entry stands. As text, it starts a message."""

    file: JsonFile
    section: str
    position: int
    id: object

    def __str__(self) -> str:
        lines = self.file.lines[self.section]
        line = f", line {lines[self.position]}" if self.position < len(lines) else ""
        its_id = "" if self.id is None else f", id {self.id!r}"
        return f"{self.file.path}{line} ({self.section}[{self.position}]{its_id})"


def starts_like_coco(path: pathlib.Path) -> bool:
    """Says whether a file lists images or annotations with COCO's keys. It never raises."""
    try:
        with path.open("rb") as stream:
            start = _text(stream.read(_START_BYTES))
    except OSError:
        return False
    return bool(_START_OF_COCO.search(start) and _KEY_OF_COCO.search(start))


def identifier(fields: Fields, key: str) -> Id:
    """Gives an id. Tools that pass ids through a table write 7 as 7.0."""
    value = fields.get(key)
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if type(value) not in (int, str):
        raise refusal(fields, key, "a whole number or a text")
    return fields[key]


def refusal(fields: Fields, key: str, expected: str) -> ValueError:
    """Gives the error for a value that is missing, or is not what was expected."""
    if key not in fields:
        return ValueError(f"{key!r} is missing. Give {expected}.")
    shown = json.dumps(fields[key], default=np.ndarray.tolist)
    return ValueError(f"{key!r} is {shown[:60]}{'...' * (len(shown) > 60)}. Give {expected}.")


def _compacted(fields: dict[str, Any]) -> Fields:
    """A number takes 8 bytes in an array, and 32 in a list. What is malformed stays as it is."""
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        if isinstance(fields.get("segmentation"), list):
            fields["segmentation"] = [np.array(x, np.float64) for x in fields["segmentation"]]
        if isinstance(fields.get("counts"), list):
            fields["counts"] = np.array(fields["counts"], np.int64)
        if "image_id" in fields and isinstance(fields.get("keypoints"), list):
            fields["keypoints"] = np.array(fields["keypoints"], np.float32)
    return fields


def _text(data: bytes) -> str:
    return data.decode(json.detect_encoding(data), "replace")
