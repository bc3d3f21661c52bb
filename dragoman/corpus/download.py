"""Fetching the corpus files from `corpus.folder`, a mirror directory or the network."""

import os
import shutil
import sys
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Any

import pooch
import requests
from urllib3.exceptions import MaxRetryError

from dragoman.corpus.config import CorpusConfig, get_download_paths, get_file_name, is_url
from dragoman.runtime.errors import DragomanError
from dragoman.runtime.files import compute_json_hash, compute_sha256, open_atomic

MAX_RETRIES = 3
TIMEOUT_SECONDS = (5, 30)  # connect, read
CHUNK_SIZE = 2**16
GZIP_SUFFIXES = (".gz", ".tgz")


def download_corpus(corpus: CorpusConfig, destination: Path, cache: Path) -> None:
    """Copy every file of `corpus` into `destination`, verifying the checksums."""
    for part, stored_names in zip(corpus.parts, get_download_paths(corpus.parts), strict=True):
        for index, (location, stored_name) in enumerate(zip(part.path, stored_names, strict=True)):
            checksum = part.sha256[index] if part.sha256 else None
            if not is_url(location):
                path = resolve_local_path(location, Path(corpus.folder))
            elif mirror_directory := os.environ.get("DRAGOMAN_MIRROR"):
                path = _find_in_mirror(location, checksum, Path(mirror_directory))
            else:
                path = _download_cached(location, checksum, cache)
            if checksum:
                _validate_checksum(path, location, checksum)
            elif is_url(location):
                raise DragomanError(
                    f"corpus.parts: {location} needs a checksum, so that every run reads the same "
                    f"data; this copy has sha256: {compute_sha256(path)}"
                )
            with path.open("rb") as original, open_atomic(destination / stored_name) as copy:
                shutil.copyfileobj(original, copy)


def resolve_local_path(path: str, corpus_directory: Path) -> Path:
    """Resolve `path` against `corpus_directory`, the only location whose edits DVC detects."""
    resolved_path = corpus_directory / path
    absolute_path = Path(os.path.normpath(resolved_path.absolute()))
    if not absolute_path.is_relative_to(os.path.normpath(corpus_directory.absolute())):
        raise DragomanError(
            f"{path} is outside {corpus_directory}, so DVC would not detect changes to it; "
            "move it there, or set corpus.folder to the directory that contains it"
        )
    if not resolved_path.is_file():
        raise DragomanError(f"{resolved_path} does not exist; paths are relative to corpus.folder")
    return resolved_path


def _validate_checksum(path: Path, location: str, expected: str) -> None:
    if (actual := compute_sha256(path)) != expected:
        raise DragomanError(f"{location} has sha256 {actual}, but corpus.parts expects {expected}")


def _find_in_mirror(url: str, checksum: str | None, mirror_directory: Path) -> Path:
    name = get_file_name(url)
    paths = sorted(
        path for path in mirror_directory.rglob("*") if path.name == name and path.is_file()
    )
    if not paths:
        raise DragomanError(
            f"{name} is not in DRAGOMAN_MIRROR; save {url} as {mirror_directory / name}"
        )
    return next((path for path in paths if compute_sha256(path) == checksum), paths[0])


def _download_cached(url: str, checksum: str | None, cache_directory: Path) -> Path:
    name, directory = get_file_name(url), cache_directory / compute_json_hash(url)[:16]
    registry = pooch.Pooch(
        directory, "", registry={name: checksum}, urls={name: url}, retry_if_failed=MAX_RETRIES
    )
    try:
        return Path(registry.fetch(name, downloader=partial(_download_once, checksum=checksum)))
    except (requests.RequestException, _PermanentDownloadError) as error:
        raise DragomanError(
            f"cannot download {url} ({error}); download it manually and save it as "
            f"{directory / name}, or in the DRAGOMAN_MIRROR directory"
        ) from None


class _PermanentDownloadError(Exception):
    """A failure that a retry would not fix. pooch retries every exception of `requests`."""


def _download_once(url: str, path: str, registry: pooch.Pooch, checksum: str | None) -> None:
    options: dict[str, Any] = {"timeout": TIMEOUT_SECONDS, "chunk_size": CHUNK_SIZE}
    if get_file_name(url).lower().endswith(GZIP_SUFFIXES):
        options["headers"] = {"Accept-Encoding": "identity"}
        options["hooks"] = {"response": _disable_content_decoding}
    try:
        pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), **options)(url, path, registry)
    except requests.HTTPError as error:
        status = error.response.status_code
        if status == HTTPStatus.TOO_MANY_REQUESTS or status >= HTTPStatus.INTERNAL_SERVER_ERROR:
            raise
        raise _PermanentDownloadError(error) from None
    except requests.ConnectionError as error:
        if not isinstance(cause := error.args[0], MaxRetryError):
            raise  # the connection was established, and then lost
        if isinstance(error, requests.exceptions.SSLError):
            raise _PermanentDownloadError(
                f"TLS error: {cause.reason}; REQUESTS_CA_BUNDLE sets the trusted certificates"
            ) from None
        is_proxy_error = isinstance(error, requests.exceptions.ProxyError)
        raise _PermanentDownloadError("no connection" + " to the proxy" * is_proxy_error) from None
    if checksum:  # pooch would download the whole file again after a mismatch
        _validate_checksum(Path(path), url, checksum)


def _disable_content_decoding(response: requests.Response, **_: Any) -> None:
    """Some servers label a gzip file `Content-Encoding: gzip`; its checksum is of the raw bytes."""
    response.raw.headers.discard("Content-Encoding")
