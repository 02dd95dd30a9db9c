import numpy as np
import pytest
import tree
from helpers import CLIPS, Reader, assert_same, image

import tfds_seqfeat as sf

PACKING = sf.Packing("frames/image", patch_size=4, tokens=200)


def unpacked(batches):
    found = []
    for batch in batches:
        rows = zip(
            batch["id"].unpad(),
            batch["frames"]["image"].unpack(),
            batch["frames"]["time"].unpad(),
            strict=True,
        )
        for row in rows:
            found += [
                {"id": n, "frames": {"image": x, "time": t}} for n, x, t in zip(*row, strict=True)
            ]
    return sorted(found, key=lambda example: example["id"])


def test_examples_come_back_whole_and_the_readers_agree(clips):
    batches = Reader("tf")(clips, batch_size=3, batching=PACKING)
    assert_same(unpacked(batches), CLIPS)
    assert_same(Reader("numpy")(clips, batch_size=3, batching=PACKING), batches)
    assert {batch["frames"]["image"].values.shape for batch in batches[:-1]} == {(3, 200, 4, 4, 3)}
    assert np.mean([batch["frames"]["image"].image_ids > 0 for batch in batches[:-1]]) > 0.9


def test_members(build, reader):
    wide, small = image(2, 3, 1), image(1, 1, 1)
    builder = build(
        {"x": sf.Sequence(sf.Mask())}, [{"x": [wide, small]}, {"x": []}, {"x": [small]}]
    )
    (batch,) = reader(builder, batch_size=1, batching=sf.Packing("x", patch_size=2, tokens=6))
    patches = batch["x"]
    assert patches.positions.tolist() == [[[0, 0], [0, 1], [0, 0], [0, 0], [0, 0], [0, 0]]]
    assert patches.image_ids.tolist() == [[1, 1, 2, 3, 0, 0]]
    assert patches.example_ids.tolist() == [[1, 1, 1, 3, 0, 0]]
    assert_same(patches.values[0, 1], np.pad(wide[:, 2:], [(0, 0), (0, 1), (0, 0)]))
    assert not patches.values[0, 4:].any()
    assert_same(patches.lengths, (np.int32([3]), np.int32([[2, 0, 1, 0, 0, 0]])))
    assert patches.sizes.tolist() == [[[2, 3], [1, 1], [1, 1], [0, 0], [0, 0], [0, 0]]]


def test_all_shapes_but_the_rows_are_static(clips):
    spec = sf.load(clips, split="train", batch_size=3, batching=PACKING).element_spec
    assert all(x.shape[1:].is_fully_defined() for x in tree.flatten(spec["frames"]["image"]))


def test_single_images(build, reader):
    images = [image(40, 33), image(3, 70), image(0, 2)]
    builder = build({"x": sf.Image()}, [{"x": x} for x in images])
    (batch,) = reader(builder, batch_size=2, batching=sf.Packing("x", patch_size=8, tokens=64))
    assert_same(batch["x"].unpack(), [images])


def test_with_shuffle_shards_clip_and_resize(clips, reader):
    arguments = {
        "clip": {"frames": sf.Clip(2, start="random")},
        "resize": {"frames": sf.Resize(max_side=8)},
    }
    batches = [
        b
        for i in (0, 1)
        for b in reader(
            clips, batch_size=2, batching=PACKING, shuffle=True, shard=(i, 2), **arguments
        )
    ]
    found = unpacked(batches)
    assert [example["id"] for example in found] == list(range(60))
    frames = [example["frames"]["image"] for example in found]
    assert (max(map(len, frames)), max(max(x.shape) for row in frames for x in row)) == (2, 8)


def test_refusals(clips, reader):
    with pytest.raises(reader.error, match=r"needs\W+\d+\W+patches.*tokens=20.*resize or clip"):
        reader(clips, batch_size=2, batching=sf.Packing("frames/image", patch_size=4, tokens=20))
    with pytest.raises(ValueError, match=r"not an image field.*frames/image"):
        reader.load(clips, batch_size=2, batching=sf.Packing("id", patch_size=4, tokens=20))
