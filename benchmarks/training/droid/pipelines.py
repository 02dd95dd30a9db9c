"""The pipelines that the job's measures run, as the arguments of a reader."""

import functools
import re

from benchmarks.machine import REPOSITORY

VOCAB_SIZE, EOS = 32_000, 2


@functools.cache
def manual():
    """Returns what the manual's section on OpenVLA and openpi defines, which is what we time."""
    page = (REPOSITORY / "docs/robots.md").read_text()
    section = page.partition("\n## OpenVLA and openpi\n")[2].partition("\n## ")[0]
    names = {}
    for code in re.findall(r"```python\n(.*?)```", section, re.DOTALL):
        exec(code, names)
    return names


def encode(text):
    """Stands for a tokeniser, and takes next to no time. A token is a word's length."""
    return [len(word) for word in text.split()]


def openvla(dataset):
    return manual()["openvla"](dataset, encode, VOCAB_SIZE, EOS)


def openpi(dataset):
    return manual()["openpi"](dataset, encode)


def _windows(dataset, before=(), after=()):
    import tfds_seqfeat as sf

    return {**dataset, "transform": [*before, sf.Windows("steps"), *after]}


def _numbers(example):
    return example["episode_metadata"]["episode_id"]


def unchanged(dataset):
    return _windows(dataset)


def filtered(dataset):
    import tfds_seqfeat as sf

    return _windows(dataset, [sf.Filter(lambda episode: _numbers(episode) >= 0)])


def relabelled(dataset):
    import tfds_seqfeat as sf

    def relabel(episode):
        steps = episode["steps"]
        return {**episode, "steps": {**steps, "action": steps["action"].values * 2}}

    return _windows(dataset, [sf.Map(relabel, decode=False)])


def one_camera(dataset):
    import tfds_seqfeat as sf

    def pick(sample, rng):
        return {"image": sample["steps"]["observation"][f"image_{rng.integers(3)}"]}

    return _windows(dataset, after=[sf.Map(pick, decode=False, random=True)])


def tenth_of_episodes(dataset):
    import tfds_seqfeat as sf

    return _windows(dataset, [sf.Filter(lambda episode: _numbers(episode) % 10 == 0)])


def tenth_of_samples(dataset):
    import tfds_seqfeat as sf

    return _windows(dataset, after=[sf.Filter(lambda sample: sample["window_index"] % 10 == 0)])


# Each pipeline's name in the tables.
LABELS = {
    openvla: "OpenVLA's pipeline",
    openpi: "openpi's pipeline",
    unchanged: "no function",
    filtered: "after an episode's `Filter`",
    relabelled: "after an episode's `Map`",
    one_camera: "one camera of three",
    tenth_of_episodes: "a filter that keeps a tenth of the episodes",
    tenth_of_samples: "a filter that keeps a tenth of the samples",
}
