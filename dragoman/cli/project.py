"""The subcommands that run and maintain a project."""

import typer

from dragoman.cli.options import WithCode

commands = typer.Typer()


@commands.command("upgrade")
def run_upgrade_command(with_code: WithCode = False) -> None:
    """Migrate the current project to this version, in one git commit."""
    from dragoman.project.upgrade import upgrade_project

    upgrade_project(with_code)


@commands.command(
    "experiment", context_settings={"allow_extra_args": True, "ignore_unknown_options": True}
)
def run_experiment_command(context: typer.Context, recipe: str) -> None:
    """Run a recipe. Further arguments are passed to `dvc exp run`."""
    from dragoman.project.experiment import run_experiment

    raise typer.Exit(run_experiment(recipe, context.args))


@commands.command("freeze-split")
def run_freeze_split_command() -> None:
    """Keep the last run's validation and test sets, however the corpus grows."""
    from dragoman.project.freeze_split import freeze_split
    from dragoman.project.subprocesses import find_project_root

    freeze_split(find_project_root())


@commands.command("verify")
def run_verify_command() -> None:
    """Rerun the last commit in a fresh clone, and compare its metrics."""
    from dragoman.project.verify import verify_project

    verify_project()
