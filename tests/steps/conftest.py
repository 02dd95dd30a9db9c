"""The episodes that the tests of `sf.Windows` share."""

import pytest
from window_data import EPISODES, FEATURES


@pytest.fixture(scope="session")
def stored(build):
    formats = ["tfrecord", "array_record", "parquet"]
    return {name: build(FEATURES, EPISODES, shards=3, file_format=name) for name in formats}


@pytest.fixture
def episodes(stored):
    return stored["tfrecord"]


UNWRITABLE = pytest.param(
    "unwritable cache", marks=pytest.mark.filterwarnings("ignore:The cache cannot be written")
)


@pytest.fixture(params=["index", "array_record", "parquet", UNWRITABLE])
def anyhow(request, stored, tmp_path, monkeypatch):
    """The episodes, read through the index or for each reason that there can be none."""
    if request.param == "unwritable cache":
        (tmp_path / "file").touch()
        monkeypatch.setenv("TFDS_SEQFEAT_CACHE", str(tmp_path / "file" / "cache"))
    return stored.get(request.param, stored["tfrecord"])
