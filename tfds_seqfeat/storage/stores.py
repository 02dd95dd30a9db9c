"""Files wherever they lie: on disk, or in any store that fsspec knows.

epath is not used for URLs. It knows few stores, hands them to TensorFlow wherever that is
installed, and otherwise keeps one client, which a forked process cannot use.
"""

import os
import pathlib
import posixpath
import time
import uuid
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import fsspec
from etils import epath
from fsspec import AbstractFileSystem

from tfds_seqfeat.storage import store_errors

# What stores call the mark that changes with a file, the most telling first.
_VERSION_KEYS = (
    *("generation", "ETag", "etag", "blob_id", "xet_hash"),
    *("mtime", "Last-Modified", "last_modified", "modify"),
)
# The clients of these can ask for one version of a file, and retry every request by themselves.
_OBJECT_STORES = ("s3", "gs")
# For any other store, the seconds to wait before each further attempt.
_WAITS = (1, 2)

# A forked process must not collect its parent's client, which would close connections in use.
_clients: dict[int, AbstractFileSystem] = {}


class Entry(NamedTuple):
    """A file's size, and a mark that changes whenever it is replaced, if its store has any."""

    size: int
    version: str


class RemoteState(NamedTuple):
    """One version of a remote file."""

    name: str
    size: int
    version: str


def is_remote(path: epath.PathLike) -> bool:
    """Says whether a path is a URL. Ask before `resolve()`, which makes any path a local one."""
    return "://" in os.fspath(path)


def scheme(url: epath.PathLike) -> str:
    """Gives the usual name of a URL's store."""
    given = os.fspath(url).partition("://")[0]
    return {"gcs": "gs", "s3a": "s3"}.get(given, given)


def is_object_store(url: str) -> bool:
    """Says whether one request can fetch bytes and make sure of the file's version."""
    return scheme(url) in _OBJECT_STORES


def entries(folder: str) -> dict[str, Entry | None]:
    """Gives by name the files that a folder holds now, and None for each folder in it.

    A folder that does not exist holds nothing.
    """

    def listing(client: AbstractFileSystem) -> dict[str, Entry | None]:
        path, found = fsspec.core.strip_protocol(folder).rstrip("/"), dict[str, Entry | None]()
        client.invalidate_cache(path)
        try:
            items = client.ls(path, detail=True)
        except FileNotFoundError as error:
            if store_errors.lacks_container(error):
                raise
            return {}
        for item in items:
            # Some tools mark a folder with an empty file, whose name is the folder's and a slash.
            parent, name = posixpath.split(item["name"].rstrip("/"))
            if parent == path:
                found[name] = None if item["type"] == "directory" else _entry(client, item)
        return found

    return _request(folder, listing)


def remote_states(names: Sequence[str]) -> list[RemoteState]:
    """Asks the store for the state of these files, by a listing of each of their folders."""
    listed = {folder: entries(folder) for folder in set(map(posixpath.dirname, names))}
    states = []
    for name in names:
        folder, base = posixpath.split(name)
        if (entry := listed[folder].get(base)) is None:
            raise store_errors.missing(name)
        # Where a store has no mark, nothing that was learnt of a file earlier can be trusted.
        states.append(RemoteState(name, entry.size, entry.version or uuid.uuid4().hex))
    return states


def fetch(file: RemoteState, start: int, stop: int) -> bytes:
    """Fetches some bytes that lie inside a file, provided that it has not been replaced."""
    read = {"s3": _read_by_etag, "gs": _read_by_generation}.get(scheme(file.name), _read_and_check)

    def whole_answer(client: AbstractFileSystem) -> bytes | None:
        data = read(client, file, start, stop)
        if data is not None and len(data) != stop - start:
            raise OSError(f"it sent {len(data)} bytes where {stop - start} were asked for")
        return data

    data = _request(file.name, whole_answer) if start < stop else b""
    if data is None:
        raise store_errors.changed(file.name)
    return data


def read_whole(path: epath.PathLike) -> bytes:
    name = os.fspath(path)

    def read(client: AbstractFileSystem) -> bytes:
        client.invalidate_cache(name)
        return client.cat_file(name)

    return _request(name, read) if is_remote(name) else pathlib.Path(name).read_bytes()


def write_whole(path: epath.PathLike, data: bytes) -> None:
    """Writes a file so that no reader sees a part of it, on disk or in an object store."""
    name = os.fspath(path)
    if is_remote(name):
        _request(name, lambda client: client.pipe_file(name, data))
        return
    draft = pathlib.Path(name).with_name(f"{uuid.uuid4().hex}.tmp")
    draft.parent.mkdir(parents=True, exist_ok=True)
    try:
        draft.write_bytes(data)
        draft.replace(name)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


# Each of the next three functions gives None if the file has been replaced.


def _read_by_etag(
    client: AbstractFileSystem, file: RemoteState, start: int, stop: int
) -> bytes | None:
    # The client keeps the listing, and can then open each file in it without a request.
    client.ls(posixpath.dirname(file.name), detail=True)
    if client.info(file.name)["ETag"] != file.version:
        client.invalidate_cache(file.name)
    with client.open(file.name, "rb", cache_type="none") as stream:
        stream.seek(start)
        return stream.read(stop - start) if stream.details["ETag"] == file.version else None


def _read_by_generation(
    client: AbstractFileSystem, file: RemoteState, start: int, stop: int
) -> bytes | None:
    try:
        return client.cat_file(file.name, start=start, end=stop, generation=file.version)
    except FileNotFoundError:
        client.invalidate_cache(file.name)
        client.info(file.name)  # This raises if no other generation has taken its place.
        return None


def _read_and_check(
    client: AbstractFileSystem, file: RemoteState, start: int, stop: int
) -> bytes | None:
    """Where no version can be asked for, looks afterwards whether the file is still the same."""
    # A client that is not asynchronous opens the file for this, and would read ahead.
    reading: dict[str, Any] = {} if client.async_impl else {"cache_type": "none"}
    looking = {}
    if scheme(file.name) == "hf":  # This spares it a listing of the whole folder.
        reading["size"], looking = file.size, {"refresh": True, "expand_info": True}
    else:
        client.invalidate_cache()
    data = client.cat_file(file.name, start=start, end=stop, **reading)
    unchanged = (Entry(file.size, file.version), Entry(file.size, ""))
    if _entry(client, client.info(file.name, **looking)) in unchanged:
        return data
    # Some stores describe a file differently in a listing, which is where its state came from.
    folder, base = posixpath.split(file.name)
    return data if entries(folder).get(base) in unchanged else None


def _entry(client: AbstractFileSystem, item: dict[str, Any]) -> Entry:
    if item["size"] is None:  # A web server's listing has only names.
        item = client.info(item["name"])
    return Entry(item["size"], next((str(item[key]) for key in _VERSION_KEYS if item.get(key)), ""))


def _request[Result](url: str, ask: Callable[[AbstractFileSystem], Result]) -> Result:
    """Asks a URL's store, and raises only errors that name the cause and the remedy."""
    if "::" in url:
        raise ValueError(f"{url} is a chain of URLs. Give the store's own URL.")
    try:
        fsspec.get_filesystem_class(scheme(url))
    except (ImportError, ValueError) as error:
        raise store_errors.no_client(url, scheme(url), error) from error
    waits = [] if is_object_store(url) else list(_WAITS)
    while True:
        try:
            return ask(_client(url))
        except Exception as error:
            explained = store_errors.explained(url, scheme(url), error)
            if not waits or not isinstance(explained, ConnectionError):
                raise explained from error
        time.sleep(waits.pop(0))


def _client(url: str) -> AbstractFileSystem:
    """fsspec keeps clients for each process, and gives them the user's settings."""
    if scheme(url) == "gs" and "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT" not in os.environ:
        # gcsfs's default client also speaks gRPC, which is not safe in a forked process.
        from gcsfs.core import GCSFileSystem

        client = GCSFileSystem()
    else:
        client, _ = fsspec.url_to_fs(url)
    return _clients.setdefault(id(client), client)
