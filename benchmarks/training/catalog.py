"""The jobs by name, and where their data is kept."""

import functools
import pathlib
import shutil

from benchmarks.training.clips import Clips
from benchmarks.training.droid.job import Droid
from benchmarks.training.functions import Functions
from benchmarks.training.instances.job import Instances
from benchmarks.training.recipes.multi_crop import MultiCrop
from benchmarks.training.recipes.policy import Policy
from benchmarks.training.recipes.pose import Pose
from benchmarks.training.recipes.rt_detr import RtDetr
from benchmarks.training.recipes.yolo import Yolo
from benchmarks.training.steps import Steps
from benchmarks.workloads import Workloads

JOBS = {
    "policy": functools.partial(Policy, episode_length=40),
    "rt_detr": RtDetr,
    "yolo": Yolo,
    "pose": Pose,
    "multi_crop": MultiCrop,
    "instances": Instances,
    "clips": Clips,
    "steps_40": functools.partial(Steps, episode_length=40),
    "steps_1000": functools.partial(Steps, episode_length=1000),
    "droid": functools.partial(Droid, episodes=240),
    "map_crops": functools.partial(Functions, workload="crops"),
    "map_frames": functools.partial(Functions, workload="frames"),
}


def prepare(name, keep, data=None):
    """Returns a job, after building its data under `keep` unless an earlier run did.

    Args:
        name: a key of `JOBS`.
        keep: the directory for built data.
        data: the folder of real data, or None for generated stand-ins.
    """
    folder = pathlib.Path(keep).resolve() / f"{name}-{'real' if data else 'generated'}"
    job = JOBS[name](name, folder)
    finished = folder / "finished"
    if not finished.exists():
        if folder.exists():
            shutil.rmtree(folder)  # An earlier build was interrupted.
        folder.mkdir(parents=True)
        job.build(Workloads(data))
        finished.touch()
    return job
