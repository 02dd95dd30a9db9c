"""As much of the Hugging Face Hub as its file system reads from, on loopback."""

import hashlib
import json
import re

from huggingface_hub import HfFileSystem, constants
from store_server import StoreServer
from werkzeug import Request, Response

REPOSITORY = "owner/repository"


class HubServer(StoreServer):
    """It has one dataset repository, whose revisions `main` and `v1` are the same."""

    root, listing = f"hf://datasets/{REPOSITORY}", "/tree/"

    def __init__(self):
        self._files, self._ids = {}, {}
        super().__init__()

    @property
    def environment(self):
        return {
            "HF_ENDPOINT": self.address,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_HUB_ETAG_TIMEOUT": str(constants.DEFAULT_ETAG_TIMEOUT),
        }

    def prepare_client(self, patch):
        """huggingface_hub has read its variables once, as it was imported."""
        patch.setattr(constants, "ENDPOINT", self.address)
        template = self.address + "/{repo_id}/resolve/{revision}/{filename}"
        patch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        patch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        patch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        patch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", constants.DEFAULT_ETAG_TIMEOUT)
        HfFileSystem.clear_instance_cache()

    def put(self, key, data):
        if not key.endswith("/"):  # A repository has no marks for folders.
            self._files[key], self._ids[key] = data, hashlib.sha1(data).hexdigest()

    def delete(self, key):
        del self._files[key]

    @Request.application
    def serve(self, request):
        assert "Authorization" not in request.headers
        route = rf"(?:/api)?/datasets/{REPOSITORY}(?:/([\w-]+)/(\w+)/?(.*))?"
        if not (match := re.fullmatch(route, request.path)):
            return _absent("RepoNotFound")
        action, revision, path = match.groups()
        if revision not in (None, "main", "v1"):
            return _absent("RevisionNotFound")
        if action == "tree":
            return self._list(request, path)
        if action == "paths-info":
            paths = request.form.getlist("paths")
            return _json([self._describe(path) for path in paths if path in self._files])
        if action != "resolve":
            return _json({"id": REPOSITORY})
        if (data := self._files.get(path)) is None:
            return _absent("EntryNotFound")
        return Response(data).make_conditional(request, True, len(data))

    def _list(self, request, folder):
        inside = re.compile(re.escape(f"{folder}/".lstrip("/")) + "[^/]+")
        paths = sorted({match[0] for key in self._files if (match := inside.match(key))})
        if not paths:
            return _absent("EntryNotFound")
        start = int(request.args.get("cursor", 0))
        stop = start + self.page_size
        answer = _json([self._describe(path) for path in paths[start:stop]])
        if paths[stop:]:
            answer.headers["Link"] = f'<{request.base_url}?cursor={stop}>; rel="next"'
        return answer

    def _describe(self, path):
        if path not in self._files:
            return {"type": "directory", "path": path, "oid": "0"}
        return {
            "type": "file",
            "path": path,
            "oid": self._ids[path],
            "size": len(self._files[path]),
        }


def _json(content):
    return Response(json.dumps(content), content_type="application/json")


def _absent(code):
    return Response(status=404, headers={"X-Error-Code": code})
