"""An instance-segmentation builder from COCO JSON: python coco_instances.py [COCO_FOLDER]

The folder holds annotations/instances_SPLIT.json and SPLIT/*.jpg. With none, this makes one up.
"""

import json
import pathlib
import sys
import tempfile

import numpy as np
import PIL.Image
import PIL.ImageDraw
import tensorflow_datasets as tfds

import tfds_seqfeat as sf


class CocoInstances(tfds.core.GeneratorBasedBuilder, skip_registration=True):
    VERSION = tfds.core.Version("1.0.0")

    def __init__(self, root, **kwargs):
        self.root = pathlib.Path(root)
        super().__init__(**kwargs)

    def _info(self):
        one = {
            "mask": sf.Mask(),
            "crop": sf.Image(),
            "box": tfds.features.BBoxFeature(),
            "label": np.int32,
        }
        features = {"id": np.int64, "photo": sf.Image(), "objects": sf.Sequence(one)}
        return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

    def _split_generators(self, dl_manager):
        files = list(self.root.glob("annotations/instances_*.json"))
        if not files:
            raise FileNotFoundError(f"{self.root} has no annotations/instances_*.json")
        return {
            path.stem.removeprefix("instances_"): self._generate_examples(path) for path in files
        }

    def _generate_examples(self, path):
        return examples(
            self.root / path.stem.removeprefix("instances_"), json.loads(path.read_text())
        )


def examples(folder, coco):
    notes = {}
    for note in coco["annotations"]:
        if not note["iscrowd"]:  # Crowds are run-length coded, and are no single object.
            notes.setdefault(note["image_id"], []).append(note)
    for info in coco["images"]:
        path = folder / info["file_name"]
        photo = PIL.Image.open(path).convert("RGB")
        objects = [one_object(photo, note) for note in notes.get(info["id"], [])]
        yield info["id"], {"id": info["id"], "photo": path, "objects": objects}


def one_object(photo, note):
    mask = PIL.Image.new("L", photo.size)
    for polygon in note["segmentation"]:
        PIL.ImageDraw.Draw(mask).polygon(polygon, fill=1)
    x, y, width, height = note["bbox"]
    box = np.array([y, x, y + height, x + width]) / np.tile(photo.size[::-1], 2)
    crop = photo.crop((x, y, x + width, y + height))
    return {"mask": mask, "crop": crop, "box": box.clip(0, 1), "label": note["category_id"]}


def made_up(root):
    """Photo n has n triangles."""
    for folder in ("train", "annotations"):
        (root / folder).mkdir(parents=True)
    coco = {"images": [{"id": n, "file_name": f"{n}.jpg"} for n in range(4)], "annotations": []}
    for n in range(4):
        PIL.Image.new("RGB", (60 + 10 * n, 50), "teal").save(root / f"train/{n}.jpg")
        for side in range(10, 10 + 10 * n, 10):
            shape = {"bbox": [5, 5, side, side], "segmentation": [[5, 5, 5 + side, 5, 5, 5 + side]]}
            coco["annotations"].append({"image_id": n, "category_id": 1, "iscrowd": 0, **shape})
    (root / "annotations/instances_train.json").write_text(json.dumps(coco))
    return root


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        root = sys.argv[1] if sys.argv[1:] else made_up(pathlib.Path(scratch, "coco"))
        builder = CocoInstances(root, data_dir=scratch)
        builder.download_and_prepare()
        objects = next(iter(sf.load(builder, split="all", batch_size=4)))["objects"]
        print(objects["mask"], objects["crop"], sep="\n")
        print("objects in each photo:", objects["label"].lengths[0].numpy().tolist())

        # The crops have sizes of their own, so they stay out of the photo's augmentation.
        together = ["photo", "objects/mask", "objects/box"]
        steps = [
            sf.ScaleJitter((640, 640), scale=(0.1, 2.0), fields=together),
            sf.RandomCrop((640, 640), fields=together),
            sf.RandomFlip(),
            sf.SanitizeBoxes(),
        ]
        batch = next(iter(sf.load(builder, split="all", batch_size=4, transform=steps, seed=0)))
        print("augmented:", batch["photo"], batch["objects"]["box"], sep="\n")
