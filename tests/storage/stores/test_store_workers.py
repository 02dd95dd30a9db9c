"""Worker processes on a store, with no TensorFlow."""

import json
import pathlib

import pytest
import tensorflow as tf
from helpers import ids, run_python
from remote_data import (
    NUMPY,
)

WORKERS = """if True:
    import importlib.util, json, sys
    source, data_dir, start, *paths = sys.argv[1:]
    place, strays = {"data_dir": data_dir or None}, []

    def only_loopback(event, arguments):
        if event == "socket.getaddrinfo":
            host = arguments[0]
        elif event == "socket.connect" and isinstance(arguments[1], tuple):
            host = arguments[1][0]
        else:
            return
        if host != "127.0.0.1":
            strays.append(host)
            raise RuntimeError(host)

    sys.addaudithook(only_loopback)
    if paths:
        sys.path[sys.path.index(paths[0])] = paths[1]
        assert not importlib.util.find_spec("tensorflow")
    import torch, tfds_seqfeat as sf
    dataset = sf.load_numpy(
        source, split="train", batch_size=16, shuffle=True, seed=0, workers=0, **place
    )
    # The parent has a client and downloads of its own before the workers start.
    iterator = iter(dataset)
    iterator.get_state()
    loader = torch.utils.data.DataLoader(
        dataset, batch_size=None, num_workers=2, multiprocessing_context=start
    )
    found = [int(n) for batch in loader for n in batch["id"]]
    assert sf.inspect(source, progress=False, **place).examples == len(found)
    assert "tensorflow" not in sys.modules and not strays
    print(json.dumps(found))
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("server", "large", "start", "installed", "by_name"),
    [
        pytest.param("s3", "tfrecord", "spawn", True, False, id="spawned"),
        pytest.param("s3", "parquet", "fork", False, False, id="forked without TensorFlow"),
        pytest.param("gs", "tfrecord", "fork", True, True, id="forked on gs"),
        pytest.param(
            "gs", "parquet", "spawn", True, False, id="spawned on gs", marks=pytest.mark.long
        ),
        pytest.param("hf", "tfrecord", "fork", True, True, id="forked on hf"),
    ],
    indirect=["server", "large"],
)
def test_worker_processes_share_what_is_served(server, large, tmp_path, start, installed, by_name):
    pytest.importorskip("torch")
    paths = []
    if not installed:
        paths = [pathlib.Path(tf.__file__).parents[1], tmp_path / "packages"]
        paths[1].mkdir()
        for package in paths[0].iterdir():
            if package.name != "tensorflow":
                (paths[1] / package.name).symlink_to(package)
    source = ("sample", large.data_dir) if by_name else (large.url, "")
    found = json.loads(run_python(WORKERS, *source, start, *paths, timeout=120))
    assert server.sent <= 1.02 * large.bytes
    # The Hub is also asked for a file's version after each piece.
    assert len(server.requests) <= (40 if server.root.startswith("hf") else 20)
    assert found == ids(NUMPY(large.local, batch_size=16, shuffle=True, seed=0))
