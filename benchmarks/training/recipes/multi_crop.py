"""DINO's multi-crop: two crops of 224 and eight of 96, each flipped, jittered and perhaps grey."""

import io

import numpy as np

from benchmarks import writing
from benchmarks.training import data
from benchmarks.training.instances import photos
from benchmarks.training.job import checked
from benchmarks.training.peers import data_loader
from benchmarks.training.recipes import recipe

# As in DINO: for each name, the number of crops, their side, and their share of the photo's area.
CROPS = {"large": (2, 224, (0.4, 1.0)), "small": (8, 96, (0.05, 0.4))}
JITTER = (0.4, 0.4, 0.2, 0.1)
GREY = 0.2


class MultiCrop(recipe.Recipe):
    """A sample is ten crops of a COCO photo, which every side decodes once."""

    batch_size = 32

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

    def comparisons(self, reader):
        """Antialiasing ten crops costs nearly as much as decoding, so it is also timed without."""
        pairs = super().comparisons(reader)
        return pairs if reader == "tf" else [*pairs, ("numpy_linear", "albumentations")]

    def albumentations(self):
        def pipeline(side, scale):
            def compose(a):
                rest = [a.HorizontalFlip(), a.ColorJitter(*JITTER, p=1), a.ToGray(p=GREY)]
                return a.Compose([a.RandomResizedCrop((side, side), scale), *rest])

            steps = recipe.in_each_worker(compose)
            return lambda image: steps()(image=image)["image"]

        return self._loader(recipe.read_with_opencv, pipeline, np.stack)

    def torchvision(self):
        import torch
        from torchvision.transforms import v2

        def pipeline(side, scale):
            rest = [v2.RandomHorizontalFlip(), v2.ColorJitter(*JITTER), v2.RandomGrayscale(GREY)]
            steps = v2.Compose([v2.RandomResizedCrop(side, scale), *rest])
            return lambda image: steps(image).movedim(0, -1)

        def read(path):  # A plain tensor spares each step the dispatch on a subclass.
            return recipe.read_with_torchvision(path).as_subclass(torch.Tensor)

        return self._loader(read, pipeline, torch.stack)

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
