"""`sf.RandomIoUCrop`."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from tfds_seqfeat.arrays.backend import Array, Backend
from tfds_seqfeat.codecs.viewport import Change
from tfds_seqfeat.data.affine import area, unless_zero
from tfds_seqfeat.data.checks import is_finite, positive_range, whole_number
from tfds_seqfeat.data.column import for_each_item, offsets
from tfds_seqfeat.data.draws import below, between
from tfds_seqfeat.data.known_size import KnownSize
from tfds_seqfeat.roles.annotation import Items
from tfds_seqfeat.roles.boxes import Box
from tfds_seqfeat.steps.geometry import GeometricStep
from tfds_seqfeat.steps.step import set_options

_OPTIONS = (0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0)
# torchvision draws options and crops until one succeeds. We try this many rounds at once, and the
# last draws only among the options that its crops meet, which comes to nearly the same chances.
_ROUNDS = 3


@dataclasses.dataclass(frozen=True)
class RandomIoUCrop(GeometricStep):
    """Cuts out a random window that overlaps one of the sample's boxes well enough, as in SSD.

    A box whose centre is cut off is left with no size, so follow it with `SanitizeBoxes`. A sample
    with no box, or for which no window is found, stays whole.

    >>> steps = [sf.RandomIoUCrop(), sf.SanitizeBoxes(), sf.Resize((8, 8))]
    >>> example = next(iter(sf.load_numpy(scenes, split="train", transform=steps)))
    >>> len(example["objects"]["name"].unpad()) > 0
    True

    Args:
        min_scale: The least share of the image's height, and of its width, that the window spans.
        max_scale: The most.
        min_aspect_ratio: The least that the window's width over its height may be.
        max_aspect_ratio: The most.
        sampler_options: One of these is drawn as the least intersection over union of the window
            and its best box. 1 leaves the sample whole. The default is 0, 0.1, 0.3, 0.5, 0.7, 0.9
            and 1.
        trials: How many windows are tried for an option.
        fields: The paths to act on, with the boxes. By default these are all that have a role.
    """

    min_scale: float = 0.3
    max_scale: float = 1.0
    min_aspect_ratio: float = 0.5
    max_aspect_ratio: float = 2.0
    sampler_options: Sequence[float] | None = None
    trials: int = 40

    uncovers = resamples = False
    goes_by_boxes: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        scales = (self.min_scale, self.max_scale)
        if positive_range("RandomIoUCrop (min_scale, max_scale)", scales)[1] > 1:
            raise ValueError(f"RandomIoUCrop max_scale must be at most 1, not {self.max_scale}.")
        ratios = (self.min_aspect_ratio, self.max_aspect_ratio)
        positive_range("RandomIoUCrop (min_aspect_ratio, max_aspect_ratio)", ratios)
        given = _OPTIONS if self.sampler_options is None else self.sampler_options
        options = np.array(given, object)
        if options.ndim != 1 or not options.size or not all(map(is_finite, options)):
            raise ValueError(f"RandomIoUCrop sampler_options must list numbers, not {given!r}.")
        trials = whole_number("RandomIoUCrop trials", self.trials)
        set_options(self, sampler_options=tuple(map(float, options)), trials=trials)

    @property
    def draw_count(self) -> int:  # type: ignore[override]
        return _ROUNDS * (1 + 4 * self.trials)

    @property
    def draws_size(self) -> bool:
        return True

    draws_ratio = draws_size

    def decide(
        self, xp: Backend, image_sizes: Array, boxes: Sequence[Items], uniform: Array
    ) -> Array:
        """Gives each sample's window as its offset and size, and 1 if it is cropped at all."""
        windows = _ROUNDS * self.trials
        drawn = xp.reshape(uniform[:, _ROUNDS:], [-1, 2, windows, 2])
        sizes = xp.floor(
            image_sizes[:, None] * between(drawn[:, 0], (self.min_scale, self.max_scale))
        )
        starts = xp.floor((image_sizes[:, None] - sizes) * drawn[:, 1])
        height, width = sizes[..., 0], sizes[..., 1]
        is_allowed = (width >= height * self.min_aspect_ratio) & (height > 0)
        is_allowed = is_allowed & (width <= height * self.max_aspect_ratio)
        best = functools.reduce(
            xp.maximum, (_scores(xp, image_sizes, items, starts, starts + sizes) for items in boxes)
        )
        overlaps = xp.reshape(best * xp.float64(is_allowed) - 1, [-1, _ROUNDS, self.trials])
        least = self._least_overlaps(xp, overlaps, uniform[:, :_ROUNDS])[..., None]
        is_met = (overlaps >= xp.maximum(least, 0.0)) & (least < 1)
        crops = xp.reshape(xp.float64(is_met), [-1, windows, 1])
        ends_search = xp.reshape(is_met | (least >= 1), [-1, windows])
        first = xp.arange(xp.count(image_sizes)) * windows + xp.first_true(ends_search)
        return xp.take(xp.reshape(xp.concatenate([starts, sizes, crops], 2), [-1, 5]), first)

    def change(self, xp: Backend, sizes: Array, uniform: Array) -> Change:
        crops = (uniform[:, 4:] > 0) & xp.every(sizes > 0)[:, None]
        change = Change.cut(
            uniform[:, :2] * xp.float64(crops), xp.where(crops, uniform[:, 2:4], sizes)
        )
        return change._replace(by_centre=crops[:, 0])

    def largest(self, xp: Backend, sizes: Array, highest: Array) -> Array:
        return sizes

    def known_size(self, known: KnownSize) -> KnownSize:
        down, across = (max(int(side * self.min_scale), 1) for side in known.least)
        return KnownSize((down, across), known.most)

    def _least_overlaps(self, xp: Backend, overlaps: Array, uniform: Array) -> Array:
        """Draws the option of each round."""
        options = np.array(self.sampler_options, np.float64)
        # Those that leave the sample whole come first, and then those that are easiest to meet.
        options = np.concatenate([options[options >= 1], np.sort(options[options < 1])])
        last = overlaps[:, -1]
        is_met = ~xp.every(last[:, None, :] < np.maximum(options, 0)[:, None]) | (options >= 1)
        met = xp.where(xp.every(is_met), len(options), xp.first_true(~is_met))
        chosen = [
            below(xp, uniform[:, :-1], len(options)),
            below(xp, uniform[:, -1:], met[:, None]),
        ]
        return xp.take(options, xp.concatenate(chosen, 1))


def _scores(xp: Backend, image_sizes: Array, items: Items, starts: Array, stops: Array) -> Array:
    """Gives each window 1 more than its best IoU with a box whose centre it holds, or else 0."""
    role = items.field.role
    assert isinstance(role, Box)
    count, each, _ = xp.shape(items.numbers)
    elements = offsets(xp, items.splits) if items.splits else xp.arange(count + 1)
    splits = [elements * each]
    boxes = xp.reshape(items.numbers, [count * each, 4])
    low, high = (x[:, None] for x in role.corners(boxes, for_each_item(xp, image_sizes, splits)))
    starts, stops = for_each_item(xp, starts, splits), for_each_item(xp, stops, splits)
    centre = (low + high) / 2
    holds = (starts < centre) & (centre < stops)
    shared = area(xp.maximum(xp.minimum(high, stops) - xp.maximum(low, starts), 0.0))
    union = area(high - low) + area(stops - starts) - shared
    scores = xp.float64(holds[..., :1] & holds[..., 1:]) * (1 + shared / unless_zero(xp, union))
    return xp.segment_max(scores[..., 0], splits[0])
