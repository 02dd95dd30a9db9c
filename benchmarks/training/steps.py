"""Robot learning: single timesteps of an RLDS dataset that the stock connectors wrote."""

import functools

import numpy as np

from benchmarks import writing
from benchmarks.training import data, peers
from benchmarks.training.frames import SIZE, FramesJob
from benchmarks.training.job import checked

CAMERAS = ("image_0", "image_1")
HISTORY = [-1, 0]
HORIZON = 8
ACTION_SIZE = 7
EMBEDDING_SIZE = 512
SHUFFLE_BUFFER = 10_000


class Steps(FramesJob):
    """A sample is two frames from each of two 256x256 cameras, and the next 8 actions.

    Each stored step also has a language embedding, as in Bridge, which no side delivers.
    """

    batch_size = 32
    sample_count = 10_000
    frames_per_sample = len(CAMERAS) * len(HISTORY)
    frame_size = (256, 256)
    scale = (0.8, 1.0)
    ratio = (0.9, 1.1)
    flip_chance = 0

    def __init__(self, name, folder, episode_length):
        super().__init__(name, folder)
        self.episode_length = episode_length

    @functools.cached_property
    def actions(self):
        """The actions of all episodes in a row. The peers that read files keep them in memory."""
        return np.random.default_rng(0).random((self.sample_count, ACTION_SIZE), np.float32)

    def worker_cases(self):
        return {"windows": {}}

    def _file_index(self, step, camera):
        """Returns which file a camera shows at a step. Each camera has half of the files."""
        per_camera = len(self.paths) // len(CAMERAS)
        return camera * per_camera + step % per_camera

    def build(self, workloads):
        import tensorflow_datasets as tfds

        # The two cameras are the left and right squares of the video.
        frames = data.video_frames(workloads)
        files = [
            data.to_jpeg(frame.resize(self.frame_size, box=box))
            for box in [(0, 0, 480, 480), (374, 0, 854, 480)]
            for frame in frames
        ]
        data.write_jpegs(self.folder / "files", files)
        embedding = np.random.default_rng(1).random(EMBEDDING_SIZE, np.float32)

        def step(index):
            views = {name: files[self._file_index(index, i)] for i, name in enumerate(CAMERAS)}
            return {
                "observation": views,
                "action": self.actions[index],
                "language_embedding": embedding,
            }

        episodes = (
            {"steps": [step(start + i) for i in range(self.episode_length)]}
            for start in range(0, self.sample_count, self.episode_length)
        )
        image = tfds.features.Image(shape=(*self.frame_size, 3), encoding_format="jpeg")
        step_features = {
            "observation": dict.fromkeys(CAMERAS, image),
            "action": tfds.features.Tensor(shape=(ACTION_SIZE,), dtype=np.float32),
            "language_embedding": tfds.features.Tensor(shape=(EMBEDDING_SIZE,), dtype=np.float32),
        }
        features = {"steps": tfds.features.Dataset(step_features)}
        writing.write_dataset(self.folder / "stock", features, episodes)

    def source(self):
        return writing.dataset_directory(self.folder / "stock")

    def small_split(self):
        """Returns a split of few enough whole episodes for many passes, and its sample count."""
        episodes = max(400 // self.episode_length, 1)
        return f"train[:{episodes}]", episodes * self.episode_length

    def options(self, interpolation):
        import tensorflow_datasets as tfds

        import tfds_seqfeat as sf

        windows = sf.Windows("steps", {"observation": HISTORY, "action": range(HORIZON)})
        crop = sf.RandomResizedCrop(
            (SIZE, SIZE), scale=self.scale, ratio=self.ratio, interpolation=interpolation
        )
        without_embedding = tfds.decode.PartialDecoding({"steps": {"observation", "action"}})
        return {"transform": [windows, crop], "decoders": without_embedding}

    def choose(self, index):
        first = index - index % self.episode_length
        last = first + self.episode_length - 1
        paths = [
            self.paths[self._file_index(max(index + offset, first), camera)]
            for camera in range(len(CAMERAS))
            for offset in HISTORY
        ]
        return paths, {"action": self.actions[np.minimum(index + np.arange(HORIZON), last)]}

    def arrange(self, images, fields):
        # DLPack shares each framework's memory, so splitting the cameras copies nothing.
        views = np.split(np.from_dlpack(images), len(CAMERAS), axis=1)
        return {"steps": {"observation": dict(zip(CAMERAS, views, strict=True)), **fields}}

    def stock(self, antialias=True):
        """Returns batches as dlimp makes them: gather the windows, flatten, shuffle and decode."""
        import tensorflow as tf

        cameras = [f"steps/observation/{name}" for name in CAMERAS]
        features = dict.fromkeys(cameras, peers.list_feature([], tf.string))
        features["steps/action"] = peers.list_feature([ACTION_SIZE], tf.float32)

        def gather_windows(episode):
            actions = episode["steps/action"]
            length = tf.shape(actions)[0]
            anchors = tf.range(length)[:, None]
            past = tf.maximum(anchors + HISTORY, 0)
            future = tf.minimum(anchors + tf.range(HORIZON), length - 1)
            frames = [tf.gather(episode[camera], past) for camera in cameras]
            return tf.concat(frames, axis=1), {"action": tf.gather(actions, future)}

        episodes = peers.stock_records(self.folder / "stock", features)
        samples = episodes.map(gather_windows).unbatch().shuffle(SHUFFLE_BUFFER)
        return (self.arrange(*batch) for batch in self.stock_batches(samples, antialias))

    def summarize(self, batch):
        steps = batch.get("steps", batch)
        if "language_embedding" in steps:
            raise AssertionError("The side delivers the embedding, which it should leave out.")
        actions = checked(steps["action"], (self.batch_size, HORIZON, ACTION_SIZE), np.float32)
        means = {"action": actions.mean()}
        for name in CAMERAS:
            shape = (self.batch_size, len(HISTORY), SIZE, SIZE, 3)
            images = checked(steps["observation"][name], shape, np.uint8)
            means[f"pixel level of {name}"] = images[:, :, ::8, ::8].mean()
        return means
