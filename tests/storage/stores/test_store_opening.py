"""Finding a dataset in a store, and the stores that each reader takes."""

import contextlib
import pathlib
import re
import sys

import fsspec
import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from etils import epath
from helpers import ids, image
from remote_data import (
    FORMATS,
    NUMPY,
    assert_batches,
    build_whole,
    data_requests,
    on,
    on_every_store,
    uploaded,
)
from store_server import StoreServer
from tensorflow_datasets.core.utils import gcs_utils
from werkzeug import Request, Response
from werkzeug.utils import send_file

import tfds_seqfeat as sf
from tfds_seqfeat.storage import remote_file, splits
from tfds_seqfeat.storage.records import Records


@on_every_store
def test_names_versions_configs_and_labels(server, tmp_path, monkeypatch):
    class Coloured(tfds.core.GeneratorBasedBuilder, skip_registration=True):
        VERSION = tfds.core.Version("1.10.0")
        BUILDER_CONFIGS = tuple(tfds.core.BuilderConfig(name=name) for name in ("red", "blue"))

        def _info(self):
            label = tfds.features.ClassLabel(names=["no", self.builder_config.name])
            features = tfds.features.FeaturesDict({"id": np.int64, "label": label})
            return tfds.core.DatasetInfo(builder=self, features=features)

        def _split_generators(self, dl_manager):
            return {"train": self._generate_examples()}

        def _generate_examples(self):
            yield 0, {"id": self.version.minor + len(self.builder_config.name) * 100, "label": 1}

    folder = tmp_path / "data"
    for config in ("red", "blue"):
        Coloured(data_dir=folder, config=config).download_and_prepare()
    with monkeypatch.context() as patch:
        patch.setattr(Coloured, "VERSION", tfds.core.Version("1.2.0"))
        Coloured(data_dir=folder, config="blue").download_and_prepare()
    root = server.upload(folder, "named")
    server.put("named/coloured/blue/1.10.0/", b"")  # A folder as some tools mark it.
    for source, data_dir, expected in [
        ("coloured", root, 310),
        ("coloured/blue", epath.Path(root), 410),
        ("coloured/blue:1.2.*", f"{root}/", 402),
        (f"{root}/coloured/blue", None, 410),
        (epath.Path(f"{root}/coloured/blue/1.2.0"), None, 402),
    ]:
        assert ids(NUMPY(source, data_dir=data_dir, batch_size=1)) == [expected]
    builder = splits.open_builder("coloured/blue", root)
    assert builder.info.features["label"].names == ["no", "blue"]
    assert ids(NUMPY(builder, batch_size=1)) == [410]
    for source, data_dir in [("other", root), ("coloured:3.0.0", root), (f"{root}/none", None)]:
        with pytest.raises(FileNotFoundError, match=r"neither a directory.*Check the name"):
            NUMPY.load(source, data_dir=data_dir)
    monkeypatch.setattr(tfds.core.constants, "DATA_DIR", root)
    assert ids(NUMPY("coloured", batch_size=1)) == [310]


@on_every_store
def test_a_listing_of_many_pages(server, small):
    server.page_size = 2
    assert ids(NUMPY("sample", data_dir=small.data_dir, batch_size=8)) == list(range(60))
    assert any(re.search("continuation-token|pageToken|cursor", x) for x in server.requests)


@on("hf")
def test_a_revision_on_the_hub(server, small):
    assert len(ids(NUMPY("sample", data_dir=f"{server.root}@v1/small", batch_size=8))) == 60
    assert all("/resolve/v1/" in target for target in data_requests(server))
    with pytest.raises(FileNotFoundError, match=r"no repository or revision '.*@v2"):
        NUMPY.load("sample", data_dir=f"{server.root}@v2/small")


@on("gs")
def test_an_imported_builder_does_not_make_tfds_look_elsewhere(server, tmp_path, monkeypatch):
    class KeptInAStore(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            features = tfds.features.FeaturesDict({"id": np.int64})
            return tfds.core.DatasetInfo(builder=self, features=features)

        def _split_generators(self, dl_manager):
            return {"train": self._generate_examples()}

        def _generate_examples(self):
            yield 0, {"id": 7}

    sought = []
    monkeypatch.setattr(gcs_utils, "gcs_dataset_info_files", sought.append)
    builder = KeptInAStore(data_dir=tmp_path / "data")
    assert sought.pop() == builder.info.full_name  # TFDS does so for any that is not prepared.
    builder.download_and_prepare(
        download_config=tfds.download.DownloadConfig(try_download_gcs=False)
    )
    root = server.upload(tmp_path / "data", "imported")
    assert ids(NUMPY(builder.name, data_dir=root, batch_size=1)) == [7]
    monkeypatch.setattr(KeptInAStore, "VERSION", tfds.core.Version("2.0.0"))
    assert ids(NUMPY(f"{builder.name}:1.0.0", data_dir=root, batch_size=1)) == [7]
    for name in (builder.name, f"{builder.name}:2.0.0"):
        with pytest.raises(FileNotFoundError, match="Check the name"):
            NUMPY.load(name, data_dir=root)
    assert not sought


@on("s3", "hf")
def test_what_cannot_work_is_refused_before_any_work(server, small, build):
    opened = splits.open_builder(small.url, None)
    server.reset()
    for source, data_dir in [
        (small.url, None),
        ("sample", small.data_dir),
        (opened, None),
        ({small.local: 1, sf.Source("sample", data_dir=small.data_dir): 1}, None),
    ]:
        with pytest.raises(ValueError, match=r"TensorFlow knows no (s3|hf)://. Use sf.load_numpy"):
            sf.load(source, split="train", data_dir=data_dir)
    assert not server.requests
    builder = build({"id": np.int64}, [{"id": 0}], file_format="array_record")
    with pytest.raises(ValueError, match=r"array_record.*tfrecord or parquet"):
        NUMPY.load(uploaded(server, builder, "array_record").url)
    assert not data_requests(server)


@on("gs")
def test_what_other_libraries_read_from_gs_is_handed_to_them(server, small, build):
    """They cannot be sent to this server, so nothing is read."""
    splits.check_tensorflow_reads(small.url, None, tf.io.gfile.get_registered_schemes())
    remote = uploaded(server, build({"id": np.int64}, [{"id": 0}], file_format="array_record"), "a")
    for dataset in (small, remote):
        split = splits.open_split("sample", "train", dataset.data_dir, None)
        assert split.remote_files == [f"{server.root}/{key}" for key in dataset.files]


@pytest.mark.parametrize(
    ("url", "module", "message"),
    [
        ("s3://bucket/data", "s3fs", r"needs s3fs.*\[s3\]"),
        ("gs://bucket/data", "gcsfs", r"needs gcsfs.*\[gcs\]"),
        ("hf://datasets/owner/data", "huggingface_hub", r"needs huggingface_hub.*\[hf\]"),
        ("az://container/data", "adlfs", "needs a package.*adlfs"),
    ],
)
def test_a_missing_client(url, module, message, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(sys.modules["fsspec.registry"]._registry, url[:2], raising=False)
    with pytest.raises(ModuleNotFoundError, match=message):
        NUMPY.load(url)


def test_what_is_no_store():
    with pytest.raises(ValueError, match=r"fsspec knows no s4://. Check the URL"):
        NUMPY.load("sample", data_dir="s4://bucket/data")
    with pytest.raises(ValueError, match="chain of URLs"):
        NUMPY.load("simplecache::memory://data")


def test_any_other_store_that_fsspec_knows(clips, tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_SEQFEAT_CACHE", "memory://kept/cache")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    memory = fsspec.filesystem("memory")
    memory.put(clips.data_dir, "/kept/sample/1.0.0", recursive=True)
    split = splits.open_split("memory://kept/sample", "train", None, None)
    memory.pipe_file(split.remote_files[0], memory.cat_file(split.remote_files[0]) + b" ")
    with pytest.raises(OSError, match="replaced while it was being read"):
        Records(split).read([0])
    options = {"batch_size": 8, "batching": sf.Batching(buckets=2)}
    found = NUMPY("sample", data_dir="memory://kept", **options)
    assert memory.glob("/kept/cache/*.npz")
    assert_batches(found, NUMPY(clips, **options))
    memory.rm("/kept", recursive=True)


class WebServer(StoreServer):
    """Serves a folder as web servers do, with a page of links for a listing."""

    def __init__(self, folder):
        self.folder, self.serves_ranges = pathlib.Path(folder), True
        super().__init__()

    @Request.application
    def serve(self, request):
        if request.path == "/data":
            links = [f'<a href="{path.name}">' for path in self.folder.iterdir()]
            return Response("\n".join(links), content_type="text/html")
        path = self.folder / request.path.removeprefix("/data/")
        return send_file(path, request.environ, conditional=self.serves_ranges)


def test_a_web_server(server, clips, no_waiting, monkeypatch):
    monkeypatch.setattr(remote_file, "_OTHER_PIECES", (8192, 8192))
    with contextlib.closing(WebServer(clips.data_dir)) as web:
        web.serves_ranges = False
        with pytest.raises(ConnectionError, match="support range requests"):
            NUMPY(f"{web.address}/data", batch_size=8)
        web.serves_ranges, web.faults = True, ["busy"]
        web.faulty = "/data$"
        assert_batches(NUMPY(f"{web.address}/data", batch_size=8), NUMPY(clips, batch_size=8))
        assert not web.faults


@pytest.mark.parametrize("file_format", FORMATS)
def test_a_store_that_tensorflow_knows_too(reader, tmp_path, file_format):
    """file:// goes the way of gs://: fsspec opens it, and TensorFlow reads whole records."""
    examples = [{"id": n, "frames": [image(20, 20, seed=n)] * (n % 3)} for n in range(250)]
    builder = build_whole(tmp_path, examples, file_format, 2)
    options = {"batch_size": 16, "batching": sf.Batching(buckets=2)}
    found = reader("sample", data_dir=f"file://{tmp_path}/data", **options)
    assert_batches(found, reader(builder, **options))
