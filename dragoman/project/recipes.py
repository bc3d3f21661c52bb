"""The default parameters, and overrides of them by dotted key: recipes and `KEY=VALUE` options."""

from pathlib import Path
from typing import Any

from dragoman.runtime.config import format_unknown_key
from dragoman.runtime.errors import DragomanError
from dragoman.runtime.files import flatten_dict
from dragoman.runtime.yaml_files import parse_yaml, read_yaml

PACKAGE_DIRECTORY = Path(__file__).parent.parent
# A wheel has the project template inside the package; a source checkout has it at its top level.
TEMPLATE_DIRECTORY = (
    PACKAGE_DIRECTORY / "template"
    if (PACKAGE_DIRECTORY / "template").exists()
    else PACKAGE_DIRECTORY.parent
)
# Not the template's params.yaml: in a source checkout, `dvc exp run` overwrites that file.
DEFAULT_PARAMS_PATH = Path(__file__).with_name("default_params.yaml")

Overrides = dict[str, Any]


def flatten_params(params: Any, origin: str = "params.yaml") -> Overrides:
    """{"train": {"epochs": 3}} -> {"train.epochs": 3}"""
    if not isinstance(params, dict):
        raise DragomanError(f"{origin} must contain a mapping of keys to values")
    return flatten_dict(params)


def apply_overrides(params: Any, overrides: Overrides) -> Any:
    """Set existing keys of `params` in place and return it."""
    known_keys = list(flatten_params(params))
    for key, value in overrides.items():
        if key not in known_keys:
            raise DragomanError(f"{key}: {format_unknown_key('setting', key, known_keys)}")
        *sections, name = key.split(".")
        mapping = params
        for section in sections:
            mapping = mapping[section]
        mapping[name] = value
    return params


def load_recipe_overrides(name: str, project: Path) -> Overrides:
    paths = {path.stem: path for path in sorted((project / "recipes").glob("*.yaml"))}
    if name not in paths:
        raise DragomanError(f"unknown recipe {name!r}; available recipes: {', '.join(paths)}")
    return flatten_params(read_yaml(paths[name]) or {}, str(paths[name])) | {"recipe": name}


def parse_assignments(assignments: list[str]) -> Overrides:
    overrides = {}
    for assignment in assignments:
        key, equals_sign, value = assignment.partition("=")
        if not equals_sign:
            raise DragomanError(f"{assignment!r} must have the form KEY=VALUE")
        is_string = key in ("separator", "sheet")  # YAML would not parse `,` or `2024` as strings
        overrides[key] = value.replace("\\t", "\t") if is_string else parse_yaml(value, assignment)
    return overrides


def load_default_params() -> Any:
    return read_yaml(DEFAULT_PARAMS_PATH)


def load_base_params(project: Path) -> Any:
    """Return the params that a recipe overrides: the package's default for each key of `project`.

    A key without a default, such as one of a custom architecture, keeps the project's value.
    """
    params, defaults = read_yaml(project / "params.yaml"), flatten_params(load_default_params())
    return apply_overrides(
        params, {key: defaults[key] for key in flatten_params(params).keys() & defaults}
    )
