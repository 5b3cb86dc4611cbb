"""Fetching files. A download appears under its name only when it is whole and verified."""

from __future__ import annotations

import os
import warnings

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


def _fetch(url: str, destination: str, label: str, verify_ssl: bool) -> None:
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
        with (
            open(destination, "wb") as file,
            tqdm(desc=label, total=expected, unit="B", unit_scale=True) as progress,
        ):
            while chunk := response.read(_CHUNK_BYTES):
                progress.update(file.write(chunk))
            if expected is not None and file.tell() != expected:
                raise OSError(f"the connection closed after {file.tell()} of {expected} bytes")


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
    import tempfile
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

    def is_sound(filename: str) -> bool:
        return not sha1_hash or check_sha1(filename, sha1_hash)

    if not overwrite and os.path.exists(target) and is_sound(target):
        return target
    folder, name = os.path.split(os.path.abspath(target))
    os.makedirs(folder, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".download-", dir=folder) as scratch:
        partial = os.path.join(scratch, name)
        for _ in range(retries + 1):
            try:
                _fetch(url, partial, name, verify_ssl)
                if not is_sound(partial):
                    raise OSError(f"its SHA-1 digest is not {sha1_hash}")
                os.replace(partial, target)
                return target
            except (OSError, http.client.HTTPException) as error:
                failure = error
                if isinstance(error, urllib.error.HTTPError) and error.code in (401, 403, 404):
                    break
    raise OSError(
        f"cannot download {url}: {failure}. Fetch it another way and save it as "
        f"{os.path.join(folder, name)}"
    ) from failure
