"""The jobs whose sample is one photo with some numbers for each of its objects."""

import functools
import io
import pickle

import numpy as np

from benchmarks import writing
from benchmarks.training import data, peers
from benchmarks.training.job import checked
from benchmarks.training.recipes import recipe
from benchmarks.training.recipes.recipe import Recipe


class AnnotatedPhotos(Recipe):
    """Our readers get a dataset. The peers get loose files, and keep the objects in memory.

    Attributes:
        size: the height and width of a finished photo.
    """

    batch_size = 16
    sample_count = 1000
    size: int

    def photos(self, workloads):
        """Returns a JPEG file and a dict of arrays, with a row for each object, for each photo."""
        raise NotImplementedError

    def object_features(self):
        """Returns the connectors of one object."""
        raise NotImplementedError

    def build(self, workloads):
        import tfds_seqfeat as sf

        photos = self.photos(workloads)
        files, objects = zip(*photos, strict=True)
        data.write_jpegs(self.folder / "files", files)
        (self.folder / "objects.pickle").write_bytes(pickle.dumps(objects))
        repeated = (photos[i % len(photos)] for i in range(self.sample_count))
        examples = ({"photo": io.BytesIO(file), "objects": own} for file, own in repeated)
        features = {"photo": sf.Image(), "objects": sf.Sequence(self.object_features())}
        writing.write_dataset(self.folder / "ours", features, examples)

    def source(self):
        return writing.dataset_directory(self.folder / "ours")

    @functools.cached_property
    def files(self):
        """The path and the objects of each distinct photo."""
        objects = pickle.loads((self.folder / "objects.pickle").read_bytes())
        return list(zip(data.jpeg_paths(self.folder / "files"), objects, strict=True))

    def in_workers(self, augment):
        """Returns batches of `augment(path, objects)`, which gives a photo and its new objects."""
        files = self.files
        return peers.data_loader(
            lambda index: augment(*files[index % len(files)]),
            self.sample_count,
            self.batch_size,
            recipe.collate,
        )

    def summarize(self, batch):
        shape = (self.batch_size, self.size, self.size, 3)
        return {"pixel level": checked(batch["photo"], shape, np.uint8)[:, ::8, ::8].mean()}
