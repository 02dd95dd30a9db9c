"""Users' functions as steps: what they see, what they may return, and what is never decoded."""

import gc

import numpy as np
import pytest
import tensorflow as tf
from helpers import CLIPS, assert_same, ids, image, long, slow, unbatched

import tfds_seqfeat as sf

BATCHINGS = pytest.mark.parametrize(
    "batching", [None, sf.Batching(buckets=3)], ids=["plain", "buckets"]
)


def by_id(batches):
    return sorted(unbatched(batches), key=lambda example: example["id"])


def identity(example):
    return example


def is_even(example):
    return example["id"] % 2 == 0


def transpose(array, axes):
    return tf.transpose(array, axes) if tf.is_tensor(array) else array.transpose(axes)


def test_a_function_a_step_and_a_list_mean_the_same(clips, reader):
    expected = reader(clips, batch_size=25)
    for transform in (identity, sf.Map(identity), [identity, sf.Map(identity, decode=False)], []):
        assert_same(reader(clips, batch_size=25, transform=transform), expected)


def test_steps_run_in_order_after_those_given_by_path(clips, reader):
    steps = [
        sf.Filter(lambda example: example["frames"]["time"].lengths[0] == 4),
        lambda example: {**example, "id": example["id"] + 1},
        sf.Filter(is_even),
        sf.Clip(2, start=1),
    ]
    found = unbatched(reader(clips, batch_size=8, clip={"frames": sf.Clip(4, 2)}, transform=steps))
    expected = [
        {"id": x["id"] + 1, "frames": {key: row[2:5:2] for key, row in x["frames"].items()}}
        for x in CLIPS
        if len(x["frames"]["time"]) >= 7 and x["id"] % 2
    ]
    assert len(expected) == 12
    assert_same(found, expected)


@pytest.mark.parametrize("decode", [False, True])
def test_clip_and_resize_work_after_a_map(clips, reader, decode):
    clip, resize = {"frames": sf.Clip(3, 2)}, {"frames": sf.Resize(size=(4, 5))}
    steps = [
        sf.Map(identity, decode=decode),
        sf.Clip(3, 2, fields="frames"),
        sf.Resize(size=(4, 5), fields="frames/image"),
    ]
    assert_same(
        unbatched(reader(clips, batch_size=25, transform=steps)),
        unbatched(reader(clips, batch_size=25, clip=clip, resize=resize)),
    )


@BATCHINGS
def test_encoded_images_can_be_measured_and_moved(clips, reader, batching):
    def move(example):
        frames = example["frames"]["image"]
        assert isinstance(frames, sf.Encoded)
        sizes = sf.Padded(frames.sizes, frames.lengths, frames.sizes[:, :0])
        return {"id": example["id"], "video": frames, "count": frames.lengths[0], "sizes": sizes}

    step = sf.Map(move, decode=False)
    found = by_id(reader(clips, batch_size=8, batching=batching, transform=step))
    for example, written in zip(found, CLIPS, strict=True):
        frames = written["frames"]["image"]
        assert_same(example["video"], frames)
        assert example["count"] == len(frames)
        assert list(map(tuple, example["sizes"])) == [frame.shape[:2] for frame in frames]


@BATCHINGS
def test_filter_sees_encoded_images(clips, reader, batching):
    def is_long(example):
        assert isinstance(example["frames"]["image"], sf.Encoded)
        return example["frames"]["image"].lengths[0] > 4

    step = sf.Filter(is_long)
    found = by_id(reader(clips, batch_size=8, batching=batching, transform=step, shuffle=True))
    assert_same(found, [x for x in CLIPS if len(x["frames"]["image"]) > 4])


def test_batches_are_full_after_a_filter(clips, reader):
    batches = reader(clips, batch_size=8, transform=sf.Filter(is_even))
    assert [len(batch["id"]) for batch in batches] == [8, 8, 8, 6]
    assert ids(batches) == list(range(0, 60, 2))


@pytest.mark.parametrize("decode", [False, True])
def test_a_random_map_draws_by_seed_epoch_example_and_step(clips, reader, decode):
    def draw_into(key):
        def draw(example, rng):
            if reader.name == "tf":
                assert rng.shape == [2]
                return {**example, key: tf.random.stateless_uniform([], rng, dtype=tf.float64)}
            assert isinstance(rng, np.random.Generator)
            return {**example, key: rng.random()}

        return sf.Map(draw, decode=decode, random=True)

    def draws(**arguments):
        found = unbatched(reader(clips, transform=[draw_into("a"), draw_into("b")], **arguments))
        return {(example["id"], example["a"], example["b"]) for example in found}

    both_epochs = draws(seed=0, batch_size=8, epochs=2)
    assert len({value for _, *values in both_epochs for value in values}) == 60 * 2 * 2
    part = draws(seed=0, batch_size=5, first_epoch=1, shuffle=True, shard=(1, 2))
    assert len(part) == 30 and part < both_epochs
    assert draws(seed=1, batch_size=8).isdisjoint(both_epochs)


def test_packing_after_functions(clips, reader):
    packing = sf.Packing("frames/image", patch_size=4, tokens=200)
    batches = reader(
        clips, batch_size=3, batching=packing, transform=[sf.Filter(is_even), identity]
    )
    found = {
        int(number): frames
        for batch in batches
        for row in zip(batch["id"].unpad(), batch["frames"]["image"].unpack(), strict=True)
        for number, frames in zip(*row, strict=True)
    }
    assert_same(found, {x["id"]: x["frames"]["image"] for x in CLIPS[::2]})


GOOD, BAD = image(6, 7, seed=1), image(6, 7, seed=3)


@pytest.fixture(scope="module")
def damaged(build):
    """Odd examples hold four damaged frames. Even ones hold two whole ones, then two damaged.

    Only the end of each payload is changed, so the headers and the records' checksums are right.
    """
    written = [{"id": n, "x": [BAD if n % 2 else GOOD] * 2 + [BAD] * 2} for n in range(20)]
    builder = build({"id": np.int64, "x": sf.Sequence(sf.Image())}, written)
    whole = sf.Image().encode_example(BAD)
    broken = whole[:-20] + bytes(byte ^ 0xFF for byte in whole[-20:])
    (path,) = map(str, builder.data_path.glob("*tfrecord*"))
    records = list(tf.data.TFRecordDataset(path).as_numpy_iterator())
    with tf.io.TFRecordWriter(path) as writer:
        for record in records:
            writer.write(record.replace(whole, broken))
    return builder


def test_the_damage_shows_once_it_is_decoded(damaged, reader):
    with pytest.raises(reader.error):
        reader(damaged, split="train[:1]", batch_size=1)
    (batch,) = reader(damaged, split="train[:1]", batch_size=1, clip={"x": sf.Clip(2)})
    assert_same(batch["x"].unpad(), [[GOOD, GOOD]])


@BATCHINGS
@pytest.mark.parametrize("decoding_last", [False, True])
def test_clipped_and_filtered_images_are_never_decoded(damaged, reader, batching, decoding_last):
    steps = [sf.Map(identity, decode=False), sf.Filter(is_even), sf.Clip(2)]
    steps += [identity] if decoding_last else []
    found = by_id(reader(damaged, batch_size=4, batching=batching, transform=steps, shuffle=True))
    assert_same(found, [{"id": n, "x": [GOOD, GOOD]} for n in range(0, 20, 2)])


def test_images_that_a_map_leaves_out_are_never_decoded(damaged, reader):
    step = sf.Map(lambda example: {"size": example["x"].sizes[3]}, decode=False)
    found = unbatched(reader(damaged, batch_size=4, transform=step))
    assert [example["size"].tolist() for example in found] == [[6, 7]] * 20


def scene(number):
    height, width = 110 + number % 7 * 5, 105 + number % 5 * 9
    masks = [image(height, width, 1, seed=2 * i) for i in range(1 + number % 4)]
    return {"id": number, "photo": image(height, width, seed=2 * number), "masks": masks}


@pytest.fixture(scope="module")
def scenes(build):
    """60 photos of over 100 pixels a side, each with one to four masks."""
    features = {"id": np.int64, "photo": sf.Image(), "masks": sf.Sequence(sf.Mask())}
    return build(features, map(scene, range(60)))


@pytest.mark.parametrize("key", ["photo", "flipped"])
def test_a_flipped_photo_is_still_an_image(scenes, reader, key):
    def flip(example):
        return {"masks": example["masks"], key: example["photo"].values[:, ::-1]}

    batches = reader(scenes, batch_size=6, batching=sf.Batching(max_length=100), transform=flip)
    assert len(batches) == 10
    assert {(batch[key].sizes.shape, len(batch[key].lengths)) for batch in batches} == {((6, 2), 0)}
    found = [example[key] for example in unbatched(batches)]
    assert_same(found, [scene(n)["photo"][:, ::-1] for n in range(60)])


@pytest.mark.parametrize("keys", [("photo", "masks"), ("pixels", "targets")], ids="+".join)
def test_the_budget_holds_for_channels_first_and_for_masks_without_channels(scenes, reader, keys):
    def for_torch(example):
        photo = transpose(example["photo"].values, (2, 0, 1))
        return {"id": example["id"], keys[0]: photo, keys[1]: example["masks"].values[..., 0]}

    batching = sf.Batching(max_pixels=1_000_000, buckets=1)
    batches = reader(scenes, batching=batching, transform=for_torch)
    assert sorted(ids(batches)) == list(range(60))
    pixels = [batch[keys[0]].values.size // 3 + batch[keys[1]].values.size for batch in batches]
    assert 500_000 < max(pixels) <= 1_000_000


@BATCHINGS
def test_unpadded_lists_become_sequences_again(clips, batching):
    def reverse(example):
        frames = {key: leaf.unpad()[::-1] for key, leaf in example["frames"].items()}
        return {**example, "frames": frames}

    dataset = sf.load_numpy(
        clips, split="train", batch_size=8, batching=batching, transform=reverse
    )
    expected = [{**x, "frames": {k: row[::-1] for k, row in x["frames"].items()}} for x in CLIPS]
    assert_same(by_id(dataset), expected)


def test_without_batching_the_last_result_comes_as_it_is(clips):
    def unpad(example):
        return {"name": f"clip {example['id']}", "time": example["frames"]["time"].unpad()}

    found = list(sf.load_numpy(clips, split="train", transform=unpad))
    assert {(type(x["name"]), type(x["time"])) for x in found} == {(str, list)}
    assert found == [{"name": f"clip {x['id']}", "time": x["frames"]["time"]} for x in CLIPS]


def test_small_square_images_with_channels_first_keep_the_budget(clips):
    options = sf.Batching(max_pixels=4 * 32 * 32)
    batches = sf.load_numpy(
        clips, split="train", batching=options, transform=lambda _: np.zeros((3, 32, 32))
    )
    assert next(iter(batches)).shape == (4, 3, 32, 32)


@pytest.mark.slow
@pytest.mark.parametrize("batching", [None, long(sf.Batching(buckets=3))], ids=["plain", "buckets"])
@pytest.mark.parametrize("last", [[], slow([sf.Clip(2)])], ids=["last", "before_a_step"])
def test_a_graph_function_keeps_its_callback_table_variable_and_loop(clips, batching, last):
    def load():
        keys = tf.constant([x["id"] for x in CLIPS], tf.int64)
        table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, 2 * keys), -1)
        offset = tf.Variable(1000, dtype=tf.int64)

        def renumber(example):
            number = table.lookup(tf.cast(example["id"], tf.int64)) + offset
            number = tf.ensure_shape(tf.numpy_function(lambda n: n + 1, [number], tf.int64), [])
            _, number = tf.while_loop(lambda i, _: i < 50, lambda i, n: (i + 1, n + 1), (0, number))
            return {**example, "id": number}

        options = {"batch_size": 8, "epochs": 2, "shuffle": True, "batching": batching}
        return sf.load(clips, split="train", transform=[renumber, *last], **options)

    dataset = load()
    gc.collect()
    assert sorted(ids(dataset)) == sorted(2 * [2 * x["id"] + 1051 for x in CLIPS])


def test_a_function_may_return_an_empty_array(clips, reader):
    steps = [lambda example: {"id": example["id"], "none": np.zeros((2, 0), np.float32)}]
    (batch,) = reader(clips, batch_size=60, transform=steps)
    assert batch["none"].shape == (60, 2, 0)
    assert batch["id"].tolist() == list(range(60))
