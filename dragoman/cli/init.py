"""`dragoman init`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option
from typer.core import TyperCommand

from dragoman.cli.options import Assignments, ReadOptions, Recipe, WithCode
from dragoman.runtime.errors import DragomanError

FILE_LIST_OPTIONS = ("--corpus", "--validation", "--test")
PATH_SEPARATOR = "\0"  # cannot occur in an argument

commands = typer.Typer()


class FileListCommand(TyperCommand):
    """Joins the arguments after each of `FILE_LIST_OPTIONS`; Click has no variadic options."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        joined: list[str] = []
        for argument in args:
            option, equals_sign, _ = joined[-1].partition("=") if joined else ("", "", "")
            if option in FILE_LIST_OPTIONS and not argument.startswith("-"):
                joined[-1] += (PATH_SEPARATOR if equals_sign else "=") + argument
            elif option in FILE_LIST_OPTIONS and not equals_sign:
                raise DragomanError(f"{option} requires a file")
            else:
                joined.append(argument)
        return super().parse_args(ctx, joined)


@commands.command("init", cls=FileListCommand)
def run_init_command(
    directory: Annotated[
        Path | None, Argument(metavar="DIRECTORY", help="The new project's directory.")
    ] = None,
    recipe: Recipe = None,
    corpus: Annotated[
        list[str] | None, Option(metavar="FILE [FILE]", help="A table, or two line-aligned files.")
    ] = None,
    validation: Annotated[
        list[str] | None,
        Option(
            metavar="FILE [FILE]...",
            help="The validation set: a table, or a source file and its reference files. "
            "By default it is sampled from the corpus.",
        ),
    ] = None,
    test: Annotated[
        list[str] | None,
        Option(metavar="FILE [FILE]...", help="A test set, likewise. Repeat it for each set."),
    ] = None,
    time_budget: Annotated[
        float | None, Option(metavar="MINUTES", help="Size the models to train within this time.")
    ] = None,
    start_from: Annotated[
        Path | None,
        Option(
            metavar="MODEL",
            help="Fine-tune this model: a Dragoman model directory, or a Marian, M2M-100, NLLB or "
            "T5 model, by its directory or its name on the Hugging Face Hub.",
        ),
    ] = None,
    read_options: ReadOptions = None,
    assignments: Assignments = None,
    with_code: WithCode = False,
) -> None:
    """Create a project, ready for `dvc repro`."""
    for option, values in (("--corpus", corpus), ("--validation", validation)):
        if values and len(values) > 1:
            raise DragomanError(f"{option} may occur once; add more to corpus.parts in params.yaml")
    corpus_files = _split_paths(corpus[0]) if corpus else []
    validation_files = _split_paths(validation[0]) if validation else []
    test_file_lists = list(map(_split_paths, test or []))
    directory = directory or _pop_directory([corpus_files, validation_files, *test_file_lists])

    from dragoman.project.create import create_project

    create_project(
        *(directory, recipe, corpus_files, read_options or [], assignments or [], start_from),
        with_code=with_code,
        validation_files=validation_files,
        test_file_lists=test_file_lists,
        time_budget_minutes=time_budget,
    )


def _split_paths(value: str) -> list[Path]:
    return list(map(Path, value.split(PATH_SEPARATOR)))


def _pop_directory(file_lists: list[list[Path]]) -> Path:
    """Remove the directory from the file list that it follows, as in `--corpus A B DIRECTORY`."""
    candidates = [files for files in file_lists if len(files) > 1 and not files[-1].is_file()]
    if not candidates:
        raise DragomanError("the argument DIRECTORY, for the new project, is missing")
    if len(candidates) > 1:
        names = " and ".join(str(files[-1]) for files in candidates)
        raise DragomanError(f"{names} are not files, but only one of them can be DIRECTORY")
    return candidates[0].pop()
