import asyncio
import functools
import time

import pytest
from gcs_server import GcsServer
from helpers import image
from hub_server import HubServer
from remote_data import EXAMPLES, FORMATS, build_whole, uploaded
from s3_server import Server
from store_server import only_stores

# Each dataset goes to each server once.
uploaded_once = functools.cache(uploaded)


@pytest.fixture(scope="session")
def servers():
    running = {"s3": Server(), "gs": GcsServer(), "hf": HubServer()}
    yield running
    for one in running.values():
        one.close()


@pytest.fixture(scope="module", autouse=True)
def only_loopback(servers):
    """No client that a test makes, on purpose or by a fault, has any other address."""
    with only_stores(*servers.values()):
        yield


@pytest.fixture
def server(request, servers, tmp_path, monkeypatch):
    """Each test starts with an empty cache."""
    monkeypatch.setenv("TFDS_SEQFEAT_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("TFDS_SEQFEAT_DOWNLOADS", raising=False)
    running = servers[getattr(request, "param", "s3")]
    running.reset()
    return running


@pytest.fixture
def no_waiting(monkeypatch):
    """Requests are retried as often as ever, but with no wait in between."""
    pause, sleep = asyncio.sleep, time.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds, *rest: pause(0, *rest))
    monkeypatch.setattr(time, "sleep", lambda seconds: sleep(min(seconds, 0.001)))


@pytest.fixture(scope="session")
def build_large(tmp_path_factory):
    @functools.cache
    def build(file_format):
        examples = [
            {"id": n, "frames": [image(81, 81, seed=20 * n + 2 * t + 1) for t in range(1 + n % 4)]}
            for n in range(EXAMPLES)
        ]
        return build_whole(tmp_path_factory.mktemp("large"), examples, file_format, 2)

    return build


@pytest.fixture(params=FORMATS)
def large(request, server, build_large):
    """About 20 MB of noise in two files."""
    return uploaded_once(server, build_large(request.param), f"large/{request.param}")


@pytest.fixture
def small(server, clips):
    return uploaded_once(server, clips, "small")
