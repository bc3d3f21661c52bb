"""A project's `requirements.txt`, which pins the running version of Dragoman.

Dragoman is not on PyPI, where its name may belong to another package. A pin therefore names a
URL, or else disables the package index.
"""

import json
import re
from contextlib import suppress
from importlib.metadata import distributions
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from dragoman import __version__
from dragoman.pipeline.fingerprints import compute_package_fingerprint
from dragoman.project.recipes import PACKAGE_DIRECTORY, TEMPLATE_DIRECTORY
from dragoman.project.subprocesses import run_git
from dragoman.runtime.errors import DragomanError

NO_INDEX_LINE = "--no-index  # dragoman is not on PyPI; pass --find-links with its wheel"
# Every line that `format_requirements` writes, and the user's edit of the requirement itself.
PIN_LINE_PATTERN = re.compile(
    r"# dragoman \S+, pinned|# code fingerprint:|--no-index +# dragoman|dragoman(?![\w.-])"
)


def format_requirements() -> str:
    return (
        f"# dragoman {__version__}, pinned by `dragoman init` or `dragoman upgrade`\n"
        f"# code fingerprint: {compute_package_fingerprint()}\n"
        f"{format_pin(_get_direct_url())}\n"
    )


def merge_requirements(current_text: str, new_text: str) -> str:
    """Replace the pin in `current_text` with `new_text`, and keep the user's other lines."""
    lines = current_text.splitlines()
    return new_text + "".join(f"{line}\n" for line in lines if not PIN_LINE_PATTERN.match(line))


def format_pin(direct_url: dict[str, Any] | None) -> str:
    """Return the requirement for the content of a distribution's direct_url.json (PEP 610)."""
    if direct_url is None:
        return f"{NO_INDEX_LINE}\ndragoman=={__version__}"
    url, fragments = _remove_credentials(direct_url["url"]), []
    if vcs_info := direct_url.get("vcs_info"):
        url = f"{vcs_info['vcs']}+{url}@{vcs_info['commit_id']}"
    elif sha256 := direct_url.get("archive_info", {}).get("hashes", {}).get("sha256"):
        fragments.append(f"sha256={sha256}")
    elif "dir_info" in direct_url and (commit := _find_installed_commit(url)):
        url = f"git+{url}@{commit}"
    url = url.replace("+file:///", "+file://localhost/")  # older pips reject a VCS URL with no host
    if subdirectory := direct_url.get("subdirectory"):
        fragments.append(f"subdirectory={subdirectory}")
    return f"dragoman @ {url}#{'&'.join(fragments)}".removesuffix("#")


def _get_direct_url() -> dict[str, Any] | None:
    if PACKAGE_DIRECTORY.parent == TEMPLATE_DIRECTORY:  # running from a source checkout
        return {"url": TEMPLATE_DIRECTORY.resolve().as_uri(), "dir_info": {}}
    for distribution in distributions(name="dragoman", path=[str(PACKAGE_DIRECTORY.parent)]):
        return json.loads(distribution.read_text("direct_url.json") or "null")
    return None


def _remove_credentials(url: str) -> str:
    """Remove the user information, except for SSH's user name, and the query (signed URLs)."""
    parts = urlsplit(url)
    user = f"{parts.username}@" if parts.scheme == "ssh" and parts.username else ""
    return f"{parts.scheme}://{user}{parts.netloc.rpartition('@')[2]}{parts.path}"


def _find_installed_commit(url: str) -> str | None:
    """Return HEAD of the git clone at the file URL `url`, if that commit has the running code."""
    clone = Path(url2pathname(urlsplit(url).path))
    with suppress(DragomanError, OSError):
        if (clone / ".git").exists() and not run_git(
            "status", "--porcelain", "dragoman", cwd=clone
        ):
            names = run_git("ls-files", "-z", cwd=clone / "dragoman").split("\0")[:-1]
            if all(
                (clone / "dragoman" / name).read_bytes() == (PACKAGE_DIRECTORY / name).read_bytes()
                for name in names
            ):
                return run_git("rev-parse", "HEAD", cwd=clone).strip()
    return None
