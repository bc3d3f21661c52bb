"""`dragoman experiment`: a recipe as overrides of `dvc exp run`."""

import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from dragoman.project.recipes import (
    Overrides,
    apply_overrides,
    flatten_params,
    load_base_params,
    load_recipe_overrides,
)
from dragoman.project.subprocesses import find_project_root, run_dvc, run_git
from dragoman.runtime.errors import DragomanError
from dragoman.runtime.yaml_files import parse_yaml, read_yaml

# Sections that describe the project's data and hardware, and so are not reset to the defaults.
PROJECT_SECTIONS = ("format_version", "corpus", "machine")


def run_experiment(recipe: str, arguments: list[str]) -> int:
    """Run `dvc exp run` with the values of `recipe` and return its exit status."""
    project = find_project_root()
    overrides = compute_experiment_overrides(project, recipe, arguments)
    options = [f"--set-param={key}={format_override(value)}" for key, value in overrides.items()]
    return run_dvc("exp", "run", *options, *arguments, cwd=project)


def compute_experiment_overrides(project: Path, recipe: str, arguments: list[str]) -> Overrides:
    """Return the values of params.yaml that `recipe` changes; refuse to replace an unsaved one."""
    current = flatten_params(read_yaml(project / "params.yaml"))
    committed = _read_revision_params(project, "HEAD")
    previous_recipe = {}
    with suppress(DragomanError):  # there was no previous recipe, or its file was deleted
        previous_recipe = _resolve_recipe(project, current.get("recipe") or "")

    requested: Overrides = {}
    for section in PROJECT_SECTIONS:
        keys = [key for key in previous_recipe if _get_section(key) == section]
        if all(current[key] == previous_recipe[key] for key in keys):  # undo the previous recipe
            requested |= {key: committed.get(key, current[key]) for key in keys}
    requested |= _resolve_recipe(project, recipe)
    overrides = {key: value for key, value in requested.items() if value != current[key]}

    explicit_keys = re.findall(r"(?:^|\s|-S|--set-param=)([\w.]+)=", " ".join(arguments))
    replaced = {
        key: current[key]
        for key in overrides
        if key not in ("recipe", *explicit_keys)
        and (key, current[key]) not in previous_recipe.items()
    }
    if not {"--temp", "--queue"} & set(arguments):  # these leave params.yaml unchanged
        _validate_values_saved(project, replaced, committed)
    for assignment in _format_assignments(replaced):
        print(f"not carried over: {assignment}", file=sys.stderr)
    return overrides


def _resolve_recipe(project: Path, recipe: str) -> Overrides:
    """Return every value that `recipe` determines, whether it sets it or takes the default."""
    overrides = load_recipe_overrides(recipe, project)
    values = flatten_params(apply_overrides(load_base_params(project), overrides))
    names_corpus = "corpus.parts" in overrides
    return {
        key: value
        for key, value in values.items()
        if key in overrides
        or _get_section(key) not in PROJECT_SECTIONS
        or (names_corpus and _get_section(key) == "corpus")
    }


def _validate_values_saved(project: Path, values: Overrides, committed: Overrides) -> None:
    """Raise unless the last commit or one of its DVC experiments has each of `values`."""
    unsaved = {key: value for key, value in values.items() if (key, value) not in committed.items()}
    options = ("--format=%(objectname)", "--contains=HEAD", "--sort=-committerdate")
    for revision in run_git("for-each-ref", *options, "refs/exps/??/**", cwd=project).split():
        if not unsaved:
            return
        saved = _read_revision_params(project, revision).items()
        unsaved = {key: value for key, value in unsaved.items() if (key, value) not in saved}
    if unsaved:
        raise DragomanError(
            "the recipe would overwrite uncommitted edits of params.yaml: "
            f"{', '.join(_format_assignments(unsaved))}; commit or revert them, "
            "or pass them with -S to use them in this experiment"
        )


def _read_revision_params(project: Path, revision: str) -> Overrides:
    name = f"{revision}:./params.yaml"
    return flatten_params(parse_yaml(run_git("show", name, cwd=project), name), name)


def _get_section(key: str) -> str:
    return key.partition(".")[0]


def _format_assignments(values: Overrides) -> list[str]:
    return [f"{key}={format_override(value)}" for key, value in values.items()]


def format_override(value: Any) -> str:
    """Serialize `value` in Hydra's override grammar, which `dvc exp run -S` uses."""
    match value:
        case None:
            return "null"
        case bool():
            return str(value).lower()
        case list():
            return f"[{','.join(map(format_override, value))}]"
        case dict():
            items = (f"{key}:{format_override(item)}" for key, item in value.items())
            return f"{{{','.join(items)}}}"
        case str():
            # Backslashes are special only before a quote, including the closing one, and before ${.
            escaped = re.sub(r"(\\*)('|\$\{)", r"\1\1\\\2", value)
            return "'" + re.sub(r"(\\+)\Z", r"\1\1", escaped) + "'"
    return repr(value)
