"""What is raised when a store does not deliver. Each OSError has an errno, so none is damage."""

import errno
import re
from typing import NamedTuple


class _Advice(NamedTuple):
    package: str
    extra: str
    container: str
    address: str
    credentials: str


_ADVICE = {
    "s3": _Advice(
        "s3fs",
        "s3",
        "bucket",
        "for a server other than Amazon's, AWS_ENDPOINT_URL",
        "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, to credentials that may "
        "list and read it. For a public bucket, set FSSPEC_S3_ANON=true.",
    ),
    "gs": _Advice(
        "gcsfs",
        "gcs",
        "bucket",
        "for a server other than Google's, STORAGE_EMULATOR_HOST",
        "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS, for "
        "an account that may list and read it. For a public bucket, set FSSPEC_GCS_TOKEN=anon.",
    ),
    "hf": _Advice(
        "huggingface_hub",
        "hf",
        "repository or revision",
        "if it is private or gated, HF_TOKEN",
        "Run `hf auth login`, or set HF_TOKEN, for an account that may read it.",
    ),
}
# The clients share no classes of errors, and none is imported unless its store is used.
_NO_CREDENTIALS = ("NoCredentialsError", "PartialCredentialsError")
_NO_CONTAINER = ("NoSuchBucket", "RepositoryNotFoundError", "RevisionNotFoundError")
_REPLACED = ("FileExpired", "PreconditionFailed")


def missing(name: str) -> OSError:
    return FileNotFoundError(
        errno.ENOENT, f"{name} does not exist. Copy the whole dataset to the store again."
    )


def changed(name: str) -> OSError:
    return OSError(
        errno.ESTALE, f"{name} was replaced while it was being read. Load the dataset again."
    )


def no_client(name: str, scheme: str, error: Exception) -> Exception:
    """Explains why fsspec has no client for a scheme."""
    if not isinstance(error, ImportError):
        return ValueError(
            f"{name} cannot be reached, since fsspec knows no {scheme}://. Check the URL, or "
            f"install the package that adds this store to fsspec."
        )
    if (advice := _ADVICE.get(scheme)) is None:
        return ModuleNotFoundError(f"Reading {name} needs a package that is missing. {error}")
    return ModuleNotFoundError(
        f"Reading {name} needs {advice.package} ({error.__cause__}). Install this package's extra: "
        f'pip install ".[{advice.extra}]" in its checkout, or pip install {advice.package}.',
        name=advice.package,
    )


def lacks_container(error: Exception) -> bool:
    """Says whether a whole bucket or repository is missing. gcsfs names the bucket's listing."""
    return _is_any(error, _NO_CONTAINER) or bool(re.fullmatch("b/[^/]+/o", str(error)))


def explained(name: str, scheme: str, error: Exception) -> OSError:
    """Turns whatever a client raises into an error that names the cause and the remedy."""
    advice, status = _ADVICE.get(scheme), _status(error)
    if advice and lacks_container(error):
        place = name.partition("://")[2]
        container = place.partition("/")[0] if advice.container == "bucket" else place
        return FileNotFoundError(
            errno.ENOENT,
            f"There is no {advice.container} {container!r}, so {name} cannot be read. Check its "
            f"name and, {advice.address}.",
        )
    if isinstance(error, FileNotFoundError) or status == 404:
        return missing(name)
    if (
        isinstance(error, PermissionError)
        or status in (401, 403)
        or _is_any(error, _NO_CREDENTIALS)
    ):
        remedy = advice.credentials if advice else f"Give credentials in FSSPEC_{scheme.upper()}."
        return PermissionError(errno.EACCES, f"Access to {name} was refused ({error}). {remedy}")
    # 416 says that the file no longer reaches as far as it did.
    if status == 416 or _is_any(error, _REPLACED):
        return changed(name)
    return ConnectionError(
        errno.EIO,
        f"The store did not deliver {name}, even after retries ({type(error).__name__}: {error}). "
        f"Check the network, the store's address and whether it is up, and try again.",
    )


def _is_any(error: BaseException, kinds: tuple[str, ...]) -> bool:
    """Goes by the classes of an error and of its cause, and by the code that S3 gave the cause."""
    names = [cls.__name__ for raised in (error, error.__cause__) for cls in type(raised).__mro__]
    if isinstance(response := getattr(error.__cause__, "response", None), dict):
        names.append(response.get("Error", {}).get("Code"))
    return any(name in kinds for name in names)


def _status(error: Exception) -> int | None:
    """Gives the HTTP status, from where gcsfs, huggingface_hub or aiohttp keeps it."""
    if str(error).startswith("Forbidden: "):
        return 403
    status = getattr(getattr(error, "response", None), "status_code", None)
    return status or getattr(error, "status", None) or getattr(error, "code", None)
