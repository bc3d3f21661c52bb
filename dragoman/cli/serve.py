"""`dragoman serve`."""

import ipaddress
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from dragoman.cli.options import ReadOptions
from dragoman.cli.translator_options import (
    Device,
    Engine,
    Glossary,
    TranslationMemory,
    parse_terminology_options,
)
from dragoman.runtime.errors import DragomanError

commands = typer.Typer()


@commands.command("serve")
def run_serve_command(
    model_directories: Annotated[
        list[Path] | None,
        Argument(metavar="[MODEL_DIR]...", help="Default: this project's models, best first."),
    ] = None,
    host: Annotated[
        str, Option(help="The address to listen on. 0.0.0.0 admits other machines.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 selects a free port.")] = 8000,
    allowed_hosts: Annotated[
        list[str] | None,
        Option("--allow-host", metavar="NAME", help="A DNS name that clients may connect by."),
    ] = None,
    device: Device = "auto",
    engine: Engine = "auto",
    glossary: Glossary = None,
    translation_memory: TranslationMemory = None,
    read_options: ReadOptions = None,
) -> None:
    """Serve a web page and LibreTranslate's API for one or more models."""
    from dragoman.translation.project_models import list_project_models

    if not (paths := model_directories or list_project_models(Path())):
        raise DragomanError(
            "the current directory has no trained model under data/models; "
            "give a MODEL_DIR, or run `dvc repro` in a project"
        )
    terminology = parse_terminology_options(glossary, translation_memory, read_options)

    from dragoman.serving.served_models import load_models
    from dragoman.serving.server import create_listening_socket, run_server

    with create_listening_socket(host, port) as listener:
        models = load_models(paths, device=device, engine=engine, **terminology)
        for model in models:
            translator = model.translator
            print(f"{model.name}: {translator.directory.path} ({translator.engine_name} engine)")
        address, port = listener.getsockname()[:2]
        if not ipaddress.ip_address(address).is_loopback:
            print(f"warning: anyone who can reach port {port} of this machine can use the models")
        if ipaddress.ip_address(address).is_unspecified:
            address = "::1" if ":" in address else "127.0.0.1"
        url_host = f"[{address}]" if ":" in address else address
        print(f"serving on http://{url_host}:{port} (Ctrl-C stops it)", flush=True)
        run_server(models, listener, [host, *(allowed_hosts or [])])
