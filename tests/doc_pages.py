"""Running the shell commands of a page of the docs."""

import re

from support import REPOSITORY_ROOT, run_command

SHELL_BLOCK_PATTERN = re.compile(r"^```sh\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def read_shell_blocks(page_name):
    """Return the content of each `sh` code block of docs/`page_name`, in page order."""
    text = (REPOSITORY_ROOT / "docs" / page_name).read_text(encoding="utf-8")
    return SHELL_BLOCK_PATTERN.findall(text)


def run_shell_blocks(blocks, cwd, replacements=None, **options):
    """Run `blocks` in one bash process that exits at the first failure, and return its output.

    `replacements` maps text of the blocks, which must occur, to the text that runs instead.
    `options` are those of `run_command`.
    """
    script = "".join(blocks)
    for old, new in (replacements or {}).items():
        assert old in script, f"the page's commands do not contain {old!r}"
        script = script.replace(old, new)
    return run_command("bash", "-euo", "pipefail", "-c", script, cwd=cwd, **options)
