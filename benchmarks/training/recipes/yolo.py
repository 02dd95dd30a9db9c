"""The YOLO job: a mosaic of four COCO photos, scaled and shifted, with colour and a flip."""

import importlib.util
import io
import os

import numpy as np

from benchmarks import writing
from benchmarks.training import data
from benchmarks.training.instances import photos
from benchmarks.training.instances.job import real_rows
from benchmarks.training.job import Side, checked
from benchmarks.training.peers import data_loader
from benchmarks.training.recipes import recipe

SIZE = 640
CLASSES = 100
# Ultralytics' defaults: the gains of value and saturation, and the turn of the hue.
COLOUR = {"brightness": 0.4, "saturation": 0.7, "hue": 0.015}


class Yolo(recipe.Recipe):
    """Each sample has a file of its own, so that the peer's buffer cannot hold them all."""

    batch_size = 16

    def build(self, workloads):
        import tensorflow_datasets as tfds

        import tfds_seqfeat as sf

        distinct = photos.distinct_photos(workloads)
        every = [distinct[i % len(distinct)] for i in range(photos.SAMPLE_COUNT)]
        data.write_jpegs(self.folder / "images", [photo.jpeg for photo in every])
        (self.folder / "labels").mkdir()
        for index, photo in enumerate(every):
            (self.folder / f"labels/{index:04}.txt").write_text(label_file(photo))
        objects = sf.Sequence({"box": tfds.features.BBoxFeature(), "label": np.int64})
        examples = (
            {
                "photo": io.BytesIO(photo.jpeg),
                "objects": {"box": np.float32(photo.boxes).reshape(-1, 4), "label": photo.labels},
            }
            for photo in every
        )
        features = {"photo": sf.Image(), "objects": objects}
        writing.write_dataset(self.folder / "ours", features, examples)

    def source(self):
        return writing.dataset_directory(self.folder / "ours")

    def options(self, interpolation):
        import tfds_seqfeat as sf

        kernel = {"interpolation": interpolation}
        steps = [
            sf.Resize(min_side=SIZE, max_side=SIZE, **kernel),
            sf.Mosaic(SIZE),
            sf.RandomAffine(0, (0.1, 0.1), (0.5, 1.5), size=SIZE, fill=114, **kernel),
            sf.ColorJitter(**COLOUR),
            sf.RandomFlip(),
            sf.SanitizeBoxes(2),
            sf.ConvertBoxes("REL_CXCYWH"),
        ]
        return {"transform": steps}

    def sides(self):
        peer = Side("Ultralytics, not antialiased", "torch", self.ultralytics)
        return {**self.our_sides(), "ultralytics": peer}

    def comparisons(self, reader):
        if reader == "tf":
            return super().comparisons(reader)
        pairs = [("numpy", "ultralytics"), ("numpy_linear", "ultralytics")]
        return pairs if importlib.util.find_spec("ultralytics") else []

    def ultralytics(self):
        """Its own dataset with its defaults, but for the rare blurs, which the job leaves out."""
        settings = str(self.folder)
        os.environ.update(YOLO_OFFLINE="1", YOLO_CONFIG_DIR=settings, NO_ALBUMENTATIONS_UPDATE="1")
        from ultralytics.cfg import get_cfg
        from ultralytics.data.augment import Albumentations
        from ultralytics.data.build import build_yolo_dataset

        config = get_cfg(overrides={"imgsz": SIZE})
        classes = {"names": {n: str(n) for n in range(CLASSES)}, "nc": CLASSES, "channels": 3}
        dataset = build_yolo_dataset(config, str(self.folder / "images"), self.batch_size, classes)
        steps = dataset.transforms.transforms
        steps.remove(next(step for step in steps if isinstance(step, Albumentations)))
        return data_loader(dataset.__getitem__, len(dataset), self.batch_size, dataset.collate_fn)

    def summarize(self, batch):
        if "img" in batch:
            pixels, boxes = batch["img"].movedim(1, -1), batch["bboxes"].numpy()
        else:
            pixels, boxes = batch["photo"], np.concatenate(real_rows(batch["objects"], "box"))
        pixels = checked(pixels, (self.batch_size, SIZE, SIZE, 3), np.uint8)
        return {
            "objects in a mosaic": len(boxes) / self.batch_size,
            "side of a box": checked(boxes, (len(boxes), 4), np.float32)[:, 2:].mean(),
            "pixel level": pixels[:, ::8, ::8].mean(),
        }


def label_file(photo):
    """Returns a photo's objects in YOLO's text format: a class, and a relative centre and size."""
    return "".join(
        f"{label} {(left + right) / 2} {(top + bottom) / 2} {right - left} {bottom - top}\n"
        for label, (top, left, bottom, right) in zip(photo.labels, photo.boxes, strict=True)
    )
