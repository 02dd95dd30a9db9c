"""`sf.Windows`, and the schema that it gives."""

import dataclasses
import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar, Literal

import numpy as np

from tfds_seqfeat import limits
from tfds_seqfeat.arrays.backend import Shape
from tfds_seqfeat.codecs.images import Images
from tfds_seqfeat.data import paths
from tfds_seqfeat.data.checks import checked_fields, whole_number
from tfds_seqfeat.data.contents import Plain
from tfds_seqfeat.data.spec import FieldSpec, Level, Schema
from tfds_seqfeat.steps.step import Context, Fields, Stage, Step, set_options
from tfds_seqfeat.steps.windows_stage import Offsets, WindowsStage


@dataclasses.dataclass(frozen=True)
class Windows(Step):
    """Makes a sample of each element of a sequence, its anchor, with the elements around it.

    Steps before it see whole examples, and steps after it see samples. Only the frames that a
    sample names are decoded. Fields outside the sequence are repeated for each sample. A sample
    also gets its anchor's `"window_index"`, and a `"window_mask"` that is False where an offset
    passed an end of the sequence.

    >>> steps = [sf.Windows("frames", [-1, 0])]
    >>> batch = next(iter(sf.load_numpy(clips, split="train", batch_size=3, transform=steps)))
    >>> batch["frames"].values.shape[:2], batch["window_mask"].tolist()
    ((3, 2), [[False, True], [True, True], [True, True]])

    Args:
        sequence: The path of an outermost sequence.
        offsets: Positions counted from the anchor: one list for all of the sequence's leaves, or
            lists by path inside it. Such a leaf gets an axis with an entry for each offset. Any
            other leaf is the anchor's element.
        anchors: The path of a bool leaf inside the sequence. Only elements at which it is True
            are anchors, though windows and goals still reach the others.
        stride: The distance from one anchor to the next.
        edge: `"repeat"` takes the first or last element for an offset past an end, and `"drop"`
            keeps only the anchors whose offsets all fit.
        goal: Paths inside the sequence to copy under `"goal"`, from the element that
            `"goal_index"` names.
        goal_at: `"future"` draws that element from the anchor to the end. `"last"` takes the last.
        limit: The most anchors of one example in an epoch. Each epoch draws them anew.
    """

    sequence: str
    offsets: Iterable[int] | Mapping[str, object] | None = None
    _: dataclasses.KW_ONLY
    anchors: str | None = None
    stride: int = 1
    edge: Literal["repeat", "drop"] = "repeat"
    goal: Fields = None
    goal_at: Literal["future", "last"] = "future"
    limit: int | None = None

    expands: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if not isinstance(self.sequence, str) or not self.sequence:
            raise ValueError(f"Windows needs the path of a sequence, but got {self.sequence!r}.")
        if not isinstance(self.anchors, str | None):
            raise ValueError(
                f"Windows anchors must be the path of a bool leaf, but got {self.anchors!r}. Add "
                f"such a leaf to the sequence in an earlier sf.Map(decode=False)."
            )
        if self.edge not in ("repeat", "drop"):
            raise ValueError(f"Windows edge must be 'repeat' or 'drop', not {self.edge!r}.")
        if self.goal_at not in ("future", "last"):
            raise ValueError(f"Windows goal_at must be 'future' or 'last', not {self.goal_at!r}.")
        set_options(
            self,
            offsets=None if self.offsets is None else _checked_offsets(self.offsets),
            stride=whole_number("Windows stride", self.stride),
            goal=checked_fields("Windows goal", self.goal),
            limit=None if self.limit is None else whole_number("Windows limit", self.limit),
        )

    def __hash__(self) -> int:
        return hash(repr(self))

    def bind(self, context: Context) -> Stage:
        before = context.schema
        root, members = self.sequence, _members(before, self.sequence)
        given: dict[str, Offsets] = dict(paths.by_path(self.offsets, []))
        offsets: dict[int, Offsets | None] = dict.fromkeys(members)
        for path, each in given.items():
            offsets.update(dict.fromkeys(_inside(before, root, members, path, "offsets"), each))
        goals = sorted(
            {i for path in self.goal or () for i in _inside(before, root, members, path, "goal")}
        )
        fields = [
            _of_samples(field, offsets[i]) if i in offsets else field
            for i, field in enumerate(before.fields)
        ]
        added: dict[str, object] = {"window_index": None}
        fields.append(_plain("window_index", (), np.int32))
        if given:
            is_dict = isinstance(self.offsets, Mapping)
            added["window_mask"] = _skeleton(self.offsets) if is_dict else None
            fields += [
                _plain(paths.join(filter(None, ["window_mask", path])), (len(each),), bool)
                for path, each in given.items()
            ]
        if goals:
            copies = [_moved(_of_samples(before.fields[i], None), root, "goal") for i in goals]
            added.update(paths.structure_for([copy.path for copy in copies]), goal_index=None)
            fields += [_plain("goal_index", (), np.int32), *copies]
        if not isinstance(before.structure, dict) or added.keys() & before.structure.keys():
            raise ValueError(
                f"Windows adds {sorted(added)}, so examples must be dicts without those keys. "
                f"Rename them in an earlier Map, and give a source at most one Windows."
            )
        random = self.limit is not None or (bool(goals) and self.goal_at == "future")
        return WindowsStage(
            offsets,
            tuple(given.values()),
            tuple(goals),
            self.stride,
            self.edge == "drop",
            self.goal_at == "last",
            self.limit,
            None if self.anchors is None else _flags(before, root, members, self.anchors),
            before,
            schema=Schema(tuple(fields), {**before.structure, **added}),
            random=random,
            random_sizes=(random or context.is_random) and any(f.unknown_axes for f in fields),
            positional=True,
        )


def _members(schema: Schema, root: str) -> list[int]:
    """Gives the indices of the leaves of an outermost sequence."""
    inside = paths.select(schema.paths, root, "Windows")
    if loose := [schema.paths[i] for i in inside if not schema.fields[i].levels]:
        sequences = sorted({field.levels[0].path for field in schema.fields if field.levels})
        if root in sequences:
            raise ValueError(
                f"Windows: {loose} must have an entry for each element of {root!r}. Repeat them "
                f"for each, or move them out of {root!r}."
            )
        raise ValueError(f"Windows: {root!r} is not a sequence. Name one of {sequences}.")
    outermost = schema.fields[inside[0]].levels[0].path
    if not paths.is_within(outermost, root):
        raise ValueError(
            f"Windows takes an outermost sequence, but {root!r} lies inside {outermost!r}. Name "
            f"that one."
        )
    return inside


def _checked_offsets(offsets: object) -> Offsets | dict[str, object]:
    if isinstance(offsets, Mapping) and offsets:
        return {key: _checked_offsets(child) for key, child in offsets.items()}
    each = tuple(offsets) if isinstance(offsets, Sequence | np.ndarray) else ()
    if not each or not all(
        isinstance(n, numbers.Integral) and abs(int(n)) <= limits.MAX_OFFSET for n in each
    ):
        raise ValueError(
            f"Windows offsets must be a list of integers of at most {limits.MAX_OFFSET:,} either "
            f"way, such as [-1, 0], or such lists by path. Got {offsets!r}."
        )
    return tuple(map(int, each))


def _skeleton(offsets: object) -> dict[str, object] | None:
    return (
        {key: _skeleton(child) for key, child in offsets.items()}
        if isinstance(offsets, Mapping)
        else None
    )


def _inside(schema: Schema, root: str, members: Sequence[int], path: str, option: str) -> list[int]:
    """Finds the leaves at a path that is counted from the sequence."""
    whole = root if not path or path == root in schema.paths else f"{root}/{path}"
    found = [i for i in members if paths.covers(whole, schema.paths[i], schema.paths)]
    if not found:
        known = [schema.paths[i].removeprefix(f"{root}/") for i in members]
        raise ValueError(
            f"Windows {option}: {path!r} is not a path inside the sequence {root!r}, whose "
            f"{len(known)} leaves are {known}. Name one of those, or a group of them."
        )
    return found


def _flags(schema: Schema, root: str, members: Sequence[int], path: str) -> int:
    """Finds the leaf that `anchors=` names, by its path inside the sequence or its whole path."""
    if f"{root}/{path}" not in schema.paths:
        path = path.removeprefix(f"{root}/")
    index, *others = _inside(schema, root, members, path, "anchors")
    field = schema.fields[index]
    if (
        others
        or len(field.dims) != 1
        or field.dtype != bool
        or not isinstance(field.content, Plain)
    ):
        found = "several leaves" if others else f"{field.dtype}{list(field.dims)}"
        raise ValueError(
            f"Windows anchors: {path!r} must be one bool for each element of {root!r}, but is "
            f"{found}. Add such a leaf in an earlier sf.Map(decode=False)."
        )
    return index


def _of_samples(field: FieldSpec, offsets: Offsets | None) -> FieldSpec:
    """Replaces a leaf's outermost level by the axis of its offsets, or by nothing."""
    outer, *inner = field.levels
    window = [Level(outer.path, 0, len(offsets), is_sequence=False)] if offsets else []
    levels = [level._replace(depth=depth) for depth, level in enumerate([*window, *inner])]
    stored = field.content.spec.shape if isinstance(field.content, Images) else ()
    varies = None in (*field.shape, *stored) or any(level.may_be_empty for level in inner)
    return dataclasses.replace(field, padded=varies).with_levels(levels)


def _moved(field: FieldSpec, old: str, new: str) -> FieldSpec:
    levels = tuple(
        level._replace(path=new + level.path.removeprefix(old)) for level in field.levels
    )
    return dataclasses.replace(field, path=new + field.path.removeprefix(old), levels=levels)


def _plain(path: str, shape: Shape, dtype: type) -> FieldSpec:
    return FieldSpec(
        path, (), shape, np.dtype(dtype), Plain(np.dtype(dtype), shape, np.dtype(dtype))
    )
