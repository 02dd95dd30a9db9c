import gc
import ipaddress
import multiprocessing
import os
import socket

import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
os.environ.setdefault("MPLBACKEND", "agg")
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # Or it would go online as it is imported.

import helpers
import imagecodecs
import tensorflow as tf
import tensorflow_datasets as tfds

tfds.disable_progress_bar()
# A new interpreter for each worker takes seconds, so tests that want one ask for it.
multiprocessing.set_start_method("fork")
# For the tf.distribute test; TensorFlow takes this only before its first op.
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)


@pytest.fixture(scope="session", autouse=True)
def isolated(tmp_path_factory):
    """No test uses the user's cache, and Python code may connect only to this machine."""
    connect = socket.socket.connect

    def local_only(self, address):
        if self.family != socket.AF_UNIX and address[0] != "localhost":
            assert ipaddress.ip_address(address[0]).is_loopback, address
        return connect(self, address)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TFDS_SEQFEAT_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setattr(socket.socket, "connect", local_only)
        yield


@pytest.fixture(scope="module", autouse=True)
def quick_collections():
    """The libraries and earlier graphs are millions of objects, which no collection need visit."""
    gc.freeze()
    yield
    gc.collect()


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    return lambda *args, **kwargs: helpers.build(tmp_path_factory.mktemp("data"), *args, **kwargs)


@pytest.fixture(params=[helpers.slow("tf"), "numpy"])
def reader(request):
    """Each reader in turn. `sf.load` is slow, since every test traces a graph of its own."""
    return helpers.Reader(request.param)


@pytest.fixture(scope="session")
def real_data():
    if not helpers.REAL_DATA.is_dir():
        pytest.skip("no real data: set TFDS_SEQFEAT_REAL_DATA to its folder")
    return helpers.REAL_DATA


@pytest.fixture
def jpeg_decodes(monkeypatch):
    """Lists the files that are given to the JPEG decoder which NumPy's painter uses."""
    files, decode = [], imagecodecs.jpeg8_decode

    def counted(data, **options):
        files.append(bytes(data))
        return decode(data, **options)

    monkeypatch.setattr(imagecodecs, "jpeg8_decode", counted)
    return files


@pytest.fixture
def join_group():
    """Gives what makes this process a rank of PyTorch's stand-in for a group of some size."""
    pytest.importorskip("torch.testing._internal.distributed.fake_pg")
    distributed = pytest.importorskip("torch.distributed")
    store = distributed.HashStore()

    def join(size, rank=0):
        if distributed.is_initialized():
            distributed.destroy_process_group()
        distributed.init_process_group("fake", store=store, rank=rank, world_size=size)

    yield join
    distributed.destroy_process_group()


@pytest.fixture(scope="session")
def clips(build):
    """60 examples in 3 files, with 0 to 9 frames of mixed sizes."""
    return build(helpers.CLIP_FEATURES, helpers.CLIPS, shards=3, supervised_keys=("frames", "id"))
