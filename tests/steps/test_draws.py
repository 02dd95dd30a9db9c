"""What the random steps draw, and which elements sf.Clip and sf.Spread pick."""

import functools

import numpy as np
import pytest
from helpers import Reader

import tfds_seqfeat as sf

NUMPY = Reader("numpy")
DRAWS = 1000
HEIGHT, WIDTH = 24, 36
PLACES = np.arange(HEIGHT * WIDTH, dtype=np.int32).reshape(HEIGHT, WIDTH, 1)
# Two samples of this size from one distribution are further apart once in a thousand times.
FAR = 1.95 * (2 / DRAWS) ** 0.5


@pytest.fixture(scope="module")
def drawn(build):
    """Gives the masks that some steps make of `PLACES`, over many examples and epochs."""
    builder = build({"x": sf.Mask(dtype=np.int32)}, [{"x": PLACES}] * (DRAWS // 4))

    @functools.cache
    def masks(*steps, seed=0):
        batches = NUMPY(builder, batch_size=DRAWS // 4, transform=steps, seed=seed, epochs=4)
        return [mask[..., 0] for batch in batches for mask in batch["x"].unpad()]

    return masks


@pytest.fixture(scope="module")
def theirs():
    """Gives the same for a transform of torchvision, by its name and arguments."""
    v2 = pytest.importorskip("torchvision.transforms.v2")
    import torch
    from torchvision import tv_tensors

    def masks(name, *arguments, count=DRAWS):
        transform, mask = getattr(v2, name)(*arguments), tv_tensors.Mask(PLACES[..., 0])
        with torch.random.fork_rng():
            torch.manual_seed(0)
            return [transform(mask).numpy() for _ in range(count)]

    return masks


def boxes(masks):
    """The top, left, height and width that each mask covers. It must skip no row or column."""
    first, last = (np.array(np.divmod([x[i, i] for x in masks], WIDTH)) for i in (0, -1))
    return np.concatenate([first, last - first + 1])


def distance(ours, others):
    """The Kolmogorov-Smirnov statistic."""
    points = np.union1d(ours, others)
    below = [np.searchsorted(np.sort(x), points, "right") / len(x) for x in (ours, others)]
    return np.abs(below[0] - below[1]).max()


def assert_uniform(values, expected):
    assert set(values) == set(expected)
    assert distance(values, list(expected)) < 1.95 / len(values) ** 0.5


def is_flipped(masks):
    return np.array([mask[0, 0] > mask[0, -1] for mask in masks])


def test_a_crop_starts_anywhere_that_it_fits(drawn):
    top, left, _, _ = boxes(drawn(sf.RandomCrop((20, 30))))
    assert_uniform(top * 7 + left, range(5 * 7))


@pytest.mark.parametrize("p", [0, 0.2, 0.5, 1])
def test_a_flip_has_its_chance(drawn, p):
    spread = (p * (1 - p) / DRAWS) ** 0.5
    assert abs(is_flipped(drawn(sf.RandomFlip(p))).mean() - p) <= 3.5 * spread


def test_steps_seeds_and_epochs_draw_independently(drawn):
    once = is_flipped(drawn(sf.RandomFlip(0.5)))
    twice = is_flipped(drawn(sf.RandomFlip(), sf.RandomFlip()))
    other_seed = is_flipped(drawn(sf.RandomFlip(), seed=1))
    for other in (once ^ twice, other_seed, np.roll(once, DRAWS // 4), np.roll(once, 1)):
        assert (once == other).mean() == pytest.approx(0.5, abs=0.06)


def test_jitter_is_uniform_and_keeps_the_aspect(drawn):
    height, width = np.transpose([x.shape for x in drawn(sf.ScaleJitter(18, (0.5, 2.0)))])
    assert_uniform(width, range(9, 36))
    assert np.abs(height - width * HEIGHT / WIDTH).max() < 1


def test_min_side_is_drawn_from_its_list(drawn):
    assert_uniform([len(x) for x in drawn(sf.Resize(min_side=[4, 10, 6]))], [4, 6, 10])


def test_a_resized_crop_is_uniform_in_area_log_ratio_and_place(drawn):
    # Every box of these ranges fits, so no attempt is refused.
    top, left, height, width = boxes(drawn(sf.RandomResizedCrop(WIDTH, (0.1, 0.3), (0.5, 2.0))))
    even = np.linspace(0, 1, DRAWS)
    assert distance(height * width / PLACES.size, 0.1 + 0.2 * even) < FAR
    assert distance(np.log2(width / height), 2 * even - 1) < FAR
    for start, spare in ((top, HEIGHT - height), (left, WIDTH - width)):
        assert (start == 0).any() and (start == spare).any()
        assert ((start + 0.5) / (spare + 1)).mean() == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize(
    ("ratio", "expected"),
    [((1, 1), [0, 6, 24, 24]), ((3, 4), [6, 0, 12, 36]), ((1, 2), [0, 0, 24, 36])],
)
def test_a_resized_crop_that_never_fits_takes_the_centre(drawn, ratio, expected):
    found = boxes(drawn(sf.RandomResizedCrop(WIDTH, (2, 3), ratio)))
    assert np.unique(found.T, axis=0).tolist() == [expected]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("RandomCrop", [(20, 30)]),
        ("RandomResizedCrop", [(WIDTH, WIDTH)]),
        ("RandomResizedCrop", [(WIDTH, WIDTH), (0.7, 1.0), (0.5, 1.3)]),
    ],
)
def test_crops_are_distributed_as_in_torchvision(drawn, theirs, name, arguments):
    def measures(masks):
        top, left, height, width = boxes(masks)
        return top, left, height, width, height * width, width / height

    ours, others = drawn(getattr(sf, name)(*arguments)), theirs(name, *arguments)
    for pair in zip(measures(ours), measures(others), strict=True):
        assert distance(*pair) < FAR


def test_jitter_and_flips_are_distributed_as_in_torchvision(drawn, theirs):
    # The size is a square, because torchvision reads it as (width, height).
    both = drawn(sf.ScaleJitter(18, (0.5, 2.0))), theirs("ScaleJitter", (18, 18), (0.5, 2.0))
    for axis in (0, 1):
        assert distance(*([x.shape[axis] for x in masks] for masks in both)) < FAR
    both = drawn(sf.RandomFlip(0.2)), theirs("RandomHorizontalFlip", 0.2)
    assert distance(*map(is_flipped, both)) < FAR


@pytest.mark.parametrize("size", [(23, 33), (19, 29)])
def test_the_centre_rounds_as_in_torchvision(drawn, theirs, size):
    (expected,) = theirs("CenterCrop", size, count=1)
    np.testing.assert_array_equal(drawn(sf.CenterCrop(size))[0], expected)


LENGTHS = [0, 1, 3, 10]
# What each step keeps of sequences of 1, 3 and 10 elements.
PICKS = [
    (sf.Clip, (3,), {"start": -2}, [[0], [1, 2], [8, 9]]),
    (sf.Clip, (3, 2), {"start": -5}, [[0], [0, 2], [5, 7, 9]]),
    (sf.Clip, (2,), {"start": 4}, [[], [], [4, 5]]),
    (sf.Clip, (2,), {"start": "center"}, [[0], [0, 1], [4, 5]]),
    (sf.Clip, (2,), {"start": 0.25}, [[0], [0, 1], [2, 3]]),
    (sf.Clip, (2,), {"start": 1.0}, [[0], [1, 2], [8, 9]]),
    (sf.Clip, (3, 3), {"start": "center"}, [[0], [0], [1, 4, 7]]),
    (sf.Clip, (4,), {"short": "repeat"}, [[0] * 4, [0, 1, 2, 2], [0, 1, 2, 3]]),
    (sf.Clip, (4, 2), {"short": "loop"}, [[0] * 4, [0, 2, 1, 0], [0, 2, 4, 6]]),
    (sf.Clip, (3,), {"start": -2, "short": "loop"}, [[0] * 3, [1, 2, 0], [8, 9, 0]]),
    (sf.Clip, (2,), {"start": 4, "short": "repeat"}, [[0, 0], [2, 2], [4, 5]]),
    (sf.Spread, (1,), {}, [[0], [1], [5]]),
    (sf.Spread, (4,), {}, [[0] * 4, [0, 1, 1, 2], [1, 3, 6, 8]]),
]


def test_what_clip_and_spread_pick(build, reader):
    names = [f"case {n}" for n in range(len(PICKS))]
    builder = build(
        {name: sf.Sequence(np.int32) for name in names},
        [{name: list(range(length)) for name in names} for length in LENGTHS],
    )
    steps = [
        kind(*arguments, **options, fields=name)
        for name, (kind, arguments, options, _) in zip(names, PICKS, strict=True)
    ]
    (batch,) = reader(builder, batch_size=4, transform=steps)
    for name, step, (*_, expected) in zip(names, steps, PICKS, strict=True):
        assert batch[name].unpad() == [[], *expected], step


def test_random_picks_are_uniform_shared_and_alike_in_both_readers(build):
    lengths = {"clip": 10, "twin": 10, "spread": 10, "few": 2, "looped": 2}
    builder = build(
        {name: sf.Sequence(np.int32) for name in lengths},
        [{name: list(range(length)) for name, length in lengths.items()}] * 200,
    )
    steps = [
        sf.Clip(3, 2, "random", fields=["clip", "twin"]),
        sf.Spread(3, random=True, fields=["spread", "few"]),
        sf.Clip(3, start="random", short="loop", fields="looped"),
    ]
    found, in_graph = (
        {
            name: np.concatenate([batch[name].values for batch in batches])
            for batches in [Reader(kind)(builder, batch_size=50, transform=steps, seed=0, epochs=3)]
            for name in lengths
        }
        for kind in ("numpy", "tf")
    )
    np.testing.assert_equal(in_graph, found)
    assert_uniform(found["clip"][:, 0], range(6))
    assert (np.diff(found["clip"]) == 2).all() and (found["twin"] == found["clip"]).all()
    for picks, segment in zip(
        found["spread"].T, [range(3), range(3, 6), range(6, 10)], strict=True
    ):
        assert_uniform(picks, segment)
    assert len(np.unique(found["spread"], axis=0)) == 3 * 3 * 4
    assert set(found["few"].ravel()) == {0, 1} and (np.diff(found["few"]) >= 0).all()
    assert (found["looped"] == [0, 1, 0]).all()


@pytest.mark.parametrize(
    ("name", "step"), [("tf", sf.Spread(2)), ("numpy", sf.Spread(2)), ("numpy", sf.Clip(2))]
)
def test_sequences_of_unequal_lengths_must_be_named(build, name, step):
    reader = Reader(name)
    builder = build(
        {"frames": sf.Sequence(np.int32), "words": sf.Sequence(np.int32)},
        [{"frames": [0, 1], "words": words} for words in ([5, 6], [], [5, 6, 7])],
    )
    with pytest.raises(reader.error, match=rf"(?s){type(step).__name__}.*frames.* has.*fields="):
        reader(builder, transform=[step])
    (batch,) = NUMPY(builder, split="train[:2]", batch_size=2, transform=[step])
    assert batch["words"].unpad() == [[5, 6], []]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sf.Clip(2, start="middle"), "'random' or 'center'"),
        (lambda: sf.Clip(2, start=1.5), "Clip start"),
        (lambda: sf.Clip(2, short="pad"), "'repeat' or 'loop'"),
        (lambda: sf.Spread(0), "Spread count"),
    ],
)
def test_a_bad_option_fails_when_the_step_is_made(make, message):
    with pytest.raises(ValueError, match=message):
        make()
