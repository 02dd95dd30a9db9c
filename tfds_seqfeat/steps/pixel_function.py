"""`sf.Pixels`."""

import dataclasses
from collections.abc import Callable

import numpy as np

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.arrays.backend import Array, Backend
from tfds_seqfeat.codecs.barriers import SEED_NUMBERS, Barrier
from tfds_seqfeat.codecs.images import ImageParts, Images
from tfds_seqfeat.codecs.viewport import Viewport
from tfds_seqfeat.data.block import Block
from tfds_seqfeat.data.draws import Draws
from tfds_seqfeat.steps import calls, targets
from tfds_seqfeat.steps.photo_step import PhotoStep
from tfds_seqfeat.steps.step import Context, Stage, run


@dataclasses.dataclass(frozen=True, repr=False)
class Pixels(PhotoStep):
    """Runs your function on each photo, once the steps before it have been painted.

    This is how blur, noise and other libraries come in. The function keeps each image's shape and
    dtype and moves nothing in it. So unlike after a `Map`, sizes and counts are still known ahead.

    >>> def noisy(image, rng):
    ...     return (image + rng.normal(0, 8, image.shape)).clip(0, 255).astype(np.uint8)
    >>> steps = [sf.Resize((4, 4)), sf.Pixels(noisy)]
    >>> len(sf.load_numpy(clips, split="train", batch_size=4, transform=steps))
    3

    Args:
        fn: `fn(image, rng)` gives the new image, and may write to the old one. In both readers it
            gets a NumPy array with no padding, and a NumPy `Generator` that follows from the seed,
            the epoch and the sample. All images of a sample get equal generators.
        concurrent: As in `Map`, but in both readers.
        fields: As in `ColorJitter`.
    """

    fn: Callable[[np.ndarray, np.random.Generator], np.ndarray]
    _: dataclasses.KW_ONLY
    concurrent: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        calls.check_callable("Pixels", self.fn)
        if not calls.takes(self.fn, 2):
            raise ValueError(
                f"sf.Pixels calls fn(image, rng), but {calls.name_of(self.fn)} does not take those "
                f"two. Wrap it, as in `lambda image, rng: blur(image)`."
            )

    def identity(self) -> str:
        return f"Pixels({calls.name_of(self.fn)}, fields={self.fields!r})"

    __repr__ = identity

    def bind(self, context: Context) -> Stage:
        stage = super().bind(context)
        pairs = zip(context.schema.fields, stage.schema.fields, strict=True)
        trial = _Trial(stage, [i for i, (old, new) in enumerate(pairs) if new is not old])
        if not context.peek(trial):
            context.trial(trial)
        return stage

    def content_after(self, content: Images) -> Images:
        return dataclasses.replace(
            content,
            interpolation=None,
            border_count=0,
            colour_slots=0,
            normalization=None,
            barriers=(*content.barriers, self._barrier(content)),
        )

    def numbers(self, xp: Backend, draws: Draws) -> Array:
        return draws.uniform(SEED_NUMBERS)

    def values_after(
        self, xp: Backend, content: Images, image_parts: ImageParts, numbers: Array
    ) -> ImageParts:
        earlier = [image_parts["barriers"]] if content.barriers else []
        own = self._barrier(content).numbers(xp, image_parts, numbers)
        return {
            **{key: part for key, part in image_parts.items() if key not in content.pending_widths},
            "viewports": Viewport.whole(xp, content.viewport(xp, image_parts).size).numbers(xp),
            "barriers": xp.concatenate([*earlier, own], 1),
        }

    def _barrier(self, content: Images) -> Barrier:
        return Barrier(content.since_barrier, _CheckedCall(self, content.spec.name))


class _WrongResultError(ValueError):
    """The function did not keep an image's shape and dtype."""


@dataclasses.dataclass
class _Trial:
    """Paints one image of each field that is still `untried`, to refuse a function at the call."""

    stage: Stage
    untried: list[int]

    def __call__(self, xp: Backend, sample: Block) -> None:
        if xp.NAME != "numpy" or not self.untried:
            return
        columns = run(xp, [self.stage], sample).columns
        for i in self.untried.copy():
            content, values = targets.images_of(self.stage.schema.fields[i]), columns[i].values
            sizes = content.sizes(xp, values)
            if not len(first := np.flatnonzero(sizes.all(1))[:1]):
                continue
            self.untried.remove(i)
            image = {key: part[first] for key, part in values.items()}
            try:
                content.paint(xp, image, first * 0, tuple(sizes[first[0]]))
            except _WrongResultError as error:
                raise ValueError(*error.args) from None
            except Exception:  # A filter may drop this sample. If none does, its batch will fail.
                continue


@dataclasses.dataclass(frozen=True)
class _CheckedCall:
    step: Pixels
    path: str

    def __call__(self, image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        step = self.step
        result = calls.call(numpy_ops, step.fn, [image, rng], step.concurrent, lambda x: x)
        if not isinstance(result, np.ndarray):
            found = "None" if result is None else f"a {type(result).__name__}"
        elif result.dtype == image.dtype and (
            # OpenCV drops the axis of a single channel.
            image.shape in (result.shape, (*result.shape, 1))
        ):
            return result
        else:
            found = f"{result.dtype}{list(result.shape)}"
        raise _WrongResultError(
            f"{self.path}: the function {calls.name_of(self.step.fn)} of sf.Pixels got "
            f"{image.dtype}{list(image.shape)}, but returned {found}. Return a NumPy array of that "
            f"shape and dtype, or use sf.Map to change them."
        )
