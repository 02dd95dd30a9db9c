"""A recipe for pose estimation: a letterbox, a rotation with scaling, a flip and colour jitter."""

import collections
import io
import json
import random

import numpy as np
import PIL.Image

from benchmarks.training import data
from benchmarks.training.instances import photos
from benchmarks.training.instances.job import real_rows
from benchmarks.training.job import checked
from benchmarks.training.recipes import recipe
from benchmarks.training.recipes.annotated import AnnotatedPhotos
from benchmarks.training.recipes.recipe import JITTER

POINTS = 17
# After the nose, COCO's points come in pairs of left and right.
MIRROR = [(n, n + 1) for n in range(1, POINTS, 2)]
MIRRORED_ORDER = [0, *(n for left, right in MIRROR for n in (right, left))]
DEGREES, SCALE, FILL = 30, (0.75, 1.5), 114


class Pose(AnnotatedPhotos):
    """A sample is a 512x512 photo, and 17 points of x, y and a visibility for each person."""

    size = 512

    def photos(self, workloads):
        found = coco_people(workloads.folder) if workloads.folder else stand_ins(workloads)
        return [(file, {"points": np.float32(each).reshape(-1, POINTS, 3)}) for file, each in found]

    def object_features(self):
        import tfds_seqfeat as sf

        role = sf.Points("XY", mirror=MIRROR)
        return {"points": sf.Tensor(shape=(POINTS, 3), dtype=np.float32, role=role)}

    def options(self, interpolation):
        import tfds_seqfeat as sf

        steps = [
            sf.Resize(min_side=self.size, max_side=self.size),
            sf.Pad(self.size, fill=FILL),
            sf.RandomAffine(DEGREES, scale=SCALE, fill=FILL, interpolation=interpolation),
            sf.RandomFlip(),
            sf.ColorJitter(*JITTER),
        ]
        return {"transform": steps}

    def torchvision(self):
        """Returns batches from torchvision v2 in a `DataLoader`."""
        from torchvision import tv_tensors
        from torchvision.transforms import InterpolationMode, v2

        resize, flip = v2.Resize(None, max_size=self.size), v2.RandomHorizontalFlip(p=1)
        turn = v2.RandomAffine(DEGREES, None, SCALE, None, InterpolationMode.BILINEAR, FILL)
        jitter = v2.ColorJitter(*JITTER)

        def augment(path, objects):
            photo, flips = recipe.read_with_torchvision(path), random.random() < 0.5
            places = tv_tensors.KeyPoints(objects["points"][..., :2], canvas_size=photo.shape[1:])
            photo, places = resize(photo, places)
            down, across = (self.size - side for side in photo.shape[1:])
            pad = v2.Pad([across // 2, down // 2, -(-across // 2), -(-down // 2)], FILL)
            photo, places = turn(*pad(photo, places))
            if flips:
                photo, places = flip(photo, places)
            return jitter(photo).permute(1, 2, 0), self._moved(objects, places.numpy(), flips)

        return self.in_workers(augment)

    def albumentations(self):
        """Returns batches from Albumentations in a `DataLoader`, decoded with OpenCV."""

        def compose(a, flips):
            steps = [
                a.LongestMaxSize(self.size),
                a.PadIfNeeded(self.size, self.size, fill=FILL),
                a.Affine(SCALE, rotate=(-DEGREES, DEGREES), keep_ratio=True, fill=FILL, p=1),
                *[a.HorizontalFlip(p=1)] * flips,
                a.ColorJitter(*JITTER, p=1),
            ]
            return a.Compose(steps, keypoint_params=a.KeypointParams("xy", remove_invisible=False))

        # Only its caller can swap left and right, and so must know whether it flipped.
        transforms = recipe.in_each_worker(lambda a: [compose(a, False), compose(a, True)])

        def augment(path, objects):
            flips, places = random.random() < 0.5, objects["points"][..., :2].reshape(-1, 2)
            result = transforms()[flips](image=recipe.read_with_opencv(path), keypoints=places)
            return result["image"], self._moved(objects, result["keypoints"], flips)

        return self.in_workers(augment)

    def _moved(self, objects, places, flips):
        """Returns the objects with their points at new places, and unseen if those lie outside."""
        places = np.float32(places).reshape(-1, POINTS, 2)
        inside = ((places >= 0) & (places <= self.size)).all(-1, keepdims=True)
        points = np.concatenate([places, objects["points"][..., 2:] * inside], -1)
        return {"points": points[:, MIRRORED_ORDER] if flips else points}

    def summarize(self, batch):
        people = real_rows(batch["objects"], "points")
        seen = [(checked(x, (len(x), POINTS, 3), np.float32)[..., 2] > 0).sum() for x in people]
        return {**super().summarize(batch), "points seen in a photo": np.mean(seen)}


def coco_people(folder):
    """Yields each real photo that has keypoints, and those of each person in it."""
    for split in ("train2017", "val2017"):
        coco = json.loads((folder / f"coco/annotations/person_keypoints_{split}.json").read_text())
        people = collections.defaultdict(list)
        for note in coco["annotations"]:
            if note["num_keypoints"]:
                people[note["image_id"]].append(note["keypoints"])
        for info in coco["images"]:
            if info["id"] in people:
                file = data.read_bytes(folder / "coco" / split / info["file_name"])
                yield file, people[info["id"]]


def stand_ins(workloads):
    """Yields generated photos, each with one to three sets of random points."""
    rng = np.random.default_rng(0)
    for photo in photos.stand_ins(workloads):
        width, height = PIL.Image.open(io.BytesIO(photo.jpeg)).size
        yield photo.jpeg, rng.integers(0, (width, height, 3), (rng.integers(1, 4), POINTS, 3))
