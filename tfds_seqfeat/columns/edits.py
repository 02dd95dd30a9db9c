"""Clipping and resizing, which act before images are decoded."""

from __future__ import annotations

import dataclasses
import numbers
from typing import Any, Literal

from tfds_seqfeat import limits
from tfds_seqfeat.columns.column import Column, Ops, lengths_of, locate, take_rows

# An example's random draw is an integer below this.
DRAW_LIMIT = 2**31 - 1


def whole_number(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{name} must be an integer of at least {least}, but is {value!r}.")
    return int(value)


@dataclasses.dataclass(frozen=True)
class Clip:
    """Keeps `length` elements of a sequence, `stride` apart; a shorter one gives what it has.

    All leaves of the sequence are cut at the same place, and the rest is never decoded.
    `start="random"` draws, for each example and epoch, among the starts that give a whole clip.

    >>> clip = {"frames": sf.Clip(2, start="random")}
    >>> batch = next(iter(sf.load(clips, split="train", batch_size=4, clip=clip)))
    >>> batch["frames"].values.shape[1]
    2
    """

    length: int
    stride: int = 1
    start: int | Literal["random"] = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "length", whole_number("Clip length", self.length))
        object.__setattr__(self, "stride", whole_number("Clip stride", self.stride))
        if self.start != "random":
            start = whole_number('Clip start, unless "random",', self.start, 0)
            object.__setattr__(self, "start", start)

    def kept(self, xp: Ops, lengths: Any) -> Any:
        """How many elements stay, which does not depend on a random start."""
        rest = lengths if self.start == "random" else xp.maximum(lengths - self.start, 0)
        return xp.minimum(-(-rest // self.stride), self.length)

    def apply(self, xp: Ops, column: Column, depth: int, draws: Any) -> Column:
        """Clips one level. `draws` holds a random number for each example."""
        splits = column.splits[depth]
        lengths = lengths_of(splits)
        start = self.start
        if start == "random":
            for outer in column.splits[:depth]:
                draws = xp.take(draws, locate(xp, outer)[0])
            start = draws % xp.maximum(lengths - (self.length - 1) * self.stride, 1)
        new_splits = xp.splits_from(self.kept(xp, lengths))
        row, position = locate(xp, new_splits)
        chosen = xp.take(splits[:-1] + start, row) + position * self.stride
        inner = take_rows(xp, Column(column.values, column.splits[depth + 1 :]), chosen)
        return Column(inner.values, (*column.splits[:depth], new_splits, *inner.splits))


@dataclasses.dataclass(frozen=True)
class Resize:
    """Resizes images to `size=(height, width)`, or shrinks them to fit `max_side`.

    Images are filtered (bilinear, antialiased) and masks take the nearest label. An image with no
    pixels stays empty.

    >>> resize = {"frames": sf.Resize(size=(6, 6))}
    >>> sf.load(clips, split="train", batch_size=4, resize=resize).element_spec["frames"]
    Padded(values=uint8[4,None,6,6,3], lengths=(int32[4]), sizes=int32[4,None,2])
    """

    size: tuple[int, int] | None = None
    max_side: int | None = None

    def __post_init__(self) -> None:
        if (self.size is None) == (self.max_side is None):
            raise ValueError(f"Resize takes either size=(height, width) or max_side, not {self}.")
        if self.size is None:
            object.__setattr__(self, "max_side", whole_number("Resize max_side", self.max_side))
            return
        if not isinstance(self.size, tuple | list) or len(self.size) != 2:
            raise ValueError(f"Resize size must be (height, width), but is {self.size!r}.")
        height, width = (whole_number("Each side of Resize size", side) for side in self.size)
        if height * width > limits.MAX_IMAGE_PIXELS:
            raise ValueError(f"Resize size {self.size} is over {limits.MAX_IMAGE_PIXELS:,} pixels.")
        object.__setattr__(self, "size", (height, width))

    def apply(self, xp: Ops, sizes: Any) -> Any:
        """The new `[n, 2]` heights and widths."""
        if self.size is not None:
            return xp.minimum(xp.minimum(sizes[:, :1], sizes[:, 1:]), 1) * xp.int32(self.size)
        sizes = xp.int64(sizes)
        longest = xp.maximum(xp.maximum(sizes[:, :1], sizes[:, 1:]), self.max_side)
        rounded = (2 * sizes * self.max_side + longest) // (2 * longest)
        return xp.int32(xp.maximum(rounded, xp.minimum(sizes, 1)))
