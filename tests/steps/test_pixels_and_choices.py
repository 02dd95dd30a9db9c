"""`Pixels`, `RandomApply` and `RandomChoice`."""

import collections
import pickle
import re
import threading
import time

import numpy as np
import pytest
from helpers import Reader, assert_same, image, unbatched

import tfds_seqfeat as sf

NUMPY = Reader("numpy")
COUNT = 48


@pytest.fixture(scope="module")
def scenes(build):
    def scene(n):
        size = (12 + n % 5, 20 - n % 7)
        objects = [{"box": [1, 2, 8 + i, 9], "eyes": [[2, 3, 1], [9, 4, 2]]} for i in range(n % 3)]
        frames = [image(*size, seed=2 * n + 1)] * 2
        return {"id": n, "frames": frames, "mask": image(*size, 1, seed=1), "objects": objects}

    element = {
        "box": sf.Tensor(shape=(4,), dtype=np.int32, role="XYXY"),
        "eyes": sf.Tensor(shape=(2, 3), dtype=np.float32, role=sf.Points(mirror=[(0, 1)])),
    }
    features = {
        "id": np.int64,
        "frames": sf.Sequence(sf.Image(encoding_format="zstd")),
        "mask": sf.Mask(),
        "objects": sf.Sequence(element),
    }
    return build(features, map(scene, range(COUNT)))


def samples(scenes, steps, reader=NUMPY, **arguments):
    arguments = {"batch_size": 16, "seed": 3, **arguments}
    return unbatched(reader(scenes, transform=steps, **arguments))


def inverted(image, rng):
    return 255 - image


def noisy(image, rng):
    image += rng.integers(0, 9, image.shape).astype(image.dtype)
    return image


def test_pixels_gets_each_painted_image_and_later_steps_start_anew(scenes, reader):
    before, after = [sf.Resize((6, None)), sf.Pad((8, 3), fill=9)], [sf.RandomFlip(1), sf.Pad(11)]

    def as_a_map(example):
        return {**example, "frames": [255 - x for x in example["frames"].unpad()]}

    expected = samples(scenes, [*before, as_a_map, *after])
    assert_same(samples(scenes, [*before, sf.Pixels(inverted), *after], reader), expected)


def test_a_samples_images_get_equal_generators_which_follow_from_the_seed(scenes, reader):
    steps = [sf.Pixels(lambda image, rng: image * 0), sf.Pixels(noisy), sf.FixedCrop(8, 0)]
    found = samples(scenes, steps, reader, epochs=2)
    assert all(np.array_equal(*sample["frames"]) for sample in found)
    assert len({sample["frames"][0].tobytes() for sample in found}) == 2 * COUNT
    assert_same(samples(scenes, steps, batch_size=5, epochs=2), found)


def test_pixels_keeps_counts_and_runs_only_when_a_batch_is_painted(scenes):
    shapes = []

    def noting(image, rng):
        shapes.append(image.shape)
        return image

    steps = [sf.Resize(min_side=[6, 9]), sf.Pixels(noting), sf.Clip(1, fields="frames")]
    arguments = {"batch_size": 8, "batching": sf.Batching(buckets=3), "transform": steps}
    plan = sf.explain(scenes, split="train", numpy=True, **arguments)
    assert "take turns" in str(plan) and "headers and draws" in str(plan)
    dataset = NUMPY.load(scenes, **arguments)
    assert len(dataset) == plan.batches and len(shapes) == 2  # Each call has tried one image.
    shapes.clear()
    assert len(list(dataset)) == plan.batches and len(shapes) == COUNT


def test_windows_with_pixels_are_still_fetched_through_the_index(scenes):
    steps = [sf.Windows("frames"), sf.RandomApply(sf.Pixels(inverted, fields="frames"), p=1)]
    plan = sf.explain(
        scenes, split="train", numpy=True, shuffle=True, batch_size=4, transform=steps
    )
    assert "through the index" in str(plan) and plan.batches == 2 * COUNT / 4
    expected = [255 - sample["frames"] for sample in samples(scenes, steps[:1], shuffle=True)]
    assert_same([sample["frames"] for sample in samples(scenes, steps, shuffle=True)], expected)


def test_a_ragged_batch_holds_what_a_padded_one_does(scenes):
    steps = [sf.ColorJitter(0.5), sf.RandomApply(sf.Pixels(noisy)), sf.Normalize(0.5, 0.5)]
    batches = NUMPY(
        scenes, batch_size=16, batching=sf.Batching(ragged="frames"), transform=steps, seed=3
    )
    found = [list(frames) for batch in batches for frames in batch["frames"].unpad()]
    assert_same(found, [list(sample["frames"]) for sample in samples(scenes, steps)])


def test_pixels_runs_one_call_at_a_time_unless_it_is_concurrent(scenes):
    """Two threads read at once, so this holds whatever the number of cores."""
    inside, most, both = [], [], threading.Barrier(2, timeout=20)

    def alone(image, rng):
        inside.append(1)
        time.sleep(0.002)
        most.append(len(inside))
        inside.pop()
        return image

    def together(image, rng):
        if threading.current_thread() is not threading.main_thread():  # That only tries it.
            most.append(both.wait())
        return image

    def read_twice(step):
        datasets = [NUMPY.load(scenes, "train[:4]", batch_size=4, transform=step) for _ in "ab"]
        most.clear()
        threads = [threading.Thread(target=list, args=[dataset]) for dataset in datasets]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    read_twice(sf.Pixels(alone))
    assert most == [1] * 16
    read_twice(sf.Pixels(together, concurrent=True))
    assert sorted(most) == [0] * 8 + [1] * 8


@pytest.mark.parametrize(
    ("function", "found"),
    [
        (lambda image, rng: image[1:], r"uint8\[3, 4, 3\]"),
        (lambda image, rng: image / 2, r"float64\[4, 4, 3\]"),
        (lambda image, rng: None, "None"),
        (lambda image, rng: {"image": image}, "a dict"),
    ],
)
def test_pixels_must_keep_the_shape_and_dtype(scenes, function, found):
    with pytest.raises(ValueError, match=rf"frames: .* got uint8\[4, 4, 3\], but returned {found}"):
        NUMPY.load(scenes, transform=[sf.Resize((4, 4)), sf.Pixels(function)])


def test_pixels_is_tried_at_the_call_wherever_it_stands(scenes, reader):
    halved = sf.Pixels(lambda image, rng: image[::2])
    rarely = sf.RandomApply([sf.RandomFlip(), halved], p=0.001)
    places = [[rarely], [sf.Views({"a": [[halved]]}, fields="frames")], [sf.Filter(bool), halved]]
    for steps in places + [[dict, halved]] * (reader.name == "numpy"):
        with pytest.raises(ValueError, match=r"use sf\.Map to change them"):
            reader.load(scenes, transform=steps)


def test_a_function_may_fail_on_what_a_filter_drops(scenes):
    is_tall = sf.Filter(lambda example: example["mask"].sizes[0] > 12)
    flat = sf.Pixels(lambda image, rng: image * 0 + image[12])
    assert len(samples(scenes, [is_tall, flat])) == sum(n % 5 > 0 for n in range(COUNT))


def described(sample):
    objects = [np.float32(leaf).round(3).tolist() for leaf in sample["objects"].values()]
    return repr(objects), hash(repr([x.tolist() for x in (*sample["frames"], sample["mask"])]))


def branches_taken(scenes, choice, outcomes, reader=NUMPY, before=(), after=()):
    """Finds for each sample the one list of steps that gives exactly what the choice gave."""
    each = [map(described, samples(scenes, [*before, *steps, *after])) for steps in outcomes]
    found = map(described, samples(scenes, [*before, choice, *after], reader))
    return [alone.index(ours) for ours, *alone in zip(found, *each, strict=True)]


DARK, TURN = sf.ColorJitter((0.5, 0.5), (0.7, 0.7)), sf.RandomRotation((20, 20), fill=200)


def test_each_sample_is_exactly_what_its_branch_gives(scenes, reader):
    """So it is resampled once, also beside a branch that has a barrier."""
    crop, pad, invert = sf.CenterCrop(9), sf.Pad(30, fill=4, mask_fill=5), sf.Pixels(inverted)
    inner = sf.RandomApply([DARK, pad], p=0.5)
    choice = sf.RandomChoice([[crop, sf.RandomFlip(1)], [TURN, inner], invert, []], p=[1, 2, 1, 1])
    outcomes = [[crop, sf.RandomFlip(1)], [TURN], [TURN, DARK, pad], [invert], []]
    before, after = [sf.Resize((15, 23)), sf.Pad(16)], [sf.Resize((10, 12))]
    assert set(branches_taken(scenes, choice, outcomes, reader, before, after)) == set(range(5))


@pytest.mark.parametrize("after", [[], [sf.CenterCrop((33, 35)), sf.Pad(40)]])
def test_a_crop_beside_a_branch_that_uncovers_has_the_edges_that_it_has_alone(scenes, after):
    outcomes = [[sf.CenterCrop((36, 39))], [sf.Pad(50)], [TURN]]
    choice, before = sf.RandomChoice(outcomes), [sf.Resize((41, 47))]
    assert 0 in branches_taken(scenes, choice, outcomes, before=before, after=after)


def test_a_function_by_chance_may_follow_normalize(scenes, reader):
    erase = sf.Pixels(lambda image, rng: image * 0)
    before = [sf.Normalize(0.5, 0.5)]
    assert set(branches_taken(scenes, sf.RandomApply(erase), [[erase], []], reader, before)) == {
        0,
        1,
    }


@pytest.mark.slow
def test_a_choice_of_crops_and_flips_stays_in_a_pure_graph(scenes):
    steps = [sf.RandomChoice([sf.RandomCrop(5), [sf.RandomCrop(8), sf.RandomFlip()], []])]
    assert_same(samples(scenes, steps, Reader("tf"), pure_graph=True), samples(scenes, steps))


def test_branches_come_as_often_as_their_weights_say_and_draw_apart(scenes):
    sides = [sf.RandomApply(sf.CenterCrop((n, 99)), p=0.5) for n in (2, 1)]
    choice = sf.RandomChoice([sides, sf.CenterCrop(3), sf.CenterCrop(4)], p=[3, 1, 0])
    found = samples(scenes, [sf.CenterCrop(5), choice], epochs=25, batch_size=COUNT)
    counts = collections.Counter(len(sample["mask"]) for sample in found)
    shares = {side: count / len(found) for side, count in counts.items()}
    assert shares == pytest.approx({1: 3 / 8, 2: 3 / 16, 5: 3 / 16, 3: 1 / 4}, abs=0.04)


def test_static_shapes_hold_every_branch(scenes):
    choice = sf.RandomChoice([sf.CenterCrop(4), sf.Resize((30, None)), sf.Pad((3, 60))], [9, 1, 1])
    static = sf.Batching(static_shapes=True)
    batches = NUMPY(scenes, batch_size=4, batching=static, transform=[choice], seed=3)
    assert {batch["mask"].values.shape for batch in batches} == {(4, 30, 60, 1)}
    assert_same(unbatched(batches), samples(scenes, [choice]))


def test_a_size_that_all_branches_give_is_known(scenes):
    def shape(*steps):
        plan = str(sf.explain(scenes, split="train", numpy=True, transform=steps))
        return re.search(r"mask +uint8(.*?]),", plan)[1]

    assert shape(sf.RandomChoice([sf.Resize((4, 4)), sf.RandomResizedCrop(4)])) == "[4, 4, 1]"
    assert shape(sf.RandomApply(sf.Resize((4, 4)), p=1)) == "[4, 4, 1]"
    assert shape(sf.RandomApply(sf.Resize((4, 4)))) == "[None, None, 1]"


def test_fields_of_a_choice_go_to_its_steps(scenes):
    choice = pickle.loads(pickle.dumps(sf.RandomApply([sf.RandomFlip(1)], p=1, fields="mask")))
    assert_same(samples(scenes, [choice]), samples(scenes, [sf.RandomFlip(1, fields="mask")]))


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda: sf.Pixels(lambda image: image), r"calls fn\(image, rng\)"),
        (lambda: sf.RandomApply([]), "got no steps"),
        (lambda: sf.RandomApply(DARK, p=2), "from 0 to 1"),
        (lambda: sf.RandomApply([sf.Normalize(0, 1)]), "holds sf.Normalize. Put it before or"),
        (lambda: sf.RandomChoice([[sf.Clip(2)]]), "holds sf.Clip"),
        (lambda: sf.RandomApply([inverted]), "use sf.Pixels"),
        (lambda: sf.RandomApply([sf.RandomFlip]), "Call it to make a step"),
        (lambda: sf.RandomChoice(DARK), "takes a list of entries"),
        (lambda: sf.RandomChoice([DARK, TURN], p=[1]), "each of its 2 entries"),
        (lambda: sf.RandomChoice([DARK, TURN], p=[0, 0]), "one above 0"),
        (lambda: sf.RandomChoice([DARK, TURN], p=[-1, 2]), "0 or more"),
        (
            lambda: sf.RandomChoice([TURN, sf.Resize((4, 4), interpolation="bicubic")]),
            "'frames' with the interpolations .* Give them the same one",
        ),
    ],
)
def test_bad_options_fail_at_the_call(scenes, step, message):
    with pytest.raises(ValueError, match=message):
        NUMPY.load(scenes, transform=[step()])
