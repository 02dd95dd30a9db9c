"""Reads what a YOLO dataset says of itself: its classes, its keypoints and where its splits lie."""

import dataclasses
import pathlib
import re
from collections.abc import Iterable, Mapping, Sequence

import yaml

from tfds_seqfeat.tools.folders.split_names import is_split, split_names
from tfds_seqfeat.tools.importers.lines import numbered_lines

MOST_CLASSES = 100_000
_USUAL_STEMS = ("data", "dataset")
_NAMES_KEY = re.compile(rb"""(?:^|[{,]|\xef\xbb\xbf)\s?["']?names["']? *:""", re.MULTILINE)
_NOTHING = ("", "~", "null", "None")


@dataclasses.dataclass(frozen=True)
class Config:
    """What is not stated is None or empty.

    Attributes:
        files: Where it was read.
        names: The name of each class, by its number.
        path: The folder that the paths of `splits` start from.
        splits: The folders and lists of each split's photos, as they are written.
        keypoint_shape: How many keypoints an object has, and how many numbers each of those.
        mirror: The pairs of keypoints that swap under a flip.
    """

    files: Sequence[pathlib.Path] = ()
    names: Mapping[int, str] | None = None
    path: str = ""
    splits: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)
    keypoint_shape: tuple[int, int] | None = None
    mirror: Sequence[tuple[int, int]] | None = None


def is_config(path: pathlib.Path) -> bool:
    """Tells a dataset's YAML file from those of a model or a training run."""
    if path.suffix.casefold() not in (".yaml", ".yml") or not path.is_file():
        return False
    return path.stem.casefold() in _USUAL_STEMS or bool(_NAMES_KEY.search(path.read_bytes()))


def is_names_file(path: pathlib.Path) -> bool:
    name = path.name.casefold()
    return name in ("classes.txt", "_darknet.labels") or name.endswith(".names")


def read_config(files: Sequence[pathlib.Path]) -> Config:
    """Given all of a dataset's files, reads the uppermost YAML file, or else a list of names."""
    candidates = [path for path in files if is_config(path)]
    depth = min((len(path.parts) for path in candidates), default=0)
    candidates = [path for path in candidates if len(path.parts) == depth]
    usual = [path for path in candidates if path.stem.casefold() in _USUAL_STEMS]
    config = _agreed({path: _read_yaml(path) for path in usual or candidates})
    if config.names is not None:
        return config
    listed = _agreed({path: _read_names(path) for path in files if is_names_file(path)})
    return dataclasses.replace(config, names=listed.names, files=[*config.files, *listed.files])


def _agreed(configs: Mapping[pathlib.Path, Config]) -> Config:
    paths = list(configs)
    for path in paths[1:]:
        if configs[path] != configs[paths[0]]:
            raise ValueError(
                f"{paths[0]} and {path} describe the dataset in different ways. Move the one that "
                f"does not apply out of the folder."
            )
    return dataclasses.replace(configs[paths[0]], files=paths) if paths else Config()


def _read_names(path: pathlib.Path) -> Config:
    lines = numbered_lines(path)
    for expected, (number, _) in enumerate(lines, 1):
        if number != expected:
            raise ValueError(
                f"{path}, line {expected}: the line is blank, so the numbers of the classes below "
                f"it are in doubt. Remove it, or give that class a name."
            )
    return Config(names={number - 1: name for number, name in lines} or None)


def _read_yaml(path: pathlib.Path) -> Config:
    try:
        # This loader makes only text, lists and dicts. So a class may be named `no` or `007`.
        content = yaml.load(path.read_bytes(), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        cause = " ".join(str(error).replace('in "<byte string>",', "at").split())
        raise ValueError(f"{path} is not valid YAML: {cause}. Mend it.") from None
    if not isinstance(content, dict):
        raise ValueError(f"{path} has no keys, such as `names:` and `train:`. Mend or remove it.")
    stated = {key.casefold(): value for key, value in content.items() if value not in _NOTHING}
    splits = split_names([key for key in stated if is_split(key)])
    try:
        shape = _keypoint_shape(stated.get("kpt_shape"))
        return Config(
            names=_names(stated.get("names"), stated.get("nc")),
            path=_text("path", stated.get("path", "")),
            splits={name: _texts(key, stated[key]) for key, name in splits.items()},
            keypoint_shape=shape,
            mirror=_mirror(stated.get("flip_idx"), shape[0]) if shape else None,
        )
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _names(names: object, stated_count: object) -> dict[int, str] | None:
    count = None if stated_count is None else _numbers("nc", [stated_count])[0]
    if not names:
        return None if count is None else {number: str(number) for number in range(count)}
    if isinstance(names, dict):
        found = dict(zip(_numbers("names", names), _texts("names", [*names.values()]), strict=True))
    elif isinstance(names, list):
        found = dict(enumerate(_texts("names", names)))
    else:
        raise ValueError(f"`names` is {names!r}. Make it a list, as in `names: [cat, dog]`.")
    if count not in (None, len(found), max(found) + 1):
        raise ValueError(f"`nc` is {count}, but `names` has {len(found)}. Mend one of them.")
    return found


def _keypoint_shape(value: object) -> tuple[int, int] | None:
    if value is None:
        return None
    match _numbers("kpt_shape", _texts("kpt_shape", value)):
        case [count, 2 | 3 as numbers] if count:
            return count, numbers
    raise ValueError("`kpt_shape` must give the number of keypoints and 2 or 3, as in [17, 3].")


def _mirror(value: object, count: int) -> list[tuple[int, int]] | None:
    if not value:
        return None
    partners = _numbers("flip_idx", _texts("flip_idx", value))
    if sorted(partners) != list(range(count)) or any(
        partners[partner] != point for point, partner in enumerate(partners)
    ):
        raise ValueError(
            f"`flip_idx` must give each of the {count} keypoints its partner, or itself, so that "
            f"two flips change nothing. Mend it, as in [0, 2, 1] for a nose and two eyes."
        )
    return [(point, partner) for point, partner in enumerate(partners) if point < partner]


def _text(key: str, value: object) -> str:
    if not isinstance(value, str):
        raise ValueError(f"`{key}` has a list or a mapping where text belongs. Put it in quotes.")
    return value


def _texts(key: str, value: object) -> list[str]:
    return [_text(key, item) for item in (value if isinstance(value, list) else [value])]


def _numbers(key: str, values: Iterable[object]) -> list[int]:
    texts = [_text(key, value) for value in values]
    for text in texts:
        if not (text.isdecimal() and float(text) <= MOST_CLASSES):
            raise ValueError(f"`{key}` has {text!r}. Give a number from 0 to {MOST_CLASSES:,}.")
    return [int(text) for text in texts]
