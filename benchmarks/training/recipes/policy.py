"""A robot policy's recipe: the steps job, with colour jitter."""

import numpy as np

from benchmarks.training.frames import SIZE
from benchmarks.training.recipes import recipe
from benchmarks.training.recipes.recipe import JITTER, Recipe
from benchmarks.training.steps import Steps


class Policy(Recipe, Steps):
    """All four frames of a sample get one crop and one jitter."""

    sample_count = 2000

    def options(self, interpolation):
        import tfds_seqfeat as sf

        options = super().options(interpolation)
        return {**options, "transform": [*options["transform"], sf.ColorJitter(*JITTER)]}

    def torchvision(self):
        from torchvision.transforms import v2

        return super().torchvision(v2.ColorJitter(*JITTER))

    def albumentations(self):
        """Returns batches from Albumentations in a `DataLoader`, decoded with OpenCV."""
        transform = recipe.in_each_worker(
            lambda a: a.Compose(
                [
                    a.RandomResizedCrop((SIZE, SIZE), self.scale, self.ratio),
                    a.ColorJitter(*JITTER, p=1),
                ]
            )
        )

        def load_sample(index):
            paths, fields = self.choose(index)
            frames = np.stack([recipe.read_with_opencv(path) for path in paths])
            return transform()(images=frames)["images"], fields

        return self._load_in_workers(load_sample)
