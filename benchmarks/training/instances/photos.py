"""The data of the instances job, in the form that each side reads."""

import dataclasses
import io
import json
import pickle

import numpy as np
import PIL.Image
import PIL.ImageDraw

from benchmarks import writing
from benchmarks.training import data

DISTINCT_PHOTOS = 100
SAMPLE_COUNT = 1000


@dataclasses.dataclass
class Photo:
    """A JPEG file and its objects. The boxes are relative and in the order YXYX."""

    jpeg: bytes
    masks: list
    boxes: list
    labels: list


def build(folder, workloads):
    """Writes our dataset, the stock dataset, and loose files with their annotations."""
    import tensorflow_datasets as tfds
    from tensorflow_datasets.core.features.bounding_boxes_utils import BBoxFormat

    import tfds_seqfeat as sf

    photos = distinct_photos(workloads)
    data.write_jpegs(folder / "files", [photo.jpeg for photo in photos])
    annotations = [run_length_annotation(photo) for photo in photos]
    (folder / "annotations.pickle").write_bytes(pickle.dumps(annotations))

    def write(name, image, sequence, mask, photos):
        box = tfds.features.BBoxFeature(bbox_format=BBoxFormat.REL_YXYX)
        objects = sequence({"mask": mask, "box": box, "label": np.int64})
        examples = (to_example(photos[i % len(photos)]) for i in range(SAMPLE_COUNT))
        writing.write_dataset(folder / name, {"photo": image, "objects": objects}, examples)

    write("ours", sf.Image(), sf.Sequence, sf.Mask(), photos)
    jpeg = tfds.features.Image(encoding_format="jpeg")
    png = tfds.features.Image(shape=(None, None, 1), encoding_format="png")
    with_pngs = [
        dataclasses.replace(photo, masks=[png.encode_example(mask) for mask in photo.masks])
        for photo in photos
    ]
    write("stock", jpeg, tfds.features.Sequence, png, with_pngs)


def distinct_photos(workloads):
    """Returns the real photos if there are any, and otherwise their stand-ins."""
    return coco_photos(workloads.folder) if workloads.folder else stand_ins(workloads)


def annotated_files(folder):
    """Returns the path and the annotation of each distinct photo."""
    annotations = pickle.loads((folder / "annotations.pickle").read_bytes())
    return list(zip(data.jpeg_paths(folder / "files"), annotations, strict=True))


def coco_photos(folder):
    """Returns the real photos, without the objects that COCO marks as crowds."""
    photos = []
    for split in ("train2017", "val2017"):
        coco = json.loads((folder / f"coco/annotations/instances_{split}.json").read_text())
        for info in coco["images"]:
            photo = Photo(data.read_bytes(folder / "coco" / split / info["file_name"]), [], [], [])
            for note in coco["annotations"]:
                if note["image_id"] != info["id"] or note["iscrowd"]:
                    continue
                mask = PIL.Image.new("L", (info["width"], info["height"]))
                for polygon in note["segmentation"]:
                    PIL.ImageDraw.Draw(mask).polygon(polygon, 1)
                x, y, width, height = note["bbox"]
                box = np.divide([y, x, y + height, x + width], [info["height"], info["width"]] * 2)
                photo.masks.append(np.atleast_3d(mask))
                photo.boxes.append(box.clip(0, 1))
                photo.labels.append(note["category_id"])
            photos.append(photo)
    return photos


def stand_ins(workloads):
    """Returns generated photos with COCO's sizes and numbers of objects."""
    frames = data.video_frames(workloads)
    photos = []
    for index, masks in enumerate(workloads["masks"].examples[:DISTINCT_PHOTOS]):
        height, width = masks[0].shape[:2] if masks else (480, 640)
        image = frames[index % len(frames)].resize((width, height))
        boxes = []
        for mask in masks:
            left, top, right, bottom = PIL.Image.fromarray(mask[..., 0]).getbbox()
            boxes.append(np.divide([top, left, bottom, right], [height, width] * 2))
        photos.append(Photo(data.to_jpeg(image, 95), masks, boxes, list(range(len(masks)))))
    return photos


def to_example(photo):
    """Returns a photo as a TFDS builder yields it."""
    import tensorflow_datasets as tfds

    objects = [
        {"mask": mask, "box": tfds.features.BBox(*box), "label": label}
        for mask, box, label in zip(photo.masks, photo.boxes, photo.labels, strict=True)
    ]
    return {"photo": io.BytesIO(photo.jpeg), "objects": objects}


def run_length_annotation(photo):
    """Returns a photo's objects as the `DataLoader` peers keep them in memory.

    COCO's run lengths go down the columns. The masks are transposed first, so that they decode
    straight into rows and the peers need not copy them.
    """
    import pycocotools.mask

    return {
        "masks": [pycocotools.mask.encode(mask[..., 0].T) for mask in photo.masks],
        "boxes": np.float32(photo.boxes).reshape(-1, 4),
        "labels": np.int64(photo.labels),
    }


def decode_masks(run_lengths, height, width):
    """Returns the masks of `run_length_annotation` as an array of shape `[N, H, W]`."""
    import pycocotools.mask

    if not run_lengths:
        return np.zeros((0, height, width), np.uint8)
    return pycocotools.mask.decode(run_lengths).T
