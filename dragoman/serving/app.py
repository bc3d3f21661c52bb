"""The HTTP routes: the page, its endpoint, and LibreTranslate's API."""

import asyncio
import mimetypes
import sys
import traceback
from collections.abc import Callable, Collection, Sequence
from http import HTTPStatus
from pathlib import PureWindowsPath
from typing import Any
from urllib.parse import quote

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from dragoman.runtime.errors import DragomanError
from dragoman.serving.document_process import translate_in_job
from dragoman.serving.downloads import Download, DownloadStore
from dragoman.serving.errors import HttpError
from dragoman.serving.middleware import RequestGuard
from dragoman.serving.page import STATIC_DIRECTORY, render_page
from dragoman.serving.parameters import (
    FileParameters,
    Parameters,
    SentenceParameters,
    TextParameters,
    parse_parameters,
)
from dragoman.serving.scheduled_translator import ScheduledTranslator
from dragoman.serving.scheduler import Job, Scheduler
from dragoman.serving.served_models import (
    AUTO_LANGUAGE,
    ServedModel,
    list_languages,
    select_model,
)
from dragoman.serving.texts import translate_sentences, translate_texts, validate_line_count

MAX_FILENAME_CHARACTERS = 255


def create_app(
    models: Sequence[ServedModel], scheduler: Scheduler, allowed_hosts: Collection[str]
) -> FastAPI:
    # FastAPI's documentation pages load scripts from a CDN, and its telemetry records exceptions.
    app = FastAPI(openapi_url=None, telemetry={"tracing": False, "metrics": False, "logs": False})
    app.add_middleware(RequestGuard, allowed_hosts=allowed_hosts)
    app.add_exception_handler(DragomanError, _handle_error)
    app.add_exception_handler(HTTPException, _handle_error)
    mimetypes.add_type("text/javascript", ".js")  # the Windows registry may say text/plain
    app.mount("/static", StaticFiles(directory=STATIC_DIRECTORY))
    page, languages, downloads = render_page(models), list_languages(models), DownloadStore()

    async def run_job(
        request: Request,
        schema: type[Parameters],
        translate: Callable[[Parameters, ServedModel, ScheduledTranslator], dict[str, Any]],
    ) -> Response:
        """Parse, translate and serialize in a job, which is cancelled if the client disconnects."""
        body, content_type = request.state.body, request.headers.get("content-type", "")
        job = Job(len(body))

        def create_response() -> Response:
            try:
                parameters = parse_parameters(schema, content_type, body)
                model = select_model(models, parameters.model, parameters.source, parameters.target)
                translator = ScheduledTranslator(model.translator, scheduler, job)
                return JSONResponse(translate(parameters, model, translator))
            except Exception as error:
                return _create_error_response(request, error)

        response = scheduler.submit_job(job, create_response)
        disconnection = asyncio.ensure_future(request.receive())  # the body has been read
        disconnection.add_done_callback(lambda _: scheduler.cancel_job(job))
        try:
            return await asyncio.wrap_future(response)
        finally:
            disconnection.cancel()

    @app.get("/")
    async def get_page() -> Response:
        return HTMLResponse(page)

    @app.post("/sentences")
    async def post_sentences(request: Request) -> Response:
        return await run_job(request, SentenceParameters, _translate_for_page)

    @app.get("/languages")
    async def get_languages() -> Response:
        return JSONResponse(languages)

    @app.post("/translate")
    async def post_translate(request: Request) -> Response:
        return await run_job(request, TextParameters, _translate_text)

    @app.post("/translate_file")
    async def post_translate_file(request: Request) -> Response:
        def translate_upload(
            parameters: FileParameters, model: ServedModel, translator: ScheduledTranslator
        ) -> dict[str, Any]:
            validate_line_count("file", [parameters.file.content.decode("latin-1")])
            # A client may send a path, with either kind of separator.
            path = PureWindowsPath(parameters.file.name[-MAX_FILENAME_CHARACTERS:])
            language = model.scores.languages[1]
            document = translate_in_job(
                translator,
                parameters.file.content,
                path.name,
                tag=parameters.tag,
                language=language,
            )
            filename = f"{path.stem or 'file'}.{language or 'translated'}{path.suffix}"
            token = downloads.add_download(Download(filename, document.content))
            return {
                "translatedFileUrl": str(request.url_for("get_download", token=token)),
                "filename": filename,
                "segmentCount": document.segment_count,
                "flaggedCount": document.flagged_count,
            }

        return await run_job(request, FileParameters, translate_upload)

    @app.get("/download_file/{token}")
    async def get_download(token: str) -> Response:
        filename, content = downloads.get_download(token)
        disposition = f"attachment; filename*=UTF-8''{quote(filename, safe='')}"
        return Response(
            content, 200, {"content-disposition": disposition}, "application/octet-stream"
        )

    return app


def _translate_text(
    parameters: TextParameters, model: ServedModel, translator: ScheduledTranslator
) -> dict[str, Any]:
    texts, tag = parameters.q if isinstance(parameters.q, list) else [parameters.q], parameters.tag
    validate_line_count("q", texts)
    if parameters.format == "html":  # without alternatives, as in LibreTranslate
        n_best_lists = [[_translate_html(translator, text, tag)] for text in texts]
    else:
        n_best_lists = translate_texts(translator, texts, parameters.alternatives + 1, tag)
    columns: dict[str, list[Any]] = {"translatedText": [best for best, *_ in n_best_lists]}
    if parameters.alternatives:
        columns["alternatives"] = [alternatives for _, *alternatives in n_best_lists]
    if parameters.source == AUTO_LANGUAGE:  # the language is assumed, not detected
        language = {"confidence": 0, "language": model.source_language}
        columns["detectedLanguage"] = [language] * len(texts)
    if isinstance(parameters.q, list):
        return columns
    return {key: column[0] for key, column in columns.items()}


def _translate_for_page(
    parameters: SentenceParameters, _: ServedModel, translator: ScheduledTranslator
) -> dict[str, Any]:
    validate_line_count("q", [parameters.q])
    return {
        "lines": [
            {"text": text, "sentences": [record.to_dict() for record in records]}
            for text, records in translate_sentences(translator, parameters.q, parameters.tag)
        ]
    }


def _translate_html(translator: ScheduledTranslator, text: str, tag: str | None) -> str:
    # The encoding overrides a charset that the text declares.
    document = translate_in_job(
        translator, text.encode(), "q", format="html", tag=tag, encoding="utf-8"
    )
    return document.content.decode()


async def _handle_error(request: Request, error: Exception) -> Response:
    return _create_error_response(request, error)


def _create_error_response(request: Request, error: Exception) -> Response:
    """Return LibreTranslate's error object."""
    if isinstance(error, HTTPException):
        message = f"{request.method} {request.scope['path']}: {error.detail}"
        return JSONResponse({"error": message}, error.status_code, error.headers)
    if isinstance(error, DragomanError):
        status = error.status if isinstance(error, HttpError) else HTTPStatus.BAD_REQUEST
        message = str(error).replace("set --encoding", "save the file as UTF-8")
        return JSONResponse({"error": message}, status)
    # The exception's message may quote the request, so only its sender gets it.
    frames = "".join(traceback.format_tb(error.__traceback__))
    print(f"internal error: {type(error).__name__}\n{frames}", end="", file=sys.stderr, flush=True)
    return JSONResponse({"error": f"internal error: {error!r}"}, HTTPStatus.INTERNAL_SERVER_ERROR)
