"""The instances job as our readers run it, and the check of every side's batches."""

import functools

import numpy as np

from benchmarks import writing
from benchmarks.training.instances import peers, photos
from benchmarks.training.instances.peers import SCALE, SIZE
from benchmarks.training.job import Job, Side, checked


class Instances(Job):
    """A sample is a photo and its objects after scale jitter, a 640x640 crop and a flip."""

    batch_size = 8
    sample_count = photos.SAMPLE_COUNT

    torchvision = peers.torchvision
    opencv = peers.opencv
    stock = peers.stock
    floor_seconds = peers.floor_seconds

    def build(self, workloads):
        photos.build(self.folder, workloads)

    def source(self):
        return writing.dataset_directory(self.folder / "ours")

    def options(self, interpolation, ragged=None):
        import tfds_seqfeat as sf

        jitter = sf.ScaleJitter((SIZE, SIZE), scale=SCALE, interpolation=interpolation)
        shapes = {"photo": (SIZE, SIZE, 3), "objects/mask": (None, SIZE, SIZE, 1)}
        return {
            "transform": [jitter, sf.RandomCrop((SIZE, SIZE)), sf.RandomFlip()],
            "batching": sf.Batching(padded_shapes=shapes, ragged=ragged),
        }

    def sides(self):
        sides = super().sides()
        for reader in ("numpy", "tf"):
            batches = functools.partial(self._ragged, reader)
            sides[f"{reader}_ragged"] = Side(f"{sides[reader].label}, ragged", reader, batches)
        return sides

    def comparisons(self, reader):
        peers = ["stock"] if reader == "tf" else ["torchvision", "opencv"]
        return [*super().comparisons(reader), *((f"{reader}_ragged", peer) for peer in peers)]

    def _ragged(self, reader):
        return self.ours(reader, **self.options("bilinear", ragged="objects"))

    def worker_cases(self):
        import tfds_seqfeat as sf

        # As many pixels as eight photos with seven masks each have at the full size.
        budget = sf.Batching(max_pixels=64 * SIZE * SIZE)
        return {
            "plain": {},
            "buckets": {"transform": sf.RandomFlip(), "batching": sf.Batching(buckets=8)},
            "budget after scale jitter": {"batching": budget, "batch_size": None},
        }

    def summarize(self, batch):
        photos = checked(batch["photo"], (self.batch_size, SIZE, SIZE, 3), np.uint8)
        objects = batch["objects"]
        masks, boxes, labels = (real_rows(objects, key) for key in ("mask", "box", "label"))
        counts, covered = [], []
        for its_masks, its_boxes, its_labels in zip(masks, boxes, labels, strict=True):
            count = len(its_labels)
            checked(its_masks, (count, SIZE, SIZE, 1), np.uint8)
            checked(its_boxes, (count, 4), np.float32)
            checked(its_labels, (count,), np.int64)
            counts.append(count)
            covered.append(its_masks[:, ::8, ::8].any(axis=0).mean())
        return {
            "objects in a photo": np.mean(counts),
            "pixel level": photos[:, ::8, ::8].mean(),
            "share of the canvas under a mask": np.mean(covered),
        }


def real_rows(objects, key):
    """Returns an array for each photo, without padded objects, from any side's batch."""
    leaf = objects[key]
    if isinstance(leaf, list):
        return [np.asarray(row) for row in leaf]
    if hasattr(leaf, "row_ids"):
        return np.split(np.asarray(leaf.values), np.cumsum(leaf.lengths[0])[:-1])
    if hasattr(leaf, "sizes"):
        values, counts = leaf.values, leaf.lengths[0]
    else:
        values, counts = leaf, objects["count"]
    return [row[:count] for row, count in zip(np.asarray(values), np.asarray(counts), strict=True)]
