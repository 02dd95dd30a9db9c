"""Runs each recipe of docs/importing/other.md, as it is written, on a small input."""

import io
import pathlib
import re
import tarfile

import cv2
import numpy as np
import PIL.Image
import pytest
import tensorflow_datasets as tfds
from helpers import file_bytes, image

import tfds_seqfeat as sf
from tfds_seqfeat.data import paths

PAGE = pathlib.Path(__file__).parents[2] / "docs/importing/other.md"
IMPORTS, *RECIPES = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(library, name):
    """Runs the recipe that imports a library, and gives the builder of the dataset it names."""
    (recipe,) = [recipe for recipe in RECIPES if f"import {library}\n" in recipe]
    exec(IMPORTS + recipe, {})
    return tfds.builder(name, data_dir="data")


def read(builder, split="train"):
    """One example alone has no padding."""
    examples = sf.load_numpy(builder, split=split)
    return [paths.map_leaves(lambda _, x: getattr(x, "values", x), example) for example in examples]


def jpeg_and_pixels(seed):
    jpeg = file_bytes(image(16, 8 + seed, seed=seed), "JPEG")
    return jpeg, np.asarray(PIL.Image.open(io.BytesIO(jpeg)))


def test_mobile_aloha_keeps_its_colours():
    h5py = pytest.importorskip("h5py")
    colours = {"cam_high": (200, 90, 10), "cam_left_wrist": (20, 50, 180)}
    colours["cam_right_wrist"] = (120, 220, 30)
    joints = [np.random.default_rng(n).random((n, 14), np.float32) for n in (3, 2)]

    def frames(camera, count):
        return np.uint8([np.full((16, 24, 3), colours[camera]) + 10 * n for n in range(count)])

    pathlib.Path("aloha").mkdir()
    for number, qpos in enumerate(joints):
        with h5py.File(f"aloha/episode_{number}.hdf5", "w") as file:
            file["observations/qpos"], file["action"] = qpos, -qpos
            for camera in colours:
                jpegs = [cv2.imencode(".jpg", rgb)[1] for rgb in frames(camera, len(qpos))]
                padded = [np.pad(jpeg, (0, 2000 - len(jpeg))) for jpeg in jpegs]
                file[f"observations/images/{camera}"] = padded
    for episode, qpos in zip(read(run("h5py", "aloha")), joints, strict=True):
        np.testing.assert_array_equal(episode["steps"]["qpos"], qpos)
        np.testing.assert_array_equal(episode["steps"]["action"], -qpos)
        for camera in colours:
            stored = np.array(episode["steps"][camera], int)
            np.testing.assert_allclose(stored, frames(camera, len(qpos)), atol=4)


def test_push_t_is_cut_into_episodes():
    zarr = pytest.importorskip("zarr")
    frames = np.stack([image(6, 6, seed=n) for n in range(7)])
    actions = np.random.default_rng(0).random((7, 2), np.float32)
    store = zarr.open_group("pusht.zarr", mode="w", zarr_format=2)
    store["data/img"], store["data/action"] = frames.astype(np.float32), actions
    store["meta/episode_ends"] = np.array([2, 3, 7])
    episodes = read(run("zarr", "pusht"))
    for episode, steps in zip(episodes, np.split(np.arange(7), [2, 3]), strict=True):
        np.testing.assert_array_equal(episode["steps"]["image"], frames[steps], strict=True)
        np.testing.assert_array_equal(episode["steps"]["action"], actions[steps])


def test_webdataset_shards():
    pytest.importorskip("webdataset")
    pathlib.Path("shards").mkdir()
    for n in range(4):
        with tarfile.open(f"shards/train-{n // 2:03}.tar", "a") as shard:
            for suffix, content in {"jpg": jpeg_and_pixels(n)[0], "cls": b"%d" % (9 - n)}.items():
                member = tarfile.TarInfo(f"{n:03}.{suffix}")
                member.size = len(content)
                shard.addfile(member, io.BytesIO(content))
    examples = read(run("webdataset", "from_shards"))
    assert [(x["name"], x["label"]) for x in examples] == [(b"00%d" % n, 9 - n) for n in range(4)]
    for n, example in enumerate(examples):
        np.testing.assert_array_equal(example["image"], jpeg_and_pixels(n)[1])


def test_hugging_face_splits():
    datasets = pytest.importorskip("datasets")
    label = datasets.ClassLabel(names=["rust", "healthy"])
    features = datasets.Features(image=datasets.Image(), label=label)
    seeds = {"train": [0, 1, 2], "validation": [3]}
    splits = {
        split: datasets.Dataset.from_list(
            [{"image": jpeg_and_pixels(n)[0], "label": n % 2} for n in own], features
        )
        for split, own in seeds.items()
    }
    datasets.DatasetDict(splits).save_to_disk("leaves")
    builder = run("datasets", "leaves")
    assert builder.info.features["label"].names == ["rust", "healthy"]
    for split, own in seeds.items():
        for example, n in zip(read(builder, split), own, strict=True):
            assert example["label"] == n % 2
            np.testing.assert_array_equal(example["image"], jpeg_and_pixels(n)[1])
