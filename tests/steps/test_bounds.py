"""`largest_batch` and static shapes allow for whatever the steps may draw."""

import numpy as np
import pytest
from helpers import Reader, assert_same, image, unbatched

import tfds_seqfeat as sf

NUMPY = Reader("numpy")


@pytest.fixture(scope="module")
def photos(build):
    boxes = np.float32([[1, 1, 9, 9], [12, 10, 19, 15], [0, 12, 5, 16]])
    features = {
        "id": np.int64,
        "photo": sf.Image(),
        "boxes": sf.Sequence(sf.Tensor(shape=(4,), dtype=np.float32, role="XYXY")),
    }
    written = [
        {"id": n, "photo": image(16 + n, 20 + n), "boxes": boxes[: 1 + n % 3]} for n in range(8)
    ]
    return build(features, written)


@pytest.mark.parametrize(
    "steps",
    [
        [sf.RandomIoUCrop(), sf.SanitizeBoxes()],
        [sf.RandomCrop(10), sf.ConvertBoxes("REL_CXCYWH"), sf.SanitizeBoxes()],
        [sf.CenterCrop(10), sf.SanitizeBoxes(), sf.ScaleJitter(12)],
        [sf.ScaleJitter(12), sf.ConvertBoxes("XYWH"), sf.SanitizeBoxes(4)],
    ],
)
def test_static_shapes_hold_every_draw_and_change_no_value(photos, steps):
    arguments = {"batch_size": 4, "transform": steps, "seed": 0, "epochs": 6}
    static = {**arguments, "batching": sf.Batching(static_shapes=True)}
    batches = NUMPY(photos, **static)
    assert_same(unbatched(batches), unbatched(NUMPY(photos, **arguments)))
    largest = sf.largest_batch(photos, split="train", numpy=True, **static)
    for field in ("photo", "boxes"):
        assert {batch[field].values.shape for batch in batches} == {largest[field].values.shape}


def test_static_shapes_hold_the_windows_of_any_random_clip(clips):
    steps = [sf.Clip(2, start="random"), sf.Windows("frames", [0, 1], goal="image")]
    arguments = {"batch_size": 8, "transform": steps, "seed": 0, "epochs": 2}
    batches = NUMPY(clips, batching=sf.Batching(static_shapes=True), **arguments)
    assert_same(unbatched(batches), unbatched(NUMPY(clips, **arguments)))
    assert len({batch["frames"]["image"].values.shape for batch in batches}) == 1
