"""The errors that the server reports with another status than 400."""

from http import HTTPStatus

from dragoman.runtime.errors import DragomanError


class HttpError(DragomanError):
    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status
