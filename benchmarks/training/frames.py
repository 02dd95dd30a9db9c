"""What clips and steps share: a sample is some JPEG frames under one random resized crop."""

import collections
import functools
import math
import os
import random

import numpy as np

from benchmarks import timing
from benchmarks.machine import CORES
from benchmarks.training import data, peers
from benchmarks.training.job import Job, Side, has_dali

SIZE = 224
CROP_ATTEMPTS = 10


class FramesJob(Job):
    """A job whose peers crop, resize and perhaps flip all frames of a sample alike.

    Attributes:
        sample_count: the samples in an epoch.
        frames_per_sample: the images in a sample.
        frame_size: the height and width of a stored frame.
        scale: the range of the crop's share of the area.
        ratio: the range of the crop's width over its height.
        flip_chance: the probability of a horizontal flip.
    """

    sample_count: int
    frames_per_sample: int
    frame_size: tuple[int, int]
    scale: tuple[float, float]
    ratio: tuple[float, float]
    flip_chance: float

    def choose(self, index):
        """Returns the paths of a sample's frames, and a dict of its other fields."""
        raise NotImplementedError

    def arrange(self, images, fields):
        """Returns a peer's batch under our names, given images of shape `[B, frames, H, W, 3]`."""
        raise NotImplementedError

    @functools.cached_property
    def paths(self):
        """The paths of the distinct JPEG files."""
        return data.jpeg_paths(self.folder / "files")

    def frame_bytes_per_sample(self):
        """Returns the mean size of the encoded frames that one sample uses."""
        return self.frames_per_sample * np.mean([os.path.getsize(path) for path in self.paths])

    def sides(self):
        return {**super().sides(), "dali": Side("NVIDIA DALI on the CPU", "dali", self.dali)}

    def comparisons(self, reader):
        pairs = super().comparisons(reader)
        if reader == "numpy" and has_dali():
            pairs.append(("numpy", "dali"))
        return pairs

    def draw_crop(self):
        """Draws a crop's top, left, height and width as torchvision's `RandomResizedCrop` does."""
        full_height, full_width = self.frame_size
        for _ in range(CROP_ATTEMPTS):
            area = full_height * full_width * random.uniform(*self.scale)
            ratio = math.exp(random.uniform(math.log(self.ratio[0]), math.log(self.ratio[1])))
            height, width = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
            if height <= full_height and width <= full_width:
                top = random.randint(0, full_height - height)
                left = random.randint(0, full_width - width)
                return top, left, height, width
        return self._central_crop()

    def _central_crop(self):
        """Returns the crop for when no attempt fits. No frame here is taller than it is wide."""
        height, full_width = self.frame_size
        width = min(full_width, round(height * self.ratio[1]))
        return 0, (full_width - width) // 2, height, width

    def torchvision(self, colour=None):
        """Returns batches from torchvision v2 in a `DataLoader`. `colour` is a last transform."""
        import torch
        from torchvision import io
        from torchvision.transforms import v2

        crop = v2.RandomResizedCrop((SIZE, SIZE), self.scale, self.ratio, antialias=True)

        def load_sample(index):
            paths, fields = self.choose(index)
            frames = io.decode_jpeg([io.read_file(path) for path in paths], io.ImageReadMode.RGB)
            # The fast uint8 kernel needs the channels to stay last in memory.
            stacked = torch.stack([frame.permute(1, 2, 0) for frame in frames])
            images = crop(stacked.permute(0, 3, 1, 2))
            if random.random() < self.flip_chance:
                images = v2.functional.horizontal_flip(images)
            images = colour(images) if colour else images
            return images.permute(0, 2, 3, 1), fields

        return self._load_in_workers(load_sample)

    def opencv(self):
        """Returns batches from OpenCV in a `DataLoader`, cropped first and not antialiased."""
        cv2 = peers.single_threaded_opencv()

        def load_sample(index):
            paths, fields = self.choose(index)
            top, left, height, width = self.draw_crop()
            flip = random.random() < self.flip_chance
            images = np.empty((len(paths), SIZE, SIZE, 3), np.uint8)
            for path, image in zip(paths, images, strict=True):
                frame = cv2.imread(path, cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)
                cv2.resize(frame[top : top + height, left : left + width], (SIZE, SIZE), dst=image)
                if flip:
                    cv2.flip(image, 1, dst=image)
            return images, fields

        return self._load_in_workers(load_sample)

    def _load_in_workers(self, load_sample):
        for images, fields in peers.data_loader(load_sample, self.sample_count, self.batch_size):
            yield self.arrange(images, fields)

    def dali(self):
        """Yields batches from DALI on the CPU, which decodes only the crop and antialiases.

        Each frame is a sample to DALI. The other fields pass it by in a queue.
        """
        from nvidia.dali import fn, pipeline_def

        waiting_fields = collections.deque()

        def next_inputs():
            files, corners, extents, flips, rows = [], [], [], [], []
            for index in random.sample(range(self.sample_count), self.batch_size):
                paths, fields = self.choose(index)
                top, left, height, width = self.draw_crop()
                files += [np.frombuffer(data.read_bytes(path), np.uint8) for path in paths]
                corners += [(top, left)] * len(paths)
                extents += [(height, width)] * len(paths)
                flips += [random.random() < self.flip_chance] * len(paths)
                rows.append(fields)
            waiting_fields.append({key: np.stack([row[key] for row in rows]) for key in rows[0]})
            return files, np.int32(corners), np.int32(extents), np.int32(flips)

        frame_count = self.batch_size * self.frames_per_sample

        @pipeline_def(batch_size=frame_count, num_threads=CORES, device_id=None)
        def graph():
            files, corners, extents, flips = fn.external_source(next_inputs, num_outputs=4)
            crops = fn.decoders.image_slice(files, start=corners, shape=extents, axis_names="HW")
            return fn.resize_crop_mirror(crops, size=[SIZE, SIZE], mirror=flips, antialias=True)

        pipeline = graph()
        pipeline.build()
        while True:
            (frames,) = pipeline.run()
            images = frames.as_array().reshape(self.batch_size, -1, SIZE, SIZE, 3)
            yield self.arrange(images, waiting_fields.popleft())

    def stock_batches(self, samples, antialias):
        """Decodes, resizes and batches a `tf.data.Dataset` of encoded frames and other fields.

        Only the crop of each frame is decoded.
        """
        import tensorflow as tf

        def decode(encoded, fields):
            window = self._draw_crop_in_graph()
            crops = [
                tf.io.decode_and_crop_jpeg(frame, window, channels=3)
                for frame in tf.unstack(encoded, self.frames_per_sample)
            ]
            images = tf.image.resize(tf.stack(crops), (SIZE, SIZE), antialias=antialias)
            images = tf.cast(images, tf.uint8)
            if self.flip_chance:
                flip = tf.random.uniform([]) < self.flip_chance
                return tf.cond(flip, lambda: tf.reverse(images, [2]), lambda: images), fields
            return images, fields

        batches = peers.parallel_map(samples, decode).batch(self.batch_size, drop_remainder=True)
        return batches.prefetch(tf.data.AUTOTUNE)

    def _draw_crop_in_graph(self):
        """Does what `draw_crop` does in TensorFlow, with all attempts made at once."""
        import tensorflow as tf

        full = tf.constant(self.frame_size)
        areas = math.prod(self.frame_size) * tf.random.uniform([CROP_ATTEMPTS], *self.scale)
        ratios = tf.exp(tf.random.uniform([CROP_ATTEMPTS], *np.log(self.ratio).tolist()))
        attempts = tf.sqrt(tf.stack([areas / ratios, areas * ratios], axis=1))
        attempts = tf.cast(tf.round(attempts), tf.int32)
        attempts = tf.concat([attempts, [self._central_crop()[2:]]], axis=0)
        extent = attempts[tf.argmax(tf.reduce_all(attempts <= full, axis=1))]
        corner = tf.random.uniform([2], maxval=2**30, dtype=tf.int32) % (full - extent + 1)
        return tf.concat([corner, extent], axis=0)

    def floor_seconds(self):
        """Times decoding whole frames, and OpenCV's linear kernel writing into the output."""
        import imagecodecs

        cv2 = peers.single_threaded_opencv()
        files = [data.read_bytes(path) for path in self.paths] * 3
        crops = [self.draw_crop() for _ in files]
        frame = np.empty((*self.frame_size, 3), np.uint8)
        output = np.empty((len(files), SIZE, SIZE, 3), np.uint8)

        def work():
            for encoded, (top, left, height, width), image in zip(
                files, crops, output, strict=True
            ):
                imagecodecs.jpeg8_decode(encoded, out=frame)
                cv2.resize(frame[top : top + height, left : left + width], (SIZE, SIZE), dst=image)

        return timing.best_seconds(work) / len(files) * self.frames_per_sample
