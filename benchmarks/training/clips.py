"""Video classification: eight spread frames of a long clip, cropped, resized and flipped alike."""

import random

import numpy as np

from benchmarks import writing
from benchmarks.training import data, peers
from benchmarks.training.frames import SIZE, FramesJob
from benchmarks.training.job import both_filters, checked

CLIP_LENGTH = 300


class Clips(FramesJob):
    """A sample is 8 frames of a 300-frame, 256x456 video, and its label."""

    batch_size = 8
    sample_count = 32
    frames_per_sample = 8
    frame_size = (256, 456)
    scale = (0.08, 1.0)
    ratio = (3 / 4, 4 / 3)
    flip_chance = 0.5

    def build(self, workloads):
        import tensorflow_datasets as tfds

        import tfds_seqfeat as sf

        height, width = self.frame_size
        frames = data.video_frames(workloads)
        files = [data.to_jpeg(frame.resize((width, height))) for frame in frames]
        data.write_jpegs(self.folder / "files", files)
        examples = [
            {"frames": [files[(clip + i) % len(files)] for i in range(CLIP_LENGTH)], "label": clip}
            for clip in range(self.sample_count)
        ]
        ours = sf.Sequence(sf.Image())
        stock = tfds.features.Sequence(tfds.features.Image(encoding_format="jpeg"))
        writing.write_dataset(self.folder / "ours", {"frames": ours, "label": np.int64}, examples)
        writing.write_dataset(self.folder / "stock", {"frames": stock, "label": np.int64}, examples)

    def source(self):
        return writing.dataset_directory(self.folder / "ours")

    def options(self, interpolation):
        import tfds_seqfeat as sf

        crop = sf.RandomResizedCrop(
            (SIZE, SIZE), scale=self.scale, ratio=self.ratio, interpolation=interpolation
        )
        spread = sf.Spread(self.frames_per_sample, random=True)
        return {"transform": [spread, crop, sf.RandomFlip()]}

    def sides(self):
        from_files = both_filters("files", "stock tf.data from JPEG files", "tf", self.stock_files)
        return {**super().sides(), **from_files}

    def comparisons(self, reader):
        pairs = super().comparisons(reader)
        if reader == "tf":
            pairs += [("tf", "files"), ("tf_linear", "files_linear")]
        return pairs

    def _segments(self):
        """Returns where each of the equal segments of a clip starts, and how long it is."""
        edges = np.arange(self.frames_per_sample + 1) * CLIP_LENGTH // self.frames_per_sample
        return edges[:-1], np.diff(edges)

    def choose(self, index):
        starts, lengths = self._segments()
        frames = starts + [random.randrange(length) for length in lengths]
        return [self.paths[i] for i in (index + frames) % len(self.paths)], {"label": index}

    def arrange(self, images, fields):
        return {"frames": images, **fields}

    def _spread_in_graph(self):
        """Draws the index of one frame from each segment."""
        import tensorflow as tf

        starts, lengths = self._segments()
        return starts + tf.random.uniform(starts.shape, maxval=2**30, dtype=tf.int64) % lengths

    def stock(self, antialias=True):
        """Returns batches from stock TFDS records. Only the chosen frames are decoded."""
        import tensorflow as tf

        def spread(clip):
            return tf.gather(clip["frames"], self._spread_in_graph()), {"label": clip["label"]}

        features = {
            "frames": tf.io.FixedLenFeature([CLIP_LENGTH], tf.string),
            "label": tf.io.FixedLenFeature([], tf.int64),
        }
        samples = peers.stock_records(self.folder / "stock", features, spread)
        samples = samples.shuffle(self.sample_count)
        return (self.arrange(*batch) for batch in self.stock_batches(samples, antialias))

    def stock_files(self, antialias=True):
        """Returns batches from tf.data on loose files, which spares it reading whole clips."""
        import tensorflow as tf

        def read(index):
            paths = tf.gather(self.paths, (index + self._spread_in_graph()) % len(self.paths))
            return tf.stack([tf.io.read_file(path) for path in tf.unstack(paths)]), {"label": index}

        indices = tf.data.Dataset.range(self.sample_count).shuffle(self.sample_count).repeat()
        samples = peers.parallel_map(indices, read)
        return (self.arrange(*batch) for batch in self.stock_batches(samples, antialias))

    def summarize(self, batch):
        shape = (self.batch_size, self.frames_per_sample, SIZE, SIZE, 3)
        frames = checked(batch["frames"], shape, np.uint8)
        checked(batch["label"], (self.batch_size,), np.int64)
        return {"pixel level": frames[:, :, ::8, ::8].mean()}
