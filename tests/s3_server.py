"""An S3 server on loopback that counts what it sends, and can be made to fail."""

import logging
import pathlib
import re
import socket
import threading
import time
import urllib.parse

from moto.moto_server.werkzeug_app import create_backend_app
from werkzeug.serving import make_server

BUCKET = "bucket"
_REFUSALS = {
    "busy": ("503 Service Unavailable", "ServiceUnavailable"),
    "slow down": ("503 Slow Down", "SlowDown"),
    "denied": ("403 Forbidden", "InvalidAccessKeyId"),
}


class Server:
    """moto, behind a counter.

    Attributes:
        requests: The path and query of each request since `reset`.
        sent: The bytes of the bodies that were sent since then.
        latency: The seconds that each request waits.
        overlapped: Whether a request came while another was waiting.
        faults: What happens to the next requests that match `faulty`: "dropped" before the
            answer, "cut" in the middle of its body, or one of the refusals.
    """

    def __init__(self):
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self._moto, self._lock = create_backend_app("s3"), threading.Lock()
        self._server = make_server("127.0.0.1", 0, self._answer, threaded=True)
        self.reset()
        self._moto.test_client().put(f"/{BUCKET}")
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def environment(self):
        """Sends a client here and nowhere else."""
        return {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self._server.port}",
            "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{self._server.port}",
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }

    def reset(self):
        self.requests, self.sent, self.latency = [], 0, 0.0
        self.overlapped, self._waiting = False, []
        self.faults, self.faulty = [], r"-of-\d+$"

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def put(self, key, data):
        """The file is public, so that it can be replaced without signing the request."""
        headers = {"Content-Type": "application/octet-stream", "x-amz-acl": "public-read-write"}
        answer = self._moto.test_client().put(f"/{BUCKET}/{key}", data=data, headers=headers)
        assert answer.status_code == 200

    def delete(self, key):
        assert self._moto.test_client().delete(f"/{BUCKET}/{key}").status_code == 204

    def upload(self, folder, key):
        """Copies a folder to the bucket, and gives its URL."""
        for path in pathlib.Path(folder).rglob("*"):
            if path.is_file():
                self.put(f"{key}/{path.relative_to(folder).as_posix()}", path.read_bytes())
        return f"s3://{BUCKET}/{key}"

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
                body = b"".join(self._moto(environ, start_response))
            body = {"dropped": b"", "cut": body[: len(body) // 2]}.get(fault, body)
            self.sent += len(body)
        if fault != "dropped":
            yield body
        if fault in ("dropped", "cut"):
            environ["werkzeug.socket"].shutdown(socket.SHUT_RDWR)
            raise ConnectionAbortedError
