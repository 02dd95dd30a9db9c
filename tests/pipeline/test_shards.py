"""`shard="auto"` and the refusal of a missing shard, in the jobs that one process can feign.

tests/engines/test_trainers.py has jobs of real processes.
"""

import numpy as np
import pytest
import tensorflow_datasets as tfds
from helpers import Reader, ids, refusal, slow

import tfds_seqfeat as sf

EVERY = list(range(60))
NAMES_SHARD = r'2 processes.*shard="auto".*shard=\(0, 1\)'


def load(source, **arguments):
    return sf.load_numpy(source, split="train", batch_size=4, **arguments)


@pytest.fixture(params=["process group", "launcher"])
def be_rank(request, monkeypatch):
    """Gives what makes this process the last rank of a job of some size."""
    if request.param == "process group":
        join = request.getfixturevalue("join_group")
        return lambda size: join(size, size - 1)

    def launch(size):
        monkeypatch.setenv("WORLD_SIZE", str(size))
        monkeypatch.setenv("RANK", str(size - 1))

    return launch


def test_several_ranks_need_a_shard(clips, reader, be_rank):
    be_rank(2)
    with pytest.raises(ValueError, match=NAMES_SHARD):
        reader.load(clips, batch_size=4)
    assert ids(reader(clips, batch_size=4, shard="auto")) == EVERY[30:]
    assert ids(reader(clips, batch_size=4, shard=(0, 1))) == EVERY


@pytest.mark.parametrize("shard", [None, "auto"])
def test_one_rank_reads_everything(clips, be_rank, shard):
    be_rank(1)
    assert ids(load(clips, shard=shard)) == EVERY


def test_auto_is_everything_outside_a_job(clips, reader):
    assert ids(reader(clips, batch_size=4, shard="auto")) == EVERY


def test_auto_waits_for_the_first_len_or_iteration(clips, be_rank):
    early, late = load(clips, shard="auto"), load(clips, shard="auto")
    assert len(early) == 15
    be_rank(3)
    assert (len(late), ids(late)) == (5, EVERY[40:])
    with pytest.raises(ValueError, match=r"settled as \(0, 1\) before the job"):
        iter(early)


def test_a_launcher_that_has_not_told_the_rank_yet(clips, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    dataset = load(clips, shard="auto")
    with pytest.raises(ValueError, match="cannot tell this process's rank"):
        len(dataset)
    monkeypatch.setenv("RANK", "0")
    assert ids(dataset) == EVERY[:30]


@pytest.mark.parametrize("start", [None, "fork", slow("spawn")])
def test_a_group_that_is_made_after_the_dataset_is_noticed(clips, join_group, start):
    import torch

    options = {"num_workers": int(bool(start)), "multiprocessing_context": start}
    whole, own = (
        torch.utils.data.DataLoader(load(clips.data_dir, shard=shard), None, **options)
        for shard in (None, "auto")
    )
    join_group(2, 1)
    assert 'shard="auto"' in refusal(whole)
    assert ids(own) == EVERY[30:]


@pytest.mark.parametrize("shard", ["all", (2, 2), 1])
def test_a_bad_shard_is_refused(clips, shard):
    with pytest.raises(ValueError, match="shard must be 'auto', or"):
        load(clips, shard=shard)


@pytest.fixture(scope="module")
def ramps(build):
    """40 examples that count to 1,000, so that a clip's first value is its start."""
    written = [{"id": n, "time": range(1000)} for n in range(40)]
    return build({"id": np.int64, "time": sf.Sequence(np.int32)}, written, shards=3)


@pytest.mark.parametrize(
    "step",
    [sf.Clip(1, start="random"), sf.Windows("time", [0], limit=1)],
    ids=["clip", "windows"],
)
def test_draws_do_not_depend_on_the_slice(ramps, reader, step):
    def starts(reader, split):
        (batch,) = reader(ramps, split=split, batch_size=99, transform=step, seed=0)
        time = getattr(batch["time"], "values", batch["time"])
        return list(zip(batch["id"].tolist(), time[:, 0].tolist(), strict=True))

    whole = starts(Reader("numpy"), "train")
    first, second = (starts(reader, split) for split in tfds.even_splits("train", 2))
    assert first + second == whole
    assert sum(a == b for (_, a), (_, b) in zip(first, second, strict=True)) < 3
    repeated = starts(reader, "train[25:]+train[5:30]")
    assert repeated[:15] == whole[25:]
    assert [number for number, _ in repeated[15:]] == list(range(5, 30))
    assert repeated[-5:] != whole[25:30]
