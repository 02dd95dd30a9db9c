"""A server of Google Cloud Storage's JSON API on loopback."""

import contextlib
import functools
import http.client
import http.server
import json
import threading
import urllib.parse
import uuid

from gcp_storage_emulator.handlers.buckets import create_bucket
from gcp_storage_emulator.server import RequestHandler
from gcp_storage_emulator.storage import Storage
from gcsfs.core import GCSFileSystem
from store_server import BUCKET, StoreServer
from werkzeug import Request, Response


class GcsServer(StoreServer):
    """gcp-storage-emulator, behind the counter.

    The emulator gives a listing whole, and any file whatever generation is asked for. So pages and
    generations are added here.
    """

    root, listing = f"gs://{BUCKET}", r"/o\?delimiter"

    def __init__(self):
        storage = Storage(use_memory_fs=True)
        create_bucket(BUCKET, storage)
        handler = functools.partial(RequestHandler, storage)
        self._emulator = http.server.HTTPServer(("127.0.0.1", 0), handler)
        threading.Thread(target=self._emulator.serve_forever, args=(0.01,), daemon=True).start()
        super().__init__()

    @property
    def environment(self):
        # Both the search for credentials and gcsfs's telemetry would ask a metadata server.
        return {
            "STORAGE_EMULATOR_HOST": self.address,
            "FSSPEC_GCS_TOKEN": "anon",
            "GCSFS_NO_TELEMETRY": "true",
            "NO_GCE_CHECK": "true",
        }

    def prepare_client(self, patch):
        GCSFileSystem.clear_instance_cache()

    def close(self):
        super().close()
        self._emulator.shutdown()
        self._emulator.server_close()

    def put(self, key, data):
        """It goes in two parts, since the emulator takes no request with an empty body."""
        mark = uuid.uuid4().hex
        head = f"--{mark}\n\n{json.dumps({'name': key})}\n--{mark}\n\n"
        body = head.encode() + data + f"\r\n--{mark}--".encode()
        headers = {"Content-Type": f"multipart/related; boundary={mark}"}
        target = f"/upload/storage/v1/b/{BUCKET}/o?uploadType=multipart"
        assert self._ask("POST", target, body, headers).status_code == 200

    def delete(self, key):
        target = f"/storage/v1/b/{BUCKET}/o/{urllib.parse.quote(key, safe='')}"
        assert self._ask("DELETE", target).status_code < 300

    @Request.application
    def serve(self, request):
        assert "Authorization" not in request.headers
        target = request.environ["RAW_URI"]
        if generation := request.args.get("generation"):
            found = self._ask("GET", target.removeprefix("/download").partition("?")[0])
            if found.status_code != 200 or found.json["generation"] != generation:
                return Response(status=404)
        answer = self._ask(request.method, target, request.get_data(), dict(request.headers))
        if request.method == "GET" and request.path.endswith("/o") and answer.status_code == 200:
            answer.data = json.dumps(self._page(answer.json, int(request.args.get("pageToken", 0))))
        return answer

    def _page(self, whole, start):
        entries = [(kind, entry) for kind in ("prefixes", "items") for entry in whole[kind]]
        page, stop = {"kind": whole["kind"]}, start + self.page_size
        for kind, entry in entries[start:stop]:
            page.setdefault(kind, []).append(entry)
        return page | ({"nextPageToken": str(stop)} if entries[stop:] else {})

    def _ask(self, method, target, body=None, headers=None):
        with contextlib.closing(http.client.HTTPConnection(*self._emulator.server_address)) as link:
            link.request(method, target, body, headers or {})
            answer = link.getresponse()
            return Response(
                answer.read(), answer.status, content_type=answer.headers["Content-Type"]
            )
