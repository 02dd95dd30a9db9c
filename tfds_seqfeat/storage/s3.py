"""Talks to an S3 server through s3fs, which retries a request that is dropped or gets a 503.

epath is of no use here. Where TensorFlow is installed it hands `s3://` to TensorFlow, which does
not know it, and otherwise it keeps one client, which a forked process cannot use.
"""

from __future__ import annotations

import contextlib
import errno
import posixpath
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from tfds_seqfeat.storage.store_errors import changed, failed, missing

if TYPE_CHECKING:
    from s3fs import S3FileSystem

PREFIX = "s3://"

# A forked process must not collect its parent's client, which would close connections in use.
_clients: dict[int, S3FileSystem] = {}


class Entry(NamedTuple):
    """A file with its size and its ETag, or a folder, which has no ETag."""

    size: int
    etag: str | None


def entries(folder: str) -> dict[str, Entry]:
    """Gives by name what a folder holds now. A folder that does not exist holds nothing."""
    with _explained(folder):
        client = _client()
        client.invalidate_cache(folder)
        try:
            listed = client.ls(folder, detail=True)
        except FileNotFoundError as error:
            if _code(error) == "NoSuchBucket":
                raise
            return {}
    # Some tools mark a folder with an empty file, whose name is the folder's and a slash.
    inside = f"{folder.removeprefix(PREFIX).rstrip('/')}/"
    return {
        name: Entry(item["size"], item["ETag"] if item["type"] == "file" else None)
        for item in listed
        if item["name"].startswith(inside) and (name := item["name"].removeprefix(inside))
    }


def read(name: str, etag: str, start: int, stop: int) -> bytes:
    """Fetches these bytes of the file in one request, provided that it still has this ETag."""
    with _explained(name):
        client = _client()
        # The client keeps the listing, and can then open each file in it without a request.
        client.ls(posixpath.dirname(name), detail=True)
        if client.info(name)["ETag"] != etag:
            client.invalidate_cache(name)
        with client.open(name, "rb", cache_type="none") as stream:
            if stream.details["ETag"] == etag:
                stream.seek(start)
                return stream.read(stop - start)
    raise changed(name)


def read_whole(name: str) -> bytes:
    with _explained(name):
        _client().invalidate_cache(name)
        return _client().cat_file(name)


def write_whole(name: str, data: bytes) -> None:
    with _explained(name):
        _client().pipe_file(name, data)


def _client() -> S3FileSystem:
    """fsspec keeps one client for each process, and gives it the user's settings."""
    import s3fs

    client = s3fs.S3FileSystem(use_listings_cache=True)
    return _clients.setdefault(id(client), client)


@contextlib.contextmanager
def _explained(name: str) -> Iterator[None]:
    """Turns whatever the client raises into an error that names the cause and the remedy."""
    try:
        from botocore.exceptions import NoCredentialsError, PartialCredentialsError
        from s3fs.utils import FileExpired
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"Reading {name} needs s3fs ({error}). Install this package's extra: "
            f'pip install ".[s3]" in its checkout, or pip install s3fs.',
            name=error.name,
        ) from error
    try:
        yield
    except (PermissionError, NoCredentialsError, PartialCredentialsError) as error:
        raise PermissionError(
            errno.EACCES,
            f"Access to {name} was refused ({error}). Set AWS_ACCESS_KEY_ID and "
            f"AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, to credentials that may list and read it. "
            f"For a public bucket, set FSSPEC_S3_ANON=true.",
        ) from error
    except FileNotFoundError as error:
        if _code(error) != "NoSuchBucket":
            raise missing(name) from error
        bucket = name.removeprefix(PREFIX).partition("/")[0]
        raise FileNotFoundError(
            errno.ENOENT,
            f"There is no bucket {bucket!r}, so {name} cannot be read. Check its name and, for a "
            f"server other than Amazon's, AWS_ENDPOINT_URL.",
        ) from error
    except Exception as error:
        if isinstance(error, FileExpired) or _code(error) == "PreconditionFailed":
            raise changed(name) from error
        raise failed(name, error) from error


def _code(error: BaseException) -> str | None:
    """Gives the server's name for an error, which s3fs keeps in its cause."""
    response = getattr(error.__cause__, "response", None)
    return response.get("Error", {}).get("Code") if isinstance(response, dict) else None
