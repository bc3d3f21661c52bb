import json
import subprocess
import sys

import pytest
from support import REPOSITORY_ROOT, build_environment, run_command

from dragoman import __version__

MODEL_DIRECTORY = REPOSITORY_ROOT / "tests/stored/format-1/transformer"
# Sends SIGINT to the process while it imports the module named by the first argument.
INTERRUPT_SCRIPT = """
import signal, sys
module_name, exception_name = sys.argv.pop(1), sys.argv.pop(1)
signal.signal(signal.SIGINT, signal.default_int_handler)

class InterruptingFinder:
    def find_spec(name, *_):
        if name == module_name:
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt as error:
                raise getattr(__builtins__, exception_name) from error

sys.meta_path.insert(0, InterruptingFinder)
from dragoman.cli import main
main()
"""


def test_version_option():
    assert run_command("dragoman", "--version") == f"dragoman {__version__}\n"


@pytest.mark.parametrize(
    ("module_name", "exception_name"), [("typer", "KeyboardInterrupt"), ("numpy", "ImportError")]
)
def test_interrupt_during_imports_exits_silently(module_name, exception_name):
    command = [sys.executable, "-c", INTERRUPT_SCRIPT, module_name, exception_name]
    result = subprocess.run(
        [*command, "translate", MODEL_DIRECTORY],
        input=b"",
        capture_output=True,
        env=build_environment(),
    )
    assert (result.returncode, result.stderr) == (130, b"")


@pytest.mark.parametrize(
    ("arguments", "content", "message"),
    [
        (["missing.txt"], b"", "missing.txt"),
        (["input.txt"], b"caf\xe9\n", "line 1"),
        (["input.txt", "--encoding=zip"], b"Hello.\n", "'zip'"),
        (["input.txt", "--beam=0"], b"Hello.\n", "beam"),
    ],
)
def test_translate_reports_invalid_input_in_one_line(tmp_path, arguments, content, message):
    (tmp_path / "input.txt").write_bytes(content)
    command = ["dragoman", "translate", MODEL_DIRECTORY, "--device=cpu", *arguments]
    (line,) = run_command(*command, cwd=tmp_path, succeeds=False).splitlines()
    assert line.startswith("error: ") and message in line


def run_translate(*arguments, lines, cwd=REPOSITORY_ROOT):
    return subprocess.run(
        ["dragoman", "translate", MODEL_DIRECTORY, "--device=cpu", *arguments],
        input="\n".join(lines),
        capture_output=True,
        check=True,
        cwd=cwd,
        encoding="utf-8",
        env=build_environment(),
    )


def test_translate_uses_glossary_and_translation_memory(tmp_path):
    (tmp_path / "terms.csv").write_text("de,en,fr\nTuer,door,portillon\n")
    (tmp_path / "memory.csv").write_text("fr,en\nApproved!,I am tired.\n")
    options = ["--glossary=terms.csv", "--translation-memory=memory.csv", "--read=columns=[en, fr]"]
    lines = ["I am tired.", "I am tired. The queen likes this door."]
    output = run_translate(*options, "--json", lines=lines, cwd=tmp_path).stdout
    memory_record, model_record = map(json.loads, output.splitlines())
    assert memory_record == {
        "source": "I am tired.",
        "translations": [{"text": "Approved!", "score": 0}],
        "origin": "memory",
        "confidence": 1,
        "flags": [],
    }
    text = model_record["translations"][0]["text"]
    assert text.startswith("Approved! ") and text.count("portillon") == 1
    assert model_record["origin"] == "model" and 0 < model_record["confidence"] < 1


def test_translate_counts_flagged_lines_on_standard_error():
    lines = ["The queen likes this door.", "", "Supercalifragilistic" * 4, "a e i o u y"]
    json_result, text_result = (run_translate(*flag, lines=lines) for flag in (["--json"], []))
    records = list(map(json.loads, json_result.stdout.splitlines()))
    flagged_count = sum(bool(record["flags"]) for record in records)
    assert flagged_count > 0 and json_result.stderr == ""
    assert text_result.stderr.startswith(f"flagged lines: {flagged_count} of 4;")
    assert text_result.stdout.splitlines() == [r["translations"][0]["text"] for r in records]
