"""Translated files, which wait in memory for their download."""

import secrets
import threading
from http import HTTPStatus
from typing import NamedTuple

from dragoman.serving.errors import HttpError

RETENTION_SECONDS = 300
MAX_TOTAL_BYTES, MAX_FILE_COUNT = 100_000_000, 1000


class Download(NamedTuple):
    filename: str
    content: bytes


class DownloadStore:
    def __init__(self) -> None:
        self._downloads: dict[str, Download] = {}
        self._lock = threading.Lock()

    def add_download(self, download: Download) -> str:
        """Return the unguessable token under which `download` is kept for `RETENTION_SECONDS`."""
        token = secrets.token_urlsafe(32)
        with self._lock:
            sizes = [len(other.content) for other in (*self._downloads.values(), download)]
            if sum(sizes) > MAX_TOTAL_BYTES or len(sizes) > MAX_FILE_COUNT:
                raise HttpError(
                    HTTPStatus.TOO_MANY_REQUESTS,
                    f"the translated files that await download are at the limit of "
                    f"{MAX_TOTAL_BYTES:,} bytes or {MAX_FILE_COUNT:,} files; "
                    f"retry in {RETENTION_SECONDS} seconds",
                )
            self._downloads[token] = download
        timer = threading.Timer(RETENTION_SECONDS, self._remove_download, [token])
        timer.daemon = True
        timer.start()
        return token

    def get_download(self, token: str) -> Download:
        if download := self._downloads.get(token):
            return download
        raise HttpError(
            HTTPStatus.NOT_FOUND,
            f"unknown download; a translated file is deleted after {RETENTION_SECONDS} seconds",
        )

    def _remove_download(self, token: str) -> None:
        with self._lock:
            del self._downloads[token]
