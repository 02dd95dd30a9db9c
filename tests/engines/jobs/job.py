"""What the training jobs of test_jobs.py share: their arguments, their data and their log."""

import argparse
import json
import os
import pathlib
import signal
import zlib

import numpy as np

import tfds_seqfeat as sf

RANKS, EPOCHS = 2, 2
# In its first run, a job saves at this step of its second epoch, and is killed two steps later.
SAVED_AT = 3


class Job:
    """One process of a job."""

    def __init__(self):
        parser = argparse.ArgumentParser()
        parser.add_argument("--data")
        parser.add_argument("--folder", type=pathlib.Path)
        parser.add_argument("--rank", type=int)
        parser.add_argument("--run", choices=["first", "resumed"])
        parser.add_argument("--addresses", nargs=RANKS)
        parser.add_argument("--sharding", choices=["given", "automatic"])
        vars(self).update(vars(parser.parse_args()))
        self.checkpoint = self.folder / f"checkpoint{self.rank}"

    def reading(self, **batching):
        """Gives the arguments of a reader with length buckets and augmentation to a fixed size."""
        return {
            "source": self.data,
            "split": "train",
            "batch_size": 4,
            "batching": sf.Batching(bucket_width=3, **batching),
            "transform": [sf.RandomResizedCrop((8, 8)), sf.RandomFlip()],
            "shuffle": True,
        }

    def log(self, epoch, step, ids, pixels, weights):
        """Notes a finished step. In the first run, the last rank then dies at its set step."""
        entry = {
            "epoch": epoch,
            "step": step,
            "ids": np.asarray(ids).tolist(),
            "pixels": zlib.crc32(np.asarray(pixels).tobytes()),
            "weights": np.asarray(weights).ravel().tolist(),
        }
        with open(self.folder / f"{self.run}{self.rank}.jsonl", "a") as file:
            print(json.dumps(entry), file=file)
        if (self.run, self.rank, epoch, step) == ("first", RANKS - 1, 1, SAVED_AT + 2):
            os.kill(os.getpid(), signal.SIGKILL)
