"""`sf.Normalize`."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

from tfds_seqfeat.arrays.backend import Array, Backend
from tfds_seqfeat.codecs.images import ImageParts, Images
from tfds_seqfeat.codecs.tones import Normalization, colour_channels, white
from tfds_seqfeat.data.checks import is_finite
from tfds_seqfeat.data.draws import Draws
from tfds_seqfeat.steps.colour_step import MOST_CHANNELS, check_not_normalized
from tfds_seqfeat.steps.photo_step import PhotoStep
from tfds_seqfeat.steps.step import set_options

_DTYPES = ("float16", "float32", "float64")
# A larger std is on the scale of integers. Up to here, one may be meant to shrink the values.
_MOST_STD = 10


@dataclasses.dataclass(frozen=True)
class Normalize(PhotoStep):
    """Makes each photo `(value - mean) / std`. Integers are first divided by their dtype's maximum.

    A batch's padding is zero after it, and so is the default fill of a later `Pad`. No colour step
    may follow it, and no choice may hold it.

    >>> steps = [sf.Normalize(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))]
    >>> next(iter(sf.load_numpy(clips, split="train", transform=steps)))["frames"].values.dtype
    dtype('float32')

    Args:
        mean: A number, or one for each channel. An alpha channel that it leaves out is only
            divided by the maximum. Images of over four bands need one for each.
        std: The same, above 0.
        dtype: The type of the result: float16, float32 or float64.
        fields: As in `ColorJitter`.
    """

    mean: float | Sequence[float]
    std: float | Sequence[float]
    _: dataclasses.KW_ONLY
    dtype: npt.DTypeLike = np.float32

    def __post_init__(self) -> None:
        super().__post_init__()
        mean, std = _numbers("mean", self.mean), _numbers("std", self.std)
        if min(std) <= 0:
            raise ValueError(f"Normalize std must be above 0, but is {self.std!r}.")
        if len({len(mean), len(std)} - {1}) > 1:
            raise ValueError(
                f"Normalize has {len(mean)} numbers in mean and {len(std)} in std. Give each one "
                f"number, or one for each channel."
            )
        # TensorFlow's dtypes have a name too.
        name = getattr(self.dtype, "__name__", getattr(self.dtype, "name", self.dtype))
        if name not in _DTYPES:
            raise ValueError(f"Normalize dtype must be one of {_DTYPES}, but is {self.dtype!r}.")
        set_options(self, mean=mean, std=std, dtype=name)

    @property
    def is_random(self) -> bool:
        return False

    def content_after(self, content: Images) -> Images:
        check_not_normalized("Normalize", content)
        channels, path, most = content.channels, content.spec.name, white(content.dtype)
        given = max(np.size(self.mean), np.size(self.std))
        changed = channels if given == channels else colour_channels(channels)
        if given != channels and (given not in (1, changed) or channels > MOST_CHANNELS):
            raise ValueError(
                f"Normalize has mean={self.mean} and std={self.std}, but {path} has {channels} "
                f"band{'s' * (channels > 1)}. Give one number for each, or leave it out of fields=."
            )
        if most > 1 and (np.max(self.mean) > 1 or np.max(self.std) > _MOST_STD):
            raise ValueError(
                f"Normalize first divides {path} by {most:.0f}, so mean={self.mean} and "
                f"std={self.std} should not be above 1. Divide mean and std by {most:.0f} too."
            )
        mean, std = np.zeros(channels), np.ones(channels)
        mean[:changed], std[:changed] = self.mean, self.std
        scale, shift = (tuple(x.tolist()) for x in (1 / (most * std), -mean / std))
        highest = tuple((((1 if most > 1 else np.inf) - mean) / std).tolist())
        normalization = Normalization(
            scale, shift, np.dtype(self.dtype), content.border_count, highest
        )
        return dataclasses.replace(content, normalization=normalization)

    def numbers(self, xp: Backend, draws: Draws) -> Array:
        return draws.keys

    def values_after(
        self, xp: Backend, content: Images, image_parts: ImageParts, numbers: Array
    ) -> ImageParts:
        return image_parts


def _numbers(option: str, given: object) -> tuple[float, ...]:
    values = np.array(given, object)
    if values.ndim > 1 or not values.size or not all(map(is_finite, values.flat)):
        raise ValueError(
            f"Normalize {option} must be a number, or one for each channel, but is {given!r}."
        )
    return tuple(map(float, values.flat))
