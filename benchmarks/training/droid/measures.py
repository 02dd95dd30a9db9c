"""What robot data is measured by: its shuffle, its recipes' rates, bytes read, and growth."""

import contextlib
import statistics

import numpy as np

from benchmarks import timing
from benchmarks.results import Row
from benchmarks.training import catalog
from benchmarks.training.droid.job import CAMERAS, EPISODE_LENGTH
from benchmarks.training.process import SideProcess

SHUFFLED_BATCH, SHUFFLED_BATCHES = 256, 12
FRAMES_IN_A_SAMPLE = {
    f"{reader} {name}": frames
    for reader in ("numpy", "to_torch")
    for name, frames in [("openvla", 1), ("openpi", 2)]
}
SAMPLES = 2000


def only_droid(measure):
    """Has a measure give no rows for other jobs, nor for the small one that `growth` uses."""

    def rows(job, *arguments):
        if job.name == "droid":
            yield from measure(job, *arguments)

    return rows


def uniform_episodes(episodes):
    """Returns the mean number of distinct episodes in a batch of a uniform shuffle."""
    rng = np.random.default_rng(0)
    samples = episodes * EPISODE_LENGTH
    draws = (rng.choice(samples, SHUFFLED_BATCH, replace=False) for _ in range(500))
    return statistics.fmean(len(set(steps // EPISODE_LENGTH)) for steps in draws)


@only_droid
def shuffle(job):
    """Gives the distinct episodes in the first batches, and the peak memory until then."""
    uniform = uniform_episodes(job.episodes)
    for key in ("numpy filtered", "numpy relabelled", "tf unchanged", "tf filtered"):
        label = job.sides()[key].label
        with SideProcess(job, key) as side:
            side.call("start", batch_size=SHUFFLED_BATCH)
            found = side.call(
                "distinct", path="episode_metadata/episode_id", count=SHUFFLED_BATCHES
            )
            peak = side.call("peak_memory", samples=0)
        yield Row("episodes", job.name, label, [found], "a uniform shuffle", [uniform])
        yield Row("memory", job.name, f"{label}, batches of {SHUFFLED_BATCH}", [peak / 1e6])


@only_droid
def recipes(job, given):
    """Times OpenVLA's and openpi's pipelines in turn with the `policy` job, in frames a second."""
    policy, seconds = catalog.prepare("policy", given.keep, given.data), given.seconds
    with contextlib.ExitStack() as stack:
        sides = {key: stack.enter_context(SideProcess(job, key)) for key in FRAMES_IN_A_SAMPLE}
        sides["policy"] = stack.enter_context(SideProcess(policy, "numpy"))
        for side in sides.values():
            side.call("start")
        frames = {**FRAMES_IN_A_SAMPLE, "policy": policy.frames_per_sample}
        rates = timing.interleave(
            sides, given.rounds, lambda key: sides[key].call("rate", seconds=seconds) * frames[key]
        )
    for key in FRAMES_IN_A_SAMPLE:
        label = job.sides()[key].label
        yield Row("robot_recipes", job.name, label, rates[key], "the policy job", rates["policy"])


@only_droid
def bytes_read(job):
    """Gives the bytes that `load_numpy` reads, and those of the frames that reach a batch."""
    step = sum(map(job.frame_bytes, CAMERAS))
    needed = {
        "one_camera": step / len(CAMERAS),
        "tenth_of_episodes": step,
        "tenth_of_samples": step,
    }
    for name, used in needed.items():
        key = f"numpy {name}"
        with SideProcess(job, key) as side:
            side.call("start")
            side.call("bytes_read", samples=SAMPLES // 4)  # Reading ahead has settled by then.
            read = side.call("bytes_read", samples=SAMPLES)
        label = job.sides()[key].label
        yield Row("bytes_read", job.name, label, [read / 1e3], "the frames used", [used / 1e3])


@only_droid
def growth(job, given):
    """Gives the time to the first batch with an empty cache, and the peak memory, at two sizes."""
    small = catalog.prepare("droid_24", given.keep, given.data)
    for key in ("numpy openvla", "numpy openpi", "tf filtered"):
        seconds, peaks = [], []
        for each in (job, small):
            with SideProcess(each, key) as side:
                seconds.append([side.call("start")])
                peaks.append([side.call("peak_memory", samples=SAMPLES) / 1e6])
        label = f"{job.sides()[key].label}, {job.episodes} episodes"
        peer = f"{small.episodes} episodes"
        yield Row("start_growth", job.name, label, seconds[0], peer, seconds[1])
        yield Row("memory", job.name, label, peaks[0], peer, peaks[1])
