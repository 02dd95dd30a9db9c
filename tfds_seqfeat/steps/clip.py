"""`sf.Clip`."""

import dataclasses
import numbers
from typing import Literal

from tfds_seqfeat.arrays.backend import Array, Backend
from tfds_seqfeat.data.checks import checked_fields, is_finite, whole_number
from tfds_seqfeat.data.draws import below
from tfds_seqfeat.steps.selection import Selection
from tfds_seqfeat.steps.step import Fields, set_options

# This margin keeps a start that should come out whole from losing one to rounding.
_ROUNDING = 1e-9


@dataclasses.dataclass(frozen=True)
class Clip(Selection):
    """Keeps `length` elements of a sequence, `stride` apart. The rest is never decoded.

    All leaves of a sequence are cut at the same place, and an empty sequence stays empty.

    >>> steps = [sf.Clip(2, start="random")]
    >>> batch = next(iter(sf.load(clips, split="train", batch_size=4, transform=steps)))
    >>> batch["frames"].values.shape[1]
    2

    Args:
        length: How many elements to keep.
        stride: The distance from one to the next.
        start: The position of the first, counted from the end if it is negative. Of the starts
            that give a whole clip, `"center"` takes the middle one and `"random"` draws one.
            A float takes the one at that share of them: 0.0 is the first, and 1.0 the last.
        short: What becomes of a sequence that ends too soon. `"keep"` gives what it has,
            `"repeat"` fills the clip with its last element, and `"loop"` goes on from its first.
        fields: The sequences to cut, each by its own path or that of a leaf in it. By default
            these are all outermost sequences, whose lengths must then agree.
    """

    length: int
    stride: int = 1
    start: int | float | Literal["random", "center"] = 0
    _: dataclasses.KW_ONLY
    short: Literal["keep", "repeat", "loop"] = "keep"
    fields: Fields = None

    def __post_init__(self) -> None:
        is_number = isinstance(self.start, numbers.Integral) and not isinstance(self.start, bool)
        is_share = not is_number and is_finite(self.start) and 0 <= float(self.start) <= 1
        if not is_number and not is_share and self.start not in ("random", "center"):
            raise ValueError(
                f"Clip start must be an integer, a float from 0 to 1, 'random' or 'center', not "
                f"{self.start!r}."
            )
        if self.short not in ("keep", "repeat", "loop"):
            raise ValueError(f"Clip short must be 'keep', 'repeat' or 'loop', not {self.short!r}.")
        set_options(
            self,
            length=whole_number("Clip length", self.length),
            stride=whole_number("Clip stride", self.stride),
            start=int(self.start) if is_number else float(self.start) if is_share else self.start,
            fields=checked_fields("Clip fields", self.fields),
        )

    @property
    def draw_count(self) -> int:
        return int(self.start == "random")

    @property
    def fixed_length(self) -> int | None:
        return None if self.short == "keep" else self.length

    def kept(self, xp: Backend, lengths: Array) -> Array:
        if self.short != "keep":
            return xp.minimum(lengths, 1) * self.length
        rest = lengths
        if isinstance(self.start, int):
            rest = xp.maximum(lengths - self._fixed_start(xp, lengths, self.start), 0)
        return xp.minimum(-(-rest // self.stride), self.length)

    def positions(
        self, xp: Backend, lengths: Array, rows: Array, nths: Array, uniform: Array
    ) -> Array:
        if isinstance(self.start, int):
            starts = self._fixed_start(xp, lengths, self.start)
        else:
            spare = xp.maximum(lengths - 1 - (self.length - 1) * self.stride, 0)
            if self.draw_count:
                starts = below(xp, uniform[:, 0], spare + 1)
            else:
                share = self.start if isinstance(self.start, float) else 0.5
                starts = xp.int32(xp.float64(spare) * share + _ROUNDING)
        positions = xp.take(starts, rows) + nths * self.stride
        if self.short == "keep":
            return positions
        ends = xp.take(lengths, rows)
        return positions % ends if self.short == "loop" else xp.minimum(positions, ends - 1)

    @staticmethod
    def _fixed_start(xp: Backend, lengths: Array, start: int) -> Array:
        return xp.maximum(lengths + start, 0) if start < 0 else lengths * 0 + start
