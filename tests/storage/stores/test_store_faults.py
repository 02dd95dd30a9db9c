"""Stores that fail, and files that change in them."""

import pathlib
import shutil

import numpy as np
import pytest
from helpers import ids, slow
from remote_data import NUMPY, on, on_every_store, uploaded

import tfds_seqfeat as sf
from tfds_seqfeat.storage import splits
from tfds_seqfeat.storage.records import Records
from tfds_seqfeat.tools.cli.main import main


@pytest.fixture
def twins(server, build, tmp_path):
    """A dataset on the store, and a function that replaces its file by another of equal size."""
    first, second = (build({"id": np.int64}, [{"id": n}] * 3) for n in (1, 2))
    remote = uploaded(server, first, tmp_path.name)
    ((key, path),) = remote.files.items()
    other = pathlib.Path(second.data_dir, path.name).read_bytes()
    assert len(other) == remote.bytes
    return remote, lambda: server.put(key, other)


@on_every_store
def test_a_file_replaced_by_one_of_equal_size_renews_the_cache(twins):
    remote, replace = twins
    states = []
    for expected in (1, 2):
        assert sf.statistics(remote.url, split="train", fields="id")["id"]["mean"] == expected
        assert ids(NUMPY(remote.url, batch_size=3)) == [expected] * 3
        states.append(splits.open_split(remote.url, "train", None, None).fingerprint()[0])
        replace()
    assert states[0] != states[1]


@on_every_store
@pytest.mark.parametrize("listed_again", [False, True])
def test_a_file_replaced_while_it_is_read(twins, listed_again):
    remote, replace = twins
    split = splits.open_split(remote.url, "train", None, None)
    replace()
    if listed_again:
        splits.open_builder(remote.url, None)
    with pytest.raises(OSError, match="replaced while it was being read"):
        Records(split).read([0])


@on_every_store
def test_a_file_deleted_while_it_is_read(server, twins):
    remote, _ = twins
    split = splits.open_split(remote.url, "train", None, None)
    server.delete(*remote.files)
    with pytest.raises(FileNotFoundError, match="does not exist"):
        Records(split).read([0])


@on_every_store
@pytest.mark.parametrize("fault", ["dropped", "cut", "busy", "slow down"])
def test_a_passing_fault_is_retried(server, small, no_waiting, fault):
    server.faults = [fault] * 2
    assert ids(NUMPY(small.url, batch_size=8)) == list(range(60))
    assert not server.faults


@on_every_store
@pytest.mark.parametrize("fault", ["dropped", "busy"])
def test_a_passing_fault_is_retried_on_opening(server, small, no_waiting, fault):
    server.faults, server.faulty = [fault] * 2, server.listing
    assert len(NUMPY.load("sample", data_dir=small.data_dir, batch_size=6)) == 10
    assert not server.faults


@on("hf")
def test_what_the_hubs_client_does_not_retry_is_retried(server, small, no_waiting):
    server.faults, server.faulty = ["busy", "dropped"], "paths-info"
    assert ids(NUMPY(small.url, batch_size=8)) == list(range(60))
    assert not server.faults


@on_every_store
@pytest.mark.parametrize("fault", [slow("dropped"), "cut", slow("busy")])
def test_a_lasting_fault_is_not_called_damage(server, large, no_waiting, fault):
    iterator = iter(NUMPY.load(large.url, split="train[:8]", batch_size=4, workers=0))
    server.faults = [fault] * 1000
    with pytest.raises(ConnectionError, match=r"did not deliver (s3|gs|hf)://.*retries") as raised:
        next(iterator)
    assert "damaged" not in str(raised.value) and len(server.faults) < 999
    server.faults = []
    assert ids(iterator) == list(range(8))


@on_every_store
def test_a_state_can_be_saved_while_the_store_is_down(server, small, no_waiting, tmp_path):
    iterator = iter(NUMPY.load(small.url, batch_size=8, workers=0))
    next(iterator)
    server.faults = ["busy"] * 1000
    shutil.rmtree(next(tmp_path.rglob("downloads")))
    assert iterator.get_state()["batches"] == 1


@on_every_store
@pytest.mark.parametrize("faulty", [None, "dataset_info.json"])
def test_a_store_that_is_down_is_not_called_a_missing_dataset(server, small, no_waiting, faulty):
    server.faults, server.faulty = ["busy"] * 1000, faulty or server.listing
    with pytest.raises(ConnectionError, match="did not deliver"):
        NUMPY.load("sample", data_dir=small.data_dir)


@on_every_store
def test_real_damage_and_a_missing_file(server, clips):
    remote = uploaded(server, clips, "damaged")
    key, path = next(iter(remote.files.items()))
    whole = path.read_bytes()
    for damaged in (whole[:-9], whole[:100] + bytes([whole[100] ^ 1]) + whole[101:], b""):
        server.put(key, damaged)
        with pytest.raises(OSError, match=f"{key} is damaged"):
            NUMPY(remote.url, batch_size=8)
    server.delete(key)
    with pytest.raises(FileNotFoundError, match=f"{key} does not exist"):
        NUMPY(remote.url, batch_size=8)


@pytest.mark.parametrize(
    ("server", "absent", "cause", "remedy"),
    [
        ("s3", "s3://absent/data", "no bucket 'absent'", "AWS_ACCESS_KEY_ID"),
        ("gs", "gs://absent/data", "no bucket 'absent'", "GOOGLE_APPLICATION_CREDENTIALS"),
        ("hf", "hf://datasets/owner/absent", "no repository", "HF_TOKEN"),
    ],
    indirect=["server"],
)
def test_a_missing_bucket_and_refused_credentials(server, small, capsys, absent, cause, remedy):
    assert main(["inspect", "sample", "--data-dir", absent]) == 1
    assert cause in capsys.readouterr().err
    server.faults, server.faulty = ["denied"] * 10, ""
    with pytest.raises(PermissionError, match=f"(?s)was refused.*{remedy}"):
        NUMPY.load(small.url)
