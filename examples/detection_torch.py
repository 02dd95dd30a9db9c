"""Trains a small torchvision Faster R-CNN on a folder in COCO's, YOLO's or Pascal VOC's format.

tfds-seqfeat build coco --data-dir data
python detection_torch.py data/coco/1.0.0

The model starts from random weights, so nothing is downloaded. detection_accelerate.py and
detection_lightning.py train the same on several ranks.
"""

import sys

import tensorflow_datasets as tfds
import torch
from torchvision.models import detection
from torchvision.ops import Conv2dNormActivation

import tfds_seqfeat as sf

SIDE, EPOCHS = 128, 3


def small_detector(dataset):
    labels = tfds.builder_from_directory(dataset).info.features["objects"]["label"]
    widths = [(3, 16), (16, 32), (32, 32), (32, 32)]
    backbone = torch.nn.Sequential(*(Conv2dNormActivation(*pair, stride=2) for pair in widths))
    backbone.out_channels = 32
    return detection.FasterRCNN(
        backbone,
        min_size=SIDE,
        max_size=SIDE,
        rpn_anchor_generator=detection.rpn.AnchorGenerator([(16, 32, 64)], [(0.5, 1, 2)]),
        rpn_post_nms_top_n_train=32,
        box_head=detection.faster_rcnn.TwoMLPHead(32 * 7 * 7, 64),
        box_predictor=detection.faster_rcnn.FastRCNNPredictor(64, 1 + labels.num_classes),
    )


def training_loader(dataset, num_workers=0):
    """Gives this rank's batches. Of the objects, only these fields are read, and not the masks."""
    stored = tfds.builder_from_directory(dataset).info.features["objects"]
    fields = {"box", "label", "is_crowd"} & set(stored.keys())
    no_crowds = sf.Filter(
        lambda example: ~example["objects"]["is_crowd"].values, sequence="objects"
    )
    batches = sf.load_numpy(
        dataset,
        split="train",
        batch_size=4,
        batching=sf.Batching(batch_count_multiple=1),  # All ranks take as many steps.
        decoders=tfds.decode.PartialDecoding({"name": True, "image": True, "objects": fields}),
        transform=[
            *([no_crowds] if "is_crowd" in fields else []),
            sf.RandomResizedCrop((SIDE, SIDE), scale=(0.5, 1.0)),
            sf.RandomFlip(),
            sf.SanitizeBoxes(),
        ],
        shuffle=True,
        shard="auto",
        seed=0,
    )
    return batches.to_torch(num_workers)


def detection_loss(model, batch, device):
    """torchvision takes lists: float images with channels first, and XYXY boxes in pixels."""
    photos = batch["image"].to(device, torch.float32).values.movedim(-1, 1) / 255
    boxes, labels = (batch["objects"][name].to(device) for name in ("box", "label"))
    classes = labels.values.long() + 1  # torchvision keeps 0 for the background.
    targets = [
        {"boxes": boxes.values[row, real], "labels": classes[row, real]}
        for row, real in enumerate(labels.mask())
    ]
    # A rank that has run out of photos gets a batch of filler, and adds nothing to the gradient.
    return sum(model(list(photos), targets).values()) * batch["example_mask"].any().item()


def main(dataset):
    loader = training_loader(dataset)
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = small_detector(dataset).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    means = []
    for epoch in range(EPOCHS):  # Each pass over the loader has a new order and new crops.
        total = 0.0
        for batch in loader:
            loss = detection_loss(model, batch, device)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.item()
        means.append(total / len(loader))
        print(f"epoch {epoch}: {means[-1]:.4f}")
    print(f"loss: {means[0]:.4f} -> {means[-1]:.4f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
