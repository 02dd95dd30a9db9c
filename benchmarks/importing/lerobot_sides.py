"""Reads shuffled windows of a LeRobot dataset in one way, and prints the outcome as JSON.

    python -m benchmarks.importing.lerobot_sides SIDE FOLDER SECONDS

LeRobot needs other versions of PyTorch and PyAV than this package, so each side imports only what
it uses, and may run in an environment of its own.
"""

import functools
import itertools
import json
import os
import pathlib
import sys

import numpy as np

from benchmarks import timing

FPS, HEIGHT, WIDTH, JOINTS = 30, 480, 640, 6
CAMERAS = ["observation.images.front", "observation.images.wrist"]
# Diffusion Policy's windows.
OFFSETS = {**dict.fromkeys([*CAMERAS, "observation.state"], (-1, 0)), "action": range(-1, 15)}
BATCH_SIZE = 32
BATCHES_TO_CHECK = 4


def ours(folder):
    """Yields our one way, as its name and a function that starts it."""
    import tensorflow_datasets as tfds

    import tfds_seqfeat as sf

    def batches():
        offsets = {key.replace(".", "/"): each for key, each in OFFSETS.items()}
        dataset = sf.load_numpy(
            tfds.builder_from_directory(folder),
            split="train",
            transform=[sf.Windows("steps", offsets)],
            batch_size=BATCH_SIZE,
            shuffle=True,
            seed=0,
            epochs=None,
        )
        for batch in dataset:
            steps = batch["steps"]
            yield {key: functools.reduce(dict.get, key.split("."), steps) for key in OFFSETS}

    yield "", batches


def lerobot(folder):
    """Frames stay uint8, as in LeRobot's own training script."""
    os.environ["HF_HUB_OFFLINE"] = "1"
    from lerobot.datasets.lerobot_dataset import LeRobotDataset
    from lerobot.utils.import_utils import get_safe_default_video_backend

    seconds = {key: [offset / FPS for offset in each] for key, each in OFFSETS.items()}
    dataset = LeRobotDataset("local/benchmark", folder, delta_timestamps=seconds, return_uint8=True)
    for name, batches in _loaders(dataset):
        yield f"{get_safe_default_video_backend()}, {name}", batches


def seeking(folder):
    yield from _loaders(SeekingDataset(folder))


class SeekingDataset:
    """Keeps each video open, and seeks to each window. All episodes share a file and a length."""

    def __init__(self, folder):
        import pyarrow.parquet as pq

        table = pq.read_table(next(folder.glob("data/*/*.parquet")))
        self.folder, self.step = folder, table["frame_index"].to_numpy()
        self.numbers = {k: np.stack(table[k].to_numpy()) for k in OFFSETS if k not in CAMERAS}
        self.last_step, self.videos = self.step.max(), {}

    def __len__(self):
        return len(self.step)

    def __getitem__(self, index):
        first, sample = index - self.step[index], {}
        for key, offsets in OFFSETS.items():
            rows = np.clip(np.add(offsets, index), first, first + self.last_step)
            sample[key] = self._frames(key, rows) if key in CAMERAS else self.numbers[key][rows]
        return sample

    def _frames(self, camera, rows):
        import av

        if camera not in self.videos:
            self.videos[camera] = av.open(next(self.folder.glob(f"videos/{camera}/*/*.mp4")))
            self.videos[camera].streams.video[0].codec_context.thread_count = 1
        container, found = self.videos[camera], {}
        stream = container.streams.video[0]
        container.seek(round(int(rows[0]) / FPS / stream.time_base), stream=stream)
        for frame in container.decode(stream):
            if (row := round(frame.time * FPS)) in rows:
                found[row] = frame.to_ndarray(format="rgb24")
            if row >= rows[-1]:
                break
        return np.stack([found[row] for row in rows])


def _loaders(dataset):
    import torch

    def batches(workers):
        order = torch.utils.data.RandomSampler(dataset, num_samples=10**9)
        yield from torch.utils.data.DataLoader(
            dataset, BATCH_SIZE, sampler=order, num_workers=workers, multiprocessing_context="fork"
        )

    cores = len(os.sched_getaffinity(0))
    for workers in (cores, 2 * cores):
        yield f"{workers} workers", functools.partial(batches, workers)


def checked_mean(batch):
    """Checks the sizes of a batch, whose channels may come first or last, and averages pixels."""
    arrays = {k: np.asarray(x.values if hasattr(x, "sizes") else x) for k, x in batch.items()}
    for key, offsets in OFFSETS.items():
        element = (HEIGHT * WIDTH * 3, np.uint8) if key in CAMERAS else (JOINTS, np.float32)
        array = arrays[key]
        found = (*array.shape[:2], array[0, 0].size, array.dtype)
        if found != (BATCH_SIZE, len(offsets), *element):
            raise AssertionError(f"{key} is {array.dtype} {array.shape}.")
    return np.mean([arrays[camera].mean() for camera in CAMERAS])


def main(side, folder, seconds):
    rates, means = {}, []
    sides = {"ours": ours, "lerobot": lerobot, "seeking": seeking}
    for way, start in sides[side](pathlib.Path(folder)):
        batches = start()
        for batch in itertools.islice(batches, BATCHES_TO_CHECK):
            means.append(checked_mean({key: batch[key] for key in OFFSETS}))
        # Checking was slow, so workers are ahead. Each has up to two batches ready.
        timing.drain(itertools.islice(batches, 4 * len(os.sched_getaffinity(0))))
        rates[way] = timing.rate(batches, float(seconds), lambda _: BATCH_SIZE)
        batches.close()
    print(json.dumps({"rates": rates, "mean": np.mean(means)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
