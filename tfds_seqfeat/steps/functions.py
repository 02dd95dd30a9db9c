"""`sf.Map` and `sf.Filter`, the steps that run a user's function on each sample."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator

import numpy as np

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.arrays.backend import Array, Backend, Tree
from tfds_seqfeat.data import paths
from tfds_seqfeat.data.block import Block
from tfds_seqfeat.data.checks import checked_fields
from tfds_seqfeat.data.draws import Draws
from tfds_seqfeat.data.padded import Padded
from tfds_seqfeat.data.spec import Schema
from tfds_seqfeat.data.unpadding import check_members_agree
from tfds_seqfeat.steps import calls, results
from tfds_seqfeat.steps.element_filter import bind_element_filter
from tfds_seqfeat.steps.fingerprint import Fingerprint
from tfds_seqfeat.steps.per_sample import example_of, examples_of, joined_again
from tfds_seqfeat.steps.result_columns import columns_of
from tfds_seqfeat.steps.result_schema import schema_of
from tfds_seqfeat.steps.step import Context, Fields, Stage, Step, set_options

# On this many of its trial samples a function runs twice, to see whether its results repeat.
_MAP_TRIALS, _FILTER_TRIALS = 16, results.TRIAL_EXAMPLES


@dataclasses.dataclass(frozen=True)
class Map(Step):
    """Replaces each sample by what a function makes of it.

    The function gets a dict whose variable leaves are `Padded`. It returns arrays, `Padded` or
    `Encoded` in dicts and tuples, and in `load_numpy` also the lists that `unpad` gives.

    >>> def add_noise(example, rng):
    ...     return {**example, "noise": rng.normal(size=3)}
    >>> steps = [sf.Map(add_noise, decode=False, random=True)]
    >>> batch = next(iter(sf.load_numpy(clips, split="train", batch_size=4, transform=steps)))
    >>> batch["noise"].shape
    (4, 3)

    Args:
        fn: The function, which works on NumPy arrays in `load_numpy` and on tensors in `load`.
        decode: If False, each image leaf is an `sf.Encoded` and stays encoded, which is faster.
        random: If True, the function also gets randomness that follows from the seed, the epoch
            and the sample: a NumPy `Generator` in `load_numpy`, and in `load` a seed for
            TensorFlow's stateless ops.
        concurrent: If True, the threads of `load_numpy` may call the function at the same time.
            That is faster, and safe if it touches nothing global, such as a library's seed.
    """

    fn: Callable[..., object]
    _: dataclasses.KW_ONLY
    decode: bool = True
    random: bool = False
    concurrent: bool = False

    def __post_init__(self) -> None:
        calls.check_takes_sample("Map", self.fn, bool(self.random))

    @property
    def tries_pixels(self) -> bool:
        return self.decode

    def identity(self) -> str:
        return f"Map({calls.name_of(self.fn)}, decode={self.decode}, random={self.random})"

    def bind(self, context: Context) -> Stage:
        before, fingerprint = context.schema, Fingerprint(_MAP_TRIALS)

        def observe(xp: Backend, block: Block) -> results.SeenResult:
            seen, draws = [], Draws(xp, block.keys, "trial")

            def note(result: object) -> None:
                seen.append(results.observe(xp, before, block, result))
                fingerprint.add(
                    xp, result, lambda: self.call(xp, before, block, draws, lambda x: x)
                )

            self.call(xp, before, block, draws, note)
            return seen[-1]

        after = schema_of(before, context.trial(observe), context.padded_shapes)
        return _MapStage(
            self,
            before,
            schema=after,
            random=self.random,
            calls_function=True,
            decodes=self.decode,
            fingerprint=fingerprint.digest(),
        )

    def call[T](
        self, xp: Backend, schema: Schema, block: Block, draws: Draws, finish: Callable[[object], T]
    ) -> T:
        """Runs the function on a block of one sample, and gives `finish` of its checked result."""
        example = example_of(xp, schema, block, self.decode)
        return self.call_on(xp, example, draws.words(2)[0] if self.random else None, finish)

    def call_on[T](
        self, xp: Backend, example: object, words: Array | None, finish: Callable[[object], T]
    ) -> T:
        """`words` are the sample's draws, if the function is random."""
        arguments = [example] if words is None else [example, xp.randomness(words)]

        def checked(path: str, leaf: object) -> object:
            if leaf is None:
                raise ValueError(
                    f"{path or 'transform'}: the function returned None. To drop an example, use "
                    f"sf.Filter; to drop a field, leave its key out."
                )
            return check_members_agree(xp, path, leaf) if isinstance(leaf, Padded) else leaf

        def check_and_finish(result: object) -> T:
            # As in tf.data, a list of results means the same as a tuple.
            return finish(
                paths.map_leaves(checked, tuple(result) if type(result) is list else result)
            )

        return calls.call(xp, self.fn, arguments, self.concurrent, check_and_finish)


@dataclasses.dataclass(frozen=True)
class Filter(Step):
    """Keeps the samples for which a function is true. The images of the others are never decoded.

    >>> has_frames = sf.Filter(lambda example: example["frames"].lengths[0] > 0)
    >>> sum(1 for _ in sf.load(clips, split="train", transform=[has_frames]))
    11

    With `sequence`, it keeps every sample, and removes elements from each leaf of that sequence.

    >>> def is_central(example):
    ...     return example["objects"]["name"].values == b"in the middle"
    >>> central = sf.Filter(is_central, sequence="objects")
    >>> next(iter(sf.load_numpy(scenes, split="train", transform=central)))["objects"]["box"].values
    array([[0.4, 0.4, 0.6, 0.6]], dtype=float32)

    Args:
        fn: Gives one bool for a sample, in which each image leaf is an `sf.Encoded`.
        sequence: The path of a sequence, or those of several parallel ones. The function then gives
            a bool for each element, shaped as the `.values` of a leaf of single numbers in it.
        concurrent: As in `Map`.
    """

    fn: Callable[[Tree], object]
    _: dataclasses.KW_ONLY
    sequence: Fields = None
    concurrent: bool = False

    def __post_init__(self) -> None:
        calls.check_takes_sample("Filter", self.fn)
        set_options(self, sequence=checked_fields("Filter sequence", self.sequence))

    @property
    def tries_pixels(self) -> bool:
        return False

    def identity(self) -> str:
        sequence = f", sequence={list(self.sequence)}" if self.sequence else ""
        return f"Filter({calls.name_of(self.fn)}{sequence})"

    def bind(self, context: Context) -> Stage:
        stage: Stage
        if self.sequence:
            ask = functools.partial(self.call, context.schema)
            stage = bind_element_filter(context.schema, self.sequence, ask)
            answer = stage.flags
        else:
            stage = _FilterStage(
                self,
                schema=context.schema,
                calls_function=True,
                keeps_values=True,
                drops="sf.Filter",
            )
            answer = stage.keeps
        fingerprint = Fingerprint(_FILTER_TRIALS)

        def note(xp: Backend, block: Block) -> None:
            fingerprint.add(xp, answer(xp, block), lambda: answer(xp, block))

        context.trial(note)
        return dataclasses.replace(stage, fingerprint=fingerprint.digest())

    def call(
        self, schema: Schema, xp: Backend, sample: Block, check: Callable[[object], Array]
    ) -> Array:
        """Runs the function on a block of one sample, and gives `check` of its answer."""
        return self.call_on(xp, example_of(xp, schema, sample, decode=False), check)

    def call_on(self, xp: Backend, example: object, check: Callable[[object], Array]) -> Array:
        return calls.call(xp, self.fn, [example], self.concurrent, check)


@dataclasses.dataclass(frozen=True)
class _MapStage(Stage):
    step: Map
    before: Schema

    def apply(self, xp: Backend, block: Block, draws: Draws) -> Block:
        to_columns = functools.partial(columns_of, xp, self.schema)
        return block.with_columns(self.step.call(xp, self.before, block, draws, to_columns))

    def apply_to_each(self, block: Block) -> Iterator[tuple[np.ndarray, Block]]:
        to_columns = functools.partial(columns_of, numpy_ops, self.schema)
        words = Draws(numpy_ops, block.keys, self.place).words(2) if self.random else None

        def result(row: int, example: object) -> Block:
            own = None if words is None else words[row]
            columns = self.step.call_on(numpy_ops, example, own, to_columns)
            return Block(tuple(columns), block.keys[row : row + 1], block.cuts)

        examples = examples_of(self.before, block, self.step.decode)
        return joined_again(map(result, itertools.count(), examples))


@dataclasses.dataclass(frozen=True)
class _FilterStage(Stage):
    step: Filter

    def apply(self, xp: Backend, block: Block, draws: Draws) -> Block:
        return block.take(xp, xp.flatnonzero(xp.reshape(self.keeps(xp, block), [1])))

    def apply_to_each(self, block: Block) -> Iterator[tuple[np.ndarray, Block]]:
        check = functools.partial(_one_bool, numpy_ops)
        examples = examples_of(self.schema, block, decode=False)
        rows = numpy_ops.flatnonzero(
            np.array([self.step.call_on(numpy_ops, example, check) for example in examples])
        )
        if len(rows):
            yield rows, block.take(numpy_ops, rows)

    def keeps(self, xp: Backend, sample: Block) -> Array:
        return self.step.call(self.schema, xp, sample, functools.partial(_one_bool, xp))


def _one_bool(xp: Backend, answer: object) -> Array:
    flag = None if answer is None else xp.as_array(answer)
    shape, dtype = ((0,), None) if flag is None else xp.describe(flag)
    if shape or dtype != np.bool_:
        raise ValueError(
            f"The function of sf.Filter must return one bool, but returned {answer!r}. "
            f"Compare a number with something, and reduce an array with any or all. To "
            f"remove elements and keep the example, give sequence=."
        )
    return xp.reshape(flag, [])
