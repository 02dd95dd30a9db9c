"""Options by path, where a key holds a slash, as COCO's "image/id" does beside its "image"."""

import numpy as np
import pytest
import tensorflow_datasets as tfds
from helpers import assert_same, image

import tfds_seqfeat as sf

PHOTO, THUMB = image(8, 12), image(4, 4, seed=1)


@pytest.fixture(scope="module")
def photos(build):
    features = {
        "image": tfds.features.Image(),
        "image/id": np.int64,
        "image/thumb": tfds.features.Image(),
        "tags": sf.Sequence(np.int32),
        "tags/scores": sf.Sequence(np.int32),
    }
    example = {"image": PHOTO, "image/id": 7, "image/thumb": THUMB}
    examples = [{**example, "tags": [1, 2, 3][:n], "tags/scores": [5] * (n + 2)} for n in (3, 1)]
    return build(features, examples, supervised_keys=("image", "image/id"))


class Scaled(tfds.decode.Decoder):
    def decode_example(self, data):
        return self.feature.decode_example(data) / 255

    def decode_example_np(self, data):
        return self.feature.decode_example_np(data) / 255


def test_a_decoder_takes_its_leaf_alone(photos, reader):
    (batch,) = reader(photos, batch_size=2, decoders={"image": Scaled()})
    np.testing.assert_allclose(batch["image"].values[0], PHOTO / 255, rtol=1e-6)
    assert_same(batch["image/id"], np.int64([7, 7]))
    assert_same(batch["image/thumb"].values[0], THUMB)


def test_a_decoder_spares_a_source_that_lacks_its_leaf(photos, build, reader):
    ids = build({"image/id": np.int64}, [{"image/id": 9}])
    decoders = tfds.decode.PartialDecoding({"image", "image/id"}, {"image": Scaled()})
    only_ids = sf.Source(photos, transform=lambda example: {"image/id": example["image/id"]})
    examples = reader({only_ids: 1, ids: 1}, decoders=decoders)
    assert sorted(example["image/id"] for example in examples) == [7, 7, 9]


@pytest.mark.parametrize("chosen", [{"image"}, {"image": True}, {"image": tfds.features.Image()}])
def test_partial_decoding(photos, reader, chosen):
    example, _ = reader(photos, decoders=tfds.decode.PartialDecoding(chosen))
    assert list(example) == ["image"]


def test_packing(photos, reader):
    (batch,) = reader(photos, batch_size=1, batching=sf.Packing("image", patch_size=4, tokens=12))
    assert batch["image"].example_ids.tolist() == [[1] * 6 + [2] * 6]
    assert batch["image/id"].values.tolist() == [[7, 7]]


def test_roles_and_fields(photos, reader):
    flip = sf.RandomFlip(p=1, fields="image")
    example, _ = reader(photos, transform=[flip], roles={"image": "mask"})
    assert_same(example["image"].values, PHOTO[:, ::-1])
    assert_same(example["image/thumb"].values, THUMB)
    example, _ = reader(photos, transform=[sf.RandomFlip(p=1)], roles={"image": "data"})
    assert_same(example["image"].values, PHOTO)
    assert_same(example["image/thumb"].values, THUMB[:, ::-1])


def test_a_role_does_not_pass_on_when_its_leaf_is_dropped(photos, reader):
    def renamed(example):
        return {"photo": example["image"], "image/id": example["image/id"]}

    roles = {"image": "image", "photo": "image"}
    example, _ = reader(photos, transform=[renamed, sf.RandomFlip(p=1)], roles=roles)
    assert_same(example["photo"].values, PHOTO[:, ::-1])


def test_clip_resize_and_batching_options(photos, reader):
    batching = sf.Batching(
        padded_shapes={"tags": (4,)},
        padding_values={"tags": -1},
        pad_to_multiple={"image": 5},
        max_length={"tags": 2},
    )
    edits = {"clip": {"tags": sf.Clip(2)}, "resize": {"image": sf.Resize(min_side=4)}}
    (batch,) = reader(photos, batch_size=2, batching=batching, **edits)
    assert batch["tags"].values.tolist() == [[1, 2, -1, -1], [1, -1, -1, -1]]
    assert batch["tags/scores"].values.tolist() == [[5, 5, 5, 5, 5], [5, 5, 5, 0, 0]]
    assert batch["image"].values.shape == (2, 5, 10, 3)
    assert_same(batch["image/thumb"].values, np.stack([THUMB, THUMB]))


def test_an_option_may_name_a_leaf_that_as_supervised_leaves_out(photos, reader):
    batching = sf.Packing("image/thumb", patch_size=4, tokens=2)
    ((_, ids),) = reader(photos, batch_size=1, batching=batching, as_supervised=True)
    assert ids.values.tolist() == [[7, 7]]


def test_a_new_leaf_is_not_in_the_sequence_whose_path_starts_its_own(photos, reader):
    def with_copy(example):
        return {"tags": example["tags"], "tags/all": example["tags/scores"]}

    example, _ = reader(photos, transform=[with_copy, sf.Clip(1, fields="tags")])
    assert (example["tags"].unpad(), example["tags/all"].unpad()) == ([1], [5] * 5)


def test_windows(build, reader):
    steps = sf.Sequence({"image": sf.Image(shape=(4, 4, 3)), "image/id": np.int64})
    builder = build({"steps": steps}, [{"steps": {"image": [THUMB] * 2, "image/id": [3, 4]}}])
    windows = sf.Windows("steps", {"image": [0, 1]}, goal=["image", "image/id"], goal_at="last")
    sample, _ = reader(builder, transform=[windows])
    assert sample["steps"]["image"].shape == (2, 4, 4, 3)
    assert (sample["steps"]["image/id"], sample["goal"]["image/id"]) == (3, 4)
    assert_same(sample["goal"]["image"], THUMB)


def test_the_tools(photos, tmp_path):
    report = sf.inspect(photos, progress=False)
    assert "Packing(" in report.predictions["packing"].arguments
    assert report.fields["image/id"].statistics["mean"] == 7
    assert list(sf.statistics(photos, split="train", fields="tags")) == ["tags"]
    assert sf.show(photos, fields="image").width < sf.show(photos).width
    roles = {"image": "data"}
    converted = sf.convert(photos, data_dir=tmp_path, max_side=2, roles=roles, progress=False)
    example = next(iter(sf.load_numpy(converted, split="train")))
    assert example["image"].values.shape == (8, 12, 3)
    assert example["image/thumb"].values.shape == (2, 2, 3)
