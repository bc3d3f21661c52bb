"""Options that several subcommands share."""

from typing import Annotated

from typer import Option

Assignments = Annotated[
    list[str] | None,
    Option(
        "--set", "-S", metavar="KEY=VALUE", help="Override a parameter, such as train.epochs=3."
    ),
]
ReadOptions = Annotated[
    list[str] | None,
    Option("--read", metavar="KEY=VALUE", help="Set a reader option, such as encoding=cp1252."),
]
Recipe = Annotated[str | None, Option(help="Apply this recipe to the default parameters.")]
WithCode = Annotated[
    bool, Option("--with-code", help="Copy the library into the project, to edit the models.")
]
