"""How well worker processes shuffle a store that is far larger than the pool.

So many episodes of DROID's size would take 80 GB. These have its length and no images, and the
pool's limit is lowered in proportion, so that it holds as many of them.
"""

import itertools
import multiprocessing
import os
import pathlib
import tempfile
from unittest import mock

import fsspec
import numpy as np

from benchmarks import writing
from benchmarks.results import Row
from benchmarks.training.droid.job import ACTION_SIZE, EPISODE_LENGTH
from benchmarks.training.droid.measures import (
    SHUFFLED_BATCH,
    SHUFFLED_BATCHES,
    only_droid,
    uniform_episodes,
)
from benchmarks.training.droid.store import SCHEME, CountedFiles

EPISODES = 8000
# The number of workers, and the limit in GiB that the lowered one stands for.
CASES = [(0, 32), (2, 32), (4, 32), (4, 128)]
# Within an epoch, every pool has grown to its full size.
BATCHES_TO_FILL = EPISODES * EPISODE_LENGTH // SHUFFLED_BATCH + 100


@only_droid
def rows(job):
    """Gives the distinct episodes in a batch of `to_torch`, with `epochs=None`."""
    CountedFiles.sent = multiprocessing.get_context("fork").Value("q")
    fsspec.register_implementation(SCHEME, CountedFiles)
    uniform = [uniform_episodes(EPISODES)]
    with tempfile.TemporaryDirectory() as folder:
        source = _write(pathlib.Path(folder, "data"))
        scale = _episode_bytes(source, EPISODES) / _episode_bytes(job.source(), job.episodes)
        for workers, limit in CASES:
            settings = {
                "TFDS_SEQFEAT_CACHE": folder,
                "TFDS_SEQFEAT_POOL_BYTES": str(int(limit * 2**30 * scale)),
            }
            with mock.patch.dict(os.environ, settings):
                distinct = _distinct_episodes(source, workers)
            label = f"`to_torch({workers})` on a store, {EPISODES:,} episodes, as in {limit} GiB"
            yield Row("episodes", job.name, label, [distinct], "a uniform shuffle", uniform)


def _write(folder):
    import tensorflow_datasets as tfds

    import tfds_seqfeat as sf

    actions = np.zeros((EPISODE_LENGTH, ACTION_SIZE), np.float32)
    action = tfds.features.Tensor(shape=(ACTION_SIZE,), dtype=np.float32)
    features = {"id": np.int32, "steps": sf.Sequence(action)}
    writing.write_dataset(folder, features, ({"id": n, "steps": actions} for n in range(EPISODES)))
    return writing.dataset_directory(folder)


def _episode_bytes(source, episodes):
    return sum(path.stat().st_size for path in source.glob("*.tfrecord-*")) / episodes


def _distinct_episodes(source, workers):
    import tfds_seqfeat as sf

    dataset = sf.load_numpy(
        f"{SCHEME}://{source}",
        split="train",
        transform=[sf.Windows("steps")],
        batch_size=SHUFFLED_BATCH,
        shuffle=True,
        seed=0,
        epochs=None,
    )
    loader = dataset.to_torch(workers, multiprocessing_context="fork" if workers else None)
    batches = itertools.islice(loader, BATCHES_TO_FILL, BATCHES_TO_FILL + SHUFFLED_BATCHES)
    return float(np.mean([len(np.unique(batch["id"])) for batch in batches]))
