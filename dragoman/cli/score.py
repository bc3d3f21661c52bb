"""`dragoman score`."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option
from typer.core import TyperCommand

from dragoman.cli.options import ReadOptions
from dragoman.runtime.errors import DragomanError

commands = typer.Typer()

VARIADIC_OPTIONS = ("--model", "--hypothesis")


class ScoreCommand(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Repeat a variadic option before each value; `b` in `--hypothesis a b` is no reference."""
        expanded: list[str] = []
        option = ""
        for argument in args:
            if argument.startswith("-"):
                option = argument.partition("=")[0]
            elif option in VARIADIC_OPTIONS and expanded[-1] != option:
                expanded.append(option)
            expanded.append(argument)
        return super().parse_args(ctx, expanded)


@commands.command("score", cls=ScoreCommand)
def run_score_command(
    test_files: Annotated[
        list[Path] | None,
        Argument(metavar="TEST [TEST]...", help="A table, or a source file and its references."),
    ] = None,
    models: Annotated[
        list[Path] | None,
        Option("--model", metavar="DIR...", help="Model directories, or projects."),
    ] = None,
    hypotheses: Annotated[
        list[Path] | None,
        Option("--hypothesis", metavar="FILE...", help="Outputs, with one line for each row."),
    ] = None,
    tokenize: Annotated[
        Literal["auto", "13a", "intl", "zh", "char", "none"], Option(help="BLEU's tokenizer.")
    ] = "auto",
    lowercase: Annotated[bool, Option("--lowercase", help="Ignore case.")] = False,
    read_options: ReadOptions = None,
    print_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    report_path: Annotated[
        Path | None,
        Option("--report", metavar="PATH", help="Write the report: FILE.html, or a directory."),
    ] = None,
) -> None:
    """Score models and external systems' outputs on a test set, and test their differences."""
    if not test_files:
        raise DragomanError("no TEST file was given; it must precede --model and --hypothesis")
    if not (models or hypotheses):
        raise DragomanError("there is nothing to score; give --model or --hypothesis")
    from dragoman.corpus.given_sets import read_test_set
    from dragoman.project.recipes import parse_assignments
    from dragoman.project.scoring import score_systems

    test_set = read_test_set(test_files, parse_assignments(read_options or []))
    scores = score_systems(test_set, models or [], hypotheses or [], tokenize, lowercase)
    if print_json:
        print(json.dumps(scores.to_dict(), indent=2, ensure_ascii=False))
    else:
        print(*scores.format_lines(), sep="\n")
    if report_path:
        scores.write_report(report_path)
