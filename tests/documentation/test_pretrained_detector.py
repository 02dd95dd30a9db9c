"""A pretrained DETR finds the same objects through our steps as through its own processor."""

import numpy as np
import PIL.Image
import pytest

import tfds_seqfeat as sf

MODEL = "facebook/detr-resnet-50"
PHOTOS = 3
# A detection that is sure on one side must be at least likely on the other.
SURE, LIKELY = 0.95, 0.8


@pytest.fixture(scope="module")
def detr():
    transformers = pytest.importorskip("transformers")
    pytest.importorskip("timm")
    try:
        return (
            transformers.DetrImageProcessor.from_pretrained(MODEL, local_files_only=True),
            transformers.DetrForObjectDetection.from_pretrained(MODEL, local_files_only=True),
        )
    except OSError:
        pytest.skip(f"{MODEL} has not been downloaded")


@pytest.mark.slow
def test_detr_finds_the_same_objects(build, real_data, detr):
    torch, ops = pytest.importorskip("torch"), pytest.importorskip("torchvision.ops")
    processor, model = detr
    paths = sorted(real_data.glob("coco/val2017/*.jpg"))[1 : 1 + PHOTOS]  # All are wide.
    if not paths:
        pytest.skip("the real data has no coco folder")
    photos = [PIL.Image.open(path).convert("RGB") for path in paths]
    # This is quicker than the usual 800. The processor rounds the other side down and we round it
    # to the nearest, which at this size comes to the same for these photos.
    shorter, longer = 513, 855
    steps = [
        sf.Resize(min_side=shorter, max_side=longer),
        sf.Normalize(processor.image_mean, processor.image_std),
    ]
    builder = build({"photo": sf.Image()}, [{"photo": path} for path in paths])
    (batch,) = sf.load_numpy(builder, split="train", batch_size=PHOTOS, transform=steps)
    ours = {
        "pixel_values": torch.from_numpy(batch["photo"].values).movedim(-1, 1),
        "pixel_mask": torch.from_numpy(batch["photo"].pixel_mask()),
    }
    size = {"shortest_edge": shorter, "longest_edge": longer}
    theirs = processor(images=photos, size=size, return_tensors="pt")
    assert torch.equal(ours["pixel_mask"], theirs["pixel_mask"].bool())

    def detections(inputs):
        with torch.inference_mode():
            outputs = model(**inputs)
        sizes = [photo.size[::-1] for photo in photos]
        return processor.post_process_object_detection(outputs, LIKELY, sizes)

    overlaps = []
    for pair in zip(detections(ours), detections(theirs), strict=True):
        for one, other in (pair, pair[::-1]):
            sure = one["scores"] > SURE
            same_class = one["labels"][sure, None] == other["labels"]
            overlap = ops.box_iou(one["boxes"][sure], other["boxes"]) * same_class
            overlaps += overlap.numpy().max(1, initial=0).tolist()
    assert len(overlaps) >= 20
    assert min(overlaps) > 0.85 and np.mean(overlaps) > 0.97
