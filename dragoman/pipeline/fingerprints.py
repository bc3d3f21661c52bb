"""Code fingerprints: hashes of syntax trees, which ignore comments, docstrings and formatting."""

import ast
import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

from dragoman.runtime.errors import DragomanError
from dragoman.runtime.files import compute_json_hash

PACKAGE_DIRECTORY = Path(__file__).parent.parent
RESOURCE_NAME_PATTERN = re.compile(r"[\w-]{1,100}\.\w{1,10}", re.ASCII)
# Only a wheel contains `template/`.
EXCLUDED_PATH_PATTERN = re.compile(r"^dragoman/template$|/__pycache__$|/\.|~$")


def list_stage_names(model_names: Iterable[str]) -> list[str]:
    """Return the stages after `check` in topological order, `decode@gru` as `decode-gru`."""
    model_stages = [
        f"{step}-{model_name}"
        for model_name in model_names
        for step in ("train", "decode", "score")
    ]
    return ["download", "normalise", "split", "bpe", "convert", *model_stages, "report"]


def get_stage_fingerprint(stage_name: str) -> str:
    """Return the fingerprint of the code that a stage, such as `train-gru`, imports."""
    return _hash_files(find_stage_files(stage_name))


def compute_package_fingerprint() -> str:
    """Return the fingerprint of the whole library, which is equal for every kind of install."""
    return _hash_files(_list_files(PACKAGE_DIRECTORY))


def compute_source_checksum() -> str:
    """Hash the bytes of the library and of `stages/`: a test for changes that parses nothing."""
    files = _list_files(PACKAGE_DIRECTORY) | _list_files(Path("stages"))
    contents = (os.fsencode(name) + b"\0" + _read_source(path) for name, path in files.items())
    return hashlib.sha256(b"\0".join(contents)).hexdigest()


def find_stage_files(stage_name: str) -> dict[str, Path]:
    """Return the modules that a stage imports, transitively, and the resources that they name.

    The keys are paths relative to the project or the install, such as `dragoman/models/gru.py`.
    """
    entry_point, _, model_name = stage_name.replace("@", "-").partition("-")
    if entry_point == "train" and _is_statistical(model_name):
        entry_point = "fit"
    pending = [f"stages.{entry_point}"]
    if model_name:  # an architecture is imported by name
        pending.append(f"dragoman.models.{model_name}")
    files: dict[str, Path] = {}
    visited_names = set()
    while pending:
        if (module_name := pending.pop()) in visited_names:
            continue
        visited_names.add(module_name)
        if (path := _find_module_file(module_name)) is None:
            continue
        files[_get_relative_name(path)] = path
        package_name = module_name if path.stem == "__init__" else module_name.rpartition(".")[0]
        pending += [module_name.rpartition(".")[0], *_iter_imports(path, package_name)]
        for resource in _iter_resources(path):
            if resource.suffix == ".py":  # a script, such as the one that MLflow stores
                pending.append(f"{package_name}.{resource.stem}")
            else:
                files[_get_relative_name(resource)] = resource
    return files


def _is_statistical(model_name: str) -> bool:
    """Decide from the module's imports, because importing an architecture may import torch."""
    path = _find_module_file(f"dragoman.models.{model_name}")
    names = _iter_imports(path, "dragoman.models") if path else ()
    return any(name.endswith(".StatisticalArchitecture") for name in names)


def _list_files(directory: Path) -> dict[str, Path]:
    """Return the source files by relative name. Hidden files and backups come from editors."""
    paths: dict[str, Path] = {}
    for parent, subdirectories, filenames in os.walk(directory):
        prefix = _get_relative_name(Path(parent))
        subdirectories[:] = [
            name for name in subdirectories if not EXCLUDED_PATH_PATTERN.search(f"{prefix}/{name}")
        ]
        paths |= {f"{prefix}/{name}": Path(parent, name) for name in filenames}
    return {
        name: paths[name]
        for name in sorted(paths)
        if not EXCLUDED_PATH_PATTERN.search(name) and paths[name].is_file()
    }


def _get_relative_name(path: Path) -> str:
    return (path.relative_to(PACKAGE_DIRECTORY.parent) if path.is_absolute() else path).as_posix()


def _find_module_file(module_name: str) -> Path | None:
    """Return the source of a module of the library or of `stages/`, else None."""
    parts = module_name.split(".")
    if parts[0] not in ("dragoman", "stages"):
        return None
    stem = (PACKAGE_DIRECTORY.parent if parts[0] == "dragoman" else Path()).joinpath(*parts)
    for path in (stem / "__init__.py", stem.with_suffix(".py")):
        # On a case-insensitive file system, the class `Engine` would otherwise match `engine.py`.
        if path.is_file() and stem.name in (entry.stem for entry in stem.parent.iterdir()):
            return path
    return None


def _iter_imports(path: Path, package_name: str) -> Iterator[str]:
    """Yield every dotted name that an import statement, in a function too, may load."""
    for node in _list_runtime_nodes(_read_source(path), path):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module_name = resolve_name("." * node.level + (node.module or ""), package_name)
            yield module_name
            yield from (f"{module_name}.{alias.name}" for alias in node.names)


def _iter_resources(path: Path) -> Iterator[Path]:
    """Yield the files in the directory of `path` that a string literal in it names."""
    for node in _list_runtime_nodes(_read_source(path), path):
        match node:
            case ast.Constant(str(name)) if RESOURCE_NAME_PATTERN.fullmatch(name):
                if path.with_name(name).is_file():
                    yield path.with_name(name)


def _hash_files(files: dict[str, Path]) -> str:
    hashes = {name: _hash_source(_read_source(path), path) for name, path in files.items()}
    return compute_json_hash(hashes)


def _read_source(path: Path) -> bytes:
    return path.read_bytes().replace(b"\r\n", b"\n")


@cache
def _parse_source(source: bytes, path: Path) -> ast.Module:
    try:
        return ast.parse(source)
    except SyntaxError as error:
        raise DragomanError(f"{path}, line {error.lineno}: {error.msg}") from None


@cache
def _list_runtime_nodes(source: bytes, path: Path) -> list[ast.AST]:
    """Return the imports and constants, except those under `if TYPE_CHECKING:`."""
    nodes: list[ast.AST] = [_parse_source(source, path)]
    for node in nodes:
        match node:
            case ast.If(test=ast.Name("TYPE_CHECKING") | ast.Attribute(attr="TYPE_CHECKING")):
                nodes += node.orelse
            case _:
                nodes += ast.iter_child_nodes(node)
    return [node for node in nodes if isinstance(node, (ast.Import, ast.ImportFrom, ast.Constant))]


@cache
def _hash_source(source: bytes, path: Path) -> str:
    if path.suffix == ".py":
        source = serialize_syntax_tree(_parse_source(source, path)).encode()
    return hashlib.sha256(source).hexdigest()


def serialize_syntax_tree(node: Any) -> str:
    """Serialize a tree without docstrings, identically on every supported Python version.

    `ast.dump` differs between versions, which add fields that are empty for older syntax.
    """
    if isinstance(node, list):
        return ",".join(filter(None, map(serialize_syntax_tree, node)))
    match node:
        case ast.Expr(ast.Constant()) | ast.Pass():
            return ""
        case ast.Assign([ast.Name("__version__")]):  # a version bump reruns nothing
            return ""
        case ast.Constant(value):
            return f"Constant({value!a})"
        case ast.JoinedStr(values):  # some versions add empty literals to an f-string
            parts = [part for part in values if getattr(part, "value", None) != ""]
            return f"JoinedStr({serialize_syntax_tree(parts)})"
        case ast.AST():
            fields = (
                f"{name}=[{text}]"
                for name, child in ast.iter_fields(node)
                if child is not None and (text := serialize_syntax_tree(child))
            )
            return f"{type(node).__name__}({','.join(fields)})"
    return ascii(node)
