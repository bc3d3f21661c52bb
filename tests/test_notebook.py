"""The Python interface for notebooks, and the notebook itself."""

import html
import os
import shutil

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient
from support import REPOSITORY_ROOT, build_environment

import dragoman
from dragoman import DragomanError, Translator
from dragoman.runtime.files import read_json, write_json, write_text
from dragoman.translation.project_models import list_project_models

STORED_MODELS = REPOSITORY_ROOT / "tests" / "stored" / "format-1"


@pytest.mark.parametrize(
    ("model_name", "engine"),
    [("gru", "torch"), ("transformer", "torch"), ("transformer", "export")],
)
def test_attention_links_translation_to_source_with_any_engine(model_name, engine):
    translator, text = (
        Translator.load(STORED_MODELS / model_name, engine=engine),
        "We like the dog.",
    )
    source_tokens, target_tokens, weights = translator.get_attention(text)
    assert source_tokens == [*text.split(), "∎"]
    assert target_tokens == [*translator.translate([text])[0].split(), "∎"]
    assert weights.shape == (len(target_tokens), len(source_tokens))
    np.testing.assert_allclose(weights.sum(1), 1, atol=1e-5)


def test_attention_heat_map_escapes_text():
    page = Translator.load(STORED_MODELS / "gru").get_attention("We like <b>it</b>.").to_html()
    assert "&lt;b&gt;it" in page and "<b>" not in page


@pytest.mark.parametrize(("text", "message"), [(" ", "blank"), ("We like it. " * 99, "over")])
def test_attention_rejects_blank_and_long_text(text, message):
    with pytest.raises(DragomanError, match=message):
        Translator.load(STORED_MODELS / "gru").get_attention(text)


def test_project_stands_for_its_best_model_on_validation(tmp_path):
    write_text(tmp_path / "dvc.yaml", "")
    write_text(tmp_path / "data/models/disabled/config.json", "{}\n")
    with pytest.raises(DragomanError, match="no trained model"):
        Translator.load(tmp_path)
    for name in ("gru", "transformer"):
        shutil.copytree(STORED_MODELS / name, tmp_path / "data/models" / name)
    with pytest.raises(DragomanError, match="no validation scores"):
        Translator.load(tmp_path)
    for name, validation_score, test_score in (("gru", 20.0, 90.0), ("transformer", 30.0, 10.0)):
        metrics = {"chrf_pp": test_score, "validation": {"chrf_pp": validation_score}}
        write_json(tmp_path / "metrics" / f"{name}.json", metrics)
    assert [path.name for path in list_project_models(tmp_path)] == ["transformer", "gru"]
    assert Translator.load(tmp_path).directory.path.name == "transformer"


def test_load_results_equals_the_metrics_files(completed_project):
    results = dragoman.load_results(completed_project)
    scores = results.scores.set_index(["model", "set"])
    for name in ("gru", "transformer"):
        metrics = read_json(completed_project / "metrics" / f"{name}.json")
        assert scores.loc[(name, "test"), "bleu"] == metrics["bleu"]
        assert scores.loc[(name, "validation"), "chrf_pp"] == metrics["validation"]["chrf_pp"]
        assert (results.examples["model"] == name).sum() == metrics["sentences"]
        assert results.curves.loc[results.curves["model"] == name, "epoch"].tolist() == [1, 2, 3, 4]
    report = (completed_project / "data/report/index.html").read_text(encoding="utf-8")
    assert report in html.unescape(results._repr_html_())


def test_load_results_names_a_project_without_scores(tmp_path):
    with pytest.raises(DragomanError, match="has no scores"):
        dragoman.load_results(tmp_path)


@pytest.mark.slow
@pytest.mark.skipif("DRAGOMAN_MIRROR" not in os.environ, reason="requires the public corpora")
@pytest.mark.manual_page
def test_notebook_runs_both_reference_recipes(tmp_path):
    notebook = nbformat.read(REPOSITORY_ROOT / "notebooks/reference_systems.ipynb", as_version=4)
    (parameters,) = (cell for cell in notebook.cells if cell.metadata.get("tags"))
    reduction = " -S clean.max_pairs=300 -S decode.max_sentences=8 -S machine.threads=1"
    parameters.source += f"\nOVERRIDES = {{k: v + {reduction!r} for k, v in OVERRIDES.items()}}"
    client = NotebookClient(notebook, timeout=900, resources={"metadata": {"path": tmp_path}})
    client.execute(env=build_environment())

    outputs = [
        output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])
    ]
    pages = [output["text/html"] for output in outputs if "text/html" in output]
    assert sum("image/png" in output for output in outputs) == 2
    assert sum("<th>references</th>" in page for page in pages) == 2
    assert sum(page.startswith("<table>") and "garden" in page for page in pages) == 2
    assert pages[-1].startswith("<iframe")
