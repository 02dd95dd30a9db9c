"""A store on loopback that counts what it sends, and can be made to fail."""

import contextlib
import logging
import os
import pathlib
import re
import socket
import threading
import time
import urllib.parse

import fsspec
import pytest
from werkzeug.serving import make_server

BUCKET = "bucket"
_REFUSALS = {
    "busy": ("503 Service Unavailable", "ServiceUnavailable"),
    "slow down": ("503 Slow Down", "SlowDown"),
    "denied": ("403 Forbidden", "InvalidAccessKeyId"),
}


class StoreServer:
    """A subclass has `put`, `delete`, `prepare_client`, and the WSGI application `serve`.

    Attributes:
        root: The URL of its one bucket.
        listing: What the path and query of a listing match.
        environment: The variables that send a client here and nowhere else.
        requests: The path and query of each request since `reset`.
        sent: The bytes of the bodies that were sent since then.
        latency: The seconds that each request waits.
        overlapped: Whether a request came while another was waiting.
        page_size: The most entries on a page of a listing.
        faults: What happens to the next requests that match `faulty`: "dropped" before the
            answer, "cut" in the middle of its body, or one of the refusals.
    """

    def __init__(self):
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self._lock = threading.Lock()
        self._server = make_server("127.0.0.1", 0, self._answer, threaded=True)
        self.address = f"http://127.0.0.1:{self._server.port}"
        self.reset()
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def reset(self):
        self.requests, self.sent, self.latency = [], 0, 0.0
        self.overlapped, self._waiting, self.page_size = False, [], 1000
        self.faults, self.faulty = [], r"-of-\d+($|\?alt=media)"

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def upload(self, folder, key):
        """Copies a folder to the bucket, and gives its URL."""
        for path in pathlib.Path(folder).rglob("*"):
            if path.is_file():
                self.put(f"{key}/{path.relative_to(folder).as_posix()}", path.read_bytes())
        return f"{self.root}/{key}"

    def _answer(self, environ, start_response):
        target = urllib.parse.unquote(environ["RAW_URI"])
        waiting = self._waiting
        self.overlapped |= bool(waiting)
        waiting.append(target)
        time.sleep(self.latency)
        waiting.remove(target)
        with self._lock:
            self.requests.append(target)
            fault = self.faults.pop(0) if self.faults and re.search(self.faulty, target) else None
            if fault in _REFUSALS:
                status, code = _REFUSALS[fault]
                start_response(status, [("Content-Type", "application/xml")])
                body = f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode()
            else:
                body = b"".join(self.serve(environ, start_response))
            body = {"dropped": b"", "cut": body[: len(body) // 2]}.get(fault, body)
            self.sent += len(body)
        if fault != "dropped":
            yield body
        if fault in ("dropped", "cut"):
            environ["werkzeug.socket"].shutdown(socket.SHUT_RDWR)
            raise ConnectionAbortedError


@contextlib.contextmanager
def only_stores(*servers):
    """Sends the clients of this process and of its children to these, with no other settings."""
    theirs = ("AWS_", "FSSPEC_", "GCSFS_", "GOOGLE_", "HF_")
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(theirs) or name.lower().endswith("_proxy"):
                patch.delenv(name)
        for server in servers:
            for name, value in server.environment.items():
                patch.setenv(name, value)
        settings = {}
        fsspec.config.set_conf_env(settings)  # fsspec has read them once, as it was imported.
        for scheme in {*fsspec.config.conf, *settings}:
            patch.setitem(fsspec.config.conf, scheme, settings.get(scheme, {}))
        for server in servers:
            server.prepare_client(patch)
        yield
