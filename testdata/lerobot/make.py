"""Records a tiny dataset with the installed `lerobot`, and saves what it reads back from it.

    HF_HUB_OFFLINE=1 python testdata/lerobot/make.py

The folder is named after the version of the format: lerobot 0.7.1 wrote `v3.0`, and 0.3.3 `v2.1`.
Beside it, an `.npz` file has every sample of `LeRobotDataset` with the windows of `OFFSETS`.
"""

import pathlib
import shutil

import numpy as np
from lerobot.datasets import lerobot_dataset

FPS = 30
HEIGHT, WIDTH = 32, 48
LENGTHS = [6, 4, 5]
OFFSETS = {"observation.images.front": [-2, 0], "observation.state": [-1, 0], "action": [0, 1, 3]}


def camera(dtype, channels=3, **others):
    names = ["height", "width", "channels"]
    return {"dtype": dtype, "shape": (HEIGHT, WIDTH, channels), "names": names, **others}


def numbers(dtype, *shape):
    return {"dtype": dtype, "shape": shape, "names": None}


FEATURES = {
    "observation.images.front": camera("video"),
    "observation.images.wrist": camera("image"),
    "observation.state": numbers("float32", 3),
    "action": numbers("float32", 2),
    "action.gripper": numbers("float64", 1),
    "next.done": numbers("bool", 1),
}
ONLY_IN_3 = {
    "observation.depth.front": camera("video", 1, info={"is_depth_map": True}),
    "observation.depth.wrist": camera("image", 1, info={"is_depth_map": True}),
    "observation.touch": numbers("int32", 2, 2),
    "remark": numbers("string", 1),
}


def step_values(episode, step, index):
    """`index` counts the steps of all episodes. A bar's position shows it in each picture."""
    picture = np.full((HEIGHT, WIDTH, 3), (60, 90 + 30 * episode, 120), np.uint8)
    picture[:, 3 * index : 3 * index + 6] = (200, 190, 170)
    millimetres = np.tile(np.arange(WIDTH, dtype=np.uint16) * 190 + 37 * index, (HEIGHT, 1))
    return {
        "observation.images.front": picture,
        "observation.images.wrist": picture[:, ::-1].copy(),
        "observation.state": np.float32([episode, step, index / 7]),
        "action": np.float32([index / 3, -step]),
        "action.gripper": np.float64([index / 11]),
        "next.done": np.array([step == LENGTHS[episode] - 1]),
        "observation.depth.front": millimetres[..., None],
        "observation.depth.wrist": np.float32(millimetres[..., None] / 999),
        "observation.touch": np.int32([[index, 1], [2, step]]),
        "remark": f"00{step}",
    }


def record(root, is_3):
    features = FEATURES | (ONLY_IN_3 if is_3 else {})
    dataset = lerobot_dataset.LeRobotDataset.create("local/tiny", FPS, features, root=root)
    if is_3:  # So small that one camera starts a second file, and the other does not.
        dataset.meta.update_chunk_settings(video_files_size_in_mb=0.006)
    for episode, length in enumerate(LENGTHS):
        for step in range(length):
            values = step_values(episode, step, sum(LENGTHS[:episode]) + step)
            frame = {key: values[key] for key in features}
            task = "Öffne die Tür" if episode == 1 or step > 3 else "Pick up the cube"
            if is_3:
                dataset.add_frame({**frame, "task": task})
            else:
                dataset.add_frame(frame, task)
        dataset.save_episode()
    if is_3:
        dataset.finalize()
    shutil.rmtree(root / "images", ignore_errors=True)


def save_samples(root):
    seconds = {key: [offset / FPS for offset in each] for key, each in OFFSETS.items()}
    dataset = lerobot_dataset.LeRobotDataset("local/tiny", root=root, delta_timestamps=seconds)
    samples = [dataset[index] for index in range(len(dataset))]
    columns = {key: np.stack([np.asarray(each[key]) for each in samples]) for key in samples[0]}
    for key in dataset.meta.camera_keys:
        pixels = np.moveaxis(columns[key], -3, -1)
        columns[key] = pixels if "depth" in key else np.rint(pixels * 255).astype(np.uint8)
    np.savez_compressed(root.with_name(f"{root.name}.npz"), **columns)


if __name__ == "__main__":
    version = lerobot_dataset.CODEBASE_VERSION
    folder = pathlib.Path(__file__).parent / version
    record(folder, is_3=version == "v3.0")
    save_samples(folder)
