"""Fetching files. A download appears under its name only when it is whole and verified."""

from __future__ import annotations

import os
import time
import warnings
from collections.abc import Iterator

from .._files import write_file

Path = str | os.PathLike[str]

_DEFAULT_REPO = "https://apache-mxnet.s3-accelerate.dualstack.amazonaws.com/"
_CHUNK_BYTES = 1 << 20
_TIMEOUT_SECONDS = 30
_FINAL_STATUSES = (401, 403, 404)
_COME_BACK_STATUSES = (202, 429, 503)
_FIRST_PAUSE_SECONDS = 0.25


def _get_repo_url() -> str:
    """Where models and data sets are published. `MXNET_GLUON_REPO` names a mirror."""
    return (os.environ.get("MXNET_GLUON_REPO") or _DEFAULT_REPO).rstrip("/") + "/"


def _get_repo_file_url(namespace: str, filename: str) -> str:
    return f"{_get_repo_url()}{namespace}/{filename}"


def check_sha1(filename: Path, sha1_hash: str) -> bool:
    """Whether a file's SHA-1 digest, in hexadecimal, is `sha1_hash`."""
    import hashlib

    digest = hashlib.sha1(usedforsecurity=False)
    with open(filename, "rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            digest.update(chunk)
    return digest.hexdigest() == sha1_hash.lower()


def _fetch(url: str, label: str, sha1_hash: str | None, verify_ssl: bool) -> Iterator[bytes]:
    """The contents in pieces, after which it raises if they were not the whole, right file."""
    import hashlib

    import requests
    from tqdm import tqdm

    digest = hashlib.sha1(usedforsecurity=False)
    with requests.get(url, stream=True, timeout=_TIMEOUT_SECONDS, verify=verify_ssl) as response:
        if response.status_code != 200:
            status = f"the server answered {response.status_code} {response.reason}"
            raise requests.HTTPError(status, response=response)
        length = response.headers.get("Content-Length", "")
        total = int(length) if length.isdecimal() else None
        with tqdm(desc=label, total=total, unit="B", unit_scale=True) as progress:
            for chunk in response.iter_content(_CHUNK_BYTES):
                yield chunk
                digest.update(chunk)
                progress.update(response.raw.tell() - progress.n if total else len(chunk))
    if sha1_hash and digest.hexdigest() != sha1_hash.lower():
        raise OSError(f"its SHA-1 digest is not {sha1_hash}")


def download(
    url: str,
    path: Path | None = None,
    overwrite: bool = False,
    sha1_hash: str | None = None,
    retries: int = 5,
    verify_ssl: bool = True,
) -> str:
    """Fetches `url` into the file or folder `path`, and returns the file's name.

    A file that is already there is kept, unless `overwrite` is set or it fails `sha1_hash`. After
    `retries` more attempts, an `OSError` says where to put the file by other means.
    """
    if retries < 0:
        raise AssertionError(f"retries cannot be negative, got {retries}")
    target = os.path.expanduser(path) if path is not None else ""
    if not os.path.basename(target) or os.path.isdir(target):
        target = os.path.join(target, url.rpartition("/")[2])
    if not os.path.basename(target):
        raise AssertionError(f"{url} does not end in a file name: give one as path")
    if not verify_ssl:
        warnings.warn(
            f"Unverified HTTPS request for {url}: with verify_ssl=False anyone may answer it",
            stacklevel=2,
        )

    is_present = not overwrite and os.path.exists(target)
    if is_present and (not sha1_hash or check_sha1(target, sha1_hash)):
        return target
    folder, name = os.path.split(os.path.abspath(target))
    os.makedirs(folder, exist_ok=True)
    for attempt in range(retries + 1):
        try:
            write_file(target, _fetch(url, name, sha1_hash, verify_ssl))
            return target
        except OSError as error:  # which those of requests are
            failure = error
        status = getattr(getattr(failure, "response", None), "status_code", None)
        if status in _FINAL_STATUSES:
            break
        if status in _COME_BACK_STATUSES and attempt < retries:
            time.sleep(min(_FIRST_PAUSE_SECONDS * 2**attempt, _TIMEOUT_SECONDS))
    raise OSError(
        f"cannot download {url}: {failure}. Fetch it another way and save it as "
        f"{os.path.join(folder, name)}"
    ) from failure
