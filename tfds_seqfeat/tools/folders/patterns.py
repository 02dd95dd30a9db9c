"""Finds the tree of each split and field from path patterns, such as `Masks/{name}_mask.png`."""

import dataclasses
import re
import unicodedata
from collections.abc import Mapping
from typing import NamedTuple

from tfds_seqfeat.tools.folders.scan import File, Folder, Node, Scan, in_order, with_paths
from tfds_seqfeat.tools.folders.split_names import split_names
from tfds_seqfeat.tools.folders.trees import Trees

_TOKEN = re.compile(r"(\{\{|\}\}|\{[^{}]*\}|\*)")
_SAME_SUFFIX = {r"\\\.jpe?g$": r"\\.jpe?g", r"\\\.tiff?$": r"\\.tiff?"}


class _Match(NamedTuple):
    """`steps` leads from the top of the field's tree to the file: label, name and indices."""

    field: str
    split: str | None
    steps: tuple[str, ...]


class _Pattern:
    """One field's pattern. `literal` counts its plain characters."""

    def __init__(self, field: str, text: str) -> None:
        if not isinstance(field, str) or not re.fullmatch(r"[\w-]+", field):
            raise ValueError(f"{field!r} cannot name a field. Use letters, digits and underscores.")
        self.field, self.text, self.literal = field, text, 0
        self.groups: list[str] = []
        tokens = _TOKEN.split(unicodedata.normalize("NFC", str(text)).removeprefix("./"))
        expression = "".join(map(self._expression, tokens))
        for spelling, either in _SAME_SUFFIX.items():
            expression = re.sub(spelling, either, expression, flags=re.IGNORECASE)
        self._regex = re.compile(expression, re.IGNORECASE)
        if "name" not in self.groups:
            raise ValueError(
                f"The pattern of {field!r}, {text!r}, has no {{name}}. Put that where the path "
                f"names the example, as in 'Photos/{{name}}.png'."
            )

    def match(self, path: str) -> _Match | None:
        if not (found := self._regex.fullmatch(path)):
            return None
        parts = found.groupdict()
        indices = [group for group in self.groups if group.startswith("index")]
        steps = tuple(parts[group] for group in ("label", "name", *indices) if group in parts)
        return _Match(self.field, parts.get("split"), steps)

    def _expression(self, token: str) -> str:
        if token == "*":
            return "[^/]*"
        if token in ("{{", "}}") or not _TOKEN.fullmatch(token):
            text = token[0] if token in ("{{", "}}") else token
            self.literal += len(text)
            return re.escape(text)
        group = token[1:-1]
        if group not in ("name", "index", "split", "label"):
            raise ValueError(
                f"The pattern of {self.field!r} has {token}. It may have {{name}}, {{index}}, "
                f"{{split}}, {{label}} and *. For a brace itself, write two."
            )
        if group == "index":
            group += str(len(self.groups))
        elif group in self.groups:
            return f"(?P={group})"
        self.groups.append(group)
        return f"(?P<{group}>[^/]+)"


class Patterns:
    """The patterns of all fields. A file that fits several belongs to the most specific."""

    def __init__(self, fields: Mapping[str, str]) -> None:
        patterns = [_Pattern(field, text) for field, text in fields.items()]
        self._patterns = sorted(patterns, key=lambda pattern: -pattern.literal)
        for group in ("split", "label"):
            lacking = [pattern.field for pattern in patterns if group not in pattern.groups]
            if 0 < len(lacking) < len(patterns):
                raise ValueError(
                    f"The pattern of {lacking[0]!r} has no {{{group}}}, but another has. Give it "
                    f"to all, or write * in its place."
                )
        self.has_labels = "label" in patterns[0].groups

    def fit(self, path: str) -> bool:
        return any(pattern.match(path) for pattern in self._patterns)

    def trees(self, found: Scan) -> Trees:
        """Arranges the files as if each step of a pattern were a folder."""
        matches = [(self._best(path), file) for path, file in with_paths(found.tree)]
        for pattern in self._patterns:
            if not any(match.field == pattern.field for match, _ in matches):
                raise ValueError(_matches_nothing(pattern, found))
        splits = split_names({match.split or "train" for match, _ in matches})
        members: dict[tuple[str, str], list[tuple[tuple[str, ...], File]]] = {}
        for match, file in matches:
            place = (splits[match.split or "train"], match.field)
            members.setdefault(place, []).append((match.steps, file))
        return {place: _folder("", members[place]) for place in sorted(members)}

    def _best(self, path: str) -> _Match:
        fits = [(pattern, match) for pattern in self._patterns if (match := pattern.match(path))]
        if len(fits) > 1 and fits[0][0].literal == fits[1][0].literal:
            raise ValueError(
                f"{path} fits the patterns of {fits[0][0].field!r} and {fits[1][0].field!r} "
                f"equally well. Spell out more of one."
            )
        return fits[0][1]


def escaped(text: str) -> str:
    """Makes a part of a path stand for itself in a pattern."""
    return text.replace("{", "{{").replace("}", "}}")


def _folder(name: str, members: list[tuple[tuple[str, ...], File]]) -> Folder:
    groups: dict[str, list[tuple[tuple[str, ...], File]]] = {}
    for steps, file in members:
        groups.setdefault(steps[0].casefold(), []).append((steps, file))
    entries: list[Node] = []
    for group in groups.values():
        (step, *deeper), file = group[0]
        if deeper:
            entries.append(_folder(step, [(steps[1:], member) for steps, member in group]))
        elif len(group) == 1:
            entries.append(dataclasses.replace(file, stem=step))
        else:
            raise ValueError(
                f"{file.path} and {group[1][1].path} take the same place in one field. Write "
                f"{{index}}, {{split}} or {{label}} where their paths differ, or spell out the "
                f"one to take."
            )
    return Folder(members[0][1].path, name, in_order(entries))


def _matches_nothing(pattern: _Pattern, found: Scan) -> str:
    root = found.tree.path
    paths = [path[len(root) + 1 :] for path in found.unwanted + found.others]
    start = _TOKEN.split(pattern.text)[0].casefold()
    near = next((path for path in paths if path.casefold().startswith(start)), None)
    sample = near or next((path for path in paths if "/" in path), next(iter(paths), None))
    return (
        f"No image or video in {root} fits the pattern of {pattern.field!r}, {pattern.text!r}. A "
        f"pattern spells a file's whole path from that folder"
        + (f", such as {sample!r}." if sample else ".")
    )
