"""RT-DETR's recipe: photometric distortion, zoom-out, an IoU crop, a flip and a resize."""

import io

import numpy as np
import PIL.Image

from benchmarks.training.instances import photos
from benchmarks.training.instances.job import real_rows
from benchmarks.training.job import checked
from benchmarks.training.recipes import recipe
from benchmarks.training.recipes.annotated import AnnotatedPhotos

CROP_CHANCE = 0.8
# One of the IoU crop's seven options leaves the photo whole.
CUT_CHANCE = CROP_CHANCE * 6 / 7


class RtDetr(AnnotatedPhotos):
    """A sample is a 640x640 photo, and the boxes that are left in it, in pixels as XYXY."""

    size = 640

    def photos(self, workloads):
        found = []
        for photo in photos.distinct_photos(workloads):
            sides = PIL.Image.open(io.BytesIO(photo.jpeg)).size
            boxes = np.reshape(photo.boxes, (-1, 4))[:, [1, 0, 3, 2]] * (sides * 2)
            found.append((photo.jpeg, {"box": np.float32(boxes), "label": np.int64(photo.labels)}))
        return found

    def object_features(self):
        import tfds_seqfeat as sf

        return {"box": sf.Tensor(shape=(4,), dtype=np.float32, role="XYXY"), "label": np.int64}

    def options(self, interpolation):
        import tfds_seqfeat as sf

        steps = [
            sf.RandomPhotometricDistort(),
            sf.RandomZoomOut(),
            sf.RandomApply([sf.RandomIoUCrop()], p=CROP_CHANCE),
            sf.RandomFlip(),
            sf.Resize((self.size, self.size), interpolation=interpolation),
            sf.SanitizeBoxes(),
        ]
        return {"transform": steps}

    def torchvision(self):
        """Returns batches from torchvision v2 in a `DataLoader`."""
        import torch
        from torchvision import tv_tensors
        from torchvision.transforms import v2

        # A flip after the resize moves fewer pixels than one before it, and gives the same.
        last = [v2.Resize((self.size, self.size)), v2.RandomHorizontalFlip()]
        first = [v2.RandomPhotometricDistort(), v2.RandomZoomOut()]
        crop = v2.RandomApply([v2.RandomIoUCrop()], p=CROP_CHANCE)
        with_boxes = v2.Compose([*first, crop, *last, v2.SanitizeBoundingBoxes()])
        # With no box, the IoU crop tries in vain until it draws the option to do nothing.
        without_boxes = v2.Compose([*first, *last])

        def augment(path, objects):
            photo = recipe.read_with_torchvision(path)
            boxes = tv_tensors.BoundingBoxes(
                objects["box"], format="XYXY", canvas_size=photo.shape[1:]
            )
            target = {"boxes": boxes, "labels": torch.from_numpy(objects["label"])}
            photo, target = (with_boxes if len(boxes) else without_boxes)(photo, target)
            return photo.permute(1, 2, 0), {"box": target["boxes"], "label": target["labels"]}

        return self.in_workers(augment)

    def albumentations(self):
        """Returns batches from Albumentations, which has no IoU crop. A random crop stands in."""
        size = (self.size, self.size)

        def compose(a):
            ranges = {
                "brightness": (0.875, 1.125),
                "contrast": (0.5, 1.5),
                "saturation": (0.5, 1.5),
                "hue": (-0.05, 0.05),
            }
            unchanged = dict.fromkeys(ranges, 0)
            colours = [a.ColorJitter(**{**unchanged, key: ranges[key]}, p=0.5) for key in ranges]
            crop = a.RandomResizedCrop(size, scale=(0.09, 1), ratio=(0.5, 2), p=CUT_CHANCE)
            steps = [
                *colours,
                a.ChannelShuffle(p=0.5),
                a.CropAndPad(percent=(0, 1.5), keep_size=False, p=0.5),
                a.OneOf([crop, a.Resize(*size, p=1 - CUT_CHANCE)], p=1),
                a.HorizontalFlip(),
            ]
            boxes = a.BboxParams("pascal_voc", ["labels"], min_width=1, min_height=1, clip=True)
            return a.Compose(steps, boxes)

        transform = recipe.in_each_worker(compose)

        def augment(path, objects):
            photo = recipe.read_with_opencv(path)
            result = transform()(image=photo, bboxes=objects["box"], labels=objects["label"])
            boxes = np.float32(result["bboxes"]).reshape(-1, 4)
            return result["image"], {"box": boxes, "label": np.int64(result["labels"])}

        return self.in_workers(augment)

    def summarize(self, batch):
        boxes, labels = (real_rows(batch["objects"], key) for key in ("box", "label"))
        for its_boxes, its_labels in zip(boxes, labels, strict=True):
            checked(its_boxes, (len(its_labels), 4), np.float32)
        return {**super().summarize(batch), "objects in a photo": np.mean(list(map(len, labels)))}
