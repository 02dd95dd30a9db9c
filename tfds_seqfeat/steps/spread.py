"""`sf.Spread`."""

import dataclasses

from tfds_seqfeat.arrays.backend import Array, Backend
from tfds_seqfeat.data.checks import checked_fields, whole_number
from tfds_seqfeat.steps.selection import Selection
from tfds_seqfeat.steps.step import Fields, set_options


@dataclasses.dataclass(frozen=True)
class Spread(Selection):
    """Takes one element from each of `count` equal segments of a sequence.

    The rest is never decoded. A shorter sequence repeats elements, and an empty one stays empty.

    >>> batch = next(iter(sf.load(clips, split="train", batch_size=4, transform=[sf.Spread(8)])))
    >>> batch["frames"].lengths[0].numpy().tolist()
    [0, 8, 8, 8]

    Args:
        count: The number of segments.
        random: Whether to take a random element of each segment, and not its middle one.
        fields: As in `Clip`.
    """

    count: int
    _: dataclasses.KW_ONLY
    random: bool = False
    fields: Fields = None

    def __post_init__(self) -> None:
        fields = checked_fields("Spread fields", self.fields)
        set_options(self, count=whole_number("Spread count", self.count), fields=fields)

    @property
    def draw_count(self) -> int:
        return self.count if self.random else 0

    @property
    def fixed_length(self) -> int:
        return self.count

    def kept(self, xp: Backend, lengths: Array) -> Array:
        return xp.minimum(lengths, 1) * self.count

    def positions(
        self, xp: Backend, lengths: Array, rows: Array, nths: Array, uniform: Array
    ) -> Array:
        length = xp.int64(xp.take(lengths, rows))
        if not self.random:
            return xp.int32((2 * xp.int64(nths) + 1) * length // (2 * self.count))
        # A segment is the elements from its start up to the next one's, and at least one.
        start, stop = (xp.int32(xp.int64(n) * length // self.count) for n in (nths, nths + 1))
        draws = xp.take(xp.reshape(uniform, [-1]), rows * self.count + nths)
        return start + xp.int32(draws * xp.float64(stop - start))
