"""`dragoman translate` and `translate_file` with a real model."""

import json
import subprocess
import sys

import polib
import pytest
from document_support import FunctionTranslator, read_html
from support import REPOSITORY_ROOT, build_environment, run_command

from dragoman import Translator
from dragoman.documents.translate import translate_file
from dragoman.runtime.errors import DragomanError

MODEL_DIRECTORY = REPOSITORY_ROOT / "tests/stored/format-1/transformer"
COMMAND = ("dragoman", "translate", MODEL_DIRECTORY)


def test_command_translates_catalogue_with_glossary_and_memory(tmp_path):
    (tmp_path / "terms.csv").write_text("source,target\ndoor,portillon\n")
    (tmp_path / "memory.csv").write_text("source,target\nCopy %s to %s.,Copier %s vers %s.\n")
    (tmp_path / "a.pot").write_text(
        'msgid "Copy %s to %s."\nmsgstr ""\n\nmsgid "The queen likes this door."\nmsgstr ""\n'
    )
    options = ["--glossary=terms.csv", "--translation-memory=memory.csv", "--json", "-o", "a.po"]
    output = run_command(*COMMAND, "a.pot", *options, cwd=tmp_path)
    assert [json.loads(line)["origin"] for line in output.splitlines()] == ["memory", "model"]
    approved, translated = polib.pofile(str(tmp_path / "a.po"))
    assert approved.msgstr == "Copier %s vers %s." and "portillon" in translated.msgstr


def test_command_reads_document_from_standard_input():
    result = subprocess.run(
        [*COMMAND, "--format=html"],
        input=b"<p>The queen likes <b>this door</b>.</p>",
        capture_output=True,
        check=True,
        env=build_environment(),
    )
    assert ("b", {}) in read_html(result.stdout.decode())[0] and b"queen" not in result.stdout


@pytest.mark.parametrize(
    ("content", "output_name", "message"),
    [
        (b"%PDF-1.4\n", "output.txt", "PDF"),
        (b"Hello.\n\xe9", "output.txt", "line 2"),
        (b"Hello.\n", "./input.data", "would overwrite"),
    ],
)
def test_failed_command_changes_no_file(tmp_path, content, output_name, message):
    files = {tmp_path / "input.data": content, tmp_path / "output.txt": b"previous"}
    for path, file_content in files.items():
        path.write_bytes(file_content)
    output = run_command(*COMMAND, "input.data", "-o", output_name, cwd=tmp_path, succeeds=False)
    assert len(output.splitlines()) == 1 and message in output
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == files


def test_command_imports_no_document_library_for_text(tmp_path):
    (tmp_path / "input.en").write_text("I am tired.\n")
    command = [sys.executable, "-X", "importtime", "-m", *COMMAND, "input.en"]
    modules = {line.split()[-1] for line in run_command(*command, cwd=tmp_path).splitlines()}
    assert "dragoman.translation.translator" in modules
    assert modules.isdisjoint({"lxml", "polib", "markdown_it", "dragoman.documents.translate"})


def test_translate_file_matches_translate_for_text(tmp_path):
    lines = ["I am tired.", "", "The queen likes this door."]
    (tmp_path / "a.txt").write_text("\n".join(lines))
    translator = Translator.load(MODEL_DIRECTORY)
    translator.translate_file(tmp_path / "a.txt", tmp_path / "b.txt")
    assert (tmp_path / "b.txt").read_text("utf-8").splitlines() == translator.translate(lines)


def test_translate_file_reports_progress(tmp_path):
    (path := tmp_path / "a.md").write_text("".join(f"- item {index}\n" for index in range(600)))
    calls = []
    translate_file(
        FunctionTranslator(), path, tmp_path / "b.md", on_progress=lambda *call: calls.append(call)
    )
    assert calls == [(500, 600), (600, 600)]


def test_translate_file_rejects_output_that_aliases_input(tmp_path):
    (path := tmp_path / "a.md.partial").write_text("a")
    (tmp_path / "link").symlink_to(path)
    for name in ("link", "a.md", "."):
        with pytest.raises(DragomanError, match="output path"):
            translate_file(FunctionTranslator(), path, tmp_path / name)
    assert path.read_text() == "a"
