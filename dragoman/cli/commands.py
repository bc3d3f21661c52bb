"""The application. Each subcommand imports its own dependencies, so that all start quickly."""

from typing import Annotated

import typer
from typer import Option

from dragoman import __version__
from dragoman.cli import init, inspection, project, runs, score, serve, translate

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for module in (init, inspection, translate, serve, score, runs, project):
    app.add_typer(module.commands)


def _print_version(requested: bool) -> None:
    if requested:
        print(f"dragoman {__version__}")
        raise typer.Exit


@app.callback()
def parse_global_options(
    version: Annotated[
        bool,
        Option("--version", callback=_print_version, is_eager=True, help="Print the version."),
    ] = False,
) -> None:
    """Train, evaluate and run machine translation models on a parallel corpus."""
