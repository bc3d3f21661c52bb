"""`dragoman inspect`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from dragoman.cli.options import Assignments, ReadOptions, Recipe

commands = typer.Typer()


@commands.command("inspect")
def run_inspect_command(
    files: Annotated[list[Path], Argument(metavar="FILE [FILE]")],
    print_pairs: Annotated[
        bool, Option("--pairs", help="Print the pairs that pass the filters, as JSON Lines.")
    ] = False,
    read_all: Annotated[bool, Option("--all", help="Read all rows, not the first 20,000.")] = False,
    suspects: Annotated[
        Path | None,
        Option(metavar="CSV", help="Write the pairs least likely to be translations to this file."),
    ] = None,
    read_options: ReadOptions = None,
    recipe: Recipe = None,
    assignments: Assignments = None,
) -> None:
    """Show how a corpus will be parsed and filtered."""
    from dragoman.project.inspection import inspect_corpus

    inspect_corpus(
        files, read_options or [], recipe, assignments or [], print_pairs, read_all, suspects
    )
