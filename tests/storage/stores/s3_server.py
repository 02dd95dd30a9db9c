"""An S3 server on loopback."""

import s3fs
from moto.moto_server.werkzeug_app import create_backend_app
from store_server import BUCKET, StoreServer


class Server(StoreServer):
    """moto, behind the counter."""

    root, listing = f"s3://{BUCKET}", "list-type"

    def __init__(self):
        self._moto = create_backend_app("s3")
        self._moto.test_client().put(f"/{BUCKET}")
        super().__init__()

    @property
    def environment(self):
        return {
            "AWS_ENDPOINT_URL": self.address,
            "AWS_ENDPOINT_URL_S3": self.address,
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }

    def prepare_client(self, patch):
        s3fs.S3FileSystem.clear_instance_cache()

    def put(self, key, data):
        """The file is public, so that it can be replaced without signing the request."""
        headers = {"Content-Type": "application/octet-stream", "x-amz-acl": "public-read-write"}
        answer = self._moto.test_client().put(f"/{BUCKET}/{key}", data=data, headers=headers)
        assert answer.status_code == 200

    def delete(self, key):
        assert self._moto.test_client().delete(f"/{BUCKET}/{key}").status_code == 204

    def serve(self, environ, start_response):
        if self.listing in environ["QUERY_STRING"] and "max-keys" not in environ["QUERY_STRING"]:
            for name in ("QUERY_STRING", "RAW_URI"):
                environ[name] += f"&max-keys={self.page_size}"
        return self._moto(environ, start_response)
