"""Writes a dataset in LeRobot's format 3.0, with the video settings that LeRobot defaults to."""

import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.importing.lerobot_sides import CAMERAS, FPS, HEIGHT, JOINTS, WIDTH
from benchmarks.workloads import cycled

EPISODES, STEPS = 8, 160
DATA_PATH = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
VIDEO_PATH = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
FIRST_FILE = {"chunk_index": 0, "file_index": 0}
AV1_OPTIONS = {"g": "2", "crf": "30", "preset": "12", "svtav1-params": "fast-decode=0"}
TASK = "Follow the rider"


def write(root, photos):
    """Each camera sees its own part of the photos, which run forth and back in every episode."""
    import pandas as pd

    there_and_back = cycled([*photos, *photos[::-1]], STEPS)
    for number, camera in enumerate(CAMERAS):
        left = number * (photos[0].width - WIDTH)
        frames = [photo.crop((left, 0, left + WIDTH, HEIGHT)) for photo in there_and_back]
        _write_video(_new(root / VIDEO_PATH.format(video_key=camera, **FIRST_FILE)), frames)
    rows = _rows()
    pq.write_table(pa.table(rows), _new(root / DATA_PATH.format(**FIRST_FILE)), STEPS)
    episodes = pa.Table.from_pylist([_episode(index) for index in range(EPISODES)])
    pq.write_table(episodes, _new(root / "meta/episodes/chunk-000/file-000.parquet"))
    pd.DataFrame({"task_index": [0]}, [TASK]).to_parquet(root / "meta/tasks.parquet")
    (root / "meta/info.json").write_text(json.dumps(_info(rows)))


def _new(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _write_video(path, frames):
    """Encodes one episode, and joins copies of it as LeRobot joins episodes."""
    import av

    episode = io.BytesIO()
    with av.open(episode, "w", "mp4") as container:
        stream = container.add_stream("libsvtav1", FPS, options=AV1_OPTIONS)
        stream.height, stream.width, stream.pix_fmt = HEIGHT, WIDTH, "yuv420p"
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_image(frame)))
        container.mux(stream.encode())
    with av.open(path, "w", options={"movflags": "faststart"}) as joined:
        for index in range(EPISODES):
            with av.open(io.BytesIO(episode.getvalue())) as part:
                source = part.streams.video[0]
                if not index:
                    target = joined.add_stream_from_template(source, opaque=True)
                shift = round(index * STEPS / FPS / source.time_base)
                for packet in part.demux(source):
                    if packet.size:
                        packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                        packet.stream = target
                        joined.mux(packet)


def _rows():
    index = np.arange(EPISODES * STEPS)
    state, action = np.random.default_rng(0).random((2, len(index) * JOINTS), np.float32)
    return {
        "observation.state": pa.FixedSizeListArray.from_arrays(state, JOINTS),
        "action": pa.FixedSizeListArray.from_arrays(action, JOINTS),
        "timestamp": np.float32(index % STEPS / FPS),
        "frame_index": index % STEPS,
        "episode_index": index // STEPS,
        "index": index,
        "task_index": index * 0,
    }


def _episode(index):
    row = {
        "episode_index": index,
        "tasks": [TASK],
        "length": STEPS,
        "dataset_from_index": index * STEPS,
        "dataset_to_index": (index + 1) * STEPS,
    }
    for prefix in ["data", "meta/episodes", *(f"videos/{camera}" for camera in CAMERAS)]:
        row |= {f"{prefix}/{name}": number for name, number in FIRST_FILE.items()}
    for camera in CAMERAS:
        row[f"videos/{camera}/from_timestamp"] = index * STEPS / FPS
        row[f"videos/{camera}/to_timestamp"] = (index + 1) * STEPS / FPS
    return row


def _info(rows):
    features = {
        key: {"dtype": str(column.dtype), "shape": [1], "names": None}
        if isinstance(column, np.ndarray)
        else {"dtype": "float32", "shape": [JOINTS], "names": None}
        for key, column in rows.items()
    }
    names = ["height", "width", "channels"]
    for camera in CAMERAS:
        features[camera] = {"dtype": "video", "shape": [HEIGHT, WIDTH, 3], "names": names}
    return {
        "codebase_version": "v3.0",
        "fps": FPS,
        "features": features,
        "total_episodes": EPISODES,
        "total_frames": EPISODES * STEPS,
        "total_tasks": 1,
        "splits": {"train": f"0:{EPISODES}"},
        "data_path": DATA_PATH,
        "video_path": VIDEO_PATH,
    }
