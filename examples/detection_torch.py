"""COCO into a small torchvision Faster R-CNN: python detection_torch.py [COCO_FOLDER]

The folder is as for coco_instances.py, whose builder this uses. With none, this makes one up. The
model starts from random weights, so nothing is downloaded. detection_accelerate.py and
detection_lightning.py train the same on several ranks.
"""

import pathlib
import sys
import tempfile

import tensorflow_datasets as tfds
import torch
from coco_instances import CocoInstances, made_up
from torchvision.models import detection
from torchvision.ops import Conv2dNormActivation

import tfds_seqfeat as sf

SIDE, EPOCHS = 128, 3
# COCO numbers its categories from 1 to 90, and torchvision keeps 0 for the background.
CLASSES = 91


def small_detector():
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
        box_predictor=detection.faster_rcnn.FastRCNNPredictor(64, CLASSES),
    )


def training_loader(folder, data_dir, num_workers=0):
    """Gives this rank's batches. The first rank to call it builds the dataset."""
    builder = CocoInstances(folder, data_dir=data_dir)
    builder.download_and_prepare()
    wanted = {"id": True, "photo": True, "objects": {"box", "label"}}
    dataset = sf.load_numpy(
        builder,
        split=next(name for name in builder.info.splits if name.startswith("train")),
        batch_size=4,
        batching=sf.Batching(batch_count_multiple=1),  # All ranks take as many steps.
        decoders=tfds.decode.PartialDecoding(wanted),
        transform=[
            sf.RandomResizedCrop((SIDE, SIDE), scale=(0.5, 1.0)),
            sf.RandomFlip(),
            sf.SanitizeBoxes(),
        ],
        shuffle=True,
        shard="auto",
        seed=0,
    )
    return dataset.to_torch(num_workers)


def detection_loss(model, batch, device):
    """torchvision takes lists: float images with channels first, and XYXY boxes in pixels."""
    photos = batch["photo"].to(device, torch.float32).values.movedim(-1, 1) / 255
    boxes, labels = (batch["objects"][name].to(device) for name in ("box", "label"))
    corners = boxes.values[..., [1, 0, 3, 2]] * SIDE  # TFDS stores relative YXYX.
    targets = [
        {"boxes": corners[row, real], "labels": labels.values[row, real].long()}
        for row, real in enumerate(labels.mask())
    ]
    # A rank that has run out of photos gets a batch of filler, and adds nothing to the gradient.
    return sum(model(list(photos), targets).values()) * batch["example_mask"].any().item()


def main(folder, data_dir):
    loader = training_loader(folder, data_dir)
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = small_detector().to(device)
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
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1] if sys.argv[1:] else made_up(pathlib.Path(scratch, "coco")), scratch)
