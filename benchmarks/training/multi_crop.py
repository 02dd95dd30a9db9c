"""DINO's multi-crop: two crops of 224 and eight of 96, each flipped, jittered and perhaps grey."""

import functools
import io
import os

import numpy as np

from benchmarks import writing
from benchmarks.training import data
from benchmarks.training.instances import photos
from benchmarks.training.job import Job, Side, both_filters, checked
from benchmarks.training.peers import data_loader, single_threaded_opencv

# As in DINO: for each name, the number of crops, their side, and their share of the photo's area.
CROPS = {"large": (2, 224, (0.4, 1.0)), "small": (8, 96, (0.05, 0.4))}
JITTER = (0.4, 0.4, 0.2, 0.1)
GREY = 0.2


class MultiCrop(Job):
    """A sample is ten crops of a COCO photo, which every side decodes once."""

    batch_size = 32
    table = "recipes"

    def build(self, workloads):
        import tfds_seqfeat as sf

        files = [photo.jpeg for photo in photos.distinct_photos(workloads)]
        data.write_jpegs(self.folder / "files", files)
        examples = (
            {"photo": io.BytesIO(files[i % len(files)])} for i in range(photos.SAMPLE_COUNT)
        )
        writing.write_dataset(self.folder / "ours", {"photo": sf.Image()}, examples)

    def source(self):
        return writing.dataset_directory(self.folder / "ours")

    def options(self, interpolation):
        import tfds_seqfeat as sf

        rest = [sf.RandomFlip(), sf.ColorJitter(*JITTER), sf.RandomGrayscale(GREY)]
        views = {
            name: [[sf.RandomResizedCrop(side, scale, interpolation=interpolation), *rest]] * count
            for name, (count, side, scale) in CROPS.items()
        }
        return {"transform": sf.Views(views)}

    def sides(self):
        numpy = functools.partial(self.ours, "numpy")
        return {
            **both_filters("numpy", "`load_numpy`", "numpy", numpy),
            "tf": Side("`sf.load`", "tf", functools.partial(self.ours, "tf")),
            "albumentations": Side("Albumentations, not antialiased", "torch", self.albumentations),
            "torchvision": Side("torchvision v2", "torch", self.torchvision),
        }

    def comparisons(self, reader):
        if reader == "tf":
            return [("tf", "numpy")]
        peers = [("numpy", "albumentations"), ("numpy_linear", "albumentations")]
        return [*peers, ("numpy", "torchvision")]

    def albumentations(self):
        os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
        import albumentations

        cv2 = single_threaded_opencv()

        def pipeline(side, scale):
            steps = albumentations.Compose(
                [
                    albumentations.RandomResizedCrop((side, side), scale),
                    albumentations.HorizontalFlip(),
                    albumentations.ColorJitter(*JITTER, p=1),
                    albumentations.ToGray(p=GREY),
                ]
            )
            return lambda image: steps(image=image)["image"]

        return self._loader(lambda path: cv2.imread(path, cv2.IMREAD_COLOR_RGB), pipeline, np.stack)

    def torchvision(self):
        import torch
        from torchvision.io import decode_image
        from torchvision.transforms import v2

        def pipeline(side, scale):
            rest = [v2.RandomHorizontalFlip(), v2.ColorJitter(*JITTER), v2.RandomGrayscale(GREY)]
            steps = v2.Compose([v2.RandomResizedCrop(side, scale), *rest])
            return lambda image: steps(image).movedim(0, -1)

        return self._loader(lambda path: decode_image(path, "RGB"), pipeline, torch.stack)

    def _loader(self, decode, pipeline, stack):
        """`pipeline(side, scale)` returns the function that makes one crop of a decoded photo."""
        paths = data.jpeg_paths(self.folder / "files")
        crops = {name: [pipeline(side, scale)] * n for name, (n, side, scale) in CROPS.items()}

        def load(index):
            image = decode(paths[index % len(paths)])
            return {
                name: {"photo": stack([crop(image) for crop in each])}
                for name, each in crops.items()
            }

        return data_loader(load, photos.SAMPLE_COUNT, self.batch_size)

    def summarize(self, batch):
        means = {}
        for name, (count, side, _) in CROPS.items():
            shape = (self.batch_size, count, side, side, 3)
            pixels = checked(batch[name]["photo"], shape, np.uint8)[:, :, ::8, ::8]
            means[f"level of the {name} crops"] = pixels.mean()
            means[f"grey {name} crops"] = (np.ptp(pixels, axis=-1) == 0).all((2, 3)).mean()
        return means
