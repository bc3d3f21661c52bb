"""The checks that precede every request, and the security headers of every response."""

import asyncio
import ipaddress
from collections.abc import Collection
from contextlib import suppress
from http import HTTPStatus
from urllib.parse import urlsplit

from fastapi import Request
from fastapi.responses import JSONResponse
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dragoman.serving.errors import HttpError

MAX_BODY_BYTES = 10_000_000
DISCARD_TIMEOUT_SECONDS = 5
SECURITY_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}


class RequestGuard:
    """Refuses other origins and oversized bodies, and reads the body into `request.state.body`."""

    def __init__(self, app: ASGIApp, allowed_hosts: Collection[str]) -> None:
        self.app = app
        self.allowed_hosts = {"localhost", *map(str.lower, allowed_hosts)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                added = [(key.encode(), value.encode()) for key, value in SECURITY_HEADERS.items()]
                message = {**message, "headers": [*message["headers"], *added]}
            await send(message)

        request = Request(scope, receive)
        try:
            self._validate_host(request.headers.get("host", ""))
            _validate_origin(request)
            request.state.body = await _read_body(request)
        except HttpError as error:
            await _send_refusal(error, request, send_with_headers)
        except ClientDisconnect:
            return
        else:
            await self.app(scope, receive, send_with_headers)

    def _validate_host(self, host: str) -> None:
        """In DNS rebinding, a site points its own name at this server; an IP address is safe."""
        with suppress(ValueError):
            name = urlsplit(f"//{host}").hostname or ""
            if name in self.allowed_hosts or ipaddress.ip_address(name):
                return
        raise HttpError(
            HTTPStatus.FORBIDDEN,
            f"the Host header {host!r} is not allowed; use an IP address or localhost, or start "
            "the server with --allow-host NAME",
        )


def _validate_origin(request: Request) -> None:
    """Browsers send Origin with every POST, and Sec-Fetch-Site with a GET; other clients do not."""
    headers = request.headers
    own_origins = (None, *(f"{scheme}://{headers['host']}" for scheme in ("http", "https")))
    is_link_to_page = (request.method, request.scope["path"]) == ("GET", "/")
    if headers.get("origin") not in own_origins or (
        headers.get("sec-fetch-site") in ("cross-site", "same-site") and not is_link_to_page
    ):
        raise HttpError(HTTPStatus.FORBIDDEN, "a page on another origin may not use this server")


async def _read_body(request: Request) -> bytes:
    body = bytearray()
    if int(request.headers.get("content-length", 0)) <= MAX_BODY_BYTES:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                break
        else:
            return bytes(body)
    raise HttpError(
        HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
        f"the request exceeds the limit of {MAX_BODY_BYTES:,} bytes; "
        "split it, or use `dragoman translate`",
    )


async def _send_refusal(error: HttpError, request: Request, send: Send) -> None:
    response = JSONResponse({"error": str(error)}, error.status, {"connection": "close"})
    await send(
        {"type": "http.response.start", "status": error.status, "headers": response.raw_headers}
    )
    await send({"type": "http.response.body", "body": response.body, "more_body": True})
    # Closing a socket with unread data resets it, and a client that is still sending would report
    # a broken pipe instead of the response.
    with suppress(TimeoutError):
        async with asyncio.timeout(DISCARD_TIMEOUT_SECONDS):
            while (await request.receive()).get("more_body"):
                pass
    await send({"type": "http.response.body"})
