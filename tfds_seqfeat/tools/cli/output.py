"""What the commands print and write, and what they keep out."""

import contextlib
import io
import logging
import os
import pathlib
from collections.abc import Iterator

import PIL.Image
import tensorflow_datasets as tfds
from etils import epath

from tfds_seqfeat.storage import stores


@contextlib.contextmanager
def quiet() -> Iterator[None]:
    """TensorFlow and gRPC log from C++ to descriptor 2, so Python's stderr moves to a copy of it.

    Set TF_CPP_MIN_LOG_LEVEL to see their logs.
    """
    tfds.disable_progress_bar()
    if "TF_CPP_MIN_LOG_LEVEL" in os.environ:
        yield
        return
    logging.disable(logging.WARNING)
    with (
        open(os.dup(2), "w", errors="backslashreplace") as stderr,
        open(os.devnull, "w") as nowhere,
    ):
        os.dup2(nowhere.fileno(), 2)
        try:
            with contextlib.redirect_stderr(stderr):
                yield
        finally:
            os.dup2(stderr.fileno(), 2)


def prepare(builder: tfds.core.DatasetBuilder, **config: object) -> None:
    """`download_and_prepare`, offline and without its announcements."""
    download_config = tfds.download.DownloadConfig(try_download_gcs=False, **config)
    with contextlib.redirect_stdout(io.StringIO()):
        builder.download_and_prepare(download_config=download_config)


def say(*lines: str) -> None:
    for line in lines:
        print(printable(line), flush=True)


def how_to_load(builder: tfds.core.DatasetBuilder, data_dir: epath.PathLike) -> list[str]:
    info = builder.info
    reader = "load_numpy" if info.file_format == tfds.core.FileFormat.ARRAY_RECORD else "load"
    source = ":".join(info.full_name.rsplit("/", 1))
    split = "train" if "train" in info.splits else str(next(iter(info.splits)))
    place = os.fspath(data_dir)
    return [
        "Load it with:",
        "  import tfds_seqfeat as sf",
        f"  sf.{reader}({source!r}, split={split!r}, data_dir={place!r}, batch_size=2)",
    ]


def save(picture: PIL.Image.Image, path: str) -> None:
    stream, suffix = io.BytesIO(), os.path.splitext(path)[1].lower()
    picture.save(stream, PIL.Image.registered_extensions().get(suffix, "PNG"))
    if stores.is_remote(path):
        stores.write_whole(path, stream.getvalue())
    else:
        pathlib.Path(path).write_bytes(stream.getvalue())
    print(f"Wrote {printable(path)}")


def printable(text: str) -> str:
    """File names may hold control characters, which a terminal would obey."""
    return "".join(
        char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in text
    )
