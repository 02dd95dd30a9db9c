"""Imports the datasets that `lerobot` itself recorded, as they are and with things changed."""

import json
import pathlib
import shutil

import helpers
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfds_seqfeat as sf

pytest.importorskip("av")

RECORDED = pathlib.Path(__file__).parents[2] / "testdata/lerobot"
OFFSETS = {"observation/images/front": [-2, 0], "observation/state": [-1, 0], "action": [0, 1, 3]}
DATA_3 = "data/chunk-000/file-000.parquet"
EPISODES_3 = "meta/episodes/chunk-000/file-000.parquet"
DATA_2 = "data/chunk-000/episode_000001.parquet"
VIDEO_2 = "videos/chunk-000/observation.images.front/episode_000001.mp4"
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1008\n"


def imported(root, data_dir, **options):
    builder = sf.SequenceFolder(
        root, data_dir=data_dir, progress=False, file_format="array_record", **options
    )
    builder.download_and_prepare()
    return builder


def episodes(builder, split="train"):
    return list(builder.as_data_source(split))


def indices(builder, split="train"):
    return [int(episode["episode_index"]) for episode in episodes(builder, split)]


def values(leaf):
    return leaf.values if isinstance(leaf, sf.Padded) else leaf


def by_key(tree, prefix=""):
    """Gives the leaves by LeRobot's keys."""
    found = {}
    for name, child in tree.items():
        is_group = isinstance(child, dict)
        found |= by_key(child, f"{prefix}{name}.") if is_group else {prefix + name: values(child)}
    return found


def edit_info(root, change):
    path = root / "meta/info.json"
    info = json.loads(path.read_text())
    change(info)
    path.write_text(json.dumps(info))


def edit_table(path, change):
    pq.write_table(change(pq.read_table(path)), path)


def with_column(table, name, column):
    return table.drop_columns([name] if name in table.column_names else []).append_column(
        name, pa.array(column)
    )


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    data_dir = tmp_path_factory.mktemp("data")
    return {name: imported(RECORDED / name, data_dir / name) for name in ("v2.1", "v3.0")}


@pytest.fixture
def v2(tmp_path):
    return shutil.copytree(RECORDED / "v2.1", tmp_path / "robot")


@pytest.fixture
def v3(tmp_path):
    return shutil.copytree(RECORDED / "v3.0", tmp_path / "robot")


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_windows_equal_those_of_delta_timestamps(built, version):
    expected = dict(np.load(RECORDED / f"{version}.npz"))
    windows = [sf.Windows("steps", OFFSETS)]
    (batch,) = sf.load_numpy(built[version], split="train", batch_size=15, transform=windows)
    found = by_key(batch["steps"]) | {"episode_index": batch["episode_index"]}
    for path, mask in by_key(batch["window_mask"]).items():
        found[f"{path.replace('/', '.')}_is_pad"] = ~mask
    assert found.keys() == expected.keys()
    # LeRobot converts colours in a quicker way, which differs most at the bar's edges.
    key = "observation.images.front"
    errors = abs(found.pop(key).astype(int) - expected[key])
    assert errors.max() < 30 and errors.mean() < 2
    for key, column in found.items():
        if column.dtype == object:
            assert [text.decode() for text in column] == expected[key].tolist()
        else:  # LeRobot gives every float as float32.
            np.testing.assert_array_equal(column.astype(expected[key].dtype), expected[key], key)


def test_dtypes_are_kept_and_a_field_shares_its_name_with_no_group(built):
    steps = episodes(built["v3.0"])[1]["steps"]
    helpers.assert_same(np.asarray(steps["action.gripper"]), np.arange(6, 10) / 11)
    assert np.shape(steps["action"]) == (4, 2)
    depths = steps["observation"]["depth"]
    assert (depths["front"][0].dtype, depths["wrist"][0].dtype) == (np.uint16, np.float32)


def test_jpeg_and_resizing_apply_and_depth_is_never_blended(built, tmp_path):
    builder = imported(RECORDED / "v3.0", tmp_path, encoding="jpeg", max_side=24)
    flip = [sf.Windows("steps"), sf.RandomFlip(p=1), sf.ColorJitter(0.2)]
    (batch,) = sf.load_numpy(builder, split="train", batch_size=15, transform=flip)
    small = by_key(batch["steps"])
    whole = by_key(episodes(built["v3.0"])[0]["steps"])
    assert small["observation.images.wrist"].shape == (15, 16, 24, 3)
    for key in ("observation.depth.front", "observation.depth.wrist"):
        assert np.isin(small[key][0], whole[key][0]).all()
        assert small[key][0, 0, 0] > small[key][0, 0, -1]
    helpers.assert_same(small["action"][:6], np.asarray(whole["action"]))


def test_a_quantisation_finer_than_millimetres_loses_no_code(built, v3, tmp_path):
    linear = {"video.depth_min": 0, "video.depth_max": 0.4095, "video.use_log": False}
    edit_info(v3, lambda info: info["features"]["observation.depth.front"]["info"].update(linear))
    found, as_recorded = (
        np.array(episodes(builder)[0]["steps"]["observation"]["depth"]["front"])
        for builder in (imported(v3, tmp_path / "data"), built["v3.0"])
    )
    codes = np.rint(4095 * np.log((as_recorded / 1000 + 3.5) / 3.51) / np.log(13.5 / 3.51))
    helpers.assert_same(found, np.float32(codes / 10))


def test_wrong_pointers_a_stale_split_and_an_unnamed_index_change_nothing(built, v3, tmp_path):
    table = pq.read_table(v3 / DATA_3)
    pq.write_table(table[:6], v3 / DATA_3)
    pq.write_table(table[6:], v3 / "data/chunk-000/file-001.parquet", row_group_size=3)
    edit_info(v3, lambda info: info.update(splits={"train": "0:1"}))
    renamed = {"task": "__index_level_0__"}
    edit_table(v3 / "meta/tasks.parquet", lambda tasks: tasks.rename_columns(renamed))
    helpers.assert_same(episodes(imported(v3, tmp_path / "data")), episodes(built["v3.0"]))


def test_version_2_0_as_windows_saves_it(built, v2, tmp_path):
    edit_info(v2, lambda info: info.update(codebase_version="v2.0"))
    for path in (v2 / "meta").iterdir():
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    (v2 / "data/chunk-000/._episode_000000.parquet").write_bytes(b"\0\5\x16\7")
    (v2 / "meta").rename(v2 / "Meta")
    helpers.assert_same(episodes(imported(v2, tmp_path / "data")), episodes(built["v2.1"]))


def test_several_splits_are_kept_and_must_cover_every_episode(v2, tmp_path):
    edit_info(v2, lambda info: info.update(splits={"train": "0:2", "test": "2:9"}))
    builder = imported(v2, tmp_path / "data")
    assert (indices(builder), indices(builder, "test")) == ([0, 1], [2])
    edit_info(v2, lambda info: info.update(splits={"train": "0:1", "test": "1:2"}))
    with pytest.raises(ValueError, match=r"episode 2: no split of .*info\.json"):
        imported(v2, tmp_path / "data")


def test_columns_of_records_become_json_and_notes_say_what_differs(v3, tmp_path):
    events = [[{"role": "user", "content": "Stop"}]] + [[]] * 14
    edit_table(v3 / DATA_3, lambda table: with_column(table, "language_events", events))
    edit_info(v3, lambda info: info["features"].update(sound={"dtype": "audio"}))
    edit_info(v3, lambda info: info.update(total_episodes=7))
    builder = imported(v3, tmp_path / "data")
    assert list(map(json.loads, episodes(builder)[0]["steps"]["language_events"])) == events[:6]
    notes = "\n".join(builder.notes)
    assert "Left out sound" in notes and "language_events as JSON" in notes
    assert "counts 7 episodes, but only 3" in notes


@pytest.mark.parametrize(
    ("file", "change", "cause"),
    [
        (VIDEO_2, None, "is missing"),
        (VIDEO_2, lambda data: data[:-40], "truncated"),
        (VIDEO_2, lambda data: b"", "is empty"),
        (VIDEO_2, lambda data: LFS_POINTER, "git lfs pull"),
        (VIDEO_2, lambda data: helpers.video_bytes(helpers.grey_frames(2), rate=30), "ends before"),
        (VIDEO_2, lambda data: helpers.video_bytes(helpers.grey_frames(9), rate=25), "no frame"),
        (DATA_2, None, "is missing"),
        (DATA_2, lambda data: data[:-40], "truncated"),
        (DATA_2, lambda data: LFS_POINTER, "git lfs pull"),
    ],
)
def test_a_bad_file_is_named(v2, tmp_path, file, change, cause):
    if change:
        (v2 / file).write_bytes(change((v2 / file).read_bytes()))
    else:
        (v2 / file).unlink()
    with pytest.raises(ValueError, match=f"{file}.*{cause}"):
        imported(v2, tmp_path / "data")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda table: table[:3], "has 3 rows of it, but the metadata gives it 4"),
        (lambda table: with_column(table, "task_index", [9] * 4), "task_index 9"),
        (lambda table: with_column(table, "action", [[1.0]] * 4), r"action .* shape \(2,\)"),
        (lambda table: with_column(table, "index", [1, None, 3, 4]), "index lacks a value"),
        (lambda table: table.drop_columns("action"), r"lacks \['action'\]"),
    ],
)
def test_bad_rows_are_named(v2, tmp_path, change, cause):
    edit_table(v2 / DATA_2, change)
    with pytest.raises(ValueError, match=f"{DATA_2}.*{cause}"):
        imported(v2, tmp_path / "data")


@pytest.mark.filterwarnings("ignore:Left out")
def test_skip_bad_keeps_the_other_episodes(v3, tmp_path):
    edit_table(v3 / EPISODES_3, lambda table: table[:2])
    (v3 / "videos/observation.depth.front/chunk-000/file-000.mp4").unlink()
    builder = imported(v3, tmp_path / "data", skip_bad=True)
    assert indices(builder) == [1]
    missing, unlisted = sorted(builder.bad_files)
    assert "episode 0" in missing and "episode 2" in unlisted and "not list it" in unlisted


@pytest.mark.parametrize(
    ("info", "options", "message"),
    [
        ({"codebase_version": "v4.0"}, {}, r"info\.json.*'v4\.0', but only 2\.0, 2\.1, 3\.0"),
        ({"storage_format": "lance"}, {}, "'lance'"),
        ({"splits": {"train": "0:2", "val": "rest"}}, {}, "'val' is 'rest'"),
        ({"video_path": "../{video_key}.mp4"}, {}, "lies outside"),
        ({"features": {"action": {}}}, {}, r"info\.json: 'dtype' is missing"),
        ({}, {"fps": 10}, "--fps .* cannot apply"),
    ],
)
def test_refusals(v3, tmp_path, info, options, message):
    edit_info(v3, lambda old: old.update(info))
    with pytest.raises(ValueError, match=message):
        imported(v3, tmp_path / "data", **options)


@pytest.mark.parametrize(("key", "value"), [("total_episodes", float("nan")), ("fps", "fast")])
def test_a_value_of_the_wrong_kind_is_named(v2, tmp_path, key, value):
    edit_info(v2, lambda old: old.update({key: value}))
    with pytest.raises(ValueError, match=rf"info\.json: '{key}' is of the wrong kind"):
        imported(v2, tmp_path / "data")


@pytest.mark.parametrize("key", ["length", "data/file_index"])
def test_an_empty_column_of_the_episodes_is_named(v3, tmp_path, key):
    edit_table(v3 / EPISODES_3, lambda table: with_column(table, key, [None] * len(table)))
    with pytest.raises(ValueError, match=rf"file-000\.parquet: '{key}' is of the wrong kind"):
        imported(v3, tmp_path / "data")


def test_a_bad_line_of_metadata_is_named(v2, tmp_path):
    (v2 / "meta/tasks.jsonl").write_text('{"task_index": 0, "task": "Wait"}\n{"task_index": 1,')
    with pytest.raises(ValueError, match=r"tasks\.jsonl, line 2: this is no JSON"):
        imported(v2, tmp_path / "data")


def test_version_1_is_refused(tmp_path):
    helpers.write_tree(tmp_path / "old", {"meta_data/info.json": b'{"codebase_version": "v1.6"}'})
    with pytest.raises(ValueError, match="version 1"):
        imported(tmp_path / "old", tmp_path / "data")
