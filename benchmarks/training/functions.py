"""What a user's function costs: an `sf.Map` that changes nothing, against no step at all."""

import functools

import numpy as np

from benchmarks import writing
from benchmarks.training.job import Job, Side

BATCH_SIZES = {"crops": 16, "frames": 4}
# Half of the frames workload is enough, and keeps its dataset to a few hundred megabytes.
EXAMPLES = {"crops": 800, "frames": 100}
STEP_LABELS = {"plain": "no step", "map": "`Map`", "map_encoded": "`Map(decode=False)`"}


class Functions(Job):
    """Reads a workload of the plain benchmark in order. A sample is one of its examples."""

    table = "functions"

    def __init__(self, name, folder, workload):
        super().__init__(name, folder)
        self.workload = workload
        self.batch_size = BATCH_SIZES[workload]

    def build(self, workloads):
        from benchmarks import stores

        workload = workloads[self.workload]
        stores.build(self.folder, workload, "ours", workload.examples[: EXAMPLES[self.workload]])

    def source(self):
        return writing.dataset_directory(self.folder)

    def ours(self, reader, step="map"):
        """Returns endless batches from a reader, with one of the steps of `STEP_LABELS`."""
        import tfds_seqfeat as sf

        if step == "plain":
            return self.read(reader)
        unchanged = sf.Map(lambda example: example, decode=step == "map")
        return self.read(reader, transform=[unchanged])

    def sides(self):
        return {
            f"{reader}_{step}": Side(
                f"{name}, {label}", reader, functools.partial(self.ours, reader, step)
            )
            for reader, name in [("numpy", "`load_numpy`"), ("tf", "`sf.load`")]
            for step, label in STEP_LABELS.items()
        }

    def comparisons(self, reader):
        return [(f"{reader}_{step}", f"{reader}_plain") for step in ("map", "map_encoded")]

    def summarize(self, batch):
        images = batch["x"]
        values = np.asarray(images.values)
        if values.dtype != np.uint8 or values.ndim != 5 or len(values) != self.batch_size:
            raise AssertionError(f"The side gave {values.dtype} {values.shape}.")
        return {
            "images in a batch": np.sum(images.lengths[0]),
            "real pixels in a batch": np.prod(images.sizes, axis=-1).sum(),
            "padded values in a batch": values.size,
        }
