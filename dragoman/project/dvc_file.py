"""Merging a new template `dvc.yaml` into a project's, which may have stages of its own.

The merge copies text, one block for each stage and each other top-level key, because a YAML
round trip attaches a stage's comments to the stage before it.
"""

import re
from collections.abc import Collection
from textwrap import indent
from typing import Any, NamedTuple

from ruamel.yaml import YAML

from dragoman.project.params_file import dump_yaml
from dragoman.project.recipes import flatten_params
from dragoman.runtime.errors import DragomanError
from dragoman.runtime.files import compute_json_hash
from dragoman.runtime.yaml_files import parse_yaml

COMMENT_PATTERN = re.compile(r"(?<!\S)#.*")
STAGE_PREFIX = "stages."


class _Block(NamedTuple):
    value: Any
    text: str  # with the comment lines above it, and dedented


def compute_dvc_checksums(text: str) -> list[str]:
    """Return a checksum of each block, each item of a top-level collection and each comment."""
    checksums = set()
    for name, block in _split_blocks(text).items():
        values = (block.value, *_list_items(name, block.value))
        checksums |= {_compute_checksum(name, value) for value in values}
    checksums |= {_compute_checksum(comment) for comment in COMMENT_PATTERN.findall(text)}
    return sorted(checksums)


def merge_dvc_file(
    current_text: str, new_text: str, base_checksums: Collection[str]
) -> tuple[str, list[str]]:
    """Return the merged text, and the blocks that both the user and the template changed.

    `base_checksums` describes the template that `current_text` was derived from.
    """

    def is_base(*entry: Any) -> bool:
        return _compute_checksum(*entry) in base_checksums

    current_blocks, merged = _split_blocks(current_text), _split_blocks(new_text)
    conflicts, orphaned_comments = [], ""
    for name, current in current_blocks.items():
        new = merged.get(name)
        user_comments = "".join(
            f"{comment}\n"
            for comment in COMMENT_PATTERN.findall(current.text)
            if not is_base(comment) and comment not in new_text
        )
        if new is None and is_base(name, current.value):
            orphaned_comments += user_comments
        elif new is None:
            merged[name] = current
        elif current.value == new.value or is_base(name, current.value):
            merged[name] = _Block(new.value, user_comments + new.text)
        elif is_base(name, new.value):
            merged[name] = current
        elif type(current.value) is type(new.value) and (items := _list_items(name, new.value)):
            items += [
                item
                for item in _list_items(name, current.value)
                if not is_base(name, item) and item not in items
            ]
            value = type(new.value)(items)  # in a mapping, the user's entry replaces the template's
            merged[name] = _Block(value, user_comments + dump_yaml({name: value}))
        else:
            conflicts.append(name)

    text = orphaned_comments + _join_blocks(merged)
    expected = {name: block.value for name, block in merged.items()}
    if {name: block.value for name, block in _split_blocks(text).items()} != expected:
        raise DragomanError("dvc.yaml cannot be merged; write each stage as an indented block")
    return text, conflicts


def _list_items(name: str, value: Any) -> list[Any]:
    """Return the items that are merged separately: those of a list, and the artifacts."""
    if name == "artifacts" and isinstance(value, dict):
        return list(value.items())
    return list(value) if isinstance(value, list) else []


def _compute_checksum(*entry: Any) -> str:
    return compute_json_hash(repr(entry))[:16]


def _split_blocks(text: str) -> dict[str, _Block]:
    values, lines = parse_yaml(text, "dvc.yaml"), text.split("\n")
    flatten_params(values, "dvc.yaml")  # raises unless it is a mapping
    entries = []  # (name, value, line index of the key)
    for key, node in YAML().compose(text).value:
        has_stages = key.value == "stages"
        entries.append((key.value, None if has_stages else values[key.value], key.start_mark.line))
        for stage, _ in node.value if has_stages else []:
            value = values["stages"][stage.value]
            entries.append((STAGE_PREFIX + stage.value, value, stage.start_mark.line))

    blocks, end = {}, len(lines)
    for name, value, start in reversed(entries):
        while start and lines[start - 1].lstrip()[:1] in ("", "#"):
            start -= 1
        # Comments can have any indentation, so those above the key lose theirs.
        key_index = next(i for i in range(start, len(lines)) if lines[i].lstrip()[:1] not in "#")
        comments = "".join(f"{line.strip()}\n" for line in lines[start:key_index]).lstrip()
        blocks[name] = _Block(value, comments + _dedent_block(lines[key_index:end]))
        end = start
    return dict(reversed(blocks.items()))


def _dedent_block(lines: list[str]) -> str:
    """Remove the first line's indentation. Unlike `textwrap.dedent`, allow outdented comments."""
    width = len(lines[0]) - len(lines[0].lstrip()) if lines else 0
    return re.sub(rf"(?m)^ {{0,{width}}}", "", "\n".join(lines)).rstrip() + "\n"


def _join_blocks(blocks: dict[str, _Block]) -> str:
    stages = [block.text for name, block in blocks.items() if name.startswith(STAGE_PREFIX)]
    return "\n".join(
        block.text + (indent("\n".join(stages), "  ") if name == "stages" else "")
        for name, block in blocks.items()
        if not name.startswith(STAGE_PREFIX)
    )
