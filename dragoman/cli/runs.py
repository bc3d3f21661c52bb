"""The subcommands that compare and deploy runs."""

import json
from enum import StrEnum
from typing import Annotated

import typer
from typer import Argument, Option

commands = typer.Typer()

REGRESSION_EXIT_STATUS = 3  # 1 is an error, and 2 is invalid usage


class TableFormat(StrEnum):
    MARKDOWN = "markdown"
    LATEX = "latex"
    CSV = "csv"


@commands.command("compare")
def run_compare_command(
    a: Annotated[str, Argument(help="A DVC experiment, a git revision, or `workspace`.")],
    b: Annotated[str, Argument(help="The same. REVISION:MODEL selects one model.")],
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    as_markdown: Annotated[bool, Option("--markdown", help="Print Markdown.")] = False,
    fail_if_worse: Annotated[
        bool,
        Option(
            "--fail-if-worse",
            help=f"Exit with status {REGRESSION_EXIT_STATUS} if B is significantly worse than A.",
        ),
    ] = False,
) -> None:
    """Test whether the scores of two runs differ significantly, on validation first."""
    if as_json and as_markdown:
        raise typer.BadParameter("--json and --markdown are mutually exclusive")
    from dragoman.project import compare

    comparisons = compare.compare_revisions(a, b)
    if as_json:
        values = compare.convert_comparisons_to_dict(comparisons)
        print(json.dumps(values, indent=2, ensure_ascii=False))
    elif as_markdown:
        print(compare.format_comparisons_as_markdown(comparisons))
    else:
        print(compare.format_comparisons_as_text(comparisons))
    if fail_if_worse and (regressions := [item for item in comparisons if item.is_regression]):
        headings = "; ".join(item.format_heading() for item in regressions)
        typer.echo(f"regression: {b} is significantly worse than {a} ({headings})", err=True)
        raise typer.Exit(REGRESSION_EXIT_STATUS)


@commands.command("table")
def run_table_command(
    revisions: Annotated[
        list[str] | None,
        Argument(
            metavar="[REVISION]...",
            help="As for `compare`. Default: the workspace and the current commit's experiments.",
        ),
    ] = None,
    table_format: Annotated[
        TableFormat, Option("--format", help="The output format.")
    ] = TableFormat.MARKDOWN,
) -> None:
    """Print runs with their scores and the params that differ; average over `train.seed`."""
    from dragoman.project.table import load_table
    from dragoman.project.table_formats import FORMATTERS

    print(FORMATTERS[table_format](load_table(revisions or [])), end="")


@commands.command("register")
def run_register_command(
    name: Annotated[str, Argument(help="The name in MLflow's model registry.")],
    alias: Annotated[str | None, Option(help="Point this alias at the version.")] = None,
    model: Annotated[
        str | None, Option(help="A key of `models`. Default: the best validation chrF++.")
    ] = None,
) -> None:
    """Register the workspace's committed model in MLflow."""
    from dragoman.project.register import register_workspace_model

    register_workspace_model(name, alias, model)
