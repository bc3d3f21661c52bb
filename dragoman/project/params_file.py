"""Editing the text of `params.yaml` without losing its comments."""

import io
from typing import Any

from ruamel.yaml import YAML

from dragoman.migrations.chain import FORMAT_VERSION
from dragoman.migrations.params import migrate_params
from dragoman.project.recipes import Overrides, apply_overrides, flatten_params
from dragoman.runtime.yaml_files import parse_yaml


def dump_yaml(values: Any) -> str:
    """Serialize `values` in the style of the template's files."""
    yaml, stream = YAML(), io.StringIO()
    yaml.width = 1000
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.representer.add_representer(
        type(None), lambda dumper, _: dumper.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    yaml.dump(values, stream)
    return stream.getvalue()


def _load_round_trip(text: str) -> Any:
    yaml = YAML()
    yaml.preserve_quotes = True
    return yaml.load(text)


def override_params_text(text: str, overrides: Overrides) -> str:
    params = _load_round_trip(text)
    current = flatten_params(params)
    changed = {key: value for key, value in overrides.items() if current.get(key) != value}
    return dump_yaml(apply_overrides(params, changed))


def append_corpus_parts(text: str, parts: list[dict[str, Any]]) -> str:
    params = _load_round_trip(text)
    params["corpus"]["parts"].extend(parts)
    return dump_yaml(params)


def migrate_params_text(text: str) -> str:
    """Return `text` in the current format; unchanged if it already has that format."""
    if flatten_params(parse_yaml(text, "params.yaml")).get("format_version") == FORMAT_VERSION:
        return text
    params = _load_round_trip(text)
    if "format_version" not in params:
        params.insert(0, "format_version", 1, "of this file; `dragoman upgrade` sets it")
    return dump_yaml(migrate_params(params, "params.yaml"))
