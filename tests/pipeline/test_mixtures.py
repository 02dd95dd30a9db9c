"""Mixtures of `sf.Source`s whose splits, steps and fields differ."""

import itertools

import numpy as np
import pytest
import tensorflow_datasets as tfds
from helpers import Reader, assert_same, ids, image, slow, unbatched

import tfds_seqfeat as sf

NUMPY = Reader("numpy")
NO_IMAGE = np.zeros((0, 0, 3), np.uint8)


def vector(size):
    return tfds.features.Tensor(shape=(size,), dtype=np.float32)


def episode(number, length, joints):
    times = range(length)
    steps = {
        "top": [image(4, 6, seed=10 * number + t) for t in times],
        "action": [np.arange(joints, dtype=np.float32) + number + t for t in times],
    }
    if joints == 7:
        return {"id": number, "steps": steps}
    steps["wrist"] = [image(8, 8, seed=number + t) for t in times]
    steps["force"] = [np.float32([1, t]) for t in times]
    steps["text"] = [b"go %d" % t for t in times]
    return {"id": number, "steps": steps, "robot": b"two arms", "notes": [1] * length}


ONE_ARM = [episode(n, length, 7) for n, length in enumerate([2, 0, 3])]
TWO_ARMS = [episode(10 + n, length, 14) for n, length in enumerate([1, 9, 0, 8])]
PARTIAL = ["notes", "robot", "steps/force", "steps/text", "steps/wrist"]


@pytest.fixture(scope="module")
def one_arm(build):
    steps = {"top": sf.Image(), "action": vector(7)}
    return build({"id": np.int64, "steps": sf.Sequence(steps)}, ONE_ARM)


@pytest.fixture(scope="module")
def two_arms(build):
    steps = {
        "top": tfds.features.Image(shape=(4, 6, 3)),
        "wrist": sf.Image(shape=(8, 8, 3)),
        "action": vector(14),
        "force": vector(2),
        "text": tfds.features.Text(),
    }
    others = {"robot": tfds.features.Text(), "notes": sf.Sequence(np.int32)}
    return build({"id": np.int64, "steps": sf.Sequence(steps), **others}, TWO_ARMS)


def filled(example):
    length = len(example["steps"]["top"])
    blanks = {"wrist": NO_IMAGE, "force": np.zeros(2, np.float32), "text": b""}
    return {
        "robot": b"",
        "notes": [],
        **example,
        "steps": {**{key: [x] * length for key, x in blanks.items()}, **example["steps"]},
        "field_mask": dict.fromkeys(PARTIAL, "robot" in example),
    }


FILLED = [filled(example) for example in ONE_ARM + TWO_ARMS]


def mixed(reader, *sources, **arguments):
    batches = reader(dict.fromkeys(sources, 1), batch_size=4, missing="empty", seed=0, **arguments)
    return sorted(unbatched(batches), key=lambda x: (x["id"], x.get("window_index")))


def test_missing_fields_are_empty_and_axes_are_padded(one_arm, two_arms):
    assert_same(mixed(NUMPY, one_arm, two_arms), FILLED)


def test_the_order_of_the_sources_and_buckets_change_nothing(one_arm, two_arms):
    assert_same(mixed(NUMPY, two_arms, one_arm, batching=sf.Batching(buckets=2)), FILLED)


@pytest.mark.parametrize(("name", "own"), [slow("tf", False), ("numpy", False), ("numpy", True)])
def test_windows_and_geometry_over_missing_fields(one_arm, two_arms, name, own):
    steps = [sf.Windows("steps", [-1, 0]), sf.CenterCrop((2, 2))]
    sources = [sf.Source(x, transform=steps if own else None) for x in (one_arm, two_arms)]
    found = mixed(Reader(name), *sources, transform=None if own else steps, shuffle=True)
    anchors = [(x, t) for x in FILLED for t in range(len(x["steps"]["top"]))]
    for sample, (whole, t) in zip(found, anchors, strict=True):
        steps = {key: [x[max(t - 1, 0)], x[t]] for key, x in whole["steps"].items()}
        steps["top"] = [x[1:3, 2:4] for x in steps["top"]]
        steps["wrist"] = [x[3:5, 3:5] for x in steps["wrist"]]
        added = {"window_index": t, "window_mask": [t > 0, True]}
        assert_same(sample, {**whole, "steps": steps, **added})


def unchanged(example):
    return example


OWN_STEPS = {
    "nothing": [],
    "resized": [sf.Resize((2, 3), interpolation="nearest")],
    "cropped": [sf.CenterCrop((2, 2))],
    "decoded": [unchanged],
    "encoded": [sf.Map(unchanged, decode=False)],
}


@pytest.mark.parametrize(
    ("name", "first", "second"),
    [
        slow("tf", "resized", "decoded"),
        *(("numpy", *pair) for pair in itertools.permutations(OWN_STEPS, 2)),
    ],
)
def test_each_source_keeps_the_results_of_its_own_steps(one_arm, two_arms, name, first, second):
    pairs = [(one_arm, OWN_STEPS[first]), (two_arms, OWN_STEPS[second])]
    alone = [
        filled(example)
        for source, steps in pairs
        for example in unbatched(NUMPY(source, batch_size=4, transform=steps))
    ]
    sources = [sf.Source(source, transform=steps) for source, steps in pairs]
    assert_same(mixed(Reader(name), *sources), alone)


def test_a_source_has_its_own_split_folder_and_roles(build, reader):
    features = {"id": np.int64, "photo": sf.Image(), "box": vector(4)}
    box = np.float32([0, 0, 0.5, 0.25])
    builder = build(features, [{"id": n, "photo": image(4, 4), "box": box} for n in range(6)])
    folder = builder.data_path.parent.parent
    own = {"transform": [sf.RandomFlip(1.0)], "roles": {"box": "REL_YXYX"}}
    sources = [
        sf.Source("sample", split="train[:2]", data_dir=folder, **own),
        sf.Source(builder, roles=own["roles"]),
    ]
    found = mixed(reader, *sources, split="train[4:]")
    assert [x["id"] for x in found] == [0, 1, 4, 5]
    assert_same([x["box"] for x in found], [[0, 0.75, 0.5, 1]] * 2 + [box] * 2)


def test_differing_fields_are_refused(one_arm, two_arms, reader):
    def retyped(example):
        return {**example, "id": example["id"] > 0}

    mixture = {one_arm: 1, two_arms: 1}
    with pytest.raises(ValueError, match=r"only one has .*steps/wrist.*missing='empty'"):
        reader.load(mixture)
    with pytest.raises(ValueError, match=r"7\] in one, and .*14\] in the other.*missing='empty'"):
        reader.load(mixture, decoders=tfds.decode.PartialDecoding({"steps": {"action"}}))
    with pytest.raises(ValueError, match=r"'id' is bool\[\] in one, and int64\[\]"):
        mixed(NUMPY, sf.Source(one_arm, transform=retyped), two_arms)
    windows = [sf.Windows("steps", offsets) for offsets in ([0], [0, 1])]
    with pytest.raises(ValueError, match="cannot be mixed"):
        mixed(reader, *(sf.Source(one_arm, transform=step) for step in windows))


def test_sources_that_interpolate_differently_are_refused(one_arm):
    steps = [sf.Resize((7, 9), interpolation=name) for name in ("linear", "bilinear")]
    with pytest.raises(ValueError, match=r"'steps/top' with .*\['bilinear', 'linear'\]"):
        mixed(NUMPY, *(sf.Source(one_arm, transform=step) for step in steps))


def test_weights_count_samples(one_arm, two_arms, reader):
    batches = reader.iterate(
        {one_arm: 3, two_arms: 1},
        batch_size=100,
        transform=[sf.Windows("steps")],
        decoders=tfds.decode.PartialDecoding({"id": True, "steps": {"action"}}),
        missing="empty",
        epochs=None,
        seed=0,
    )
    found = np.array(ids(itertools.islice(batches, 4)))
    assert abs((found < 10).mean() - 0.75) < 0.07


def test_sources_of_one_split_count_their_own_windows(build):
    numbers = build({"t": sf.Sequence(np.int32)}, [{"t": range(4)}])
    mixture = {sf.Source(numbers, transform=[sf.Clip(2)]): 1, sf.Source(numbers): 1}
    samples = sf.load_numpy(mixture, split="train", transform=[sf.Windows("t")])
    assert sorted(sample["t"] for sample in samples) == [0, 0, 1, 1, 2, 3]


def test_a_sources_decoders_replace_the_readers(one_arm, two_arms, reader):
    def only(*keys):
        return tfds.decode.PartialDecoding({"id": True, "steps": set(keys)})

    def renamed(example):
        return {"id": example["id"], "steps": {"top": example["steps"].pop("wrist")}}

    wrists = sf.Source(two_arms, decoders=only("wrist"), transform=sf.Map(renamed, decode=False))
    found = unbatched(reader({one_arm: 1, wrists: 1}, batch_size=4, decoders=only("top")))
    frames = {x["id"]: x["steps"].get("wrist", x["steps"]["top"]) for x in ONE_ARM + TWO_ARMS}
    assert sorted(example["id"] for example in found) == sorted(frames)
    for example in found:
        assert_same(example["steps"], {"top": frames[example["id"]]})
    whole = reader(sf.Source(one_arm, decoders={}), decoders=only("top"))
    assert set(whole[0]["steps"]) == {"top", "action"}
    with pytest.raises(ValueError, match="there is no field 'steps/wrist'"):
        mixed(reader, sf.Source(one_arm, decoders=only("wrist")), two_arms)


@pytest.mark.parametrize("encoding", ["zlib", "bytes"])
def test_sources_may_store_a_tensor_in_different_encodings(build, encoding):
    def source(number, encoding):
        x = tfds.features.Tensor(shape=(2,), dtype=np.int32, encoding=encoding)
        return build({"id": np.int64, "x": x}, [{"id": number, "x": np.int32([number, 7])}])

    found = mixed(NUMPY, source(0, "zlib"), source(1, encoding))
    assert [example["x"].tolist() for example in found] == [[0, 7], [1, 7]]
