"""Episodes of DROID's shape, under Bridge's names, as the stock connectors write them."""

import functools
import os

import numpy as np

from benchmarks import writing
from benchmarks.machine import CORES
from benchmarks.training import data
from benchmarks.training.droid import pipelines
from benchmarks.training.job import Job, Side

CAMERAS = ("image_0", "image_1", "image_2")
FRAME_SIZE = (180, 320)
EPISODE_LENGTH = 250
ACTION_SIZE = 7
# The arm rests for this many steps at an episode's start, as it does while an operator gets ready.
IDLE_STEPS = 20
# One episode in this many has no instruction.
UNLABELLED_EVERY = 10


class Droid(Job):
    """Three 180x320 JPEG cameras in episodes of 250 steps.

    A step has `observation/{image_0, image_1, image_2, state}`, `action` and
    `language_instruction`. An episode has `episode_metadata/episode_id`, which counts from 0.
    """

    batch_size = 32

    def __init__(self, name, folder, episodes):
        super().__init__(name, folder)
        self.episodes = episodes
        self.sample_count = episodes * EPISODE_LENGTH

    def build(self, workloads):
        import tensorflow_datasets as tfds

        # The cameras are the whole video, and its upper left and lower right parts.
        frames = data.video_frames(workloads)
        cameras = [
            [data.to_jpeg(frame.resize(FRAME_SIZE[::-1], box=box)) for frame in frames]
            for box in [(0, 0, 854, 480), (0, 0, 640, 360), (214, 120, 854, 480)]
        ]
        data.write_jpegs(self.folder / "files", [file for files in cameras for file in files])
        image = tfds.features.Image(shape=(*FRAME_SIZE, 3), encoding_format="jpeg")
        vector = tfds.features.Tensor(shape=(ACTION_SIZE,), dtype=np.float32)
        step = {
            "observation": {**dict.fromkeys(CAMERAS, image), "state": vector},
            "action": vector,
            "language_instruction": tfds.features.Text(),
        }
        features = {
            "steps": tfds.features.Dataset(step),
            "episode_metadata": {"episode_id": np.int32},
        }
        episodes = (_episode(number, cameras) for number in range(self.episodes))
        writing.write_dataset(self.folder / "stock", features, episodes)

    def source(self):
        return writing.dataset_directory(self.folder / "stock")

    def frame_bytes(self, camera):
        """Returns the mean size of one camera's encoded frames."""
        paths = np.array_split(data.jpeg_paths(self.folder / "files"), len(CAMERAS))
        return np.mean([os.path.getsize(path) for path in paths[CAMERAS.index(camera)]])

    def options(self, interpolation):
        import tfds_seqfeat as sf

        return {"transform": [sf.Windows("steps")]}

    def through(self, reader, pipeline, **overrides):
        """Returns endless shuffled batches from one of `pipelines`."""
        options = pipeline({"source": self.source(), "split": "train"})
        del options["source"]
        return self.read(reader, **{"shuffle": True, **options, **overrides})

    def sides(self):
        """Returns each reader by its key, and with each pipeline, as in "numpy openvla"."""
        sides = {}
        for reader, name in [("numpy", "`load_numpy`"), ("tf", "`sf.load`")]:
            sides[reader] = Side(name, reader, functools.partial(self.ours, reader))
            for pipeline, label in pipelines.LABELS.items():
                batches = functools.partial(self.through, reader, pipeline)
                sides[f"{reader} {pipeline.__name__}"] = Side(f"{name}, {label}", reader, batches)
        for pipeline in (pipelines.openvla, pipelines.openpi):
            label = f"`to_torch({CORES})`, {pipelines.LABELS[pipeline]}"
            loader = functools.partial(self._in_workers, pipeline)
            sides[f"to_torch {pipeline.__name__}"] = Side(label, "to_torch", loader)
        return sides

    def _in_workers(self, pipeline):
        return self.through("numpy", pipeline).to_torch(CORES)

    def comparisons(self, reader):
        return []


def _episode(number, cameras):
    """Returns an episode whose arm rests and then wanders, and whose gripper opens and shuts."""
    rng = np.random.default_rng(number)
    action = rng.normal(0, 0.01, (EPISODE_LENGTH, ACTION_SIZE)).astype(np.float32)
    action[:IDLE_STEPS] = 0
    state = action.cumsum(0)
    action[:, -1] = state[:, -1] = np.clip(0.5 + np.cos(np.arange(EPISODE_LENGTH) / 25), 0, 1)
    instruction = f"Put block {number} into the bowl" if number % UNLABELLED_EVERY else ""

    def step(time):
        frames = [files[(number + time) % len(files)] for files in cameras]
        return {
            "observation": {**dict(zip(CAMERAS, frames, strict=True)), "state": state[time]},
            "action": action[time],
            "language_instruction": instruction,
        }

    steps = [step(time) for time in range(EPISODE_LENGTH)]
    return {"steps": steps, "episode_metadata": {"episode_id": number}}
