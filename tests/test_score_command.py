"""`dragoman score`."""

import json
import os
import shutil
import unicodedata
from pathlib import Path

import pandas as pd
import pytest
from evaluation_support import corrupt_words, read_columns
from support import REPOSITORY_ROOT, run_command
from typer.testing import CliRunner

from dragoman import Translator
from dragoman.cli.commands import app
from dragoman.corpus.sentence_hashes import SentenceHashes
from dragoman.corpus.sentence_keys import build_key_table
from dragoman.models.model_directory import ModelDirectory
from dragoman.runtime.errors import DragomanError
from dragoman.runtime.files import write_json, write_lines

SOURCES, TARGETS = read_columns(row_count=30)
GOOD, BAD = (corrupt_words(TARGETS, rate, seed=0) for rate in (0.1, 0.6))
STORED_MODEL = REPOSITORY_ROOT / "tests" / "stored" / "format-1" / "gru"


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = ["en\tfr", *map("\t".join, zip(SOURCES, TARGETS, strict=True))]
    files = {"news.en": SOURCES, "news.fr": TARGETS, "news.tsv": rows, "good": GOOD, "bad": BAD}
    for name, lines in files.items():
        write_lines(tmp_path / name, lines)


def run_score(*arguments):
    return CliRunner().invoke(app, ["score", *map(str, arguments)], catch_exceptions=False).stdout


def score_by_system(*arguments):
    return {row["name"]: row for row in json.loads(run_score(*arguments, "--json"))["systems"]}


def test_scores_equal_sacrebleu_command_with_several_references_and_blank_lines():
    write_lines(Path("second.fr"), corrupt_words(TARGETS, 0.2, seed=1))
    write_lines(Path("news.fr"), [*TARGETS[:5], "", *TARGETS[6:]])
    write_lines(Path("good"), ["", *GOOD[1:]])
    arguments = "news.fr second.fr -i good -m bleu chrf -b -w 4 --chrf-word-order 2"
    expected = run_command("sacrebleu", *arguments.split(), cwd=".", include_stderr=False)
    output = json.loads(
        run_score(*["news.en", "news.fr", "second.fr", "--hypothesis", "good", "--json"])
    )
    scores = [output["systems"][0][key]["score"] for key in ("bleu", "chrf_pp")]
    assert scores == pytest.approx(json.loads(expected), abs=1e-4)
    assert "nrefs:2" in output["signatures"][0] and output["verdict"] is None
    assert "blank reference on line 6" in output["warnings"][0]


def test_all_spellings_of_the_arguments_give_one_result():
    output = run_score(*["news.en", "news.fr", "--hypothesis", "bad", "--hypothesis", "good"])
    assert "good is better than bad on BLEU, chrF and chrF++" in output
    assert "length ratio" in output and "±" in output and "chrF2++|nrefs:1|" in output
    for arguments in (
        "news.en news.fr --hypothesis bad good",
        "news.tsv --hypothesis=good bad good",
        "--tokenize 13a news.tsv --hypothesis good bad --read header=true",
    ):
        assert run_score(*arguments.split()) == output


def test_hypotheses_only_import_no_torch(tmp_path):
    arguments = [
        "news.tsv",
        "--read",
        "header=true",
        "--hypothesis",
        "good",
        "bad",
        "--report",
        "report",
    ]
    environment = {"PYTHONPROFILEIMPORTTIME": 1}
    output = run_command("dragoman", "score", *arguments, cwd=tmp_path, env=environment)
    modules = {line.split("|")[-1].strip() for line in output.splitlines()}
    assert "sacrebleu" in modules and not modules & {"torch", "dvc", "mlflow", "ctranslate2"}
    page = Path("report/index.html").read_text(encoding="utf-8")
    assert "<h1>good wins on the set news" in page and "copy the source" in page


@pytest.mark.parametrize(
    ("encoding", "terminator", "suffix"),
    [("utf-8-sig", "\r\n", ""), ("utf-16", "\r\n", "\r\n"), ("utf-8", "\n", "\n\n\n")],
)
def test_hypothesis_file_as_editors_save_it(encoding, terminator, suffix):
    expected = score_by_system("news.tsv", "--hypothesis", "good")
    Path("good").write_bytes((terminator.join(GOOD) + suffix).encode(encoding))
    assert score_by_system("news.tsv", "--hypothesis", "good") == expected


def test_row_without_reference_keeps_later_lines_aligned():
    rows = zip(SOURCES, [TARGETS[0], "", *TARGETS[2:]], strict=True)
    write_lines(Path("news.tsv"), ["en\tfr", *map("\t".join, rows)])
    output = json.loads(run_score("news.tsv", "--hypothesis", "news.fr", "--json"))
    assert (output["sentences"], output["systems"][0]["exact_match"]) == (29, 1)
    assert "1 of the 30 rows of news lack a source or a reference" in output["warnings"][0]


def test_hypotheses_in_another_unicode_form_have_a_warning():
    write_lines(Path("nfd"), [unicodedata.normalize("NFD", text) for text in TARGETS])
    assert "not in Unicode form NFC" in run_score("news.tsv", "--hypothesis", "nfd")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("news.tsv --hypothesis short", "short has 29 lines but the set 'news' has 30 rows"),
        ("news.tsv --hypothesis news.tsv", "news.tsv has 31 lines but the set 'news' has 30 rows"),
        ("news.en short --hypothesis good", "news.en has 30 lines but short has 29"),
        ("news.tsv --hypothesis latin", r"latin, line \d+: not valid utf-8; save the file as"),
        ("news.en absent.fr --hypothesis good", "absent.fr is not a file"),
        ("news.en --hypothesis good", "news.en, line 1: .*the references"),
        ("news.en blank --hypothesis good", "blank: no row has both a source and a reference"),
        ("news.tsv --hypothesis absent", "absent is not a file"),
        ("news.tsv --model .", "is not a model directory"),
        ("news.tsv", "give --model or --hypothesis"),
        ("--hypothesis good news.tsv", "must precede --model and --hypothesis"),
    ],
)
def test_bad_input_raises_one_line_with_file_and_cause(arguments, message):
    write_lines(Path("short"), GOOD[1:])
    write_lines(Path("blank"), [""] * 30)
    Path("latin").write_bytes("\n".join(TARGETS).encode("cp1252", "replace"))
    with pytest.raises(DragomanError, match=message) as error:
        run_score(*arguments.split())
    assert "\n" not in str(error.value)


def test_model_scores_equal_those_of_its_output_and_overlap_is_measured():
    model = ModelDirectory.open(shutil.copytree(STORED_MODEL, Path("model")))
    write_lines(Path("output"), Translator.load(model.path).translate(SOURCES))
    arguments = ("news.tsv", "--model", "model", "--hypothesis", "output")
    systems = score_by_system(*arguments)
    assert systems["model"]["chrf_pp"]["score"] == systems["output"]["chrf_pp"]["score"] > 0
    assert systems["model"]["training_overlap"] is None

    training = pd.DataFrame({"source": SOURCES[:6], "target": [*TARGETS[:3], "a", "b", "c"]})
    hashes = SentenceHashes.from_keys(build_key_table(training.map(str.upper)))
    hashes.save(Path(f"{model.weights_checksum}.hashes"))
    output = run_score(*arguments, "--report", "report.html")
    for text in (output, Path("report.html").read_text(encoding="utf-8")):
        assert "20.0% of the sources and 10.0% of the references are in its training data" in text

    write_json(model.path / "scores.json", {"languages": ["fr", "en"]})
    with pytest.raises(DragomanError, match="translates fr to en, but the test set is en to fr"):
        run_score(*arguments)


@pytest.mark.skipif("DRAGOMAN_MIRROR" not in os.environ, reason="needs the corpora")
@pytest.mark.parametrize(
    ("test_files", "expected"),
    [
        (["dev.es", "dev.hch"], {"dev.es-hch.hch.txt": (28.0, 8.8), "hch.hyp": (28.0, 9.6)}),
        (
            ["test.json"],
            {"mbart50_fr_wol_news.txt": (29.8, 8.3), "m2m100_fr_wol_news.txt": (33.5, 10.8)},
        ),
    ],
    ids=["wixarika", "wolof"],
)
def test_published_outputs_have_their_published_chrf_pp_and_bleu(test_files, expected):
    output_path = next(Path(os.environ["DRAGOMAN_MIRROR"]).rglob(min(expected)), None)
    if not output_path:
        pytest.skip(f"DRAGOMAN_MIRROR has no {min(expected)}")
    systems = score_by_system(
        *map(output_path.with_name, test_files),
        *("--hypothesis", *map(output_path.with_name, expected)),
    )
    assert expected == {
        name: (round(row["chrf_pp"]["score"], 1), round(row["bleu"]["score"], 1))
        for name, row in systems.items()
    }
