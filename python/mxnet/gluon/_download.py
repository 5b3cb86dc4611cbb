"""Fetching files. A download appears under its name only when it is whole and verified."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator

from .._files import write_file

Path = str | os.PathLike[str]

_DEFAULT_REPO = "https://apache-mxnet.s3-accelerate.dualstack.amazonaws.com/"
_CHUNK_BYTES = 1 << 20
_TIMEOUT_SECONDS = 30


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
    import ssl
    import urllib.request

    from tqdm import tqdm

    context = None
    if not verify_ssl:
        context = ssl.create_default_context()
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS, context=context) as response:
        length = response.headers.get("Content-Length")
        expected = int(length) if length and length.isdigit() else None
        digest, received = hashlib.sha1(usedforsecurity=False), 0
        with tqdm(desc=label, total=expected, unit="B", unit_scale=True) as progress:
            while chunk := response.read(_CHUNK_BYTES):
                yield chunk
                digest.update(chunk)
                received += len(chunk)
                progress.update(len(chunk))
    if expected is not None and received != expected:
        raise OSError(f"the connection closed after {received} of {expected} bytes")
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
    import http.client
    import urllib.error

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
    for _ in range(retries + 1):
        try:
            write_file(target, _fetch(url, name, sha1_hash, verify_ssl))
            return target
        except (OSError, http.client.HTTPException) as error:
            failure = error
            if isinstance(error, urllib.error.HTTPError) and error.code in (401, 403, 404):
                break
    raise OSError(
        f"cannot download {url}: {failure}. Fetch it another way and save it as "
        f"{os.path.join(folder, name)}"
    ) from failure
