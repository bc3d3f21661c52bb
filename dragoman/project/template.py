"""The files that Dragoman writes into a project, and the manifest that records their checksums."""

import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dragoman.migrations.chain import FORMAT_VERSION, migrate
from dragoman.project.dvc_file import compute_dvc_checksums
from dragoman.project.recipes import PACKAGE_DIRECTORY, TEMPLATE_DIRECTORY
from dragoman.project.requirements import format_requirements
from dragoman.runtime.config import Config
from dragoman.runtime.errors import DragomanError
from dragoman.runtime.yaml_files import read_yaml

LIBRARY_DIRECTORY = "dragoman"  # the copy of the package in a project created with --with-code
MANIFEST_FILENAME = ".dragoman-template.json"
# Projects of format 1 have no manifest. This one describes those of version 0.1.0.
FORMAT_1_MANIFEST_PATH = Path(__file__).with_name("format_1_template.json")
PATTERN_FILES = (".gitignore", ".gitattributes", ".dvcignore", ".dvc/.gitignore")
TEMPLATE_PATTERNS = (
    *PATTERN_FILES,
    *(".dvc/config", "dvc.yaml", "stages/*.py", "recipes/*.yaml", "sample/*.tsv"),
)
README = """\
# A Dragoman project

    pip install --requirement requirements.txt    # the version that this project is pinned to
    dvc repro                                     # train and evaluate, as params.yaml specifies
    dragoman translate data/models/MODEL          # translate standard input
    mlflow ui                                     # compare runs
    dragoman upgrade                              # after installing a newer version

The report is `data/report/index.html`.
"""
README_WITH_CODE = """
The stages run the copy of the library in `dragoman/`, which you can edit.
`python -m dragoman translate` translates with that copy.
"""


class TemplateManifest(Config):
    """The template as it was written, so that `dragoman upgrade` can detect the user's edits."""

    format_version: int
    file_checksums: dict[str, str]
    dvc_checksums: list[str]


def build_template_files(with_code: bool) -> dict[str, bytes]:
    """Return the content of each template file, by its path in the project."""
    if (TEMPLATE_DIRECTORY / MANIFEST_FILENAME).exists():
        raise DragomanError(
            "a project's copy of the library cannot create or upgrade projects; "
            "run `dragoman` instead of `python -m dragoman`"
        )
    files = {
        path.relative_to(TEMPLATE_DIRECTORY).as_posix(): path.read_bytes()
        for pattern in TEMPLATE_PATTERNS
        for path in sorted(TEMPLATE_DIRECTORY.glob(pattern))
    }
    files["README.md"] = (README + README_WITH_CODE * with_code).encode()
    files["requirements.txt"] = format_requirements().encode()
    if with_code:
        for name in list_library_files(PACKAGE_DIRECTORY):
            if not name.startswith("template/"):
                files[f"{LIBRARY_DIRECTORY}/{name}"] = (PACKAGE_DIRECTORY / name).read_bytes()
    else:  # the pipeline depends on the pin instead of the library's directory
        files["dvc.yaml"] = re.sub(
            rb"\bcode: dragoman\b", b"code: requirements.txt", files["dvc.yaml"]
        )
    return files


def list_library_files(directory: Path) -> list[str]:
    """Return the relative paths of a package's files, without generated ones."""
    paths = (path.relative_to(directory) for path in sorted(directory.rglob("*")) if path.is_file())
    return [path.as_posix() for path in paths if not {"__pycache__", ".DS_Store"} & set(path.parts)]


def compute_content_checksum(content: bytes | None) -> str | None:
    return None if content is None else hashlib.sha256(content).hexdigest()[:16]


def format_manifest(files: dict[str, bytes]) -> bytes:
    manifest: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "file_checksums": {name: compute_content_checksum(files[name]) for name in sorted(files)},
        "dvc_checksums": compute_dvc_checksums(files["dvc.yaml"].decode()),
    }
    return f"{json.dumps(manifest, indent=1)}\n".encode()


def load_manifest(project: Path) -> TemplateManifest:
    path = project / MANIFEST_FILENAME
    values = read_yaml(path if path.exists() else FORMAT_1_MANIFEST_PATH)  # YAML includes JSON
    return TemplateManifest.parse(migrate(values, {}, str(path)), f"{path} is corrupt: manifest")


def write_files(project: Path, files: Mapping[str, bytes | None]) -> None:
    """Write each file into `project`; delete those whose content is None."""
    for name, content in files.items():
        path = project / name
        if content is None:
            path.unlink(missing_ok=True)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
