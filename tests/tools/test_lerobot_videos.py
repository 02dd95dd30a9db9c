"""How the LeRobot importer goes through videos that many episodes share."""

import json
import re

import helpers
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfds_seqfeat as sf
from tfds_seqfeat.codecs import video
from tfds_seqfeat.codecs.encode import Storing
from tfds_seqfeat.tools.importers.imported import Request
from tfds_seqfeat.tools.importers.lerobot import importer as lerobot

pytest.importorskip("av")

FPS = 10


def write_dataset(root, video_file, starts, timestamps):
    """An episode for each start, all with the same timestamps, and one camera."""
    first = {f"{x}/{y}_index": 0 for x in ("data", "videos/camera") for y in ("chunk", "file")}
    episodes = [
        {"episode_index": n, "length": len(timestamps), "videos/camera/from_timestamp": start}
        | first
        for n, start in enumerate(starts)
    ]
    episode_index = np.repeat(range(len(starts)), len(timestamps))
    rows = {
        "episode_index": episode_index,
        "timestamp": np.tile(np.float32(timestamps), len(starts)),
        "task_index": episode_index * 0,
    }
    info = {
        "codebase_version": "v3.0",
        "fps": FPS,
        "features": {"camera": {"dtype": "video"}},
        "data_path": "data/0/0.parquet",
        "video_path": "videos/0.mp4",
    }
    helpers.write_tree(
        root, {"meta/info.json": json.dumps(info).encode(), "videos/0.mp4": video_file}
    )
    for path, table in {
        "data/0/0.parquet": pa.table(rows),
        "meta/episodes/0/0.parquet": pa.Table.from_pylist(episodes),
        "meta/tasks.parquet": pa.table({"task_index": [0], "task": ["Wait"]}),
    }.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(table, root / path)
    return root


def imported(root, **options):
    builder = sf.SequenceFolder(
        root, data_dir=root.parent / "data", progress=False, file_format="array_record", **options
    )
    builder.download_and_prepare()
    return builder


def frame_numbers(builder):
    episodes = builder.as_data_source("train")
    return [helpers.frame_numbers(episode["steps"]["camera"]) for episode in episodes]


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """20 episodes of 5 frames. Frames lean on the key frame after them, as in LeRobot's depth."""

    def open_groups(stream):
        stream.codec_context.options = {"x265-params": "keyint=2:qp=4:log-level=none"}

    frames = (helpers.grey_frames(11, 32, 32) * 10)[:100]
    file = helpers.video_bytes(frames, codec="libx265", rate=FPS, setup=open_groups)
    root = tmp_path_factory.mktemp("shared") / "robot"
    return write_dataset(root, file, np.arange(20) / 2, np.arange(5) / FPS)


def expected_numbers(episode):
    return [n % 11 for n in range(5 * episode, 5 * episode + 5)]


def test_a_file_is_decoded_once(shared, monkeypatch):
    passes, decoded = [], video.decoded
    monkeypatch.setattr(video, "decoded", lambda *given: passes.append(1) or decoded(*given))
    builder = imported(shared, encoding="png")
    assert frame_numbers(builder) == list(map(expected_numbers, range(20)))
    assert len(passes) == 1


def test_episodes_may_be_made_in_any_order_at_once_and_in_part(shared):
    entries = lerobot.read(Request(shared, Storing())).splits["train"]

    def frames(episode):
        return (later.make() for later in entries[episode].make()["steps"]["camera"])

    for episode in [*range(19, -1, -1), 3, 3, 17]:
        next(frames(episode))
        assert helpers.frame_numbers(frames(episode)) == expected_numbers(episode)
    pairs = list(zip(frames(8), frames(9), strict=True))
    found = [helpers.frame_numbers(column) for column in zip(*pairs, strict=True)]
    assert found == [expected_numbers(8), expected_numbers(9)]


def test_frames_are_found_by_time_and_not_by_count(tmp_path):
    file = helpers.video_bytes(helpers.grey_frames(12), rate=FPS)
    root = write_dataset(tmp_path / "robot", file, [0.6, 0.1], [0, 0.20009, 0.2, 0.4, 0.3])
    assert frame_numbers(imported(root)) == [[6, 8, 8, 10, 9], [1, 3, 3, 5, 4]]


def test_a_time_between_frames_is_refused(tmp_path):
    file = helpers.video_bytes(helpers.grey_frames(3), rate=FPS)
    root = write_dataset(tmp_path / "robot", file, [0.0], [0, 0.1002])
    with pytest.raises(ValueError, match=r"0\.mp4 has no frame within 0\.0001 s of 0\.1002 s"):
        imported(root)


@pytest.mark.parametrize(("start", "first"), [(9000.1, 0), (0.0, 9000.1)])
def test_times_hours_into_a_file(tmp_path, start, first):
    times = [0, 9_000_000, 9_000_100, 9_000_200, 9_000_300, 9_000_400]
    file = helpers.video_bytes(helpers.grey_frames(6), times=times)
    root = write_dataset(tmp_path / "robot", file, [start], first + np.arange(3) / FPS)
    assert frame_numbers(imported(root)) == [[2, 3, 4]]


def test_a_note_says_what_jpeg_would_save(tmp_path):
    file = helpers.video_bytes([helpers.photo(96, 128)] * 12, rate=FPS)
    root = write_dataset(tmp_path / "robot", file, [0.0, 0.6], np.arange(6) / FPS)
    lossless, jpeg = imported(root), imported(root, encoding="jpeg")
    (note,) = [note for note in lossless.notes if "--encoding jpeg" in note]
    estimates = [1000 * float(size) for size in re.findall(r"([\d.]+)kB", note)]
    sizes = [int(builder.info.splits["train"].num_bytes) for builder in (lossless, jpeg)]
    assert estimates == pytest.approx(sizes, rel=0.15)
    assert not any("--encoding jpeg" in note for note in jpeg.notes)
