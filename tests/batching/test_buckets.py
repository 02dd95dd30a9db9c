"""Bucket arithmetic against literal tables, and the statistics that it needs."""

import shutil

import numpy as np
import pytest
from helpers import Reader, build, ids

import tfds_seqfeat as sf
from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.batching import buckets
from tfds_seqfeat.pipeline import surveys

FEATURES = {"id": np.int64, "x": sf.Sequence(np.int32)}
STATIC = {"batch_size": 2, "batching": sf.Batching(static_shapes=True, buckets=2)}


def of_lengths(lengths):
    return [{"id": n, "x": [1] * length} for n, length in enumerate(lengths)]


def test_length_buckets():
    assert buckets.length_bucket(numpy_ops, np.array([0, 1, 8, 9, 16, 17]), 8).tolist() == [
        0,
        0,
        0,
        1,
        1,
        2,
    ]


@pytest.mark.parametrize(
    ("cap", "multiple", "windows", "rows"),
    [
        (None, 1, [1, 1, 7, 40], [1, 1, 7, 40]),
        (10, 1, [1, 1, 7, 10], [1, 1, 7, 10]),
        (10, 4, [1, 1, 4, 8], [4, 4, 4, 8]),
    ],
)
def test_rows_within_a_budget(cap, multiple, windows, rows):
    found = buckets.rows_within(np.array([0, 1, 7, 40.0]), cap, multiple)
    assert [table.tolist() for table in found] == [windows, rows]


@pytest.mark.parametrize(
    ("count", "boxes"),
    [
        (1, [[9, 9]]),
        (2, [[1, 9], [9, 3]]),
        (3, [[2, 2], [1, 9], [9, 3]]),
        (9, [[2, 2], [1, 9], [9, 3]]),
    ],
)
def test_boxes_follow_all_axes_together(count, boxes):
    extents = np.array([[2, 2]] * 2 + [[1, 9]] * 3 + [[9, 3]] * 3)
    assert buckets.choose_ceilings(extents, count, lambda x: x.prod(1)).tolist() == boxes


def test_a_second_load_reads_nothing_and_writes_nothing_beside_the_data(
    tmp_path, reader, monkeypatch
):
    builder = build(tmp_path, FEATURES, of_lengths([1, 5, 2, 6]))
    before = sorted(tmp_path.rglob("*"))
    first = reader(builder, **STATIC)
    monkeypatch.setattr(surveys, "BlockReader", None)
    assert ids(reader(builder.data_dir, **STATIC)) == ids(first) == [0, 2, 1, 3]
    assert sorted(tmp_path.rglob("*")) == before


def test_statistics_never_go_stale(tmp_path, reader):
    for lengths, widths in [([1, 5, 1, 5], {1, 5}), ([2, 4, 2, 4], {2, 4})]:
        shutil.rmtree(tmp_path / "sample", ignore_errors=True)
        builder = build(tmp_path, FEATURES, of_lengths(lengths))
        assert {batch["x"].values.shape[1] for batch in reader(builder, **STATIC)} == widths


def test_unwritable_or_damaged_cache(tmp_path, monkeypatch):
    builder = build(tmp_path / "data", FEATURES, of_lengths([1, 5, 2, 6]))
    monkeypatch.setenv("TFDS_SEQFEAT_CACHE", str(tmp_path / "cache"))
    expected = ids(Reader("numpy")(builder, **STATIC))
    (kept,) = (tmp_path / "cache").glob("*.npz")
    kept.write_bytes(kept.read_bytes()[:-20])
    assert ids(Reader("numpy")(builder, **STATIC)) == expected
    monkeypatch.setenv("TFDS_SEQFEAT_CACHE", str(kept / "below a file"))
    assert ids(Reader("numpy")(builder, **STATIC)) == expected


def test_more_examples_than_the_sample(tmp_path, reader, monkeypatch):
    monkeypatch.setattr(surveys, "_SAMPLE_EXAMPLES", 20)
    monkeypatch.setenv("TFDS_SEQFEAT_CACHE", str(tmp_path / "cache"))
    builder = build(
        tmp_path,
        FEATURES,
        of_lengths([1 + n % 3 + n % 150 // 10 * 4 for n in range(300)]),
        shards=2,
    )
    budgeted = reader(builder, batching=sf.Batching(max_tokens=200))
    assert sorted(ids(budgeted)) == list(range(300))
    assert max(batch["x"].values.size for batch in budgeted) <= 200
    options = sf.Batching(buckets=3, static_shapes=True, batch_count_multiple=1)
    shards = [reader(builder, batch_size=8, batching=options, shard=(i, 3)) for i in range(3)]
    assert len(set(map(len, shards))) == 1
    assert sorted(n for shard in shards for n in ids(shard)) == list(range(300))
    assert len({batch["x"].values.shape for shard in shards for batch in shard}) == 3
    assert sum(path.stat().st_size for path in (tmp_path / "cache").iterdir()) < 2000
